"""People approve what they were shown, and no request is stranded in silence."""

import re

import pytest

from tests.cli.shop import SETUP, ask_meanwhile, open_shop, refund  # noqa: F401

APPROVE = "approve e --action refund --as ann --reason Fine."
DENY = "deny e --action refund --as ann --reason 'Only the postage.'"


@pytest.fixture
def shop(opened):
    return open_shop(opened)


def approvals_signed(cli):
    records = (each["record"] for each in cli("log --json").lines if each["kind"] == "approval")
    return [each for each in records if each["answer"] == "approved"]


def test_in_a_terminal_it_shows_the_request_and_signs_that_one(shop, typing):
    refund(shop, 4000)
    shop(DENY)
    refund(shop, 40)
    (request,) = shop("approvals --json").lines
    typing("y\n")
    shown = shop(APPROVE).err
    for fact in (
        "agent asks to run refund",
        "What is owed on order 7?",
        '"amount": 40,',
        '{"owed": 5000}',
        "arguments.amount <= owed",
        "Only the postage.",
        "May answer    team finance",
        "counts for 2h",
        "Approve this request?",
    ):
        assert fact in shown
    assert [each["request"] for each in approvals_signed(shop)] == [request["request"]]
    refund(shop, 40, code=0)


@pytest.mark.parametrize("typed", ["n\n", "\n", ""])
def test_anything_but_yes_signs_nothing(shop, typing, typed):
    refund(shop, 40)
    typing(typed)
    assert "Nothing was signed." in shop(APPROVE, code=2).err
    assert approvals_signed(shop) == []


def test_someone_who_may_not_approve_is_not_asked(shop, typing):
    refund(shop, 40)
    typing("y\n")
    printed = shop(APPROVE.replace("ann", "cy"), code=2).err
    assert ("not-permitted" in printed, "Approve this request?" in printed) == (True, False)


def test_a_request_swapped_during_the_question_is_not_signed(shop, typing):
    refund(shop, 40)
    typing("y\n", meanwhile=lambda: ask_meanwhile(4000))
    assert "no-request" in shop(APPROVE, code=2).err
    assert approvals_signed(shop) == []


def test_in_a_terminal_it_does_not_choose_among_requests_or_ask_about_none(shop, typing):
    typing("y\n")
    assert "no-request" in shop(APPROVE, code=2).err
    refund(shop, 40)
    refund(shop, 4000, by="other")
    assert "ambiguous-request" in shop(APPROVE, code=2).err
    small = shop("approvals --json").lines[0]["request"]
    assert "4000" not in shop(f"{APPROVE} --request {small[:12]}").err
    assert [each["request"] for each in approvals_signed(shop)] == [small]


def test_without_a_terminal_someone_who_read_40_does_not_sign_4000(shop):
    refund(shop, 40)
    read = re.search("--request ([0-9a-f]+)", shop("approvals").out)[1]
    refund(shop, 4000)
    assert "ambiguous-request" in shop(APPROVE, code=2).err
    assert "no-request" in shop(f"{APPROVE} --request {read}", code=2).err
    assert approvals_signed(shop) == []


def test_approving_a_corrected_call_does_not_let_the_denied_one_run(shop):
    refund(shop, 4000)
    shop(APPROVE.replace("ann", "bob"))
    shop(DENY)
    refund(shop, 40)
    assert "must be approved by ann" in shop("status e").out
    shop(APPROVE, "--request", shop("approvals --json").json["request"])
    assert "(denied)" in refund(shop, 4000).err


def test_a_stranded_request_is_listed_with_its_obstacle(shop):
    refund(shop, 40)
    assert shop("approvals --stranded").err == "No request is stranded.\n"
    assert "has left: finance" in shop("enroll ann bob --update --team ''").err
    for line in ("approvals", "approvals --stranded", "status e"):
        printed = shop(line).out
        assert re.search("STRANDED.*too few people", printed)
        assert "cowitness approve" not in printed
    assert shop("approvals --json").lines == []
    assert shop("approvals --stranded --json").json["obstacle"]["code"] == "too-few-approvers"


def test_a_revocation_says_which_policies_and_approvals_it_affects(shop):
    refund(shop, 40)
    shop(APPROVE)
    printed = shop("key revoke ann --reason Left.").out
    assert "Approval ended: e, refund by agent" in printed
    assert "These policies count on ann: refunds" in printed
    assert "needs-approval" in refund(shop, 40).err
    printed = shop("key revoke agent --reason Retired.").out
    assert printed.splitlines()[1:] == ["Request ended: e, refund by agent"]


def test_an_approval_serves_only_its_requester(shop):
    refund(shop, 40)
    shop(APPROVE)
    assert "needs-approval" in refund(shop, 40, by="other").err
    asked = "check e --policy refunds --action refund --arguments '{\"amount\": 40}'"
    shop(f"{asked} --as agent")
    shop(f"{asked} --as other", code=125)
