"""What the groups of calls share: the ledger, the person, and paging through lists of events."""

from collections.abc import Callable, Mapping
from typing import Any

from cowitness.interfaces.parameters import read_labels
from cowitness.ledger import InvalidInput, Ledger
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.verbs.base import session_of

Json = dict[str, Any]

PAGE = 50
_FILTERS = ("prefix", "since", "until", "witness", "policy", "verdict")


class Calls:
    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name, self._session = ledger, name, session_of(ledger)

    def _page(
        self,
        list_name: str,
        search: Search,
        start: str,
        rows_of: Callable[[LoadedEvent, Contents], list[Json]],
        *,
        short: bool = True,
    ) -> Json:
        """The rows of the events from `start` on, and the `next` page's start."""
        items: list[Json] = []
        events = self._session.events(list_name, self._name, position(start), search, short=short)
        for loaded, contents in events:
            rows = rows_of(loaded, contents)
            if rows and len(items) >= PAGE:
                return {"items": items, "next": loaded.state.manifest.index}
            items += rows
        return {"items": items, "next": None}


def filter_in(typed: Mapping[str, str]) -> EventFilter:
    """From the filter form, in which commas part the labels."""
    given: Json = {name: text for name in _FILTERS if (text := typed.get(name, "").strip())}
    pairs = [pair for pair in typed.get("labels", "").split(",") if pair.strip()]
    return EventFilter(labels=read_labels(pairs, "bad-filter"), **given)


def position(start: str) -> int:
    if not (start.isdecimal() and len(start) < 19):
        raise InvalidInput("bad-request", "`start` is a page's `next`.")
    return int(start)
