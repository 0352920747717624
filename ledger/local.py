"""The backend on a database. A server is this, behind HTTP."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, cast

from cowitness.consensus import admission, rulebook
from cowitness.consensus.content import too_large
from cowitness.consensus.dossier import BRIEFED, DUE, Dossier
from cowitness.consensus.entries import Entry
from cowitness.consensus.files import File
from cowitness.consensus.memory.lists import may_list
from cowitness.consensus.records.base import LEDGER, REGISTRY, Record
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.registry import Principal, Registry
from cowitness.ledger.anchor import Anchor, Rollback
from cowitness.ledger.backend import Ack, BriefFile, Reading, Submission
from cowitness.ledger.mirror import Mirror, fold_file
from cowitness.ledger.rollback import known_rollback
from cowitness.ledger.stored import open_stored
from cowitness.signing.errors import CowitnessError, InvalidInput, NotFound, Refused, Unavailable
from cowitness.signing.keyring import Keyring
from cowitness.signing.notes import VerifierKey
from cowitness.signing.text import quoted
from cowitness.storage import merkle
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction

if TYPE_CHECKING:
    from cowitness.ledger.writer import Writer

_POLL_SECONDS = 0.05
_PAGE = 256


def now() -> int:
    """Microseconds since 1970: the one unit in which time is hashed, stored and compared."""
    return time.time_ns() // 1000


class LocalBackend:
    def __init__(self, store: Store, keyring: Keyring, clock: Callable[[], int] = now) -> None:
        self.store, self.keyring, self._clock = store, keyring, clock
        self._mirror = Mirror()

    @cached_property
    def writer(self) -> "Writer":
        from cowitness.ledger.writer import Writer

        return Writer(self.store, self.keyring, self._clock)

    def head(self) -> tuple[Sequence[VerifierKey], bytes]:
        reading = self.read([], None)
        return reading.registry.ledger_keys, reading.checkpoint

    def submit(self, submissions: Sequence[Submission]) -> list[Ack]:
        acks = self.writer.submit(submissions)
        if any(ack.entry.record.erases() for ack in acks):
            self.store.scrub()
        return acks

    def submit_each(self, batches: Sequence[Sequence[Submission]]) -> list[list[Ack] | Exception]:
        """Each batch's outcome. No refusal tells of a subject that is hidden from its signer."""
        outcomes = self.writer.submit_each(batches)
        for place, acks in enumerate(outcomes):
            if isinstance(acks, list) and any(ack.entry.record.erases() for ack in acks):
                try:
                    self.store.scrub()
                except Unavailable as error:
                    outcomes[place] = error
        return outcomes

    def sweep(self, subjects: Sequence[str] | None, reader: str | None) -> None:
        with self.store.reading() as transaction:
            look = self._look(transaction)
            registry = look.registry
            if subjects is None:
                subjects = [due for _, due in transaction.marked(DUE, stop=self._clock() + 1)]
            elif reader is not None:  # no reader gets to take the writers' lock for nothing
                files = look.load(subjects)
                subjects = [f.subject for f in files if f.overdue(self._clock(), registry)]
        # Someone who may only read sees the verdict that stands, and leaves the log as it is.
        if subjects and self.keyring.has(LEDGER, registry.ledger_keys[-1].key):
            with suppress(Rollback):  # and so does everyone while the ledger signs nothing
                for start in range(0, len(subjects), _PAGE):
                    self.writer.sweep(subjects[start : start + _PAGE])

    def read(self, subjects: Sequence[str], reader: str | None) -> Reading:
        with self.store.reading() as transaction:
            return self._look(transaction).reading(subjects, reader)

    def listed(
        self, mark: str, start: int, most: int, reader: str | None
    ) -> tuple[Reading, int | None]:
        """Pages are filled with what is shown, so that neither length nor cursor tells of more."""
        rulebook.check_list(mark)
        with self.store.reading() as transaction:
            look = self._look(transaction)
            shown = []
            if reader is None or may_list(mark, look.principal(reader), look):
                shown = list(islice(look.listed(mark, start, most + 1, reader), most + 1))
        files = {file.subject: file for file in shown[:most]}
        following = shown[most].marks()[mark] if len(shown) > most else None
        return Reading(look.size, look.checkpoint, look.registry, files), following

    def shown(self, start: int, most: int, reader: str) -> tuple[list[Entry[Record]], int]:
        """Of the next `most` entries, those that the reader may see, and where they end."""
        with self.store.reading() as transaction:
            look = self._look(transaction)
            stop = min(start + most, look.size)
            entries = list(
                map(open_stored, transaction.entries(start, stop) if start < stop else ())
            )
            subjects = {subject for entry in entries for subject in entry.record.subjects()}
            files = look.reading(list(subjects), reader).files
        shown = [e for e in entries if any(e.id in files[s].entries for s in e.record.subjects())]
        return shown, max(start, stop)

    def content(
        self, wanted: Collection[tuple[str, str]], reader: str | None, most_bytes: int = 0
    ) -> dict[str, bytes]:
        with self.store.reading() as transaction:
            if reader is not None:
                wanted = self._look(transaction).readable(wanted, reader)
            if most_bytes and len(wanted) > 1 and transaction.content_bytes(wanted) > most_bytes:
                raise too_large("The content asked for at one time", most_bytes)
            return transaction.content(wanted)

    def brief(self, event: str, verifier: str) -> BriefFile:
        with self.store.reading() as transaction:
            look = self._look(transaction)
            look.registry.require(verifier, "verifier")
            dossier = cast(Dossier, look.get(EVENT + event))
            known = dossier.entries and dossier.known_to(look.principal(verifier), look)
            if known:  # first, or a blind witness would learn whether there is a dispute
                admission.check_verifier(dossier, verifier, look.registry)
            if not known or dossier.brief is None or dossier.erased:
                raise NotFound("no-brief", f"There is no brief for {quoted(event)}.")
            exhibits = sorted(dossier.briefs[dossier.brief.id])
            documents = {document for _, document in exhibits}
            digests = {dossier.brief.record.salt}
            for word in (word for spoken in dossier.words.values() for word in spoken):
                if word.record.content in documents:
                    digests.update(word.record.digests())
            content = transaction.content([(dossier.subject, digest) for digest in digests])
        return BriefFile(dossier.brief, exhibits, dict(sorted(content.items())))

    def briefed(self, verifier: str) -> list[str]:
        with self.store.reading() as transaction:
            subjects = [subject for _, subject in transaction.marked(BRIEFED)]
            look = self._look(transaction)
            look.registry.require(verifier, "verifier")
            dossiers = cast(list[Dossier], look.load(subjects))
        events = []
        for dossier in dossiers:
            with suppress(Refused):
                admission.check_verifier(dossier, verifier, look.registry)
                if dossier.awaits_finding(verifier, look.registry, look.size):
                    events.append(dossier.event)
        return events

    def entries(self, start: int, stop: int, reader: str | None) -> list[bytes]:
        with self.store.reading() as transaction:
            if reader is not None:
                self._look(transaction).registry.require(reader, "auditor")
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

    def rollback(self) -> Rollback | None:
        with self.store.reading() as transaction:
            registry = self._look(transaction).registry
            return known_rollback(transaction, registry, Anchor(self.keyring.folder))

    def own_keys(self, origin: str) -> list[VerifierKey]:
        """The keys whose checkpoints under `origin` are this ledger's, lost entries or not."""
        known = self.read([], None).registry.ledger_keys
        keys = {each.key for each in known}
        # A lost rotation leaves its key in the keyring, but so does any ledger that shares it.
        if any(each.name == origin for each in known):
            with suppress(CowitnessError):  # such as a passphrase that this process lacks
                keys.update(key.public for key in self.keyring.all(LEDGER))
        return [VerifierKey(origin, key) for key in keys]

    def wait(self, size: int, timeout: float) -> None:
        end = time.monotonic() + timeout
        while (left := end - time.monotonic()) > 0:
            with self.store.reading() as transaction:
                if transaction.head()[0] != size:
                    return
            time.sleep(min(left, _POLL_SECONDS))

    def forget(self) -> None:
        """Drops every file that was read through the indexes, once those have been remade."""
        with self._mirror.lock:
            self._mirror.clear()
        vars(self).pop("writer", None)

    def close(self) -> None:
        self.store.close()

    def _look(self, transaction: Transaction) -> "_Look":
        with self._mirror.lock:
            size, note = transaction.head()
            if size == 0 and not note:
                raise self.store.absent()
            mirror = self._mirror
            if size < mirror.size or (size == mirror.size and note != mirror.checkpoint):
                mirror.clear()  # restored: the writer and the audit are what refuse that
            behind = size > mirror.size
            new = transaction.filed([REGISTRY], mirror.size, size)[REGISTRY] if behind else []
            return _Look(transaction, size, note, mirror.advance(size, note, new))


class _Look:
    """The files at one size of the log, and what each reader is shown of them."""

    def __init__(
        self, transaction: Transaction, size: int, checkpoint: bytes, registry: Registry
    ) -> None:
        self._transaction = transaction
        self.size, self.checkpoint, self.registry = size, checkpoint, registry
        self._files: dict[str, File] = {REGISTRY: registry}

    def get(self, subject: str) -> File:
        return self.load([subject])[0]

    def touched_by(self, name: str, since: int) -> list[str]:
        return []

    def load(self, subjects: Sequence[str]) -> list[File]:
        new = [subject for subject in subjects if subject not in self._files]
        for subject, filed in self._transaction.filed(new, stop=self.size).items():
            entries = map(open_stored, filed)
            self._files[subject] = fold_file(subject, entries, self.registry, self.size)
        return [self._files[subject] for subject in subjects]

    def reading(self, subjects: Sequence[str], reader: str | None) -> Reading:
        files = self.load(subjects)
        if reader is not None:
            principal = self.principal(reader)
            files = [self._as_shown(file, principal) for file in files]
        return Reading(self.size, self.checkpoint, self.registry, {f.subject: f for f in files})

    def listed(self, mark: str, start: int, step: int, reader: str | None) -> Iterator[File]:
        while True:
            page = self._transaction.marked(mark, start, most=step + 1)
            # A look of its own for each step, so that hidden files do not pile up in memory.
            look = _Look(self._transaction, self.size, self.checkpoint, self.registry)
            files = look.reading([subject for _, subject in page[:step]], reader).files
            # A file that is withheld in part is on a list only if what is shown puts it there.
            yield from (file for file in files.values() if mark in file.marks())
            if len(page) <= step:
                return
            start, step = page[step][0], _PAGE

    def readable(self, wanted: Collection[tuple[str, str]], reader: str) -> set[tuple[str, str]]:
        principal = self.principal(reader)
        allowed = {
            (file.subject, digest)
            for file in self.load(list({shelf for shelf, _ in wanted} - {REGISTRY}))
            for entry in file.shown_to(principal, self)
            for digest in (entry.record.own_salt(), *entry.record.digests())
        }
        admin_notes = principal.holds("auditor") or principal.holds("admin")
        return {pair for pair in wanted if pair in allowed or (pair[0] == REGISTRY and admin_notes)}

    def principal(self, reader: str) -> Principal:
        principal = self.registry.principal(reader)
        if principal.revoked:
            raise Refused("revoked", f"{quoted(principal.name)} has been revoked.")
        return principal

    def _as_shown(self, file: File, reader: Principal) -> File:
        shown = file.shown_to(reader, self)
        if not shown:
            return rulebook.new_file(file.subject)
        if len(shown) == len(file.entries) and not file.is_blind_to(reader.name):
            return file
        return fold_file(file.subject, shown, self.registry, self.size, partial=True)


def _check_within(transaction: Transaction, *bounds: int) -> None:
    size = transaction.head()[0]
    if sorted(within := [0, *bounds, size]) != within:
        raise InvalidInput("no-such-entry", f"That is outside the log, which has {size} entries.")
