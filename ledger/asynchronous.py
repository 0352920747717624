"""The ledger for asyncio: the same verbs, each awaited."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim, Duration
from cowitness.ledger.gate.conditions import Conditions, Permit
from cowitness.ledger.gate.permits import GateCall
from cowitness.ledger.judging.budget import on_this_loop
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.results.views import Receipt, Status
from cowitness.ledger.session import LOOK_AGAIN_SECONDS, Location
from cowitness.ledger.threaded import Threaded, as_is, awaited, iterated
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.batch import Batch
from cowitness.ledger.verbs.following import Answerer, AnsweringRole, Follower
from cowitness.ledger.verbs.judging import BUDGET_SECONDS, Answered
from cowitness.signing.keys import Signer

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 64  # they mostly wait, on the network or for a shared commit


def _in_a_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(function, *args, **kwargs)

    return call


def _asking(
    verb: Callable[Concatenate[Ledger, P], T],
) -> Callable[Concatenate[Threaded[Ledger], P], Coroutine[Any, Any, T]]:
    """As `awaited`, for a verb whose async functions must run on the caller's event loop."""

    async def call(self: Threaded[Ledger], /, *args: P.args, **kwargs: P.kwargs) -> T:
        run: Callable[..., Coroutine[Any, Any, T]] = awaited(verb)
        return await run(self, *map(on_this_loop, args), **on_this_loop(kwargs))

    functools.update_wrapper(call, verb)
    return call


class AsyncLedger(Threaded[Ledger]):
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

    gate = as_is(Ledger.gate)
    gated = as_is(Ledger.gated)
    abstain = awaited(Ledger.abstain)
    add_policy = awaited(Ledger.add_policy)
    approve = awaited(Ledger.approve)
    ask = _asking(Ledger.ask)
    attest = awaited(Ledger.attest)
    backup = awaited(Ledger.backup)
    brief = awaited(Ledger.brief)
    briefs = awaited(Ledger.briefs)
    check = awaited(Ledger.check)
    checkpoint = awaited(Ledger.checkpoint)
    close_action = awaited(Ledger.close_action)
    compare_checkpoint = awaited(Ledger.compare_checkpoint)
    consult = awaited(Ledger.consult)
    cosign = awaited(Ledger.cosign)
    deny = awaited(Ledger.deny)
    enroll = awaited(Ledger.enroll)
    erase = awaited(Ledger.erase)
    erase_older = awaited(Ledger.erase_older)
    evidence = awaited(Ledger.evidence)
    explain = awaited(Ledger.explain)
    export = awaited(Ledger.export)
    file_finding = awaited(Ledger.file_finding)
    finish = awaited(Ledger.finish)
    history = awaited(Ledger.history)
    join = awaited(Ledger.join)
    judge = awaited(Ledger.judge)
    key = awaited(Ledger.key)
    lift_retention = awaited(Ledger.lift_retention)
    open = awaited(Ledger.open)
    policies = awaited(Ledger.policies)
    sample = awaited(Ledger.sample)
    policy = awaited(Ledger.policy)
    principals = awaited(Ledger.principals)
    prove = awaited(Ledger.prove)
    rebuild = awaited(Ledger.rebuild)
    release = awaited(Ledger.release)
    reopen = awaited(Ledger.reopen)
    resolve = awaited(Ledger.resolve)
    restore = staticmethod(_in_a_thread(Ledger.restore))
    retain = awaited(Ledger.retain)
    retentions = awaited(Ledger.retentions)
    review = awaited(Ledger.review)
    revoke = awaited(Ledger.revoke)
    rollbacks = awaited(Ledger.rollbacks)
    rotate = awaited(Ledger.rotate)
    start_successor = awaited(Ledger.start_successor)
    status = awaited(Ledger.status)
    submit = awaited(Ledger.submit)
    token = awaited(Ledger.token)
    upgrade = awaited(Ledger.upgrade)
    verify = awaited(Ledger.verify)
    witness = _asking(Ledger.witness)
    witnesses = awaited(Ledger.witnesses)
    actions = iterated(Ledger.actions)
    approvals = iterated(Ledger.approvals)
    disputes = iterated(Ledger.disputes)
    awaiting = iterated(Ledger.awaiting)
    events = iterated(Ledger.events)
    find = iterated(Ledger.find)
    log = iterated(Ledger.log)

    async def wait(self, event: str, timeout: Duration, *, by: str | None = None) -> Status:
        """The status once it is no longer PENDING, or when the time is up."""
        end = time.monotonic() + drafting.seconds(timeout, "A timeout")
        while True:  # short waits, so that a cancelled task soon frees its thread
            left = min(max(end - time.monotonic(), 0), LOOK_AGAIN_SECONDS)
            status = await self._run(self._blocking.wait, event, left, by=by)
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
        asking = GateCall(session_of(self._blocking), event, action, arguments, expect, conditions)
        while await self._run(asking.wait_a_little):
            pass
        return await self._run(asking.authorise)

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
        follower = Follower(self._blocking, role, on_this_loop(answerer), budget, idle, by)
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


def _drafted(
    verb: Callable[Concatenate[Batch, P], None],
) -> Callable[Concatenate[AsyncBatch, P], Coroutine[Any, Any, None]]:
    async def call(self: AsyncBatch, /, *args: P.args, **kwargs: P.kwargs) -> None:
        async with self._turn:
            await self._run(verb, self._blocking, *args, **kwargs)

    functools.update_wrapper(call, verb)
    return call


class AsyncBatch(Threaded[Batch]):
    """Made by `AsyncLedger.batch`: a `Batch` whose calls are awaited."""

    def __init__(self, batch: Batch, threads: ThreadPoolExecutor) -> None:
        super().__init__(batch, threads)
        self._turn = asyncio.Lock()

    @property
    def receipts(self) -> list[Receipt]:
        """One for each call, once the batch is committed."""
        return self._blocking.receipts

    open = _drafted(Batch.open)
    attest = _drafted(Batch.attest)
    abstain = _drafted(Batch.abstain)
