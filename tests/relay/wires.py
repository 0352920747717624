"""A proxy on pipes, with the test as both its client and its server."""

import asyncio
import json
import os
import select
import threading

from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.proxy import Proxy
from cowitness.gateway.upstreams import Connection
from tests.gateway.staging import OWED

DONE = {"content": [{"type": "text", "text": "Paid."}]}


class Side:
    """One peer's pipes. `ends` are the proxy's."""

    def __init__(self):
        (reads, says), (hears, writes) = os.pipe(), os.pipe()
        self.ends = os.fdopen(reads, "rb"), os.fdopen(writes, "wb")
        self.output, self.input = os.fdopen(says, "wb", 0), os.fdopen(hears, "rb", 0)

    def say(self, **message):
        self.output.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def line(self):
        assert select.select([self.input], [], [], 60)[0], "nothing came"
        return self.input.readline()

    def hear(self):
        return json.loads(self.line())


class PipeConnection(Connection):
    """Leads to a `Side`, and ends when that closes its output."""

    def __init__(self, side):
        super().__init__()
        (reads, self._writes), loop = side.ends, asyncio.get_running_loop()

        def read():
            for line in reads:
                loop.call_soon_threadsafe(self._received.put_nowait, line)
            loop.call_soon_threadsafe(self._end, "The server has ended.")

        threading.Thread(target=read, daemon=True).start()

    async def send(self, line):
        self._writes.write(line)
        self._writes.flush()

    async def close(self, grace=0):
        self._writes.close()
        return 0


class Wires:
    def __init__(self, rules, ledger):
        self.client, self.server, self.remarks = Side(), Side(), []
        self.gatekeeper = Gatekeeper(ledger, rules)

        async def run():
            server = PipeConnection(self.server)
            proxy = Proxy(self.gatekeeper, self.client.ends, server, self.remarks.append)
            await proxy.run(asyncio.Event())

        self._thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
        self._thread.start()

    def call(self, request=1, arguments=OWED, name="refund", **more):
        params = {"name": name, "arguments": arguments, **more}
        self.client.say(id=request, method="tools/call", params=params)

    def answer(self, **response):
        """The server answers the next request, and the client gets that very answer."""
        request = self.server.hear()["id"]
        self.server.say(id=request, **response)
        assert self.client.hear() == {"jsonrpc": "2.0", "id": request, **response}

    def refusal(self):
        result = self.client.hear()["result"]
        assert (result["isError"], result["resultType"]) == (True, "complete")
        return result["content"][0]["text"]

    def nothing_else_came(self):
        self.client.say(id="ping", method="ping")
        assert self.server.hear()["method"] == "ping"
        self.server.say(id="ping", result={})
        assert self.client.hear()["id"] == "ping"

    def end_server(self):
        self.server.output.close()
        self._thread.join(60)
        assert not self._thread.is_alive()
