"""What every verb of a `Ledger` builds on: a backend, a keyring, and who is asking."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

from cowitness.consensus.dossier import Dossier
from cowitness.consensus.entries import Statement
from cowitness.consensus.hearing import Hearing
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import EVENT, Testimony
from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Backend, Reading, Submission
from cowitness.ledger.contents import Contents
from cowitness.ledger.local import LocalBackend, now
from cowitness.ledger.views import Receipt, as_receipt
from cowitness.signing.canonical import normal
from cowitness.signing.errors import InvalidInput, NotFound, VerificationFailed
from cowitness.signing.keyring import Keyring
from cowitness.signing.notes import VerifierKey
from cowitness.signing.text import quoted
from cowitness.storage.store import Store

Location = str | os.PathLike[str]

DEFAULT_LEDGER = ".cowitness"
PAGE = 100


def locate(location: Location | None, keys: Location | None) -> tuple[str, Path]:
    """Keys default to a folder beside the ledger's, so that a copy of the ledger holds none."""
    where = os.fspath(location or os.environ.get("COWITNESS_LEDGER") or DEFAULT_LEDGER)
    where = os.path.expanduser(where)  # noqa: PTH111 (it may be a URL)
    beside = DEFAULT_LEDGER if "://" in where else os.path.abspath(where)  # noqa: PTH100
    folder = keys or os.environ.get("COWITNESS_KEYS") or f"{beside}-keys"
    return where, Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 (this never raises)


def is_server(location: str) -> bool:
    return location.startswith(("http://", "https://"))


@dataclass(frozen=True, slots=True)
class Case:
    """One event as one reader found it."""

    dossier: Dossier
    registry: Registry
    size: int
    reader: str | None

    def hearing(self) -> Hearing:
        return self.dossier.hearing(self.registry, self.size)


class Client:
    def __init__(
        self,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        by: str | None = None,
        trust: Location | None = None,
        ca_file: Location | None = None,
        allow_http: bool = False,
    ) -> None:
        """Opens a ledger: a folder, a PostgreSQL URL or a server's URL.

        `by` is the principal for calls that name none; without it they are the first admin's.
        `trust` is the ledger's verifier key or a file with it, and any other ledger is refused. For
        a server it defaults to COWITNESS_TRUST, and then to the key that the URL showed first.
        `ca_file` holds the authorities for TLS; `allow_http` permits plain HTTP beyond loopback.
        """
        where, folder = locate(location, keys)
        self._keyring = Keyring(folder)
        self._by = by
        if trust is None and is_server(where):
            trust = os.environ.get("COWITNESS_TRUST") or None
        self._trust = trust
        self._pinned = () if trust is None else _keys_in(trust)
        self._backend: Backend
        if is_server(where):
            from cowitness.ledger.remote.backend import RemoteBackend
            from cowitness.ledger.remote.transport import Transport

            transport = Transport(where, ca_file=ca_file, allow_http=allow_http)
            self._backend = RemoteBackend(transport, self._keyring, self._pinned)
        else:
            self._backend = LocalBackend(Store.open(where), self._keyring)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _local(self, purpose: str) -> LocalBackend:
        if not isinstance(self._backend, LocalBackend):
            raise InvalidInput(
                "needs-database",
                f"{purpose} needs the database itself, not a server's URL.",
                hint="Name the ledger's folder or its PostgreSQL URL.",
            )
        return self._backend

    def _head(self) -> tuple[Sequence[VerifierKey], bytes]:
        """What needs no principal: the ledger's keys and its checkpoint."""
        keys, checkpoint = self._backend.head()
        self._require_pinned(keys)
        return keys, checkpoint

    def _read(self, subjects: list[str], by: str | None = None) -> Reading:
        return self._trusted(self._backend.read(subjects, by or self._by))

    def _registry(self, by: str | None = None) -> Registry:
        return self._read([], by).registry

    def _case(self, event: str, by: str | None = None, *, sweep: bool = False) -> Case:
        """With `sweep`, a deadline that has passed is put on record first (invariant 7)."""
        subject, reader = subject_of(event), by or self._by
        reading = self._read([subject], reader)
        if sweep and reading.files[subject].overdue(now(), reading.registry):
            self._backend.sweep([subject], reader)
            reading = self._read([subject], reader)
        dossier = cast(Dossier, reading.files[subject])
        if not dossier.entries:
            raise unknown_event(event, reader)
        return Case(dossier, reading.registry, reading.size, reader)

    def _pages(self, mark: str, by: str | None = None, start: int = 0) -> Iterator[Reading]:
        position: int | None = start
        while position is not None:
            reading, position = self._backend.listed(mark, position, PAGE, by or self._by)
            yield self._trusted(reading)

    def _contents(self, case: Case, *, documents: bool = True) -> Contents:
        return Contents.fetch(self._backend, [case.dossier], case.reader, documents=documents)

    def _salt(self, case: Case) -> bytes:
        return self._contents(case, documents=False).salt(case.dossier)

    def _name(self, registry: Registry, by: str | None) -> str:
        """Who signs, as the registry spells it."""
        return registry.principal(by or self._by or registry.founder).name

    def _draft(
        self,
        kind: type[Record],
        registry: Registry,
        by: str | None,
        blobs: Mapping[str, bytes] | None = None,
        /,
        **fields: Any,
    ) -> Submission:
        signer = registry.principal(self._name(registry, by))
        record = kind(origin=registry.origin, by=signer.name, **fields)
        key = self._keyring.get(signer.name, signer.key)
        statement = Statement.sign(record, key)
        # Read back, so that nothing is stored that a reader would refuse. Testimony is spared
        # that: it holds only digests, and names that have been through the same check.
        if Testimony not in kind.__mro__:
            statement = Statement.open(statement.envelope)
        return Submission(statement, blobs or {})

    def _send(self, submission: Submission) -> Receipt:
        return as_receipt(self._backend.submit([submission])[0])

    def _trusted(self, reading: Reading) -> Reading:
        self._require_pinned(reading.registry.ledger_keys)
        return reading

    def _require_pinned(self, keys: Sequence[VerifierKey]) -> None:
        if self._pinned and not any(key in keys for key in self._pinned):
            raise VerificationFailed(
                "unknown-key", f"This is not the ledger with the key {self._pinned[0]}."
            )


def _keys_in(trust: Location) -> Sequence[VerifierKey]:
    from cowitness.ledger.audit.expectations import read_trust

    return read_trust(trust).logs


def subject_of(event: str) -> str:
    if not isinstance(event, str) or "\0" in event:
        raise InvalidInput("bad-record", f"{quoted(event)} cannot be an event's id.")
    return f"{EVENT}{normal(event)}"


def unknown_event(event: str, reader: str | None) -> NotFound:
    """The same answer whether the event is absent or hidden."""
    if reader is None:
        return NotFound("unknown-event", f"There is no event {quoted(event)}.", "Open it first.")
    return NotFound(
        "unknown-event",
        f"There is no event {quoted(event)} that {quoted(reader)} takes part in.",
        hint="Its witnesses and oracles are named when it is opened.",
    )
