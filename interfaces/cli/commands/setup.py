"""Commands that make a ledger, and keep its principals and their keys."""

import shlex
import sys
from collections.abc import Iterator
from getpass import getpass
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from cowitness.common.places import locate
from cowitness.common.text import fold, quoted
from cowitness.consensus.records.admin import ROLES, Role
from cowitness.consensus.records.base import LEDGER
from cowitness.interfaces.cli.call import AsAndJson, Call, JsonOnly
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import ReasonOption
from cowitness.interfaces.cli.output import say
from cowitness.ledger import CowitnessError, InvalidInput, Ledger
from cowitness.ledger.results.views import PrincipalInfo, Revoked
from cowitness.ledger.verbs.admin import rotating
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.wording import action_line
from cowitness.signing.keyfiles import read_public_key
from cowitness.signing.keys import PrivateKey
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers, names_in

commands = Commands("Set up")

NameArgument = Annotated[str, Argument(metavar="NAME")]
PrivateKeyOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Your own PEM or OpenSSH key, which is copied to the keyring."),
]


@commands.add("demo")
def demo(
    folder: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="A new or an empty folder. Default: a temporary one."),
    ] = None,
) -> None:
    """Play an incident on a new ledger, audit it, and leave it for you to explore."""
    from cowitness.interfaces.cli.demo import play

    play(folder)


@commands.add("init")
def init(
    call: JsonOnly,
    origin: Annotated[
        str | None,
        Option(metavar="NAME", help="The ledger's unique name, like example.com/ledger."),
    ] = None,
    admin: Annotated[str, Option(metavar="NAME", help="The first admin's name.")] = "admin",
    exist_ok: Annotated[
        bool, Option("--exist-ok", help="Leave a ledger that is there as it is.")
    ] = False,
) -> None:
    """Make a ledger, its key and its first admin.

    With --signer ledger=… and --signer admin=…, no private key is written.
    """
    _require_named(call, admin)
    with Ledger.init(
        call.location, keys=call.keys, origin=origin, admin=admin, exist_ok=exist_ok
    ) as ledger:
        session = session_of(ledger)
        key, where, registry = ledger.key(), session.local("init").store.name, session.registry()
    admin, folder = registry.founder, session.keyring.folder
    stored = [n for n in (LEDGER, admin) if session.keyring.has(n, registry.principal(n).key)]
    kept = [
        "Its private keys are not in the keyring.",
        f"The private key of {quoted(''.join(stored))} is in {folder}.",
        f"Its private keys are in {folder}.",
    ][len(stored)]
    call.report(
        {"ledger": where, "keys": str(folder), "admin": admin, "key": key},
        f"{'There is' if exist_ok else 'Made'} a ledger at {where}. {kept}",
        f"Auditors will need its public key: {key}",
        *_reminder(call),
        "Next: cowitness enroll NAME…",
    )


@commands.add("enroll")
def enroll(
    names: Annotated[list[str], Argument(metavar="NAME…")],
    call: AsAndJson,
    role: Annotated[
        list[str] | None,
        Option("--role", metavar="ROLE", help=f"Repeatable: {', '.join(ROLES)}. Default: witness."),
    ] = None,
    org: Annotated[str | None, Option("--org", metavar="ORG", help="Its organisation.")] = None,
    group: Annotated[
        str | None,
        Option("--group", metavar="GROUP", help="Those who share its model or its feed."),
    ] = None,
    human: Annotated[
        bool | None, Option("--human/--agent", help="Only a person can resolve a dispute.")
    ] = None,
    team: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="A team, which a policy can list in place of names. Repeatable."
        ),
    ] = None,
    owner: Annotated[
        str | None,
        Option(metavar="PERSON", help="Who runs this agent, and so has no say in its actions."),
    ] = None,
    public_key: Annotated[
        Path | None, Option(metavar="FILE", help="The private key then stays with its owner.")
    ] = None,
    private_key: PrivateKeyOption = None,
    update: Annotated[
        bool,
        Option(
            "--update",
            help="Change an enrolled principal. --role and --team list all that it then has, and "
            "'' clears --team or --owner.",
        ),
    ] = False,
    exist_ok: Annotated[
        bool, Option("--exist-ok", help="Leave alone those who are enrolled as described.")
    ] = False,
) -> None:
    """Enrol agents or people. One without a key file or a signer gets a new key in the keyring."""
    if private_key and (public_key or len(names) > 1):
        raise InvalidInput("bad-key", "--private-key goes with one name, and no --public-key.")
    key = read_public_key(public_key) if public_key else None
    if private_key:
        key = _adopt(session_of(call.ledger).keyring, names[0], private_key).public
    known = call.ledger.principals() if update or call.signers else []
    before = {each.name: each for each in known}
    _require_named(call, *names, *before)
    flagged = set(map(fold, names_in(call.signers or ()))) if update else ()
    enrolled = call.ledger.enroll(
        *names,
        roles=cast(list[Role] | None, role or None),
        org=org,
        group=group,
        human=human,
        teams=list(filter(None, team)) if team else None,
        owner=owner,
        key=key,
        update=update,
        exist_ok=exist_ok,
    )
    call.report_each(enrolled, lambda each: f"Enrolled {_principal(each)}")
    for each in enrolled:
        was = before.get(each.name, each)
        if lost := [role for role in was.roles if role not in each.roles]:
            call.remark(f"{each.name} is no longer: {', '.join(lost)}. --role lists all its roles.")
        if left := [name for name in was.teams if name not in each.teams]:
            call.remark(f"{each.name} has left: {', '.join(left)}. --team lists all its teams.")
        if each.name in before and not key and fold(each.name) in flagged:
            call.remark(
                f"{each.name} keeps its key: `key rotate` moves it to a signer. If it is lost, "
                "give --public-key what `key new` prints."
            )
        if "," in each.name:
            say(f"warning: {quoted(each.name)} is one name. Put spaces between names.", err=True)
        if "resolver" in each.roles and not each.human:
            mend = shlex.join(["cowitness", "enroll", each.name, "--update", "--human"])
            say(f"warning: only a person can resolve. If this is one: {mend}", err=True)
    for name in team or ():
        if "," in name:
            say(f"warning: {quoted(name)} is one team. Repeat --team for each.", err=True)


@commands.add("principals")
def principals(call: AsAndJson) -> None:
    """List who is enrolled, with their roles, teams and owners."""
    call.report_each(call.reading.principals(), _principal)


@commands.add("key new")
def key_new(name: NameArgument, call: JsonOnly, private_key: PrivateKeyOption = None) -> None:
    """Put a key in your keyring and print its public half, for an admin's `enroll --public-key`.

    If a signer is named for NAME, this prints its key and makes none.
    """
    _require_named(call, name)
    keyring = Keyring(locate(call.location, call.keys)[1])
    named = _adopt(keyring, name, private_key) if private_key else Signers(keyring).newest(name)
    key = tried(named or keyring.create(name))
    call.report({"name": name, "key": str(key.public)}, str(key.public))


@commands.add("key rotate")
def key_rotate(
    name: Annotated[str, Argument(metavar="NAME", help="A principal, or: ledger")],
    call: JsonOnly,
    private_key: PrivateKeyOption = None,
) -> None:
    """Move to a new key. The old one signs the change, and its old entries stay valid.

    The new key is that of the signer last named for NAME, or else a new file.
    """
    session, own = session_of(call.ledger), fold(name) == LEDGER
    registry, old = rotating(session, name)
    _require_named(call, *(each.name for each in registry.principals()))
    key = _adopt(session.keyring, name, private_key) if private_key else None
    receipt = call.ledger.rotate(name, key=key)
    lines = [f"Rotated the key of {name} at entry {receipt.index}."]
    if file := session.keyring.file_of(name, old.key):
        lines += [
            f"The old key is still in {file}",
            "It goes on signing checkpoints. Delete it once cosigners have the new key "
            "(cowitness key show) and no backup that you may restore is older."
            if own
            else "The ledger no longer accepts it. Delete it once a backup has this entry.",
        ]
    result = {**receipt.to_json(), "old_key_file": file and str(file)}
    call.report(result, *lines, *_reminder(call))


@commands.add("key revoke")
def key_revoke(
    name: NameArgument,
    reason: ReasonOption,
    call: AsAndJson,
    since: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Compromised since entry N: decide its events again."),
    ] = None,
) -> None:
    """End a principal's key, and list the policies, requests and approvals that this affects."""
    done = call.ledger.revoke(name, reason=reason, since=since)
    call.report(
        done,
        f"Revoked {name} at entry {done.index}.",
        *(f"Verdict changed: {event}" for event in done.changed),
        *(f"Check: {each.event}, {action_line(each)}" for each in done.actions),
        *_affected(name, done),
    )


def _affected(name: str, done: Revoked) -> Iterator[str]:
    for each in done.requests:
        what = "Request ended" if fold(each.by) == fold(name) else "Approval ended"
        yield f"{what}: {each.event}, {each.action} by {each.by}"
    if done.policies:
        yield f"These policies count on {name}: {', '.join(done.policies)}"
        yield "See which requests can no longer run with: cowitness approvals --stranded"


def _require_named(call: Call, *names: str) -> None:
    """A slip in a name would otherwise put a new key on disk."""
    for name in names_in(call.signers or ()):
        if fold(name) not in (LEDGER, *map(fold, names)):
            raise InvalidInput(
                "bad-signer", f"--signer names {quoted(name)}, for whom this signs nothing."
            )


def _reminder(call: Call) -> list[str]:
    said = "--signer is not remembered: put it in COWITNESS_SIGNERS for whatever signs."
    return [said] if call.signers else []


def _principal(each: PrincipalInfo) -> str:
    facts = ["human" if each.human else "agent", *each.roles]
    labelled = [("org", each.org), ("group", each.group), ("owner", each.owner)]
    labelled += [("team", team) for team in each.teams]
    facts += [f"{label} {value}" for label, value in labelled if value]
    return f"{each.name} ({', '.join(facts)}){' REVOKED' * each.revoked} {each.key[:24]}…"


def _adopt(keyring: Keyring, name: str, file: Path) -> PrivateKey:
    try:
        return keyring.add_file(name, file)
    except CowitnessError as error:
        if "passphrase" not in error.code or not sys.stdin.isatty():
            raise
    return keyring.add_file(name, file, getpass("Passphrase: "))
