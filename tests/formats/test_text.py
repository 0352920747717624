"""Text is UTF-8, or what a byte-order mark says. Nothing is guessed."""

import pytest

from cowitness.common.text import decode_text
from tests.support import raises


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_mark_names_the_encoding(encoding):
    assert decode_text("a\r\nда".encode(encoding), "bad-text", "The file") == "a\nда"


@pytest.mark.parametrize(
    ("encoding", "line"), [("cp1251", 2), ("utf-16-le", 1), ("utf-16-be", 1), ("utf-32-le", 1)]
)
def test_any_other_is_refused_with_its_line(encoding, line):
    with raises("bad-text") as caught:
        decode_text("a\nда".encode(encoding), "bad-text", "The file")
    assert f"line {line}" in caught.value.message
    assert "UTF-8" in caught.value.hint
