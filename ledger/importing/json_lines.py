"""Reads JSON Lines as a table: one object a line, whose keys are the columns."""

from collections.abc import Iterator

from cowitness.common.errors import InvalidInput
from cowitness.ledger.importing.cells import FENCE, Place, Row, column_name, content, unpad
from cowitness.ledger.importing.grids import check_distinct
from cowitness.signing.canonical import parse_json

_ONE_A_LINE = "Write one JSON object a line. `jq -c '.[]'` turns an array into that."


def read_json_lines(lines: Iterator[tuple[int, str]], file: str) -> Iterator[Row]:
    keys: list[str] = []
    names: list[str] = []
    header: dict[str, str] = {}
    for number, line in lines:
        text = unpad(line)
        if not text or FENCE.fullmatch(text):
            continue
        place = Place(file, number)
        if not (text.startswith("{") and text.endswith("}")):
            raise InvalidInput("malformed-table", f"{place} is not a JSON object.", _ONE_A_LINE)
        try:
            record = parse_json(text)
        except InvalidInput as error:
            raise InvalidInput(error.code, f"{place}: {error.message}", error.hint) from None
        if list(record) != keys:
            keys = list(record)
            names = [column_name(key) for key in keys]
            check_distinct(names, place)
            if "" in names:
                raise InvalidInput("malformed-table", f"{place} has a blank key.", "Name it.")
            header = dict(zip(names, map(unpad, keys), strict=True))
        values = map(content, record.values())
        cells = {n: v for n, v in zip(names, values, strict=True) if v is not None}
        if cells:
            yield Row(place, cells, header)
