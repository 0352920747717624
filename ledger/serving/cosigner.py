"""A cosigner signs a log's checkpoint only if it extends the last one that it signed."""

import threading
import time
from collections.abc import Iterable
from pathlib import Path

from cowitness.common.errors import InvalidInput, NotFound, VerificationFailed
from cowitness.common.text import quoted
from cowitness.ledger.cosigning.protocol import AddCheckpoint, WrongOldSize, origin_hash
from cowitness.ledger.serving.cosigner_state import ForkEvidence, transaction
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PrivateKey, Signer
from cowitness.signing.notes import Note, VerifierKey, cosign
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.merkle import EMPTY_ROOT, verify_extension


class Cosigner:
    """Keeps its memory in `folder`, which any number of processes may share.

    Its key is there too, unless COWITNESS_SIGNERS has one for `name`. The folder is then made only
    on the caller's word that this is an `unused_key`.

    `logs` are the keys that it accepts, each for the origin that is its name. An origin may have
    several, so that a log can change keys.
    """

    def __init__(
        self, name: str, folder: Path, logs: Iterable[VerifierKey] = (), *, unused_key: bool = False
    ) -> None:
        self.folder = Path(folder)
        self._logs: dict[str, list[VerifierKey]] = {}
        for vkey in logs:
            if vkey.cosigner:
                raise InvalidInput("bad-key", f"{quoted(vkey.name)} is a cosigner, not a log.")
            self._logs.setdefault(vkey.name, []).append(vkey)
        self.vkey, self._key = _identity(name, self.folder, unused_key)
        self._writing = threading.Lock()  # SQLite's own lock would have threads poll for it

    def add_checkpoint(self, body: bytes) -> bytes:
        """Answers a request with a cosignature line, once the checkpoint is durably stored."""
        request = AddCheckpoint.parse(body)
        note, offered = self._authenticate(request.checkpoint)
        if request.old > offered.size:
            raise InvalidInput("bad-request", "The old size is above the checkpoint's size.")

        with self._writing, transaction(self.folder, write=True) as state:
            now = int(time.time())
            last = state.latest(origin_hash(offered.origin))
            held = Checkpoint.peek(last) if last else Checkpoint(offered.origin, 0, EMPTY_ROOT)
            current = request.old == held.size
            accepted = current and _extends(held, offered, request)
            forked = offered.size == held.size and offered.root != held.root
            bad_proof = current and not accepted and 0 < held.size < offered.size
            if accepted:
                line = cosign(note.text, self.vkey.name, self._key, now)
                state.set_latest(offered.origin, bytes(note.merge(line)))
            elif last and (forked or bad_proof):
                state.add_conflict(ForkEvidence(offered.origin, now, forked, last, bytes(note)))

        # Refusals are raised only now, so that their evidence is committed.
        if not current:
            raise WrongOldSize(held.size)
        if not accepted:
            raise VerificationFailed(
                "split-view",
                f"The checkpoint of {quoted(offered.origin)} at size {offered.size} is not shown "
                f"to extend the one cosigned at size {held.size}.",
            )
        return line

    def latest(self, log: str) -> bytes | None:
        """The note last cosigned for a log, which is named by its origin's SHA-256 in hex."""
        with transaction(self.folder) as state:
            return state.latest(log)

    def _authenticate(self, data: bytes) -> tuple[Note, Checkpoint]:
        """The note without strangers' signature lines, and what it says."""
        origin = Checkpoint.peek(data).origin
        if origin not in self._logs:
            raise NotFound("unknown-log", f"This cosigner does not follow {quoted(origin)}.")
        vkeys = self._logs[origin]
        return Note.parse(data).only(*vkeys), Checkpoint.open(data, *vkeys)


def _extends(held: Checkpoint, offered: Checkpoint, request: AddCheckpoint) -> bool:
    try:
        verify_extension(held.size, offered.size, request.proof, held.root, offered.root)
    except VerificationFailed:
        return False
    return True


def _identity(name: str, folder: Path, unused_key: bool) -> tuple[VerifierKey, Signer]:
    """A new memory needs a new key: a key that forgot what it signed could sign a fork."""
    signers = Signers(Keyring(folder / "keys"))
    named = signers.newest(name)
    if unused_key and not named:
        raise InvalidInput("bad-signer", f"No signer is named for {quoted(name)}.")
    key = tried(named) if named and unused_key else named or PrivateKey.generate()
    fresh = VerifierKey(name, key.public, cosigner=True)
    with transaction(folder, write=True, create=True) as state:
        state.create_tables()
        vkey = state.identity()
        if vkey is None and named and not unused_key:
            raise NotFound(
                "no-cosigner",
                f"{folder} has no record of what this signer has cosigned.",
                hint="If its key has never cosigned, run this once with --init. If the record is "
                "lost, take a new key.",
            )
        if vkey is None:
            signers.add(name, key)
            state.set_identity(fresh)
            return fresh, key
    if vkey.name != name or unused_key or (named and vkey != fresh):
        raise InvalidInput(
            "wrong-cosigner",
            f"{folder} already belongs to the cosigner {quoted(vkey, 200)}.",
            hint="Use that name and key, without --init, or another folder.",
        )
    return vkey, signers.get(name, vkey.key)
