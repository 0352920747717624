"""The vote on arrays is the ledger's vote, and truths judge only what they can."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.common.errors import InvalidInput
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.calibration import Case
from cowitness.ledger.calibration.tabulate import tabulate
from tests.calibration.simulation import vote

NAMES = list("abcde")
values = st.sampled_from([1, 1.0, True, "1"])
claims = st.dictionaries(st.sampled_from("xy"), values, min_size=1)
weights = st.dictionaries(st.sampled_from(NAMES), st.integers(0, 4))


@st.composite
def cases(draw):
    panel = draw(st.lists(st.sampled_from(NAMES), unique=True))
    usual = draw(claims)
    said = {n: draw(st.sampled_from([usual, usual, None, "silent"]) | claims) for n in panel}
    return Case(
        "event",
        {name: claim for name, claim in said.items() if claim != "silent"},
        truth={"x": draw(values), "y": draw(values)},
        silent=[name for name in panel if said[name] == "silent"],
    )


@st.composite
def settings(draw):
    compare = draw(st.sampled_from(["whole", "fields"]))
    return {
        "compare": compare,
        "min_witnesses": draw(st.integers(1, 3)),
    }, {
        "rule": "weighted",
        "default_weight": draw(st.integers(0, 3)),
        "weights": draw(weights),
        "field_weights": {"x": draw(weights)} if compare == "fields" else {},
    }


def cells(table, policy):
    return np.array([policy.weight(n, c) for n in table.witnesses for c in table.columns], float)


@given(st.lists(st.tuples(cases(), st.booleans()), min_size=1, max_size=4), settings())
def test_the_arrays_give_the_ledgers_votes_and_a_selection_keeps_them(marked, settings):
    def policy(margin):
        return ConsensusPolicy(**settings[0], **settings[1], margin=margin)

    events, kept = [case for case, _ in marked], np.array([keep for _, keep in marked])
    table = tabulate(events, policy(1))
    whole, part = (t.outcome(cells(table, policy(1))) for t in (table, table.select(kept)))
    for case, lead in zip(events, whole.lead, strict=True):  # the largest margin that is met
        assert vote(policy(max(int(lead), 0) + 1), case) is None
        assert lead < 1 or vote(policy(int(lead)), case) is not None

    assert part.lead.tolist() == whole.lead[kept].tolist()
    assert part.wrong.tolist() == whole.wrong[kept].tolist()

    majority, unanimous = (
        ConsensusPolicy(**settings[0], rule=r) for r in ("majority", "unanimous")
    )
    for case, share in zip(events, tabulate(events, majority).agreement().lead, strict=True):
        assert (share > 0.5) == (vote(majority, case) is not None)
        assert (share == 1) == (vote(unanimous, case) is not None)


@pytest.mark.parametrize(
    ("claim", "truth", "is_whole", "by_fields", "as_a_whole"),
    [
        ({"x": 1, "y": 2}, {"x": 1.0, "y": 2}, False, "right", "right"),
        ({"x": 1, "y": 2}, {"x": True, "y": 2}, False, "wrong", "wrong"),
        ({"x": 1, "y": 2}, None, False, "unjudged", "unjudged"),
        ({"x": 1, "y": 2}, {"x": 1}, False, "unjudged", "unjudged"),
        ({"x": 1, "y": 2}, {"x": 9}, False, "unjudged", "unjudged"),
        ({"x": 1, "y": 2}, {"x": 1}, True, "unjudged", "wrong"),
        ({"x": 1}, {"x": 1, "y": 2}, False, "right", "wrong"),
        ({"x": 1, "remark": "?"}, {"x": 1}, False, "right", "right"),
        ({"x": 1}, {"x": 1, "source": "?"}, False, "right", "right"),
        ({"x": "\xe9"}, {"x": "e\u0301"}, False, "right", "right"),
    ],
)
def test_what_a_truth_judges(claim, truth, is_whole, by_fields, as_a_whole):
    other = Case("other", {"a": {"x": 0, "y": 0}}, {"x": 0, "y": 0})
    case = Case("event", {"a": claim, "b": claim}, truth, truth_is_whole=is_whole)
    for compare, expected in (("fields", by_fields), ("whole", as_a_whole)):
        table = tabulate([case, other], ConsensusPolicy(compare=compare))
        found = "wrong" if table.agreement().wrong[0] else "right"
        assert (found if table.judged[0] else "unjudged") == expected


def test_names_that_differ_by_case_are_one_witness():
    events = [Case("1", {"Ada": {"x": 1}}), Case("2", {"ADA": {"x": 1}})]
    assert tabulate(events, ConsensusPolicy()).witnesses == ["ADA"]


@pytest.mark.parametrize(
    "case",
    [
        Case("event", {"a": None, "A": None}),
        Case("event", {"a": None}, silent=["a"]),
    ],
)
def test_a_panel_that_no_ledger_would_accept_is_refused(case):
    with pytest.raises(InvalidInput, match="'event'"):
        tabulate([case], ConsensusPolicy())
