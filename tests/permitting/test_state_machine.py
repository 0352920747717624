"""The gate against naive models and a fresh audit.

In the stories, insiders try every flag, role and order, and the ledger must answer as the model
in machine/model.py does. `Machine` adds what that model leaves out: values that are only near.
"""

import ast
import inspect
import shutil
import tempfile
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from cowitness.ledger import ActionRefused, Ledger, verify_export
from tests.consensus.naive import SILENT, Vote
from tests.harness import Clock, without_syncs
from tests.permitting.machine import gate, model, stories, votes, world
from tests.permitting.machine.scripts import SCRIPTS
from tests.permitting.machine.stage import Stage, enroll_all
from tests.permitting.scenes import PEOPLE, Team, enroll_people
from tests.support import LONG, enroll_cast

KEPT = stories.kept()
MEETINGS = [
    "run under a later grant",
    "run after a reopening",
    "run under a new version",
    "run on a lifted denial",
    "run a retry",
    "run on an earlier round's approval",
    "run a field has from",
    "run a witness failed",
    "run past a silent oracle",
    "run on its own recollection",
    "run to undo",
    "run a retry & under a later grant",
    "run on a lifted denial & after a reopening",
    "run on approvals & under a new version",
    "run refused: lapsed & a retry",
    "run refused: denied & after a reopening",
    "run refused: resource-busy & a retry",
    "run refused: another-grant (forged grant)",
    "run refused: another-receipt (forged receipt)",
    "run refused: approved-for-another-actor (forged request)",
]


# The short run leaves out most of the cases in which a rule meets another.
PLAYED = {
    seed: wanted
    for seed, shows in KEPT.items()
    if (wanted := {each for each in shows if LONG or "&" not in each or each in MEETINGS})
}


@pytest.fixture(scope="module")
def cast(tmp_path_factory):
    folder = tmp_path_factory.mktemp("insiders")
    enroll_all(Ledger.init(folder / "ledger")).close()
    return folder


@pytest.fixture
def play(cast, tmp_path, monkeypatch):
    """Plays moves on a new ledger and in the model, audits it, and returns what they showed."""

    def play(moves, naive):
        shutil.copytree(cast, tmp_path, dirs_exist_ok=True)
        shown = set()
        with without_syncs(Ledger(tmp_path / "ledger")) as ledger:
            stage = Stage(ledger, Clock(monkeypatch))
            for verb, terms in moves:
                print(verb, terms)  # pytest shows the steps that led to a failure
                opinion, outcome = naive.opinion(verb, terms), stage.play(verb, terms)
                assert outcome in opinion.outcomes, (outcome, stage.refusal, opinion)
                naive.record(verb, terms, outcome)
                shown |= stories.meetings(verb, terms, opinion)
                if verb in ("say", "rule", "reopen"):
                    expected = naive.events[terms["event"]].round.decision()[1]
                    assert stage.claim(terms["event"]) == expected
                    assert (
                        not naive.needs_a_person(terms["event"])
                        or terms["event"] in stage.disputes()
                    )
            stage.audit(tmp_path / "export")
        return shown

    return play


@pytest.mark.parametrize("seed", PLAYED)
def test_a_story_that_reaches_a_deep_state(play, seed):
    shown = play(stories.abridged(seed, PLAYED[seed]), model.World())
    assert PLAYED[seed] <= shown, "Find the seeds again: see machine/stories.py."


@pytest.mark.parametrize("lesson", SCRIPTS)
def test_a_scripted_story(play, lesson):
    assert lesson in play(SCRIPTS[lesson], model.World())


@pytest.mark.parametrize("seed", [f"story {n}" for n in range(300 if LONG else 2)])
def test_an_unrehearsed_story(play, seed):
    """Where the model is unsure, the ledger decides, and the story goes on from there."""
    naive = model.World()
    assert "open" in play(stories.improvise(seed, naive), naive)


def syntax_of(*modules):
    return [node for each in modules for node in ast.walk(ast.parse(inspect.getsource(each)))]


def test_the_stories_try_every_rule_and_make_the_new_ones_meet():
    shown = set().union(*PLAYED.values(), SCRIPTS)
    assert set(MEETINGS) - shown == set()
    reasons = {each.partition(" refused: ")[2].split(" (")[0] for each in shown}
    for node in syntax_of(model, gate):
        match node:
            case ast.Call(ast.Attribute(attr="forbid"), [ast.Constant(reason), *_]):
                assert reason in reasons, "No story has a move that only this rule forbids."


def test_the_model_shares_no_code_with_the_rules():
    modules = (model, gate, world, votes)
    nodes = syntax_of(*modules)
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    ours = {name for name in imported if name.startswith(("cowitness", "tests"))}
    assert ours <= {each.__name__ for each in modules}


WITHIN, LIMIT = 2, 2
RULERS = ("judge", "justice", "reeve")
RATES = st.sampled_from([2, 3, 3, 4, 4, 5, 9])
SOMEONE = st.sampled_from(PEOPLE)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.ledger = enroll_people(enroll_cast(without_syncs(Ledger.init(self.folder / "ledger"))))
        self.ledger.enroll(*RULERS, roles=["resolver"], human=True)
        fields = {"rate": {"type": "number", "within": WITHIN}, "release": "text"}
        go = {"when": [f"rate > {LIMIT}"], "approvals": 2}
        self.team = Team(self.ledger, go, fields=fields, rulings_needed=2)

    @initialize(rates=st.lists(RATES, max_size=3))
    def open(self, rates):
        self.team.open(*rates)
        self.said = dict.fromkeys("abc", SILENT) | dict(zip("abc", rates, strict=False))
        self.amendments, self.ruled, self.rulings = 0, None, {}
        self.requests, self.words, self.denying, self.ran_on = {}, {}, set(), None

    @rule(rates=st.lists(RATES, min_size=2, max_size=3))
    def open_another(self, rates):
        self.open(rates)

    @precondition(lambda self: self.amendments < 6)
    @rule(name=st.sampled_from("abc"), rate=RATES)
    def say(self, name, rate):
        if rate != self.said[name]:
            self.team.say(name, rate, amend=self.said[name] != SILENT)
            self.said[name], self.amendments = rate, self.amendments + 1

    @rule(names=st.lists(st.sampled_from(RULERS), max_size=2), rate=RATES)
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
            self.words[name] = self.request() if approves else None
            self.denying |= set() if approves else {name}

    @rule()
    def ask(self):
        expected, request = self.refusal(), self.request()
        try:
            permit = self.team.run()
        except ActionRefused as refusal:
            assert refusal.code == expected
            if expected in ("needs-approval", "denied") and not request:
                self.requests = {self.team.status.requests[-1].request: self.value()}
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
        approving = {name for name, word in self.words.items() if word and word == self.request()}
        if self.denying - approving:
            return "denied"
        return None if len(approving) >= 2 else "needs-approval"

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
