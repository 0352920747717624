"""The witnesses that stand for a task's other runs. Each says whether it made the same call."""

import hmac
import json
from collections import defaultdict
from functools import partial

from records import Json

from cowitness.ledger.judging import Question, Witness


class Runs:
    """Every run's calls, by task."""

    def __init__(self, rows: list[Json]) -> None:
        self._names = sorted({str(row["run"]) for row in rows})
        self._calls = defaultdict(list)
        for row in rows:
            self._calls[str(row["task"]), str(row["run"])].append(row)

    def beside(self, row: Json, seats: int) -> list[Witness]:
        """A witness for each of the runs that follow this row's. A spare seat has made no call."""
        own = self._names.index(str(row["run"]))
        others = self._names[own + 1 :] + self._names[:own]
        calls = [self._calls[str(row["task"]), run] for run in others] + [[]] * seats
        return [partial(made_the_call, each, conversation_of(row)) for each in calls[:seats]]


def conversation_of(row: Json) -> str:
    return f"task {row['task']}, run {row['run']}"


def made_the_call(calls: list[Json], conversation: str, question: Question) -> Json:
    """It is told no amount, and looks among its own calls for one with the event's digest."""
    return {"same_call": any(event_of(call, conversation) == question.event for call in calls)}


def event_of(call: Json, conversation: str) -> str:
    """What "TOOL/{*:digest}" in rules.toml comes to, if the call is made in that conversation."""
    arguments = call["arguments"] | {"conversation": conversation}
    text = json.dumps(arguments, sort_keys=True, ensure_ascii=False)
    return f"{call['tool']}/{hmac.digest(b'', text.encode(errors='replace'), 'sha256').hex()[:32]}"
