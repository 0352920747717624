"""specs/vectors/statement.json: once by the words of the spec alone, and once by our own code."""

import base64
import hashlib
import hmac
import json

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from cowitness.consensus.records.entries import Entry
from cowitness.ledger.backend import Submission
from cowitness.ledger.local.backend import LocalBackend
from cowitness.signing import PrivateKey
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.store import Store
from tests.specs.frozen import earlier_release
from tests.support import ROOT, raises

VECTOR = json.loads((ROOT / "specs/vectors/statement.json").read_text())
ENTRIES = [entry.encode() for entry in VECTOR["entries"]]
SALT = bytes.fromhex(VECTOR["salt"])


def sha256(data):
    return hashlib.sha256(data).digest()


def mac(purpose, data):
    return hmac.new(SALT, f"cowitness/{purpose}\n".encode() + data, "sha256").hexdigest()


def digest(purpose, value):
    return sha256(f"cowitness/{purpose}\n".encode() + rfc8785.dumps(value)).hex()


def root(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = 1 << (len(leaves) - 1).bit_length() - 1
    return sha256(b"\x01" + root(leaves[:split]) + root(leaves[split:]))


def test_the_spec_alone_gives_every_value():
    leaves, ids, records = [], [], []
    for index, entry in enumerate(ENTRIES):
        place, kind, signed, payload = entry.split(b"\n", 3)
        _, number, _, previous = place.decode().split()
        assert (int(number), bytes.fromhex(previous)) == (index, leaves[-1] if index else bytes(32))
        record = json.loads(payload)
        key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(VECTOR["seeds"][record["by"]]))
        public = key.public_key().public_bytes_raw()
        pae = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
        assert signed.decode() == f"ed25519:{public.hex()} {key.sign(pae).hex()}"
        assert rfc8785.dumps(record) == payload
        leaves.append(sha256(b"\x00" + entry))
        ids.append(sha256(public + pae).hex())
        records.append(record)
    assert base64.b64decode(VECTOR["checkpoint"].split("\n")[2]) == root(leaves)

    manifest, terms, *recollections, receipt = records[4:]
    assert manifest["salt"] == sha256(b"cowitness/salt\n" + SALT).hex()
    assert terms["policy"] == digest("policy", {"name": "majority"})
    for said, record, name in zip(VECTOR["testimony"], recollections, ids[6:9], strict=True):
        claim = json.loads(said["document"], parse_int=float)["claim"]
        fields = {key: mac("field", rfc8785.dumps([key, value])) for key, value in claim.items()}
        assert record["fields"] == said["fields"] == fields
        assert record["content"] == said["content"] == mac("content", said["document"].encode())
        assert (said["claim"], said["id"]) == (digest("claim", fields), name)

    winner, loser, _ = (said["claim"] for said in VECTOR["testimony"])
    inputs = {"manifest": ids[4], "policy": terms["policy"], "statements": sorted(ids[6:9])}
    inputs |= {"groups": [], "revoked": [], "ruling": None}
    inputs |= {"deadline_passed": False, "brief_lapsed": False}
    assert (receipt["claim"], receipt["dissenters"]) == (winner, [1])
    assert receipt["inputs"] == digest("inputs", inputs)
    assert receipt["tally"] == digest("tally", [[None, {winner: 2, loser: 1}, 0, 0]])


def test_the_writer_still_makes_these_very_bytes(tmp_path):
    entries = [Entry.parse(raw) for raw in ENTRIES]
    keyring = Keyring(tmp_path / "keys")
    keyring.add("ledger", PrivateKey(bytes.fromhex(VECTOR["seeds"]["ledger"])))
    content = {said["content"]: said["document"].encode() for said in VECTOR["testimony"]}
    content[entries[4].record.salt] = SALT
    store = Store.open(str(tmp_path / "ledger"), create=True)
    backend = LocalBackend(store, Signers(keyring), lambda: entries[0].time)
    with earlier_release(1):  # the vector is of rulebook 1
        for entry in entries:
            if entry.index == 0 or entry.record.by != "ledger":
                (ack,) = backend.submit([Submission(entry, content)])
    assert backend.entries(0, len(ENTRIES), None) == ENTRIES
    assert ack.checkpoint.decode() == VECTOR["checkpoint"]
    store.close()


@pytest.mark.parametrize("case", VECTOR["rejected"], ids=lambda case: case["why"])
def test_a_malformed_entry_is_rejected(case):
    with raises(case["code"]):
        Entry.parse(case["entry"].encode())
