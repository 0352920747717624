"""Decides a gated call, for the gateway, the proxy and the hook, and records its outcome."""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Event
from typing import TypeVar

from cowitness.common.text import printable
from cowitness.gateway import calls, checks
from cowitness.gateway.admission import ADMITTED, GatedCall
from cowitness.gateway.calls import ToolCall, ToolOutcome
from cowitness.gateway.rules import Rules
from cowitness.ledger import (
    Action,
    ActionRefused,
    CowitnessError,
    Ledger,
    Permit,
    Refused,
    UngatedCall,
    Waiting,
)

T = TypeVar("T")

_ANSWER_CHARACTERS = 900_000  # quoting can double it, and an outcome may have 2 MiB

_steps = ThreadPoolExecutor(8, "cowitness-gate")
"""Apart from asyncio's own threads, so that many calls which wake at once hold up nothing else."""


class Gatekeeper:
    """Decides calls for the principal that `ledger` acts as. Threads and tasks may share it.

    In the gateway, `server` names the server whose tools these are, and `check_call` raises for a
    call that it would not take, so that no approval and no attempt is spent on that.
    """

    def __init__(
        self,
        ledger: Ledger,
        rules: Rules,
        server: str | None = None,
        check_call: Callable[[ToolCall], object] = lambda _: None,
    ) -> None:
        self._ledger, self._rules, self._server = ledger, rules, server
        self._check_call = check_call
        self._waiting: set[Callable[[], object]] = set()

    @property
    def rules(self) -> Rules:
        return self._rules

    @rules.setter
    def rules(self, rules: Rules) -> None:
        """The calls that wait are judged again."""
        self._rules = rules
        for wake in list(self._waiting):
            wake()

    def check_rules(self) -> None:
        """Raises now what would otherwise wait for the first call under each rule."""
        ledger, gated = self._ledger, self._rules.gated()
        caller = ledger.principal()
        if gated:
            ledger.check_writable()
            ledger.check_index()
            ledger.check_signer()
        for tool, rule in gated:
            policy = ledger.policy(rule.policy)
            checks.check_names(ledger, rule)
            for action in checks.actions_named(tool, rule, policy):
                checks.check_rule(tool, action, rule, policy, caller)
        checks.check_roles([(rule, ledger.policy(rule.policy)) for _, rule in gated], caller)

    async def admit(
        self,
        call: ToolCall,
        *,
        seconds: float | None = None,
        on_wait: Callable[[CowitnessError], object] | None = None,
        confirm: Callable[[], object] | None = None,
        ref: str | None = None,
    ) -> Permit | None:
        """Returns the call's permit, or None if the rules let it simply run. It can be cancelled.

        Under a rule in shadow, the permit only says that the call is on record.

        Args:
            seconds: How long it waits for witnesses and people. By default, as the rules say.
            on_wait: It is told why the call waits, whenever that changes, and may raise.
            confirm: It is called on a thread just before a gated call may run, and may raise.

        Raises `CowitnessError`, and `AlreadyAnswered` for the retry of a call that has run.
        """
        seconds = self._rules.wait if seconds is None else seconds
        end, cancelled = time.monotonic() + seconds, Event()

        def before_authorising() -> None:
            if confirm:
                confirm()
            if cancelled.is_set():
                raise ActionRefused("cancelled", "The call was cancelled.")

        try:
            async with asyncio.timeout(max(seconds - calls.WAIT_SECONDS, 0) + calls.ANSWER_SECONDS):
                gated = None
                while rule := (rules := self._rules).gate_for(call):
                    parts = self._ledger, rules, rule, call, self._server, ref, before_authorising
                    self._check_call(call)
                    gated = await self._step(partial(GatedCall, *parts))
                    if permit := await self._wait(gated, rules, end, on_wait):
                        return permit
                if gated:  # it has waited, under earlier rules
                    await self._step(before_authorising)
                return None
        except TimeoutError:
            raise calls.timed_out() from None
        finally:
            cancelled.set()

    def confirm(self, permit: Permit) -> None:
        """For a call that paused for input: raises `stale` unless its permit still holds."""
        status = self._ledger.status(permit.event)
        if any(each.statement == permit.authorisation for each in status.not_gated):
            return
        own = next(each for each in status.actions if each.authorisation == permit.authorisation)
        if own.state != "in-doubt" or own.superseded:
            message = "While the call waited for input, it was released or its verdict changed."
            raise ActionRefused("stale", message)

    def running(self, event: str, authorisation: str, ref: str) -> Action | UngatedCall:
        """The call that this principal's hook was permitted. Raises unless it has yet to end.

        Only a hook's calls have a `ref`, so no hook can end one that the gateway itself runs.
        """
        status = self._ledger.status(event)
        own = authorisation, self._ledger.principal().name, ref
        for action in status.actions:
            if (action.authorisation, action.by, action.ref) == own and action.state == "in-doubt":
                return action
        for call in status.not_gated:
            if (call.statement, call.by, call.ref) == own and not call.outcome:
                return call
        raise Refused("not-authorised", "No authorisation for this call is open.")

    def finish(self, action: Permit | Action | UngatedCall, outcome: ToolOutcome) -> None:
        """Keeps the start of the tool's output for people, and its whole answer for a retry."""
        failed, unknown = outcome.result == "failed", outcome.result == "unknown"
        result = {"error" if failed else "output": printable(outcome.start)}
        if outcome.answer is not None and len(outcome.answer) <= _ANSWER_CHARACTERS:
            answer = calls.in_ascii(outcome.answer)  # or the ledger would normalise its text
            result |= {"answer": answer} if len(answer) <= _ANSWER_CHARACTERS else {}
        started = action.statement if isinstance(action, UngatedCall) else action.authorisation
        try:
            self._ledger.finish(
                action.event, started, failed=failed, unknown=unknown, result=result
            )
        finally:
            ADMITTED.pop(started, None)

    def give_up(self, permit: Permit) -> None:
        """For a call that will get no outcome. A retry no longer waits for one."""
        ADMITTED.pop(permit.authorisation, None)

    async def _wait(
        self,
        gated: GatedCall,
        rules: Rules,
        end: float,
        on_wait: Callable[[CowitnessError], object] | None,
    ) -> Permit | None:
        """Looks at the event whenever it changes. Returns None if the rules change first."""
        changed, watch, told = asyncio.Event(), self._ledger.watch, ""
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)
        self._waiting.add(wake)
        try:
            with watch.subscribed(gated.event, wake):
                while self._rules is rules:
                    changed.clear()
                    found = await self._step(partial(gated.look, time.monotonic() >= end))
                    if not isinstance(found, Waiting):
                        return found
                    if on_wait and told != (told := found.why.message):
                        on_wait(found.why)
                    if found.size is None or watch.follow(found.size, self._ledger.changes):
                        with suppress(TimeoutError):
                            left = min(end - time.monotonic(), found.seconds or math.inf)
                            async with asyncio.timeout(left):  # `wait_for` can lose a cancellation
                                await changed.wait()
        finally:
            self._waiting.discard(wake)
        return None

    async def _step(self, step: Callable[[], T]) -> T:
        future = _steps.submit(step)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:  # an authorisation that is under way cannot be called back
            if future.done():
                _steps.submit(self._abandon, future)
            else:
                future.add_done_callback(self._abandon)
            raise

    def _abandon(self, step: Future[T]) -> None:
        if not (step.cancelled() or step.exception()) and isinstance(left := step.result(), Permit):
            with suppress(CowitnessError):  # it then stays in doubt, which people are told of
                self.finish(left, ToolOutcome("failed", "It was cancelled before it started."))
