"""The verbs that make rooms, change their terms, and list them."""

from collections.abc import Iterable, Mapping
from typing import Any, cast

from cowitness.common.errors import NotFound
from cowitness.common.text import fold, quoted
from cowitness.consensus.memory.rooms import ROOMS, RoomState, unknown_room
from cowitness.consensus.records import memory as records
from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.declarations import verb
from cowitness.memory.backends.messages import Query, RoomCounts
from cowitness.memory.loader import Loader
from cowitness.memory.verbs.base import VerbsOnMemory
from cowitness.memory.views import Room


class RoomVerbs(VerbsOnMemory):
    @verb
    def create_room(
        self,
        name: str,
        *,
        members: Iterable[str] = (),
        orgs: Iterable[str | None] = (),
        everyone: bool = False,
        within_orgs: bool = True,
        owners: Mapping[str, str] | None = None,
        host: str | None = None,
        by: str | None = None,
    ) -> Room:
        """Make the room `name`, for its host, `members`, all of `orgs`, or `everyone` enrolled.

        `within_orgs=False` leaves pairs within one organisation unchecked. `owners` maps a key, or
        a prefix ending in `*`, to the organisation that settles its facts; these stand in the log.
        The signer is the host, unless an admin names another as `host`. Returns the `Room`.
        Raises `room-exists`, `not-host`, or `unknown-organisation` for an owner.
        """
        loader = self._loader(by)
        terms = {
            "room": name,
            "host": host or loader.principal.name,
            "members": members,
            "orgs": orgs,
            "everyone": everyone,
            "within_orgs": within_orgs,
            "owners": owners or {},
        }
        return self._set_terms(loader, terms, ())

    @verb
    def update_room(
        self,
        name: str,
        *,
        members: Iterable[str] | None = None,
        orgs: Iterable[str | None] | None = None,
        everyone: bool | None = None,
        within_orgs: bool | None = None,
        owners: Mapping[str, str] | None = None,
        host: str | None = None,
        by: str | None = None,
    ) -> Room:
        """As the host or an admin, set those terms of `create_room` that are given.

        Members read the room's whole history. `owners` binds the memories written from now on.
        Returns the `Room`.
        Raises `unknown-room`, `not-host`, `unknown-organisation`, `too-many`, or `stale` in a race.
        """
        loader = self._loader(by)
        state = load_room(loader, name)
        if not state.history:
            raise unknown_room(name, loader.reader)
        given = {
            "host": host,
            "members": members,
            "orgs": orgs,
            "everyone": everyone,
            "within_orgs": within_orgs,
            "owners": owners,
            "replaces": state.history[-1].id,
        }
        terms = state.terms.model_dump(exclude={"origin", "by", "nonce"})
        terms |= {key: value for key, value in given.items() if value is not None}
        return self._set_terms(loader, terms, state.terms.owners.values())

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
        if not rooms:
            return []
        counts = self._backend.tally(loader.reader, [terms.room for terms in rooms])
        return list(map(_view, rooms, counts.tallies))

    def _draft_room(self, loader: Loader, terms: dict[str, Any]) -> Submission:
        registry = loader.registry
        names = {registry.principal(name).name for name in several(terms.get("members", ()))}
        orgs = {org and fold(org): org for org in several(terms.get("orgs", ()))}
        terms = terms | {
            "host": registry.principal(terms["host"]).name,
            "members": sorted(names),
            "orgs": sorted(orgs.values(), key=lambda org: org or ""),
            "nonce": drafting.new_nonce(),
        }
        return self._session.draft(records.Room, registry, loader.reader, **terms)

    def _set_terms(self, loader: Loader, terms: dict[str, Any], past_owners: Iterable[str]) -> Room:
        submission = self._draft_room(loader, terms)
        record = cast(records.Room, submission.statement.record)
        _check_owners(record, loader.registry, past_owners)
        self._session.send(submission)
        # A host who hands the room over may no longer read it, and is then told no count.
        loader = self._loader(loader.reader)
        found = self._describe_rooms(loader, [load_room(loader, record.room)])
        return found[0] if found else _view(record)


def room_name(name: str) -> str:
    """In normal form. Raises `bad-record` if no room can have it."""
    return Query(room=name).room or ""


def load_room(loader: Loader, name: str) -> RoomState:
    """The state is empty if there is no such room, or if the reader may not see its terms."""
    return cast(RoomState, loader.get(records.room_subject(room_name(name))))


def several(values: Iterable[Any]) -> list[Any]:
    """A lone string is one value, not its letters."""
    return [values] if isinstance(values, str) else list(values)


def _check_owners(terms: records.Room, registry: Registry, past: Iterable[str]) -> None:
    """No one could settle the facts of an owner that is misspelt."""
    orgs = (*past, *terms.orgs, *(each.org for each in registry.principals()))
    known = {fold(org) for org in orgs if org}
    for owner in terms.owners.values():
        if fold(owner) not in known:
            raise NotFound(
                "unknown-organisation",
                f"The owner {quoted(owner)} is no principal's organisation, nor the room's.",
                hint="Check the spelling against `cowitness principals`.",
            )


def _view(terms: records.Room, counts: RoomCounts | None = None) -> Room:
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
