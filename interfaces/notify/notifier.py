"""Runs delivery to each destination on its own thread, so that a dead one holds up no other."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cowitness.common.errors import CowitnessError, NotFound
from cowitness.common.text import printable, quoted
from cowitness.interfaces.notify.config import read_destinations
from cowitness.interfaces.notify.delivery import Deliverer, Round
from cowitness.ledger import Ledger
from cowitness.ledger.verbs.base import session_of

POLL_SECONDS = 0.5
_AFTER_FAULT_SECONDS = 5

_log = logging.getLogger("cowitness.notify")


class Notifier:
    def __init__(self, ledger: Ledger, config: Path) -> None:
        self._backend = session_of(ledger).local("Sending notifications")
        self.deliverers = [Deliverer(self._backend, each) for each in read_destinations(config)]

    def once(self) -> list[Round]:
        try:
            self._backend.record_deadlines()
        except CowitnessError as error:  # what is in the log can still be sent
            _log.warning("Deadlines: %s", printable(str(error)))
        with ThreadPoolExecutor(len(self.deliverers)) as pool:
            return list(pool.map(Deliverer.deliver, self.deliverers))

    def deliverer(self, name: str) -> Deliverer:
        for deliverer in self.deliverers:
            if deliverer.name == name:
                return deliverer
        raise NotFound("unknown-destination", f"The file has no destination {quoted(name)}.")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Sends in the background while the block lasts, and lets a message under way finish."""
        stop = threading.Event()
        # When every witness is silent, nothing else would put the deadline's halt in the log.
        deadlines = {"Deadlines": self._backend.record_deadlines}
        jobs = {
            f"Destination {quoted(c.name)}": partial(_deliver, c, stop) for c in self.deliverers
        }
        threads = [
            threading.Thread(target=_repeat, args=(what, job, stop), daemon=True)
            for what, job in {**deadlines, **jobs}.items()
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()


def _deliver(deliverer: Deliverer, stop: threading.Event) -> None:
    done = deliverer.deliver(stop, paced=True)
    if done.sent:
        _log.info("Destination %s: Sent %d.", quoted(deliverer.name), done.sent)
    if done.error:
        raise CowitnessError(done.error["code"], done.error["message"], done.error["hint"])


def _repeat(what: str, job: Callable[[], None], stop: threading.Event) -> None:
    pause, last = 0.0, ""
    while not stop.wait(pause):
        pause = POLL_SECONDS
        try:
            job()
            last = ""
        except CowitnessError as error:
            if error.code != "gone":
                _log.warning("%s: %s It will be tried again.", what, printable(str(error)))
            elif last != error.code:
                _log.error("%s: %s", what, error)
            last = error.code
            if error.code != "not-delivered":  # which has a back-off of its own
                pause = _AFTER_FAULT_SECONDS
        except Exception as error:  # noqa: BLE001 (the thread must live, and the text may hold a URL)
            _log.error("%s: Failed with %s. It will be tried again.", what, type(error).__name__)
            pause = _AFTER_FAULT_SECONDS
