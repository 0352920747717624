"""Formats memories, conflicts and rooms as text for the terminal."""

from collections.abc import Iterable, Iterator

from cowitness.common.text import when
from cowitness.interfaces.cli.output import shown
from cowitness.memory import Conflict, Memory, Room

_MARGIN = "  | "  # before every line that an author wrote, so none can pass for one of ours


def memory_lines(memory: Memory, indent: str = "") -> list[str]:
    author = f"{memory.author} ({memory.org})" if memory.org else memory.author
    ended = [memory.state] if memory.ended else []
    flags = "".join(f" [{flag}]" for flag in (*ended, *memory.flags))
    lines = [f"{memory.id}  {memory.room}  {author}  {when(memory.time)}{flags}"]
    labels = {"title": memory.title, "key": memory.key, "tags": memory.tags}
    if said := [f"{name} {shown(value, 220)}" for name, value in labels.items() if value]:
        lines.append("  " + ", ".join(said))
    lines += [_MARGIN + line for line in (memory.text or "").splitlines()]
    return [indent + line for line in lines]


def in_full(memory: Memory) -> list[str]:
    lines = memory_lines(memory)
    lines += [f"  evidence: {shown(item, 400)}" for item in memory.evidence]
    if memory.metadata:
        lines.append(f"  metadata: {shown(memory.metadata, 400)}")
    if memory.replaces:
        lines.append(f"  replaces {memory.replaces}")
    if memory.checked_by:
        lines.append(f"  checked by {memory.checked_by}")
    if memory.ended:
        lines.append(f"  ended {memory.ended.phrase}")
    return lines


def conflict_summary(conflict: Conflict) -> list[str]:
    owners = f", for {' or '.join(conflict.owners)} to settle" if conflict.owners else ""
    state = f"{conflict.state} {conflict.closed.phrase}" if conflict.closed else f"open{owners}"
    return [f"Conflict {conflict.id} in {conflict.room}: {state}", f"  {conflict.finding}"]


def conflict_lines(conflict: Conflict) -> list[str]:
    sides = [line for side in conflict.memories for line in memory_lines(side, "  ")]
    return [*conflict_summary(conflict), *sides]


def more_conflicts(memories: Iterable[Memory]) -> Iterator[str]:
    """A line for each memory that has more conflicts than are shown with it."""
    for each in memories:
        if (count := len(each.conflicts)) > len(each.newest_conflicts):
            yield f"{each.id} is in {count:,} open conflicts. See: cowitness memory show {each.id}"


def audience(room: Room) -> str:
    if room.everyone:
        return "everyone enrolled"
    orgs = [f"all of {org}" if org else "everyone who has no organisation" for org in room.orgs]
    return ", ".join([*dict.fromkeys([room.host, *room.members]), *orgs])


def room_lines(room: Room) -> list[str]:
    counts = f"open conflicts: {room.open_conflicts}, unchecked: {room.unchecked}"
    lines = [f"{room.name}  {counts}", f"  host {room.host}; admits {audience(room)}"]
    if not room.within_orgs:
        lines.append("  pairs within one organisation are not checked")
    return lines + [f"  {org} owns {shown(key, 220)}" for key, org in room.owners.items()]
