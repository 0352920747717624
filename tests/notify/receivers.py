"""A loopback endpoint that keeps what it is sent, and a way to have something to send."""

import base64
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import require

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes for tests only.").decode()


def escalate(ledger, event, witnesses=("a", "b")):
    with ledger.batch() as batch:
        batch.open(event, witnesses)
        for name in witnesses:
            batch.attest(event, {"diagnosis": f"confidential {name}"}, by=name)


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, once `gate` is open."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.status, self.location, self.retry_after = 200, None, None
        self.requests, self.arrivals = [], queue.Queue()
        self.gate = threading.Event()
        self.gate.set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def webhook(self, **more):
        return {"webhook": f"http://{self.address}/hook?token=hunter2", "secret": SECRET, **more}

    def apprise(self, query="", **more):
        require("apprise")
        return {"apprise": f"json://user:hunter2@{self.address}/hunter2{query}", **more}

    def messages(self):
        """As the reference library reads them, which raises unless the signature holds."""
        require("standardwebhooks")
        from standardwebhooks import Webhook

        return [Webhook(SECRET).verify(body, headers) for _, headers, body in self.requests]

    def events(self):
        return [message["data"]["event"] for message in self.messages()]

    def chats(self):
        return [json.loads(body) for _, _, body in self.requests]

    def close(self):
        self.gate.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, dict(self.headers), body))
        self.server.arrivals.put(body)
        self.server.gate.wait()
        self.send_response(self.server.status)
        if self.server.location:
            self.send_header("Location", self.server.location)
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *arguments):
        pass
