"""Commands that write, recall and settle shared memories."""

import difflib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cowitness.common.errors import InvalidInput
from cowitness.common.text import counted, decode_text, fold, quoted
from cowitness.consensus.format import limits
from cowitness.interfaces.cli import memory_text as text_of
from cowitness.interfaces.cli.call import AsAndJson, AsOnly, Call, JsonOnly, SignerAndJson
from cowitness.interfaces.cli.commands.events import named_evidence
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import PERSON_HINT
from cowitness.interfaces.cli.output import hinting, progress, say, say_file
from cowitness.memory import Checked, SharedMemory
from cowitness.memory.detection import default_judge

commands = Commands("Shared memory")

Names = list[str] | None

MAX_LINE_BYTES = 2**20
_ROOM = {"room": "--room"}
_PAIR_HINT = 'Each line must be an object such as {"a": "one text", "b": "another"}.'


def memory_of(call: Call) -> SharedMemory:
    return SharedMemory(call.reading)


def say_room_made(name: str, call: Call) -> None:
    """Says that a room is new, and suggests a similar one in case its name was mistyped."""
    others = [room.name for room in memory_of(call).rooms() if room.name != name]
    close = difflib.get_close_matches(name, others, n=1)
    guess = f" Did you mean {quoted(close[0])}?" if close else ""
    say(f"Made the new room {quoted(name)}.{guess}", err=call.as_json)


@commands.add("memory add", SharedMemory.add)
def add(
    call: SignerAndJson,
    text: Annotated[str, Argument(metavar="TEXT", help="What to remember; - to read it.")],
    evidence: Annotated[
        Names, Option(metavar="FILE|URI", help="A file is stored with the memory.")
    ] = None,
    **given: Any,
) -> None:
    shared, cited = memory_of(call), [named_evidence(each, None) for each in evidence or ()]
    is_new = shared.room_terms(given["room"]) is None
    memory = shared.add(_piped() if text == "-" else text, evidence=cited, **given)
    if is_new:
        say_room_made(memory.room, call)
    if call.as_json:
        return call.report(memory)
    readers = text_of.audience(shared.room(memory.room))
    whose = (
        f"private to {memory.org or memory.author}" if memory.private else f"shared with {readers}"
    )
    say(f"Added {memory.id} to {memory.room}, {whose}.")
    for conflict in memory.newest_conflicts:
        say(*text_of.conflict_lines(shared.conflict(conflict)))
    say(*text_of.more_conflicts([memory]))
    if not (memory.checked or memory.private):
        say("Not fully checked yet. A server does that, or: cowitness memory check", err=True)
    return None


@commands.add("memory recall", SharedMemory.recall)
def recall(
    call: AsAndJson,
    query: Annotated[str, Argument(metavar="QUERY", help="Without one, the newest.")] = "",
    **given: Any,
) -> None:
    found = memory_of(call).recall(query, **given)
    lines = [line for memory in found.memories for line in text_of.memory_lines(memory)]
    lines += [line for conflict in found.conflicts for line in text_of.conflict_summary(conflict)]
    lines += text_of.more_conflicts(each for each in found.memories if each.id in found.matched)
    call.report(found, *lines)
    if not found.memories:
        call.remark("Nothing matches.")
    if found.warning:
        call.remark(f"warning: {found.warning}")


@commands.add("memory show", SharedMemory.get)
def show(call: AsAndJson, **given: Any) -> None:
    """Show one memory, live or not, and its links."""
    shared = memory_of(call)
    found = shared.get(**given)
    call.report(found, *text_of.in_full(found))
    for conflict in () if call.as_json else shared.links(found.id):
        say(*text_of.conflict_summary(conflict))


@commands.add("memory history", SharedMemory.history, flags=_ROOM)
def history(call: AsAndJson, **given: Any) -> None:
    call.report_each(memory_of(call).history(**given), text_of.in_full)


@commands.add("memory evidence", SharedMemory.evidence)
def evidence(call: AsOnly, **given: Any) -> None:
    """Write a memory's stored file to standard output. `memory show` lists the digests."""
    say_file(memory_of(call).evidence(**given))


@commands.add("memory conflicts", SharedMemory.conflicts)
def conflicts(call: AsAndJson, **given: Any) -> None:
    shared = memory_of(call)
    call.report_each(shared.conflicts(**given), text_of.conflict_lines, "No conflict was found.")
    rooms = [shared.room(given["room"])] if "room" in given else shared.rooms()
    if unchecked := sum(each.unchecked for each in rooms):
        say(f"warning: {unchecked} still unchecked; see: cowitness memory check", err=True)


@commands.add("memory resolve", SharedMemory.resolve)
def resolve(call: SignerAndJson, **given: Any) -> None:
    with hinting({"not-human": PERSON_HINT}):
        settled = memory_of(call).resolve(**given)
    lines = text_of.conflict_lines(settled)
    if others := len(settled.superseded) - 1:
        lines.append(f"Also superseded under that key: {counted(others, 'memory', 'memories')}.")
    call.report(settled, *lines)


@commands.add("memory dismiss", SharedMemory.dismiss)
def dismiss(call: SignerAndJson, **given: Any) -> None:
    with hinting({"not-human": PERSON_HINT}):
        settled = memory_of(call).dismiss(**given)
    call.report(settled, *text_of.conflict_lines(settled))


@commands.add("memory deprecate", SharedMemory.deprecate)
def deprecate(call: SignerAndJson, **given: Any) -> None:
    call.report(memory_of(call).deprecate(**given), f"Deprecated {given['memory']}.")


@commands.add("memory erase", SharedMemory.erase)
def erase(call: AsAndJson, **given: Any) -> None:
    receipt = memory_of(call).erase(**given)
    call.report(receipt, f"Erased {given['memory']} at entry {receipt.index}.")


@commands.add("memory check", SharedMemory.check)
def check(call: AsAndJson, **given: Any) -> None:
    with progress("Checking") as advance:
        done = memory_of(call).check(**given, progress=advance)
    _report_checked(done, call)


@commands.add("memory scan", SharedMemory.scan, flags=_ROOM)
def scan(call: AsAndJson, **given: Any) -> None:
    with progress("Scanning") as advance:
        done = memory_of(call).scan(**given, progress=advance)
    _report_checked(done, call)


@commands.add("memory reindex", SharedMemory.reindex)
def reindex(call: JsonOnly) -> None:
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


@commands.add("memory rooms", SharedMemory.rooms)
def rooms(call: AsAndJson) -> None:
    call.report_each(memory_of(call).rooms(), text_of.room_lines)


@commands.add("memory room", SharedMemory.update_room, without=["members", "orgs", "owners"])
def room(
    call: AsAndJson,
    member: Annotated[Names, Option(metavar="NAME", help="Admit a principal.")] = None,
    org: Annotated[
        Names, Option("--org", metavar="ORG", help="Admit an organisation; '' is all without one.")
    ] = None,
    remove_member: Annotated[Names, Option(metavar="NAME", help="Undo --member.")] = None,
    remove_org: Annotated[Names, Option(metavar="ORG", help="Undo --org.")] = None,
    owner: Annotated[
        Names, Option(metavar="KEY=ORG", help="Who settles a key, or PREFIX*. KEY= undoes it.")
    ] = None,
    **given: Any,
) -> None:
    """Show a room. With options, make it or, as its host or an admin, change it."""
    shared, name = memory_of(call), given.pop("name")
    if not (given or member or org or remove_member or remove_org or owner):
        found = shared.room(name)
        return call.report(found, *text_of.room_lines(found))
    old = shared.room_terms(name)
    new = (shared.update_room if old else shared.create_room)(
        name,
        members=_changed(old.members if old else [], member, remove_member),
        orgs=[each or None for each in _changed(old.orgs if old else [], org, remove_org)],
        owners=_owners(old.owners if old else {}, owner or []),
        **given,
    )
    if not old:
        say_room_made(new.name, call)
    call.report(new, *text_of.room_lines(new))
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


@commands.add("memory compare")
def compare(
    file: Annotated[
        Path, Argument(help='JSON Lines of {"a": TEXT, "b": TEXT}, or - for standard input.')
    ],
    as_json: Annotated[
        bool, Option("--json", help="The output is JSON Lines with or without this.")
    ] = False,
) -> None:
    """Say for each pair of texts whether they contradict each other."""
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
            lines = iter(partial(stream.readline, MAX_LINE_BYTES + 1), b"")
            for number, line in enumerate(lines, 1):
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
        raise InvalidInput("bad-pair", f"{where} is not JSON: {cause}.", _PAIR_HINT) from error
    if not isinstance(row, dict):
        raise InvalidInput("bad-pair", f"{where} is not an object.", _PAIR_HINT)
    for side in "ab":
        if not isinstance(row.get(side), str):
            raise InvalidInput("bad-pair", f'{where} has no text under "{side}".', _PAIR_HINT)
    return row["a"], row["b"]
