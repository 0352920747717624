"""One command of a line, and whether a rule's `runs` or pattern covers it.

Each question has two answers. A rule that allows a command must be sure that it is the one named.
A rule that gates or denies it applies whenever it may be.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

from cowitness.common.quick_typing import Literal, NamedTuple
from cowitness.common.text import fold
from cowitness.gateway.matching.paths import matches

_GLOBAL_OPTIONS = {
    "git": "-C= -P --no-pager --no-optional-locks --literal-pathspecs",
    "kubectl": "-n= --namespace= --context= --request-timeout=",
    "terraform": "-chdir=",
    "tofu": "-chdir=",
    "npm": "-s -w= --silent --workspace= --prefix=",
    "gh": "-R= --repo=",
}
"""Options before a subcommand that say only where or how quietly it runs. `=` takes a value."""

_OTHER_OPTIONS = {"git": "-c= --git-dir= --work-tree=", "kubectl": "--kubeconfig="}
"""Those that can change what it does."""
_TERRAFORM = "apply destroy fmt import init plan refresh show test validate workspace"
_SUBCOMMANDS = {
    "git": """add blame branch checkout clean commit diff fetch grep help log merge mv pull push
        reset restore rm show stash switch tag""",
    "terraform": _TERRAFORM,
    "tofu": _TERRAFORM,
}
"""Subcommands that never run one another, so that `git commit -m push` is no `git push`."""

Timing = Literal["in turn", "beside", "nested"]
"""When a command runs: after those before it and in the line's own shell; in a pipe or after `||`;
or in a way that is not worked out, as in a loop, a substitution, the background or `sudo`."""


class ShellWord(NamedTuple):
    """A word without its quotes. One that the shell will expand is as written, and not `known`."""

    text: str
    known: bool = True

    @property
    def is_single(self) -> bool:
        """Whether it stays one word, as "$folder" does and $folder may not."""
        return self.known or bool(re.fullmatch(r'"[^"@]*"', self.text))


class ShellCommand(NamedTuple):
    """A program with its arguments, a file that the line writes, or something unclear."""

    text: str
    words: Sequence[ShellWord] = ()
    doubt: str = ""
    """Why it cannot be understood. It may then be any command."""
    settings: tuple[ShellWord, ...] = ()
    """The assignments to variables that may change what it does."""
    is_guess: bool = False
    """A wrapper may run it, or these words may mean something else."""
    writes: ShellWord | None = None
    timing: Timing = "in turn"

    @classmethod
    def writing(cls, file: str, known: bool = True) -> "ShellCommand":
        return cls(f"> {file}", writes=ShellWord(file, known))

    @property
    def program(self) -> str:
        return _program_named(self.words[0].text) if self.words else ""

    @property
    def subcommand(self) -> str:
        """Its first argument after the options that are known. Empty if there is no such word."""
        options = " ".join(e.get(self.program, "") for e in (_GLOBAL_OPTIONS, _OTHER_OPTIONS))
        text, known = next(iter(after_options(self.words[1:], options)), ShellWord(""))
        return text if known and _is_subcommand(text) else ""

    def surely_runs(self, named: Sequence[str]) -> bool:
        """Whether it begins with those words. `git -C status push` is no `git status`."""
        if self.doubt or self.settings or self.is_guess or (named[0], True) not in self.words[:1]:
            return False
        return self.essence()[: len(named)] == list(map(ShellWord, named))

    def surely_matches(self, pattern: str) -> bool:
        if self.doubt or self.is_guess or not all(each.known for each in self.words[:1]):
            return False
        if self.settings:  # the pattern must spell them out
            start = "".join(f"{each.text} " for each in self.settings)
            return pattern.startswith(start) and matches(start + _quoted(self.words), pattern)
        if not self.words or ("/" in self.words[0].text and "/" not in pattern.partition(" ")[0]):
            return False  # `ls*` does not mean ls/../script
        return any(matches(each, pattern) for each in (self.text, _quoted(self.words)))

    def may_run(self, named: Sequence[str]) -> bool:
        """Whether it may be that program, with those words among its arguments."""
        if self.doubt or not self.words:
            return bool(self.doubt)
        if not self.program.startswith(program := _program_named(named[0])):
            return False
        wanted, arguments = named[1:], list(self.words[1:])
        if wanted and self.program == f"{program}-{wanted[0]}":  # such as git-push
            arguments.append(ShellWord(wanted[0]))
        elif self.program != program:
            return False
        own, apart = self.subcommand, _SUBCOMMANDS.get(program, "").split()
        if wanted and own != wanted[0] and own in apart and wanted[0] in apart:
            return False
        given = [each.text for each in arguments if each.known]
        lacking = [each for each in wanted if not _is_among(each, given)]
        if not lacking or len(given) == len(arguments):
            return not lacking
        # An expansion can supply the rest, unless another subcommand already stands in its place.
        return not (own and _is_subcommand(wanted[0]) and lacking[0] == wanted[0])

    def may_match(self, pattern: str) -> bool:
        if self.doubt or not self.words:
            return bool(self.doubt) or matches(fold(self.text), fold(pattern))
        pattern, essence = fold(pattern), [ShellWord(self.program), *self.essence()[1:]]
        forms = [self.words, [ShellWord(self.program), *self.words[1:]], essence]
        texts = [self.text, *(" ".join(word.text for word in each) for each in forms)]
        if any(matches(fold(each), pattern) for each in texts):
            return True
        known = list(takewhile(lambda word: word.known, essence))
        start = fold("".join(f"{word.text} " for word in known))
        return len(known) < len(essence) and pattern.startswith(start)

    def values_of(self, *names: str) -> list[str]:
        """The values of an option, written as `-f x`, `-fx` or `--file=x`."""
        found, words = [], (each.text for each in self.words[1:])
        for word in takewhile("--".__ne__, words):
            name, _, value = word.partition("=")
            if word in names:
                found.append(next(words, ""))
            elif name in names or word[:2] in names:
                found.append(value if name in names else word[2:])
        return found

    def essence(self) -> list[ShellWord]:
        """Its words, without the harmless options that stand before a subcommand."""
        options = _GLOBAL_OPTIONS.get(self.program, "")
        return [*self.words[:1], *after_options(self.words[1:], options)]


def after_options(words: Sequence[ShellWord], options: str) -> Sequence[ShellWord]:
    """What follows those options. An option whose name ends in `=` takes a value."""
    listed, at = options.split(), 0
    while at < len(words) and words[at].known and (word := words[at].text).startswith("-"):
        joined = word.partition("=")[0] if word.startswith("--") or "=" in word else word[:2]
        if word in listed and not word.endswith("="):
            at += 1
        elif f"{word}=" in listed:
            if not all(each.is_single for each in words[at + 1 : at + 2]):
                break
            at += 2
        elif f"{joined}=" in listed:  # with its value, as in -nshop or --namespace=shop
            at += 1
        else:
            break
    return words[at:]


@lru_cache(maxsize=256)  # each `runs` of each rule asks
def _program_named(word: str) -> str:
    """Without its folder, as in "$VENV/bin/python", where the quote is still in the word."""
    return fold(word.rpartition("/")[2]).removesuffix('"').removesuffix(".exe")


def _is_subcommand(word: str) -> bool:
    return word[:1].isalpha() and word.replace("-", "").isalpha()


def _is_among(wanted: str, given: Sequence[str]) -> bool:
    """Short options count in any order or cluster, and a long one may be cut short."""
    if fold(wanted) in map(fold, given):
        return True
    if wanted.startswith("--"):
        names = (each.partition("=")[0] for each in given)
        return any(len(name) > len("--") and wanted.startswith(name) for name in names)
    if not wanted.startswith("-"):
        return False
    short = [each[1:] for each in given if each.startswith("-") and not each.startswith("--")]
    is_long = any(each.lstrip("-").partition("=")[0] == wanted[1:] for each in given if "-" in each)
    return is_long or set(fold(wanted[1:])) <= set(fold("".join(short)))


def _quoted(words: Sequence[ShellWord]) -> str:
    """Words as one text, in which a word with a space cannot pass for two."""
    return " ".join(
        repr(text) if known and text.split() != [text] else text for text, known in words
    )
