"""A witness, an oracle and a verifier are each a function of one argument, plain or async."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cowitness.consensus.records.events import FindingResult
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.results.briefs import Brief, BriefClaim
from cowitness.signing.errors import InvalidInput


@dataclass(frozen=True)
class Finding:
    """A verifier's answer. `claim`, one of the brief's or its label, goes with "upheld"."""

    result: FindingResult
    reason: str
    claim: BriefClaim | str | None = None


@dataclass(frozen=True)
class Question:
    """What a witness or an oracle is asked: the fields in question, and no one's values."""

    event: str
    fields: list[str]
    question: str | None = None
    form: dict[str, Any] | None = None
    """A JSON Schema for the claim."""
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    """A witness's or an oracle's claim, with what it rests on."""

    claim: Claim
    evidence: Sequence[Evidence] = ()


Verifier = Callable[[Brief], Finding | Awaitable[Finding]]
"""A function, plain or async, from a `Brief` to a `Finding`."""
Oracle = Callable[[Question], Answer | Claim | Awaitable[Answer | Claim | None] | None]
"""A function, plain or async, from a `Question` to a claim, an `Answer`, or None for unknown."""
Witness = Oracle
"""A function that answers for a witness, as an `Oracle` does for an oracle."""


class WrongModel(InvalidInput):
    """The provider knows no such key or model. That is the caller's mistake, so none abstains."""


class NoAnswer(Exception):
    """What was asked ran out of time, crashed, or gave what cannot be read."""

    @classmethod
    def in_time(cls, seconds: float) -> "NoAnswer":
        return cls(f"It gave no answer within {seconds:g} s.")

    @classmethod
    def readable(cls, why: str) -> "NoAnswer":
        return cls(f"Its answer cannot be used. {why}")
