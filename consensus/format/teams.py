"""Lists of people in a policy, which name principals and whole teams."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import Discriminator, Field, Tag

from cowitness.common.text import fold, quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.model import Name, StrictModel


class Team(StrictModel):
    """Whoever is enrolled in the team when the list is read."""

    team: Name


Member = Annotated[
    Annotated[Name, Tag("[name]")] | Annotated[Team, Tag("[team]")],
    Discriminator(lambda member: "[team]" if isinstance(member, dict | Team) else "[name]"),
]
Members = Annotated[tuple[Member, ...], Field(max_length=limits.WITNESSES)]


def names_in(members: Iterable[str | Team] | None) -> list[str]:
    return [each for each in members or () if isinstance(each, str)]


def teams_in(members: Iterable[str | Team] | None) -> list[str]:
    return [each.team for each in members or () if isinstance(each, Team)]


def includes(members: Sequence[str | Team], name: str, teams: Iterable[str]) -> bool:
    """Whether the list has that name, or one of those teams."""
    if fold(name) in map(fold, names_in(members)):
        return True
    return not set(map(fold, teams)).isdisjoint(map(fold, teams_in(members)))


def is_too_short(members: Sequence[str | Team], needed: int) -> bool:
    """Whether the list could never give so many people. A team may grow to any size."""
    return not teams_in(members) and len(set(map(fold, names_in(members)))) < needed


def listing(members: Sequence[str | Team]) -> str:
    """The first dozen, for a message."""
    shown = [quoted(e) if isinstance(e, str) else f"team {quoted(e.team)}" for e in members[:12]]
    return ", ".join([*shown, "…"] if len(members) > 12 else shown)
