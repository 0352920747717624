"""Whether a decision bears out an action's conditions, bound arguments and age.

Each check yields its refusals. The gate raises the first, and a status lists them all.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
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


class ClaimChecks:
    """Checks on the agreed claim or, with `own_stance`, on the actor's own claim."""

    def __init__(
        self,
        state: ActionState,
        decision: Decision,
        values: Values,
        rules: Rulebook,
        arguments: object = None,
        own_stance: Stance | None = None,
    ) -> None:
        self._state, self._decision, self._values, self._rules = state, decision, values, rules
        self._arguments, self._own_stance, self._form = arguments, own_stance, decision.policy.form
        self._fields = own_stance.fields if own_stance else decision.fields
        self.rests_on_own_claim = own_stance is not None

    def unreadable_argument_refusals(self, conditions: Sequence[Condition]) -> Refusals:
        """An argument that cannot be read must not slip past a limit, on to a later grant."""
        for each in conditions:
            if each.argument and (decoy := decoy_for(each.field, self._arguments)):
                yield ActionRefused(
                    "wrong-argument",
                    f"The key {quoted(decoy)} could be taken for {quoted(each.field)}.",
                    hint="Give the argument once, spelled as the policy spells it.",
                )
            elif each.argument and each.reads_number(
                self._values.of(_only_read(self._fields, [each])), self._form
            ):
                yield from _unreadable(each.field, argument_at(each.field, self._arguments))

    def condition_refusals(self, conditions: Sequence[Condition]) -> Refusals:
        """The conditions must hold for the claim, and for enough of its voters (invariant 14)."""
        if not conditions:
            return
        whose = "your own claim" if self._own_stance else "the reconciled claim"
        if failed := self.failure(conditions, self._fields, whose):
            on_claim = [each for each in conditions if not each.argument]
            hint = DO_NOT if self.failure(on_claim, self._fields, whose) else _WITHIN_LIMITS
            yield ActionRefused("condition-failed", f"{failed}.", hint)
            return
        if self._own_stance:
            return
        named = [name for each in conditions for name in each.claim_fields]
        if failures := self._failures(conditions):
            by_oracle = not failures.keys().isdisjoint(self._decision.inputs.oracles)
            tallies = [] if by_oracle else self._decision.recount(failures, named)
            if by_oracle or not all(tally.winner for tally in tallies):
                yield self._unestablished(
                    "condition-failed", next(iter(failures.values())), tallies
                )
                return
        yield from self._by_every_seat(named, "condition-failed")

    def failure(
        self, conditions: Sequence[Condition], fields: Mapping[str, str], whose: str
    ) -> str | None:
        """Why the claim with these digests fails the conditions, if it does."""
        values = self._values.of(_only_read(fields, conditions))
        for each in conditions:
            if not each.holds(values, self._form, self._arguments):
                read = {name: value_at(name, values) for name in each.claim_fields}
                if each.argument:
                    read = {
                        f"arguments.{each.field}": argument_at(each.field, self._arguments),
                        **read,
                    }
                where = " and ".join(f"{printable(n)} is {_shown(v)}" for n, v in read.items())
                subject = f" for {whose}" if each.claim_fields else ""
                return f"The condition {printable(str(each)[:300])} fails{subject}, where {where}"
        return None

    def bound_field_refusals(
        self, bindings: Mapping[str, str], fields: Mapping[str, str]
    ) -> Refusals:
        """`fields` are those of the claim that the action runs on."""
        for name, field in bindings.items():
            if signed_value(field, self._values.of(fields), self._form) is MISSING:
                message = f"The argument {quoted(name)} must be the claim's {quoted(field)}"
                yield ActionRefused("wrong-argument", f"{message}, which it lacks.", DO_NOT)
            elif not self._own_stance:
                yield from self._by_every_seat([field], "wrong-argument")

    def argument_refusals(self, bindings: Mapping[str, str], fields: Mapping[str, str]) -> Refusals:
        yield from self.bound_field_refusals(bindings, fields)
        given = self._arguments if isinstance(self._arguments, Mapping) else {}
        for name, field in bindings.items():
            agreed = signed_value(field, self._values.of(fields), self._form)
            strict = self._rules.arguments_are_strict
            value = argument_at(name, given) if strict else given.get(name, MISSING)
            if agreed is not MISSING and (value is MISSING or not self._same(value, agreed, field)):
                yield ActionRefused(
                    "wrong-argument",
                    f"The argument {quoted(name)} is {_shown(value)}, "
                    f"but the agreed {quoted(field)} is {_shown(agreed)}.",
                    hint="Only the agreed value is permitted.",
                )

    def age_refusals(
        self, limit: int, time: int, conditions: Sequence[Condition], bound: Sequence[str]
    ) -> Refusals:
        """`limit` is in microseconds. The same witnesses must be recent and meet the conditions."""

        def old_among(entries: Sequence[Entry[Record]]) -> list[Entry[Record]]:
            return [e for e in entries if time - e.time > limit or vars(e.record).get("imported")]

        old = old_among([self._first(self._own_stance)] if self._own_stance else self._deciding())
        if not old and not self._own_stance:
            old = old_among([self._first(held) for held in self._voters().values()])
            doubted = {each.record.by for each in old}
            with suppress(Withheld):
                doubted.update(self._failures(conditions) if old and conditions else ())
            named = [*bound, *(name for each in conditions for name in each.claim_fields)]
            if not old:
                return
            tallies = self._decision.recount(doubted, named)
            for field, lacking in self._left_out(named).items():
                recounted = self._decision.recount({*doubted, *lacking}, [field])
                tallies += [each for each in recounted if each.field == field]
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
        spec = self._form.specs.get(field)
        if spec and spec.type == "set" and isinstance(value, list):
            return sorted(map(canonical, value)) == sorted(map(canonical, agreed))
        if self._rules.arguments_are_strict and is_normal("number", agreed):
            return bool(as_number(value) == as_number(agreed))
        return canonical(value) == canonical(agreed)

    def _by_every_seat(self, names: Sequence[str], code: str) -> Refusals:
        """Leaving a field out abstains from it, so a few could otherwise choose its value."""
        for field, lacking in self._left_out(names).items():
            why = f"Too few gave {quoted(field)}, which may be left out"
            if any(field not in held.fields for held in self._oracles().values()):
                yield self._unestablished(code, why, [])
            tallies = self._decision.recount(lacking, [field]) if lacking else []
            tallies = [each for each in tallies if each.field == field]
            if not all(each.winner for each in tallies):
                yield self._unestablished(code, why, tallies)

    def _left_out(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Of these fields, each that a witness may leave out, with the witnesses who did.

        Under a form, that includes those who abstained from the whole event.
        """
        decision, form = self._decision, self._form
        if not self._rules.arguments_are_strict or decision.policy.compare == "whole":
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
        return (NotYet if hopeful and not self._decision.inputs.deadline_passed else ActionRefused)(
            code,
            f"{why}, so the verdict does not establish it.",
            hint="Do not take this action unless more witnesses, or a person, confirm it.",
        )

    def _failures(self, conditions: Sequence[Condition]) -> dict[str, str]:
        """By name, why a voter's or a deciding oracle's own claim fails them.

        For a field on which a witness has no vote, it is given the reconciled value.
        """
        decision, form = self._decision, self._form
        claims = {name: held.fields for name, held in self._oracles().items()}
        for name, held in self._voters().items():
            claims[name] = {
                **{
                    n: v
                    for n, v in _only_read(held.fields, conditions).items()
                    if decision.votes_on(n)
                },
                **{
                    field: digest
                    for field, digest in _only_read(decision.fields, conditions).items()
                    if not (decision.votes_on(field) and form.may_state(name, field))
                },
            }
        found = {name: self.failure(conditions, own, quoted(name)) for name, own in claims.items()}
        return {name: failed for name, failed in found.items() if failed}

    def _voters(self) -> dict[str, Stance]:
        """The witnesses with a claim, if the decision rests on any vote."""
        decision = self._decision
        voting = decision.is_vote or any(map(decision.votes_on, decision.left_open))
        return {n: held for n, held in decision.inputs.witnesses.items() if voting and held.fields}

    def _oracles(self) -> dict[str, Stance]:
        """The oracles whose claim decided the event."""
        decided = any(each.method == "oracle" for each in self._decision.layers)
        return {
            n: held for n, held in self._decision.inputs.oracles.items() if decided and held.fields
        }

    def _deciding(self) -> list[Entry[Record]]:
        """The entries that the decision rests on, apart from any vote."""
        inputs = self._decision.inputs
        rulings = inputs.ruling.statements if inputs.ruling else ()
        stances = list(self._oracles().values())
        for layer in self._decision.layers:
            if layer.method in ("single", "verifier"):
                stances += [s for s in inputs.witnesses.values() if s.ballot == layer.chosen]
        return [*(self._state.entries[each] for each in rulings), *map(self._first, stances)]

    def _first(self, held: Stance) -> Entry[Record]:
        """Where its speaker first gave the claim in that round. Repeating it renews nothing."""
        said = self._state.entries[held.words[0].id]
        words = self._state.round_at(said.index).words[said.record.by]
        return self._state.entries[next(word.id for word in words if word.claim == held.ballot)]


def _only_read(fields: Mapping[str, str], conditions: Sequence[Condition]) -> dict[str, str]:
    """Those of a claim's fields that the conditions read, or reach into."""
    paths = [name for each in conditions for name in each.claim_fields]
    names = {*paths, *(path.partition(".")[0] for path in paths)}
    return {name: fields[name] for name in names if name in fields}


def _unreadable(name: str, value: object) -> Refusals:
    if as_number(value) is MISSING:
        yield ActionRefused(
            "wrong-argument",
            f"The argument {quoted(name)} must be a number, and is {_shown(value)}.",
            hint='Give it once, as a JSON number or as plain decimal text such as "40.50".',
        )


def _shown(value: object) -> str:
    text = "missing" if value is MISSING else json.dumps(value, ensure_ascii=False)
    return printable(text[:200]) + ("…" if len(text) > 200 else "")
