"""Calibration's result: the policy, and the figures that describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cowitness.common.errors import Refused
from cowitness.consensus.policy import ConsensusPolicy

_TAIL = 0.025


@dataclass(frozen=True, slots=True)
class Rate:
    """`count` out of `total`, with its exact (Clopper-Pearson) 95% interval."""

    count: int
    total: int
    value: float | None
    low: float
    high: float

    def __str__(self) -> str:
        if self.value is None:
            return "unknown"
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"


def as_rate(count: int, total: int) -> Rate:
    from scipy.special import betaincinv

    rest = total - count
    low = float(betaincinv(count, rest + 1, _TAIL)) if count else 0.0
    high = float(betaincinv(count + 1, rest, 1 - _TAIL)) if rest else 1.0
    return Rate(count, total, count / total if total else None, low, high)


@dataclass(frozen=True, slots=True)
class Point:
    """How a rule fares. `error` is among the events that proceed and whose truth is known."""

    margin: int | None
    escalated: Rate
    error: Rate


@dataclass(frozen=True, slots=True)
class WitnessRecord:
    name: str
    weight: int
    right: Rate
    fields: Mapping[str, Rate]


@dataclass(frozen=True, slots=True)
class Bloc:
    """Witnesses that err together. The figures are those of its least alike pair."""

    witnesses: Sequence[str]
    together: Rate
    """Of the questions that either got wrong, those that both did."""
    by_chance: float
    """What that share would be if they erred independently."""
    alike: Rate
    """Of the questions that both got wrong, those where they gave the same answer."""


@dataclass(frozen=True, slots=True)
class Caveat:
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Report:
    """What each margin would do, each witness's record, and the caveats."""

    events: int
    """Those that go to a vote."""
    judged: int
    """Those of them whose truth is known."""
    escalate: float | None
    max_error: float | None
    chosen: Point | None
    curve: Sequence[Point]
    baselines: Mapping[str, Point]
    """The rules `majority` and `unanimous` on the same events."""
    witnesses: Sequence[WitnessRecord]
    blocs: Sequence[Bloc]
    caveats: Sequence[Caveat]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, slots=True)
class Calibration:
    """The fitted `policy`, which is not yet in any ledger, and its `report`."""

    policy: ConsensusPolicy
    report: Report


class TargetUnmet(Refused):
    """No margin will do. `report` shows what can be had."""

    def __init__(self, code: str, message: str, hint: str, report: Report) -> None:
        super().__init__(code, message, hint)
        self.args += (report,)
        self.report = report
