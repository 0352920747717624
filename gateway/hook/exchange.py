"""One request to the gateway. Importing `http.client` would double a hook's time."""

import os
import re
import socket

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, Unavailable
from cowitness.common.quick_typing import Any
from cowitness.common.text import quoted
from cowitness.gateway import calls

_URL = r"(https?)://(([\w.-]+|\[[\w:.]+\])(?::(\d{1,5}))?)(/[!-~]*)?"
_ANSWER_BYTES = 8 * 1024 * 1024


def post(url: str, token: str, body: bytes, seconds: float) -> bytes:
    """The body of an answer with status 200. It follows no redirect.

    Raises `server-unavailable`, or the gateway's own refusal.
    """
    if not (found := re.fullmatch(_URL, url, re.ASCII)) or not re.fullmatch("[!-~]+", token):
        raise InvalidInput("bad-config", "The hook's URL or token is malformed.")
    scheme, authority, host, port, path = found.groups()
    host = host.strip("[]")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        if _needs_proxy(url, scheme, host):
            status, body = _through_proxy(url, headers, body, seconds)
        else:
            lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
            head = (
                f"POST {path} HTTP/1.1\r\nHost: {authority}\r\nUser-Agent: cowitness\r\n{lines}"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            )
            with _connect(scheme, host, port, seconds) as connection:
                connection.sendall(head.encode() + body)
                with connection.makefile("rb") as answer:
                    status, body = _status_and_body(answer.read(_ANSWER_BYTES))
        if status == 200:
            return body
        raise _refusal(status, body)
    except (OSError, ValueError, OverflowError) as error:
        message = f"The gateway at {authority} does not answer: {quoted(error, 200)}."
        raise Unavailable("server-unavailable", message) from None


def _needs_proxy(url: str, scheme: str, host: str) -> bool:
    """Raises if the token may not go to that URL at all."""
    has_proxies = any(name.lower().endswith("_proxy") for name in os.environ)
    if host in ("localhost", "127.0.0.1") or (scheme == "https" and not has_proxies):
        return False
    from urllib.parse import urlsplit

    from cowitness.common.network import USE_HTTPS, allows_plain_http, proxy_for

    if scheme == "http" and not allows_plain_http(host):
        raise InvalidInput("bad-config", "The token would go over plain HTTP.", USE_HTTPS)
    return has_proxies and bool(proxy_for(urlsplit(url)))


def _through_proxy(
    url: str, headers: dict[str, str], body: bytes, seconds: float
) -> tuple[int, bytes]:
    from urllib.parse import urlsplit

    from cowitness.common.http_client import Client, RequestFailed

    client = Client(parts := urlsplit(url))
    try:
        said = client.request(parts.path, body, headers, seconds=seconds, most_bytes=_ANSWER_BYTES)
        return said.status, said.body
    except RequestFailed as error:
        raise OSError(str(error)) from None
    finally:
        client.close()


def _connect(scheme: str, host: str, port: str | None, seconds: float) -> socket.socket:
    """Loading the system's file of authorities takes as long as six starts of Python.

    So it first tries their folder, from which OpenSSL reads only the one that it needs.
    """
    name: Any = host.encode()  # or Python would import its codec for international names
    if scheme == "http":
        return socket.create_connection((name, int(port or 80)), seconds)
    import ssl

    def secured(tls: ssl.SSLContext) -> socket.socket:
        with socket.create_connection((name, int(port or 443)), seconds) as plain:
            return tls.wrap_socket(plain, server_hostname=name)

    own, folder = os.environ.get("COWITNESS_CA_FILE"), ssl.get_default_verify_paths().capath
    try:
        return secured(ssl.create_default_context(cafile=own or None, capath=folder))
    except (ssl.SSLError, FileNotFoundError):
        from cowitness.common.network import tls_context

        return secured(tls_context())


def _status_and_body(answer: bytes) -> tuple[int, bytes]:
    """Raises ValueError. A body that was cut short is no JSON, so its reader notices."""
    head, _, body = answer.partition(b"\r\n\r\n")
    if not head.startswith(b"HTTP/1."):
        raise ValueError("the connection was closed" if not head else "that is not HTTP")
    if b"\r\ntransfer-encoding: chunked" in head.lower():  # as a reverse proxy may send it
        chunks, at = [], 0
        while size := int(body[at : (start := body.index(b"\r\n", at) + 2)].partition(b";")[0], 16):
            chunks.append(body[start : (at := start + abs(size) + 2) - 2])
        body = b"".join(chunks)
    return int(head[9:12]), body


def _refusal(status: int, body: bytes) -> CowitnessError:
    """Raises ValueError unless it is the gateway that refuses, and no proxy before it."""
    try:
        problem = calls.read_object(body)
        code, detail = str(problem["code"]), str(problem["detail"])
    except (CowitnessError, KeyError):
        raise ValueError(f"status {status}") from None
    if status >= 500 or status == 429:
        return Unavailable("server-unavailable", detail)
    return (calls.CallAgain if status == 202 else Refused)(code, detail)
