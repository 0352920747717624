"""Refuses a new name that a reader could take for another, by Unicode's confusables (UTS #39).

This is no rule of the log: Unicode's data changes, and a log must verify the same way for ever.
"""

from collections.abc import Iterable

from cowitness.common.errors import Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.records.base import LEDGER


def check_no_lookalikes(new: Iterable[str], existing: Iterable[str]) -> None:
    """Raises `lookalike-name` if a new name looks like any other, new or existing, or "ledger".

    Two ASCII names always pass, since programs number their agents: "w1" may stand beside "wl".
    A name that exists already is not new, and passes too.
    """
    new, existing = list(new), [LEDGER, *existing]
    if all(map(str.isascii, [*new, *existing])):
        return
    taken = set(map(fold, existing))
    new = [name for name in new if fold(name) not in taken]
    if all(map(str.isascii, new)):
        existing = [name for name in existing if not name.isascii()]
    every_name: dict[str, str] = {}
    non_ascii: dict[str, str] = {}

    def remember(name: str) -> None:
        by_skeleton = dict.fromkeys(_skeletons(name), name)
        every_name.update(by_skeleton)
        if not name.isascii():
            non_ascii.update(by_skeleton)

    for name in existing:
        remember(name)
    for name in new:
        rivals = non_ascii if name.isascii() else every_name
        for skeleton in _skeletons(name):
            if skeleton in rivals:
                raise Refused(
                    "lookalike-name",
                    f"{_spelled_out(name)} looks like {_spelled_out(rivals[skeleton])}.",
                    hint="Choose a name that a reader can tell apart.",
                )
        remember(name)


def _skeletons(name: str) -> list[str]:
    """As written and in lower case, since names ignore case and "I" looks like "l", unlike "i"."""
    from disarm import skeleton_key

    keys = (skeleton_key(form, digit_policy="tr39") for form in (name, fold(name)))
    return [key.replace("m", "rn") for key in keys]  # in Unicode's table, but not in the library's


def _spelled_out(name: str) -> str:
    """With its escapes, or the message would show the same name twice."""
    escaped = name.encode("ascii", "backslashreplace").decode()
    return quoted(name) if name.isascii() else f"{quoted(name)} ({quoted(escaped, 200)})"
