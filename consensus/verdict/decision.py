"""A verdict with what it rests on, and who dissents from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cowitness.consensus.format.digests import digest_of
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict, Method
from cowitness.consensus.verdict.inputs import Stance, VerdictInputs
from cowitness.consensus.verdict.scale import near
from cowitness.consensus.verdict.vote import VoteCount, count

REASONS = {
    "awaiting-witnesses": "silent witnesses could still decide",
    "awaiting-oracle": "the policy waits for an oracle",
    "awaiting-verifier": "the claims differ, and a verifier is to judge their evidence",
    "witnesses-differ": "the witnesses differ, and the policy's rule is not met",
    "equivocation": "a witness signed two different claims, and the policy's rule is not met",
    "oracles-differ": "the oracles contradict each other or themselves",
    "findings-differ": "the verifiers' findings differ",
    "evidence-equal": "a verifier found the evidence equal",
    "evidence-fails": "a verifier upheld none of the standing claims",
    "no-finding": "the claims differ, and no verifier judged them",
    "no-oracle": "the policy requires an oracle, and none gave a claim",
    "too-few": "too few witnesses gave a claim",
    "too-few-orgs": "the witnesses who agree are from too few organisations",
    "void": "a person ruled the event void",
}


@dataclass(slots=True)
class Decision:
    verdict: ConsensusVerdict
    method: Method | None = None
    reason: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    claim: str | None = None
    composite: bool = False
    tallies: Sequence[VoteCount] = ()
    needs_verifier: bool = False
    chosen: str | None = None
    """The digest of the claim that was taken, before any field that it `left_open` joined it."""
    left_open: Collection[str] = ()
    """The fields that the author of an accepted or upheld claim may not state."""
    completed_by: "Decision | None" = None
    """The oracles' or the verifiers' decision, where it filled in some of those fields."""
    inputs: VerdictInputs = field(init=False)
    policy: ConsensusPolicy = field(init=False)

    def dissenters(self) -> list[str]:
        """Who equivocated, or differs from the winner; with no winner, from the largest camp."""
        claims = {name: held for name, held in self.inputs.witnesses.items() if held.fields}
        if self.fields:
            differing = {name for name, held in claims.items() if self.differs(held.fields)}
        else:
            differing = {name for t in self.tallies if t.required for name in t.outsiders()}
        stances = self.inputs.witnesses.items()
        return [name for name, held in stances if name in differing or held.equivocated]

    def differs(self, fields: Mapping[str, str]) -> bool:
        """Whether a claim differs from the winner: as a whole, or in a field that both have."""
        if self.policy.compare == "whole":
            return fields != self.fields
        scales, winner = self.inputs.scales, self.fields
        return any(not near(scales.get(n), winner.get(n, own), own) for n, own in fields.items())

    def is_overturned_by(self, ruled: Mapping[str, str]) -> bool:
        """Whether it is a PROCEED that a ruling with these fields would void or change."""
        return bool(self.fields) and (not ruled or self.differs(ruled))

    def deciding_oracles(self) -> dict[str, Stance]:
        """By name, the oracles whose claim decided it."""
        decided = any(each.method == "oracle" for each in self.layers)
        return {name: held for name, held in self.inputs.oracles.items() if decided and held.fields}

    def unheard_oracles(self) -> list[str]:
        """The oracles that have no claim standing, and could still change the verdict."""
        wholly_ruled = self.method == "human" and not self.left_open
        oracles = () if wholly_ruled else self.inputs.oracles.items()
        return [name for name, held in oracles if not held.words]

    def recount(self, doubted: Collection[str], fields: Collection[str]) -> list[VoteCount]:
        """With `doubted` witnesses spoiled, the votes it rests on: required, or on `fields`."""
        tallies = count(self.inputs, self.policy, doubted)
        return [t for t in tallies if (t.required or t.field in fields) and self.votes_on(t.field)]

    def votes_on(self, field: str | None) -> bool:
        """Whether it leaves that question to a vote."""
        settled = self.completed_by.fields if self.completed_by else ()
        return self.is_vote or (field in self.left_open and field not in settled)

    @property
    def layers(self) -> list["Decision"]:
        """This decision, and any that it takes fields from."""
        return [self, self.completed_by] if self.completed_by else [self]

    @property
    def is_vote(self) -> bool:
        return self.method in ("unanimous", "majority", "weighted")

    def tally_digest(self) -> str:
        rows = [[tally.field, tally.votes, tally.silent, tally.spoiled] for tally in self.tallies]
        return digest_of("tally", rows)

    def grounds(self) -> str:
        """Why this is the verdict, in words."""
        return _GROUNDS[self.method or ""] if self.verdict.proceeds else REASONS[self.reason or ""]

    def directive(self) -> str:
        order = "PROCEED" if self.verdict.proceeds else "HALT" if self.verdict.halts else "WAIT"
        return f"{order}: {self.grounds()}"


_GROUNDS = {
    "human": "a person ruled",
    "single": "the only witness gave a claim",
    "oracle": "the oracle gave the claim",
    "verifier": "a verifier upheld the claim's evidence",
    "unanimous": "the witnesses agree",
    "majority": "enough witnesses agree",
    "weighted": "the claim leads by the policy's margin",
}
