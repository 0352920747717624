"""A room's state: its host and members. It does not grow with the room's memories."""

from collections.abc import Mapping
from typing import cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.format import limits
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.memory import RoomRecord, room_subject
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Documents, Subjects, SubjectState

ROOMS = "rooms"


def party(name: str, org: str | None) -> str:
    """Whose a memory is: an organisation's, or the author's alone if it belongs to none."""
    return f"org {fold(org)}" if org else f"principal {fold(name)}"


class RoomState(SubjectState):
    def __init__(self, subject: str) -> None:
        super().__init__(subject)
        self.history: list[Entry[RoomRecord]] = []

    @property
    def terms(self) -> RoomRecord:
        return self.history[-1].record

    def admits(self, principal: Principal) -> bool:
        if not self.history or principal.revoked or principal.name == LEDGER:
            return False
        terms, org = self.terms, principal.org and fold(principal.org)
        return (
            terms.everyone
            or principal.name in (terms.host, *terms.members)
            or any(org == (each and fold(each)) for each in terms.orgs)
        )

    def is_open_to(self, reader: Principal) -> bool:
        """Auditors read without being members, as they can export the log anyway."""
        return self.admits(reader) or (bool(self.history) and reader.holds("auditor"))

    def check(self, entry: Entry[Record], subjects: Subjects, documents: Documents) -> None:
        record, registry = cast(RoomRecord, entry.record), subjects.registry
        signer = registry.principal(record.by)
        if self.history and record.replaces is None:
            raise Refused("room-exists", f"There is already a room {quoted(record.room)}.")
        if not signer.holds("admin"):
            if record.replaces is not None and not self.admits(signer):
                raise unknown_room(record.room, signer.name)
            if signer.name != (self.terms if self.history else record).host:
                raise Refused("not-host", "Only a room's host or an admin sets its terms.")
        if record.replaces != (self.history[-1].id if self.history else None):
            raise Refused("stale", f"{quoted(record.room)} changed meanwhile.", "Try again.")
        if self.history and record.room != self.terms.room:
            raise Refused("bad-record", f"The room's name is spelled {quoted(self.terms.room)}.")
        for name in (record.host, *record.members):
            if (known := registry.principal(name).name) != name or known == LEDGER:
                raise Refused("bad-record", f"{quoted(name)} is not a principal's exact name.")
        if len(self.history) >= limits.ROOM_TERMS:
            raise InvalidInput("too-many", f"A room's terms may be set {limits.ROOM_TERMS} times.")

    def _apply(self, entry: Entry[Record], registry: Registry) -> None:
        self.history.append(cast(Entry[RoomRecord], entry))

    def lists(self) -> Mapping[str, int]:
        return {ROOMS: self.history[0].index} if self.history else {}

    def shown_to(self, reader: Principal, subjects: Subjects) -> list[Entry[Record]]:
        shown = self.is_open_to(reader) or reader.holds("admin")
        return list(self.entries.values()) if shown else []


def room_state(subjects: Subjects, name: str) -> RoomState:
    return cast(RoomState, subjects.get(room_subject(name)))


def unknown_room(name: str, reader: str | None) -> NotFound:
    """The same answer whether the room is absent or closed to the reader."""
    return NotFound(
        "unknown-room",
        f"There is no room {quoted(name)}" + (f" that admits {quoted(reader)}." if reader else "."),
        hint="Its host can admit others: cowitness memory room ROOM --member NAME --org ORG",
    )
