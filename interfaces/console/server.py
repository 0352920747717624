"""Serves the console's page and its API on loopback, to the one browser that followed its link."""

import json
import logging
from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ConfigDict, ValidationError, validate_call
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import request_response

from cowitness.common.errors import (
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.common.text import quoted
from cowitness.consensus.format import limits
from cowitness.interfaces.console.access import Access
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.interfaces.console.calls.base import filters_script, without_flags
from cowitness.interfaces.listening import HEADERS, OneRequestListener, Rejected, read_body
from cowitness.signing.canonical import parse_json

MAX_BODY_BYTES = 4 * limits.CLAIM_BYTES
_MAX_TOKEN_BODY_BYTES = 1024

# The page can make these calls of `ConsoleApi`, and no others.
_READS = (
    *("head", "overview", "events", "event", "evidence", "witnesses", "actions", "activity"),
    *("requests", "request", "conflicts", "room", "recall", "memory_evidence"),
)
_POSTS = (
    *("preview", "preview_reopening", "resolve", "reopen"),
    *("approve", "deny", "close", "release", "review", "audit"),
    *("keep", "dismiss", "deprecate"),
)
_JSON = "application/json"
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    **HEADERS,
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}
_STATUS = {InvalidInput: 400, NotFound: 404, Unavailable: 503, VerificationFailed: 502}
_NEW_LINK = "Press Enter in the console's terminal for a new link, or start the console again."

_log = logging.getLogger("cowitness.console")


class ConsoleServer(OneRequestListener):
    def __init__(self, api: ConsoleApi, port: int = 0) -> None:
        self.access = Access()
        self.pages = {
            f"/{file.name}": (kind, file.read_bytes())
            for file in (files(__package__) / "static").iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        self.pages["/filters.js"] = (_TYPES[".js"], filters_script())
        self.pages["/"] = self.pages.pop("/index.html")
        checked = validate_call(config=ConfigDict(strict=True))
        self.routes = {
            (method, f"/api/{name}"): checked(getattr(api, name))
            for method, names in (("GET", _READS), ("POST", _POSTS))
            for name in names
        }
        super().__init__(request_response(self._respond), "127.0.0.1", port, headers=_HEADERS)
        port = self.server_address[1]
        self.hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    def new_link(self) -> str:
        """The token is in the fragment, which a browser sends to no server and no proxy."""
        return f"{self.url}/#token={self.access.new_token()}"

    async def _respond(self, request: Request) -> Response:
        try:
            return await self._answer(request)
        except Rejected as rejected:
            status, fault = rejected.status, rejected.error
        except CowitnessError as error:
            kind = VerificationFailed if getattr(error, "damaged", False) else type(error)
            status, fault = _STATUS.get(kind, 409), error
        except Exception:  # noqa: BLE001 (it is logged, and the page is told)
            _log.exception("The console could not answer a request.")
            status = 500
            fault = Unavailable("console-error", "The console met an error.", "See its terminal.")
        return _json({"error": fault.to_json() | {"hint": without_flags(fault.hint)}}, status)

    async def _answer(self, request: Request) -> Response:
        method, path = request.method, request.scope["path"]
        # Another name that resolves to this address would be an origin of someone else's.
        if (host := _header(request, "Host")) not in self.hosts:
            raise Rejected(421, Refused("wrong-host", f"Use {self.url} instead."))
        if method == "GET" and path in self.pages:
            media_type, page = self.pages[path]  # the same for all: it holds nothing of a ledger
            return Response(page, media_type=media_type)
        # A browser says where a request comes from. Any other client has only the secret.
        origin, site = _header(request, "Origin"), _header(request, "Sec-Fetch-Site")
        if origin not in ("", f"http://{host}") or site not in ("", "same-origin"):
            raise Rejected(403, Refused("cross-site", "Only the console's page may ask."))
        if (method, path) == ("POST", "/api/session"):
            return self._exchange((await _body(request, _MAX_TOKEN_BODY_BYTES)).get("token"))
        scheme, _, secret = _header(request, "Authorization").partition(" ")
        if scheme != "Bearer" or not self.access.admits(secret):
            message = "This browser has not followed the console's link."
            raise Rejected(401, Refused("no-session", message, _NEW_LINK))
        if (call := self.routes.get((method, path))) is None:
            raise NotFound("unknown-route", f"There is nothing at {quoted(path)}.")
        query = dict(parse_qsl(request.scope["query_string"].decode()))
        given = await _body(request, MAX_BODY_BYTES) if method == "POST" else query
        return await run_in_threadpool(_call, call, given)

    def _exchange(self, token: object) -> Response:
        if isinstance(token, str) and (secret := self.access.exchange(token)):
            return _json({"secret": secret})
        message = "This link was used already, or is not this console's."
        hint = f"{_NEW_LINK} If someone else may have used it, stop the console."
        raise Rejected(401, Refused("bad-token", message, hint))


def _call(call: Callable[..., Any], arguments: dict[str, Any]) -> Response:
    try:
        result = call(**arguments)
    except ValidationError as error:
        fault = error.errors()[0]
        where = quoted(".".join(map(str, fault["loc"])))
        raise InvalidInput("bad-request", f"{where}: {fault['msg']}.") from None
    if isinstance(result, bytes):
        return Response(result, media_type="application/octet-stream")
    return _json(result)


def _header(request: Request, name: str) -> str:
    """A header that is sent twice matches nothing."""
    return ",".join(request.headers.getlist(name))


async def _body(request: Request, most: int) -> dict[str, Any]:
    if _header(request, "Content-Type").partition(";")[0] != _JSON:
        raise Rejected(415, InvalidInput("bad-request", f"Send {_JSON}."))
    body = parse_json(await read_body(request, most))
    if not isinstance(body, dict):
        raise InvalidInput("bad-request", "The body is a JSON object.")
    return body


def _json(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type=_JSON)
