"""The auditor's own copy of a ledger, made by replaying the log under the rulebook."""

import json
import re
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol

from sqlalchemy import Column, MetaData, Table, Text, select

from cowitness.consensus import rulebook
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.subjects import Subjects, SubjectState
from cowitness.ledger.audit.checker import ContentCheck, Tally, blame, check_order, check_place
from cowitness.ledger.audit.documents import AuditedDocuments
from cowitness.ledger.audit.findings import AuditException, AuditReport
from cowitness.ledger.audit.source import Progress, Source, needs, stretches
from cowitness.ledger.local.cache import StateCache
from cowitness.ledger.reading.signatures import checking
from cowitness.ledger.reading.stored import open_checkpoint
from cowitness.signing.canonical import canonical_plain
from cowitness.signing.errors import CowitnessError, InvalidInput, VerificationFailed
from cowitness.signing.text import quoted
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction

_FOLDER = "replica"
_ENTRIES_PER_FLUSH = 2048
_SUBJECTS_PER_PAGE = 64
_TALLY = Table("audit", MetaData(), Column("tally", Text, nullable=False))

Kinds = tuple[type[Record], ...]


class _Stretch(NamedTuple):
    indexes: range
    entries: list[Entry[Record]]
    """Those before the first fault."""
    fault: CowitnessError | None


class Observer(Protocol):
    """Follows an audit. Nothing that it sees is vouched for until `finished` is called."""

    def entry(self, entry: Entry[Record], subjects: Subjects) -> None:
        """A checked entry, now in its subjects' states. A resumed audit shows only the new ones."""

    def exception(self, found: AuditException) -> None:
        """Each one in the period, where the report lists only the first."""

    def finished(self, replica: "Replica", report: AuditReport) -> None:
        """The audit has passed. The replica holds the whole log until this returns."""


@contextmanager
def open_replica(state: Path | None) -> Iterator["Replica"]:
    """The one saved in `state`, or a scratch one. An exception leaves it as it was."""
    with ExitStack() as stack:
        if state is None:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="cowitness-audit-")))
            store = Store.scratch(folder)
        else:
            folder, store = state, _open_state(state)
        yield stack.enter_context(replica_in(store, folder))


@contextmanager
def replica_in(store: Store, folder: Path) -> Iterator["Replica"]:
    """Closes the store afterwards."""
    with closing(store), store.writing() as transaction:
        replica = Replica(transaction, folder)
        yield replica
        replica.save()


class Replica:
    """It holds the log and its indexes and, of content, only which entry brought each digest."""

    def __init__(self, transaction: Transaction, folder: Path) -> None:
        self.transaction = transaction
        size, self.checkpoint = transaction.head()
        _TALLY.create(transaction.connection, checkfirst=True)
        saved = transaction.connection.scalar(select(_TALLY))
        if size and saved is None:
            raise _not_a_state(folder)
        self.tally = _read_tally(saved) if saved else Tally()
        self.cache = StateCache(verified=True)
        self.cache.resume(transaction, size)
        self.contents_checked = 0

    def states(self, list_name: str, having: Kinds = ()) -> Iterator[SubjectState]:
        """The subjects on a list, a page at a time; or only those `having` one of some kinds."""
        start, size, wanted = 0, self.cache.size, _of_kinds(having)
        while page := self.transaction.listed(list_name, start, most=_SUBJECTS_PER_PAGE):
            found = self.transaction.subject_entries([subject for _, subject in page], stop=size)
            for subject, raws in found.items():
                if any(map(wanted.match, raws)):
                    entries = (Entry.parse(raw, verified=True) for raw in raws)
                    yield rulebook.load_subject(subject, entries, self.cache.registry, size)
            start = page[-1][0] + 1

    def first_signed(self, name: str, kinds: Kinds, among: range) -> Entry[Record] | None:
        """Scans the log, so it is for rare questions."""
        signer, wanted = b'"by":' + canonical_plain(name), _of_kinds(kinds)
        for stretch in stretches(among.start, among.stop):
            raws = self.transaction.entries(stretch.start, stretch.stop)
            for raw in (each for each in raws if signer in each and wanted.match(each)):
                if (entry := Entry.parse(raw, verified=True)).record.by == name:
                    return entry
        return None

    def save(self) -> None:
        counts = {name: getattr(self.tally, name) for name in Tally.__slots__}
        self.transaction.connection.execute(_TALLY.delete())
        self.transaction.insert(_TALLY, [(json.dumps(counts),)])

    def follow(
        self,
        source: Source,
        *,
        with_content: bool = True,
        progress: Progress | None = None,
        observer: Observer | None = None,
    ) -> None:
        """Checks and takes in what the source has beyond the replica, up to its checkpoint."""
        if source.size <= 0:
            raise VerificationFailed(
                "no-genesis", "The log is empty, though a ledger never is.", index=0
            )
        cache = self.cache
        run = _Run(self, source if with_content else None, observer)
        with closing(_verified(source, cache.size)) as verified:
            for stretch, entries, fault in verified:
                run.take(stretch, entries, fault)
                if progress:
                    progress(cache.size, source.size)
        try:
            run.replay.finish()
        except CowitnessError as error:
            raise blame(cache.size, error) from None
        head = open_checkpoint(source.checkpoint, cache.registry, cache.size)
        if head.root != cache.frontier.root():
            raise VerificationFailed(
                "bad-root",
                f"Entry {cache.size - 1}: The entries up to it are not those that the ledger "
                "signed in its checkpoint.",
                index=cache.size - 1,
            )
        try:
            self.contents_checked, withheld = run.contents.finish(redacted=source.redacted)
        except VerificationFailed:
            source.confirm_unchanged()
            raise
        self.tally.withheld += withheld
        self.tally.on_trust += run.replay.on_trust
        self.checkpoint = source.checkpoint
        cache.flush(source.checkpoint)


class _Run:
    """One pass over the entries that are new to a replica (invariant 8)."""

    def __init__(self, replica: Replica, content: Source | None, observer: Observer | None) -> None:
        self._cache, self._tally = replica.cache, replica.tally
        self._content, self._observer = content, observer
        self._flushed = self._cache.size
        self._documents = AuditedDocuments(content)
        self.replay = rulebook.LogReplay(self._cache, self._documents)
        self.contents = ContentCheck(self._cache)

    def take(
        self, stretch: range, entries: list[Entry[Record]], fault: CowitnessError | None
    ) -> None:
        cache, replay = self._cache, self.replay
        cache.preload({subject for entry in entries for subject in entry.record.subjects()})
        wanted = needs(entries, lambda subject: cache.get(subject).salt) if self._content else []
        # Past a fault the entries are unknown, and so is what content they name.
        source = None if fault else self._content
        blobs = source.content(stretch, wanted) if source else iter(())
        by_index = {need.index: need for need in wanted} if source else {}
        for entry in entries:
            try:
                check_order(entry, cache.previous, cache.time)
                need = by_index.get(entry.index)
                held = next(blobs) if need else {}
                if need and cache.registry.rulebook > 1:
                    self._documents.remember(entry.index, held)
                replay.check(entry)
                if need:
                    self.contents.meet(entry, need, held)
                if erased := entry.record.erases():
                    self.contents.erase(erased, entry.index)
                self._tally.count(cache, entry.record)
                replay.require(cache.append(entry, dict.fromkeys(held, b"%d" % entry.index)))
            except CowitnessError as error:
                raise blame(entry.index, error) from None
            if self._observer:
                self._observer.entry(entry, cache)
            if entry.index - self._flushed >= _ENTRIES_PER_FLUSH and replay.settled:
                cache.flush(b"")
                self._flushed = entry.index
        if fault:
            raise fault


def _verified(source: Source, start: int) -> Generator[_Stretch, None, None]:
    """A stretch's signatures are checked while the one before is replayed, and the next parsed."""
    read = (_read(source, stretch) for stretch in stretches(start, source.size))
    before, now = None, next(read, None)
    while now:
        with checking([each.envelope for each in now.entries], source.size - start) as approved:
            if before:
                yield before
            following = None if now.fault else next(read, None)
            before = now if approved() else _until_bad_signature(now)
        now = None if before.fault else following
    if before:
        yield before


def _until_bad_signature(stretch: _Stretch) -> _Stretch:
    for place, entry in enumerate(stretch.entries):
        try:
            entry.envelope.verify()
        except CowitnessError as error:
            return stretch._replace(entries=stretch.entries[:place], fault=blame(entry.index, error))
    return stretch


def _read(source: Source, stretch: range) -> _Stretch:
    """No signature is checked yet."""
    fault: CowitnessError | None = None
    try:
        raws = source.entries(stretch)
    except VerificationFailed as error:
        before = range(stretch.start, min(error.index or 0, stretch.stop - 1))
        raws, fault = source.entries(before) if before else [], error
    if not fault and len(raws) != len(stretch):
        message = f"{len(raws)} entries came for the {len(stretch)} from {stretch.start} on."
        return _Stretch(stretch, [], VerificationFailed("missing-entry", message))
    entries: list[Entry[Record]] = []
    for index, raw in enumerate(raws, stretch.start):
        try:
            try:
                entries.append(entry := Entry.parse(raw, verified=True))
            except CowitnessError:
                entry = Entry.parse(raw)  # a bad signature is the graver fault
            check_place(entry, index)
        except CowitnessError as error:
            return _Stretch(stretch, entries[: index - stretch.start], blame(index, error))
    return _Stretch(stretch, entries, fault)


def _of_kinds(kinds: Kinds) -> re.Pattern[bytes]:
    """Tells an entry's kind by its second line, without parsing it. No kinds match all."""
    names = "|".join(each.kind for each in kinds) or "[a-z-]+"
    return re.compile(rf".*\napplication/vnd\.cowitness\.({names})\.v".encode())


def _open_state(folder: Path) -> Store:
    unused = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not unused and not (folder / _FOLDER).is_dir():
        raise _not_a_state(folder)
    return Store.open(str(folder.absolute() / _FOLDER), create=True)


def _read_tally(text: str) -> Tally:
    counts = json.loads(text)
    return Tally(**counts | {name: Counter(counts[name]) for name in ("kinds", "verdicts")})


def _not_a_state(folder: Path) -> InvalidInput:
    return InvalidInput(
        "bad-state",
        f"{quoted(folder, 200)} holds something other than an audit's saved state.",
        hint="Name a new or an empty folder.",
    )
