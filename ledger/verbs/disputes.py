"""Disputes: what waits for a person, their rulings, and verifiers' briefs and findings."""

from collections.abc import Iterator

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.events.state import HALTED
from cowitness.consensus.format.digests import field_digests
from cowitness.consensus.records.events import FindingRecord, FindingResult, Resolution
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.declarations import over_http, verb
from cowitness.ledger.results.briefs import Brief, BriefClaim, find_claim, open_brief, salt_of
from cowitness.ledger.results.explain import Step, steps_of
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.views import Receipt, Status
from cowitness.ledger.session import subject_of
from cowitness.ledger.verbs.events import EventVerbs


class DisputeVerbs(EventVerbs):
    """Rulings, briefs and findings."""

    @verb
    @over_http
    def disputes(
        self,
        *,
        where: EventFilter | None = None,
        newest_first: bool = False,
        short: bool = False,
        start: int = 0,
        by: str | None = None,
    ) -> Iterator[Status]:
        """List the events that wait for a person, halted or held up, oldest first.

        Raises as `events` does.
        """
        halted = self._statuses(HALTED, Search.of(where, newest_first), short, start, by)
        return (status for status in halted if not status.closed)

    @verb
    def explain(self, event: str, *, by: str | None = None) -> list[Step]:
        """Tell an event's whole story in order, with why each losing claim lost.

        Raises `blind`, as `status` does.
        """
        loaded = self._session.event(event, by)
        return steps_of(loaded, self._session.contents(loaded))

    @verb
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
        """As a person, rule on an event: accept a claim, state another, or void it.

        A policy may need the same ruling from several people.

        Args:
            accept: The witness or oracle whose claim stands. If it signed several, give the
                statement's id.
            claim: Another claim stands, under your signature.
            void: Nothing stands. This is final.
            replace: Overrule an earlier ruling.
            seen: The "seen" field in the JSON of the status that you read. The ruling is refused if
                the testimony, the ruling or the round has changed since, so a name can then stand
                for an amended claim.

        Raises `stale`, `bad-ruling`, `no-such-claim`, `ambiguous-claim`, `not-human`,
        `not-permitted`, `party-to-event`, `reason-required` or `void`.
        """
        registry = self._session.registry(by)
        registry.require(self._session.name(registry, by), "resolver")
        loaded = self._session.event(event, by)
        if (accept is not None) + (claim is not None) + void != 1:
            raise InvalidInput("bad-ruling", "A ruling takes just one of accept, claim and void.")
        loaded.require_whole()
        # Unless it replaces one, the rules refuse it after another's ruling, and know a repeat.
        loaded.require_seen(seen, with_ruling=replace)
        state, salt = loaded.state, self._session.salt(loaded)
        stated, spelled = ({}, {}) if claim is None else drafting.normal_claim(claim, state.policy)
        digest, data = drafting.document(
            salt, reason=reason, claim=stated or None, spelled=spelled or None
        )
        same, unfinished = state.standing_rulings(loaded.registry, loaded.size)
        standing = same[-1] if same else None
        submission = self._session.draft(
            Resolution,
            loaded.registry,
            by,
            {digest: data},
            event=state.event,
            manifest=state.round.start.id,
            seen=loaded.inputs().testimony(),
            accepts=None
            if accept is None
            else _statement_of(loaded, accept, pinned=seen is not None),
            fields=field_digests(salt, state.policy.form.voted(stated)),
            replaces=standing.id if standing and replace else None,  # refused if another came since
            content=digest,
        )
        receipt = self._session.send(submission)
        last = [*same, *unfinished]
        if receipt.repeated and last and all(each.id != receipt.statement for each in last):
            raise Refused(
                "stale",
                f"That ruling was replaced by one of {quoted(last[-1].record.by)}.",
                hint="Read the status. To overrule a ruling, resolve with --replace."
                if same
                else "To give it again, give another reason.",
            )
        return receipt

    @verb
    def briefs(self, *, by: str | None = None) -> list[str]:
        """As a verifier, list the events whose brief waits for your finding."""
        return self._session.backend.briefed(self._session.name(self._session.registry(by), by))

    @verb
    def brief(self, event: str, *, seen: str | None = None, by: str | None = None) -> Brief:
        """As a verifier, read the conflicting claims and their evidence, without names or counts.

        Args:
            seen: The `statement` of a brief that you read earlier, or its start. Labels belong to
                one brief, so another is refused.

        Raises `stale`, `no-brief` or `party-to-event`.
        """
        registry = self._session.registry(by)
        event = subject_of(event).partition(":")[2]
        brief = open_brief(
            event, self._session.backend.brief(event, self._session.name(registry, by)), registry
        )
        if not brief.statement.startswith(seen or ""):
            raise Refused("stale", "That is not the event's current brief.", "Read it again.")
        return brief

    @verb
    def file_finding(
        self,
        brief: Brief,
        result: FindingResult,
        *,
        reason: str,
        claim: BriefClaim | str | None = None,
        by: str | None = None,
    ) -> Receipt:
        """As a verifier, sign your answer to a brief.

        Args:
            result: One claim is "upheld", the evidence is "equal", "neither" claim holds, or you
                are "unable" to judge. All but the first send the event to a person.
            reason: Why, citing the evidence. It is signed and kept.
            claim: The label of the claim that you uphold.

        Raises `stale`, `not-in-brief` or `already-found`.
        """
        digest, data = drafting.document(salt_of(brief), reason=reason)
        submission = self._session.draft(
            FindingRecord,
            self._session.registry(by),
            by,
            {digest: data},
            event=brief.event,
            brief=brief.statement,
            result=result,
            claim=None if claim is None else find_claim(brief, claim).digest,
            content=digest,
        )
        return self._session.send(submission)


def _statement_of(loaded: LoadedEvent, accept: str, *, pinned: bool) -> str:
    """Unless the testimony is `pinned`, a name will not do for one who has changed its claim."""
    state, inputs = loaded.state, loaded.inputs()
    if state.word(accept):
        return accept
    for name, held in (*inputs.witnesses.items(), *inputs.oracles.items()):
        if fold(name) == fold(accept):
            words = held.words or state.words.get(name, [])
            claims = {word.claim: word.id for word in words if word.claim}
            if len(claims) > 1:
                raise Refused(
                    "ambiguous-claim",
                    f"{quoted(name)} signed several claims.",
                    hint=f"Accept one by its statement: {' or '.join(claims.values())}",
                )
            ever = {w.claim for each in state.rounds for w in each.words.get(name, ()) if w.claim}
            if claims and len(ever) > 1 and not pinned:
                raise Refused(
                    "ambiguous-claim",
                    f"{quoted(name)} has changed its claim, perhaps since you read it.",
                    hint="Read the status again. To accept the claim that it shows, give its "
                    f"statement: {claims.popitem()[1]}",
                )
            if claims:
                return claims.popitem()[1]
    raise Refused("no-such-claim", f"{quoted(accept)} has no claim on {quoted(state.event)}.")
