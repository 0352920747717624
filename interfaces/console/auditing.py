"""The audit, run in the background at the person's request."""

import threading
from datetime import UTC, datetime
from typing import Any

from cowitness.interfaces.console.calls.base import without_flags
from cowitness.ledger import CowitnessError, Ledger, VerificationFailed


class BackgroundAudit:
    """Runs one audit at a time. `state` is replaced whole, so a reader needs no lock.

    It keeps the last audit that reached a result. One that could not be made is `trouble`, and
    never takes the place of a failure.
    """

    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name
        self._busy = threading.Lock()
        self._checkpoint: str | None = None
        self.state: dict[str, Any] = {"running": None, "last": None, "trouble": None}

    def start(self) -> None:
        if self._busy.acquire(blocking=False):
            self._set(running={"done": 0, "total": None}, trouble=None)
            threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        time = datetime.now(UTC).isoformat()
        try:
            report = self._ledger.verify(
                since=self._checkpoint,
                progress=lambda done, total: self._set(running={"done": done, "total": total}),
                by=self._name,
            )
            self._checkpoint = report.checkpoint
            not_checked = [without_flags(each) or each for each in report.not_checked]
            shown = report.to_json() | {"not_checked": not_checked}
            said = {"headline": report.headline, "caveats": report.caveats}
            self._set(last={"time": time, "report": shown, **said})
        except VerificationFailed as error:
            self._set(last={"time": time, "failure": error.to_json()})
        except CowitnessError as error:
            self._set(trouble=str(error))
        except Exception:
            self._set(trouble="It stopped with an error, which is in the console's terminal.")
            raise
        finally:
            self._set(running=None)
            self._busy.release()

    def _set(self, **changes: object) -> None:
        self.state = {**self.state, **changes}
