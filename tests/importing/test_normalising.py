import csv
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.common.errors import InvalidInput
from cowitness.consensus.format.fields import FieldType, is_normal
from cowitness.ledger.claims.normalising.conventions import Conventions, Unreadable
from cowitness.ledger.claims.normalising.values import explain, read
from cowitness.signing.canonical import canonical, parse_json

SPELLINGS = [
    ("text", "\xe9", ["e\u0301", "\xe9"]),
    ("text", "7", [7]),
    ("number", 1234.5, ["1234.5", "1,234.50", "1.234,5", "1\xa0234,5", "1'234.5", "+1234,5"]),
    ("number", 1234.5, ["1.2345E+03", "１２３４．５", Decimal("1234.50"), " 1234.5 "]),
    ("number", -12, ["-12", "\u221212", "(12)", "12-", "-12.00", -12.0]),
    ("number", 1234567, ["1,234,567", "1.234.567", "12,34,567"]),
    ("number", 0.234, ["0.234", "0,234", ".234"]),
    ("number", 0, ["-0", -0.0, "0e5"]),
    ("number", 0.00001, ["0.00001", "1e-5"]),
    ("number", 1e20, ["1e20", 10**20, "100000000000000000000"]),
    ("number", 9007199254740992.0, ["9007199254740992", 2**53]),
    ("boolean", True, ["TRUE", "Yes", "y", "1", "on", "WAHR", "oui", 1, True]),
    ("boolean", False, ["False", "NO", "0", "off", "faux", 0.0]),
    (
        "date",
        "2026-03-04",
        ["2026/3/4", "20260304", "4 March 2026", "Mar 4th, 2026", "04-MAR-2026"],
    ),
    (
        "date",
        "2026-03-04",
        ["4. März 2026", "4 de marzo de 2026", "2026年3月4日", "Wed 03/04/2026"],
    ),
    ("date", "2026-03-04", ["2026-03-04 00:00:00", "2026-03-04T23:00:00-08:00", date(2026, 3, 4)]),
    ("date", "2026-12-25", ["25/12/2026", "12/25/2026", "25.12.2026"]),
    ("date", "2026-05-05", ["5/5/2026"]),
    ("time", "15:30:00", ["15:30", "3:30 PM", "3:30p.m.", "3.30pm", "15h30", "15.30", "15:30 Uhr"]),
    ("time", "15:30:00", ["03/04/26 3:30 PM (-05:00)", "3:30pApr 4", "15:30:00.000Z", "T1530"]),
    ("time", "15:30:00", ["15:30 Apr 4", "15:30 AEST", "3:30 pm PST (scheduled)", time(15, 30)]),
    ("time", "03:30:00", ["3:30 PST", "3:30 Aug 4", "3:30 America/Lima", "3:30 Asia/Tokyo"]),
    ("time", "03:30:00", ["3:30AM", "3:30aAug 4", "3:30 PKT", "3:30 Pacific/Guam"]),
    ("time", "00:00:00", ["12:00 AM", "midnight", "24:00", "12am"]),
    ("time", "12:00:00", ["12:00 PM", "noon", "12:00noon", "12 noon"]),
    ("time", "01:02:03.000000004", ["1:02:03,0000000040"]),
    ("datetime", "2026-03-04T14:30:00Z", ["2026-03-04 15:30+01", "20260304T153000+0100"]),
    ("datetime", "2026-03-04T14:30:00Z", ["Wed, 04 Mar 2026 14:30:00 GMT", "2026-03-04t14:30z"]),
    ("datetime", "2026-03-04T14:30:00Z", ["March 4, 2026 at 9:30 AM EST"]),
    ("datetime", "2026-03-04T14:30:00Z", ["Wed Mar  4 14:30:00 UTC 2026"]),
    (
        "datetime",
        "2026-03-04T14:30:00Z",
        ["04/Mar/2026:06:30:00 -0800", "4 Mar 2026 20:00 UTC+5:30"],
    ),
    ("datetime", "2026-03-04T14:30:00Z", ["2026-03-04T15:30:00+01:00[Europe/Paris]"]),
    ("datetime", "2026-03-04T14:30:00Z", ["2026-03-04 15:30 Europe/Paris"]),
    ("datetime", "2026-03-04T04:00:00Z", ["2026-03-03T24:00:00-04:00", "2026-03-04T01:00-03:00"]),
    ("datetime", "2026-03-04T14:30:00.123456789Z", ["2026-03-04T15:30:00.123456789+01:00"]),
]
AMBIGUOUS = {
    "number": ["1,234", "1.234", "-12,345", "50%"],
    "date": ["03/04/2026", "3.4.2026", "25/12/26", "04-Mar-26"],
    "time": ["09:00-11:00"],
    "datetime": ["2026-03-04 15:30", "2026-03-04 15:30 CST", "03/04/2026 15:30Z"],
}
UNREADABLE = {
    "text": [1.5, True, None, ["a"]],
    "number": [
        *("9007199254740993", 9007199254740993, 2**60, "0.1234567890123456789", "1e400", "1e-400"),
        *("NaN", float("nan"), float("inf"), Decimal("sNaN"), True, "", ".", "$5", "5 kg", "10²"),
        *("1,23,4", "1 2", "--5", "0x10", "9" * 10**6),
    ],
    "boolean": ["maybe", "2", 2, "", None],
    "date": [
        "March 4",
        "2026-03",
        "today",
        "2026-02-30",
        "46085",
        46085,
        "Thu 4 Mar 2026",
        "15:30",
    ],
    "time": [
        *("25:00", "13:00 AM", "12:60", "23:59:60", "24:01", "1530", "0.25", "15.03.26", "7"),
        *(
            "before 15:30",
            "15:30 or 16:30",
            "9-10:30",
            "15:30 (not yet)",
            "3:30 (pm)",
            "2026-03-04",
        ),
        *("15:30:00.1234567891", "14:00-16:00", "11:30-1:00", "-1:30"),
        *("3:30 (afternoon)", date(2026, 3, 4)),
    ],
    "datetime": ["2026-03-04", "15:30Z", "Mar 4 15:30Z", 177263460, "0001-01-01T00:00+01:00"],
}


def normalise(kind, value, *, zone=None, conventions=None):
    try:
        return read(kind, value, zone, conventions or Conventions())
    except Unreadable as failure:
        raise explain(kind, value, failure) from None


def refusal(kind, value, **settings):
    with pytest.raises(InvalidInput) as caught:
        normalise(kind, value, **settings)
    assert caught.value.hint
    return caught.value.code


@pytest.mark.parametrize(("kind", "normal", "spellings"), SPELLINGS)
def test_spellings_of_one_value_have_one_normal_form(kind, normal, spellings):
    for spelling in spellings:
        assert repr(normalise(kind, spelling)) == repr(normal), spelling
    assert is_normal(kind, normal)


@pytest.mark.parametrize(
    ("code", "cases"), [("ambiguous-value", AMBIGUOUS), ("unreadable-value", UNREADABLE)]
)
def test_nothing_is_guessed_rounded_or_filled_in(code, cases):
    for kind, values in cases.items():
        for value in values:
            assert refusal(kind, value) == code, value
    assert refusal("number", 10**5000) == "unreadable-value"


def test_conventions_settle_what_is_ambiguous_and_refuse_what_contradicts_them():
    european, american = Conventions("dmy", ","), Conventions("mdy", ".")
    assert normalise("date", "03/04/2026", conventions=european) == "2026-04-03"
    assert normalise("date", "03/04/26", conventions=american) == "2026-03-04"
    assert normalise("date", "2026/03/04", conventions=european) == "2026-03-04"
    assert normalise("number", "1,234", conventions=european) == 1.234
    assert normalise("number", "1,234", conventions=american) == 1234
    assert refusal("date", "25/12/2026", conventions=american) == "unreadable-value"
    assert refusal("number", "12.5", conventions=european) == "unreadable-value"


def test_a_zone_gives_the_offset_except_where_its_clocks_change():
    zone = "America/Chicago"
    assert normalise("datetime", "2026-07-01 12:00", zone=zone) == "2026-07-01T17:00:00Z"
    assert normalise("datetime", "2026-07-01 12:00Z", zone=zone) == "2026-07-01T12:00:00Z"
    assert refusal("datetime", "2026-07-01 12:00 (Tokyo time)", zone=zone) == "ambiguous-value"
    assert refusal("datetime", "2026-03-08 02:30", zone=zone) == "ambiguous-value"
    assert refusal("datetime", "2026-11-01 01:30", zone=zone) == "ambiguous-value"
    assert normalise("datetime", "2026-11-01 01:30 CDT", zone=zone) == "2026-11-01T06:30:00Z"
    assert normalise("datetime", "2026-11-01 01:30 CST", zone=zone) == "2026-11-01T07:30:00Z"
    assert refusal("datetime", "2026-07-01 12:00", zone="../Nowhere") == "unknown-zone"


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("text", "e\u0301"),
        ("number", True),
        ("number", "1"),
        ("number", float("nan")),
        ("number", 2**53 + 1),
        ("boolean", 1),
        ("date", "2026-02-30"),
        ("date", "２０２６-03-04"),
        ("time", "15:30"),
        ("time", "15:30:00.50"),
        ("time", "15:30:00.0"),
        ("time", "15:30:00\n"),
        ("time", "24:00:00"),
        ("datetime", "2026-03-04T15:30:00+00:00"),
    ],
)
def test_near_misses_are_not_normal(kind, value):
    assert not is_normal(kind, value)


FRAGMENTS = st.sampled_from(
    [*"0123456789:.,-+/ ()TZehap%", "12", "00", "2026", "pm", "Mar", "UTC", "15:30", "2026-03-04"]
)


@given(st.sampled_from(get_args(FieldType)), st.text() | st.lists(FRAGMENTS).map("".join))
def test_any_text_is_refused_or_gives_a_normal_form_that_is_stable(kind, text):
    try:
        value = normalise(kind, text, zone="Europe/Paris")
    except InvalidInput as error:
        assert error.code in ("ambiguous-value", "unreadable-value")
    else:
        assert is_normal(kind, value)
        assert normalise(kind, value) == value


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_every_double_survives_spelling_and_canonical_json(number):
    value = normalise("number", repr(number), conventions=Conventions(decimal="."))
    assert value == number
    assert is_normal("number", parse_json(canonical(value)))


@given(
    st.datetimes(datetime.fromisoformat("1000-01-01"), datetime.fromisoformat("9000-01-01")),
    st.integers(-14 * 60, 14 * 60),
)
def test_an_instant_is_the_same_at_every_offset(naive, minutes):
    instant = naive.replace(tzinfo=UTC)
    local = instant.astimezone(timezone(timedelta(minutes=minutes)))
    normal = normalise("datetime", local.isoformat())
    assert datetime.fromisoformat(normal) == instant
    assert normalise("datetime", local) == normal
    assert time.fromisoformat(normalise("time", local.isoformat())) == local.time()


@pytest.mark.slow
def test_only_the_flights_cells_with_no_clock_time_are_refused(shared):
    cells = set()
    for name in ("fit.csv", "test.csv"):
        with (shared / "witnesses" / "flights" / name).open(newline="") as file:
            cells.update(cell for row in list(csv.reader(file))[1:] for cell in row[2:] if cell)
    for cell in cells:
        if ":" in cell:
            assert is_normal("time", normalise("time", cell))
        else:
            assert refusal("time", cell) == "unreadable-value"


def test_words_set_apart_from_a_time_are_a_remark_unless_they_change_it():
    assert normalise("time", "Thu, Dec 1 9:16 PM   Delayed") == "21:16:00"
    assert normalise("time", "9:16\nOn Time") == "09:16:00"
    assert normalise("time", "9:16  PM") == "21:16:00"
    for text in ("9:16   or later", "9:16   in the evening", "9:16 Delayed", "soon   Delayed"):
        with pytest.raises(InvalidInput):
            normalise("time", text)
