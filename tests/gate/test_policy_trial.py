"""`test_policy`: past calls under a candidate, and the refusals that it needs on record."""

from contextlib import suppress
from itertools import product
from random import Random

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.format import limits
from cowitness.ledger import ActionRefused, EventFilter, Evidence
from tests.every_record import build
from tests.harness import Clock

OWED = {"owed": {"type": "number"}}
LIMITS = ["arguments.amount > 0", "arguments.amount <= owed"]


def policy(limit=100, action=(), **settings):
    grants = [{"when": f"arguments.amount <= {limit}"}, {"approvals": 1}]
    refund = {"when": LIMITS, "grants": grants, **dict(action)}
    usual = {"panel": list("abc"), "fields": OWED, "actions": {"refund": refund}}
    return ConsensusPolicy(**{"name": "refunds"} | usual | settings)


def witness(ledger, event, *owed, **terms):
    ledger.open(event, policy="refunds", **terms)
    say(ledger, event, **dict(zip("abc", owed, strict=False)))


def say(ledger, event, **owed):
    for name, value in owed.items():
        ledger.attest(event, value if isinstance(value, dict) else {"owed": value}, by=name)


def call(ledger, event, amount, shadow=False, **more):
    terms = {"action": "refund", "policy": "refunds", "arguments": {"amount": amount}} | more
    gate = ledger.gate_call(event, by="actor", **terms)
    with suppress(ActionRefused):
        permit = gate.shadow(None) if shadow else gate.authorise()
        ledger.finish(event, permit.authorisation, by="actor")


def listed(ledger, candidate, **options):
    calls = ledger.test_policy(candidate, **options).calls
    return [(each.event, each.before.answer, each.after.answer) for each in calls]


@pytest.fixture
def past(ledger):
    """One event for each thing that can become of a call."""
    ledger.add_policy(policy())
    for event, owed, amount in ("small", 50, 50), ("large", 500, 150), ("over", 50, 60):
        witness(ledger, event, owed, owed, owed)
        call(ledger, event, amount)
    ledger.approve("large", "refund", reason="It is owed.", by="resolver")
    call(ledger, "large", 150)
    witness(ledger, "split", 20, 20.01, 21)
    call(ledger, "split", 20)
    witness(ledger, "outvoted", 20, 20)
    call(ledger, "outvoted", 20)
    say(ledger, "outvoted", c=30)
    return ledger


def test_the_same_policy_changes_nothing_and_nothing_is_written(past):
    before = past.checkpoint()
    trial = past.test_policy(policy())
    assert (trial.calls, trial.total, past.checkpoint()) == ([], 5, before)
    assert trial.before == trial.after == {"run": 2, "ask": 2, "refuse": 1, "unknown": 0}


@pytest.mark.parametrize(
    ("candidate", "changes"),
    [
        (policy(limit=200), [("large", "ask", "run")]),
        (policy(limit=30), [("small", "run", "ask")]),
        (policy(action={"when": ["owed > 0", LIMITS[0]]}), [("over", "refuse", "run")]),
        (policy(rule="unanimous"), [("outvoted", "run", "ask")]),
        (policy(fields={"owed": {"type": "number", "within": 0.05}}), [("split", "ask", "run")]),
        (policy(panel=["a", "c"]), [("outvoted", "run", "ask")]),
        (
            policy(
                fields={"owed": {"type": "number", "from": ["b"]}, "n": "note"},
                panel=["b"],
                allow_single=True,
            ),
            [("split", "ask", "run")],
        ),
    ],
)
def test_a_candidate_may_change_any_term(candidate, changes, past):
    assert listed(past, candidate) == changes


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"panel": ["a", "b", "newcomer"]}, "newcomer, who was not asked"),
        ({"oracles": ["oracle"]}, "oracle, who was not asked"),
        ({"fields": OWED | {"paid": {"type": "boolean", "optional": True}}}, "asked for paid"),
        ({"require_evidence": True}, "requires evidence"),
        ({"fields": {"owed": {"type": "date"}}, "actions": {}}, "cannot be read as a date"),
    ],
)
def test_where_the_testimony_cannot_answer_it_says_so(settings, why, past):
    trial = past.test_policy(policy(**settings))
    assert (trial.after["unknown"], trial.changed) == (5, 0)
    assert all(why in each.after.why for each in trial.calls)


def test_a_witness_that_was_never_needed_is_not_taken_for_one_that_failed(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    ledger.add_policy(policy())
    witness(ledger, "unneeded", 50, 50, deadline=60)
    witness(ledger, "too few", 50, deadline=60)
    for event in "unneeded", "too few":
        call(ledger, event, 50, shadow=True)
    clock.advance(61)
    expected = [("unneeded", "run", "unknown"), ("too few", "ask", "ask")]
    assert listed(ledger, policy(rule="unanimous")) == expected


def test_an_erased_call_is_unknown(past):
    past.erase("over", reason="The customer asked.")
    (lost,) = past.test_policy(policy()).calls
    assert (lost.arguments, lost.before.answer, lost.after.answer) == (None, "refuse", "unknown")
    assert past.verify().erasures == 1


def test_a_shadowed_call_is_judged_by_the_testimony_that_came_later(ledger):
    ledger.add_policy(policy())
    witness(ledger, "e")
    for amount in 4000, 150, 150:
        call(ledger, "e", amount, shadow=True)
    assert ledger.test_policy(policy()).shadowed["unknown"] == 3
    say(ledger, "e", a=500, b=500)
    calls = ledger.test_policy(policy(limit=200)).calls
    assert [(each.before.code, each.after.code, each.changes) for each in calls] == [
        ("condition-failed", "condition-failed", False),
        ("needs-approval", None, True),
        ("already-done", "already-done", False),
    ]


def test_a_call_that_would_now_run_holds_back_the_next(ledger):
    ledger.add_policy(policy())
    witness(ledger, "e", 50, 50)
    call(ledger, "e", 60)
    call(ledger, "e", 50)
    looser = policy(action={"when": ["owed > 0", LIMITS[0]]})
    assert listed(ledger, looser) == [("e", "refuse", "run"), ("e", "run", "refuse")]


def test_tries_are_one_call_and_one_that_was_given_up_holds_nothing(ledger):
    ledger.add_policy(policy())
    witness(ledger, "e")
    call(ledger, "e", 49)
    call(ledger, "e", 50)
    say(ledger, "e", a=50, b=50)
    for _ in range(2):
        call(ledger, "e", 50)
    trial = ledger.test_policy(policy())
    assert (trial.calls, trial.total) == ([], 2)


def test_once_per_goes_by_the_order_of_the_calls(ledger, monkeypatch):
    clock = Clock(monkeypatch)
    ledger.add_policy(policy())
    for event in "first", "second", "third":
        witness(ledger, event, 50, 50, labels={"shop": "north"})
    call(ledger, "third", 50)
    call(ledger, "second", 50)
    clock.advance(7200)
    call(ledger, "first", 50)
    once = {"once_per": {"label": "shop", "for": "1h", "values": ["north"]}}
    assert listed(ledger, policy(action=once)) == [("second", "run", "refuse")]


def test_what_people_decided_changes_nothing_under_the_same_policy(ledger):
    ledger.add_policy(policy())
    witness(ledger, "ruled", 10, 20, 30)
    ledger.resolve("ruled", accept="c", reason="The invoice says so.", by="resolver")
    call(ledger, "ruled", 30)
    witness(ledger, "denied", 500, 500)
    call(ledger, "denied", 150)
    ledger.deny("denied", "refund", reason="No.", by="resolver")
    call(ledger, "denied", 150)
    witness(ledger, "released", 50, 50)
    call(ledger, "released", 50)
    ledger.release("released", "refund", reason="It bounced.", by="resolver")
    call(ledger, "released", 40)
    trial = ledger.test_policy(policy())
    assert (trial.calls, trial.after) == ([], {"run": 2, "ask": 2, "refuse": 0, "unknown": 0})


def test_each_round_answers_for_its_own_calls(ledger):
    newer = policy(fields=OWED | {"paid": {"type": "boolean"}})
    ledger.add_policy(policy())
    witness(ledger, "e", 50, 50)
    call(ledger, "e", 60)
    ledger.add_policy(newer, replace=True)
    ledger.reopen("e", reason="The policy has changed.")
    say(ledger, "e", a={"owed": 70, "paid": True}, b={"owed": 70, "paid": True})
    call(ledger, "e", 70)
    assert listed(ledger, newer) == [("e", "refuse", "unknown")]
    assert listed(ledger, policy(limit=10)) == [("e", "run", "ask")]


def test_a_finding_counts_only_for_the_brief_that_was_judged(ledger):
    judged = policy(panel=["a", "b"], on_dispute="verifier")
    ledger.add_policy(judged)
    ledger.open("e", policy="refunds")
    for name, owed in (
        ("a", 50),
        ("b", 60),
    ):
        ledger.attest("e", {"owed": owed}, evidence=Evidence(output=name), by=name)
    brief = ledger.brief("e", by="verifier")
    ledger.file_finding(brief, "upheld", claim=brief.claims[0], reason="It is so.", by="verifier")
    call(ledger, "e", 50)
    assert listed(ledger, judged) == []
    assert listed(ledger, policy(panel=["a", "b"])) == [("e", "run", "ask")]


def test_a_verifier_that_was_never_asked_is_unknown(past):
    assert listed(past, policy(on_dispute="verifier")) == [("split", "ask", "unknown")]


def test_a_new_policy_is_tried_on_the_events_of_another(ledger):
    ledger.open("e", list("abc"))
    say(ledger, "e", a={"owed": "500", "why": "late"}, b={"owed": "500", "why": "late"})
    call(ledger, "e", 150, policy="majority", when='why == "late"')
    call(ledger, "e", 1, policy="majority", any_claim=True, action="note")
    candidate = policy(fields=OWED | {"why": {"type": "text"}})
    assert ledger.test_policy(candidate).total == 0
    changes = listed(ledger, candidate, where=EventFilter(policy="majority"))
    assert changes == [("e", "run", "ask"), ("e", "run", "refuse")]


def test_a_refused_actor_cannot_fill_the_store(ledger, monkeypatch):
    monkeypatch.setattr(limits, "REFUSED_CALLS", 2)
    ledger.add_policy(policy())
    witness(ledger, "e", 50, 50)
    call(ledger, "e", "1" * limits.REFUSED_CALL_BYTES)
    for amount in 60, 60, 61, 62, 63:
        call(ledger, "e", amount)
    kept = [each.details.get("arguments") for each in ledger.explain("e") if each.kind == "refusal"]
    assert kept == [None, {"amount": 60}, {"amount": 61}]
    (lacking,) = ledger.test_policy(policy()).calls
    assert lacking.after.why == "Its arguments are not on record."
    ledger.verify()


def test_the_command_lists_each_change_and_the_totals(past, cli, tmp_path):
    (tmp_path / "new.toml").write_text(policy(limit=30).to_toml())
    command = "policy test new.toml --ledger ledger --keys none"
    lines = cli(command).out.splitlines()
    assert lines[0].startswith("small: refund by actor at entry")
    assert lines[1].split(maxsplit=1) == ["arguments", '{"amount": 50}']
    assert "ask (needs-approval): 'refund' needs 1 approval" in lines[3]
    assert lines[-1] == "1 of 5 calls would change."
    assert cli(f"{command} --prefix s --json").json["total"] == 2


def test_a_candidates_answers_are_those_of_a_ledger_that_had_it(ledger):
    """The same testimony and calls go to events under each policy, and each is tried on all."""
    near = {"owed": {"type": "number", "within": 1}}
    variants = [{}, {"rule": "unanimous"}, {"fields": near}, {"limit": 49, "min_witnesses": 3}]
    policies = [policy(name=f"p{at}", **each) for at, each in enumerate(variants)]
    random, real = Random(1), {}
    cases = [
        (random.choices([49, 50, 50, 120], k=3), random.choice([49, 50, 120])) for _ in range(12)
    ]
    for each in policies:
        ledger.add_policy(each)
        for at, (owed, amount) in enumerate(cases):
            ledger.open(event := f"{each.name}/{at}", policy=each.name)
            say(ledger, event, **dict(zip("abc", owed, strict=True)))
            call(ledger, event, amount, policy=each.name)
            cause = [e.record["cause"] for e in ledger.history(event) if e.kind == "refusal"]
            fates = {"halted": "ask", "needs-approval": "ask", "condition-failed": "refuse"}
            real[each.name, at] = fates[cause[0]] if cause else "run"
    assert set(real.values()) == {"run", "ask", "refuse"}
    for old, new in product(policies, repeat=2):
        fates = ((at, real[old.name, at], real[new.name, at]) for at in range(len(cases)))
        expected = [(f"{old.name}/{at}", was, now) for at, was, now in fates if was != now]
        assert listed(ledger, new, where=EventFilter(policy=old.name)) == expected


def test_the_command_takes_a_deployments_policies_and_its_ledger(past, cli, tmp_path):
    deployment = f"""
        ledger = "ledger"
        witnesses = {{ a = {{}}, b = {{}}, c = {{}} }}
        [policies.refunds]
        panel = ["a", "b", "c"]
        fields.owed = {{ type = "number" }}
        actions.refund.when = {LIMITS}
    """
    (tmp_path / "cowitness.toml").write_text(deployment)
    (changed,) = cli("policy test cowitness.toml --json").json["calls"]
    assert (changed["event"], changed["after"]["answer"]) == ("large", "run")


def test_a_value_may_move_within_its_tolerance_after_a_call(ledger):
    near = policy(fields={"owed": {"type": "number", "within": 5}})
    ledger.add_policy(policy())
    witness(ledger, "e")
    call(ledger, "e", 50, shadow=True)
    say(ledger, "e", a=50, b=52, c=54)
    assert listed(ledger, near) == [("e", "ask", "run")]


def test_any_policy_can_be_tried_on_every_kind_of_record(tmp_path):
    with build(tmp_path / "every") as ledger:
        written = [each for each in ledger.policies() if not each.built_in]
        own = ledger.test_policy(*written)
        assert (own.total, own.changed) == (6, 0)
        for candidate, other in product(written, ledger.policies()):
            trial = ledger.test_policy(candidate, where=EventFilter(policy=other.name))
            assert all(each.after.why for each in trial.calls if each.after.answer != "run")
