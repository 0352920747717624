"""Tries candidate policies on the calls of every event, and compares the answers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from heapq import heappop, heappush

from cowitness.common.text import fold
from cowitness.consensus.actions.attempts import ResourceState
from cowitness.consensus.registry import EnactedPolicy
from cowitness.ledger.gate.past_calls import PastCall, calls_on, unknown
from cowitness.ledger.gate.replay import Replay, Scenario
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import ANSWERS, CallAnswer, PolicyTrial, TriedCall, moment


class Trial:
    """`candidates` has each under the folded name of the policy whose events it is tried on."""

    def __init__(self, candidates: Mapping[str, EnactedPolicy]) -> None:
        self._candidates = candidates
        self._resources: dict[str, dict[str, ResourceState]] = {"before": {}, "after": {}}
        self._listed: list[TriedCall] = []
        self._totals = {name: Counter[str]() for name in ("before", "after", "shadowed")}

    def run(self, events: Iterable[tuple[LoadedEvent, Contents]]) -> PolicyTrial:
        """Takes events in the order of their opening, and replays entries in the log's order.

        That order matters to `once_per`. Only the events that overlap are held in memory.
        """
        paused: list[tuple[int, Iterator[int]]] = []

        def go_on(until: float) -> None:
            while paused and paused[0][0] < until:
                steps = heappop(paused)[1]
                if (index := next(steps, None)) is not None:
                    heappush(paused, (index, steps))

        for loaded, contents in events:
            opened = loaded.state.manifest.index
            go_on(opened)
            if fold(loaded.state.policy.name) in self._candidates:
                heappush(paused, (opened, self._steps(loaded, contents)))
        go_on(float("inf"))
        listed = sorted(self._listed, key=lambda each: each.index)
        return PolicyTrial(
            calls=listed,
            total=self._totals["after"].total(),
            changed=sum(each.changes for each in listed),
            **{name: {a: counts[a] for a in ANSWERS} for name, counts in self._totals.items()},
        )

    def _steps(self, loaded: LoadedEvent, contents: Contents) -> Iterator[int]:
        """Replays one event, and pauses with the index of each entry before it takes that."""
        state, registry, calls = loaded.state, loaded.registry, calls_on(loaded.state, contents)
        known = [each for each in calls if each.asked]
        replays: dict[str, Replay] = {}
        if known:
            size = loaded.size if state.shadow_runs else known[-1].entry.index
            versions = {"after": self._candidates[fold(state.policy.name)]}
            before = registry.version(state.policy.name, size)
            shares = any(each.once_per for each in (before.policy.actions or {}).values())
            if shares or not all(each.recorded for each in known):
                versions["before"] = before
            for side, version in versions.items():
                scenario = Scenario(registry, version, self._resources[side])
                replays[side] = Replay(scenario, loaded, contents, known)
            for entry in list(state.entries.values()):
                if entry is not state.rounds[0].start:
                    yield entry.index
                for replay in replays.values():
                    replay.take(entry)
            for replay in replays.values():
                replay.end_round(loaded.time or 0)
        why = "Its content is erased or withheld." if state.erased or state.withheld else None
        lacking = unknown(why or "Its arguments are not on record.")
        for call in calls:
            answers = {side: each.answers.get(call, lacking) for side, each in replays.items()}
            before_answer = call.recorded or answers.get("before", lacking)
            self._note(loaded, call, before_answer, answers.get("after", lacking))

    def _note(
        self, loaded: LoadedEvent, call: PastCall, before: CallAnswer, after: CallAnswer
    ) -> None:
        self._totals["before"][before.answer] += 1
        self._totals["after"][after.answer] += 1
        self._totals["shadowed"][before.answer] += call.is_shadow
        answers = {before.answer, after.answer}
        if len(answers) > 1 or "unknown" in answers or (call.is_shadow and answers != {"run"}):
            tried = TriedCall(
                event=loaded.state.event,
                action=call.action,
                by=call.actor,
                index=call.entry.index,
                time=moment(call.entry.time),
                arguments=call.arguments,
                shadowed=call.is_shadow,
                before=before,
                after=after,
                changes=len(answers - {"unknown"}) > 1,
            )
            self._listed.append(tried)
