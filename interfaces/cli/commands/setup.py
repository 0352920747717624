"""Commands that make a ledger, and keep its principals and their keys."""

import shlex
import sys
from collections.abc import Iterator
from getpass import getpass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cowitness.common.places import locate
from cowitness.common.text import fold, quoted
from cowitness.consensus.records.base import LEDGER
from cowitness.interfaces.cli.call import AsAndJson, Call, JsonOnly, SignerAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import say
from cowitness.ledger import CowitnessError, InvalidInput, KeyInfo, Ledger, PrincipalInfo, Revoked
from cowitness.ledger.wording import action_line
from cowitness.signing.keyfiles import read_public_key
from cowitness.signing.keys import PrivateKey, PublicKey
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers, names_in

commands = Commands("Set up")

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


@commands.add("init", Ledger.init, without=["location", "keys", "signers"])
def init(call: JsonOnly, **given: Any) -> None:
    """Make a ledger, its key and its first admin.

    With --signer ledger=… and --signer admin=…, no private key is written.
    """
    _require_named(call, given["admin"])
    with Ledger.init(call.location, keys=call.keys, **given) as ledger:
        key, where, owners = ledger.key(), ledger.location, [LEDGER, ledger.principal().name]
        keys = [PublicKey.parse(ledger.principal(name).key or "") for name in owners]
    keyring, admin = _keyring(call), owners[1]
    folder = keyring.folder
    stored = [name for name, key in zip(owners, keys, strict=True) if keyring.has(name, key)]
    kept = [
        "Its private keys are not in the keyring.",
        f"The private key of {quoted(''.join(stored))} is in {folder}.",
        f"Its private keys are in {folder}.",
    ][len(stored)]
    call.report(
        {"ledger": where, "keys": str(folder), "admin": admin, "key": key},
        f"{'There is' if given['exist_ok'] else 'Made'} a ledger at {where}. {kept}",
        f"Auditors will need its public key: {key}",
        *_reminder(call),
        "Next: cowitness enroll NAME…",
    )


@commands.add("enroll", Ledger.enroll, without=["key"], flags={"human": "--human/--agent"})
def enroll(
    names: Annotated[list[str], Argument(metavar="NAME…", help="One for each principal.")],
    call: AsAndJson,
    public_key: Annotated[
        Path | None, Option(metavar="FILE", help="The private key then stays with its owner.")
    ] = None,
    private_key: PrivateKeyOption = None,
    **given: Any,
) -> None:
    update = given["update"]
    if private_key and (public_key or len(names) > 1):
        raise InvalidInput("bad-key", "--private-key goes with one name, and no --public-key.")
    key = read_public_key(public_key) if public_key else None
    if private_key:
        key = _adopt(call, names[0], private_key).public
    known = call.ledger.principals() if update or call.signers else []
    before = {each.name: each for each in known}
    _require_named(call, *names, *before)
    flagged = set(map(fold, names_in(call.signers or ()))) if update else ()
    enrolled = call.ledger.enroll(*names, key=key, **given)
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
    for name in given.get("teams", ()):
        if "," in name:
            say(f"warning: {quoted(name)} is one team. Repeat --team for each.", err=True)


@commands.add("principals", Ledger.principals)
def principals(call: AsAndJson) -> None:
    call.report_each(call.reading.principals(), _principal)


@commands.add("key new")
def key_new(
    name: Annotated[str, Argument(metavar="NAME", help="Whose key it is.")],
    call: JsonOnly,
    private_key: PrivateKeyOption = None,
) -> None:
    """Put a key in your keyring and print its public half, for an admin's `enroll --public-key`.

    If a signer is named for NAME, this prints its key and makes none.
    """
    _require_named(call, name)
    keyring = _keyring(call)
    named = _adopt(call, name, private_key) if private_key else Signers(keyring).newest(name)
    key = tried(named or keyring.create(name))
    call.report({"name": name, "key": str(key.public)}, str(key.public))


@commands.add("key add", Ledger.add_key, without=["key"])
def key_add(call: AsAndJson, private_key: PrivateKeyOption = None, **given: Any) -> None:
    name = given["name"]
    _require_named(call, *(each.name for each in call.ledger.principals()))
    if private_key:
        given["key"] = _adopt(call, name, private_key)
    added = call.ledger.add_key(**given)
    call.report(added, f"Added the key {added.id} for {name}.", *_reminder(call))


@commands.add("key list", Ledger.list_keys)
def key_list(
    call: AsAndJson,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="By default, you.")] = None,
) -> None:
    call.report_each(call.reading.list_keys(name), _key)


@commands.add("key remove", Ledger.remove_key)
def key_remove(call: SignerAndJson, **given: Any) -> None:
    done = call.ledger.remove_key(**given)
    call.report(done, f"Removed the key at entry {done.index}.")


@commands.add("key rotate", Ledger.rotate, without=["key"])
def key_rotate(call: JsonOnly, private_key: PrivateKeyOption = None, **given: Any) -> None:
    name = given["name"]
    _require_named(call, *call.ledger.check_rotation(name))  # before a key is copied
    if private_key:
        given["key"] = _adopt(call, name, private_key)
    done = call.ledger.rotate(**given)
    lines = [f"Rotated the key of {name} at entry {done.index}."]
    if done.old_key_file:
        lines += [
            f"The old key is still in {done.old_key_file}",
            "It goes on signing checkpoints. Delete it once cosigners have the new key "
            "(cowitness key show) and no backup that you may restore is older."
            if fold(name) == LEDGER
            else "The ledger no longer accepts it. Delete it once a backup has this entry.",
        ]
    call.report(done, *lines, *_reminder(call))


@commands.add("key revoke", Ledger.revoke)
def key_revoke(call: AsAndJson, **given: Any) -> None:
    done = call.ledger.revoke(**given)
    call.report(
        done,
        f"Revoked {'that key of ' * bool(given.get('key'))}{given['name']} at entry {done.index}.",
        *(f"Verdict changed: {event}" for event in done.changed),
        *(f"Check: {each.event}, {action_line(each)}" for each in done.actions),
        *_affected(given["name"], done),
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
            message = f"--signer names {quoted(name)}, for whom this signs nothing."
            raise InvalidInput("bad-signer", message)


def _reminder(call: Call) -> list[str]:
    said = "--signer is not remembered: put it in COWITNESS_SIGNERS for whatever signs."
    return [said] if call.signers else []


def _principal(each: PrincipalInfo) -> str:
    facts = ["human" if each.human else "agent", *each.roles]
    labelled = [("org", each.org), ("group", each.group), ("owner", each.owner)]
    labelled += [("team", team) for team in each.teams]
    facts += [f"{label} {value}" for label, value in labelled if value]
    revoked = " REVOKED" if each.revoked else ""
    key = f" {each.key[:24]}…" if each.key else ""
    return f"{each.name} ({', '.join(facts)}){revoked}{key}"


def _key(each: KeyInfo) -> str:
    what = " ".join(filter(None, [each.kind, each.label and quoted(each.label)]))
    site = f" for {each.site}" if each.site else ""
    ended = "" if each.ended is None else f", ENDED at entry {each.ended}"
    return f"{each.id} {what}{site}, added on {each.added:%Y-%m-%d} at entry {each.index}{ended}"


def _keyring(call: Call) -> Keyring:
    return Keyring(locate(call.location, call.keys)[1])


def _adopt(call: Call, name: str, file: Path) -> PrivateKey:
    """Copies the user's own key into the keyring, asking for its passphrase if need be."""
    keyring = _keyring(call)
    try:
        return keyring.add_file(name, file)
    except CowitnessError as error:
        if "passphrase" not in error.code or not sys.stdin.isatty():
            raise
    return keyring.add_file(name, file, getpass("Passphrase: "))
