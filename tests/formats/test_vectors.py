"""Bytes made by other people's implementations."""

import json
from base64 import b64decode

import pytest

from cowitness.common.errors import VerificationFailed
from cowitness.ledger.audit.export.files import read_tile
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import Note, VerifierKey, cosign
from cowitness.storage import merkle, tiles
from cowitness.storage.proofs import InclusionProof
from tests.formats import example
from tests.formats.example import Tree, fails, verify_proof


@pytest.fixture
def vectors(shared):
    return shared / "vectors"


def read_vkey(path):
    return VerifierKey.parse(path.read_text().strip())


def verify_inclusion(case, proof):
    leaf, root = b64decode(case["leafHash"]), b64decode(case["root"])
    merkle.verify_inclusion(leaf, case["leafIdx"], case["treeSize"], proof, root)


def verify_consistency(case, proof):
    roots = b64decode(case["root1"]), b64decode(case["root2"])
    merkle.verify_consistency(case["size1"], case["size2"], proof, *roots)


@pytest.mark.parametrize(
    ("kind", "verify"), [("inclusion", verify_inclusion), ("consistency", verify_consistency)]
)
def test_rfc6962_proofs(vectors, kind, verify):
    cases = {p: json.loads(p.read_text()) for p in (vectors / "rfc6962" / kind).rglob("*.json")}
    refused = set()
    for path, case in cases.items():
        try:
            verify(case, [b64decode(text) for text in case["proof"] or []])
        except VerificationFailed:
            refused.add(path)
    assert refused == {path for path, case in cases.items() if case["wantErr"]}
    assert (len(cases), len(refused)) == (98, 92)


def test_rfc6962_roots(vectors):
    case = json.loads((vectors / "rfc6962/tree.json").read_text())
    tree = Tree(map(bytes.fromhex, case["leaves_hex"]))
    assert [merkle.root_at(n, tree.read).hex() for n in range(9)] == case["roots_hex_by_size"]


@pytest.mark.parametrize("size", range(16))
def test_tessera_log(vectors, size):
    folder = vectors / "tessera-log"
    note = (folder / f"checkpoint.{size}").read_bytes()
    checkpoint = Checkpoint.open(note, read_vkey(folder / "log.vkey"))
    stored = {tile: read_tile(folder, tile) for tile in tiles.tiles_at(size)}
    bundles = [tiles.unpack_entries(stored[t], t.width) for t in stored if t.level is None]
    tree = Tree(entry for bundle in bundles for entry in bundle)

    assert (checkpoint.size, checkpoint.root) == (len(tree.entries), tree.frontier.root())
    for tile, data in stored.items():
        assert data == (folder / tile.path).read_bytes()
        if tile.level is None:
            assert data == tiles.pack_entries(tree.entries)
        else:
            assert data == b"".join(tree.read(tiles.tile_nodes(tile)))


def test_c2sp_note(vectors):
    vkey = read_vkey(vectors / "checkpoints/c2sp-example.vkey")
    data = (vectors / "checkpoints/c2sp-example.note").read_bytes()
    note = Note.parse(data)
    assert (note.text, note.verify(vkey)) == ("This is an example message.\n", [vkey])
    assert bytes(note) == data
    with fails("bad-checkpoint"):
        Checkpoint.open(data, vkey)


def test_go_checksum_database_is_not_named_like_its_key(vectors):
    vkey = read_vkey(vectors / "checkpoints/sumdb.vkey")
    note = (vectors / "checkpoints/sumdb.checkpoint").read_bytes()
    assert Checkpoint.open(note, vkey, origin="go.sum database tree").size == 35225469
    with fails("wrong-origin"):
        Checkpoint.open(note, vkey)


def test_rekor_proofs(vectors):
    paths = list((vectors / "checkpoints").glob("rekor2-*.json"))
    assert len(paths) == 6
    for path in paths:
        case = json.loads(path.read_text())
        hashes = [b64decode(text) for text in case["proof_b64"]]
        proof = InclusionProof(case["index"], hashes, case["checkpoint"].encode())
        entry, vkey = b64decode(case["entry_b64"]), VerifierKey.parse(case["vkey"])
        assert verify_proof(InclusionProof.parse(bytes(proof)), entry, vkey).origin == vkey.name
        with fails("not-included"):
            verify_proof(proof, entry + b" ", vkey)


def test_worked_example_is_reproduced_byte_for_byte():
    assert str(example.LOG) == (
        "example.com/ledger+93727de6+AQOhB7/zzhC+HXDdGOdLwJln5NYwm6UNXx3chmQSVTG4"
    )
    assert str(example.COSIGNER) == (
        "example.com/w1+4bafb710+BCmsuuFBvMrwsi4alNNNC8c2HlJtC/4SyJeUvJMilm3X"
    )
    tree = Tree.of_size(3)
    checkpoint = Checkpoint(example.ORIGIN, 3, tree.frontier.root())
    note = Note.parse(checkpoint.sign(example.LOG_KEY))
    line = cosign(note.text, example.COSIGNER.name, example.COSIGNER_KEY, example.COSIGNED_AT)
    proof = InclusionProof(1, merkle.inclusion_proof(1, 3, tree.read), bytes(note.merge(line)))

    assert bytes(proof) == example.PROOF
    assert InclusionProof.parse(example.PROOF) == proof
    assert verify_proof(proof, b"e1", example.LOG, example.COSIGNER) == checkpoint
    assert Note.parse(proof.checkpoint).cosigned_at(example.COSIGNER) == example.COSIGNED_AT
