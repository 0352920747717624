"""Finds the commands that others run: after `env` or `sudo`, in `sh -c`, and the like."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from cowitness.common.errors import InvalidInput
from cowitness.gateway.matching.commands import ShellCommand, ShellWord, after_options
from cowitness.gateway.matching.effects import only_reads
from cowitness.gateway.matching.syntax import split

LINE_CHARACTERS = 2**20
_DOCUMENTS = 2000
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
_OTHERS = """arch bundle bunx busybox caffeinate chronic chroot chrt conda coproc direnv docker
    dotenv entr fakeroot flock gdb gtimeout ionice kubectl ltrace mise nix-shell noglob npx nsenter
    parallel pipenv pipx pkexec pnpm podman poetry proxychains retry runuser screen script setarch
    sg ssh sshpass strace su systemd-run taskset tmux torsocks trap unbuffer unshare uv uvx valgrind
    watch wsl xcrun xvfb-run yarn"""
"""Programs that may run some of their arguments. Which ones is not worked out."""
_RUNNERS = {
    "git": "foreach bisect --exec -x",
    "npm": "exec x",
    "nix": "-c --command",
    "fd": "-x -X",
}
"""Programs that do so if they are given one of these words."""
_SHELLS = ("ash", "bash", "dash", "ksh", "sh", "zsh")
_OTHER_SHELLS = ("cmd", "csh", "fish", "nu", "powershell", "pwsh", "tcsh")
_DECLARING = ("declare", "export", "local", "readonly", "typeset")

_ASSIGNMENT = r"(?s)([A-Za-z_]\w*)(?:\[.*?\])?\+?=(.*)"
_HARMLESS_VARIABLES = """CGO_ENABLED CI COLUMNS DEBUG FORCE_COLOR GOARCH GOOS LANG LANGUAGE LC_ALL
    LC_COLLATE LC_CTYPE LINES LOG_LEVEL NO_COLOR NODE_ENV PORT PYTHONDONTWRITEBYTECODE
    PYTHONHASHSEED PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TF_LOG TZ VERBOSE"""
_POWERFUL = r"(?i)PATH|LD_|ENV|HOME|DIR|CONF|FILE|RC$|OPT|IFS|PROXY|SHELL|TLS|SSL|^(GIT|NPM|TF|PS4)"


@lru_cache(maxsize=1)  # the guard, the rules and the facts each ask
def commands_in(line: str) -> Sequence[ShellCommand]:
    """Every command that the line may run, and every file that it redirects output to."""
    if len(line) > LINE_CHARACTERS:
        raise InvalidInput("too-large", "A line of shell may have at most 1 MiB.")
    if line.count("<<") > _DOCUMENTS:  # the parser's time grows with their square
        raise InvalidInput(
            "too-large", f"A line of shell may have << at most {_DOCUMENTS:,} times."
        )
    return list(_in_line(line, _DEPTH))


def _in_line(line: str, depth: int) -> Iterator[ShellCommand]:
    commands = split(line)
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
    settings = list(takewhile(lambda word: re.match(_ASSIGNMENT, word.text), command.words))
    words = command.words[len(settings) :]
    if words and words[0].text in _DECLARING and all(e.text[:1] != "-" for e in words):
        settings, words = [*settings, *words[1:]], ()
    powerful = tuple(each for each in settings if not _is_harmless(each, is_exported=bool(words)))
    command = command._replace(words=words, settings=command.settings + powerful)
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
    program, (first, *arguments) = command.program, command.words
    if not first.known:
        return "its program is not written out"
    if program in ("eval", "alias", "hash", "enable", *_OTHER_SHELLS):
        return f"`{program}` can run anything"
    if program in ("source", ".") and not all(map(_is_a_file, arguments[:1])):
        return "it runs a script that is not in a file"
    if program == "git" and any(
        re.match(r"(?i)(--config-env=)?alias\.", e.text) for e in arguments
    ):
        return "it defines an alias"
    return ""


def _with_inner(command: ShellCommand, depth: int) -> Iterator[ShellCommand]:
    program, arguments = command.program, command.words[1:]
    is_usual = command.words[0].text.removeprefix("/usr").removeprefix("/bin/") == program
    # One that needs no rule of its own is still seen by a rule that gates or denies it.
    passed_over = command._replace(is_guess=command.is_guess or (is_usual and not command.settings))
    if program in _SHELLS:
        yield from _in_shell(command, passed_over, depth)
    elif program in _HARMLESS or program in _PRIVILEGED:
        inner = after_options(arguments, _HARMLESS.get(program) or _PRIVILEGED.get(program, ""))
        inner = inner[1:] if inner[:1] == [ShellWord("--")] else inner
        if not inner or not inner[0].known or inner[0].text.startswith("-"):
            yield command
            is_lookup = program == "command" and ShellWord("-v") in arguments[:1]
            yield from () if is_lookup else _guesses(command, depth)
            return
        yield passed_over if program in _HARMLESS else command
        inner = inner[1:] if program == "timeout" else inner
        yield from _inner(
            command, _with_input(inner, arguments) if program == "xargs" else inner, depth
        )
    else:
        yield command
        if program == "find":
            yield from _found(command, depth)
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
    return [*inner, ShellWord("…", known=False)]


def _guesses(command: ShellCommand, depth: int) -> Iterator[ShellCommand]:
    """Any of its first arguments may begin a command, and any that has a space may be a line."""
    guess, words = command._replace(is_guess=True), command.words
    for at, word in enumerate(words[1:_GUESSED_WORDS], 1):
        if word.known and re.search(r"\s", word.text):
            line = re.sub(r"^-S|^--[-a-z]+=", "", word.text)
            found = _in_line(line, min(depth, 2))
            yield from (e._replace(is_guess=True) for e in found if e.words and e.words[0].known)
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
    return any(each.text.partition("=")[0] in runners for each in command.words[1:])


def _inner(outer: ShellCommand, words: Sequence[ShellWord], depth: int) -> Iterator[ShellCommand]:
    text = " ".join(each.text for each in words)
    return _unwrapped(outer._replace(text=text, words=words), depth) if words else iter(())


def _unless_holds(place: str, word: ShellWord) -> ShellWord:
    return word._replace(known=word.known and place not in word.text)


def _is_a_file(word: ShellWord) -> bool:
    is_at_home = re.fullmatch(r'"?\$(HOME|\{HOME\})(/\.?\w[\w.-]*)+"?', word.text)
    return bool(is_at_home) or (word.known and not word.text.startswith(("-", "/dev/", "/proc/")))


def _is_harmless(setting: ShellWord, *, is_exported: bool) -> bool:
    """Whether a variable is one that no program takes for a path, a command or an option."""
    name, _, value = setting.text.partition("=")
    if name in _HARMLESS_VARIABLES.split():
        return setting.known and "/" not in value.replace("/", "", name == "TZ")
    if not name.isidentifier() or re.search(_POWERFUL, name):
        return False
    is_own = name.islower() and not is_exported
    return is_own or (setting.known and (value.isdecimal() or value in ("true", "false")))
