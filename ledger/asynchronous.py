"""The ledger for asyncio: the same verbs, each awaited."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, ParamSpec, Self, TypeVar, Unpack

from cowitness.common.places import Location
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import Threaded, awaited, unchanged
from cowitness.ledger.gate.conditions import Conditions
from cowitness.ledger.gate.permits import Permit
from cowitness.ledger.judging.answering import BUDGET_SECONDS, Answered, Answerer, AnsweringRole
from cowitness.ledger.ledger import AllVerbs, Ledger
from cowitness.ledger.results.views import Receipt, Status
from cowitness.ledger.session import LOOK_AGAIN_SECONDS
from cowitness.ledger.verbs.batch import Batch
from cowitness.ledger.verbs.judging import answer_loop
from cowitness.signing.keys import Signer

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 64  # they mostly wait, on the network or for a shared commit


def _in_a_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


class AsyncLedger(Threaded[Ledger], AllVerbs):
    """`Ledger`, with its work on threads of its own. Lists are read with `async for`.

    Cancelling a write does not take it back: it may still be committed.
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        by: str | None = None,
        trust: Location | None = None,
        ca_file: Location | None = None,
        allow_http: bool = False,
        signers: Mapping[str, Signer | str] | None = None,
    ) -> None:
        """Takes what `Ledger` takes. A database is opened at once; a server, on first use."""
        ledger = Ledger(
            location,
            keys=keys,
            by=by,
            trust=trust,
            ca_file=ca_file,
            allow_http=allow_http,
            signers=signers,
        )
        super().__init__(ledger, ThreadPoolExecutor(_THREADS, "cowitness"))

    @classmethod
    async def init(
        cls,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        origin: str | None = None,
        admin: str = "admin",
        signers: Mapping[str, Signer | str] | None = None,
        exist_ok: bool = False,
    ) -> Self:
        made = await asyncio.to_thread(
            Ledger.init,
            location,
            keys=keys,
            origin=origin,
            admin=admin,
            signers=signers,
            exist_ok=exist_ok,
        )
        made.close()
        return await asyncio.to_thread(cls, location, keys=keys, signers=signers)

    async def close(self) -> None:
        """Waits for the calls that are under way."""
        await asyncio.to_thread(self._threads.shutdown)
        self._blocking.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    gate = unchanged(Ledger.gate)
    gated = unchanged(Ledger.gated)
    restore = staticmethod(_in_a_thread(Ledger.restore))  # type: ignore[assignment]

    async def wait(self, event: str, timeout: Duration, *, by: str | None = None) -> Status:
        """The status once it is no longer PENDING, or when the time is up."""
        end = time.monotonic() + drafting.seconds(timeout, "A timeout")
        while True:  # short waits, so that a cancelled task soon frees its thread
            left = min(max(end - time.monotonic(), 0), LOOK_AGAIN_SECONDS)
            status = await self._run(self._blocking.wait, event, left, by=by)
            if status.verdict is not ConsensusVerdict.PENDING or time.monotonic() >= end:
                return status

    async def authorise(self, event: str, **conditions: Unpack[Conditions]) -> Permit:
        """As `Ledger.authorise`. A task that is cancelled while it waits authorises nothing."""
        call = self._blocking.gate_call(event, **conditions)
        while await self._run(call.wait_a_little):
            pass
        return await self._run(call.authorise)

    async def follow(
        self,
        role: AnsweringRole,
        answerer: Answerer,
        *,
        budget: Duration = BUDGET_SECONDS,
        idle: Duration | None = None,
        by: str | None = None,
    ) -> AsyncIterator[Answered]:
        """As `Ledger.follow`. An async function runs on the caller's event loop."""
        follower = answer_loop(self._blocking, role, answerer, budget, idle, by)
        while not follower.ended:
            if answered := await self._run(follower.step):
                yield answered

    @asynccontextmanager
    async def batch(self) -> AsyncIterator[AsyncBatch]:
        """For `async with`: `open`, `attest` and `abstain`, committed as one when it ends."""
        batch = self._blocking.batch().__enter__()
        try:
            yield AsyncBatch(batch, self._threads)
        except BaseException as error:
            batch.__exit__(type(error))
            raise
        await self._run(batch.__exit__, None)


class AsyncBatch(Threaded[Batch]):
    """Made by `AsyncLedger.batch`: a `Batch` whose calls are awaited."""

    def __init__(self, batch: Batch, threads: ThreadPoolExecutor) -> None:
        super().__init__(batch, threads)
        self._turn = asyncio.Lock()

    @property
    def receipts(self) -> list[Receipt]:
        """One for each call, once the batch is committed."""
        return self._blocking.receipts

    open = awaited(Batch.open)
    attest = awaited(Batch.attest)
    abstain = awaited(Batch.abstain)

    async def _run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        async with self._turn:  # a batch is for one thread at a time
            return await super()._run(work, *args, **kwargs)
