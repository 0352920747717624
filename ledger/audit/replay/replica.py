"""The auditor's own copy of a ledger, made by replaying the log under the rulebook."""

import json
import re
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from sqlalchemy import Column, MetaData, Table, Text, select

from cowitness.common.errors import (
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    VerificationFailed,
)
from cowitness.common.text import quoted
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.records.admin import SetAside
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.audit.findings import Progress
from cowitness.ledger.audit.replay.checks import EntryChecker, LogCounts, blame, check_order
from cowitness.ledger.audit.replay.parsing import ParsedStretch, parsed_stretches
from cowitness.ledger.audit.replay.set_aside import RuleBroken, describe, look_ahead
from cowitness.ledger.audit.replay.source import (
    SMALL_BYTES,
    Blobs,
    LogSource,
    content_refs,
    size_of,
    stretches,
)
from cowitness.ledger.local.appender import LogAppender
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.views import RefusedEntry
from cowitness.signing.canonical import canonical_plain
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction

_FOLDER = "replica"
_PREFIX = "cowitness-audit-"
_ENTRIES_PER_FLUSH = 2048
_SUBJECTS_PER_PAGE = 64
_CACHED_DOCUMENTS = 4096
_COUNTS = Table("audit", MetaData(), Column("tally", Text, nullable=False))

Kinds = tuple[type[Record], ...]


@contextmanager
def open_replica(
    state: Path | None, *, indexed: bool = False, scratch: Path | None = None
) -> Iterator["Replica"]:
    """Opens the replica saved in `state`, or else a new one: in `scratch`, or a temporary one.

    An exception leaves it as it was.
    """
    with ExitStack() as stack:
        folder = state or scratch or Path(stack.enter_context(TemporaryDirectory(prefix=_PREFIX)))
        store = stack.enter_context(closing(_open_state(state) if state else Store.scratch(folder)))
        transaction = stack.enter_context(store.writing())
        _COUNTS.create(transaction.connection, checkfirst=True)
        saved = json.loads(transaction.connection.scalar(select(_COUNTS)) or "{}")
        if transaction.head()[0] and not saved:
            raise _not_a_state(folder)
        counters = {name: Counter(saved.get(name)) for name in ("kinds", "verdicts")}
        counts = LogCounts(**saved | counters)
        yield Replica(transaction, counts, indexed=indexed)
        transaction.connection.execute(_COUNTS.delete())
        transaction.insert(_COUNTS, [(json.dumps(vars(counts)),)])


class Replica:
    """Holds the audited log with its subjects and lists, and never any content.

    One that is `indexed` also has the event index, and which entry brought each digest: all that
    it takes to be compared with a database, or to be read as one.
    """

    def __init__(self, transaction: Transaction, counts: LogCounts, *, indexed: bool) -> None:
        self.transaction, self.counts, self.indexed = transaction, counts, indexed
        self.refused: dict[int, RefusedEntry] = {}
        """By index, the entries that this process has passed over, since they are set aside."""
        self._rewind(set())

    def _rewind(self, set_aside: set[int]) -> None:
        """Starts from what the transaction holds, and so forgets what was not flushed."""
        size, self.checkpoint = self.transaction.head()
        self.cache = LogAppender(verified=True, indexed=self.indexed)
        self.cache.set_aside = set_aside
        self.cache.resume(self.transaction, size)

    def states(self, list_name: str, having: Kinds = ()) -> Iterator[SubjectState]:
        """Yields the subjects on a list, or only those `having` a record of one of some kinds."""
        if having and not any(self.counts.kinds[each.kind] for each in having):
            return
        start, size, wanted = 0, self.cache.size, _of_kinds(having)
        while page := self.transaction.listed(list_name, start, most=_SUBJECTS_PER_PAGE):
            found = self.transaction.subject_entries([subject for _, subject in page], stop=size)
            for subject, raws in found.items():
                if any(map(wanted.match, raws)):
                    entries = (Entry.parse(raw, verified=True) for raw in raws)
                    yield rulebook.load_subject(subject, entries, self.cache.registry, size)
            start = page[-1][0] + 1

    def events(self, having: Kinds = ()) -> Iterator[EventState]:
        return cast(Iterator[EventState], self.states(EVENTS, having))

    def scan(self, among: range, kinds: Kinds = (), by: str = "") -> Iterator[Entry[Record]]:
        """Yields a range of entries, or only those of some `kinds` or signed `by` one name."""
        signer, wanted = b'"by":' + canonical_plain(by) if by else b"", _of_kinds(kinds)
        for stretch in stretches(among.start, among.stop):
            raws = self.transaction.entries(stretch.start, stretch.stop)
            for raw in (each for each in raws if signer in each and wanted.match(each)):
                entry = Entry.parse(raw, verified=True)
                if by in ("", entry.record.by) and entry.index not in self.cache.registry.set_aside:
                    yield entry

    def follow(
        self, source: LogSource, progress: Progress | None = None, *, with_content: bool = True
    ) -> int:
        """Checks and appends the entries that the source has beyond the replica (invariant 8).

        Returns how many entries' content was checked.
        """
        self.cache.set_aside |= look_ahead(source, self.cache.size)
        return self._replay(source, progress, with_content=with_content)

    def find_refused(self, source: LogSource, progress: Progress | None) -> list[RefusedEntry]:
        """Follows the source, and returns the entries that have yet to be set aside for that."""
        set_aside = look_ahead(source, 0)
        while True:
            self._rewind(set_aside)
            try:
                self._replay(source, progress, with_content=True)
            except RuleBroken as broken:
                if set_aside.issuperset(broken.culprits):
                    raise
                set_aside.update(broken.culprits)
            else:
                return [
                    self.refused[at] for at in sorted(set_aside - self.cache.registry.set_aside)
                ]

    def _replay(self, source: LogSource, progress: Progress | None, *, with_content: bool) -> int:
        if source.size <= 0:
            message = "The log is empty, though a ledger never is."
            raise VerificationFailed("no-genesis", message, index=0)
        cache, run = self.cache, _ReplayRun(self, source if with_content else None)
        with closing(parsed_stretches(source, cache.size)) as parsed:
            for stretch in parsed:
                try:
                    run.replay(stretch)
                finally:
                    run.checker.check_waiting()  # a fault that it finds is the earlier one
                if progress:
                    progress(cache.size, source.size)
        run.check_end()
        size, root, note = cache.size, cache.frontier.root(), source.checkpoint
        try:
            checked = run.checker.finish(size, note, size, root, redacted=source.redacted)
        except VerificationFailed as error:
            if error.code == "missing-content":
                source.confirm_unchanged()
            raise
        self.checkpoint = note
        cache.flush(note)
        return checked


class _ReplayRun:
    """One pass over the entries that are new to a replica, with their `content` if it is given."""

    def __init__(self, replica: Replica, content: LogSource | None) -> None:
        self._cache, self._indexed, self._content = replica.cache, replica.indexed, content
        self._refused = replica.refused
        self._flushed = self._cause = self._cache.size  # the entry whose required records are due
        self._recent: OrderedDict[int, Blobs] = OrderedDict()
        self.checker = EntryChecker(self._cache, self._document, replica.counts)

    def replay(self, stretch: ParsedStretch) -> None:
        cache, rules, parsed = self._cache, self.checker.rules, stretch.entries
        cache.preload({subject for entry in parsed for subject in entry.subjects})
        refs, found = {}, iter(list[Blobs]())
        # Past a fault the entries are unknown, and so is what content they name.
        if self._content and not stretch.fault:
            counted = (each for each in parsed if each.index not in cache.set_aside)
            refs = content_refs(counted, lambda subject: cache.get(subject).salt)
            found = self._content.content(stretch.indexes, list(refs.values()))
        for index, entry in enumerate(parsed, stretch.indexes.start):
            try:
                check_order(entry, cache.previous, cache.time)
                if index in cache.set_aside:
                    self._pass_over(entry)
                    continue
                blobs = next(found) if (ref := refs.get(index)) else {}
                if ref and ref.digests and size_of(blobs) <= SMALL_BYTES:
                    self._recent[index] = blobs
                    if len(self._recent) > _CACHED_DOCUMENTS:
                        self._recent.popitem(last=False)
                self._check(entry)
                self.checker.accept(entry, ref, blobs)
                places = dict.fromkeys(blobs, b"%d" % index) if self._indexed else {}
                rules.require(cache.append(entry, places))
            except CowitnessError as error:
                raise blame(index, error) from None
            if index - self._flushed >= _ENTRIES_PER_FLUSH and not rules.due:
                cache.flush(b"")
                self._flushed = index
        if stretch.fault:
            raise stretch.fault

    def _check(self, entry: Entry[Record]) -> None:
        """If a required record is missing, the fault lies with the entry that requires it."""
        rules, index, record = self.checker.rules, entry.index, entry.record
        if not (was_due := rules.due):
            self._cause = index
        try:
            if was_due and index in self._cache.set_aside:
                rules.finish()
            rules.check(entry)
        except (InvalidInput, NotFound, Refused) as error:
            culprits = range(self._cause, index if was_due else index + 1)
            raise RuleBroken(index, error, culprits) from None
        if not isinstance(record, SetAside):
            return
        for at in record.entries:
            if at not in self._refused or not set(record.about) >= set(self._refused[at].subjects):
                message = f"It sets aside entry {at}, which was counted or has another subject."
                raise Refused("bad-record", message)

    def _pass_over(self, entry: Entry[Record]) -> None:
        """Appends an entry that is set aside, and notes what the rules say of it."""
        if entry.record.erases():
            raise Refused("bad-record", "An erasure cannot be set aside, as its content is gone.")
        cause = "The rules alone do not refuse it, on what is at hand."
        try:
            self._check(entry)
        except RuleBroken as broken:
            if entry.index not in broken.culprits:
                raise
            cause = f"The rules refuse it as {broken.code}."
        self._refused[entry.index] = describe(entry, self._cache, cause)
        self._cache.append(entry, {})
        self._cache.flush(b"")  # so that `find_refused` goes on from here

    def check_end(self) -> None:
        """Raises if the log ends where a record is due."""
        try:
            self.checker.rules.finish()
        except Refused as error:
            end = self._cache.size
            raise RuleBroken(end, error, range(self._cause, end)) from None

    def _document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        """Returns a document that the rules need. An old one is read from the source again."""
        self.checker.check_waiting()  # so that the rules compute with no unchecked value
        blobs = self._recent.get(entry.index)
        if blobs is None and self._content:
            blobs = self._content.document(content_refs([entry], lambda _: state.salt)[entry.index])
        return Contents(blobs).document(state, entry) if blobs else {}


def _of_kinds(kinds: Kinds) -> re.Pattern[bytes]:
    """Matches entries of these kinds, or of any if none is given, without parsing them."""
    names = "|".join(each.kind for each in kinds) or "[a-z-]+"
    return re.compile(rf".*\napplication/vnd\.cowitness\.({names})\.v".encode())


def _open_state(folder: Path) -> Store:
    unused = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not unused and not (folder / _FOLDER).is_dir():
        raise _not_a_state(folder)
    return Store.open(str(folder.absolute() / _FOLDER), create=True)


def _not_a_state(folder: Path) -> InvalidInput:
    message = f"{quoted(folder, 200)} holds something other than an audit's saved state."
    return InvalidInput("bad-state", message, "Name a new or an empty folder.")
