"""Verifies OIDC tokens, with keys that come only from the issuers that the file names."""

import asyncio
import math
import time
from contextlib import closing
from typing import Any

import jwt

from cowitness.common.errors import CowitnessError, Refused, Unavailable
from cowitness.common.http_client import Client, RequestFailed
from cowitness.common.network import split_url
from cowitness.gateway.calls import read_object

FRESH_SECONDS = 300
"""A key that its issuer has withdrawn works for this long."""
KEPT_SECONDS = 3600
"""While the issuer cannot be reached, its keys work for this long."""
PAUSE_SECONDS = 10
"""After a failure, or a fetch for an unknown key, the issuer is left alone for this long."""

_ALGORITHMS = [
    "EdDSA",
    *(kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")),
]
_CLOCK_SKEW_SECONDS = 60
_FETCH_SECONDS = 5
_DOCUMENT_BYTES = 2**20


def claimed_issuer(token: str) -> str | None:
    """Not yet verified. It only chooses among the file's issuers."""
    try:
        issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
    except (jwt.PyJWTError, ValueError, RecursionError):
        return None
    return issuer if isinstance(issuer, str) else None


class Issuer:
    """One provider, and its signing keys as last fetched. Use it on one event loop."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched = self._paused_until = -math.inf
        self._fetching = asyncio.Lock()
        self.trouble: str | None = None
        """Why the last fetch failed."""

    async def claims(self, token: str) -> dict[str, Any]:
        """The token's claims, if this issuer signed it. The caller checks `aud` and `exp`.

        Raises `bad-token`, or `issuer-unavailable`.
        """
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            claims: dict[str, Any] = jwt.decode(
                token,
                key,
                _ALGORITHMS,
                options={"require": ["exp"], "verify_aud": False, "verify_exp": False},
                issuer=self._url,
                leeway=_CLOCK_SKEW_SECONDS,
            )
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:
            cause = type(error).__name__  # its text may quote the token
            raise Refused("bad-token", f"The OIDC token is not valid ({cause}).") from None
        if not isinstance(claims["exp"], int | float):
            raise Refused("bad-token", "The OIDC token's exp is not a number.")
        return claims

    async def _refresh(self, wanted: str | None) -> None:
        """Fetches the keys if they are old, or lack the one that is `wanted`."""
        async with self._fetching:
            if wanted in self._keys and self._age() < FRESH_SECONDS:
                return  # another request has fetched it meanwhile
            if time.monotonic() < self._paused_until:
                return
            was_fresh = self._age() < FRESH_SECONDS
            try:
                self._keys = await asyncio.to_thread(self._fetch)
                self._fetched, self.trouble = time.monotonic(), None
            except (RequestFailed, CowitnessError) as error:
                self.trouble = f"Cannot get the keys of {self._url}: {str(error).rstrip('.')}."
            if was_fresh or self.trouble:
                self._paused_until = time.monotonic() + PAUSE_SECONDS

    async def _key(self, name: str | None) -> jwt.PyJWK:
        if name not in self._keys or self._age() >= FRESH_SECONDS:
            await self._refresh(name)
        if self._age() >= KEPT_SECONDS:
            raise Unavailable("issuer-unavailable", str(self.trouble))
        if name not in self._keys:
            raise Refused("bad-token", "The OIDC token's issuer does not list its key.")
        return self._keys[name]

    def _age(self) -> float:
        return time.monotonic() - self._fetched

    def _fetch(self) -> dict[str | None, jwt.PyJWK]:
        described = _document(self._url.rstrip("/") + "/.well-known/openid-configuration")
        if described.get("issuer") != self._url:
            raise RequestFailed("its discovery document names another issuer")
        address, own = str(described.get("jwks_uri")), self._url.split("/")[:3]
        if not address.startswith("https://") and address.split("/")[:3] != own:
            raise RequestFailed("its jwks_uri is neither HTTPS nor on its own host")
        try:
            keys = jwt.PyJWKSet.from_dict(_document(address)).keys
        except (jwt.PyJWTError, AttributeError, LookupError, TypeError, ValueError):
            raise RequestFailed("it lists no usable key") from None
        return {each.key_id: each for each in keys if each.public_key_use in (None, "sig")}


def _document(address: str) -> dict[str, Any]:
    if not (url := split_url(address)):
        raise RequestFailed("it names no valid URL for them")
    target = f"{url.path or '/'}?{url.query}".removesuffix("?")
    headers = {"Accept": "application/json"}
    with closing(Client(url)) as client:
        answer = client.request(
            target, None, headers, seconds=_FETCH_SECONDS, most_bytes=_DOCUMENT_BYTES
        )
    if answer.status != 200:
        raise RequestFailed(f"it answered with status {answer.status}")
    return read_object(answer.body)
