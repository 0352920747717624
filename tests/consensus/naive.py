"""The vote on one field, written from the specification with no care for speed."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import combinations

SILENT, SPOILED, ABSTAINED, FAILED = "silent", "spoiled", "abstained", "failed"


def lower_median(values):
    return sorted(values)[(len(values) - 1) // 2]


@dataclass
class Vote:
    """`said` maps each witness to a number, or to one of the four blanks."""

    said: dict
    within: Fraction
    rule: str = "majority"
    margin: int = 0
    weights: dict = field(default_factory=dict)
    groups: tuple = ()
    orgs: dict = field(default_factory=dict)
    min_orgs: int = 0
    min_witnesses: int = 2

    def among(self, voters):
        """The vote on a field with `from`, with minimums capped at what its voters can give."""
        groups = (tuple(name for name in group if name in voters) for group in self.groups)
        said = {name: self.said[name] for name in voters}
        vote = replace(self, said=said, groups=tuple(filter(None, groups)))
        orgs = {self.orgs.get(name) for name in voters} - {None}
        return replace(
            vote,
            min_witnesses=min(self.min_witnesses, len(vote.seats())),
            min_orgs=min(self.min_orgs, len(orgs)),
        )

    def near(self, values):
        return all(abs(a - b) <= self.within for a, b in combinations(values, 2))

    def seats(self):
        grouped = {name for group in self.groups for name in group}
        return [*self.groups, *((name,) for name in self.said if name not in grouped)]

    def ballot(self, seat):
        said = [self.said[name] for name in seat]
        values = [each for each in said if not isinstance(each, str)]
        if SPOILED in said or FAILED in said or not self.near(values):
            return SPOILED
        return SILENT if SILENT in said else lower_median(values) if values else ABSTAINED

    def weight(self, *seats):
        return sum(max(self.weights.get(name, 1) for name in seat) for seat in seats)

    def camps(self, ballots):
        votes = [seat for seat in ballots if self.weight(seat)]
        near = [
            set(some)
            for size in range(len(votes) + 1)
            for some in combinations(votes, size)
            if self.near([ballots[seat] for seat in some])
        ]
        return [camp for camp in near if not any(camp < other for other in near)]

    def winning(self, doubted=(), *, hoping=False):
        """The winning camps, and all votes. With `hoping`, every silent seat joins the camp."""
        ballots = {seat: self.ballot(seat) for seat in self.seats()}
        spoke = sum(not isinstance(ballot, str) for ballot in ballots.values())
        ballots |= {seat: SPOILED for seat in ballots if set(seat) & set(doubted)}
        votes = {seat: ballot for seat, ballot in ballots.items() if not isinstance(ballot, str)}
        silent, spoiled = ([s for s in ballots if ballots[s] == b] for b in (SILENT, SPOILED))
        total, found = self.weight(*votes, *silent, *spoiled), []
        joining, against = (silent, spoiled) if hoping else ([], silent + spoiled)
        for camp in self.camps(votes):
            rest = self.camps({seat: votes[seat] for seat in votes if seat not in camp})
            top, second = self.weight(*camp, *joining), max(self.weight(*each) for each in rest)
            met = {
                "majority": 2 * top > total,
                "threshold": top >= Fraction(2, 3) * total > 0,
                "unanimous": top == total > 0,
                "weighted": top - second - self.weight(*against) >= self.margin,
            }[self.rule]
            names = [name for seat in (*camp, *joining) if self.weight(seat) for name in seat]
            orgs = {self.orgs.get(name) for name in names if self.said[name] != ABSTAINED} - {None}
            if met and spoke + len(joining) >= self.min_witnesses and len(orgs) >= self.min_orgs:
                found.append(camp)
        return found, votes

    def value(self):
        camps, votes = self.winning()
        if not camps:
            return None
        if self.rule != "weighted":
            return lower_median(votes.values())
        seats = set().union(*camps)
        return lower_median([votes[seat] for seat in seats for _ in range(self.weight(seat))])

    def verdict(self, *, expired=False):
        if self.value() is not None:
            return "CONSENSUS_REACHED"
        if SILENT in self.said.values() and not expired and self.winning(hoping=True)[0]:
            return "PENDING"
        values = [each for each in self.said.values() if not isinstance(each, str)]
        differ = SPOILED in self.said.values() or not self.near(values)
        return "DIVERGENCE_ESCALATED" if differ else "CONSENSUS_FAILED"
