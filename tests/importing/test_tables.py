import os
import threading
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from cowitness.common.errors import InvalidInput
from cowitness.consensus import ConsensusPolicy
from cowitness.ledger.importing.cells import MAX_ROW
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.tables import open_table
from cowitness.ledger.importing.testimony import read_testimony

CLEAN = 'event,agent,note\ne1,zoë,"a, b; ""c"""\ne1,bob,€5\ne2,bob,\n'
ROWS = [
    {"event": "e1", "agent": "zoë", "note": 'a, b; "c"'},
    {"event": "e1", "agent": "bob", "note": "€5"},
    {"event": "e2", "agent": "bob"},
]
KEYS = ("event", "agent")
SHEET = "xl/worksheets/sheet1.xml"


def separated(separator, text=CLEAN):
    return text.replace(",", separator).replace(f"a{separator} b", "a, b")


SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "sep line": "sep=^\n" + separated("^"),
    "padding": separated("\xa0 , ", CLEAN.replace("\n", "  \n")),
    "header case": CLEAN.replace("event,agent,note", "Event,AGENT , Note"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n   \n"),
    "title": 'Report, "draft\nExported:,today\n\n' + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "pandas index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "joined files": CLEAN.replace("e2", "\ufeffevent,agent,note\ne2"),
    "json lines": '{"Event": "e1", "agent": "zo\\u00eb", "note": "a, b; \\"c\\""}\r\n\n'
    '{"note": " €5", "event": "e1", "agent": "bob"}\n{"event": "e2", "agent": "bob", "note": null}',
}


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "table.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(*, edit=None, merge=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
        path = tmp_path / "book.csv"
        book.save(path)
        if edit:
            with zipfile.ZipFile(path) as archive:
                parts = {name: archive.read(name) for name in archive.namelist()}
            edited = edit(parts[SHEET])
            assert edited != parts[SHEET]
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, content in {**parts, SHEET: edited}.items():
                    archive.writestr(name, content)
        return path

    return write


def cells(path, **options):
    with open_table(path, KEYS, ImportOptions(**options)) as table:
        return [row.cells for row in table.rows()]


def claims(path, fields=None, **options):
    policy = ConsensusPolicy(compare="fields", fields=fields or {})
    with read_testimony(path, policy, options=ImportOptions(**options)) as testimony:
        return [row.claim for event in testimony for row in event.rows]


def refusal(read, *args, **options):
    with pytest.raises(InvalidInput) as caught:
        read(*args, **options)
    return caught.value


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them_hold_the_same_rows(save, how):
    assert cells(save(SAVED[how])) == ROWS


@pytest.mark.parametrize(
    ("content", "code", "says"),
    [
        ("", "empty-file", "no rows"),
        ("id;who;note\n1;a;b\n", "missing-column", "id, who, note"),
        ("event,agent,Note,note \n", "duplicate-column", "'note'"),
        ("event,agent,n\ne1,a,12,5\n", "malformed-table", "row 2 has a value in column 4"),
        ('event,agent,n\ne1,a,"x\ne1,b,y\n', "malformed-table", "row 2 has a quotation"),
        ('event,agent,n\ne1,a,"x\ne1,b,"y"\n', "malformed-table", "row 2 has a quotation"),
        ("event,agent,n\ne1,a,1\nagent,event,n\n", "malformed-table", "row 3 starts another"),
        ('[{"event": "e1", "agent": "a"},\n7]', "malformed-table", "line 2 is not JSON, at '7]'"),
        ('{"rows": [{"event": "e1", "agent": "a"}', "malformed-table", "the file ends"),
        ('{"rows": [{"event": "e", "agent": "a"}]}\n{"error": 1}', "malformed-table", "one 'rows'"),
        ('{"event": "e1", "agent": "a"}\n{"event": 1, "event": 2}', "duplicate-key", "row 2"),
        pytest.param('{"a":' * 5000, "malformed-table", "recursion", id="deep"),
        ('{"a": [{"event": 1}], "b": [{"event": 2}]}', "ambiguous-sheet", "a, b"),
        ('{"event": "e1", "Event": "e2"}', "duplicate-column", "row 1"),
        (b"event,agent\n\ne1,zo\xeb\x1a", "unknown-encoding", "row 3"),
        ("event,agent\ne1,zoë\n".encode() + b"e1,zo\xeb\n", "unknown-encoding", "--encoding"),
        ("event,agent\ne1,Wrocław\n".encode() + b"e1,\xa0\n", "unknown-encoding", "row 3"),
        (b"\xd0\xcf\x11\xe0", "unknown-format", "xls"),
        (b"PK\x03\x04 cut short", "malformed-table", "damaged workbook"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(save, content, code, says):
    error = refusal(cells, save(content))
    assert (error.code, "table.dat" in error.message) == (code, True)
    assert says in str(error)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_an_encoding_without_its_mark_is_not_guessed(save, encoding):
    path = save("event,agent\ne1,да\n".encode(encoding))  # these bytes are valid UTF-8 too
    error = refusal(cells, path)
    assert (error.code, "--encoding" in error.hint) == ("unknown-encoding", True)
    assert cells(path, encoding=encoding) == [{"event": "e1", "agent": "да"}]


def test_a_stated_encoding_is_used(save):
    path = save("event,agent\ne1,Łukasz\n".encode("cp1250"))
    assert cells(path, encoding="cp1250") == [{"event": "e1", "agent": "Łukasz"}]
    assert "row 2 is not valid utf-8" in refusal(cells, path, encoding="utf-8").message
    unmarked = save(CLEAN.encode("utf-16-le"))
    assert refusal(cells, unmarked, encoding="utf-16").code == "unknown-encoding"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "disque plein à Zürich"),
        ("cp1250", "Wrocław"),
        ("cp1251", "да"),
        ("cp1253", "ο δίσκος είναι γεμάτος"),
        ("cp932", "東京の障害"),
        ("cp949", "디스크가 가득 찼습니다"),
        ("gb18030", "磁盘已满"),
    ],
)
def test_a_legacy_encoding_is_read_only_once_it_is_named(save, encoding, text):
    path = save(f"event,agent,cause\ne1,ann,{text}\n".encode(encoding))
    error = refusal(cells, path)
    assert error.code == "unknown-encoding"
    assert "row 2" in error.message and "--encoding cp1252" in error.hint
    assert cells(path, encoding=encoding)[0]["cause"] == text


def test_a_row_is_placed_at_its_first_line_and_keeps_its_line_breaks(save):
    path = save('Title\r\nevent,agent,n\r\ne1,a,"x\r\ny"\r\ne1,b,z\r\n')
    with open_table(path, KEYS, ImportOptions()) as table:
        rows = list(table.rows())
    assert [(row.place.row, row.cells["n"]) for row in rows] == [(3, "x\ny"), (5, "z")]


def test_a_cell_of_a_mebibyte_fits_and_an_endless_row_does_not(save):
    assert len(cells(save(f'event,agent,n\ne1,a,"{"x" * 2**20}"'))[0]["n"]) == 2**20
    for endless in ("x" * MAX_ROW, '"' + ("x" * 99 + "\n") * (MAX_ROW // 99)):
        assert refusal(cells, save(f"event,agent,n\ne1,a,{endless}")).code == "too-large"


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    assert refusal(cells, tmp_path / "absent.csv").code == "unreadable-file"
    assert refusal(cells, tmp_path).code == "unreadable-file"


def test_a_pipe_is_read_like_a_file(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=(CLEAN.encode(),), daemon=True).start()
    assert cells(pipe) == ROWS


def test_spreadsheet_values_are_read_by_their_fields_types(workbook):
    afternoon = datetime.fromisoformat("2026-03-04 15:30")
    path = workbook(
        notes=[["Read me"]],
        data=[
            ["Witness reports"],
            [],
            [None, "Event", "Agent", "n", "ok", "day", "at", "when"],
            [None, 17, "a", 1.234, True, date(2026, 3, 4), time(15, 30), afternoon],
        ],
    )
    fields = {"n": "number", "ok": "boolean", "day": "date", "at": "time", "when": "time"}
    assert claims(path, fields) == [
        {"n": 1.234, "ok": True, "day": "2026-03-04", "at": "15:30:00", "when": "15:30:00"}
    ]
    untyped = ["15:30:00", "2026-03-04", "1.234", "true", "2026-03-04T15:30:00"]
    assert list(claims(path)[0].values()) == untyped
    assert "no time of day" in refusal(claims, path, {"day": "time"}).message


def test_several_sheets_with_a_table_need_a_choice(workbook):
    path = workbook(May=[["event", "agent"], ["e1", "a"]], June=[["event", "agent"], ["e2", "a"]])
    assert "--sheet" in refusal(cells, path).hint
    assert cells(path, sheet="june") == [{"event": "e2", "agent": "a"}]
    assert "May, June" in refusal(cells, path, sheet="July").hint


def test_a_cell_merged_downwards_belongs_to_each_row(workbook):
    rows = [["event", "agent", "n"], ["e1", "a", "x"], ["e1", "b"], ["e1", "c"]]
    assert claims(workbook(data=rows, merge="C2:C3")) == [{"n": "x"}, {"n": "x"}, None]


def test_a_formula_counts_only_with_its_saved_result(workbook):
    rows = [["event", "agent", "n"], ["e1", "a", "=1+1"]]

    def with_result(value):
        return lambda xml: xml.replace(b"<v />", value).replace(b"<v></v>", value)

    assert claims(workbook(data=rows, edit=with_result(b"<v>2</v>"))) == [{"n": "2"}]
    for edit in (None, with_result(b"<v>0</v>")):
        error = refusal(claims, workbook(data=rows, edit=edit))
        assert "row 2, column n: The formula has no saved result" in error.message
    assert claims(workbook(data=rows), skip_unreadable=True) == [None]


def test_an_error_cell_is_not_taken_for_text(workbook):
    path = workbook(data=[["event", "agent", "n"], ["e1", "a", "#DIV/0!"]])
    assert "#DIV/0!" in refusal(claims, path).message


def test_rows_beyond_a_sheets_declared_size_are_read(workbook):
    rows = [["event", "agent"], ["e1", "a"], ["e1", "b"]]
    assert len(cells(workbook(data=rows, edit=lambda xml: xml.replace(b"A1:B3", b"A1:B2")))) == 2


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda xml: xml + b"<!---->" * 2**22, "unpacks to"),
        (lambda xml: xml.replace(b"<v>7", b"<v>" + b"7" * (MAX_ROW + 2**20)), "cell longer"),
        (lambda xml: b'<!DOCTYPE x [<!ENTITY a "b">]>' + xml, "XML entities"),
        (lambda xml: xml[:-40], "damaged"),
    ],
)
def test_oversized_and_damaged_workbooks_are_refused(workbook, edit, says):
    path = workbook(data=[["event", "agent", "n"], ["e1", "a", 7]], edit=edit)
    assert says in refusal(cells, path).message


def test_a_byte_order_mark_overrides_a_stated_encoding(save):
    assert cells(save(CLEAN.encode("utf-8-sig")), encoding="cp1251") == ROWS
