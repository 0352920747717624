import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cowitness.common.settings import Surroundings
from cowitness.common.toml import read_toml
from cowitness.consensus import ConsensusPolicy
from cowitness.gateway.sources import Lookup, Source
from cowitness.ledger.judging import NoAnswer, Question, rehearse


class Asked:
    """A source, asked as the ledger would under a policy with that form."""

    def __init__(self, source, answerer, policy):
        self.source, self.answerer, self.policy = source, answerer, policy

    def answer(self, labels=None, **arguments):
        question = Question("refund/17", [], labels=labels or {}, arguments=arguments)
        return rehearse(self.answerer, question, self.policy, "a", 60)

    def claim(self, **arguments):
        return self.answer(**arguments).claim

    def failure(self, **arguments):
        with pytest.raises(NoAnswer) as failed:
            self.answer(**arguments)
        assert not failed.value.is_deliberate
        return str(failed.value)


@pytest.fixture
def source(tmp_path):
    """`source(toml, owed="number")`. Each keyword is a field of a closed form."""
    made = []

    def source(toml, upstreams=None, settings=None, **fields):
        read = Source.read(read_toml(toml), "witnesses.a")
        around = Surroundings(tmp_path, {"PATH": os.environ["PATH"]})
        made.append(answerer := read.answerer("witness", around, upstreams or {}))
        form = {name: {"type": f} if isinstance(f, str) else f for name, f in fields.items()}
        return Asked(read, answerer, ConsensusPolicy(fields=form, **settings or {}))

    yield source
    for answerer in made:
        if isinstance(answerer, Lookup):
            answerer.close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        reply = self.server.reply
        status, body = reply(self) if callable(reply) else reply
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    """A server on loopback that keeps its `requests`, and gives `reply`: a status and a body."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.reply = [], (200, {"owed": 40})
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
