"""An actor's flags loosen nothing, and a refusal never shows it a way round."""

import re
from pathlib import Path

import pytest

from tests.cli.shop import SETUP, add_policy, open_shop, refund  # noqa: F401

WAY_ROUND = re.compile(
    "--(allow-single|any-claim|idempotent|scope|waive|role|human)|any_claim|allow_single"
    "|cowitness (approve|release|resolve|enroll|policy add)"
)


def decided(cli, policy, claim, witnesses="ab", opener="admin"):
    cli(f"open e --as {opener} --policy {policy}", *(f"--witness={name}" for name in witnesses))
    for name in witnesses:
        cli(f"attest e --as {name} --claim", claim)


def refused(cli, code, terms):
    for verb in ("check", "run"):
        printed = cli(f"{verb} e --action go {terms} -- touch ran", code=125).err
        assert printed.startswith(f"error ({code})")
        assert not WAY_ROUND.search(printed)
    assert not Path("ran").exists()


def test_a_unanimous_no_runs_nothing_unless_the_caller_takes_any_claim(opened):
    decided(opened, "unanimous", '{"approve": false}')
    terms = "--as agent --policy unanimous"
    refused(opened, "unconditional", terms)
    refused(opened, "condition-failed", f"{terms} --when 'approve == true' --any-claim")
    opened(f"check e --action go {terms} --any-claim")
    opened(f"run e --action go {terms} --any-claim -- true")
    refused(opened, "already-done", f"{terms} --any-claim")


def test_under_a_written_policy_an_agent_is_not_its_own_only_witness(opened):
    add_policy(opened, 'name = "p"\nmin_witnesses = 3\nallow_single = false')
    opened("enroll a --update --role witness --role opener")
    decided(opened, "p", '{"ok": true}', witnesses="a", opener="a")
    for flag in ("", "--allow-single"):
        refused(opened, "single-witness", f"--as a --policy p --when 'ok == true' {flag}")


def test_a_written_policy_decides_retries_and_scope(opened):
    add_policy(opened, 'name = "p"\nactions.go = { when = ["ok == true"] }')
    decided(opened, "p", '{"ok": false}')
    refused(opened, "undeclared-idempotent", "--as agent --policy p --idempotent")
    refused(opened, "undeclared-scope", "--as a --policy p --scope local")
    refused(opened, "condition-failed", "--as agent --policy p --any-claim")
    refused(opened, "missing-role", "--as ann --policy p")


@pytest.mark.parametrize("verb", ["run", "check"])
def test_a_denial_reaches_the_actor_with_its_reason(opened, verb):
    waiting = refund(open_shop(opened), 40).err
    opened("deny e --action refund --as ann --reason 'It was refunded by hand.'")
    denied = refund(opened, 40, verb=verb).err
    assert "'ann' denied 'refund', saying 'It was refunded by hand.'" in denied
    assert not WAY_ROUND.search(waiting + denied)


def test_an_agent_is_shown_no_command_that_decides(opened):
    refund(open_shop(opened), 40)
    opened("open f --witness a --witness b")
    for name in "ab":
        opened(f"attest f --as {name} --claim", f'{{"by": "{name}"}}')
    for line in ("approvals", "disputes"):
        to_agent, to_person = (opened(f"{line} --as {name}") for name in ("agent", "ann"))
        assert to_agent.out
        assert not WAY_ROUND.search(to_agent.out + to_agent.err)
        assert WAY_ROUND.search(to_person.out + to_person.err)
    own = opened("approve e --action refund --as agent --reason Mine.", code=2).err
    assert not WAY_ROUND.search(own)
