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
from cowitness.ledger.session import Session
from cowitness.memory.backend import Query, Tally
from cowitness.memory.base import MemoryVerbs
from cowitness.memory.views import Room


class Rooms(MemoryVerbs):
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
        """Makes the room `name`, for its host, `members`, all of `orgs`, or `everyone` enrolled.

        `within_orgs=False` leaves pairs within one organisation unchecked. `owners` maps a key, or
        a prefix ending in `*`, to the organisation that settles its facts; these stand in the log.
        The signer is the host, unless an admin names another as `host`. Returns the `Room`.
        Raises `room-exists`, `not-host`, or `unknown-organisation` for an owner.
        """
        registry = self._session.registry(by)
        terms = {
            "room": name,
            "host": host or self._session.name(registry, by),
            "members": members,
            "orgs": orgs,
            "everyone": everyone,
            "within_orgs": within_orgs,
            "owners": owners or {},
        }
        return self._set_terms(registry, by, terms, ())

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
        """As the host or an admin, sets those terms of `create_room` that are given.

        Members read the room's whole history. `owners` binds the memories written from now on.
        Returns the `Room`.
        Raises `unknown-room`, `not-host`, `unknown-organisation`, `too-many`, or `stale` in a race.
        """
        state, registry = load_room(self._session, name, by)
        if not state.history:
            raise unknown_room(name, self._reader(by))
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
        return self._set_terms(registry, by, terms, state.terms.owners.values())

    def room(self, name: str, *, by: str | None = None) -> Room:
        """Returns the `Room` called `name`, with its terms and counts. Raises `unknown-room`."""
        state, registry = load_room(self._session, name, by)
        for view in self._describe_rooms([state], registry, by):
            return view
        raise unknown_room(name, self._reader(by))

    def rooms(self, *, by: str | None = None) -> list[Room]:
        """Returns each `Room` that the reader may read, with its terms and counts."""
        return [
            view
            for page in self._session.pages(ROOMS, by)
            for view in self._describe_rooms(page.states.values(), page.registry, by)
        ]

    def _describe_rooms(
        self, states: Iterable[Any], registry: Registry, by: str | None
    ) -> list[Room]:
        reader = self._reader(by)
        rooms = [
            state.terms
            for state in states
            if state.history and (reader is None or state.is_open_to(registry.principal(reader)))
        ]
        tallies = self._backend.tally([terms.room for terms in rooms], reader) if rooms else []
        return [_view(terms, tally) for terms, tally in zip(rooms, tallies, strict=False)]

    def _draft_room(self, registry: Registry, by: str | None, terms: dict[str, Any]) -> Submission:
        names = {registry.principal(name).name for name in several(terms.get("members", ()))}
        orgs = {org and fold(org): org for org in several(terms.get("orgs", ()))}
        terms = terms | {
            "host": registry.principal(terms["host"]).name,
            "members": sorted(names),
            "orgs": sorted(orgs.values(), key=lambda org: org or ""),
        }
        return self._session.draft(records.Room, registry, by, nonce=drafting.new_nonce(), **terms)

    def _set_terms(
        self, registry: Registry, by: str | None, terms: dict[str, Any], past_owners: Iterable[str]
    ) -> Room:
        submission = self._draft_room(registry, by, terms)
        record = cast(records.Room, submission.statement.record)
        _check_owners(record, registry, past_owners)
        self._session.send(submission)
        # A host who hands the room over may no longer read it, and is then told no count.
        state, registry = load_room(self._session, record.room, by)
        unseen = _view(record, Tally(open_conflicts=0, unchecked=0))
        return next(iter(self._describe_rooms([state], registry, by)), unseen)


def load_room(session: Session, name: str, by: str | None = None) -> tuple[RoomState, Registry]:
    """The state is empty if there is no such room, or if the reader may not see its terms."""
    subject = records.room_subject(Query(room=name).room or "")
    reading = session.read([subject], by)
    return cast(RoomState, reading.states[subject]), reading.registry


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


def _view(terms: records.Room, tally: Tally) -> Room:
    return Room(
        name=terms.room,
        host=terms.host,
        members=list(terms.members),
        orgs=list(terms.orgs),
        everyone=terms.everyone,
        within_orgs=terms.within_orgs,
        owners=dict(terms.owners),
        open_conflicts=tally.open_conflicts,
        unchecked=tally.unchecked,
    )
