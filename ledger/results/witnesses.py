"""Counts what each witness did in the events that named it. It needs no content."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from cowitness.common.text import fold
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import Blank
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import WitnessRecord

_OVERRULED = {"oracle": "overruled_by_oracle", "human": "overruled_by_person"}


def records_of(events: Iterable[LoadedEvent]) -> list[WitnessRecord]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for loaded in events:
        decision = loaded.decision()
        dissenters = loaded.state.dissenters(decision)
        for name in decision.inputs.witnesses:
            counts[name].update(_conduct(loaded, decision, name, name in dissenters))
    return [WitnessRecord(name=name, **counts[name]) for name in sorted(counts, key=fold)]


def _conduct(loaded: LoadedEvent, decision: Decision, name: str, dissents: bool) -> Iterator[str]:
    state, held = loaded.state, decision.inputs.witnesses[name]
    words = state.words.get(name, [])
    yield "asked"
    if not words and name in state.failures:
        yield "failed"
    elif not words:
        yield "pending" if decision.verdict is ConsensusVerdict.PENDING else "silent"
    elif held.ballot is Blank.ABSTAINED:
        yield "abstained"
    else:
        yield "late" if all(map(state.is_late, words)) else "spoke"
    if held.equivocated:
        yield "equivocated"
    if dissents:
        yield "dissented"
        if decision.fields and decision.method in _OVERRULED:
            yield _OVERRULED[decision.method]
