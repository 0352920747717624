"""The verbs that keep events from erasure, erase many at once, and find what mentions someone."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.garbage import rare_collections
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.retention import RetentionState, last_word
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.format import limits
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.events import Erasure
from cowitness.consensus.records.retention import RETENTION, Retention, RetentionLift
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.retention import Erased, Mention, RetentionRule
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.views import Receipt, moment
from cowitness.ledger.session import PAGE, event_in, subject_of
from cowitness.ledger.verbs.base import Verbs
from cowitness.ledger.verbs.finding import mentions, registry_document

_ERASURES_PER_COMMIT = 10_000  # each commit rewrites a SQLite file


class Retaining(Verbs):
    @verb
    def retain(
        self,
        *,
        reason: str,
        min_age: Duration | None = None,
        event: str | None = None,
        labels: Mapping[str, str] | None = None,
        by: str | None = None,
    ) -> Receipt:
        """Keeps one `event`, those with all these `labels`, or else every event from erasure.

        It keeps them until `min_age` after the last statement on each or, without that, as a legal
        hold until it is lifted. Returns the receipt. Raises `reason-required`.
        """
        registry, (fields, blobs) = self._session.registry(by), drafting.explanation(reason)
        age = None if min_age is None else _microseconds(min_age, "A minimum age")
        if event is not None:  # a misspelt id must not pass for a hold
            event = self._session.event(event, by).state.event
        terms = {"event": event, "labels": labels or {}, "min_age": age, **fields}
        return self._session.send(self._session.draft(Retention, registry, by, blobs, **terms))

    @verb
    def retentions(self, *, by: str | None = None) -> list[RetentionRule]:
        """Returns the minimum ages and legal holds that stand, to an admin or an auditor."""
        return [
            RetentionRule(
                index=each.index,
                time=moment(each.time),
                by=each.record.by,
                event=each.record.event,
                labels=dict(each.record.labels),
                min_age=each.record.min_age and each.record.min_age / 10**6,
                reason=registry_document(self._session, each, by).get("reason", ""),
            )
            for each in self._retention(by).standing.values()
        ]

    @verb
    def lift_retention(self, index: int, *, reason: str, by: str | None = None) -> Receipt:
        """Ends the minimum age or legal hold of entry `index`, and returns the receipt.

        Raises `unknown-retention` or `reason-required`.
        """
        registry, (fields, blobs) = self._session.registry(by), drafting.explanation(reason)
        for entry in self._retention(by).standing.values():
            if entry.index == index:
                lift = self._session.draft(
                    RetentionLift, registry, by, blobs, retention=entry.id, **fields
                )
                return self._session.send(lift)
        raise NotFound(
            "unknown-retention",
            f"Entry {quoted(index)} is no minimum age or legal hold that stands.",
            hint="See: cowitness retention list",
        )

    @verb
    def erase_older(
        self,
        than: Duration,
        *,
        reason: str,
        where: EventFilter | None = None,
        dry_run: bool = False,
        confirm: Callable[[Erased], bool] | None = None,
        by: str | None = None,
    ) -> Erased:
        """Erases the events that `where` selects, and on which no one has signed for that long.

        It keeps those that a retention covers, or with an action that runs or needs a person. It
        goes on only if `confirm`, which is shown the dry run, agrees. Then it checks each event
        again, and keeps as "changed" one that has a new statement or is no longer selected. It
        takes an admin who is also an auditor. Returns what was erased and kept. Raises as `erase`
        does.
        """
        session, search = self._session, Search.of(where, newest_first=False)
        age = _microseconds(than, "An age")
        registry, (fields, blobs) = session.registry(by), drafting.explanation(reason)
        for role in ("admin", "auditor"):
            registry.require(session.name(registry, by), role)
        with rare_collections():
            retention, chosen, kept = self._retention(by), {}, {}
            for loaded in chain.from_iterable(session.event_pages(EVENTS, by, 0, search)):
                state = loaded.state
                if state.erased or (loaded.time or 0) - last_word(state) < age:
                    continue
                if why := _why_kept(loaded, retention):
                    kept[state.event] = why
                else:
                    chosen[state.event] = _statements(state)
            plan = Erased(dry_run=True, erased=list(chosen), kept=kept)
            if dry_run or (chosen and confirm and not confirm(plan)):
                return plan
            erased: list[str] = []
            kept = dict(kept)
            for start in range(0, len(chosen), _ERASURES_PER_COMMIT):
                some = plan.erased[start : start + _ERASURES_PER_COMMIT]
                some, spared = self._recheck({event: chosen[event] for event in some}, search, by)
                kept |= spared
                if some:
                    session.backend.submit(
                        [
                            session.draft(Erasure, registry, by, blobs, event=e, **fields)
                            for e in some
                        ]
                    )
                    erased += some
        return Erased(dry_run=False, erased=erased, kept=kept)

    @verb
    def find(self, text: str, *, by: str | None = None) -> Iterator[Mention]:
        """Yields the events and memories that mention `text`, in any case. It takes an auditor.

        It reads all content, evidence files too, and keeps no index.
        """
        if not isinstance(text, str) or not text.strip():
            raise InvalidInput("bad-record", "Give some text to find.")
        registry = self._session.registry(by)
        registry.require(self._session.name(registry, by), "auditor")
        return mentions(self._session, text, by)

    def _recheck(
        self, chosen: Mapping[str, int], search: Search, by: str | None
    ) -> tuple[list[str], dict[str, str]]:
        """Reads the events again. Returns those still to erase, and why any other is now kept.

        `chosen` has the number of statements that each had when it was chosen.
        """
        retention, events, still, kept = self._retention(by), list(chosen), [], {}
        for start in range(0, len(events), PAGE):
            some = events[start : start + PAGE]
            reading = self._session.read(list(map(subject_of, some)), by)
            for event in some:
                loaded = event_in(reading, event, by or self._session.by)
                if loaded.state.erased:  # by someone else, meanwhile
                    continue
                if _statements(loaded.state) != chosen[event] or not search.matches(loaded):
                    kept[event] = "changed"
                elif why := _why_kept(loaded, retention):
                    kept[event] = why
                else:
                    still.append(event)
        return still, kept

    def _retention(self, by: str | None) -> RetentionState:
        registry = self._session.registry(by)
        if not registry.principal(name := self._session.name(registry, by)).holds("auditor"):
            registry.require(name, "admin")  # or an empty list would pass for the answer
        return cast(RetentionState, self._session.read([RETENTION], by).states[RETENTION])


def _microseconds(age: Duration, what: str) -> int:
    return round(drafting.seconds(age, what, limits.RETENTION_SECONDS) * 10**6)


def _statements(state: EventState) -> int:
    """How many principals' statements it has. The ledger's own entries do not renew an event."""
    return sum(entry.record.by != LEDGER for entry in state.entries.values())


def _why_kept(loaded: LoadedEvent, retention: RetentionState) -> str | None:
    state = loaded.state
    try:
        retention.check_erasure(state, loaded.time or 0)
    except Refused as refusal:
        return refusal.code
    return "in-doubt" if any(_is_unsettled(state, e) for e in state.attempts.values()) else None


def _is_unsettled(state: EventState, attempt: Attempt) -> bool:
    """Under rulebook 1 a release frees only the last try, but its signer has checked them all."""
    action = attempt.authorisation.record.action
    checked = state.released.get(fold(action), state.manifest).index > attempt.authorisation.index
    return state.needs_person(attempt) or (not checked and attempt in state.running(action))
