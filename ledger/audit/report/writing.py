"""Writes the report files. Once an audit has started, none says that an earlier one passed."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from cowitness.common.disk import sync
from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.audit.expectations import Expectations, Period
from cowitness.ledger.audit.findings import AuditException, AuditReport
from cowitness.ledger.audit.replay.replica import Observer, Replica
from cowitness.ledger.audit.report.document import Document, Result, Table, timestamp
from cowitness.ledger.audit.report.formats import write_csv, write_json
from cowitness.ledger.audit.report.page import write_html
from cowitness.ledger.audit.report.rows import Gatherer
from cowitness.ledger.audit.report.tables import empty_tables

Place = str | os.PathLike[str]
Reports = Place | Iterable[Place]

_WRITERS: dict[str, Callable[[Document, TextIO], None]] = {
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
    def __init__(self, paths: list[Path], source: str, tables: dict[str, Table]) -> None:
        self._paths, self._source, self._tables = paths, source, tables
        self._period = Period()
        self._origin: str | None = None
        self._cosigners: list[str] = []

    def observer(self, expected: Expectations) -> Observer | None:
        if expected.trust:
            self._cosigners = sorted(map(str, expected.trust.cosigners))
        self._period = expected.period
        return self if self._paths else None

    def entry(self, entry: Entry[Record]) -> None:
        self._origin = entry.record.origin

    def exception(self, found: AuditException) -> None:
        self._tables["exceptions"].add(**found.to_json() | {"time": timestamp(found.time)})

    def finished(self, replica: Replica, report: AuditReport) -> None:
        gatherer = Gatherer(replica, self._tables, self._period)
        gatherer.gather(report)
        document = Document(
            result="passed",
            source=self._source,
            origin=report.origin,
            audit=report,
            span=gatherer.span(),
            period=self._period,
            trusted_cosigners=self._cosigners,
            tables=self._tables,
        )
        self._write(document)

    def not_passed(self, result: Result, error: CowitnessError | None = None) -> None:
        self._write(Document(result=result, source=self._source, origin=self._origin, error=error))

    def _write(self, document: Document) -> None:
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
def filing(
    reports: Reports | None, export: Path | None, inputs: Iterable[object]
) -> Iterator[ReportWriter]:
    """The reports say "unfinished" until the audit in the block has passed or failed.

    `inputs` is what the audit will read. Those that are paths must not be overwritten.
    """
    given = [reports] if isinstance(reports, str | os.PathLike) else reports or ()
    paths = list(map(Path, given))
    _check(paths, inputs)
    source, files = f"the export at {export}" if export else "the live ledger", ExitStack()
    writer = ReportWriter(paths, source, empty_tables(files) if paths else {})
    try:
        writer.not_passed("unfinished")
        yield writer
    except BaseException as error:
        known = error if isinstance(error, CowitnessError) else None
        with suppress(Unavailable):  # the audit's own error matters more
            writer.not_passed(
                "failed" if isinstance(error, VerificationFailed) else "unfinished", known
            )
        raise
    finally:
        files.close()


def _check(paths: list[Path], inputs: Iterable[object]) -> None:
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


def _replace(path: Path, document: Document) -> None:
    """Whole or not at all, and through a link to the file that it names."""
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
