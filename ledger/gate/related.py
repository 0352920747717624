"""Finds the events, other than its own, that may be about the same thing as a tool call."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from cowitness.common.errors import ActionRefused
from cowitness.consensus.events.state import EVENTS, REQUESTED
from cowitness.consensus.records.events import EVENT
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.status import status_of
from cowitness.ledger.session import Session


class DeniedCall(NamedTuple):
    """A call that a person denied, on an event whose one witness is the caller."""

    event: str
    claim: dict[str, Any] | None
    arguments: Any
    refusal: ActionRefused


def ids_resembling(session: Session, event: str) -> list[str]:
    """The ids that may be other spellings of this one. The caller compares them more closely."""
    pages = session.pages(EVENTS, None, search=Search(resembling=event))
    return [subject.removeprefix(EVENT) for page in pages for subject in page.states]


def denied_calls(session: Session, prefix: str) -> Iterator[DeniedCall]:
    """The caller's own, on events whose id has that prefix."""
    search = Search(EventFilter(prefix=prefix), denied=True)
    for page in session.event_pages(REQUESTED, None, search=search):
        for loaded in page:
            state, caller = loaded.state, session.name(loaded.registry, None)
            contents = session.contents(loaded)
            refusals = denials_on(loaded, contents, caller)
            if refusals and state.manifest.record.witnesses == (caller,):
                claim = status_of(loaded, contents).witnesses[0].claim
                for request in state.approvals.requests.values():
                    arguments = contents.document(state, request.entry).get("arguments")
                    yield DeniedCall(state.event, claim, arguments, refusals[0])


def denials_on(loaded: LoadedEvent, contents: Contents, caller: str) -> list[ActionRefused]:
    """Of any action, since the rule may have named another when the person answered."""
    actions = sorted({each.record.action for each in loaded.state.approvals.answers})
    return [
        denial
        for each in map(loaded.permissions(contents), actions)
        for denial in each.denial_refusals(None, each.rule.all_grants[0], caller)
    ]
