"""The state that all routes share, and the dependencies that authenticate a reader."""

import asyncio
import hmac
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Annotated, cast

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from cowitness.common.background import repeating
from cowitness.common.errors import InvalidInput, Refused
from cowitness.interfaces.http.shared import Commits, HeadWatch, HealthCheck, Metrics
from cowitness.interfaces.listening import Rejected
from cowitness.ledger import Ledger
from cowitness.ledger.serving import ReadToken, ServedLedger, messages, open_token
from cowitness.memory import SharedMemory

MONITOR_TOKEN = "COWITNESS_MONITOR_TOKEN"  # noqa: S105 (a variable's name)
_SECRET_CHARACTERS = 16
_SWEEP_SECONDS = 1.0


class Service:
    """The ledger that a server serves, and the work that its requests share."""

    def __init__(self, ledger: Ledger, *, is_public: bool) -> None:
        self.ledger, self.is_public = ledger, is_public
        self.served = ServedLedger(ledger)
        self.served.check_can_start()  # fails now, rather than at the first write
        self.troubles: set[str] = set()
        """What keeps it from recording deadlines, such as a database that is away."""
        self.parts: Callable[[], Mapping[str, str | None]] | None = None
        """`up` sets this. It gives each part of the process, with its trouble if it has one."""
        self._monitor_token = os.environ.get(MONITOR_TOKEN, "").strip().encode()
        if 0 < len(self._monitor_token) < _SECRET_CHARACTERS:
            message = f"{MONITOR_TOKEN} must have at least {_SECRET_CHARACTERS} characters."
            raise InvalidInput("bad-secret", message, "Make one with: openssl rand -hex 32")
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
            sweeping = repeating("Deadlines", self._sweep, _SWEEP_SECONDS)
            with self.memory.watching(), sweeping as self.troubles:
                yield
            for task in tasks:
                task.cancel()

    def reader(self, token: ReadToken) -> str:
        """The principal for whom the token speaks. It blocks on the database."""
        try:
            return self.served.reader(token)
        except Refused as refusal:
            raise Rejected(401, refusal) from None

    def require_monitor(self, request: Request) -> None:
        """Raises unless it has the monitoring token, or an auditor's. It blocks on the database."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not given:
            hint = f"Send `Authorization: Bearer` and {MONITOR_TOKEN}, or an auditor's token."
            raise Rejected(401, Refused("no-token", "That takes a token.", hint))
        if hmac.compare_digest(given.encode("latin-1"), self._monitor_token):
            return
        try:
            reader = self.served.reader(open_token(given))
        except Refused as refusal:
            raise Rejected(401, refusal) from None
        if "auditor" not in self.ledger.principal(by=reader).roles:
            raise Refused("missing-role", "That takes an auditor's token.")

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
