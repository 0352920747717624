"""The files that a line of shell would read or change, as far as its words tell."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from cowitness.common.errors import InvalidInput
from cowitness.common.quick_typing import NamedTuple
from cowitness.common.text import fold
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.matching import paths
from cowitness.gateway.matching.commands import ShellCommand
from cowitness.gateway.matching.effects import (
    LISTERS,
    folder_options,
    has_option,
    only_reads,
    operands,
)
from cowitness.gateway.matching.wrappers import XARGS_INPUT, is_wrapper

_MOST_PATHS, _MOST_SPELLINGS = 10_000, 64
_SCANNED, _PATH_CHARACTERS = 100_000, 4096
_INTERPRETERS = "awk bun deno ed ex gawk mawk node patch perl php python ruby sqlite"
_COPIERS = ("cp", "install", "ln", "mv", "rsync", "scp")
_REMOVERS = ("rm", "shred", "trash", "trash-put", "unlink")
_ARCHIVERS = ("tar", "zip", "7z")
_UNPACKING = r" -?[a-z]*[xt][a-z]*\b"
_OWNERSHIP = ("chmod", "chown", "chgrp")
_GIT_REWRITERS = ("checkout", "clean", "mv", "restore", "rm", "stash")


class Touch(NamedTuple):
    """A whole path that a call reads or `changes`. It may have a shell's wildcards.

    If it `is_whole`, so is all that is below it, or just the files with one of the `names`. A
    folder that is a copy of `source` changes only where that has a file. With `git_options`, only
    the files change that `git ls-files` lists with them.
    """

    path: str
    changes: bool
    is_whole: bool = False
    names: Sequence[str] = ()
    source: str = ""
    git_options: Sequence[str] = ()

    @classmethod
    def of(cls, path: str, *, changes: bool, is_whole: bool = False) -> list["Touch"]:
        """The path as it is written, and where its links lead."""
        forms = dict.fromkeys([os.path.abspath(path), os.path.realpath(path.replace("\0", ""))])
        return [cls(each, changes, is_whole) for each in forms]

    def reaches(self, path: str) -> bool:
        """Whether it takes in that file or folder, or anything in it."""
        own, other = (each.rstrip(os.sep).split(os.sep) for each in (self.path, path))
        if not all(map(_fits, other, own)):
            return False
        if len(own) >= len(other):  # a wildcard finds only what is there
            return not paths.has_wildcards(self.path) or os.path.lexists(path)
        below = other[len(own) :]
        if self.source:
            return os.path.lexists(os.path.join(self.source, *below))
        if not (self.is_whole and os.path.lexists(path)):
            return False
        below += (name for _, _, files in islice(os.walk(path), 100) for name in files)
        return any(paths.matches(fold(e), fold(name)) for e in below for name in self.names or "*")


def touches_of(commands: Sequence[ShellCommand], line: str, call: ToolCall) -> list[Touch]:
    """What those commands of the line touch. After a `cd` that may fail, both folders count."""
    found: list[Touch] = []
    folders = [paths.starting_folder(call)]
    values = _variables_in(line[:_SCANNED]) if "$" in line else {}

    def whole(word: str, within: Sequence[str]) -> list[str]:
        spellings = list(_expanded(word, values)) if len(word) < _PATH_CHARACTERS else []
        return [paths.joined(e, call._replace(directory=f)) for f in within for e in spellings]

    for command in commands:
        within = folders
        for step in folder_options(command):
            within = whole(step, within)[:_MOST_SPELLINGS]
        if command.program in ("cd", "pushd"):
            moved = whole(next(iter(operands(command)), "~"), folders)
            must_work = f"{command.text} &&" in line or all(map(os.path.isdir, moved))
            stayed = [] if must_work and command.timing == "in turn" else folders
            folders = list(dict.fromkeys(map(os.path.normpath, moved + stayed)))[:_MOST_SPELLINGS]
        for touch in _named_by(command, commands, line):
            source = "".join(whole(touch.source, within)[:1]) if touch.source else ""
            for path in whole(touch.path, within):
                forms = Touch.of(path, changes=touch.changes)
                found += (touch._replace(path=each.path, source=source) for each in forms)
            if len(found) > _MOST_PATHS:
                raise InvalidInput("too-large", f"The line names over {_MOST_PATHS:,} paths.")
    inputs = re.findall(r"(?<!<)<(?!<)\s*([^\s;&|<>()]+)", line[:_SCANNED]) if "<" in line else []
    for word in set(inputs):
        found += (e for path in whole(word, folders) for e in Touch.of(path, changes=False))
    return found


def _variables_in(line: str) -> dict[str, str]:
    """The values that the line seems to give them. A loop's variable has its items in braces."""
    values = dict(re.findall(r"""\b(\w+)=["']?([^\s;&|"']+)""", line))
    for name, items in re.findall(r"\bfor (\w+) in ([^;\n]+)", line):
        values[name] = f"{{{','.join(items.split())},}}"
    return values


def _named_by(command: ShellCommand, commands: Sequence[ShellCommand], line: str) -> list[Touch]:
    """What one command touches, with its paths as they are written."""
    program, given = command.program, operands(command)
    if command.writes:
        return [Touch(command.writes.text, changes=True)]
    if command.doubt or program.rstrip("0123456789.") in _INTERPRETERS.split():
        return _in_script(program, line if command.doubt or "<<" in line else command.text)
    if program in (*LISTERS.split(), "cd", "pushd", "cowitness") or is_wrapper(command):
        return []
    if XARGS_INPUT.text in given:  # xargs takes them from another command
        given += (word for each in commands if each is not command for word in operands(each))
        given = [each for each in given if each != "."]
    if program == "find":
        return _found(command, commands)
    if program in _COPIERS and given:
        return list(_copied(command, given))
    if program == "git":
        return _under_git(command)
    return _by_any_program(command, given)


def _in_script(program: str, text: str) -> list[Touch]:
    """Whatever looks like a path in the text of a script, which is taken to change it."""
    words = dict.fromkeys(re.findall(r"[\w~$./-]+", text[:_SCANNED]))
    names = (each for each in words if "." in each or "/" in each)
    changes = "awk" not in program or bool(re.search("inplace|>|system", text))
    return [Touch(each, changes) for each in islice(names, _MOST_PATHS // 10)]


def _by_any_program(command: ShellCommand, given: list[str]) -> list[Touch]:
    """Its operands, and the values in words such as `of=FILE`, `-oFILE` and `@FILE`."""
    program, changes = command.program, not only_reads(command)
    values = filter(None, (_value_in(each.text) for each in command.words[1:]))
    is_recursive = program in _OWNERSHIP and has_option(command, "-R", "--recursive")
    is_whole = program in _REMOVERS or is_recursive
    touches = [Touch(each.removeprefix("@"), changes, is_whole) for each in (*given, *values)]
    if program in _ARCHIVERS and not re.search(_UNPACKING, command.text[:12]):
        touches += (Touch(each, changes=False, is_whole=True) for each in given)
    return touches


def _value_in(word: str) -> str:
    joined = word.startswith("-") and re.match(r"(?s)-[a-zA-Z]*?[oO](.*)", word)
    return joined[1] if joined else word.partition("=")[2]


def _copied(command: ShellCommand, given: list[str]) -> Iterator[Touch]:
    target = [*given, *command.values_of("-t", "--target-directory")][-1]
    removes = command.program == "mv" or has_option(command, "--remove-source-files")
    links = command.program == "ln" or (command.program == "cp" and has_option(command, "-l", "-s"))
    if command.program == "rsync" and "--del" in command.text:
        yield Touch(target, changes=True, is_whole=True)
    for source in (each for each in given if each != target):
        yield Touch(source, changes=removes or links, is_whole=not links)
        yield Touch(target, changes=True, source=source)
        yield Touch(os.path.join(target, os.path.basename(source.rstrip("/"))), True, source=source)


def _found(command: ShellCommand, commands: Sequence[ShellCommand]) -> list[Touch]:
    """What `find` deletes, or hands to another command."""
    words = [each.text for each in command.words[1:]]
    starts = words[: next((at for at, e in enumerate(words) if e[:1] in "-!("), len(words))]
    fed = [each for each in commands if not {"{}", XARGS_INPUT.text}.isdisjoint(operands(each))]
    fed = [each for each in fed if each.program != "find" and not is_wrapper(each)]
    changes = "-delete" in words or not all(map(only_reads, fed))
    if "-empty" in words and {"!", "-not", "-o", "-or"}.isdisjoint(words):
        return []
    names = [] if {"!", "-not"} & set(words) else command.values_of("-name", "-iname")
    names += [e.rpartition("/")[2] for e in command.values_of("-path", "-ipath") if names == []]
    is_whole = changes or bool(fed and names)
    return [Touch(each, changes, is_whole, names) for each in starts or "." if changes or fed]


def _under_git(command: ShellCommand) -> list[Touch]:
    subcommand, *given = operands(command, "-c -m --message -b -B -e --exclude") or [""]
    written = [Touch(each, changes=True) for each in command.values_of("--output")]
    is_staged = has_option(command, "--cached", "--staged", "-S")
    is_index_only = is_staged and not has_option(command, "--worktree", "-W")
    if subcommand not in _GIT_REWRITERS or is_index_only or has_option(command, "-n", "--dry-run"):
        return written + [Touch(each.rpartition(":")[2], changes=False) for each in given]
    if subcommand == "mv":
        return list(_copied(command._replace(words=command.essence()[1:]), given))
    if subcommand == "stash" and has_option(command, "-u", "-a", "--include-untracked", "--all"):
        given = given[1:] or ["."]
    if subcommand == "clean":
        given = given or ["."]
    names = [each for each in given if re.fullmatch(r"\*\.\w+", each)]  # to git, in any folder
    all_below = Touch(".", changes=True, is_whole=True, git_options=_files_at_stake(command, given))
    touches = [all_below._replace(path=each.replace(":/", "./")) for each in given]
    return touches + [all_below._replace(names=[each]) for each in names]


def _files_at_stake(command: ShellCommand, given: list[str]) -> Sequence[str]:
    """The options of `git ls-files` that list what it can change. Empty if it can change any."""
    if command.subcommand in ("clean", "stash"):
        takes_ignored = has_option(command, "-x", "-X", "-a", "--all")
        return ["--others"] if takes_ignored else ["--others", "--exclude-standard"]
    words = [each.text for each in command.essence()[2:]]
    has_no_source = words in (given[:1], ["--", *given])
    return ["--modified"] if command.subcommand in ("checkout", "restore") and has_no_source else ()


def _expanded(word: str, values: dict[str, str]) -> Iterator[str]:
    """What the shell may make of a word's variables and braces. Its wildcards stay."""
    if not set("""$`"'\\""").isdisjoint(word):
        yield word
        word = re.sub(r"""["'\\]""", "", word)
        known = {**os.environ, **values, "HOME": "~", "PWD": "."}
        word = re.sub(r"\$\{?(\w+)\}?", lambda found: known.get(found[1], found[0]), word)
        word = re.sub(r"^(\$\(pwd\)|`pwd`)", ".", word)
        word = re.sub(r"^(\$\([^()]*\)|\$\{?\w+\}?)(?=/[^*]+$)", ".", word)  # it may be here
    unread = [word]
    for _ in range(_MOST_SPELLINGS):
        word = unread.pop()
        if "{" in word and (braces := re.search(r"\{([^{},]*,[^{}]*)\}", word)):
            start, end = word[: braces.start()], word[braces.end() :]
            unread += (start + each + end for each in braces[1].split(",")[:_MOST_SPELLINGS])
        elif word:
            yield word
        if not unread:
            return


def _fits(name: str, pattern: str) -> bool:
    """As in a shell, a wildcard does not stand for a name's first dot."""
    if fold(name) == fold(pattern):
        return True
    is_hidden = name.startswith(".") and not pattern.startswith(".")
    return not is_hidden and paths.matches(name, pattern)
