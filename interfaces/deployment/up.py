"""Runs a deployment in one process: the listener, the gateway, and the parts on their threads."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from cowitness.common.errors import InvalidInput, NotFound, Unavailable
from cowitness.common.network import is_loopback
from cowitness.common.settings import bad_config
from cowitness.common.text import printable
from cowitness.interfaces.console.hosted import HostedConsole
from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.deployment.parts import Alerts, RunningPart, recipes
from cowitness.interfaces.deployment.reloading import LiveFile
from cowitness.interfaces.deployment.selection import Selection
from cowitness.interfaces.gateway.app import PREFIXES, Gateway
from cowitness.interfaces.http.admission import Limits
from cowitness.interfaces.http.problems import answer_for, problem
from cowitness.interfaces.http.server import HttpServer
from cowitness.interfaces.http.shared import HealthCheck
from cowitness.ledger import Ledger
from cowitness.ledger.serving import ServedLedger

LOOK_SECONDS = 0.5
"""How often it looks at the file, and at each part's health."""
_START_SECONDS = 5.0
_THREADS = 32  # for steps that wait on the ledger, however few cores there are
_ENDINGS = (signal.SIGINT, signal.SIGTERM)
_SAME_SIGNAL_SECONDS = 1.0  # a launcher may pass on the Ctrl-C that the terminal sent to both
_DEFAULT_ADDRESS = ("127.0.0.1", 8462)

Health = dict[str, str | None]
"""Each part by its place in the file, with its trouble if it has one."""

_log = logging.getLogger("cowitness.up")


class Process:
    """Applies the file and listens, as far as it runs the server. Raises if nothing can run."""

    def __init__(
        self, file: LiveFile, selection: Selection, ledger: Ledger, listen: str | None
    ) -> None:
        self._file, self._selection, self._ledger = file, selection, ledger
        serves = "server" in selection
        self._gateway = Gateway(ledger) if selection.has_any("servers") else None
        self._parts: dict[str, RunningPart] = {}
        self._ending: list[RunningPart] = []
        self._cosigning: set[str] = set()
        self._reread, self._stopping = asyncio.Event(), asyncio.Event()
        self._writes: HealthCheck | None = None
        with suppress(InvalidInput):  # a ledger on another server has its health there
            self._writes = HealthCheck(ServedLedger(ledger))
        self.listener: HttpServer | None = None
        self.console = file.deployment.settings.console if serves else None
        """The console's address, if this process hosts it."""
        if selection.has_any("server", "servers", "alerts"):
            self.listener = self._listen(file.deployment, listen, ledger if serves else None)
            if self.listener.service:
                self.listener.service.parts = self.health
        if serves:  # last, so that a start which fails signs nothing
            file.apply_to(ledger)

    def health(self) -> Health:
        found = {"file": self._file.trouble}
        if self.listener and self.listener.service:
            troubles = self.listener.service.troubles | self._cosigning
            found["server"] = " ".join(sorted(troubles)) or None
        found |= self._gateway.health() if self._gateway else {}
        found |= {place: part.trouble for place, part in self._parts.items() if part.is_here}
        return {place: trouble and printable(trouble) for place, trouble in found.items()}

    def elsewhere(self) -> list[str]:
        """The parts that are left to the machines that hold their keys."""
        return [place for place, part in self._parts.items() if not part.is_here]

    async def run(self, on_start: Callable[[Health], object]) -> None:
        """Runs until SIGTERM or Ctrl-C. It calls `on_start` once each part has been tried."""
        deployment = self._file.deployment
        self._handle_signals()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        with ExitStack() as stack:
            if deployment.settings.cosigners and "server" in self._selection:
                policy = deployment.surroundings.folder / deployment.settings.cosigners
                self._cosigning = stack.enter_context(ServedLedger(self._ledger).cosigning(policy))
            serving = None
            try:
                await self._configure(deployment)
                if self.listener:  # only now, so that whoever can connect finds the file in force
                    self.listener.listen()
                    serving = asyncio.create_task(self.listener.serve())
                await self._until_started()
                on_start(health := self.health())
                await self._watch(health)
            finally:
                await self._stop_parts()
                if self.listener and serving:
                    self.listener.uvicorn.should_exit = True
                    await serving

    def _handle_signals(self) -> None:
        def stop() -> None:
            self._stopping.set()
            for number in _ENDINGS:
                loop.call_later(_SAME_SIGNAL_SECONDS, signal.signal, number, signal.SIG_DFL)

        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGHUP, self._reread.set)
        for number in _ENDINGS:
            loop.add_signal_handler(number, stop)

    async def _configure(self, deployment: Deployment) -> None:
        """Starts the parts that are new or changed, while those that they replace finish."""
        wanted = {place: each for place, each in recipes(deployment) if place in self._selection}
        self._ending = [part for part in self._ending if part.thread.is_alive()]
        for place, part in list(self._parts.items()):
            if place not in wanted or wanted[place].settings != part.recipe.settings:
                self._ending.append(self._parts.pop(place))
                part.stop.set()
                _log.info(
                    "%s %s.", "Restarting" if place in wanted else "Stopping", printable(place)
                )
        for place, recipe in wanted.items():
            if place not in self._parts:
                if self._selection.names(place):
                    recipe = replace(recipe, may_be_elsewhere=False)
                self._parts[place] = RunningPart(place, recipe, self._ledger)
        if self._gateway:
            servers = deployment.servers.items()
            served = {name: each for name, each in servers if f"servers.{name}" in self._selection}
            await self._gateway.configure(replace(deployment, servers=served))
            for name, server in served.items():
                if notice := server.rules.shadow_notice():
                    _log.warning("servers.%s: %s", name, notice)

    async def _until_started(self) -> None:
        end = time.monotonic() + _START_SECONDS
        while any(part.is_starting for part in self._parts.values()) and time.monotonic() < end:
            await asyncio.sleep(0.01)

    async def _watch(self, known: Health) -> None:
        """Takes up changes of the file, and logs those of any part's health."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), LOOK_SECONDS)
                return
            before, now = self._file.deployment, self._reread.is_set()
            self._reread.clear()
            await asyncio.to_thread(self._file.refresh, now=now)
            if self._file.deployment is not before:
                await self._configure(self._file.deployment)
                await self._until_started()
            _log_changes(known, known := self.health())

    async def _stop_parts(self) -> None:
        """The listener still answers meanwhile, so that calls which wait are told to call again."""
        _log.info("Stopping all. What is running may finish.")
        parts = [*self._ending, *self._parts.values()]
        for part in parts:
            part.stop.set()
        if self._gateway:
            await self._gateway.close()
        for part in parts:
            await asyncio.to_thread(part.thread.join, _START_SECONDS)
            if part.thread.is_alive():
                place = printable(part.thread.name)
                _log.info("Waiting for %s. Another signal ends it all at once.", place)
                await asyncio.to_thread(part.thread.join)

    def _listen(
        self, deployment: Deployment, listen: str | None, ledger: Ledger | None
    ) -> HttpServer:
        settings, folder = deployment.settings, deployment.surroundings.folder
        tls = settings.tls
        return HttpServer(
            ledger,
            *_address(listen or settings.listen, settings.url),
            Limits(),
            tls_cert=folder / tls.cert if tls else None,
            tls_key=folder / tls.key if tls and tls.key else None,
            proxies=settings.proxies,
            is_public=not is_loopback(urlsplit(settings.url).hostname or ""),
            listens=False,
            beside=self._route,
            console=HostedConsole(ledger, self.console) if ledger and self.console else None,
        )

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Every path but the server's own."""
        if self._gateway and scope["path"].startswith(PREFIXES):
            return await self._gateway.app(scope, receive, send)
        return await (await self._answer(Request(scope, receive)))(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        path = request.scope["path"]
        if (request.method, path) == ("GET", "/v1/health"):  # without the server
            try:
                return JSONResponse({"entries": await self._writes.size()} if self._writes else {})
            except Unavailable as error:
                return answer_for(error)
        if request.method != "POST" or not path.startswith("/alerts/"):
            return answer_for(NotFound("unknown-route", "There is no such route."))
        part = self._parts.get(f"alerts.{path.removeprefix('/alerts/')}")
        if part and isinstance(worker := part.worker, Alerts):
            return await worker.receiver.receive(request)
        # Alertmanager retries a 503, so no alert is lost while the file is being mended.
        return problem(503, Unavailable("server-unavailable", "No alerts are taken there now."))


def _log_changes(known: Health, health: Health) -> None:
    for place, trouble in health.items():
        if trouble and trouble != known.get(place):
            _log.warning("%s is unhealthy: %s", printable(place), trouble)
        elif trouble != known.get(place, "new"):
            _log.info("%s is ok.", printable(place))


def _address(listen: str | None, url: str) -> tuple[str, int]:
    """Where to listen: as `listen` says, or else on the port of a URL on loopback."""
    if listen is None:
        parts = urlsplit(url)
        if not is_loopback(host := parts.hostname or ""):
            return _DEFAULT_ADDRESS
        port = parts.port or (443 if parts.scheme == "https" else 80)
        return _DEFAULT_ADDRESS[0] if host == "localhost" else host, port
    host, _, number = listen.rpartition(":")
    if not (host and number.isascii() and number.isdigit() and len(number) <= 5):
        raise bad_config("listen", 'it takes an address and a port, such as "0.0.0.0:8462"')
    return host.strip("[]"), int(number)
