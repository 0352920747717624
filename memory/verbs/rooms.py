"""The verbs that make rooms, change their terms, and list them."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, Unpack, cast

from cowitness.common.errors import NotFound
from cowitness.common.text import fold, quoted
from cowitness.consensus.memory.rooms import ROOMS, RoomState, unknown_room
from cowitness.consensus.records import memory as records
from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.declarations import check_keywords, verb
from cowitness.ledger.verbs.batch import listed
from cowitness.memory.backends.messages import Query, RoomCounts
from cowitness.memory.loader import Loader
from cowitness.memory.verbs.base import VerbsOnMemory
from cowitness.memory.views import Room


class RoomTerms(TypedDict, total=False):
    """Who may use a room, and who settles its facts. A term that is None is not set.

    Attributes:
        members: Admit these principals.
        orgs: Admit these organisations. None among them admits those who have none.
        everyone: Admit every principal.
        within_orgs: Check pairs within one organisation too, as a new room does.
        owners: Maps a key, or a prefix ending in *, to the organisation that settles its facts.
            These stand in the log.
        host: Who sets the terms. A new room's is the signer, unless an admin names another.
    """

    members: Iterable[str] | None
    orgs: Iterable[str | None] | None
    everyone: bool | None
    within_orgs: bool | None
    owners: Mapping[str, str] | None
    host: str | None


class RoomVerbs(VerbsOnMemory):
    @verb
    def create_room(self, name: str, *, by: str | None = None, **terms: Unpack[RoomTerms]) -> Room:
        """Make a room for its host, and for the `members`, `orgs` or `everyone` that it admits.

        Returns the `Room`.
        Raises `room-exists`, `not-host`, or `unknown-organisation` for an owner.
        """
        loader = self._loader(by)
        return self._set_terms(loader, {"room": name, "host": loader.principal.name}, terms)

    @verb
    def update_room(self, name: str, *, by: str | None = None, **terms: Unpack[RoomTerms]) -> Room:
        """As the host or an admin, set those terms of a room that are given.

        Members read the room's whole history. `owners` binds the memories written from now on.

        Args:
            name: The room's name.

        Returns the `Room`.
        Raises `unknown-room`, `not-host`, `unknown-organisation`, `too-many`, or `stale` in a race.
        """
        loader = self._loader(by)
        state = load_room(loader, name)
        if not state.history:
            raise unknown_room(name, loader.reader)
        old = state.terms.model_dump(exclude={"origin", "by"})
        return self._set_terms(loader, old | {"replaces": state.history[-1].id}, terms)

    @verb
    def room(self, name: str, *, by: str | None = None) -> Room:
        """Return the `Room` called `name`, with its terms and counts. Raises `unknown-room`."""
        loader = self._loader(by)
        return self._describe_rooms(loader, [loader.room(room_name(name))])[0]

    @verb
    def rooms(self, *, by: str | None = None) -> list[Room]:
        """List the rooms that you may read, each with its terms and counts."""
        loader, found = self._loader(by), []
        for page in self._session.pages(ROOMS, by):
            loader.take(page)
            found += self._describe_rooms(loader, loader.load(page.states))
        return found

    @verb
    def room_terms(self, name: str, *, by: str | None = None) -> Room | None:
        """Internal. A room without its counts, which an admin sees even from outside; or None."""
        state = load_room(self._loader(by), name)
        return _view(state.terms) if state.history else None

    def _describe_rooms(self, loader: Loader, states: Iterable[RoomState]) -> list[Room]:
        rooms = [state.terms for state in states if loader.may_read(state)]
        names = [terms.room for terms in rooms]
        counts = self._backend.tally(loader.reader, names).tallies if rooms else []
        return list(map(_view, rooms, counts))

    def _draft_room(self, loader: Loader, terms: dict[str, Any]) -> Submission:
        registry = loader.registry
        names = {registry.principal(name).name for name in listed(terms.get("members", ()))}
        orgs = {org and fold(org): org for org in listed(terms.get("orgs", ()))}
        terms = terms | {
            "host": registry.principal(terms["host"]).name,
            "members": sorted(names),
            "orgs": sorted(orgs.values(), key=lambda org: org or ""),
            "nonce": drafting.new_nonce(),
        }
        return self._session.draft(records.RoomRecord, registry, loader.reader, **terms)

    def _set_terms(self, loader: Loader, old: dict[str, Any], given: RoomTerms) -> Room:
        check_keywords(given, RoomTerms)
        changes = {term: value for term, value in given.items() if value is not None}
        submission = self._draft_room(loader, old | changes)
        record = cast(records.RoomRecord, submission.statement.record)
        _check_owners(record, loader.registry, old.get("owners", {}).values())
        self._session.send(submission)
        # A host who hands the room over may no longer read it, and is then told no count.
        loader = self._loader(loader.reader)
        found = self._describe_rooms(loader, [load_room(loader, record.room)])
        return found[0] if found else _view(record)


def room_name(name: str) -> str:
    """The name in normal form. Raises `bad-record` if no room can have it."""
    return Query(room=name).room or ""


def load_room(loader: Loader, name: str) -> RoomState:
    """The state is empty if there is no such room, or if the reader may not see its terms."""
    return cast(RoomState, loader.get(records.room_subject(room_name(name))))


def _check_owners(terms: records.RoomRecord, registry: Registry, past: Iterable[str]) -> None:
    """Refuses an owner that is no known organisation, since no one could settle its facts."""
    orgs = (*past, *terms.orgs, *(each.org for each in registry.principals()))
    known = {fold(org) for org in orgs if org}
    for owner in terms.owners.values():
        if fold(owner) not in known:
            raise NotFound(
                "unknown-organisation",
                f"The owner {quoted(owner)} is no principal's organisation, nor the room's.",
                hint="Check the spelling against `cowitness principals`.",
            )


def _view(terms: records.RoomRecord, counts: RoomCounts | None = None) -> Room:
    return Room(
        name=terms.room,
        host=terms.host,
        members=list(terms.members),
        orgs=list(terms.orgs),
        everyone=terms.everyone,
        within_orgs=terms.within_orgs,
        owners=dict(terms.owners),
        open_conflicts=counts.open_conflicts if counts else 0,
        unchecked=counts.unchecked if counts else 0,
    )
