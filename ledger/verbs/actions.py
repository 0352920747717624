"""Authorising actions, closing them, and finding those that need a second look."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Required, TypedDict, Unpack, cast

from cowitness.consensus import authorising, rulebook
from cowitness.consensus.attempts import Attempt
from cowitness.consensus.decision import decide
from cowitness.consensus.digests import claim_digest, field_digests
from cowitness.consensus.dossier import EVENTS, IN_DOUBT, SUPERSEDED, Dossier
from cowitness.consensus.entries import holds
from cowitness.consensus.hearing import SILENT
from cowitness.consensus.memory.memories import MemoryFile
from cowitness.consensus.records.actions import Authorisation, Outcome, Release, Scope
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.records.memory import MEMORY, is_memory_id
from cowitness.ledger import describing, drafting
from cowitness.ledger.client import Case
from cowitness.ledger.drafting import Claim, Duration
from cowitness.ledger.mirror import fold_file
from cowitness.ledger.verbs.events import LOOK_AGAIN_SECONDS, Events
from cowitness.ledger.views import Action, Receipt
from cowitness.signing.errors import (
    ActionRefused,
    InvalidInput,
    NotFound,
    Refused,
    VerificationFailed,
)
from cowitness.signing.text import fold, quoted

_RETRIES = 2  # when the verdict changes between reading it and asking


class Conditions(TypedDict, total=False):
    """What an actor asks of a verdict."""

    policy: Required[str]
    """The policy that the event must be under, so that no one can open it under a weaker one."""
    by: str | None
    wait: Duration
    """How long to wait for a PROCEED. It waits through a halt, since a person may resolve it."""
    allow_single: bool
    idempotent: bool
    """After a failure or a crash it may run again, with the same `idempotency_key`."""
    scope: Scope
    """A "local" or "reversible" action may go ahead on the actor's own recollection."""
    memories: Sequence[str]
    """Ids of shared memories that must be live, checked and uncontested. `wait` covers them."""


@dataclass(kw_only=True)
class Permit:
    """Leave to act, once. Whatever is put in `result` is recorded with the outcome."""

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

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "result"}


class Actions(Events):
    def authorise(
        self,
        event: str,
        *,
        action: str,
        arguments: Any = None,
        expect: Claim | None = None,
        **conditions: Unpack[Conditions],
    ) -> Permit:
        """Records that an action starts, or raises. Follow it with `finish`; `gate` does both.

        The ledger checks the verdict and writes the authorisation in one transaction. `expect`
        is the claim that the actor believes, and any other is refused.
        """
        end = wait_until(conditions)
        while self._wait_a_little(event, action, conditions, end):
            pass
        for _ in range(_RETRIES):
            try:
                return self._authorise(event, action, arguments, expect, conditions)
            except ActionRefused as refusal:
                if refusal.code != "stale":
                    raise
        return self._authorise(event, action, arguments, expect, conditions)

    def finish(
        self,
        event: str,
        authorisation: str,
        *,
        failed: bool = False,
        result: Any = None,
        by: str | None = None,
    ) -> Receipt:
        """Records how an action ended. A failed one stays blocked until a person releases it."""
        case, blobs = self._case(event, by), {}
        if result is not None and not case.dossier.erased:
            blobs = dict([drafting.document(self._salt(case), result=result)])
        submission = self._draft(
            Outcome,
            case.registry,
            by,
            blobs,
            event=case.dossier.event,
            authorisation=authorisation,
            result="failed" if failed else "done",
            content=next(iter(blobs), None),
        )
        return self._send(submission)

    def release(
        self,
        event: str,
        action: str,
        *,
        reason: str,
        seen: str | None = None,
        by: str | None = None,
    ) -> Receipt:
        """A person, having checked what happened, lets an action be authorised once more.

        `seen` is the `authorisation` of the attempt that they checked. The release is refused if
        that attempt has since ended well, or is no longer the latest.
        """
        registry = self._registry(by)
        registry.require(self._name(registry, by), "resolver")
        case = self._case(event, by)
        last = case.dossier.held.get(fold(action))
        if seen is not None and not (
            last and last.state != "done" and last.authorisation.id == seen
        ):
            raise Refused("stale", f"{quoted(action)} changed since you read it.", "Read it again.")
        digest, data = drafting.document(self._salt(case), reason=reason)
        held, outcome = case.dossier.holder(action)
        submission = self._draft(
            Release,
            case.registry,
            by,
            {digest: data},
            event=case.dossier.event,
            action=action,
            authorisation=held,
            outcome=outcome,
            content=digest,
        )
        return self._send(submission)

    def actions(
        self, *, in_doubt: bool = False, superseded: bool = False, by: str | None = None
    ) -> Iterator[Action]:
        """Every action; or those that wait for a person; or those whose verdict was superseded."""
        for _, actions in self._actions_by_event(in_doubt, superseded, by):
            yield from actions

    def _actions_by_event(
        self, in_doubt: bool, superseded: bool, by: str | None, start: int = 0
    ) -> Iterator[tuple[int, list[Action]]]:
        """With each event's actions, the entry that opened it."""
        mark = IN_DOUBT if in_doubt else SUPERSEDED if superseded else EVENTS
        for case, contents in self._listed(mark, by, start):
            actions = [
                action
                for action in describing.actions(case.dossier, contents)
                if (action.needs_person or not in_doubt) and (action.superseded or not superseded)
            ]
            if actions:
                yield case.dossier.manifest.index, actions

    def _case_to_act_on(self, event: str, conditions: Conditions) -> Case:
        try:
            return self._case(event, conditions.get("by"), sweep=True)
        except (NotFound, Refused) as error:
            raise ActionRefused(error.code, error.message, error.hint) from None

    def _wait_a_little(self, event: str, action: str, conditions: Conditions, end: float) -> bool:
        """Whether there is still something to wait for. The ledger alone decides what follows."""
        left = min(end - time.monotonic(), LOOK_AGAIN_SECONDS)
        if left <= 0:
            return False
        case = self._case_to_act_on(event, conditions)
        dossier, last = case.dossier, case.dossier.held.get(fold(action))
        if dossier.partial or dossier.erased or last:
            return False
        if fold(conditions["policy"]) != fold(dossier.policy.name):
            return False
        if _passes(case, conditions):
            memories = self._memories(_memory_ids(conditions), conditions.get("by"))
            if not _may_become_sound(memories):
                return False
        elif case.hearing().ruling:
            return False
        self._backend.wait(case.size, left)
        return True

    def _authorise(
        self, event: str, action: str, arguments: Any, expect: Claim | None, conditions: Conditions
    ) -> Permit:
        by, scope = conditions.get("by"), conditions.get("scope", "shared")
        case = self._case_to_act_on(event, conditions)
        dossier, name = case.dossier, self._name(case.registry, by)
        contents, hearing = self._contents(case), case.hearing()
        own = hearing.witnesses.get(name, SILENT)
        alone = scope != "shared" and bool(own.fields) and not _passes(case, conditions)
        fields = own.fields if alone else decide(hearing, dossier.policy).fields
        claim, blobs = describing.claim_of(case, contents, fields), {}
        if not dossier.erased:
            salt = contents.salt(dossier)
            if arguments is not None:
                blobs = dict([drafting.document(salt, arguments=arguments)])
            if expect is not None:
                fields = field_digests(salt, drafting.normal_claim(expect, dossier.policy)[0])
        receipt = None if alone else dossier.receipt
        submission = self._draft(
            Authorisation,
            case.registry,
            name,
            blobs,
            event=dossier.event,
            action=action,
            policy=conditions["policy"],
            receipt=receipt.id if receipt else None,
            recollection=own.words[0].id if alone else None,
            claim=claim_digest(fields) if fields else None,
            content=next(iter(blobs), None),
            scope=scope,
            allow_single=conditions.get("allow_single", False),
            idempotent=conditions.get("idempotent", False),
            memories=_memory_ids(conditions),
            nonce=drafting.new_nonce(),
        )
        try:
            granted = self._send(submission)
        except Refused as error:
            raise ActionRefused(error.code, error.message, error.hint) from None
        attempt = self._confirmed(event, name, granted.statement)
        return Permit(
            event=dossier.event,
            action=action,
            by=name,
            claim=claim or {},
            authorisation=granted.statement,
            index=granted.index,
            receipt=receipt.index if receipt else None,
            idempotency_key=attempt.idempotency_key,
        )

    def _confirmed(self, event: str, name: str, authorisation: str) -> Attempt:
        """A server's word is not enough: the log must show it, and the rules must allow it."""
        case = self._case(event, name)
        entries = list(case.dossier.entries.values())
        entry = case.dossier.entries.get(authorisation)
        if entry is None or not holds(entry, Authorisation):
            raise VerificationFailed("missing-entry", "The authorisation is not in the log.")
        before = entries[: entries.index(entry)]
        then = fold_file(case.dossier.subject, before, case.registry, entry.index)
        memories = self._memories(entry.record.memories, name)
        try:
            authorising.check_grounds(cast(Dossier, then), entry, case.registry)
            for now in memories:
                earlier = [each for each in now.entries.values() if each.index < entry.index]
                memory = fold_file(now.subject, earlier, case.registry, entry.index)
                authorising.check_memory(cast(MemoryFile, memory), case.registry, entry.index)
        except (NotFound, Refused) as error:
            raise rulebook.failure(entry.index, error) from None
        return case.dossier.attempts[authorisation]

    def _memories(self, ids: Sequence[str], by: str | None) -> list[MemoryFile]:
        files = self._read([MEMORY + each for each in ids], by).files if ids else {}
        return cast(list[MemoryFile], list(files.values()))


def wait_until(conditions: Conditions) -> float:
    unknown = conditions.keys() - Conditions.__annotations__.keys()
    if unknown or "policy" not in conditions:
        wrong = f"has no condition {min(unknown)}" if unknown else "needs a policy"
        raise InvalidInput("bad-record", f"The gate {wrong}.")
    _memory_ids(conditions)  # a malformed id is refused before any waiting
    return time.monotonic() + drafting.seconds(conditions.get("wait", 0), "A wait")


def required_claim(claim: Claim | None) -> Claim:
    """For a claim that was looked up or parsed: a None would silently turn its check off."""
    if claim is None:
        raise InvalidInput("bad-claim", "A claim is a JSON object with at least one field.")
    return claim


def _memory_ids(conditions: Conditions) -> list[str]:
    ids = conditions.get("memories", ())
    if not isinstance(ids, list | tuple | set) or not all(map(is_memory_id, ids)):
        raise InvalidInput(
            "bad-record", "The gate's memories are a list of ids, each of 16 hexadecimal digits."
        )
    return sorted(set(ids))


def _may_become_sound(memories: Sequence[MemoryFile]) -> bool:
    """Whether a check or a person's settlement is all that they still lack."""
    live = all(each.entries and not each.ended for each in memories)
    return live and any(each.awaits_check or each.conflicts for each in memories)


def _passes(case: Case, conditions: Conditions) -> bool:
    if case.dossier.verdict is ConsensusVerdict.SINGLE_WITNESS:
        return conditions.get("allow_single", False) or case.dossier.policy.allow_single
    return case.dossier.verdict.proceeds
