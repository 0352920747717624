"""What witnesses, oracles and verifiers are asked, what they answer, and how they can fail."""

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
    arguments: dict[str, Any] = field(default_factory=dict)
    """Values to look things up by, such as an order's number. A key may be a dotted path."""
    evidence_required: bool = False
    """Whether the policy takes a claim only with evidence."""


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
    """The provider refuses the key, quota or model. That is raised, and never signed."""


class NoAnswer(Exception):
    """A witness, oracle or verifier failed. If it raises this, the text is the signed cause."""

    is_deliberate = False
    """Whether it abstains, and does not fail."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)

    @classmethod
    def because(cls, cause: str) -> "NoAnswer":
        return cls(as_cause(cause))

    @classmethod
    def in_time(cls, seconds: float) -> "NoAnswer":
        return cls(f"It gave no answer within {seconds:g} s.")

    @classmethod
    def unusable(cls, why: str) -> "NoAnswer":
        return cls(f"Its answer cannot be used. {why}")


class DoesNotKnow(NoAnswer):
    """A witness or an oracle said, on purpose, that it does not know. Nothing else abstains."""

    is_deliberate = True

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = as_cause(reason)

    def __str__(self) -> str:
        return f"It does not know: {self.reason}" if self.reason else "It does not know."


def shown_claims(brief: Brief, show: Callable[[str, Evidence], object]) -> list[dict[str, Any]]:
    """A brief's claims as JSON. `show` is given each item of evidence and its name, like "A-1"."""
    return [
        {
            "label": each.label,
            "claim": each.claim,
            "evidence": [
                show(f"{each.label}-{n}", item) for n, item in enumerate(each.evidence, 1)
            ],
        }
        for each in brief.claims
    ]


def as_cause(text: str) -> str:
    """Untrusted text as one printable line, short enough to sign as a failure's cause."""
    return printable(" ".join(text[:_CAUSE_CHARACTERS].split()))
