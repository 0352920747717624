"""Counts the votes: who holds a seat, what each says, and whether the policy's rule is met."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

from cowitness.common.text import counted, fold
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import Manifest, ManifestReceipt
from cowitness.consensus.verdict.inputs import Blank, VerdictInputs
from cowitness.consensus.verdict.scale import Scale, agreed, camps, in_order, lower_median, spans

Seat = tuple[str, ...]
"""The witnesses that share one vote."""


@dataclass(slots=True)
class VoteCount:
    """One question, counted in weights. `field` is None when claims are compared whole."""

    field: str | None
    said: dict[str, str]
    """The digest that each witness who answers the question stands on."""
    votes: dict[str, int]
    scale: Scale | None
    """The order of its values, if the field has a tolerance."""
    silent: int = 0
    spoiled: int = 0
    spoke: int = 0
    waiting: int = 0
    """These two are numbers of seats."""
    required: bool = True
    winner: str | None = None
    winnable: bool = False
    """Whether the rule would be met if every silent seat backed the leader."""

    def camps(self) -> list[list[str]]:
        """The largest sets of witnesses whose answers are all near one another."""
        holders: dict[str, list[str]] = {}
        for name, digest in self.said.items():
            holders.setdefault(digest, []).append(name)
        values = in_order(self.scale, holders)
        runs = camps(spans(self.scale, values))
        found = [[name for at in run for name in holders[values[at]]] for run in runs]
        return sorted(found, key=len, reverse=True)

    def outsiders(self) -> Iterable[str]:
        """Who is outside the largest camp, by head count. If camps tie, everyone is."""
        if self.winner and self.scale:
            return [n for n, own in self.said.items() if not self.scale.near(own, self.winner)]
        largest = self.camps()[:2]
        tied = len(largest) == 2 and len(largest[0]) == len(largest[1])
        return self.said.keys() - set(largest[0] if largest and not tied else ())


def seats(
    witnesses: Sequence[str], groups: Iterable[Sequence[int]], policy: ConsensusPolicy
) -> list[Seat]:
    """`groups` holds places in `witnesses`."""
    if not policy.groups_count_once:
        return [(name,) for name in witnesses]
    shared = list(groups)
    grouped = {place for group in shared for place in group}
    alone: list[Seat] = [(name,) for at, name in enumerate(witnesses) if at not in grouped]
    return alone + [tuple(witnesses[place] for place in group) for group in shared]


def count(
    inputs: VerdictInputs, policy: ConsensusPolicy, doubted: Collection[str] = ()
) -> list[VoteCount]:
    """A tally for each question, in time that is linear in what was said (invariants 1 to 3).

    A seat with a `doubted` member is spoiled, but still counts towards `min_witnesses`.
    """
    panel, form = _Panel(inputs, policy, doubted), policy.form
    said: dict[str, dict[str, str]] = {}
    if policy.compare == "fields":
        for name, held in inputs.witnesses.items():
            for key, digest in held.fields.items():
                said.setdefault(key, {})[name] = digest
    if not said and not form.voters:
        stances = inputs.witnesses.items()
        whole = panel.count(None, {n: s.ballot for n, s in stances if isinstance(s.ballot, str)})
        # Which field's weights will apply is unknown until someone states a field.
        whole.winnable |= bool(policy.field_weights)
        return [whole]
    questions = form.questions if form.closed else sorted(said)
    own_panels = {key: _Panel(inputs, policy, doubted, key) for key in form.voters}
    tallies = [own_panels.get(key, panel).count(key, said.get(key, {})) for key in questions]
    for tally in tallies if form.closed else ():
        tally.required = form.specs[tally.field or ""].required
    return tallies


def needed(policy: ConsensusPolicy, total: int) -> int:
    """How many of `total` equal seats must agree. The weighted rule has no such number."""
    if policy.rule == "unanimous":
        return total
    if policy.consensus_threshold is not None:
        share = Fraction(policy.consensus_threshold)
        return -(-total * share.numerator // share.denominator)
    return total // 2 + 1


def needs_in_words(
    manifest: Manifest, policy: ConsensusPolicy, terms: ManifestReceipt | None = None
) -> str:
    """What a verdict takes, such as "needs 2 of 3". The `terms` hold groups and organisations."""
    if policy.require_oracle:
        return "needs the oracle"
    needs = _votes_in_words(manifest.witnesses, policy, terms.groups if terms else ())
    if policy.min_orgs:
        needs += f", from {counted(policy.min_orgs, 'organisation')}"
        if terms and len(terms.orgs) < policy.min_orgs:
            needs += f", though its witnesses are of {len(terms.orgs)}"
    return needs


def _votes_in_words(
    witnesses: Sequence[str], policy: ConsensusPolicy, groups: Iterable[Sequence[int]]
) -> str:
    if len(witnesses) == 1:
        return "needs its one witness"
    if policy.form.voters:
        return "needs each field to be won among the witnesses who may state it"
    each = " on each field" if policy.compare == "fields" else ""
    if policy.margin is not None:
        return f"needs a lead of {policy.margin} in weight{each}"
    total = len(seats(witnesses, groups, policy))
    votes = " votes, a group counting once" if total < len(witnesses) else ""
    least = max(needed(policy, total), policy.min_witnesses)
    out_of_reach = ", so no vote can decide it" if least > total else ""
    return f"needs {least} of {total}{votes}{each}{out_of_reach}"


def _met(policy: ConsensusPolicy, backing: int, against: int, total: int) -> bool:
    if policy.margin is not None:
        return backing - against >= policy.margin
    return backing > 0 and backing >= needed(policy, total)


def _heaviest(runs: Sequence[range], sums: Sequence[int]) -> tuple[list[int], list[int]]:
    """For each place among the values, the heaviest camp below it, and that from it on."""
    below, above, start = [0], [0], 0
    for stop in range(1, len(runs) + 1):
        while runs[start].stop < stop:
            start += 1
        below.append(max(below[-1], sums[stop] - sums[start]))
    for run in reversed(runs):
        above.append(max(above[-1], sums[run.stop] - sums[run.start]))
    return below, above[::-1]


class _Panel:
    """Those who vote: every witness, or only those that the `from` of `field` lists."""

    def __init__(
        self,
        inputs: VerdictInputs,
        policy: ConsensusPolicy,
        doubted: Collection[str],
        field: str | None = None,
    ) -> None:
        self._inputs, self._policy = inputs, policy
        self._min_witnesses, self._min_orgs = policy.minimums
        voters = inputs.witnesses
        if field is not None:
            listed = policy.form.voters[field]
            voters = {name: held for name, held in voters.items() if fold(name) in listed}
            doubted = [name for name in doubted if name in voters]
            self._min_witnesses, orgs = inputs.minimums[field]
            self._min_orgs = min(self._min_orgs, orgs)
        self._shared: dict[str, Seat] = {}
        if policy.groups_count_once and inputs.groups:
            whole = seats(tuple(inputs.witnesses), inputs.groups, policy)
            panel = [tuple(name for name in seat if name in voters) for seat in whole]
            self._shared = {name: seat for seat in panel for name in seat if len(seat) > 1}
        self._blank: dict[Seat, Blank] = {}
        """The seats that cast no vote. A group waits for every member, who could still split it."""
        for name, held in voters.items():
            if held.ballot is Blank.SPOILED:
                self._blank[self._seat(name)] = Blank.SPOILED
            elif held.ballot is Blank.SILENT:
                self._blank.setdefault(self._seat(name), Blank.SILENT)
        self._doubted = set(map(self._seat, doubted)) - self._blank.keys() if doubted else set()
        for name in doubted:
            self._blank[self._seat(name)] = Blank.SPOILED
        self._blank_weights: dict[str | None, tuple[int, int, int]] = {}

    def count(self, question: str | None, said: dict[str, str]) -> VoteCount:
        tally = VoteCount(question, said, {}, self._inputs.scales.get(question or ""))
        tally.silent, tally.spoiled, tally.waiting = self._blanks(question)
        voters: dict[str, list[Seat]] = {}
        split: set[Seat] = set()
        for seat, vote in self._votes(tally).items():
            blank = self._blank.get(seat)
            if vote is not None and blank is None:
                tally.votes[vote] = tally.votes.get(vote, 0) + self._weight(seat, question)
                voters.setdefault(vote, []).append(seat)
                tally.spoke += 1
            elif vote is not None:
                tally.spoke += seat in self._doubted
            elif blank is not Blank.SPOILED:
                weight = self._weight(seat, question)
                tally.spoiled += weight
                if blank is Blank.SILENT:
                    tally.silent, tally.waiting = tally.silent - weight, tally.waiting - 1
                    split.add(seat)
        if tally.scale is None and not self._min_orgs:
            self._settle_exactly(tally)
        else:
            self._settle_by_camps(tally, voters, split)
        return tally

    def _settle_exactly(self, tally: VoteCount) -> None:
        """The common case, where only equal values agree. A win takes a lead, so nothing ties.

        `_settle_by_camps` gives the same result, but an audit decides after every statement,
        and would take 1.1 times as long.
        """
        top, second, *_ = [*sorted(tally.votes.values(), reverse=True), 0, 0]
        won, tally.winnable = self._prospects(tally, top, second, sum(tally.votes.values()))
        if won:
            tally.winner = max(tally.votes, key=tally.votes.__getitem__)

    def _settle_by_camps(
        self, tally: VoteCount, voters: Mapping[str, Sequence[Seat]], split: Collection[Seat]
    ) -> None:
        """With a tolerance, or where organisations count (invariants 11 and 12)."""
        values = in_order(tally.scale, [digest for digest, weight in tally.votes.items() if weight])
        runs = spans(tally.scale, values)
        sums = [0, *accumulate(tally.votes[digest] for digest in values)]
        below, above = _heaviest(runs, sums)
        winning: set[int] = set()
        for camp in camps(runs) or [range(0)]:
            runner_up = max(below[camp.start], above[camp.stop])
            weight = sums[camp.stop] - sums[camp.start]
            won, winnable = self._prospects(tally, weight, runner_up, sums[-1])
            if winnable and self._min_orgs:
                backers = [seat for at in camp for seat in voters[values[at]]]
                silent = [s for s, b in self._blank.items() if b is Blank.SILENT and s not in split]
                won = won and self._has_orgs(backers, tally)
                winnable = self._has_orgs(backers + silent, tally)
            tally.winnable |= winnable
            winning.update(camp if won else ())
        if winning:
            of_all = tally.scale and self._policy.margin is None
            among = values if of_all else [values[at] for at in sorted(winning)]
            tally.winner = lower_median(among, tally.votes)

    def _prospects(self, tally: VoteCount, top: int, second: int, cast: int) -> tuple[bool, bool]:
        """Whether votes of the weight `top` win, and whether they would with every silent seat."""
        policy, total = self._policy, cast + tally.silent + tally.spoiled
        won = tally.spoke >= self._min_witnesses and _met(
            policy, top, second + tally.silent + tally.spoiled, total
        )
        return won, tally.spoke + tally.waiting >= self._min_witnesses and _met(
            policy, top + tally.silent, second + tally.spoiled, total
        )

    def _has_orgs(self, backers: Iterable[Seat], tally: VoteCount) -> bool:
        """A witness who abstains from the question lends its organisation to no one."""
        stances = self._inputs.witnesses
        names = {name for seat in backers if self._weight(seat, tally.field) for name in seat}
        places = {
            at
            for at, (name, held) in enumerate(stances.items())
            if name in names and (name in tally.said or held.ballot is Blank.SILENT)
        }
        found = sum(not places.isdisjoint(members) for members in self._inputs.orgs)
        return found >= self._min_orgs

    def _votes(self, tally: VoteCount) -> Mapping[Seat, str | None]:
        """What the members of each seat that answers agree on, or None."""
        if not self._shared:
            return {(name,): digest for name, digest in tally.said.items()}
        by_seat: dict[Seat, list[str]] = {}
        for name, digest in tally.said.items():
            by_seat.setdefault(self._seat(name), []).append(digest)
        return {seat: agreed(tally.scale, digests) for seat, digests in by_seat.items()}

    def _blanks(self, question: str | None) -> tuple[int, int, int]:
        """The silent and the spoiled weight, and the number of silent seats."""
        table = question if question in self._policy.field_weights else None
        if table not in self._blank_weights:
            silent = spoiled = waiting = 0
            for seat, blank in self._blank.items():
                if blank is Blank.SILENT:
                    silent, waiting = silent + self._weight(seat, table), waiting + 1
                else:
                    spoiled += self._weight(seat, table)
            self._blank_weights[table] = silent, spoiled, waiting
        return self._blank_weights[table]

    def _seat(self, name: str) -> Seat:
        return self._shared.get(name) or (name,)

    def _weight(self, seat: Seat, question: str | None) -> int:
        policy = self._policy
        return 1 if policy.margin is None else max(policy.weight(name, question) for name in seat)
