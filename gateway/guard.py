"""Blocks the calls with which an agent would change its own gate, whatever the rules say.

It goes by the paths that a call names, so it stops a careless agent and not a determined one.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from cowitness.common.errors import ActionRefused
from cowitness.common.text import fold, quoted
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.matching import parts, paths
from cowitness.gateway.matching.commands import ShellCommand, ShellWord
from cowitness.gateway.matching.effects import operands
from cowitness.gateway.matching.touches import Touch, touches_of

_WELL_KNOWN = {
    ".claude": "settings.json settings.local.json",
    ".codex": "hooks.json config.toml",
    ".gemini": "settings.json trusted_hooks.json trustedFolders.json .env",
    ".cursor": "hooks.json",
}
"""The hosts' settings, by their folder, wherever that is."""
_MOVED_BY = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME"}
_SYSTEM_FOLDERS = ("/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/cursor")
_GATEWAY_FILES, _GATEWAY_KEYS = ("cowitness.toml", ".cowitness"), ".cowitness-keys"
"""The usual names, for a gateway that runs on the agent's machine."""
_FILE_VARIABLES = ("COWITNESS_SIGNERS", "COWITNESS_TRUST", "COWITNESS_CA_FILE")
_HOST_COMMANDS = (["claude", "config"], ["gemini", "hooks"], ["codex", "features"])
_READING_TOOLS = ("read", "grep", "glob", "search", "list", "view", "find", "get_")

_COMMANDS_FOR_PEOPLE = """add alerts apply approve close connect console deny disconnect enroll
    erase hook import init invite key mcp rebuild release reopen resolve restore retention review
    serve successor token up upgrade"""
_COMMANDS_THAT_TESTIFY = "abstain attest consult finding judge witness"
_ASKING = ("-h", "--help", "--explain", "--check")
_COMMAND_OPTIONS = "--as --ledger --keys --signer --trust --ca-file"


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
        for command in (commands := parts.commands_of(line)):
            _check_own_command(command, by)
        touches = touches_of(commands, line, call)
    if not touches:
        return
    roots = _roots(call, touches)
    unreadable = _spellings([*secrets, *_existing(roots, [_GATEWAY_KEYS])])
    _check(touches, unreadable)
    if changes := [each for each in touches if each.changes]:
        named = _spellings([*protected, *_files_of_variables(), *_existing(roots, _GATEWAY_FILES)])
        _check(changes, [*named, *_host_files(roots)])


def _check(touches: list[Touch], guarded: list[str]) -> None:
    folded = {each: fold(each) for each in guarded}
    for touch in touches:
        start = fold(paths.fixed_start(touch.path))  # which rules out most of them at once
        for path, own in folded.items():
            is_near = own.startswith(start) or start.startswith(own)
            if is_near and touch.reaches(path) and not _git_spares(path, touch):
                verb = "change" if touch.changes else "read"
                message = f"It would {verb} {quoted(path, 200)}, which belongs to the gate."
                raise ActionRefused("protected", message)


def _git_spares(path: str, touch: Touch) -> bool:
    """As `git clean` spares a file that is committed, and `git restore` one that is unchanged."""
    if not touch.git_options:
        return False
    from cowitness.gateway.facts.probe import Probe
    from cowitness.gateway.facts.programs import own_fact

    try:
        probe = Probe(os.path.dirname(path), {})
        return not own_fact(["git", "ls-files", *touch.git_options, "--", path], probe)
    except ActionRefused:
        return False


def _spellings(given: Iterable[str]) -> list[str]:
    forms = (os.path.abspath, os.path.realpath)
    return list(dict.fromkeys(form(each) for each in given if "://" not in each for form in forms))


def _roots(call: ToolCall, touches: list[Touch]) -> list[str]:
    """The home folder, the call's and those above it, and any in which it names such a file."""
    roots, folder = {call.home or "/"}, os.path.abspath(call.directory or "")
    while folder not in roots or folder != os.path.dirname(folder):
        roots.add(folder)
        folder = os.path.dirname(folder)
    names = {*_WELL_KNOWN, *_GATEWAY_FILES, _GATEWAY_KEYS}
    for steps in (each.path.split(os.sep) for each in touches):
        roots.update(os.sep.join(steps[:at]) or "/" for at, e in enumerate(steps) if e in names)
    return sorted(roots)


def _files_of_variables() -> list[str]:
    """The files that say whom the hook trusts, and which programs sign for it."""
    lines = "\n".join(os.environ.get(each, "") for each in _FILE_VARIABLES).split("\n")
    return [each for each in map(str.strip, lines) if os.path.isfile(each)]


def _existing(roots: list[str], names: Iterable[str]) -> Iterator[str]:
    return filter(os.path.lexists, (os.path.join(root, name) for root in roots for name in names))


def _host_files(roots: list[str]) -> Iterator[str]:
    for name, files in _WELL_KNOWN.items():
        moved = os.environ.get(_MOVED_BY.get(name, ""))
        for folder in filter(None, [moved, *(os.path.join(root, name) for root in roots)]):
            found = [os.path.join(folder, each) for each in files.split()]
            yield from _spellings(found) if os.path.exists(folder) else found
    yield from _SYSTEM_FOLDERS


def _named_by_tool(call: ToolCall) -> Iterator[Touch]:
    """The files of a host's tool, or of an MCP server's, which is taken to change them."""
    tool = fold(call.tool).rpartition("__")[2]  # without its server's name
    reads = tool == "ls" or any(each in tool for each in _READING_TOOLS)
    changes = parts.is_edit(call) or not reads
    named = parts.files_edited(call) if parts.is_edit(call) else []
    for name, value in call.arguments.items():
        if paths.is_path(name, "", "") or name in ("source", "destination", "include"):
            named += value if isinstance(value, list) else [value]
    removes = changes and ("delete" in tool or "move" in tool)
    for each in (each for each in named if isinstance(each, str)):
        yield from Touch.of(paths.joined(each, call), changes=changes, is_whole=removes)


def _check_own_command(command: ShellCommand, by: str) -> None:
    if [command.program, *operands(command)[:1]] in _HOST_COMMANDS:
        raise ActionRefused("protected", "That command can change the host's hook settings.")
    words = _own_words(command)
    if words is None or _only_asks(words):
        return
    own = ShellCommand("", [ShellWord("cowitness"), *words])
    given = operands(own, _COMMAND_OPTIONS)
    is_in_group = given[:1] == ["policy"] or given[:2] == ["memory", "resolve"]
    subcommand = "".join(given[1:2] if is_in_group else given[:1])
    is_other = any(fold(each) != fold(by) for each in own.values_of("--as"))
    if (
        subcommand in _COMMANDS_FOR_PEOPLE.split()
        or ShellWord(subcommand, known=False) in words
        or (is_other and subcommand in _COMMANDS_THAT_TESTIFY.split())
    ):
        raise ActionRefused("protected", "That use of cowitness is for people, not for an agent.")


def _only_asks(words: Sequence[ShellWord]) -> bool:
    first_option = next((each.text for each in words if each.text.startswith("-")), "")
    return first_option in _ASKING and all(each.known for each in words)


def _own_words(command: ShellCommand) -> Sequence[ShellWord] | None:
    """The arguments of `cowitness`, or of its module after `python -m`."""
    if command.program == "cowitness":
        return command.words[1:]
    for at, (option, module) in enumerate(pairwise(command.words[:4]), 2):
        if option.text.endswith("m") and module.text.startswith("cowitness.interfaces"):
            return command.words[at:]
    return None
