"""Splits a line of Bash into its commands, wherever in it they stand.

Wherever the parser and Bash might read a line differently, the result has a command in `doubt`.
"""

import re
import time
from collections.abc import Iterator
from itertools import pairwise

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from cowitness.common.errors import InvalidInput
from cowitness.gateway.matching.commands import ShellCommand, Timing
from cowitness.gateway.matching.words import RESERVED, STREAMS, command_of, word_of

SECONDS = 2.0
"""The CPU time for parsing a line. For some lines it grows with the square of their length."""
_CHUNK_BYTES = 256
_NOT_EXPANDED = ("raw_string", "ansi_c_string", "comment", "heredoc_start", "heredoc_end")
_ONE_WORD = ("concatenation", "simple_expansion", "variable_assignment")
_ONE_LINE = {"command", "declaration_command", "unset_command", "variable_assignments"}
_ONE_LINE |= {"file_redirect", "herestring_redirect", "redirected_statement"}
_SEQUENCES = ("program", "list", "pipeline", "redirected_statement", "heredoc_redirect")
_UNPARSED = "it cannot be parsed"
_WRITES = (">", ">>", "&>", "&>>", ">|", ">&", "<>")


def parse(line: str) -> Iterator[ShellCommand]:
    """Assignments come as a command's first words. Raises `too-large` if it takes too long."""
    data = line.replace(" - <<", " '-' <<").encode(errors="replace")  # or the parser drops the dash
    end, is_parsed = time.thread_time() + SECONDS, False

    def read(at: int, _: object) -> bytes:
        """Once the time is up, the parser is told that the line ends here."""
        return data[at : at + _CHUNK_BYTES] if is_parsed or time.thread_time() < end else b""

    root = Parser(Language(tree_sitter_bash.language())).parse(read).root_node
    is_parsed = True
    if root.has_error or re.search(r"[\0\r\v\f]|\S\\\n\S", line):
        yield ShellCommand(line, doubt=_UNPARSED)
    unread: list[tuple[Node, Timing]] = [(root, "in turn")]
    stray: dict[int, list[Node]] = {}
    while unread:
        if time.thread_time() >= end:
            raise InvalidInput("too-large", "The line takes too long to parse, so split it up.")
        node, timing = unread.pop()
        if node.type == "redirected_statement":
            yield from _note_stray_words(node, stray)
        elif node.type == "file_redirect":
            yield from (each._replace(timing=timing) for each in _written(node))
        elif node.type in ("command", "declaration_command", "unset_command"):
            yield _simple(node, stray.pop(node.id, []))._replace(timing=timing)
        elif node.type == "variable_assignment" and not _is_part_of_a_command(node):
            yield command_of([_text(node)])
        elif node.type == "for_statement":
            yield command_of([f"{_text(node.child_by_field_name('variable'))}=$_"])
        elif node.type in ("((", "$((") and node.parent:
            names = re.findall(r"(\w+)\s*=(?!=)", _text(node.parent)[:1000])
            yield from (command_of([f"{name}=$_"]) for name in names)
        if doubt := _hidden_command(node, data):
            yield ShellCommand(_text(node), doubt=doubt)
        if not _is_quoted_document(node):
            unread += reversed(list(_timed_children(node, timing, root)))


def _timed_children(node: Node, own: Timing, root: Node) -> Iterator[tuple[Node, Timing]]:
    is_whole_line = node.type == "subshell" and root.children == [node]
    is_nested = own == "nested" or not (node.type in _SEQUENCES or is_whole_line)
    types = ["", *(each.type for each in node.children), ""]
    for child, before, after in zip(node.children, types, types[2:], strict=False):
        if is_nested or after == "&":
            yield child, "nested"
        else:
            yield child, "beside" if node.type == "pipeline" or before == "||" else own


def _simple(node: Node, stray: list[Node]) -> ShellCommand:
    parts = [each for each in node.children if not each.type.endswith("_redirect")] + stray
    sources, end = list[str](), -1
    for part in parts:  # the parser splits some words in two, such as $"text"
        sources.append(sources.pop() + _text(part) if part.start_byte == end else _text(part))
        end = part.end_byte
    if sources and sources[0] in RESERVED:
        return ShellCommand(_text(node), doubt=_UNPARSED)
    return command_of(sources)


def _note_stray_words(node: Node, stray: dict[int, list[Node]]) -> Iterator[ShellCommand]:
    """In `git >log push`, the parser takes `push` for a second file. It is an argument."""
    redirects = [each for each in node.children if each.type.endswith("_redirect")]
    redirects += [inner for each in redirects for inner in each.children_by_field_name("redirect")]
    words = [word for each in redirects for word in each.children_by_field_name("argument")]
    for each in redirects:
        closes = any(child.type in (">&-", "<&-") for child in each.children)
        words += each.children_by_field_name("destination")[0 if closes else 1 :]
    last = node.child_by_field_name("body")
    while last and last.type in ("list", "pipeline", "negated_command"):
        last = last.children[-1]
    if last and last.type == "command":
        stray[last.id] = sorted(words, key=lambda word: word.start_byte) + stray.get(last.id, [])
    elif words:
        yield ShellCommand(_text(node), doubt=_UNPARSED)


def _written(redirect: Node) -> Iterator[ShellCommand]:
    operator = next((each.type for each in redirect.children if not each.is_named), "")
    target = redirect.child_by_field_name("destination")
    if operator in _WRITES and target and target.type != "process_substitution":
        file = word_of(_text(target))
        is_stream = operator == ">&" and file.text.rstrip("-").isdigit()
        if not (is_stream or file.text in STREAMS):
            yield ShellCommand.writing(*file)


def _is_misread(node: Node, data: bytes) -> bool:
    """The parser passes over some characters that, to Bash, end a command or belong to a word."""
    if node.type == "comment":
        before = data[max(node.start_byte - 2, 0) : node.start_byte]
        return not re.search(rb"(?:^|(?<!\\)[\s;&|()])\Z", before)
    if node.type == "word":
        return "\n" in _text(node)
    gaps = (data[one.end_byte : other.start_byte] for one, other in pairwise(node.children))
    if node.type in _ONE_WORD:
        return any(gaps) or (node.type == "simple_expansion" and len(_text(node).split()) > 1)
    return node.type in _ONE_LINE and any(e.replace(b"\\\n", b"").strip(b" \t") for e in gaps)


def _hidden_command(node: Node, data: bytes) -> str:
    """Why the shell might run something here that the parser has not seen."""
    if _is_misread(node, data):
        return _UNPARSED
    if node.type in _NOT_EXPANDED and not _is_within_double_quotes(node):
        return ""
    if node.type == "expansion" and _text(node).endswith("@P}"):
        return "it expands a variable as a prompt"
    if node.type == "command_substitution" and node.children[0].type == "`":
        return "it has a backslash between backticks" if "\\" in _text(node) else ""
    is_text = node.is_named and (not node.children or node.type == "heredoc_body")
    if not is_text or _is_quoted_document(node):
        return ""
    own, at = b"", node.start_byte
    for child in (each for each in node.children if each.type != "heredoc_content"):
        own, at = own + data[at : child.start_byte], child.end_byte
    own = re.sub(rb"(?s)\\.", b"", own + data[at : node.end_byte])
    is_quoted = node.type in ("string_content", "heredoc_body", "heredoc_content")
    hides = re.search(rb"`|\$\(" if is_quoted else rb"`|[$<>]\(", own)
    return "it has a substitution that cannot be parsed" if hides else ""


def _is_within_double_quotes(node: Node) -> bool:
    """There, as in "${x:-'$(command)'}", single quotes protect nothing."""
    parent = node.parent
    while parent and parent.type in ("expansion", "concatenation"):
        parent = parent.parent
    return parent is not None and parent.type in ("string", "heredoc_body", "subscript")


def _is_quoted_document(node: Node) -> bool:
    if node.type != "heredoc_body" or node.parent is None:
        return False
    start = next((e for e in node.parent.children if e.type == "heredoc_start"), None)
    return any(quote in _text(start) for quote in "'\"\\")


def _is_part_of_a_command(assignment: Node) -> bool:
    parent = assignment.parent
    return parent is not None and parent.type in ("command", "declaration_command")


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""
