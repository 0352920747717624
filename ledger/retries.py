"""Tries work again, through an outage or after another writer came between a read and a write."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import tenacity

from cowitness.common.errors import CowitnessError, Unavailable

P = ParamSpec("P")
T = TypeVar("T")

OUTAGES = ("database-unavailable", "server-unavailable", "interrupted")


def persistently(attempt: Callable[[], T], seconds: float) -> T:
    """Tries again through an outage, for up to `seconds`. Only for what is safe to send twice."""
    return tenacity.Retrying(
        retry=_on(Unavailable, OUTAGES),
        wait=tenacity.wait_exponential(0.05, max=1),
        stop=tenacity.stop_before_delay(seconds),
        reraise=True,
    )(attempt)


def retry_on(
    kind: type[CowitnessError], *codes: str, tries: int = 3
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Decorates a function, to call it again at once if it raises one of these errors."""
    stop = tenacity.stop_after_attempt(tries)
    return tenacity.retry(retry=_on(kind, codes), stop=stop, reraise=True)


def _on(kind: type[CowitnessError], codes: tuple[str, ...]) -> tenacity.retry_base:
    return tenacity.retry_if_exception(lambda e: isinstance(e, kind) and e.code in codes)
