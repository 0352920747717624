"""What cowitness is measured against, in the same run. Every figure is a rate per second."""

import time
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


def measure(folder: Path):
    shipped, audit = peer(folder, 500, wal=False)
    return {
        "the floor": floor(),
        "the peer as shipped": shipped,
        "the peer with WAL": peer(folder, 1000, wal=True)[0],
        "the peer's audit": audit,
    }


def floor(count=5000):
    """PyNaCl verifying 400-byte messages on one core."""
    key = SigningKey.generate()
    signed, public = key.sign(bytes(400)), key.verify_key
    return count / timed(lambda: [public.verify(signed) for _ in range(count)])


def peer(folder: Path, count, *, wal):
    """obsigna's durable appends, and its verifications of the chain that they make."""
    store, keys = ReceiptStore(str(folder / f"peer-{wal}.sqlite")), generate_key_pair()
    if wal:
        store._conn.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")

    warm, previous = 400 * wal, None  # until the write-ahead log has its size

    def append(numbers):
        nonlocal previous
        for number in numbers:
            terms = CreateReceiptInput(
                issuer=Issuer(id="did:agent:a"),
                principal=Principal(id="did:user:b"),
                action=ActionInput(type="filesystem.file.read", risk_level="low"),
                outcome=Outcome(status="success"),
                chain=Chain(sequence=number, previous_receipt_hash=previous, chain_id="chain"),
            )
            receipt = sign_receipt(create_receipt(terms), keys.private_key, "did:agent:a#key-1")
            previous = hash_receipt(receipt)
            store.insert(receipt, previous)

    def verify():
        result = verify_stored_chain(store, "chain", keys.public_key)
        assert (result.valid, result.length) == (True, warm + count)

    append(range(1, warm + 1))
    took = timed(lambda: append(range(warm + 1, warm + count + 1)))
    rates = count / took, (warm + count) / timed(verify)
    store.close()
    return rates
