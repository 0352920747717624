"""A worked example with public test keys, and a tree held in memory."""

from contextlib import contextmanager

from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PrivateKey
from cowitness.signing.notes import Note, VerifierKey
from cowitness.storage import merkle
from cowitness.storage.merkle import Frontier, leaf_hash
from tests.support import raises

ORIGIN = "example.com/ledger"
LOG_KEY = PrivateKey(bytes(range(32)))
COSIGNER_KEY = PrivateKey(bytes(range(32, 64)))
LOG = VerifierKey(ORIGIN, LOG_KEY.public)
COSIGNER = VerifierKey("example.com/w1", COSIGNER_KEY.public, cosigner=True)
COSIGNED_AT = 1700000000

PROOF = """\
c2sp.org/tlog-proof@v1
index 1
lWrlG9Pihcy4JimN1SPdCIJM5VeXSZlPLgAhc3ud1Lg=
526xuXsGdXFQ+V4GNXp9xATKURtjqQMwpWqU3z0NZtE=

example.com/ledger
3
ZLJJxOBgbj2XQsSb/VfNHj6xcPXM76JuoEXKGT1kp18=

— example.com/ledger k3J95lS7HdL+Yj+8jcJDiwSVvSKXA2Tiq9YbNmz7L+610b07f1nEqst6iZKV6PJbya8+CTxHt5Sz\
rp3eHZOxz8029ws=
— example.com/w1 S6+3EAAAAABlU/EAvvenS5DqVW7wnm+h1OM2AqOFUE32xNR+2zermuw4TrpHI0NCZVyvS4V9uFf41Ctv\
ORnXMMPzv8tFGD5imUoTBQ==
""".encode()
NOTE = PROOF.partition(b"\n\n")[2]


def key(number):
    return PrivateKey(bytes([number]) * 32)


class Tree:
    def __init__(self, entries):
        self.entries = list(entries)
        self.frontier = Frontier()
        self.nodes = {}
        self.reads = 0
        for entry in self.entries:
            for height, index, digest in self.frontier.append(leaf_hash(entry)):
                self.nodes[height, index] = digest

    @classmethod
    def of_size(cls, size):
        return cls(b"e%d" % index for index in range(size))

    def read(self, nodes):
        assert len(set(nodes)) == len(nodes)
        self.reads += 1
        return [self.nodes[node] for node in nodes]


@contextmanager
def fails(code, match=None):
    with raises(code) as caught:
        yield caught
    assert match is None or caught.match(match)


def quorum(trust, note):
    """The names of the cosigners who signed, or None if they are too few."""
    signers = Note.parse(note).signers(*trust.cosigners)
    return [each.name for each in signers] if trust.is_quorum(signers) else None


def verify_proof(proof, entry, *vkeys, origin=None):
    """The checkpoint whose tree holds the entry, found as an outside verifier would."""
    checkpoint = Checkpoint.open(proof.checkpoint, *vkeys, origin=origin)
    digest = merkle.leaf_hash(entry)
    merkle.verify_inclusion(digest, proof.index, checkpoint.size, proof.hashes, checkpoint.root)
    return checkpoint
