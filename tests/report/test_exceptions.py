"""Each exception beside the honest history that is most like it."""

import shutil
from contextlib import nullcontext

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import ActionRefused, Ledger
from cowitness.signing.keys import PrivateKey
from tests.harness import Clock, registry_of, without_syncs
from tests.specs.frozen import earlier_release
from tests.support import TICK, enroll_cast, raises

DAY = 86_400


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture(scope="module")
def casts(tmp_path_factory):
    folders = {rules: tmp_path_factory.mktemp("cast") for rules in (1, 2, 3)}
    for rules, folder in folders.items():
        with earlier_release(rules):
            enroll_cast(Ledger.init(folder / "ledger")).close()
    return folders


@pytest.fixture
def rules():
    return 3


@pytest.fixture
def ledger(casts, rules, tmp_path, clock):
    shutil.copytree(casts[rules], tmp_path, dirs_exist_ok=True)
    release = earlier_release(rules) if rules < 3 else nullcontext()
    with release, without_syncs(Ledger(tmp_path / "ledger")) as made:
        yield made


# Where what is found rests on a verdict or an action, which the rulebooks treat differently.
every_rulebook = pytest.mark.parametrize("rules", [1, 2, 3])
earlier_rulebooks = pytest.mark.parametrize("rules", [1, 2])


def say(ledger, event, field="x", by=None, policy="majority", **claims):
    ledger.open(event, list(claims), policy=policy, by=by)
    for name, value in claims.items():
        ledger.attest(event, {field: value}, by=name)


def act(ledger, event, action="pay", by="actor", **how):
    how |= {"any_claim": True} if registry_of(ledger).rulebook == 3 else {}
    with ledger.gate(event, action=action, policy=ledger.status(event).policy, by=by, **how):
        pass


def rule(ledger, event, by="resolver", accept="a", **how):
    return ledger.resolve(event, accept=accept, reason="why", by=by, **how)


def dispute(ledger, event, by, policy="majority"):
    say(ledger, event, policy=policy, a=1, b=2)
    return rule(ledger, event, by)


def found(ledger):
    return [(each.code, each.event) for each in ledger.verify().exceptions]


@every_rulebook
def test_a_party_rules(ledger, rules):
    policy = "majority"  # before rulebook 3, the built-in policies let a party rule
    if rules == 3:
        policy = ledger.add_policy(ConsensusPolicy(name="alone", parties_may_rule=True)).name
    ledger.enroll("pat", roles=["resolver", "opener", "witness", "actor"], human=True)
    dispute(ledger, "apart", "pat", policy)
    act(ledger, "apart")
    dispute(ledger, "acted", "pat", policy)
    act(ledger, "acted", by="pat")
    say(ledger, "opened", by="pat", policy=policy, a=1, b=2)
    say(ledger, "witnessed", policy=policy, a=1, pat=2)
    for event in ("opened", "witnessed"):
        rule(ledger, event, "pat")
    assert found(ledger) == [("ruled-own-event", e) for e in ("acted", "opened", "witnessed")]


def test_an_agent_rules_as_a_person(ledger):
    say(ledger, "work", d=1, e=1)
    ledger.enroll("forgetful")
    for name in ("forgetful", "c", "d"):
        ledger.enroll(name, roles=["resolver"], human=True, update=True)
        dispute(ledger, name, name)
    ledger.revoke("forgetful", reason="left")
    assert found(ledger) == [("agent-as-person", "d")]
    ledger.enroll("c", roles=["witness"], human=False, update=True)
    changed_back, _ = ledger.verify().exceptions
    kinds = [next(ledger.log(start=index)).kind for index in changed_back.entries]
    assert (changed_back.event, kinds) == ("c", ["enrolment", "resolution", "enrolment"])


def test_a_replaced_key_rules(ledger, clock):
    for name in ("resolver", "admin", "a", "ledger"):
        ledger.rotate(name)
    ledger.enroll("b", key=PrivateKey.generate(), update=True)
    ledger.enroll("resolver", org="ops", update=True)
    dispute(ledger, "rotated", "resolver")
    assert found(ledger) == []
    ledger.enroll("resolver", key=PrivateKey.generate(), update=True)
    ledger.rotate("resolver")
    dispute(ledger, "first", "resolver")
    dispute(ledger, "soon", "resolver")
    clock.advance(31 * DAY)
    dispute(ledger, "since", "resolver")
    ledger.revoke("resolver", reason="why")
    ledger.enroll("resolver", key=PrivateKey.generate(), update=True)
    clock.advance(31 * DAY)
    dispute(ledger, "patient", "resolver")
    assert found(ledger) == [("replaced-key", event) for event in ("first", "soon", "patient")]


@every_rulebook
def test_new_witnesses_carry_a_second_event(ledger, clock):
    def done(event, action="pay", field="x", **claims):
        say(ledger, event, field, **claims)
        act(ledger, event, action)

    say(ledger, "halted", a=1, b=2)
    with raises("halted", ActionRefused):
        act(ledger, "halted")
    ledger.rotate("c")
    ledger.enroll("new", "newer")
    done("old panel", c=1, d=1)
    done("not needed", a=1, b=1, new=1)
    done("outvoted", a=1, b=1, new=2)
    done("another matter", "ship", "y", new=1, newer=1)
    assert found(ledger) == []
    done("same action", "pay", "y", new=1, newer=1)
    done("same field", "ship", new=1, newer=1)
    done("packed", a=1, b=2, new=1)
    flagged = [("second-panel", event) for event in ("same action", "same field", "packed")]
    assert found(ledger) == flagged
    assert ledger.status("halted").receipt.index in ledger.verify().exceptions[0].entries
    rule(ledger, "halted")
    done("settled", new=1, newer=1)
    say(ledger, "abandoned", a=1, b=2)
    clock.advance(8 * DAY)
    ledger.enroll("hired", "hired-too")
    done("much later", **{"hired": 1, "hired-too": 1})
    assert found(ledger) == flagged


@every_rulebook
def test_an_action_goes_through_a_halt(ledger):
    for event in ("early", "notes", "reversible", "relabelled"):
        ledger.open(event, ["a", "b"])
        ledger.attest(event, {"x": 1}, by="a")
        if event == "early":
            act(ledger, event, by="a", scope="reversible")
        ledger.attest(event, {"x": 2}, by="b")
    act(ledger, "notes", by="a", scope="local")
    act(ledger, "reversible", by="a", scope="reversible")
    with raises("halted", ActionRefused):
        act(ledger, "relabelled", by="a")
    act(ledger, "relabelled", by="a", scope="local")
    assert found(ledger) == [("through-halt", "reversible"), ("through-halt", "relabelled")]


@every_rulebook
def test_a_superseded_action_waits_for_review(ledger):
    for event in ("released", "restored", "left"):
        say(ledger, event, a=1, b=1, c=2)
        act(ledger, event)
        rule(ledger, event, accept="c")
    ledger.release("released", "pay", reason="Refunded.", by="resolver")
    rule(ledger, "restored", replace=True)
    assert found(ledger) == [("superseded-action", "left")]
    ledger.upgrade()  # rulebook 1 has no review
    ledger.review("left", "pay", reason="It did no harm.", by="resolver")
    assert found(ledger) == []
    ledger.enroll("actor", roles=["actor", "resolver"], human=True, update=True)
    ledger.resolve("left", void=True, replace=True, reason="why", by="resolver")
    assert found(ledger) == [("superseded-action", "left")]
    with raises("own-action"):
        ledger.review("left", "pay", reason="I see no harm.", by="actor")


@earlier_rulebooks
def test_before_an_upgrade_an_actor_released_its_own_action(ledger):
    ledger.enroll("pat", roles=["resolver", "actor"], human=True)
    for event, releaser in ("checked", "resolver"), ("own", "pat"):
        say(ledger, event, a=1, b=1)
        ledger.authorise(event, action="pay", policy="majority", by="pat")
        ledger.release(event, "pay", reason="It never ran.", by=releaser)
    assert found(ledger) == [("own-action", "own")]


@earlier_rulebooks
def test_before_an_upgrade_an_actor_was_its_own_oracle(ledger):
    ledger.enroll("self-made", roles=["oracle", "actor"])
    for event, actor in ("heeded", "actor"), ("own", "self-made"):
        ledger.open(event, ["a"], oracles=["self-made"])
        ledger.attest(event, {"x": 1}, by="a")
        ledger.attest(event, {"x": 2}, by="self-made")
        act(ledger, event, by=actor)
    assert found(ledger) == [("own-verdict", "own")]


@pytest.mark.parametrize("rules", [2])
def test_before_an_upgrade_one_person_ruled_and_approved_or_lifted_a_denial(ledger):
    ledger.enroll("pat", roles=["resolver", "actor"], human=True)
    ledger.add_policy(ConsensusPolicy(name="p", actions={"pay": {"approvals": 1}}))

    def approve(event, by="resolver", actor="actor"):
        with raises("needs-approval", ActionRefused):
            act(ledger, event, by=actor)
        ledger.approve(event, "pay", reason="why", by=by)

    for event, claim in ("accepted", 1), ("stated", 3):
        say(ledger, event, policy="p", a=1, b=2)
        ledger.resolve(event, claim={"x": claim}, reason="why", by="resolver")
        approve(event)
        act(ledger, event)
    say(ledger, "denied", policy="p", a=1, b=1)
    approve("denied", actor="pat")
    ledger.deny("denied", "pay", reason="why", by="resolver")
    ledger.release("denied", "pay", reason="I disagree.", by="pat")
    expected = [("approved-own-ruling", "stated"), ("own-action", "denied")]
    assert found(ledger) == expected
    ledger.upgrade()
    assert found(ledger) == expected


def test_a_reopening_and_a_closure_are_a_persons_words(ledger):
    ledger.enroll("resolver", roles=["resolver", "opener"], key=PrivateKey.generate(), update=True)
    ledger.open("by right", ["a", "b"], deadline=TICK, by="resolver")
    for event in ("reopened", "closed"):
        ledger.open(event, ["a", "b"])
    ledger.reopen("by right", reason="No one answered.", by="resolver")
    ledger.reopen("reopened", reason="why", by="resolver")
    for name in "ab":
        ledger.attest("closed", {"x": 1}, by=name)
    ledger.authorise("closed", action="pay", policy="majority", any_claim=True, by="actor")
    ledger.close_action("closed", "pay", reason="why", by="resolver")
    assert found(ledger) == [("replaced-key", "reopened"), ("replaced-key", "closed")]


def test_a_reopening_hides_no_halt(ledger):
    say(ledger, "relabelled", "y", a=1, b=2)
    ledger.reopen("relabelled", reason="why", by="resolver")
    ledger.attest("relabelled", {"y": 1}, by="a")
    act(ledger, "relabelled", by="a", scope="reversible")

    ledger.enroll("one", "two", org="acme")
    ledger.add_policy(ConsensusPolicy(name="orgs", min_orgs=2))
    say(ledger, "moved", "z", policy="orgs", one=1, two=1)
    ledger.enroll("two", org="other", update=True)
    ledger.reopen("moved", reason="why")
    for name in ("one", "two"):
        ledger.attest("moved", {"z": 1}, by=name)
    act(ledger, "moved")
    assert found(ledger) == [("through-halt", "relabelled"), ("second-panel", "moved")]


def test_an_event_is_erased_soon_after_its_action(ledger, clock):
    for event in ("idle", "soon", "late"):
        say(ledger, event, a=1, b=1)
        if event != "idle":
            act(ledger, event)
        clock.advance(2 * DAY if event == "late" else 300)
        ledger.erase(event, reason="why")
    (only,) = ledger.verify().exceptions
    assert (only.code, only.detail) == (
        "erased-early",
        "admin erased this event 5 minutes after its action.",
    )


def test_a_pipeline_fails_on_them_even_from_saved_state(ledger, cli):
    line = "verify --ledger ledger --state state"
    cli(line, "--fail-on-exception")
    say(ledger, "e", a=1, b=2)
    act(ledger, "e", by="a", scope="reversible")
    resumed = cli(line, "--json").json
    assert resumed["exception_count"] is None
    assert any(each.startswith("Exceptions") for each in resumed["not_checked"])
    assert "but 1 exception needs review" in cli(line, "--fail-on-exception", code=1).out
    assert "Outside the period, 1" in cli(line, "--fail-on-exception", "--until", "1d").out
    assert "bad-filter" in cli(line, "--from", "1d", "--until", "2d", code=2).err


def test_the_demo_has_none(cli):
    cli("demo shown")
    report = cli("verify --ledger shown/.cowitness --json").json
    assert (report["exception_count"], bool(report["kinds"]["resolution"])) == (0, True)
