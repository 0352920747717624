"""The guard's gates, in order. The first that decides, decides."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cowitness.consensus.digests import claim_digest, digest_of
from cowitness.consensus.hearing import Exhibit, Hearing, Stance
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict, Method
from cowitness.consensus.vote import Ballot, Blank, Tally, count, seats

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
    tallies: Sequence[Tally] = ()
    needs_verifier: bool = False

    def tally_digest(self) -> str:
        rows = [[tally.field, tally.votes, tally.silent, tally.spoiled] for tally in self.tallies]
        return digest_of("tally", rows)

    def directive(self) -> str:
        if self.verdict.proceeds:
            return f"PROCEED: {_GROUNDS[self.method or '']}"
        return f"{'HALT' if self.verdict.halts else 'WAIT'}: {REASONS[self.reason or '']}"


_GROUNDS = {
    "human": "a person ruled",
    "single": "the only witness gave a claim",
    "oracle": "the oracle gave the claim",
    "verifier": "a verifier upheld the claim's evidence",
    "unanimous": "the witnesses agree",
    "majority": "enough witnesses agree",
    "weighted": "the claim leads by the policy's margin",
}


def decide(hearing: Hearing, policy: ConsensusPolicy) -> Decision:
    tallies = _count(hearing, policy)
    decision = (
        _resolution(hearing)
        or _single_witness(hearing, policy)
        or _oracle(hearing)
        or _finding(hearing)
        or _vote(hearing, policy, tallies)
        or _undecided(hearing, policy, tallies)
    )
    decision.tallies = tallies
    return decision


def dissenters(hearing: Hearing, policy: ConsensusPolicy, decision: Decision) -> list[str]:
    """Who equivocated, or differs from the winner; with no winner, from the largest camp."""
    leading = decision.fields
    claims = {name: held for name, held in hearing.witnesses.items() if held.fields}
    if policy.compare == "whole":
        leader = decision.claim or _largest([held.ballot for held in claims.values()])
        differing = {name for name, held in claims.items() if held.ballot != leader}
    elif leading:
        differing = {name for name, held in claims.items() if differs(policy, held.fields, leading)}
    else:
        differing = set()
        for tally in decision.tallies:
            said = {name: _ballot(held, tally.field) for name, held in claims.items()}
            said = {name: ballot for name, ballot in said.items() if isinstance(ballot, str)}
            leader = _largest(list(said.values()))
            differing.update(name for name, ballot in said.items() if ballot != leader)
    return [n for n, held in hearing.witnesses.items() if n in differing or held.equivocated]


def differs(policy: ConsensusPolicy, fields: Mapping[str, str], winner: Mapping[str, str]) -> bool:
    if policy.compare == "whole":
        return fields != winner
    return any(winner.get(name, digest) != digest for name, digest in fields.items())


def _resolution(hearing: Hearing) -> Decision | None:
    if hearing.ruling is None:
        return None
    if not hearing.ruling.fields:
        return Decision(ConsensusVerdict.CONSENSUS_FAILED, "human", "void")
    return _reached("human", hearing.ruling.fields)


def _single_witness(hearing: Hearing, policy: ConsensusPolicy) -> Decision | None:
    # It is the manifest that makes a witness single, never the others' silence (invariant 2).
    if len(hearing.witnesses) != 1 or policy.require_oracle or _speaking_oracles(hearing):
        return None
    (only,) = hearing.witnesses.values()
    return _reached("single", only.fields, ConsensusVerdict.SINGLE_WITNESS) if only.fields else None


def _oracle(hearing: Hearing) -> Decision | None:
    oracles = _speaking_oracles(hearing)
    if not oracles:
        return None
    if oracles[0].equivocated or any(held.ballot != oracles[0].ballot for held in oracles):
        return _escalated("oracles-differ")
    return _reached("oracle", oracles[0].fields)


def _finding(hearing: Hearing) -> Decision | None:
    if not hearing.opinions:
        return None
    exhibits = hearing.exhibits()
    # A finding binds no one whose evidence the verifier has not seen.
    found = {
        (opinion.result, opinion.claim)
        for opinion in hearing.opinions
        if opinion.result != "unable"
        and all(claim == opinion.claim for claim, _ in exhibits - opinion.exhibits)
    }
    if not found:
        return _escalated("evidence-fails") if _agree_on_rejected(hearing, exhibits) else None
    if len(found) > 1:
        return _escalated("findings-differ")
    ((result, upheld),) = found
    for held in hearing.witnesses.values():
        if held.ballot == upheld:
            return _reached("verifier", held.fields)
    return _escalated("evidence-equal" if result == "equal" else "evidence-fails")


def _agree_on_rejected(hearing: Hearing, exhibits: frozenset[Exhibit]) -> bool:
    """Closing ranks behind a claim that a verifier rejected must not spare it a second look."""
    claims = {claim for claim, _ in exhibits}
    return len(claims) == 1 and any(
        opinion.result in ("neither", "upheld")
        and claims <= {claim for claim, _ in opinion.exhibits} - {opinion.claim}
        for opinion in hearing.opinions
    )


def _vote(hearing: Hearing, policy: ConsensusPolicy, tallies: list[Tally]) -> Decision | None:
    if policy.require_oracle or not all(tally.winner for tally in tallies):
        return None
    method: Method = "majority"
    if policy.rule == "weighted":
        method = "weighted"
    elif all(len(tally.votes) == 1 and not tally.silent + tally.spoiled for tally in tallies):
        method = "unanimous"
    stances = hearing.witnesses.values()
    if policy.compare == "whole":
        return _reached(method, next(s.fields for s in stances if s.ballot == tallies[0].winner))
    decision = _reached(method, {t.field: t.winner for t in tallies if t.field and t.winner})
    decision.composite = all(held.ballot != decision.claim for held in stances)  # invariant 4
    return decision


def _undecided(hearing: Hearing, policy: ConsensusPolicy, tallies: list[Tally]) -> Decision:
    in_time = not hearing.deadline_passed
    stances = hearing.witnesses.values()
    silent = sum(held.ballot is Blank.SILENT for held in stances)
    if policy.require_oracle:
        if in_time and any(held.ballot is Blank.SILENT for held in hearing.oracles.values()):
            return _pending("awaiting-oracle")
    elif in_time and silent and (len(stances) == 1 or all(t.winnable for t in tallies)):
        return _pending("awaiting-witnesses")

    if _anyone_differs(hearing, tallies):
        if policy.on_dispute == "human":
            return _escalated("witnesses-differ")
        exhibits = hearing.exhibits()
        lapsed = hearing.lapsed_brief == exhibits or any(
            opinion.result == "unable" and opinion.exhibits == exhibits
            for opinion in hearing.opinions
        )
        waits = in_time and not lapsed
        decision = _pending("awaiting-verifier") if waits else _escalated("no-finding")
        decision.needs_verifier = True
        return decision
    if any(held.equivocated for held in stances):
        return _escalated("equivocation")
    reason = "no-oracle" if policy.require_oracle else "too-few"
    return Decision(ConsensusVerdict.CONSENSUS_FAILED, reason=reason)


def _count(hearing: Hearing, policy: ConsensusPolicy) -> list[Tally]:
    """One tally for each field that anyone stated, or one for the claim as a whole."""
    witnesses = hearing.witnesses
    panel = seats(tuple(witnesses), hearing.groups, policy)
    questions: Sequence[str | None] = ()
    if policy.compare == "fields":
        questions = sorted({name for held in witnesses.values() for name in held.fields})
    if not questions:
        whole = count(policy, panel, {name: held.ballot for name, held in witnesses.items()})
        # Which field's weights will apply is unknown until someone states a field.
        whole.winnable |= bool(policy.field_weights)
        return [whole]
    return [
        count(policy, panel, {name: _ballot(held, key) for name, held in witnesses.items()}, key)
        for key in questions
    ]


def _ballot(held: Stance, question: str | None) -> Ballot:
    if question is None or not isinstance(held.ballot, str):
        return held.ballot
    return held.fields.get(question, Blank.ABSTAINED)


def _anyone_differs(hearing: Hearing, tallies: list[Tally]) -> bool:
    claims = [held for held in hearing.witnesses.values() if held.fields]
    return any(
        len({_ballot(held, tally.field) for held in claims} - {Blank.ABSTAINED}) > 1
        for tally in tallies
    )


def _largest(ballots: list[Ballot]) -> Ballot | None:
    """None on a tie, so that a tie has no favourite."""
    match Counter(ballots).most_common(2):
        case [(only, _)]:
            return only
        case [(first, most), (_, next_most)] if most > next_most:
            return first
    return None


def _speaking_oracles(hearing: Hearing) -> list[Stance]:
    return [held for held in hearing.oracles.values() if held.fields or held.equivocated]


def _reached(
    method: Method,
    fields: Mapping[str, str],
    verdict: ConsensusVerdict = ConsensusVerdict.CONSENSUS_REACHED,
) -> Decision:
    return Decision(verdict, method, fields=fields, claim=claim_digest(fields))


def _pending(reason: str) -> Decision:
    return Decision(ConsensusVerdict.PENDING, reason=reason)


def _escalated(reason: str) -> Decision:
    return Decision(ConsensusVerdict.DIVERGENCE_ESCALATED, reason=reason)
