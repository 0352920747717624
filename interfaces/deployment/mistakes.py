"""Reports a mistake in the file by its dotted place, with what may have been meant."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cowitness.common.errors import CowitnessError
from cowitness.common.settings import bad_config
from cowitness.common.text import did_you_mean, fold, quoted

_BEGINS_WITH_A_PLACE = re.compile(r"[\w-]+(\.[^:]+)?: ")


@contextmanager
def mistake_at(place: str) -> Iterator[None]:
    """Turns what a reader raises into `bad-config`. A place that it gives is within this one."""
    try:
        yield
    except (CowitnessError, ValueError, ArithmeticError) as error:
        cause = getattr(error, "message", str(error)).removeprefix("Invalid policy: ")
        joint = "." if _BEGINS_WITH_A_PLACE.match(cause) else ": "
        raise bad_config("", f"{place[:200]}{joint}{cause}", getattr(error, "hint", "")) from None


def spelled_as(name: str, names: Collection[str], section: str) -> str:
    """The name as the section spells it. Raises ValueError if it is not there."""
    if name in names:
        return name
    for each in names:
        if fold(each) == fold(name):
            return each
    raise ValueError(f"{quoted(name)} is not among the file's {section}{did_you_mean(name, names)}")
