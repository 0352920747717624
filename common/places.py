"""Finds where a ledger, its keys, and a user's checkpoints and caches are kept."""

import os
import re
from contextlib import suppress
from pathlib import Path

Location = str | os.PathLike[str]

DEFAULT_LEDGER = ".cowitness"
DEFAULT_KEYRING = ".cowitness-keys"
DATABASE_FILE = "ledger.sqlite"

_KEY_VALUE = re.compile(
    r"\s*(\w+\s*=.*\s)?(host|hostaddr|port|dbname|user|password|service)\s*=", re.DOTALL
)
_POSTGRES = ("postgresql://", "postgres://", "postgresql+psycopg://")


def locate(location: Location | None, keys: Location | None) -> tuple[str, Path]:
    """Keys default to a folder beside the ledger's, so that a copy of the ledger holds none."""
    where = os.fspath(location or os.environ.get("COWITNESS_LEDGER") or DEFAULT_LEDGER)
    where = os.path.expanduser(where)  # noqa: PTH111 (it may be a URL)
    beside = os.path.abspath(where) if is_folder(where) else DEFAULT_LEDGER  # noqa: PTH100
    folder = keys or os.environ.get("COWITNESS_KEYS") or f"{beside}-keys"
    return where, Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 (this never raises)


def is_server(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def is_export(location: str) -> bool:
    """A database that came among an export's files does not make it a ledger."""
    return is_folder(location) and os.path.lexists(Path(location, "tile", "entries"))


def is_postgres(location: str) -> bool:
    """Whether it is a URL or libpq's key=value. A folder that holds a ledger stays a folder."""
    if _KEY_VALUE.match(location):
        return not os.path.isfile(Path(location, DATABASE_FILE))  # noqa: PTH113 (it never raises)
    return location.startswith(_POSTGRES)


def is_folder(location: str) -> bool:
    return "://" not in location and not is_postgres(location)


def checkpoint_places(keyring_folder: Path) -> list[Path]:
    """The keyring and the user's state folder, in the order in which to try writing.

    The default keyring depends on the working folder. Were it made for this alone, a process
    started in another would find nothing.
    """
    given = os.environ.get("XDG_STATE_HOME", "")
    try:
        state = (
            Path(given) if given.startswith("/") else Path.home() / ".local/state"
        ) / "cowitness"
        with suppress(FileNotFoundError):
            state.stat()
    except (OSError, RuntimeError):  # a user without a home, or with another's
        return [keyring_folder]
    if keyring_folder.name == DEFAULT_KEYRING and not os.access(keyring_folder, os.F_OK):
        return [state, keyring_folder]
    return [keyring_folder, state]


def cache_home() -> Path:
    """Raises RuntimeError for a user without a home."""
    given = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return given if given.is_absolute() else Path.home() / ".cache"


def is_users_alone(status: os.stat_result) -> bool:
    """Whether the user owns it, and no one else may write it."""
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022
