"""`cowitness cosigner`: cosign other teams' ledgers."""

from __future__ import annotations

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, quoted
from cowitness.interfaces.cli.options import SignersOption
from cowitness.interfaces.cli.output import say
from cowitness.signing.signers.lookup import also_named, names_in

if TYPE_CHECKING:
    from cowitness.ledger.cosigning.state import Conflict
    from cowitness.signing.notes import VerifierKey


def cosigner(
    name: Annotated[
        str | None, typer.Argument(help="The name to sign under, such as audit.example.com/one.")
    ] = None,
    state: Annotated[
        Path, typer.Option(help="The folder for this cosigner's key and memory.")
    ] = Path(".cowitness-cosigner"),
    log: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VKEY|FILE", help="A ledger's verifier key, or a file of them. Repeatable."
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 7380,
    show_key: Annotated[
        bool, typer.Option("--show-key", help="Print this cosigner's verifier key and stop.")
    ] = False,
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Print the conflicting checkpoints kept, and stop.")
    ] = False,
    signers: SignersOption = None,
    init: Annotated[
        bool,
        typer.Option(
            "--init",
            help="Make the folder for a signer's key, which must never have cosigned, and stop.",
        ),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Run a cosigner, which signs a ledger's checkpoints as long as they tell one history."""
    from cowitness.interfaces.cosigner import CosignerServer
    from cowitness.ledger.cosigning.cosigner import Cosigner
    from cowitness.ledger.cosigning.state import read_conflicts

    if evidence:
        _print_conflicts(read_conflicts(state), as_json)
        return
    if name is None:
        raise InvalidInput(
            "bad-key-name",
            "A cosigner needs a name.",
            hint="For example: cowitness cosigner audit.example.com/one --log ledger.vkey",
        )
    if any(fold(each) != fold(name) for each in names_in(signers or ())):
        raise InvalidInput("bad-signer", f"--signer must name the cosigner, {quoted(name)}.")
    if show_key or init:
        with also_named(signers or ()):
            vkey = str(Cosigner(name, state, unused_key=init).vkey)
        typer.echo(json.dumps({"vkey": vkey}) if as_json else vkey)
        return
    if not log:
        raise InvalidInput(
            "no-logs",
            "A cosigner needs a ledger to follow.",
            hint="Pass --log with what its operator gets from: cowitness key show",
        )

    logs = [vkey for source in log for vkey in _read_logs(source)]
    origins = sorted({vkey.name for vkey in logs})
    with also_named(signers or ()):
        server = CosignerServer(Cosigner(name, state, logs), host, port)
    vkey = str(server.cosigner.vkey)
    with suppress(KeyboardInterrupt):
        if as_json:
            typer.echo(json.dumps({"vkey": vkey, "url": server.url, "logs": origins}))
        else:
            typer.echo(f"Key:  {vkey}\nURL:  {server.url}\nLogs: {', '.join(origins)}")
            typer.echo("Give the key and URL to each ledger's operator. Ctrl-C stops.")
        server.serve_forever()


def _read_logs(source: str) -> tuple[VerifierKey, ...]:
    from cowitness.signing.notes import VerifierKey
    from cowitness.signing.trust import MAX_TRUST_BYTES, Trust

    try:
        with Path(source).open("rb") as file:
            return Trust.parse(file.read(MAX_TRUST_BYTES + 1)).logs
    except OSError as error:
        if source.count("+") >= 2:
            return (VerifierKey.parse(source.strip()),)
        raise InvalidInput(
            "bad-key", f"{source!r} is not a verifier key, nor a file to read: {error.strerror}."
        ) from None


def _print_conflicts(conflicts: list[Conflict], as_json: bool) -> None:
    if not conflicts and not as_json:
        typer.echo("This cosigner has seen no conflicting checkpoints.")
    for conflict in conflicts:
        time = datetime.fromtimestamp(conflict.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        notes = {"cosigned": conflict.cosigned.decode(), "refused": conflict.refused.decode()}
        if as_json:
            facts = {"origin": conflict.origin, "time": time, "proven": conflict.proven}
            typer.echo(json.dumps(facts | notes))
            continue
        finding = (
            "signed two roots for one size. These checkpoints prove a fork."
            if conflict.proven
            else "came with a proof that failed. It forked, unless it can join these checkpoints."
        )
        say(f"{time} {conflict.origin} {finding}")
        for label, note in notes.items():
            say("", f"{label.capitalize()}:", *note.split("\n"))
