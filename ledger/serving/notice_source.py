"""What a notice is made from: an entry, and what one audience may now read about it."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

from cowitness.consensus.events.state import EventState
from cowitness.consensus.records.actions import RESOURCE
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.backend import Backend
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.results.actions import requests_of
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import ApprovalRequest
from cowitness.ledger.serving.notices import Audience

CONTENT_CHARACTERS = 16_000
"""Beyond this a message goes without its content, lest a receiver refuse it for ever."""

Data = dict[str, Any]


class NoticeSource:
    """An entry, and its subjects as they stand now for one audience."""

    def __init__(self, entry: Entry[Any], backend: Backend, audience: Audience) -> None:
        self.entry, self.audience, self._backend = entry, audience, backend
        self.reading = backend.read(entry.record.subjects(), audience.reader)
        self.states = [self.reading.states[subject] for subject in entry.record.subjects()]

    @property
    def event(self) -> EventState:
        return cast(EventState, self.states[0])

    @property
    def loaded(self) -> LoadedEvent:
        return self.reading.event(self.event, self.audience.reader)

    @property
    def is_closed(self) -> bool:
        """Whether the event is erased or void, so that it waits for no one."""
        return self.event.erased or self.event.is_void(self.reading.registry, self.reading.size)

    @cached_property
    def request(self) -> ApprovalRequest | None:
        """How the entry, which is a request, stands now. None once it has ended."""
        loaded, action = self.loaded, self.entry.record.action
        if resource := self.event.resource(action, loaded.registry, loaded.size):
            uses = self._backend.read([RESOURCE + resource], self.audience.reader)
            loaded = replace(loaded, resources=uses.states)
        requests = requests_of(loaded, self.contents)
        return next((each for each in requests if each.request == self.entry.id), None)

    @cached_property
    def contents(self) -> Contents:
        return fetch_contents(self._backend, self.states, self.audience.reader)

    def content(self, read: Callable[[], Data]) -> Data:
        """The notice's `content` member, which is left out unless the audience asked for it."""
        if not self.audience.content:
            return {}
        content = read()
        return {"content": content if len(json.dumps(content)) <= CONTENT_CHARACTERS else None}
