"""Formats an event's status as text for the terminal."""

import sys
from typing import Any

from cowitness.common.text import fold
from cowitness.consensus import ConsensusVerdict
from cowitness.interfaces.cli.output import clipped, shown, table, when
from cowitness.ledger.results.views import (
    Action,
    ApprovalRequest,
    Count,
    RulingInfo,
    Speaker,
    Status,
)

_FIELD_COLUMNS = 5
_STATES = {
    "abstained": "abstained",
    "silent": "silent",
    "failed": "FAILED, keeps its seat",
    "equivocated": "EQUIVOCATED, counts for neither",
    "revoked": "key revoked, not counted",
    "late": "after the deadline, not counted",
}
_ATTEMPTS = {
    "in-doubt": "running or in doubt",
    "unknown": "ended with an unknown outcome",
    "closed": "closed by a person",
}


def headline(status: Status) -> str:
    method = f" ({status.method})" if status.method else ""
    return f"{status.event}: {status.verdict}{method}"


def verdict(status: Status) -> list[str]:
    """The headline, and what it means for someone who wants to act."""
    held_up = [f"HELD UP: {status.held_up}, so no action runs"] if status.held_up else []
    return [headline(status), status.directive, *held_up]


def failures(status: Status) -> list[tuple[str, str]]:
    """Who failed and why, and how an event that lacks answers can go on."""
    facts = [
        ("Failed", f"{each.name}: {clipped(each.failure or 'cause erased or withheld', 400)}")
        for each in (*status.witnesses, *status.oracles)
        if each.state == "failed"
    ]
    if status.verdict is ConsensusVerdict.CONSENSUS_FAILED and not status.closed:
        who = f"its opener ({status.opened_by}) or a person who may rule"
        facts.append(("Next", f"It can be reopened by {who}: cowitness reopen"))
    return facts


def summary(status: Status) -> str:
    notes = [f"dissent: {', '.join(status.dissenters)}"] if status.dissenters else []
    notes += [f"failed: {', '.join(status.failed)}"] * bool(status.failed)
    notes += ["held up"] * bool(status.held_up)
    notes += [f"round {status.round}"] * (status.round > 1)
    notes += [word for word in ("imported", "erased", "withheld") if getattr(status, word)]
    claim = [shown(status.claim)] if status.claim else []
    return "  ".join([headline(status), *claim, *notes])


def full(status: Status) -> list[str]:
    lines = [*verdict(status), "", *claims(status), ""]
    facts = [("Question", clipped(status.question, 400))] if status.question else []
    if status.labels:
        facts.append(
            ("Labels", ", ".join(f"{key}={value}" for key, value in status.labels.items()))
        )
    version = f" (version {status.policy_version})" * (status.policy_version > 1)
    facts.append(("Policy", f"{status.policy}{version}, {status.needs}"))
    if status.round > 1:
        facts.append(("Round", f"{status.round}; `explain` has the earlier testimony"))
    if status.claim:
        assembled = " (field by field; no one witness signed it whole)" if status.composite else ""
        facts.append(("Claim", shown(status.claim, 400) + assembled))
    spoiled = "failed or spoiled" if status.failed else "spoiled"
    facts += [("Tally", _tally(count, spoiled)) for count in status.tally]
    facts += [("Undecided", ", ".join(status.undecided))] * bool(status.undecided)
    if status.deadline:
        facts.append(("Deadline", when(status.deadline) + (", passed" * status.deadline_passed)))
    for finding in status.findings:
        facts.append(
            ("Finding", f"{finding.by}, {finding.result}: {finding.reason or 'not shown'}")
        )
    facts += [("Ruling", _ruling(status.ruling))] if status.ruling else []
    for ruling in status.unfinished_rulings:
        lacks = (
            f"it takes {status.rulings_needed} people"
            if ruling.current
            else "testimony has changed"
        )
        facts.append(("Unfinished", f"{_ruling(ruling)} ({lacks})"))
    if receipt := status.receipt:
        earlier = f", supersedes entry {receipt.supersedes}" if receipt.supersedes else ""
        facts.append(("Receipt", f"entry {receipt.index}, {when(receipt.time)}{earlier}"))
    facts += [("Action", action_line(action)) for action in status.actions]
    facts += [("Request", request_line(request)) for request in status.requests]
    ran = {fold(action.action) for action in status.actions if action.state != "released"}
    for listed in status.listed_actions:
        lacking = [lack.message for lack in listed.lacks] or ["It may run now."]
        if fold(listed.action) not in ran:
            facts += [(f"For {clipped(listed.action, 24)}", it) for it in lacking]
    if status.imported:
        facts.append(("Imported", "the importer held the keys, so the agents did not sign this"))
    if status.withheld:
        facts.append(("Withheld", "this export is redacted; the verdict rests on its digests"))
    if status.erased:
        facts.append(("Erased", "the content is gone; the verdict rests on its digests"))
    return lines + table(facts + failures(status))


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
    notes = ["* the claims differ here"] * bool(differing)
    notes += ["… long values are cut; see --json"] * (columns != whole)
    notes += [f"fields not shown: {more}; see --json"] * (more > 0)
    return table(grid if names else grid[1:], "  ") + [f"  {note}" for note in notes]


def _excerpts(texts: list[str], limit: int) -> list[str]:
    """Each text within `limit`, from shortly before the place where they part."""
    stated = {text for text in texts if text != "-"}
    parting = (at for at, each in enumerate(zip(*stated, strict=False)) if len(set(each)) > 1)
    shared = next(parting, 0)
    start = min(shared - limit // 3, max(map(len, texts)) - limit + 1)
    cut = [f"…{text[start:]}" if start > 1 and text != "-" else text for text in texts]
    return [clipped(text, limit) for text in cut]


def action_line(action: Action) -> str:
    state = _ATTEMPTS.get(action.state, action.state)
    basis = f"on receipt {action.receipt}" if action.receipt else "on its own recollection"
    warning = ", WHICH IS SUPERSEDED" if action.superseded else ", since undone" * action.undone
    warning += ", and was reviewed" * action.reviewed
    approvers = [
        name + " (KEY REVOKED, no longer counts)" * (name in action.discounted_approvers)
        for name in action.approvers
    ]
    warning += f", approved by {', '.join(approvers)}" * bool(approvers)
    warning += f", ref {action.ref}" * bool(action.ref)
    return f"{action.action} by {action.by} at entry {action.index}: {state}, {basis}{warning}"


def request_line(request: ApprovalRequest) -> str:
    approvers, deniers = (
        ", ".join(each.by for each in answers) for answers in (request.approvals, request.denials)
    )
    state = f"{len(request.approvals)} of {request.needed} approvals"
    state = state if request.needed else "the policy asks for no approval"
    state += f" ({approvers})" * bool(approvers)
    if request.state == "denied":
        state = f"denied by {deniers}"
    elif request.obstacle:
        state += f"; STRANDED: {request.obstacle.message}"
    elif deniers:
        state += f"; it must be approved by {deniers}, who denied an earlier call"
    return f"{request.action} by {request.by}, with {shown(request.arguments, 200)}: {state}"


def _ruling(ruling: RulingInfo) -> str:
    how = f"accepted the claim of {ruling.accepts}" if ruling.accepts else "stated the claim"
    how = "voided the event" if ruling.void else how
    return f"{' and '.join(ruling.people)} {how}: {ruling.reason or 'reason erased or withheld'}"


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


def _tally(count: Count, spoiled: str) -> str:
    parts = [" to ".join(map(str, count.votes)) or "no votes"]
    if count.within and count.camps:
        camps = " | ".join(", ".join(camp) for camp in count.camps[:4])
        parts = [f"within {count.within}: {clipped(camps, 200)}"]
    parts += ["optional, left out"] * (not count.required and not count.decided)
    parts += [f"{count.silent} silent"] * bool(count.silent)
    parts += [f"{count.spoiled} {spoiled}"] * bool(count.spoiled)
    return (f"{count.field}: " if count.field else "") + ", ".join(parts)
