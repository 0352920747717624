"""Stand-ins for the person on call: their pager, and their clicks in the console."""

import json
import queue
import secrets
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from standardwebhooks import Webhook


def start_pager() -> tuple[str, str, "queue.Queue[Any]"]:
    """A webhook receiver: its URL, its secret, and the messages whose signature holds."""
    secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"
    pages: queue.Queue[Any] = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            pages.put(Webhook(secret).verify(body, dict(self.headers)))
            self.send_response_only(204)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/", secret, pages


def rule_in_console(link: str, event: str, accept: str, reason: str) -> None:
    """The requests that the console's page makes: follow the link, read the event, rule."""
    console, token = link.split("/#token=")
    headers = {"Content-Type": "application/json"}

    def ask(path: str, **body: str) -> Any:
        data = json.dumps(body).encode() if body else None
        request = Request(f"{console}/api/{path}", data, headers)  # noqa: S310 (our own console)
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return json.load(answer)

    headers["Authorization"] = f"Bearer {ask('session', token=token)['secret']}"
    seen = ask(f"event?event={event}")["status"]["seen"]
    ask("resolve", event=event, seen=seen, accept=accept, reason=reason)
