"""Finds the answer in what a command printed, which may be a model's own words."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.judging.interface import Answer, DoesNotKnow, Finding, NoAnswer
from cowitness.signing.canonical import parse_json

CITED = {"uri", "output", "name", "lines", "step"}

_NEXT = re.compile(r'</?think(?:ing)?>|\{\s*"')
_END_OF_THOUGHT = re.compile(r"</think(?:ing)?>")
_LABEL = re.compile(r"\s*(?:claim\s+)?([a-z]{1,3})\s*", re.IGNORECASE)


def read_finding(text: str) -> Finding:
    found = [said for said in _objects(text) if "result" in said]
    if not found or not all("reason" in each for each in found):
        raise NoAnswer.unusable('It takes "result", "reason" and, to uphold one, "claim".')
    findings = list(map(_finding, found))
    _require_one([[each.result, each.claim] for each in findings])
    return findings[-1]


def read_answer(text: str, form: Mapping[str, Any] | None) -> Answer:
    """Only a closed `form` tells a bare claim from other JSON, such as an error."""
    found = [answer for said in _objects(text) if (answer := _answer(said, form))]
    if not found:
        raise NoAnswer.unusable('Print {"claim": {…}}, and perhaps "evidence" beside it.')
    _require_one([each["claim"] for each in found])
    claim, cited = found[-1]["claim"], found[-1].get("evidence") or []
    if not isinstance(cited, list) or not all(map(_is_citation, cited)):
        raise NoAnswer.unusable('Evidence is a list of objects with a "uri" or an "output".')
    if claim is not None:
        return Answer(claim, [Evidence(**item) for item in cited])
    reason = found[-1].get("reason") or ""
    if found[-1].keys() - {"claim", "reason", "evidence"} or not isinstance(reason, str):
        # {"claim": null, "error": "no connection"} is a failure, and must not leave the vote.
        raise NoAnswer.unusable('To abstain, print {"claim": null}, and perhaps a "reason".')
    raise DoesNotKnow(reason)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost JSON objects that are not part of a thought.

    A broken one spoils them all, since it may have been a second answer. Some models leave out
    the tag that opens a thought.
    """
    spans: list[str] = []
    place, decoder = 0, json.JSONDecoder(parse_int=str)
    while found := _NEXT.search(text, place):
        if found[0].startswith("</"):
            spans, place = [], found.end()
        elif found[0].startswith("<"):
            if not (end := _END_OF_THOUGHT.search(text, found.end())):
                raise NoAnswer.unusable("It ends in the middle of a thought.")
            place = end.end()
        else:
            try:
                place = decoder.raw_decode(text, found.start())[1]
                spans.append(text[found.start() : place])
            except (ValueError, RecursionError) as error:
                if not (end := _END_OF_THOUGHT.search(text, found.end())):
                    raise NoAnswer.unusable(f"That is not JSON: {error}.") from None
                spans, place = [], end.end()
    if not spans:
        raise NoAnswer.unusable("It is not a JSON object.")
    return map(parse_json, spans)


def _finding(said: dict[str, Any]) -> Finding:
    result, claim = said["result"], said.get("claim") or None
    if isinstance(claim, str) and (label := _LABEL.fullmatch(claim)):
        claim = label[1].upper()
    result = result.strip().lower() if isinstance(result, str) else result
    return Finding(cast(Any, result), said["reason"], claim)


def _answer(said: dict[str, Any], form: Mapping[str, Any] | None) -> dict[str, Any] | None:
    fields = form["properties"] if form and not form["additionalProperties"] else {}
    if "claim" in said and ("claim" not in fields or isinstance(said["claim"], dict | None)):
        return said
    # Kept whole, so that {"approve": true, "error": "no connection"} does not fit the form.
    return {"claim": said} if said.keys() & fields.keys() else None


def _require_one(answers: list[Any]) -> None:
    if len({json.dumps(each, sort_keys=True) for each in answers}) > 1:
        raise NoAnswer.unusable("It gives two different answers.")


def _is_citation(item: object) -> bool:
    return isinstance(item, dict) and all(
        name in CITED and isinstance(value, str) for name, value in item.items()
    )
