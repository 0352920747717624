"""Bearer tokens that every server of a ledger knows, and that can be revoked.

A token is `cwt_ID_SECRET`. The database holds its hash, in terms that its issuer signed, so
neither reading the database nor writing to it gives anyone a token. The terms name the keys of
holder and issuer, and no key is enrolled twice, so a name that returns has no tokens.
"""

import hashlib
import hmac
import json
import re
import secrets
import struct
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from pydantic import BaseModel

from cowitness.common.errors import CowitnessError, NotFound, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.registry import Principal, Registry
from cowitness.ledger.backend import Reading
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.results.views import View, moment
from cowitness.ledger.serving.passkeys import SignedIn
from cowitness.ledger.verbs.base import session_of
from cowitness.signing.envelope import Envelope
from cowitness.storage.tokens import TokenRows

TOKEN_PREFIX = "cwt_"  # noqa: S105 (it is no secret)

_PAYLOAD_TYPE = "application/vnd.cowitness.bearer-token.v1+json"
_TOKEN = re.compile(TOKEN_PREFIX + "([0-9a-f]{12})_[0-9a-f]{64}")
_CONSOLE = "console"
_NONCE = struct.Struct(">q16s")  # when it was made, and random bytes
_NONCE_LASTS = 10 * 60 * 10**6


@dataclass(frozen=True, kw_only=True)
class TokenInfo(View):
    """A token, without its secret."""

    id: str
    holder: str
    by: str
    issued: datetime
    expires: datetime


class _TokenTerms(BaseModel, frozen=True, defer_build=True):
    origin: str
    purpose: str
    sha256: str
    holder: str
    holder_key: str
    by: str
    issued: int
    expires: int

    def are_backed_by(self, registry: Registry, signing_key: str) -> bool:
        """Whether holder and issuer still have the same keys, and the issuer may still issue."""
        holder, issuer = registry.find(self.holder), registry.find(self.by)
        is_session = (self.by, self.purpose) == (LEDGER, _CONSOLE)
        return (
            holder is not None
            and issuer is not None
            and self.origin == registry.origin  # a successor may have lost a revocation
            and signing_key in map(str, issuer.keys)
            and self.holder_key in map(str, holder.keys)
            and not holder.revoked
            and (issuer.name == holder.name or issuer.holds("admin") or is_session)
        )


class BearerTokens:
    """The tokens for one `purpose`, which serve for no other. Raises `needs-database`."""

    def __init__(self, ledger: Ledger, purpose: str = "calls") -> None:
        self._session, self._purpose = session_of(ledger), purpose
        self._rows = TokenRows(self._session.local("A token").store)

    def issue(self, holder: str, seconds: float, by: str | None = None) -> tuple[str, TokenInfo]:
        """Signs as `by`, or else as the holder if its key is here, or else as the first admin.

        Raises `missing-role`, `no-private-key`, `revoked` or `unknown-principal`.
        """
        session, reading = self._session, self._session.read([])
        registry = reading.registry
        own = registry.active(holder)
        has_own_key = by is None and own.key and session.signers.has(own.name, own.key)
        issuer = own if has_own_key else session.principal(registry, by)
        if issuer.name != own.name:
            registry.require(issuer.name, "admin")
        return self._issue(reading, own.name, str(own.key), issuer, seconds)

    def _issue(
        self, reading: Reading, holder: str, holder_key: str, issuer: Principal, seconds: float
    ) -> tuple[str, TokenInfo]:
        name = secrets.token_hex(6)
        token = f"{TOKEN_PREFIX}{name}_{secrets.token_hex(32)}"
        terms = _TokenTerms(
            origin=reading.registry.origin,
            purpose=self._purpose,
            sha256=_hashed(token),
            holder=holder,
            holder_key=holder_key,
            by=issuer.name,
            issued=reading.time,
            expires=reading.time + round(seconds * 10**6),
        )
        key = self._session.signer(issuer)
        envelope = Envelope.sign(_PAYLOAD_TYPE, terms.model_dump_json().encode(), key)
        self._rows.add(name, terms.expires, json.dumps(envelope.to_json()).encode(), reading.time)
        return token, _info(name, terms)

    def holder(self, token: str) -> str:
        """For whom the token speaks at this moment. Raises `bad-token` or `token-expired`."""
        parts, reading = _TOKEN.fullmatch(token), self._session.read([])
        terms = parts and self._backed(self._rows.get(parts[1]), reading.registry)
        if not terms or not hmac.compare_digest(terms.sha256.encode(), _hashed(token).encode()):
            raise Refused("bad-token", "The token is unknown, or has been revoked.")
        if terms.expires <= reading.time:
            raise Refused("token-expired", "The token has expired.")
        return terms.holder

    def valid(self, holder: str | None = None) -> list[TokenInfo]:
        """Those that hold now, the first to expire first. Raises `unknown-principal`."""
        reading = self._session.read([])
        wanted = holder and reading.registry.principal(holder).name
        return [
            _info(name, terms)
            for name, stored in self._rows.all().items()
            if (terms := self._backed(stored, reading.registry))
            and terms.expires > reading.time
            and wanted in (None, terms.holder)
        ]

    def revoke(self, holder: str, only: str | None = None) -> list[TokenInfo]:
        """Ends the holder's tokens, or the one whose id or text is `only`. It takes no key.

        Raises `unknown-token`.
        """
        if only and (parts := _TOKEN.fullmatch(only)):
            only = parts[1]
        ended = [
            _info(name, opened[0])
            for name, stored in self._rows.all().items()
            if only in (None, name) and (opened := _opened(stored))
            if (opened[0].purpose, fold(opened[0].holder)) == (self._purpose, fold(holder))
        ]
        if ended:
            self._rows.remove([each.id for each in ended])
        elif only is not None:
            message = f"{quoted(holder)} has no such token."
            raise NotFound("unknown-token", message, "List them with: cowitness tokens")
        return ended

    def _backed(self, stored: bytes | None, registry: Registry) -> _TokenTerms | None:
        if stored is None or not (opened := _opened(stored)):
            return None
        terms, signing_key = opened
        holds = terms.purpose == self._purpose and terms.are_backed_by(registry, signing_key)
        return terms if holds else None


class ConsoleSessions(BearerTokens):
    """The hosted console's sessions. The ledger's key signs each, and it ends with its passkey."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger, _CONSOLE)

    def new_nonce(self) -> bytes:
        """For a sign-in. Nothing is stored until it is spent, so strangers can fill no table."""
        return _NONCE.pack(self._session.read([]).time, secrets.token_bytes(16))

    def spend(self, nonce: bytes) -> None:
        """Raises `bad-token` unless the nonce is recent, and no server has spent it."""
        now = self._session.read([]).time
        made = _NONCE.unpack(nonce)[0] if len(nonce) == _NONCE.size else 0
        is_recent = abs(now - made) < _NONCE_LASTS
        # Its row outlasts it, so that a server whose clock is ahead does not free it for another.
        if not (is_recent and self._rows.add(nonce.hex(), made + 2 * _NONCE_LASTS, b"", now)):
            raise Refused("bad-token", "That sign-in is too old, or was used.", "Sign in again.")

    def start(self, person: SignedIn, seconds: float) -> str:
        """Returns the session's token."""
        reading = self._session.read([])
        issuer = reading.registry.principal(LEDGER)
        return self._issue(reading, person.name, person.key, issuer, seconds)[0]


@lru_cache(maxsize=4096)
def _opened(stored: bytes) -> tuple[_TokenTerms, str] | None:
    """The terms and the key that signed them, or None if the signature does not hold."""
    with suppress(CowitnessError, ValueError):
        envelope = Envelope.from_json(json.loads(stored)).verify()
        if envelope.payload_type == _PAYLOAD_TYPE:
            return _TokenTerms.model_validate_json(envelope.payload), str(envelope.key)
    return None


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _info(name: str, terms: _TokenTerms) -> TokenInfo:
    issued, expires = moment(terms.issued), moment(terms.expires)
    return TokenInfo(id=name, holder=terms.holder, by=terms.by, issued=issued, expires=expires)
