"""Checks a proof of one event offline, under the same rulebook as a whole log."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format import limits
from cowitness.consensus.records.actions import RESOURCE, Hold, Intent
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry, holds
from cowitness.consensus.records.events import EVENT, Reopening
from cowitness.consensus.records.retention import RETENTION
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import RegistryState, SubjectState
from cowitness.ledger.audit.conclusions import Conclusions, entries
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.audit.export.files import blaming, parse_line
from cowitness.ledger.audit.export.proof_file import FORMAT, MOST_BYTES, Header, Proven
from cowitness.ledger.audit.findings import AuditReport, ProvenEvent
from cowitness.ledger.audit.history import History
from cowitness.ledger.audit.replay.checks import (
    ContentCheck,
    Tally,
    blame,
    check_order,
    check_place,
)
from cowitness.ledger.audit.replay.source import Blobs, Need, needs
from cowitness.ledger.reading.stored import open_checkpoint
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.explain import steps_of
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.status import status_of
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.syntax import parse_base64
from cowitness.storage.merkle import leaf_hash, verify_extension, verify_inclusion
from cowitness.storage.proofs import InclusionProof

_CODE = "bad-proof"
_LINE_BYTES = 2 * limits.CONTENT_BYTES  # base64 and escapes take room


def check_proof(file: BinaryIO, expected: Expectations) -> AuditReport:
    lines = enumerate(_lines(file), start=1)
    with blaming("This is not a proof that cowitness wrote"):
        header = parse_line(Header, next(lines, (0, b""))[1], _CODE)
        if header.format != FORMAT:
            raise InvalidInput(_CODE, f"Its format is {quoted(header.format)}.", "Try upgrading.")
        excerpt = _Excerpt(header)
    for number, data in lines:
        with blaming(f"Line {number} of the proof"):
            line = parse_line(Proven, data, _CODE)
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
        "of team or owner. Only an audit of the whole log shows that."
    ]
    said.not_checked.append("Exceptions, such as a party who ruled: they need the whole log.")
    said.not_checked.append("When entries were written: a proof holds no timestamps.")
    if excerpt.cites_memories:
        said.not_checked.append("The memories that its authorisations rely on.")
    if excerpt.uses_resources:
        said.not_checked.append("That a `once_per` action did not also run on another event.")
    said.content(checked, excerpt.tally.withheld)
    said.require_content(expected.require_content, excerpt.tally.withheld)
    said.check_trust(expected.trust)
    size, names = excerpt.history(expected).vouched([excerpt.note, *excerpt.cosigned])
    verdict = excerpt.state.receipt or excerpt.state.manifest
    if size is not None and verdict.index >= size:
        raise VerificationFailed(
            "no-quorum",
            f"A quorum cosigned only the first {entries(size)}, and the event's verdict is later.",
            hint="Ask for a new proof once the ledger has collected cosignatures.",
        )
    own = excerpt.state.entries.values()
    said.cosigned(size, names, sum(entry.index >= (size or 0) for entry in own))
    return said.report(excerpt.tally, excerpt.event())


def _lines(file: BinaryIO) -> Iterator[bytes]:
    left = MOST_BYTES
    while line := file.readline(_LINE_BYTES):
        if (left := left - len(line)) < 0:
            raise VerificationFailed(_CODE, f"A proof has at most {MOST_BYTES:,} bytes.")
        yield line


class _Excerpt:
    """The two subjects that a proof shows, as the rules see them."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.note = header.checkpoint.encode()
        self._head = Checkpoint.peek(self.note)
        self.cosigned = [each.note.encode() for each in header.cosigned]
        self.registry, self.state = Registry(), EventState(EVENT + header.event)
        self.tally = Tally()
        self.cites_memories = self.uses_resources = False
        self._replay, self._contents = rulebook.LogReplay(self, self._document), ContentCheck(self)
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

    def add(self, line: Proven, proof: InclusionProof) -> None:
        entry = Entry.parse(line.entry.encode())
        check_place(entry, proof.index)
        if entry.index < self._next or proof.checkpoint != self.note or proof.extra is not None:
            raise Refused(_CODE, "Its proof is out of order, or for another checkpoint.")
        digest = leaf_hash(entry.raw)
        verify_inclusion(digest, entry.index, self._head.size, proof.hashes, self._head.root)
        check_order(entry, self._previous if entry.index == self._next else None, self._time)
        given = self._content_in(entry, line)
        self._replay.check(self._without_memories(entry))
        for need, blobs in given:
            self._contents.meet(entry.record, need, blobs)
        self._contents.catch_up()
        if erased := entry.record.erases():
            self._contents.erase(erased, entry.index)
        self._replay.require([r for r in rulebook.add(self, entry) if not isinstance(r, Hold)])
        self.tally.count(self, [entry.record])
        self._next, self._previous, self._time = entry.index + 1, digest, entry.time

    def finish(self) -> int:
        """Returns how many entries' content was checked."""
        if self.tally.kinds.total() != self._header.entries or not self.state.entries:
            raise VerificationFailed(_CODE, "The proof lacks entries that it must have.")
        try:
            self._replay.finish()
        except CowitnessError as error:
            raise blame(self._next, error) from None
        open_checkpoint(self.note, self.registry, self._head.size)
        checked, self.tally.withheld = self._contents.finish(redacted=self._header.redacted)
        self.tally.on_trust = self._replay.on_trust
        return checked

    def history(self, expected: Expectations) -> History:
        head, roots = self._head, {self._head.size: self._head.root}
        for each in self._header.cosigned:
            with blaming("A cosigned checkpoint"):
                old = Checkpoint.peek(each.note.encode())
            proof = list(map(bytes.fromhex, each.proof))
            verify_extension(old.size, head.size, proof, old.root, head.root)
            roots[old.size] = old.root
        return History(self.registry, head.size, lambda c: roots[c.size] == c.root, expected.trust)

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

    def _content_in(self, entry: Entry[Record], line: Proven) -> list[tuple[Need, Blobs]]:
        record, given = entry.record, [*line.text, *line.base64]
        wanted = (
            needs([entry], lambda _: self.state.salt)
            if record.content_subject() != REGISTRY
            else []
        )
        shown = bool(wanted) and not self._header.redacted
        named = sorted(set(given).intersection(record.digests()))
        if sorted(given) != named or ((given or line.salt) and not shown):
            raise Refused("stray-content", "The proof holds content that does not belong to it.")
        for need in wanted:
            blobs = {digest: text.encode() for digest, text in line.text.items()}
            blobs |= {
                d: parse_base64(text, _CODE, "Its content") for d, text in line.base64.items()
            }
            blobs |= {need.salt: bytes.fromhex(line.salt)} if line.salt else {}
            documents = need.digests if isinstance(record, Reopening) else need.digests[:1]
            self._documents |= {d: blobs[d] for d in (need.salt, *documents) if d in blobs}
            return [(need, blobs)]
        return []
