"""The ledger for asyncio: the same verbs, each awaited."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from itertools import islice
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.ledger import drafting
from cowitness.ledger.batch import Batch
from cowitness.ledger.client import PAGE, Location
from cowitness.ledger.drafting import Claim, Duration
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.verbs.actions import Conditions, Permit, wait_until
from cowitness.ledger.verbs.events import LOOK_AGAIN_SECONDS
from cowitness.ledger.views import Receipt, Status

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 64  # they mostly wait, on the network or for a shared commit


def _awaited(
    verb: Callable[Concatenate[Ledger, P], T],
) -> Callable[Concatenate[AsyncLedger, P], Coroutine[Any, Any, T]]:
    async def call(self: AsyncLedger, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(verb, self._ledger, *args, **kwargs)

    functools.update_wrapper(call, verb)
    return call


def _iterated(
    verb: Callable[Concatenate[Ledger, P], Iterator[T]],
) -> Callable[Concatenate[AsyncLedger, P], AsyncIterator[T]]:
    async def call(self: AsyncLedger, /, *args: P.args, **kwargs: P.kwargs) -> AsyncIterator[T]:
        items = await self._run(verb, self._ledger, *args, **kwargs)
        while page := await self._run(lambda: list(islice(items, PAGE))):
            for item in page:
                yield item

    functools.update_wrapper(call, verb)
    return call


def _threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


def _as_is(
    verb: Callable[Concatenate[Ledger, P], T],
) -> Callable[Concatenate[AsyncLedger, P], T]:
    def call(self: AsyncLedger, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return verb(self._ledger, *args, **kwargs)

    functools.update_wrapper(call, verb)
    return call


class AsyncLedger:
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
    ) -> None:
        """Takes what `Ledger` takes. A database is opened at once; a server, on first use."""
        self._ledger = Ledger(
            location, keys=keys, by=by, trust=trust, ca_file=ca_file, allow_http=allow_http
        )
        self._threads = ThreadPoolExecutor(_THREADS, "cowitness")

    @classmethod
    async def init(
        cls,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        origin: str | None = None,
        admin: str = "admin",
    ) -> Self:
        made = await asyncio.to_thread(Ledger.init, location, keys=keys, origin=origin, admin=admin)
        made.close()
        return await asyncio.to_thread(cls, location, keys=keys)

    async def close(self) -> None:
        """Waits for the calls that are under way."""
        await asyncio.to_thread(self._threads.shutdown)
        self._ledger.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    gate = _as_is(Ledger.gate)
    gated = _as_is(Ledger.gated)
    abstain = _awaited(Ledger.abstain)
    add_policy = _awaited(Ledger.add_policy)
    attest = _awaited(Ledger.attest)
    backup = _awaited(Ledger.backup)
    brief = _awaited(Ledger.brief)
    briefs = _awaited(Ledger.briefs)
    checkpoint = _awaited(Ledger.checkpoint)
    compare_checkpoint = _awaited(Ledger.compare_checkpoint)
    consult = _awaited(Ledger.consult)
    cosign = _awaited(Ledger.cosign)
    enroll = _awaited(Ledger.enroll)
    erase = _awaited(Ledger.erase)
    evidence = _awaited(Ledger.evidence)
    explain = _awaited(Ledger.explain)
    export = _awaited(Ledger.export)
    file_finding = _awaited(Ledger.file_finding)
    finish = _awaited(Ledger.finish)
    history = _awaited(Ledger.history)
    judge = _awaited(Ledger.judge)
    key = _awaited(Ledger.key)
    open = _awaited(Ledger.open)
    policies = _awaited(Ledger.policies)
    policy = _awaited(Ledger.policy)
    principals = _awaited(Ledger.principals)
    prove = _awaited(Ledger.prove)
    rebuild = _awaited(Ledger.rebuild)
    release = _awaited(Ledger.release)
    resolve = _awaited(Ledger.resolve)
    restore = staticmethod(_threaded(Ledger.restore))
    revoke = _awaited(Ledger.revoke)
    rollbacks = _awaited(Ledger.rollbacks)
    rotate = _awaited(Ledger.rotate)
    start_successor = _awaited(Ledger.start_successor)
    status = _awaited(Ledger.status)
    submit = _awaited(Ledger.submit)
    token = _awaited(Ledger.token)
    verify = _awaited(Ledger.verify)
    actions = _iterated(Ledger.actions)
    disputes = _iterated(Ledger.disputes)
    awaiting = _iterated(Ledger.awaiting)
    events = _iterated(Ledger.events)
    log = _iterated(Ledger.log)

    async def wait(self, event: str, timeout: Duration, *, by: str | None = None) -> Status:
        """The status once it is no longer PENDING, or when the time is up."""
        end = time.monotonic() + drafting.seconds(timeout, "A timeout")
        while True:  # short waits, so that a cancelled task soon frees its thread
            left = min(max(end - time.monotonic(), 0), LOOK_AGAIN_SECONDS)
            status = await self._run(self._ledger.wait, event, left, by=by)
            if status.verdict is not ConsensusVerdict.PENDING or time.monotonic() >= end:
                return status

    async def authorise(
        self,
        event: str,
        *,
        action: str,
        arguments: Any = None,
        expect: Claim | None = None,
        **conditions: Unpack[Conditions],
    ) -> Permit:
        """As `Ledger.authorise`. A task that is cancelled while it waits authorises nothing."""
        ledger, end = self._ledger, wait_until(conditions)
        while await self._run(ledger._wait_a_little, event, action, conditions, end):
            pass
        conditions["wait"] = 0
        return await self._run(
            ledger.authorise, event, action=action, arguments=arguments, expect=expect, **conditions
        )

    @asynccontextmanager
    async def batch(self) -> AsyncIterator[AsyncBatch]:
        """For `async with`: `open`, `attest` and `abstain`, committed as one when it ends."""
        batch = self._ledger.batch()
        yield AsyncBatch(self, batch)
        await self._run(batch.__exit__, None)

    async def _run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = functools.partial(work, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._threads, call)


def _drafted(
    verb: Callable[Concatenate[Batch, P], None],
) -> Callable[Concatenate[AsyncBatch, P], Coroutine[Any, Any, None]]:
    async def call(self: AsyncBatch, /, *args: P.args, **kwargs: P.kwargs) -> None:
        async with self._turn:
            await self._ledger._run(verb, self._batch, *args, **kwargs)

    functools.update_wrapper(call, verb)
    return call


class AsyncBatch:
    """Made by `AsyncLedger.batch`: a `Batch` whose calls are awaited."""

    def __init__(self, ledger: AsyncLedger, batch: Batch) -> None:
        self._ledger, self._batch = ledger, batch
        self._turn = asyncio.Lock()

    @property
    def receipts(self) -> list[Receipt]:
        """One for each call, once the batch is committed."""
        return self._batch.receipts

    open = _drafted(Batch.open)
    attest = _drafted(Batch.attest)
    abstain = _drafted(Batch.abstain)
