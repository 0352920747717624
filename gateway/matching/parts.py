"""Splits a call into parts that are judged one by one: each command, and each item of a list."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from itertools import product
from numbers import Number
from operator import mul

from cowitness.common.errors import InvalidInput
from cowitness.common.quick_typing import Any, NamedTuple
from cowitness.common.text import fold, quoted
from cowitness.gateway.calls import ToolCall, require_spelling
from cowitness.gateway.matching import paths
from cowitness.gateway.matching.commands import ShellCommand, ShellWord
from cowitness.gateway.matching.wrappers import commands_in

Pattern = str | bool | Number

ANY_SHELL, ANY_EDITOR = ("shell", "bash"), "edit"
"""A rule with one of these names is for every such tool of a host."""
SHELLS = (*ANY_SHELL, "run_shell_command", "shell_command", "exec_command", "local_shell")
_EDITORS = """apply_patch delete edit editnotebook multiedit notebookedit replace strreplace write
    write_file"""
COMMAND = "command"
KINDS: dict[Any, str] = {
    str: "text, in quotes",
    bool: "true or false",
    list: "a list of texts, in brackets",
    dict: "a table",
    Number: "a number",
}

_FILE_ARGUMENTS = ("path", "file_path", "notebook_path", "target_file", "target_notebook")
_PATCHED = r"(?m)^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.*?)\s*$"
_MOST_PARTS = 10_000
_PATH_CHARACTERS = 4096


class CallPart(NamedTuple):
    """One value for each argument that the rules match, and one `command` if it is a shell's."""

    values: Mapping[str, Any]
    command: ShellCommand | None = None

    def __str__(self) -> str:
        return self.command.text if self.command else ", ".join(map(str, self.values.values()))


class Match(NamedTuple):
    """A rule's `match` and `runs`. It is `exact` for a rule that allows, which must be sure."""

    patterns: Mapping[str, list[Pattern]]
    runs: list[list[str]]
    exact: bool

    def __bool__(self) -> bool:
        return bool(self.patterns or self.runs)

    @property
    def reads_command(self) -> bool:
        return bool(self.runs) or COMMAND in self.patterns

    def covers(self, part: CallPart, call: ToolCall) -> bool:
        if self.runs:
            test = ShellCommand.surely_runs if self.exact else ShellCommand.may_run
            if not (part.command and any(test(part.command, each) for each in self.runs)):
                return False
        return all(self._fits(part, name, call) for name in self.patterns)

    def _fits(self, part: CallPart, name: str, call: ToolCall) -> bool:
        patterns, value = self.patterns[name], part.values.get(name)
        if name == COMMAND and part.command and isinstance(patterns[0], str):
            test = part.command.surely_matches if self.exact else part.command.may_match
            return any(test(str(each)) for each in patterns)
        if value is None:
            return False
        if kind_of(value) != kind_of(patterns[0]):  # a tool may read "true" as true
            message = f"The argument {quoted(name)} must be {kind_of(patterns[0])}."
            raise InvalidInput("bad-call", message)
        if not isinstance(value, str):
            return value in patterns
        if self.exact and part.command and part.command.writes and not part.command.writes.known:
            return False
        return any(self._fits_text(name, value, str(each), call) for each in patterns)

    def _fits_text(self, name: str, value: str, pattern: str, call: ToolCall) -> bool:
        if paths.is_path(name, value, pattern):
            return (paths.surely_is if self.exact else paths.may_be)(value, pattern, call)
        form = str if self.exact else fold
        return paths.matches(form(value), form(pattern))


def family_of(call: ToolCall) -> tuple[str, ...]:
    """The names by which a rule can mean this tool, if it is one of a host's own."""
    if call.home and is_shell(call):
        return ANY_SHELL
    return (ANY_EDITOR,) if is_edit(call) else ()


def is_shell(call: ToolCall) -> bool:
    return fold(call.tool) in SHELLS


def is_edit(call: ToolCall) -> bool:
    return bool(call.home) and fold(call.tool) in _EDITORS.split()


def parts_of(call: ToolCall, names: Collection[str], *, as_shell: bool) -> Iterator[CallPart]:
    """`names` are the arguments that the rules match. Raises `too-large` or `bad-call`."""
    line = line_of(call) if as_shell else None
    commands = [None] if line is None else list(_with_folders(commands_of(line), call))
    files = [each for each in names if is_edit(call) and each in _FILE_ARGUMENTS]
    others = [e for e in names if e not in files and (line is None or e != COMMAND)]
    choices = [_values(call.arguments, name.split(".")) or [None] for name in others]
    choices.append((files_edited(call) if files else []) or [None])
    if reduce(mul, map(len, choices), len(commands)) > _MOST_PARTS:
        message = f"The rules would have to judge over {_MOST_PARTS:,} commands or values."
        raise InvalidInput("too-large", message)
    for command, (*values, file) in product(commands, product(*choices)):
        given = dict(zip(others, values, strict=True)) | dict.fromkeys(files, file)
        if command and command.writes:
            given |= dict.fromkeys(_FILE_ARGUMENTS, command.writes.text)
        yield CallPart(given, command)


def line_of(call: ToolCall) -> str | None:
    """A shell's line. Some hosts give a program's words in a list."""
    given = call.argument(COMMAND if COMMAND in call.arguments else "cmd")
    require_spelling(call.arguments, [COMMAND])
    is_words = isinstance(given, list) and all(isinstance(each, str) for each in given)
    if is_words and given and len(given[0].split()) == 1:  # or else it may be a list of lines
        import shlex

        return shlex.join(given)
    if not isinstance(given, str | None):
        raise InvalidInput("bad-call", f"The argument {quoted(COMMAND)} must be {KINDS[str]}.")
    return given


def files_edited(call: ToolCall) -> list[Any]:
    """The files that a host's tool for editing would change."""
    if fold(call.tool) == "apply_patch":
        texts = (each for each in call.arguments.values() if isinstance(each, str))
        return [file for text in texts for file in re.findall(_PATCHED, text)]
    return [file for name in _FILE_ARGUMENTS for file in _values(call.arguments, [name])]


def kind_of(value: object) -> str | None:
    return next((words for kind, words in KINDS.items() if isinstance(value, kind)), None)


def commands_of(line: str) -> list[ShellCommand]:
    """The commands and the files written. A line with neither is one command with no words."""
    found = list(commands_in(line)) or [ShellCommand(line)]
    if any(each.program == "apply_patch" for each in found):  # Codex applies one given to its shell
        found += map(ShellCommand.writing, re.findall(_PATCHED, line))
    return found


def _with_folders(commands: list[ShellCommand], call: ToolCall) -> Iterator[ShellCommand]:
    """Gives each written file its folder. After a `cd`, it may be in the first or the latest."""
    start = folder = paths.starting_folder(call._replace(directory=None))
    has_moves = any(each.program in ("cd", "pushd") for each in commands)
    for command in commands:
        if command.program in ("cd", "pushd"):
            step = command.words[-1].text if command.words[1:] else "~"
            folder = paths.joined(step, call._replace(directory=folder))[:_PATH_CHARACTERS]
        if not command.writes:
            yield command
            continue
        file, known = command.writes
        known = known and (file.startswith("/") or not has_moves)
        for each in dict.fromkeys([start, folder]):
            path = paths.joined(file, call._replace(directory=each))
            yield command._replace(writes=ShellWord(path, known))


def _values(value: Any, steps: list[str]) -> list[Any]:
    """The values at a dotted path, which goes through every item of a list."""
    found = [value]
    for step in [*steps, None]:
        while any(isinstance(each, list) for each in found):
            found = [item for e in found for item in (e if isinstance(e, list) else [e])]
        if step is not None:
            for each in found:
                require_spelling(each if isinstance(each, dict) else (), [step])
            found = [each.get(step) if isinstance(each, dict) else None for each in found]
    return found if any(each is not None for each in found) else []
