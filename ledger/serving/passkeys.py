"""Lets a server have statements signed in a browser, and tell whose passkey a browser holds.

Nothing is kept between calls, so any server of a ledger can take any step. `options` are in the
JSON form that WebAuthn's `parseRequestOptionsFromJSON` and `parseCreationOptionsFromJSON` read,
and a `credential` is what `PublicKeyCredential.toJSON` returns. Bytes are in base64url.
"""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, cast

from cowitness.common.errors import InvalidInput, NotFound, Refused, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus.admin import has_lapsed, lapses_at
from cowitness.consensus.records.admin import Invitation, KeyAddition, addition_consent
from cowitness.consensus.records.base import Record
from cowitness.consensus.registry import Principal, Registry
from cowitness.ledger.backend import Submission
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.remote.wire import read_submissions
from cowitness.ledger.results.views import Receipt, View, moment
from cowitness.ledger.session import Drafted
from cowitness.ledger.verbs.base import session_of, with_session
from cowitness.signing.envelope import Envelope, from_base64url, pre_authentication
from cowitness.signing.keys import PublicKey
from cowitness.signing.passkeys import (
    ALGORITHMS,
    Assertion,
    Passkey,
    challenge_of,
    relying_party,
    site_of,
)
from cowitness.signing.syntax import to_base64, to_base64url

Json = dict[str, Any]

_SIGN_IN = "application/vnd.cowitness.sign-in.v1"
"""No record has this type, so a sign-in never signs a statement, nor a statement a sign-in."""


@dataclass(frozen=True)
class SignedIn:
    """A person, and the text of the passkey that they have shown."""

    name: str
    key: str


@dataclass(frozen=True, kw_only=True)
class InvitationState(View):
    """One that was withdrawn or replaced counts as lapsed. Only a good one says any more."""

    state: Literal["good", "used", "lapsed", "unknown"]
    name: str | None = None
    expires: datetime | None = None
    options: Json | None = None
    """For making the passkey."""


class Passkeys:
    """The passkeys of the console at `url`. Raises `bad-url` or `needs-database`.

    Its `ledger` reads as usual and signs nothing. A write on it belongs inside `draft`.
    """

    def __init__(self, ledger: Ledger, url: str) -> None:
        self.site, self._session = site_of(url), copy(session_of(ledger))
        self._backend = self._session.local("Signing in a browser")
        self._session.only_drafts = True
        self.ledger = with_session(ledger, self._session)

    def sign_in_options(self, nonce: bytes) -> Json:
        """The caller sees to it that the nonce is new, and that it signs someone in only once."""
        return self._options(self._sign_in_message(self._registry(), nonce), ())

    def sign_in(self, nonce: bytes, credential: object) -> SignedIn:
        """Raises `unknown-key`, `bad-signature` or `bad-request`."""
        registry, (wanted, assertion) = self._registry(), _assertion_in(credential)
        message, fault = self._sign_in_message(registry, nonce), None
        for person in registry.principals():  # an id is only a hint, which anyone could copy
            for key, own in self._held(person, registry).items():
                if own == wanted and not (fault := key.fault(message, assertion)):
                    return SignedIn(person.name, str(key))
        if fault:
            raise Refused("bad-signature", f"The passkey's assertion {fault}.")
        raise _unknown_passkey()

    def draft(self, write: Callable[[], Any]) -> Json:
        """Runs a write on `ledger` up to its signature, and raises whatever the rules would.

        Returns the `statement` to give back to `submit`, and the `options` for its touch. If
        `write` comes to no signature, it returns what `write` does.
        """
        try:
            return cast(Json, write())
        except Drafted as drafted:
            record, blobs = drafted.record, drafted.blobs
        registry = self._registry()
        if not (held := self._held(registry.active(record.by), registry)):
            raise _unknown_passkey()
        statement, message = self._checked(record, next(iter(held)), blobs)
        return {"statement": statement, "options": self._options(message, held.values())}

    def submit(self, name: str, statement: object, credential: object) -> Receipt:
        """Raises `unknown-key`, `bad-signature`, `repeated`, `bad-request` or the rule's code."""
        registry, (wanted, assertion) = self._registry(), _assertion_in(credential)
        for key, own in self._held(registry.active(name), registry).items():
            if own == wanted:
                return self._append(_signed(statement, key, assertion))
        raise _unknown_passkey()

    def draft_invitation(self, name: str, key: str) -> Json:
        """As `draft`, for a person's link to another device. The browser has made its `key`."""
        registry, public = self._registry(), PublicKey(from_base64url(key))
        person = registry.active(name)
        terms = {"name": person.name, "key": str(public), "replaces": person.statement}
        return self.draft(
            lambda: self._session.draft(Invitation, registry, name, site=self.site, **terms)
        )

    def invitation(self, key: str) -> InvitationState:
        """`key` is the public half of a link's key. One for another site is unknown here."""
        try:
            person, registry = self._invited(key)
        except (InvalidInput, NotFound):
            return InvitationState(state="unknown")
        except Refused as error:
            return InvitationState(state="used" if error.code == "invitation-used" else "lapsed")
        # By this id, a device replaces its passkey for this person rather than keep a dead one.
        user = sha256(f"{registry.ledger_keys[0]}\n{person.name}".encode()).digest()
        options = {
            "rp": {"id": relying_party(self.site), "name": "cowitness"},
            "user": {"id": to_base64url(user), "name": person.name, "displayName": person.name},
            "challenge": to_base64url(user),  # unchecked: the passkey proves itself by its consent
            "pubKeyCredParams": [{"type": "public-key", "alg": each} for each in ALGORITHMS],
            "authenticatorSelection": {"residentKey": "required", "userVerification": "required"},
            "excludeCredentials": _descriptors(self._held(person, registry).values()),
        }
        expires = moment(lapses_at(registry.entry_of(PublicKey(from_base64url(key)))))
        return InvitationState(state="good", name=person.name, expires=expires, options=options)

    def consent_options(self, key: str, created: object) -> Json:
        """For the touch by which the passkey that was just `created` consents to be added.

        This and the next two raise `unknown-invitation`, `invitation-used` or `invitation-lapsed`.
        """
        (person, registry), (credential, new) = self._invited(key), self._passkey_in(created)
        consent = addition_consent(registry.origin, person.name, str(person.invitation), str(new))
        return self._options(consent, [credential])

    def draft_acceptance(
        self, key: str, created: object, consent: object, label: str | None
    ) -> Json:
        """Returns the `statement` for `accept`, and the `message` that the link's key must sign."""
        (person, registry), (credential, new) = self._invited(key), self._passkey_in(created)
        record = KeyAddition(
            origin=registry.origin,
            by=person.name,
            key=str(new),
            proof=_assertion_in(consent)[1].hex(),
            credential=credential.hex(),
            label=label,
        )
        statement, message = self._checked(record, PublicKey(from_base64url(key)), {})
        return {"statement": statement, "message": to_base64url(message)}

    def accept(self, key: str, statement: object, signature: str) -> SignedIn:
        """Adds the passkey. It succeeds once, so the caller may take it as a sign-in."""
        self._invited(key)
        submission = _signed(statement, PublicKey(from_base64url(key)), from_base64url(signature))
        if not isinstance(record := submission.statement.record, KeyAddition):
            raise Refused("invitation-only", "An invitation's key can only add a passkey.")
        if self._append(submission).repeated:
            raise _used()
        return SignedIn(record.by, record.key)

    def _registry(self) -> Registry:
        return self._backend.read([], None).registry

    def _held(self, person: Principal, registry: Registry) -> dict[Passkey, bytes]:
        """The person's passkeys for this site, each with its credential's id."""
        return {
            key: bytes.fromhex(record.credential or "")
            for key in person.accepted_keys()
            if isinstance(key, Passkey) and key.site == self.site
            if isinstance(record := registry.entry_of(key).record, KeyAddition)
        }

    def _invited(self, text: str) -> tuple[Principal, Registry]:
        """Raises unless the invitation with this key is good."""
        reading, key = self._backend.read([], None), PublicKey(from_base64url(text))
        registry = reading.registry
        record = registry.entry_of(key).record if registry.key_term(key) else None
        if not isinstance(record, Invitation) or record.site != self.site:
            raise NotFound("unknown-invitation", "There is no such invitation.", "Check the link.")
        person = registry.principal(record.name)
        if any(registry.entry_of(e).envelope.key == key for e in registry.keys_ever(person.name)):
            raise _used()
        is_open = key in person.accepted_keys()
        if not is_open or has_lapsed(registry.entry_of(key), registry, reading.time):
            raise Refused("invitation-lapsed", "The invitation has lapsed.", "Ask for another.")
        return person, registry

    def _passkey_in(self, created: object) -> tuple[bytes, Passkey]:
        credential, public_key = _read_credential(created, "publicKey")
        return credential, Passkey.at(self.site, public_key)

    def _checked(
        self, record: Record, key: PublicKey, blobs: Mapping[str, bytes]
    ) -> tuple[Json, bytes]:
        """A record that the rules would admit, as the browser holds it and as it is signed."""
        kind, payload = record.payload_type(record.rulebook()), record.payload()
        self._backend.check_unsigned(Envelope(kind, payload, key, b""), record, blobs)
        content = {digest: to_base64(data) for digest, data in blobs.items()}
        statement = {"payloadType": kind, "payload": to_base64(payload), "content": content}
        return statement, pre_authentication(kind, payload)

    def _append(self, submission: Submission) -> Receipt:
        """As a client's, since the browser could have put anything in it."""
        (outcome,) = self._backend.submit_each([[submission]])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome[0].receipt()

    def _options(self, message: bytes, credentials: Iterable[bytes]) -> Json:
        return {
            "challenge": challenge_of(message),
            "rpId": relying_party(self.site),
            "allowCredentials": _descriptors(credentials),
            "userVerification": "required",
        }

    def _sign_in_message(self, registry: Registry, nonce: bytes) -> bytes:
        return pre_authentication(_SIGN_IN, f"{registry.origin}\n".encode() + nonce)


def _signed(statement: object, key: PublicKey, signature: bytes) -> Submission:
    """Raises unless the signature holds."""
    given = statement if isinstance(statement, dict) else {}
    envelope = given | {"signatures": [{"keyid": str(key), "sig": to_base64(signature)}]}
    try:
        return next(read_submissions([{"envelope": envelope, "content": given.get("content", {})}]))
    except VerificationFailed as error:  # the browser's fault, and no sign of a damaged ledger
        raise Refused(error.code, error.message, error.hint) from None


def _assertion_in(credential: object) -> tuple[bytes, bytes]:
    """The credential's id, and its assertion as a signature."""
    own, *parts = _read_credential(credential, "authenticatorData", "clientDataJSON", "signature")
    return own, bytes(Assertion(*parts))


def _read_credential(credential: object, *names: str) -> list[bytes]:
    """Its id, and then these members of its response."""
    match credential:
        case {"id": str(own), "response": dict(response)}:
            if all(isinstance(response.get(name), str) for name in names):
                return [from_base64url(each) for each in (own, *(response[n] for n in names))]
    message = f"A credential has an id, and a response with {', '.join(map(quoted, names))}."
    raise InvalidInput("bad-request", message)


def _descriptors(credentials: Iterable[bytes]) -> list[Json]:
    return [{"type": "public-key", "id": to_base64url(each)} for each in credentials]


def _used() -> Refused:
    return Refused("invitation-used", "The invitation has been used.", "If not by you, say so.")


def _unknown_passkey() -> Refused:
    message = "That passkey is not enrolled here, or has been removed."
    return Refused("unknown-key", message, "Use another, or ask an admin for an invitation.")
