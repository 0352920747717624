"""The auditor's own copy of a ledger, made by replaying the log under the rulebook."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from sqlalchemy import Column, MetaData, Table, Text, select

from cowitness.common.errors import CowitnessError, InvalidInput, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus import rulebook
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.audit.findings import AuditException, AuditReport
from cowitness.ledger.audit.replay.checks import ContentCheck, Tally, blame, check_order
from cowitness.ledger.audit.replay.contents import AuditedContent
from cowitness.ledger.audit.replay.parsing import Stretch, signed_stretches
from cowitness.ledger.audit.replay.source import Blobs, Need, Progress, Source, needs, stretches
from cowitness.ledger.local.cache import StateCache
from cowitness.ledger.reading.stored import open_checkpoint
from cowitness.signing.canonical import canonical_plain
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction

_FOLDER = "replica"
_ENTRIES_PER_FLUSH = 2048
_SUBJECTS_PER_PAGE = 64
_TALLY = Table("audit", MetaData(), Column("tally", Text, nullable=False))

Kinds = tuple[type[Record], ...]


class Observer(Protocol):
    """Follows an audit. Nothing that it sees is vouched for until `finished` is called."""

    def entry(self, entry: Entry[Record]) -> None:
        """A checked entry. A resumed audit shows only the new ones."""

    def exception(self, found: AuditException) -> None:
        """Each one in the period, where the report lists only the first."""

    def finished(self, replica: "Replica", report: AuditReport) -> None:
        """The audit has passed. The replica holds the whole log until this returns."""


@contextmanager
def open_replica(state: Path | None, *, indexed: bool = False) -> Iterator["Replica"]:
    """The one saved in `state`, or a scratch one. An exception leaves it as it was."""
    with ExitStack() as stack:
        if state is None:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="cowitness-audit-")))
            store = Store.scratch(folder)
        else:
            folder, store = state, _open_state(state)
        yield stack.enter_context(replica_in(store, folder, indexed=indexed))


@contextmanager
def replica_in(store: Store, folder: Path, *, indexed: bool) -> Iterator["Replica"]:
    """Closes the store afterwards."""
    with closing(store), store.writing() as transaction:
        replica = Replica(transaction, folder, indexed=indexed)
        yield replica
        replica.save()


class Replica:
    """It holds the log, its subjects and lists, and never any content.

    One that is `indexed` also has the event index, and which entry brought each digest: all that
    it takes to be compared with a database, or to be read as one.
    """

    def __init__(self, transaction: Transaction, folder: Path, *, indexed: bool) -> None:
        self.transaction, self.indexed = transaction, indexed
        size, self.checkpoint = transaction.head()
        _TALLY.create(transaction.connection, checkfirst=True)
        saved = transaction.connection.scalar(select(_TALLY))
        if size and saved is None:
            raise _not_a_state(folder)
        self.tally = _read_tally(saved) if saved else Tally()
        self.cache = StateCache(verified=True, indexed=indexed)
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

    def signed_by(self, name: str, kinds: Kinds, among: range) -> Iterator[Entry[Record]]:
        """Scans the log, so it is for rare questions."""
        signer, wanted = b'"by":' + canonical_plain(name), _of_kinds(kinds)
        for stretch in stretches(among.start, among.stop):
            raws = self.transaction.entries(stretch.start, stretch.stop)
            for raw in (each for each in raws if signer in each and wanted.match(each)):
                if (entry := Entry.parse(raw, verified=True)).record.by == name:
                    yield entry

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
        with closing(signed_stretches(source, cache.size)) as signed:
            for stretch in signed:
                source.replayed(stretch.indexes, run.take(stretch))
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
        self._cache, self._tally, self._indexed = replica.cache, replica.tally, replica.indexed
        self._content = AuditedContent(content) if content else None
        self._observer, self._flushed = observer, self._cache.size
        self.replay = rulebook.LogReplay(self._cache, self._document)
        self.contents = ContentCheck(self._cache)

    def take(self, stretch: Stretch) -> list[bytes]:
        """Returns the entries' leaf hashes."""
        cache, parsed = self._cache, stretch.parsed.values()
        cache.preload({subject for entry in parsed for subject in entry.subjects})
        wanted: list[Need] = []
        blobs: Iterator[Blobs] = iter(())
        # Past a fault the entries are unknown, and so is what content they name.
        if self._content and not stretch.fault:
            wanted = needs(parsed, lambda subject: cache.get(subject).salt)
            blobs = self._content.in_turn(stretch.indexes, wanted)
        try:
            leaves = self._replay(stretch, {need.index: need for need in wanted}, blobs)
        finally:
            self.contents.catch_up()  # a fault that this finds is at an earlier entry, or the same
        if stretch.fault:
            raise stretch.fault
        return leaves

    def _replay(
        self, stretch: Stretch, wanted: dict[int, Need], blobs: Iterator[Blobs]
    ) -> list[bytes]:
        cache, replay, parsed = self._cache, self.replay, stretch.parsed
        records, leaves = [], []
        for parts, digest in zip(stretch.parts, stretch.digests, strict=True):
            index = parts[0]
            try:
                entry = parsed.get(index) or Entry.of(parts, digest, replay.due)
                check_order(entry, cache.previous, cache.time)
                need = wanted.get(index)
                held = next(blobs) if need else {}
                replay.check(entry)
                if need:
                    self.contents.meet(entry.record, need, held)
                if erased := entry.record.erases():
                    self.contents.erase(erased, index)
                places = dict.fromkeys(held, b"%d" % index) if self._indexed else {}
                if required := cache.append(entry, places):
                    replay.require(required)
            except CowitnessError as error:
                raise blame(index, error) from None
            records.append(entry.record)
            leaves.append(cache.previous)
            if self._observer:
                self._observer.entry(entry)
            if index - self._flushed >= _ENTRIES_PER_FLUSH and not replay.due:
                cache.flush(b"")
                self._flushed = index
        self._tally.count(cache, records)
        return leaves

    def _document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        self.contents.catch_up()  # so that the rules compute with no unchecked value
        return self._content.document(state, entry) if self._content else {}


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
