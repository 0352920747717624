"""The lists on which memories and pairs appear, and who may page through them."""

from typing import Literal

from cowitness.common.text import fold
from cowitness.consensus.memory.rooms import party, room_state
from cowitness.consensus.registry import Principal
from cowitness.consensus.subjects import Subjects

PREFIX = "memory/"

# Across all rooms.
WRITTEN, RETIRED, UNCHECKED = (PREFIX + name for name in ("written", "retired", "unchecked"))

RoomList = Literal["memories", "unchecked", "links", "conflicts"]


def in_room(name: RoomList, room: str, private_to: str | None = None) -> str:
    """No name holds a tab, so no room can pass for another's list."""
    return "\t".join([PREFIX + name, fold(room), *([private_to] if private_to else [])])


def may_list(list_name: str, reader: Principal, subjects: Subjects) -> bool:
    if not list_name.startswith(PREFIX) or reader.holds("auditor"):
        return True
    match list_name.split("\t"):
        case [_, room]:
            return room_state(subjects, room).admits(reader)
        case [_, room, owner] if owner == party(reader.name, reader.org):
            return room_state(subjects, room).admits(reader)
    return False
