"""Compares a file with a rule's pattern, however either is spelled."""

import os.path
import posixpath
import re

from cowitness.common.text import fold
from cowitness.gateway.calls import ToolCall

_NAMES = ("path", "file", "filename", "filepath", "dir", "directory", "folder", "cwd")
_FOLDER_ARGUMENTS = ("dir_path", "directory", "workdir", "working_directory", "cwd")


def has_wildcards(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern or "[" in pattern


def matches(text: str, pattern: str) -> bool:
    """As `fnmatchcase`, which would compile even a plain name or prefix at every call's start."""
    start = fixed_start(pattern)
    if start == pattern:
        return text == pattern
    if pattern == f"{start}*" or not text.startswith(start):
        return text.startswith(start)
    from fnmatch import fnmatchcase

    return fnmatchcase(text, pattern)


def fixed_start(pattern: str) -> str:
    """What comes before its first wildcard."""
    return pattern.partition("*")[0].partition("?")[0].partition("[")[0]


def starting_folder(call: ToolCall) -> str:
    """Where a shell's line begins. Some hosts let the call name a folder."""
    named = (each for each in map(call.arguments.get, _FOLDER_ARGUMENTS) if isinstance(each, str))
    return joined(next(filter(None, named), ""), call)


def is_path(name: str, value: str, pattern: str) -> bool:
    """Going by the argument's name, such as `file_path`, or else by the look of both texts."""
    name = name if name.islower() else re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
    last = name.replace("-", "_").replace(".", "_").rpartition("_")[2].removesuffix("s")
    looks_it = value.startswith(("/", "~/", "./", "../")) or "/../" in f"{value}/"
    return "://" not in pattern and (last in _NAMES or (looks_it and "/" in pattern))


def may_be(path: str, pattern: str, call: ToolCall) -> bool:
    """For a rule that gates or denies. A relative pattern is looked for in every folder."""
    whole = _absolute(path.removeprefix("file://").replace("\\", "/"), call)
    paths = {path, whole, f"{whole}/", f"/{whole}", _resolved(path, call)}
    anchored = _absolute(pattern, call if pattern[:3] == "../" else call._replace(directory=None))
    if anchored.startswith("/"):
        patterns = {anchored, _resolved(anchored, call)}
    else:
        patterns = {"*/" + anchored.removeprefix("~/").removeprefix("**/")}
    patterns |= {pattern, *(f"{each}/*" for each in patterns)}  # a folder, and all that is in it
    return any(_fits(fold(each), fold(wanted)) for each in paths for wanted in patterns)


def surely_is(path: str, pattern: str, call: ToolCall) -> bool:
    """For a rule that allows. A relative pattern begins in the call's folder.

    Neither `..` nor a symbolic link may lead out of the pattern.
    """
    whole, base = _absolute(path, call), call.directory or ""
    if whole.partition("/")[0] == ".." or ".." in path.split("\\"):
        return False
    if pattern.startswith("*"):
        wanted = real = pattern
    elif pattern.startswith(("/", "~/")):
        real = _resolved(wanted := _absolute(pattern, call), call)
    else:
        bases = (_literal(each) for each in (base, _resolved(base, call)))
        wanted, real = (posixpath.normpath(posixpath.join(each, pattern)) for each in bases)
    return _fits(whole, wanted) and _fits(_resolved(path, call), real)


def _fits(path: str, pattern: str) -> bool:
    """Brackets are a wildcard or themselves, as in `app/[id]`. `**/` may stand for no folder."""
    forms = {pattern, pattern.replace("/**/", "/")}
    return any(matches(path, e) or matches(path, e.replace("[", "[[]")) for e in forms)


def _literal(path: str) -> str:
    return re.sub(r"[*?]", r"[\g<0>]", path)


def _absolute(path: str, call: ToolCall) -> str:
    """As far as the call's folder and home are known."""
    whole = posixpath.normpath(joined(path, call))
    return whole[1:] if whole.startswith("//") else whole


def _resolved(path: str, call: ToolCall) -> str:
    """The same with its symbolic links followed, if the call is a host's."""
    whole = joined(path, call)
    if not (call.home and whole[:1] == "/"):
        return _absolute(path, call)
    if call.links is None:
        return os.path.realpath(whole)
    return call.links.get(whole) or _absolute(path, call)


def joined(path: str, call: ToolCall) -> str:
    """The path from the call's folder, or from its home if it begins with `~`."""
    first, slash, rest = path.partition("/")
    if call.home and first in ("~", "$HOME", "${HOME}"):
        path = call.home + slash + rest
    return posixpath.join(call.directory or "", path)
