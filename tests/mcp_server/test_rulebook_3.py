"""The operator and the policy set an action's terms, and the model loosens none."""

import pytest

from cowitness.consensus import ConsensusPolicy
from tests.support import TICK

YES, NO = {"approve": True}, {"approve": False}
APPROVED = ("approve == true",)


def pay(policy="majority"):
    return {"event": "e", "action": "pay", "policy": policy}


def witnessed(ledger, claim, policy="majority", names="ab", **settings):
    if policy != "majority":
        ledger.add_policy(ConsensusPolicy(name=policy, **settings))
    ledger.open("e", list(names), policy=policy)
    for name in names:
        ledger.attest("e", claim, by=name)


@pytest.mark.parametrize("policy", ["majority", "written"])
@pytest.mark.parametrize("echo", [{}, {"expect": NO}, {"when": "approve == false"}], ids=str)
def test_a_model_cannot_get_past_the_operators_condition_by_repeating_a_no(
    echo, policy, ledger, connect
):
    witnessed(ledger, NO, policy)
    for tool in ("check", "authorise"):
        assert connect("a").refused(tool, **pay(policy))["code"] == "unconditional"
        assert (
            connect("a").refused(tool, **pay(policy), when=APPROVED)["code"] == "condition-failed"
        )
    guarded = connect("a", when=APPROVED)
    assert guarded.refused("authorise", **pay(policy), **echo)["code"] == "condition-failed"
    assert list(ledger.actions()) == []
    assert connect("a", any_claim=True)("authorise", **pay(policy), **echo)["claim"] == NO


def test_a_condition_on_arguments_alone_says_nothing_of_the_claim(ledger, connect):
    witnessed(ledger, NO)
    agent, asked = connect("a", when=("arguments.n < 5",)), {"arguments": {"n": 1}}
    assert agent.refused("authorise", **pay(), **asked)["code"] == "unconditional"


def test_the_operators_flags_loosen_a_built_in_policy(ledger, connect):
    witnessed(ledger, YES, names="a")
    assert connect("a", when=APPROVED).refused("authorise", **pay())["code"] == "single-witness"
    assert connect("a", scope="local")("check", **pay())["receipt"] is None
    a = connect("a", stdio=True, flags=["--allow-single", "--idempotent", "--any-claim"])
    for ending in ({"failed": True}, {}):
        a("finish", event="e", authorisation=a("authorise", **pay())["authorisation"], **ending)
    assert [each.state for each in ledger.actions()] == ["failed", "done"]


@pytest.mark.parametrize("actions", [None, {"pay": {"when": APPROVED}}])
def test_under_a_written_policy_they_neither_loosen_nor_stop_an_action(actions, ledger, connect):
    witnessed(ledger, YES, "p", actions=actions)
    a = connect("a", idempotent=True, scope="reversible", allow_single=True, any_claim=True)
    permit = a("authorise", **pay("p"))
    a("finish", event="e", authorisation=permit["authorisation"], failed=True)
    assert a.refused("authorise", **pay("p"))["code"] == "already-failed"
    assert [(each.scope, each.idempotent) for each in ledger.actions()] == [("shared", False)]


def test_a_declared_scope_is_used_only_if_the_operator_asks_for_one(ledger, connect):
    witnessed(ledger, YES, "p", names="a", actions={"pay": {"scope": "local", "when": APPROVED}})
    assert connect("a").refused("authorise", **pay("p"))["code"] == "single-witness"
    assert connect("a", scope="local")("authorise", **pay("p"))["receipt"] is None


def test_a_misspelt_condition_stops_the_server(ledger, connect, cli):
    assert "bad-condition" in cli("mcp --ledger ledger --as a --when approve", code=2).err


def test_an_outcome_can_be_unknown(ledger, connect):
    witnessed(ledger, YES)
    a = connect("a", when=APPROVED)
    a("finish", event="e", authorisation=a("authorise", **pay())["authorisation"], unknown=True)
    assert [each.state for each in ledger.actions()] == ["unknown"]
    assert a.refused("authorise", **pay())["code"] == "already-ran"


def test_an_opener_asks_again_after_too_few_answers_but_not_after_a_dispute(ledger, connect):
    ledger.enroll("opener", roles=["opener", "resolver"])
    opener = connect("opener")
    opener("open", event="e", witnesses=["a", "b"])
    ledger.witness("e", lambda _: 1 / 0, by="a")
    assert [each["failed"] for each in opener("events", failed=True)["events"]] == [["a"]]
    assert opener("reopen", event="e", reason="It crashed.", deadline=3600)["round"] == 2
    assert opener("events", failed=True)["events"] == []
    for name, claim in (("a", YES), ("b", NO)):
        ledger.attest("e", claim, by=name)
    assert opener.refused("reopen", event="e", reason="Again.")["code"] == "cannot-reopen"


def test_no_hint_names_a_command(ledger, connect):
    witnessed(ledger, YES)
    a = connect("a", when=APPROVED)
    refusals = [
        a.refused("check", **pay(), max_age=TICK),
        a.refused("open", event="f", witnesses=["a", "b"]),
    ]
    assert [each["code"] for each in refusals] == ["too-old", "missing-role"]
    assert not any("cowitness" in each["hint"] for each in refusals)


def test_a_witness_sees_its_own_fields_of_the_events_version(ledger, connect):
    fields = {"rate": {"type": "number"}, "release": {"type": "text", "from": ["b"]}}
    ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "b"], fields=fields))
    ledger.enroll("a", roles=["witness", "opener"], update=True)
    a = connect("a")
    opened = a("open", event="e", policy="p")
    later = ConsensusPolicy(name="p", panel=["a", "b"], fields={"other": {"type": "text"}})
    ledger.add_policy(later, replace=True)

    def shown(agent):
        return list(agent("status", event="e")["form"]["properties"])

    assert opened["form"] == a("awaiting")["events"][0]["form"] == a("status", event="e")["form"]
    assert (shown(a), shown(connect("b"))) == (["rate"], ["rate", "release"])
    assert list(a("reopen", event="e", reason="New form.")["form"]["properties"]) == ["other"]
