import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.interfaces.console.api import ConsoleApi
from cowitness.interfaces.console.differences import leaves, marked
from cowitness.ledger import Evidence
from tests.console.conftest import dispute


def compared(ledger):
    return ConsoleApi(ledger, "resolver").event("e", "yes")["comparison"]


@pytest.mark.parametrize(
    ("text", "others", "marks"),
    [
        ("a b c d", ["a x c y"], ["b", "d"]),
        ("a a", ["a a a"], [""]),
        ("paypal", ["p\u0430ypal"], ["paypal"]),
        ("x 1 1", ["x 1 2", "x 2 1"], ["1", "1"]),
        ("one is up, two is down", ["one is down, two is up"], ["up", "down"]),
        ("a\r\nb", ["a\nb"], ["\r\n"]),
        ("x\n" + "ok\n" * 999 + "x", ["y\n" + "ok\n" * 999 + "y"], ["x", "x"]),
        ("x\n" + "ok\n" * 300 + "a\nb\ny", ["z\n" + "ok\n" * 300 + "a\nw"], ["x", "b\ny"]),
        ("same", ["same"], []),
    ],
    ids=range(9),
)
def test_the_marks_fall_on_what_differs(text, others, marks):
    assert marked(text, others)[1::2] == marks


@given(st.text("ab \n", max_size=20), st.text("ab \n", max_size=20))
def test_runs_are_the_whole_text_and_no_difference_goes_unmarked(text, other):
    runs = marked(text, [other])
    assert "".join(runs) == text
    assert (len(runs) > 1) == (text != other)


def test_values_are_compared_in_their_place(ledger):
    one = {"db-1": "primary", "db-2": "replica", "deep": [{"a.b": 1, "c": 1}], "n": 1, "o": 1}
    two = {"db-1": "replica", "db-2": "primary", "deep": [{"a.b": "1", "c": 1}], "o": {"p": 1}}
    dispute(ledger, "e", one, two)
    assert [(row["path"], row["standing"]) for row in compared(ledger)["rows"]] == [
        ("db-1", "differs"),
        ("db-2", "differs"),
        ('deep[0]["a.b"]', "differs"),
        ("n", "differs"),
        ("o", "differs"),
        ("deep[0].c", "same"),
    ]


def test_no_two_choices_read_the_same(ledger):
    ledger.open("e", ["a", "b", "c"], policy="human")
    for name, early, late in (("a", 1, "x"), ("b", 2, "y"), ("c", 2, "z")):
        ledger.attest("e", dict.fromkeys("pqrs", early) | {"t": "long " * 99 + late}, by=name)
    assert len({json.dumps(claim["gist"]) for claim in compared(ledger)["claims"]}) == 3


def test_cited_lines_of_a_large_file_are_read(ledger):
    data = "".join(f"line {at}\n" for at in range(1, 200_000)).encode()
    dispute(ledger, a=[Evidence(data=data, name="big.log", lines="150000-150001")])
    (item,) = compared(ledger)["claims"][0]["cited"][0]["evidence"]
    assert (item["first"], item["text"]) == (150_000, ["line 150000\nline 150001"])


def evidence(ledger):
    """The first claim's items, each as its marks and whose like item is the same and differs."""
    items = compared(ledger)["claims"][0]["cited"][0]["evidence"]
    return [((each["text"] or [])[1::2], each["same"], each["differs"]) for each in items]


def file(name, *lines, **more):
    return Evidence(data="\n".join(lines).encode(), name=name, **more)


def test_files_of_one_step_are_compared_only_with_their_namesakes(ledger):
    log, config = file("log", "one", "up", step="s"), file("config", "port 1", step="s")
    theirs = [config, file("log", "one", "down", step="s"), file("other", "x", step="s")]
    dispute(ledger, a=[log, config, file("mine", "y", step="s")], b=theirs)
    assert evidence(ledger) == [(["up"], [], ["Claim B"]), ([], ["Claim B"], []), ([], [], [])]


def test_files_of_one_name_are_paired_by_step_or_not_at_all(ledger):
    def files(*steps):
        return [file("out", f"text {at}", step=step) for at, step in enumerate(steps)]

    dispute(ledger, a=files("one", "two", "two"), b=files("one", "two", "two"))
    assert evidence(ledger) == [([], ["Claim B"], []), ([], [], []), ([], [], [])]


@pytest.mark.parametrize("theirs", [None, "1", "3-5"])
@pytest.mark.parametrize(("ours", "marks"), [("2-3", ["c"]), ("1-2", []), (None, ["c"])])
def test_a_cited_range_is_marked_as_it_is_in_the_whole_file(ledger, ours, theirs, marks):
    dispute(ledger, a=[file("f", *"abcde", lines=ours)], b=[file("f", *"abxde", lines=theirs)])
    assert evidence(ledger) == [(marks, [], ["Claim B"])]


def test_files_that_are_not_read_are_still_told_apart(ledger):
    def files(last):
        return [file("same", "\0"), file("binary", "\0", last), file("large", "x" * 300_000, last)]

    dispute(ledger, a=files("1"), b=files("2"))
    assert evidence(ledger) == [([], ["Claim B"], []), ([], [], ["Claim B"]), ([], [], ["Claim B"])]


@pytest.mark.parametrize("lag", [0, 1])
def test_a_missing_item_shifts_no_other(ledger, lag):
    ours, theirs = (
        {"hosts": [{"id": f"db{name}", "lag": each} for name in names]}
        for names, each in (("wxyz", 0), ("wyz", lag))
    )
    dispute(ledger, "e", ours, theirs)
    ids = {row["path"]: row["standing"] for row in compared(ledger)["rows"] if ".id" in row["path"]}
    same = dict.fromkeys(["hosts[0].id", "hosts[2 or 1].id", "hosts[3 or 2].id"], "same")
    assert ids == {"hosts[1].id": "differs", **same}


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=1, max_size=3))
def test_aligned_lists_keep_every_item_in_its_order(lists):
    sides = {side: [{"n": n} for n in items] for side, items in enumerate(lists)}
    rows = [values for _, values in leaves("", sides)]
    assert [[row[side] for row in rows if side in row] for side in sides] == lists


def test_witnesses_who_cite_the_same_are_shown_together(ledger):
    dispute(ledger, a=[file("log", "up")])
    ledger.attest("e", {"state": "up"}, by="c", evidence=[file("log", "up")])
    assert [each["by"] for each in compared(ledger)["claims"][0]["cited"]] == [["a", "c"]]
