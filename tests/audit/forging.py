"""What someone with a ledger's database, and perhaps its key, can make of it."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace

from hypothesis import strategies as st

from cowitness.consensus.records.entries import NO_PREVIOUS, Entry, Statement
from cowitness.ledger import Ledger
from cowitness.ledger.audit.export.writing import write_export
from cowitness.ledger.audit.replay.source import LogSource
from cowitness.ledger.backend import Submission
from cowitness.ledger.local.backend import LocalBackend
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PublicKey
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.merkle import Frontier, inclusion_proof, leaf_hash, subtree_root
from cowitness.storage.proofs import InclusionProof
from cowitness.storage.schema import content
from cowitness.storage.store import Store
from cowitness.storage.subject_index import protect
from tests.harness import session_of, store_of

damages = st.tuples(
    st.integers(0, 2**20).map(lambda number: number * 7919),
    st.sampled_from([0, 1, 1, 1, 64, 2**20]),
    st.binary(max_size=3) | st.sampled_from([b"\n", b'"', b"\\u0000", b"9" * 5000, b"[" * 5000]),
)


def damaged(data, damage):
    """`data` with some bytes replaced. It always differs."""
    at, length, new = damage[0] % len(data), *damage[1:]
    changed = data[:at] + new + data[at + length :]
    return changed if changed != data else data[:-1]


FILING = ("filing_no_update", "filing_no_delete")


def sql(ledger, statement, *values):
    """Runs a statement as the owner of a SQLite file can, without the triggers."""
    with store_of(ledger).writing() as transaction:
        for trigger in ("no_update", "no_delete", "no_replace", *FILING):
            transaction.connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {trigger}")
        assert transaction.connection.exec_driver_sql(statement, values).rowcount != 0
        if statement != "DROP TABLE filing":
            protect(transaction)  # which hides that they were gone


@dataclass
class Log(LogSource):
    """A log in memory, with the keys of its operator."""

    scope = "export"
    raws: list
    blobs: dict
    checkpoint: bytes
    keyring: Keyring

    @classmethod
    def of(cls, ledger):
        with store_of(ledger).reading() as transaction:
            size, note = transaction.head()
            blobs = {(subject, digest): data for subject, digest, data in transaction.rows(content)}
            return cls(transaction.entries(0, size), blobs, note, session_of(ledger).keyring)

    @property
    def size(self):
        return len(self.raws)

    def entries(self, stretch):
        return self.raws[stretch.start : stretch.stop]

    def content(self, stretch, wanted):
        for need in wanted:
            keys = [(need.subject, digest) for digest in (need.salt, *need.digests)]
            yield {key[1]: self.blobs[key] for key in keys if key in self.blobs}

    def parsed(self):
        return [Entry.parse(raw, verified=True) for raw in self.raws]

    def find(self, kind, event=None, **fields):
        wanted = fields | ({"event": event} if event else {})
        return next(
            entry
            for entry in self.parsed()
            if entry.record.kind == kind
            and all(getattr(entry.record, name) == value for name, value in wanted.items())
        )

    def forge(self, entry, key=None, **changes):
        """The entry with other fields, signed by `key` or by the key that signed it before."""
        record = entry.record.model_copy(update=changes)
        key = key or self.keyring.get(entry.record.by, entry.envelope.key)
        return Entry.place(Statement.sign(record, key), entry.index, entry.time, entry.previous)

    def rewritten(self, entries):
        """These entries in a sound chain, under a checkpoint that the ledger's keys sign."""
        raws, tree, previous, time = [], Frontier(), NO_PREVIOUS, 0
        origin, key = entries[0].record.origin, Entry.parse(self.raws[0]).envelope.key
        for index, entry in enumerate(entries):
            time, record = max(time, entry.time), entry.record
            raws.append(Entry.place(entry, index, time, previous).raw)
            tree.append(previous := leaf_hash(raws[-1]))
            origin = getattr(record, "new_origin", origin)
            if (record.kind, record.by) == ("rotation", "ledger"):
                key = PublicKey.parse(record.key)
        note = Checkpoint(origin, len(raws), tree.root()).sign(self.keyring.get("ledger", key))
        return replace(self, raws=raws, checkpoint=note)

    def proof(self, index):
        leaves = list(map(leaf_hash, self.raws))
        hashes = inclusion_proof(
            index,
            self.size,
            lambda nodes: [subtree_root(leaves[i << h :][: 1 << h]) for h, i in nodes],
        )
        return bytes(InclusionProof(index, hashes, self.checkpoint)).decode()

    def export(self, folder):
        write_export(self, folder, lambda subjects: {}, None, None)
        return folder


def retold(ledger, folder, keep):
    """Another ledger under the same keys: the statements that pass `keep`, with sound receipts."""
    log, keyring = Log.of(ledger), Keyring(folder.with_name(f"{folder.name}-keys"))
    for name in ("ledger", *(each.name for each in ledger.principals())):
        keyring.add(name, log.keyring.newest(name))
    blobs = {digest: data for (_, digest), data in log.blobs.items()}
    said = [e for e in log.parsed() if (e.record.by != "ledger" or e.index == 0) and keep(e)]
    backend = LocalBackend(Store.open(str(folder), create=True), Signers(keyring))
    backend.submit([Submission(entry, blobs) for entry in said])
    backend.close()
    return Ledger(folder)


def corrupt_page(folder, table):
    """Overwrites the first page of a table in SQLite's file."""
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = database.execute(query, [table]).fetchone()
    with (folder / "ledger.sqlite").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
