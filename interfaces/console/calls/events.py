"""Listing events, reading one, and ruling on it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from cowitness.consensus import ConsensusPolicy, ConsensusVerdict
from cowitness.consensus.format.digests import digest_of
from cowitness.consensus.format.model import Digest
from cowitness.consensus.format.teams import names_in, teams_in
from cowitness.interfaces.console.calls.actions import action_row, call_row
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
from cowitness.ledger import InvalidInput, Ledger, Refused, Snapshot, Status, wording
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
        found: Json = {
            "status": status.to_json(),
            "version": shown.newest_version,
            "steps": [
                step.to_json()
                | {"facts": fact_rows(wording.step_facts(step))}
                | {"set_aside": step.kind in _OF_A_ROUND and (step.index or 0) < began}
                for step in steps
            ],
            "barred": why_not(shown, voiding(event)),
            "reopenable": not shown.refusal(reopen),
            "may_reword": not shown.refusal(partial(reopen, question="Another question?")),
            "denials": denial_rows(shown, status.event, self._name),
            "actions": [action_row(shown, each) for each in status.actions],
            "not_gated": [call_row(each) for each in status.not_gated],
            "requests": [request_row(each) for each in status.requests],
        }
        if compare == "yes":
            policy = shown.ledger.policy(status.policy, version=status.policy_version)
            claims = ClaimComparison(status, [e for e in steps if (e.index or 0) >= began], policy)
            found["comparison"] = claims.to_json(partial(shown.ledger.evidence, event), shown.won())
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

    def preview(
        self, event: str, claim: str | None = None, accept: str | None = None, void: bool = False
    ) -> Json:
        """What a ruling would put in force, and what would follow."""
        return _ruling_preview(self._ledger.snapshot(event, by=self._name), claim, accept, void)

    def preview_reopening(self, event: str, question: str | None = None) -> Json:
        return _reopening_preview(self._ledger.snapshot(event, by=self._name), question)

    def resolve(
        self,
        event: str,
        seen: Digest,
        foreseen: Digest,
        reason: str,
        accept: str | None = None,
        claim: str | None = None,
        void: bool = False,
        other_fields: bool = False,
    ) -> Json:
        """`seen` is of the status that was shown, and `foreseen` of the preview.

        `claim` is the text as typed: a browser's parser would round numbers and drop keys.
        `other_fields` is the person's word that it is meant to have other fields than the
        witnesses' claims.
        """
        shown = self._as_seen(event, seen)
        preview = _require_foreseen(foreseen, _ruling_preview(shown, claim, accept, void))
        if (preview["dropped"] or preview["added"]) and not other_fields:
            message = "The claim has other fields than the witnesses gave."
            raise Refused("other-fields", message, "Correct it, or confirm that you mean it.")
        ruled: Json = {"accept": accept, "claim": _claim_in(claim), "void": void}
        return shown.ledger.resolve(
            event, reason=reason, replace=True, seen=seen, **ruled
        ).to_json()

    def reopen(
        self, event: str, seen: Digest, foreseen: Digest, reason: str, question: str | None = None
    ) -> Json:
        """`seen` and `foreseen` are as for `resolve`."""
        shown = self._as_seen(event, seen)
        _require_foreseen(foreseen, _reopening_preview(shown, question))
        number = shown.ledger.status(event).round
        shown.ledger.reopen(event, reason=reason, question=question, seen=seen)
        reopenings = [e.index for e in shown.ledger.history(event) if e.kind == "reopening"]
        return {"index": reopenings[number - 1]}

    def _as_seen(self, event: str, seen: str) -> Snapshot[Ledger]:
        """Whoever lost a race is told to whom, before any other refusal."""
        shown = self._ledger.snapshot(event, by=self._name)
        status = shown.ledger.status(event)
        if status.seen != seen:
            ruled = status.ruling and Phrase(" ", wording.ruling(status.ruling)).clipped(200)
            now = f"It is now {wording.event_state(status).lower()}, in round {status.round}."
            raise Refused("stale", f"The event changed since you read it. {now}{ruled or ''}")
        return shown


def voiding(event: str) -> Callable[[Ledger], object]:
    """The ruling that anyone who may rule could give. Trying it tells whether the person may."""
    return partial(Ledger.resolve, event=event, reason=ANY_REASON, void=True, replace=True)


def _ruling_preview(
    shown: Snapshot[Ledger], claim: str | None, accept: str | None, void: bool
) -> Json:
    status, stated = shown.ledger.status(shown.event), _claim_in(claim)
    ruled: Json = {"accept": accept, "claim": stated, "void": void, "seen": status.seen}
    found = _preview(
        shown, lambda it: it.resolve(shown.event, reason=ANY_REASON, replace=True, **ruled)
    )
    # A closed form refuses a wrong field itself.
    policy = shown.ledger.policy(status.policy, version=status.policy_version)
    is_free = stated is not None and not policy.form.closed
    dropped, added = _other_fields(status, found["claim"]) if is_free else ([], [])
    return found | {"dropped": dropped, "added": added}


def _reopening_preview(shown: Snapshot[Ledger], question: str | None) -> Json:
    return _preview(shown, lambda it: it.reopen(shown.event, reason=ANY_REASON, question=question))


def _preview(shown: Snapshot[Ledger], write: Callable[[Ledger], object]) -> Json:
    """`foreseen` names the effects, but not why an action is blocked, which may cite the time."""
    preview, history = shown.preview(write), shown.ledger.history(shown.event)
    refused = sorted({each.record["action"] for each in history if each.kind == "refusal"})
    effects = list(wording.effects(shown.ledger.status(shown.event), preview, refused))
    lasting = [[text for kind, text, _ in each.parts if kind != "text"] for each in effects]
    return {
        "claim": preview.claim,
        "actions": preview.to_json()["actions"],
        "effects": list(map(parts, effects)),
        "foreseen": digest_of("foreseen", lasting),
    }


def _require_foreseen(foreseen: str, preview: Json) -> Json:
    if preview["foreseen"] != foreseen:
        raise Refused(
            "unforeseen", "What would follow has changed since you read it.", "Read it again."
        )
    return preview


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
    yield from wording.outcome(replace(status, not_gated=[]))
    if in_shadow := dict.fromkeys(each.action for each in status.not_gated):
        yield "Not gated", Phrase(names(*in_shadow), ": see Ran in shadow below")
    if acted := dict.fromkeys(each.action for each in status.actions):
        yield "Acted on", Phrase(names(*acted), ": see Actions below")


def _claim_in(text: str | None) -> Any:
    """To the ledger, None is no claim at all, so JSON's null must not pass for it."""
    if text is not None and (claim := parse_json(text)) is None:
        raise InvalidInput("bad-claim", "A claim is a JSON object, and not null.")
    return None if text is None else claim


def _other_fields(status: Status, claim: Json) -> tuple[list[str], list[str]]:
    """The fields that a stated claim has dropped from the witnesses' claims, and those it adds."""
    said = (each for speaker in (*status.witnesses, *status.oracles) for each in speaker.statements)
    known = [_paths(each.claim) for each in said if each.claim and each.standing != "amended"]
    paths = _paths(claim)
    if not known or paths in known:
        return [], []
    given = set.union(*known)
    return sorted(given - paths), sorted(paths - given)


def _paths(claim: Json) -> set[str]:
    """A list counts as one field, however long it is."""
    return {path.removeprefix(".") for path, _ in leaves("", {0: _without_lists(claim)})}


def _without_lists(value: Any) -> Any:
    return {key: _without_lists(each) for key, each in value.items()} if type(value) is dict else 0
