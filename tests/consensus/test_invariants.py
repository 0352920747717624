"""A property for each invariant of rulebook 1. Crashes, for number 9, are in operations/."""

from contextlib import suppress
from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cowitness.consensus import ConsensusPolicy, rulebook
from cowitness.consensus.records.base import REGISTRY
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import VerdictReceipt
from cowitness.ledger import ActionRefused, CowitnessError, Ledger, Refused
from tests.consensus.failing import fail
from tests.consensus.naive import FAILED
from tests.harness import (
    Clock,
    backend_of,
    equivocate,
    heedless,
    private_key_of,
    resigned,
    session_of,
    store_of,
    without_syncs,
)
from tests.support import LONG, enroll_cast, raises

SETTINGS = {
    "two-thirds": {"consensus_threshold": "2/3"},
    "by-field": {"compare": "fields"},
    "heavy-a": {"rule": "weighted", "margin": 2, "weights": {"a": 3}},
    "grouped": {"groups_count_once": True},
}
POLICIES = [ConsensusPolicy(name=n, oracles=["oracle"], **each) for n, each in SETTINGS.items()]
NAMES = st.sampled_from(["majority", "unanimous", *(policy.name for policy in POLICIES)])
CLAIMS = st.dictionaries(st.sampled_from("xy"), st.integers(0, 1), min_size=1)
BLANKS = st.sampled_from([None, FAILED])  # None abstains
PANEL = "abcde"
SAYINGS = st.lists(st.tuples(st.sampled_from(PANEL), CLAIMS | BLANKS), max_size=9)
ONCE_EACH = st.dictionaries(st.sampled_from(PANEL), CLAIMS).map(lambda each: list(each.items()))

quick = settings(max_examples=400 if LONG else 10)
numbers = count()


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    ledger = without_syncs(Ledger.init(tmp_path_factory.mktemp("stage") / "ledger"))
    enroll_cast(ledger).enroll("d", "e", group="one-model", update=True)
    for policy in POLICIES:
        ledger.add_policy(policy)
    with pytest.MonkeyPatch.context() as monkeypatch, ledger:
        ledger.clock = Clock(monkeypatch)
        yield ledger
        ledger.verify()


def say(stage, event, claim, name):
    if claim == FAILED:
        fail(stage, event, name)
    else:
        equivocate(stage, event, claim, name)


def play(stage, policy, sayings, **terms):
    event = f"event-{next(numbers)}"
    stage.open(event, list(PANEL), policy=policy, **terms)
    for name, claim in sayings:
        say(stage, event, claim, name)
    return event


def outcome(status):
    return status.verdict, status.method, status.claim, status.dissenters


@quick
@given(NAMES, SAYINGS, st.randoms(use_true_random=False))
def test_1_order_never_matters(stage, policy, sayings, random):
    first = stage.status(play(stage, policy, sayings))
    second = stage.status(play(stage, policy, random.sample(sayings, len(sayings))))
    assert outcome(first) == outcome(second)


@quick
@given(NAMES, ONCE_EACH, CLAIMS, st.lists(st.sampled_from(PANEL), max_size=3))
def test_2_a_proceed_holds_whatever_the_silent_and_the_failed_say(
    stage, policy, sayings, last_word, failing
):
    event = play(stage, policy, [*((name, FAILED) for name in failing), *sayings])
    before = stage.status(event)
    assert before.verdict != "SINGLE_WITNESS"
    assert not before.verdict.proceeds or len(sayings) >= 2
    if before.verdict.proceeds:
        for name in [*before.silent, *before.failed]:
            stage.attest(event, {key: last_word.get(key, 2) for key in before.claim}, by=name)
        assert stage.status(event).claim == before.claim


@quick
@given(NAMES, ONCE_EACH, st.sampled_from(PANEL))
def test_3_one_principal_has_one_vote(stage, policy, sayings, liar):
    event = play(stage, policy, sayings)
    before = stage.status(event)
    for name, claim in sayings:
        fail(stage, event, name)
        stage.attest(event, claim, by=name, evidence="https://example.com/again")
        with raises("changed-claim"):
            stage.attest(event, {"x": "changed"}, by=name)
    assert outcome(stage.status(event)) == outcome(before)

    for claim in ({"x": "one"}, {"x": "other"}):
        equivocate(stage, event, claim, liar)
    after = stage.status(event)
    speaker = after.witnesses[PANEL.index(liar)]
    assert (speaker.state, speaker.claim, speaker.dissents) == ("equivocated", None, True)
    assert [said.claim for said in speaker.statements[-2:]] == [{"x": "one"}, {"x": "other"}]
    assert all(tally.spoiled for tally in after.tally)


@quick
@given(
    st.lists(st.fixed_dictionaries(dict.fromkeys("xyz", st.integers(0, 1))), min_size=5, max_size=5)
)
def test_4_every_reconciled_field_was_signed(stage, claims):
    status = stage.status(play(stage, "by-field", zip(PANEL, claims, strict=True)))
    for name in "xyz":
        assert sum(claim[name] == status.claim[name] for claim in claims) >= 3
    assert status.composite == (status.claim not in claims)


@quick
@given(st.permutations(PANEL))
def test_5_dissent_after_the_verdict_is_shown(stage, order):
    event = play(stage, "majority", [(name, {"x": 1}) for name in order[:3]], deadline=60)
    stage.attest(event, {"x": 2}, by=order[3])
    stage.clock.advance(60)
    stage.attest(event, {"x": 3}, by=order[4])
    status = stage.status(event)
    assert status.dissenters == sorted(order[3:])
    assert [status.witnesses[PANEL.index(name)].claim for name in order[3:]] == [{"x": 2}, {"x": 3}]
    assert status.receipt.dissenters == []


@quick
@given(NAMES, SAYINGS)
def test_6_a_receipt_is_written_exactly_when_the_outcome_changes(stage, policy, sayings):
    event = play(stage, policy, [])
    states = [("PENDING", None)]
    for name, claim in [("a", None), *sayings]:
        say(stage, event, claim, name)
        status = stage.status(event)
        states.append((status.verdict, status.claim_digest))
    receipts = [each for each in stage.history(event) if "verdict" in each.record]
    changes = [new for old, new in pairwise(states) if new != old]
    assert [(each.record["verdict"], each.record.get("claim")) for each in receipts] == changes
    superseded = [each.record.get("supersedes") for each in receipts]
    assert superseded == [None, *(each.statement for each in receipts)][: len(receipts)]


@quick
@given(NAMES, SAYINGS, SAYINGS)
def test_7_nothing_after_the_deadline_is_counted(stage, policy, early, late):
    event = play(stage, policy, early, deadline=60, oracles=["oracle"])
    before = stage.status(event).verdict
    stage.clock.advance(60)
    due = stage.status(event)
    assert (stage.explain(event)[-1].kind == "overdue") == (before == "PENDING")
    assert due.verdict != "PENDING"
    assert due.verdict.proceeds == before.proceeds
    for name, claim in late:
        say(stage, event, claim, name)
    assert outcome(stage.status(event))[:3] == outcome(due)[:3]
    stage.attest(event, {"x": "fact"}, by="oracle")
    assert [each.kind for each in stage.history(event)].count("deadline") == 1
    assert stage.status(event).claim == {"x": "fact"}


class States(dict):
    """The least that a replay needs."""

    def __init__(self, registry):
        super().__init__({REGISTRY: registry})
        self.registry = registry

    def get(self, subject):
        return self.setdefault(subject, rulebook.new_state(subject))


def replay(registry, entries):
    subjects = States(registry)
    auditor = rulebook.LogReplay(subjects)
    for entry in entries:
        auditor.check(entry)
        auditor.require(rulebook.add(subjects, entry))
    auditor.finish()


@quick
@given(NAMES, SAYINGS)
def test_8_a_wrong_or_missing_receipt_fails_the_replay(stage, policy, sayings):
    case = session_of(stage).event(
        play(stage, policy, [*sayings, *((name, {"x": 1}) for name in PANEL)])
    )
    entries, key = list(case.state.entries.values()), private_key_of(stage, "ledger")
    replay(case.registry, entries)
    receipts = [at for at, each in enumerate(entries) if isinstance(each.record, VerdictReceipt)]
    assert receipts
    for at in receipts:
        with raises("missing-receipt"):
            replay(case.registry, entries[:at] + entries[at + 1 : at + 2])
        entry = entries[at]
        wrong = Entry.sign(entry.record.model_copy(update={"dissenters": (9,)}), key)
        with raises("wrong-receipt"):
            replay(case.registry, [*entries[:at], Entry.place(wrong, entry.index, entry.time, b"")])


@quick
@given(ONCE_EACH, st.integers(0, 5))
def test_9_a_write_and_its_receipts_land_together_or_not_at_all(stage, sayings, place):
    event = play(stage, "majority", [])
    good = [heedless(stage, event, claim, name) for name, claim in sayings]
    bad = resigned(stage, heedless(stage, event, {"x": 1}, "a"), manifest="0" * 64)
    before = stage.checkpoint()
    with raises("wrong-manifest"):
        backend_of(stage).submit([*good[:place], bad, *good[place:]])
    assert stage.checkpoint() == before
    for ack in backend_of(stage).submit(good):
        assert ack.checkpoint.decode() == stage.checkpoint()
    with Ledger(store_of(stage).name) as fresh:
        assert outcome(fresh.status(event)) == outcome(stage.status(event))


STEPS = st.tuples(
    st.sampled_from(["start", "start", "done", "failed", "unknown", "close", "release", "amend"]),
    st.sampled_from(["a", "b", "actor"]),
    st.sampled_from(["deploy", "DEPLOY"]),
)


@quick
@given(st.lists(STEPS, max_size=12))
def test_10_an_action_is_authorised_once_until_it_is_released(stage, steps):
    event = play(stage, "majority", [(name, {"x": 1}) for name in PANEL])
    held = None
    for number, (step, name, action) in enumerate(steps):
        if step == "start":
            permit = None
            with suppress(ActionRefused):
                permit = stage.authorise(
                    event,
                    action=action,
                    policy="majority",
                    by=name,
                    arguments=number,
                    when="x >= 0",
                )
            assert (permit is None) == (held is not None)
            held = held or permit
        elif step == "release" and held:
            stage.release(event, action, reason="Checked.", by="resolver")
            held = None
        elif step == "amend":
            with suppress(CowitnessError), stage.batch() as batch:
                for witness in PANEL:
                    batch.attest(event, {"x": number}, by=witness, amend=True)
        elif step == "close" and held:
            with suppress(Refused):
                stage.close_action(event, action, reason="Checked.", by="resolver")
        elif held:
            ending = {"failed": step == "failed", "unknown": step == "unknown"}
            with suppress(Refused):
                stage.finish(event, held.authorisation, by=name, **ending)
