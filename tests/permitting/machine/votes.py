"""What one round of an event has decided, and what its words support. It imports no cowitness."""

import operator
import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from json import loads

SILENT, FAILED, ABSTAINED, VOID = "silent", "failed", "abstained", "void"
FIELDS, WHOLE = {"ok", "owed", "payee"}, "the whole claim"
OPERATORS = {"==": operator.eq, "<=": operator.le, ">": operator.gt}


def number(value):
    """A JSON number or plain decimal text, read exactly. Any other spelling is None."""
    plain = isinstance(value, str) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value)
    return Decimal(value) if plain or type(value) is int else None


def argument(arguments, name):
    """It is missing if another key is spelled like it."""
    alike = [key for key in arguments if key.casefold() == name]
    return arguments[name] if alike == [name] else None


@cache
def parsed(condition):
    """Its left side, its operator, and its right side as a field or else as a literal."""
    left, op, right = condition.split()
    return left, OPERATORS[op], right, None if right in FIELDS else loads(right)


def fields_read(conditions):
    return FIELDS.intersection(" ".join(conditions).split())


def holds(condition, claim, arguments):
    left, compare, right, literal = parsed(condition)
    value = number(argument(arguments, "amount")) if left == "arguments.amount" else claim.get(left)
    bound = claim.get(right, literal)
    return value is not None and bound is not None and compare(value, bound)


@dataclass
class Ruling:
    claim: dict | str
    by: dict
    """When each of its people ruled."""
    seen: int = 0
    ended: bool = False
    """Whether its author lost the right to rule before a second person joined them."""


@dataclass
class Round:
    policy: dict
    started_by: str
    panel: list
    oracles: list
    due: float
    timed_by: str
    """Who chose how long it lasts."""
    said: dict = field(default_factory=dict)
    first_said: dict = field(default_factory=dict)
    given: list = field(default_factory=list)
    """Every claim that was signed, even if it came late or was amended."""
    authors: dict = field(default_factory=dict)
    """Who signed a ruling that put their own word in the witnesses' place, and how."""
    was_disputed: bool = False
    ruling: Ruling | None = None
    begun: dict = field(default_factory=dict)
    """Each person's ruling that is waiting for a second person."""
    changes: int = 0
    unruled: tuple = (None, None)

    @property
    def form(self):
        return self.policy.get("fields", {})

    @property
    def required(self):
        return [name for name, spec in self.form.items() if not spec.get("optional")] or [WHOLE]

    def word(self, name):
        return self.said.get(name, SILENT)

    def claims(self, names):
        return {name: self.said[name] for name in names if isinstance(self.word(name), dict)}

    def voters(self, question):
        return self.form.get(question, {}).get("from", self.panel)

    def may_state(self, name, question):
        return name in self.oracles or name in self.voters(question)

    def answers(self, question, names=None):
        claims = self.claims(self.voters(question) if names is None else names)
        if question == WHOLE:
            return claims
        return {name: claim[question] for name, claim in claims.items() if question in claim}

    def winner(self, question, without=(), *, every_seat=False, hoping=False):
        """The value that wins `without` some votes. With `hoping`, the silent all join it."""
        voters, answers = self.voters(question), self.answers(question)
        blank = [name for name in voters if self.word(name) in (SILENT, FAILED)]
        blank += [name for name in voters if name in without and name not in answers]
        seats = len(voters) if every_seat else len(answers) + len(blank)
        joining = sum(self.word(name) == SILENT for name in voters) if hoping else 0
        least = self.policy.get("min_witnesses", 2)
        if "from" in self.form.get(question, {}):
            least = min(least, len(voters))
        for value in list(answers.values()) or ["anything"]:
            backers = joining + sum(answers[n] == value for n in answers if n not in without)
            unanimous = self.policy.get("rule") == "unanimous"
            enough = backers == seats if unanimous else 2 * backers > seats
            if enough and len(answers) + joining >= least:
                return value
        return None

    def differ(self, names=None):
        return any(
            len(set(map(str, self.answers(question, names).values()))) > 1
            for question in self.required
        )

    def hear(self, name, word, now):
        self.changes += word not in (self.word(name), FAILED)
        self.said[name] = word
        self.first_said.setdefault((name, str(word)), now)
        self.unruled = self.count()
        split = not (self.oracles or self.unruled[0] or self.is_pending(now)) and self.differ()
        self.was_disputed |= split or self.differ(self.oracles)

    def was_given(self, claim):
        """Whether whole claims that were signed so far make it up."""
        parts = [each for each in self.given if each.items() <= claim.items()]
        return set().union(*parts) == claim.keys()

    def overturns(self, ruled, claim):
        """Whether a ruling voids a PROCEED, or dissents from it."""
        if not claim or ruled == VOID:
            return bool(claim)
        if not self.form:
            return ruled != claim
        return any(ruled[name] != claim[name] for name in ruled.keys() & claim.keys())

    def decision(self):
        """How it is decided, and the claim. With no PROCEED, both are None."""
        if self.ruling:
            return (VOID, None) if self.ruling.claim == VOID else ("ruling", self.ruling.claim)
        return self.unruled

    def count(self):
        if told := list(self.claims(self.oracles).values()):
            if self.differ(self.oracles):
                return None, None
            pairs = {pair for claim in told for pair in claim.items()}
            return "oracle", {k: v for k, v in pairs if all(c.get(k, v) == v for c in told)}
        if self.policy.get("require_oracle"):
            return None, None
        if len(self.panel) == 1:
            claim = self.claims(self.panel).get(self.panel[0])
            return claim and "single", claim
        if any(self.winner(question) is None for question in self.required):
            return None, None
        if not self.form:
            return "vote", self.winner(WHOLE)
        won = {name: self.winner(name) for name in self.form}
        return "vote", {name: value for name, value in won.items() if value is not None}

    def is_pending(self, now):
        if len(self.panel) == 1:
            return now < self.due and self.word(self.panel[0]) == SILENT
        hopes = (self.winner(question, hoping=True) for question in self.required)
        return now < self.due and all(hope is not None for hope in hopes)

    def keeps(self, earlier):
        """Whether a PROCEED stands that has the values of an earlier one."""
        claim = self.decision()[1] or {}
        return earlier.items() <= claim.items() if self.form else earlier == claim

    def supports(self, conditions, arguments, since=float("-inf"), reading=()):
        """Whether it is still decided by words given `since` then that meet the conditions."""
        how, claim = self.decision()

        def counts(name):
            return self.first_said[name, str(self.said[name])] >= since and all(
                holds(each, self.said[name], arguments)
                for each in conditions
                if all(self.may_state(name, read) for read in fields_read([each]))
            )

        if not all(holds(each, claim, arguments) for each in conditions):
            return False
        if how == "ruling":
            return min(self.ruling.by.values()) >= since
        if how != "vote":
            return all(map(counts, self.claims(self.oracles if how == "oracle" else self.panel)))
        without = [name for name in self.claims(self.panel) if not counts(name)]
        read = (fields_read(conditions) | set(reading)) & set(self.form)
        return all(
            self.winner(question, without, every_seat=self.needs_every_seat(question)) is not None
            for question in {*self.required, *read}
        )

    def needs_every_seat(self, question):
        return question not in self.required and "from" not in self.form[question]
