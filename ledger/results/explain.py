"""An event's story: one step for each entry, told as things stood then."""

from dataclasses import dataclass
from datetime import datetime

from cowitness.consensus.events.state import EventState
from cowitness.consensus.events.story import Details, Story
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.verdict.decision import Decision
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import View, moment


@dataclass(frozen=True, kw_only=True)
class Step(View):
    """One entry in a plain sentence.

    A last step of the `kind` "overdue" tells of a deadline or time-out that has passed and has no
    entry yet. It alone has no `index`.

    `details` has those of these that apply and are not erased: `claim`, `evidence`, `claims` (a
    brief's, by label), `question`, `labels`, `reason`, `arguments`, `when`, `result`, and `lost`,
    which lists the claims that lost at this step, each with `by`, `index`, `claim` and `why`.
    """

    index: int | None
    time: datetime
    kind: str
    by: str
    sentence: str
    details: Details


def steps_of(loaded: LoadedEvent, contents: Contents) -> list[Step]:
    loaded.require_whole()
    decision = loaded.confirmed_decision(contents)
    then = EventState(loaded.state.subject)
    steps = [_step(then, entry, loaded, contents) for entry in loaded.state.entries.values()]
    if (due := loaded.overdue_since()) is not None:
        steps.append(_overdue(due, decision))
    return steps


def _overdue(due: int, decision: Decision) -> Step:
    what = "The deadline" if decision.inputs.deadline_passed else "The verifier's time"
    why = decision.grounds()
    return Step(
        index=None,
        time=moment(due),
        kind="overdue",
        by=LEDGER,
        sentence=f"{what} has passed, though no entry says so yet. {decision.verdict}: {why}.",
        details={},
    )


def _step(then: EventState, entry: Entry[Record], loaded: LoadedEvent, contents: Contents) -> Step:
    """Adds the entry to the event as it was `then`, and has the rules of its kind explain it."""
    then.add(entry, loaded.registry)
    details = dict(contents.document(loaded.state, entry))
    details.pop("spelled", None)
    story = Story(then, loaded.state, loaded.registry, loaded.size, contents.document, details)
    sentence = then.rules_of(entry, loaded.registry).explain(story)
    return Step(
        index=entry.index,
        time=moment(entry.time),
        kind=entry.record.kind,
        by=entry.record.by,
        sentence=sentence,
        details={name: value for name, value in details.items() if value not in (None, [])},
    )
