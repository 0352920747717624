"""Commands that write, recall and settle shared memories."""

import difflib
import sys
from typing import Annotated

from typer import Argument, Option

from cowitness.common.text import counted, decode_text, quoted
from cowitness.consensus.format import limits
from cowitness.interfaces.cli import memory_text as text_of
from cowitness.interfaces.cli.call import AsAndJson, AsOnly, Call, JsonOnly, SignerAndJson
from cowitness.interfaces.cli.events import named_evidence
from cowitness.interfaces.cli.options import PERSON_HINT, ReasonOption, json_value
from cowitness.interfaces.cli.output import hinting, progress, say, say_file
from cowitness.ledger import InvalidInput
from cowitness.ledger.verbs.base import session_of
from cowitness.memory import Checked, SharedMemory
from cowitness.memory.rooms import load_room
from cowitness.memory.shared import BROUGHT

MemoryArgument = Annotated[str, Argument(metavar="ID", help="The memory's id.")]
ConflictArgument = Annotated[str, Argument(metavar="CONFLICT", help="The conflict's id.")]
RoomOption = Annotated[str, Option("--room", metavar="ROOM", help="The room's name.")]
AnyRoomOption = Annotated[
    str | None, Option("--room", metavar="ROOM", help="Default: every room that you may read.")
]
RemarkOption = Annotated[
    str | None, Option("--reason", metavar="TEXT", help="Why. It is signed and kept.")
]


def memory_of(call: Call) -> SharedMemory:
    return SharedMemory(call.reading)


def say_room_made(name: str, call: Call) -> None:
    """A mistyped name makes a room too. With --json this goes to standard error."""
    others = [room.name for room in memory_of(call).rooms() if room.name != name]
    close = difflib.get_close_matches(name, others, n=1)
    guess = f" Did you mean {quoted(close[0])}?" if close else ""
    say(f"Made the new room {quoted(name)}.{guess}", err=call.as_json)


def add(
    text: Annotated[str, Argument(metavar="TEXT", help="What to remember; - to read it.")],
    call: SignerAndJson,
    room: RoomOption,
    title: Annotated[str | None, Option("--title", metavar="TEXT", help="A heading.")] = None,
    key: Annotated[
        str | None, Option("--key", metavar="KEY", help="Two values under one key conflict.")
    ] = None,
    tag: Annotated[list[str] | None, Option("--tag", metavar="TAG", help="Repeatable.")] = None,
    evidence: Annotated[
        list[str] | None, Option(metavar="FILE|URI", help="A file is stored with the memory.")
    ] = None,
    metadata: Annotated[str | None, Option(metavar="JSON", help="An object of your own.")] = None,
    private: Annotated[
        bool, Option("--private", help="For your organisation alone, and never checked.")
    ] = False,
    replaces: Annotated[
        str | None, Option(metavar="ID", help="Retire this memory of your own.")
    ] = None,
) -> None:
    """Sign a memory into a room. A new room is made for your own organisation."""
    shared = memory_of(call)
    is_new = not load_room(session_of(call.reading), room)[0].history
    memory = shared.add(
        _piped() if text == "-" else text,
        room=room,
        title=title,
        key=key,
        tags=tag or (),
        metadata=None if metadata is None else json_value(metadata),
        evidence=[named_evidence(each, None) for each in evidence or ()],
        private=private,
        replaces=replaces,
    )
    if is_new:
        say_room_made(memory.room, call)
    if call.as_json:
        return call.report(memory)
    readers = text_of.audience(shared.room(memory.room))
    whose = f"private to {memory.org or memory.author}" if private else f"shared with {readers}"
    say(f"Added {memory.id} to {memory.room}, {whose}.")
    for conflict in memory.conflicts[-BROUGHT:]:
        say(*text_of.conflict_lines(shared.conflict(conflict)))
    if len(memory.conflicts) > BROUGHT:
        say(text_of.all_conflicts(memory))
    if not (memory.checked or private):
        say("Not fully checked yet. A server does that, or: cowitness memory check", err=True)
    return None


def recall(
    call: AsAndJson,
    query: Annotated[str, Argument(metavar="QUERY", help="Without one, the newest.")] = "",
    room: AnyRoomOption = None,
    key: Annotated[str | None, Option("--key", metavar="KEY", help="Only with this key.")] = None,
    tag: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Only with all of these.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", help="The most matches, up to 100.")] = 10,
) -> None:
    """Search the live memories. A contested one comes with the other side."""
    found = memory_of(call).recall(query, room=room, key=key, tags=tag or (), limit=limit)
    lines = [line for memory in found.memories for line in text_of.memory_lines(memory)]
    lines += [line for conflict in found.conflicts for line in text_of.conflict_summary(conflict)]
    crowded = (m for m in found.memories if m.id in found.matched and len(m.conflicts) > BROUGHT)
    call.report(found, *lines, *map(text_of.all_conflicts, crowded))
    if not found.memories:
        call.remark("Nothing matches.")
    if found.warning:
        call.remark(f"warning: {found.warning}")


def show(memory: MemoryArgument, call: AsAndJson) -> None:
    """Show one memory, live or not, and its links."""
    shared = memory_of(call)
    found = shared.get(memory)
    call.report(found, *text_of.in_full(found))
    for conflict in () if call.as_json else shared.links(memory):
        say(*text_of.conflict_summary(conflict))


def history(room: RoomOption, call: AsAndJson) -> None:
    """List all that was written in a room, oldest first, and what became of it."""
    call.report_each(memory_of(call).history(room), text_of.in_full)


def evidence(
    memory: MemoryArgument,
    digest: Annotated[str, Argument(metavar="DIGEST", help="As `memory show` lists it.")],
    call: AsOnly,
) -> None:
    """Write a memory's stored file to standard output."""
    say_file(memory_of(call).evidence(memory, digest))


def conflicts(
    call: AsAndJson,
    room: AnyRoomOption = None,
    closed: Annotated[bool, Option("--closed", help="Also those that are closed.")] = False,
) -> None:
    """List the open conflicts, oldest first."""
    shared = memory_of(call)
    found = shared.conflicts(room, closed=closed)
    call.report_each(found, text_of.conflict_lines, "No conflict was found.")
    rooms = shared.rooms() if room is None else [shared.room(room)]
    if unchecked := sum(each.unchecked for each in rooms):
        say(f"warning: {unchecked} still unchecked; see: cowitness memory check", err=True)


def resolve(
    conflict: ConflictArgument,
    call: SignerAndJson,
    keep: Annotated[str, Option(metavar="ID", help="The memory that stands.")],
    reason: RemarkOption = None,
) -> None:
    """As a person, keep one memory. It supersedes the other, and its key's other values."""
    with hinting({"not-human": PERSON_HINT}):
        settled = memory_of(call).resolve(conflict, keep=keep, reason=reason)
    lines = text_of.conflict_lines(settled)
    if others := len(settled.superseded) - 1:
        lines.append(f"Also superseded under that key: {counted(others, 'memory', 'memories')}.")
    call.report(settled, *lines)


def dismiss(conflict: ConflictArgument, call: SignerAndJson, reason: RemarkOption = None) -> None:
    """As a person, close for good a pair that agrees."""
    with hinting({"not-human": PERSON_HINT}):
        settled = memory_of(call).dismiss(conflict, reason=reason)
    call.report(settled, *text_of.conflict_lines(settled))


def deprecate(memory: MemoryArgument, call: SignerAndJson, reason: RemarkOption = None) -> None:
    """As its author's organisation or the host, take a memory out of recall."""
    call.report(memory_of(call).deprecate(memory, reason=reason), f"Deprecated {memory}.")


def erase(memory: MemoryArgument, reason: ReasonOption, call: AsAndJson) -> None:
    """As an admin, destroy a memory's content for good."""
    receipt = memory_of(call).erase(memory, reason=reason)
    call.report(receipt, f"Erased {memory} at entry {receipt.index}.")


def check(call: AsAndJson, room: AnyRoomOption = None) -> None:
    """Check the memories that are still unchecked."""
    with progress("Checking") as advance:
        done = memory_of(call).check(room, progress=advance)
    _report_checked(done, call)


def scan(room: RoomOption, call: AsAndJson) -> None:
    """Check all of a room's live shared memories again."""
    with progress("Scanning") as advance:
        done = memory_of(call).scan(room, progress=advance)
    _report_checked(done, call)


def reindex(call: JsonOnly) -> None:
    """Make the search index anew from the log."""
    memory_of(call).reindex()
    call.report({"reindexed": True}, "The search index is rebuilt.")


def _report_checked(done: Checked, call: Call) -> None:
    lines = [line for conflict in done.conflicts for line in text_of.conflict_lines(conflict)]
    call.report(done, *lines, f"Examined {done.examined}; new conflicts: {len(done.conflicts)}.")


def _piped() -> str:
    most = 4 * limits.MEMORY_CHARACTERS
    data = sys.stdin.buffer.read(most + 1)
    if len(data) > most:
        raise InvalidInput(
            "too-large",
            f"A memory's text may have at most {limits.MEMORY_CHARACTERS:,} characters.",
        )
    return decode_text(data, "bad-record", "Standard input").rstrip("\n")
