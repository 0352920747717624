"""The checks on each entry that a whole log and a proof of one event have in common."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import cast

from cowitness.common.errors import CowitnessError, Refused, Unavailable, VerificationFailed
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import event_state
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import (
    ConsensusVerdict,
    Manifest,
    Testimony,
    VerdictReceipt,
)
from cowitness.consensus.subjects import Subjects
from cowitness.ledger.audit.replay.source import SMALL_BYTES, Blobs, Need, size_of

_ERASED, _ABSENT, _INCOMPLETE, _PRESENT = range(4)
_PENDING = str(ConsensusVerdict.PENDING)
_MAY_WAIT = (Testimony, Manifest)


@dataclass(slots=True)
class Tally:
    """What a log holds. It is saved with an auditor's state, and counts on from there."""

    kinds: Counter[str] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    imported: int = 0
    erasures: int = 0
    withheld: int = 0
    on_trust: int = 0

    def count(self, subjects: Subjects, records: Iterable[Record]) -> None:
        """Once their entries are in their subjects."""
        for record in records:
            self.kinds[record.kind] += 1
            if isinstance(record, VerdictReceipt):
                self.verdicts[_replaced(subjects, record)] -= 1
                self.verdicts[str(record.verdict)] += 1
            elif isinstance(record, Manifest):
                self.verdicts[_PENDING] += 1
            # The ledger's own erasures, of a memory's conflicts, only follow from a person's.
            elif record.erases() and record.by != LEDGER:
                self.erasures += 1
            if record.__dict__.get("imported"):
                self.imported += 1


def _replaced(subjects: Subjects, receipt: VerdictReceipt) -> str:
    if receipt.supersedes is None:
        return _PENDING
    earlier = event_state(subjects, receipt.event).entries[receipt.supersedes]
    return str(cast(VerdictReceipt, earlier.record).verdict)


class ContentCheck:
    """Whether content may be absent, or present, is known only when the log has ended.

    Until then this keeps nine bytes for each entry that names any.
    """

    def __init__(self, subjects: Subjects) -> None:
        self._subjects = subjects
        self._indexes, self._states = array("q"), bytearray()
        self._waiting: list[tuple[Need, Testimony | Manifest, Blobs]] = []

    def meet(self, record: Record, need: Need, blobs: Blobs) -> None:
        """Where no later entry bears on the check, and little is held for it, it waits."""
        state = _PRESENT
        if not blobs:
            state = _ABSENT
        elif len(blobs) < len({need.salt, *need.digests}):
            state = _INCOMPLETE
        elif isinstance(record, _MAY_WAIT) and size_of(blobs) <= SMALL_BYTES:
            self._waiting.append((need, record, blobs))
        else:
            rulebook.check_content(self._subjects, record, blobs)
        self._indexes.append(need.index)
        self._states.append(state)

    def catch_up(self) -> None:
        """Makes the checks that wait. In a run they take a third less time than among the rules.

        Witnesses who agree often bring the very same bytes, of which one check is enough.
        """
        sound: dict[tuple[str, ...], object] = {}
        for need, record, blobs in self._waiting:
            said = isinstance(record, Testimony) and (
                record.manifest,  # another round may have another form
                record.fields,
                record.evidence,
            )
            if sound.get(need.digests) != (brought := (need.subject, said, blobs)):
                try:
                    rulebook.check_content(self._subjects, record, blobs)
                except CowitnessError as error:
                    raise blame(need.index, error) from None
                sound[need.digests] = brought
        self._waiting.clear()

    def erase(self, subject: str, at: int) -> None:
        for entry in self._subjects.get(subject).entries.values():
            place = bisect_left(self._indexes, entry.index)
            if (
                entry.record.content_subject() != subject
                or entry.index not in self._indexes[place : place + 1]
            ):
                continue
            if self._states[place] in (_PRESENT, _INCOMPLETE):
                cause = Refused("not-erased", f"Entry {at} erased its content, yet it is here.")
                raise rulebook.failure(entry.index, cause)
            self._states[place] = _ERASED

    def finish(self, *, redacted: bool) -> tuple[int, int]:
        """How many entries' content was checked, and how many entries' was withheld."""
        self.catch_up()
        faults = [_INCOMPLETE] if redacted else [_INCOMPLETE, _ABSENT]
        places = [self._states.find(state) for state in faults]
        if max(places) >= 0:
            first = self._indexes[min(place for place in places if place >= 0)]
            cause = Refused("missing-content", "Its content is missing, with no erasure on record.")
            raise rulebook.failure(first, cause)
        return self._states.count(_PRESENT), self._states.count(_ABSENT)


def check_order(entry: Entry[Record], previous: bytes | None, earlier: int) -> None:
    """`previous` is the hash of the entry before, if it is at hand, and `earlier` the last time."""
    if previous is not None and entry.previous != previous:
        raise Refused(
            "broken-chain", "It does not follow from the entry before it: one of the two changed."
        )
    if entry.time < earlier:
        raise Refused("time-reversed", "Its time is before that of an earlier entry.")


def check_place(entry: Entry[Record], index: int) -> None:
    if entry.index != index:
        raise Refused("out-of-place", f"It says that it is entry {entry.index}.")


def blame(index: int, error: CowitnessError) -> CowitnessError:
    """A fault in the log names its entry. One in the auditor's own machine stays what it is."""
    named = isinstance(error, VerificationFailed) and error.index is not None
    return error if named or isinstance(error, Unavailable) else rulebook.failure(index, error)
