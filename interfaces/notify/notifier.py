"""Runs delivery to each destination on its own thread, so that a dead one holds up no other."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from cowitness.common.background import Job, repeating
from cowitness.common.errors import CowitnessError, NotFound
from cowitness.common.text import printable, quoted
from cowitness.interfaces.notify.config import read_destinations
from cowitness.ledger import Ledger
from cowitness.ledger.serving import Deliverer, DeliveryRound, ServedLedger

POLL_SECONDS = 0.5

_log = logging.getLogger("cowitness.notify")


class Notifier:
    def __init__(self, ledger: Ledger, config: Path, console: str | None = None) -> None:
        self._served = ServedLedger(ledger, "Sending notifications")
        destinations = read_destinations(config, console)
        self.deliverers = [Deliverer(self._served, each) for each in destinations]

    def once(self) -> list[DeliveryRound]:
        try:
            self._served.record_deadlines()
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
        with ExitStack() as threads:
            # When every witness is silent, nothing else would put the deadline's halt in the log.
            jobs: dict[str, Job] = {"Deadlines": self._served.record_deadlines}
            for each in self.deliverers:
                jobs[f"Destination {quoted(each.name)}"] = partial(Sender(each).send, stop)
            for what, job in jobs.items():
                threads.enter_context(repeating(what, job, POLL_SECONDS, stop))
            yield


class Sender:
    """Delivers to one destination until it is stopped."""

    def __init__(self, deliverer: Deliverer) -> None:
        self._deliverer, self._has_lost = deliverer, False
        self.trouble: str | None = None
        """Why a message was not taken. It stands through the pause before the next try."""

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.send(stop)
            stop.wait(POLL_SECONDS)

    def send(self, stop: threading.Event) -> list[str]:
        """One round. It returns the trouble, if there is one."""
        done = self._deliverer.deliver(stop, paced=True)
        if done.sent:
            _log.info("Destination %s: Sent %d.", quoted(done.destination), done.sent)
        for loss in done.lost:
            _log.error("Destination %s: %s", quoted(done.destination), loss)
        self._has_lost = bool(done.lost) or (self._has_lost and not done.sent)
        if error := done.error:
            then = "" if error["code"] == "gone" else "It will be tried again."
            self.trouble = " ".join(filter(None, (error["message"], error["hint"], then)))
        elif self._has_lost:
            self.trouble = "It has refused a message for good. The log says which."
        elif self.trouble and not self._deliverer.is_failing():
            self.trouble = None
        return [self.trouble] if self.trouble else []
