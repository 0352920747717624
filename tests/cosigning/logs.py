"""Logs that can fork, and a cosigner of another make."""

import hashlib
import struct
from base64 import b64decode, b64encode

from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey

from cowitness.ledger.cosigning.client import request_cosignature
from cowitness.ledger.cosigning.protocol import AddCheckpoint
from cowitness.signing.checkpoints import Checkpoint
from cowitness.storage import merkle
from tests.formats.example import LOG_KEY, ORIGIN, Tree


class Log:
    """Twenty entries. Logs with different `branch` names agree on the first three."""

    def __init__(self, branch="main", key=LOG_KEY, origin=ORIGIN):
        self.tree = Tree(f"{branch if i >= 3 else ''}{i}".encode() for i in range(20))
        self.key, self.origin = key, origin

    def checkpoint(self, size):
        return Checkpoint(self.origin, size, merkle.root_at(size, self.tree.read)).sign(self.key)

    def prove(self, old, new):
        return merkle.consistency_proof(old, new, self.tree.read)

    def request(self, old, size):
        return bytes(AddCheckpoint(old, self.prove(old, size), self.checkpoint(size)))

    def submit(self, server, size, **options):
        checkpoint, vkey = self.checkpoint(size), server.cosigner.vkey
        return request_cosignature(server.url, vkey, checkpoint, self.prove, **options)


class MlDsaCosigner:
    """Written from c2sp.org/tlog-cosignature, with none of the code under test."""

    def __init__(self, name):
        self.name, self.key = name, MLDSA44PrivateKey.from_seed_bytes(bytes(32))
        typed = b"\x06" + self.key.public_key().public_bytes_raw()
        self.key_id = hashlib.sha256(name.encode() + b"\n" + typed).digest()[:4]
        self.vkey = f"{name}+{self.key_id.hex()}+{b64encode(typed).decode()}"

    def line(self, checkpoint, time=1679315147):
        origin, size, root = checkpoint.split(b"\n")[:3]
        name = self.name.encode()
        layout = f">12s{len(name) + 1}pQ{len(origin) + 1}pQQ32s"
        fields = b"subtree/v1\n", name, time, origin, 0, int(size), b64decode(root)
        signed = self.key_id + time.to_bytes(8) + self.key.sign(struct.pack(layout, *fields))
        return f"\N{EM DASH} {self.name} {b64encode(signed).decode()}\n".encode()
