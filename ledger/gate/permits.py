"""Asks the ledger for leave to act, and checks its answer against the rules."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

from cowitness.common.errors import (
    ActionRefused,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.common.text import fold
from cowitness.consensus import rulebook
from cowitness.consensus.actions import gate
from cowitness.consensus.actions.attempts import Attempt
from cowitness.consensus.actions.claim_checks import NotYet
from cowitness.consensus.actions.permission import ONLY_A_PERSON
from cowitness.consensus.format.digests import claim_digest, field_digests
from cowitness.consensus.format.fields import magnitude
from cowitness.consensus.format.forms import Form
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.records.actions import Authorisation, Intent, Request
from cowitness.consensus.records.content import read_document
from cowitness.consensus.records.entries import holds
from cowitness.consensus.records.memory import MEMORY
from cowitness.consensus.subjects import SubjectState
from cowitness.consensus.verdict.inputs import SILENT
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.gate.conditions import CheckedConditions, Conditions, Permit
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Allowed, Receipt
from cowitness.ledger.session import LOOK_AGAIN_SECONDS, Session
from cowitness.signing.canonical import normal

T = TypeVar("T")

RESEND_SECONDS = 10.0
"""An authorisation that may have landed is sent again for this long, or it would stay in doubt."""

_RETRIES = 2  # when the verdict changes between reading it and asking
_OUTAGES = ("database-unavailable", "server-unavailable", "interrupted")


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

    @property
    def receipt(self) -> int | None:
        relied_on = self.loaded.state.entries.get(self.record.receipt or "")
        return relied_on.index if relied_on else None


class GateCall:
    """One actor's wish to run one action. The time to `wait` runs from when it is made."""

    def __init__(
        self,
        session: Session,
        event: str,
        action: str,
        arguments: Any,
        expect: Claim | None,
        conditions: Conditions,
    ) -> None:
        session.require_live()
        self._session, self._event, self._action = session, event, action
        self._arguments, self._expect = drafting.as_json(arguments), expect
        self._given, self._checked = conditions, CheckedConditions.of(conditions)
        self._by, self._allow_single = conditions.get("by"), conditions.get("allow_single", False)
        self._end = time.monotonic() + self._checked.wait

    def wait_a_little(self, *, write: bool = True) -> bool:
        """Whether there is still something to wait for. It files a request that is due."""
        left = min(self._end - time.monotonic(), LOOK_AGAIN_SECONDS)
        if left <= 0:
            return False
        try:
            loaded = self._load()
            if not self._may_pass_later(loaded, write):
                return False
            self._session.backend.wait(loaded.size, left)
        except Unavailable as error:
            if error.code not in _OUTAGES or time.monotonic() + left >= self._end:
                raise
            time.sleep(left)
        return True

    def check(self) -> Allowed:
        """Runs the gate's checks on what the actor can read, and writes nothing."""
        draft, backend = self._draft(self._load()), self._session.backend
        if isinstance(backend, LocalBackend) and (behind := backend.clock_behind()):
            raise _refusal(behind)
        self._check(draft)
        record = draft.record
        return Allowed(
            event=record.event,
            action=record.action,
            by=record.by,
            claim=draft.claim,
            receipt=draft.receipt,
        )

    def authorise(self) -> Permit:
        for _ in range(_RETRIES):
            try:
                return self._authorise()
            except ActionRefused as refusal:
                if refusal.code != "stale":
                    raise
        return self._authorise()

    def _authorise(self) -> Permit:
        draft = self._draft(self._load())
        record = draft.record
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
            event=record.event,
            action=self._action,
            by=record.by,
            claim=draft.claim,
            authorisation=granted.statement,
            index=granted.index,
            receipt=draft.receipt,
            idempotency_key=attempt.idempotency_key,
        )

    def _load(self) -> LoadedEvent:
        try:
            return self._session.event(self._event, self._by)
        except (NotFound, Refused) as error:
            raise _refusal(error) from None

    def _may_pass_later(self, loaded: LoadedEvent, write: bool) -> bool:
        state = loaded.state
        if state.partial or state.erased or fold(self._action) in state.held:
            return False
        asked = loaded.permission(self._action, Contents({}))
        if any(asked.name_refusals()) or fold(self._given["policy"]) != fold(state.policy.name):
            return False
        if not (state.last_on_verdict(asked.rule.undoes) or state.verdict.proceeds):
            return not (
                state.is_void(loaded.registry, loaded.size) or any(asked.version_refusals())
            )
        memories = self._memories(self._checked.memories, self._by)
        live = all(each.entries and not each.ended for each in memories)
        if live and any(each.awaits_check or each.conflicts for each in memories):
            return True
        draft = self._draft(loaded)
        try:
            self._check(draft)
        except NotYet as refusal:
            if refusal.code == "needs-approval" and write:
                with suppress(ActionRefused):  # the next look finds what has changed
                    self._file_request(draft)
            return True
        except ActionRefused as refusal:
            # A person or an oracle may yet confirm a single witness. The ledger refuses the rest
            # too, and puts that on record.
            return refusal.code == "single-witness"
        return False

    def _draft(self, loaded: LoadedEvent) -> _Draft:
        state, given, contents = loaded.state, self._given, self._session.contents(loaded)
        name = self._session.name(loaded.registry, self._by)
        own = loaded.confirmed_decision(contents).inputs.witnesses.get(name, SILENT)
        asked, scope = loaded.permission(self._action, contents), given.get("scope", "shared")
        has_proceed = gate.has_proceed(asked, asked.rule.all_grants[0], self._allow_single)
        alone = own if scope != "shared" and own.fields and not has_proceed else None
        when = [each.model_dump(exclude_defaults=True) for each in self._checked.when]
        blobs, grant = {}, 0
        if not state.erased:
            if self._arguments is not None or when:
                parts = {"arguments": self._arguments, "when": when or None}
                blobs = dict([drafting.document(contents.salt(state), **parts)])
            if len(asked.rule.all_grants) > 1:
                grant = asked.first_grant(asked.claim_checks(normal(self._arguments), alone))
        by_policy = asked.policy_sets_terms and asked.is_idempotent
        record = Authorisation(
            origin=loaded.registry.origin,
            by=name,
            event=state.event,
            action=self._action,
            policy=given["policy"],
            receipt=state.receipt.id if state.receipt and not alone else None,
            recollection=own.words[0].id if alone else None,
            content=next(iter(blobs), None),
            scope=scope,
            allow_single=self._allow_single,
            idempotent=given.get("idempotent", False) or by_policy,
            memories=self._checked.memories,
            nonce=drafting.new_nonce(),
            conditions=len(when) if blobs else 0,
            max_age=self._checked.max_age,
            ref=given.get("ref"),
            grant=grant,
            any_claim=given.get("any_claim", False),
        )
        request = next((e.entry.id for e in gate.matching_requests(asked, record)), None)
        basis = state.basis(self._action, request, loaded.registry, loaded.size)
        fields, policy = (alone.fields, state.policy) if alone else (basis.fields, basis.policy)
        claim, form, expected = loaded.claim(contents, fields, policy) or {}, policy.form, {}
        if self._expect is not None and not state.erased:
            expected = dict(form.voted(drafting.normal_claim(self._expect, policy)[0]))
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
        try:
            loaded.registry.check_writable(record)
            gate.check_actor(loaded.state, record.by, loaded.registry)
        except Refused as error:
            raise _refusal(error) from None
        gate.check_grounds(
            loaded.permission(record.action, draft.contents),
            record,
            draft.document,
            self._memories(record.memories, record.by),
        )

    def _file_request(self, draft: _Draft) -> None:
        if draft.record.request is None:
            try:
                self._send(Request, draft)
            except ActionRefused as refusal:
                if refusal.code != "already-requested":
                    raise

    def _send(self, kind: type[Intent], draft: _Draft) -> Receipt:
        session, record = self._session, draft.record
        fields = {
            name: getattr(record, name) for name in kind.model_fields.keys() - {"origin", "by"}
        }
        try:
            submission = session.draft(
                kind, draft.loaded.registry, record.by, draft.blobs, **fields
            )
            return persistently(lambda: session.send(submission), RESEND_SECONDS)
        except Refused as error:
            raise _refusal(error) from None

    def _confirmed(self, draft: _Draft, authorisation: str) -> Attempt:
        """A server's word is not enough: the log must show it, and the rules must allow it."""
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


def persistently(attempt: Callable[[], T], seconds: float) -> T:
    """Tries again through an outage. Only for what is safe to send twice."""
    end, pause = time.monotonic() + seconds, 0.05
    while True:
        try:
            return attempt()
        except Unavailable as error:
            if error.code not in _OUTAGES or time.monotonic() + pause > end:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 1.0)


def _is_near(form: Form, expected: Mapping[str, Any], values: Mapping[str, Any]) -> bool:
    """Under a form, an actor may expect a value that is near, and leave an optional one out."""
    return form.closed and all(
        name in values
        and (
            spec.near(magnitude(spec.type, value), magnitude(spec.type, values[name]))
            if (spec := form.tolerant.get(name))
            else value == values[name]
        )
        for name, value in expected.items()
    )


def _refusal(error: NotFound | Refused) -> ActionRefused:
    """An actor is not told how it could get the role that it lacks."""
    hint = ONLY_A_PERSON if error.code == "missing-role" else error.hint
    return ActionRefused(error.code, error.message, hint)
