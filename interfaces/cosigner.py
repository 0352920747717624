"""Serves a cosigner over HTTP (c2sp.org/tlog-witness). It speaks no TLS: put a proxy in front."""

import logging
import re

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.interfaces.listening import OneRequestListener, Rejected, read_body
from cowitness.ledger.serving import MAX_BODY_BYTES, SIZE_CONTENT_TYPE, Cosigner, WrongOldSize

MAX_CONNECTIONS = 64
REQUEST_SECONDS = 15.0

_MONITORING_PATH = re.compile("/([0-9a-f]{64})/checkpoint")
_STATUS = {"unknown-log": 404, "unknown-key": 403, "bad-signature": 403, "split-view": 422}

_log = logging.getLogger("cowitness.cosigner")


class CosignerServer(OneRequestListener):
    def __init__(
        self,
        cosigner: Cosigner,
        host: str = "127.0.0.1",
        port: int = 0,
        request_seconds: float = REQUEST_SECONDS,
    ) -> None:
        if not host:  # a socket would take this to mean every interface
            raise InvalidInput("bad-host", "The host is empty.", "Give one, such as 127.0.0.1.")
        self.cosigner, self._seconds = cosigner, request_seconds
        routes = [
            Route("/{path:path}", self._latest),
            Route("/{path:path}", self._add, methods=["POST"]),
        ]
        app = Starlette(
            routes=routes, exception_handlers={Rejected: _refusal, CowitnessError: _refusal}
        )
        super().__init__(app, host, port, seconds=request_seconds, most_connections=MAX_CONNECTIONS)

    async def _add(self, request: Request) -> Response:
        body = await read_body(request, MAX_BODY_BYTES, self._seconds)
        if request.scope["path"] != "/add-checkpoint":
            return PlainTextResponse("Checkpoints go to /add-checkpoint.\n", 404)
        return PlainTextResponse(await run_in_threadpool(self.cosigner.add_checkpoint, body))

    def _latest(self, request: Request) -> Response:
        path = _MONITORING_PATH.fullmatch(request.scope["path"])
        if path and (note := self.cosigner.latest(path[1])):
            return PlainTextResponse(note)
        return PlainTextResponse("There is no cosigned checkpoint here.\n", 404)


def _refusal(request: Request, error: Exception) -> Response:
    match error:
        case Rejected():
            return PlainTextResponse(f"{error.error.message}\n", error.status)
        case WrongOldSize():
            return Response(f"{error.size}\n", 409, {"Content-Type": SIZE_CONTENT_TYPE})
        case CowitnessError() if not isinstance(error, Unavailable):
            if error.code == "split-view":
                _log.warning("Refused: %s", error)
            return PlainTextResponse(f"{error}\n", _STATUS.get(error.code, 400))
    _log.error("%s", error)  # it names local paths, so it is for the operator alone
    return PlainTextResponse("The cosigner's state or key is unavailable.\n", 503)
