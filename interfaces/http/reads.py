"""Routes that give results as `--json` prints them, for clients that take the server's word."""

import asyncio
import inspect
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Annotated, Any, Generic, TypeVar, cast, get_args, get_origin, get_type_hints

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, create_model

from cowitness.common.text import fold
from cowitness.consensus import ConsensusVerdict
from cowitness.interfaces.http.service import EventId, Position, Reader, Served, Wait
from cowitness.interfaces.parameters import (
    REQUIRED,
    Function,
    Offered,
    Parameter,
    description_of,
    parameters_of,
    read_labels,
    with_parameters,
)
from cowitness.ledger import Allowed, Ledger, Status

router = APIRouter(tags=["Read as JSON"])

PAGE = 100
Limit = Annotated[int, Query(ge=1, le=PAGE, description="The most events on a page.")]
PolicyName = Annotated[str, Query(max_length=1000)]
Version = Annotated[int | None, Query(ge=1, description="Default: the newest.")]
V = TypeVar("V")

_REST_SECONDS = 0.1  # between looks, so that a busy log does not keep every waiter reading


class Items(BaseModel, Generic[V]):
    """A whole list."""

    items: list[V]


class Page(Items[V], Generic[V]):
    """Part of a list. `next` is the following page's `start`, or null on the last."""

    next: int | None


class PolicyText(BaseModel):
    """`toml` is the policy as `cowitness policy add` reads it."""

    name: str
    version: int
    digest: str
    toml: str


def _field(parameter: Parameter) -> Any:
    if parameter.kind == "list":  # not null, which would turn a check off unnoticed
        return list[str], Field([], description=parameter.help)
    default = ... if parameter.default is REQUIRED else parameter.default
    return parameter.json_type, Field(default, description=parameter.help)


Wish: Any = create_model(
    "Wish",
    __doc__="An action as the gate would be asked for it. `max_age` is in seconds.",
    __config__={"extra": "forbid"},
    **{each.name: _field(each) for each in parameters_of(Ledger.check) if each.name != "wait"},
)


def _offer(parameter: Parameter) -> Offered:
    """A verb's parameter in a query string."""
    if parameter.kind == "labels":
        query = Query(description=f"{parameter.help} KEY=VALUE. Repeatable.")
        labels: Any = Annotated[list[str] | None, query]
        return Offered(parameter.singular, labels, None, partial(read_labels, code="bad-filter"))
    known = {"event": EventId, "start": Position}
    query = Query(description=parameter.help or None)
    annotation: Any = known.get(parameter.name, Annotated[parameter.json_type, query])
    return Offered(parameter.singular, annotation, parameter.default)


def _event_index(result: Any) -> int:
    """The entry that opened the event that a result is about. A page holds whole events."""
    return cast(int, getattr(result, "event_index", result.index))


def add_route(verb: Function, to: APIRouter = router, of: str = "ledger", **other: str) -> None:
    """Offers a verb as GET /NAME. One that yields is paged, and one that returns a list is not.

    `of` names the service's handle that has the verb. `other` gives another `path` or `name`.
    """
    result = get_type_hints(verb)["return"]
    shape, (item,) = get_origin(result), get_args(result) or (result,)

    def paged(service: Served, reader: Reader, limit: Limit = PAGE, **given: Any) -> Response:
        found = verb(getattr(service, of), **given, by=reader)
        return _page(((at, list(each)) for at, each in groupby(found, _event_index)), limit)

    def whole(service: Served, reader: Reader, **given: Any) -> Response:
        found = verb(getattr(service, of), **given, by=reader)
        return plain({"items": [each.to_json() for each in found]} if shape else found.to_json())

    to.add_api_route(
        other.get("path", f"/{verb.__name__}"),
        with_parameters(paged if shape is Iterator else whole, parameters_of(verb), _offer),
        name=other.get("name", verb.__name__),
        description=description_of(verb),
        response_model=(Page if shape is Iterator else Items)[item] if shape else item,
    )


for _, _verb in inspect.getmembers(Ledger, lambda member: hasattr(member, "over_http")):
    add_route(_verb)


def takes(verb: Function, *names: str) -> Callable[[Function], Function]:
    """Gives a route of its own making these parameters of a verb, as `**given`."""
    return lambda route: with_parameters(route, parameters_of(verb, names), _offer)


@router.get("/status", response_model=Status)
async def status(service: Served, reader: Reader, event: EventId, wait: Wait = 0) -> Response:
    """An event as it stands; with `wait`, once it is no longer PENDING or the time is up."""
    end = time.monotonic() + wait
    while True:
        size = await asyncio.to_thread(service.head.size) if wait else 0
        found = await asyncio.to_thread(service.ledger.status, event, by=reader)
        left = end - time.monotonic()
        if found.verdict is not ConsensusVerdict.PENDING or left <= 0 or service.head.closing:
            return plain(found.to_json())
        await asyncio.gather(service.head.wait(size, left), asyncio.sleep(min(left, _REST_SECONDS)))


@router.post("/check", response_model=Allowed)
def check_action(service: Served, reader: Reader, wish: Wish) -> Response:
    """What the gate would answer you: the claim to act on, or its refusal. It writes nothing."""
    given = {name: value for name, value in wish if value is not None}
    return plain(service.ledger.check(**given, by=reader).to_json())


@router.get("/policy")
def policy(
    service: Served, reader: Reader, policy: PolicyName, version: Version = None
) -> PolicyText:
    """One version of a policy. Versions are numbered from 1, without gaps."""
    versions = service.ledger.policy_versions(policy, by=reader)
    number = version or len(versions)
    terms = service.ledger.policy(policy, version=number, by=reader)
    return PolicyText(name=terms.name, version=number, digest=terms.digest, toml=terms.to_toml())


@router.get("/form")
def form(
    service: Served, reader: Reader, policy: PolicyName, version: Version = None
) -> dict[str, Any]:
    """A policy's form, as a JSON Schema for a claim. A witness of its panel gets its own fields."""
    found = service.ledger.policy(policy, version=version, by=reader)
    is_witness = fold(reader) in map(fold, found.panel or ())
    return found.form.for_witness(reader if is_witness else None).schema()


def plain(value: Any) -> Response:
    return JSONResponse(value)  # not orjson, which refuses a claim's 1e20


def _page(by_event: Iterable[tuple[int, Sequence[Any]]], limit: int) -> Response:
    page = list(islice(by_event, limit + 1))
    items = [view.to_json() for _, views in page[:limit] for view in views]
    return plain({"items": items, "next": page[limit][0] if len(page) > limit else None})
