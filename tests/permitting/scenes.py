"""An incident team under a policy that lists its actions."""

from itertools import count

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import ActionRefused
from tests.support import raises

FIELDS = {"rate": {"type": "number", "within": 0.005}, "release": "text"}
PEOPLE = ("ann", "bob", "cy")

_numbers = count()


def enroll_people(ledger):
    ledger.enroll(*PEOPLE, roles=["resolver", "actor"], human=True)
    return ledger


class Team:
    """One new policy, whose action `go` has these settings, and the events under it.

    An action with no conditions of its own is meant to run on any claim. The oracle abstains at
    first, so that no action waits for it, and it can still overrule the witnesses.
    """

    def __init__(self, ledger, go=None, **settings):
        self.ledger, self.name = ledger, f"policy-{next(_numbers)}"
        actions = {"go": go or {}, **settings.pop("actions", {})}
        actions = {name: {"any_claim": True} | rule for name, rule in actions.items()}
        usual = {"fields": FIELDS, "openers": ["admin"], "oracles": ["oracle"]}
        self.settings = usual | {"actions": actions} | settings
        ledger.add_policy(ConsensusPolicy(name=self.name, **self.settings))

    def replace(self, go=None, **settings):
        """Adds the policy's next version."""
        self.settings |= settings
        if go is not None:
            self.settings["actions"] = self.settings["actions"] | {"go": {"any_claim": True} | go}
        self.ledger.add_policy(ConsensusPolicy(name=self.name, **self.settings), replace=True)

    def open(self, *rates, panel="abc", **terms):
        self.event = f"event-{next(_numbers)}"
        self.ledger.open(self.event, list(panel), policy=self.name, oracles=["oracle"], **terms)
        return self._hear(rates, panel)

    def reopen(self, *rates, panel="abc", by="admin", **terms):
        self.ledger.reopen(self.event, reason="Ask again.", by=by, **terms)
        return self._hear(rates, panel)

    def _hear(self, rates, panel):
        self.ledger.abstain(self.event, by="oracle")
        for name, rate in zip(panel, rates, strict=False):
            self.say(name, rate)
        return self

    def say(self, name, rate, release="v41", **terms):
        terms = {"amend": name == "oracle"} | terms
        return self.ledger.attest(self.event, {"rate": rate, "release": release}, by=name, **terms)

    def rule(self, name, rate=None, release="v41", **terms):
        what = {"void": True} if rate is None else {"claim": {"rate": rate, "release": release}}
        terms = {"reason": f"Reason {next(_numbers)}.", "replace": True} | terms
        return self.ledger.resolve(self.event, by=name, **what, **terms)

    def start(self, action="go", by="actor", **terms):
        return self.ledger.authorise(self.event, action=action, policy=self.name, by=by, **terms)

    def run(self, action="go", by="actor", **terms):
        permit = self.start(action, by, **terms)
        self.ledger.finish(self.event, permit.authorisation, by=by)
        return permit

    def check(self, action="go", by="actor", **terms):
        return self.ledger.check(self.event, action=action, policy=self.name, by=by, **terms)

    def refused(self, code, *arguments, **terms):
        """`check` and the gate give the same refusal, whose message this returns."""
        for ask in (self.check, self.start):
            with raises(code, ActionRefused) as caught:
                ask(*arguments, **terms)
        return caught.value.message

    def approve(self, *names, action="go", **terms):
        for name in names:
            self.ledger.approve(self.event, action, reason="Agreed.", by=name, **terms)

    def deny(self, name, **terms):
        self.ledger.deny(self.event, "go", reason="Not now.", by=name, **terms)

    def release(self, action="go", by="resolver", **terms):
        self.ledger.release(self.event, action, reason="Checked.", by=by, **terms)

    def approve_latest(self, *names, action="go"):
        """Names the newest request, as someone does who has just read it."""
        request = max(self.status.requests, key=lambda each: each.index).request
        self.approve(*names, action=action, request=request)

    @property
    def status(self):
        return self.ledger.status(self.event)
