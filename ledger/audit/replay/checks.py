"""The checks that the audit of a whole log and that of one event's proof have in common."""

from array import array
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from typing import cast

from cowitness.common.errors import CowitnessError, Refused, Unavailable, VerificationFailed
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import event_state
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import ConsensusVerdict, Manifest, Testimony, VerdictReceipt
from cowitness.consensus.subjects import Documents, Subjects
from cowitness.ledger.audit.replay.source import SMALL_BYTES, Blobs, ContentRef, size_of
from cowitness.ledger.reading.stored import open_checkpoint

_ERASED, _ABSENT, _INCOMPLETE, _PRESENT = range(4)
_PENDING = str(ConsensusVerdict.PENDING)


@dataclass
class LogCounts:
    """Counts what a log holds. An auditor's saved state keeps these fields, by name."""

    kinds: Counter[str] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    imported: int = 0
    erasures: int = 0
    withheld: int = 0
    on_trust: int = 0

    def count(self, subjects: Subjects, record: Record) -> None:
        self.kinds[record.kind] += 1
        if isinstance(record, VerdictReceipt):
            replaced = _PENDING
            if record.supersedes is not None:
                earlier = event_state(subjects, record.event).entries[record.supersedes]
                replaced = str(cast(VerdictReceipt, earlier.record).verdict)
            self.verdicts[replaced] -= 1
            self.verdicts[str(record.verdict)] += 1
        elif isinstance(record, Manifest):
            self.verdicts[_PENDING] += 1
        elif is_persons_erasure(record):
            self.erasures += 1
        if record.__dict__.get("imported"):
            self.imported += 1


def is_persons_erasure(record: Record) -> bool:
    """The ledger's own erasures, of a memory's conflicts, only follow from a person's."""
    return bool(record.erases()) and record.by != LEDGER


class EntryChecker:
    """Checks entries in the log's order against the `rules` and their content, and counts them.

    Whether content may be absent is known only at the end of the log, since an erasure may follow.
    Until then this keeps nine bytes for each entry that names any.
    """

    def __init__(self, subjects: Subjects, documents: Documents, counts: LogCounts) -> None:
        self.rules = rulebook.LogReplay(subjects, documents)
        self._subjects, self._counts = subjects, counts
        self._indexes, self._presence = array("q"), bytearray()
        self._waiting: list[tuple[ContentRef, Record, Blobs]] = []

    def accept(self, entry: Entry[Record], ref: ContentRef | None, blobs: Blobs) -> None:
        """Checks the content of an entry that the `rules` have admitted, and counts the entry.

        The caller must end with `check_waiting`.
        """
        if ref:
            record, presence = entry.record, _PRESENT
            if len(blobs) < len({ref.salt, *ref.digests}):
                presence = _INCOMPLETE if blobs else _ABSENT
            elif isinstance(record, Testimony | Manifest) and size_of(blobs) <= SMALL_BYTES:
                self._waiting.append((ref, record, blobs))  # no later entry bears on their check
            else:
                rulebook.check_content(self._subjects, record, blobs)
            self._indexes.append(entry.index)
            self._presence.append(presence)
        if erased := entry.record.erases():
            self._check_erased(erased, entry.index)
        self._counts.count(self._subjects, entry.record)

    def finish(self, end: int, note: bytes, size: int, root: bytes, *, redacted: bool) -> int:
        """Checks that no record is due at index `end`, that `note` signs the tree of this `size`
        and `root`, and that no content is missing. Returns how many entries' content was checked.
        """
        try:
            self.check_waiting()
            self.rules.finish()
        except CowitnessError as error:
            raise blame(end, error) from None
        if open_checkpoint(note, self._subjects.registry, size).root != root:
            message = "The entries up to it are not those that the ledger signed in its checkpoint."
            raise rulebook.failure(size - 1, Refused("bad-root", message))
        for index, presence in zip(self._indexes, self._presence, strict=True):
            if presence == _INCOMPLETE or (presence == _ABSENT and not redacted):
                message = "Its content is missing, with no erasure on record."
                raise rulebook.failure(index, Refused("missing-content", message))
        self._counts.withheld += self._presence.count(_ABSENT)
        self._counts.on_trust += self.rules.on_trust
        return self._presence.count(_PRESENT)

    def check_waiting(self) -> None:
        """Checks the content that `accept` set aside, and repeated testimony only once.

        If each entry's is checked at once, an audit takes about 1.05 times as long.
        """
        sound: dict[tuple[str, ...], object] = {}
        for ref, record, blobs in self._waiting:
            # Another manifest means another round, which may have another form.
            said = isinstance(record, Testimony) and (
                record.manifest,
                record.fields,
                record.evidence,
            )
            if sound.get(ref.digests) != (brought := (ref.subject, said, blobs)):
                try:
                    rulebook.check_content(self._subjects, record, blobs)
                except CowitnessError as error:
                    raise blame(ref.index, error) from None
                sound[ref.digests] = brought
        self._waiting.clear()

    def _check_erased(self, subject: str, at: int) -> None:
        for entry in self._subjects.get(subject).entries.values():
            place = bisect_left(self._indexes, entry.index)
            named_content = entry.index in self._indexes[place : place + 1]
            if named_content and entry.record.content_subject() == subject:
                if self._presence[place] in (_PRESENT, _INCOMPLETE):
                    cause = Refused("not-erased", f"Entry {at} erased its content, yet it is here.")
                    raise rulebook.failure(entry.index, cause)
                self._presence[place] = _ERASED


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
    """Turns an error into a fault at that entry, unless it names one or is the auditor's own."""
    named = isinstance(error, VerificationFailed) and error.index is not None
    return error if named or isinstance(error, Unavailable) else rulebook.failure(index, error)
