"""Formats an event's status as text for the terminal."""

import sys
from collections.abc import Iterator
from typing import Any

from cowitness.common.text import clipped, fold, when
from cowitness.consensus import ConsensusVerdict
from cowitness.interfaces.cli.output import shown, table
from cowitness.ledger import Speaker, Status, wording
from cowitness.ledger.wording import NOT_COUNTED

Row = tuple[str, str]

_FIELD_COLUMNS = 5
_VALUE = 400
_STATES = {
    "abstained": "abstained",
    "silent": "silent",
    "failed": "FAILED, keeps its seat",
    "equivocated": f"EQUIVOCATED: {NOT_COUNTED['equivocation']}",
    "revoked": NOT_COUNTED["discounted"],
    "late": NOT_COUNTED["late"],
}


def verdict(status: Status) -> list[str]:
    """The headline, and what it means for someone who wants to act."""
    held_up = [f"HELD UP: {wording.held_up(status.held_up)}"] if status.held_up else []
    return [wording.headline(status), status.directive, *held_up]


def failures(status: Status) -> list[Row]:
    """Who failed and why, and how an event that lacks answers can go on."""
    rows = _clipped(wording.failures(status))
    if status.verdict is ConsensusVerdict.CONSENSUS_FAILED and not status.closed:
        who = f"its opener ({status.opened_by}) or a person who may rule"
        rows.append(("Next", f"It can be reopened by {who}: cowitness reopen"))
    return rows


def summary(status: Status) -> str:
    """The event in one line, for a list."""
    parts = [
        wording.headline(status),
        shown(status.claim) if status.claim else "",
        f"dissent: {', '.join(status.dissenters)}" if status.dissenters else "",
        f"failed: {', '.join(status.failed)}" if status.failed else "",
        "held up" if status.held_up else "",
        "not gated" if status.not_gated else "",
        f"round {status.round}" if status.round > 1 else "",
        *(word for word in ("imported", "erased", "withheld") if getattr(status, word)),
    ]
    return "  ".join(filter(None, parts))


def full(status: Status) -> list[str]:
    """All that `cowitness status` prints."""
    return [*verdict(status), "", *claims(status), "", *table(list(_facts(status)))]


def _facts(status: Status) -> Iterator[Row]:
    yield from _clipped(wording.terms(status))
    for count in status.tally:
        field = f"{count.field}: " if count.field else ""
        yield "Tally", field + wording.tally(count).clipped(100)
    if status.undecided:
        yield "Undecided", ", ".join(status.undecided)
    yield from (("Finding", wording.finding(each)) for each in status.findings)
    yield from _clipped(wording.outcome(status))
    if receipt := status.receipt:
        earlier = f", supersedes entry {receipt.supersedes}" if receipt.supersedes else ""
        yield "Receipt", f"entry {receipt.index}, {when(receipt.time)}{earlier}"
    yield from (("Action", wording.action_line(each)) for each in status.actions)
    yield from (("Request", wording.request_line(each)) for each in status.requests)
    ran = {fold(action.action) for action in status.actions if action.state != "released"}
    ran |= {fold(call.action) for call in status.not_gated if not call.released}
    for listed in status.listed_actions:
        lacking = [lack.message for lack in listed.lacks] or ["It may run now."]
        if fold(listed.action) not in ran:
            yield from ((f"For {clipped(listed.action, 24)}", each) for each in lacking)
    yield from failures(status)


def _clipped(facts: Iterator[wording.Fact]) -> list[Row]:
    return [(term, phrase.clipped(_VALUE)) for term, phrase in facts]


def claims(status: Status) -> list[str]:
    """A row for each claim and a column for each field, the differing ones first and starred."""
    dotted = {count.field for count in status.tally if count.field and "." in count.field}
    rows = [row for each in status.witnesses for row in _rows(each, "", dotted)]
    rows += [row for each in status.oracles for row in _rows(each, "oracle", dotted)]
    differing = status.differing_fields if not (status.erased or status.withheld) else []
    names = [*differing, *sorted({n for _, claim, _ in rows for n in claim} - set(differing))]
    names, more = names[:_FIELD_COLUMNS], len(names) - _FIELD_COLUMNS
    limit = max(18, 64 // max(len(names), 1))
    grid = [["", *(f"{name} *" if name in differing else name for name in names), ""]]
    whole = [[shown(c[n], sys.maxsize) if n in c else "-" for _, c, _ in rows] for n in names]
    columns = [_excerpts(column, limit) for column in whole]
    for at, (speaker, _, note) in enumerate(rows):
        grid.append([speaker, *(column[at] for column in columns), note])
    lines = table(grid if names else grid[1:], "  ")
    if differing:
        lines.append("  * the claims differ here")
    if columns != whole:
        lines.append("  … long values are cut; see --json")
    if more > 0:
        lines.append(f"  fields not shown: {more}; see --json")
    return lines


def _excerpts(texts: list[str], limit: int) -> list[str]:
    """Each text within `limit`, from shortly before the place where they part."""
    stated = {text for text in texts if text != "-"}
    parting = (at for at, each in enumerate(zip(*stated, strict=False)) if len(set(each)) > 1)
    shared = next(parting, 0)
    start = min(shared - limit // 3, max(map(len, texts)) - limit + 1)
    cut = [f"…{text[start:]}" if start > 1 and text != "-" else text for text in texts]
    return [clipped(text, limit) for text in cut]


def _rows(
    speaker: Speaker, role: str, dotted: set[str]
) -> list[tuple[str, dict[str, object], str]]:
    notes = [role, _STATES.get(speaker.state, "")]
    notes.append("dissents" if speaker.dissents and speaker.state != "equivocated" else "")
    notes.append("amended" if any(s.standing == "amended" for s in speaker.statements) else "")
    note = ", ".join(filter(None, notes))
    if speaker.state in ("equivocated", "revoked"):
        return [(speaker.name, _flat(said.claim, dotted), note) for said in speaker.statements]
    late = [s for s in speaker.statements if s.standing == "late" and speaker.state != "late"]
    rows = [(speaker.name, _flat(said.claim, dotted), _STATES["late"]) for said in late]
    return [(speaker.name, _flat(speaker.claim, dotted), note), *rows]


def _flat(claim: dict[str, Any] | None, dotted: set[str], prefix: str = "") -> dict[str, object]:
    """With a column for each field that reaches into a nested value."""
    flat: dict[str, object] = {}
    for key, value in (claim or {}).items():
        inside = isinstance(value, dict) and any(n.startswith(f"{prefix}{key}.") for n in dotted)
        flat |= _flat(value, dotted, f"{prefix}{key}.") if inside else {prefix + key: value}
    return flat
