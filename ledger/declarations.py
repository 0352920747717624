"""Declares a verb once, for both a blocking handle and an asyncio one.

A verb is an ordinary typed method under `@verb`. Its signature gives its parameters and its result,
and its docstring their help, from which the command line, HTTP and MCP derive their own forms.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
from itertools import islice
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, get_origin, overload

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
Item = TypeVar("Item")

callers_loop: ContextVar[asyncio.AbstractEventLoop] = ContextVar("callers_loop")
"""Within an awaited verb, the event loop that awaits it. A user's async functions run there."""

_ITEMS_AT_A_TIME = 100


class Threaded(Generic[S]):
    """An asyncio handle: it runs the verbs of a blocking handle on threads."""

    def __init__(self, blocking: S, threads: ThreadPoolExecutor) -> None:
        self._blocking, self._threads = blocking, threads

    async def _run(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        loop, context = asyncio.get_running_loop(), Context()
        context.run(callers_loop.set, loop)
        call = functools.partial(work, *args, **kwargs)
        return await loop.run_in_executor(self._threads, context.run, call)


class verb(Generic[S, P, T]):  # lower case, as `property` is
    """A method that blocks on `Ledger`, and is awaited on `AsyncLedger`. Likewise for memory.

    One that returns an `Iterator` is read with `async for`.
    """

    def __init__(self, method: Callable[Concatenate[S, P], T]) -> None:
        result: object = get_origin(method.__annotations__["return"])
        self._method = method
        self._async = _iterated(method) if result is Iterator else awaited(method)
        self.__doc__ = method.__doc__

    @overload
    def __get__(self, handle: None, owner: type) -> Callable[Concatenate[S, P], T]: ...

    @overload
    def __get__(
        self: "verb[S, P, Iterator[Item]]", handle: Threaded[Any], owner: type
    ) -> Callable[P, AsyncIterator[Item]]: ...

    @overload
    def __get__(
        self, handle: Threaded[Any], owner: type
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...

    @overload
    def __get__(self, handle: S, owner: type) -> Callable[P, T]: ...

    def __get__(self, handle: object, owner: type) -> Callable[..., Any]:
        function = self._async if issubclass(owner, Threaded) else self._method
        return function if handle is None else MethodType(function, handle)


def over_http(method: Callable[P, T]) -> Callable[P, T]:
    """Has a server offer a verb that only reads as GET /v1/NAME. Write it below `@verb`."""
    vars(method)["over_http"] = True
    return method


def awaited(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[Threaded[S], P], Coroutine[Any, Any, T]]:
    """The asyncio form of a blocking method, with the same signature and docstring."""

    async def call(self: Threaded[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(method, self._blocking, *args, **kwargs)

    functools.update_wrapper(call, method)
    return call


def unchanged(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[Threaded[S], P], T]:
    """Lends an asyncio handle a method that never blocks, and so is not awaited."""

    def call(self: Threaded[S], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self._blocking, *args, **kwargs)

    functools.update_wrapper(call, method)
    return call


def _iterated(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    async def call(self: Threaded[Any], /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        items = await self._run(method, self._blocking, *args, **kwargs)
        while page := await self._run(lambda: list(islice(items, _ITEMS_AT_A_TIME))):
            for item in page:
                yield item

    return call


def check_keywords(given: Mapping[str, Any], typed_dict: type) -> None:
    """Python does not check `**options: Unpack[…]`, and a misspelt one must not be ignored."""
    if unknown := given.keys() - typed_dict.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def parts_of(threaded: Threaded[S]) -> tuple[S, ThreadPoolExecutor]:
    """The blocking handle and its threads, for another handle to share."""
    return threaded._blocking, threaded._threads  # noqa: SLF001
