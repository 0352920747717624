"""One thing has one event, however a call spells it."""

import pytest

from cowitness.gateway.calls import digest
from cowitness.gateway.spellings import loose
from cowitness.ledger import Ledger
from cowitness.ledger.local import searching
from cowitness.ledger.results.search import Search
from tests.gateway.staging import REFUND, agree, refund_rule, states
from tests.support import raises

OTHERS = ["a-17", " A-17\t", "Ａ-17", "0A-17", "A-017", "./A-17", " ././/a-17"]


@pytest.fixture
def refund(run):
    def refund(order, tools=REFUND, **more):
        return run(tools, "refund", {"order": order, "amount": 40}, **more)

    return refund


@pytest.mark.parametrize(
    ("one", "other"), [("é", "E\u0301"), (7, "007"), ("a/b", "a/./b"), ("0", "00")]
)
def test_these_are_one_thing(one, other):
    assert loose(one) == loose(other)


def test_these_are_not():
    values = ["1.5", "1.05", "15", "105", "150", "a b", "ab", "a", "../a", ".a", "a/../b", "a/.b"]
    values += ["1.50", "-15", "inf", "nan", "1e999999999", "1e-999999999", "9" * 5000, "9" * 30]
    assert len(set(map(loose, values))) == len(values)


@pytest.mark.parametrize("event", ["refund/{order}", "r-{order}.x", "r/{order:digest}", "r/{*}"])
def test_only_the_first_spelling_has_an_event(event, refund, ledger):
    tools = refund_rule(event=event)
    with raises("pending"):
        refund("./A-17 ", tools)
    for order in ["A-17", *OTHERS]:
        with raises("other-spelling"):
            refund(order, tools)
    for order in ("./A-17 ", "A-170"):
        with raises("pending"):
            refund(order, tools)
    assert len(list(ledger.events())) == 2


@pytest.mark.parametrize("first", [1, "+1", "0x1"])
def test_a_whole_number_has_one_event_however_it_is_written(first, refund):
    with raises("pending"):
        refund(first)
    for order in ["1.0", "1.", "+01", "10e-1", "0_1", "0b1", "1.00000000000000000001", True]:
        with raises("other-spelling"):
            refund(order)


@pytest.mark.parametrize("tools", [REFUND, refund_rule(open=None, question=None)])
def test_of_events_that_were_opened_elsewhere_only_the_first_pays(tools, refund, ledger):
    for order in ("A-17", "a-17"):
        agree(ledger, order)
    with raises("other-spelling"):
        refund("a-17", tools)
    refund("A-17", tools)
    assert states(ledger) == ["done"]


def test_unless_a_later_one_has_paid_already(refund, ledger):
    for order in ("A-17", "a-17"):
        agree(ledger, order)
    ledger.authorise(
        "refund/a-17", action="refund", policy="refunds", arguments={"amount": 40}, by="agent"
    )
    with raises("other-spelling"):
        refund("A-17")


@pytest.mark.parametrize("first", ["A-17", "a-17"])
def test_a_digest_without_the_label_is_found_in_either_case(first, refund, ledger):
    ledger.open(f"refund/{digest(first, '')}", policy="refunds")
    with raises("other-spelling"):
        refund("./a-17", refund_rule(event="refund/{order:digest}"))


@pytest.mark.parametrize(("paid", "code"), [(False, "pending"), (True, "other-spelling")])
def test_a_person_can_void_a_first_spelling_that_did_not_pay(paid, code, refund, ledger):
    agree(ledger, "a-17")
    if paid:
        refund("a-17")
    ledger.resolve("refund/a-17", void=True, reason="Misspelt.", by="resolver")
    with raises(code):
        refund("A-17")


def test_of_two_spellings_that_race_the_later_is_refused(refund, ledger, monkeypatch):
    def overtaken(*given, **terms):
        monkeypatch.undo()
        agree(ledger, "A-17")
        return Ledger.open(*given, **terms)

    with monkeypatch.context() as monkeypatch:
        monkeypatch.setattr(Ledger, "open", overtaken)
        with raises("other-spelling"):
            refund("a-17")


def test_spellings_are_compared_through_a_server(refund, ledger, server):
    agree(ledger, "A-17")
    remote = server.client("agent")
    with raises("other-spelling"):
        refund("a-17", ledger=remote)
    refund("A-17", ledger=remote)


def test_a_call_loads_only_the_events_that_resemble_its_own(ledger, server, monkeypatch):
    monkeypatch.setattr(searching, "STEP", 8)
    orders = [*map(str, range(200, 260)), "a-17", "A-170", "%00"]
    with ledger.batch() as batch:
        for order in orders:
            batch.open(f"refund/{order}", policy="refunds")
    loaded, matches = [], Search.matches
    monkeypatch.setattr(Search, "matches", lambda *given: loaded.append(given) or matches(*given))
    for handle in (ledger, server.client("agent")):
        assert handle.ids_resembling("refund/.%2FA-017%20") == ["refund/a-17", "refund/A-170"]
    assert 0 < len(loaded) < 20
