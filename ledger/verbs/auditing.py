"""Exports, proofs and audits. What does the work is imported only when it is asked for."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from heapq import nsmallest
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Unpack

from cowitness.common.errors import InvalidInput, Unavailable
from cowitness.common.places import Location
from cowitness.consensus.format import limits
from cowitness.consensus.records.admin import SetAside
from cowitness.ledger.audit.findings import (
    AuditOptions,
    AuditReport,
    Progress,
    damaged_database,
    each_of,
)
from cowitness.ledger.claims import drafting
from cowitness.ledger.declarations import check_keywords, verb
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.results.views import Action, RefusedEntry
from cowitness.ledger.session import event_in, subject_of
from cowitness.ledger.verbs.actions import ActionVerbs
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.syntax import to_base64


class AuditVerbs(ActionVerbs):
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
        """Copy the log and its content to a folder that verifies without the ledger.

        Args:
            folder: A new or an empty folder.
            redact: Leave out all content and salts.
            disclose: Leave out all content but that of these events.

        Returns the export's checkpoint. Raises `not-empty` or `bad-folder`.
        """
        from cowitness.ledger.audit.export.writing import write_export
        from cowitness.ledger.audit.replay.live import open_live

        session = self._session
        if self._export():
            session.local("Exporting")
        events = [disclose] if isinstance(disclose, str) else list(disclose)
        subjects = {session.event(event, by).state.subject for event in events}
        if session.trust:
            session.registry(by)
        with open_live(session.backend, by or session.by) as source:
            write_export(
                source,
                Path(folder),
                lambda subjects: session.read(subjects, by).states,
                subjects if redact or subjects else None,
                progress,
            )
        return source.checkpoint.decode()

    @verb
    def verify(self, *, by: str | None = None, **options: Unpack[AuditOptions]) -> AuditReport:
        """Check every signature, hash and verdict, and say what that does and does not show.

        It writes nothing to the ledger.

        Raises `VerificationFailed` at the first fault, with a code from specs/export.md, or
        `bad-trust`, `bad-checkpoint`, `bad-state` or `bad-filter`.
        """
        from cowitness.ledger.audit.audit import audit
        from cowitness.ledger.audit.expectations import Expectations
        from cowitness.ledger.audit.replay.live import open_live
        from cowitness.ledger.audit.report.writing import writing_reports

        session, options = self._session, _checked(options)
        if options.get("trust") is None and session.trust:
            options["trust"] = str(session.trust)
        if export := self._export():
            return verify_export(export, **options)
        with writing_reports(options, None) as writer, _failing_on_damage():
            expected = Expectations.of(options)
            with open_live(session.backend, by or session.by) as source:
                return audit(source, expected, writer)

    @verb
    def prove(self, event: str, *, redact: bool = False, by: str | None = None) -> bytes:
        """Make one file with which anyone who has the ledger's key can check an event offline.

        Whoever may read the event may make one.

        Args:
            redact: Leave out all content and salts.

        Raises `blind` for a witness who has yet to speak.
        """
        from cowitness.ledger.audit.expectations import Expectations
        from cowitness.ledger.audit.export.proof_file import write_proof
        from cowitness.ledger.audit.proof import check_proof

        subject, reader = subject_of(event), by or self._session.by
        reading = self._session.read([subject], reader)
        loaded = event_in(reading, event, reader)
        loaded.require_whole()
        redact = redact or loaded.state.withheld
        proof = write_proof(self._session.backend, reading, loaded.state, reader, redact=redact)
        check_proof(BytesIO(proof), Expectations())  # no one is handed a proof that fails
        return proof

    @verb
    def sample(
        self, size: int, *, seed: str, where: EventFilter | None = None, by: str | None = None
    ) -> list[Action]:
        """Draw actions at random. The same checkpoint, seed and filters draw the same again.

        Args:
            size: How many actions. If there are fewer, all are drawn.
            seed: Any text, chosen once you hold the export.

        Returns them oldest first. Raises `bad-sample`.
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
        """Remake every index from the log, provided that the log audits.

        Returns the log's size. Raises `needs-database` through a server.
        """
        from cowitness.ledger.audit.recovery import rebuild

        return rebuild(self._session.local("Rebuilding the indexes"), progress)

    @verb
    def set_aside(
        self,
        *,
        reason: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        by: str | None = None,
    ) -> list[RefusedEntry]:
        """Go on with a log that holds entries against the rules, such as a payment's second run.

        An admin signs a record that names them, and the indexes are rebuilt without them. They stay
        in the log, and every audit reports them. Stop all other writers first.

        Args:
            dry_run: Only list them, and write nothing.

        Returns those entries. Raises `needs-database` or `reason-required`.
        """
        from cowitness.ledger.audit.recovery import find_refused, rebuild

        session, records = self._session, []
        backend = session.local("Setting entries aside")
        fields, blobs = ({}, {}) if dry_run else drafting.explanation(reason or "")
        found, registry = find_refused(backend, progress)
        if dry_run or not found:
            return found
        registry.require(session.name(registry, by), "admin")
        for at in range(0, len(found), limits.SET_ASIDE):
            some = found[at : at + limits.SET_ASIDE]
            about = sorted({subject for each in some for subject in each.subjects})
            named = {"entries": [each.index for each in some], "about": about}
            records.append(session.draft(SetAside, registry, by, blobs, **named, **fields))
        # If it stops between these two, servers find the index short, and it can be run again.
        rebuild(backend, progress, (each.index for each in found))
        backend.submit(records)
        return found

    def _export(self) -> Path | None:
        """Returns the folder, if this handle reads an export."""
        from cowitness.ledger.audit.export_as_ledger import ExportBackend

        backend = self._session.backend
        return backend.folder if isinstance(backend, ExportBackend) else None


def verify_export(
    path: Location, *, require_content: bool = False, **options: Unpack[AuditOptions]
) -> AuditReport:
    """Audit an export's folder or a proof's file, as `Ledger.verify` does a ledger.

    Args:
        require_content: Fail if the export or proof is redacted.

    Raises also `no-export`, or `needs-log` if a proof is given an option other than `trust`.
    """
    from cowitness.ledger.audit.audit import audit
    from cowitness.ledger.audit.expectations import Expectations
    from cowitness.ledger.audit.export.reading import Export
    from cowitness.ledger.audit.proof import check_proof_file
    from cowitness.ledger.audit.report.writing import writing_reports

    if not isinstance(path, str | PathLike):
        hint = "Write a proof to one first."
        raise InvalidInput("bad-location", "Name a folder or a file.", hint)
    path, options = Path(path), _checked(options)
    with writing_reports(options, path) as writer:
        expected = Expectations.of(options, require_content)
        if path.is_dir():
            return audit(Export(path), expected, writer)
        return check_proof_file(path, expected)


def open_and_verify(
    open_ledger: Callable[[], AuditVerbs], **options: Unpack[AuditOptions]
) -> AuditReport:
    """Internal. As `Ledger.verify`, but no older report stands if the ledger cannot be opened."""
    from cowitness.ledger.audit.report.writing import writing_reports

    with writing_reports(options, None), _failing_on_damage():
        ledger = open_ledger()
    return ledger.verify(**options)


@contextmanager
def _failing_on_damage() -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise (damaged_database(error.message) if error.damaged else error) from None


def _checked(options: AuditOptions) -> AuditOptions:
    """Also makes `since` a list, since it is read twice."""
    check_keywords(options, AuditOptions)
    return {**options, "since": each_of(options.get("since"))}
