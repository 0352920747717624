"""Commands for whoever runs a ledger: upgrades, cosigners, backups, rollbacks and its clock."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.common.text import clipped, decode_text, quoted
from cowitness.interfaces.cli.call import AsAndJson, Call, JsonOnly
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import ReasonOption, duration
from cowitness.interfaces.cli.output import progress, say
from cowitness.ledger import InvalidInput, Ledger, Unavailable
from cowitness.ledger.audit.conclusions import entries
from cowitness.ledger.local.clock import clock_behind
from cowitness.ledger.results.views import Cosigning, Loss, Upgraded, moment
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.operations import accept_log_time
from cowitness.ledger.wording import action_line, request_line
from cowitness.signing.canonical import parse_json
from cowitness.signing.notes import MAX_NOTE_BYTES, pasted_note

commands = Commands("Operate")

_FATES = {
    "open": "missing, so the ledger signs nothing",
    "restored": "restored since",
    "succeeded": "given up by a successor",
}


@commands.add("cosign")
def cosign(
    policy: Annotated[Path, Argument(metavar="POLICY", help="A trust file with the URLs to ask.")],
    call: JsonOnly,
    every: Annotated[
        str | None, Option(metavar="1m", help="Go on at this interval, until Ctrl-C.")
    ] = None,
) -> None:
    """Collect cosignatures and timestamps on the checkpoint. Exits with 1 if a doubt is left."""
    from cowitness.ledger.cosigning.collecting import read_cosigners

    pause = None if every is None else duration(every)
    if pause == 0:
        raise InvalidInput("bad-duration", "The interval is zero.", "Write it like 30s or 1m.")
    ledger = call.ledger  # one that does not open ends the command, even with --every
    if pause is None:
        result = ledger.cosign(trust := read_cosigners(policy))
        _report_cosigning(result, call)
        codes = {each.code for each in result.failures}
        unstamped = trust.authorities and not result.timestamped_by
        doubt = unstamped or codes & {"unproven-objection", "clocks-apart"}
        raise Exit(0 if result.quorum and not doubt else 1)
    with suppress(KeyboardInterrupt):
        while True:
            try:
                _report_cosigning(ledger.cosign(policy), call)
            except Unavailable as error:
                say(f"warning ({error.code}): {error}", err=True)
            sys.stdout.flush()
            time.sleep(pause)


@commands.add("backup")
def backup(
    folder: Annotated[str, Argument(metavar="DEST", help="A new folder.")], call: JsonOnly
) -> None:
    """Copy the database while it is in use. The keyring needs a backup of its own."""
    made = call.reading.backup(folder)
    call.report(made, f"Backed up {entries(made.size)}, with content, to {made.folder}.")


@commands.add("restore")
def restore(
    source: Annotated[
        str, Argument(metavar="SOURCE", help="A backup, or another copy's folder or URL.")
    ],
    call: JsonOnly,
) -> None:
    """Check a backup, and load it into an empty database or append the tail that one lacks."""
    with progress("Restoring") as advance:
        done = Ledger.restore(source, call.location, keys=call.keys, progress=advance)
    lines = [
        f"Checked and added {entries(done.added)}. The log has {done.size:,}.",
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


@commands.add("compare-checkpoint")
def compare_checkpoint(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A checkpoint, a receipt in JSON or a tlog-proof.")
    ],
    call: JsonOnly,
) -> None:
    """Hold a checkpoint from elsewhere against the log. If it shows a rollback, writing stops."""
    result = call.ledger.compare_checkpoint(_read_checkpoint(file))
    finding = (
        "The log holds all that it covers."
        if result.included
        else "Entries are lost, and a successor has put that on record."
    )
    call.report(result, f"The ledger signed this checkpoint of {entries(result.size)}. {finding}")


@commands.add("rollbacks")
def rollbacks(call: JsonOnly) -> None:
    """List the checkpoints that the log was found to lack. --json gives the signed evidence."""
    call.report_each(call.ledger.rollbacks(), _loss_line, "No rollback is known.")


@commands.add("clock")
def clock(
    call: JsonOnly,
    accept: Annotated[
        bool, Option("--accept", help="Go on from the log's time. It cannot be undone.")
    ] = False,
) -> None:
    """Compare the ledger's clock with its log. Exits with 1 if the log is dated after it.

    Events then take no writes. If this clock is right, a fast one wrote to the log. Wait it out,
    restore an earlier backup and start a successor, or use --accept: nothing is lost and deadlines
    work again, but all later entries are dated ahead by as much.
    """
    session = session_of(call.ledger)
    backend = session.local("Comparing the clock")
    session.registry()
    accepted = accept and accept_log_time(session)
    with backend.store.reading() as transaction:
        (last, now), offset = backend.times(transaction), transaction.clock_offset // 10**6
    behind = clock_behind(last, now)
    times = {"clock": moment(now).isoformat(), "last_entry": moment(last).isoformat()}
    call.report(
        {**times, "offset_seconds": offset, "behind": bool(behind), "accepted": accepted},
        f"Clock:      {times['clock']}"
        + (f", set forward by {timedelta(seconds=offset)}" if offset else ""),
        f"Last entry: {times['last_entry']}",
        *([str(behind)] if behind else []),
    )
    raise Exit(1 if behind else 0)


@commands.add("successor")
def successor(
    reason: ReasonOption,
    call: AsAndJson,
    origin: Annotated[
        str | None, Option(metavar="NAME", help="One never used. Default: the first, extended.")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Entries were lost, but no checkpoint is left to show it.")
    ] = False,
) -> None:
    """After a rollback, give up the lost tail on the record and go on under a new origin."""
    done = call.ledger.start_successor(reason=reason, origin=origin, force=force)
    call.report(
        done,
        f"Started a successor at entry {done.index}.",
        f"Give its key to cosigners and auditors: {done.key}",
        "Actions in the lost tail may have run, so those on earlier events need: cowitness release",
        "Repeat any erasure, revocation or key rotation that was in the lost tail.",
    )


def _read_checkpoint(path: Path) -> bytes | str:
    with path.open("rb") as file:
        data = pasted_note(decode_text(file.read(MAX_NOTE_BYTES + 1), "bad-note", "The checkpoint"))
    if data.startswith(b"c2sp.org/tlog-proof@"):
        return data.partition(b"\n\n")[2]
    if not data.rstrip().endswith(b"}"):  # a note ends in base64
        return data
    saved = parse_json(data)
    note = saved.get("checkpoint", saved.get("note")) if isinstance(saved, dict) else None
    if not isinstance(note, str):
        raise InvalidInput("bad-checkpoint", f"{quoted(path, 200)} has no field 'checkpoint'.")
    return note


def _loss_line(loss: Loss) -> str:
    origin = loss.lost.partition("\n")[0]
    return f"{origin} at {entries(loss.size)}: {_FATES[loss.state]}"


def _report_cosigning(result: Cosigning, call: Call) -> None:
    cosigned = (
        f", cosigned by {', '.join(result.cosigners) or 'no one'}. "
        f"The quorum is {'met' if result.quorum else 'NOT met'}"
    )
    call.report(
        result,
        f"{entries(result.size)}{cosigned if result.cosigners or not result.quorum else ''}.",
        *(f"Timestamped by {url}" for url in result.timestamped_by),
        *(f"  {each.cosigner}: {each.message} {each.hint}".rstrip() for each in result.failures),
    )


@commands.add("upgrade")
def upgrade(
    call: AsAndJson,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only list what it would change, and write nothing.")
    ] = False,
) -> None:
    """Move an older ledger to rulebook 3. Until then it can be read, but takes no writes.

    It first lists the running attempts, the unused approvals that it ends and
    the policies' actions that will be refused, and in a terminal it asks.

    It cannot be undone, and earlier releases cannot read the ledger afterwards.
    So first upgrade every server, every principal's client and every auditor.
    """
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
    if dry_run:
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
