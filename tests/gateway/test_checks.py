"""What the gate says at its start about rules under which no call could run."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.ledger import InvalidInput, Ledger, Refused
from tests.gateway.staging import MAJORITY, PUSH, REFUND, read_rules
from tests.specs.frozen import VECTORS, opened
from tests.support import raises

OPENS = 'event = "e"\nopen = true\nwitnesses = ["a", "b"]\n'
JOINS = 'event = "e"\n'
ALONE = "approval_only = true\n"
OK = {"when": "ok == true"}
PEOPLE = {"approvals": 1}
SMALL = {"when": "arguments.n < 5", "any_claim": True}


def pay(terms, **settings):
    return {"actions": {"pay": terms}, **settings}


@pytest.fixture
def start(ledger, tmp_path):
    """Starts a gate on `tool`, under a policy with those settings, or else a built-in one."""

    def start(policy, rule, tool="pay"):
        if policy is not None:
            ledger.add_policy(ConsensusPolicy(name="p", **policy))
        name = "majority" if policy is None else "p"
        rules = read_rules(tmp_path, f'[tools."{tool}"]\npolicy = "{name}"\n{rule}')
        with Ledger(tmp_path / "ledger", by="agent") as own:
            Gatekeeper(own, rules).check_rules()

    return start


@pytest.mark.parametrize(
    ("policy", "rule", "cause"),
    [
        (None, JOINS, "whatever the witnesses agree on"),
        ({}, JOINS, "whatever the witnesses agree on"),
        (None, JOINS + 'when = "arguments.n < 5"', "whatever the witnesses agree on"),
        (pay({"scope": "local"}), JOINS, "whatever the witnesses agree on"),
        (pay(OK), JOINS + "any_claim = true", "it alone says"),
        (pay(OK), JOINS + "idempotent = true", "idempotent"),
        ({}, JOINS + "any_claim = true\nidempotent = true", "idempotent"),
        (pay(OK | {"actors": ["a"]}), JOINS, "not among the action's actors"),
        (pay({"arguments": {"n": "n"}}), JOINS + 'ignore = "n"', "ignores the argument 'n'"),
        ({"fields": {"ok": {"type": "boolean"}}}, JOINS + 'when = "k == 1"', "no field 'k'"),
        (pay(OK), OPENS, "witnesses of its own action"),
        (pay({"grants": [OK, PEOPLE]}), OPENS, "witnesses of its own action"),
        (pay(OK, openers=["a"]), OPENS, "as opener"),
        (pay(OK, panel=["a", "c"]), OPENS, "fixes the witnesses"),
        (pay(PEOPLE), OPENS + 'oracles = "oracle"', "as an oracle"),
        (pay(PEOPLE, require_oracle=True), OPENS, "needs an oracle"),
        (pay(OK | {"once_per": {"label": "x", "for": "1h"}}, openers=["agent"]), OPENS, "label"),
        (None, ALONE, "the policy asks for none"),
        (pay(OK), ALONE, "the policy asks for none"),
        (pay({"grants": [SMALL, PEOPLE]}), ALONE, "grants asks for none"),
        (pay(PEOPLE, panel=["a", "b"]), ALONE, "`panel`"),
        (pay(PEOPLE, witnesses=["agent"]), ALONE, "`witnesses`"),
        (pay(PEOPLE, fields={"n": "number"}), ALONE, "`fields`"),
        (pay(PEOPLE, min_witnesses=3), ALONE, "`min_witnesses`"),
        (pay(PEOPLE, blind=True), ALONE, "`blind`"),
    ],
)
def test_a_rule_that_the_ledger_would_refuse_stops_the_gate(policy, rule, cause, start):
    with pytest.raises(InvalidInput, match=cause) as refusal:
        start(policy, rule)
    assert refusal.value.code == "bad-rules"


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        (None, OPENS + 'when = "ok == true"\nidempotent = true\n'),
        (None, OPENS + "any_claim = true\n"),
        ({}, OPENS + 'when = "arguments.n <= n"\n'),
        (pay({"any_claim": True}, panel=["a", "b"]), OPENS),
        (pay(OK | {"idempotent": True}, openers=["agent"]), OPENS + "idempotent = true\n"),
        (pay(PEOPLE), OPENS),
        (pay(PEOPLE | {"actors": [{"team": "bots"}]}), OPENS),
        (pay({"grants": [PEOPLE | {"when": "arguments.n < 5"}, PEOPLE]}), ALONE),
        (pay({"grants": [SMALL, PEOPLE]}, allow_single=True, openers=["agent"]), ALONE),
    ],
)
def test_under_a_rule_that_starts_a_call_can_run(policy, rule, start, run, ledger):
    start(policy, rule)
    tools = f'[tools.pay]\npolicy = "{"majority" if policy is None else "p"}"\nfree = "n"\n{rule}'
    for _ in range(3):
        try:
            run(tools, "pay", {"n": 1})
            break
        except Refused as refusal:
            for witness in "ab" if refusal.code == "pending" else ():
                ledger.attest("e", {"ok": True, "n": 1}, by=witness)
            for request in list(ledger.approvals()):
                ledger.approve(request.event, "pay", reason="Go.", by="resolver")
    assert [each.state for each in ledger.actions()] == ["done"]


def test_a_wildcard_is_checked_for_each_action_that_it_names(start):
    with pytest.raises(InvalidInput, match="witnesses of its own action"):
        start({"actions": {"mail": PEOPLE, "move": OK}}, OPENS, tool="m*")


def test_an_older_ledger_stops_the_gate(tmp_path):
    rules = read_rules(tmp_path, MAJORITY + "any_claim = true")
    with opened(VECTORS / "v2", tmp_path) as ledger, raises("needs-upgrade"):
        Gatekeeper(ledger, rules).check_rules()


@pytest.mark.parametrize(
    ("tools", "roles"),
    [
        (REFUND, "actor opener"),
        (MAJORITY.replace('"b"', '"new"') + "any_claim = true", "opener witness"),
        (REFUND.partition("open")[0], "actor"),
        (PUSH, "opener witness"),
    ],
)
def test_all_the_roles_that_the_caller_lacks_are_named_at_once(tools, roles, ledger, cli, tmp_path):
    ledger.enroll("new", roles=["oracle"])
    with Ledger(tmp_path / "ledger", by="new") as own:
        gatekeeper = Gatekeeper(own, read_rules(tmp_path, tools))
        with pytest.raises(Refused, match=f"also be {roles.replace(' ', ' and ')}[.]") as refusal:
            gatekeeper.check_rules()
        cli(refusal.value.hint.partition("cowitness ")[2], "--ledger", "ledger")
        gatekeeper.check_rules()
    assert set(ledger.principals()[-1].roles) == {"oracle", *roles.split()}
