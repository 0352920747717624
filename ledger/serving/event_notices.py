"""What notices say of an event that halted or is held up, and of a witness that failed."""

from collections.abc import Iterator

from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.consensus.records.entries import holds
from cowitness.consensus.records.events import Failure
from cowitness.consensus.verdict.decision import REASONS
from cowitness.ledger.results.status import status_of
from cowitness.ledger.serving.notice_source import Data, NoticeSource


def escalation(source: NoticeSource) -> Iterator[Data]:
    record, state = source.entry.record, source.event

    def claims() -> Data:
        status = status_of(source.loaded, source.contents)
        return {
            each.name: each.claim for each in (*status.witnesses, *status.oracles) if each.claim
        }

    if not state.manifest.record.imported:  # an import of history would bury today's pages
        stands = state.receipt is not None and state.receipt.id == source.entry.id
        yield {
            "open": stands and not source.is_closed,
            "event": record.event,
            "verdict": str(record.verdict),
            "reason": record.reason,
            "directive": f"HALT: {REASONS[record.reason or '']}",
            "policy": state.policy.name,
            "witnesses": list(state.round_at(source.entry.index).start.record.witnesses),
            "resolvers": None if record.resolvers is None else list(record.resolvers),
            "teams": list(record.teams),
        } | source.content(claims)


def held_up(source: NoticeSource) -> Iterator[Data]:
    """Whether the round that the entry began is held up now, and why."""
    state, resolvers, loaded = source.event, source.event.policy.resolvers, source.loaded
    is_present = state.round.start.id == source.entry.id and not (state.partial or source.is_closed)
    why = loaded.held_up(loaded.confirmed_decision(source.contents)) if is_present else None
    yield {
        "open": why is not None,
        "event": state.event,
        "why": why,
        "policy": state.policy.name,
        "resolvers": None if resolvers is None else names_in(resolvers),
        "teams": teams_in(resolvers),
    }


def failure(source: NoticeSource) -> Iterator[Data]:
    """One for a speaker's first failure in a round, however often it tries again."""
    entry, record, state = source.entry, source.entry.record, source.event
    failures = (each for each in state.entries.values() if holds(each, Failure))
    own = (e for e in failures if (e.record.by, e.record.manifest) == (record.by, record.manifest))
    if next(own).id != entry.id:
        return
    is_oracle = record.by in state.round_at(entry.index).start.record.oracles
    is_unanswered = record.manifest == state.round.start.id and record.by in state.failed()
    is_open: bool | None = is_unanswered and not source.is_closed
    is_ruled = state.ruling(source.reading.registry, source.reading.size) is not None
    if is_open and (is_ruled or (state.verdict.proceeds and not is_oracle)):
        is_open = None  # the event was decided without it, so there is nothing to settle
    yield {
        "open": is_open,
        "event": record.event,
        "policy": state.policy.name,
        "witness": record.by,
        "oracle": is_oracle,
    } | source.content(lambda: {"cause": source.contents.document(state, entry).get("reason")})
