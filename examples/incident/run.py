"""An incident from the first claim to the audit, with every party in a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

from on_call import rule_in_console, start_pager
from world import EVENT, POLICY

from cowitness.ledger import Ledger
from cowitness.signing import PublicKey

HERE = Path(__file__).resolve().parent
COWITNESS = ("-m", "cowitness.interfaces.cli")
AGENTS = {"network": "agent.py", "database": "agent.py", "app": "mcp_agent.py"}
APPROVERS = ("dba", "lead")
PEOPLE = ("on-call", *APPROVERS)


def main(stack: ExitStack, interactive: bool) -> None:
    def start(*words: object, **settings: str) -> subprocess.Popen[str]:
        environment = os.environ | {f"COWITNESS_{k.upper()}": v for k, v in settings.items()}
        command = [sys.executable, *map(str, words)]
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        stack.enter_context(process)
        stack.callback(process.terminate)
        return process

    # Each party makes a key in its own keyring. The server's keeps only the ledger's.
    making = {n: start(*COWITNESS, "key", "new", n, keys=f"keys/{n}") for n in (*AGENTS, *PEOPLE)}
    with Ledger.init("ledger", keys="keys/server") as new:
        trust = new.key()
    Path("keys/admin").mkdir(mode=0o700)
    Path("keys/server/admin").rename("keys/admin/admin")

    pager, secret, pages = start_pager()
    Path("notify.toml").write_text(f'[destinations.pager]\nwebhook="{pager}"\nsecret="{secret}"\n')
    options = ("--port", 0, "--notify", "notify.toml", "--json")
    server = start(*COWITNESS, "serve", *options, ledger="ledger", keys="keys/server")
    url = json.loads(line_of(server))["url"]
    print(f"1. The ledger is served at {url}")

    admin = stack.enter_context(Ledger(url, keys="keys/admin", trust=trust))
    keys = {name: PublicKey.parse(line_of(process)) for name, process in making.items()}
    for name in AGENTS:
        admin.enroll(name, key=keys[name])
    for name in PEOPLE:
        teams = ["data"] if name in APPROVERS else []
        admin.enroll(name, key=keys[name], roles=["resolver"], human=True, teams=teams)
    admin.add_policy(HERE / "policy.toml")
    asked = {"question": "Did the failover complete?", "labels": {"cluster": "db"}}
    admin.open(EVENT, policy=POLICY, **asked)

    print("2. Three agents measure the failover, and each asks to roll it back:")
    remote = {"ledger": url, "trust": trust}
    agents = {n: start(HERE / file, n, keys=f"keys/{n}", **remote) for n, file in AGENTS.items()}
    console = start(*COWITNESS, "console", "--as=on-call", "--json", keys="keys/on-call", **remote)
    while (status := admin.status(EVENT)).silent:
        if any(agent.poll() is not None for agent in agents.values()):
            sys.exit("An agent failed.")
        time.sleep(0.2)
    for witness in status.witnesses:
        print(f"   {witness.name}: {witness.claim}")
    print(f"   Their error rates are near enough. They differ on: {status.undecided}")

    page = pages.get(timeout=60)["data"]
    print(f"3. A signed webhook pages the person on call: {page['event']}, {page['directive']}")

    Path("halted.checkpoint").write_text(admin.checkpoint(), "utf-8")  # pins the disagreement
    link = json.loads(line_of(console))["url"]
    if interactive:
        print(f"4. You are on call. Open this link and rule: {link}")
    else:
        rule_in_console(link, EVENT, accept="database", reason="db2 is still read-only.")
        print("4. In the console, they accept the claim of the one agent that checked for writes.")

    while not (requests := list(admin.approvals())) and any(
        a.poll() is None for a in agents.values()
    ):
        time.sleep(0.2)
    for request in requests[:1]:  # each agent has a request of its own, and one is enough
        print(f"5. {request.when} hold, so the data team is asked.")
        print(f"   {' and '.join(APPROVERS)} approve {request.by}'s request: {request.arguments}")
        for name in APPROVERS:
            with Ledger(url, keys=f"keys/{name}", by=name, trust=trust) as theirs:
                theirs.approve(EVENT, request.action, request=request.request, reason="Go ahead.")

    ends = {name: line_of(agent) for name, agent in agents.items()}
    print(f"6. The gate lets at most one agent act on {admin.status(EVENT).claim}:")
    for name, end in ends.items():
        print(f"   {name} {end}")

    admin.export("export")
    Path("ledger.vkey").write_text(trust)
    for process in (console, server):
        process.terminate()
        process.wait()
    print("7. With the server stopped, an auditor checks the export against the ledger's key:")
    audit = [sys.executable, *COWITNESS, "verify", "export", "--trust", "ledger.vkey"]
    subprocess.run([*audit, "--since", "halted.checkpoint"], check=True)


def line_of(process: subprocess.Popen[str]) -> str:
    return process.stdout.readline().strip() or sys.exit(f"This failed: {process.args}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interactive", action="store_true", help="rule in the console yourself")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if given.keep:
            given.keep.mkdir()
        stack.enter_context(chdir(given.keep or stack.enter_context(tempfile.TemporaryDirectory())))
        main(stack, given.interactive)
