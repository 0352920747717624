"""Opens an export as a ledger that can only be read.

The log is read from an audited replica, and content from the export's own files.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

from sqlalchemy import Connection

from cowitness.common.errors import InvalidInput, Refused
from cowitness.consensus.records.base import REGISTRY
from cowitness.ledger.audit.audit import check_expectations
from cowitness.ledger.audit.conclusions import Conclusions, entries
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.audit.export.reading import Export
from cowitness.ledger.audit.export_cache import audited_replica
from cowitness.ledger.backend import Reading
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.reading.trust import read_trust
from cowitness.ledger.session import Session
from cowitness.signing.signers.lookup import Signers
from cowitness.signing.trust import Trust
from cowitness.storage.engines import sqlite_engine
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction


class ExportSession(Session):
    """A session that reads an export, and refuses whatever needs the ledger itself."""

    backend: "ExportBackend"

    def caveats(self) -> list[str]:
        export, origin = self.backend.export, self.registry().origin
        said = f"From a verified export of {origin}, as it stood at {entries(export.size)}."
        if export.redacted:
            said += " It is redacted: claims, reasons and arguments may be withheld."
        if not self.trust:
            said += " Whose ledger this is was not checked: set COWITNESS_TRUST to its key."
        return [said]

    def local(self, purpose: str) -> NoReturn:
        raise InvalidInput("needs-database", f"{purpose} needs the database itself, not an export.")

    def require_live(self) -> NoReturn:
        raise _read_only()

    def _open_database(self, where: str) -> "ExportBackend":
        if self.trust is None:
            self.trust = os.environ.get("COWITNESS_TRUST") or None
        trust = None if self.trust is None else read_trust(self.trust)
        return ExportBackend(Path(where), self.signers, trust)


class ExportBackend(LocalBackend):
    """Reads an audited export. Its clock stands at the last entry, so its answers never change."""

    def __init__(self, folder: Path, signers: Signers, trust: Trust | None) -> None:
        self.folder = folder.absolute()
        with ExitStack() as stack:
            self.export, path = stack.enter_context(audited_replica(self.folder))
            store, size = _ReplicaStore(path, self.export, str(folder)), self.export.size
            stack.callback(store.close)
            with store.reading() as transaction:
                end = open_stored(transaction.entries(size - 1, size)[0]).time
                super().__init__(store, signers, lambda: end)
                if trust:  # the cached audit checked only the log in itself
                    note, registry = self.export.checkpoint, self.read([], None).registry
                    said = Conclusions("export", registry, note, self.export.redacted)
                    check_expectations(said, self.export, transaction, Expectations(trust))
            self._closing = stack.pop_all()

    def read(self, subjects: Sequence[str], reader: str | None) -> Reading:
        return self._mark_withheld(super().read(subjects, reader))

    def listed(self, *arguments: Any, **more: Any) -> tuple[Reading, int | None]:
        reading, following = super().listed(*arguments, **more)
        return self._mark_withheld(reading), following

    def cosigned(self) -> list[bytes]:
        return list(self.export.cosigned)

    def rollback(self) -> None:
        """Only a checkpoint that the auditor has kept shows one: that is `verify --since`."""

    def close(self) -> None:
        self._closing.close()

    def _mark_withheld(self, reading: Reading) -> Reading:
        states = reading.states.values() if self.export.redacted else ()
        named = {
            (state.subject, digest)
            for state in states
            if state.salt and not state.erased
            for entry in state.entries.values()
            if entry.record.content_subject() == state.subject != REGISTRY
            for digest in (state.salt, *entry.record.digests())
        }
        if named:
            with self.store.reading() as transaction:
                for subject, _ in named - transaction.small_content(named, 0).keys():
                    reading.states[subject].withheld = True
        return reading


class _ReplicaStore(Store):
    """Refuses every write, so that nothing made from content is ever left in the replica."""

    def __init__(self, path: Path, export: Export, name: str) -> None:
        super().__init__(sqlite_engine(path, durable=False), path, name)
        self._export = export

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Transaction]:
        with super().reading(snapshot=snapshot) as transaction:
            yield _ReplicaTransaction(transaction.connection, self._export)

    def writing(self, *, bulk: bool = False) -> NoReturn:
        raise _read_only()

    def put_to_use(self) -> NoReturn:
        raise _read_only()

    def is_backup(self) -> bool:
        """Says yes, so that no read tries to record a deadline."""
        return True


class _ReplicaTransaction(Transaction):
    def __init__(self, connection: Connection, export: Export) -> None:
        super().__init__(connection, locks_head=False)
        self._export = export

    def content(self, wanted: Collection[tuple[str, str]]) -> dict[str, bytes]:
        """In place of content, a replica has the index of the entry that brought it."""
        places = sorted((int(index), digest) for digest, index in super().content(wanted).items())
        found = ((digest, self._export.blob(index, digest)) for index, digest in places)
        return {digest: data for digest, data in found if data is not None}

    def content_starts(self, wanted: Collection[tuple[str, str]], most: int) -> dict[str, bytes]:
        return {digest: data[:most] for digest, data in self.content(wanted).items()}


def _read_only() -> Refused:
    return Refused(
        "read-only",
        "This is an export, which can only be read.",
        hint="To sign, to ask the gate or to search memories, name the ledger itself.",
    )
