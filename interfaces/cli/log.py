"""Commands that show the log itself."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from cowitness.common.text import quoted
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.output import say_bytes, say_json, when
from cowitness.ledger import InvalidInput, Ledger, VerificationFailed
from cowitness.ledger.gate.permits import persistently
from cowitness.ledger.results.views import LogEntry
from cowitness.ledger.verbs.base import session_of
from cowitness.signing.checkpoints import Checkpoint

_Printed = tuple[int, str]
"""An entry's index, and its statement."""

_LOOK_SECONDS = 5.0
_TELLING = ("event", "room", "name", "action", "verdict", "method", "result", "cause")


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


def checkpoint(call: AsAndJson) -> None:
    """Print the signed note over the whole log. Keep it, for `verify --since`."""
    note = call.reading.checkpoint()
    if not call.as_json:
        return say_bytes(note.encode())
    head = Checkpoint.peek(note.encode())
    return say_json(
        {"origin": head.origin, "size": head.size, "root": head.root.hex(), "note": note}
    )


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
