"""Keeps the replicas of audited exports in the user's cache folder, so each is audited once.

A replica is filed under a digest of every byte of its export. It holds the log, and no content.
Without it, a second question to an export of 9,000 entries takes about four times as long.
"""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

from cowitness.common.disk import sync_if_readable
from cowitness.common.errors import Unavailable
from cowitness.common.garbage import rare_collections
from cowitness.common.places import DATABASE_FILE, cache_home, is_users_alone
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.ledger.audit.audit import check_log
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.audit.export.reading import Export
from cowitness.ledger.audit.replay.replica import open_replica
from cowitness.ledger.audit.report.document import tool

MOST_KEPT = 4

_FORMAT = 2  # raise it when a replica's tables or an audit's checks change within a release
_SLOW_ENTRIES = 20_000
_ABANDONED_SECONDS = 86_400
_DRAFT = "draft-"


@contextmanager
def audited_replica(folder: Path) -> Iterator[tuple[Export, Path]]:
    """The export, and a database with its log. Raises `VerificationFailed` as an audit does."""
    export, cache = Export(folder), _cache_folder(folder)
    if cache is None:
        with TemporaryDirectory(prefix="cowitness-audit-") as scratch:
            yield export, _audit(export, Path(scratch))
        return
    kept = cache / f"{_name(export)}.sqlite"
    if not _is_own(kept):
        with TemporaryDirectory(prefix=_DRAFT, dir=cache) as scratch:
            sync_if_readable(draft := _audit(export, Path(scratch)))
            if _name(Export(folder)) != kept.stem:
                raise Unavailable("export-changed", "The export changed meanwhile.", "Try again.")
            draft.replace(kept)
    with suppress(OSError):  # another process may be tidying too
        os.utime(kept)
        _tidy(cache)
    yield export, kept


def _audit(export: Export, folder: Path) -> Path:
    if export.size > _SLOW_ENTRIES:
        logging.getLogger("cowitness").warning("Verifying %s entries first.", f"{export.size:,}")
    with rare_collections(), open_replica(None, indexed=True, scratch=folder) as replica:
        check_log(replica, export, Expectations())
    return folder / DATABASE_FILE


def _name(export: Export) -> str:
    terms = ascii((_FORMAT, LATEST_RULEBOOK, tool(), export.digest()))
    return hashlib.sha256(terms.encode()).hexdigest()


def _cache_folder(export: Path) -> Path | None:
    """None unless it is the user's alone, and did not come with the export."""
    with suppress(OSError, RuntimeError):  # the second is for a user without a home
        caches = cache_home()
        folder = caches / "cowitness" / "exports"
        if not any(each.resolve().is_relative_to(export.resolve()) for each in (caches, folder)):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_own(folder) and os.access(folder, os.W_OK):
                return folder
    return None


def _is_own(path: Path) -> bool:
    """Whether it is there, is no link, and no other user can have written it."""
    try:
        status = path.lstat()
    except FileNotFoundError:
        return False
    return is_users_alone(status) and not path.is_symlink()


def _tidy(cache: Path) -> None:
    for old in sorted(cache.glob("*.sqlite"), key=os.path.getmtime)[:-MOST_KEPT]:
        old.unlink()
    for draft in cache.glob(f"{_DRAFT}*"):
        if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
            rmtree(draft)
