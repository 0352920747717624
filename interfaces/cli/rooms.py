"""Commands that list rooms and set their terms."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from typer import Argument, Option

from cowitness.common.text import fold, quoted
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.memory import memory_of, say_room_made
from cowitness.interfaces.cli.memory_text import room_lines
from cowitness.ledger import InvalidInput
from cowitness.ledger.verbs.base import session_of
from cowitness.memory.rooms import load_room

Names = list[str] | None


def rooms(call: AsAndJson) -> None:
    """List your rooms, each with its number of open conflicts."""
    call.report_each(memory_of(call).rooms(), room_lines)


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
