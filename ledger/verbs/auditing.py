"""Exports, proofs and audits. What does the work is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from hashlib import sha256
from heapq import nsmallest
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from cowitness.common.errors import InvalidInput, NotFound
from cowitness.common.places import Location
from cowitness.common.text import quoted
from cowitness.ledger.audit.findings import AuditReport
from cowitness.ledger.declarations import verb
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.results.views import Action
from cowitness.ledger.session import event_in, subject_of
from cowitness.ledger.verbs.actions import Actions
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.syntax import to_base64

if TYPE_CHECKING:
    from cowitness.ledger.audit.expectations import Since, Times
    from cowitness.ledger.audit.replay.source import Progress, Source
    from cowitness.ledger.audit.report.writing import Reports
    from cowitness.ledger.reading.trust import Given


class Auditing(Actions):
    @verb
    def export(
        self,
        folder: Location,
        *,
        redact: bool = False,
        disclose: Iterable[str] = (),
        progress: Progress | None = None,
        by: str | None = None,
    ) -> str:
        """Copies the log and its content to a new or empty `folder`, and returns its checkpoint.

        `redact` leaves out all content and salts; `disclose` all but those of the events named.
        Raises `not-empty` or `bad-folder`.
        """
        from cowitness.ledger.audit.export.writing import write_export

        if self._export():
            self._session.local("Exporting")
        events = [disclose] if isinstance(disclose, str) else list(disclose)
        subjects = {self._session.event(event, by).state.subject for event in events}
        if self._session.trust:
            self._session.registry(by)
        with self._source(by) as source:
            write_export(
                source,
                Path(folder),
                lambda subjects: self._session.read(subjects, by).states,
                subjects if redact or subjects else None,
                progress,
            )
        return source.checkpoint.decode()

    @verb
    def verify(
        self,
        *,
        trust: Given | None = None,
        since: Since | None = None,
        state: Location | None = None,
        report: Reports | None = None,
        period: Times | None = None,
        exceptions: bool | None = None,
        progress: Progress | None = None,
        by: str | None = None,
    ) -> AuditReport:
        """Audits the ledger without writing to it, and returns what was checked.

        `trust` is a verifier key or a tlog-policy, and `since` one or more checkpoints or receipts
        from earlier; each is text or a path. `state` is the auditor's own folder, from which the
        next audit resumes. `report` is one or more .html, .json or .csv files, which are written
        whether it passes or not. `period` is a start and an end, as an `EventFilter` takes them,
        for the exceptions and the report. `exceptions` says whether to look for those: by default,
        unless it resumes and has no report. Raises `VerificationFailed` at the first fault, with a
        code from specs/export.md, or `bad-trust`, `bad-checkpoint`, `bad-state` or `bad-filter`.
        """
        from cowitness.ledger.audit.audit import audit
        from cowitness.ledger.audit.expectations import Expectations, each_of
        from cowitness.ledger.audit.report.writing import filing

        if trust is None and self._session.trust:
            trust = str(self._session.trust)
        if export := self._export():
            return verify_export(
                export,
                trust=trust,
                since=since,
                state=state,
                report=report,
                period=period,
                exceptions=exceptions,
                progress=progress,
            )
        since, saved = each_of(since), None if state is None else Path(state)
        with filing(report, None, [trust, *since]) as filed:
            expected = Expectations.of(trust, since).asking(period, bool(report) or exceptions)
            with self._source(by) as source:
                return audit(source, expected, saved, progress, filed.observer(expected))

    @verb
    def prove(self, event: str, *, redact: bool = False, by: str | None = None) -> bytes:
        """Returns one file with which anyone who has the ledger's key can check this event offline.

        Whoever may read the event may make one. `redact` leaves out its content and salt. Raises
        `blind` for a witness who has yet to speak.
        """
        from cowitness.ledger.audit.expectations import Expectations
        from cowitness.ledger.audit.export.proof_file import write_bundle
        from cowitness.ledger.audit.proof import check_proof

        subject, reader = subject_of(event), by or self._session.by
        reading = self._session.read([subject], reader)
        loaded = event_in(reading, event, reader)
        loaded.require_whole()
        redact = redact or loaded.state.withheld
        bundle = write_bundle(self._session.backend, reading, loaded.state, reader, redact=redact)
        check_proof(BytesIO(bundle), Expectations())  # no one is handed a proof that fails
        return bundle

    @verb
    def sample(
        self, size: int, *, seed: str, where: EventFilter | None = None, by: str | None = None
    ) -> list[Action]:
        """Returns `size` of the actions that `where` selects, or all if fewer, oldest first.

        The same checkpoint and `seed` give the same sample, so draw it from an export. Choose the
        seed once you hold that. Raises `bad-sample`.
        """
        if type(size) is not int or size < 1 or not isinstance(seed, str) or not seed:
            raise InvalidInput("bad-sample", "A sample takes a size of 1 or more, and a seed.")
        head = Checkpoint.peek(self._session.read([], by).checkpoint)
        start = f"{to_base64(head.root)}\n{seed}\n".encode(errors="surrogateescape")
        population = (each for each in self.actions(where=where, by=by) if each.index < head.size)
        drawn = nsmallest(
            size, population, key=lambda a: sha256(b"%b%d\n" % (start, a.index)).digest()
        )
        return sorted(drawn, key=lambda action: action.index)

    @verb
    def rebuild(self, *, progress: Progress | None = None) -> int:
        """Remakes every index from the log, provided that the log audits, and returns its size.

        Raises `needs-database` through a server.
        """
        from cowitness.ledger.audit.database import rebuild

        return rebuild(self._session.local("Rebuilding the indexes"), progress)

    def _export(self) -> Path | None:
        """The folder, if this handle reads an export."""
        from cowitness.ledger.audit.export_as_ledger import ExportBackend

        backend = self._session.backend
        return backend.folder if isinstance(backend, ExportBackend) else None

    def _source(self, by: str | None) -> AbstractContextManager[Source]:
        from cowitness.ledger.audit.replay.live import open_live

        return open_live(
            self._session.backend, by or self._session.by, self._session.backend.cosigned()
        )


def verify_export(
    path: Location,
    *,
    trust: Given | None = None,
    since: Since | None = None,
    state: Location | None = None,
    require_content: bool = False,
    report: Reports | None = None,
    period: Times | None = None,
    exceptions: bool | None = None,
    progress: Progress | None = None,
) -> AuditReport:
    """Audits an export's folder or a proof's file, as `Ledger.verify` does a ledger.

    With `require_content`, one that is redacted fails. Also raises `no-export`, or `needs-log` if a
    proof is given more than `trust` and `require_content`.
    """
    from cowitness.ledger.audit.audit import audit
    from cowitness.ledger.audit.expectations import Expectations, each_of
    from cowitness.ledger.audit.export.reading import Export
    from cowitness.ledger.audit.proof import check_proof
    from cowitness.ledger.audit.report.writing import filing

    if not isinstance(path, str | PathLike):
        raise InvalidInput(
            "bad-location", "Name a folder or a file.", "Write a proof to one first."
        )
    path, since, saved = Path(path), each_of(since), None if state is None else Path(state)
    with filing(report, path, [path, trust, *since]) as filed:
        expected = Expectations.of(trust, since, require_content)
        expected = expected.asking(period, bool(report) or exceptions)
        if not path.exists():
            raise NotFound("no-export", f"There is no export or proof at {quoted(path, 200)}.")
        if path.is_dir():
            return audit(Export(path), expected, saved, progress, filed.observer(expected))
        if expected.kept or saved or report or exceptions or expected.period:
            raise InvalidInput(
                "needs-log",
                "--since, --state, --report, a period and exceptions need the whole log, and a "
                "proof holds one event.",
            )
        with path.open("rb") as file:
            return check_proof(file, expected)
