"""When an identical call under `repeat` gets a new event, and when it must not."""

import pytest

from cowitness.ledger import Refused
from tests.gateway.staging import PUSH, replace
from tests.harness import Clock
from tests.support import raises

HOUR = 3600
TERMS = {"approvals": 1, "approval_lasts": "1h", "max_age": "10h"}


class Pushes:
    """One call, made again and again, and what can happen to its newest event."""

    def __init__(self, ledger, run, clock):
        self.ledger, self._run, self._clock = ledger, run, clock

    def call(self, result="done"):
        return self._run(PUSH + "repeat = true", "shell", {"command": "git push"}, result=result)

    def refused(self, code):
        with raises(code) as refusal:
            self.call()
        return refusal.value.message

    @property
    def events(self):
        return [each.event for each in self.ledger.events()]

    def sign(self, verb, *about, at=-1, **terms):
        getattr(self.ledger, verb)(self.events[at], *about, reason="Seen.", by="resolver", **terms)

    def attempt(self, result):
        self.sign("approve", "push")
        return self.call(result)

    def done(self):
        self.attempt("done")

    def unknown(self):
        self.attempt("unknown")

    def closed(self):
        self.attempt("failed")
        self.sign("close_action", "push")

    def void(self):
        self.sign("resolve", void=True)

    def erased(self):
        self.ledger.erase(self.events[-1], reason="Private.")

    def lapsed(self):
        self.sign("approve", "push")
        self._clock.advance(2 * HOUR)

    def too_old(self):
        self._clock.advance(11 * HOUR)

    def policy_changed(self):
        replace(self.ledger, "people", rule="unanimous", actions={"push": TERMS})


@pytest.fixture
def pushes(ledger, run, monkeypatch):
    replace(ledger, "people", actions={"push": TERMS})
    pushes = Pushes(ledger, run, Clock(monkeypatch))
    pushes.refused("needs-approval")
    return pushes


NEVER_RAN = ["void", "erased", "too_old", "policy_changed"]


@pytest.mark.parametrize("end", ["done", "unknown", "closed", "lapsed", *NEVER_RAN])
def test_a_used_up_event_gives_way_to_one_new_one_that_needs_its_own_approval(end, pushes):
    getattr(pushes, end)()
    for _ in range(2):
        pushes.refused("needs-approval")
    first, second = pushes.events
    assert pushes.attempt("done").event == second == f"{first}.1"
    pushes.ledger.verify()


def test_the_events_are_numbered_without_gaps(pushes):
    for _ in range(5):
        pushes.done()
        pushes.refused("needs-approval")
    first, *rest = pushes.events
    assert [each.removeprefix(first) for each in rest] == [".1", ".2", ".3", ".4", ".5"]


@pytest.mark.parametrize("end", NEVER_RAN)
def test_a_denial_outlasts_its_event(end, pushes):
    pushes.sign("deny", "push")
    getattr(pushes, end)()
    assert ("Seen." in pushes.refused("denied")) == (end != "erased")
    assert len(pushes.events) == 1
    if end != "erased":
        pushes.sign("deny", "push", withdraw=True)
        pushes.refused("needs-approval")
        assert len(pushes.events) == 2


def test_a_denial_that_was_lifted_for_one_request_holds_for_the_next(pushes):
    pushes.sign("deny", "push")
    pushes.done()
    pushes.refused("denied")


def test_a_denial_on_a_lapsed_event_holds_for_the_one_after_it(pushes):
    pushes.lapsed()
    pushes.refused("needs-approval")
    pushes.sign("approve", "push")
    pushes.sign("deny", "push", at=0)
    pushes.refused("denied")


def test_a_new_approval_of_the_lapsed_request_is_not_lost(pushes):
    pushes.lapsed()
    pushes.refused("needs-approval")
    pushes.sign("approve", "push", at=0)
    assert pushes.call().event == pushes.events[0]
    pushes.refused("needs-approval")
    assert len(pushes.events) == 2


@pytest.mark.parametrize("end", NEVER_RAN)
@pytest.mark.parametrize("result", ["failed", None])
def test_an_attempt_that_is_failed_or_in_doubt_holds_the_call(result, end, pushes):
    pushes.attempt(result)
    getattr(pushes, end)()
    with pytest.raises(Refused):
        pushes.call()
    assert len(pushes.events) == 1
    pushes.sign("close_action", "push")
    pushes.refused("needs-approval")


@pytest.mark.parametrize("dispute", ["ruling", "begun ruling"])
def test_so_does_a_person_who_has_ruled_against_it(dispute, pushes, ledger):
    if dispute == "begun ruling":
        ledger.enroll("second", roles=["resolver"], human=True)
        replace(ledger, "people", rulings_needed=2, actions={"push": TERMS})
        pushes.refused("needs-approval")
    pushes.sign("resolve", claim={"tool": "none"})
    before = pushes.events
    pushes.policy_changed()
    pushes.refused("policy-changed")
    assert pushes.events == before


def test_and_so_does_a_dispute_until_a_person_voids_it(pushes, ledger):
    ledger.enroll("judge", roles=["oracle"])
    replace(ledger, "people", oracles=["oracle", "judge"], actions={"push": TERMS})
    (first,) = pushes.events
    ledger.open(f"{first}.1", ["agent"], policy="people", oracles=["oracle", "judge"])
    for name in ("oracle", "judge"):
        ledger.attest(f"{first}.1", {"tool": name}, by=name)
    pushes.policy_changed()
    with pytest.raises(Refused):
        pushes.call()
    assert len(pushes.events) == 2
    pushes.void()
    pushes.refused("needs-approval")
    assert len(pushes.events) == 3
