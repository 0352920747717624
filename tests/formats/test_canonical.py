import json
import struct
from decimal import Decimal

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, printable
from cowitness.signing.canonical import MAX_DEPTH, canonical, normal, parse_canonical, parse_json
from tests.support import raises

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53) + 1, 2**53 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


def test_published_documents(shared):
    inputs = sorted((shared / "vectors/rfc8785/input").iterdir())
    assert len(inputs) == 6
    for path in inputs:
        expected = (path.parent.parent / "output" / path.name).read_bytes()
        assert canonical(json.loads(path.read_bytes())) == expected, path.name


def test_published_numbers_print_and_read_back(shared):
    lines = (shared / "vectors/rfc8785/es6-numbers-10k.txt").read_text().split()
    assert len(lines) == 10_000
    for bits, text in (line.split(",") for line in lines):
        (number,) = struct.unpack(">d", bytes.fromhex(bits.zfill(16)))
        assert canonical(number) == canonical(parse_json(text)) == text.encode()


@given(VALUES)
def test_the_fast_path_agrees_with_the_reference(value):
    assert canonical(value) == rfc8785.dumps(value)


@given(VALUES)
def test_what_is_stored_reads_back_the_same(value):
    try:
        stored = canonical(normal(value))
    except InvalidInput as error:  # two keys that are one in NFC
        assert error.code == "duplicate-key"
    else:
        assert parse_json(stored) == normal(value)
        assert canonical(parse_json(stored)) == stored
        assert repr(parse_canonical(stored)) == repr(parse_json(stored))


@pytest.mark.parametrize(
    "text",
    [
        *("1.0", "-0", "1e2", "1E+21", "9007199254740993", "18446744073709551617", " 1"),
        *('{"b":1,"a":1}', '{"a":1,"a":1}', '"\\u0061"', '"\\/"', '"e\u0301"', '"\\ud800"', ""),
        "[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1),
    ],
    ids=lambda text: ascii(text)[:30],
)
def test_only_the_canonical_spelling_is_read_as_such(text):
    with pytest.raises(InvalidInput):
        parse_canonical(text.encode())


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("0.00001", "0.00001"),
        ("1e-5", "0.00001"),
        ("1e20", "100000000000000000000"),
        ("1e21", "1e+21"),
        ("5.0", "5"),
        ("-0.0", "0"),
        ("9007199254740992", "9007199254740992"),
        ('"e\u0301"', '"\u00e9"'),
        ('{"\uff5e":1,"\U0001f600":2}', '{"\U0001f600":2,"\uff5e":1}'),
    ],
)
def test_one_value_has_one_spelling(text, stored):
    assert canonical(parse_json(text)) == stored.encode()


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("9007199254740993", "inexact-number"),
        ("0.1000000000000000000001", "inexact-number"),
        ("1e400", "inexact-number"),
        ("1e-400", "inexact-number"),
        ("1e99999999999999999999", "inexact-number"),
        ("1" * 5000, "inexact-number"),
        ("NaN", "inexact-number"),
        ("-Infinity", "inexact-number"),
        ('{"a":1,"a":1}', "duplicate-key"),
        ('{"\u00e9":1,"e\u0301":2}', "duplicate-key"),
        ('"\\ud800"', "bad-text"),
        ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "too-deep"),
        ("[" * 100_000, "too-deep"),
        ("{'a':1}", "bad-json"),
        (b'"\xff"', "bad-json"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_json_cannot_carry_is_refused(text, code):
    with raises(code):
        parse_json(text)


@pytest.mark.parametrize(
    "value",
    [2**53 + 1, 10**5000, float("nan"), float("inf"), Decimal("sNaN"), {1: 2}, b"x", {"a"}],
    ids=lambda value: type(value).__name__,
)
def test_python_values_are_never_coerced(value):
    with pytest.raises(InvalidInput):
        normal(value)


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with raises("too-deep"):
        normal(loop)


def test_names_fold_by_case_and_form():
    assert fold("Zo\u00eb") == fold("ZOE\u0308") == fold("\uff3ao\u00eb") != fold("zoe")


def test_text_cannot_drive_a_terminal():
    assert printable("a\x1b[2J\n\u202e\x9bé") == "a\\x1b[2J\\n\\u202e\\x9bé"
