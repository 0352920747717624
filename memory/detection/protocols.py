"""What a judge and an embedder must provide. Both are structural: there is nothing to inherit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from cowitness.common.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Judgement:
    """A judge's answer: whether two texts `conflict`, with a `score` and a `reason`.

    `score` runs from 0 to 1 and ranks conflicts; it is not a calibrated probability. `reason` may
    quote both texts, so it is as confidential as they are.
    Raises `bad-judgement` for a wrong type, or a score out of range.
    """

    conflict: bool
    score: float
    reason: str

    def __post_init__(self) -> None:
        if not isinstance(self.conflict, bool) or not isinstance(self.reason, str):
            raise InvalidInput(
                "bad-judgement", "A judgement's conflict must be a bool, and its reason a string."
            )
        if not isinstance(self.score, int | float) or not 0 <= self.score <= 1:
            raise InvalidInput(
                "bad-judgement", f"A judgement's score must be from 0 to 1, not {self.score!r}."
            )


@runtime_checkable
class Judge(Protocol):
    """Decides whether two texts contradict each other. Its name and version go into each link."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    def compare(self, a: str, b: str) -> Judgement:
        """Returns the same `Judgement` for `a` and `b` in either order, or raises if it cannot."""


@runtime_checkable
class Embedder(Protocol):
    """Places texts so that those on one subject lie close together."""

    @property
    def name(self) -> str:
        """Changes whenever the vectors do: vectors under different names are not comparable."""

    @property
    def dimensions(self) -> int: ...

    @property
    def floor(self) -> float:
        """The cosine similarity below which a pair is not worth judging."""

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Returns one vector of unit length for each of `texts`."""
