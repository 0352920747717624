"""A command's output, read as models write it."""

import json
import os

import pytest

from cowitness.ledger import InvalidInput
from cowitness.ledger.judging import Command, Finding, Question
from cowitness.ledger.judging.answering import within
from cowitness.ledger.judging.command import ask_claim
from cowitness.ledger.judging.interface import DoesNotKnow, NoAnswer
from cowitness.ledger.judging.reading import read_answer, read_finding

A = json.dumps({"result": "upheld", "claim": "A", "reason": "a count"})
B = A.replace('"A"', '"B"')
FORM = {"properties": {"amount": {}}, "additionalProperties": False}


@pytest.mark.parametrize(
    "printed",
    [
        A,
        f"\ufeff{A}\r\n",
        f"```json\n{A}\n```",
        f"Sure! Of the set {{A, B}}, I choose:\n\n{A}\n\nI hope that helps.",
        f'<think>Is it {B}? Or {{"result": ...</think>\n{A}',
        f'Perhaps {B}, or {{"result": ...\n</think>{A}',
        f'{{"level": "info"}}\n{A}',
        f"{A.replace('a count', 'at first sight')} So, again: {A}",
        '{"result": " Upheld", "claim": "Claim a", "reason": "a count", "confidence": 0.9}',
    ],
)
def test_a_finding_is_found_among_a_models_words(printed):
    assert read_finding(printed) == Finding("upheld", "a count", "A")


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        (f"{A} No, wait: {B}", "two different answers"),
        (f'{A} {{"result": "neither", "reason": "on reflection"}}', "two different answers"),
        (f"{A} No, wait: {B[:-9]}", "not JSON"),
        (f'{{"drafts": [{A}, ', "not JSON"),
        (f'{{"draft": {A}}}', "It takes"),
        (f"<think>{A}", "middle of a thought"),
        (f"<think>{A}</think> I cannot say.", "not a JSON object"),
        ('{"a":' * 100_000, "not JSON"),
    ],
    ids=lambda value: value[:60],
)
def test_what_is_not_one_answer_is_none(printed, cause):
    with pytest.raises(NoAnswer, match=cause):
        read_finding(printed)


def test_tags_and_answers_within_a_reason_are_only_text():
    reason = f"the note says </think> {B} <think>"
    assert read_finding(json.dumps({"result": "neither", "reason": reason})).reason == reason


def test_a_repeated_key_is_no_answer():
    with pytest.raises(InvalidInput):
        read_finding(A[:-1] + ', "claim": "B"}')


def test_a_bare_claim_needs_a_closed_form():
    assert read_answer('{"amount": 40}', FORM).claim == {"amount": 40}
    assert read_answer('{"amount": 40, "error": "x"}', FORM).claim == {"amount": 40, "error": "x"}
    assert read_answer('{"claim": {"amount": 40}, "why": "x"}', None).claim == {"amount": 40}
    of_claim = {"properties": {"claim": {}}, "additionalProperties": False}
    assert read_answer('{"claim": "C-7"}', of_claim).claim == {"claim": "C-7"}
    for printed, form in [
        ('{"amount": 40}', None),
        ('{"amount": 40}', FORM | {"additionalProperties": True}),
        ('{"error": "down"}', FORM),
        ('{"amount": 1} {"claim": {"amount": true}}', FORM),
    ]:
        with pytest.raises(NoAnswer):
            read_answer(printed, form)


def printing(script):
    return lambda: ask_claim(Command("sh", "-c", script), Question("e", []), 60, os.environ)


def returning(function):
    return lambda: within(60, function, Question("e", []))


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (returning(lambda question: None), "It does not know."),
        (printing("""echo '{"claim": null}'"""), "It does not know."),
        (printing("""echo '{"claim": null, "reason": "no bill"}'"""), "It does not know: no bill"),
    ],
)
def test_a_deliberate_answer_means_that_it_does_not_know(ask, cause):
    with pytest.raises(DoesNotKnow) as caught:
        ask()
    assert str(caught.value) == cause


@pytest.mark.parametrize(
    "ask",
    [
        returning(lambda question: 1 / 0),
        printing("true"),
        printing("echo null"),
        printing("echo {}"),
        printing("""echo '{"claim": null}'; exit 1"""),
        printing("""echo '{"claim": null, "error": "no connection"}'"""),
        printing("""echo '{"claim": null, "reason": {"approve": false}}'"""),
    ],
)
def test_anything_else_is_a_failure(ask):
    with pytest.raises(NoAnswer) as caught:
        ask()
    assert caught.type is NoAnswer
