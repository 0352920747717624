"""The gate around a block or a function: authorise, run, record the outcome."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncContextDecorator, ContextDecorator, suppress
from contextvars import ContextVar, Token
from types import AsyncGeneratorType, GeneratorType
from typing import Any, ParamSpec, TypeVar, Unpack, cast

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, Unavailable
from cowitness.common.text import printable, quoted
from cowitness.consensus.format import limits
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.gate.conditions import CheckedConditions, Conditions, Permit, required_claim
from cowitness.ledger.gate.permits import GateCall
from cowitness.ledger.verbs.actions import Actions
from cowitness.ledger.verbs.base import session_of
from cowitness.signing.canonical import canonical, normal

P = ParamSpec("P")
T = TypeVar("T")

_UNFINISHED = (
    Awaitable,
    Future,
    GeneratorType,
    AsyncGeneratorType,
    ContextDecorator,
    AsyncContextDecorator,
)
_PERMIT: ContextVar[Permit] = ContextVar("permit")


def current_permit() -> Permit:
    """Inside a gated function or block: its permit, with the reconciled claim."""
    permit = _PERMIT.get(None)
    if permit is None:
        raise Refused("not-authorised", "This code is not running inside a gate.")
    return permit


class Gate:
    """Made by `Ledger.gate`, for `with` or `async with`. An exception is recorded as a failure."""

    def __init__(self, ledger: Actions, event: str, request: dict[str, Any], terms: Conditions):
        self._ledger, self._event, self._request, self._terms = ledger, event, request, terms
        self._held: dict[str, tuple[Permit, Token[Permit]]] = {}  # threads may share a gate

    def __enter__(self) -> Permit:
        return self._hold(self._ledger.authorise(self._event, **self._request, **self._terms))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._record(self._let_go(), error)

    async def __aenter__(self) -> Permit:
        import asyncio

        request = GateCall(
            session_of(self._ledger), self._event, **self._request, conditions=self._terms
        )
        # Short waits, so that a cancelled task leaves no thread behind to authorise later.
        while await asyncio.to_thread(request.wait_a_little):
            pass
        asking = asyncio.ensure_future(asyncio.to_thread(request.authorise))
        try:
            return self._hold(await asyncio.shield(asking))
        except asyncio.CancelledError as cancelled:
            with suppress(CowitnessError):  # a request under way cannot be called back
                permit = await asking
                permit.result = {"error": "It was cancelled before it started."}
                await asyncio.shield(asyncio.to_thread(self._record, permit, cancelled))
            raise

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        import asyncio

        await asyncio.shield(asyncio.to_thread(self._record, self._let_go(), error))

    def _hold(self, permit: Permit) -> Permit:
        self._held[permit.authorisation] = permit, _PERMIT.set(permit)
        return permit

    def _let_go(self) -> Permit:
        current = _PERMIT.get(None)
        own = self._held.pop(current.authorisation, None) if current else None
        permit, token = own or self._held.popitem()[1]
        with suppress(ValueError):  # it was entered in another context, as an exit stack may
            _PERMIT.reset(token)
        return permit

    def _record(self, permit: Permit, error: BaseException | None) -> None:
        result = permit.result
        if error is not None and result is None:
            result = {"error": printable(f"{type(error).__name__}: {error}"[:1000])}
        try:
            self._ledger.finish(
                permit.event,
                permit.authorisation,
                failed=error is not None,
                result=_recordable(result),
                by=permit.by,
            )
        except CowitnessError as cause:
            message = f"{quoted(permit.action)} ran, but its outcome is not on record: {cause}"
            if error is not None:
                return error.add_note(message)
            hint = "Do not run it again. It stays in doubt until `finish` or `release`."
            raise Unavailable("outcome-unrecorded", message, hint) from cause
        return None


class Gating(Actions):
    def gate(
        self,
        event: str,
        *,
        action: str,
        arguments: Any = None,
        expect: Claim | None = None,
        **conditions: Unpack[Conditions],
    ) -> Gate:
        """Returns a context manager that runs its block at most once, on a standing PROCEED.

        It takes and raises what `authorise` does, and records the outcome. Raises
        `outcome-unrecorded` if the block ran and that failed.
        """
        request = {"action": action, "arguments": arguments, "expect": expect}
        return Gate(self, event, request, conditions)

    def gated(
        self,
        event: str | Callable[..., str],
        *,
        action: str | None = None,
        arguments: Callable[..., Any] | None = None,
        expect: Claim | Callable[..., Claim] | None = None,
        **conditions: Unpack[Conditions],
    ) -> Callable[[Callable[P, T]], Callable[P, T]]:
        """Returns `gate` as a decorator, for plain and async functions.

        `event`, `arguments` and `expect` may be functions; each is called with those of the call's
        arguments that it names. By default the action has the function's name, and binds all its
        arguments: JSON, dates, times, UUIDs, decimals, enums, paths or pydantic models. Raises
        `bad-record` for a generator.
        """
        CheckedConditions.of(conditions)

        def decorate(function: Callable[P, T]) -> Callable[P, T]:
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise InvalidInput("bad-record", "A generator would run after its gate has closed.")
            name = action or getattr(function, "__name__", "")
            if not name:
                raise InvalidInput("bad-record", "This callable has no name.", "Give action=.")
            signature = inspect.signature(function)

            def gate(*args: Any, **kwargs: Any) -> Gate:
                call = signature.bind(*args, **kwargs)
                call.apply_defaults()
                given = call.arguments
                own = {key: value for key, value in given.items() if key not in ("self", "cls")}
                return self.gate(
                    _derive(event, given),
                    action=name,
                    arguments=_derive(arguments, given) if arguments else own,
                    expect=None if expect is None else required_claim(_derive(expect, given)),
                    **conditions,
                )

            @functools.wraps(function)
            def plain(*args: P.args, **kwargs: P.kwargs) -> T:
                with gate(*args, **kwargs):
                    return _finished(function(*args, **kwargs))

            @functools.wraps(function)
            async def awaited(*args: P.args, **kwargs: P.kwargs) -> Any:
                async with gate(*args, **kwargs):
                    return _finished(await cast(Any, function(*args, **kwargs)))

            return cast(Callable[P, T], awaited) if inspect.iscoroutinefunction(function) else plain

        return decorate


def _finished(value: T) -> T:
    """A wrapper can hide a coroutine, a task or a generator, whose work is yet to come."""
    if isinstance(value, _UNFINISHED):
        getattr(value, "close", lambda: None)()
        raise InvalidInput(
            "bad-record",
            "The function returned work that would run after its gate has closed.",
            hint="Put `gated` directly on the function that does the work.",
        )
    return value


def _derive(source: Any, given: dict[str, Any]) -> Any:
    if not callable(source):
        return source
    parameters = inspect.signature(source).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return source(**given)
    return source(**{name: given[name] for name in parameters if name in given})


def _recordable(result: Any) -> Any:
    """A result that cannot be stored must not cost the outcome its record."""
    try:
        if len(canonical(normal({"result": result}))) <= limits.CLAIM_BYTES:
            return result
    except InvalidInput as error:
        return {"unrecorded": error.message}
    return {"unrecorded": "The result is too large."}
