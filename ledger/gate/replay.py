"""Replays an event's testimony and calls under another policy, in memory and with the real rules.

What people ruled, approved or denied is left out, so an answer is what the policy does by itself.
"""

import secrets
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, listing, quoted
from cowitness.consensus import parties, rulebook
from cowitness.consensus.actions import gate
from cowitness.consensus.actions.attempts import ResourceState
from cowitness.consensus.actions.claim_checks import NotYet
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.dry_run import DryRun
from cowitness.consensus.events.reopening import next_speakers
from cowitness.consensus.events.required import receipts_due
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.conditions import MISSING, value_at
from cowitness.consensus.format.digests import field_digests
from cowitness.consensus.format.durations import microseconds_in
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.records.actions import RESOURCE, Authorisation, Outcome, Release
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, holds
from cowitness.consensus.records.events import (
    BriefRecord,
    Failure,
    FindingRecord,
    Manifest,
    Reopening,
    Testimony,
    VerdictReceipt,
)
from cowitness.consensus.registry import EnactedPolicy, Registry
from cowitness.consensus.subjects import SubjectState
from cowitness.consensus.verdict.values import Values
from cowitness.ledger.claims import drafting
from cowitness.ledger.gate.past_calls import PastCall, answer_to, unknown
from cowitness.ledger.gate.unchecked import require_checked
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import CallAnswer

_WAITS = ("pending", "halted", "single-witness")
_UNESTABLISHED = ("condition-failed", "wrong-argument")


class Scenario:
    """A ledger in which one version of a policy was always in force, and no entry was lost."""

    def __init__(
        self, registry: Registry, version: EnactedPolicy, resources: dict[str, ResourceState]
    ) -> None:
        self.policy, self.resources, name = version.policy, resources, fold(version.policy.name)
        self.registry = copy(registry)
        self.registry.enacted = {name: [EnactedPolicy(self.policy, minimums=version.minimums)]}
        self.registry.rulebook, self.registry.upgraded_at = LATEST_RULEBOOK, -1
        self.registry.succeeded_at, self.registry.quiet_patterns = -1, set()
        self.registry.doubted = {}


class Replay(DryRun):
    """One event in a scenario. Give `take` each of its entries in turn, and then call `end_round`.

    A call waits for later testimony in its round, as it would at a gateway.
    """

    def __init__(
        self, scenario: Scenario, past: LoadedEvent, contents: Contents, calls: list[PastCall]
    ) -> None:
        super().__init__(EventState(past.state.subject), scenario.registry, 0, 0)
        self.answers: dict[PastCall, CallAnswer] = {}
        self._scenario, self._policy = scenario, scenario.policy
        self._past, self._contents = past, contents
        self._calls = {call.entry.id: call for call in calls}
        self._waiting: list[PastCall] = []
        self._running: dict[int, Outcome] = {}  # by the entry at which each ended
        self._documents: dict[str, Mapping[str, Any]] = {}
        self._gap: str | None = None  # why this round's testimony cannot answer
        self._proceeded = False  # whether this round had a PROCEED in fact

    def get(self, subject: str) -> SubjectState:
        if subject.startswith(RESOURCE):
            return self._scenario.resources.setdefault(subject, ResourceState(subject))
        return super().get(subject)

    def take(self, entry: Entry[Record]) -> None:
        record = entry.record
        if isinstance(record, Reopening):
            self.end_round(entry.time)
        self.size, self.time = entry.index, entry.time
        while self.event.rounds and (overdue := self.event.overdue(self.time, self.registry)):
            self._add(overdue)
        self.size += 1
        if isinstance(record, Manifest | Reopening):
            self._begin_round(entry)
        elif holds(entry, VerdictReceipt):
            self._proceeded = entry.record.verdict.proceeds
            if self.registry.compromises and not self._gap:  # a revocation may have caused it
                for receipt in receipts_due(self.event, self.registry, entry):
                    self._add(receipt)
        elif isinstance(record, Testimony | Failure | FindingRecord) and not self._gap:
            self._hear(entry)
            self._waiting = [each for each in self._waiting if not self._settle(each)]
        elif isinstance(record, Release) and self.event.rounds:
            self._add(record, entry)
        elif outcome := self._running.pop(entry.index, None):
            self._add(outcome)
        elif (call := self._calls.get(entry.id)) and not self._settle(call):
            self._waiting.append(call)

    def end_round(self, time: int) -> None:
        """Gives the calls that still wait their last answer, after any deadline before `time`."""
        while self._waiting and (due := self.event.overdue(time, self.registry)):
            self._add(due)
        for call in self._waiting:
            self._settle(call, is_last=True)
        self._waiting = []

    def _begin_round(self, start: Entry[Any]) -> None:
        policy, record, first = self._policy, start.record, self._past.state.rounds[0].start.record
        self._gap, self._proceeded = None, False
        try:
            witnesses, oracles = next_speakers(record, policy)
            parties.check_oracles(policy, oracles)
        except Refused as refusal:
            self._gap = refusal.message
            return
        asked = {fold(name): name for name in (*record.witnesses, *record.oracles)}
        if new := [name for name in (*witnesses, *oracles) if fold(name) not in asked]:
            self._gap = f"The policy needs {listing(new)}, who was not asked."
            return
        seats = {"witnesses": witnesses, "oracles": oracles}
        terms = {side: tuple(asked[fold(each)] for each in names) for side, names in seats.items()}
        if self.event.rounds:
            self._add(record.model_copy(update=terms | {"as_resolver": False}), start)
        else:
            manifest = {"policy": policy.name, "timeout": record.timeout}
            self._add(first.model_copy(update=terms | manifest), start)

    def _hear(self, entry: Entry[Any]) -> None:
        record, brief = entry.record, self.event.brief
        if isinstance(record, FindingRecord):
            if brief and brief.record.exhibits == self._briefs()[record.brief]:
                self._add(record.model_copy(update={"brief": brief.id}), entry)
        elif record.by in (*self.event.round.start.record.witnesses, *self._oracles()):
            try:
                if isinstance(record, Testimony) and record.fields:
                    record = record.model_copy(update={"fields": self._restated(entry)})
            except (InvalidInput, Refused) as error:
                self._gap = f"What {quoted(record.by)} said does not answer. {error.message}"
            else:
                self._add(record, entry)

    def _restated(self, entry: Entry[Testimony]) -> Mapping[str, str]:
        """Puts a claim in this policy's form, and returns its digests. Raises if it cannot."""
        policy, state, name = self._policy, self._past.state, entry.record.by
        witness = None if name in self._oracles() else name
        earlier = state.round_at(entry.index).version.policy
        old, new = earlier.form.for_witness(witness), policy.form.for_witness(witness)
        if witness:
            parties.check_evidence(policy, entry.record.evidence)
        if old.closed and (unasked := sorted(self._fields_read(witness) - old.specs.keys())):
            raise InvalidInput("missing-field", f"It was not asked for {listing(unasked)}.")
        document = self._documents[entry.id] = self._contents.document(state, entry)
        if (earlier.fields, earlier.zone) == (policy.fields, policy.zone):
            return entry.record.fields
        claim, spelled = document["claim"], document.get("spelled", {})
        if new.closed:
            claim = {n: value for n in new.specs if (value := value_at(n, claim)) is not MISSING}
        typed = {n for n, spec in new.specs.items() if spec.type != "set"}
        claim = claim | {name: spelled[name] for name in typed & spelled.keys()}
        claim = drafting.normal_claim(claim, policy, witness)[0]
        self._documents[entry.id] = {"claim": claim}
        return field_digests(self._contents.salt(state), policy.form.voted(claim))

    def _fields_read(self, witness: str | None) -> set[str]:
        """Those that the policy would have the speaker state. With no form, its actions say."""
        form, rules = self._policy.form, (self._policy.actions or {}).values()
        if form.closed:
            return set(form.for_witness(witness).questions)
        read = {name for rule in rules for each in rule.conditions for name in each.claim_fields}
        return read.union(*(rule.arguments.values() for rule in rules))

    def _settle(self, call: PastCall, *, is_last: bool = False) -> bool:
        """Answers the call, unless later testimony may change the answer."""
        if settled := call.beyond_policy() or (self._gap and unknown(self._gap)):
            self.answers[call] = settled
            return True
        values = Values(self.event, self._document)
        permission = Permission(
            self.event, call.action, self.registry, self.size, self.time, values, self.get
        )
        intent, answer = self._intent(call, permission), CallAnswer(answer="run")
        rule, arguments = (
            permission.rule,
            call.arguments if isinstance(call.arguments, dict) else {},
        )
        check_arguments = partial(require_checked, arguments, call.terms.covered, rule)
        try:
            opener = self.event.manifest.record.by
            parties.check_permitted(self._policy, "opener", opener, permission.teams_of(opener))
            self._forget_old_uses(permission)
            for unlisted in permission.name_refusals():
                raise unlisted
            check_arguments(*rule.all_grants)
            gate.check_grounds(permission, intent, call.document, ())
            check_arguments(rule.all_grants[intent.grant])
        except Refused as refusal:
            may_change = refusal.code in _WAITS or isinstance(refusal, NotYet)
            if may_change and refusal.code != "needs-approval" and not is_last:
                return False
            answer = self._answer(call, refusal, permission)
        self.answers[call] = answer
        if call.takes_effect(answer):
            self._run(call, intent)
        return True

    def _intent(self, call: PastCall, permission: Permission) -> Authorisation:
        """What the caller's client would have signed."""
        terms, state = call.terms, self.event
        own = gate.own_claim(permission, call.actor, terms.scope, terms.allow_single)
        basis = state.basis(call.action, None, self.registry, self.size)
        is_idempotent = permission.is_idempotent if permission.policy_sets_terms else None
        return Authorisation(
            **terms.model_dump(exclude={"when", "claim", "idempotent"}),
            **state.header(self.registry) | {"by": call.actor},
            action=call.action,
            policy=self._policy.name,
            receipt=state.receipt.id if state.receipt and not own else None,
            recollection=own.words[0].id if own else None,
            claim=terms.claim or (own.ballot if own else basis.claim),
            expected=terms.claim is not None,
            content=call.digest,
            conditions=len(terms.when),
            idempotent=terms.idempotent if is_idempotent is None else is_idempotent,
            grant=permission.first_grant(permission.claim_checks(call.arguments, own)),
            nonce=call.entry.id[:32],
        )

    def _answer(self, call: PastCall, refusal: Refused, permission: Permission) -> CallAnswer:
        """What a refusal comes to, unless it is only the record that lacks something."""
        state, code, inputs = self.event, refusal.code, permission.present.inputs
        heard = {*state.words, *state.failures}
        silent = [name for name in (*inputs.witnesses, *inputs.oracles) if name not in heard]
        if code == "divergent-memory" and code != call.cause:
            return unknown("The claim that its caller expected is on record only as a digest.")
        is_unjudged = state.brief and state.brief.record.exhibits not in self._briefs().values()
        if code in _WAITS and is_unjudged:
            return unknown("The policy needs a verifier, and none was asked.")
        is_open = code == "pending" or (code in _UNESTABLISHED and isinstance(refusal, NotYet))
        # Once there was a PROCEED, the rest may have been silent only because no one needed them.
        is_cut_short = code == "halted" and silent and self._proceeded and inputs.deadline_passed
        if is_open or is_cut_short:
            return unknown(f"No answer is on record from {listing(silent) or 'a verifier'}.")
        return answer_to(code, refusal.message)

    def _run(self, call: PastCall, intent: Authorisation) -> None:
        """Has the call hold its action and its resource. It ends as it did, or else at once."""
        self._documents[call.entry.id] = call.document()
        self._add(intent, call.entry)
        ended = call.ended if call.ran else call.entry
        if ended:
            result = vars(ended.record).get("result", "unknown" if call.ran else "done")
            header = self.event.header(self.registry) | {"by": call.actor}
            outcome = Outcome(**header, authorisation=call.entry.id, result=result)
            if ended.index < self.size:
                self._add(outcome)
            else:
                self._running[ended.index] = outcome

    def _forget_old_uses(self, permission: Permission) -> None:
        """Or each call would look at every earlier use of its `once_per` resource."""
        name = self.event.resource(permission.action, self.registry, self.size)
        resource = self._scenario.resources.get(f"{RESOURCE}{name}")
        if resource and (once := permission.rule.once_per):
            since = self.time - microseconds_in(once.window)
            resource.uses = {
                k: use for k, use in resource.uses.items() if use.open or use.time > since
            }

    def _add(self, record: Record, like: Entry[Record] | None = None) -> None:
        """Adds a record and its receipts, all at the place of the entry that is being replayed."""
        name = like.id if like else secrets.token_hex(32)
        entry = replace(self.entry(record), id=name, index=self.size - 1)
        for due in rulebook.add(self, entry):
            self._add(rulebook.complete(self, due, self.size, self._document))

    def _document(self, state: SubjectState, entry: Entry[Record]) -> Mapping[str, Any]:
        return self._documents.get(entry.id, {})

    def _oracles(self) -> tuple[str, ...]:
        return self.event.manifest.record.oracles

    def _briefs(self) -> dict[str, str]:
        """By its id, the digest of the exhibits in each brief that a verifier was given."""
        entries = self._past.state.entries.values()
        return {each.id: each.record.exhibits for each in entries if holds(each, BriefRecord)}
