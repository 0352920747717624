"""The minimum ages and legal holds that stand, and which events they keep from erasure."""

from typing import cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.durations import in_words
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry, narrowed
from cowitness.consensus.records.kinds import RetentionKind
from cowitness.consensus.records.retention import Retention, RetentionLift
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Documents, Subjects, SubjectState
from cowitness.consensus.verdict.state import VerdictState


class RetentionState(SubjectState):
    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.standing: dict[str, Entry[Retention]] = {}

    def check(self, entry: Entry[Record], subjects: Subjects, documents: Documents) -> None:
        record = cast(RetentionKind, entry.record)
        subjects.registry.require(record.by, "admin")
        if isinstance(record, RetentionLift):
            if record.retention not in self.standing:
                raise NotFound("unknown-retention", "No such retention stands.")
        elif len(self.standing) >= limits.RETENTIONS:
            raise InvalidInput("too-many", f"{limits.RETENTIONS} retentions may stand.")

    def check_erasure(self, state: VerdictState, time: int) -> None:
        """Raises `legal-hold` or `too-young` if the event must be kept at that time."""
        manifest, age = state.manifest.record, time - last_word(state)
        for entry in self.standing.values():
            rule = entry.record
            labelled = all(fold(manifest.label(k) or "") == fold(v) for k, v in rule.labels.items())
            if rule.event not in (None, state.event) or not labelled:
                continue
            hint = f"Entry {entry.index} says so. See: cowitness retention list"
            if rule.min_age is None:
                raise Refused("legal-hold", f"{quoted(state.event)} is under a legal hold.", hint)
            if age < rule.min_age:
                raise Refused(
                    "too-young",
                    f"{quoted(state.event)} was last signed on {in_words(max(age, 0))} ago, "
                    f"and must be kept for {in_words(rule.min_age)}.",
                    hint,
                )

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        record = cast(RetentionKind, entry.record)
        if isinstance(record, Retention):
            self.standing[entry.id] = narrowed(entry, record)
        else:
            del self.standing[record.retention]

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        shown = reader.holds("admin") or reader.holds("auditor")
        return list(self.entries.values()) if shown else []


def last_word(state: VerdictState) -> int:
    """The time from which an event's age runs: that of a principal's last statement on it."""
    return max(each.time for each in state.entries.values() if each.record.by != LEDGER)
