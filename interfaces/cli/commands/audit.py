"""Commands that show, export, prove and verify the log, and rebuild its indexes."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from cowitness.common.places import is_export, locate
from cowitness.common.text import quoted, when
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import AsAndJson, JsonOnly
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import hinting, progress, say, say_bytes, say_json, shown
from cowitness.interfaces.cli.story_text import story
from cowitness.ledger import (
    AuditReport,
    InvalidInput,
    Ledger,
    LogEntry,
    ProvenEvent,
    open_and_verify,
    verify_export,
)
from cowitness.ledger.wording import action_line
from cowitness.signing.checkpoints import Checkpoint

commands = Commands("Audit")

_SHOWN_FIELDS = ("event", "room", "name", "action", "verdict", "method", "result", "cause")


@commands.add("export", Ledger.export)
def export(call: AsAndJson, **given: Any) -> None:
    with progress("Exporting") as advance:
        note = call.reading.export(**given, progress=advance)
    folder, disclose = str(given["folder"]), given.get("disclose")
    size, redacted = Checkpoint.peek(note.encode()).size, bool(given["redact"] or disclose)
    content = f"the content of {', '.join(disclose)} only" if disclose else "no content"
    call.report(
        {"folder": folder, "size": size, "redacted": redacted, "checkpoint": note},
        f"Exported {size:,} entries to {folder}, with {content if redacted else 'content'}.",
        f"Check it with: cowitness verify {shlex.quote(folder)} --trust KEYFILE",
        "KEYFILE holds the ledger's key, which `cowitness key show` prints.",
    )


@commands.add("verify", verify_export, without=["period", "exceptions"])
def verify(
    call: AsAndJson,
    path: Annotated[
        Path | None,
        Argument(metavar="[EXPORT]", help="An export or a proof. Default: the ledger itself."),
    ] = None,
    trust: Annotated[
        str | None,
        Option(
            metavar="KEYFILE",
            help="The ledger's key, or a file with it or with a tlog-policy. "
            "Default: $COWITNESS_TRUST",
        ),
    ] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="Exceptions and the report begin here: 2026-01-01."),
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="And end before this time.")] = None,
    fail_on_exception: Annotated[
        bool, Option("--fail-on-exception", help="Exit with 1 if there is an exception.")
    ] = False,
    **given: Any,
) -> None:
    """Check every signature, hash and verdict, and say what that does and does not show.

    With an export and the ledger's key: cowitness verify FOLDER --trust KEYFILE
    """
    if path is None and is_export(where := locate(call.location, None)[0]):
        path = Path(where)
    given |= {"trust": trust, "period": (start, until), "exceptions": fail_on_exception or None}
    hints = {"no-ledger": "Name an export or a proof, or a ledger with --ledger."}
    with progress("Verifying") as advance, hinting(hints):
        if path is None:
            del given["require_content"]  # a ledger withholds none
            report = open_and_verify(lambda: call.ledger, **given, progress=advance)
        else:
            report = verify_export(path, **given, progress=advance)
    call.report(report, *_report_lines(report))
    if fail_on_exception and report.exception_count:
        raise Exit(1)


@commands.add("sample", Ledger.sample)
def sample(call: AsAndJson, **given: Any) -> None:
    drawn = call.reading.sample(**given)
    call.report_each(drawn, lambda each: f"{each.event}: {action_line(each)}", "No actions.")
    if 0 < len(drawn) < given["size"]:
        call.remark("These are all that there are.")


@commands.add("prove", Ledger.prove)
def prove(
    call: AsAndJson,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A new file. Default: standard output."),
    ] = None,
    **given: Any,
) -> None:
    proof = call.reading.prove(**given)
    if output is not None:
        if output.is_file() and output.stat().st_size:
            raise InvalidInput("file-exists", f"{quoted(output, 200)} exists.", "Name a new file.")
        output.write_bytes(proof)
        call.report({"file": str(output)})
        check = f"cowitness verify {shlex.quote(str(output))} --trust KEYFILE"
        say(f"Wrote the proof. Check it with: {check}", err=True)
    elif sys.stdout.isatty():  # claims may hold characters that drive a terminal
        raise InvalidInput("needs-file", "A proof is a file.", "Name it with -o, or redirect it.")
    else:
        say_bytes(proof)


@commands.add("rebuild", Ledger.rebuild)
def rebuild(call: JsonOnly) -> None:
    with progress("Replaying") as advance:
        size = call.reading.rebuild(progress=advance)
    call.report(
        {"size": size},
        f"Remade every index from {size:,} entries. Restart whatever has the ledger open.",
    )


@commands.add("set-aside", Ledger.set_aside)
def set_aside(call: AsAndJson, **given: Any) -> None:
    with progress("Replaying") as advance:
        found = call.ledger.set_aside(**given, progress=advance)
    call.report_each(found, lambda each: each.detail, "No entry breaks the rules.")
    if found and not given["dry_run"]:
        call.remark(
            "Those entries are set aside. Restart whatever has the ledger open.",
            "Actions on their events may have run, and now need: cowitness release",
            "Repeat any denial, revocation or other change among them that should stand.",
        )


def _report_lines(report: AuditReport) -> list[str]:
    what = f"{'redacted ' if report.redacted else ''}{report.scope}"
    lines = [report.conclusion(f" in this {what} of {report.origin}, at {report.size:,} entries")]
    lines.append(f"Key: {report.key}")
    if report.event:
        lines += ["", *_event_lines(report.event)]
    elif report.verdicts:
        lines.append(f"Verdicts: {', '.join(f'{n:,} {v}' for v, n in report.verdicts.items())}")
    sections = {
        "Exceptions": _exception_lines(report),
        "Checked": report.checked,
        "Not checked": report.not_checked,
        "Note": report.notes,
    }
    for heading, section in sections.items():
        if section:
            lines += ["", f"{heading}:", *(f"  - {line}" for line in section)]
    return lines


def _exception_lines(report: AuditReport) -> list[str]:
    lines = [
        f"{each.event} ({each.code}): {each.detail} Entries {', '.join(map(str, each.entries))}."
        for each in report.exceptions
    ]
    if more := (report.exception_count or 0) - len(lines):
        lines.append(f"{more:,} more: --report lists all.")
    return lines


def _event_lines(event: ProvenEvent) -> list[str]:
    method = f" ({event.method})" if event.method else ""
    where = "" if event.receipt is None else f", at entry {event.receipt}"
    lines = [
        f"{event.event}: {event.verdict}{method}{where}",
        f"  Policy: {event.policy}",
        f"  Witnesses: {', '.join(event.witnesses)}",
    ]
    if (event.round, event.policy_version) != (1, 1):
        lines.append(f"  Round: {event.round}, under version {event.policy_version} of the policy")
    if event.failed:
        lines.append(f"  Failed to answer: {', '.join(event.failed)}")
    if event.claim is not None:
        lines.append(f"  Claim: {shown(event.claim, 2000)}")
    elif event.claim_digest:
        lines.append(f"  Claim: not shown; its digest is {event.claim_digest}")
    if event.dissenters:
        lines.append(f"  Dissenters: {', '.join(event.dissenters)}")
    return [*lines, "", *story(event.story)]


@commands.add("log")
def log(
    call: AsAndJson,
    start: Annotated[int, Option("--from", metavar="N", min=0, help="Begin at this entry.")] = 0,
    follow: Annotated[
        bool, Option("--follow", help="Go on as entries come, until stopped.")
    ] = False,
    cursor: Annotated[
        Path | None,
        Option(metavar="FILE", help="Resume after what was printed last with this file."),
    ] = None,
) -> None:
    """List the entries in order. For a SIEM: --follow --json --cursor FILE."""
    if not (follow or cursor):
        call.report_each(call.reading.log(start=start), _line, "No entries.")
        return
    after = _read_cursor(cursor) if cursor and cursor.exists() else None
    with signals.handled(signals.interrupt), suppress(KeyboardInterrupt):
        for page in call.reading.log_pages(start, after, follow=follow):
            printed = None
            try:
                for entry in page:
                    call.report(entry, _line(entry))
                    printed = entry
            finally:
                sys.stdout.flush()  # first, so that a crash repeats some lines and skips none
                if cursor and printed:
                    draft = cursor.with_name(f"{cursor.name}.new")
                    draft.write_text(f"{printed.index} {printed.statement}\n")
                    draft.replace(cursor)


@commands.add("checkpoint", Ledger.checkpoint)
def checkpoint(call: AsAndJson) -> None:
    note = call.reading.checkpoint()
    if not call.as_json:
        return say_bytes(note.encode())
    head = Checkpoint.peek(note.encode())
    return say_json(
        {"origin": head.origin, "size": head.size, "root": head.root.hex(), "note": note}
    )


@commands.add("key show", Ledger.key)
def key_show(call: AsAndJson) -> None:
    key = call.reading.key()
    call.report({"key": key}, key)


def _line(entry: LogEntry) -> str:
    about = " ".join(str(entry.record[key]) for key in _SHOWN_FIELDS if key in entry.record)
    return f"{entry.index:>6}  {when(entry.time)}  {entry.kind:<16}  {entry.by}  {about}".rstrip()


def _read_cursor(path: Path) -> tuple[int, str]:
    """Returns the index and the statement of the entry that was printed last."""
    index, _, statement = path.read_text(errors="replace").strip().partition(" ")
    if not (index.isascii() and index.isdecimal() and len(index) < 16 and statement):
        raise InvalidInput("bad-cursor", f"{quoted(path, 200)} is not a cursor that `log` wrote.")
    return int(index), statement
