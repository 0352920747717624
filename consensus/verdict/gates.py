"""Decides a verdict. The gates are tried in order, and the first that gives one wins."""

from collections.abc import Collection, Mapping, Sequence

from cowitness.consensus.format.digests import claim_digest
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict, Method
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import Blank, Stance, VerdictInputs
from cowitness.consensus.verdict.scale import agreed, near
from cowitness.consensus.verdict.vote import VoteCount, count


def decide(inputs: VerdictInputs, policy: ConsensusPolicy) -> Decision:
    tallies = count(inputs, policy)
    decision = (
        _resolution(inputs, policy)
        or _single_witness(inputs, policy)
        or _oracle(inputs, policy)
        or _finding(inputs, policy)
        or _vote(inputs, policy, tallies)
        or _undecided(inputs, policy, [tally for tally in tallies if tally.required])
    )
    if decision.left_open:
        decision = _completed(decision, inputs, policy, tallies)
    decision.tallies, decision.inputs, decision.policy = tallies, inputs, policy
    return decision


def _resolution(inputs: VerdictInputs, policy: ConsensusPolicy) -> Decision | None:
    if (ruling := inputs.ruling) is None:
        return None
    if not ruling.fields:
        return Decision(ConsensusVerdict.CONSENSUS_FAILED, "human", "void")
    left_open = policy.form.left_to_others([ruling.witness]) if ruling.witness else ()
    return _reached("human", ruling.fields, left_open)


def _completed(
    partial: Decision, inputs: VerdictInputs, policy: ConsensusPolicy, tallies: list[VoteCount]
) -> Decision:
    """An accepted or upheld claim settles its own fields, and the later gates decide the rest."""
    rest = [tally for tally in tallies if tally.field in partial.left_open]
    won = () if policy.require_oracle else rest
    fields = {tally.field: tally.winner for tally in won if tally.field and tally.winner}
    if partial.method == "human":
        lower = _oracle(inputs, policy, partial.left_open)
        if lower is None and _is_judged(inputs):
            lower = _finding(inputs, policy)
        if lower and not lower.verdict.proceeds:  # no vote may stand in for these
            is_final = lower.verdict.halts and not lower.needs_verifier
            return lower if is_final else _escalated("no-finding")
        if lower and lower.method == "oracle":
            fields, partial.completed_by = dict(lower.fields), lower
        elif lower and (given := lower.fields.keys() & set(partial.left_open)):
            fields |= {name: lower.fields[name] for name in given}
            partial.completed_by = lower
    if unsettled := [tally for tally in rest if tally.required and tally.field not in fields]:
        return _undecided(inputs, policy, unsettled, ask_verifier=False)
    partial.fields, partial.composite = {**fields, **partial.fields}, bool(fields)
    partial.claim = claim_digest(partial.fields)
    return partial


def _single_witness(inputs: VerdictInputs, policy: ConsensusPolicy) -> Decision | None:
    # It is the manifest that makes a witness single, never the others' silence (invariant 2).
    if len(inputs.witnesses) != 1 or policy.require_oracle or _speaking_oracles(inputs):
        return None
    if (policy.min_orgs or 1) > 1:
        return None
    (only,) = inputs.witnesses.values()
    if not only.fields.keys() >= set(policy.form.required):  # an import's blank cell
        return None
    return _reached("single", only.fields) if only.fields else None


def _oracle(
    inputs: VerdictInputs, policy: ConsensusPolicy, only: Collection[str] = ()
) -> Decision | None:
    """Under a form, `only` limits it to those fields."""
    oracles = _speaking_oracles(inputs)
    if not oracles:
        return None
    if any(held.equivocated for held in oracles):
        return _escalated("oracles-differ")
    if not policy.form.closed:
        same = all(held.ballot == oracles[0].ballot for held in oracles)
        return _reached("oracle", oracles[0].fields) if same else _escalated("oracles-differ")
    fields = {}
    for name in only or policy.form.questions:
        said = [held.fields[name] for held in oracles if name in held.fields]
        if said and (value := agreed(inputs.scales.get(name), said)):
            fields[name] = value
        elif name in policy.form.required:
            return _escalated("oracles-differ")
    decision = _reached("oracle", fields)
    decision.composite = all(held.ballot != decision.claim for held in oracles)
    return decision


def _finding(inputs: VerdictInputs, policy: ConsensusPolicy) -> Decision | None:
    if not inputs.findings:
        return None
    exhibits = inputs.exhibits()
    # A finding binds no one whose evidence the verifier has not seen.
    found = {
        (finding.result, finding.claim)
        for finding in inputs.findings
        if finding.result != "unable"
        and all(claim == finding.claim for claim, _ in exhibits - finding.exhibits)
    }
    if not found:
        if _agree_on_rejected(inputs, policy):
            return _escalated("evidence-fails")
        binds = inputs.rules.findings_bind_votes and _is_judged(inputs)
        return _for_verifier(inputs) if binds else None
    if len(found) > 1:
        return _escalated("findings-differ")
    ((result, upheld),) = found
    if authors := [name for name, held in inputs.witnesses.items() if held.ballot == upheld]:
        fields = inputs.witnesses[authors[0]].fields
        return _reached("verifier", fields, policy.form.left_to_others(authors))
    return _escalated("evidence-equal" if result == "equal" else "evidence-fails")


def _is_judged(inputs: VerdictInputs) -> bool:
    """Whether a verifier has rejected any claim."""
    return any(finding.result in ("upheld", "neither") for finding in inputs.findings)


def _agree_on_rejected(inputs: VerdictInputs, policy: ConsensusPolicy) -> bool:
    """Closing ranks behind a claim that a verifier rejected must not spare it a second look."""

    def alike(one: str, other: str | None) -> bool:
        if one == other or not policy.form.closed:
            return one == other
        a, b = inputs.claims.get(one, {}), inputs.claims.get(other, {})
        return other is not None and all(
            name in a and name in b and near(inputs.scales.get(name), a[name], b[name])
            for name in policy.form.required
        )

    claims = {claim for claim, _ in inputs.exhibits()}
    return bool(claims) and any(
        all(alike(seen, claim) for claim in claims) and not alike(seen, finding.claim)
        for finding in inputs.findings
        if finding.result in ("neither", "upheld")
        for seen in {claim for claim, _ in finding.exhibits}
    )


def _vote(
    inputs: VerdictInputs, policy: ConsensusPolicy, tallies: list[VoteCount]
) -> Decision | None:
    if policy.require_oracle or not all(tally.winner for tally in tallies if tally.required):
        return None
    won = [tally for tally in tallies if tally.winner]
    method: Method = "majority"
    if policy.rule == "weighted":
        method = "weighted"
    elif not any(t.silent or t.spoiled or _differ(t, t.votes) for t in won):
        method = "unanimous"
    stances = inputs.witnesses.values()
    if policy.compare == "whole":
        return _reached(method, next(s.fields for s in stances if s.ballot == tallies[0].winner))
    decision = _reached(method, {t.field: t.winner for t in won if t.field and t.winner})
    decision.composite = all(held.ballot != decision.claim for held in stances)  # invariant 4
    return decision


def _undecided(
    inputs: VerdictInputs,
    policy: ConsensusPolicy,
    tallies: list[VoteCount],
    *,
    ask_verifier: bool = True,
) -> Decision:
    in_time = not inputs.deadline_passed
    stances = inputs.witnesses.values()
    silent = sum(held.ballot is Blank.SILENT for held in stances)
    if policy.require_oracle:
        if in_time and any(held.ballot is Blank.SILENT for held in inputs.oracles.values()):
            return _pending("awaiting-oracle")
    elif in_time and silent and (len(stances) == 1 or all(t.winnable for t in tallies)):
        return _pending("awaiting-witnesses")

    if any(_differ(tally, tally.said.values()) for tally in tallies):
        if policy.on_dispute == "verifier" and ask_verifier:
            return _for_verifier(inputs)
        return _escalated("witnesses-differ")
    if any(held.equivocated for held in stances):
        return _escalated("equivocation")
    reason = "no-oracle" if policy.require_oracle else "too-few"
    if policy.min_orgs and reason == "too-few":
        without = count(inputs, policy.model_copy(update={"min_orgs": None}))
        if all(tally.winner for tally in without if tally.required):
            reason = "too-few-orgs"
    return Decision(ConsensusVerdict.CONSENSUS_FAILED, reason=reason)


def _for_verifier(inputs: VerdictInputs) -> Decision:
    exhibits = inputs.exhibits()
    lapsed = inputs.lapsed_brief == exhibits or any(
        finding.result == "unable" and finding.exhibits == exhibits for finding in inputs.findings
    )
    too_late = inputs.deadline_passed or lapsed
    decision = _escalated("no-finding") if too_late else _pending("awaiting-verifier")
    decision.needs_verifier = True
    return decision


def _differ(tally: VoteCount, digests: Collection[str]) -> bool:
    return bool(digests) and agreed(tally.scale, digests) is None


def _speaking_oracles(inputs: VerdictInputs) -> list[Stance]:
    return [held for held in inputs.oracles.values() if held.fields or held.equivocated]


def _reached(method: Method, fields: Mapping[str, str], left_open: Sequence[str] = ()) -> Decision:
    claim, verdict = claim_digest(fields), ConsensusVerdict.CONSENSUS_REACHED
    if method == "single":
        verdict = ConsensusVerdict.SINGLE_WITNESS
    return Decision(verdict, method, fields=fields, claim=claim, chosen=claim, left_open=left_open)


def _pending(reason: str) -> Decision:
    return Decision(ConsensusVerdict.PENDING, reason=reason)


def _escalated(reason: str) -> Decision:
    return Decision(ConsensusVerdict.DIVERGENCE_ESCALATED, reason=reason)
