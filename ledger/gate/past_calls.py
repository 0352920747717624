"""Finds the calls that were made on an event, and what the log says became of each."""

from dataclasses import dataclass
from typing import Any

from cowitness.common.text import fold
from cowitness.consensus.events.kinds.attempts import CAUSES
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.digests import digest_of
from cowitness.consensus.records.actions import (
    Approval,
    CallTerms,
    Intent,
    Refusal,
    Request,
    ShadowCall,
)
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.content import call_of
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import Resolution
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.views import CallAnswer

_FOR_A_PERSON = ("needs-approval", "halted", "oracle-failed", "single-witness", "not-superseded")
_UNDECIDED = ("pending", "stale", "policy-changed")
_UNTIL_MORE_IS_SAID = ("halted", "oracle-failed", "single-witness")
"""A replay judges these by later testimony, so it must do that for both policies."""
_WHATEVER_THE_POLICY = (
    *("unsound-memory", "maybe-ran", "blind", "wrong-policy", "too-many", "ran-in-shadow"),
    *("other-spelling", "event-exists", "void"),  # which only a shadow call has on record
)


@dataclass(eq=False)
class PastCall:
    """One run of an action, or all the tries of a call that never ran. `entry` is the last."""

    entry: Entry[Record]
    actor: str
    action: str
    asked: dict[str, Any]
    """Its arguments and terms. Empty if they are not on record."""
    ran: bool = False
    cause: str | None = None
    ended: Entry[Record] | None = None
    recorded: CallAnswer | None = None
    """What the policy made of it, if the log shows that."""

    def __post_init__(self) -> None:
        self.arguments, self.terms = (
            self.asked.get("arguments"),
            CallTerms(**self.asked.get("terms", {})),
        )
        self.digest = digest_of("call", self.asked)
        self.is_shadow = holds(self.entry, ShadowCall)

    def document(self) -> dict[str, Any]:
        """As an authorisation would have it."""
        when = [each.model_dump(exclude_defaults=True) for each in self.terms.when]
        return {"arguments": self.arguments} | ({"when": when} if when else {})

    def beyond_policy(self) -> CallAnswer | None:
        """Its refusal, if no policy could have changed that."""
        return answer_to(self.cause) if self.cause and self.cause in _WHATEVER_THE_POLICY else None

    def takes_effect(self, answer: CallAnswer) -> bool:
        """Whether it would have run. Its caller may have given up, and a person have said no."""
        if answer.answer == "run":
            return self.ran or self.cause not in _UNDECIDED
        return self.ran and answer.answer == "ask"


def answer_to(code: str, why: str | None = None) -> CallAnswer:
    """What a refusal with that code comes to."""
    why = why or f"{CAUSES.get(code, 'the gate refused it').capitalize()}."
    return CallAnswer(answer="ask" if code in _FOR_A_PERSON else "refuse", code=code, why=why)


def unknown(why: str) -> CallAnswer:
    return CallAnswer(answer="unknown", why=why)


def calls_on(state: EventState, contents: Contents) -> list[PastCall]:
    """In the log's order. Tries that ask the same are one call, with any run that they led to."""
    runs, people_spoke = [], False
    tries: dict[tuple[str, ...], PastCall] = {}
    for entry in state.entries.values():
        record = entry.record
        is_denial = isinstance(record, Approval) and record.answer == "denied"
        people_spoke |= is_denial or isinstance(record, Resolution)
        if not isinstance(record, Intent | Refusal | ShadowCall):
            continue
        asked = contents.document(state, entry)
        if isinstance(record, Intent) and not (state.erased or state.withheld):
            asked = call_of(record, asked)
        actor = record.actor if isinstance(record, Refusal) else record.by
        call = PastCall(entry, actor, record.action, asked)
        _note_fate(call, state)
        if people_spoke:  # which changed what the gate said
            call.recorded = None
        key = actor, fold(call.action), call.digest
        if call.ran:
            runs.append(call)
        if call.ran or key not in tries or not tries[key].ran:
            tries[key] = call
    never_ran = [each for each in tries.values() if not each.ran]
    return sorted(runs + never_ran, key=lambda each: each.entry.index)


def _note_fate(call: PastCall, state: EventState) -> None:
    entry = call.entry
    call.cause = "needs-approval" if holds(entry, Request) else vars(entry.record).get("cause")
    if attempt := state.attempts.get(entry.id):
        call.ran, call.ended = True, attempt.outcome or attempt.closure
        approved = answer_to("needs-approval", "It ran once people had approved it.")
        call.recorded = approved if attempt.approvals else CallAnswer(answer="run")
    elif run := state.shadow_runs.get(entry.id):
        call.ran, call.ended = True, run.outcome
    elif call.cause and call.cause not in (*_UNDECIDED, *_UNTIL_MORE_IS_SAID):
        call.recorded = answer_to(call.cause)
