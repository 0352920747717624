"""A witness that fails keeps its seat, and only one that says it does not know leaves the vote."""

import json
import threading

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger.judging import Command
from tests.disputes.scenes import standing, waiting
from tests.gate.scenes import refused
from tests.support import raises

YES, FRAUD = {"approve": True}, {"approve": False, "reason": "fraud"}
FORM = {"approve": {"type": "boolean"}}
HALTED = ("CONSENSUS_FAILED", "too-few", None)


def agrees(question):
    return YES


def crashes(question):
    raise ConnectionError("no database")


def prints(answer, code=0):
    return Command("sh", "-c", f'echo "$0"; exit {code}', json.dumps(answer))


@pytest.fixture(params=["database", "server"])
def handle(request, ledger):
    """Two of three witnesses have said yes, and the policy needs them all."""
    ledger.add_policy(ConsensusPolicy(name="all", rule="unanimous", fields=FORM))
    ledger.open("e", ["a", "b", "c"], policy="all")
    for name in "ab":
        ledger.attest("e", YES, by=name)
    return ledger if request.param == "database" else request.getfixturevalue("server").client()


@pytest.mark.parametrize(
    ("witness", "cause"),
    [
        (crashes, "ConnectionError: no database"),
        (lambda question: threading.Event().wait(5), "within 0.05 s"),
        (Command("sleep", "60"), "within 0.05 s"),
        (prints({"claim": YES}, code=3), "exited with 3"),
        (prints({"claim": None}, code=1), "exited with 1"),
        (Command("sh", "-c", "kill -9 $$"), "Signal 9"),
        (Command("true"), "not a JSON object"),
        (lambda question: FRAUD, "no field 'reason'"),
        (prints(FRAUD), "no field 'reason'"),
        (prints({"claim": FRAUD}), "no field 'reason'"),
        (prints(YES | {"error": "no database"}), "no field 'error'"),
        (prints({"claim": None, "error": "no database"}), "To abstain"),
        (lambda question: {"approve": "perhaps"}, "'approve'"),
        (lambda question: {"approve": None}, "lacks 'approve'"),
        (lambda question: {}, "at least one field"),
        (lambda question: False, "JSON object"),
    ],
)
def test_a_failure_halts_a_unanimous_vote(ledger, handle, witness, cause):
    answered = handle.witness("e", witness, budget=0.05 if "within" in cause else 60, by="c")
    assert (answered.kind, answered.result, cause in answered.reason) == ("failure", "failed", True)
    status = handle.status("e")
    assert (status.failed, status.witnesses[2].failure) == (["c"], answered.reason)
    assert (standing(handle), waiting(handle)) == (HALTED, ["e"])
    refused(ledger, "halted", policy="all", expect=YES)


@pytest.mark.parametrize(
    "witness",
    [lambda question: None, prints({"claim": None}), prints({"claim": None, "reason": "no file"})],
)
def test_only_saying_that_it_does_not_know_leaves_the_vote(handle, witness):
    assert handle.witness("e", witness, by="c").result == "abstained"
    assert standing(handle) == ("CONSENSUS_REACHED", "unanimous", YES)
    assert handle.status("e").failed == []


@pytest.mark.parametrize("blind", [False, True])
def test_a_witness_that_failed_may_still_answer(ledger, blind):
    ledger.add_policy(ConsensusPolicy(name="p", blind=blind))
    ledger.open("e", ["a", "b"], policy="p")
    ledger.attest("e", YES, by="a")
    for witness in (crashes, crashes, Command("false")):
        assert ledger.witness("e", witness, by="b").result == "failed"
    assert standing(ledger) == HALTED
    assert [each.event for each in ledger.awaiting(by="b")] == ["e"]
    if blind:
        with raises("blind"):
            ledger.status("e", by="b")
    assert ledger.witness("e", agrees, by="b").result == "claimed"
    assert standing(ledger) == ("CONSENSUS_REACHED", "unanimous", YES)
    with raises("no-answer"):
        ledger.witness("e", crashes, by="b")
    assert (ledger.status("e", by="b").claim, list(ledger.events(failed=True))) == (YES, [])


@pytest.mark.parametrize("answer", [agrees, crashes, lambda question: None])
def test_an_answer_to_an_earlier_rounds_question_is_never_signed(ledger, handle, answer):
    def overtaken(question):
        ledger.reopen("e", reason="Vague.", question="Approve order 8?", by="resolver")
        return answer(question)

    with raises("reopened"):
        handle.witness("e", overtaken, by="c")
    assert all(each.by != "c" for each in ledger.history("e"))
    asked = []
    handle.witness("e", lambda question: asked.append(question.question) or YES, by="c")
    assert (asked, handle.status("e").silent) == (["Approve order 8?"], ["a", "b"])


@pytest.mark.parametrize("answer", [agrees, crashes])
def test_ask_drops_an_answer_that_a_reopening_overtook(ledger, answer):
    def overtaken(question):
        ledger.reopen("e", reason="Vague.", question="Approve order 8?", by="resolver")
        return answer(question)

    status = ledger.ask("e", "Approve?", {"a": overtaken})
    assert (status.round, status.silent, status.failed) == (2, ["a"], [])
    with raises("event-exists"):
        ledger.ask("e", "Approve?", {"a": agrees})


def recorded(calls, **witnesses):
    def recording(name):
        return lambda question: calls.append(name) or witnesses[name](question)

    return {name: recording(name) for name in witnesses}


def test_stop_early_asks_another_in_place_of_one_that_failed(ledger):
    panel = recorded(calls := [], a=crashes, b=agrees, c=agrees, d=agrees, e=agrees)
    status = ledger.ask("e", "Approve?", panel, stop_early=True)
    assert (status.claim, status.failed, status.silent) == (YES, ["a"], ["e"])
    assert sorted(calls) == list("abcd")


@pytest.mark.parametrize(
    ("stop_early", "first", "second"), [(False, "abc", "a"), (True, "ab", "ac")]
)
def test_ask_halts_on_a_failure_and_a_second_run_mends_it(ledger, stop_early, first, second):
    def ask(a):
        panel = recorded(calls := [], a=a, b=agrees, c=agrees)
        ledger.ask("e", "Approve?", panel, policy="unanimous", stop_early=stop_early)
        return "".join(sorted(calls))

    assert (ask(crashes), standing(ledger)) == (first, HALTED)
    assert (ask(agrees), standing(ledger)) == (second, ("CONSENSUS_REACHED", "unanimous", YES))


def test_ask_passes_over_witnesses_whom_a_reopening_unseated_or_added(ledger):
    ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "b"]))
    ledger.open("e", policy="p", question="Approve?")
    ledger.add_policy(ConsensusPolicy(name="p", panel=["b", "c"]), replace=True)
    ledger.reopen("e", reason="A new panel.")
    ledger.abstain("e", by="c")
    status = ledger.ask("e", "Approve?", recorded(calls := [], a=agrees, b=agrees), policy="p")
    assert (calls, status.silent) == (["b"], [])


def test_a_witness_is_shown_and_may_state_only_its_own_fields(ledger):
    fields = FORM | {"payee": {"type": "text", "from": ["a"]}}
    ledger.add_policy(
        ConsensusPolicy(name="p", panel=["a", "b"], oracles=["oracle"], fields=fields)
    )
    ledger.open("e", policy="p")
    whole, shown = YES | {"payee": "ACME"}, []

    def answering(claim):
        def answer(question):
            shown.append((question.fields, sorted(question.form["properties"])))
            return claim

        return answer

    assert ledger.witness("e", answering(whole), by="a").result == "claimed"
    for witness in (lambda question: whole, prints(whole)):
        assert "to other witnesses" in ledger.witness("e", witness, by="b").reason
    assert ledger.witness("e", answering(YES), by="b").result == "claimed"
    assert ledger.status("e").claim == whole
    ledger.consult("e", answering(whole), by="oracle")
    assert shown == [(names, names) for names in (list(whole), list(YES), list(whole))]
