import json

import pytest
import typer
from typer.testing import CliRunner

from cowitness.common.errors import InvalidInput
from cowitness.interfaces.cli.commands.memory import MAX_LINE_BYTES, compare

GOOD = b'{"a": "The API is up.", "b": "The API is down.", "label": "ignored"}\n'


def test_prints_one_line_for_each_pair():
    app = typer.Typer()
    app.command()(compare)
    given = b"\xef\xbb\xbf" + GOOD + b'\r\n{"a": "Lunch is at 14:00.", "b": "Lunch is at 2pm."}'
    result = CliRunner().invoke(app, ["-"], input=given)
    assert [json.loads(line) for line in result.stdout.splitlines()] == [
        {
            "conflict": True,
            "score": 0.95,
            "reason": 'opposite states: "down" against "up"',
            "detector": "rules/3",
        },
        {
            "conflict": False,
            "score": 0,
            "reason": "they state the same values",
            "detector": "rules/3",
        },
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"{", "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"[]", "is not an object"),
        (b'{"a": "x"}', 'has no text under "b"'),
        (b'{"a": 1, "b": "x"}', 'has no text under "a"'),
        (b"\xff", "is not UTF-8"),
        (b" " * 2 * MAX_LINE_BYTES, "is longer than"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named_before_anything_is_printed(tmp_path, capsys, line, message):
    file = tmp_path / "pairs.jsonl"
    file.write_bytes(GOOD + line)
    with pytest.raises(InvalidInput, match=f"Line 2 of .*pairs.jsonl {message}"):
        compare(file)
    assert capsys.readouterr().out == ""


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="absent cannot be read"):
        compare(tmp_path / "absent")
