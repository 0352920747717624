"""The gate around a block or a function: it authorises, runs the code, and records the outcome."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncContextDecorator, ContextDecorator, suppress
from contextvars import ContextVar, Token
from types import AsyncGeneratorType, GeneratorType
from typing import Any, ParamSpec, TypeVar, cast

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, Unavailable
from cowitness.common.text import printable, quoted
from cowitness.consensus.format import limits
from cowitness.ledger.gate.permits import GateCall, Permit
from cowitness.ledger.results.views import Receipt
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

    def __init__(self, begin: Callable[[], GateCall], finish: Callable[..., Receipt]) -> None:
        self._begin, self._finish = begin, finish
        self._held: dict[str, tuple[Permit, Token[Permit]]] = {}  # threads may share a gate

    def __enter__(self) -> Permit:
        return self._hold(self._begin().wait().authorise())

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._record(self._let_go(), error)

    async def __aenter__(self) -> Permit:
        call = self._begin()
        # Short waits, so that a cancelled task leaves no thread behind to authorise later.
        while await asyncio.to_thread(call.wait_a_little):
            pass
        authorising = asyncio.ensure_future(asyncio.to_thread(call.authorise))
        try:
            return self._hold(await asyncio.shield(authorising))
        except asyncio.CancelledError as cancelled:
            with suppress(CowitnessError):  # a request under way cannot be called back
                permit = await authorising
                permit.result = {"error": "It was cancelled before it started."}
                await asyncio.shield(asyncio.to_thread(self._record, permit, cancelled))
            raise

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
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
            self._finish(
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


def behind_gate(
    function: Callable[P, T], gate_for: Callable[[dict[str, Any]], Gate]
) -> Callable[P, T]:
    """Runs a plain or async function inside the gate that is made from each call's arguments."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InvalidInput("bad-record", "A generator would run after its gate has closed.")
    signature = inspect.signature(function)

    def gate(*args: Any, **kwargs: Any) -> Gate:
        call = signature.bind(*args, **kwargs)
        call.apply_defaults()
        return gate_for(call.arguments)

    @functools.wraps(function)
    def plain(*args: P.args, **kwargs: P.kwargs) -> T:
        with gate(*args, **kwargs):
            return _finished(function(*args, **kwargs))

    @functools.wraps(function)
    async def awaited(*args: P.args, **kwargs: P.kwargs) -> Any:
        async with gate(*args, **kwargs):
            return _finished(await cast(Any, function(*args, **kwargs)))

    return cast(Callable[P, T], awaited) if inspect.iscoroutinefunction(function) else plain


def _finished(value: T) -> T:
    """Refuses a coroutine, a task or a generator, whose work would be done outside the gate."""
    if isinstance(value, _UNFINISHED):
        getattr(value, "close", lambda: None)()
        raise InvalidInput(
            "bad-record",
            "The function returned work that would run after its gate has closed.",
            hint="Put `gated` directly on the function that does the work.",
        )
    return value


def value_for(source: Any, given: dict[str, Any]) -> Any:
    """`source` itself or, if it is a function, its result for those arguments that it names."""
    if not callable(source):
        return source
    parameters = inspect.signature(source).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return source(**given)
    return source(**{name: given[name] for name in parameters if name in given})


def _recordable(result: Any) -> Any:
    """The result or, so that the outcome is still recorded, a note of why it cannot be stored."""
    try:
        if len(canonical(normal({"result": result}))) <= limits.CLAIM_BYTES:
            return result
    except InvalidInput as error:
        return {"unrecorded": error.message}
    return {"unrecorded": "The result is too large."}
