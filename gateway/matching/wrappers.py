"""Finds the commands that others run: after `env` or `sudo`, in `sh -c`, and the like."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, takewhile

from cowitness.common.errors import InvalidInput
from cowitness.gateway.matching.commands import ShellCommand, ShellWord, after_options
from cowitness.gateway.matching.effects import only_reads
from cowitness.gateway.matching.words import split_plain

LINE_CHARACTERS = 2**20
_MOST_COMMANDS = 1000
_DEPTH = 8
_GUESSED_WORDS = 32

_HARMLESS = {
    "builtin": "",
    "command": "-p",
    "env": "-i -u= --unset=",
    "exec": "",
    "nice": "-n= --adjustment=",
    "nohup": "",
    "setsid": "-f -w",
    "stdbuf": "-i= -o= -e=",
    "time": "-p -v",
    "timeout": "-k= -s= -v --kill-after= --signal= --foreground --preserve-status",
}
"""Wrappers that need no rule of their own, with their options. `=` takes a value."""
_PRIVILEGED = {
    "sudo": "-E -H -n -S -g= -u= --group= --user= --non-interactive --preserve-env",
    "doas": "-n -u=",
    "xargs": "-0 -r -t -d= -I= -L= -n= -P= --null --no-run-if-empty",
}
"""Wrappers that a rule must allow too."""
_OTHERS = """arch bundle bunx busybox caffeinate chronic chroot chrt concurrently conda coproc
    cross-env direnv docker dotenv entr fakeroot flock gdb gtimeout hyperfine ionice k3s kubectl
    ltrace microk8s minikube mise nix-shell nodemon noglob npx nsenter parallel pipenv pipx pkexec
    pnpm podman poetry proxychains retry runuser screen script setarch sg ssh sshpass strace su
    systemd-run taskset tmux torsocks trap unbuffer unshare uv uvx valgrind watch watchexec wsl
    xcrun xvfb-run yarn"""
"""Programs that may run some of their arguments. Which ones is not worked out."""
_RUNNERS = {
    "git": "foreach bisect --exec -x",
    "npm": "exec x",
    "nix": "-c --command",
    "fd": "-x -X",
    "cargo": "watch",
}
"""Programs that do so if they are given one of these words."""
_SHELLS = ("ash", "bash", "dash", "ksh", "sh", "zsh")
_OTHER_SHELLS = ("cmd", "csh", "fish", "nu", "powershell", "pwsh", "tcsh")
XARGS_INPUT = ShellWord("…", known=False)
"""Stands for the words that `xargs` adds."""
_DECLARING = ("declare", "export", "local", "readonly", "typeset")

_PROGRAM_IN_ANY_FOLDER = r'"[^"@]*/[\w.-]++"|("[^"@]*"|\$HOME|\$PWD)(/[\w.-]++)++'
"""As in "$VENV/bin/python". Without the quotes, a variable could hold a whole command."""
_FILE_IN_ANY_FOLDER = r'[^<]*(?:/(?!stdin)[A-Za-z_.][\w.-]*+|\.sh)"?'
_HARMLESS_VARIABLES = """CGO_ENABLED CI COLUMNS DEBUG FORCE_COLOR GOARCH GOOS LANG LANGUAGE LC_ALL
    LC_COLLATE LC_CTYPE LINES LOG_LEVEL NO_COLOR NODE_ENV PORT PYTHONDONTWRITEBYTECODE
    PYTHONHASHSEED PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TF_LOG TZ VERBOSE"""
_HARMLESS_SETTINGS = ("GIT_EDITOR=true", "GIT_PAGER=cat", "GIT_TERMINAL_PROMPT=0", "PAGER=cat")
_POWERFUL = r"(?i)PATH|LD_|ENV|HOME|DIR|CONF|FILE|RC$|OPT|IFS|PROXY|SHELL|TLS|SSL|^(GIT|NPM|TF|PS4)"


@lru_cache(maxsize=1)  # the guard, the rules and the facts each ask
def commands_in(line: str) -> Sequence[ShellCommand]:
    """Every command that the line may run, and every file that it redirects output to."""
    if len(line) > LINE_CHARACTERS:
        raise InvalidInput("too-large", "A line of shell may have at most 1 MiB.")
    if len(commands := list(islice(_in_line(line, _DEPTH), _MOST_COMMANDS + 1))) > _MOST_COMMANDS:
        raise InvalidInput("too-large", f"A line may have at most {_MOST_COMMANDS:,} commands.")
    return commands


def is_wrapper(command: ShellCommand) -> bool:
    """Whether the command that it runs is listed after it."""
    return command.program in _HARMLESS or command.program in _PRIVILEGED


def _in_line(line: str, depth: int) -> Iterator[ShellCommand]:
    if (commands := split_plain(line)) is None:
        from cowitness.gateway.matching.syntax import parse

        commands = list(parse(line))
    for command in commands:
        if not command.words:
            yield command
            continue
        for each in _unwrapped(command, depth):
            # A `cd` that a wrapper runs, as in sh -c 'cd x', is undone before the next command.
            is_undone = each.program == "cd" != command.program and len(commands) > 1
            yield each._replace(timing="nested") if is_undone else each


def _unwrapped(command: ShellCommand, depth: int) -> Iterator[ShellCommand]:
    """The command without its assignments, and what it runs in turn."""
    settings = list(takewhile(_is_assignment, command.words))
    words = command.words[len(settings) :]
    if words and words[0].text in _DECLARING and all(e.text[:1] != "-" for e in words):
        settings, words = [*settings, *words[1:]], ()
    powerful = tuple(each for each in settings if not _is_harmless(each, is_exported=bool(words)))
    command = command._replace(words=words, settings=command.settings + powerful)
    for each in settings:
        yield from _in_setting(each, depth)
    if any(each.known and re.search(r"`|\$\(", each.text) for each in settings):
        yield command._replace(doubt="it puts a substitution into a variable")  # $((x)) runs it
    elif not words:
        yield from [command] if command.settings else ()
    elif doubt := _doubt(command) or (not depth and "its wrappers are nested too deeply"):
        yield command._replace(doubt=doubt)
    else:
        text = " ".join(each.text for each in words) if settings and not powerful else command.text
        yield from _with_inner(command._replace(text=text), depth - 1)


def _doubt(command: ShellCommand) -> str:
    """Why it cannot be known what the command runs, if that is so."""
    program, (first, *arguments) = command.program, command.words
    given = [each.text for each in arguments]
    if not (first.known or re.fullmatch(_PROGRAM_IN_ANY_FOLDER, first.text)):
        return "its program is not written out"
    if program in ("eval", "at", "batch", *_OTHER_SHELLS):
        return f"`{program}` can run anything"
    if program in ("alias", "hash", "enable") and given not in ([], ["-r"]):
        return f"`{program}` can change what a name runs"
    if program in ("source", ".") and not all(map(_is_a_file, arguments[:1])):
        return "it runs a script that is not in a file"
    if program in ("sudo", "su") and {"-", "-s", "-i"}.issuperset(given):
        return "it starts a shell that reads its input"
    if program == "git" and any(map(_may_define_alias, _settings_of_git(command))):
        return "it defines an alias"
    return ""


def _settings_of_git(command: ShellCommand) -> list[str]:
    """Those that it is given before its subcommand, or that `git config` gives a value."""
    given = [each.text for each in command.words[1:]]
    if command.subcommand == "config":
        return given[:-1]
    return list(takewhile(command.subcommand.__ne__, given))


def _may_define_alias(setting: str) -> bool:
    return setting.lower().removeprefix("--config-env=").startswith("alias.")


def _with_inner(command: ShellCommand, depth: int) -> Iterator[ShellCommand]:
    program, arguments = command.program, command.words[1:]
    is_usual = command.words[0].text.removeprefix("/usr").removeprefix("/bin/") == program
    # One that needs no rule of its own is still seen by a rule that gates or denies it.
    passed_over = command._replace(is_guess=command.is_guess or (is_usual and not command.settings))
    is_apart = not is_usual or program in (*_PRIVILEGED, "find") or _changes_environment(command)
    outer = command._replace(timing="nested") if is_apart else command
    if program in _SHELLS:
        yield from _in_shell(outer, passed_over, depth)
    elif is_wrapper(command):
        inner = after_options(arguments, _HARMLESS.get(program) or _PRIVILEGED.get(program, ""))
        inner = inner[1:] if inner[:1] == [ShellWord("--")] else inner
        if not inner or not inner[0].known or inner[0].text.startswith("-"):
            yield command
            if program == "xargs":
                yield from _guesses(command._replace(words=[*command.words, XARGS_INPUT]), depth)
            elif program != "command" or ShellWord("-v") not in arguments[:1]:
                yield from _guesses(command, depth)
            return
        yield passed_over if program in _HARMLESS else command
        inner = inner[1:] if program == "timeout" else inner
        inner = _with_input(inner, arguments) if program == "xargs" else inner
        yield from _inner(outer, inner, depth)
    else:
        yield command
        for each in command.values_of("-c") if program == "git" else ():
            yield from _in_setting(ShellWord(each), depth)
        if program == "find":
            yield from _found(outer, depth)
        elif program in _OTHERS.split() or _has_runner(command):
            yield from _guesses(command, depth)
        elif ShellWord("--") in arguments and program != "git" and not only_reads(command):
            after = arguments[arguments.index(ShellWord("--")) + 1 :]  # as in `op run -- COMMAND`
            if after and after[0].known:
                yield from _inner(command._replace(is_guess=True), after, min(depth, 2))


def _in_shell(
    command: ShellCommand, passed_over: ShellCommand, depth: int
) -> Iterator[ShellCommand]:
    options, rest = "", list(command.words[1:])
    while (
        rest
        and rest[0].known
        and re.fullmatch(r"[-+][a-zA-Z]+|--(login|no\w+|posix)?", rest[0].text)
    ):
        option = rest.pop(0).text
        options += "" if option.startswith("--") else option
        del rest[: option[-1] in "oO" and not option.startswith("--")]  # as in -o pipefail
    if "c" in options and rest and rest[0].known and not rest[0].text.startswith("-"):
        yield passed_over
        for each in _in_line(rest[0].text, depth):
            yield each._replace(
                settings=command.settings + each.settings,
                is_guess=command.is_guess or each.is_guess,
                timing=each.timing if command.timing == "in turn" else "nested",
            )
    elif (
        {"c", "s"}.isdisjoint(options)
        and rest
        and (rest[0].text == "--version" or _is_a_file(rest[0]))
    ):
        yield command
    else:
        yield command._replace(doubt="it runs a script that is not written out")


def _found(command: ShellCommand, depth: int) -> Iterator[ShellCommand]:
    """What `find` runs on each file."""
    words = iter(command.words)
    for word in words:
        if word.text in ("-exec", "-execdir", "-ok", "-okdir"):
            inner = takewhile(lambda each: each.text not in (";", "+"), words)
            yield from _inner(command, [_unless_holds("{}", each) for each in inner], depth)


def _with_input(inner: Sequence[ShellWord], arguments: Sequence[ShellWord]) -> list[ShellWord]:
    """A command of `xargs`, which adds words that no one can know, or puts them in a place."""
    options = " ".join(each.text for each in arguments[: len(arguments) - len(inner)])
    if place := re.search(r"(?:^| )-I ?(\S+)", options):
        return [_unless_holds(place[1], each) for each in inner]
    return [*inner, XARGS_INPUT]


def _guesses(command: ShellCommand, depth: int) -> Iterator[ShellCommand]:
    """Any of its first arguments may begin a command, and any that has a space may be a line."""
    guess, words = command._replace(is_guess=True), command.words
    for at, word in enumerate(words[1:_GUESSED_WORDS], 1):
        if word.known and re.search(r"\s", word.text):
            yield from _guessed_line(re.sub(r"^-[a-zA-Z]|^--[-a-z]+=", "", word.text), depth)
        elif word.known and not word.text.startswith("-"):
            inner = guess._replace(words=words[at:])
            is_shell = inner.program in _SHELLS and at + 1 < len(words)
            yield from _in_shell(inner, inner, min(depth, 2)) if is_shell else [inner]
        elif not word.known and command.program not in ("docker", "git", "kubectl"):
            is_first = all(each.text.startswith("-") for each in words[1:at])
            yield from (
                [command._replace(doubt="its program is not written out")] if is_first else ()
            )


def _has_runner(command: ShellCommand) -> bool:
    runners = _RUNNERS.get(command.program, "").split()
    given = (each.text for each in command.words[1:])
    return any(each.partition("=")[0] in runners or each[:2] in runners for each in given)


def _guessed_line(line: str, depth: int) -> Iterator[ShellCommand]:
    found = _in_line(line, min(depth, 2))
    return (each._replace(is_guess=True) for each in found if each.words and each.words[0].known)


def _in_setting(setting: ShellWord, depth: int) -> Iterator[ShellCommand]:
    """What a program may run because of a setting such as EDITOR or git's core.pager."""
    name, _, value = setting.text.partition("=")
    if depth and " " in value and re.search("(?i)editor|pager|command|monitor|external", name):
        yield from _guessed_line(value, depth - 1)


def _changes_environment(command: ShellCommand) -> bool:
    return command.program == "env" and any(e.text.startswith("-") for e in command.words[1:2])


def _is_assignment(word: ShellWord) -> bool:
    return "=" in word.text and bool(re.match(r"(?s)[A-Za-z_]\w*(\[.*?\])?\+?=", word.text))


def _inner(outer: ShellCommand, words: Sequence[ShellWord], depth: int) -> Iterator[ShellCommand]:
    text = " ".join(each.text for each in words)
    return _unwrapped(outer._replace(text=text, words=words), depth) if words else iter(())


def _unless_holds(place: str, word: ShellWord) -> ShellWord:
    return word._replace(known=word.known and place not in word.text)


def _is_a_file(word: ShellWord) -> bool:
    """Whether it names a script, and neither an option nor a stream such as /dev/stdin."""
    is_named = word.known or re.fullmatch(_FILE_IN_ANY_FOLDER, word.text)
    return bool(is_named) and not word.text.startswith(("-", "/dev/", "/proc/"))


def _is_harmless(setting: ShellWord, *, is_exported: bool) -> bool:
    """Whether a variable is one that no program takes for a path, a command or an option."""
    name, _, value = setting.text.partition("=")
    if name in _HARMLESS_VARIABLES.split() or setting.text in _HARMLESS_SETTINGS:
        return setting.known and "/" not in value.replace("/", "", name == "TZ")
    if not name.isidentifier() or re.search(_POWERFUL, name):
        return False
    is_own = name.islower() and not is_exported
    return is_own or (setting.known and (value.isdecimal() or value in ("true", "false")))
