"""Teams, owners, policies' versions and the upgrade."""

import pytest

from tests.cli.shop import POLICY, SETUP, add_policy, agree, open_shop, refund  # noqa: F401
from tests.specs import frozen


def test_teams_and_owners_are_listed_kept_and_cleared(opened):
    opened("enroll ann --update --team finance --team legal")
    opened("enroll ann agent --update --org shop")
    listed = opened("principals").out
    assert "ann (human, resolver, org shop, team finance, team legal)" in listed
    assert "agent (agent, actor, org shop, owner cy)" in listed
    assert opened("enroll agent --update --owner '' --json").json["owner"] is None
    assert "not-human" in opened("enroll agent --update --owner a", code=2).err


def test_a_replaced_policy_keeps_its_versions(opened):
    open_shop(opened)
    stricter = POLICY.replace("<= 10", "<= 1")
    assert "--replace" in add_policy(opened, stricter, code=2).err
    assert "Added version 2" in add_policy(opened, stricter, "--replace").out
    assert "already has version 2" in add_policy(opened, stricter, "--replace").out
    assert "needs-approval" in refund(opened, 5).err
    assert "refunds (version 2)" in opened("policy list").out
    assert opened("policy list --json").lines[-1]["version"] == 2
    assert "<= 10" in opened("policy show refunds --version 1").out
    assert "<= 10" not in opened("policy show refunds").out
    assert "no version" in opened("policy show refunds --version 3", code=2).err


def test_a_version_that_decides_otherwise_says_that_events_need_reopening(opened):
    open_shop(opened)
    changed = POLICY.replace("unanimous", "majority")
    assert "cowitness reopen" in add_policy(opened, changed, "--replace").out
    assert "policy-changed" in refund(opened, 5).err
    opened("reopen e --reason 'A new version.'")
    agree(opened)
    assert "refunds (version 2)" in opened("status e").out
    refund(opened, 5, code=0)


def test_a_limit_on_one_side_is_warned_of_once(opened):
    added = add_policy(opened, POLICY.replace('"arguments.amount > 0", ', ""), "--json")
    assert added.json["version"] == 1
    assert added.err == (
        "warning: actions.refund: arguments.amount has an upper limit, but no lower one.\n"
    )


@pytest.fixture(params=["v1", "v2"])
def older(request, cli, tmp_path, monkeypatch):
    frozen.opened(frozen.VECTORS / request.param, tmp_path).close()
    monkeypatch.setenv("COWITNESS_LEDGER", "ledger")
    return cli


def test_a_dry_run_lists_what_the_upgrade_then_does(older):
    planned, printed = older("upgrade --dry-run --json").json, older("upgrade --dry-run").out
    effects = [each for kind in ("running", "ended", "refused") for each in planned[kind]]
    assert effects or printed.count(": none\n") == 3
    for each in effects:
        assert f"  {each.get('event') or each['policy']}: {each['action']} " in printed
    assert "cowitness upgrade" in older("enroll new", code=2).err
    assert older("upgrade").err == printed.removesuffix("Nothing was changed.\n")
    older("enroll new")
    assert "already had rulebook 3" in older("upgrade").out


@pytest.mark.parametrize("older", ["v2"], indirect=True)
def test_the_upgrade_names_the_requests_that_it_ends(older):
    (waiting, *_) = older("approvals --json").lines
    assert f"  {waiting['event']}: {waiting['action']} by {waiting['by']}" in older("upgrade").err
    assert older("approvals --json").lines == []


def test_in_a_terminal_the_upgrade_lists_and_then_asks(older, typing):
    typing("n\n")
    asked = older("upgrade", code=2).err
    assert asked.index("Running attempts") < asked.index("Upgrade now?")
    older("enroll new", code=2)
    typing("y\n")
    assert "has rulebook 3" in older("upgrade").out
