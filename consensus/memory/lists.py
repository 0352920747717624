"""The lists on which memories and pairs appear, and who may page through them."""

from typing import Literal

from cowitness.consensus.files import Files
from cowitness.consensus.memory.rooms import party, room_of
from cowitness.consensus.registry import Principal
from cowitness.signing.text import fold

PREFIX = "memory/"

# Across all rooms.
WRITTEN, RETIRED, UNCHECKED = (PREFIX + name for name in ("written", "retired", "unchecked"))

RoomList = Literal["memories", "unchecked", "links", "conflicts"]


def in_room(name: RoomList, room: str, private_to: str | None = None) -> str:
    """No name holds a tab, so no room can pass for another's list."""
    return "\t".join([PREFIX + name, fold(room), *([private_to] if private_to else [])])


def may_list(mark: str, reader: Principal, files: Files) -> bool:
    if not mark.startswith(PREFIX) or reader.holds("auditor"):
        return True
    match mark.split("\t"):
        case [_, room]:
            return room_of(files, room).admits(reader)
        case [_, room, owner]:
            return room_of(files, room).admits(reader) and owner == party(reader.name, reader.org)
    return False
