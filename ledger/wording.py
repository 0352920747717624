"""Puts the ledger's results into words, for the terminal, the console, notices and reports.

Everything here is plain text, with no escaping or markup: each interface adds what its medium
needs. A `Phrase` is a `str` that also knows its parts, so that a page can set names and values
apart and a terminal can cut long ones. A `Fact` is a row: a term, and a phrase.

    In general   names, people, labels, because, warning, verdict_name
    An event     headline, event_state, standing, held_up, terms, failures, tally, finding, outcome
    Its story    step_facts
    A ruling     ruling, effects
    An attempt   attempt_state, attempt_facts, action_line, basis
    A request    request_state, request_facts, request_terms, request_line, request_fate,
                 claim_source
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from cowitness.common.text import clipped, counted, when
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.ledger.results.explain import Step
from cowitness.ledger.results.requests import RequestStory
from cowitness.ledger.results.views import (
    Action,
    ActionOutlook,
    ApprovalRequest,
    Count,
    FindingInfo,
    PersonsAnswer,
    Preview,
    RulingInfo,
    Status,
)


class Part(NamedTuple):
    """A stretch of a phrase. `value` is what `text` spells: the names, or the JSON value.

    Of the kinds, "words" and "warning" are ours. Users wrote the others.
    """

    kind: Literal["words", "warning", "names", "text", "reason", "code", "json"]
    text: str
    value: Any


class Phrase(str):
    """Its pieces, one after another. A piece that is None is left out."""

    parts: list[Part]

    def __new__(cls, *pieces: str | Part | None) -> Self:
        parts: list[Part] = []
        for piece in filter(None, pieces):
            if isinstance(piece, Phrase):
                parts += piece.parts
            else:
                parts.append(piece if isinstance(piece, Part) else Part("words", piece, piece))
        phrase = super().__new__(cls, "".join(part.text for part in parts))
        phrase.parts = parts
        return phrase

    def clipped(self, limit: int) -> str:
        """The text, with each long value, free text or list of names cut to `limit`."""
        return "".join(
            clipped(text, limit) if kind in ("names", "text", "json") else text
            for kind, text, _ in self.parts
        )


Fact = tuple[str, Phrase]

NOT_COUNTED = {
    "equivocation": "signed two claims, counts for neither",
    "late": "after the deadline, not counted",
    "discounted": "key revoked, not counted",
}
"""Why a statement is left out of the vote, by its `standing`."""

_VERDICTS = {
    ConsensusVerdict.CONSENSUS_REACHED: "agreed",
    ConsensusVerdict.SINGLE_WITNESS: "one witness",
    ConsensusVerdict.PENDING: "pending",
    ConsensusVerdict.DIVERGENCE_ESCALATED: "halted: claims differed",
    ConsensusVerdict.CONSENSUS_FAILED: "halted: no consensus",
}
_ATTEMPTS = {
    "in-doubt": "running or in doubt",
    "unknown": "ended with an unknown outcome",
    "closed": "closed by a person",
}
_ENDS = {
    "replaced": " made a newer request in its place.",
    "void": "A person voided its event.",
    "erased": "Its event was erased.",
    "ended": "An upgrade, or a change of policy, ended it.",
}
_FOR_APPROVERS = ("needs-approval", "denied")


def names(*given: str) -> Phrase:
    return Phrase(Part("names", ", ".join(given), given))


def people(listed: Sequence[str] | None, teams: Sequence[str]) -> Phrase:
    """Those whom a policy lets rule or approve. `listed` is None if it names no one."""
    if listed is None and not teams:
        return Phrase("any resolver")
    return names(*(f"team {each}" for each in teams), *(listed or ())) or Phrase("no one")


def labels(given: Mapping[str, str]) -> Phrase:
    return names(*(f"{key}={value}" for key, value in given.items()))


def verdict_name(verdict: str) -> str:
    """A verdict in a word or three, such as "halted: claims differed"."""
    return _VERDICTS[ConsensusVerdict(verdict)]


def because(reason: str | None) -> Phrase:
    """What follows a person's or a verifier's statement: a colon, and their reason."""
    return Phrase(": ", Part("reason", reason, reason) if reason else "reason erased or withheld")


def warning(text: str) -> Phrase:
    """A note that a reader must not miss. In plain text it is in brackets."""
    return Phrase(Part("warning", f" ({text})", text))


def headline(status: Status) -> str:
    method = f" ({status.method})" if status.method else ""
    return f"{status.event}: {status.verdict}{method}"


def event_state(status: Status) -> str:
    """How an event stands, in a word or two."""
    if status.ruling and status.ruling.void:
        return "Void"
    if status.held_up:
        return "Held up"
    if status.verdict.proceeds:
        return "One witness" if status.verdict is ConsensusVerdict.SINGLE_WITNESS else "Settled"
    return "Halted" if status.verdict.halts else "Pending"


def standing(status: Status) -> str:
    """The directive as a sentence: "HALT: the witnesses differ" gives "The witnesses differ."."""
    why = status.directive.partition(": ")[2]
    return f"{why[0].upper()}{why[1:]}."


def held_up(why: str) -> Phrase:
    """What a status's `held_up` means for someone who wants to act."""
    return Phrase(_text(why), ", so no action runs")


def terms(status: Status, newest_version: int = 0) -> Iterator[Fact]:
    """What the witnesses were asked, under which policy, and whether that has a newer version."""
    if status.question:
        yield "Question", _text(status.question)
    if status.arguments:
        yield "Told", _json(status.arguments)
    if status.labels:
        yield "Labels", labels(status.labels)
    version = f" (version {status.policy_version})" if status.policy_version > 1 else None
    is_old = newest_version > status.policy_version
    newer = warning(f"version {newest_version} is newer") if is_old else None
    yield "Policy", Phrase(names(status.policy), version, f", {status.needs}", newer)
    if status.round > 1:
        yield "Round", Phrase(f"{status.round}. Earlier testimony no longer counts.")
    if status.deadline:
        has_passed = status.deadline_passed or status.deadline <= datetime.now().astimezone()
        yield "Deadline", Phrase(when(status.deadline), ", passed" if has_passed else None)


def failures(status: Status) -> Iterator[Fact]:
    """The witnesses and oracles who failed to answer, each with the cause."""
    for each in (*status.witnesses, *status.oracles):
        if each.state == "failed":
            cause = _text(each.failure) if each.failure else "cause erased or withheld"
            yield "Failed", Phrase(names(each.name), ": ", cause)


def tally(count: Count) -> Phrase:
    """One vote, such as "Won: a, b against c (2 to 1), 1 silent"."""
    result = "Won" if count.decided else "Not won" if count.required else "Optional, not won"
    sides = []
    for camp in sorted(count.camps, key=lambda camp: (-len(camp), camp[0])):
        is_near = count.within and len(camp) > 1
        sides.append(Phrase(names(*camp), f" (near: within {count.within})" if is_near else None))
    has_score = len(count.votes) > 1 and not count.within
    return Phrase(
        f"{result}: ",
        _joined(" against ", sides) or "no votes",
        f" ({' to '.join(map(str, count.votes))})" if has_score else None,
        f", {count.silent} silent" if count.silent else None,
        f", {count.spoiled} failed or spoiled" if count.spoiled else None,
    )


def finding(found: FindingInfo, claim: str | None = None) -> Phrase:
    """A verifier's finding. `claim` is what the reader knows the upheld claim as."""
    return Phrase(
        names(found.by), f", {found.result}", claim and f" {claim}", because(found.reason)
    )


def ruling(ruled: RulingInfo, *, with_claim: bool = False) -> Phrase:
    """Who ruled, how, and why. `with_claim` spells out the claim that they stated or accepted."""
    how = Phrase("stated the claim")
    if ruled.void:
        how = Phrase("voided the event")
    elif ruled.accepts:
        how = Phrase("accepted the claim of ", names(ruled.accepts))
    claim = Phrase(" ", _json(ruled.claim)) if with_claim and ruled.claim else None
    return Phrase(names(*ruled.people), " ", how, claim, because(ruled.reason))


def outcome(status: Status) -> Iterator[Fact]:
    """People's rulings, the claim that stands, ungated calls, and what a reader cannot check."""
    if status.ruling:
        yield "Ruling", ruling(status.ruling)
    for begun in status.unfinished_rulings:
        lacks = f"waits: {status.rulings_needed} people must give it"
        lacks = lacks if begun.current else "of earlier testimony"
        yield "Ruling begun", Phrase(ruling(begun, with_claim=True), warning(lacks))
    if status.claim:
        yield "Stands", _json(status.claim)
    for call in status.not_gated:
        notes = f"outcome {call.outcome or 'not on record'}{', released' if call.released else ''}"
        ran = f"{call.action} by {call.by} at entry {call.index}, {notes}"
        yield "Not gated", Phrase(ran, warning("ran in shadow, with no authorisation"))
    if status.composite:
        yield "Note", Phrase("Decided field by field: no one witness signed it whole.")
    if status.imported:
        yield "Imported", Phrase("The importer held the keys, so the agents did not sign this.")
    if status.withheld:
        yield "Withheld", Phrase("This export is redacted. The verdict rests on its digests.")
    if status.erased:
        yield "Erased", Phrase("The content is gone. The verdict rests on its digests.")


def step_facts(step: Step) -> Iterator[Fact]:
    """The details of one step in an event's story, apart from its evidence."""
    told = step.details
    if "question" in told:
        yield "question", _text(told["question"])
    for name in ("labels", "claim", "arguments", "result"):
        if name in told:
            yield name, _json(told[name])
    for each in told.get("when", ()):
        yield "on the condition", Phrase(Part("code", each, each))
    for label, claim in told.get("claims", {}).items():
        yield (
            f"claim {label} of this brief",
            _json(claim) if claim else Phrase("erased or withheld"),
        )
    if reason := told.get("reason"):
        yield (
            "cause" if step.kind == "failure" else "reason",
            Phrase(Part("reason", reason, reason)),
        )
    for lost in told.get("lost", ()):
        yield f"the claim of {lost['by']} (entry {lost['index']}) lost", _text(lost["why"])


def effects(before: Status, preview: Preview, refused: Sequence[str]) -> Iterator[Phrase]:
    """What would follow a ruling or a reopening. `refused` are the actions refused so far."""
    after = preview.status
    if preview.waits:
        enough = f"{before.rulings_needed} people have given the same ruling"
        yield Phrase(f"It takes effect only when {enough}. Then:")
    if after.round > before.round:
        asked = names(*(each.name for each in (*after.witnesses, *after.oracles)))
        policy = f"under version {after.policy_version} of the policy"
        yield Phrase(f"Round {after.round} begins, {policy}. Asked again: ", asked, ".")
        yield Phrase("Earlier testimony stops counting. Attempts and denials stay.")
    elif after.closed:
        yield Phrase("The event is void for good, and no claim stands.")
    elif after.held_up or not after.verdict.proceeds:
        yield Phrase(f"The event is not settled by it. {after.held_up or standing(after)}")
    if before.ruling:
        yield Phrase("The ruling of ", names(*before.ruling.people), " stops counting.")
    if preview.left_open:
        yield Phrase("It leaves ", names(*preview.left_open), " to other witnesses.")
    if preview.actions is not None:
        yield from _outlooks(preview.actions)
    elif after.verdict.proceeds and not after.held_up:
        so_far = Phrase(" Refused so far: ", names(*refused), ".") if refused else None
        yield Phrase("Any action may start at once, if its actor's conditions hold.", so_far)
    else:
        yield Phrase("No action can start on a verdict.")
    held = dict.fromkeys((e.action, e.by) for e in after.not_gated if not e.released)
    for action, actor in held if after.verdict.proceeds else ():
        call = Phrase(names(actor), " ran ", names(action), " in shadow")
        yield Phrase(call, ", and needs a person's release to run it again.")
    yield from _changed_requests(before, after)
    if ran := dict.fromkeys(each.action for each in after.actions if each.superseded):
        yield Phrase("Already authorised, on a verdict that no longer stands: ", names(*ran), ".")
    if preview.bars_approving and any(any(each.approvals) for each in preview.actions or ()):
        yield Phrase("You can then approve no action on this event.")


def attempt_state(state: str) -> str:
    return _ATTEMPTS.get(state, state)


def basis(action: Action) -> str:
    """What an attempt relied on."""
    if action.receipt:
        return f"on the verdict at entry {action.receipt}"
    return "on its own recollection"


def attempt_facts(action: Action) -> Iterator[Fact]:
    if action.approvers:
        yield "Approved by", _approvers(action)
    if action.ref:
        yield "Reference", names(action.ref)
    if action.arguments is not None:
        yield "Arguments", _json(action.arguments)
    if action.result is not None:
        yield "Result", _json(action.result)


def action_line(action: Action) -> str:
    """An attempt in one line, without its arguments."""
    notes = [attempt_state(action.state), basis(action)]
    if action.superseded:
        notes.append("WHICH IS SUPERSEDED")
    elif action.undone:
        notes.append("since undone")
    if action.reviewed:
        notes.append("and was reviewed")
    if action.approvers:
        notes.append(f"approved by {_approvers(action)}")
    if action.ref:
        notes.append(f"ref {action.ref}")
    return f"{action.action} by {action.by} at entry {action.index}: {', '.join(notes)}"


def request_state(request: ApprovalRequest) -> str:
    """How far its approval has come, such as "1 of 2 approvals"."""
    if not request.needed:
        return "the policy asks for no approval"
    return f"{len(request.approvals)} of {request.needed} approvals"


def request_facts(request: ApprovalRequest) -> Iterator[Fact]:
    """All that a person reads before answering. Show it whole: cut none of it."""
    if obstacle := request.obstacle:
        yield "Obstacle", Phrase(f"{obstacle.message} {obstacle.hint}".strip())
    if request.question:
        yield "Question", _text(request.question)
    yield "Arguments", Phrase("None") if request.arguments is None else _json(request.arguments)
    yield "On the claim", _json(request.claim)
    yield from request_terms(request)


def request_terms(request: ApprovalRequest) -> Iterator[Fact]:
    """On what conditions it would run, who may answer, and who has."""
    if conditions := " and ".join(request.when):
        checked = ", checked again when it runs"
        yield "Conditions", Phrase(Part("code", conditions, conditions), checked)
    if request.ref:
        yield "Asked in", Phrase(names(request.ref), "; the run may have another ref")
    if request.idempotent:
        yield "Retries", Phrase("It may be tried again until it is done, while approved.")
    yield "May answer", people(request.approvers, request.teams)
    yield from (("Approved", _answer(each)) for each in request.approvals)
    yield from (("Denied", _answer(each)) for each in request.denials)
    if not request.obstacle:
        lifts = ", which lifts their denial for this request alone"
        for each in request.denials:
            yield "Needs", Phrase("the approval of ", names(each.by), lifts)
        if request.approval_lasts:
            yield "Lapses", Phrase(f"An approval counts for {request.approval_lasts} once given.")


def request_line(request: ApprovalRequest) -> str:
    """A request in one line, with its arguments cut short."""
    state, deniers = request_state(request), ", ".join(each.by for each in request.denials)
    if request.approvals:
        state += f" ({', '.join(each.by for each in request.approvals)})"
    if request.state == "denied":
        state = f"denied by {deniers}"
    elif request.obstacle:
        state += f"; STRANDED: {request.obstacle.message}"
    elif deniers:
        state += f"; it must be approved by {deniers}, who denied an earlier call"
    arguments = _json(request.arguments).clipped(200)
    return f"{request.action} by {request.by}, with {arguments}: {state}"


def claim_source(status: Status, actor: str) -> Phrase:
    """Whose word an event's claim rests on, for someone who is asked to approve acting on it."""
    spoke = [each.name for each in (*status.witnesses, *status.oracles) if each.statements]
    if spoke == [actor] and not status.ruling:
        return Phrase("Only ", names(actor), " itself says so.")
    return Phrase(
        Phrase("Witnesses: ", names(*spoke), ".") if spoke else "No witness spoke.",
        Phrase(" Dissenting: ", names(*status.dissenters), ".") if status.dissenters else None,
        Phrase(" ", ruling(status.ruling)) if status.ruling else None,
    )


def request_fate(story: RequestStory) -> Phrase:
    """How a request stands with the gate, or what became of it."""
    actor, request, attempt = names(story.by), story.open, story.attempt
    if attempt:
        verb = "" if attempt.state in ("failed", "unknown") else "is "
        how = f"started at {when(attempt.time)}, and {verb}{attempt_state(attempt.state)}."
        if story.state == "started":
            return Phrase("It ", how)
        return Phrase("It did not run. Another call of the action by ", names(attempt.by), " ", how)
    if request is None:
        return Phrase("It did not run. ", actor if story.successor else None, _ENDS[story.state])
    deniers = names(*(each.by for each in request.denials))
    if request.state == "denied":
        return Phrase("It does not run: ", deniers, " denied it.")
    if obstacle := request.obstacle:
        return Phrase(f"It cannot run, even if approved. {obstacle.message}")
    refusal = story.refusal
    besides = refusal.message if refusal and refusal.code not in _FOR_APPROVERS else None
    if request.state == "approved" and besides:
        return Phrase(f"It is approved, but cannot start yet. {besides}")
    if request.state == "approved":
        sound = ", if the memories that it cites are still sound" if story.memories else ""
        return Phrase("It is approved, and starts when ", actor, f" next tries it{sound}.")
    lacking = request.needed - len(request.approvals)
    more = counted(lacking, "more approval" if request.approvals else "approval")
    needs = [
        Phrase(more if lacking > 0 else None),
        deniers and Phrase("the approval of ", deniers, ", who denied an earlier call"),
    ]
    waits = Phrase("It waits for ", _joined(", and needs ", filter(None, needs)), ".")
    return Phrase(waits, besides and f" Even then it cannot start yet. {besides}")


def _outlooks(outlooks: Iterable[ActionOutlook]) -> Iterator[Phrase]:
    """Those that may start come first. The rest are grouped by what blocks them."""
    blocked: dict[str, list[str]] = {}
    for each in outlooks:
        if each.blocked:
            blocked.setdefault(each.blocked, []).append(each.action)
            continue
        times = [
            f"once it has {counted(n, 'approval')}" if n else "at once" for n in each.approvals
        ]
        limit = ", if the policy permits its arguments" if each.limits_arguments else ""
        which = ", as its arguments decide" if len(times) > 1 else limit
        undoes = each.undoes and warning(f"undoes {each.undoes}")
        yield Phrase(names(each.action), f" may start {' or '.join(times)}{which}.", undoes)
    yield from (
        Phrase(names(*actions), " cannot start. ", _text(why)) for why, actions in blocked.items()
    )


def _changed_requests(before: Status, after: Status) -> Iterator[Phrase]:
    later = {each.request: each for each in after.requests}
    for request in before.requests:
        now = later.get(request.request)
        whose = Phrase("The request of ", names(request.by), " for ", names(request.action))
        if now is None:
            yield Phrase(whose, " ends.")
        elif now.state == "approved":
            yield Phrase(whose, " has its approvals, and needs no one further.")
        elif now.state != request.state:
            may_return = now.obstacle and now.obstacle.code == "verdict-changed"
            until = ", until a verdict has its values again" if may_return else ""
            yield Phrase(whose, f" is then {now.state}{until}.")


def _approvers(action: Action) -> Phrase:
    revoked = warning("KEY REVOKED, no longer counts")
    each = (
        Phrase(names(name), revoked if name in action.discounted_approvers else None)
        for name in action.approvers
    )
    return _joined(", ", each)


def _answer(answer: PersonsAnswer) -> Phrase:
    lapses = f" (Lapses at {when(answer.lapses)}.)" if answer.lapses else None
    return Phrase(names(answer.by), because(answer.reason), lapses)


def _text(text: str) -> Phrase:
    return Phrase(Part("text", text, text))


def _json(value: object) -> Phrase:
    """Text keeps its quotes, so that "1" and 1 do not look alike."""
    return Phrase(Part("json", json.dumps(value, ensure_ascii=False), value))


def _joined(separator: str, phrases: Iterable[Phrase]) -> Phrase:
    return Phrase(*[piece for each in phrases for piece in (separator, each)][1:])
