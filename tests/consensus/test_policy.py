from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.common.errors import InvalidInput
from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.policy import BUILT_IN
from cowitness.consensus.verdict.vote import needed
from tests.support import raises

WEIGHTED = ConsensusPolicy(
    name='odd "name"',
    rule="weighted",
    margin=3,
    compare="fields",
    oracles=[],
    fields={"at time": "time"},
    weights={"Zoë.1": 2, "\U0001f600": 0},
    field_weights={"at time": {"b": 7}, "empty": {}},
)


@pytest.mark.parametrize("threshold", [0.5, "1/2", float("nan"), 51, 1.01, 0, -1, True, "1/0", [1]])
def test_a_threshold_must_be_above_one_half_and_at_most_one(threshold):
    with raises("bad-policy"):
        ConsensusPolicy(consensus_threshold=threshold)


@pytest.mark.parametrize(
    ("threshold", "total", "count"),
    [(0.6, 5, 3), ("2/3", 3, 2), (0.67, 3, 3), (0.55, 100, 55), (Fraction(3, 4), 4, 3), (1, 7, 7)],
)
def test_a_threshold_is_an_exact_fraction(threshold, total, count):
    assert needed(ConsensusPolicy(consensus_threshold=threshold), total) == count


@pytest.mark.parametrize("policy", [*BUILT_IN.values(), WEIGHTED], ids=lambda policy: policy.name)
def test_a_policy_reads_back_from_its_toml(policy):
    assert ConsensusPolicy.from_toml(policy.to_toml()).digest == policy.digest


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_is_the_same_policy(encoding):
    saved = WEIGHTED.to_toml().replace("\n", "\r\n").encode(encoding)
    assert ConsensusPolicy.from_toml(saved).digest == WEIGHTED.digest


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("treshold = 0.7", "treshold: there is no such setting"),
        ('rule = "majority"\nconsensus_threshold = 0.7', "consensus_threshold goes with"),
        ('rule = "weighted"', "margin goes with"),
        ('rule = "weighted"\nmargin = 0', "margin"),
        ('rule = "weighted"\nmargin = 1\n[weights]\na = -1', "weights.a"),
        ('rule = "weighted"\nmargin = 1\n[weights]\na = 1.5', "weights.a"),
        ('rule = "weighted"\nmargin = 1\n[weights]\na = 1\nA = 2', "listed twice"),
        ("[weights]\na = 1", "weights need"),
        ("min_witnesses = 0", "min_witnesses"),
        ('allow_single = "false"', "allow_single"),
        ("panel = []", "needs a witness"),
        ("resolvers = []", "resolvers takes"),
        ('panel = ["a"]\nrequire_oracle = true', "needs a name in oracles"),
        ('[fields]\nx = "colour"', "fields.x"),
    ],
)
def test_a_mistake_is_named(settings, cause):
    with raises("bad-policy") as caught:
        ConsensusPolicy.from_toml(f'name = "p"\n{settings}')
    assert cause in caught.value.message


def test_weights_fall_back_from_field_to_witness_to_default():
    weights = [WEIGHTED.weight(name, "at time") for name in ("B", "zoë.1", "other")]
    assert weights == [7, 2, 1]


KEYS = st.sampled_from([*ConsensusPolicy.model_fields, "self", "weights.a", "fields.x"])
LITERALS = st.sampled_from(
    ["1", "-1", "0.75", "nan", "1e999999", "true", '"x"', '""', "[]", "[[1]]", "{}", "1979-05-27"]
)
LINES = st.builds("{} = {}".format, KEYS, LITERALS) | st.text(max_size=20)


@given(st.binary() | st.lists(LINES, max_size=5).map(lambda lines: "\n".join(['name="p"', *lines])))
def test_any_document_gives_a_policy_or_a_clear_error(document):
    try:
        policy = ConsensusPolicy.from_toml(document)
    except InvalidInput as error:
        assert error.code in ("bad-policy", "too-large")
    else:
        assert ConsensusPolicy.from_toml(policy.to_toml()).digest == policy.digest
