"""The records that open an event, begin and end its rounds, and erase it."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import cast

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus import parties
from cowitness.consensus.events import reopening
from cowitness.consensus.events.kinds.base import EventRules, LedgerOnlyRules, R
from cowitness.consensus.events.retention import RetentionState
from cowitness.consensus.events.story import Story, listed
from cowitness.consensus.format import limits
from cowitness.consensus.format.forms import FieldSpec
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import (
    Deadline,
    Erasure,
    Manifest,
    ManifestReceipt,
    Reopening,
)
from cowitness.consensus.records.retention import RETENTION
from cowitness.consensus.subjects import Documents, Subjects
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.values import Values


class RoundRules(EventRules[R]):
    """For a record that begins a round. The ledger then fixes the round's terms in a receipt."""

    def required(self) -> list[Record]:
        state, registry, start = self.state, self.registry, self.state.round.start
        timeout, witnesses = start.record.timeout, start.record.witnesses
        receipt = ManifestReceipt(
            **state.header(registry),
            manifest=start.id,
            policy=state.policy.digest,
            groups=[group for group in registry.sharing("group", witnesses) if len(group) > 1],
            orgs=registry.sharing("org", witnesses) if state.policy.min_orgs else (),
            deadline=None if timeout is None else start.time + timeout,
        )
        return [receipt]


class ManifestRules(RoundRules[Manifest], of=Manifest):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        manifest, registry = self.record, self.registry
        version = registry.version(manifest.policy, self.entry.index)
        policy = version.policy
        if manifest.version not in (0, version.number):
            message = f"The policy {quoted(policy.name)} changed meanwhile."
            raise Refused("stale", message, "Try again.")
        opener = parties.require(registry, policy, "opener", manifest.by)
        if self.state.entries:
            message = f"{quoted(manifest.event)} is already open on other terms."
            raise Refused("event-exists", message)
        if manifest.policy != policy.name:
            raise Refused("bad-record", f"The policy's name is spelled {quoted(policy.name)}.")
        parties.check_speakers(manifest, policy, registry)
        if registry.rulebook_for(policy, self.entry.index).policy_sets_terms:
            parties.check_listed_oracles(policy, manifest.oracles)
        parties.check_org(manifest, opener)

    def apply(self) -> None:
        self.state.salt = self.record.salt
        self.state.begin_round(self.entry, self.entry, self.registry)

    def explain(self, story: Story) -> str:
        record = self.record
        oracles = f" and the oracle {listed(record.oracles)}" if record.oracles else ""
        story.details["labels"] = dict(record.labels) or None
        return (
            f"{record.by} {'imported' if record.imported else 'opened'} the event under "
            f"the policy {record.policy}, naming {listed(record.witnesses)}{oracles}."
        )


class ReopeningRules(RoundRules[Reopening], of=Reopening):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        state, record, registry, size = self.state, self.record, self.registry, self.entry.index
        signer, opened = self.check_open(), state.manifest.record
        if record.as_resolver:
            self.check_resolver(signer)
            self.check_free_to_rule()
        elif record.question:
            raise Refused("cannot-reopen", "Only a person who may rule can change the question.")
        elif record.by != opened.by and record.timeout != opened.timeout:
            raise Refused("cannot-reopen", "Only its opener or a person can change the deadline.")
        else:
            values = Values(state, documents)
            reopening.check_opener(state, record.by, values, self.entry.time, registry, size)
        version = registry.version(state.policy.name, size)
        present = (state.round.start.id, len(state.rulings), version.number)
        if (record.manifest, record.rulings, record.version) != present:
            raise Refused("stale", "The event or its policy changed meanwhile.", "Read it again.")
        given = (record.witnesses, record.oracles)
        seated = state.manifest.record
        for own, due in zip(given, reopening.next_speakers(seated, version.policy), strict=True):
            if sorted(map(fold, own)) != sorted(map(fold, due)):
                raise Refused("wrong-panel", "A reopening cannot choose its witnesses or oracles.")
        parties.check_speakers(self._new_manifest(), version.policy, registry, seated)
        if len(state.rounds) >= limits.ROUNDS:
            raise InvalidInput("too-many", f"An event may have {limits.ROUNDS} rounds.")

    def apply(self) -> None:
        state, registry, size = self.state, self.registry, self.entry.index
        manifest, tolerant = state.manifest, state.policy.form.tolerant
        ended = state.decision(registry, size)
        if ended.fields:
            state.earlier_proceed = ended
        state.earlier_authors |= state.authors(registry, size)
        state.set_aside = [*state.claims_set_aside(ended), *self._sets_aside(ended)]
        state.clear_round()
        state.begin_round(self.entry, replace(manifest, record=self._new_manifest()), registry)
        self._keep_scales(tolerant)
        if self.record.question:  # people approved the answer to another one
            state.approvals.requests.clear()
            for attempt in state.held.values():
                attempt.request = None

    def explain(self, story: Story) -> str:
        record, rounds = self.record, self.state.rounds
        what = f"{record.by} reopened the event"
        if record.question:
            what += " with a new question"
            story.details["question"] = story.part(self.state.manifest, "question")
        if record.version != rounds[-2].version.number:
            what += f", under version {record.version} of its policy"
        return f"{what}; in round {len(rounds)}, earlier testimony no longer counts."

    def _new_manifest(self) -> Manifest:
        record, old = self.record, self.state.manifest.record
        changed = {name: getattr(record, name) for name in ("witnesses", "oracles", "timeout")}
        return old.model_copy(update=changed | {"content": record.question or old.content})

    def _sets_aside(self, ended: Decision) -> list[Mapping[str, str]]:
        """The claims that one resolver ends here, where it takes several to rule."""
        state, record = self.state, self.record
        if not record.as_resolver or (state.policy.rulings_needed or 1) == 1:
            return []
        begun = state.standing_rulings(self.registry, self.entry.index)[1]
        claims = [state.ruled(each) for each in begun if each.record.by != record.by]
        if ended.fields:
            claims.append(ended.fields)
        elif ended.inputs.ruling:
            claims.append(ended.inputs.ruling.fields)
        if record.question:
            claims.append({})
        return claims

    def _keep_scales(self, before: Mapping[str, FieldSpec]) -> None:
        """While its tolerance lasts, a scale keeps the values that later rounds are compared to."""
        state, now = self.state, self.state.policy.form.tolerant
        decisions = [state.earlier_proceed, *(each.basis for each in state.attempts.values())]
        decisions += [each.basis for each in state.approvals.requests.values()]
        claims = [*state.set_aside, *(each.fields for each in decisions if each)]
        wanted = {digest for claim in claims for digest in claim.values()}
        state.scales = {
            name: kept
            for name, scale in state.scales.items()
            if name in now
            and (now[name].type, now[name].within) == (before[name].type, before[name].within)
            and (kept := scale.keeping(wanted))
        }
        if state.earlier_proceed:
            state.earlier_proceed.inputs.scales = state.scales


class ManifestReceiptRules(LedgerOnlyRules[ManifestReceipt], of=ManifestReceipt):
    bears_on_verdict = True

    def apply(self) -> None:
        self.state.terms = self.record

    def explain(self, story: Story) -> str:
        state, record = self.state, self.record
        panel, parts = state.manifest.record.witnesses, [f"A verdict {state.needs()}"]
        if record.deadline:
            deadline = datetime.fromtimestamp(record.deadline // 10**6, UTC)
            parts.append(f"the deadline is {deadline:%Y-%m-%d %H:%M:%S} UTC")
        for group in record.groups if state.policy.groups_count_once else ():
            parts.append(f"{listed([panel[at] for at in group])} share one vote")
        return "; ".join(parts) + "."


class DeadlineRules(LedgerOnlyRules[Deadline], of=Deadline):
    bears_on_verdict = True

    def apply(self) -> None:
        self.state.deadline = self.entry

    def explain(self, story: Story) -> str:
        return "The deadline passed; recollections from here on are kept but not counted."


class ErasureRules(EventRules[Erasure], of=Erasure):
    def check(self, subjects: Subjects, documents: Documents) -> None:
        _ = self.state.manifest  # raises for an event that does not exist
        self.registry.require(self.record.by, "admin")
        self.check_not_erased()
        cast(RetentionState, subjects.get(RETENTION)).check_erasure(self.state, self.entry.time)

    def apply(self) -> None:
        self.state.erased, self.state.magnitudes = True, {}

    def explain(self, story: Story) -> str:
        return f"{self.record.by} erased the event's content."
