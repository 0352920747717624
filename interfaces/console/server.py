"""Serves the console's page and its API: here on loopback, to the browser that followed its link.

`hosted.py` serves the same to everyone who has a passkey.
"""

import asyncio
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import PurePath
from typing import Any
from urllib.parse import parse_qsl

from pydantic import ConfigDict, ValidationError, validate_call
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
from cowitness.interfaces.listening import OneRequestListener, Rejected, read_body
from cowitness.signing.canonical import parse_json

MAX_BODY_BYTES = 4 * limits.CLAIM_BYTES
_MAX_STRANGERS_BODY_BYTES = 32 * 1024
_THREADS = 8

Call = Callable[..., Any]
Routes = Mapping[tuple[str, str], Call]
"""Calls by method and path. Each takes the query's parameters, or the body's members."""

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
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}
_STATUS = {InvalidInput: 400, NotFound: 404, Unavailable: 503}
_NOT_VERIFIED = 502
_NEW_LINK = "Press Enter in the console's terminal for a new link, or start the console again."

_log = logging.getLogger("cowitness.console")


class ConsoleApp(ABC):
    """The page and its API, as the ASGI application `app`. A subclass says who may use them.

    `origins` are those at which it is served. `doors` are the routes that take no session.
    """

    def __init__(self, origins: list[str], doors: Routes, *, is_hosted: bool) -> None:
        self._origins = {each.partition("://")[2]: each for each in origins}
        self._doors = doors
        self._threads = ThreadPoolExecutor(_THREADS, "console")  # pages never crowd out agents
        self.pages = {
            f"/{file.name}": (kind, file.read_bytes())
            for file in (files(__package__) / "static").iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        self.pages["/filters.js"] = (_TYPES[".js"], filters_script())
        mode = f"export const HOSTED = {json.dumps(is_hosted)};"
        self.pages["/mode.js"] = (_TYPES[".js"], mode.encode())
        self.pages["/"] = self.pages.pop("/index.html")
        self.app = request_response(self._respond)

    @abstractmethod
    def _routes_for(self, secret: str) -> Routes:
        """What the session with this secret may call. Raises `Rejected` if there is none."""

    @abstractmethod
    def _refusal(self, error: Exception) -> Response:
        """Tells the page as much of the error as its person may know."""

    def _admit_stranger(self, request: Request) -> None:  # noqa: B027 (by default, any is)
        """Raises `Rejected` unless this request may try a door."""

    def _run(self, request: Request, call: Call, arguments: dict[str, Any]) -> Response:
        try:
            result = call(**arguments)
        except ValidationError as error:
            fault = error.errors()[0]
            where = quoted(".".join(map(str, fault["loc"])))
            raise InvalidInput("bad-request", f"{where}: {fault['msg']}.") from None
        if isinstance(result, bytes):
            return Response(result, media_type="application/octet-stream")
        return _json(result)

    async def _respond(self, request: Request) -> Response:
        try:
            response = await self._answer(request)
        except Exception as error:  # noqa: BLE001 (the page is told)
            if isinstance(error, CowitnessError):
                error.hint = without_flags(error.hint)
            response = self._refusal(error)
            if isinstance(error, VerificationFailed) or getattr(error, "damaged", False):
                response.status_code = _NOT_VERIFIED
        response.headers.update(_HEADERS)
        return response

    async def _answer(self, request: Request) -> Response:
        method, path = route = request.method, request.scope["path"]
        # Another name that resolves to this address would be an origin of someone else's.
        if (own := self._origins.get(_header(request, "Host"))) is None:
            message = f"Use {next(iter(self._origins.values()))} instead."
            raise Rejected(421, Refused("wrong-host", message, "A proxy must pass on `Host`."))
        if method == "GET" and path in self.pages:
            media_type, page = self.pages[path]  # the same for all: it holds nothing of a ledger
            return Response(page, media_type=media_type)
        # A browser says where a request comes from. Any other client has only the secret.
        origin, site = _header(request, "Origin"), _header(request, "Sec-Fetch-Site")
        if origin not in ("", own) or site not in ("", "same-origin"):
            raise Rejected(403, Refused("cross-site", "Only the console's page may ask."))
        in_thread = asyncio.get_running_loop().run_in_executor
        if route in self._doors:
            self._admit_stranger(request)
            offered, most = self._doors, _MAX_STRANGERS_BODY_BYTES
        else:
            scheme, _, secret = _header(request, "Authorization").partition(" ")
            secret = secret if scheme == "Bearer" else ""
            offered = await in_thread(self._threads, self._routes_for, secret)
            most = MAX_BODY_BYTES
        if route not in offered:
            raise NotFound("unknown-route", f"There is nothing at {quoted(path)}.")
        query = dict(parse_qsl(request.scope["query_string"].decode()))
        given = await _body(request, most) if method == "POST" else query
        return await in_thread(self._threads, self._run, request, offered[route], given)


class ConsoleServer(OneRequestListener, ConsoleApp):
    """The local console, which reads and signs as one person."""

    def __init__(self, api: ConsoleApi, port: int = 0) -> None:
        self.access, self.routes = Access(), routes_of(api)
        OneRequestListener.__init__(self, lambda *asgi: self.app(*asgi), "127.0.0.1", port)
        origins = [self.url, f"http://localhost:{self.server_address[1]}"]
        ConsoleApp.__init__(self, origins, routes("POST", session=self._exchange), is_hosted=False)

    def new_link(self) -> str:
        """The token is in the fragment, which a browser sends to no server and no proxy."""
        return f"{self.url}/#token={self.access.new_token()}"

    def _exchange(self, token: object = None) -> dict[str, str]:
        if isinstance(token, str) and (secret := self.access.exchange(token)):
            return {"secret": secret}
        message = "This link was used already, or is not this console's."
        hint = f"{_NEW_LINK} If someone else may have used it, stop the console."
        raise Rejected(401, Refused("bad-token", message, hint))

    def _routes_for(self, secret: str) -> Routes:
        if not self.access.admits(secret):
            message = "This browser has not followed the console's link."
            raise Rejected(401, Refused("no-session", message, _NEW_LINK))
        return self.routes

    def _refusal(self, error: Exception) -> Response:
        if isinstance(error, Rejected):
            return _json({"error": error.error.to_json()}, error.status)
        if isinstance(error, CowitnessError):
            return _json({"error": error.to_json()}, _STATUS.get(type(error), 409))
        _log.error("The console could not answer a request.", exc_info=error)
        fault = Unavailable("console-error", "The console met an error.", "See its terminal.")
        return _json({"error": fault.to_json()}, 500)


def routes(method: str, **calls: Call) -> dict[tuple[str, str], Call]:
    """Each call under /api by its name. Its arguments are checked against its annotations."""
    checked = validate_call(config=ConfigDict(strict=True))
    return {(method, f"/api/{name}"): checked(call) for name, call in calls.items()}


def routes_of(api: ConsoleApi) -> dict[tuple[str, str], Call]:
    reads, posts = ({name: getattr(api, name) for name in names} for names in (_READS, _POSTS))
    return routes("GET", **reads) | routes("POST", **posts)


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
