"""The hook's own folder, in which each host has a few small files.

HOST.json is what `connect --json` prints, HOST.rules is the gateway's rules, and HOST.before and
HOST.after say when and where the host last called. `running/` has a file for each gated call that
has yet to end, and `rules-…` is a copy of a local rules file. The folder follows no variable,
since hosts start hooks with few of them.
"""

import os

FOLDER = "~/.cowitness-hook"


def path_of(name: str = "") -> str:
    return os.path.normpath(os.path.join(os.path.expanduser(FOLDER), name))


def read(name: str) -> bytes | None:
    try:
        with open(path_of(name), "rb") as file:
            return file.read()
    except OSError:
        return None


def written(name: str) -> float:
    """When the file was last written, or 0."""
    try:
        return os.stat(path_of(name)).st_mtime
    except OSError:
        return 0


def prepare() -> None:
    """Makes the folder, which only its user may enter, since it holds a token."""
    os.makedirs(path_of("running"), exist_ok=True)
    os.chmod(path_of(), 0o700)


def write(name: str, data: bytes) -> None:
    """Replaces the file in one step, since a host may run several hooks at once."""
    prepare()
    with open(draft := path_of(f"{name}.{os.getpid()}"), "wb") as file:
        file.write(data)
    os.replace(draft, path_of(name))


def write_if_possible(name: str, data: bytes) -> None:
    """For what no decision needs, so that a full disk blocks no ungated call."""
    try:
        write(name, data)
    except OSError:
        return


def remove(name: str) -> None:
    if written(name):
        os.remove(path_of(name))
