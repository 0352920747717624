"""What MCP's Streamable HTTP asks of a request, before any of it is relayed."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import quoted
from cowitness.gateway import messages
from cowitness.gateway.messages import HEADER_MISMATCH, UNSUPPORTED_VERSION, Message, part
from cowitness.gateway.upstreams import protocol
from cowitness.gateway.upstreams.protocol import SESSION_HEADER, VERSION_HEADER
from cowitness.interfaces import listening

BODY_BYTES = 4 * 2**20

STATUSES = {
    messages.METHOD_NOT_FOUND: 404,
    HEADER_MISMATCH: 400,
    messages.LACKS_CAPABILITY: 400,
    UNSUPPORTED_VERSION: 400,
}
"""For a server's errors, under the protocol without sessions."""

_SESSION_METHODS = (
    "initialize",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
)
_ANSWERS = {
    "POST": ["application/json", "text/event-stream"],
    "GET": ["text/event-stream"],
    "DELETE": [],
}
_BREAKS_TO_TABS = bytes.maketrans(b"\r\n", b"\t\t")  # which mean the same, in a string or outside


class Rejection(Exception):
    """A request that is refused with an HTTP status and a JSON-RPC error."""

    def __init__(
        self, status: int, text: str, code: int = messages.INVALID_REQUEST, **more: object
    ) -> None:
        self.status, self.error = status, {"code": code, "message": text, **more}

    def response(self, request: Message) -> Response:
        known = {"id": messages.id_of(request)} if "method" in request and "id" in request else {}
        allowed = {"Allow": ", ".join(_ANSWERS)} if self.status == 405 else {}
        body = messages.encoded(**known, error=self.error)
        return Response(body, self.status, listening.HEADERS | allowed, "application/json")


def check_site(headers: Headers, url: str) -> None:
    """Refuses a page of another site, and a host name that an attacker may have pointed here."""
    host, origin, own = headers.get("host", ""), headers.get("origin"), urlsplit(url.lower())
    if not _is_safe_host(host, own.hostname):
        raise Refused("other-site", f"The Host {quoted(host)} is not that of the gateway's `url`.")
    own_origins = f"{own.scheme}://{own.netloc}", f"{own.scheme}://{host.lower()}"
    if origin is not None and origin.lower() not in own_origins:
        raise Refused("other-site", f"The Origin {quoted(origin)} is not the gateway's own.")


def check_method(method: str, headers: Headers) -> None:
    """Also checks the headers that every request of that method has."""
    if method not in _ANSWERS or (method != "POST" and SESSION_HEADER not in headers):
        raise Rejection(405, "Use POST, or GET and DELETE with a session.")
    names = [name for name in headers if name.startswith("mcp-")]
    if len(set(names)) < len(names):
        raise Rejection(400, "An MCP header appears twice.", HEADER_MISMATCH)
    accepted = {_media_type(each) for each in ",".join(headers.getlist("accept")).split(",")}
    for kind in _ANSWERS[method]:
        if accepted.isdisjoint(("", "*/*", f"{kind.partition('/')[0]}/*", kind)):
            raise Rejection(406, f"Accept {' and '.join(_ANSWERS[method])}.")
    if method != "POST":
        _check_version(headers, protocol.HANDSHAKE_VERSIONS)
    elif _media_type(headers.get("content-type", "")) != "application/json":
        raise Rejection(415, "The Content-Type must be application/json.")


async def read_message(request: Request) -> tuple[bytes, Message]:
    """The body as one line, and what it says."""
    try:
        body = await listening.receive_body(request, BODY_BYTES)
        line = body.strip().translate(_BREAKS_TO_TABS) + b"\n"
        return line, messages.from_client(line)
    except listening.Rejected as rejected:
        raise Rejection(rejected.status, rejected.error.message) from None
    except InvalidInput as error:
        code = messages.PARSE_ERROR if error.code == "bad-json" else messages.INVALID_REQUEST
        raise Rejection(400, error.message, code) from None


def check_headers(headers: Headers, message: Message) -> bool:
    """Refuses headers that disagree with the body. Returns whether it is sent without a session."""
    version, expected = headers.get(VERSION_HEADER), protocol.mirrored(message)
    if VERSION_HEADER not in expected and version != protocol.STATELESS_VERSION:
        _check_version(headers, protocol.HANDSHAKE_VERSIONS)
        for name in ("mcp-method", "mcp-name"):  # optional here, but a balancer may trust them
            if name in headers:
                _require(headers, name, expected.get(name))
        return False
    if "method" not in message:
        raise Rejection(400, "Without a session, a client sends no responses.")
    if "id" in message:
        meta = messages.per_request_meta(message)
        if VERSION_HEADER not in expected or messages.CLIENT_CAPABILITIES not in meta:
            text = f"_meta needs {messages.VERSION} and {messages.CLIENT_CAPABILITIES}."
            raise Rejection(400, text, messages.INVALID_PARAMS)
        for name, value in expected.items():
            _require(headers, name, value)
    _check_version(headers, (protocol.STATELESS_VERSION,))
    if message["method"] in _SESSION_METHODS:  # they would change a connection that others share
        raise Rejection(404, "That method needs a session.", messages.METHOD_NOT_FOUND)
    return True


def check_arguments(headers: Headers, call: Message, input_schema: Message) -> None:
    """Refuses a call whose Mcp-Param headers differ from the arguments that they repeat."""
    arguments = part(part(call, "params"), "arguments")
    for name, value in protocol.argument_headers(input_schema, arguments):
        _require(headers, name, value)


def _require(headers: Headers, name: str, value: str | None) -> None:
    is_equal = name in headers and protocol.from_header(headers[name]) == value
    if not (name not in headers if value is None else is_equal):
        raise Rejection(400, f"{name} is missing, or differs from the body.", HEADER_MISMATCH)


def _check_version(headers: Headers, fitting: tuple[str, ...]) -> None:
    if (version := headers.get(VERSION_HEADER)) is not None and version not in fitting:
        data = {"supported": fitting, "requested": version}
        raise Rejection(400, "That version is not supported.", UNSUPPORTED_VERSION, data=data)


def _is_safe_host(host: str, own: str | None) -> bool:
    """No one can rebind an address, or `localhost`."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name in (own, "localhost") or bool(ipaddress.ip_address(name))
    return False


def _media_type(value: str) -> str:
    return value.partition(";")[0].strip().lower()
