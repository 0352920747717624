"""The backend for a ledger behind a server. It checks each answer's signatures and proofs."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from threading import Lock
from typing import Any, TypeVar, cast

import orjson
from cachetools import LRUCache

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable, VerificationFailed
from cowitness.common.text import fold
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import Entry, holds, split_entry
from cowitness.consensus.records.events import BriefRecord
from cowitness.consensus.registry import Registry
from cowitness.consensus.rulebook import load_subject
from cowitness.consensus.subjects import RegistryState, SubjectState
from cowitness.ledger.backend import Ack, Changes, Reading, Rollback, Submission
from cowitness.ledger.reading.registry import VerifiedRegistry
from cowitness.ledger.reading.saved import SavedRegistry
from cowitness.ledger.remote import messages, tokens
from cowitness.ledger.remote.messages import H, M, Route
from cowitness.ledger.remote.pinned import PinnedServer, SignedHead
from cowitness.ledger.remote.pins import PinFile
from cowitness.ledger.remote.transport import Transport, Unauthorised, bad_answer
from cowitness.ledger.remote.wire import write_batch
from cowitness.ledger.results.briefs import StoredBrief
from cowitness.ledger.results.search import Search
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import VerifierKey
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.merkle import leaf_hash
from cowitness.storage.timestamps import Timestamp
from cowitness.storage.transaction import END

T = TypeVar("T")

_REMEMBERED_SUBJECTS = 10_000


class RemoteBackend:
    def __init__(
        self, transport: Transport, signers: Signers, trust: Sequence[VerifierKey]
    ) -> None:
        self._transport, self._signers = transport, signers
        self._server = PinnedServer(transport, signers.keyring.folder, trust)
        self._verified = VerifiedRegistry(SavedRegistry(transport.url))
        self._tokens: dict[str, str] = {}
        self._latest = _LastSeen()

    def head(self) -> tuple[Sequence[VerifierKey], bytes]:
        _, head = self._server.ask(messages.IDENTITY, {}, self._transport.call)
        return self._server.lineage.keys, head.note

    def submit(self, submissions: Iterable[Submission]) -> list[Ack]:
        submissions = list(submissions)
        send = partial(self._transport.call, body=write_batch(submissions))
        answer, head = self._server.ask(messages.SUBMIT, {}, send)
        entries = [head.open(each) for each in answer.acks]
        if [entry.id for entry in entries] != [each.statement.id for each in submissions]:
            raise VerificationFailed(
                "missing-entry", "The server acknowledged other statements than those sent."
            )
        for entry in entries:
            self._latest.note(entry.record.subjects()[0], entry, head)
        return [Ack(e, head.note, a.repeated) for e, a in zip(entries, answer.acks, strict=True)]

    def read(self, subjects: Sequence[str], reader: str | None) -> Reading:
        """Past the server's limit on subjects, earlier states are as of an earlier size."""
        states: dict[str, SubjectState] = {}
        for some in list(_chunks(subjects, messages.SUBJECTS)) or [[]]:
            reading, _ = self._read_files(messages.READ_FILES, {}, {"subjects": some}, reader)
            if reading.states.keys() != set(some):
                raise bad_answer(self._transport.url, "it holds other subjects than were asked for")
            states.update(reading.states)
        return replace(reading, states=states)

    def listed(
        self,
        list_name: str,
        start: int,
        most: int,
        reader: str | None,
        search: Search | None = None,
    ) -> tuple[Reading, int | None]:
        start = max(start, 0)
        query = {"list": list_name, "start": start, "limit": min(most, messages.SUBJECTS)}
        asked = {"search": messages.SearchWanted.of(search).model_dump_json()} if search else {}
        reading, following = self._read_files(messages.LIST_FILES, query | asked, None, reader)
        found_at = (reading.place(state, list_name) for state in reading.states.values())
        places = [-1 if place is None else place for place in found_at]
        descending = bool(search and search.newest_first)
        ahead = range(start or reading.size, 0, -1) if descending else range(start, END)
        # Each page must bring something new, or a server could keep its client turning pages.
        stalls = following is not None and not (places and following in ahead[1:])
        if stalls or any(place not in ahead for place in places):
            raise bad_answer(self._transport.url, "the page is not part of that list")
        if search is None:
            return reading, following
        if descending and places != sorted(places, reverse=True):
            raise bad_answer(self._transport.url, "it does not list the newest first")
        # No server is taken at its word for what matches.
        search.check(reading.registry)
        states = cast(Mapping[str, EventState], reading.states).items()
        found = {s: e for s, e in states if search.matches(reading.event(e, reader))}
        return replace(reading, states=found), following

    def content(
        self, wanted: Collection[tuple[str, str]], reader: str | None, *, first: int | None = None
    ) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        requests = list(_chunks(sorted(wanted), messages.DIGESTS))
        while requests:
            some = requests.pop()
            try:
                asked = {"wanted": some, "first": first}
                found.update(self._fetch(messages.READ_CONTENT, asked, reader).content)
            except InvalidInput as error:
                if error.code != "too-large" or len(some) == 1:
                    raise
                requests += [some[: len(some) // 2], some[len(some) // 2 :]]
        return found

    def brief(self, event: str, verifier: str) -> StoredBrief:
        answer, head = self._ask(messages.BRIEF, {"event": event}, None, verifier)
        entry = head.open(answer.brief)
        if not holds(entry, BriefRecord):
            raise VerificationFailed("wrong-content", f"Entry {entry.index} is not a brief.")
        return StoredBrief(entry, answer.exhibits, answer.content)

    def briefed(self, verifier: str) -> list[str]:
        return self._fetch(messages.BRIEFS, None, verifier).events

    def entries(self, start: int, stop: int, reader: str | None) -> list[bytes]:
        found: list[bytes] = []
        for first in range(start, stop, messages.ENTRIES):
            end = min(first + messages.ENTRIES, stop)
            query = {"start": first, "stop": end}
            answer, head = self._ask(messages.READ_ENTRIES, query, None, reader)
            if len(answer.entries) != end - first:
                raise VerificationFailed("missing-entry", "The server left entries out.")
            head.require(answer.entries[-1], end - 1, answer.proof)
            _require_chain(answer.entries, first)
            found += answer.entries
        return found

    def prove_inclusion(self, index: int, size: int, reader: str | None) -> list[bytes]:
        answer = self._transport.get(messages.INCLUSION, index=index, size=size)
        return messages.split_hashes(answer.proof)

    def prove_consistency(self, old: int, new: int) -> list[bytes]:
        return messages.split_hashes(self._server.consistency(old, new))

    def cosigned(self) -> list[bytes]:
        answer = self._transport.get(messages.COSIGNED)
        return [note.encode() for note in answer.checkpoints]

    def timestamps(self, start: int) -> tuple[list[Timestamp], int | None]:
        answer = self._transport.get(messages.TIMESTAMPS, start=start)
        return [Timestamp(each.checkpoint, each.token) for each in answer.items], answer.next

    def rollback(self) -> Rollback | None:
        """It is not checked: a server that lies here only stops its own clients."""
        lost = self._transport.get(messages.ROLLBACK).lost
        if lost is None:
            return None
        tree = Checkpoint(lost.origin, lost.size, lost.root)
        return Rollback(tree, lost.found, "as the server itself says")

    def wait(self, size: int, timeout: float) -> None:
        seconds = min(max(timeout, 0), messages.WAIT_SECONDS)
        self._transport.call("checkpoint", {"after": size, "wait": f"{seconds:.3f}"})

    def changes(self, after: int, timeout: float, reader: str | None) -> Changes:
        self.wait(after, timeout)
        answer = self.call(messages.CHANGES.path, {"after": after}, None, reader)
        found = self._transport.parse(messages.CHANGES, answer)
        events, grew = (
            None if found.events is None else frozenset(found.events),
            found.size != after,
        )
        return Changes(found.size, events, resources=grew, asks_again=grew)

    def close(self) -> None:
        self._transport.close()

    def _read_files(
        self,
        route: Route[messages.Files],
        query: Mapping[str, Any],
        body: object,
        reader: str | None,
    ) -> tuple[Reading, int | None]:
        """Calls a route that answers with subjects' entries, and checks and replays them."""
        verified = self._verified
        if not verified.size:
            self._resume(reader)
        while True:
            with verified.lock:
                known, start = verified.registry, verified.size
            asked = {**query, "registry_from": start}
            answer, head = self._ask(route, asked, body, reader)
            new = _in_order([head.open(each) for each in answer.registry])
            with verified.lock:
                if start and verified.registry is not known:
                    continue
                if verified.size and verified.registry.origin != head.key.name:
                    verified.clear()  # a successor may have lost entries that this registry holds
                    continue
                if head.size > verified.size:
                    unseen = [entry.raw for entry in new if entry.index >= verified.size]
                    verified.advance(head.size, head.note, unseen, proved=True)
                registry = verified.registry
            self._latest.require(RegistryState(registry), head)
            states = {each.subject: self._load(each, registry, head) for each in answer.files}
            return Reading(head.size, head.note, registry, states, answer.time), answer.next

    def _fetch(self, route: Route[M], body: object, reader: str | None) -> M:
        """Calls a route as a principal. Only the form of the answer is checked."""
        return self._transport.parse(route, self.call(route.path, {}, body, reader))

    def call(self, path: str, query: Mapping[str, Any], body: object, reader: str | None) -> bytes:
        """Calls a route as a principal. The answer is unchecked."""
        data = None if body is None else orjson.dumps(body)
        name = reader or self._server.lineage.founder
        refusal: CowitnessError | None = None
        last = self._tokens.get(name)
        for token in self._tokens_of(name, last):
            try:
                answer = self._transport.call(path, query, data, token)
            except Unauthorised as unauthorised:
                refusal, was_fresh = unauthorised.error, token is not last
                self._tokens.pop(name, None)
                if was_fresh and refusal.code != "unknown-key":  # another key would fare no better
                    break
            else:
                self._tokens[name] = token
                if refusal:  # so that the next process need not sign with other keys first
                    likely = self._likely_key(name)
                    likely.swap(likely.get(), str(tokens.open_token(token).key).encode())
                return answer
        raise cast(CowitnessError, refusal)

    def _resume(self, reader: str | None) -> None:
        """Takes up the registry that an earlier process checked, if it is still the server's.

        Its entries were proved to be in a tree, which the server's must extend. A count then shows
        that the server has no others among them.
        """
        verified = self._verified
        if saved := verified.saved.read():
            tree, count = Checkpoint.peek(saved.checkpoint), len(saved.registry.entries)
            asked = {"registry_from": tree.size}
            answer, head = self._ask(messages.READ_FILES, asked, {"subjects": []}, reader)
            if answer.registry_skipped == count and self._server.joins(tree, head.checkpoint):
                verified.resume(saved.registry, tree.size, saved.checkpoint)

    def _tokens_of(self, name: str, last: str | None) -> Iterator[str]:
        """Tokens to try: the last that worked, then one for each key, as any may be current."""
        if last:
            if tokens.open_token(last).expires > time.time() + tokens.DEFAULT_SECONDS / 2:
                yield last
            self._server.identify()  # a successor has another origin
        origin, declined = self._server.lineage.origin, None
        likely = self._likely_key(name).get().decode(errors="replace")
        for key in self._signers.candidates(name, likely):
            try:
                yield tokens.sign_token(origin, name, key)
            except Unavailable as error:
                if error.code != "signer-failed":
                    raise
                declined = declined or error  # its owner may know it for the wrong key
        if declined:
            raise declined

    def _likely_key(self, name: str) -> PinFile:
        """Holds the key that the server last accepted for this principal."""
        folder = self._signers.keyring.folder
        return PinFile(folder, f"{self._transport.url} {fold(name)}", "reader")

    def _ask(
        self, route: Route[H], query: Mapping[str, Any], body: object, reader: str | None
    ) -> tuple[H, SignedHead]:
        return self._server.ask(route, query, partial(self.call, body=body, reader=reader))

    def _load(
        self, shown: messages.ShownFile, registry: Registry, head: SignedHead
    ) -> SubjectState:
        if shown.subject == REGISTRY:
            return RegistryState(registry)
        entries = _in_order([head.open(each) for each in shown.entries])
        state = load_subject(shown.subject, entries, registry, head.size, partial=shown.partial)
        if entries and not state.partial:
            self._latest.require(state, head)
            if isinstance(state, EventState):  # another reader, or a later round, may hide these
                entries = [each for each in entries if not state.gives_away(each.record)]
            self._latest.note(state.subject, entries[-1], head)
        return state


class _LastSeen:
    """Remembers the last entry of each recent subject, and fails if the server later hides it.

    No proof shows that a server gave all of a subject's entries, so this is the only such check.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._seen: LRUCache[tuple[str, str], tuple[int, str]] = LRUCache(_REMEMBERED_SUBJECTS)

    def note(self, subject: str, entry: Entry[Record], head: SignedHead) -> None:
        place, seen = (head.key.name, subject), (entry.index, entry.id)
        with self._lock:
            self._seen[place] = max(self._seen.get(place, seen), seen)

    def require(self, state: SubjectState, head: SignedHead) -> None:
        with self._lock:
            index, statement = self._seen.get((head.key.name, state.subject), (head.size, ""))
        if index < head.size and statement not in state.entries:
            raise VerificationFailed(
                "missing-entry", f"The server now hides entry {index}.", index=index
            )


def _in_order(entries: list[Entry[Record]]) -> list[Entry[Record]]:
    if any(one.index >= other.index for one, other in pairwise(entries)):
        raise VerificationFailed("misfiled", "The server gave entries out of order.")
    return entries


def _require_chain(entries: Sequence[bytes], first: int) -> None:
    for index, (before, entry) in enumerate(pairwise(entries), first + 1):
        try:
            if split_entry(entry)[2] != leaf_hash(before):
                raise InvalidInput("broken-chain", "It does not follow the entry before it.")
        except InvalidInput as error:
            raise rulebook.failure(index, error) from None


def _chunks(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    return (items[start : start + most] for start in range(0, len(items), most))
