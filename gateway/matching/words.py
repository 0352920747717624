"""Reads a shell's words, and splits a plain line without the parser.

A plain line has words, variables, separators, redirections and here-documents, but no substitution,
loop or group. The parser is slow to import, and misreads many here-documents.
"""

import re
from collections.abc import Iterator, Sequence

from cowitness.gateway.matching.commands import ShellCommand, ShellWord, Timing

RESERVED = {"case", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in"}
RESERVED |= {"select", "then", "until", "while", "{", "}", "!"}
STREAMS = ("/dev/null", "/dev/stdout", "/dev/stderr")

_WORD = r"""(?:[-\w./:@%+,=*?~^#]++|'[^']*+'|"(?:[^"$`\\]++|\\.|\$[\w?])*+"|\\.|\$[\w?]|\{\})++"""
_PIECE = rf"(?a)#.*|2?>&[12](?![^\s;|&])|\d*+(?:>>?+|<<-?+|<)|{_WORD}|&&|\|\|?|[;\n]|[ \t]++"
_SEPARATORS = ("&&", "||", "|", ";", "\n")
_QUOTING = r"""(?s)'[^']*'|"(?:[^"\\$`]|\\.)*"|\\.|[^'"\\$`*?[{(]+|\{\}|\[$"""
_SPECIAL = frozenset("""'"\\$`*?[{(""")
_NEED_PATTERN = frozenset("""'"\\$`[]{}()<>|&;#!""")
"""Without these, spaces alone divide a line. Compiling `_PIECE` is a twentieth of a hook's work."""


class _NotPlain(Exception):
    """The line needs the parser."""


def word_of(source: str) -> ShellWord:
    """A word as the shell would pass it on, if that can be known from the line."""
    if _SPECIAL.isdisjoint(source):
        return ShellWord(source)
    pieces = re.findall(_QUOTING, source)
    if "".join(pieces) != source:
        return ShellWord(source, known=False)
    return ShellWord("".join(map(_unquoted, pieces)))


def command_of(sources: Sequence[str]) -> ShellCommand:
    return ShellCommand(" ".join(sources), list(map(word_of, sources)))


def split_plain(line: str) -> list[ShellCommand] | None:
    """Its commands, each followed by the files that it writes. None if the line is not plain."""
    try:
        return None if "\0" in line else list(_commands(_pieces(f"{line}\n")))
    except _NotPlain:
        return None


def _unquoted(piece: str) -> str:
    if piece[0] == '"':
        return re.sub(r'\\(?:\n|([$`"\\]))', lambda found: found[1] or "", piece[1:-1])
    if piece[0] == "\\":
        return piece[1:].strip("\n")
    return piece[1:-1] if piece[0] == "'" else piece


def _commands(pieces: Iterator[str]) -> Iterator[ShellCommand]:
    words, files, joint = list[str](), list[str](), "\n"
    for piece in pieces:
        if _is_redirection(piece):
            if (file := next(pieces)) in _SEPARATORS or _is_redirection(file):
                raise _NotPlain
            files += [file] if piece.endswith(">") and file not in STREAMS else []
        elif piece not in _SEPARATORS:
            words.append(piece)
        elif words and words[0] not in RESERVED:
            timing: Timing = "beside" if "|" in joint or piece == "|" else "in turn"
            yield command_of(words)._replace(timing=timing)
            yield from (ShellCommand.writing(*word_of(each)) for each in files)
            words, files, joint = [], [], piece
        elif words or files or piece != "\n":
            raise _NotPlain


def _is_redirection(piece: str) -> bool:
    return piece.lstrip("0123456789") in (">", ">>", "<", "<<", "<<-")


def _pieces(line: str) -> Iterator[str]:
    """Words and operators, without spaces, comments, `2>&1` or the text of here-documents."""
    if _NEED_PATTERN.isdisjoint(line[:-1].replace(" && ", " ")) and line[:-1].isprintable():
        yield from (*line.split(), "\n")
        return
    at, last, documents = 0, "", list[tuple[str, str]]()
    pattern = re.compile(_PIECE)
    while at < len(line):
        if not (found := pattern.match(line, at)):
            raise _NotPlain
        piece, at = found[0], found.end()
        if piece[0] in "# \t" or piece.lstrip("2>") in ("&1", "&2"):
            continue
        if _is_redirection(last) and "<<" in last:
            documents.append((last, piece))
        yield (last := piece)
        while piece == "\n" and documents:
            at = _after_document(line, at, *documents.pop(0))


def _after_document(line: str, at: int, operator: str, delimiter: str) -> int:
    """Where the here-document that starts at `at` ends. Nothing in it may run."""
    end = word_of(delimiter)
    tabs = "\t*" if operator.endswith("-") else ""
    found = re.compile(f"(?m)^{tabs}{re.escape(end.text)}\n").search(line, at)
    is_quoted = end.text != delimiter
    if not (found and end.known) or "\n" in delimiter:
        raise _NotPlain
    if not is_quoted and re.search(r"`|\$[([]|\$\{(?!\w+\})|\\\n", line[at : found.start()]):
        raise _NotPlain
    return found.end()
