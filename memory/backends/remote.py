"""Offers the local backend's operations over HTTP, for both the server and its clients."""

import inspect
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, Generic, ParamSpec, TypeVar, cast

from pydantic import BaseModel, ValidationError, create_model

from cowitness.common.errors import Unavailable
from cowitness.memory.backends.local import LocalMemoryBackend
from cowitness.memory.backends.messages import Query

if TYPE_CHECKING:
    from cowitness.ledger.remote.backend import RemoteBackend

P = ParamSpec("P")
T = TypeVar("T")


class BackendRoute(Generic[P, T]):
    """Internal. A local backend's method as POST /v1/memory/`name`. Its parameters are the body."""

    declared: ClassVar[list["BackendRoute[..., Any]"]] = []

    def __init__(
        self, name: str, method: Callable[Concatenate[LocalMemoryBackend, str | None, P], T]
    ) -> None:
        self.name, self.method, self.answer = name, method, method.__annotations__["return"]
        _, _, *self._parameters = inspect.signature(method).parameters.values()
        self.declared.append(self)

    @cached_property
    def body(self) -> type[BaseModel]:
        if self._parameters[0].annotation is Query:
            return Query
        fields: dict[str, Any] = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in self._parameters
        }
        return create_model(f"{self.name.title()}Wanted", **fields)

    def serve(self, memory: Any, reader: str, body: BaseModel) -> T:
        """Runs it for a request, on a server's `SharedMemory`."""
        arguments = [body] if isinstance(body, Query) else vars(body).values()
        return cast(Callable[..., T], self.method)(memory._backend, reader, *arguments)  # noqa: SLF001

    def __get__(
        self, remote: "RemoteMemoryBackend", owner: type
    ) -> Callable[Concatenate[str | None, P], T]:
        return partial(self._call, remote.server)

    def _call(self, server: "RemoteBackend", reader: str | None, *arguments: Any) -> T:
        fields = dict(zip(self.body.model_fields, arguments, strict=False))
        body = arguments[0] if self.body is Query else self.body(**fields)
        answer = server.call(f"memory/{self.name}", {}, body.model_dump(), reader)
        try:
            return cast(T, self.answer and self.answer.model_validate_json(answer))
        except ValidationError:
            raise Unavailable(
                "bad-answer", "The server's answer is malformed.", "Check the URL, and any proxy."
            ) from None


class RemoteMemoryBackend:
    """Has a server's local backend do the work."""

    def __init__(self, server: "RemoteBackend") -> None:
        self.server = server

    search = BackendRoute("search", LocalMemoryBackend.search)
    tally = BackendRoute("tally", LocalMemoryBackend.tally)
    newest = BackendRoute("newest", LocalMemoryBackend.newest)
    check_quickly = BackendRoute("glance", LocalMemoryBackend.check_quickly)
    check_slice = BackendRoute("check", LocalMemoryBackend.check_slice)
    compare = BackendRoute("compare", LocalMemoryBackend.compare)
    link_rivals = BackendRoute("rivals", LocalMemoryBackend.link_rivals)
