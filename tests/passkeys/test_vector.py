"""specs/vectors/passkeys.json: once by the words of the spec alone, and once by our own code."""

import base64
import json
from hashlib import sha256

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

from cowitness.consensus import rulebook
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from tests.support import ROOT, raises

VECTOR = json.loads((ROOT / "specs/vectors/passkeys.json").read_text())


def pae(kind, payload):
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(payload), payload)


def holds(key, signed, sig):
    """The numbered checks of specs/formats.md. The first one raises."""
    site, spki = key.removeprefix("passkey:").rsplit(":", 1)
    middle = 4 + int.from_bytes(sig[:2])
    end = middle + int.from_bytes(sig[2:4])
    device, client, signature = sig[4:middle], sig[middle:end], sig[end:]
    public, scheme = load_der_public_key(bytes.fromhex(spki)), ()
    if isinstance(public, ec.EllipticCurvePublicKey):
        scheme = (ec.ECDSA(SHA256()),)
    elif isinstance(public, rsa.RSAPublicKey):
        scheme = (padding.PKCS1v15(), SHA256())
    public.verify(signature, device + sha256(client).digest(), *scheme)
    said, challenge = json.loads(client), base64.urlsafe_b64encode(sha256(signed).digest())
    return (
        (said["type"], said["challenge"]) == ("webauthn.get", challenge.decode().rstrip("="))
        and (said["origin"], said.get("crossOrigin", False)) == (site, False)
        and "topOrigin" not in said
        and device[:32] == sha256(site.split("/")[2].split(":")[0].encode()).digest()
        and device[32] & 0x05 == 0x05
    )


def parts(entry):
    _, kind, header, payload = entry.split("\n", 3)
    key, sig = header.split(" ")
    return key, pae(kind, payload.encode()), bytes.fromhex(sig), json.loads(payload)


def test_the_spec_alone_checks_every_consent_and_approval():
    added, approved = {}, []
    for entry, name in zip(VECTOR["entries"], VECTOR["ids"], strict=True):
        key, signed, sig, record = parts(entry)
        if "proof" in record:
            terms = {each: record[each] for each in ("origin", "by", "key")} | {"old": key}
            kind = "application/vnd.cowitness.addition-consent.v1+json"
            assert holds(
                record["key"], pae(kind, rfc8785.dumps(terms)), bytes.fromhex(record["proof"])
            )
            added[record["key"]] = record["by"]
        elif key.startswith("passkey:"):
            assert holds(key, signed, sig) and added[key] == record["by"]
            site, spki = key.removeprefix("passkey:").rsplit(":", 1)
            assert name == sha256(f"{site} ".encode() + bytes.fromhex(spki) + signed).hexdigest()
            approved.append(record["by"])
    assert approved == ["es256", "eddsa", "rs256"]


def test_the_rules_admit_those_keys_and_their_signatures():
    entries, registry = [Entry.parse(each.encode()) for each in VECTOR["entries"]], Registry()
    assert [each.id for each in entries] == VECTOR["ids"]
    rulebook.replay_registry(registry, entries[:-3])
    for approval in entries[-3:]:
        rulebook.check_signer(registry, approval)


@pytest.mark.parametrize("case", VECTOR["rejected"], ids=lambda case: case["why"])
def test_a_faulty_assertion_is_rejected_by_both(case):
    assert not holds(*parts(case["entry"])[:3])
    with raises(case["code"]):
        Entry.parse(case["entry"].encode())
