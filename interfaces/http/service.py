"""The state that all routes share, and the dependencies that authenticate a reader."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, cast

from fastapi import Depends, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from cowitness.common.errors import CowitnessError, Refused
from cowitness.common.text import printable
from cowitness.interfaces.http.commits import Commits
from cowitness.interfaces.http.head import HeadWatch
from cowitness.interfaces.http.health import HealthCheck
from cowitness.interfaces.http.metrics import Metrics
from cowitness.interfaces.http.proofs import Prover
from cowitness.interfaces.listening import Rejected
from cowitness.ledger import Ledger
from cowitness.ledger.remote.messages import WAIT_SECONDS
from cowitness.ledger.remote.tokens import Token, open_token
from cowitness.ledger.verbs.base import session_of
from cowitness.memory import SharedMemory

_SWEEP_SECONDS = 1.0
_LARGEST = 2**53 - 1  # the last integer that every JSON reader carries exactly


class Service:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.backend = session_of(ledger).local("Serving")
        self.memory = SharedMemory(ledger)
        self.metrics = Metrics()
        self.head = HeadWatch(self.backend.store)
        self.health = HealthCheck(self.backend)
        self.prover = Prover(self.backend.store)
        self.commits = Commits(self.backend, self.head, self.metrics)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as group:
            work = (self.commits.run(), self.head.run(), self._sweep())
            tasks = [group.create_task(each) for each in work]
            with self.memory.watching():
                yield
            for task in tasks:
                task.cancel()

    def reader(self, token: Token) -> str:
        """Blocks on the database, so that a revocation holds from the next request on."""
        registry = self.backend.read([], None).registry
        try:
            return token.reader(registry)
        except Refused as refusal:
            raise Rejected(401, refusal) from None

    def _record_deadlines(self) -> None:
        if behind := self.backend.clock_behind():
            raise behind
        self.backend.record_deadlines()

    async def _sweep(self) -> None:
        """Records each deadline as it passes, which no read does."""
        failing = False
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            try:
                await asyncio.to_thread(self._record_deadlines)
                failing = False
            except Exception as error:  # noqa: BLE001 (the next sweep must still run)
                self.metrics.sweep_failures.inc()
                if not failing:
                    cause = error if isinstance(error, CowitnessError) else repr(error)
                    message = printable(f"Cannot record deadlines: {cause}")
                    logging.getLogger("cowitness").error(message)
                failing = True


async def service_of(request: Request) -> Service:
    return cast(Service, request.app.state.service)


_BEARER = HTTPBearer(auto_error=False, description="From `cowitness token --as NAME`.")


async def _token(given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> Token:
    try:
        if given is None:
            hint = "Send `Authorization: Bearer` and the output of: cowitness token --as NAME"
            raise Refused("no-token", "Reading takes a token.", hint)
        return open_token(given.credentials)
    except Refused as refusal:
        raise Rejected(401, refusal) from None


Served = Annotated[Service, Depends(service_of)]
Bearer = Annotated[Token, Depends(_token)]
"""A token whose signature holds, and no more. Routes want `Reader`."""


def _reader(service: Served, token: Bearer) -> str:
    return service.reader(token)


Reader = Annotated[str, Depends(_reader)]
"""The enrolled, unrevoked principal that is asking. Pass it on as `reader=` or `by=`."""

Position = Annotated[int, Query(ge=0, le=_LARGEST)]
Since = Annotated[
    int, Query(ge=0, le=_LARGEST, description="The size of the last checkpoint that you saw.")
]
Wait = Annotated[float, Query(ge=0, le=WAIT_SECONDS, description="Seconds to wait at most.")]
EventId = Annotated[str, Query(min_length=1, max_length=1000, description="The event's id.")]


def as_json(message: BaseModel) -> Response:
    """Skips FastAPI's second validation of what a route has just built."""
    return Response(message.__pydantic_serializer__.to_json(message), media_type="application/json")
