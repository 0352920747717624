from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.common.errors import InvalidInput
from cowitness.memory.detection import Judgement, RuleJudge, rules, sentences, values_differ
from cowitness.memory.detection.alignment import align
from cowitness.memory.detection.claims import parse
from cowitness.memory.detection.vetoes import veto
from tests.detection import pairs

compare = RuleJudge().compare
DEVELOPMENT = pairs.load("development")
NOTES = (Path(__file__).parent / "consistent.txt").read_text(encoding="utf-8").splitlines()


def vetoed(a, b):
    return veto(align(parse(a), parse(b)))


def wrong(rows):
    return [r for r in rows if compare(r["a"], r["b"]).conflict != (r["label"] == "conflict")]


@pytest.mark.parametrize(
    "kind",
    [
        "dates and times",
        "amounts",
        "negation",
        "opposite states",
        "attributes",
        "what happens once",
        "addresses, ties and headings",
    ],
)
def test_finds_every_conflict_of_the_kinds_it_claims(kind):
    rows = [row for row in DEVELOPMENT if row["kind"] == kind]
    assert len(rows) >= 10
    assert wrong(rows) == []


def test_false_alarms_are_only_the_known_ones():
    assert [row["b"] for row in wrong(r for r in DEVELOPMENT if r["label"] != "conflict")] == [
        "The data is stored in Frankfurt.",  # It does not know that this is in Germany.
        "The migration starts in 2 days.",
        "At 210 metres the tower is the tallest building in the city and the third tallest in the "
        "country.",
        "Nora's friend is Petra.",  # It takes a possessive to mean that there is only one.
    ]


def test_a_consistent_room_is_quiet():
    assert [(a, b) for a, b in combinations(NOTES, 2) if compare(a, b).conflict] == []


@pytest.mark.parametrize("note", ["run 7 write {} by ai:a", "Finished task {}.", "note {}"])
def test_numbered_notes_are_about_different_things(note):
    notes = [note.format(number) for number in range(1, 31)]
    assert [(a, b) for a, b in combinations(notes, 2) if not vetoed(a, b)] == []


def test_the_reason_names_the_difference():
    judgement = compare("The pilot launches on 12 March.", "The pilot launches on 19 March.")
    assert judgement == Judgement(True, 0.95, 'the date differs: "12 March" against "19 March"')


@pytest.mark.parametrize("separator", [" ", "\n", "\n- ", "\r\n", "; "])
def test_one_sentence_in_a_long_text_is_enough(separator):
    long = separator.join([*NOTES[:20], "The pilot launches on 12 March.", *NOTES[20:]])
    assert compare(long, "Thanks, all. The pilot launches on 19 March.").conflict
    assert not compare(long, "Thanks, all. The pilot launches on March 12th.").conflict


def test_a_pronoun_stands_for_the_subject_before_it():
    ours = "The gateway was upgraded. It is down."
    assert compare(ours, "The gateway is up.").conflict
    assert not compare(ours, "The printer was repaired. It is up.").conflict


def test_a_text_does_not_conflict_with_its_copy():
    text = "The gateway is up. The gateway is down."
    assert not compare(text, text).conflict


def test_work_is_bounded_and_the_reason_says_so(monkeypatch):
    aligned, align = [], rules.align
    monkeypatch.setattr(rules, "align", lambda x, y: aligned.append(x) or align(x, y))
    a, b = (" ".join(f"Disk {host}-{n} is full." for n in range(4000)) for host in ("web", "db"))
    judgement = compare(a, b)
    assert not judgement.conflict
    assert "too long to check in full" in judgement.reason
    assert 0 < len(aligned) <= sentences.MAX_TOKEN_PAIRS / 100
    assert len(sentences.read(a).claims) == sentences.MAX_SENTENCES


_FRAGMENTS = sorted({word for row in DEVELOPMENT for word in row["a"].split()})
_AWKWARD = [
    "31 February",
    "25:61",
    "9" * 40,
    "0/0/00",
    "-",
    "\ud800",
    "\u0130",
    "\u0663",
    "\n",
    "\0",
]
texts = st.text(max_size=40) | st.lists(
    st.sampled_from(_FRAGMENTS) | st.sampled_from(_AWKWARD), max_size=10
).map(" ".join)


@given(texts, texts)
def test_any_texts_get_one_answer_in_either_order(a, b):
    assert compare(a, b) == compare(b, a)
    assert values_differ(a, b) == values_differ(b, a)
    assert not compare(a, a).conflict
    assert not values_differ(a, a)


@pytest.mark.parametrize(
    "fields", [(True, 1.5, ""), (True, float("nan"), ""), ("no", 0.5, ""), (True, 0.5, None)]
)
def test_a_malformed_judgement_is_refused(fields):
    with pytest.raises(InvalidInput, match="judgement"):
        Judgement(*fields)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The API is up; the site is down.", ["The API is up", "the site is down."]),
        ("The depot (Leeds; opened in 2019) is shut.", None),
        ("The style guide by A. B. C. Writer is binding.", None),
        ("Use the guide. A. B. Writer made it.", ["Use the guide.", "A. B. Writer made it."]),
        ("We chose plan B. The rest failed.", ["We chose plan B.", "The rest failed."]),
    ],
)
def test_a_sentence_ends_at_no_initial_and_within_no_brackets(text, expected):
    assert [claim.text for claim in sentences.read(text).claims] == (expected or [text])


def test_an_aside_about_the_past_does_not_make_the_whole_sentence_past():
    present = "The portal is offline."
    assert vetoed("The portal, which was originally a prototype, is online.", present) is None
    assert "earlier state" in vetoed("The portal was originally online.", present)


@pytest.mark.parametrize(
    ("sentence", "conflict"),
    [
        ("Service {} listens on port 8001", False),
        ("Worker {} handles the billing queue", False),
        ("Allow {} retries per job", True),
        ("Deploy {} replicas in Paris", True),
        ("Retry {} times before failing", True),
    ],
)
def test_a_number_in_the_subject_says_which_and_one_in_an_order_counts(sentence, conflict):
    assert RuleJudge().compare(sentence.format(3), sentence.format(5)).conflict == conflict
