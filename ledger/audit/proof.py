"""Checks a proof of one event offline, under the same rulebook as a whole log."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from cowitness.common.errors import (
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    VerificationFailed,
)
from cowitness.common.text import quoted
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format import limits
from cowitness.consensus.records.actions import RESOURCE, Hold, Intent
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry, holds
from cowitness.consensus.records.events import EVENT
from cowitness.consensus.records.retention import RETENTION
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import RegistryState, SubjectState
from cowitness.ledger.audit.conclusions import Conclusions, entries
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.audit.export.files import blaming, parse_line
from cowitness.ledger.audit.export.proof_file import FORMAT, MOST_BYTES, ProofHeader, ProofLine
from cowitness.ledger.audit.findings import AuditReport, ProvenEvent
from cowitness.ledger.audit.history import HistoryChecker
from cowitness.ledger.audit.replay.checks import (
    EntryChecker,
    LogCounts,
    blame,
    check_order,
    check_place,
)
from cowitness.ledger.audit.replay.source import Blobs, ContentRef, content_refs
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.explain import steps_of
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.status import status_of
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.syntax import parse_base64
from cowitness.signing.trust import Trust
from cowitness.storage.merkle import leaf_hash, verify_extension, verify_inclusion
from cowitness.storage.proofs import InclusionProof

_CODE = "bad-proof"
_LINE_BYTES = 2 * limits.CONTENT_BYTES  # base64 and escapes take room
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z")


def check_proof_file(path: Path, expected: Expectations) -> AuditReport:
    """A file that was never meant as a proof is the auditor's mistake, and no fault in a log."""
    if not path.exists():
        raise NotFound("no-export", f"There is no export or proof at {quoted(path, 200)}.")
    if expected.kept or expected.state or expected.exceptions or expected.period:
        raise InvalidInput(
            "needs-log",
            "--since, --state, --report, a period and exceptions need the whole log, and a "
            "proof holds one event.",
        )
    try:
        with path.open("rb") as file:
            return check_proof(file, expected)
    except VerificationFailed as error:
        if error.code == _CODE and path.suffix.lower() in _ARCHIVES:
            message, hint = "is an archive", "Unpack it, and name the export's folder."
        elif error.code == _CODE and path.name == "checkpoint":
            message, hint = "is one file of an export", "Name the export's folder."
        else:
            raise
        raise InvalidInput("no-export", f"{quoted(path, 200)} {message}.", hint) from None


def check_proof(file: BinaryIO, expected: Expectations) -> AuditReport:
    lines = enumerate(_lines(file), start=1)
    with blaming("This is not a proof that cowitness wrote"):
        header = parse_line(ProofHeader, next(lines, (0, b""))[1], _CODE)
        if header.format != FORMAT:
            raise InvalidInput(_CODE, f"Its format is {quoted(header.format)}.", "Try upgrading.")
        excerpt = _ProofReplay(header)
    for number, data in lines:
        with blaming(f"Line {number} of the proof"):
            line = parse_line(ProofLine, data, _CODE)
            proof = InclusionProof.parse(line.proof.encode())
        try:
            excerpt.add(line, proof)
        except CowitnessError as error:
            raise blame(proof.index, error) from None
    checked = excerpt.finish()

    said = Conclusions("proof", excerpt.registry, excerpt.note, header.redacted)
    said.checked += [
        f"{entries(header.entries)}: each one's signature, signer's role and inclusion in the "
        "checkpoint, which the ledger signed.",
        "The event's verdicts and authorisations, recomputed from those entries.",
    ]
    said.not_checked += [
        "That nothing later superseded this verdict, and that no entry was left out, such as a "
        "late dissent, a denial, a reopening, a revocation, a version of the policy or a change "
        "of team or owner. Only an audit of the whole log shows that.",
        "Exceptions, such as a party who ruled: they need the whole log.",
        "When entries were written: a proof holds no timestamps.",
    ]
    if excerpt.cites_memories:
        said.not_checked.append("The memories that its authorisations rely on.")
    if excerpt.uses_resources:
        said.not_checked.append("That a `once_per` action did not also run on another event.")
    said.content(checked, excerpt.counts.withheld, required=expected.require_content)
    said.check_trust(expected.trust)
    size, names = excerpt.vouched(expected.trust)
    verdict = excerpt.state.receipt or excerpt.state.manifest
    if size is not None and verdict.index >= size:
        raise VerificationFailed(
            "no-quorum",
            f"A quorum cosigned only the first {entries(size)}, and the event's verdict is later.",
            hint="Ask for a new proof once the ledger has collected cosignatures.",
        )
    own = excerpt.state.entries.values()
    said.cosigned(size, names, sum(entry.index >= (size or 0) for entry in own))
    return said.report(excerpt.counts, excerpt.event())


def _lines(file: BinaryIO) -> Iterator[bytes]:
    left = MOST_BYTES
    while line := file.readline(_LINE_BYTES):
        if (left := left - len(line)) < 0:
            raise VerificationFailed(_CODE, f"A proof has at most {MOST_BYTES:,} bytes.")
        yield line


class _ProofReplay:
    """Replays a proof's entries. To the rules it is a log with one event and a registry."""

    def __init__(self, header: ProofHeader) -> None:
        self._header = header
        self.note = header.checkpoint.encode()
        self._head = Checkpoint.peek(self.note)
        self.registry, self.state = Registry(), EventState(EVENT + header.event)
        self.counts = LogCounts()
        self.cites_memories = self.uses_resources = False
        self._checker = EntryChecker(self, self._document, self.counts)
        self._documents: Blobs = {}
        self._next, self._previous, self._time = 0, NO_PREVIOUS, 0

    def get(self, subject: str) -> SubjectState:
        if subject.startswith(RESOURCE):  # other events use it too, so a proof does not show it
            self.uses_resources = True
            return rulebook.new_state(subject)
        if subject == RETENTION:  # nor that, which is for admins and auditors
            return rulebook.new_state(subject)
        if subject not in (REGISTRY, self.state.subject):
            raise Refused("misfiled", f"It is not about {quoted(self.state.event)}.")
        return RegistryState(self.registry) if subject == REGISTRY else self.state

    def touched_by(self, name: str, since: int) -> list[str]:
        signed = (each for each in self.state.entries.values() if each.record.by == name)
        return [self.state.subject] if any(each.index >= since for each in signed) else []

    def add(self, line: ProofLine, proof: InclusionProof) -> None:
        entry = Entry.parse(line.entry.encode())
        check_place(entry, proof.index)
        if entry.index < self._next or proof.checkpoint != self.note or proof.extra is not None:
            raise Refused(_CODE, "Its proof is out of order, or for another checkpoint.")
        digest = leaf_hash(entry.raw)
        verify_inclusion(digest, entry.index, self._head.size, proof.hashes, self._head.root)
        check_order(entry, self._previous if entry.index == self._next else None, self._time)
        ref, blobs = self._content_in(entry, line)
        rules = self._checker.rules
        rules.check(self._without_memories(entry))
        self._checker.accept(entry, ref, blobs)
        self._checker.check_waiting()
        rules.require([each for each in rulebook.add(self, entry) if not isinstance(each, Hold)])
        self._next, self._previous, self._time = entry.index + 1, digest, entry.time

    def finish(self) -> int:
        """Returns how many entries' content was checked."""
        header, head = self._header, self._head
        if self.counts.kinds.total() != header.entries or not self.state.entries:
            raise VerificationFailed(_CODE, "The proof lacks entries that it must have.")
        return self._checker.finish(
            self._next, self.note, head.size, head.root, redacted=header.redacted
        )

    def vouched(self, trust: Trust | None) -> tuple[int | None, list[str]]:
        """Returns how many entries a quorum has cosigned, and who is in it."""
        head, notes, roots = self._head, [self.note], {self._head.size: self._head.root}
        for each in self._header.cosigned:
            notes.append(each.note.encode())
            with blaming("A cosigned checkpoint"):
                old = Checkpoint.peek(notes[-1])
            proof = list(map(bytes.fromhex, each.proof))
            verify_extension(old.size, head.size, proof, old.root, head.root)
            roots[old.size] = old.root
        return HistoryChecker(self.registry, head.size, roots.__getitem__, trust).vouched(notes)

    def event(self) -> ProvenEvent:
        self.state.withheld = self._header.redacted
        loaded = LoadedEvent(self.state, self.registry, self._head.size, None)
        contents = Contents(self._documents)
        status = status_of(loaded, contents)
        return ProvenEvent(
            event=status.event,
            policy=status.policy,
            witnesses=[each.name for each in status.witnesses],
            verdict=status.verdict,
            method=status.method,
            claim=status.claim,
            claim_digest=status.claim_digest,
            dissenters=status.dissenters,
            receipt=status.receipt.index if status.receipt else None,
            story=steps_of(loaded, contents),
            round=status.round,
            policy_version=status.policy_version,
            failed=status.failed,
        )

    def _without_memories(self, entry: Entry[Record]) -> Entry[Record]:
        """Memories are other subjects, with readers of their own, so a proof does not show them."""
        if holds(entry, Intent) and entry.record.memories:
            self.cites_memories = True
            return replace(entry, record=entry.record.model_copy(update={"memories": ()}))
        return entry

    def _document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        shown = entry.record.digests()[0] in self._documents
        return Contents(self._documents).document(state, entry) if shown else {}

    def _content_in(self, entry: Entry[Record], line: ProofLine) -> tuple[ContentRef | None, Blobs]:
        record, given = entry.record, [*line.text, *line.base64]
        ref = None
        if record.content_subject() != REGISTRY:
            ref = content_refs([entry], lambda _: self.state.salt).get(entry.index)
        named = sorted(set(given).intersection(record.digests()))
        if sorted(given) != named or ((given or line.salt) and (not ref or self._header.redacted)):
            raise Refused("stray-content", "The proof holds content that does not belong to it.")
        blobs = {digest: text.encode() for digest, text in line.text.items()}
        blobs |= {d: parse_base64(text, _CODE, "Its content") for d, text in line.base64.items()}
        if ref:
            blobs |= {ref.salt: bytes.fromhex(line.salt)} if line.salt else {}
            self._documents |= {d: blobs[d] for d in (ref.salt, *record.documents()) if d in blobs}
        return ref, blobs
