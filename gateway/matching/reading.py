"""Reads a rule's `match` and `runs`, and refuses one that could never match."""

import re

from cowitness.common.quick_typing import Any
from cowitness.common.text import fold, quoted
from cowitness.gateway.matching.parts import ANY_EDITOR, COMMAND, SHELLS, Match, Pattern, kind_of
from cowitness.gateway.matching.paths import is_path, matches

_QUOTED = r"""'[^']*'|"[^"]*"|\\."""
_FOR_A_SHELL = frozenset("""*?$`'"\\;&|<>()""")


def read_match(tool: str, given: dict[str, Any], runs: list[str], *, exact: bool) -> Match:
    """Raises ValueError."""
    if not tool or "(" in tool or ")" in tool:
        raise ValueError(
            'no tool has such a name; for a command, write [tools.shell] and runs = "…"'
        )
    patterns = {name: listed(value) for name, value in given.items()}
    for name, values in patterns.items():
        if not all(isinstance(each, Pattern) for each in values):
            raise ValueError(f'match.{name} takes text, numbers or booleans; quote a name as "a.b"')
        if len(set(map(kind_of, values))) != 1:
            raise ValueError(f"match.{name} takes one or more values of one kind")
        for each in (each for each in map(str, values) if "{" in each):
            if is_path(name, "", each) and re.search(r"\{[^{}]*,[^{}]*\}", each):
                raise ValueError(f"braces are no wildcard in {quoted(each)}, so give a list")
    if fold(tool) in SHELLS:
        for pattern in patterns.get(COMMAND, ()):
            _check_pattern(pattern, exact)
    if fold(tool) == ANY_EDITOR and runs:
        raise ValueError('an edit runs no command; write match = { path = "…" }')
    return Match(patterns, list(map(_words, runs)), exact)


def listed(given: Any) -> list[Any]:
    """A setting that takes a list also takes one item alone."""
    return given if isinstance(given, list) else [given]


def shadows(earlier: Match, later: Match) -> bool:
    """Whether `earlier` takes every call that `later` is written for."""
    if not earlier:
        return True
    if earlier.runs and not (
        later.runs and all(any(run[: len(e)] == e for e in earlier.runs) for run in later.runs)
    ):
        return False
    return all(
        name in later.patterns
        and all(any(_includes(wide, narrow) for wide in values) for narrow in later.patterns[name])
        for name, values in earlier.patterns.items()
    )


def _includes(wide: Pattern, narrow: Pattern) -> bool:
    if isinstance(wide, str) and isinstance(narrow, str) and {"?", "["}.isdisjoint(wide):
        return matches(narrow, wide)
    return kind_of(wide) == kind_of(narrow) and wide == narrow


def _check_pattern(pattern: Pattern, exact: bool) -> None:
    if not isinstance(pattern, str) or not pattern.strip():
        raise ValueError(f"match.{COMMAND} takes text that is not blank")
    if pattern.endswith(":*") and " " in pattern and not exact:
        raise ValueError(f"{quoted(pattern)} needs a colon; write runs = {quoted(pattern[:-2])}")
    if exact and _has_operator(pattern) and _has_operator(re.sub(_QUOTED, "", pattern)):
        raise ValueError(f"{quoted(pattern)} has several commands, and each needs its own pattern")


def plain_words(command: str) -> list[str]:
    """A program and its arguments. Empty if only a shell could read them."""
    words = command.split() if _FOR_A_SHELL.isdisjoint(command) else []
    return [] if any("=" in first or first[0] == "-" for first in words[:1]) else words


def _has_operator(pattern: str) -> bool:
    return any(each in pattern for each in ("&&", ";", "|", "`", "\n", "$("))


def _words(runs: str) -> list[str]:
    """The program, and the words that must be among its arguments."""
    if not (words := plain_words(runs)):
        cause = "takes one program and plain words, with no wildcard, quote or operator"
        raise ValueError(f"runs {cause}, and not {quoted(runs)}")
    return words
