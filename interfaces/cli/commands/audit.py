"""Commands that show, export, prove and verify the log, and rebuild its indexes."""

import math
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.common.places import is_export, locate
from cowitness.common.text import quoted
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import AsAndJson, JsonOnly
from cowitness.interfaces.cli.filters import filtered
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import EventArgument
from cowitness.interfaces.cli.output import hinting, progress, say, say_bytes, say_json, shown, when
from cowitness.interfaces.cli.story_text import story
from cowitness.ledger import AuditReport, InvalidInput, Ledger, VerificationFailed, verify_export
from cowitness.ledger.audit.findings import ProvenEvent
from cowitness.ledger.gate.permits import persistently
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.results.views import LogEntry
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.wording import action_line
from cowitness.signing.checkpoints import Checkpoint

commands = Commands("Audit")

RedactOption = Annotated[bool, Option("--redact", help="Leave out all content and salts.")]

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z")


@commands.add("export")
def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or an empty folder.")],
    call: AsAndJson,
    redact: RedactOption = False,
    disclose: Annotated[
        list[str] | None,
        Option(metavar="EVENT", help="Leave out all content but this event's. May be repeated."),
    ] = None,
) -> None:
    """Copy the log and its content to a folder that verifies without the ledger."""
    with progress("Exporting") as advance:
        note = call.reading.export(folder, redact=redact, disclose=disclose or (), progress=advance)
    size, redacted = Checkpoint.peek(note.encode()).size, bool(redact or disclose)
    content = f"the content of {', '.join(disclose)} only" if disclose else "no content"
    call.report(
        {"folder": str(folder), "size": size, "redacted": redacted, "checkpoint": note},
        f"Exported {size:,} entries to {folder}, with {content if redacted else 'content'}.",
        f"Check it with: cowitness verify {shlex.quote(str(folder))} --trust KEYFILE",
        "KEYFILE holds the ledger's key, which `cowitness key show` prints.",
    )


@commands.add("verify")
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
    since: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="A checkpoint or a --json receipt from earlier. May be repeated."
        ),
    ] = None,
    state: Annotated[
        Path | None,
        Option(metavar="DIR", help="Keep what was checked here, and next time check what is new."),
    ] = None,
    require_content: Annotated[
        bool, Option("--require-content", help="Fail if the export or proof is redacted.")
    ] = False,
    reports: Annotated[
        list[Path] | None,
        Option(
            "--report",
            metavar="FILE",
            help="Write the result, pass or fail, as .html, .json or .csv. May be repeated.",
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
) -> None:
    """Check every signature, hash and verdict, and say what that does and does not show.

    With an export and the ledger's key: cowitness verify FOLDER --trust KEYFILE
    """
    from cowitness.ledger.audit.report.writing import filing

    if path is None and is_export(where := locate(call.location, None)[0]):
        path = Path(where)
    with progress("Verifying") as advance, _minding_mistakes(path):
        if path is None:
            # A ledger that cannot even be opened must not leave an older report standing.
            with filing(reports, None, [trust, *(since or ())]):
                audit: Callable[..., AuditReport] = call.ledger.verify
        else:
            audit = partial(verify_export, path, require_content=require_content)
        report = audit(
            trust=trust,
            since=since,
            state=state,
            report=reports,
            period=(start, until),
            exceptions=fail_on_exception or None,
            progress=advance,
        )
    call.report(report, *report_lines(report))
    if fail_on_exception and report.exception_count:
        raise Exit(1)


@commands.add("sample")
@filtered
def sample(
    size: Annotated[int, Argument(metavar="N", min=1, help="How many actions.")],
    seed: Annotated[str, Option(metavar="TEXT", help="Any text, chosen once you hold the export.")],
    call: AsAndJson,
    where: EventFilter,
) -> None:
    """Draw actions at random. The same checkpoint, seed and filters draw the same again."""
    drawn = call.reading.sample(size, seed=seed, where=where)
    call.report_each(drawn, lambda each: f"{each.event}: {action_line(each)}", "No actions.")
    if 0 < len(drawn) < size:
        call.remark("These are all that there are.")


@contextmanager
def _minding_mistakes(path: Path | None) -> Iterator[None]:
    """A file that was never meant as a proof is the auditor's mistake, and no fault in a log."""
    try:
        with hinting({"no-ledger": "Name an export or a proof, or a ledger with --ledger."}):
            yield
    except VerificationFailed as error:
        if path is None or error.code != "bad-proof":
            raise
        if path.suffix.lower() in _ARCHIVES:
            message, hint = "is an archive", "Unpack it, and name the export's folder."
        elif path.name == "checkpoint":
            message, hint = "is one file of an export", "Name the export's folder."
        else:
            raise
        raise InvalidInput("no-export", f"{quoted(path, 200)} {message}.", hint) from None


@commands.add("prove")
def prove(
    event: EventArgument,
    call: AsAndJson,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A new file. Default: standard output."),
    ] = None,
    redact: RedactOption = False,
) -> None:
    """Write one file with which anyone who has the ledger's key can check an event offline."""
    bundle = call.reading.prove(event, redact=redact)
    if output is not None:
        if output.is_file() and output.stat().st_size:
            raise InvalidInput("file-exists", f"{quoted(output, 200)} exists.", "Name a new file.")
        output.write_bytes(bundle)
        call.report({"file": str(output)})
        check = f"cowitness verify {shlex.quote(str(output))} --trust KEYFILE"
        say(f"Wrote the proof. Check it with: {check}", err=True)
    elif sys.stdout.isatty():  # claims may hold characters that drive a terminal
        raise InvalidInput("needs-file", "A proof is a file.", "Name it with -o, or redirect it.")
    else:
        say_bytes(bundle)


@commands.add("rebuild")
def rebuild(call: JsonOnly) -> None:
    """Remake every index from the log, provided that the log audits."""
    with progress("Replaying") as advance:
        size = call.reading.rebuild(progress=advance)
    call.report(
        {"size": size},
        f"Remade every index from {size:,} entries. Restart whatever has the ledger open.",
    )


def report_lines(report: AuditReport) -> list[str]:
    from cowitness.ledger.audit.conclusions import to_review

    what = f"{'redacted ' if report.redacted else ''}{report.scope}"
    but = f", but {to_review(report.exception_count)}" if report.exception_count else ""
    lines = [f"No fault found in this {what} of {report.origin}, at {report.size:,} entries{but}."]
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
    more = (report.exception_count or 0) - len(lines)
    return lines + [f"{more:,} more: --report lists all."] * bool(more)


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


_Printed = tuple[int, str]
"""An entry's index, and its statement."""

_LOOK_SECONDS = 5.0
_TELLING = ("event", "room", "name", "action", "verdict", "method", "result", "cause")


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
    ledger, place = call.reading, _Cursor(cursor)

    def print_new() -> None:
        for entry in _after(ledger, place.last, start):
            call.report(entry, _line(entry))
            place.last = entry.index, entry.statement
        place.save()

    with signals.handled(signals.interrupt):
        try:
            while True:
                persistently(print_new, math.inf if follow else 0)
                if not follow:
                    break
                _wait(ledger, place.last[0] + 1 if place.last else start)
        except KeyboardInterrupt:
            place.save()


@commands.add("checkpoint")
def checkpoint(call: AsAndJson) -> None:
    """Print the signed note over the whole log. Keep it, for `verify --since`."""
    note = call.reading.checkpoint()
    if not call.as_json:
        return say_bytes(note.encode())
    head = Checkpoint.peek(note.encode())
    return say_json(
        {"origin": head.origin, "size": head.size, "root": head.root.hex(), "note": note}
    )


@commands.add("key show")
def key_show(call: AsAndJson) -> None:
    """Print the ledger's verifier key, for `verify --trust`."""
    key = call.reading.key()
    call.report({"key": key}, key)


def _line(entry: LogEntry) -> str:
    about = " ".join(str(entry.record[key]) for key in _TELLING if key in entry.record)
    return f"{entry.index:>6}  {when(entry.time)}  {entry.kind:<16}  {entry.by}  {about}".rstrip()


def _after(ledger: Ledger, last: _Printed | None, start: int) -> Iterator[LogEntry]:
    """The last entry that was printed must still be there, or entries would go by unseen."""
    if last is None:
        return ledger.log(start=start)
    entries = ledger.log(start=last[0])
    if (found := next(entries, None)) is None or found.statement != last[1]:
        raise VerificationFailed(
            "rollback",
            f"Entry {last[0]} is not the one that was printed: the log was rolled back, "
            "or is another ledger's.",
            hint="Audit it. To start anew, delete the cursor's file and give --from.",
        )
    return entries


def _wait(ledger: Ledger, size: int) -> None:
    session = session_of(ledger)
    session.require_live()
    persistently(lambda: session.backend.wait(size, _LOOK_SECONDS), math.inf)


class _Cursor:
    """The `last` entry that was printed, and the file that keeps it between runs."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self.last = self._saved = _read_cursor(path) if path and path.exists() else None

    def save(self) -> None:
        """After the lines have left, so that a crash repeats some and skips none."""
        sys.stdout.flush()
        if self._path and self.last and self.last != self._saved:
            draft = self._path.with_name(f"{self._path.name}.new")
            draft.write_text(f"{self.last[0]} {self.last[1]}\n")
            draft.replace(self._path)
            self._saved = self.last


def _read_cursor(path: Path) -> _Printed:
    index, _, statement = path.read_text(errors="replace").strip().partition(" ")
    if not (index.isascii() and index.isdecimal() and len(index) < 16 and statement):
        raise InvalidInput("bad-cursor", f"{quoted(path, 200)} is not a cursor that `log` wrote.")
    return int(index), statement
