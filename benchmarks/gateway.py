"""Measures the time that `cowitness proxy` and `cowitness hook` add to a tool call.

    python -m benchmarks.gateway [--repeats 15]

It prints a Markdown table of medians. Each ratio is the median of the repeats' own ratios.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path
from statistics import median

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
READ_RULES = "import tomllib; tomllib.load(open('rules.toml', 'rb'))"
GATE = """
import sys
from cowitness.ledger import Ledger
ledger = Ledger("ledger", by="agent")
ledger.authorise(sys.argv[1], action="refund", policy="majority", when="owed > 0")
"""
COWITNESS = [sys.executable, "-c", "from cowitness.interfaces.cli import main; exit(main())"]
FLAGS = ["--as", "agent", "--rules", "rules.toml", "--ledger", "ledger"]
CALLS = 20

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


def hook(name, tool, order=0):
    call = {"tool_name": tool, "tool_input": {"order": order}, "tool_use_id": f"call-{order}"}
    message = json.dumps({"hook_event_name": name, **call}).encode()
    return cpu_time([*COWITNESS, "hook", "claude-code", *FLAGS], message)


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
    compare(
        "Hook, a call with no rule",
        lambda: hook("PreToolUse", "read"),
        "starting Python and reading the rules",
        lambda: cpu_time([sys.executable, "-c", READ_RULES]),
        repeats,
    )

    def both_hooks():
        order = agreed(ledger)
        return hook("PreToolUse", "refund", order) + hook("PostToolUse", "refund", order)

    compare(
        "Hook, before and after a gated call",
        both_hooks,
        "a script that authorises",
        lambda: cpu_time([sys.executable, "-c", GATE, f"refund/{agreed(ledger)}"]),
        max(repeats // 5, 1),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=15)
    repeats = parser.parse_args().repeats
    print("| Work | cowitness | Reference | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("COWITNESS_KEYS", None)
        Path("rules.toml").write_text(RULES)
        with Ledger.init("ledger") as ledger:
            ledger.enroll("a", "b")
            ledger.enroll("agent", roles=["opener", "actor"])
            measure(ledger, repeats)


if __name__ == "__main__":
    main()
