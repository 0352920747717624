"""Witnesses, retries and restarts, against a fresh audit and a tally written only for this test."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, precondition, rule

from cowitness.ledger import CowitnessError, Ledger, verify_export
from tests.consensus.failing import fail
from tests.harness import Clock, backend_of, heedless, session_of, without_syncs
from tests.support import LONG, enroll_cast

WITNESSES = st.sampled_from("abcd")
VALUES = st.sampled_from([1, 1, 1, 2, None])  # None abstains


class Naive:
    """One event. `said` holds, for each witness, the set of values at each depth of amendment."""

    def __init__(self, name, panel, policy, expires):
        self.name, self.policy, self.expires = name, policy, expires
        self.said = {witness: [] for witness in panel}
        self.oracle = self.ruling = None
        self.expired, self.failed = False, set()

    def outcome(self):
        if self.ruling or self.oracle:
            return "CONSENSUS_REACHED", self.ruling or self.oracle
        histories = self.said.values()
        liars = sum(any(len(level) > 1 for level in history) for history in histories)
        silent = sum(not history for history in histories)
        awaited = sum(not self.said[name] for name in self.said.keys() - self.failed)
        honest = [min(h[-1], key=str) for h in histories if h and all(len(s) == 1 for s in h)]
        votes = Counter(value for value in honest if value is not None)
        (leader, backers), voters = (votes.most_common(1) or [(None, 0)])[0], votes.total()
        if len(self.said) == 1 and voters:
            return "SINGLE_WITNESS", leader

        def wins(backing, speaking):
            seats = voters + liars + silent
            enough = backing == seats if self.policy == "unanimous" else backing > seats / 2
            return enough and speaking >= 2

        if wins(backers, voters):
            return "CONSENSUS_REACHED", leader
        hopeful = len(self.said) == 1 or wins(backers + awaited, voters + awaited)
        if awaited and hopeful and not self.expired:
            return "PENDING", None
        return "DIVERGENCE_ESCALATED" if liars or len(votes) > 1 else "CONSENSUS_FAILED", None


class Machine(RuleBasedStateMachine):
    events = Bundle("events")

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.patches = pytest.MonkeyPatch()
        self.clock = Clock(self.patches)
        self.ledger = enroll_cast(without_syncs(Ledger.init(self.folder / "ledger")))
        self.other = without_syncs(Ledger(self.folder / "ledger"))
        self.models, self.sent = [], []

    @rule(
        target=events,
        panel=st.sets(WITNESSES, min_size=1).map(sorted),
        policy=st.sampled_from(["majority", "unanimous"]),
        expires=st.booleans(),
    )
    def open(self, panel, policy, expires):
        model = Naive(f"event-{len(self.models)}", panel, policy, expires)
        deadline = 3600 if expires else None
        self.ledger.open(model.name, panel, policy=policy, oracles=["oracle"], deadline=deadline)
        self.models.append(model)
        return model

    @rule(model=events, turns=st.lists(st.tuples(WITNESSES, VALUES, st.booleans()), max_size=5))
    def testify(self, model, turns):
        for witness, value, amend in turns:
            history = model.said.get(witness)
            if amend and history and not model.expired and value not in history[-1]:
                self._amend(model, witness, value)
                continue
            try:
                submission = heedless(self.ledger, model.name, value and {"x": value}, witness)
                self.sent.append((submission, session_of(self.ledger).send(submission).index))
            except CowitnessError as error:
                assert history is None, error
            else:
                if not model.expired:
                    history[:1] = [{value}.union(*history[:1])]

    @rule(model=events, witness=WITNESSES)
    def crash(self, model, witness):
        try:
            fail(self.ledger, model.name, witness)
        except CowitnessError as error:
            assert witness not in model.said or error.code == "too-many", error
        else:
            if not model.expired:
                model.failed.add(witness)

    def _amend(self, model, witness, value):
        try:
            if value is None:
                self.ledger.abstain(model.name, by=witness, amend=True)
            else:
                self.ledger.attest(model.name, {"x": value}, by=witness, amend=True)
        except CowitnessError as error:
            assert error.code == "too-many"
        else:
            model.said[witness].append({value})

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def retry(self, data):
        submission, index = self.sent[data.draw(st.integers(0, len(self.sent) - 1))]
        receipt = session_of(self.ledger).send(submission)
        assert (receipt.index, receipt.repeated) == (index, True)

    @rule(model=events, value=st.integers(1, 3), person=st.booleans())
    def overrule(self, model, value, person):
        if person:
            claim = {"x": value}
            self.ledger.resolve(
                model.name, claim=claim, reason="Seen.", replace=True, by="resolver"
            )
            model.ruling = value
        elif model.oracle is None:
            self.ledger.attest(model.name, {"x": value}, by="oracle")
            model.oracle = value

    @rule()
    def let_deadlines_pass(self):
        self.clock.advance(3600)
        for model in self.models:
            model.expired = model.expires

    @rule(restart=st.booleans())
    def change_handles(self, restart):
        self.ledger, self.other = self.other, self.ledger
        if restart:
            self.ledger.close()
            self.ledger = without_syncs(Ledger(self.folder / "ledger"))

    @invariant()
    def the_writer_agrees_with_the_naive_tally(self):
        found = [(each.verdict, each.claim and each.claim["x"]) for each in self.ledger.events()]
        assert found == [model.outcome() for model in self.models]

    def teardown(self):
        try:
            expected = Counter(model.outcome()[0] for model in self.models)
            backend_of(self.ledger).record_deadlines()
            self.ledger.export(self.folder / "export")
            audited = verify_export(self.folder / "export", trust=self.ledger.key())
            assert +Counter(audited.verdicts) == expected
        finally:
            self.ledger.close()
            self.other.close()
            self.patches.undo()
            shutil.rmtree(self.folder)


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=300 if LONG else 6, stateful_step_count=25)
