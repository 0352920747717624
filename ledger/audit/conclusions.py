"""Collects an audit's conclusions in words. A line is added only where its check is made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from cowitness.common.errors import VerificationFailed
from cowitness.common.text import counted
from cowitness.consensus.records.admin import SetAside
from cowitness.consensus.records.entries import holds
from cowitness.consensus.registry import Registry
from cowitness.ledger.audit.expectations import Period
from cowitness.ledger.audit.findings import (
    AuditException,
    AuditReport,
    ProvenEvent,
    Scope,
    to_review,
)
from cowitness.ledger.audit.history import successors
from cowitness.ledger.audit.replay.checks import LogCounts
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.trust import Trust

MOST_EXCEPTIONS = 100


def entries(number: int) -> str:
    return counted(number, "entry", "entries")


@dataclass(slots=True)
class Conclusions:
    """The lines of an `AuditReport`, as an audit of a log or of a proof goes along."""

    scope: Scope
    registry: Registry
    checkpoint: bytes
    redacted: bool
    resumed_at: int = 0
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _trusted_key: str | None = None
    _cosigned: int | None = None
    _exceptions: list[AuditException] = field(default_factory=list)
    _exception_count: int | None = None

    def check_trust(self, trust: Trust | None) -> None:
        """Any key that the ledger has had will do, since both keys sign a rotation."""
        if trust is None:
            self.not_checked.append(
                "Whose ledger this is: the key came from the ledger itself. "
                "Give the key that you got from its operator with --trust."
            )
            return
        newest_first = self.registry.ledger_keys[::-1]
        since = next((at for at, key in enumerate(newest_first) if key in trust.logs), None)
        if since is None:
            raise VerificationFailed(
                "unknown-key",
                f"The log is sound in itself, but no key that you trust ever signed for it. "
                f"Its key is {newest_first[0]}.",
                "Check that you hold this ledger's key, and that this is the ledger you meant.",
            )
        self._trusted_key = str(newest_first[since])
        chain = f"leads to the current one by {counted(since, 'recorded change')}"
        self.checked.append(
            f"The key that you trust {chain if since else 'signed the checkpoint'}."
        )

    def cosigned(self, size: int | None, names: list[str], uncovered: int) -> None:
        self._cosigned = size
        if size is None:
            self.not_checked.append(
                "That others are shown this same history. That takes cosigners, named in --trust."
            )
            return
        self.checked.append(f"A quorum ({', '.join(names)}) cosigned the first {entries(size)}.")
        if uncovered:
            self.not_checked.append(
                f"The last {entries(uncovered)}: not yet cosigned by a quorum, and vouched for "
                "by the ledger's key alone."
            )

    def content(self, checked: int, withheld: int, *, required: bool) -> None:
        """Says whose content was checked. If all is `required`, raises for any that is withheld."""
        if checked:
            self.checked.append(f"The content of {entries(checked)}, against its signed digests.")
        if self.redacted or withheld:
            if required:
                what = f"This {self.scope}" if self.redacted else "An export behind the saved state"
                message = f"{what} is redacted: the content of {entries(withheld)} is withheld."
                hint = "Ask for one that is made without --redact."
                raise VerificationFailed("redacted", message, hint)
            why = f"this {self.scope} is redacted" if self.redacted else "it was withheld earlier"
            self.not_checked.append(
                f"The content of {entries(withheld)}: {why}. "
                "Whether the ledger still holds it is unknown."
            )

    def exceptions(
        self, every: Iterable[AuditException], period: Period
    ) -> Iterator[AuditException]:
        """Counts the exceptions, and yields those in the period."""
        self.checked.append(
            f"Exceptions to separation of duties and to review, {period or 'in the whole log'}."
        )
        self._exception_count = outside = 0
        for found in every:
            if found.time not in period:
                outside += 1
                continue
            self._exception_count += 1
            if len(self._exceptions) < MOST_EXCEPTIONS:
                self._exceptions.append(found)
            yield found
        if outside:
            self.notes.append(f"Outside the period, {to_review(outside)}.")

    def report(self, counts: LogCounts, event: ProvenEvent | None = None) -> AuditReport:
        """Adds what is to be said of the log as a whole, and ends the audit."""
        head = Checkpoint.peek(self.checkpoint)
        if counts.on_trust:
            self.not_checked.append(
                f"{entries(counts.on_trust)} taken on the ledger's word, since the content is "
                "withheld or erased: which values are near, and that conditions and arguments held."
            )
        if self._exception_count is None and self.resumed_at:
            self.not_checked.append("Exceptions: ask with --report or --fail-on-exception.")
        if event is None:
            self.not_checked.append(
                "What went around the gate, which no log can show. `cowitness reconcile` compares "
                "the authorisations with another system's list of what ran."
            )
        if counts.imported:
            self.notes.append(
                f"{counted(counts.imported, 'record')} imported: signed by the importer, "
                "who held the keys, not by the agents themselves."
            )
        if counts.erasures:
            self.notes.append(
                f"{counted(counts.erasures, 'erasure')} on record: that content is gone, "
                "and its verdicts were recomputed from digests."
            )
        self.notes += [
            f"A successor at entry {entry.index} admits that the ledger lost entries, after it had "
            f"signed at least {entries(entry.record.lost_size)} as "
            f"{entry.record.lost_origin or entry.record.origin}. "
            "Actions in the lost tail may have run."
            for entry in successors(self.registry)
        ]
        self.notes[:0] = [
            f"At entry {entry.index}, {entry.record.by} set aside what the ledger had admitted "
            f"against its rules: entry {', '.join(map(str, entry.record.entries))}. "
            "No figure or table counts those, and their content was not checked."
            for entry in self.registry.common
            if holds(entry, SetAside)
        ]
        return AuditReport(
            scope=self.scope,
            origin=head.origin,
            size=head.size,
            checkpoint=self.checkpoint.decode(),
            key=str(self.registry.ledger_keys[-1]),
            trusted_key=self._trusted_key,
            cosigned=self._cosigned,
            resumed_at=self.resumed_at,
            kinds=dict(sorted(counts.kinds.items())),
            verdicts=dict(sorted((+counts.verdicts).items())),
            imported=counts.imported,
            erasures=counts.erasures,
            successors=len(successors(self.registry)),
            set_aside=len(self.registry.set_aside),
            redacted=self.redacted,
            withheld=counts.withheld,
            checked=self.checked,
            not_checked=self.not_checked,
            notes=self.notes,
            event=event,
            rules=self.registry.rulebook,
            on_trust=counts.on_trust,
            exception_count=self._exception_count,
            exceptions=self._exceptions,
        )
