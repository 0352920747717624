"""Listing events, reading one, and ruling on it."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from cowitness.consensus import ConsensusPolicy, ConsensusVerdict
from cowitness.consensus.format.model import Digest
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.interfaces.console.calls.actions import action_row
from cowitness.interfaces.console.calls.base import (
    ANY_REASON,
    Calls,
    Json,
    fact_rows,
    filter_in,
    paged,
    parts,
    position,
    why_not,
)
from cowitness.interfaces.console.calls.requests import denial_rows, request_row
from cowitness.interfaces.console.comparison import ClaimComparison
from cowitness.interfaces.console.differences import leaves
from cowitness.ledger import InvalidInput, Ledger, Refused, Status, wording
from cowitness.ledger.wording import Fact, Phrase, names
from cowitness.signing.canonical import parse_json

_OF_A_ROUND = ("recollection", "attestation", "failure", "finding", "resolution")
_FIELDS_NAMED = 3


class EventCalls(Calls):
    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self.evidence = self.offered(ledger.evidence, "event", "digest")

    def events(
        self,
        show: Literal["disputes", "failed", "all"] = "disputes",
        start: str = "0",
        **filters: str,
    ) -> Json:
        ledger, where, first = self._ledger, filter_in(filters), position(start)
        find = (
            ledger.disputes
            if show == "disputes"
            else partial(ledger.events, failed=show == "failed")
        )
        found = find(where=where, newest_first=True, short=True, start=first, by=self._name)
        return paged((status.index, [inbox_row(status)]) for status in found)

    def event(self, event: str, compare: Literal["yes", "no"] = "no") -> Json:
        """All its parts are of one reading. The comparison reads files, so it is asked for."""
        event = event.strip()
        shown = self._ledger.snapshot(event, by=self._name)
        status, steps = shown.ledger.status(event), shown.ledger.explain(event)
        began = max((step.index or 0 for step in steps if step.kind == "reopening"), default=0)
        reopen = partial(Ledger.reopen, event=event, reason=ANY_REASON)
        void = partial(Ledger.resolve, event=event, reason=ANY_REASON, void=True, replace=True)
        found: Json = {
            "status": status.to_json(),
            "version": shown.newest_version,
            "steps": [
                step.to_json()
                | {"facts": fact_rows(wording.step_facts(step))}
                | {"set_aside": step.kind in _OF_A_ROUND and (step.index or 0) < began}
                for step in steps
            ],
            "barred": why_not(shown, void),
            "reopenable": not shown.refusal(reopen),
            "may_reword": not shown.refusal(partial(reopen, question="Another question?")),
            "denials": denial_rows(shown, status.event, self._name),
            "actions": [action_row(shown, each) for each in status.actions],
            "requests": [request_row(each) for each in status.requests],
        }
        if compare == "yes":
            policy = shown.ledger.policy(status.policy, version=status.policy_version)
            claims = ClaimComparison(status, [e for e in steps if (e.index or 0) >= began], policy)
            found["comparison"] = claims.to_json(partial(shown.ledger.evidence, event))
            held_up = status.held_up and Phrase(" Held up: ", wording.held_up(status.held_up), ".")
            found["summary"] = {
                "state": wording.event_state(status),
                "meaning": parts(Phrase(wording.standing(status), held_up)),
                "facts": fact_rows(_facts(status, policy, shown.newest_version, claims)),
            }
        return found

    def witnesses(self, **filters: str) -> Json:
        records = self._ledger.witnesses(where=filter_in(filters), by=self._name)
        return {"items": [record.to_json() for record in records], "next": None}

    def preview(self, event: str, claim: str | None = None, accept: str | None = None) -> Json:
        """What a ruling would put in force, and what the gate would then say of each action."""
        shown, stated = self._ledger.snapshot(event, by=self._name), _claim_in(claim)
        status = shown.ledger.status(event)
        preview = shown.preview(
            lambda it: it.resolve(
                event, reason=ANY_REASON, accept=accept, claim=stated, replace=True
            )
        )
        refused = {e.record["action"] for e in shown.ledger.history(event) if e.kind == "refusal"}
        effects = wording.ruling_effects(status, preview, sorted(refused))
        found = preview.to_json() | {
            "effects": list(map(parts, effects)),
            "dropped": [],
            "added": [],
        }
        # A closed form refuses a wrong field itself.
        policy = shown.ledger.policy(status.policy, version=status.policy_version)
        return (
            found
            if stated is None or policy.form.closed
            else found | _other_fields(status, preview.claim)
        )

    def resolve(
        self,
        event: str,
        seen: Digest,
        reason: str,
        accept: str | None = None,
        claim: str | None = None,
        void: bool = False,
        replaces: int | None = None,
        other_fields: bool = False,
        number: int | None = None,
    ) -> Json:
        """`claim` is the text as typed: a browser's parser would round numbers and drop keys.

        `replaces` is the entry of the ruling that the person means to overrule, and `other_fields`
        their word that the claim is meant to have other fields than the witnesses' claims.
        `number` is the round that was shown, since rounds without testimony have the same `seen`.
        """
        if claim is not None and not other_fields:
            preview = self.preview(event, claim)
            if preview["dropped"] or preview["added"]:
                message = "The claim has other fields than the witnesses gave."
                raise Refused("other-fields", message, "Correct it, or confirm that you mean it.")
        ledger = self._ledger.snapshot(event, by=self._name).ledger
        status = ledger.status(event)
        if number not in (None, status.round):
            raise Refused("stale", "The event was reopened since you read it.", "Read it again.")
        if replaces not in (None, status.ruling and status.ruling.index):
            raise Refused("stale", "The ruling changed since you read it.", "Read it again.")
        return ledger.resolve(
            event,
            reason=reason,
            accept=accept,
            claim=_claim_in(claim),
            void=void,
            replace=replaces is not None,
            seen=seen,
        ).to_json()

    def reopen(
        self,
        event: str,
        seen: Digest,
        number: int,
        ruling: int | None,
        reason: str,
        question: str | None = None,
    ) -> Json:
        """`seen`, the round's `number` and the entry of the `ruling` are as they were shown."""
        ledger = self._ledger.snapshot(event, by=self._name).ledger
        status = ledger.status(event)
        now = (status.seen, status.round, status.ruling and status.ruling.index)
        if now != (seen, number, ruling):
            raise Refused("stale", "The event changed since you read it.", "Read it again.")
        ledger.reopen(event, reason=reason, question=question)
        reopenings = [each.index for each in ledger.history(event) if each.kind == "reopening"]
        return {"index": reopenings[number - 1]}


def inbox_row(status: Status) -> Json:
    fields = [name for name in status.undecided if name in status.differing_fields]
    fields = fields or status.differing_fields
    lines = [Phrase(f"Held up: {status.held_up}" if status.held_up else wording.standing(status))]
    if fields and status.verdict is ConsensusVerdict.DIVERGENCE_ESCALATED:
        more = f" and {len(fields) - _FIELDS_NAMED} more" if fields[_FIELDS_NAMED:] else None
        lines = [Phrase("Differ on ", names(*fields[:_FIELDS_NAMED]), more)]
    if status.failed:
        lines.append(Phrase("Failed: ", names(*status.failed)))
    if any(each.current for each in status.unfinished_rulings):
        lines.append(Phrase("A ruling waits for another person"))
    return {
        "event": status.event,
        "opened": status.opened.isoformat(),
        "lines": list(map(parts, lines)),
    }


def _facts(
    status: Status, policy: ConsensusPolicy, newest_version: int, claims: ClaimComparison
) -> Iterator[Fact]:
    yield from wording.terms(status, newest_version)
    if policy.resolvers is not None:
        yield "May rule", wording.people(names_in(policy.resolvers), teams_in(policy.resolvers))
    yield from wording.failures(status)
    yield from (("Finding", claims.finding(each)) for each in status.findings)
    yield from wording.outcome(status)
    if acted := dict.fromkeys(each.action for each in status.actions):
        yield "Acted on", Phrase(names(*acted), ": see Actions below")


def _claim_in(text: str | None) -> Any:
    """To the ledger, None is no claim at all, so JSON's null must not pass for it."""
    if text is not None and (claim := parse_json(text)) is None:
        raise InvalidInput("bad-claim", "A claim is a JSON object, and not null.")
    return None if text is None else claim


def _other_fields(status: Status, claim: Json) -> Json:
    """The fields that a stated claim has `dropped` from the witnesses' claims, and `added`."""
    said = (each for speaker in (*status.witnesses, *status.oracles) for each in speaker.statements)
    known = [_paths(each.claim) for each in said if each.claim and each.standing != "amended"]
    paths = _paths(claim)
    if not known or paths in known:
        return {}
    given = set.union(*known)
    return {"dropped": sorted(given - paths), "added": sorted(paths - given)}


def _paths(claim: Json) -> set[str]:
    """A list counts as one field, however long it is."""
    return {path.removeprefix(".") for path, _ in leaves("", {0: _without_lists(claim)})}


def _without_lists(value: Any) -> Any:
    return {key: _without_lists(each) for key, each in value.items()} if type(value) is dict else 0
