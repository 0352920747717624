"""Measures the time that the proxy, the hook and the gateway add to a tool call.

    python -m benchmarks.gateway [--repeats 15] [--fastmcp PYTHON] [--hooks]

PYTHON is the interpreter of an environment that has FastMCP, whose proxy is then measured too.
It prints a Markdown table of medians. Each ratio is the median of the repeats' own ratios.
"""

import argparse
import asyncio
import json
import os
import resource
import shlex
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import sqlalchemy

from cowitness.common.settings import Surroundings
from cowitness.gateway.upstreams import ToolClient, Upstream
from cowitness.ledger import Ledger

RULES = """
default = "allow"

[tools.refund]
policy = "majority"
event = "refund/{order}"
open = true
witnesses = ["a", "b"]
when = ["owed > 0"]
"""
SERVER = """
import json, sys
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "result": {"content": []}}), flush=True)
"""
HOOK_RULES = """
default = "allow"
tools.refund = { policy = "majority", event = "refund/{order}", open = false, when = ["owed > 0"] }
tools.shell = [{ runs = "git push --force", allow = false }, { runs = "npm test", allow = true }]
"""
HOOK_DEPLOYMENT = """
url = "http://localhost:{port}"
agents.agent = {{}}
witnesses = {{ a = {{}}, b = {{}} }}

[servers.laptop]"""
COWITNESS = [sys.executable, "-c", "from cowitness.interfaces.cli import main; exit(main())"]
FLAGS = ["--as", "agent", "--rules", "rules.toml", "--ledger", "ledger"]
CALLS = 20
WAITING_CALLS = 1000

SHOP = """
import sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop", log_level="ERROR")
async def tool(order: int) -> str:
    return "ok"
for name in ("read", "refund", "close"):
    server.add_tool(tool, name=name)
server.run("streamable-http", port=int(sys.argv[1]))
"""
FASTMCP = """
import asyncio, sys
from fastmcp import Client
from fastmcp.server import create_proxy
async def main(port, url, session):
    async with Client(url) as client:
        proxy = create_proxy(client if session == "kept" else url)
        await proxy.run_http_async(port=int(port), show_banner=False, log_level="error")
asyncio.run(main(*sys.argv[1:]))
"""
QUERY = "SELECT 40 AS owed WHERE :order >= 0"
DEPLOYMENT = """
url = "http://localhost:{port}"
people.ann = {{}}
agents.agent = {{}}
witnesses.a = {{ database = "sqlite:///orders.db", sql = "{query}" }}
witnesses.b = {{ database = "sqlite:///orders.db", sql = "{query}" }}

[policies.refunds]
panel = ["a", "b"]
fields.owed = {{ type = "number" }}
actions.refund = {{ when = ["owed > 0"] }}

[policies.closings]
actions.close = {{ approvals = 1 }}

[servers.shop]
url = "{shop}"
default = "allow"
tools.refund = {{ policy = "refunds", event = "refund/{{order}}" }}
tools.close = {{ policy = "closings", approval_only = true }}
"""

orders = count()


def agreed(ledger):
    """A new order, on which the witnesses have already agreed."""
    order = next(orders)
    with ledger.batch() as batch:
        batch.open(f"refund/{order}", ["a", "b"])
        for witness in "ab":
            batch.attest(f"refund/{order}", {"owed": 40}, by=witness)
    return order


def round_trip(process, tool, order=0):
    params = {"name": tool, "arguments": {"order": order}}
    line = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    start = time.perf_counter()
    process.stdin.write(f"{line}\n".encode())
    process.stdin.flush()
    answer = process.stdout.readline()
    took = time.perf_counter() - start
    assert json.loads(answer)["result"] == {"content": []}, answer
    return took


def gate(ledger, order):
    start = time.perf_counter()
    terms = {"policy": "majority", "when": "owed > 0", "by": "agent"}
    with ledger.gate(f"refund/{order}", action="refund", **terms):
        pass
    return time.perf_counter() - start


def cpu_time(command, given=b""):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=given, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def hook(settings, name, tool, **arguments):
    """Runs the command that the host's settings give, without the host's shell."""
    command = shlex.split(settings["hooks"]["PostToolUse"][0]["hooks"][0]["command"])
    call = {
        "tool_name": tool,
        "tool_input": arguments,
        "tool_use_id": "call",
        "cwd": str(Path.cwd()),
    }
    return cpu_time(command, json.dumps({"hook_event_name": name, **call}).encode())


def compare(work, ours, reference, theirs, repeats):
    ours(), theirs()  # to warm up
    pairs = [(ours(), theirs()) for _ in range(repeats)]
    one, other = (f"{1000 * median(side):,.2f} ms" for side in zip(*pairs, strict=True))
    ratio = median(one / other for one, other in pairs)
    print(f"| {work} | {one} | {reference}, {other} | {ratio:.2f} |", flush=True)


def measure(ledger, repeats):
    server = [sys.executable, "-c", SERVER]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with (
        subprocess.Popen(server, **pipes) as direct,
        subprocess.Popen([*COWITNESS, "proxy", *FLAGS, "--", *server], **pipes) as proxy,
    ):
        compare(
            "Proxy, a call with no rule",
            lambda: median(round_trip(proxy, "read") for _ in range(CALLS)),
            "the server alone",
            lambda: median(round_trip(direct, "read") for _ in range(CALLS)),
            repeats,
        )
        compare(
            "Proxy, a gated call",
            lambda: round_trip(proxy, "refund", agreed(ledger)),
            "`gate` in process",
            lambda: gate(ledger, agreed(ledger)),
            repeats,
        )


def measure_hooks(repeats):
    """The CPU time of the hook's processes, against that of starting Python."""

    def printed(*words):
        return subprocess.check_output([*COWITNESS, *words], stderr=subprocess.DEVNULL)

    def row(work, ours):
        bare = partial(cpu_time, [sys.executable, "-c", "pass"])
        compare(work, ours, "starting Python", bare, repeats)

    def gated(settings, ledger):
        order = agreed(ledger)
        return sum(hook(settings, e, "refund", order=order) for e in ("PreToolUse", "PostToolUse"))

    port, config = free_port(), ["hook", "claude-code", "--print-config"]
    Path("hook.toml").write_text(HOOK_RULES)
    Path("cowitness.toml").write_text(HOOK_DEPLOYMENT.format(port=port) + HOOK_RULES)
    with serving(port, *COWITNESS, "up", "--ledger", "hooks"), Ledger("hooks") as ledger:
        (token := Path.home() / ".cowitness-hook/claude-code.json").parent.mkdir()
        token.write_bytes(printed("connect", "agent", "--json", "--ledger", "hooks"))
        local = ["--as", "agent", "--rules", "hook.toml", "--ledger", "hooks"]
        for kind, flags in ("Hook", []), ("Local hook", [*local, "--signer", "c=command:true"]):
            settings = json.loads(printed(*config, *flags))
            before = partial(hook, settings, "PreToolUse")
            row(f"{kind}, before a call with no rule", partial(before, "Read", file_path="a.py"))
            row(f"{kind}, before a plain line", partial(before, "Bash", command="ls && npm test"))
            row(
                f"{kind}, before a line that is parsed",
                partial(before, "Bash", command="ls $(pwd)"),
            )
            row(f"{kind}, before and after a gated call", partial(gated, settings, ledger))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(port, *command):
    with subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL) as process:
        try:
            while True:
                assert process.poll() is None, command
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield process
        finally:
            process.terminate()


class Agent:
    """An MCP client in one session. The same kind calls the server and each proxy before it."""

    def __init__(self, runner, url, **headers):
        upstream = Upstream.read({"url": url, "headers": headers}, "")
        self.runner, self.client = runner, ToolClient(upstream, Surroundings(Path(), {}))

    def call(self, tool, order=0):
        async def timed():
            start = time.perf_counter()
            answer = await self.client.call(tool, b'{"order": %d}' % order)
            took = time.perf_counter() - start
            assert json.loads(answer)["result"]["content"][0]["text"] == "ok", answer
            return took

        return self.runner.run(timed())

    def added_to(self, direct):
        return median(self.call("read") - direct.call("read") for _ in range(CALLS))

    def close(self):
        self.runner.run(self.client.close())


def same_steps(ledger, database, direct):
    """Opens an event, has two witnesses query and attest, and calls the tool through the gate."""
    order, start = next(orders), time.perf_counter()
    event, arguments = f"refund/{order}", {"order": order}
    ledger.open(event, policy="refunds", arguments=arguments, deadline=300, by="agent")
    for witness in "ab":
        with database.connect() as connection:
            row = connection.execute(sqlalchemy.text(QUERY), arguments).mappings().one()
        ledger.attest(event, dict(row), by=witness)
    with ledger.gate(event, action="refund", policy="refunds", arguments=arguments, by="agent"):
        direct.call("refund", order)
    return time.perf_counter() - start


async def share_of_a_core(process, url, headers, ledger, seconds):
    """The CPU that the gateway takes while calls wait for a person, and are sent progress."""

    def used():
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    async def listen():
        async for line in connection:
            assert b"notifications/progress" in line, line

    upstream = Upstream.read({"url": url, "headers": headers}, "")
    connection = await upstream.connect(Surroundings(Path(), {}))
    listening = asyncio.create_task(listen())
    for order in range(WAITING_CALLS):
        meta = {
            "progressToken": order,
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": "close", "arguments": {"order": order}, "_meta": meta}
        call = {"jsonrpc": "2.0", "id": order, "method": "tools/call", "params": params}
        await connection.send(json.dumps(call).encode())
    while await asyncio.to_thread(lambda: len(list(ledger.approvals()))) < WAITING_CALLS:
        await asyncio.sleep(5)
        assert not listening.done(), listening.exception()
    await asyncio.sleep(5)
    before = used()
    await asyncio.sleep(seconds)
    share = (used() - before) / seconds
    assert not listening.done(), listening.exception()
    listening.cancel()
    await connection.close(grace=0)
    return share


def measure_gateway(fastmcp, repeats):
    port, shop_port = free_port(), free_port()
    shop, url = f"http://127.0.0.1:{shop_port}/mcp", f"http://localhost:{port}/mcp/shop"
    Path("cowitness.toml").write_text(DEPLOYMENT.format(port=port, shop=shop, query=QUERY))
    with closing(sqlite3.connect("orders.db")) as created:
        created.execute("CREATE TABLE orders (id)")
    database = sqlalchemy.create_engine("sqlite:///orders.db")
    with ExitStack() as stack:
        enter = stack.enter_context
        runner = enter(asyncio.Runner())
        enter(serving(shop_port, sys.executable, "-c", SHOP, shop_port))
        gateway = enter(serving(port, *COWITNESS, "up"))
        connected = subprocess.check_output([*COWITNESS, "connect", "agent", "--json"])
        headers = {"Authorization": f"Bearer {json.loads(connected)['token']}"}
        direct = enter(closing(Agent(runner, shop)))
        agent = enter(closing(Agent(runner, url, **headers)))

        for session in ("new", "kept") if fastmcp else ():
            other = free_port()
            with (
                serving(other, fastmcp, "-c", FASTMCP, other, shop, session),
                closing(Agent(runner, f"http://127.0.0.1:{other}/mcp")) as theirs,
            ):
                compare(
                    "Gateway, added to a call with no rule",
                    lambda: agent.added_to(direct),
                    f"FastMCP's proxy with a {session} session",
                    lambda: theirs.added_to(direct),
                    repeats,
                )

        # A ledger of its own, where the gateway's witnesses cannot answer first.
        own = [*COWITNESS, "apply", "--ledger", "own"]
        subprocess.run(own, check=True, stdout=subprocess.DEVNULL)
        ledger = enter(Ledger("own"))
        compare(
            "Gateway, a gated call with two `sql` witnesses",
            lambda: median(agent.call("refund", next(orders)) for _ in range(5)),
            "the same steps in process",
            lambda: median(same_steps(ledger, database, direct) for _ in range(5)),
            repeats,
        )

        waiting = share_of_a_core(gateway, url, headers, enter(Ledger(".cowitness")), 4 * repeats)
        share = runner.run(waiting)
        print(f"| Gateway, {WAITING_CALLS:,} waiting calls | {share:.1%} of a core | | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--fastmcp", type=os.path.abspath, metavar="PYTHON")
    parser.add_argument("--hooks", action="store_true", help="measure only the hooks")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print("| Work | cowitness | Reference | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("COWITNESS_KEYS", None)
        os.environ["HOME"] = folder  # where a hook keeps its files
        measure_hooks(options.repeats)
        if options.hooks:
            return
        Path("rules.toml").write_text(RULES)
        with Ledger.init("ledger") as ledger:
            ledger.enroll("a", "b")
            ledger.enroll("agent", roles=["opener", "actor"])
            measure(ledger, options.repeats)
        measure_gateway(options.fastmcp, options.repeats)


if __name__ == "__main__":
    main()
