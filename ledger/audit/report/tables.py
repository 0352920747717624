"""Declares the report's tables. Programs depend on the keys of the tables and of their columns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import Refusal
from cowitness.consensus.records.admin import Revocation
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import Failure, Reopening, Resolution
from cowitness.consensus.records.memory import Link
from cowitness.ledger.audit.findings import AuditException
from cowitness.ledger.audit.replay.replica import Replica
from cowitness.ledger.audit.report import items
from cowitness.ledger.audit.report.items import ActionEntry, AuditedEvent, EventEntry, LoggedEntry
from cowitness.ledger.results.views import key_id, moment

T = TypeVar("T")

Column = tuple[str | None, Callable[[T], object]]
"""A heading, or None if only the JSON and the CSV have the column, and the value for an item."""


@dataclass(frozen=True)
class ReportTable(Generic[T]):
    """A table with one row for each item that is found `in_event` or `in_log`."""

    title: str
    about: str
    columns: Mapping[str, Column[T]]
    in_event: Callable[[AuditedEvent], Iterable[T]] = lambda _: ()
    in_log: Callable[[Replica], Iterable[T]] = lambda _: ()
    by_period: bool = False
    """Whether a report on a period lists only the items whose entry is from that period."""
    totals_by: tuple[str, ...] = ()
    """Rows that are equal in these columns become one. It has the sums, unless `combine` says."""
    combine: Mapping[str, Callable[[int, int], int]] = field(default_factory=dict)
    sorts_totals: bool = False
    """Otherwise they stay in the order in which each first came up."""


def timestamp(time: int | datetime) -> str:
    return f"{time if isinstance(time, datetime) else moment(time):%Y-%m-%dT%H:%M:%SZ}"


def _signer(entry: Entry[Record] | None) -> str | None:
    return entry.record.by if entry else None


def _outcome_column(outcome: str) -> Column[AuditedEvent]:
    return outcome.capitalize(), lambda event: event.outcome == outcome


def _deadline(state: EventState) -> str | None:
    return timestamp(state.terms.deadline) if state.terms and state.terms.deadline else None


OUTCOMES = ("agreed", "ruled", "single", "pending", "halted", "void")

_EVENT: Column[EventEntry[Any]] = ("Event", lambda r: r.state.event)
_POLICY: Column[EventEntry[Any]] = ("Policy", lambda r: r.state.policy.name)
_ACTION: Column[EventEntry[Any]] = ("Action", lambda r: r.record.action)
_REASON: Column[EventEntry[Any]] = ("Why", lambda r: r.reason)
_OVERRULED: dict[str, Column[EventEntry[Any]]] = {
    "overruled": ("Verdict before", lambda r: r.verdict_before),
    "overruled_method": (None, lambda r: r.receipt and r.receipt.record.method),
}
_BY: Column[Any] = ("By", lambda r: r.entry.record.by)
_PLACE: dict[str, Column[Any]] = {
    "entry": ("Entry", lambda r: r.entry.index),
    "time": ("Time (UTC)", lambda r: timestamp(r.entry.time)),
}
_ATTEMPT: dict[str, Column[ActionEntry]] = {
    "event": _EVENT,
    "action": _ACTION,
    "by": _BY,
    "state": ("State", lambda r: r.attempt.state),
    **_PLACE,
}


def _relied_on(action: ActionEntry) -> int:
    return action.state.entries[action.record.receipt or action.record.recollection or ""].index


TABLES: dict[str, ReportTable[Any]] = {
    "ledger_keys": ReportTable[tuple[str, bool]](
        "Keys trusted",
        "Every key and origin under which the ledger has signed, the current one last. Each "
        "change is signed in the log, so trust in the one given carries to the others.",
        {
            "key": ("The ledger's key", lambda r: r[0]),
            "trusted": ("Given by the auditor", lambda r: r[1]),
        },
    ),
    "exceptions": ReportTable[AuditException](
        "Exceptions",
        "The rules allowed each of these, and each may have a good reason. Ask for it.",
        {
            "code": ("Code", lambda r: r.code),
            "event": ("Event", lambda r: r.event),
            "by": ("Ask", lambda r: r.by),
            "detail": ("What happened", lambda r: r.detail),
            "entries": ("Entries", lambda r: r.entries),
            "time": ("Time (UTC)", lambda r: timestamp(r.time)),
        },
        by_period=True,
    ),
    "actions": ReportTable[ActionEntry](
        "Actions",
        "Every authorisation, by event, with whose word it rested on at the time. The outcome is "
        "the actor's own report: unknown means that it ended, and nothing says how. Grants are "
        "counted from 1.",
        {
            "event": _EVENT,
            "action": _ACTION,
            "ref": (None, lambda r: r.record.ref),
            "by": ("Actor", lambda r: r.record.by),
            "outcome": ("Outcome", lambda r: r.outcome),
            "policy": (None, lambda r: r.state.policy.name),
            "policy_version": (None, lambda r: r.version.number),
            "grant": (None, lambda r: r.record.grant + 1 if r.rule.grants else None),
            "round": (None, lambda r: r.round),
            "owners": (None, lambda r: r.owners),
            "scope": (None, lambda r: r.record.scope),
            "verdict": (None, lambda r: r.verdict_before),
            "method": ("Decided by", lambda r: r.basis.method if r.basis else "own word"),
            "relied_on": (None, _relied_on),
            "witnesses": ("On the word of", lambda r: r.witnesses),
            "ruled_by": (None, lambda r: list(map(_signer, r.rulings))),
            "approved_by": ("Approved by", lambda r: list(map(_signer, r.attempt.approvals))),
            "closed_by": (None, lambda r: _signer(r.attempt.closure)),
            "released_by": (None, lambda r: _signer(r.attempt.release)),
            "reviewed_by": (None, lambda r: _signer(r.attempt.review)),
            "superseded": (None, lambda r: r.state.is_superseded(r.attempt)),
            "undone": (None, lambda r: r.attempt.undone),
            "entries": (None, lambda r: r.related),
            **_PLACE,
        },
        items.actions,
        by_period=True,
    ),
    "rulings": ReportTable[items.RulingEntry](
        "Rulings",
        "Each person's ruling, with the verdict before it and whose claims it went against. One "
        "does not stand if it was replaced, its key was revoked, too few people gave it, or the "
        "event was reopened.",
        {
            "event": _EVENT,
            "by": _BY,
            "round": (None, lambda r: r.round),
            "ruling": ("Ruling", lambda r: r.ruling),
            "accepted": (None, lambda r: _signer(r.accepted)),
            **_OVERRULED,
            "overruled_entry": ("At entry", lambda r: r.receipt and r.receipt.index),
            "against": ("Against", lambda r: r.against),
            "replaces": ("Overrules", lambda r: _signer(r.replaced)),
            "stands": ("Stands", lambda r: r.stands),
            **_PLACE,
        },
        lambda event: (items.RulingEntry(event, r.entry) for r in event.entries(Resolution)),
        by_period=True,
    ),
    "reopenings": ReportTable[EventEntry[Reopening]](
        "Reopenings",
        "Each time that the witnesses were asked again, which set earlier testimony and rulings "
        "aside. The opener needs a cause that the rules name. A resolver needs none.",
        {
            "event": _EVENT,
            "by": _BY,
            "round": ("New round", lambda r: r.round),
            "as_resolver": ("As resolver", lambda r: r.record.as_resolver),
            "new_question": ("New question", lambda r: r.record.question is not None),
            "policy_version": ("Policy's version", lambda r: r.in_round.version.number),
            **_OVERRULED,
            **_PLACE,
        },
        lambda event: event.entries(Reopening),
        by_period=True,
    ),
    "failures": ReportTable[EventEntry[Failure]](
        "Failures",
        "Each time that a witness or an oracle was asked and could not answer. It keeps its seat, "
        "and may still answer in that round.",
        {
            "event": _EVENT,
            "by": _BY,
            "role": ("As", lambda r: "oracle" if r.is_oracles() else "witness"),
            "round": ("Round", lambda r: r.round),
            "answered": ("Answered", lambda r: r.record.by in r.in_round.words),
            **_PLACE,
        },
        lambda event: event.entries(Failure),
        by_period=True,
    ),
    "refusals": ReportTable[EventEntry[Refusal]](
        "Refusals",
        "What the gate stopped. A call that is refused again for the same cause is listed once.",
        {
            "event": _EVENT,
            "action": _ACTION,
            "by": ("Actor", lambda r: r.record.actor),
            "cause": ("Cause", lambda r: r.record.cause),
            **_PLACE,
        },
        lambda event: event.entries(Refusal),
        by_period=True,
    ),
    "denials": ReportTable[items.DenialEntry](
        "Denials",
        "Each time that a person forbade an action on an event. One no longer stands if they "
        "withdrew or repeated it, a release lifted it, or its key was revoked.",
        {
            "event": _EVENT,
            "action": _ACTION,
            "by": _BY,
            "stands": ("Stands", lambda r: r.stands()),
            **_PLACE,
        },
        items.denials,
        by_period=True,
    ),
    "privilege_changes": ReportTable[items.PrivilegeChange](
        "Privilege changes",
        "Every change to who may do what. A key is rotated with the old key's consent, and "
        "replaced by an admin without it.",
        {
            "change": ("Change", lambda r: r.change),
            "principal": ("Principal", lambda r: r.principal and r.principal.name),
            "by": _BY,
            "detail": ("Detail", lambda r: r.detail),
            "roles": ("Roles after", lambda r: r.principal.roles if r.principal else ()),
            "human": ("Person", lambda r: r.principal and r.principal.human),
            **_PLACE,
        },
        in_log=items.privilege_changes,
        by_period=True,
    ),
    "verdicts_over_time": ReportTable[AuditedEvent](
        "Verdicts over time",
        "Events by when they were opened (UTC) and how they stand now. Agreed: by vote, oracle or "
        "verifier. Ruled and void: by a person. Single: on one witness's word. Ever halted: "
        "escalated at some time, settled since or not. An event stays pending until its deadline "
        "is on record, which on a ledger that no one uses can be long after it has passed.",
        {
            "day": ("Opened", lambda r: timestamp(r.state.manifest.time)[:10]),
            "events": ("Events", lambda _: 1),
            **{outcome: _outcome_column(outcome) for outcome in OUTCOMES},
            "ever_halted": ("Ever halted", lambda r: r.ever_halted()),
        },
        lambda event: [event],
        totals_by=("day",),
    ),
    "witnesses": ReportTable[items.WitnessPart](
        "Dissent per witness",
        "In events, by the last round of each. Compared: the witness gave a claim, and a claim "
        "stands. Dissented: of those, it differed from what stands or signed two claims. Dissent "
        "shows disagreement, not error.",
        {
            "witness": ("Witness", lambda r: r.name),
            "events": ("Named", lambda _: 1),
            "compared": ("Compared", lambda r: r.compared),
            "dissented": ("Dissented", lambda r: r.dissented),
            "silent": ("Silent", lambda r: r.name in r.event.silent),
            "failed": ("Failed", lambda r: r.name in r.event.state.failed()),
            "abstained": ("Abstained", lambda r: r.abstained),
            "late": ("Late", lambda r: bool(r.late)),
            "equivocated": ("Two claims", lambda r: r.held.equivocated),
        },
        lambda event: (items.WitnessPart(event, name) for name in event.decision.inputs.witnesses),
        totals_by=("witness",),
        sorts_totals=True,
    ),
    "open_escalations": ReportTable[EventEntry[Record]](
        "Open escalations",
        "Events that wait for a person: each is halted, or held up by a failed oracle or an "
        "unfinished ruling. Erased events are left out, since no one can rule on them.",
        {"event": _EVENT, "policy": _POLICY, "reason": _REASON, **_PLACE},
        items.escalation,
    ),
    "open_requests": ReportTable[items.RequestEntry](
        "Open requests",
        "Requests for approval that had not run at the checkpoint: each waits, was denied, or is "
        "approved and unused. Approvals that had lapsed by the last entry are left out.",
        {
            "event": _EVENT,
            "action": _ACTION,
            "by": ("Actor", lambda r: r.record.by),
            "needed": ("Needs", lambda r: r.grant.approvals),
            "approved_by": ("Approved by", lambda r: list(map(_signer, r.approvals))),
            "denied_by": ("Denied by", lambda r: list(map(_signer, r.denials))),
            "superseded": ("Verdict changed", lambda r: not r.is_current),
            **_PLACE,
        },
        items.open_requests,
    ),
    "pending_events": ReportTable[EventEntry[Record]](
        "Pending events",
        "Those with no verdict at the checkpoint, with the entry that opened each.",
        {
            "event": _EVENT,
            "policy": _POLICY,
            "reason": _REASON,
            "awaits": ("Awaits", lambda r: r.event.silent),
            "deadline": ("Deadline (UTC)", lambda r: _deadline(r.state)),
            **_PLACE,
        },
        items.pending,
    ),
    "open_conflicts": ReportTable[LoggedEntry[Link]](
        "Open memory conflicts",
        "Pairs of shared memories that a detector found to contradict, and no one has settled.",
        {
            "room": ("Room", lambda r: r.entry.record.room),
            "conflict": ("Conflict", lambda r: r.entry.record.pair),
            **_PLACE,
        },
        in_log=items.open_conflicts,
    ),
    "actions_in_doubt": ReportTable[ActionEntry](
        "Actions in doubt",
        "Each failed or has no outcome on record, and no one has released or closed it. Any that "
        "was still running at the checkpoint would be among them.",
        _ATTEMPT,
        lambda event: items.actions(event, only=event.state.needs_person),
    ),
    "actions_superseded": ReportTable[ActionEntry](
        "Actions on superseded verdicts",
        "The verdict that each relied on was later replaced.",
        {**_ATTEMPT, "relied_on": ("Relied on entry", _relied_on)},
        lambda event: (r for r in items.actions(event, event.state.is_superseded) if r.basis),
    ),
    "revocations": ReportTable[LoggedEntry[Revocation]](
        "Revoked keys",
        "Where a key was compromised, its testimony, findings, rulings, approvals and releases "
        "from that entry on no longer count. Its manifests, reopenings, enrolments, policies, "
        "erasures, closures and actions stand.",
        {
            "principal": ("Principal", lambda r: r.entry.record.name),
            "by": _BY,
            **_PLACE,
            "since": ("Compromised since entry", lambda r: r.entry.record.since),
            "key": ("Only the key", lambda r: r.entry.record.key and key_id(r.entry.record.key)),
        },
        in_log=items.revocations,
    ),
    "erasures": ReportTable[LoggedEntry[Record]](
        "Erasures",
        "That content is gone. Its verdicts were recomputed from digests.",
        {"subject": ("Of", lambda r: r.entry.record.erases()), "by": _BY, **_PLACE},
        in_log=items.erasures,
    ),
    "imports": ReportTable[tuple[EventState, list[int]]](
        "Imported records",
        "The importer held the keys, so the agents did not sign these themselves. They are "
        "counted in the tables above.",
        {
            "by": ("Opened by", lambda r: r[0].manifest.record.by),
            "policy": ("Policy", lambda r: r[0].policy.name),
            "events": ("Events", lambda _: 1),
            "records": ("Records", lambda r: len(r[1])),
            "first_entry": ("First entry", lambda r: r[1][0]),
            "last_entry": ("Last entry", lambda r: r[1][-1]),
        },
        items.imported,
        totals_by=("by", "policy"),
        combine={"first_entry": min, "last_entry": max},
    ),
}
