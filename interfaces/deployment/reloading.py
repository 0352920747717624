"""Keeps a running deployment in step with its file, and the ledger with both."""

import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from cowitness.common.errors import CowitnessError, NotFound, Refused, Unavailable, fit_to_show
from cowitness.common.text import printable, quoted
from cowitness.interfaces.deployment.apply import apply, plan
from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.deployment.selection import Selection
from cowitness.ledger import Ledger
from cowitness.ledger.serving import Difference
from cowitness.signing.signers.keyring import Keyring

COMPARE_SECONDS = 5.0

_log = logging.getLogger("cowitness.up")


def ledger_for(
    deployment: Deployment,
    selection: Selection,
    location: str | None,
    keys: Path | None,
    admin: str | None,
) -> Ledger:
    """The database, or for parts that need none the file's `url`, unless a ledger is named.

    The process that runs the server makes the ledger if there is none.
    """
    is_named = location or os.environ.get("COWITNESS_LEDGER")
    if not (is_named or selection.has_any("server", "servers", "notify")):
        location, admin = deployment.settings.url, None
    where, keys = deployment.locate(location, keys)
    try:
        return Ledger(where, keys=keys, by=admin)
    except NotFound as error:
        if error.code != "no-ledger" or "server" not in selection:
            raise
        founder, keyring = admin or "admin", Keyring(keys)
        if keyring.newest("ledger") and not keyring.newest(founder):
            raise  # a server's keyring: its ledger is somewhere else, or lost
    plan(None, deployment, founder)
    with Ledger.init(where, keys=keys, admin=founder, exist_ok=True) as made:
        _log.info("Made a ledger at %s, with its keys in %s.", printable(made.location), keys)
    return Ledger(where, keys=keys, by=admin)


class LiveFile:
    """The last good version of a file. Raises if the first has a mistake. Its methods block."""

    def __init__(self, path: Path) -> None:
        self._last_stat = self._read_stat = _stat(path)
        self.deployment = Deployment.read(path)
        self._settings = self.deployment.settings
        self._ledger: Ledger | None = None
        self._mistake: str | None = None
        self._difference: str | None = None
        self._compare_at, self._size = 0.0, 0

    def apply_to(self, ledger: Ledger) -> None:
        """Applies this version, and from now on each new one, once. Raises if it does not fit."""
        self._ledger = ledger
        self._apply(self.deployment)

    @property
    def trouble(self) -> str | None:
        needs_restart = self.deployment.settings != self._settings
        restart = "The settings above its first table take a restart." if needs_restart else None
        return " ".join(filter(None, (self._mistake, self._difference, restart))) or None

    def refresh(self, *, now: bool) -> None:
        """Reads the file if it has changed and then stood still, since it may be half written."""
        before, self._last_stat = self._last_stat, _stat(self.deployment.path)
        if now or before == self._last_stat != self._read_stat:
            self._read_stat = self._last_stat
            self._reload()
        elif self._ledger and time.monotonic() >= self._compare_at:
            with suppress(CowitnessError):  # the server reports a database that is away
                self._compare(self._ledger)

    def _compare(self, ledger: Ledger) -> None:
        """Plans again only if the registry may have changed, since that replays all of it."""
        self._compare_at = time.monotonic() + COMPARE_SECONDS
        changes = ledger.changes(self._size, 0)
        if changes.events is None:
            self._note(plan(ledger, self.deployment))
        self._size = changes.size

    def _reload(self) -> None:
        try:
            changed = Deployment.read(self.deployment.path, self.deployment.surroundings)
            self._apply(changed)
            self.deployment = changed
            _log.info("Took up %s.", quoted(changed.path, 200))
            self._mistake = None
        except Exception as error:  # noqa: BLE001 (the last good file stays)
            self._mistake = f"{fit_to_show(error)} The last good version stays in use."
            if isinstance(error, Unavailable):
                self._read_stat = None

    def _apply(self, deployment: Deployment) -> None:
        """Signs what needs no confirmation, if the admin's key is here. Raises for a mistake."""
        if self._ledger is None:
            return
        if found := plan(self._ledger, deployment):
            try:
                self._ledger.check_signer(role="admin")
                found = apply(self._ledger, deployment)
            except (NotFound, Refused) as error:  # no key, or another process was quicker
                if found := plan(self._ledger, deployment):
                    _log.warning("Nothing was signed: %s", printable(error.message))
        for each in (each for each in found if each.signed):
            warnings = [line for line in each.details if line.startswith("warning:")]
            _log.info("Signed: %s", printable("; ".join([_title(each), *warnings])))
        self._note([each for each in found if not each.signed])

    def _note(self, unsigned: list[Difference]) -> None:
        lines = ", ".join(map(_title, unsigned))
        self._difference = (
            f"The ledger differs, and stays in force: {lines}. See `cowitness apply`."
            if unsigned
            else None
        )


def _title(difference: Difference) -> str:
    return f"{difference.action} {difference.kind} {difference.name}"


def _stat(path: Path) -> object:
    """What changes whenever the file does, also when a link is pointed elsewhere."""
    try:
        found = path.stat()
    except OSError as error:
        return error.errno
    return found.st_ino, found.st_size, found.st_ctime_ns
