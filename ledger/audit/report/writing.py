"""Writes the report files. Once an audit has started, none says that an earlier one passed."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import TextIO

from cowitness.common.disk import sync
from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.common.text import quoted
from cowitness.consensus.events.state import EventState
from cowitness.ledger.audit.expectations import Expectations, Period
from cowitness.ledger.audit.findings import AuditOptions, AuditReport, each_of
from cowitness.ledger.audit.replay.replica import Replica
from cowitness.ledger.audit.report.document import ReportDocument, TableRows
from cowitness.ledger.audit.report.formats import write_csv, write_json
from cowitness.ledger.audit.report.items import AuditedEvent
from cowitness.ledger.audit.report.page import write_html
from cowitness.ledger.audit.report.tables import TABLES, timestamp

_WRITERS: dict[str, Callable[[ReportDocument, TextIO], None]] = {
    ".html": write_html,
    ".json": write_json,
    ".csv": write_csv,
}
_BEGINS_A_REPORT = re.compile(
    rb'\s*$|<!doctype html>.*"generator" content="cowitness"|\{\s*"result": "\w+",\s*"headline"'
    rb"|\xef\xbb\xbfsection,name,value",
    re.DOTALL,
)


class ReportWriter:
    """Fills the `tables` of one audit, and writes its result to each report file."""

    def __init__(self, paths: list[Path], source: str, files: ExitStack) -> None:
        self._paths, self._source = paths, source
        self.replica: Replica | None = None
        """Once the audit has one, a report that did not pass can name the ledger too."""
        self.tables = {
            key: TableRows(table, files.enter_context(TemporaryFile("w+")))  # noqa: SIM115
            for key, table in TABLES.items()
        }

    def add_event(self, replica: Replica, period: Period, state: EventState) -> None:
        event = AuditedEvent(state, replica.cache.registry, replica.cache.size, replica.cache.time)
        for rows in self.tables.values():
            rows.add(rows.table.in_event(event), period)

    def passed(self, replica: Replica, audit: AuditReport, expected: Expectations) -> None:
        registry, size, period = replica.cache.registry, replica.cache.size, expected.period
        for rows in self.tables.values():
            rows.add(rows.table.in_log(replica), period)
        keys = map(str, registry.ledger_keys)
        self.tables["ledger_keys"].add((key, key == audit.trusted_key) for key in keys)
        ends = (next(replica.scan(range(at, at + 1))) for at in (0, size - 1))
        document = ReportDocument(
            source=self._source,
            origin=audit.origin,
            audit=audit,
            span=[timestamp(entry.time) for entry in ends],
            period=period,
            trusted_cosigners=sorted(map(str, expected.trust.cosigners)) if expected.trust else (),
            tables=self.tables,
        )
        self._write(document)

    def not_passed(self, error: CowitnessError | None) -> None:
        origin = self.replica.cache.registry.origin if self.replica else None
        self._write(ReportDocument(source=self._source, origin=origin or None, error=error))

    def _write(self, document: ReportDocument) -> None:
        """Tries every file, and then raises for the first that could not be written."""
        faults = []
        for path in self._paths:
            try:
                _replace(path, document)
            except OSError as error:
                faults.append(f"Cannot write the report {quoted(path, 200)}: {error.strerror}.")
                with suppress(OSError):
                    path.unlink()  # on a full disk, no report is better than the last one
        if faults:
            raise Unavailable("io-error", faults[0])


@contextmanager
def writing_reports(options: AuditOptions, export: Path | None) -> Iterator[ReportWriter | None]:
    """Makes the reports say "unfinished" until the audit in the block has passed or failed."""
    reports = options.get("report")
    paths = list(map(Path, [reports] if isinstance(reports, str | os.PathLike) else reports or ()))
    if not paths:
        yield None
        return
    _check(paths, [export, options.get("trust"), *each_of(options.get("since"))])
    with ExitStack() as files:
        source = f"the export at {export}" if export else "the live ledger"
        writer = ReportWriter(paths, source, files)
        try:
            writer.not_passed(None)
            yield writer
        except BaseException as error:
            with suppress(Unavailable):  # the audit's own error matters more
                writer.not_passed(error if isinstance(error, CowitnessError) else None)
            raise


def _check(paths: list[Path], inputs: Iterable[object]) -> None:
    """Refuses to overwrite one of the audit's `inputs`, or any file but an earlier report."""
    places = [each for each in inputs if isinstance(each, str | os.PathLike)]
    for path in paths:
        if path.suffix.lower() not in _WRITERS:
            raise InvalidInput(
                "bad-report",
                f"{quoted(path, 200)} names no format of report.",
                hint="End it in .html, .json or .csv.",
            )
        for place in places:
            with suppress(OSError, ValueError):  # it is the text itself, or is not there
                if path.samefile(place):
                    raise InvalidInput(
                        "bad-report",
                        f"The report would overwrite {quoted(path, 200)}, which the audit reads.",
                        hint="Give the report another name.",
                    )
        if not _is_replaceable(path):
            raise InvalidInput(
                "file-exists",
                f"{quoted(path, 200)} exists, and is not an earlier report.",
                hint="Give the report another name.",
            )


def _is_replaceable(path: Path) -> bool:
    try:
        if not path.is_file():
            return True
        with path.open("rb") as file:
            return _BEGINS_A_REPORT.match(file.read(256)) is not None
    except OSError:
        return False


def _replace(path: Path, document: ReportDocument) -> None:
    """Replaces a file whole or not at all. For a link, that is the file which it names."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".report-{os.urandom(8).hex()}")
    try:
        with draft.open("x", encoding="utf-8", newline="") as out:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            _WRITERS[path.suffix.lower()](document, out)
            out.flush()
            sync(out.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
