"""The server that `cowitness serve` runs: the routes, behind their limits, on a listener."""

from pathlib import Path
from typing import Any, cast

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cowitness.common.errors import CowitnessError, InvalidInput
from cowitness.common.text import quoted
from cowitness.interfaces.http import log, memory, problems, reads, writes
from cowitness.interfaces.http.admission import Admission, Limits
from cowitness.interfaces.http.service import Service
from cowitness.interfaces.listening import Listener, Rejected
from cowitness.ledger import Ledger
from cowitness.ledger.serving import messages

_KEEP_ALIVE_SECONDS = 75  # longer than the usual proxies', so that they are the ones to hang up
_HEAD_SECONDS = 90  # longer than a connection is kept alive


class HttpServer(Listener):
    """Serves a ledger. `proxies` are the addresses whose X-Forwarded-For is believed."""

    def __init__(
        self,
        ledger: Ledger,
        host: str,
        port: int,
        limits: Limits,
        *,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        proxies: list[str] | None = None,
    ) -> None:
        self.service = service = Service(ledger)
        service.served.check_can_sign()  # fails now, rather than at the first write
        app: Any = Admission(self._routes(), limits, service.metrics)
        super().__init__(
            cast(ASGIApp, ProxyHeadersMiddleware(app, proxies)) if proxies else app,
            host,
            port,
            HttpToolsProtocol,
            _HEAD_SECONDS,
            lifespan="on",
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
        )

    def _routes(self) -> ASGIApp:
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
            lifespan=lambda _: self.service.running(lambda: self.uvicorn.should_exit),
        )
        app.state.service = self.service
        app.include_router(log.proving_routes(self.service.served), prefix="/v1")
        for module in (writes, reads, memory, log):
            app.include_router(module.router, prefix="/v1")
        return writes.with_shortcut(app, self.service)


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
