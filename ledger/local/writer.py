"""Checks statements and writes them to the log. Threads that write at once share a commit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from threading import Condition
from typing import Any

from cowitness.common.errors import (
    ActionRefused,
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.consensus import rulebook
from cowitness.consensus.actions import gate
from cowitness.consensus.events.state import event_state
from cowitness.consensus.format import limits
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.records.actions import Authorisation
from cowitness.consensus.records.admin import SetAside, Successor
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.content import call_of, read_document
from cowitness.consensus.records.entries import Entry, Statement, holds
from cowitness.consensus.records.events import ConsensusVerdict, Manifest, Testimony
from cowitness.consensus.subjects import SubjectState
from cowitness.consensus.visibility import BlindSpeakers
from cowitness.ledger.backend import PAGE, Ack, Rollback, Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.local.appender import LogAppender
from cowitness.ledger.local.checkpoint_file import CheckpointFile, genesis_of
from cowitness.ledger.local.clock import clock_behind, needs_time
from cowitness.ledger.local.rollback import extends, find_rollback
from cowitness.ledger.reading.stored import open_checkpoint
from cowitness.ledger.results.contents import Contents
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import Signer
from cowitness.signing.notes import VerifierKey
from cowitness.signing.passkeys import Passkey
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.store import Store
from cowitness.storage.subject_index import require_protected
from cowitness.storage.transaction import Transaction

_OVERLAPPING_KEYS = 4
_SEEN_HERE = "as this process saw"

Observer = Callable[
    [Entry[Record], Mapping[str, bytes], LogAppender, Transaction], Iterable[Submission]
]
"""Given a new entry and its content, yields the observations that follow it in the same commit."""


@dataclass(eq=False, slots=True)
class _Job:
    """One caller's part of a commit, which stands or falls as a whole, and its outcome."""

    submissions: list[Submission] = field(default_factory=list)
    unread: Iterator[Submission] = field(default_factory=lambda: iter(()))
    """The rest of a batch whose signatures are being checked on another core meanwhile."""
    sweep: Sequence[str] = ()
    """Subjects whose overdue deadlines are to be recorded."""
    shown: Mapping[bytes, str] = field(default_factory=dict)
    """Checkpoints to compare with the log, each with where it came from."""
    from_client: bool = False
    """If so, a refusal must reveal nothing that is hidden from the statement's signer."""
    placed: list[tuple[Entry[Record], bool]] = field(default_factory=list)
    verdicts: dict[str, ConsensusVerdict] = field(default_factory=dict)
    checkpoint: bytes = b""
    leaves: Mapping[int, bytes] | None = None
    error: Exception | None = None
    done: bool = False

    def acks(self) -> list[Ack]:
        return [
            Ack(entry, self.checkpoint, repeated, self.verdicts.get(entry.id), self.leaves)
            for entry, repeated in self.placed
        ]


class _Undo(Exception):
    """A job failed after part of it was appended, so the others start again without it."""


class Writer:
    """The one path into the log. Each commit ends with a signed checkpoint."""

    def __init__(
        self,
        store: Store,
        signers: Signers,
        clock: Callable[[], int],
        observe: Observer,
        announce: Callable[[int], None],
    ) -> None:
        self._announce = announce
        self._store, self._signers, self._clock, self._observe = store, signers, clock, observe
        self.checkpoint_file = CheckpointFile(signers.keyring.folder)
        self._cache = LogAppender()
        self._head = b""  # the last checkpoint that this writer made or checked
        self._genesis = ""
        self._leaves: dict[int, bytes] = {}  # of the commit in hand
        self._keys: tuple[VerifierKey | None, list[Signer]] = (None, [])
        self._turn = Condition()
        self._queue: list[_Job] = []
        self._busy = False

    def submit(self, submissions: Iterable[Submission]) -> list[Ack]:
        if isinstance(submissions, Iterator):
            return self._run(_Job(list(islice(submissions, PAGE)), submissions)).acks()
        return self._run(_Job(list(submissions))).acks()

    def submit_each(self, batches: Sequence[Sequence[Submission]]) -> list[list[Ack] | Exception]:
        """One commit for several clients' batches, each of which stands or falls alone."""
        jobs = [_Job(list(batch), from_client=True) for batch in batches]
        self._run_together(jobs)
        return [_failure(job) or job.acks() for job in jobs]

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
                self._cache = LogAppender()  # it may hold entries that the database does not
                self._keys = (None, [])  # a signer may have been replaced, or an old key removed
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
        self._leaves = {}
        with self._store.writing() as transaction:
            size, note = transaction.head()
            shown = {seen: source for job in jobs for seen, source in job.shown.items()}
            rollback = self._resume(transaction, size, note, shown)
            cache = self._cache
            clock = transaction.time(self._clock)
            time, behind = max(clock, cache.time), clock_behind(cache.time, clock)
            self._preload(
                [each for job in jobs for each in job.submissions],
                [subject for job in jobs for subject in job.sweep],
            )
            for job in jobs:
                if rollback and not _starts_successor(job, rollback):
                    job.error = rollback
                else:
                    self._perform(job, time, behind, transaction)
            if cache.size > size:
                head = Checkpoint(cache.registry.origin, cache.size, cache.frontier.root())
                transaction.keep_alive()
                note = head.sign(*self._signing_keys())
                cache.flush(note)
            else:
                cache.trim()
        # Only now is the commit durable, so only now may its checkpoint leave.
        if cache.size > size:
            self._head, self._genesis = note, genesis_of(cache.registry)
            self.checkpoint_file.advance(cache.registry, note)
            self._announce(cache.size)
        elif rollback:
            self._cache = LogAppender()  # the database is about to be mended, in whatever way
        for job in jobs:
            job.checkpoint, job.leaves = note, self._leaves

    def _resume(
        self, transaction: Transaction, size: int, note: bytes, shown: dict[bytes, str]
    ) -> Rollback | None:
        """Catches up with other writers, and signs nothing on top of a tree it cannot vouch for."""
        if not self._head:
            require_protected(transaction)
        moved = note != self._head or size != self._cache.size
        seen, lost = Checkpoint.peek(self._head) if moved and self._head else None, None
        if seen and not extends(seen, size, transaction.hashes):
            lost, self._cache = Rollback(seen, size, _SEEN_HERE), LogAppender()
            shown.setdefault(self._head, _SEEN_HERE)
        cache = self._cache
        cache.resume(transaction, size)
        registry, tree = cache.registry, cache.frontier
        if moved and size and open_checkpoint(note, registry, size).root != tree.root():
            raise VerificationFailed(
                "bad-head",
                "The stored tree is not the one that the ledger signed.",
                hint="Audit the ledger with: cowitness verify",
            )
        if lost and (size == 0 or genesis_of(registry) != self._genesis):
            raise lost  # whatever is there now is another ledger, and not to blame
        if size == 0:
            return None
        rollback = find_rollback(transaction, (size, note), registry, self.checkpoint_file, shown)
        if rollback is None:
            self._head, self._genesis = note, genesis_of(registry)
        return rollback

    def _needs_time(self, job: _Job) -> bool:
        """Whether a job must wait for a clock that is behind. A repeated statement need not."""
        return bool(job.sweep) or any(
            needs_time(each.record) and each.id not in self._cache.get(each.subjects[0]).entries
            for each in (submission.statement for submission in job.submissions)
        )

    def _in_turn(self, job: _Job) -> Iterator[Submission]:
        yield from job.submissions
        while page := list(islice(job.unread, PAGE)):
            job.submissions += page
            self._preload(page)
            yield from page

    def _preload(self, submissions: Sequence[Submission], swept: Sequence[str] = ()) -> None:
        subjects = {s for each in submissions for s in each.statement.subjects}.union(swept)
        if len(subjects) > 1:
            with suppress(VerificationFailed):  # a damaged subject fails only the job that needs it
                self._cache.preload(subjects)
                self._cache.salts(subjects)

    def _perform(
        self, job: _Job, time: int, behind: Refused | None, transaction: Transaction
    ) -> None:
        whole = False  # whether the cache is as it should be if the job stops here
        blind_speakers = BlindSpeakers()
        try:
            if behind:
                job.submissions += job.unread
                if self._needs_time(job):
                    job.error = behind
                    return
            for subject in job.sweep if self._cache.registry.rulebook == LATEST_RULEBOOK else ():
                self._write_overdue(self._cache.get(subject), time)
            for position, submission in enumerate(self._in_turn(job)):
                statement = submission.statement
                state = self._cache.get(statement.subjects[0])
                if first := state.entries.get(statement.id):
                    if isinstance(statement.envelope.key, Passkey):  # one touch, one answer
                        raise Refused("repeated", f"It repeats entry {first.index}.")
                    job.placed.append((first, True))
                    continue
                self._cache.registry.check_writable(statement.record)
                self._write_overdue(state, time)
                whole = position == 0
                blind_speakers.check(statement.record)
                entry, content = self._admit(submission, time, job.from_client)
                whole = False
                if job.from_client:
                    blind_speakers.note(entry.record, self._cache)
                self._append(entry, content)
                for observation in self._observe(entry, content, self._cache, transaction):
                    self._append(*self._admit(observation, time, from_client=False))
                job.placed.append((entry, False))
            job.verdicts = {
                entry.id: event_state(self._cache, entry.record.event).verdict
                for entry, _ in job.placed
                if holds(entry, Manifest)
            }
        except Unavailable:
            raise
        except CowitnessError as error:
            job.error = error
            if max(len(job.placed), 1) < len(job.submissions):
                error.message = f"Statement {len(job.placed) + 1} of the batch: {error.message}"
            if not whole:
                raise _Undo(job) from None

    def _admit(
        self, submission: Submission, time: int, from_client: bool
    ) -> tuple[Entry[Record], dict[str, bytes]]:
        cache = self._cache
        entry = Entry.place(submission.statement, cache.size, time, cache.previous)
        if from_client and holds(entry, SetAside):  # only a replay can tell what it must name
            raise InvalidInput("needs-database", "Setting entries aside needs the database itself.")
        try:
            rulebook.check(cache, entry, partial(self._document, submission))
        except (InvalidInput, NotFound, Refused) as error:
            if from_client:
                rulebook.check_as_if_absent(cache, entry)
            if isinstance(error, ActionRefused) and holds(entry, Authorisation):
                self._write_refusal(submission, entry, error.code)
            raise
        if submission.spoken is not None and holds(entry, Testimony):
            words = event_state(cache, entry.record.event).words.get(entry.record.by, ())
            if len(words) != submission.spoken:
                raise Refused(
                    "stale", "Its signer has spoken meanwhile.", "Read it, and try again."
                )
        return entry, self._content(submission)

    def _write_refusal(self, sent: Submission, entry: Entry[Authorisation], cause: str) -> None:
        """Keeps the call with it, unless that is too large, is not what was signed or is erased."""
        state, call = event_state(self._cache, entry.record.event), {}
        with suppress(CowitnessError):
            document = self._document(sent, state, entry) if entry.record.content else {}
            salt = Contents(self._cache.salts([state.subject])).salt(state)
            digest, data = drafting.normal_document(salt, call_of(entry.record, document))
            call = {digest: data} if len(data) <= limits.REFUSED_CALL_BYTES else {}
        if refusal := gate.refusal(state, entry.record, cause, next(iter(call), None)):
            self._append(self._signed(refusal, entry.time), call if refusal.content else {})

    def _content(self, submission: Submission) -> dict[str, bytes]:
        record, blobs = submission.statement.record, submission.content
        if record.digests() and not record.own_salt():
            blobs = {**blobs, **self._cache.salts([record.content_subject()])}
        return rulebook.check_content(self._cache, record, blobs)

    def _document(
        self, arriving: Submission, state: SubjectState, entry: Entry[Record]
    ) -> Mapping[str, Any]:
        if entry.id != arriving.statement.id:
            return self._cache.document(state, entry)
        return read_document(entry.record, self._content(arriving)[entry.record.digests()[0]])

    def _write_overdue(self, state: SubjectState, time: int) -> None:
        while record := state.overdue(time, self._cache.registry):
            self._append(self._signed(record, time), {})

    def _append(self, entry: Entry[Record], content: Mapping[str, bytes]) -> None:
        """Appends an entry, and the receipts that it causes."""
        cache = self._cache
        caused = cache.append(entry, content)
        self._leaves[entry.index] = cache.previous
        for required in caused:
            record = rulebook.complete(cache, required, cache.size, cache.document)
            self._append(self._signed(record, entry.time), {})

    def _signed(self, record: Record, time: int) -> Entry[Record]:
        statement = Statement.sign(record, self._signing_keys()[0])
        return Entry.place(statement, self._cache.size, time, self._cache.previous)

    def _signing_keys(self) -> list[Signer]:
        """The current key, then those it replaced: they sign checkpoints until they are deleted."""
        *earlier, current = self._cache.registry.ledger_keys
        if self._keys[0] != current:
            signers = self._signers
            held = [
                each.key
                for each in reversed(earlier)
                if each.name == current.name and signers.has(LEDGER, each.key)
            ]
            keys = [signers.get(LEDGER, key) for key in (current.key, *held)[:_OVERLAPPING_KEYS]]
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
