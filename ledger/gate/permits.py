"""Asks the ledger to authorise an action, and checks its answer against the rules."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self, cast

from cowitness.common.errors import (
    ActionRefused,
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.common.text import fold, quoted
from cowitness.consensus import rulebook
from cowitness.consensus.actions import gate
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.actions.claim_checks import NotYet
from cowitness.consensus.actions.permission import ONLY_A_PERSON
from cowitness.consensus.events import reopening
from cowitness.consensus.events.state import DUE
from cowitness.consensus.format.digests import claim_digest, field_digests
from cowitness.consensus.format.fields import magnitude
from cowitness.consensus.format.forms import Form
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.records.actions import Authorisation, Intent, Request, ShadowCall, Steps
from cowitness.consensus.records.content import call_of, read_document
from cowitness.consensus.records.entries import holds
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.records.memory import MEMORY
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.claims import drafting
from cowitness.ledger.gate.conditions import CheckedConditions, Conditions, recorded_arguments
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.results.actions import requests_of
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Allowed, Receipt
from cowitness.ledger.retries import OUTAGES, persistently, retry_on
from cowitness.ledger.session import LOOK_AGAIN_SECONDS, Session
from cowitness.signing.canonical import normal

RESEND_SECONDS = 10.0
"""An authorisation that may have landed is sent again for this long, or it would stay in doubt."""


@dataclass(kw_only=True)
class Permit:
    """Lets an action run, once. Whatever is put in `result` is recorded with the outcome."""

    event: str
    action: str
    by: str
    claim: dict[str, Any]
    authorisation: str
    index: int
    receipt: int | None
    """The verdict's entry, or None if the action rests on the actor's own recollection."""
    idempotency_key: str
    result: Any = field(default=None, repr=False)
    arguments: Any = field(default=None, repr=False)
    labels: dict[str, str] = field(default_factory=dict, repr=False)

    def to_json(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


@dataclass(slots=True)
class _Draft:
    """An authorisation that is not signed yet, and the reading that it was made from."""

    loaded: LoadedEvent
    contents: Contents
    record: Authorisation
    blobs: dict[str, bytes]
    claim: dict[str, Any]

    def document(self) -> dict[str, Any]:
        record = self.record
        return read_document(record, self.blobs[record.content]) if record.content else {}

    def allowed(self) -> Allowed:
        record = self.record
        relied_on = self.loaded.state.entries.get(record.receipt or "")
        return Allowed(
            event=record.event,
            action=record.action,
            by=record.by,
            claim=self.claim,
            receipt=relied_on.index if relied_on else None,
        )


class Waiting(NamedTuple):
    """Internal. Why a call of the gate cannot pass yet."""

    why: CowitnessError
    size: int | None = None
    """The size of the log that was read."""
    seconds: float | None = None
    """After this long, the answer may differ although the event has no new entry."""
    lacks_answers: bool = False
    """The event has halted without a dispute: witnesses failed, abstained or were silent."""


class GateCall:
    """Internal. One call of the gate, in steps: wait while that may help, and then authorise.

    The time to `wait` runs from when it is made. Given the number of its `attempt`, it is refused
    as `stale` if another has been authorised meanwhile. `covered` goes on record, as `Intent` says.
    """

    def __init__(
        self,
        session: Session,
        event: str,
        conditions: Conditions,
        attempt: int = 0,
        covered: Sequence[Steps] | None = None,
    ) -> None:
        session.require_live()
        self._given, self._checked = conditions, CheckedConditions(conditions)
        if "action" not in conditions:
            raise InvalidInput("bad-record", "The gate needs an action.")
        self._session, self._event, self._by = session, event, conditions.get("by")
        self._action, self._attempt = conditions["action"], attempt
        self._arguments = recorded_arguments(conditions.get("arguments"))
        self._end = time.monotonic() + self._checked.wait
        self._covered = covered and normal(covered)
        self._has_asked = False
        self._passed: _Draft | None = None
        """The draft that the last look found nothing against. `authorise` need not make another."""

    def wait(self, *, write: bool = True) -> Self:
        """Blocks until the time is up, or until waiting can no longer help."""
        while self.wait_a_little(write=write):
            pass
        return self

    def wait_a_little(self, *, write: bool = True) -> bool:
        """Waits for up to half a second, and returns whether waiting on may help.

        With `write`, it files the request for approval once only that is lacking.
        """
        left = min(self._end - time.monotonic(), LOOK_AGAIN_SECONDS)
        if left <= 0:
            return False
        try:
            loaded = self._load()
            if not self._obstacle(loaded, write):
                return False
            self._session.backend.wait(loaded.size, left)
        except Unavailable as error:
            if error.code not in OUTAGES or time.monotonic() + left >= self._end:
                raise
            time.sleep(left)
        return True

    def waiting(self) -> Waiting | None:
        """Looks once, and files a request as `wait_a_little` does. None: waiting cannot help."""
        loaded = self._load()
        if loaded.overdue_since() is not None:
            with suppress(InvalidInput, Refused):  # a server records it by itself
                self._session.local("Recording a deadline").record_deadlines()
            loaded = self._load()
        if (why := self._obstacle(loaded, write=True)) is None:
            return None
        due = None if loaded.state.partial else loaded.state.lists().get(DUE)
        seconds = due and max((due - (loaded.time or 0)) / 10**6, LOOK_AGAIN_SECONDS)
        failed = loaded.verdict() is ConsensusVerdict.CONSENSUS_FAILED
        return Waiting(why, loaded.size, seconds, failed)

    def check(self) -> Allowed:
        """Runs the gate's checks on what the actor can read, and writes nothing."""
        draft, backend = self._draft(self._load()), self._session.backend
        if isinstance(backend, LocalBackend) and (behind := backend.clock_behind()):
            raise ActionRefused(behind.code, behind.message, behind.hint)
        self._check(draft)
        return draft.allowed()

    def request(self) -> None:
        """Files the request for approval, unless it waits already."""
        self._file_request(self._draft(self._load()))

    def why_not_final(self, refusal: ActionRefused) -> str | None:
        """Why this call may yet run, if the refusal's code alone would say that it never can."""
        if refusal.code in ("condition-failed", "wrong-argument"):
            try:
                self.check()
            except NotYet:
                return "More witnesses may answer."
        elif refusal.code == "denied":
            loaded = self._load()
            own = self._session.name(loaded.registry, self._by), fold(self._action), "waiting"
            for each in requests_of(loaded, self._session.contents(loaded)):
                if (each.by, fold(each.action), each.state) == own:
                    return "This call differs, and waits for them."
        return None

    @retry_on(ActionRefused, "stale")  # the verdict changed between reading it and asking
    def authorise(self, check_grant: Callable[[ActionRule, Grant], None] | None = None) -> Permit:
        """`check_grant` is given the grant that is about to be signed, and may refuse it."""
        draft, self._passed = self._passed or self._draft(self._load()), None
        if check_grant:
            rule = draft.loaded.permission(self._action, draft.contents).rule
            try:
                check_grant(rule, rule.all_grants[draft.record.grant])
            except ActionRefused:
                self._check(draft)  # if the gate refuses too, that grant may not be the final one
                raise
        try:
            granted = self._send(Authorisation, draft)
        except ActionRefused as refusal:
            if refusal.code == "needs-approval":
                self._file_request(draft)
            elif refusal.code == "denied":  # its author may approve a corrected call
                with suppress(ActionRefused):
                    self._file_request(draft)
            raise
        attempt = persistently(lambda: self._confirmed(draft, granted.statement), RESEND_SECONDS)
        return Permit(
            **vars(draft.allowed()),
            authorisation=granted.statement,
            index=granted.index,
            idempotency_key=attempt.idempotency_key,
            arguments=self._given.get("arguments"),
            labels=dict(draft.loaded.state.manifest.record.labels),
        )

    def shadow(self, cause: str | None) -> Permit:
        """Records that the action runs without the gate. The permit serves only to `finish` it.

        `cause` is the code with which the caller's own checks would have refused it.
        """
        session, draft = self._session, self._draft(self._load())
        record, state, blobs = draft.record, draft.loaded.state, {}
        if not state.erased:
            call = call_of(record, draft.document())
            blobs = dict([drafting.normal_document(draft.contents.salt(state), call)])
        fields = record.model_dump(include={"event", "action", "ref", "nonce"})
        fields |= {"content": next(iter(blobs), None), "cause": cause}
        with _as_the_gates_refusal():
            submission = session.draft(
                ShadowCall, draft.loaded.registry, record.by, blobs, **fields
            )
            recorded = persistently(lambda: session.send(submission), RESEND_SECONDS)
        return Permit(
            **vars(replace(draft.allowed(), claim={}, receipt=None)),
            authorisation=recorded.statement,
            index=recorded.index,
            idempotency_key=recorded.statement,
        )

    def _load(self) -> LoadedEvent:
        with _as_the_gates_refusal():
            return self._session.event(self._event, self._by)

    def _obstacle(self, loaded: LoadedEvent, write: bool) -> ActionRefused | None:
        """What stands in the way, if that may pass with time."""
        state, self._passed = loaded.state, None
        if state.partial or state.erased or fold(self._action) in state.held:
            return None
        caller = self._session.name(loaded.registry, self._by)
        if any(run.call.record.by == caller for run in state.unreleased_shadow_runs(self._action)):
            return None
        permission, policy = loaded.permission(self._action, Contents({})), self._given["policy"]
        if any(permission.name_refusals()) or fold(policy) != fold(state.policy.name):
            return None
        if not (state.last_on_verdict(permission.rule.undoes) or state.verdict.proceeds):
            if state.is_void(loaded.registry, loaded.size) or any(permission.version_refusals()):
                return None
            lacking = gate.grounds(permission, permission.rule.all_grants[0], allow_single=True)
            return next(iter(lacking), ActionRefused("pending", "A deadline has just passed."))
        memories = self._memories(self._checked.memories, self._by)
        live = all(each.entries and not each.ended for each in memories)
        if live and any(each.awaits_check or each.conflicts for each in memories):
            return ActionRefused("unsound-memory", "A memory is unchecked or contested.")
        draft = self._draft(loaded)
        try:
            self._check(draft)
        except NotYet as refusal:
            if refusal.code == "needs-approval" and write:
                if self._is_replaced(draft):
                    return None
                with suppress(ActionRefused):  # the next look finds what has changed
                    self._file_request(draft)
            return refusal
        except ActionRefused as refusal:
            if refusal.code == "too-old":
                return self._lacking_approval(draft)
            # A person or an oracle may yet confirm a single witness. The ledger refuses the rest
            # too, and puts that on record.
            return refusal if refusal.code == "single-witness" else None
        self._passed = draft
        return None

    def _lacking_approval(self, draft: _Draft) -> ActionRefused | None:
        """An actor that can have the witnesses asked again waits for its approvals first."""
        record, permission = draft.record, draft.loaded.permission(self._action, draft.contents)
        if not reopening.may_renew(permission, record.by):
            return None
        grant = permission.rule.all_grants[record.grant]
        for request in gate.matching_requests(permission, record):
            if not permission.denials(request, grant, record.by):
                return next(permission.approval_refusals(request, grant, record.by), None)
        return None

    def _draft(self, loaded: LoadedEvent) -> _Draft:
        """The authorisation that this call would send. It is checked elsewhere."""
        state, given, contents = loaded.state, self._given, self._session.contents(loaded)
        name = self._session.name(loaded.registry, self._by)
        loaded.confirmed_decision(contents)
        permission = loaded.permission(self._action, contents)
        scope, single = given.get("scope", "shared"), given.get("allow_single", False)
        own_claim = gate.own_claim(permission, name, scope, single)
        when = [each.model_dump(exclude_defaults=True) for each in self._checked.when]
        blobs, grant = {}, 0
        if not state.erased:
            if self._arguments is not None or when:
                parts = {"arguments": self._arguments, "when": when or None}
                blobs = dict([drafting.document(contents.salt(state), **parts)])
            if len(permission.rule.all_grants) > 1:
                grant = permission.first_grant(permission.claim_checks(self._arguments, own_claim))
        drafted = {
            "origin": loaded.registry.origin,
            "by": name,
            "event": state.event,
            "receipt": state.receipt.id if state.receipt and not own_claim else None,
            "recollection": own_claim.words[0].id if own_claim else None,
            "content": next(iter(blobs), None),
            "memories": self._checked.memories,
            "nonce": drafting.new_nonce(),
            "conditions": len(when) if blobs else 0,
            "max_age": self._checked.max_age,
            "grant": grant,
            "covered": self._covered,
            "attempt": self._attempt,
        }
        if permission.policy_sets_terms and permission.is_idempotent:
            drafted["idempotent"] = True
        as_given = {key: value for key, value in given.items() if key in Intent.model_fields}
        record = Authorisation(**as_given | drafted)
        request = next((e.entry.id for e in gate.matching_requests(permission, record)), None)
        basis = state.basis(self._action, request, loaded.registry, loaded.size)
        fields, policy = (
            (own_claim.fields, state.policy) if own_claim else (basis.fields, basis.policy)
        )
        claim, form, expected = loaded.claim(contents, fields, policy) or {}, policy.form, {}
        if (expect := given.get("expect")) is not None and not state.erased:
            expected = dict(form.voted(drafting.normal_claim(expect, policy)[0]))
            if not _is_near(form, expected, form.voted(claim)):
                fields = field_digests(contents.salt(state), expected)
        chosen = {
            "claim": claim_digest(fields) if fields else None,
            "request": request,
            "expected": bool(expected),
        }
        return _Draft(loaded, contents, record.model_copy(update=chosen), blobs, claim)

    def _check(self, draft: _Draft) -> None:
        loaded, record = draft.loaded, draft.record
        with _as_the_gates_refusal():
            loaded.registry.check_writable(record)
            gate.check_actor(loaded.state, record.by, loaded.registry)
        gate.check_grounds(
            loaded.permission(record.action, draft.contents),
            record,
            draft.document,
            self._memories(record.memories, record.by),
        )

    def _is_replaced(self, draft: _Draft) -> bool:
        """Whether the actor has asked for other arguments since this call did.

        Each request ends the one before, so two calls that wait would take turns for ever.
        """
        loaded, record = draft.loaded, draft.record
        own = (record.by, fold(record.action))
        others = (each.entry.record for each in loaded.state.requests(loaded.registry, loaded.size))
        return self._has_asked and any(
            (each.by, fold(each.action)) == own and each.content != record.content
            for each in others
        )

    def _file_request(self, draft: _Draft) -> None:
        if self._is_replaced(draft):
            message = f"A later request for {quoted(self._action)} has taken this one's place."
            raise ActionRefused("replaced", message)
        if draft.record.request is None:
            try:
                self._send(Request, draft)
            except ActionRefused as refusal:
                if refusal.code != "already-requested":
                    raise
        self._has_asked = True

    def _send(self, kind: type[Intent], draft: _Draft) -> Receipt:
        session, registry, record = self._session, draft.loaded.registry, draft.record
        fields = {n: getattr(record, n) for n in kind.model_fields.keys() - {"origin", "by"}}
        with _as_the_gates_refusal():
            submission = session.draft(kind, registry, record.by, draft.blobs, **fields)
            return persistently(lambda: session.send(submission), RESEND_SECONDS)

    def _confirmed(self, draft: _Draft, authorisation: str) -> Attempt:
        """Does not trust a server: finds the authorisation in the log, and checks it again."""
        name = draft.record.by
        now = self._session.event(self._event, name)
        entry = now.state.entries.get(authorisation)
        if entry is None or not holds(entry, Authorisation):
            raise VerificationFailed("missing-entry", "The authorisation is not in the log.")

        def before(state: SubjectState) -> Any:
            earlier = [each for each in state.entries.values() if each.index < entry.index]
            return rulebook.load_subject(state.subject, earlier, now.registry, entry.index)

        resources = {subject: before(state) for subject, state in now.resources.items()}
        then = replace(
            now, state=before(now.state), size=entry.index, time=entry.time, resources=resources
        )
        needs_values = not then.state.policy.built_in or entry.record.conditions
        contents = draft.contents
        if needs_values and then.state.entries.keys() != draft.loaded.state.entries.keys():
            contents = contents.including(self._session.contents(now))
            if now.state.erased:
                raise ActionRefused("erased", "The event was erased before it could be checked.")
        try:
            if needs_values:
                then.confirmed_decision(contents)
            gate.check_grounds(
                then.permission(entry.record.action, contents),
                entry.record,
                draft.document,
                map(before, self._memories(entry.record.memories, name)),
            )
        except (NotFound, Refused) as error:
            raise rulebook.failure(entry.index, error) from None
        return now.state.attempts[authorisation]

    def _memories(self, ids: Sequence[str], by: str | None) -> list[MemoryState]:
        states = self._session.read([MEMORY + each for each in ids], by).states if ids else {}
        return cast(list[MemoryState], list(states.values()))


def _is_near(form: Form, expected: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
    """Whether each expected value is in the claim, within its tolerance. Only under a form."""
    return form.closed and all(
        name in values
        and (
            spec.near(magnitude(spec.type, value), magnitude(spec.type, values[name]))
            if (spec := form.tolerant.get(name))
            else value == values[name]
        )
        for name, value in expected.items()
    )


@contextmanager
def _as_the_gates_refusal() -> Iterator[None]:
    """Raises any refusal as `ActionRefused`, which does not tell an actor how to get a role."""
    try:
        yield
    except (NotFound, Refused) as error:
        hint = ONLY_A_PERSON if error.code == "missing-role" else error.hint
        raise ActionRefused(error.code, error.message, hint) from None
