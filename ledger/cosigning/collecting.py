"""Asks a policy's cosigners and timestamp authorities to sign the checkpoint, and stores that."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable, VerificationFailed
from cowitness.common.text import quoted
from cowitness.ledger.backend import Reading
from cowitness.ledger.cosigning.client import CosignerAhead, latest_cosigned, request_cosignature
from cowitness.ledger.cosigning.timestamps import (
    Labelled,
    cosigned_times,
    keep_times,
    request_timestamp,
)
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.reading.trust import read_trust
from cowitness.ledger.results.views import CosignerFailure, Cosigning
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import SIGNATURE_BYTES
from cowitness.signing.notes import Note, VerifierKey
from cowitness.signing.trust import Trust
from cowitness.storage.transaction import Transaction

_KEPT_NOTES = 64
_PARALLEL = 32


def read_cosigners(backend: LocalBackend, policy: Trust | Path | str) -> Trust:
    """A tlog-policy for this ledger, or the file of one, with a cosigner or authority to ask."""
    if not isinstance(policy, Trust):
        policy = read_trust(Path(policy))
    if not policy.urls and not policy.authorities:
        raise InvalidInput(
            "no-cosigners",
            "The policy gives no URL of a cosigner or a timestamp authority.",
            hint="Add a line for each: witness NAME VKEY URL, or: timestamps URL",
        )
    if policy.authorities:
        import_module("cowitness.signing.authorities")  # a missing extra shows at once
    if set(policy.logs).isdisjoint(backend.read([], None).registry.ledger_keys):
        raise InvalidInput(
            "wrong-ledger",
            "No log line of the policy has a key of this ledger.",
            hint="The line is 'log', then the output of: cowitness key show",
        )
    return policy


def collect(backend: LocalBackend, policy: Trust | Path | str, timeout: float) -> Cosigning:
    """Asks every cosigner and authority once. No lock is held while a cosigner is awaited."""
    policy, reading = read_cosigners(backend, policy), backend.read([], None)
    backend.writer.review({})
    stored = backend.cosigned()
    request = _CosignerRound(backend, reading, [Note.parse(note) for note in stored], timeout)
    with ThreadPoolExecutor(_PARALLEL) as pool:
        stamping = {
            url: pool.submit(request_timestamp, url, reading.checkpoint, policy, timeout)
            for url in policy.authorities
        }
        answers = dict(zip(policy.urls, pool.map(request.ask, policy.urls.items()), strict=True))
    note, failures, signed = Note.parse(reading.checkpoint), [], {}
    for cosigner, answer in answers.items():
        if isinstance(answer, CowitnessError):
            failures.append(_failure(cosigner.name, answer))
        else:
            note, signed[cosigner] = note.merge(answer), answer
    stamped = {}
    for url, future in stamping.items():
        try:
            stamped[url] = future.result()
        except CowitnessError as error:
            failures.append(_failure(url, error))
    if request.shown:
        backend.writer.review(request.shown)
    if signed:
        with backend.store.writing() as transaction:
            keep(transaction, [bytes(note)])
    if times := [*cosigned_times(reading.checkpoint, signed), *stamped.values()]:
        try:
            keep_times(backend, times)
        except Unavailable as error:
            message = f"The signed times were not stored. {error.message}"
            hint = "On PostgreSQL, grant this role INSERT and DELETE on the table 'timestamps'."
            failures.append(_failure("timestamps", Unavailable("times-not-kept", message, hint)))
            stamped.clear()
    failures += _clocks_apart(backend, policy, stamped)
    cosigners = note.signers(*policy.cosigners)
    return Cosigning(
        size=reading.size,
        cosigners=[each.name for each in cosigners],
        failures=failures,
        quorum=policy.is_quorum(cosigners),
        checkpoint=bytes(note).decode(),
        timestamped_by=list(stamped),
        in_doubt=not policy.is_quorum(cosigners)
        or bool(policy.authorities and not stamped)
        or any(each.code in ("unproven-objection", "clocks-apart") for each in failures),
    )


def _clocks_apart(
    backend: LocalBackend, policy: Trust, stamped: dict[str, Labelled]
) -> Iterator[CosignerFailure]:
    """A failure for each authority whose clock differs from the ledger's by more than the skew."""
    for url, (label, _) in stamped.items():
        if abs(label.time - backend.now()) > policy.skew * 10**6:
            message = f"The clocks of the ledger and of {url} differ by more than the skew."
            hint = "Correct the wrong one: entries written meanwhile will fail an audit."
            yield _failure(url, CowitnessError("clocks-apart", message, hint))


def _failure(who: str, error: CowitnessError) -> CosignerFailure:
    return CosignerFailure(cosigner=who, code=error.code, message=error.message, hint=error.hint)


def keep(transaction: Transaction, notes: Iterable[bytes]) -> None:
    """Stores cosigned checkpoints, and drops each for which a later one has all its cosigners.

    A quorum needs its cosignatures on one checkpoint. This keeps the newest that meets any quorum.
    """
    size = transaction.head()[0]
    by_text: dict[str, Note] = {}
    for note in map(Note.parse, [*transaction.cosigned(), *notes]):
        lines = b"".join(map(bytes, note.signatures))
        by_text[note.text] = by_text.get(note.text, note).merge(lines)
    kept: dict[int, Note] = {}
    for note in sorted(by_text.values(), key=_size, reverse=True):
        outdone = any(_cosigners(note) <= _cosigners(later) for later in kept.values())
        if not outdone and _size(note) <= size and len(kept) < _KEPT_NOTES:
            kept.setdefault(_size(note), note)
    transaction.set_cosigned([(at, bytes(note)) for at, note in kept.items()])


@dataclass
class _CosignerRound:
    """Offers one checkpoint to cosigners, and looks into their objections."""

    backend: LocalBackend
    reading: Reading
    stored: list[Note]
    timeout: float
    shown: dict[bytes, str] = field(default_factory=dict)
    """What cosigners that objected have signed, each with who showed it."""

    def ask(self, address: tuple[VerifierKey, str]) -> bytes | CowitnessError:
        cosigner, url = address
        signed = (n for n in self.stored if any(line.names(cosigner) for line in n.signatures))
        old = max(map(_size, signed), default=0)
        try:
            return self._offer(cosigner, url, self.reading.checkpoint, old)
        except CowitnessError as error:
            if error.code in ("rollback", "split-view"):
                return self._look_into(cosigner, url, error)
            return error

    def _offer(self, cosigner: VerifierKey, url: str, checkpoint: bytes, old: int) -> bytes:
        prove = self.backend.prove_consistency
        return request_cosignature(url, cosigner, checkpoint, prove, old, self.timeout)

    def _look_into(
        self, cosigner: VerifierKey, url: str, objection: CowitnessError
    ) -> CowitnessError:
        """Seeks signed evidence for a cosigner's claim of a rollback or fork, which is unsigned.

        Only a checkpoint that the ledger signed may stop writing. Only a cosignature on at least
        the size that the cosigner named may clear the suspicion.
        """
        shown = self._fetch_evidence(cosigner, url)
        if isinstance(objection, CosignerAhead) and (
            shown >= objection.size or self._signs_the_present(cosigner, url, objection.size)
        ):
            return CowitnessError(
                "overtaken",
                f"The cosigner {quoted(cosigner.name)} holds a later checkpoint of this history.",
                hint="Another collector was quicker. Try again.",
            )
        return VerificationFailed(
            "unproven-objection",
            f"A rollback is suspected. {objection.message} It shows no checkpoint that proves or "
            "explains this, so writing goes on.",
            hint="Actions in a lost tail may have run. Ask its operator for the last checkpoint "
            "that it signed, and check that with: cowitness verify --since FILE",
        )

    def _fetch_evidence(self, cosigner: VerifierKey, url: str) -> int:
        """The size of the checkpoint that it serves, which may be an old one, or else 0."""
        try:
            keys = self.backend.own_keys(Checkpoint.peek(self.reading.checkpoint).origin)
            served = latest_cosigned(url, cosigner, *keys, timeout=self.timeout)
        except CowitnessError:
            return 0
        if served is None:
            return 0
        note = Note.parse(served).only(*keys, cosigner)
        self.shown[bytes(note)] = f"as the cosigner {quoted(cosigner.name)} shows"
        return _size(note)

    def _signs_the_present(self, cosigner: VerifierKey, url: str, held: int) -> bool:
        """Whether it cosigns today's checkpoint. Size is no proof: a restored log grows too."""
        try:
            present = self.backend.read([], None)
            return held <= present.size and bool(
                self._offer(cosigner, url, present.checkpoint, held)
            )
        except CowitnessError:
            return False


def _size(note: Note) -> int:
    return Checkpoint.peek(bytes(note)).size


def _cosigners(note: Note) -> set[tuple[str, bytes]]:
    """The ledger's own lines are bare Ed25519 signatures. A cosigner's also has a time."""
    return {(s.name, s.key_id) for s in note.signatures if len(s.value) != SIGNATURE_BYTES}
