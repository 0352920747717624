"""Adapts answers to a model: results that fit its context, and hints that it can follow."""

import json
from bisect import bisect_right
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted

Answer = dict[str, Any]
Tools = list[Callable[..., Any]]
Start = Annotated[int, Field(ge=0, lt=2**53, description="An earlier answer's `next`.")]
Part = Annotated[
    str | None,
    Field(description="A field that was `omitted` or `cut`: read its JSON, a page at a time."),
]

MOST_BYTES = 24_000
"""Some hosts cut a result at 25,000 tokens. No token is shorter than a byte, whatever the text."""
_EVIDENCE_CHARACTERS = (16_000, 8_000, 4_000, 2_000, 500, 100)

_REOPEN = "The witnesses must be asked again. The event's opener can call reopen."
_HINTS = {
    "needs-approval": "Only people approve. authorise files the request: call it with wait, and "
    "with the same arguments and conditions each time, until they have.",
    "missing-label": "Labels cannot change. An opener must open a new event with it in `labels`.",
    "still-running": "Wait until whoever runs it calls finish, or a person releases it.",
    "too-old": _REOPEN,
    "policy-changed": _REOPEN,
    "unknown-room": "If it exists, ask its host to admit you.",
    "unconditional": "Say with `when` what your instructions require of the claim. If they "
    "require nothing, do not take this action, and tell a person.",
    "needs-upgrade": "Do not drop a condition to get past this. Tell a person: an admin must "
    "upgrade the ledger.",
}


def for_a_model(refusal: Answer) -> Answer:
    """The refusal, with no hint that names a command or a flag."""
    own = "Tell a person." if "cowitness " in refusal["hint"] else refusal["hint"]
    return refusal | {"hint": _HINTS.get(refusal["code"], own)}


def fitted(whole: Answer, room: int = MOST_BYTES) -> Answer:
    """First evidence is cut short, and then the largest fields go. A claim is whole or absent."""
    answer = whole
    for most in _EVIDENCE_CHARACTERS:
        if size(answer) <= room:
            return answer
        answer = _with_evidence_cut(whole, most)
    while size(answer) > room:
        largest = max(answer, key=lambda name: size(answer[name]))
        del answer[largest]
        answer["omitted"] = [*answer.get("omitted", ()), largest]
    return answer


def longest(answer_with: Callable[[int], Answer], count: int) -> Answer:
    """The answer with as many of `count` items as fit, and at least one."""
    fitting = bisect_right(range(1, count + 1), MOST_BYTES, key=lambda n: size(answer_with(n)))
    return fitted(answer_with(min(max(fitting, 1), count)))


def page(name: str, text: str, start: int) -> Answer:
    def answer_with(count: int) -> Answer:
        stop = start + count
        return {name: text[start:stop], "next": stop if stop < len(text) else None}

    return longest(answer_with, MOST_BYTES)


def fitted_or_part(whole: Answer, part: str | None, start: int) -> Answer:
    if part is None:
        return fitted(whole)
    if part not in whole:
        hint = f"The fields are: {', '.join(whole)}."
        raise InvalidInput("bad-argument", f"There is no field {quoted(part)}.", hint)
    return page("json", as_text(whole[part]), start)


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size(value: object) -> int:
    return len(as_text(value).encode())


def _with_evidence_cut(view: Any, most: int) -> Any:
    """A copy with shorter evidence. It never looks into a claim, which may have any field."""
    if not isinstance(view, dict):  # an event's terms list mere names
        return view
    found = dict(view)
    for name in view.keys() & {"witnesses", "oracles", "statements", "claims"}:
        found[name] = [_with_evidence_cut(each, most) for each in view[name]]
    if "evidence" in view:
        found["evidence"] = [_cut(item, most) for item in view["evidence"]]
    return found


def _cut(item: Answer, most: int) -> Answer:
    long = [name for name, value in item.items() if isinstance(value, str) and len(value) > most]
    return item | {name: item[name][:most] for name in long} | ({"cut": long} if long else {})
