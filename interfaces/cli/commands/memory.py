"""Commands that write, recall and settle shared memories."""

import difflib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cowitness.common.errors import InvalidInput
from cowitness.common.text import counted, decode_text, fold, quoted
from cowitness.consensus.format import limits
from cowitness.interfaces.cli import memory_text as text_of
from cowitness.interfaces.cli.call import AsAndJson, AsOnly, Call, JsonOnly, SignerAndJson
from cowitness.interfaces.cli.commands.events import named_evidence
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.memory_text import room_lines
from cowitness.interfaces.cli.options import PERSON_HINT, ReasonOption, json_value
from cowitness.interfaces.cli.output import hinting, progress, say, say_file
from cowitness.ledger.verbs.base import session_of
from cowitness.memory import Checked, SharedMemory
from cowitness.memory.rooms import load_room
from cowitness.memory.shared import BROUGHT

commands = Commands("Shared memory")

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


@commands.add("memory add")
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


@commands.add("memory recall")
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


@commands.add("memory show")
def show(memory: MemoryArgument, call: AsAndJson) -> None:
    """Show one memory, live or not, and its links."""
    shared = memory_of(call)
    found = shared.get(memory)
    call.report(found, *text_of.in_full(found))
    for conflict in () if call.as_json else shared.links(memory):
        say(*text_of.conflict_summary(conflict))


@commands.add("memory history")
def history(room: RoomOption, call: AsAndJson) -> None:
    """List all that was written in a room, oldest first, and what became of it."""
    call.report_each(memory_of(call).history(room), text_of.in_full)


@commands.add("memory evidence")
def evidence(
    memory: MemoryArgument,
    digest: Annotated[str, Argument(metavar="DIGEST", help="As `memory show` lists it.")],
    call: AsOnly,
) -> None:
    """Write a memory's stored file to standard output."""
    say_file(memory_of(call).evidence(memory, digest))


@commands.add("memory conflicts")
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


@commands.add("memory resolve")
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


@commands.add("memory dismiss")
def dismiss(conflict: ConflictArgument, call: SignerAndJson, reason: RemarkOption = None) -> None:
    """As a person, close for good a pair that agrees."""
    with hinting({"not-human": PERSON_HINT}):
        settled = memory_of(call).dismiss(conflict, reason=reason)
    call.report(settled, *text_of.conflict_lines(settled))


@commands.add("memory deprecate")
def deprecate(memory: MemoryArgument, call: SignerAndJson, reason: RemarkOption = None) -> None:
    """As its author's organisation or the host, take a memory out of recall."""
    call.report(memory_of(call).deprecate(memory, reason=reason), f"Deprecated {memory}.")


@commands.add("memory erase")
def erase(memory: MemoryArgument, reason: ReasonOption, call: AsAndJson) -> None:
    """As an admin, destroy a memory's content for good."""
    receipt = memory_of(call).erase(memory, reason=reason)
    call.report(receipt, f"Erased {memory} at entry {receipt.index}.")


@commands.add("memory check")
def check(call: AsAndJson, room: AnyRoomOption = None) -> None:
    """Check the memories that are still unchecked."""
    with progress("Checking") as advance:
        done = memory_of(call).check(room, progress=advance)
    _report_checked(done, call)


@commands.add("memory scan")
def scan(room: RoomOption, call: AsAndJson) -> None:
    """Check all of a room's live shared memories again."""
    with progress("Scanning") as advance:
        done = memory_of(call).scan(room, progress=advance)
    _report_checked(done, call)


@commands.add("memory reindex")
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


Names = list[str] | None


@commands.add("memory rooms")
def rooms(call: AsAndJson) -> None:
    """List your rooms, each with its number of open conflicts."""
    call.report_each(memory_of(call).rooms(), room_lines)


@commands.add("memory room")
def room(
    name: Annotated[str, Argument(metavar="ROOM", help="The room's name.")],
    call: AsAndJson,
    member: Annotated[Names, Option(metavar="NAME", help="Admit a principal.")] = None,
    org: Annotated[
        Names, Option("--org", metavar="ORG", help="Admit an organisation; '' is all without one.")
    ] = None,
    remove_member: Annotated[Names, Option(metavar="NAME", help="Undo --member.")] = None,
    remove_org: Annotated[Names, Option(metavar="ORG", help="Undo --org.")] = None,
    everyone: Annotated[bool | None, Option(help="Admit every principal.")] = None,
    within_orgs: Annotated[bool | None, Option(help="Check pairs within one organisation.")] = None,
    owner: Annotated[
        Names, Option(metavar="KEY=ORG", help="Who settles a key, or PREFIX*. KEY= undoes it.")
    ] = None,
    host: Annotated[str | None, Option(metavar="NAME", help="Hand the room over.")] = None,
) -> None:
    """Show a room. With options, make it or, as its host or an admin, change it."""
    options = (member, org, remove_member, remove_org, everyone, within_orgs, owner, host)
    shared = memory_of(call)
    if all(each is None for each in options):
        found = shared.room(name)
        return call.report(found, *room_lines(found))
    # Not `shared.room`, since an admin sees the terms even from outside.
    state, _ = load_room(session_of(call.reading), name)
    old = state.terms if state.history else None
    new = (shared.update_room if old else shared.create_room)(
        name,
        members=_changed(old.members if old else [], member, remove_member),
        orgs=[each or None for each in _changed(old.orgs if old else [], org, remove_org)],
        everyone=bool(old and old.everyone) if everyone is None else everyone,
        within_orgs=(not old or old.within_orgs) if within_orgs is None else within_orgs,
        owners=_owners(old.owners if old else {}, owner or []),
        host=host,
    )
    if not old:
        say_room_made(new.name, call)
    call.report(new, *room_lines(new))
    if old and owner:
        call.remark("Owners bind the memories that are written from now on.")
    return None


def _changed(names: Iterable[str | None], added: Names, removed: Names) -> list[str]:
    kept = {fold(name or ""): name or "" for name in (*names, *(added or ()))}
    for name in removed or ():
        if fold(name) not in kept:
            raise InvalidInput("not-listed", f"The room's terms do not list {quoted(name)}.")
        del kept[fold(name)]
    return list(kept.values())


def _owners(owners: Mapping[str, str], rules: Iterable[str]) -> dict[str, str]:
    by_key = {fold(key): (key, org) for key, org in owners.items()}
    for rule in rules:
        key, equals, org = rule.rpartition("=")
        if not equals:
            raise InvalidInput("bad-record", f"{quoted(rule)} is not KEY=ORG.")
        by_key[fold(key)] = key, org
    return {key: org for key, org in by_key.values() if org}


MAX_LINE_BYTES = 2**20
_HINT = 'Each line must be an object such as {"a": "one text", "b": "another"}.'


@commands.add("memory compare")
def compare(
    file: Annotated[
        Path, typer.Argument(help='JSON Lines of {"a": TEXT, "b": TEXT}, or - for standard input.')
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="The output is JSON Lines with or without this.")
    ] = False,
) -> None:
    """Say for each pair of texts whether they contradict each other."""
    from cowitness.memory.detection import default_judge

    judge = default_judge()
    # All lines are read first, so that a bad one is reported before any model is loaded.
    for a, b in list(_pairs(file)):
        judgement = judge.compare(a, b)
        row = {
            "conflict": judgement.conflict,
            "score": round(judgement.score, 4),
            "reason": judgement.reason,
            "detector": f"{judge.name}/{judge.version}",
        }
        print(json.dumps(row), flush=True)


def _pairs(file: Path) -> Iterator[tuple[str, str]]:
    piped = str(file) == "-"
    try:
        with nullcontext(sys.stdin.buffer) if piped else file.open("rb") as stream:
            for number, line in enumerate(
                iter(partial(stream.readline, MAX_LINE_BYTES + 1), b""), 1
            ):
                if line.strip() or len(line) > MAX_LINE_BYTES:
                    yield _pair(line, f"Line {number} of {'standard input' if piped else file}")
    except OSError as error:
        raise InvalidInput(
            "unreadable-file", f"{file} cannot be read: {error.strerror}."
        ) from error


def _pair(line: bytes, where: str) -> tuple[str, str]:
    if len(line) > MAX_LINE_BYTES:
        raise InvalidInput("bad-pair", f"{where} is longer than {MAX_LINE_BYTES:,} bytes.")
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInput("bad-pair", f"{where} is not UTF-8.") from error
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large or too deep"
        raise InvalidInput("bad-pair", f"{where} is not JSON: {cause}.", _HINT) from error
    if not isinstance(row, dict):
        raise InvalidInput("bad-pair", f"{where} is not an object.", _HINT)
    for side in "ab":
        if not isinstance(row.get(side), str):
            raise InvalidInput("bad-pair", f'{where} has no text under "{side}".', _HINT)
    return row["a"], row["b"]
