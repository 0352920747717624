"""Gathers a gated call's facts on the agent's machine, in the folder where its command will run."""

import os.path
import re
from collections.abc import Iterator

from cowitness.common.errors import ActionRefused
from cowitness.common.quick_typing import NamedTuple
from cowitness.common.text import printable, quoted
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.facts.probe import Probe, no_facts, text_digest
from cowitness.gateway.facts.reading import FOLDER, UNKNOWN, WantedFacts
from cowitness.gateway.matching import parts, paths
from cowitness.gateway.matching.commands import ShellCommand
from cowitness.gateway.matching.effects import changes_state, folder_options, only_reads
from cowitness.gateway.matching.parts import CallPart
from cowitness.gateway.matching.touches import touches_of
from cowitness.gateway.rules import Gated

_FACT_CHARACTERS = 1000
_PASSED = r"TF_WORKSPACE|TF_DATA_DIR|AWS_PROFILE|AWS_(DEFAULT_)?REGION"
"""Variables that choose a target and run no code, so the line may set them for its facts too."""
_INPUT = r"^(-\w|.*[=,])?(-|/dev/stdin|/dev/fd/0)$(?<!^--)"
_SOURCES = {".git", ".gitconfig", ".kube", ".terraform"}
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


class GatedLine(NamedTuple):
    """The command that the facts are about, after each `cd` that begins its line.

    The `others` may start before it has ended.
    """

    moves: list[str]
    command: ShellCommand
    others: list[ShellCommand]

    @classmethod
    def of(cls, wanted: WantedFacts, call: ToolCall) -> "GatedLine":
        """Raises `no-facts` if the line alone shows that none would hold. It runs nothing."""
        line = _line_of(call)
        moves, commands = _split_moves(line)
        command = _gated_command(wanted, call, commands)
        others = list(_before_or_beside(command, commands))
        if changer := next(filter(changes_state, others), None):
            raise _changed_by(changer)
        if any(re.search(_INPUT, each.text) for each in command.words) and not _holds_input(line):
            raise no_facts("it reads input that is neither a named file nor a here-document")
        return cls(moves, command, [each for each in others if not each.is_guess])


def _line_of(call: ToolCall) -> str:
    return (parts.is_shell(call) and parts.line_of(call)) or ""


def _caveat_alone(call: ToolCall) -> dict[str, str]:
    return {UNKNOWN: f"{call.caveat}."} if call.caveat and _line_of(call) else {}


def _facts(wanted: WantedFacts, call: ToolCall) -> dict[str, str]:
    from cowitness.gateway.facts.programs import FACTS_OF, own_fact

    moves, command, others = GatedLine.of(wanted, call)
    start, options = _after_moves(call, moves), folder_options(command)
    variables, withheld = _variables(command, call, wanted)
    probe = Probe(_folder(start, options), variables)
    found = {FOLDER: probe.folder}
    found |= FACTS_OF[wanted.program](command, probe) if wanted.program else {}
    found |= {name: own_fact(words, probe) for name, words in wanted.commands.items()}
    found |= {name: probe.digest(path) for name, path in wanted.files.items()}
    for each in others:
        if _changes_a_source(each, start, probe):
            raise _changed_by(each)

    unknown = [found.pop(UNKNOWN)] if UNKNOWN in found else []
    is_anchored = any(each.startswith(("/", "~")) for each in moves + options)
    if call.caveat and _line_of(call) and not is_anchored:
        unknown.append(f"{call.caveat}, so it may run in another folder than this one.")
    if withheld:
        unknown.append(f"The facts were gathered without the line's {', '.join(withheld)}.")
    if unseen := ", ".join(quoted(each.text) for each in others if not _is_harmless(each)):
        unknown.append(f"The facts are from before the line runs, and {unseen} may change them.")
    return found | ({UNKNOWN: " ".join(unknown)} if unknown else {})


def _split_moves(line: str) -> tuple[list[str], list[ShellCommand]]:
    """The folder of each `cd` that begins the line, and its other commands."""
    commands, moves = parts.commands_of(line), []
    if doubts := [each.doubt for each in commands if each.doubt]:
        raise no_facts(f"the line is unclear, since {doubts[0]}")
    while len(commands) > 1 and (commands[0].is_guess or _is_plain_move(commands[0])):
        if not (first := commands.pop(0)).is_guess:
            moves.append(first.words[1].text)
    return moves, commands


def _gated_command(
    wanted: WantedFacts, call: ToolCall, commands: list[ShellCommand]
) -> ShellCommand:
    """The one command that the facts are about. It must be written out, and run in this shell."""
    patterns = {name: e for name, e in wanted.match.patterns.items() if name == parts.COMMAND}
    match = wanted.match._replace(patterns=patterns)
    covered = [each for each in commands if each.words and match.covers(CallPart({}, each), call)]
    gated = [each for each in covered if not each.is_guess]
    if match.reads_command and len(gated) > 1:
        raise no_facts("the line has several commands that each need their own facts")
    own = (gated or covered or commands)[0]
    if match.runs and (guesses := [each.text for each in covered if each.is_guess]):
        raise no_facts(f"{quoted(guesses[0], 200)} may run the command elsewhere")
    if own.timing == "nested" or not all(word.known for word in (*own.words, *own.settings)):
        raise no_facts(f"{quoted(own.text, 200)} has an expansion, or is inside another command")
    return own


def _is_harmless(command: ShellCommand) -> bool:
    """Whether it is surely a program that only reads, and not a script of the same name."""
    return only_reads(command) and not command.settings and "/" not in command.words[0].text


def _changes_a_source(command: ShellCommand, call: ToolCall, probe: Probe) -> bool:
    """Whether it may change a file from which a fact came."""
    return any(
        not _SOURCES.isdisjoint(each.path.split(os.sep)) or any(map(each.reaches, probe.sources))
        for each in touches_of([command], command.text, call)
        if each.changes
    )


def _changed_by(command: ShellCommand) -> ActionRefused:
    return no_facts(f"{quoted(command.text, 200)} may change it before the command runs")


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


def _before_or_beside(own: ShellCommand, commands: list[ShellCommand]) -> Iterator[ShellCommand]:
    """The other commands that may start before it has ended, and the files that they write."""
    at, is_later = commands.index(own), True
    yield from commands[:at]
    for each in commands[at + 1 :]:
        if not each.writes:  # a file is written when the command before it runs
            is_later = each.timing == "in turn"
        if not is_later:
            yield each


def _after_moves(call: ToolCall, moves: list[str]) -> ToolCall:
    """A call in the folder to which they lead. To `cd`, `..` undoes the last step."""
    call = call._replace(arguments={}, directory=paths.starting_folder(call))
    for step in moves:
        call = call._replace(directory=os.path.normpath(paths.joined(step, call)))
    return call


def _folder(call: ToolCall, options: list[str]) -> str:
    """Where a program's own options lead. To a program, `..` leads out of a link's target."""
    for step in options:
        call = call._replace(directory=paths.joined(step, call))
    if not os.path.isabs(folder := call.directory or ""):
        raise no_facts("the host names no folder, so begin the line with cd and a whole path")
    return os.path.realpath(folder)


def _variables(
    command: ShellCommand, call: ToolCall, wanted: WantedFacts
) -> tuple[dict[str, str], list[str]]:
    """The line's variables that the facts are gathered with, and the names of the others."""
    passed, withheld = {}, []
    for name, _, value in (each.text.partition("=") for each in command.settings):
        # A kubeconfig can name a program, which a rule's own command might run.
        if re.fullmatch(_PASSED, name) or (name == "KUBECONFIG" and not wanted.commands):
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
