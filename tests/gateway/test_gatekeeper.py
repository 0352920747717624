"""How a gated call finds its event."""

from threading import Event

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.gateway.calls import ToolCall
from cowitness.interfaces.gateway.gatekeeper import Gatekeeper
from cowitness.ledger import Ledger, Refused
from tests.gateway.staging import OWED, PUSH, QUESTION, REFUND, agree, approve, read_rules, states
from tests.support import raises


@pytest.fixture
def run(ledger, tmp_path):
    """Takes a call through the gate under those rules, and returns its permit."""
    with Ledger(tmp_path / "ledger", by="agent") as own:

        def run(tools, tool, arguments, directory=None, failed=False, ledger=own):
            rules, call = read_rules(tmp_path, tools), ToolCall(tool, arguments, directory)
            gatekeeper = Gatekeeper(ledger, rules)
            permit = gatekeeper.authorise(rules.gate_for(call), call, Event())
            gatekeeper.finish(permit, failed=failed, output="ok")
            return permit

        yield run


def test_a_call_opens_its_event_and_a_retry_joins_it(run, ledger):
    tools = REFUND + 'labels = { shop = "{shop}" }\ndeadline = "1h"\noracles = ["oracle"]'
    for amount in (40, 41):
        with raises("pending"):
            run(tools, "refund", {"order": 7, "amount": amount, "shop": "north"})
    (status,) = ledger.events()
    assert (status.event, status.question) == ("refund/7", QUESTION)
    assert (status.labels, status.silent) == ({"shop": "north"}, ["a", "b"])
    assert (status.deadline - status.opened).seconds == 3600
    assert [each.name for each in status.oracles] == ["oracle"]


def test_without_open_there_must_be_an_event(run, ledger):
    tools = '[tools.refund]\npolicy = "refunds"\nevent = "refund/{order}"'
    with raises("unknown-event"):
        run(tools, "refund", OWED)
    agree(ledger)
    assert run(tools, "refund", OWED).claim == {"owed": 40}


def test_an_event_that_another_opened_in_other_words_is_joined(run, ledger):
    agree(ledger)
    run(REFUND.replace("How much", "What"), "refund", OWED)
    assert states(ledger) == ["done"]


@pytest.mark.parametrize(
    "tools",
    [
        REFUND.replace("{order}?", "{order}, and is it {amount}?"),
        REFUND + 'labels = { amount = "{amount}" }',
        REFUND + 'witnesses = ["a", "c"]',
    ],
)
def test_an_event_about_another_call_or_with_other_witnesses_is_not(tools, run, ledger):
    agree(ledger)
    with raises("event-exists"):
        run(tools, "refund", OWED)


def test_an_event_under_another_policy_permits_nothing(run, ledger):
    ledger.open("refund/7", ["a", "b"])
    with raises("wrong-policy"):
        run(REFUND, "refund", OWED)


def test_a_rule_can_add_conditions_and_let_a_failed_call_run_again(run, ledger):
    agree(ledger)
    with raises("condition-failed"):
        run(REFUND + 'when = ["owed < 10"]', "refund", OWED)
    for failed in (True, False):
        run(REFUND + "idempotent = true", "refund", OWED, failed=failed)
    assert states(ledger) == ["failed", "done"]


def test_each_different_call_needs_its_own_approval_and_a_retry_joins(run, ledger):
    call = {"command": "git push", "n": 1}
    with raises("needs-approval"):
        run(PUSH, "shell", call | {"description": "Push"}, "/one")
    request = approve(ledger)
    assert (request.arguments, request.claim) == (call, {"tool": "shell", "directory": "/one"})
    others = [({**call, "n": "1"}, "/one"), ({"command": "git push -f"}, "/one"), (call, "/two")]
    for other in others:
        with raises("needs-approval"):
            run(PUSH, "shell", *other)
    retry = {"n": 1, "description": "Push again", "command": "git push"}
    assert run(PUSH, "SHELL", retry, "/one").event == request.event
    with raises("already-done"):
        run(PUSH, "shell", call, "/one")
    assert len(list(ledger.events())) == 4
    ledger.verify()


def test_with_repeat_a_call_that_is_done_can_be_approved_anew(run, ledger):
    tools, call, events = PUSH + "repeat = true", {"command": "git push"}, []
    for turn in range(5):
        for _ in range(2):
            with raises("needs-approval"):
                run(tools, "shell", call)
        approve(ledger)
        events.append(run(tools, "shell", call, failed=turn == 4).event)
    assert [each.removeprefix(events[0]) for each in events] == ["", ".1", ".2", ".3", ".4"]
    with raises("already-failed"):
        run(tools, "shell", call)


def test_the_caller_alone_is_never_enough(run, ledger):
    with raises("bad-rules"):
        run(PUSH.replace('"people"', '"majority"'), "shell", {"command": "git push"})
    assert list(ledger.events()) == []


@pytest.mark.parametrize(
    ("tools", "roles"),
    [
        (REFUND, "actor opener"),
        (REFUND + 'witnesses = ["new", "a"]', "opener witness"),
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
        assert gatekeeper.check_rules() == []
    assert set(ledger.principals()[-1].roles) == {"oracle", *roles.split()}


@pytest.mark.parametrize(
    ("tool", "settings", "warned"),
    [
        ("pay", 'policy = "majority"', True),
        ("pay", 'policy = "majority"\nwhen = "ok == true"', False),
        ("pay", 'policy = "mixed"', False),
        ("pay", 'policy = "mixed"\naction = "Mail"', True),
        ("m*", 'policy = "mixed"', True),
    ],
)
def test_a_rule_that_an_agreed_no_satisfies_is_warned_of(tool, settings, warned, ledger, tmp_path):
    actions = {"pay": {"approvals": 1}, "mail": {}}
    ledger.add_policy(ConsensusPolicy(name="mixed", actions=actions))
    rules = read_rules(tmp_path, f'[tools."{tool}"]\nevent = "e"\n{settings}')
    with Ledger(tmp_path / "ledger", by="agent") as own:
        assert len(Gatekeeper(own, rules).check_rules()) == warned


def test_it_works_through_a_server_with_the_callers_key_alone(run, ledger, server):
    remote, call = server.client("agent"), {"command": "git push"}
    with raises("needs-approval"):
        run(PUSH, "shell", call, ledger=remote)
    approve(ledger)
    run(PUSH, "shell", call, ledger=remote)
    assert states(ledger) == ["done"]
