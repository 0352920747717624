"""Makes what was written survive a power cut, and checks who else could have written it."""

import errno
import fcntl
import os
import stat
from contextlib import suppress
from pathlib import Path

from cowitness.common.errors import InvalidInput

_UNSUPPORTED = (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL)


def sync(descriptor: int) -> None:
    """Like `os.fsync`, which on macOS leaves the data in the drive's cache."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # as it is on network file systems
                raise
        else:
            return
    os.fsync(descriptor)


def sync_path(path: Path) -> None:
    """Syncs a file, or the names in a folder.

    Never for a file that SQLite locks: closing any descriptor drops the process's locks on it.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def sync_if_readable(path: Path) -> None:
    """As `sync_path`, for what may be absent or another user's."""
    with suppress(FileNotFoundError, PermissionError):
        sync_path(path)


def require_protected(file: str, *, installed: bool = False) -> None:
    """Refuses a file that another user could change or replace. Root is trusted.

    Software is often `installed` by a vendor's account or an administrators' group. Such a file is
    refused only if anyone at all could change it.
    """
    real = Path(os.path.realpath(file))
    for path in (real, *real.parents, *Path(file).parents):
        try:
            status = path.stat()
        except OSError as error:
            raise InvalidInput("bad-signer", f"Cannot use {file}: {error.strerror}.") from None
        sticky = path != real and status.st_mode & stat.S_ISVTX  # as /tmp is
        writable = not sticky and status.st_mode & (0o002 if installed else 0o022)
        if writable or not (installed or status.st_uid in (0, os.geteuid())):
            raise InvalidInput(
                "bad-signer",
                f"Other users may change {path}, and so choose the code that signs.",
                "It must be yours or root's, and writable by no one else: chmod go-w",
            )
