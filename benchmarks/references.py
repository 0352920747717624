"""What cowitness is measured against, in the same run."""

import time
from collections import Counter
from pathlib import Path

from nacl.signing import SigningKey
from obsigna.receipt.create import ActionInput, CreateReceiptInput, create_receipt
from obsigna.receipt.hash import hash_receipt
from obsigna.receipt.signing import generate_key_pair, sign_receipt
from obsigna.receipt.types import Chain, Issuer, Outcome, Principal
from obsigna.store.store import ReceiptStore
from obsigna.store.verify import verify_stored_chain


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Rates:
    """A machine's speed drifts within seconds, so work and its reference take short turns."""

    def __init__(self):
        self._done, self._seconds = Counter(), Counter()

    def time(self, name, count, work, *arguments):
        self._seconds[name] += timed(lambda: work(*arguments))
        self._done[name] += count

    def per_second(self):
        return {name: done / self._seconds[name] for name, done in self._done.items()}


def floor(count):
    """PyNaCl verifying 400-byte messages on one core."""
    key = SigningKey.generate()
    signed, public = key.sign(bytes(400)), key.verify_key
    for _ in range(count):
        public.verify(signed)


class Peer:
    """obsigna's durable appends, and its verification of the chain that they make."""

    def __init__(self, folder: Path, *, wal):
        self._store = ReceiptStore(str(folder / f"peer-{wal}.sqlite"))
        self._keys, self._previous, self.size = generate_key_pair(), None, 0
        if wal:
            self._store._conn.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
            self.append(400)  # until the write-ahead log has its size

    def append(self, count):
        for _ in range(count):
            self.size += 1
            terms = CreateReceiptInput(
                issuer=Issuer(id="did:agent:a"),
                principal=Principal(id="did:user:b"),
                action=ActionInput(type="filesystem.file.read", risk_level="low"),
                outcome=Outcome(status="success"),
                chain=Chain(
                    sequence=self.size, previous_receipt_hash=self._previous, chain_id="chain"
                ),
            )
            receipt = sign_receipt(
                create_receipt(terms), self._keys.private_key, "did:agent:a#key-1"
            )
            self._previous = hash_receipt(receipt)
            self._store.insert(receipt, self._previous)

    def verify(self):
        result = verify_stored_chain(self._store, "chain", self._keys.public_key)
        assert (result.valid, result.length) == (True, self.size)
