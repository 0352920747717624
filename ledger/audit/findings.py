"""The report of an audit that passed: what was checked, and what was not."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import ConsensusVerdict, Method
from cowitness.ledger.results.explain import Step
from cowitness.ledger.results.views import View, moment

Scope = Literal["database", "server", "export", "proof"]


@dataclass(frozen=True, kw_only=True)
class ProvenEvent(View):
    """The last verdict in a proof. `claim` is None without a verdict or without its content."""

    event: str
    policy: str
    witnesses: list[str]
    verdict: ConsensusVerdict
    method: Method | None
    claim: dict[str, Any] | None
    claim_digest: str | None
    dissenters: list[str]
    receipt: int | None
    """The index of the receipt that gives the verdict."""
    story: list[Step] = field(default_factory=list)
    """As `explain` tells it."""
    round: int = 1
    policy_version: int = 1
    """The one that decides that round."""
    failed: list[str] = field(default_factory=list)
    """The witnesses and oracles who failed in that round, and gave no answer."""


@dataclass(frozen=True, kw_only=True)
class AuditException(View):
    """What the rules allowed, and an auditor must still ask about. It is not raised.

    `by` is whom to ask, `entries` are the indexes that show it, and `time` is that of the last.
    """

    code: str
    event: str
    by: str
    detail: str
    entries: list[int]
    time: datetime


def exception(
    code: str, event: str, by: str, detail: str, shown: Sequence[Entry[Record]], *more: int
) -> AuditException:
    """One that these entries show, with any `more` of which only the index is at hand."""
    return AuditException(
        code=code,
        event=event,
        by=by,
        detail=detail,
        entries=sorted({*more, *(each.index for each in shown)}),
        time=moment(max(each.time for each in shown)),
    )


@dataclass(frozen=True, kw_only=True)
class AuditReport(View):
    """An audit passed. Read `not_checked` before you rely on that.

    Keep `checkpoint`: the next audit's `since` then fails for any history that departs from this.
    """

    scope: Scope
    origin: str
    size: int
    checkpoint: str
    key: str
    """The ledger's current key."""
    trusted_key: str | None
    """The one among the ledger's keys that the auditor trusts. None if they named none."""
    cosigned: int | None
    """How many entries a quorum vouches for. None if the auditor asked for no quorum."""
    resumed_at: int
    """The entries before this one were not read again."""
    kinds: dict[str, int]
    verdicts: dict[str, int]
    """Events, by their standing verdict."""
    imported: int
    erasures: int
    successors: int
    redacted: bool
    withheld: int
    """Entries whose content was neither shown nor erased."""
    checked: list[str]
    not_checked: list[str]
    notes: list[str]
    event: ProvenEvent | None = None
    """What a proof is about."""
    rules: int = 1
    """The latest rulebook that the ledger admits."""
    on_trust: int = 0
    """Entries that rest on values which were withheld or erased, and so on the ledger's word."""
    exception_count: int | None = None
    """In the period, if one was given. None if they were not looked for."""
    exceptions: list[AuditException] = field(default_factory=list)
    """The first 100. A report's file lists all."""
