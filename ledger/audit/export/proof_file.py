"""Writes the proof of one event: its entries, the registry's behind them, and inclusion proofs."""

from collections.abc import Iterator
from contextlib import suppress

from cowitness.common.errors import InvalidInput, Unavailable
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.limits import MIB
from cowitness.consensus.records.actions import Refusal
from cowitness.consensus.records.admin import Enactment
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.audit.export.files import Line
from cowitness.ledger.audit.export.reading import Hex, inline_text
from cowitness.ledger.audit.replay.source import ContentRef, content_refs
from cowitness.ledger.backend import Backend, Reading
from cowitness.ledger.reading.contents import fetch_blobs
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.syntax import to_base64
from cowitness.storage.proofs import InclusionProof

FORMAT = "cowitness-proof/1"
MOST_BYTES = 256 * MIB


class CosignedCheckpoint(Line):
    """A cosigned checkpoint, and the consistency proof from it to the header's."""

    note: str
    proof: tuple[Hex, ...] = ()


class ProofHeader(Line):
    """The first line of a proof. A `ProofLine` follows for each of its `entries`."""

    format: str
    event: str
    entries: int
    checkpoint: str
    redacted: bool = False
    cosigned: tuple[CosignedCheckpoint, ...] = ()


class ProofLine(Line):
    """An entry with its tlog-proof, and its content by digest: as `text`, or in `base64`."""

    entry: str
    proof: str
    salt: Hex | None = None
    text: dict[Hex, str] = {}
    base64: dict[Hex, str] = {}


def write_proof(
    backend: Backend, reading: Reading, state: EventState, reader: str | None, *, redact: bool
) -> bytes:
    own = list(state.entries.values())
    entries = sorted([*_registry_entries(reading, state), *own], key=lambda entry: entry.index)
    refs = {} if redact or state.erased else content_refs(own, lambda subject: None)
    header = ProofHeader(
        format=FORMAT,
        event=state.event,
        entries=len(entries),
        checkpoint=reading.checkpoint.decode(),
        redacted=redact,
        cosigned=tuple(_cosigned(backend, reading)),
    )
    data = bytearray(bytes(header))
    for entry in entries:
        hashes = backend.prove_inclusion(entry.index, reading.size, reader)
        proof = bytes(InclusionProof(entry.index, hashes, reading.checkpoint))
        line = ProofLine(entry=entry.raw.decode(), proof=proof.decode())
        if ref := refs.get(entry.index):
            line = _with_content(line, ref, fetch_blobs(backend, [state], ref.stored_as(), reader))
            if state.erased:
                raise Unavailable("erased-meanwhile", "The event was just erased.", "Try again.")
        data += bytes(line)
        if len(data) > MOST_BYTES:
            raise InvalidInput(
                "too-large",
                f"A proof may have at most {MOST_BYTES // MIB} MiB.",
                hint="Use --redact, or: cowitness export DIR --disclose EVENT",
            )
    return bytes(data)


def _registry_entries(reading: Reading, state: EventState) -> Iterator[Entry[Record]]:
    """The registry's entries about the ledger, its admins, the event's parties and its policy."""
    manifest = state.manifest.record
    names = {*reading.registry.admins, *state.speakers()}
    for record in (entry.record for entry in state.entries.values()):
        names.add(record.actor if isinstance(record, Refusal) else record.by)
    for entry in reading.registry.entries_about(names):
        other = isinstance(entry.record, Enactment) and entry.record.policy.name != manifest.policy
        if entry.index < reading.size and not other:
            yield entry


def _cosigned(backend: Backend, reading: Reading) -> Iterator[CosignedCheckpoint]:
    for note in backend.cosigned():
        with suppress(InvalidInput):  # whatever is wrong with such a note is an audit's to report
            earlier = Checkpoint.peek(note)
            if earlier.size <= reading.size and earlier.origin == reading.registry.origin:
                proof = backend.prove_consistency(earlier.size, reading.size)
                yield CosignedCheckpoint(
                    note=note.decode(), proof=tuple(each.hex() for each in proof)
                )


def _with_content(line: ProofLine, ref: ContentRef, blobs: dict[str, bytes]) -> ProofLine:
    salt = blobs.pop(ref.salt, b"")
    text = inline_text(ref, blobs)
    rest = {digest: to_base64(blobs[digest]) for digest in sorted(blobs.keys() - text.keys())}
    return line.model_copy(update={"salt": salt.hex() or None, "text": text, "base64": rest})
