"""The one path into the log. Threads that write at the same time share a commit."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Condition

from cowitness.consensus import admission, authorising, rulebook
from cowitness.consensus.dossier import dossier_of
from cowitness.consensus.entries import Entry, Statement, holds
from cowitness.consensus.records.actions import Authorisation
from cowitness.consensus.records.admin import Successor
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.events import Testimony
from cowitness.ledger.anchor import Anchor, Rollback, genesis_of, require_extends
from cowitness.ledger.backend import Ack, Submission
from cowitness.ledger.book import Book
from cowitness.ledger.rollback import find_rollback
from cowitness.ledger.stored import open_checkpoint
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.errors import (
    ActionRefused,
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.signing.keyring import Keyring
from cowitness.signing.keys import PrivateKey
from cowitness.signing.notes import VerifierKey
from cowitness.storage.store import Store
from cowitness.storage.transaction import Head, Transaction

_OVERLAPPING_KEYS = 4
_SEEN_HERE = "as this process saw"


@dataclass(eq=False, slots=True)
class _Job:
    submissions: Sequence[Submission] = ()
    sweep: Sequence[str] = ()
    shown: Mapping[bytes, str] = field(default_factory=dict)
    discreet: bool = False
    placed: list[tuple[Entry[Record], bool]] = field(default_factory=list)
    checkpoint: bytes = b""
    error: Exception | None = None
    done: bool = False


class _Undo(Exception):
    """A job failed after part of it was appended, so the others start again without it."""


class Writer:
    def __init__(self, store: Store, keyring: Keyring, clock: Callable[[], int]) -> None:
        self._store, self._keyring, self._clock = store, keyring, clock
        self.anchor = Anchor(keyring.folder)
        self._book = Book()
        self._head = b""  # the last checkpoint that this writer made or checked
        self._genesis = ""
        self._keys: tuple[VerifierKey | None, list[PrivateKey]] = (None, [])
        self._turn = Condition()
        self._queue: list[_Job] = []
        self._busy = False

    def submit(self, submissions: Sequence[Submission]) -> list[Ack]:
        job = self._run(_Job(submissions))
        return [Ack(entry, job.checkpoint, repeated) for entry, repeated in job.placed]

    def submit_each(self, batches: Sequence[Sequence[Submission]]) -> list[list[Ack] | Exception]:
        """One commit for strangers' batches, each of which stands or falls alone."""
        jobs = [_Job(batch, discreet=True) for batch in batches]
        self._run_together(jobs)
        return [
            _failure(job) or [Ack(entry, job.checkpoint, again) for entry, again in job.placed]
            for job in jobs
        ]

    def sweep(self, subjects: Sequence[str]) -> None:
        self._run(_Job(sweep=subjects))

    def review(self, shown: Mapping[bytes, str]) -> None:
        """Raises any `Rollback`. `shown` has verified notes, each with where it came from."""
        self._run(_Job(shown=shown))

    def _run(self, job: _Job) -> _Job:
        self._run_together([job])
        if error := _failure(job):
            raise error
        return job

    def _run_together(self, own: Sequence[_Job]) -> None:
        """Whoever finds the writer idle commits for everyone in the queue."""
        job = own[0]
        with self._turn:
            self._queue += own
            self._turn.wait_for(lambda: job.done or not self._busy)
            jobs: list[_Job] = []
            if not job.done:
                jobs, self._queue, self._busy = self._queue, [], True
        if jobs:
            try:
                self._commit_all(jobs)
            finally:
                with self._turn:
                    for each in jobs:
                        each.done = True
                    self._busy = False
                    self._turn.notify_all()

    def _commit_all(self, jobs: list[_Job]) -> None:
        while jobs:
            try:
                return self._commit(jobs)
            except BaseException as error:
                self._book = Book()  # it may hold entries that the database does not
                if isinstance(error, _Undo):
                    jobs = [job for job in jobs if job is not error.args[0]]
                elif isinstance(error, Exception):
                    for job in jobs:
                        job.error = error
                    return None
                else:
                    raise
        return None

    def _commit(self, jobs: list[_Job]) -> None:
        for job in jobs:
            job.placed, job.error = [], None
        with self._store.writing() as transaction:
            found = transaction.full_head()
            size, note = found.size, found.checkpoint
            shown = {seen: source for job in jobs for seen, source in job.shown.items()}
            rollback = self._resume(transaction, found, shown)
            book = self._book
            time = max(self._clock(), book.time)
            self._preload(jobs)
            for job in jobs:
                if rollback and not _starts_successor(job, rollback):
                    job.error = rollback
                else:
                    self._perform(job, time)
            if book.size > size:
                head = Checkpoint(book.registry.origin, book.size, book.frontier.root())
                note = head.sign(*self._signing_keys())
                book.flush(note)
            else:
                book.trim()
        # Only now is the commit durable, so only now may its checkpoint leave.
        if book.size > size:
            self._head, self._genesis = note, genesis_of(book.registry)
            self.anchor.advance(book.registry, note)
        elif rollback:
            self._book = Book()  # the database is about to be mended, in whatever way
        for job in jobs:
            job.checkpoint = note

    def _resume(
        self, transaction: Transaction, head: Head, shown: dict[bytes, str]
    ) -> Rollback | None:
        """Catches up with other writers, and signs nothing on top of a tree it cannot vouch for."""
        size, note, _ = head
        moved = note != self._head or size != self._book.size
        lost = None
        if moved and self._head:
            try:
                require_extends(Checkpoint.peek(self._head), size, transaction.hashes, _SEEN_HERE)
            except Rollback as error:
                lost, self._book = error, Book()
                shown.setdefault(self._head, _SEEN_HERE)
        book = self._book
        book.resume(transaction, size)
        if (
            moved
            and size
            and open_checkpoint(note, book.registry, size).root != book.frontier.root()
        ):
            raise VerificationFailed(
                "bad-head",
                "The stored tree is not the one that the ledger signed.",
                hint="Audit the ledger with: cowitness verify",
            )
        if lost and (size == 0 or genesis_of(book.registry) != self._genesis):
            raise lost  # whatever is there now is another ledger, and not to blame
        if size == 0:
            return None
        rollback = find_rollback(transaction, head, book.registry, self.anchor, shown)
        if rollback is None:
            self._head, self._genesis = note, genesis_of(book.registry)
        return rollback

    def _preload(self, jobs: list[_Job]) -> None:
        records = [each.statement.record for job in jobs for each in job.submissions]
        subjects = {subject for record in records for subject in record.subjects()}
        subjects.update(subject for job in jobs for subject in job.sweep)
        if len(subjects) > 1:
            try:
                self._book.preload(subjects)
                self._book.salts({record.shelf() for record in records if record.digests()})
            except VerificationFailed:
                return  # a damaged file fails the job that needs it, and no other

    def _perform(self, job: _Job, time: int) -> None:
        whole = False  # whether the book is as it should be if the job stops here
        blindfolds = admission.Blindfolds()
        try:
            for subject in job.sweep:
                self._write_overdue(subject, time)
            for position, submission in enumerate(job.submissions):
                statement = submission.statement
                subject = statement.record.subjects()[0]
                if first := self._book.get(subject).entries.get(statement.id):
                    job.placed.append((first, True))
                    continue
                self._write_overdue(subject, time)
                whole = position == 0
                blindfolds.check(statement.record)
                entry, content = self._admit(submission, time, job.discreet)
                whole = False
                if job.discreet:
                    blindfolds.note(entry.record, self._book)
                self._append(entry, content)
                job.placed.append((entry, False))
        except Unavailable:
            raise
        except CowitnessError as error:
            job.error = error
            if len(job.submissions) > 1:
                error.message = f"Statement {len(job.placed) + 1} of the batch: {error.message}"
            if not whole:
                raise _Undo(job) from None

    def _admit(
        self, submission: Submission, time: int, discreet: bool
    ) -> tuple[Entry[Record], dict[str, bytes]]:
        book = self._book
        entry = Entry.place(submission.statement, book.size, time, book.previous)
        try:
            rulebook.check(book, entry)
        except (InvalidInput, NotFound, Refused) as error:
            if discreet:
                rulebook.check_as_if_absent(book, entry)
            if isinstance(error, ActionRefused) and holds(entry, Authorisation):
                dossier = dossier_of(book, entry.record.event)
                if refusal := authorising.refusal(dossier, entry.record, error.code):
                    self._append(self._signed(refusal, time), {})
            raise
        record, blobs = entry.record, submission.content
        if submission.spoken is not None and holds(entry, Testimony):
            words = dossier_of(book, entry.record.event).words.get(record.by, ())
            if len(words) != submission.spoken:
                raise Refused(
                    "stale", "Its signer has spoken meanwhile.", "Read it, and try again."
                )
        if record.digests() and not record.own_salt():
            blobs = {**blobs, **book.salts([record.shelf()])}
        return entry, rulebook.check_content(book, record, blobs)

    def _write_overdue(self, subject: str, time: int) -> None:
        file = self._book.get(subject)
        while record := file.overdue(time, self._book.registry):
            self._append(self._signed(record, time), {})

    def _append(self, entry: Entry[Record], content: Mapping[str, bytes]) -> None:
        """An entry, and the receipts that it causes."""
        owed = deque(self._book.append(entry, content))
        while owed:
            receipt = self._signed(owed.popleft(), entry.time)
            owed.extendleft(reversed(self._book.append(receipt, {})))

    def _signed(self, record: Record, time: int) -> Entry[Record]:
        statement = Statement.sign(record, self._signing_keys()[0])
        return Entry.place(statement, self._book.size, time, self._book.previous)

    def _signing_keys(self) -> list[PrivateKey]:
        """The current key, then those it replaced: they sign checkpoints until they are deleted."""
        *earlier, current = self._book.registry.ledger_keys
        if self._keys[0] != current:
            keyring = self._keyring
            held = [
                each.key
                for each in reversed(earlier)
                if each.name == current.name and keyring.has(LEDGER, each.key)
            ]
            keys = [keyring.get(LEDGER, key) for key in (current.key, *held)[:_OVERLAPPING_KEYS]]
            self._keys = (current, keys)
        return self._keys[1]


def _failure(job: _Job) -> Exception | None:
    if job.error or job.checkpoint:
        return job.error
    return Unavailable("interrupted", "The commit was interrupted.", "Send it again.")


def _starts_successor(job: _Job, rollback: Rollback) -> bool:
    records = [each.statement.record for each in job.submissions]
    return (
        len(records) == 1
        and isinstance(records[0], Successor)
        and (records[0].lost_origin or records[0].origin) == rollback.lost.origin
        and (records[0].lost_size, records[0].lost_root)
        == (rollback.lost.size, rollback.lost.root.hex())
    )
