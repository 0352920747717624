"""Whatever a parser is given, it returns a faithful value or raises one of our own errors."""

from contextlib import suppress

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from cowitness.common.errors import CowitnessError
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keyfiles import private_key_pem, read_private_key, read_public_key
from cowitness.signing.notes import Note, VerifierKey
from cowitness.signing.trust import Trust
from cowitness.storage.proofs import InclusionProof
from cowitness.storage.tiles import Tile, pack_entries, unpack_entries
from tests.formats.example import COSIGNER, LOG, LOG_KEY, NOTE, PROOF, verify_proof
from tests.formats.test_trust import POLICY
from tests.support import LONG

FEWER = settings(max_examples=2000 if LONG else 30)
SPLICES = st.binary(max_size=4) | st.sampled_from(
    [b"\n", b"\n\n", b" ", b"+", b"=", b"0", b"A", b"z", b"\x1b", b"9" * 5000, "—٣".encode()]
)


@st.composite
def mutations(draw, data):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        cut = draw(st.sampled_from([0, 1, 1, 4, 64, len(data)]))
        data = data[:start] + draw(SPLICES) + data[start + cut :]
    return data


def as_text(data):
    return data.decode(errors="surrogateescape")


ROUND_TRIPS = {
    "note": (NOTE, lambda data: bytes(Note.parse(data))),
    "proof": (PROOF, lambda data: bytes(InclusionProof.parse(data))),
    "vkey": (str(LOG).encode(), lambda data: str(VerifierKey.parse(as_text(data))).encode()),
    "tile": (b"tile/1/x001/234.p/17", lambda data: Tile.parse(as_text(data)).path.encode()),
    "bundle": (
        pack_entries([b"a", b"", b"bc"]),
        lambda data: pack_entries(unpack_entries(data, 3)),
    ),
}


@pytest.mark.parametrize("kind", ROUND_TRIPS)
@FEWER
@given(st.data())
def test_what_parses_has_one_spelling(kind, source):
    sample, round_trip = ROUND_TRIPS[kind]
    data = source.draw(mutations(sample) | st.binary())
    try:
        assert round_trip(data) == data
    except CowitnessError as error:
        assert str(error).isprintable()
        assert len(str(error)) < 1200


@FEWER
@given(mutations(PROOF))
def test_a_damaged_proof_never_proves_something_else(data):
    with suppress(CowitnessError):
        proof = InclusionProof.parse(data)
        assert verify_proof(proof, b"e1", LOG, COSIGNER) == Checkpoint.peek(NOTE)
        assert proof.index == 1


@FEWER
@given(mutations(POLICY.encode()) | mutations(POLICY.encode("utf-16")) | st.text())
def test_a_damaged_policy_never_trusts_another_log(text):
    with suppress(CowitnessError):
        assert Trust.parse(text).logs == (LOG,)


OWN = Ed25519PrivateKey.from_private_bytes(LOG_KEY.seed())
KEY_FILES = {
    "pem": private_key_pem(LOG_KEY),
    "encrypted": private_key_pem(LOG_KEY, "secret"),
    "ssh": OWN.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()),
    "public": OWN.public_key().public_bytes(
        forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo
    ),
    "ssh-public": OWN.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH),
}


@pytest.mark.parametrize("kind", KEY_FILES)
@FEWER
@given(st.data())
def test_a_damaged_key_file_gives_a_usable_key_or_a_clear_error(tmp_path_factory, kind, source):
    path = tmp_path_factory.getbasetemp() / "damaged-key"
    path.write_bytes(source.draw(mutations(KEY_FILES[kind])))
    with suppress(CowitnessError):
        assert read_public_key(path, "secret").is_sound()
    with suppress(CowitnessError):
        assert read_private_key(path, "secret").public == read_public_key(path, "secret")
