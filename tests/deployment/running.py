"""`cowitness up` in a process of its own, before a shop whose refunds go into a file."""

import http.client
import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

from cowitness.ledger import Ledger
from cowitness.ledger.serving import BearerTokens
from tests.http.calling import Answer
from tests.support import COWITNESS, eventually

MONITOR, ALERTS = "a-token-for-monitoring", "a-secret-for-alerts"
FILE = f"""
[people]
ann = {{}}

[agents]
support = {{}}

[witnesses.orders]
database = "sqlite:///orders.db"
sql = "SELECT owed FROM orders WHERE id = :order"

[witnesses.payments]
database = "sqlite:///payments.db"
sql = "SELECT owed FROM orders WHERE id = :order"

[policies.refunds]
panel = ["orders", "payments"]
rule = "unanimous"
fields.owed = {{ type = "number" }}
actions.refund = {{ when = ["arguments.amount <= owed"] }}
actions.waive = {{ approvals = 1, any_claim = true }}
actions.flag = {{ when = ["owed > 500"] }}

[servers.shop]
default = "deny"
commands.refund = ["./act", "refund", "{{order}}", "{{amount}}"]
commands.waive = ["./act", "waive", "{{order}}"]
tools.refund = {{ policy = "refunds", event = "refund/{{order}}" }}
tools.waive = {{ policy = "refunds", event = "waive/{{order}}" }}

[alerts.monitor]
secret = "{ALERTS}"
policy = "refunds"

[actors.clerk]
policy = "refunds"
action = "flag"
prefix = "Overdue/"
command = ["./act", "flag"]
"""
ACT = """#!/bin/sh
echo "$@" >> acts
while [ -e hold ]; do sleep 0.02; done
"""


def make_shop(folder, text=FILE):
    """Order N is owed N. The two databases differ only on order 13."""
    for name, thirteenth in ("orders", 13), ("payments", 31):
        with closing(sqlite3.connect(folder / f"{name}.db")) as database, database:
            database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, owed)")
            rows = [(n, thirteenth if n == 13 else n) for n in range(1, 2000)]
            database.executemany("INSERT INTO orders VALUES (?, ?)", rows)
    (folder / "act").write_text(ACT)
    (folder / "act").chmod(0o755)
    (folder / "acts").touch()
    (folder / "cowitness.toml").write_text(text)


def acts(folder):
    return (folder / "acts").read_text().splitlines()


class Up:
    """Several start side by side, since only `started` waits for one."""

    def __init__(self, folder, *options, **variables):
        self.folder, self._started = folder, None
        command = [*COWITNESS, "up", folder / "cowitness.toml", "--json", "--listen", "127.0.0.1:0"]
        variables = os.environ | {"COWITNESS_MONITOR_TOKEN": MONITOR} | variables
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self._log = Path(log.name)
            self.process = subprocess.Popen(
                [*command, *options], stdout=subprocess.PIPE, stderr=log, env=variables
            )

    @property
    def started(self):
        if not self._started:
            line = self.process.stdout.readline()
            assert b'"parts"' in line, (line, self.log)
            self._started = json.loads(line)
        return self._started

    @property
    def log(self):
        return self._log.read_text()

    def logs(self, text, times=1):
        with suppress(AssertionError):  # the next says more
            eventually(lambda: self.log.count(text) >= times or self.process.poll() is not None)
        assert self.log.count(text) >= times, self.log

    def ledger(self, location=None):
        return Ledger(location or self.folder / ".cowitness", keys=self.folder / ".cowitness-keys")

    def token(self, location=None):
        assert self.started
        with self.ledger(location) as ledger:
            return BearerTokens(ledger).issue("support", 3600)[0]

    def send(self, path, token=None, body=None, **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        address = urlsplit(self.started["url"]).netloc
        with closing(http.client.HTTPConnection(address, timeout=120)) as connection:
            data = None if body is None else json.dumps(body)
            headers["Content-Type"] = "application/json"
            connection.request("GET" if body is None else "POST", path, data, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def call(self, token, tool, **arguments):
        return self.send(f"/calls/shop/{tool}", token, arguments, Prefer="wait=100")

    def alert(self, order, secret=ALERTS):
        alert = {
            "status": "firing",
            "labels": {"alertname": "Overdue", "order": str(order)},
            "startsAt": "2026-04-20T12:00:00Z",
            "fingerprint": f"{order:016x}",
        }
        return self.send("/alerts/monitor", secret, {"version": "4", "alerts": [alert]})

    def troubles(self):
        parts = self.send("/v1/health", MONITOR).json["parts"]
        return {place: state for place, state in parts.items() if state != "ok"}

    def stop(self):
        self.process.terminate()
        assert (self.process.wait(120), "Traceback" in self.log) == (0, False), self.log

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        (self.folder / "hold").unlink(missing_ok=True)
        with self.process:
            self.process.kill()
