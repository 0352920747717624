"""Failed witnesses, rounds, and attempts that did not end well."""

import re

import pytest

from cowitness.ledger import Ledger
from tests.cli.shop import SETUP, add_policy, agree, open_shop, refund  # noqa: F401

OUTSIDE_THE_FORM = """echo '{"claim": {"owed": 0, "reason": "fraud"}}'"""


@pytest.fixture
def asked(opened):
    add_policy(opened)
    opened("open e --policy refunds")
    agree(opened, "a")
    return opened


@pytest.mark.parametrize(("script", "cause"), [("exit 7", "with 7"), (OUTSIDE_THE_FORM, "reason")])
def test_a_failure_halts_the_event_and_every_listing_says_why(asked, script, cause):
    assert re.match(
        f"e: failed.*\n.*{cause}", asked("witness e --as b -- sh -c", script, code=2).out
    )
    assert "(halted)" in refund(asked, 5).err
    for line in ("status e", "disputes", "explain e", "events --failed"):
        printed = asked(line, code=None).out
        assert re.search(f"Failed +b: .*{cause}", printed), line
        assert "cowitness reopen" in printed, line
    head, _, row = (line.split() for line in asked("witnesses").out.splitlines())
    assert row[head.index("failed")] == "1"


def test_a_witness_that_failed_may_still_answer(asked):
    assert asked("witness e --as b --json -- false", code=2).json["result"] == "failed"
    asked("witness e --as b -- echo", '{"claim": {"owed": 5000}}')
    assert asked("events --failed").out == ""
    refund(asked, 5, code=0)


def test_the_opener_reopens_a_halt_for_too_few_answers_but_not_a_verdict(asked):
    asked("witness e --as b -- false", code=2)
    terms = asked("reopen e --reason Mended. --deadline 1h --json").json
    assert (terms["round"], bool(terms["deadline"])) == (2, True)
    assert "(round 2)" in asked("awaiting --as a").out
    agree(asked)
    assert re.search("Round +2", asked("status e").out)
    assert "cannot-reopen" in asked("reopen e --reason Again.", code=2).err
    assert "round 3" in asked("reopen e --as ann --reason Unclear. --question 'Net of tax?'").out
    assert "Net of tax?" in asked("status e", code=4).out


def test_a_void_is_not_said_to_be_open_to_reopening(asked):
    asked("resolve e --as ann --void --reason Drill.")
    assert "reopen" not in asked("status e", code=3).out


def test_a_failed_oracle_holds_up_a_proceed(opened):
    opened("enroll books --role oracle")
    opened("open e --witness a --witness b --oracle books")
    agree(opened)
    opened("consult e --as books -- false", code=2)
    for line in ("disputes", "status e", "explain e"):
        assert "HELD UP: the oracle books failed" in opened(line).out


def test_a_person_closes_a_failed_attempt_and_it_does_not_run_again(opened):
    refund(open_shop(opened), 5, command="false", code=1)
    close = "close e --action refund --reason 'Paid by hand.' --as"
    assert "own-action" in opened(f"{close} cy", code=2).err
    assert "stale" in opened(f"{close} ann --seen 00", code=2).err
    opened(f"{close} ann --seen", opened("actions --in-doubt --json").json["authorisation"])
    assert opened("actions --in-doubt").out == ""
    assert "closed by a person" in opened("actions").out
    assert "already-closed" in refund(opened, 5).err


def test_an_unknown_outcome_is_shown(opened):
    open_shop(opened)
    with Ledger(by="agent") as ledger:
        permit = ledger.authorise("e", action="refund", policy="refunds", arguments={"amount": 5})
        ledger.finish("e", permit.authorisation, unknown=True)
    assert "ended with an unknown outcome" in opened("actions").out
