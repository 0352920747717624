"""Forms, tolerances and what `policy add` says of a mistake."""

from datetime import UTC, datetime

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cowitness.consensus import ConsensusPolicy, DivergentMemoryGuard, SharedEvent
from cowitness.consensus.format.fields import magnitude
from cowitness.consensus.format.forms import FieldSpec
from cowitness.ledger import Evidence, InvalidInput
from cowitness.ledger.drafts import Drafts
from tests.harness import session_of
from tests.permitting.scenes import Team
from tests.support import LONG, raises

FORM = """
name = "form"
[fields]
primary = { type = "choice", of = ["db-1", "db-2"] }
region = { type = "text", ignore_case = true }
rate = { type = "number", within = 0.005 }
first = { type = "datetime", within = "30s" }
replica.lag = { type = "number", within = "10%" }
hosts = { type = "set", optional = true }
disk.free = { type = "number", optional = true }
summary = "note"
"""
CLAIM = {
    "primary": "db-2",
    "region": "eu",
    "rate": 0.07,
    "first": "2026-03-04T10:00:00Z",
    "replica": {"lag": 100},
}


@pytest.fixture
def event(stage, request):
    stage.add_policy(ConsensusPolicy.from_toml(FORM))
    stage.open(request.node.name[:200], list("abc"), policy="form")
    return request.node.name[:200]


def test_three_agents_that_nearly_agree_are_unanimous(stage, event):
    stage.attest(
        event, CLAIM | {"rate": 0.071, "summary": "Bad.", "hosts": ["b", "a", "b"]}, by="a"
    )
    stage.attest(
        event, CLAIM | {"region": "EU", "primary": " DB-2", "hosts": None, "disk": None}, by="b"
    )
    flat = {name: value for name, value in CLAIM.items() if name != "replica"}
    later = {
        "rate": "7.2%",
        "first": datetime(2026, 3, 4, 10, 0, 30, tzinfo=UTC),
        "replica.lag": 90,
    }
    stage.attest(event, flat | later | {"summary": "Very bad!"}, by="c")

    status = stage.status(event)
    assert (status.method, status.dissenters, status.differing_fields) == ("unanimous", [], [])
    assert status.claim == CLAIM | {"rate": 0.071}
    assert status.witnesses[0].claim == CLAIM | {
        "rate": 0.071,
        "summary": "Bad.",
        "hosts": ["a", "b"],
    }
    assert status.witnesses[2].statements[0].spelled["rate"] == "7.2%"
    assert next(each.camps for each in status.tally if each.field == "rate") == [["b", "a", "c"]]


def test_nearness_never_chains_and_the_undecided_field_is_named(stage):
    status = Team(stage, rule="unanimous").open(0.07, 0.075, 0.08).status
    assert (status.reason, status.undecided) == ("witnesses-differ", ["rate"])
    assert status.tally[0].camps == [["a", "b"], ["b", "c"]]


def test_an_optional_field_joins_the_result_once_it_is_won_and_never_halts(stage, event):
    stage.attest(event, CLAIM | {"hosts": ["x"]}, by="a")
    stage.attest(event, CLAIM | {"hosts": ["y"]}, by="b")
    assert stage.status(event).claim == CLAIM
    permit = stage.authorise(event, action="go", policy="form", expect=CLAIM, by="actor")
    stage.attest(event, CLAIM | {"hosts": ["y"]}, by="c")
    status = stage.status(event)
    assert (status.claim, status.dissenters) == (CLAIM | {"hosts": ["y"]}, ["a"])
    assert (status.actions[0].receipt, status.actions[0].superseded) == (permit.receipt, False)


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ({"rte": 1}, "unknown-field", "'rte'"),
        ({"replica": {"lag": 1, "host": "x"}}, "unknown-field", "'replica.host'"),
        ({"replica": 5}, "bad-claim", "an object, which holds 'replica.lag'"),
        ({"replica": None}, "missing-field", "'replica.lag'"),
        ({"replica.lag": 5}, "bad-claim", "twice"),
        ({"rate": None}, "missing-field", "'rate' (a JSON number"),
        ({"primary": "db-3"}, "unreadable-value", "'db-1, db-2'"),
        ({"hosts": "a"}, "unreadable-value", "as a list"),
        ({"hosts": [["a"]]}, "unreadable-value", "'hosts'"),
    ],
)
def test_a_claim_that_does_not_fit_is_refused_with_the_reason(stage, event, change, code, named):
    with raises(code, InvalidInput) as caught:
        stage.attest(event, CLAIM | change, by="a")
    assert named in str(caught.value)
    with raises(code):
        stage.resolve(event, claim=CLAIM | change, reason="Seen.", by="resolver")


@pytest.mark.parametrize(
    ("claim", "code", "hint"),
    [
        ({"rate": 0.07}, "missing-field", "abstain"),
        (CLAIM | {"region": "EU"}, "not-normal", "lower case"),
        (CLAIM | {"hosts": ["b", "a"]}, "not-normal", "sorted"),
        (CLAIM | {"first": "2026-03-04 10:00"}, "not-normal", "2026-03-04T15:30:00Z"),
        (CLAIM | {"primary": True}, "not-normal", "db-1"),
        (CLAIM | {"disk": None}, "not-normal", "no empty object"),
    ],
)
def test_the_ledger_holds_a_client_of_its_own_to_the_form(stage, event, claim, code, hint):
    drafts = Drafts(
        session_of(stage), imported=True
    )  # which only an imported event's witness may be
    drafts.testify(event, claim, {}, "a", (), False)
    with raises(code) as caught:
        drafts.commit()
    assert hint in caught.value.hint


@pytest.mark.parametrize(
    ("kind", "within", "a", "b", "near"),
    [
        ("number", 0.1, 0.3, 0.2, True),
        ("number", 0.1, 0.7, 0.8, True),  # as doubles they are 0.10000000000000009 apart
        ("number", 0.1, 0.7, 0.8000000000000002, False),
        ("number", "10%", 100, 90, True),
        ("number", "10%", 100, 89.99, False),
        ("number", "99%", -1, 1, False),
        ("number", 1, 1e300, 1e-300, False),
        ("time", "10m", "23:59:00", "00:01:00", False),
        ("time", "10m", "10:00:00", "10:10:00", True),
        ("time", "500ms", "10:00:00.5", "10:00:01.000000001", False),
        ("date", "1d", "2024-02-29", "2024-03-01", True),
        ("datetime", "2s", "2025-12-31T23:59:59Z", "2026-01-01T00:00:01Z", True),
    ],
)
def test_nearness_is_exact(kind, within, a, b, near):
    assert FieldSpec(type=kind, within=within).near(magnitude(kind, a), magnitude(kind, b)) == near


@settings(max_examples=120 if LONG else 10)
@given(st.permutations([0.06, 0.07, 0.071, 0.074, 0.09]))
def test_the_order_of_near_values_never_matters(stage, rates):
    stage.add_policy(
        ConsensusPolicy(name="order", fields={"x": {"type": "number", "within": 0.005}})
    )
    event = f"order {rates}"
    stage.open(event, list("abcde"), policy="order")
    for name, rate in zip("abcde", rates, strict=True):
        stage.attest(event, {"x": rate}, by=name)
    status = stage.status(event)
    assert status.claim == {"x": 0.071}
    assert sorted(each.claim["x"] for each in status.witnesses if each.dissents) == [0.06, 0.09]


def test_one_imported_witness_with_a_blank_cell_gives_no_verdict(stage):
    drafts, policy = Drafts(session_of(stage), imported=True), stage.policy(Team(stage).name)
    drafts.open(policy, None, event="blank", witnesses=["a"])
    drafts.testify("blank", {"rate": 1}, {}, "a", (), False)
    drafts.commit()
    assert (stage.status("blank").reason, stage.status("blank").claim) == ("too-few", None)


def test_oracles_that_are_near_give_their_lower_median(stage):
    stage.enroll("second", roles=["oracle"])
    team = Team(stage, {"when": ["rate > 0.05"]}, oracles=["oracle", "second"])
    stage.open("oracles", ["a"], policy=team.name, oracles=["oracle", "second"])
    team.event = "oracles"
    team.say("oracle", 0.053, amend=False)
    team.say("second", 0.051)
    assert (team.status.method, team.check().claim["rate"]) == ("oracle", 0.051)
    team.say("second", 0.06, amend=True)
    assert team.status.reason == "oracles-differ"


def test_winning_votes_must_come_from_enough_organisations_as_they_were_at_the_opening(stage):
    stage.enroll("p", "q", org="one")
    stage.enroll("r", org="other")
    team = Team(stage, min_orgs=2).open(0.07, 0.07, panel="pqr")
    stage.enroll("q", org="other", update=True)
    assert team.status.reason == "awaiting-witnesses"
    stage.abstain(team.event, by="r")
    assert team.status.reason == "too-few-orgs"
    assert team.open(0.07, 0.07, panel="pq").status.verdict == "CONSENSUS_REACHED"
    assert team.open(0.07, panel="p").status.verdict == "CONSENSUS_FAILED"


def test_everyone_who_speaks_is_shown_the_question_and_the_form(stage):
    fields = {"rate": {"type": "number", "within": 0.005}, "summary": "note"}
    team = Team(stage, fields=fields, on_dispute="verifier", blind=True)
    terms = {"question": "How bad is it?", "labels": {"service": "api"}}
    event, form = team.open(panel="de", **terms).event, stage.policy(team.name).claim_schema()
    (awaited,) = (each for each in stage.awaiting(by="d") if each.event == event)
    assert (awaited.question, awaited.labels, awaited.form) == (*terms.values(), form)

    for name, rate in ("d", 0.1), ("e", 0.2):
        claim = {"rate": rate, "summary": "I AM CERTAIN"}
        stage.attest(event, claim, by=name, evidence=Evidence(output=str(rate)))
    brief, asked = stage.brief(event, by="verifier"), []
    assert (brief.question, brief.form) == ("How bad is it?", form)
    assert sorted(list(each.claim.items()) for each in brief.claims) == [
        [("rate", 0.1)],
        [("rate", 0.2)],
    ]
    with raises("no-answer"):  # it has abstained before
        stage.consult(event, asked.append, by="oracle")
    assert (asked[0].question, asked[0].form) == ("How bad is it?", form)

    again = {"witnesses": list("de"), "policy": team.name, "oracles": ["oracle"]} | terms
    assert stage.open(event, **again).repeated
    for other in ({"question": "How good?"}, {"labels": {"service": "web"}}):
        with raises("event-exists"):
            stage.open(event, **again | other)
    stage.erase(event, reason="Asked.")
    assert (team.status.question, team.status.labels) == (None, {"service": "api"})


def test_the_schema_is_the_form():
    schema = ConsensusPolicy.from_toml(FORM).claim_schema()
    valid = jsonschema.Draft202012Validator(schema).is_valid
    assert valid(CLAIM) and valid(CLAIM | {"hosts": ["a"], "summary": "Bad."})
    wrong = [{"other": 1}, {"primary": "db-3"}, {"replica": {}}, {"rate": "high"}, {"hosts": "a"}]
    assert not any(valid(CLAIM | change) for change in wrong)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '[fields]\nx = { type = "number", withn = 1 }',
            "fields.x.withn: there is no such setting; did you mean within",
        ),
        ('[fields]\nx = { type = "text", within = 1 }', "fields.x: within needs the type"),
        ('[fields]\nx = { type = "time", within = 30 }', 'such as "90s"'),
        ('[fields]\nx = { type = "time", within = "2%" }', "one unit"),
        ('[fields]\nx = { type = "number", within = "100%" }', 'below "100%"'),
        ('[fields]\nx = { type = "number", within = -1 }', "takes an amount"),
        ('[fields]\nx = { type = "integer" }', "fields.x.type: Input should be 'text'"),
        ('[fields]\nx = "choice"', "needs its options"),
        ('[fields]\nx = "note"', "neither optional nor a note"),
        ('[fields]\nx = { type = "text" }\n"x.y" = "text"', "fields.x: a dot"),
        ('compare = "whole"\n[fields]\nx = { type = "text" }', "leave compare out"),
        ("[actions.go]\nmin_orgs = 2", "move it above the policy's first [table]"),
        ('[actions.go]\nwhen = ["x = 1"]', "actions.go.when: 'x = 1' cannot be read"),
        ('[actions.go]\nwhen = ["x > 1 and y > 2"]', "give several as a list"),
        ('[actions.go]\nwhen = ["x == True"]', "approve == true"),
        ("[actions.go]\nwhen = [\"x > 'a'\"]", "only against a number"),
        ('[actions.go]\nwhen = ["x in 5"]', "takes a list"),
        (f'{FORM[15:]}[actions.go]\nwhen = ["rate == 1"]', "takes only <, <=, > and >="),
        (f'{FORM[15:]}[actions.go]\nwhen = ["rte > 1"]', "no field 'rte'"),
        (f"{FORM[15:]}[actions.go]\nwhen = [\"primary == 'db-3'\"]", "one of 'db-1, db-2'"),
        (f"{FORM[15:]}[actions.go]\nwhen = [\"summary == 'a'\"]", "never voted on"),
        (f'{FORM[15:]}[actions.go]\narguments = {{ a = "b" }}', "actions.go.arguments.a"),
        ("[actions.go]\nmax_age = 900", "actions.go.max_age: takes a number and one unit"),
        ('[actions.go]\nactors = "a"', "actions.go.actors: it takes a list"),
        ('[actions.go]\napprovals = 2\napprovers = ["a"]', "more people than approvers"),
        ('[actions.go]\napprovals = 1\napprovers = ["A"]\nactors = ["a"]', "own run"),
        ('resolvers = ["a", "b"]\n[actions.go]\napprovals = 2\nactors = ["b", "a"]', "own run"),
        ('resolvers = ["a", "A"]\n[actions.go]\napprovals = 2', "resolvers lists fewer"),
        ('[actions.go]\nonce_per = { label = "s", for = "1m" }', "list the policy's openers"),
        ('[actions.go]\nundoes = "go"', "name another listed action"),
        ("[actions.go]\n[actions.GO]", "listed twice"),
        ('rulings_needed = 2\nresolvers = ["a"]', "more people than resolvers"),
        ("a." * 50_000 + "a = 1", "more than 64 parts"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_in_a_policy_is_named_with_the_way_out(text, said):
    with raises("bad-policy") as caught:
        ConsensusPolicy.from_toml(f'name = "p"\n{text}')
    assert said in caught.value.message


def test_a_policy_reads_back_as_it_is_shown():
    when = '["rate >= 5%", "first < 2026-03-04T11:00:00+01:00", "hosts contains \'é\'"]'
    once = '{ label = "s", for = "30m", values = ["a"] }'
    policy = ConsensusPolicy.from_toml(f"{FORM}[actions.go]\nwhen = {when}\nonce_per = {once}")
    assert ConsensusPolicy.from_toml(policy.to_toml()) == policy
    assert ConsensusPolicy(**policy.model_dump()) == policy
    assert list(map(str, policy.action("GO").when))[:2] == [
        "rate >= 0.05",
        'first < "2026-03-04T10:00:00Z"',
    ]


def test_the_guard_alone_refuses_a_policy_that_it_cannot_apply():
    with raises("needs-ledger"):
        DivergentMemoryGuard.evaluate_event(
            SharedEvent(event_id="e", panel={}), ConsensusPolicy.from_toml(FORM)
        )
