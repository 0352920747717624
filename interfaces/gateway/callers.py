"""Tells which agent a request comes from, by a token of `connect` or of a CI platform."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from cowitness.common.errors import NotFound, Refused
from cowitness.common.text import fold, listing, printable, quoted
from cowitness.interfaces.gateway.agents import Agent
from cowitness.interfaces.gateway.servers import GatedServer
from cowitness.ledger import Ledger
from cowitness.ledger.serving import TOKEN_PREFIX, BearerTokens

if TYPE_CHECKING:
    from cowitness.interfaces.gateway.oidc import Issuer

_TOKEN_CHARACTERS = 16_384

_lookups = ThreadPoolExecutor(4, "cowitness-tokens")
"""Apart from asyncio's own threads, so that no request queues behind another's writes."""


class Unauthenticated(Refused):
    """The request's token speaks for no agent, or no longer does."""


@dataclass(frozen=True)
class Caller:
    """An agent, by its name in the file, that has shown a token for one server."""

    name: str
    server: GatedServer
    _check_token: Callable[[], object]

    def confirm(self) -> None:
        """Blocks, and raises unless the token still holds and the agent may use the server."""
        self._check_token()
        self.server.require_open_to(self.name)


class Authenticator:
    """Knows the file's agents. It remembers no answer, so a revocation holds at once."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._tokens = ledger, BearerTokens(ledger)
        self._agents: Mapping[str, Agent] = {}
        self._names: dict[str, str] = {}  # by folded name
        self._issuers: dict[str, Issuer] = {}

    async def configure(self, agents: Mapping[str, Agent]) -> None:
        """An agent that has left loses its tokens, even if its name comes back to the file."""
        earlier, self._names = self._names, {fold(name): name for name in agents}
        urls = {each.oidc.issuer for each in agents.values() if each.oidc}
        if urls:
            from cowitness.interfaces.gateway.oidc import Issuer
        self._issuers = {url: self._issuers.get(url) or Issuer(url) for url in urls}
        self._agents = agents
        for gone in earlier.keys() - self._names.keys():
            await asyncio.to_thread(self._tokens.revoke, gone)

    def health(self) -> dict[str, str | None]:
        """For each agent with an `oidc` table, why its issuer's keys could not be fetched."""
        return {
            f"agents.{name}": self._issuers[agent.oidc.issuer].trouble
            for name, agent in self._agents.items()
            if agent.oidc
        }

    async def identify(self, authorization: str) -> tuple[str, Callable[[], object]]:
        """The agent's name, and the check that gave it. Raises `Unauthenticated`."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("no-token", "Send a token, as `Authorization: Bearer TOKEN`.")
        if token.startswith(TOKEN_PREFIX) or not self._issuers or len(token) > _TOKEN_CHARACTERS:
            find = partial(self._tokens.holder, token)
        else:
            find = partial(self._workload, await self._claims(token))
        check = partial(self._in_the_file, find)
        return await asyncio.get_running_loop().run_in_executor(_lookups, check), check

    def _in_the_file(self, find: Callable[[], str]) -> str:
        try:
            name = self._names.get(fold(find()))
        except (Refused, NotFound) as refusal:
            raise Unauthenticated(refusal.code, refusal.message) from None
        if name is None:
            raise Unauthenticated("bad-token", "The token's agent is not in the gateway's file.")
        return name

    async def _claims(self, token: str) -> dict[str, Any]:
        from cowitness.interfaces.gateway.oidc import claimed_issuer

        if (issuer := self._issuers.get(claimed_issuer(token) or "")) is None:
            raise Unauthenticated("bad-token", "The token is from no issuer that is known here.")
        try:
            return await issuer.claims(token)
        except Refused as refusal:
            raise Unauthenticated(refusal.code, refusal.message) from None

    def _workload(self, claims: dict[str, Any]) -> str:
        """The one agent that verified claims speak for."""
        if not time.time() < claims["exp"]:
            raise Refused("token-expired", "The token has expired.")
        names = [n for n, each in self._agents.items() if each.oidc and each.oidc.matches(claims)]
        if not names:
            raise Refused("bad-token", "The token's audience and claims match no agent.")
        if len(names) > 1:
            warning = f"One OIDC token matches the agents {listing(names)}, so it is refused."
            logging.getLogger("cowitness").warning("%s", printable(warning))
            raise Refused("ambiguous-token", "The token matches more than one agent.")
        if self._ledger.principal(names[0]).revoked:
            raise Refused("revoked", f"{quoted(names[0])} has been revoked.")
        return names[0]
