"""The one way for tests to reach inside a ledger, and to do what an honest client cannot."""

from dataclasses import replace
from types import SimpleNamespace

from cowitness.consensus.records.events import Attestation, Recollection
from cowitness.ledger.local import backend as local
from cowitness.ledger.local.backend import LocalBackend
from cowitness.storage.store import Store
from cowitness.storage.transaction import Transaction


def session_of(ledger):
    return ledger._session


def backend_of(ledger):
    return session_of(ledger).backend


def store_of(ledger):
    return backend_of(ledger).store


def registry_of(ledger):
    return session_of(ledger).registry()


def private_key_of(ledger, name):
    return session_of(ledger).keyring.newest(name)


def heedless(ledger, event, claim, by):
    """A signed claim that pays no heed to what its signer said before."""
    batch = ledger.batch().__enter__()
    batch._drafts.event(event, None).words.clear()
    batch.attest(event, claim, by=by) if claim else batch.abstain(event, by=by)
    return replace(batch._drafts.submissions[0], spoken=None)


def equivocate(ledger, event, claim, by):
    return session_of(ledger).send(heedless(ledger, event, claim, by))


def resigned(ledger, submission, key=None, **changes):
    """The same statement with some fields changed, and a good signature."""
    record = submission.statement.record.model_copy(update=changes)
    key = key or private_key_of(ledger, record.by)
    return type(submission)(type(submission.statement).sign(record, key), submission.content)


def as_attestation(ledger, submission, by):
    values = dict(submission.statement.record) | {"by": by}
    assert isinstance(submission.statement.record, Recollection)
    statement = type(submission.statement).sign(Attestation(**values), private_key_of(ledger, by))
    return type(submission)(statement, submission.content)


def without_syncs(ledger):
    """For tests that make thousands of commits and are not about durability."""
    folder = store_of(ledger).name
    ledger.close()
    session_of(ledger).backend = LocalBackend(
        Store.open(folder, durable=False), session_of(ledger).signers
    )
    return ledger


class Clock:
    """Moves the ledger's clock on either database, so that no test sleeps through a deadline."""

    def __init__(self, monkeypatch):
        real, self.offset = local.time, 0
        shifted = SimpleNamespace(**vars(real))
        shifted.time_ns = lambda: real.time_ns() + self.offset
        monkeypatch.setattr(local, "time", shifted)
        unshifted = Transaction.time

        def time(transaction, own_clock):
            on_postgres = transaction.connection.dialect.name != "sqlite"
            return unshifted(transaction, own_clock) + on_postgres * (self.offset // 1000)

        monkeypatch.setattr(Transaction, "time", time)

    def advance(self, seconds):
        self.offset += int(seconds * 10**9)
