"""What waits for this person, how much waits for anyone, and how the gate has been doing."""

from collections.abc import Iterator, Sized
from functools import partial
from itertools import islice, starmap

from cowitness.common.text import fold
from cowitness.interfaces.console.arguments import gist
from cowitness.interfaces.console.calls.actions import ActionCalls, action_row
from cowitness.interfaces.console.calls.base import Json, filter_in, newest_from
from cowitness.interfaces.console.calls.events import inbox_row, voiding
from cowitness.interfaces.console.calls.memory import MemoryCalls
from cowitness.interfaces.console.calls.requests import RequestCalls, request_row
from cowitness.ledger import Action, ApprovalRequest, EventFilter, Ledger, Snapshot
from cowitness.memory import Conflict

COUNTED = 99
"""Counting stops past this, so that a refresh costs the same however much waits."""
LISTED = 10
"""How many of each kind the home screen lists."""


class WaitingCalls(RequestCalls, ActionCalls, MemoryCalls):
    def overview(self) -> Json:
        """The counts for everyone, and as `mine` the newest that wait for this person."""
        snapshots = partial(self._ledger.snapshots, where=EventFilter(), by=self._name)
        halted = (each for each in snapshots("halted") if not (each.erased or each.is_void))
        waiting = (
            (shown, each)
            for shown in snapshots("undenied")
            for each in shown.requests()
            if each.state == "waiting"
        )
        disputes, actions = list(islice(halted, COUNTED + 1)), self._waiting_actions({})
        requests = newest_from(islice(waiting, COUNTED + 1))
        rooms = self._memory.rooms(by=self._name)
        return {
            "disputes": _count(disputes),
            "requests": _count(requests),
            "actions": _count(actions),
            "conflicts": {"count": sum(room.open_conflicts for room in rooms), "more": False},
            "rooms": [room.to_json() for room in rooms],
            "mine": {
                "requests": _first(starmap(self._my_request, requests)),
                "disputes": _first(map(self._my_dispute, disputes)),
                "actions": _first(starmap(_my_action, actions)),
                "conflicts": _first(self._my_conflicts()),
            },
        }

    def activity(self, **filters: str) -> Json:
        return self._ledger.activity(where=filter_in(filters), by=self._name).to_json()

    def _my_request(self, shown: Snapshot[Ledger], request: ApprovalRequest) -> Json | None:
        return request_row(request) if self._is_asked(shown, request) else None

    def _my_dispute(self, shown: Snapshot[Ledger]) -> Json | None:
        """Its row, if the person may rule on it and has not."""
        if shown.refusal(voiding(shown.event)):
            return None
        status = shown.ledger.status(shown.event)
        ruled = (fold(each.by) for each in status.unfinished_rulings if each.current)
        return None if fold(self._name) in ruled else inbox_row(status)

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


def _my_action(shown: Snapshot[Ledger], attempt: Action) -> Json | None:
    row = action_row(shown, attempt)
    named = ("event", "action", "authorisation", "by", "time", "state", "standing", "superseded")
    return {name: row[name] for name in named} if None in row["choices"].values() else None


def _count(found: Sized) -> Json:
    return {"count": min(len(found), COUNTED), "more": len(found) > COUNTED}
