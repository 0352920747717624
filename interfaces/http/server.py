"""The server that `serve` and `up` run: the routes, behind their limits, on a listener."""

from pathlib import Path
from typing import Any, Protocol, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cowitness.common.errors import CowitnessError, InvalidInput
from cowitness.common.network import is_loopback
from cowitness.common.text import quoted
from cowitness.interfaces.http import log, memory, problems, reads, writes
from cowitness.interfaces.http.admission import Admission, Limits
from cowitness.interfaces.http.service import Service
from cowitness.interfaces.http.shared import Metrics
from cowitness.interfaces.listening import Listener, Rejected
from cowitness.ledger import Ledger
from cowitness.ledger.serving import messages

_KEEP_ALIVE_SECONDS = 75  # longer than the usual proxies', so that they are the ones to hang up
_HEAD_SECONDS = 90  # longer than a connection is kept alive
_CALL_LIMITS = Limits(requests=16384)


class Pages(Protocol):
    """An application that has some paths of its own."""

    app: ASGIApp

    def serves(self, path: str) -> bool: ...


class HttpServer(Listener):
    """Serves a ledger under /v1, and its `console`. Other paths go to the application `beside`.

    `proxies` are the addresses whose X-Forwarded-For is believed. A server `is_public` if a proxy
    that is not named may stand before it. Raises `insecure-url` or `bad-certificate`.
    """

    def __init__(
        self,
        ledger: Ledger | None,
        host: str,
        port: int,
        limits: Limits,
        *,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        proxies: list[str] | None = None,
        is_public: bool = False,
        beside: ASGIApp | None = None,
        console: Pages | None = None,
        listens: bool = True,
    ) -> None:
        if tls_key and not tls_cert:
            raise InvalidInput("bad-certificate", "--tls-key goes with --tls-cert.")
        if not (tls_cert or proxies or is_loopback(host)):
            raise InvalidInput(
                "insecure-url",
                f"Plain HTTP on {quoted(host)} would expose tokens and claims.",
                hint="Give --tls-cert, or name with --proxy what ends TLS in front of the server. "
                "In cowitness.toml they are `tls` and `proxies`.",
            )
        is_public = is_public or bool(proxies) or not is_loopback(host)
        self.service = Service(ledger, is_public=is_public) if ledger else None
        metrics = self.service.metrics if self.service else Metrics()
        own = Admission(self._routes(self.service), limits, metrics) if self.service else None
        # Calls wait for minutes. With room of their own, they never keep an approver out.
        other = Admission(beside, _CALL_LIMITS, metrics, reads_bodies=False) if beside else None
        pages = Admission(console.app, limits, metrics, reads_bodies=False) if console else None

        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            if console and pages and scope["type"] == "http" and console.serves(scope["path"]):
                return await pages(scope, receive, send)
            is_own = scope["type"] != "http" or scope["path"].startswith("/v1/")
            rest = cast(ASGIApp, own or other if is_own else other or own)
            return await rest(scope, receive, send)

        super().__init__(
            cast(ASGIApp, ProxyHeadersMiddleware(cast(Any, app), proxies)) if proxies else app,
            host,
            port,
            HttpToolsProtocol,
            _HEAD_SECONDS,
            listens=listens,
            lifespan="on" if own else "off",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
        )

    def _routes(self, service: Service) -> ASGIApp:
        faults = (Rejected, CowitnessError, RequestValidationError, HTTPException, Exception)
        app = _App(
            title="cowitness",
            summary="A signed consensus ledger for events that AI agents witness",
            version="1",
            openapi_url="/v1/openapi.json",
            docs_url=None,  # both pages load scripts from elsewhere
            redoc_url=None,
            redirect_slashes=False,
            responses=problems.DESCRIBED,
            exception_handlers=dict.fromkeys(faults, _problem),
            generate_unique_id_function=lambda route: route.name,
            lifespan=lambda _: service.running(lambda: self.uvicorn.should_exit),
        )
        app.state.service = service
        app.include_router(log.proving_routes(service.served), prefix="/v1")
        for module in (writes, reads, memory, log):
            app.include_router(module.router, prefix="/v1")
        return writes.with_shortcut(app, service)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["schemas"]["Problem"] = messages.Problem.model_json_schema()
        return document


async def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = quoted(".".join(map(str, first["loc"])))
        error = InvalidInput("bad-request", f"At {place}: {first['msg']}.")
    return problems.answer_for(error)
