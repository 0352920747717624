"""Plays the model's moves on a real ledger, and says how each ended."""

from collections import defaultdict
from contextlib import suppress
from unittest import mock

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.actions import Closure
from cowitness.ledger import ActionRefused, CowitnessError, VerificationFailed, verify_export
from tests.consensus.failing import fail
from tests.harness import session_of
from tests.permitting.machine.votes import ABSTAINED, FAILED, VOID
from tests.permitting.machine.world import DONE, FILED, OWNERS, PEOPLE, REFUSED, ROLES, TEAMS

FLAGS = (
    "by",
    "action",
    "arguments",
    "when",
    "expect",
    "scope",
    "allow_single",
    "idempotent",
    "any_claim",
)


def enroll_all(ledger):
    for name in sorted(ROLES, key=OWNERS.__contains__):
        about = {"human": name in PEOPLE, "teams": TEAMS.get(name), "owner": OWNERS.get(name)}
        ledger.enroll(name, roles=ROLES[name], **about)
    return ledger


class Drafted(Exception):
    """Carries the statement that a verb was about to sign."""


class Stage:
    def __init__(self, ledger, clock):
        self.ledger, self.clock, self.session = ledger, clock, session_of(ledger)
        self.policies, self.permits, self.moves = {}, {}, 0
        self.refusal = None

    def play(self, verb, terms):
        self.moves, self.refusal = self.moves + 1, None
        try:
            return getattr(self, verb)(**terms) or DONE
        except VerificationFailed:
            raise
        except CowitnessError as error:
            self.refusal = error
            return REFUSED

    @property
    def reason(self):
        return f"Reason {self.moves}."

    def ids(self, event, kind):
        entries = self.session.event(event).state.entries.values()
        return [each.id for each in entries if each.record.kind == kind]

    def forge(self, verb, changes, kind=None):
        """Signs and sends what `verb` would, with other values in some fields."""

        def intercept(*given, **fields):
            raise Drafted(given, fields)

        with mock.patch.object(self.session, "draft", intercept):
            try:
                verb()
            except Drafted as drafted:
                given, fields = drafted.args
        kind, fields = kind or given[0], fields | changes
        fields = {name: value for name, value in fields.items() if name in kind.model_fields}
        self.session.send(self.session.draft(kind, *given[1:], **fields))

    def claim(self, event):
        return self.ledger.status(event).claim

    def disputes(self):
        return [each.event for each in self.ledger.disputes()]

    def audit(self, folder):
        """Whole and redacted, the audit finds the verdicts that the writer gave."""
        self.session.backend.record_deadlines()
        written = defaultdict(int)
        for event in self.policies:
            written[self.ledger.status(event).verdict] += 1
        whole = self.ledger.verify()
        self.ledger.export(folder, redact=True)
        redacted = verify_export(folder, trust=self.ledger.key())
        assert (whole.on_trust, redacted.verdicts) == (0, whole.verdicts)
        assert {verdict: n for verdict, n in whole.verdicts.items() if n} == written

    def add_policy(self, name, policy):
        self.ledger.add_policy(ConsensusPolicy(name=name, **policy), replace=True)

    def move(self, name, teams):
        self.ledger.enroll(name, teams=teams, update=True)

    def hand_over(self, name, owner):
        self.ledger.enroll(name, owner=owner, update=True)

    def revoke(self, name):
        self.ledger.revoke(name, reason=self.reason)

    def revoke_reopener(self, event):
        start = self.session.event(event).state.round.start
        self.ledger.revoke(start.record.by, reason=self.reason, since=start.index)

    def wait(self, minutes):
        self.clock.advance(60 * minutes)

    def open(self, event, policy, by, panel, oracles, deadline):
        terms = {
            "policy": policy,
            "deadline": deadline and 60 * deadline,
            "labels": {"account": "x"},
        }
        fixed = self.ledger.policy(policy).panel
        # The verb would put back an oracle that the opener leaves out.
        self.forge(
            lambda: self.ledger.open(
                event, fixed or panel, oracles=() if fixed else oracles, by=by, **terms
            ),
            {"witnesses": panel, "oracles": oracles},
        )
        self.policies[event] = policy

    def say(self, event, by, word):
        if word == FAILED:
            fail(self.ledger, event, by)
            return
        amend = bool(self.session.event(event).state.words.get(by))
        if word == ABSTAINED:
            self.ledger.abstain(event, by=by, amend=amend)
        else:
            self.ledger.attest(event, word, by=by, amend=amend)

    def rule(self, event, by, claim):
        what = {"void": True} if claim == VOID else {"claim": claim}
        self.ledger.resolve(event, by=by, reason=self.reason, replace=True, **what)

    def reopen(self, event, by, deadline, question, forged):
        terms = {
            "reason": self.reason,
            "deadline": deadline and 60 * deadline,
            "question": question,
        }
        self.forge(lambda: self.ledger.reopen(event, by=by, **terms), forged)

    def run(self, event, call):
        terms = {name: getattr(call, name) for name in FLAGS} | {"policy": self.policies[event]}
        if call.forged:
            return self.run_forged(event, call, terms)
        filed, checked = len(self.ids(event, "request")), None
        try:
            checked = self.ledger.check(event, **terms).claim
        except ActionRefused as refusal:
            checked = refusal.code
        try:
            permit = self.ledger.authorise(event, **terms)
        except ActionRefused as refusal:
            self.refusal = refusal
            assert refusal.code == checked, "`check` and the gate differ"
            return FILED if len(self.ids(event, "request")) > filed else REFUSED
        assert permit.claim == checked, "`check` and the gate differ"
        self.permits[event, call.action] = permit.authorisation
        return DONE

    def run_forged(self, event, call, terms):
        changes = dict(call.forged)
        if "request" in changes:
            changes["request"] = self.ids(event, "request")[changes["request"]]
        if "receipt" in changes:
            entries = self.session.event(event).state.entries.values()
            first = next(each.index for each in entries if each.record.kind == "reopening")
            old = [e.id for e in entries if e.index < first and hasattr(e.record, "verdict")]
            changes["receipt"] = old[-1] if old else "0" * 64
        self.forge(lambda: self.ledger.authorise(event, **terms), changes)
        self.permits[event, call.action] = self.ids(event, "authorisation")[-1]
        return DONE

    def finish(self, event, action, by, state):
        ending = {"failed": state == "failed", "unknown": state == "unknown"}
        self.ledger.finish(event, self.permits[event, action], by=by, **ending)

    def approve(self, event, by, request):
        """Where the verb refuses, the same statement is sent without it."""
        entry = self.session.event(event).state.entries[self.ids(event, "request")[request]]
        terms = {"action": entry.record.action, "reason": self.reason, "by": by}
        with suppress(CowitnessError):
            self.ledger.approve(event, request=entry.id, **terms)
            return
        self.forge(
            lambda: self.ledger.deny(event, **terms), {"answer": "approved", "request": entry.id}
        )

    def deny(self, event, action, by):
        self.ledger.deny(event, action, reason=self.reason, by=by)

    def withdraw(self, event, action, by):
        self.ledger.deny(event, action, reason=self.reason, withdraw=True, by=by)

    def release(self, event, action, by, waive, seen):
        last = seen and self.session.event(event).state.held.get(action)
        named = (last.outcome if last.state == "done" else last.authorisation).id if last else None
        self.ledger.release(event, action, reason=self.reason, waive=waive, seen=named, by=by)

    def close(self, event, action, by):
        """Where the verb refuses, a closure of the last attempt is sent without it."""
        with suppress(CowitnessError):
            self.ledger.close_action(event, action, reason=self.reason, by=by)
            return
        self.forge(lambda: self.release(event, action, by, waive=False, seen=True), {}, Closure)
