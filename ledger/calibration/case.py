"""Calibration's input: past events, with their claims and truths."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Claim = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Case:
    """One past event. Values are not normalised again, so give typed fields in normal form."""

    event: str
    claims: Mapping[str, Claim | None]
    """What each witness said. None is an abstention."""
    truth: Claim | None = None
    """A field that it leaves out is unknown, unless `truth_is_whole`."""
    silent: Sequence[str] = ()
    """Witnesses that count against the margin: they were silent, failed or were spoiled."""
    groups: Sequence[Sequence[str]] = ()
    truth_is_whole: bool = False
    """The truth is a claim in its own right, so a whole claim that says more differs from it."""
    orgs: Sequence[Sequence[str]] = ()
    """The witnesses of each organisation, for a policy with `min_orgs`."""


@dataclass(frozen=True, slots=True)
class History:
    """Cases, and what was assumed or left out in reading them. The notes go into the report."""

    cases: Sequence[Case]
    notes: Sequence[str] = ()

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)
