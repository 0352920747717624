"""The state that all routes share, and the dependencies that authenticate a reader."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, cast

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from cowitness.common.background import repeating
from cowitness.common.errors import Refused
from cowitness.interfaces.http.shared import Commits, HeadWatch, HealthCheck, Metrics
from cowitness.interfaces.listening import Rejected
from cowitness.ledger import Ledger
from cowitness.ledger.serving import ReadToken, ServedLedger, messages, open_token
from cowitness.memory import SharedMemory

_SWEEP_SECONDS = 1.0


class Service:
    """The ledger that a server serves, and the work that its requests share."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.served = ServedLedger(ledger)
        self.memory = SharedMemory(ledger)
        self.metrics = Metrics()
        self.head = HeadWatch(self.served)
        self.health = HealthCheck(self.served)
        self.commits = Commits(self.served, self.head, self.metrics)

    @asynccontextmanager
    async def running(self, is_stopping: Callable[[], bool]) -> AsyncIterator[None]:
        """Does the server's background work while the block lasts."""
        async with asyncio.TaskGroup() as group:
            tasks = list(map(group.create_task, (self.commits.run(), self.head.run(is_stopping))))
            with self.memory.watching(), repeating("Deadlines", self._sweep, _SWEEP_SECONDS):
                yield
            for task in tasks:
                task.cancel()

    def reader(self, token: ReadToken) -> str:
        """The principal for whom the token speaks. It blocks on the database."""
        try:
            return self.served.reader(token)
        except Refused as refusal:
            raise Rejected(401, refusal) from None

    def _sweep(self) -> None:
        with self.metrics.sweep_failures.count_exceptions():
            self.served.record_deadlines()


async def service_of(request: Request) -> Service:
    return cast(Service, request.app.state.service)


_BEARER = HTTPBearer(auto_error=False, description="From `cowitness token --as NAME`.")


async def _token(
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
) -> ReadToken:
    try:
        if given is None:
            hint = "Send `Authorization: Bearer` and the output of: cowitness token --as NAME"
            raise Refused("no-token", "Reading takes a token.", hint)
        return open_token(given.credentials)
    except Refused as refusal:
        raise Rejected(401, refusal) from None


Served = Annotated[Service, Depends(service_of)]
Bearer = Annotated[ReadToken, Depends(_token)]
"""A token whose signature holds, and no more. Routes want `Reader`."""


def _reader(service: Served, token: Bearer) -> str:
    return service.reader(token)


Reader = Annotated[str, Depends(_reader)]
"""The enrolled, unrevoked principal that is asking. Pass it on as `reader=` or `by=`."""

Position = messages.Position
EventId = messages.EventId
Wait = Annotated[float, Query(ge=0, le=messages.WAIT_SECONDS, description="At most, in seconds.")]
