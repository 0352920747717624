"""Reads and writes a ledger in a database. A server puts this same backend behind HTTP."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from threading import Lock
from typing import TYPE_CHECKING, Any, cast

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, Unavailable
from cowitness.consensus import rulebook, visibility
from cowitness.consensus.events.state import (
    BRIEFED,
    DUE,
    READABLE_LISTS,
    EventState,
    event_state,
)
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.memory.lists import may_list
from cowitness.consensus.records.base import LEDGER, REGISTRY, Record
from cowitness.consensus.records.content import too_large
from cowitness.consensus.records.entries import Entry, Statement
from cowitness.consensus.registry import Registry
from cowitness.consensus.rulebook import load_subject
from cowitness.consensus.subjects import RegistryState, SubjectState
from cowitness.ledger.backend import Ack, Changes, Reading, Rollback, Submission
from cowitness.ledger.local import searching
from cowitness.ledger.local.checkpoint_file import CheckpointFile
from cowitness.ledger.local.clock import clock_behind
from cowitness.ledger.local.growth import GrowthWatch
from cowitness.ledger.local.rollback import known_losses
from cowitness.ledger.reading.registry import VerifiedRegistry
from cowitness.ledger.reading.saved import SavedRegistry
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.results.briefs import StoredBrief
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.search import Search
from cowitness.signing.envelope import Envelope, Verified
from cowitness.signing.notes import VerifierKey
from cowitness.signing.signers.lookup import Signers
from cowitness.storage import merkle
from cowitness.storage.store import Store
from cowitness.storage.subject_index import require_complete, require_protected
from cowitness.storage.timestamps import Timestamp, Timestamps
from cowitness.storage.transaction import Transaction

if TYPE_CHECKING:
    from cowitness.ledger.local.writer import Observer, Writer

_PAGE = 256
_NO_HASH = bytes(32)
_TURN_SECONDS = 10


def now() -> int:
    """Microseconds since 1970: the one unit in which time is hashed, stored and compared."""
    return time.time_ns() // 1000


class LocalBackend:
    """The `Backend` on a database, and the operator's work that needs the database itself."""

    def __init__(self, store: Store, signers: Signers, clock: Callable[[], int] = now) -> None:
        self.store, self.signers, self._clock = store, signers, clock
        self._verified = VerifiedRegistry(SavedRegistry())
        self._overdue = searching.OverdueEvents()
        self.growth = GrowthWatch(store)
        self._naming, self._last_changes = Lock(), (0, Changes(0, None))
        self._skew, self._index_checked = 0, False
        self.observe: Observer = lambda *_: ()
        """Shared memory sets this, since it lies above the ledger."""
        # Without the index, searches are slower and just as right. An audit names any damage.
        with suppress(CowitnessError):
            searching.fill_index(store, lambda at, events: self._subjects(at).load(events))

    @cached_property
    def writer(self) -> "Writer":
        from cowitness.ledger.local.writer import Writer

        return Writer(
            self.store,
            self.signers,
            self._clock,
            lambda *new: self.observe(*new),
            self.growth.announce,
        )

    def head(self) -> tuple[Sequence[VerifierKey], bytes]:
        reading = self.read([], None)
        return reading.registry.ledger_keys, reading.checkpoint

    def submit(self, submissions: Iterable[Submission]) -> list[Ack]:
        self.store.put_to_use()
        acks = self.writer.submit(submissions)
        if any(ack.entry.record.erases() for ack in acks):
            self.store.scrub()
        return acks

    def submit_each(self, batches: Sequence[Sequence[Submission]]) -> list[list[Ack] | Exception]:
        """Each batch's outcome. No refusal tells of a subject that is hidden from its signer."""
        self.store.put_to_use()
        outcomes = self.writer.submit_each(batches)
        for place, acks in enumerate(outcomes):
            if isinstance(acks, list) and any(ack.entry.record.erases() for ack in acks):
                try:
                    self.store.scrub()
                except Unavailable as error:
                    outcomes[place] = error
        return outcomes

    def check_unsigned(
        self, envelope: Envelope, record: Record, blobs: Mapping[str, bytes]
    ) -> None:
        """Raises what the writer would if the envelope, which holds the record, were signed."""
        with self._reading() as stored:

            def document(state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
                wanted = [(state.subject, each) for each in (state.salt, *entry.record.documents())]
                found = stored.transaction.content([(s, digest) for s, digest in wanted if digest])
                return Contents({**blobs, **found}).document(state, entry)

            unsigned = Statement(Verified(envelope), record, envelope.digest())
            stored.registry.check_writable(record)
            rulebook.check(
                stored, Entry.place(unsigned, stored.size, stored.time, _NO_HASH), document
            )

    def now(self) -> int:
        """The ledger's clock, which on PostgreSQL is the database's, as of the last read."""
        return self._clock() + self._skew

    def times(self, transaction: Transaction) -> tuple[int, int]:
        """The time of the log's last entry, and then the ledger's clock."""
        size, _ = transaction.head()
        last = open_stored(transaction.entries(size - 1, size)[0]).time if size else 0
        return last, transaction.time(self._clock)

    def clock_behind(self) -> Refused | None:
        with self.store.reading() as transaction:
            return clock_behind(*self.times(transaction))

    def record_deadlines(self) -> None:
        """Writes every deadline and time-out that changes a verdict. Services call it on a timer.

        It leaves the log as it is in a backup, without the ledger's key, and after a rollback.
        """
        with self._reading() as stored:
            subjects = stored.overdue()
        if subjects and self._can_write(stored.registry):
            with suppress(Rollback):
                for start in range(0, len(subjects), _PAGE):
                    self.writer.sweep(subjects[start : start + _PAGE])

    def read(self, subjects: Sequence[str], reader: str | None) -> Reading:
        with self.store.reading() as transaction:
            return self._subjects(transaction).reading(subjects, reader)

    def listed(
        self,
        list_name: str,
        start: int,
        most: int,
        reader: str | None,
        search: Search | None = None,
    ) -> tuple[Reading, int | None]:
        """A page is filled with visible subjects, so its length and cursor reveal no others."""
        visibility.check_list(list_name)
        if search and list_name not in READABLE_LISTS:
            raise InvalidInput("bad-filter", "Only lists of events can be searched.")
        with self._reading() as stored:
            head, shown = stored.reading([], None), []
            if reader is None or may_list(list_name, stored.registry.active(reader), stored):
                find = searching.finder(stored.transaction, list_name, search, head, self._overdue)
                found = stored.listed(list_name, find, start, most + 1, reader)
                if search:
                    search.check(stored.registry)
                    events = cast(Iterator[EventState], found)
                    found = (e for e in events if search.matches(head.event(e, reader)))
                shown = list(islice(found, most + 1))
        states = {state.subject: state for state in shown[:most]}
        following = head.place(shown[most], list_name) if len(shown) > most else None
        return replace(head, states=states), following

    def shown(self, start: int, most: int, reader: str) -> tuple[list[Entry[Record]], int]:
        """Of the next `most` entries, those that the reader may see, and where they end."""
        with self._reading() as stored:
            stop = min(start + most, stored.size)
            entries = list(map(open_stored, stored.transaction.entries(start, stop)))
            subjects = {subject for entry in entries for subject in entry.record.subjects()}
            states = stored.reading(list(subjects), reader).states
        shown = [e for e in entries if any(e.id in states[s].entries for s in e.record.subjects())]
        return shown, max(start, stop)

    def content(
        self,
        wanted: Collection[tuple[str, str]],
        reader: str | None,
        most_bytes: int = 0,
        *,
        first: int | None = None,
    ) -> dict[str, bytes]:
        with self.store.reading() as transaction:
            if reader is not None:
                stored = self._subjects(transaction)
                stored.load(list({subject for subject, _ in wanted}))
                wanted = visibility.readable_content(wanted, stored.registry.active(reader), stored)
            if first:
                return transaction.content_starts(wanted, first)
            if most_bytes and len(wanted) > 1 and transaction.content_bytes(wanted) > most_bytes:
                raise too_large("The content asked for at one time", most_bytes)
            return transaction.content(wanted)

    def brief(self, event: str, verifier: str, *, recorded_only: bool = False) -> StoredBrief:
        """A verifier's brief. Unless `recorded_only`, it may be one that is due and not logged."""
        can_foresee = not recorded_only and self._can_write(self.read([], None).registry)
        with self._reading() as stored:
            if can_foresee:
                self._foresee_brief(event_state(stored, event), verifier, stored)
            state, brief, digests = visibility.brief_for(verifier, event, stored)
            content = stored.transaction.content([(state.subject, each) for each in digests])
        return StoredBrief(brief, sorted(state.briefs[brief.id]), dict(sorted(content.items())))

    def briefed(self, verifier: str, *, recorded_only: bool = False) -> list[str]:
        can_foresee = not recorded_only and self._can_write(self.read([], None).registry)
        with self._reading() as stored:
            stored.registry.require(verifier, "verifier")
            subjects = {subject for _, subject in stored.transaction.listed(BRIEFED)}
            subjects.update(stored.overdue() if can_foresee else ())
            states = cast(list[EventState], stored.load(list(subjects)))
        found = []
        for state in sorted(states, key=lambda each: each.manifest.index):
            size = self._foresee_brief(state, verifier, stored) if can_foresee else stored.size
            if state.awaits_finding(verifier, stored.registry, size):
                found.append(state.event)
        return found

    def entries(self, start: int, stop: int, reader: str | None) -> list[bytes]:
        with self.store.reading() as transaction:
            if reader is not None:
                visibility.check_reads_log(reader, self._subjects(transaction).registry)
            _check_within(transaction, start, stop)
            return transaction.entries(start, stop)

    def prove_inclusion(self, index: int, size: int, reader: str | None) -> list[bytes]:
        """Hashes give nothing away, so any reader may ask."""
        with self.store.reading() as transaction:
            _check_within(transaction, index, index + 1, size)
            return merkle.inclusion_proof(index, size, transaction.hashes)

    def prove_consistency(self, old: int, new: int) -> list[bytes]:
        with self.store.reading() as transaction:
            _check_within(transaction, old, new)
            return merkle.consistency_proof(old, new, transaction.hashes) if old else []

    def cosigned(self) -> list[bytes]:
        with self.store.reading() as transaction:
            return transaction.cosigned()

    def timestamps(self, start: int) -> tuple[list[Timestamp], int | None]:
        with self.store.reading() as transaction:
            return Timestamps(transaction).page(start)

    def rollback(self) -> Rollback | None:
        return next(iter(self.losses().values()), None)

    def losses(self) -> dict[bytes, Rollback]:
        """By checkpoint, the losses that are not mended. It takes no lock, and records none."""
        kept = CheckpointFile(self.signers.keyring.folder)
        with self._reading() as stored:
            return known_losses(stored.transaction, stored.registry, kept)

    def check_index(self) -> None:
        """Raises `bad-index` if entries may be hidden from the rules. It looks until it passes."""
        if self._index_checked:
            return
        is_backup = self.store.is_backup()  # one of an earlier release has no triggers yet
        with self.store.reading(snapshot=True) as transaction:
            stored = self._subjects(transaction)
            require_complete(transaction, stored.size, stored.registry.set_aside)
            if not is_backup:
                require_protected(transaction)
        self._index_checked = True

    def own_keys(self, origin: str) -> list[VerifierKey]:
        """The keys whose checkpoints under `origin` are this ledger's, lost entries or not."""
        known = self.read([], None).registry.ledger_keys
        keys = {each.key for each in known}
        # A lost rotation leaves its key in the keyring, but so does any ledger that shares it.
        if any(each.name == origin for each in known):
            with suppress(CowitnessError):  # such as a passphrase that this process lacks
                keys.update(key.public for key in self.signers.all(LEDGER))
        return [VerifierKey(origin, key) for key in keys]

    def wait(self, size: int, timeout: float) -> None:
        self.growth.wait(size, timeout)

    def changes(self, after: int, timeout: float, reader: str | None = None) -> Changes:
        """It names every event, since whoever can open the database can read them all."""
        size = self.growth.wait(after, timeout)
        if size == after:
            return Changes(size, frozenset())
        if not 0 < size - after <= _PAGE:
            return Changes(size, None)
        with self._naming:  # one write wakes every waiter, and most ask for the same entries
            start, found = self._last_changes
            if (start, found.size) != (after, size):
                with self.store.reading() as transaction:
                    entries = transaction.entries(after, size)
                found = Changes.of(size, list(map(open_stored, entries)))
                self._last_changes = (after, found)
        return found

    def forget(self) -> None:
        """Drops every state that was read through the indexes, once those have been remade."""
        with self._verified.lock:
            self._verified.clear()
        vars(self).pop("writer", None)

    def close(self) -> None:
        self.store.close()

    def _can_write(self, registry: Registry) -> bool:
        return (
            registry.rulebook == LATEST_RULEBOOK
            and not self.store.is_backup()
            and self.signers.has(LEDGER, registry.ledger_keys[-1].key)
        )

    def _foresee_brief(self, state: EventState, verifier: str, stored: "_StoredSubjects") -> int:
        """Adds to this reader's copy of an event any brief that its overdue deadline brings.

        A statement's id depends only on what it says, so the brief has the same id when the next
        write records it, and a finding can answer it. Returns the size of a log that ends so.
        """
        registry, size, time = stored.registry, stored.size, stored.time
        if not (
            state.deadline is None
            and state.is_past_deadline(time)
            and state.may_verify(verifier, registry)
            and state.decision_at(time, registry, size).needs_verifier
        ):
            return size
        key = self.signers.get(LEDGER, registry.ledger_keys[-1].key)
        while record := state.overdue(time, registry):
            records = [record]
            while records:
                entry = Entry.place(Statement.sign(records.pop(0), key), size, time, _NO_HASH)
                state.add(entry, registry)
                records[:0] = state.required_records(entry, registry)
                size += 1
        return size

    @contextmanager
    def _reading(self) -> Iterator["_StoredSubjects"]:
        with self.store.reading() as transaction:
            yield self._subjects(transaction)

    def _subjects(self, transaction: Transaction) -> "_StoredSubjects":
        """Reads the head, and brings the registry up to it."""
        verified = self._verified
        # With a time limit, readers do not queue up to wait for a server that is dead.
        if not verified.lock.acquire(timeout=-1 if self.store.path else _TURN_SECONDS):
            raise Unavailable("database-unavailable", "An earlier read still waits for its answer.")
        try:
            size, note = transaction.head()
            if size == 0 and not note:
                raise self.store.absent()
            time = transaction.time(self._clock)
            self._skew = time - self._clock()
            if size < verified.size or (size == verified.size and note != verified.checkpoint):
                verified.clear()  # restored: the writer and the audit are what refuse that
            if (size, note) != (verified.size, verified.checkpoint):
                new = transaction.subject_entries([REGISTRY], verified.size, size)[REGISTRY]
                verified.advance(size, note, new)
            return _StoredSubjects(transaction, size, note, verified.registry, time)
        finally:
            verified.lock.release()


@dataclass
class _StoredSubjects:
    """The subjects' states at one size of the log, loaded as they are asked for."""

    transaction: Transaction
    size: int
    checkpoint: bytes
    registry: Registry
    time: int

    def __post_init__(self) -> None:
        self._states: dict[str, SubjectState] = {REGISTRY: RegistryState(self.registry)}

    def get(self, subject: str) -> SubjectState:
        return self.load([subject])[0]

    def touched_by(self, name: str, since: int) -> list[str]:
        return []

    def overdue(self) -> list[str]:
        """The events with a deadline or a time-out that has passed, and is not yet recorded."""
        return [subject for _, subject in self.transaction.listed(DUE, stop=self.time + 1)]

    def load(self, subjects: Sequence[str]) -> list[SubjectState]:
        new = [subject for subject in subjects if subject not in self._states]
        for subject, raws in self.transaction.subject_entries(new, stop=self.size).items():
            entries = map(open_stored, raws)
            self._states[subject] = load_subject(subject, entries, self.registry, self.size)
        return [self._states[subject] for subject in subjects]

    def reading(self, subjects: Sequence[str], reader: str | None) -> Reading:
        states = self.load(subjects)
        if reader is not None:
            principal = self.registry.active(reader)
            states = [visibility.as_shown(state, principal, self, self.size) for state in states]
        shown = {state.subject: state for state in states}
        return Reading(self.size, self.checkpoint, self.registry, shown, self.time)

    def listed(
        self, list_name: str, find: searching.Find, start: int, step: int, reader: str | None
    ) -> Iterator[SubjectState]:
        while True:
            page = find(start, step + 1)
            # New states for each step, so that hidden ones do not pile up in memory.
            shown = replace(self).reading([subject for _, subject in page[:step]], reader)
            # A subject that is withheld in part is on a list only if what is shown puts it there.
            yield from (s for s in shown.states.values() if shown.place(s, list_name) is not None)
            if len(page) <= step:
                return
            start, step = page[step][0], _PAGE


def _check_within(transaction: Transaction, *bounds: int) -> None:
    size = transaction.head()[0]
    if sorted(within := [0, *bounds, size]) != within:
        raise InvalidInput("no-such-entry", f"That is outside the log, which has {size} entries.")
