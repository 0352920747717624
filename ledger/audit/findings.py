"""An audit's options and its result: the only part of the audit that is loaded with `Ledger`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict

from cowitness.common.errors import VerificationFailed
from cowitness.common.places import Location
from cowitness.common.text import counted
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import ConsensusVerdict, Method
from cowitness.ledger.reading.trust import Given
from cowitness.ledger.results.explain import Step
from cowitness.ledger.results.search import Time
from cowitness.ledger.results.views import Receipt, View, moment

Scope = Literal["database", "server", "export", "proof"]
Since = Iterable[Given | Receipt] | Given | Receipt
Times = tuple[Time | None, Time | None]
Progress = Callable[[int, int], None]
"""Called with the entries done, and the entries in all."""


class AuditOptions(TypedDict, total=False):
    """What an audit of a ledger or of an export can be given.

    Attributes:
        trust: The ledger's key or a tlog-policy, as text or a file. Default: $COWITNESS_TRUST
        since: A checkpoint, a JSON receipt or a JSON report from earlier, as text or a file.
        state: Keep what was checked in this folder, and next time check only what is new.
        report: Write the result, pass or fail, to this .html, .json or .csv file.
        period: A start and an end, either of them None, for the exceptions and the report.
        exceptions: Whether to look for them. By default yes, unless it resumes and has no report.
    """

    trust: Given | None
    since: Since | None
    state: Location | None
    report: Iterable[Location] | Location | None
    period: Times | None
    exceptions: bool | None
    progress: Progress | None


def each_of(since: Since | None) -> list[Given | Receipt]:
    """Returns one checkpoint or several as a list."""
    return [since] if isinstance(since, str | bytes | os.PathLike | Receipt) else list(since or ())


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
    """Something that the rules allowed, but an auditor should ask about. It is not a Python error.

    `by` is whom to ask, `entries` are the indexes that show it, and `time` is that of the last.
    """

    code: str
    event: str
    by: str
    detail: str
    entries: list[int]
    time: datetime


Found = Iterator[AuditException]


def exception(
    code: str, event: str, by: str, detail: str, shown: Sequence[Entry[Record]], *more: int
) -> AuditException:
    """Returns an exception that these entries show, along with those at the indexes `more`."""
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
    set_aside: int = 0
    """Entries that got in against the rules, as a later record admits. The `notes` name them."""
    exception_count: int | None = None
    """In the period, if one was given. None if they were not looked for."""
    exceptions: list[AuditException] = field(default_factory=list)
    """The first 100. A report's file lists all."""

    @property
    def caveats(self) -> list[str]:
        """What no reader of a pass may overlook, each as a clause."""
        found = []
        if self.exception_count:
            found.append(to_review(self.exception_count))
        if self.successors:
            found.append("the ledger admits that it lost entries")
        if self.set_aside:
            found.append("the ledger admits that it broke its rules (see the notes)")
        if self.trusted_key is None:
            found.append("whose ledger this is was not checked")
        return found

    @property
    def headline(self) -> str:
        """The conclusion in one sentence, with its `caveats`."""
        return self.conclusion("")

    def conclusion(self, where: str) -> str:
        """Internal. Returns the headline, with words that say `where` no fault was found."""
        but = f", but {' and '.join(self.caveats)}" if self.caveats else ""
        return f"No fault found{where}{but}."


def damaged_database(message: str) -> VerificationFailed:
    hint = "Keep a copy of it, check the disk, and restore a backup."
    return VerificationFailed("damaged-database", message, hint)


def to_review(exceptions: int) -> str:
    return counted(exceptions, "exception needs", "exceptions need") + " review"
