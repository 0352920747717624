"""The inputs of a verdict: everything that counts in one event, in no order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Final

from cowitness.common.text import letter
from cowitness.consensus.format.digests import claim_digest, digest_of
from cowitness.consensus.format.rulebooks import LATEST, Rulebook
from cowitness.consensus.records.entries import Statement
from cowitness.consensus.records.events import FindingResult, Testimony
from cowitness.consensus.verdict.scale import Scale

Exhibit = tuple[str, str]
"""A claim's digest, and the digest of content that backs it."""


class Blank(Enum):
    """What a seat holds in place of a digest."""

    SILENT = "silent"  # may yet speak; stays in the denominator
    SPOILED = "spoiled"  # equivocated, revoked, failed or split; stays in the denominator
    ABSTAINED = "abstained"  # leaves the denominator


@dataclass(slots=True)
class Word:
    """One piece of testimony. `depth` counts the amendments that lead to it."""

    id: Final[str]
    record: Final[Testimony]
    claim: Final[str | None]
    depth: Final[int]

    @classmethod
    def of(cls, statement: Statement[Testimony], depth: int) -> Word:
        record = statement.record
        claim = claim_digest(record.fields) if record.fields else None
        return cls(statement.id, record, claim, depth)


@dataclass(frozen=True, slots=True)
class Stance:
    """Where one speaker stands: on a claim, or on one of the blanks."""

    ballot: str | Blank
    words: Sequence[Word] = ()
    """What it stands on. For an equivocator, the words that contradict each other."""

    @property
    def fields(self) -> Mapping[str, str]:
        return self.words[0].record.fields if isinstance(self.ballot, str) else {}

    @property
    def equivocated(self) -> bool:
        return self.ballot is Blank.SPOILED and bool(self.words)


SILENT = Stance(Blank.SILENT)
REVOKED = Stance(Blank.SPOILED)
FAILED = Stance(Blank.SPOILED)
"""These two count alike, and are told apart by identity."""


def stance(words: Sequence[Word]) -> Stance:
    """The deepest amendment stands, unless two words at one depth differ (invariant 3)."""
    if len(words) == 1:
        return Stance(words[0].claim or Blank.ABSTAINED, words)
    standing = SILENT
    for depth in sorted({word.depth for word in words}):
        level = sorted((word for word in words if word.depth == depth), key=lambda word: word.id)
        if len({word.claim for word in level}) > 1:
            return Stance(Blank.SPOILED, level)
        standing = Stance(level[0].claim or Blank.ABSTAINED, level)
    return standing


@dataclass(frozen=True, slots=True)
class WeighedFinding:
    """A verifier's finding, with the exhibits that it was shown."""

    id: str
    result: FindingResult
    claim: str | None
    exhibits: frozenset[Exhibit]


@dataclass(frozen=True, slots=True)
class Ruling:
    """A person's resolution. With no fields, it voids the event."""

    statements: Sequence[str]
    """One of each person, where the policy needs several. The last names the ruling."""
    fields: Mapping[str, str]
    witness: str | None = None
    """Whose claim it accepts, if a witness's."""

    @property
    def id(self) -> str:
        return self.statements[-1]


@dataclass(slots=True)
class VerdictInputs:
    manifest: str
    witnesses: Mapping[str, Stance]
    """In the manifest's order."""
    oracles: Mapping[str, Stance]
    groups: Sequence[Sequence[int]] = ()
    findings: Iterable[WeighedFinding] = ()
    ruling: Ruling | None = None
    deadline_passed: bool = False
    lapsed_brief: frozenset[Exhibit] | None = None
    """The latest brief's exhibits, once its time is up."""
    scales: Mapping[str, Scale] = field(default_factory=dict)
    """For the fields with a tolerance."""
    orgs: Sequence[Sequence[int]] = ()
    claims: Mapping[str | None, Mapping[str, str]] = field(default_factory=dict)
    """By digest, the fields of the claims that a verifier may have seen."""
    minimums: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """For each field with `from`, the `min_witnesses` and the `min_orgs` of its vote."""
    rules: Rulebook = LATEST

    def exhibits(self) -> frozenset[Exhibit]:
        return frozenset(
            (stance.ballot, word.record.content)
            for stance in self.witnesses.values()
            if isinstance(stance.ballot, str)
            for word in stance.words
            if word.record.content
        )

    def testimony(self) -> str:
        """A digest of the statements that a person would weigh."""
        return digest_of("testimony", self._statements())

    def digest(self, policy: str) -> str:
        """A digest of all that the verdict depends on."""
        speakers = (*self.witnesses.items(), *self.oracles.items())
        failed = [name for name, held in speakers if held is FAILED]
        return digest_of(
            "inputs",
            {
                "manifest": self.manifest,
                "policy": policy,
                "groups": self.groups,
                "statements": self._statements(),
                "revoked": [name for name, held in self.witnesses.items() if held is REVOKED],
                "ruling": self.ruling and self.ruling.id,
                "deadline_passed": self.deadline_passed,
                "brief_lapsed": self.lapsed_brief is not None,
                **({"failed": failed} if failed else {}),
            },
        )

    def _statements(self) -> list[str]:
        stances = (*self.witnesses.values(), *self.oracles.values())
        words = [word.id for stance in stances for word in stance.words]
        return sorted(words + [finding.id for finding in self.findings])


def exhibits_digest(exhibits: Iterable[Exhibit]) -> str:
    return digest_of("exhibits", sorted(exhibits))


def exhibit_labels(exhibits: Iterable[Exhibit]) -> dict[str, str]:
    """By its digest, the letter under which a verifier is shown each claim."""
    digests = sorted({digest for digest, _ in exhibits})
    return {digest: letter(place) for place, digest in enumerate(digests)}
