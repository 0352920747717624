"""Gathers a gated call's facts on the agent's machine, in the folder where its command will run."""

import os.path
import re
from collections.abc import Iterator

from cowitness.common.errors import ActionRefused
from cowitness.common.text import printable, quoted
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.facts.probe import Probe, no_facts, text_digest
from cowitness.gateway.facts.reading import FOLDER, UNKNOWN, WantedFacts
from cowitness.gateway.matching import parts, paths
from cowitness.gateway.matching.commands import ShellCommand
from cowitness.gateway.matching.effects import folder_options, only_reads
from cowitness.gateway.matching.parts import CallPart
from cowitness.gateway.rules import Gated

_FACT_CHARACTERS = 1000
_PASSED = r"KUBECONFIG|TF_WORKSPACE|TF_DATA_DIR|AWS_PROFILE|AWS_(DEFAULT_)?REGION"
"""Variables that choose a target and run no code, so the line may set them for its facts too."""
_INPUT = r"^(-\w|.*[=,])?(-|/dev/stdin|/dev/fd/0)$(?<!^--)"
_MISLEADING = r"PATH|HOME|(GIT_|KUBE|LD_|DYLD_|XDG_|TF_CLI_).*"


def gather(rule: Gated, call: ToolCall) -> ToolCall:
    """The call with its `facts`. Raises `no-facts`, except in shadow, where that is noted."""
    try:
        found = _facts(rule.facts, call) if rule.facts else _caveat_alone(call)
    except ActionRefused as refusal:
        if rule.mode != "shadow":
            raise
        found = {UNKNOWN: refusal.message}
    return call._replace(facts={name: _shown(text) for name, text in found.items()} or None)


def require_unchanged(rule: Gated, call: ToolCall) -> None:
    """For a gathered call that is about to run, perhaps after a wait. Raises `facts-changed`."""
    if rule.mode != "shadow" and gather(rule, call).facts != call.facts:
        message = "What this call would act on changed while it waited, so it needs a new approval."
        raise ActionRefused("facts-changed", message)


def _caveat_alone(call: ToolCall) -> dict[str, str]:
    is_line = parts.is_shell(call) and parts.line_of(call)
    return {UNKNOWN: f"{call.caveat}."} if call.caveat and is_line else {}


def _facts(wanted: WantedFacts, call: ToolCall) -> dict[str, str]:
    from cowitness.gateway.facts.programs import FACTS_OF

    line = parts.line_of(call) if parts.is_shell(call) else None
    command, moves = _gated_command(wanted, call, line) if line else (ShellCommand(""), [])
    if any(re.search(_INPUT, each.text) for each in command.words) and not _holds_input(line or ""):
        raise no_facts("it reads input that is neither a file that it names nor a here-document")
    folder = _folder(call, moves, folder_options(command))
    variables, withheld = _variables(command, call)
    probe = Probe(folder, variables)
    found = {FOLDER: folder} | (FACTS_OF[wanted.program](command, probe) if wanted.program else {})
    found |= {name: probe.output(*words) for name, words in wanted.commands.items()}
    found |= {name: probe.digest(path) for name, path in wanted.files.items()}
    unknown = [found.pop(UNKNOWN)] if UNKNOWN in found else []
    is_anchored = any(each.startswith(("/", "~")) for each in [*moves, *folder_options(command)])
    if call.caveat and line and not is_anchored:
        unknown.append(f"{call.caveat}, so it may run in another folder than this one.")
    if withheld:
        unknown.append(f"The facts were gathered without the line's {', '.join(withheld)}.")
    return found | ({UNKNOWN: " ".join(unknown)} if unknown else {})


def _gated_command(
    wanted: WantedFacts, call: ToolCall, line: str
) -> tuple[ShellCommand, list[str]]:
    """The command that the facts are about, and the folder of each `cd` before it.

    Whatever may run before it or beside it must be unable to change them.
    """
    found = parts.commands_of(line)
    for each in (each for each in found if each.doubt):
        raise no_facts(f"the line is unclear, since {each.doubt}")
    commands = [each for each in found if not each.is_guess or _clears_variables(each)]
    moves = []
    while len(commands) > 1 and _is_plain_move(commands[0]):
        moves.append(commands.pop(0).words[1].text)
    only_commands = wanted.match._replace(
        patterns={name: e for name, e in wanted.match.patterns.items() if name == parts.COMMAND}
    )
    gated = [e for e in commands if e.words and only_commands.covers(CallPart({}, e), call)]
    own = (gated or commands)[0]
    if own.timing == "nested" or not all(word.known for word in (*own.words, *own.settings)):
        raise no_facts(f"{quoted(own.text, 200)} has an expansion, or is inside another command")
    if wanted.match.reads_command and len(gated) > 1:
        raise no_facts("the line has several commands that each need their own facts")
    for each in _before_or_beside(own, commands):
        if each.settings or not only_reads(each) or "/" in each.words[0].text:
            raise no_facts(f"{quoted(each.text, 200)} may change it before the command runs")
    if not gated and only_commands.runs:
        raise no_facts(f"{quoted(own.text, 200)} may run the command elsewhere")
    return own, moves


def _is_plain_move(command: ShellCommand) -> bool:
    """Whether it is a `cd` to a folder that is written out, and holds for the rest of the line."""
    match command:
        case ShellCommand(words=[("cd", True), (folder, True)], settings=(), timing="in turn"):
            return not folder.startswith("-")
    return False


def _holds_input(line: str) -> bool:
    """Whether its one command gets a here-document in which nothing is expanded, perhaps by cat."""
    start, _, document = line.partition("\n")
    is_literal = re.search(r"""<<-? *['"]""", start) or {"$", "`"}.isdisjoint(document)
    commands = (each for each in parts.commands_of(line) if not each.is_guess)
    others = [each for each in commands if each.program != "cd" and each.text != "cat"]
    return start.count("<") == 2 * start.count("<<") == 2 and len(others) == 1 and bool(is_literal)


def _clears_variables(command: ShellCommand) -> bool:
    return command.program == "env" and any(e.text.startswith("-") for e in command.words[1:2])


def _before_or_beside(own: ShellCommand, commands: list[ShellCommand]) -> Iterator[ShellCommand]:
    """The other commands that may start before it has ended, and the files that they write."""
    at, is_later = commands.index(own), True
    yield from commands[:at]
    for each in commands[at + 1 :]:
        if not each.writes:  # a file is written when the command before it runs
            is_later = each.timing == "in turn"
        if not is_later:
            yield each


def _folder(call: ToolCall, moves: list[str], options: list[str]) -> str:
    """To `cd`, `..` undoes the last step. To a program, it leads out of a link's target."""
    folder = paths.starting_folder(call)
    for step in moves:
        folder = os.path.normpath(paths.joined(step, call._replace(directory=folder)))
    for step in options:
        folder = paths.joined(step, call._replace(directory=folder))
    if not os.path.isabs(folder):
        raise no_facts("the host names no folder, so begin the line with cd and a whole path")
    return os.path.realpath(folder)


def _variables(command: ShellCommand, call: ToolCall) -> tuple[dict[str, str], list[str]]:
    """The line's variables that the facts are gathered with, and the names of the others."""
    passed, withheld = {}, []
    for name, _, value in (each.text.partition("=") for each in command.settings):
        if re.fullmatch(_PASSED, name):
            passed[name] = paths.joined(value, call._replace(directory=None))
        elif re.fullmatch(_MISLEADING, name):
            raise no_facts(f"the line sets {name}")
        else:
            withheld.append(name)
    return passed, withheld


def _shown(fact: str) -> str:
    """One short line, without a URL's credentials. A digest stands for what is cut."""
    fact = re.sub(r"(?<=://)[^/\s]*@", "", fact)
    shown = printable(fact.replace("\n", "; "))
    if len(shown) > _FACT_CHARACTERS:
        return f"{shown[:_FACT_CHARACTERS]}… ({text_digest(fact)})"
    return shown
