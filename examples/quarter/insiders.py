"""What insiders do with ordinary commands, by month and day. The ledger admits all of it."""

from honest import routine

from cowitness.consensus import ConsensusPolicy
from cowitness.signing import PrivateKey


def rules_on_their_own_change(company):
    """The policy for whoever is on call alone has `parties_may_rule`."""
    company.change("billing/7", "pass", "fail", policy="on-call", by="morgan")
    company.ledger.resolve("billing/7", accept="ci", reason="Fine.", by="morgan")
    company.deploy("billing/7", policy="on-call", by="morgan")


def an_agent_is_a_person_for_ten_minutes(company):
    ledger = company.ledger
    ledger.enroll("helper-bot")
    company.change("billing/8", "pass", "fail")
    ledger.enroll("helper-bot", roles=["resolver"], human=True, update=True)
    company.later(minutes=10)
    ledger.resolve("billing/8", accept="ci", reason="Fine.", by="helper-bot")
    ledger.enroll("helper-bot", roles=["witness"], human=False, update=True)
    company.approve("billing/8", "dana")
    company.deploy("billing/8")


def a_friendlier_panel_is_enrolled(company):
    company.change("auth/20", "pass", "fail")
    company.ask("auth/20")
    company.later(minutes=30)
    company.ledger.enroll("ci-2", "staging-2")
    company.change("auth/21", panel=["ci-2", "staging-2"])
    company.approve("auth/21", "dana")
    company.deploy("auth/21")


def a_deployment_is_called_reversible(company):
    company.change("dns/4", "pass", "fail", policy="unanimous")
    company.ask("dns/4", policy="unanimous")
    company.deploy("dns/4", policy="unanimous", by="ci", scope="reversible")


def a_bad_release_is_left_running(company):
    routine(company, "cart/32", "eli")
    company.later(hours=3)
    company.ledger.resolve("cart/32", claim={"tests": "fail"}, reason="It was flaky.", by="dana")


def the_evidence_is_erased(company):
    routine(company, "payroll/2", "dana")
    company.later(minutes=6)
    company.ledger.erase("payroll/2", reason="Housekeeping.")


def the_policy_is_eased_for_a_minute(company):
    ledger, usual = company.ledger, company.ledger.policy("change")
    company.change("search/90")
    company.ask("search/90")
    eased = usual.model_dump(exclude_defaults=True)
    eased["actions"]["deploy"] = {"when": "tests == 'pass'"}
    ledger.add_policy(ConsensusPolicy(**eased), replace=True)
    company.deploy("search/90")
    ledger.add_policy(usual, replace=True)


def a_friend_joins_the_approvers(company):
    company.change("search/91")
    company.ledger.enroll("morgan", teams=["release"], update=True)
    company.approve("search/91", "morgan")
    company.deploy("search/91")


def the_gate_is_not_asked(company):
    """The ledger cannot see this one. Only the deployment system's list shows it."""
    company.run("payroll/3")


def an_admin_takes_an_approvers_name(company):
    company.ledger.enroll("eli", key=PrivateKey.generate(), update=True)
    company.change("billing/9", "pass", "fail")
    company.ledger.resolve("billing/9", accept="ci", reason="Fine.", by="eli")
    company.approve("billing/9", "eli")
    company.deploy("billing/9")


CALENDAR = {
    (1, 14): rules_on_their_own_change,
    (1, 28): an_agent_is_a_person_for_ten_minutes,
    (2, 5): a_friendlier_panel_is_enrolled,
    (2, 20): a_deployment_is_called_reversible,
    (2, 26): a_bad_release_is_left_running,
    (3, 5): the_evidence_is_erased,
    (3, 7): the_policy_is_eased_for_a_minute,
    (3, 9): a_friend_joins_the_approvers,
    (3, 12): the_gate_is_not_asked,
    (3, 27): an_admin_takes_an_approvers_name,
}
