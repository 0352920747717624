"""Formats an event's explanation and a verifier's brief as text for the terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cowitness.common.text import clipped
from cowitness.interfaces.cli.output import shown
from cowitness.ledger import Brief, Evidence, Step
from cowitness.ledger.wording import step_facts

_VALUE = 400
_EXCERPT_LINES = 20


def story(steps: Sequence[Step]) -> Iterator[str]:
    width, day = max(len(str(step.index or 0)) for step in steps), None
    for step in steps:
        if day != (day := step.time.date()):
            yield f"{day}, times in UTC"
        index = "-" if step.index is None else step.index
        yield f"{index:>{width + 2}}  {step.time:%H:%M:%S}  {step.sentence}"
        yield from (" " * (width + 16) + line for line in _details(step))


def _details(step: Step) -> Iterator[str]:
    yield from (f"{term}: {phrase.clipped(_VALUE)}" for term, phrase in step_facts(step))
    for item in step.details.get("evidence", ()):
        yield f"evidence: {_source(item)}"
        if "file" in item:
            yield f"  digest {item['file']}"


def brief(found: Brief) -> Iterator[str]:
    yield f"{found.event}: which of these claims does its evidence support?"
    if found.question:
        yield f"The witnesses were asked: {found.question}"
    for each in found.claims:
        yield ""
        yield f"{each.label}  {shown(each.claim, _VALUE)}"
        for item in each.evidence:
            yield f"   {_source(vars(item))}"
            yield from (f"     {line}" for line in _excerpt(item))
        if not each.evidence:
            yield "   no evidence"


def _source(item: Mapping[str, Any]) -> str:
    parts = [item.get("name"), item.get("uri"), item.get("lines") and f"lines {item['lines']}"]
    parts.append(item.get("output") and f"output {shown(item['output'], _VALUE)}")
    parts.append(item.get("step") and f"from the step {shown(item['step'], _VALUE)}")
    return ", ".join(filter(None, parts)) or "a file"


def _excerpt(item: Evidence) -> Iterator[str]:
    """The lines that the witness pointed at, or else the start of the file."""
    if item.data is None:
        return
    if b"\0" in item.data:
        yield f"({len(item.data):,} bytes that are not text; --json has them)"
        return
    lines = item.data.decode(errors="replace").removesuffix("\n").split("\n")
    bounds = [int(each) for each in item.lines.split("-")] if item.lines else [1, len(lines)]
    first = max(bounds[0], 1)
    excerpt = lines[first - 1 : bounds[-1]][:_EXCERPT_LINES]
    for number, line in enumerate(excerpt, first):
        text = line.rstrip("\r").expandtabs()
        yield f"{number:>3} | {clipped(text, _VALUE + 1)}"
    if len(excerpt) < len(lines):
        yield f"({len(excerpt)} of {len(lines):,} lines; --json has the whole file)"
