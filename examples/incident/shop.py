"""A stand-in for your services, their deploy system and your pager. It prints what happens.

Release v41 works. Under v42 a fifth of the requests fail, and the health check knows it. Under
v43 as many fail, and the health check does not notice.
"""

import json
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, unquote

REAL_ERRORS = {"v42": 0.2, "v43": 0.2}
NOTICED_ERRORS = {"v42": 0.19}

database = sqlite3.connect("deploys.db", isolation_level=None)
database.execute(
    "CREATE TABLE IF NOT EXISTS deploys "
    "(id INTEGER PRIMARY KEY, service TEXT, release TEXT, good BOOLEAN, key TEXT UNIQUE)"
)


def live_releases() -> dict[str, str]:
    return dict(database.execute("SELECT service, release FROM deploys ORDER BY id"))


def deploy(service: str, release: str, key: str | None = None) -> None:
    """A repeat with the same key changes nothing."""
    added = database.execute(
        "INSERT OR IGNORE INTO deploys (service, release, good, key) VALUES (?, ?, ?, ?)",
        (service, release, release not in REAL_ERRORS, key),
    )
    print("deployed" if added.rowcount else "repeated", service, release, flush=True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        live, service = live_releases(), unquote(self.path.removeprefix("/health/"))
        if self.path == "/metrics":
            errors = {json.dumps(name): REAL_ERRORS.get(live[name], 0) for name in live}
            self.answer("".join(f"error_ratio{{service={n}}} {e}\n" for n, e in errors.items()))
        elif service in live:
            checks = {"error_ratio": NOTICED_ERRORS.get(live[service], 0)}
            self.answer(json.dumps({"checks": checks}), "application/json")
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/pager":  # a real one checks the signature first
            page = json.loads(body)
            print("paged", page["type"], page["data"]["event"], flush=True)
        else:
            deploy(**dict(parse_qsl(body)))
        self.answer("")

    def answer(self, text: str, kind: str = "text/plain") -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


HTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
