"""Near values, conditions, approvals and rulings, against a naive model and a fresh audit."""

import shutil
import tempfile
from fractions import Fraction
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cowitness.ledger import ActionRefused, Ledger, verify_export
from tests.consensus.naive import SILENT, Vote
from tests.permitting.scenes import PEOPLE, Team, enroll_people
from tests.staging import without_syncs
from tests.support import LONG, enroll_cast

WITHIN, LIMIT = 2, 2
RATES = st.sampled_from([2, 3, 3, 4, 4, 5, 9])
SOMEONE = st.sampled_from(PEOPLE)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.ledger = enroll_people(enroll_cast(without_syncs(Ledger.init(self.folder / "ledger"))))
        fields = {"rate": {"type": "number", "within": WITHIN}, "release": "text"}
        go = {"when": [f"rate > {LIMIT}"], "approvals": 2}
        self.team = Team(self.ledger, go, fields=fields, rulings_needed=2)

    @initialize(rates=st.lists(RATES, max_size=3))
    def open(self, rates):
        self.team.open(*rates)
        self.said = dict.fromkeys("abc", SILENT) | dict(zip("abc", rates, strict=False))
        self.amendments, self.ruled, self.rulings = 0, None, {}
        self.requests, self.words, self.ran_on = {}, {}, None

    @rule(rates=st.lists(RATES, min_size=2, max_size=3))
    def open_another(self, rates):
        self.open(rates)

    @precondition(lambda self: self.amendments < 6)
    @rule(name=st.sampled_from("abc"), rate=RATES)
    def say(self, name, rate):
        if rate != self.said[name]:
            self.team.say(name, rate, amend=self.said[name] != SILENT)
            self.said[name], self.amendments = rate, self.amendments + 1

    @rule(names=st.lists(SOMEONE, max_size=2), rate=RATES)
    def give_rulings(self, names, rate):
        for name in names:
            self.team.rule(name, rate)
            self.rulings[name] = ruling = rate, self.amendments
            if list(self.rulings.values()).count(ruling) == 2:
                self.ruled, self.rulings = rate, {}

    @precondition(lambda self: self.request())
    @rule(names=st.lists(SOMEONE, min_size=1, max_size=3), approves=st.sampled_from([1, 1, 1, 0]))
    def answer(self, names, approves):
        for name in names:
            self.team.approve(name, request=self.request()) if approves else self.team.deny(name)
            self.words[name] = self.request() if approves else "denied"

    @rule()
    def ask(self):
        expected, request = self.refusal(), self.request()
        try:
            permit = self.team.run()
        except ActionRefused as refusal:
            assert refusal.code == expected
            if expected == "needs-approval" and not request:
                self.requests[self.team.status.requests[-1].request] = self.value()
        else:
            assert (expected, permit.claim["rate"]) == (None, self.requests[request])
            self.ran_on, self.requests = self.requests[request], {}

    @rule()
    def restart(self):
        self.ledger.close()
        self.ledger = self.team.ledger = without_syncs(Ledger(self.folder / "ledger"))

    def vote(self):
        return Vote(self.said, Fraction(WITHIN))

    def value(self):
        return self.ruled or self.vote().value()

    def keeps(self, rate):
        return self.value() is not None and abs(self.value() - rate) <= WITHIN

    def request(self):
        return next((each for each, rate in self.requests.items() if self.keeps(rate)), None)

    def refusal(self):
        unfinished = [rate for rate, _ in self.rulings.values()]
        failing = [name for name, rate in self.said.items() if rate != SILENT and rate <= LIMIT]
        if self.ran_on:
            return "already-done"
        if self.value() is None:
            return "pending" if self.vote().verdict() == "PENDING" else "halted"
        if not all(map(self.keeps, unfinished)):
            return "ruling-unfinished"
        if self.value() <= LIMIT or not (self.ruled or self.vote().winning(failing)[0]):
            return "condition-failed"
        if any(rate <= LIMIT for rate in unfinished):
            return "ruling-unfinished"
        if "denied" in self.words.values():
            return "denied"
        return None if list(self.words.values()).count(self.request()) >= 2 else "needs-approval"

    @invariant()
    def the_writer_agrees_with_the_model(self):
        status = self.team.status
        assert (status.claim and status.claim["rate"]) == self.value()
        lacks = [each.code for each in status.listed_actions[0].lacks]
        assert lacks[:1] == [self.refusal()] or (lacks, self.refusal()) == ([], None)
        for action in status.actions:
            assert action.superseded != (self.keeps(self.ran_on) and self.value() > LIMIT)

    def teardown(self):
        try:
            whole = self.ledger.verify()
            self.ledger.export(self.folder / "export", redact=True)
            redacted = verify_export(self.folder / "export", trust=self.ledger.key())
            assert (whole.on_trust, redacted.verdicts) == (0, whole.verdicts)
            assert redacted.on_trust >= whole.kinds.get("placement", 0)
        finally:
            self.ledger.close()
            shutil.rmtree(self.folder)


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=300 if LONG else 5, stateful_step_count=30)
