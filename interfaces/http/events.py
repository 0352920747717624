"""Routes that give verdicts as `--json` prints them, for clients that take the server's word."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from cowitness.consensus.records.actions import Scope
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.interfaces.http.service import EventId, Position, Reader, Served, Wait
from cowitness.ledger.results.search import EventFilter, labels_in
from cowitness.ledger.results.views import (
    Action,
    Allowed,
    ApprovalRequest,
    LogEntry,
    Status,
    Terms,
    View,
    WitnessRecord,
)
from cowitness.ledger.session import PAGE
from cowitness.ledger.verbs.actions import actions_by_event
from cowitness.ledger.verbs.approvals import requests_by_event
from cowitness.ledger.verbs.base import session_of

router = APIRouter(tags=["Read as JSON"])

Limit = Annotated[int, Query(ge=1, le=PAGE, description="The most events on a page.")]
Short = Annotated[bool, Query(description="Abridge testimony of 16 KiB or more.")]
Time = Annotated[str | None, Query(description="ISO 8601, in UTC without an offset; or 24h (ago).")]

_REST_SECONDS = 0.1  # between looks, so that a busy log does not keep every waiter reading


class Statuses(BaseModel):
    """`next` is the following page's `start`, or null on the last."""

    items: list[Status]
    next: int | None


class Awaiting(BaseModel):
    items: list[Terms]
    next: int | None


class Actions(BaseModel):
    items: list[Action]
    next: int | None


class Requests(BaseModel):
    items: list[ApprovalRequest]
    next: int | None


class Witnesses(BaseModel):
    items: list[WitnessRecord]


class Wish(BaseModel, extra="forbid"):
    """An action as the gate would be asked for it. `max_age` is in seconds."""

    event: str
    action: str
    policy: str
    arguments: Any = None
    expect: dict[str, Any] | None = None
    when: list[str] = []
    any_claim: bool = False
    max_age: float | None = None
    allow_single: bool = False
    idempotent: bool = False
    scope: Scope = "shared"
    memories: list[str] = []


class History(BaseModel):
    items: list[LogEntry]


async def _where(
    prefix: Annotated[str | None, Query(description="The start of the event's id.")] = None,
    since: Time = None,
    until: Time = None,
    witness: Annotated[str | None, Query(description="A witness or oracle of it.")] = None,
    policy: str | None = None,
    label: Annotated[list[str] | None, Query(description="KEY=VALUE. Repeatable.")] = None,
) -> EventFilter:
    labels = labels_in(label or ())
    return EventFilter(
        prefix=prefix, since=since, until=until, witness=witness, policy=policy, labels=labels
    )


Where = Annotated[EventFilter, Depends(_where)]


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


@router.get("/history", response_model=History)
def history(service: Served, reader: Reader, event: EventId) -> Response:
    """An event's entries in order, each with its content."""
    return plain({"items": [each.to_json() for each in service.ledger.history(event, by=reader)]})


@router.get("/events", response_model=Statuses)
def events(
    service: Served,
    reader: Reader,
    where: Where,
    verdict: ConsensusVerdict | None = None,
    failed: Annotated[
        bool, Query(description="Only where a witness or oracle has failed.")
    ] = False,
    newest_first: bool = False,
    short: Short = False,
    start: Position = 0,
    limit: Limit = PAGE,
) -> Response:
    """The events that you may see, in the order of opening."""
    found = service.ledger.events(
        where=replace(where, verdict=verdict),
        newest_first=newest_first,
        short=short,
        failed=failed,
        start=start,
        by=reader,
    )
    return _page(((each.index, [each]) for each in found), limit)


@router.get("/awaiting", response_model=Awaiting)
def awaiting(
    service: Served,
    reader: Reader,
    undecided: bool = False,
    start: Position = 0,
    limit: Limit = PAGE,
) -> Response:
    """The terms of the events on which you have yet to speak; or only those that need your word."""
    found = service.ledger.awaiting(undecided=undecided, start=start, by=reader)
    return _page(((each.index, [each]) for each in found), limit)


@router.get("/disputes", response_model=Statuses)
def disputes(
    service: Served,
    reader: Reader,
    where: Where,
    newest_first: bool = False,
    short: Short = False,
    start: Position = 0,
    limit: Limit = PAGE,
) -> Response:
    """The events that wait for a person, halted or `held_up`, oldest first."""
    found = service.ledger.disputes(
        where=where, newest_first=newest_first, short=short, start=start, by=reader
    )
    return _page(((each.index, [each]) for each in found), limit)


@router.get("/actions", response_model=Actions)
def actions(
    service: Served,
    reader: Reader,
    where: Where,
    in_doubt: bool = False,
    superseded: bool = False,
    newest_first: bool = False,
    start: Position = 0,
    limit: Limit = PAGE,
) -> Response:
    """Every action; or those that wait for a person; or those whose verdict was superseded.

    `since` and `until` go by each action's own time.
    """
    session = session_of(service.ledger)
    found = actions_by_event(session, in_doubt, superseded, reader, start, where, newest_first)
    return _page(found, limit)


@router.get("/witnesses", response_model=Witnesses)
def witnesses(service: Served, reader: Reader, where: Where) -> Response:
    """Each witness's record in the events that you may see."""
    records = service.ledger.witnesses(where=where, by=reader)
    return plain({"items": [each.to_json() for each in records]})


@router.get("/approvals", response_model=Requests)
def approvals(
    service: Served,
    reader: Reader,
    stranded: bool = False,
    start: Position = 0,
    limit: Limit = PAGE,
) -> Response:
    """The requests that wait for people's approval; or those that can no longer run."""
    session = session_of(service.ledger)
    return _page(requests_by_event(session, reader, start, stranded=stranded), limit)


@router.post("/check", response_model=Allowed)
def check_action(service: Served, reader: Reader, wish: Wish) -> Response:
    """What the gate would answer you: the claim to act on, or its refusal. It writes nothing."""
    return plain(service.ledger.check(**vars(wish), by=reader).to_json())


def plain(value: Any) -> Response:
    return JSONResponse(value)  # not orjson, which refuses a claim's 1e20


def _page(by_event: Iterable[tuple[int, Sequence[View]]], limit: int) -> Response:
    page = list(islice(by_event, limit + 1))
    items = [view.to_json() for _, views in page[:limit] for view in views]
    return plain({"items": items, "next": page[limit][0] if len(page) > limit else None})
