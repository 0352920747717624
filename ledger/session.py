"""The internal API under every verb: a backend, the signers, and who is asking."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from cowitness.common.errors import InvalidInput, NotFound, VerificationFailed
from cowitness.common.places import Location, is_server, locate
from cowitness.common.text import quoted
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import RESOURCE
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Statement
from cowitness.consensus.records.events import EVENT, Testimony
from cowitness.consensus.registry import Principal, Registry
from cowitness.ledger.backend import Backend, Reading, Submission
from cowitness.ledger.local.backend import LocalBackend, now
from cowitness.ledger.reading.contents import contents_in_turn, fetch_contents
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import Search
from cowitness.ledger.results.views import Receipt
from cowitness.ledger.watching import EventWatch
from cowitness.signing.canonical import normal
from cowitness.signing.keys import Signer
from cowitness.signing.notes import VerifierKey
from cowitness.signing.passkeys import Passkey
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.store import Store

PAGE = 100
LOOK_AGAIN_SECONDS = 0.5
"""A deadline passes without a write, so even a quiet log is read again this often."""


class Drafted(Exception):
    """Ends a verb where it would sign, and carries what it would have signed."""

    def __init__(self, record: Record, blobs: Mapping[str, bytes]) -> None:
        self.record, self.blobs = record, blobs


class Session:
    """Takes what `Ledger` takes. A method's `by` overrides the session's."""

    only_drafts = False
    """If set, a write raises `Drafted`."""

    def __init__(
        self,
        location: Location | None,
        keys: Location | None,
        by: str | None,
        trust: Location | None,
        ca_file: Location | None,
        allow_http: bool,
        signers: Mapping[str, Signer | str] | None,
    ) -> None:
        where, folder = locate(location, keys)
        self.keyring = Keyring(folder)
        self.signers = Signers(self.keyring, signers)
        self.by, self.watch = by, EventWatch()
        if trust is None and is_server(where):
            trust = os.environ.get("COWITNESS_TRUST") or None
        self.trust = trust
        self._pinned = () if trust is None else _keys_in(trust)
        self.backend: Backend
        if is_server(where):
            from cowitness.ledger.remote.backend import RemoteBackend
            from cowitness.ledger.remote.transport import Transport

            transport = Transport(where, ca_file=ca_file, allow_http=allow_http)
            self.backend = RemoteBackend(transport, self.signers, self._pinned)
        else:
            self.backend = self._open_database(where)

    def local(self, purpose: str) -> LocalBackend:
        """The backend, for work that a server's client cannot do."""
        if not isinstance(self.backend, LocalBackend):
            raise InvalidInput(
                "needs-database",
                f"{purpose} needs the database itself, not a server's URL.",
                hint="Name the ledger's folder or its PostgreSQL URL.",
            )
        return self.backend

    def head(self) -> tuple[Sequence[VerifierKey], bytes]:
        """What needs no principal: the ledger's keys and its checkpoint."""
        keys, checkpoint = self.backend.head()
        self._require_pinned(keys)
        return keys, checkpoint

    def now(self) -> int:
        """The ledger's clock. A server's client goes by its own, and the server has the say."""
        return self.backend.now() if isinstance(self.backend, LocalBackend) else now()

    def require_live(self) -> None:
        """Raises for an export, in which nothing is signed and which no gate may go by."""

    def caveats(self) -> list[str]:
        """What a person must know of every answer from here."""
        return []

    def read(self, subjects: list[str], by: str | None = None) -> Reading:
        return self.trusted(self.backend.read(subjects, by or self.by))

    def registry(self, by: str | None = None) -> Registry:
        return self.read([], by).registry

    def event(self, event: str, by: str | None = None) -> LoadedEvent:
        reading = self.read([subject_of(event)], by)
        return self._with_resources([event_in(reading, event, by or self.by)])[0]

    def pages(
        self, list_name: str, by: str | None = None, start: int = 0, search: Search | None = None
    ) -> Iterator[Reading]:
        position: int | None = start
        while position is not None:
            reading, position = self.backend.listed(
                list_name, position, PAGE, by or self.by, search
            )
            yield self.trusted(reading)

    def event_pages(
        self, list_name: str, by: str | None, start: int = 0, search: Search | None = None
    ) -> Iterator[list[LoadedEvent]]:
        """The events on a list that the reader sees whole."""
        for page in self.pages(list_name, by, start, search):
            yield [
                page.event(state, by or self.by)
                for state in cast(Iterable[EventState], page.states.values())
                if not state.partial
            ]

    def events(
        self,
        list_name: str,
        by: str | None,
        start: int = 0,
        search: Search | None = None,
        *,
        short: bool = False,
    ) -> Iterator[tuple[LoadedEvent, Contents]]:
        """The same one by one, with their content. If `short`, long testimony is abridged."""
        for found in self.event_pages(list_name, by, start, search):
            states = [each.state for each in found]
            contents = contents_in_turn(self.backend, states, by or self.by, short=short)
            yield from zip(self._with_resources(found), contents, strict=True)

    def contents(self, loaded: LoadedEvent, *, documents: bool = True) -> Contents:
        return fetch_contents(self.backend, [loaded.state], loaded.reader, documents=documents)

    def salt(self, loaded: LoadedEvent) -> bytes:
        return self.contents(loaded, documents=False).salt(loaded.state)

    def name(self, registry: Registry, by: str | None) -> str:
        """Who signs, as the registry spells it."""
        return self.principal(registry, by).name

    def principal(self, registry: Registry, by: str | None) -> Principal:
        """Who signs or reads: `by`, or else the session's own, or else the first admin."""
        return registry.principal(by or self.by or registry.founder)

    def signer(self, principal: Principal) -> Signer:
        """For the first of its Ed25519 keys that is at hand. Raises `no-private-key`."""
        name = principal.name
        keys = [each for each in principal.keys if not isinstance(each, Passkey)]
        if not keys:
            hint = "An admin gives them a first key with: cowitness key add NAME"
            if principal.keys or principal.replaced_at >= 0:
                hint = "An admin can replace their keys: cowitness enroll --update --public-key …"
            message = f"{quoted(name)} has no key that signs outside a browser."
            raise NotFound("no-private-key", message, hint)
        held = (each for each in keys if len(keys) == 1 or self.signers.has(name, each))
        return self.signers.get(name, next(held, keys[0]))

    def draft(
        self,
        kind: type[Record],
        registry: Registry,
        by: str | None,
        blobs: Mapping[str, bytes] | None = None,
        /,
        **fields: Any,
    ) -> Submission:
        """Signs a record, and sends nothing."""
        self.require_live()
        record = kind(origin=registry.origin, by=self.name(registry, by), **fields)
        if self.only_drafts:
            raise Drafted(record, blobs or {})
        registry.check_writable(record)  # before a key is asked, or a backup put to use
        statement = Statement.sign(record, self.signer(registry.principal(record.by)))
        # Read back, so that nothing is stored that a reader would refuse. Testimony is spared
        # that: it holds only digests, and names that have been through the same check.
        if not isinstance(record, Testimony):
            statement = Statement.open(statement.envelope)
        return Submission(statement, blobs or {})

    def send(self, submission: Submission) -> Receipt:
        return self.backend.submit([submission])[0].receipt()

    def trusted(self, reading: Reading) -> Reading:
        """The same reading, unless it is of another ledger than the one that is pinned."""
        self._require_pinned(reading.registry.ledger_keys)
        return reading

    def _open_database(self, where: str) -> LocalBackend:
        return LocalBackend(Store.open(where), self.signers)

    def _with_resources(self, events: list[LoadedEvent]) -> list[LoadedEvent]:
        subjects = {
            RESOURCE + resource
            for each in events
            for action in each.state.newest_policy(each.registry, each.size).actions or ()
            if (resource := each.state.resource(action, each.registry, each.size))
        }
        if not subjects:
            return events
        resources = self.read(sorted(subjects), events[0].reader).states
        return [replace(each, resources=resources) for each in events]

    def _require_pinned(self, keys: Sequence[VerifierKey]) -> None:
        if self._pinned and not any(key in keys for key in self._pinned):
            raise VerificationFailed(
                "unknown-key", f"This is not the ledger with the key {self._pinned[0]}."
            )


def _keys_in(trust: Location) -> Sequence[VerifierKey]:
    from cowitness.ledger.reading.trust import read_trust

    return read_trust(trust).logs


def subject_of(event: str) -> str:
    if not isinstance(event, str) or "\0" in event:
        raise InvalidInput("bad-record", f"{quoted(event)} cannot be an event's id.")
    return f"{EVENT}{normal(event)}"


def event_in(reading: Reading, event: str, reader: str | None) -> LoadedEvent:
    state = cast(EventState, reading.states[subject_of(event)])
    if not state.entries:
        raise unknown_event(event, reader)
    return reading.event(state, reader)


def unknown_event(event: str, reader: str | None) -> NotFound:
    """The same answer whether the event is absent or hidden."""
    if reader is None:
        return NotFound("unknown-event", f"There is no event {quoted(event)}.", "Open it first.")
    return NotFound(
        "unknown-event",
        f"There is no event {quoted(event)} that {quoted(reader)} takes part in.",
        hint="Its witnesses and oracles are named when it is opened.",
    )
