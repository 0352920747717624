import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3
from anyio.from_thread import start_blocking_portal
from uvicorn.protocols.http.h11_impl import H11Protocol

from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.gateway.app import Gateway
from cowitness.interfaces.listening import Listener
from cowitness.ledger import Ledger
from tests.support import eventually

FILE = f"""
[people]
ann = {{}}

[agents]
support = {{}}
other = {{}}

[witnesses]
a = {{}}
b = {{}}

[policies.refunds]
panel = ["a", "b"]
fields.owed = {{ type = "number" }}
actions.refund = {{ arguments = {{ amount = "owed" }} }}

[policies.people]
actions.push = {{ approvals = 1 }}

[servers.shop]
command = {json.dumps([sys.executable, "-S", str(Path(__file__).with_name("shop.py"))])}
agents = ["support"]
default = "allow"
tools.secret = {{ allow = false }}
tools.refund = {{ policy = "refunds", event = "refund/{{order}}" }}
tools.push = {{ policy = "people", approval_only = true }}
"""


class Site:
    """A gateway on loopback, before the shop. The test answers for the witnesses."""

    def __init__(self, cli, ledger, portal, threads):
        self.cli, self.ledger, self._portal, self._threads = cli, ledger, portal, threads
        self.gateway = Gateway(ledger)
        self.listener = Listener(
            self.gateway.app, "127.0.0.1", 0, H11Protocol, 30, lifespan="off", interface="asgi3"
        )
        self.token = cli("connect support --json").json["token"]
        self.reload()

    def reload(self, *changes):
        """Takes up the usual file, with each pair of texts replaced."""
        text = FILE
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        Path("cowitness.toml").write_text(text)
        self._portal.call(self.gateway.configure, Deployment.read(Path("cowitness.toml")))

    def close(self):
        self._portal.call(self.gateway.close)

    def call(self, tool, arguments=b"{}", token=None, server="shop", method="POST", **headers):
        body = arguments if isinstance(arguments, bytes) else json.dumps(arguments)
        headers = {"authorization": f"Bearer {token or self.token}"} | headers
        url = f"{self.listener.url}/calls/{server}/{tool}"
        with urllib3.PoolManager(retries=False, timeout=60) as pool:
            return pool.request(method, url, body=body, headers=headers)

    def start(self, *arguments, **more):
        return self._threads.submit(self.call, *arguments, **more)

    def waiting(self, order="7", **more):
        """Starts a refund, and returns once it has opened its event."""
        call = self.start("refund", {"order": order, "amount": 40}, prefer="wait=60", **more)
        self.opened(order)
        return call

    def opened(self, order):
        eventually(lambda: f"refund/{order}" in [each.event for each in self.ledger.events()])

    def agree(self, order="7"):
        for witness in "ab":
            self.ledger.attest(f"refund/{order}", {"owed": 40}, by=witness)

    def states(self):
        return [each.state for each in self.ledger.actions()]

    def ran(self):
        log = Path("calls.log")
        return log.read_text().splitlines() if log.exists() else []


@pytest.fixture
def applied(cli):
    Path("cowitness.toml").write_text(FILE)
    cli("apply")


@pytest.fixture
def site(applied, cli):
    with Ledger() as ledger, ThreadPoolExecutor(8) as threads, start_blocking_portal() as portal:
        site = Site(cli, ledger, portal, threads)
        server = site.listener.uvicorn
        serving = portal.start_task_soon(server.serve, [site.listener._socket])
        yield site
        Path("hold").unlink(missing_ok=True)
        site.close()
        server.should_exit = True
        serving.result()
