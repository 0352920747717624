"""Shortens tools' answers to fit a model's context, however much another agent wrote."""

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


def fits(answer: Answer) -> bool:
    return size(answer) <= MOST_BYTES


def _with_evidence_cut(view: Any, most: int) -> Any:
    """Follows only the lists of our own views, never into a claim, which may have any field."""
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
