"""Disputes: what waits for a person, their rulings, and verifiers' briefs and findings."""

from collections.abc import Iterator

from cowitness.consensus.digests import field_digests
from cowitness.consensus.dossier import HALTED
from cowitness.consensus.records.events import Finding, FindingResult, Resolution
from cowitness.ledger import describing, drafting, explaining
from cowitness.ledger.briefs import Brief, BriefClaim, open_brief
from cowitness.ledger.client import Case, subject_of
from cowitness.ledger.drafting import Claim
from cowitness.ledger.explaining import Step
from cowitness.ledger.verbs.events import Events
from cowitness.ledger.views import Receipt, Status
from cowitness.signing.errors import InvalidInput, Refused
from cowitness.signing.text import fold, quoted


class Disputes(Events):
    def disputes(self, *, start: int = 0, by: str | None = None) -> Iterator[Status]:
        """The halted events that wait for a person, oldest first, opened from entry `start` on."""
        self._backend.sweep(None, by or self._by)
        halted = (describing.status(*found) for found in self._listed(HALTED, by, start))
        return (status for status in halted if not status.closed)

    def explain(self, event: str, *, by: str | None = None) -> list[Step]:
        """The whole story in order: claims, evidence, brief, finding, rule or ruling, actions."""
        case = self._case(event, by, sweep=True)
        return explaining.explain(case, self._contents(case))

    def resolve(
        self,
        event: str,
        *,
        reason: str,
        accept: str | None = None,
        claim: Claim | None = None,
        void: bool = False,
        replace: bool = False,
        seen: str | None = None,
        by: str | None = None,
    ) -> Receipt:
        """A person's ruling: `accept` a witness's claim, state another `claim`, or `void` it all.

        `accept` is a name, or a statement's id where one witness signed several claims. `seen`,
        from the status that the person read, refuses the ruling if testimony has changed since.
        Overruling an earlier ruling takes `replace`.
        """
        if (accept is not None) + (claim is not None) + void != 1:
            raise InvalidInput("bad-ruling", "A ruling takes just one of accept, claim and void.")
        registry = self._registry(by)
        registry.require(self._name(registry, by), "resolver")
        case = self._case(event, by)
        describing.require_whole(case)
        dossier, salt = case.dossier, self._salt(case)
        stated, spelled = (
            ({}, {}) if claim is None else drafting.normal_claim(claim, dossier.policy)
        )
        digest, data = drafting.document(
            salt, reason=reason, claim=stated or None, spelled=spelled or None
        )
        standing = dossier.ruling(case.registry, case.size)
        submission = self._draft(
            Resolution,
            case.registry,
            by,
            {digest: data},
            event=dossier.event,
            manifest=dossier.manifest.id,
            seen=seen or case.hearing().testimony(),
            accepts=None if accept is None else _statement_of(case, accept),
            fields=field_digests(salt, stated),
            replaces=standing.id if standing and replace else None,
            content=digest,
        )
        receipt = self._send(submission)
        if receipt.repeated and standing and standing.id != receipt.statement:
            raise Refused(
                "stale",
                f"That ruling was replaced by one of {quoted(standing.record.by)}.",
                hint="Read the status. To overrule a ruling, resolve with --replace.",
            )
        return receipt

    def briefs(self, *, by: str | None = None) -> list[str]:
        """The events whose brief this verifier may answer and has not."""
        return self._backend.briefed(self._name(self._registry(by), by))

    def brief(self, event: str, *, seen: str | None = None, by: str | None = None) -> Brief:
        """The conflicting claims and their evidence, without names, counts or order of arrival.

        Labels belong to one brief. To answer one that was read earlier, give its `statement`, or
        the start of that, as `seen`: a brief that has changed since is refused.
        """
        registry = self._registry(by)
        event = subject_of(event).partition(":")[2]
        brief = open_brief(event, self._backend.brief(event, self._name(registry, by)), registry)
        if not brief.statement.startswith(seen or ""):
            raise Refused("stale", "That is not the event's current brief.", "Read it again.")
        return brief

    def file_finding(
        self,
        brief: Brief,
        result: FindingResult,
        *,
        reason: str,
        claim: BriefClaim | str | None = None,
        by: str | None = None,
    ) -> Receipt:
        """A verifier's answer: `claim` (or its label) is "upheld", the evidence is "equal",
        "neither" claim holds, or the verifier was "unable" to judge.
        """
        digest, data = drafting.document(brief._salt, reason=reason)
        submission = self._draft(
            Finding,
            self._registry(by),
            by,
            {digest: data},
            event=brief.event,
            brief=brief.statement,
            result=result,
            claim=None if claim is None else brief._find(claim).digest,
            content=digest,
        )
        return self._send(submission)


def _statement_of(case: Case, accept: str) -> str:
    dossier, hearing = case.dossier, case.hearing()
    if dossier.word(accept):
        return accept
    for name, held in (*hearing.witnesses.items(), *hearing.oracles.items()):
        if fold(name) == fold(accept):
            words = held.words or dossier.words.get(name, [])
            claims = {word.claim: word.id for word in words if word.claim}
            if len(claims) > 1:
                raise Refused(
                    "ambiguous-claim",
                    f"{quoted(name)} signed several claims.",
                    hint=f"Accept one by its statement: {' or '.join(claims.values())}",
                )
            if claims:
                return claims.popitem()[1]
    raise Refused("no-such-claim", f"{quoted(accept)} has no claim on {quoted(dossier.event)}.")
