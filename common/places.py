"""Finds the folders in which a user's checkpoints and caches are kept."""

import os
from contextlib import suppress
from pathlib import Path

DEFAULT_KEYRING = ".cowitness-keys"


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
