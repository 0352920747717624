"""Whether a decision bears out an action's conditions, bound arguments and age.

Each check yields its refusals. The gate raises the first, and a status lists them all.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cowitness.common.errors import ActionRefused
from cowitness.common.text import printable, quoted
from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.format.conditions import (
    MISSING,
    Condition,
    argument_at,
    as_number,
    decoy_for,
    signed_value,
    value_at,
)
from cowitness.consensus.format.durations import in_words
from cowitness.consensus.format.fields import is_normal
from cowitness.consensus.format.rulebooks import Rulebook
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import Blank, Stance
from cowitness.consensus.verdict.values import Values, Withheld
from cowitness.consensus.verdict.vote import VoteCount
from cowitness.signing.canonical import canonical

Refusals = Iterator[ActionRefused]

DO_NOT = "Do not take this action. If the claim is wrong, a person can rule on the event."
_WITHIN_LIMITS = "The policy does not permit these arguments. Do not split or disguise the call."


class NotYet(ActionRefused):
    """A refusal that is worth waiting out."""


@dataclass
class ClaimChecks:
    """Checks on the agreed claim or, with `own_stance`, on the actor's own claim."""

    state: ActionState
    decision: Decision
    values: Values
    rules: Rulebook
    arguments: object
    own_stance: Stance | None

    def __post_init__(self) -> None:
        self.form = self.decision.policy.form
        self.fields = (self.own_stance or self.decision).fields

    def unreadable_argument_refusals(self, conditions: Sequence[Condition]) -> Refusals:
        """An argument that cannot be read must not slip past a limit, on to a later grant."""
        for each in (condition for condition in conditions if condition.argument):
            name, value = quoted(each.field), argument_at(each.field, self.arguments)
            if decoy := decoy_for(each.field, self.arguments):
                message = f"The key {quoted(decoy)} could be taken for {name}."
                hint = "Give the argument once, spelled as the policy spells it."
                yield ActionRefused("wrong-argument", message, hint)
                continue
            claim = self.values.of(_only_read(self.fields, [each]))
            if each.reads_number(claim, self.form) and as_number(value) is MISSING:
                message = f"The argument {name} must be a number, and is {_shown(value)}."
                hint = 'Give it once, as a JSON number or as plain decimal text such as "40.50".'
                yield ActionRefused("wrong-argument", message, hint)

    def condition_refusals(self, conditions: Sequence[Condition]) -> Refusals:
        """The conditions must hold for the claim, and for enough of its voters (invariant 14)."""
        if not conditions:
            return
        whose = "your own claim" if self.own_stance else "the reconciled claim"
        if failed := self.failure(conditions, self.fields, whose):
            on_claim = [each for each in conditions if not each.argument]
            hint = DO_NOT if self.failure(on_claim, self.fields, whose) else _WITHIN_LIMITS
            yield ActionRefused("condition-failed", f"{failed}.", hint)
            return
        if self.own_stance:
            return
        named = [name for each in conditions for name in each.claim_fields]
        if failures := self._failures(conditions):
            by_oracle = not failures.keys().isdisjoint(self.decision.inputs.oracles)
            tallies = [] if by_oracle else self.decision.recount(failures, named)
            if by_oracle or not all(tally.winner for tally in tallies):
                why = next(iter(failures.values()))
                yield self._unestablished("condition-failed", why, tallies)
                return
        yield from self._by_every_seat(named, "condition-failed")

    def failure(
        self, conditions: Sequence[Condition], fields: Mapping[str, str], whose: str
    ) -> str | None:
        """Why the claim with these digests fails the conditions, if it does."""
        values = self.values.of(_only_read(fields, conditions))
        for each in conditions:
            if not each.holds(values, self.form, self.arguments):
                read = {}
                if each.argument:
                    read[f"arguments.{each.field}"] = argument_at(each.field, self.arguments)
                read |= {name: value_at(name, values) for name in each.claim_fields}
                where = " and ".join(f"{printable(n)} is {_shown(v)}" for n, v in read.items())
                subject = f" for {whose}" if each.claim_fields else ""
                return f"The condition {printable(str(each)[:300])} fails{subject}, where {where}"
        return None

    def bound_field_refusals(
        self, bindings: Mapping[str, str], fields: Mapping[str, str]
    ) -> Refusals:
        """`fields` are those of the claim that the action runs on."""
        for name, field in bindings.items():
            if signed_value(field, self.values.of(fields), self.form) is MISSING:
                message = f"The argument {quoted(name)} must be the claim's {quoted(field)}"
                yield ActionRefused("wrong-argument", f"{message}, which it lacks.", DO_NOT)
            elif not self.own_stance:
                yield from self._by_every_seat([field], "wrong-argument")

    def argument_refusals(self, bindings: Mapping[str, str], fields: Mapping[str, str]) -> Refusals:
        yield from self.bound_field_refusals(bindings, fields)
        given = self.arguments if isinstance(self.arguments, Mapping) else {}
        for name, field in bindings.items():
            agreed = signed_value(field, self.values.of(fields), self.form)
            strict = self.rules.arguments_are_strict
            value = argument_at(name, given) if strict else given.get(name, MISSING)
            if agreed is not MISSING and (value is MISSING or not self._same(value, agreed, field)):
                yield ActionRefused(
                    "wrong-argument",
                    f"The argument {quoted(name)} is {_shown(value)}, "
                    f"but the agreed {quoted(field)} is {_shown(agreed)}.",
                    hint="Only the agreed value is permitted.",
                )

    def age_refusals(
        self, limit: int, time: int, conditions: Sequence[Condition], bound: Iterable[str]
    ) -> Refusals:
        """`limit` is in microseconds. The same witnesses must be recent and meet the conditions."""

        def old_among(entries: Sequence[Entry[Record]]) -> list[Entry[Record]]:
            return [e for e in entries if time - e.time > limit or vars(e.record).get("imported")]

        old = old_among([self._first(self.own_stance)] if self.own_stance else self._deciding())
        if not old and not self.own_stance:
            if not (old := old_among([self._first(held) for held in self._voters().values()])):
                return
            doubted = {each.record.by for each in old}
            with suppress(Withheld):
                doubted.update(self._failures(conditions) if conditions else ())
            named = [*bound, *(name for each in conditions for name in each.claim_fields)]
            tallies = self.decision.recount(doubted, named)
            for field, lacking in self._left_out(named).items():
                tallies += self._recount_of(field, {*doubted, *lacking})
            if all(each.winner for each in tallies):
                return
        if old:
            newest = max(old, key=lambda each: each.time)
            age = time - newest.time
            how = f"is {in_words(age)} old" if age > limit else "was imported"
            yield ActionRefused(
                "too-old",
                f"The verdict needs what {quoted(newest.record.by)} signed, which {how}; "
                f"the action allows {in_words(limit)}.",
                hint="The witnesses must be asked again: see `cowitness reopen`.",
            )

    def _same(self, value: object, agreed: Any, field: str) -> bool:
        spec = self.form.specs.get(field)
        if spec and spec.type == "set" and isinstance(value, list):
            return sorted(map(canonical, value)) == sorted(map(canonical, agreed))
        if self.rules.arguments_are_strict and is_normal("number", agreed):
            return bool(as_number(value) == as_number(agreed))
        return canonical(value) == canonical(agreed)

    def _by_every_seat(self, names: Sequence[str], code: str) -> Refusals:
        """Leaving a field out abstains from it, so a few could otherwise choose its value."""
        for field, lacking in self._left_out(names).items():
            why = f"Too few gave {quoted(field)}, which may be left out"
            if any(field not in held.fields for held in self.decision.deciding_oracles().values()):
                yield self._unestablished(code, why, [])
            tallies = self._recount_of(field, lacking) if lacking else []
            if not all(each.winner for each in tallies):
                yield self._unestablished(code, why, tallies)

    def _recount_of(self, field: str, doubted: Collection[str]) -> list[VoteCount]:
        return [each for each in self.decision.recount(doubted, [field]) if each.field == field]

    def _left_out(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Of these fields, each that a witness may leave out, with the witnesses who did.

        Under a form, that includes those who abstained from the whole event.
        """
        decision, form = self.decision, self.form
        if not self.rules.arguments_are_strict or decision.policy.compare == "whole":
            return {}
        fields = (name if name in decision.fields else name.partition(".")[0] for name in names)
        return {
            field: [
                witness
                for witness, held in decision.inputs.witnesses.items()
                if field not in held.fields
                and (held.fields or (form.closed and held.ballot is Blank.ABSTAINED))
            ]
            for field in fields
            if field not in form.required and field not in form.voters
        }

    def _unestablished(self, code: str, why: str, tallies: Sequence[VoteCount]) -> ActionRefused:
        hopeful = tallies and all(tally.winnable for tally in tallies)
        return (NotYet if hopeful and not self.decision.inputs.deadline_passed else ActionRefused)(
            code,
            f"{why}, so the verdict does not establish it.",
            hint="Do not take this action unless more witnesses, or a person, confirm it.",
        )

    def _failures(self, conditions: Sequence[Condition]) -> dict[str, str]:
        """By name, why a voter's or a deciding oracle's own claim fails them.

        For a field on which a witness has no vote, it is given the reconciled value.
        """
        decision, form = self.decision, self.form
        claims = {name: held.fields for name, held in self.decision.deciding_oracles().items()}
        agreed = _only_read(decision.fields, conditions)
        for name, held in self._voters().items():
            stated = _only_read(held.fields, conditions)
            voted = {field: digest for field, digest in stated.items() if decision.votes_on(field)}
            claims[name] = voted | {
                field: digest
                for field, digest in agreed.items()
                if not (decision.votes_on(field) and form.may_state(name, field))
            }
        found = {name: self.failure(conditions, own, quoted(name)) for name, own in claims.items()}
        return {name: failed for name, failed in found.items() if failed}

    def _voters(self) -> dict[str, Stance]:
        """The witnesses with a claim, if the decision rests on any vote."""
        decision = self.decision
        voting = decision.is_vote or any(map(decision.votes_on, decision.left_open))
        return {n: held for n, held in decision.inputs.witnesses.items() if voting and held.fields}

    def _deciding(self) -> list[Entry[Record]]:
        """The entries that the decision rests on, apart from any vote."""
        inputs = self.decision.inputs
        rulings = inputs.ruling.statements if inputs.ruling else ()
        stances = list(self.decision.deciding_oracles().values())
        for layer in self.decision.layers:
            if layer.method in ("single", "verifier"):
                stances += [s for s in inputs.witnesses.values() if s.ballot == layer.chosen]
        return [*(self.state.entries[each] for each in rulings), *map(self._first, stances)]

    def _first(self, held: Stance) -> Entry[Record]:
        """Where its speaker first gave the claim in that round. Repeating it renews nothing."""
        said = self.state.entries[held.words[0].id]
        words = self.state.round_at(said.index).words[said.record.by]
        return self.state.entries[next(word.id for word in words if word.claim == held.ballot)]


def _only_read(fields: Mapping[str, str], conditions: Sequence[Condition]) -> dict[str, str]:
    """Those of a claim's fields that the conditions read, or reach into."""
    paths = [name for each in conditions for name in each.claim_fields]
    names = {*paths, *(path.partition(".")[0] for path in paths)}
    return {name: fields[name] for name in names if name in fields}


def _shown(value: object) -> str:
    text = "missing" if value is MISSING else json.dumps(value, ensure_ascii=False)
    return printable(text[:200]) + ("…" if len(text) > 200 else "")
