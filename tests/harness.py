"""The one way for tests to reach inside a ledger, and to do what an honest client cannot."""

import json
import os
from dataclasses import replace
from hashlib import sha256
from types import SimpleNamespace

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from cowitness.consensus.records.entries import Statement
from cowitness.consensus.records.events import Attestation, Recollection
from cowitness.ledger.backend import Submission
from cowitness.ledger.local import backend as local
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.serving import Passkeys
from cowitness.signing.envelope import from_base64url
from cowitness.signing.keys import PrivateKey
from cowitness.signing.passkeys import Assertion, Passkey, relying_party
from cowitness.signing.syntax import to_base64url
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


def signed_by(ledger, signer, kind, by, blobs=None, **fields):
    """Sends a record under any key, whoever's it is."""
    record = kind(origin=registry_of(ledger).origin, by=by, **fields)
    return session_of(ledger).send(Submission(Statement.sign(record, signer), blobs or {}))


BAD_ASSERTIONS = [
    ({"type": "webauthn.create"}, "type"),
    ({"challenge": "A" * 43}, "another challenge"),
    ({"origin": "http://localhost:1"}, "another origin"),
    ({"crossOrigin": True}, "frame"),
    ({"topOrigin": "https://elsewhere.example"}, "frame"),
    ({"party": "elsewhere.example"}, "relying party"),
    ({"flags": 0x04}, "presence"),
    ({"flags": 0x01}, "user verification"),
]
"""A `SoftwarePasskey`'s faults, each with words from its refusal."""


class SoftwarePasskey:
    """An authenticator and its browser. It is also a `Signer`, whose signatures are assertions.

    `faults` are what it gets wrong: members of the client data, `flags` or `party`.
    """

    def __init__(self, site="http://localhost:8462", algorithm="ES256"):
        self._key, *self._scheme = {
            "ES256": lambda: (ec.generate_private_key(ec.SECP256R1()), ec.ECDSA(hashes.SHA256())),
            "EdDSA": lambda: (ed25519.Ed25519PrivateKey.generate(),),
            "RS256": lambda: (
                rsa.generate_private_key(65537, 2048),
                padding.PKCS1v15(),
                hashes.SHA256(),
            ),
        }[algorithm]()
        der = self._key.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        self.public, self.id, self.faults = Passkey.at(site, der), os.urandom(16), {}

    def assertion(self, challenge):
        client = {"type": "webauthn.get", "challenge": challenge, "origin": self.public.site}
        client |= {"crossOrigin": False} | self.faults
        party = client.pop("party", relying_party(self.public.site))
        device = sha256(party.encode()).digest() + bytes([client.pop("flags", 0x05)]) + bytes(4)
        return self.signed(device, json.dumps(client, separators=(",", ":")).encode())

    def signed(self, device, client):
        signature = self._key.sign(device + sha256(client).digest(), *self._scheme)
        return Assertion(device, client, signature)

    def sign(self, message):
        return bytes(self.assertion(to_base64url(sha256(message).digest())))

    def created(self):
        """What `navigator.credentials.create` gives, as JSON."""
        response = {"publicKey": to_base64url(self.public.public_key)}
        return {"id": to_base64url(self.id), "response": response}

    def get(self, options):
        """What `navigator.credentials.get` gives, as JSON."""
        parts = map(to_base64url, self.assertion(options["challenge"]))
        names = ("authenticatorData", "clientDataJSON", "signature")
        return {"id": to_base64url(self.id), "response": dict(zip(names, parts, strict=True))}

    def accept(self, ledger, link, label=None):
        """Follows an invitation's link, as the page does."""
        passkeys, own = Passkeys(ledger, self.public.site), key_in(link)
        key, created = to_base64url(own.public.raw), self.created()
        consent = self.get(passkeys.consent_options(key, created))
        draft = passkeys.draft_acceptance(key, created, consent, label)
        signature = to_base64url(own.sign(from_base64url(draft["message"])))
        passkeys.accept(key, draft["statement"], signature)
        return self

    def link_for_device(self, ledger, name):
        """Authorises an invitation whose key it has made, as the page does."""
        passkeys, key = Passkeys(ledger, self.public.site), PrivateKey.generate()
        draft = passkeys.draft_invitation(name, to_base64url(key.public.raw))
        passkeys.submit(name, draft["statement"], self.get(draft["options"]))
        return f"{self.public.site}/#/invitation/{(key.seed() + key.public.raw).hex()}"

    def write(self, ledger, name, verb):
        """Signs what `verb` drafts on the ledger that it is given, and submits that."""
        passkeys = Passkeys(ledger, self.public.site)
        draft = passkeys.draft(lambda: verb(passkeys.ledger))
        return passkeys.submit(name, draft["statement"], self.get(draft["options"]))


def key_in(link):
    """The private key in an invitation's link."""
    return PrivateKey(bytes.fromhex(link.rpartition("/")[2])[:32])


def passkey_for(ledger, name, site="http://localhost:8462", algorithm="ES256", by=None):
    """Invites a person, by default as the admin and so in place of any key, and accepts."""
    link = ledger.invite(name, url=site, replace=True, by=by).link
    return SoftwarePasskey(site, algorithm).accept(ledger, link)
