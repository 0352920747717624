"""Fields that only some of the panel vote on."""

import pytest

from tests.permitting.scenes import Team
from tests.support import raises

FIELDS = {
    "rate": {"type": "number", "within": 0.005, "from": ["a", "b"]},
    "release": {"type": "text", "from": ["c"]},
}
ROLL_BACK = {"when": ["rate > 0.05"], "arguments": {"to": "release"}}
TO = {"arguments": {"to": "v41"}}


def incident(stage, a, b, c="v41", go=ROLL_BACK, **settings):
    team = Team(stage, go, fields=FIELDS, panel=["a", "b", "c"], **settings).open()
    for name, claim in zip("abc", ({"rate": a}, {"rate": b}, {"release": c}), strict=True):
        if None not in claim.values():
            stage.attest(team.event, claim, by=name)
    return team


def test_each_field_is_won_among_its_own_witnesses(stage):
    team = incident(stage, 0.07, None)
    assert team.status.undecided == ["rate"]
    stage.attest(team.event, {"rate": 0.071}, by="b")
    assert team.run(**TO).claim == {"rate": 0.07, "release": "v41"}
    incident(stage, 0.051, 0.049).refused("condition-failed", **TO)


def test_a_witness_states_its_own_fields_and_no_others(stage):
    team = incident(stage, None, None, None)
    with raises("unknown-field"):
        stage.attest(team.event, {"rate": 0.07, "release": "v41"}, by="a")
    (terms,) = (each for each in stage.awaiting(by="c") if each.event == team.event)
    assert list(terms.form["properties"]) == ["release"]
    with raises("missing-field"):
        stage.attest(team.event, {"rate": 0.07}, amend=True, by="oracle")
    team.say("oracle", 0.07)
    team.run(**TO)


def test_the_failure_of_a_fields_only_witness_halts_the_event_at_once(stage):
    team = incident(stage, None, None, None)
    stage.witness(team.event, lambda question: 1 / 0, by="c")
    assert (team.status.reason, team.status.failed) == ("too-few", ["c"])


def test_the_actor_is_never_a_fields_only_voter(stage):
    team = incident(stage, 0.07, 0.07)
    assert "'release'" in team.refused("own-verdict", "go", "c", **TO)
    team.run("go", "a", **TO)


def test_an_accepted_claim_settles_its_own_fields_and_leaves_the_rest_to_their_votes(stage):
    team = incident(stage, 0.07, 0.2, None, ROLL_BACK | {"max_age": "15m"})
    stage.resolve(team.event, accept="a", reason="The graph agrees.", by="ann")
    team.refused("pending", **TO)
    stage.attest(team.event, {"release": "v41"}, by="c")
    assert (team.status.method, team.check(**TO).claim["rate"]) == ("human", 0.07)
    team.refused("own-verdict", "go", "c", **TO)
    stage.clock.advance(901)
    stage.resolve(team.event, accept="a", reason="Still so.", replace=True, by="ann")
    assert "'c' signed" in team.refused("too-old", **TO)
    team.say("oracle", 0.2, "v40")
    assert team.status.claim == {"rate": 0.07, "release": "v40"}


@pytest.mark.parametrize(
    ("field", "claim"), [("rate", {"rate": 0.07, "release": "v41"}), ("release", None)]
)
def test_an_upheld_claim_settles_its_own_fields(stage, field, claim):
    team = incident(stage, 0.07, 0.2, on_dispute="verifier")
    brief = stage.brief(team.event, by="verifier")
    upheld = next(each for each in brief.claims if each.claim.get(field) in (0.07, "v41"))
    stage.file_finding(brief, "upheld", claim=upheld, reason="See the log.", by="verifier")
    assert (team.status.claim, team.status.verdict.halts) == (claim, claim is None)


def test_the_minimums_are_capped_when_the_policy_is_added_and_not_later(stage):
    for name, org in ("north", "n"), ("south", "s"), ("east", "e"):
        stage.enroll(name, org=org)
    fields = {
        "rate": {"type": "number", "from": ["north", "south"]},
        "release": {"type": "text", "from": ["east"]},
    }
    panel = ["north", "south", "east"]
    team = Team(stage, fields=fields, panel=panel, min_witnesses=3, min_orgs=3)

    def reason():
        team.open(panel=panel)
        for name in panel:
            stage.attest(team.event, {"release": "v41"} if name == "east" else {"rate": 1}, by=name)
        return team.status.reason

    assert reason() is None
    stage.enroll("south", org="n", update=True)
    assert reason() == "too-few-orgs"


@pytest.mark.parametrize(
    ("panel", "told"),
    [(None, "members of the policy's panel"), (list("abcd"), "leaves 'd' no field")],
)
def test_from_names_the_panel_and_leaves_no_one_idle(stage, panel, told):
    with raises("bad-policy") as caught:
        Team(stage, fields=FIELDS, panel=panel)
    assert told in caught.value.message
