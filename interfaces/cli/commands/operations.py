"""Commands for whoever runs a ledger: upgrades, cosigners, backups, rollbacks and its clock."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cowitness.common.text import clipped, counted
from cowitness.interfaces.cli.call import AsAndJson, Call, JsonOnly
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import progress, say
from cowitness.ledger import Cosigning, InvalidInput, Ledger, Loss, Unavailable, Upgraded
from cowitness.ledger.wording import action_line, request_line

commands = Commands("Operate")

_FATES = {
    "open": "missing, so the ledger signs nothing",
    "restored": "restored since",
    "succeeded": "given up by a successor",
}


@commands.add("cosign", Ledger.cosign, without=["timeout"])
def cosign(
    call: JsonOnly,
    every: Annotated[
        str | None, Option(metavar="1m", help="Go on at this interval, until Ctrl-C.")
    ] = None,
    **given: Any,
) -> None:
    """Collect cosignatures and timestamps on the checkpoint. Exits with 1 if a doubt is left."""
    pause = None if every is None else duration(every)
    if pause == 0:
        raise InvalidInput("bad-duration", "The interval is zero.", "Write it like 30s or 1m.")
    ledger = call.ledger  # one that does not open ends the command, even with --every
    if pause is None:
        _report_cosigning(result := ledger.cosign(**given), call)
        raise Exit(1 if result.in_doubt else 0)
    with suppress(KeyboardInterrupt):
        while True:
            try:
                _report_cosigning(ledger.cosign(**given), call)
            except Unavailable as error:
                say(f"warning ({error.code}): {error}", err=True)
            sys.stdout.flush()
            time.sleep(pause)


@commands.add("backup", Ledger.backup)
def backup(
    folder: Annotated[str, Argument(metavar="DEST", help="A new folder.")], call: JsonOnly
) -> None:
    made = call.reading.backup(folder)
    call.report(made, f"Backed up {_entries(made.size)}, with content, to {made.folder}.")


@commands.add("restore", Ledger.restore, only=[])
def restore(
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A backup, or another copy's folder or URL.")
    ],
    call: JsonOnly,
) -> None:
    with progress("Restoring") as advance:
        done = Ledger.restore(source, call.location, keys=call.keys, progress=advance)
    lines = [
        f"Checked and added {_entries(done.added)}. The log has {done.size:,}.",
        f"Key: {done.key}",
    ]
    if not done.rollback:
        lines.append(
            "No checkpoint kept here is newer. Rule out a rollback with one from elsewhere: "
            "cowitness compare-checkpoint FILE"
        )
    call.report(done, *lines)
    if done.rollback:
        say(f"warning: {done.rollback}", err=True)


@commands.add("compare-checkpoint", Ledger.compare_checkpoint)
def compare_checkpoint(call: JsonOnly, **given: Any) -> None:
    result = call.ledger.compare_checkpoint(**given)
    finding = (
        "The log holds all that it covers."
        if result.included
        else "Entries are lost, and a successor has put that on record."
    )
    call.report(result, f"The ledger signed this checkpoint of {_entries(result.size)}. {finding}")


@commands.add("rollbacks", Ledger.rollbacks)
def rollbacks(call: JsonOnly) -> None:
    """List the checkpoints that the log was found to lack. --json gives the signed evidence."""
    call.report_each(call.ledger.rollbacks(), _loss_line, "No rollback is known.")


@commands.add("clock", Ledger.clock)
def clock(call: JsonOnly, **given: Any) -> None:
    found = call.ledger.clock(**given)
    offset = timedelta(seconds=found.offset_seconds)
    call.report(
        found,
        f"Clock:      {found.clock}" + (f", set forward by {offset}" if offset else ""),
        f"Last entry: {found.last_entry}",
        *([found.warning] if found.warning else []),
    )
    raise Exit(1 if found.behind else 0)


@commands.add("successor", Ledger.start_successor)
def successor(call: AsAndJson, **given: Any) -> None:
    done = call.ledger.start_successor(**given)
    call.report(
        done,
        f"Started a successor at entry {done.index}.",
        f"Give its key to cosigners and auditors: {done.key}",
        "Actions in the lost tail may have run, so those on earlier events need: cowitness release",
        "Repeat any erasure, revocation or key rotation that was in the lost tail.",
    )


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")


def _loss_line(loss: Loss) -> str:
    origin = loss.lost.partition("\n")[0]
    return f"{origin} at {_entries(loss.size)}: {_FATES[loss.state]}"


def _report_cosigning(result: Cosigning, call: Call) -> None:
    cosigned = (
        f", cosigned by {', '.join(result.cosigners) or 'no one'}. "
        f"The quorum is {'met' if result.quorum else 'NOT met'}"
    )
    call.report(
        result,
        f"{_entries(result.size)}{cosigned if result.cosigners or not result.quorum else ''}.",
        *(f"Timestamped by {url}" for url in result.timestamped_by),
        *(f"  {each.cosigner}: {each.message} {each.hint}".rstrip() for each in result.failures),
    )


@commands.add("upgrade", Ledger.upgrade)
def upgrade(call: AsAndJson, **given: Any) -> None:
    planned = call.ledger.upgrade(dry_run=True)
    if planned.repeated:
        since = f"from entry {planned.index} on"
        call.report(planned, f"The ledger already had rulebook {planned.rules}, {since}.")
        return
    names = [each.name for each in call.ledger.principals() if not each.revoked]
    preview = [
        *_effects(planned),
        "Earlier releases cannot read an upgraded ledger. These need this release first:",
        "  every server, notifier and console, and every auditor who verifies an export",
        f"  the clients of {clipped(', '.join(names), 400)}",
    ]
    if given["dry_run"]:
        call.report(planned, *preview, "Nothing was changed.")
        return
    call.remark(*preview)
    if call.can_ask:
        call.confirm("Upgrade now?", "The ledger is as it was.")
    done = call.ledger.upgrade()
    if not done.repeated and [*_effects(done)] != [*_effects(planned)]:
        call.remark(
            "The ledger was written to meanwhile. At the upgrade it was so:", *_effects(done)
        )
    call.report(done, f"The ledger has rulebook {done.rules}, from entry {done.index} on.")


def _effects(upgraded: Upgraded) -> Iterator[str]:
    sections = {
        "Running attempts, which can still be finished": [
            f"{each.event}: {action_line(each)}" for each in upgraded.running
        ],
        "Requests that end with their unused approvals, while denials stand": [
            f"{each.event}: {request_line(each)}" for each in upgraded.ended
        ],
        "Policies' actions that will be refused": [
            f"{each.policy}: {each.action} ({each.code}), unless {each.unless}"
            for each in upgraded.refused
        ],
    }
    for heading, lines in sections.items():
        yield f"{heading}:" if lines else f"{heading}: none"
        yield from (f"  {line}" for line in lines)
