"""The guard on its own: signed testimony in, a verdict out, with no ledger."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cowitness.common.errors import InvalidInput, Refused, VerificationFailed
from cowitness.common.text import fold, quoted
from cowitness.consensus import parties
from cowitness.consensus.format.digests import (
    claim_digest,
    content_digest,
    digest_of,
    field_digests,
)
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.entries import Statement
from cowitness.consensus.records.events import (
    Attestation,
    ConsensusVerdict,
    Method,
    Recollection,
    Testimony,
)
from cowitness.consensus.verdict.gates import decide
from cowitness.consensus.verdict.inputs import Stance, VerdictInputs, Word, stance
from cowitness.signing.canonical import canonical, normal
from cowitness.signing.envelope import Envelope
from cowitness.signing.keys import PublicKey, Signer
from cowitness.signing.signers.external import checked


@dataclass(frozen=True)
class EventWitness:
    """What one agent signed. `event_hash` is its claim's digest, or None for an abstention."""

    agent_id: str
    event_hash: str | None
    signature: bytes
    payload: bytes
    """The bytes that were signed."""


@dataclass(frozen=True, kw_only=True)
class SharedEvent:
    """An event and its signed testimony, held in memory.

    `panel` and `oracles` name who may speak, and with which key.
    `origin` keeps one deployment's signatures from counting in another. A random `salt` keeps
    short claims from being guessed from their digests.
    """

    event_id: str
    panel: Mapping[str, PublicKey]
    witnesses: Sequence[EventWitness] = ()
    oracles: Mapping[str, PublicKey] = field(default_factory=dict)
    oracle_attestation: EventWitness | None = None
    groups: Sequence[Sequence[str]] = ()
    deadline_passed: bool = False
    origin: str = "standalone"
    salt: bytes = b""

    def hash(self, claim: Mapping[str, Any]) -> str:
        """The digest that stands for a claim in this event."""
        return claim_digest(field_digests(self.salt, normal(claim)))

    def sign(
        self,
        agent_id: str,
        claim: Mapping[str, Any] | None,
        key: Signer,
        *,
        evidence: Sequence[str] = (),
    ) -> EventWitness:
        """An agent's testimony. `None` abstains; `evidence` holds URIs."""
        if claim is not None and (not isinstance(claim, Mapping) or not claim):
            raise InvalidInput("bad-claim", "A claim is a JSON object with at least one field.")
        document = {"claim": normal(claim or {}), "evidence": [{"uri": uri} for uri in evidence]}
        record = (Attestation if agent_id in self.oracles else Recollection)(
            origin=self.origin,
            by=agent_id,
            event=self.event_id,
            manifest=_terms(self),
            fields=field_digests(self.salt, document["claim"]),
            content=content_digest(self.salt, canonical(document)),
            evidence=len(evidence),
        )
        envelope = Statement.sign(record, checked(agent_id, key)).envelope
        event_hash = claim_digest(record.fields) if claim else None
        return EventWitness(record.by, event_hash, envelope.signature, envelope.payload)

    def including(self, *testimony: EventWitness) -> SharedEvent:
        """The same event with more witnesses' testimony."""
        return replace(self, witnesses=(*self.witnesses, *testimony))


@dataclass(frozen=True)
class ConsensusManifest:
    """The guard's result: a verdict, its directive and its dissenters.

    `manifest_digest` binds the inputs, the policy and the outcome.
    """

    event_id: str
    verdict: ConsensusVerdict
    method: Method | None
    reconciled_event_hash: str | None
    dissenters: tuple[str, ...]
    composite: bool
    directive: str
    manifest_digest: str


class DivergentMemoryGuard:
    """Decides a `SharedEvent` without a ledger, by the rules that a ledger and its auditor run."""

    @staticmethod
    def evaluate_event(event: SharedEvent, policy: ConsensusPolicy) -> ConsensusManifest:
        """Raises on testimony that does not belong: a verdict never rests on part of its input."""
        _check_terms(event, policy)
        attestations = [event.oracle_attestation] if event.oracle_attestation else []
        names = sorted(event.panel)
        inputs = VerdictInputs(
            _terms(event),
            _stances(event, policy, Recollection, event.panel, event.witnesses),
            _stances(event, policy, Attestation, event.oracles, attestations),
            groups=sorted(sorted(map(names.index, group)) for group in event.groups),
            deadline_passed=event.deadline_passed,
        )
        decision = decide(inputs, policy)
        outcome = [inputs.digest(policy.digest), decision.verdict, decision.method, decision.claim]
        return ConsensusManifest(
            event.event_id,
            decision.verdict,
            decision.method,
            decision.claim,
            tuple(decision.dissenters()),
            decision.composite,
            decision.directive(),
            digest_of("outcome", outcome),
        )


def _terms(event: SharedEvent) -> str:
    keys = [{name: str(key) for name, key in side.items()} for side in (event.panel, event.oracles)]
    groups = sorted(map(sorted, event.groups))
    return digest_of("terms", [event.origin, event.event_id, *keys, groups, event.salt.hex()])


def _check_terms(event: SharedEvent, policy: ConsensusPolicy) -> None:
    if policy.form.closed or policy.min_orgs:
        raise InvalidInput(
            "needs-ledger",
            "A form needs the claims' values, and min_orgs the witnesses' organisations.",
            hint="The guard alone has neither. Use this policy in a Ledger.",
        )
    names = [fold(name) for name in (*event.panel, *event.oracles)]
    keys = [*event.panel.values(), *event.oracles.values()]
    grouped = [name for group in event.groups for name in group]
    if len(set(names)) != len(names) or len(set(grouped)) != len(grouped):
        raise Refused("listed-twice", "A name is listed twice; each has one voice.")
    if len(set(keys)) != len(keys) or not all(key.is_sound() for key in keys):
        raise Refused("key-taken", "Each name needs a sound key of its own.")
    if not set(grouped) <= set(event.panel) or not all(event.groups):
        raise Refused("not-a-witness", "A group is made of witnesses on the panel.")
    parties.check_panel(policy, list(event.panel))
    for name in event.panel:
        parties.check_permitted(policy, "witness", name)
    for name in event.oracles:
        parties.check_permitted(policy, "oracle", name)


def _stances(
    event: SharedEvent,
    policy: ConsensusPolicy,
    kind: type[Testimony],
    keys: Mapping[str, PublicKey],
    testimony: Sequence[EventWitness],
) -> dict[str, Stance]:
    words: dict[str, dict[str, Word]] = {name: {} for name in sorted(keys)}
    terms = _terms(event)
    for said in testimony:
        if said.agent_id not in keys:
            code = "not-a-witness" if kind is Recollection else "not-an-oracle"
            raise Refused(code, f"The event does not name {quoted(said.agent_id)} in that role.")
        envelope = Envelope(kind.payload_type(), said.payload, keys[said.agent_id], said.signature)
        statement: Statement[Any] = Statement.open(envelope.verify())
        word = Word.of(statement, depth=0)
        if word.record.manifest != terms:
            raise Refused("wrong-manifest", f"{quoted(said.agent_id)} signed for another event.")
        if (word.record.by, word.claim) != (said.agent_id, said.event_hash):
            raise VerificationFailed("bad-signature", "The name or hash is not what was signed.")
        if kind is Recollection and word.claim:
            parties.check_evidence(policy, word.record.evidence)
        words[said.agent_id][word.id] = word
    return {name: stance(list(spoken.values())) for name, spoken in words.items()}
