"""An audit's conclusions in words. A line is written where, and only if, its check was made."""

from dataclasses import dataclass, field
from datetime import timedelta

from cowitness.common.errors import VerificationFailed
from cowitness.common.text import counted
from cowitness.consensus.registry import Registry
from cowitness.ledger.audit.expectations import Period
from cowitness.ledger.audit.findings import AuditException, AuditReport, ProvenEvent, Scope
from cowitness.ledger.audit.history import successors, trusted_key
from cowitness.ledger.audit.replay.checks import Tally
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.trust import Trust

MOST_EXCEPTIONS = 100


def entries(number: int) -> str:
    return counted(number, "entry", "entries")


def to_review(exceptions: int) -> str:
    return counted(exceptions, "exception needs", "exceptions need") + " review"


@dataclass(slots=True)
class Conclusions:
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
    _period: Period | None = None
    _exceptions: list[AuditException] = field(default_factory=list)
    _inside: int = 0
    _outside: int = 0

    def check_trust(self, trust: Trust | None) -> None:
        if trust is None:
            self.not_checked.append(
                "Whose ledger this is: the key came from the ledger itself. "
                "Give the key that you got from its operator with --trust."
            )
            return
        key = trusted_key(self.registry, trust)
        self._trusted_key = str(key)
        since = len(self.registry.ledger_keys) - 1 - self.registry.ledger_keys.index(key)
        chain = f"leads to the current one by {counted(since, 'recorded change')}"
        self.checked.append(
            f"The key that you trust {chain if since else 'signed the checkpoint'}."
        )

    def cosigned(self, size: int | None, names: list[str], uncovered: int) -> None:
        self._cosigned = size
        if size is None:
            self.not_checked.append(
                "That others are shown this same history: that takes cosigners, named in --trust."
            )
            return
        self.checked.append(f"A quorum ({', '.join(names)}) cosigned the first {entries(size)}.")
        if uncovered:
            self.not_checked.append(
                f"The last {entries(uncovered)}: not yet cosigned by a quorum, and vouched for "
                "by the ledger's key alone."
            )

    def content(self, checked: int, withheld: int) -> None:
        if checked:
            self.checked.append(f"The content of {entries(checked)}, against its signed digests.")
        if self.redacted or withheld:
            why = f"this {self.scope} is redacted" if self.redacted else "it was withheld earlier"
            self.not_checked.append(
                f"The content of {entries(withheld)}: {why}. "
                "Whether the ledger still holds it is unknown."
            )

    def dated_ahead(self, first: int, last: int, by: timedelta) -> None:
        which = f"Entry {last} is" if first == last else f"Entries {first} to {last} are"
        self.notes.append(
            f"{which} dated in the future, up to {by} after this machine's clock. One of the "
            "clocks was wrong, so deadlines may have passed early or not at all."
        )

    def look_for_exceptions(self, period: Period) -> None:
        self._period = period
        self.checked.append(
            f"Exceptions to separation of duties and to review, {period or 'in the whole log'}."
        )

    def exception(self, found: AuditException) -> bool:
        """Counts it, and returns whether it is in the period."""
        inside = not self._period or found.time in self._period
        self._inside, self._outside = self._inside + inside, self._outside + (not inside)
        if inside and len(self._exceptions) < MOST_EXCEPTIONS:
            self._exceptions.append(found)
        return inside

    def require_content(self, required: bool, withheld: int) -> None:
        if required and (self.redacted or withheld):
            what = f"This {self.scope}" if self.redacted else "An export behind the saved state"
            raise VerificationFailed(
                "redacted",
                f"{what} is redacted: the content of {entries(withheld)} is withheld.",
                hint="Ask for one that is made without --redact.",
            )

    def report(self, tally: Tally, event: ProvenEvent | None = None) -> AuditReport:
        head = Checkpoint.peek(self.checkpoint)
        if tally.on_trust:
            self.not_checked.append(
                f"{entries(tally.on_trust)} taken on the ledger's word, since the content is "
                "withheld or erased: which values are near, and that conditions and arguments held."
            )
        if self._period is None and self.resumed_at:
            self.not_checked.append("Exceptions: ask with --report or --fail-on-exception.")
        if self._outside:
            self.notes.append(f"Outside the period, {to_review(self._outside)}.")
        return AuditReport(
            scope=self.scope,
            origin=head.origin,
            size=head.size,
            checkpoint=self.checkpoint.decode(),
            key=str(self.registry.ledger_keys[-1]),
            trusted_key=self._trusted_key,
            cosigned=self._cosigned,
            resumed_at=self.resumed_at,
            kinds=dict(sorted(tally.kinds.items())),
            verdicts=dict(sorted((+tally.verdicts).items())),
            imported=tally.imported,
            erasures=tally.erasures,
            successors=len(successors(self.registry)),
            redacted=self.redacted,
            withheld=tally.withheld,
            checked=self.checked,
            not_checked=self.not_checked,
            notes=[*self.notes, *self._notes(tally)],
            event=event,
            rules=self.registry.rulebook,
            on_trust=tally.on_trust,
            exception_count=None if self._period is None else self._inside,
            exceptions=self._exceptions,
        )

    def _notes(self, tally: Tally) -> list[str]:
        notes = []
        if tally.imported:
            notes.append(
                f"{counted(tally.imported, 'record')} imported: signed by the importer, "
                "who held the keys, not by the agents themselves."
            )
        if tally.erasures:
            notes.append(
                f"{counted(tally.erasures, 'erasure')} on record: that content is gone, "
                "and its verdicts were recomputed from digests."
            )
        notes += [
            f"A successor at entry {entry.index} admits that the ledger lost entries, after it had "
            f"signed at least {entries(entry.record.lost_size)} as "
            f"{entry.record.lost_origin or entry.record.origin}. "
            "Actions in the lost tail may have run."
            for entry in successors(self.registry)
        ]
        return notes
