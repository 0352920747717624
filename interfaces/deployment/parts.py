"""The parts of a deployment that run on threads: each starts, fails and stops by itself."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from cowitness.common.background import repeating
from cowitness.common.errors import CowitnessError, fit_to_show
from cowitness.gateway.sources import Lookup
from cowitness.interfaces.deployment.file import Deployment, EnrolledSource
from cowitness.interfaces.notify.notifier import Sender
from cowitness.ledger import Ledger
from cowitness.ledger.judging import NoAnswer
from cowitness.ledger.serving import AnsweringRole, AnswerPool, Deliverer, ServedLedger

RESTART_SECONDS = 3.0
CHECK_SECONDS = 10.0

_NO_KEY = "no-private-key"
_ROLES: dict[str, AnsweringRole] = {
    "witnesses": "witness",
    "oracles": "oracle",
    "verifiers": "verifier",
}


class Worker(Protocol):
    """What a part does. Making one reads its secrets, and raises if it could not work."""

    @property
    def trouble(self) -> str | None:
        """What is wrong at present, as a sentence that holds no secret."""

    def run(self, stop: threading.Event) -> None:
        """Blocks until `stop` is set, and the work under way is on record."""


@dataclass(frozen=True)
class PartRecipe:
    """How to make a part's worker from a handle on the ledger."""

    settings: object
    """All of the file that it depends on. The part is started anew when this changes."""
    make: Callable[[Ledger], Worker]
    may_be_elsewhere: bool = False
    """Whether the file says that its owner holds its key, which need not then be here."""


class RunningPart:
    """Runs a worker on a thread, and makes a new one whenever that fails."""

    def __init__(self, place: str, recipe: PartRecipe, ledger: Ledger) -> None:
        self.recipe, self.stop = recipe, threading.Event()
        self.worker: Worker | None = None
        self._failure: str | None = None
        self.is_here = True
        self.thread = threading.Thread(target=self._run, name=place, args=[ledger])
        self.thread.start()

    @property
    def is_starting(self) -> bool:
        return not (self.worker or self._failure)

    @property
    def trouble(self) -> str | None:
        worker = self.worker
        return worker.trouble if worker else self._failure or "It is still starting."

    def _run(self, ledger: Ledger) -> None:
        while not self.stop.is_set():
            try:
                self.worker = self.recipe.make(ledger)
                self.worker.run(self.stop)
            except Exception as error:  # noqa: BLE001 (no part may stop another)
                self._failure, self.worker = str(fit_to_show(error)), None
                lacks_key = isinstance(error, CowitnessError) and error.code == _NO_KEY
                if lacks_key and self.recipe.may_be_elsewhere:
                    self.is_here = False
                    return
                self.stop.wait(RESTART_SECONDS)


def recipes(deployment: Deployment) -> Iterator[tuple[str, PartRecipe]]:
    """Each part that needs a thread, by its place in the file."""
    for kind, role in _ROLES.items():
        for name, source in getattr(deployment, kind).items():
            settings = source, deployment.upstreams.get(source.server)
            make = partial(_Answering, deployment, role, name, source)
            yield f"{kind}.{name}", PartRecipe(settings, make, bool(source.key or not source.kind))
    for name, alert in deployment.alerts.items():
        yield f"alerts.{name}", PartRecipe(alert, partial(Alerts, deployment, name))
    for name, actor in deployment.actors.items():
        act = partial(_acting, deployment, name)
        yield f"actors.{name}", PartRecipe(actor, act, bool(actor.key))
    for name, destination in deployment.notify.items():
        yield f"notify.{name}", PartRecipe(destination, partial(_sending, deployment, name))


class _Answering:
    """A witness, an oracle or a verifier."""

    def __init__(
        self,
        deployment: Deployment,
        role: AnsweringRole,
        name: str,
        source: EnrolledSource,
        ledger: Ledger,
    ) -> None:
        ledger = ledger.acting_as(name)
        enrolled = ledger.check_signer(role=role) if source.kind else None
        self._answerer = source.answerer(role, deployment.surroundings, deployment.upstreams)
        if not (enrolled and self._answerer):
            raise CowitnessError(_NO_KEY, "The file gives it no source, so someone else runs it.")
        answer = partial(ledger.answer_if_waiting, role, self._answerer, source.budget)
        waiting = partial(ledger.waiting_for, role)
        self._pool = AnswerPool(enrolled.name, role, answer, waiting, ledger.changes)
        self._unreachable: set[str] = set()

    @property
    def trouble(self) -> str | None:
        """A lookup is asked whether it can be reached: an order with no row is no ill health."""
        if isinstance(self._answerer, Lookup):
            return min(self._unreachable.copy(), default=None)
        return self._pool.failure

    def run(self, stop: threading.Event) -> None:
        with ExitStack() as stack:
            if isinstance(lookup := self._answerer, Lookup):
                stack.callback(lookup.close)
                checking = repeating(None, partial(_reach, lookup), CHECK_SECONDS)
                self._unreachable = stack.enter_context(checking)
            self._pool.run(stop)


def _reach(lookup: Lookup) -> Iterator[str]:
    try:
        lookup.check()
    except NoAnswer as failure:
        yield str(failure)


class Alerts:
    """Holds a receiver for the listener, which calls it."""

    trouble = None

    def __init__(self, deployment: Deployment, name: str, ledger: Ledger) -> None:
        settings = deployment.alerts[name]
        self.receiver = settings.receiver(ledger.acting_as(name), deployment.surroundings)

    def run(self, stop: threading.Event) -> None:
        stop.wait()


def _acting(deployment: Deployment, name: str, ledger: Ledger) -> Worker:
    return deployment.actors[name].follower(ledger.acting_as(name), deployment.surroundings)


def _sending(deployment: Deployment, name: str, ledger: Ledger) -> Worker:
    destination = deployment.notify[name].destination(
        name, deployment.surroundings, deployment.settings.console
    )
    return Sender(Deliverer(ServedLedger(ledger, "Sending notifications"), destination))
