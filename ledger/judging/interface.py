"""A witness, an oracle and a verifier are each a function of one argument, plain or async."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import printable
from cowitness.consensus.records.events import FindingResult
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.results.briefs import Brief, BriefClaim

_CAUSE_CHARACTERS = 500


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
    """The key, the quota or the model's name is the caller's to fix, so nothing is signed."""


class NoAnswer(Exception):
    """What was asked ran out of time, crashed, or gave what cannot be read."""

    @classmethod
    def in_time(cls, seconds: float) -> "NoAnswer":
        return cls(f"It gave no answer within {seconds:g} s.")

    @classmethod
    def readable(cls, why: str) -> "NoAnswer":
        return cls(f"Its answer cannot be used. {why}")


class DoesNotKnow(NoAnswer):
    """A witness or an oracle said, on purpose, that it does not know. Nothing else abstains."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = clipped(reason)

    def __str__(self) -> str:
        return f"It does not know: {self.reason}" if self.reason else "It does not know."


def clipped(text: str) -> str:
    """Another's words as one printable line, short enough for a cause."""
    return printable(" ".join(text[:_CAUSE_CHARACTERS].split()))
