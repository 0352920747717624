"""The verbs that erase content, keep it from erasure, and find what mentions someone."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, Literal, cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.garbage import rare_collections
from cowitness.common.text import fold, quoted
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.events.retention import RetentionState, last_word
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.format import limits
from cowitness.consensus.memory.lists import WRITTEN
from cowitness.consensus.records import content
from cowitness.consensus.records.base import LEDGER, REGISTRY, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import Erasure
from cowitness.consensus.records.retention import RETENTION, Retention, RetentionLift
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.reading.contents import fetch_blobs
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.retention import Erased, Mention, RetentionRule
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.views import Receipt, moment
from cowitness.ledger.session import PAGE, Session, event_in, subject_of
from cowitness.ledger.verbs.base import Verbs

_ERASURES_PER_COMMIT = 10_000  # each commit rewrites a SQLite file
_IN_THE_LOG = ("event", "labels", "ref", "action", "name", "room")
_LISTS: Mapping[str, Literal["event", "memory"]] = {EVENTS: "event", WRITTEN: "memory"}


class RetentionVerbs(Verbs):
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
        """Sign a minimum age or a legal hold, which erasure obeys and the audit checks.

        Args:
            min_age: Keep each event for so long after its last statement. Otherwise it is a legal
                hold, which keeps them until it is lifted.
            event: Keep only this event.
            labels: Keep only events with these labels.

        Raises `reason-required`.
        """
        registry, (fields, blobs) = self._session.registry(by), drafting.explanation(reason)
        age = None if min_age is None else _microseconds(min_age, "A minimum age")
        if event is not None:  # a misspelt id must not pass for a hold
            event = self._session.event(event, by).state.event
        terms = {"event": event, "labels": labels or {}, "min_age": age, **fields}
        return self._session.send(self._session.draft(Retention, registry, by, blobs, **terms))

    @verb
    def retentions(self, *, by: str | None = None) -> list[RetentionRule]:
        """List the minimum ages and legal holds that stand. It takes an admin or an auditor."""
        return [
            RetentionRule(
                index=each.index,
                time=moment(each.time),
                by=each.record.by,
                event=each.record.event,
                labels=dict(each.record.labels),
                min_age=each.record.min_age and each.record.min_age / 10**6,
                reason=_registry_document(self._session, each, by).get("reason", ""),
            )
            for each in self._retention(by).standing.values()
        ]

    @verb
    def lift_retention(self, index: int, *, reason: str, by: str | None = None) -> Receipt:
        """End a minimum age or a legal hold.

        Args:
            index: The entry that recorded it.

        Raises `unknown-retention` or `reason-required`.
        """
        registry, (fields, blobs) = self._session.registry(by), drafting.explanation(reason)
        for entry in self._retention(by).standing.values():
            if entry.index == index:
                fields["retention"] = entry.id
                lift = self._session.draft(RetentionLift, registry, by, blobs, **fields)
                return self._session.send(lift)
        raise NotFound(
            "unknown-retention",
            f"Entry {quoted(index)} is no minimum age or legal hold that stands.",
            hint="See: cowitness retention list",
        )

    @verb
    def erase(self, event: str, *, reason: str, by: str | None = None) -> Receipt:
        """Destroy an event's claims, evidence and salt. Its verdicts can still be audited.

        Raises `reason-required`, or `scrub-incomplete` if a reader still holds the old pages.
        """
        session, (fields, blobs) = self._session, drafting.explanation(reason)
        submission = session.draft(Erasure, session.registry(by), by, blobs, event=event, **fields)
        try:
            return session.send(submission)
        except Refused as refusal:
            if refusal.code == "erased" and isinstance(session.backend, LocalBackend):
                session.backend.store.scrub()  # finishes an erasure that was interrupted
            raise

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
        """Erase the events that `where` selects, and on which no one has signed for that long.

        It keeps those that a retention covers, or with an action that runs or needs a person. It
        takes an admin who is also an auditor.

        Args:
            dry_run: List them, and erase nothing.
            confirm: It is shown the dry run, and must agree. Each event is then checked again, and
                kept as "changed" if it has a new statement or is no longer selected.

        Raises as `erase` does.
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
            erasure = partial(session.draft, Erasure, registry, by, blobs, **fields)
            for start in range(0, len(chosen), _ERASURES_PER_COMMIT):
                some = plan.erased[start : start + _ERASURES_PER_COMMIT]
                some, spared = self._recheck({event: chosen[event] for event in some}, search, by)
                kept |= spared
                if some:
                    session.backend.submit([erasure(event=event) for event in some])
                    erased += some
        return Erased(dry_run=False, erased=erased, kept=kept)

    @verb
    def find(self, text: str, *, by: str | None = None) -> Iterator[Mention]:
        """List the events and memories whose content mentions something, in any case.

        It takes an auditor. It reads all content, evidence files too, and keeps no index.

        Args:
            text: What to look for.
        """
        if not isinstance(text, str) or not text.strip():
            raise InvalidInput("bad-record", "Give some text to find.")
        registry = self._session.registry(by)
        registry.require(self._session.name(registry, by), "auditor")
        return _mentions(self._session, text, by)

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


def _mentions(session: Session, text: str, by: str | None) -> Iterator[Mention]:
    wanted = _plain(text)
    for list_name, kind in _LISTS.items():
        for page in session.pages(list_name, by):
            for state in page.states.values():
                if found := _mention(session, kind, state, wanted, by):
                    yield found
    for state in session.read([REGISTRY, RETENTION], by).states.values():
        if found := _mention(session, "registry", state, wanted, by):
            yield found


def _registry_document(session: Session, entry: Entry[Record], by: str | None) -> dict[str, Any]:
    """A reason that is kept under a salt of its own. Empty if an export withholds it."""
    record = entry.record
    names = [(REGISTRY, name) for name in (record.own_salt() or "", *record.digests())]
    if not (blobs := session.backend.content(names, by or session.by)):
        return {}
    _, checked = content.check_digests(record, record.own_salt(), blobs)
    return content.read_document(record, checked[record.digests()[0]])


def _mention(
    session: Session,
    kind: Literal["event", "memory", "registry"],
    state: SubjectState,
    wanted: str,
    by: str | None,
) -> Mention | None:
    name = state.subject.partition(":")[2]
    if state.withheld or state.partial:
        raise Refused(
            "redacted", f"The content of {quoted(name)} is withheld, so it cannot be searched."
        )
    with_content = state.entries.values() if state.salt and not state.erased else ()
    own = [each for each in with_content if each.record.content_subject() == state.subject]
    named = {(state.subject, d) for each in own for d in (state.salt or "", *each.record.digests())}
    contents = Contents(fetch_blobs(session.backend, [state], named, by or session.by))
    erasable, permanent = [], []
    for entry in own if not state.erased else ():  # it may have been erased just now
        files = (_text(contents.blob(state, digest)) for digest in entry.record.digests()[1:])
        if _has(contents.document(state, entry), wanted) or any(_has(f, wanted) for f in files):
            erasable.append(entry.index)
    for entry in list(state.entries.values()):
        record = entry.record
        logged = [*getattr(record, "fields", ()), *(getattr(record, f, None) for f in _IN_THE_LOG)]
        if record.content_subject() == REGISTRY and record.digests():
            logged.append(_registry_document(session, entry, by))
        if _has(logged, wanted):
            permanent.append(entry.index)
    if not (erasable or permanent):
        return None
    return Mention(kind=kind, id=name, entries=sorted({*erasable, *permanent}), permanent=permanent)


def _has(value: object, wanted: str) -> bool:
    if isinstance(value, Mapping):
        return _has([*value, *value.values()], wanted)
    if isinstance(value, list):
        return any(_has(each, wanted) for each in value)
    return value is not None and wanted in _plain(str(value))


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def _plain(text: str) -> str:
    """The text without case, and with single spaces."""
    return " ".join(fold(text).split())
