"""The verbs that keep events from erasure, erase many at once, and find what mentions someone."""

from collections.abc import Callable, Iterator, Mapping
from typing import cast

from cowitness.consensus.events.attempts import Attempt
from cowitness.consensus.events.retention import RetentionState, last_word
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.format import limits
from cowitness.consensus.records.events import Erasure
from cowitness.consensus.records.retention import RETENTION, Retention, RetentionLift
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.reading.bulk import rare_collections
from cowitness.ledger.results.retention import Erased, Mention, RetentionRule
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.views import Receipt, moment
from cowitness.ledger.verbs.base import Verbs
from cowitness.ledger.verbs.finding import mentions, registry_document
from cowitness.signing.errors import InvalidInput, NotFound, Refused
from cowitness.signing.text import fold, quoted

_ERASURES_PER_COMMIT = 10_000  # each commit rewrites a SQLite file


class Retaining(Verbs):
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
        hold until it is lifted. Returns the receipt. Raises `reason-required` or `needs-upgrade`.
        """
        registry, (fields, blobs) = self._session.registry(by), drafting.explanation(reason)
        age = None if min_age is None else _microseconds(min_age, "A minimum age")
        if event is not None:  # a misspelt id must not pass for a hold
            event = self._session.event(event, by).state.event
        terms = {"event": event, "labels": labels or {}, "min_age": age, **fields}
        return self._session.send(self._session.draft(Retention, registry, by, blobs, **terms))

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
        goes on only if `confirm`, which is shown the dry run, agrees. It takes an admin who is also
        an auditor. Returns what was erased and kept. Raises as `erase` does.
        """
        session, search = self._session, Search.of(where, newest_first=False)
        age = _microseconds(than, "An age")
        registry, (fields, blobs) = session.registry(by), drafting.explanation(reason)
        for role in ("admin", "auditor"):
            registry.require(session.name(registry, by), role)
        retention, chosen, kept = self._retention(by), [], {}
        with rare_collections():
            for loaded in (
                each for page in session.event_pages(EVENTS, by, 0, search) for each in page
            ):
                state, time = loaded.state, loaded.time or 0
                if state.erased or time - last_word(state) < age:
                    continue
                try:
                    retention.check_erasure(state, time)
                except Refused as refusal:
                    kept[state.event] = refusal.code
                    continue
                if any(_is_unsettled(state, each) for each in state.attempts.values()):
                    kept[state.event] = "in-doubt"
                else:
                    chosen.append(state.event)
            plan = Erased(dry_run=True, erased=chosen, kept=kept)
            if dry_run or (chosen and confirm and not confirm(plan)):
                return plan
            for start in range(0, len(chosen), _ERASURES_PER_COMMIT):
                some = chosen[start : start + _ERASURES_PER_COMMIT]
                drafts = [
                    session.draft(Erasure, registry, by, blobs, event=e, **fields) for e in some
                ]
                session.backend.submit(drafts)
        return Erased(dry_run=False, erased=chosen, kept=kept)

    def find(self, text: str, *, by: str | None = None) -> Iterator[Mention]:
        """Yields the events and memories that mention `text`, in any case. It takes an auditor.

        It reads all content, evidence files too, and keeps no index.
        """
        if not isinstance(text, str) or not text.strip():
            raise InvalidInput("bad-record", "Give some text to find.")
        registry = self._session.registry(by)
        registry.require(self._session.name(registry, by), "auditor")
        return mentions(self._session, text, by)

    def _retention(self, by: str | None) -> RetentionState:
        registry = self._session.registry(by)
        if not registry.principal(name := self._session.name(registry, by)).holds("auditor"):
            registry.require(name, "admin")  # or an empty list would pass for the answer
        if registry.rulebook == 1:  # a server of release 0.1 has no such subject
            return RetentionState(RETENTION)
        return cast(RetentionState, self._session.read([RETENTION], by).states[RETENTION])


def _microseconds(age: Duration, what: str) -> int:
    return round(drafting.seconds(age, what, limits.RETENTION_SECONDS) * 10**6)


def _is_unsettled(state: EventState, attempt: Attempt) -> bool:
    """Under rulebook 1 a release frees only the last try, but its signer has checked them all."""
    action = attempt.authorisation.record.action
    checked = state.released.get(fold(action), state.manifest).index > attempt.authorisation.index
    return state.needs_person(attempt) or (not checked and attempt in state.running(action))
