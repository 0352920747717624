"""Reads a rule's `facts`, and the shipped rule sets that a file names in `use`."""

import os.path
import re
from collections.abc import Mapping

from cowitness.common.quick_typing import Any, NamedTuple
from cowitness.common.text import fold, quoted
from cowitness.gateway.matching.parts import ANY_SHELL, Match
from cowitness.gateway.matching.reading import listed, plain_words

RULE_SETS = ("git", "kubectl", "terraform")
FOLDER, UNKNOWN = "folder", "unknown"
"""The facts that the gate adds: where the others were gathered, and what they do not show."""


class WantedFacts(NamedTuple):
    """What a rule gathers about the command that `match` covers.

    `program` names the facts of a rule set. The others are the output of `commands`, and the
    digests of `files`.
    """

    match: Match
    commands: Mapping[str, list[str]]
    files: Mapping[str, str]
    program: str | None = None

    def are(self, names: set[str]) -> bool:
        """Whether those are their names. A program's depend on the command."""
        if self.program:
            return names > {FOLDER}
        return names - {UNKNOWN} == {FOLDER, *self.commands, *self.files}


def read_facts(given: object, match: Match) -> WantedFacts:
    """Raises ValueError."""
    if isinstance(given, str) and given in RULE_SETS:
        return WantedFacts(match, {}, {}, given)
    if not isinstance(given, dict) or not given:
        example = '{ commit = "git rev-parse HEAD" }'
        raise ValueError(f"facts takes a table such as {example}, or one of {', '.join(RULE_SETS)}")
    commands, files = {}, {}
    for name, source in given.items():
        if name in (FOLDER, UNKNOWN) or not re.fullmatch(r"[\w-]+", name):
            raise ValueError(f"a fact cannot be named {quoted(name)}")
        match source:
            case {"digest": str(path)} if path and len(source) == 1:
                files[name] = path
            case _:
                commands[name] = _command(name, source)
    return WantedFacts(match, commands, files)


def rule_set(name: str) -> str:
    """Its text, which is also a part of a rules file. Raises ValueError."""
    if name not in RULE_SETS:
        raise ValueError(f"there is no rule set {quoted(name)}, only {', '.join(RULE_SETS)}")
    path = os.path.join(os.path.dirname(__file__), f"{name}.toml")
    with open(path, encoding="utf-8") as file:
        return file.read()


def with_rule_sets(tools: dict[str, Any], use: dict[str, Any]) -> dict[str, Any]:
    """The sets come after the file's own rules for the shell, but before one for any command."""
    added = []
    for name, given in use.items():
        terms = {"policy": given} if isinstance(given, str) else given
        if not isinstance(terms, dict) or "policy" not in terms:
            raise ValueError(f'use.{name} takes a policy, as "NAME" or {{ policy = "NAME", … }}')
        from cowitness.common.toml import read_toml

        tables = read_toml(rule_set(name))["tools"]["shell"]
        added += [each if "allow" in each else each | terms for each in tables]
    if not added:
        return tools
    shell = next((each for each in tools if fold(each) in ANY_SHELL), "shell")
    own = listed(tools.get(shell, []))
    is_last_for_any = own and isinstance(own[-1], dict) and {"match", "runs"}.isdisjoint(own[-1])
    at = len(own) - bool(is_last_for_any)
    return tools | {shell: [*own[:at], *added, *own[at:]]}


def _command(name: str, source: object) -> list[str]:
    if isinstance(source, str) and not (source := plain_words(source)):
        raise ValueError(f"facts.{name} is run without a shell, so give its words as a list")
    if not (isinstance(source, list) and source and all(isinstance(e, str) for e in source)):
        raise ValueError(f'facts.{name} takes a command, or {{ digest = "FILE" }}')
    if "/" in source[0] and not source[0].startswith("/"):
        cause = "would run a file of the agent's before any approval"
        raise ValueError(f"facts.{name} {cause}, so name a program by its whole path")
    return source
