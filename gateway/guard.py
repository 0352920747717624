"""Blocks the calls with which an agent would change its own gate, whatever the rules say.

It goes by the paths that a call names, so it stops a careless agent and not a determined one.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from cowitness.common.errors import ActionRefused
from cowitness.common.quick_typing import NamedTuple
from cowitness.common.text import fold, quoted
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.matching import parts, paths
from cowitness.gateway.matching.commands import ShellCommand, ShellWord
from cowitness.gateway.matching.effects import operands
from cowitness.gateway.matching.touches import Touch, touches_of

_HOST_FILES = {
    "claude": "settings.json settings.local.json",
    "codex": "hooks.json config.toml",
    "gemini": "settings.json trusted_hooks.json trustedFolders.json .env",
    "cursor": "hooks.json",
}
"""In `.claude` and so on: in the home folder, and in the call's folder or any above it."""
_HOST_VARIABLES = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}
_SYSTEM_FOLDERS = ("/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/cursor")
_READING_TOOL = r"read|grep|glob|search|list|view|find|^ls$|get_"

_COMMANDS_FOR_PEOPLE = """add alerts apply approve close connect console deny disconnect enroll
    erase hook import init key mcp rebuild release reopen resolve restore retention review serve
    successor token up upgrade"""
_COMMANDS_THAT_TESTIFY = "abstain attest consult finding judge witness"
_COMMAND_OPTIONS = "--as --ledger --keys --signer --trust --ca-file"


class GuardedPath(NamedTuple):
    """A file or a folder, by its whole path. One that `is_secret` may not be read either."""

    path: str
    is_secret: bool = False


def guard(
    call: ToolCall, protected: Iterable[str], secrets: Iterable[str] = (), by: str = ""
) -> None:
    """Raises `protected` if the call would change those paths or a host's settings.

    It may not read the `secrets` either, or use the `cowitness` command as a person would, or to
    testify as anyone but `by`. A URL among the paths is passed over.
    """
    line = parts.line_of(call) if parts.is_shell(call) else None
    if line is None:
        touches = list(_named_by_tool(call))
    else:
        for command in parts.commands_of(line):
            _check_own_command(command, by)
        touches = touches_of(line, call)
    if not touches:
        return
    guarded = [GuardedPath(each, is_secret=True) for each in _spellings(secrets)]
    guarded += map(GuardedPath, [*_spellings(protected), *_host_files(call)])
    for touch in touches:
        for each in guarded:
            if (touch.changes or each.is_secret) and touch.reaches(each.path):
                verb = "change" if touch.changes else "read"
                message = f"It would {verb} {quoted(each.path, 200)}, which belongs to the gate."
                raise ActionRefused("protected", message)


def _spellings(given: Iterable[str]) -> list[str]:
    forms = (os.path.abspath, os.path.realpath)
    return list(dict.fromkeys(form(each) for each in given if "://" not in each for form in forms))


def _host_files(call: ToolCall) -> Iterator[str]:
    roots, folder = {call.home or "/"}, os.path.abspath(call.directory or "")
    while folder not in roots or folder != os.path.dirname(folder):
        roots.add(folder)
        folder = os.path.dirname(folder)
    for host, names in _HOST_FILES.items():
        folders = [os.path.join(root, f".{host}") for root in sorted(roots)]
        folders += filter(None, [os.environ.get(_HOST_VARIABLES.get(host, ""))])
        for folder in folders:
            files = [os.path.join(folder, name) for name in names.split()]
            yield from _spellings(files) if os.path.exists(folder) else files
    yield from _SYSTEM_FOLDERS


def _named_by_tool(call: ToolCall) -> Iterator[Touch]:
    """The files of a host's tool, or of an MCP server's, which is taken to change them."""
    tool = fold(call.tool).rpartition("__")[2]  # without its server's name
    changes = parts.is_edit(call) or not re.search(_READING_TOOL, tool)
    named = parts.files_edited(call) if parts.is_edit(call) else []
    for name, value in call.arguments.items():
        if paths.is_path(name, "", "") or name in ("source", "destination", "include"):
            named += value if isinstance(value, list) else [value]
    removes = changes and bool(re.search("delete|remove|move", tool))
    for each in (each for each in named if isinstance(each, str)):
        yield from Touch.of(paths.joined(each, call), changes=changes, is_whole=removes)


def _check_own_command(command: ShellCommand, by: str) -> None:
    words = _own_words(command.words)
    if words is None or _asks_for_help(words):
        return
    own = ShellCommand("", [ShellWord("cowitness"), *words])
    given = operands(own, _COMMAND_OPTIONS)
    subcommand = "".join(given[1:2] if given[:1] == ["policy"] else given[:1])
    is_other = any(fold(each) != fold(by) for each in own.values_of("--as"))
    if (
        subcommand in _COMMANDS_FOR_PEOPLE.split()
        or ShellWord(subcommand, known=False) in words
        or (is_other and subcommand in _COMMANDS_THAT_TESTIFY.split())
    ):
        raise ActionRefused("protected", "That use of cowitness is for people, not for an agent.")


def _asks_for_help(words: Sequence[ShellWord]) -> bool:
    first_option = next((each.text for each in words if each.text.startswith("-")), "")
    return first_option in ("-h", "--help", "--explain") and all(each.known for each in words)


def _own_words(words: Sequence[ShellWord]) -> Sequence[ShellWord] | None:
    """The arguments of `cowitness`, or of its module after `python -m`."""
    for at, word in enumerate(words[:4]):
        if at == 0 and fold(word.text).rpartition("/")[2] == "cowitness":
            return words[1:]
        if word.text.startswith("cowitness.interfaces") and words[at - 1].text.endswith("m"):
            return words[at + 1 :]
    return None
