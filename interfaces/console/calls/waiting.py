"""What waits for this person, how much waits for anyone, and how the gate has been doing."""

from collections.abc import Iterator
from functools import partial

from cowitness.common.text import fold
from cowitness.interfaces.console.arguments import gist
from cowitness.interfaces.console.calls.actions import ActionCalls
from cowitness.interfaces.console.calls.base import ANY_REASON, Json, filter_in, newest_from
from cowitness.interfaces.console.calls.events import inbox_row
from cowitness.interfaces.console.calls.memory import MemoryCalls
from cowitness.interfaces.console.calls.requests import RequestCalls, request_row
from cowitness.ledger import EventFilter, Ledger
from cowitness.memory import Conflict

COUNTED = 99
"""Counting stops past this, so that a refresh costs the same however much waits."""
LISTED = 10
"""How many of each kind the home screen lists."""


class WaitingCalls(RequestCalls, ActionCalls, MemoryCalls):
    def overview(self) -> Json:
        """The counts for everyone, and as `mine` the newest that wait for this person."""
        disputes, actions = self._ledger.count_waiting(COUNTED + 1, by=self._name)
        requests = [e for e in newest_from(self._open_requests({})) if e[1].state == "waiting"]
        rooms = self._memory.rooms(by=self._name)
        asked = (request_row(each) for shown, each in requests if self._is_asked(shown, each))
        return {
            "disputes": _count(disputes),
            "requests": _count(len(requests)),
            "actions": _count(actions),
            "conflicts": {"count": sum(room.open_conflicts for room in rooms), "more": False},
            "rooms": [room.to_json() for room in rooms],
            "mine": {
                "requests": _first(asked),
                "disputes": _first(self._my_disputes()),
                "actions": _first(self._my_actions()),
                "conflicts": _first(self._my_conflicts()),
            },
        }

    def activity(self, **filters: str) -> Json:
        return self._ledger.activity(where=filter_in(filters), by=self._name).to_json()

    def _my_disputes(self) -> Iterator[Json | None]:
        """Those on which the person may rule, and has not."""
        for shown in self._ledger.snapshots("halted", where=EventFilter(), by=self._name):
            void = partial(Ledger.resolve, event=shown.event, reason=ANY_REASON, void=True)
            if shown.refusal(partial(void, replace=True)):
                yield None
                continue
            for status in shown.ledger.disputes():
                ruled = (fold(each.by) for each in status.unfinished_rulings if each.current)
                yield None if fold(self._name) in ruled else inbox_row(status)

    def _my_actions(self) -> Iterator[Json | None]:
        for row in self._waiting_actions({}):
            named = ("event", "action", "authorisation", "by", "time", "state", "standing")
            may_sign = None in row["choices"].values()
            yield {name: row[name] for name in (*named, "superseded")} if may_sign else None

    def _my_conflicts(self) -> Iterator[Json | None]:
        found, _ = self._memory.newest("conflicts", None, 0, COUNTED + 1, by=self._name)
        barred = self._memory.refusals(found, by=self._name)
        for each in found:
            if isinstance(each, Conflict):
                row = {"id": each.id, "room": each.room, "time": each.time.isoformat()}
                texts = [gist(side.text) for side in each.memories]
                yield None if each.id in barred else row | {"texts": texts}


def _first(rows: Iterator[Json | None]) -> Json:
    """A row is None if it waits for someone else. `more` says that not all were looked at."""
    items: list[Json] = []
    for at, row in enumerate(rows):
        if at == COUNTED or (row and len(items) == LISTED):
            return {"items": items, "more": True}
        items += [row] if row else []
    return {"items": items, "more": False}


def _count(count: int) -> Json:
    return {"count": min(count, COUNTED), "more": count > COUNTED}
