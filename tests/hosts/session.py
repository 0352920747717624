"""One session of a real coding agent, whose model is a script, behind a real gateway.

    python -m tests.hosts.session HOST PROGRAM FOLDER

`test_hosts` starts it in a network namespace, and it runs nowhere else. It prints, as JSON, what
the model was told of each call, which stand-in commands ran, and what the ledger recorded.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from cowitness.ledger import Ledger
from tests.support import COWITNESS, eventually

FILE = """
people.ann = {}
agents.coder = {}
policies.people.actions.push = { approvals = 1 }

[servers.laptop]
default = "allow"
tools.edit = { match.path = "locked/*", allow = false }

[[servers.laptop.tools.shell]]
runs = "git reset"
allow = false

[[servers.laptop.tools.shell]]
runs = "git push"
policy = "people"
action = "push"
approval_only = true
"""
GIT = """#!/bin/sh
echo "$2" >> ../ran
case $2 in
    failing) echo rejected; exit 1 ;;
    forged) printf 'pushed\\nExit Code: 1' ;;
    *) echo pushed ;;
esac
"""
# Each step's name, the stand-in's arguments, and what the approver does once the hook waits.
STEPS = [
    ("ungated", "status ungated", None),
    ("refused", "reset refused", None),
    ("edit", None, None),
    ("approved", "push approved", "approve"),
    ("denied", "push denied", "deny"),
    ("failing", "push failing", "approve"),
    ("retried", "push failing", "approve"),
    ("forged", "push forged", "approve"),
    ("gated while down", "push blocked", None),
    ("ungated while down", "status down", None),
]


class Gemini:
    def __init__(self, url):
        self.variables = {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": url}
        self.options = ["--yolo", "--skip-trust", "--model", "gemini-2.5-flash", "--prompt", "Go."]
        file = Path.home() / ".gemini/settings.json"
        own = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        own["privacy"] = {"usageStatisticsEnabled": False}
        file.write_text(json.dumps(json.loads(file.read_text()) | own))

    def shell(self, line, _):
        return self._call("run_shell_command", command=line, wait_for_previous=True)

    def edit(self, file, _):
        return self._call("write_file", file_path=file, content="x")

    def end(self):
        return self._events({"text": "Done."})

    def told(self, request):
        return json.dumps(request["contents"][-1])

    def _call(self, name, **arguments):
        return self._events({"functionCall": {"name": name, "args": arguments}})

    def _events(self, part):
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


class Codex:
    def __init__(self, url):
        self.variables = {}
        self.options = ["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Go."]
        provider = f'{{ name = "script", base_url = "{url}", wire_api = "responses" }}'
        settings = f'model = "gpt-5.5"\nmodel_provider = "s"\nmodel_providers.s = {provider}'
        (Path.home() / ".codex/config.toml").write_text(settings)

    def shell(self, line, number):
        call = {"type": "function_call", "name": "exec_command", "call_id": f"call-{number}"}
        return self._events(call | {"arguments": json.dumps({"cmd": line})})

    def edit(self, file, number):
        call = {"type": "custom_tool_call", "name": "apply_patch", "call_id": f"call-{number}"}
        patch = f"*** Begin Patch\n*** Add File: {file}\n+x\n*** End Patch\n"
        return self._events(call | {"input": patch})

    def end(self):
        content = [{"type": "output_text", "text": "Done."}]
        return self._events({"type": "message", "role": "assistant", "content": content})

    def told(self, request):
        return json.dumps(request["input"][-1])

    def _events(self, item):
        completed = {"type": "response.completed", "response": {"id": "r"}}
        return [{"type": "response.output_item.done", "item": item}, completed]


class ScriptedModel(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.told.append(self.server.host.told(request))
        events = next(self.server.script, None) or self.server.host.end()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())


def cowitness(*words):
    return subprocess.run([*COWITNESS, *words], stdout=subprocess.PIPE, check=False)


def script(host, ledger, gateway):
    def answer(verb):
        eventually(lambda: list(ledger.approvals()))
        (request,) = ledger.approvals()
        getattr(ledger, verb)(request.event, "push", reason="Ask Bob first.", by="ann")

    for number, (name, words, verb) in enumerate(STEPS):
        if verb:
            threading.Thread(target=answer, args=[verb], daemon=True).start()
        if name == "gated while down":
            gateway.terminate()
            gateway.wait()
            kept = next(Path.home().glob(".cowitness-hook/*.rules"))
            os.utime(kept, (2, 2))  # so that the hook asks for newer ones
            os.utime(kept.with_suffix(".json"), (1, 1))
        # By its whole path, since Codex's login shell resets PATH.
        line = f"{Path('git').absolute()} {words}"
        yield host.shell(line, number) if words else host.edit("locked/a.txt", number)


def main(name, program):
    assert [each for _, each in socket.if_nameindex()] == ["lo"], "it must have no network"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    Path("cowitness.toml").write_text(FILE)
    Path("git").write_text(GIT)
    Path("git").chmod(0o755)
    Path("project").mkdir()
    gateway = subprocess.Popen([*COWITNESS, "up", "--json"], stdout=subprocess.PIPE)
    assert gateway.stdout.readline()
    for file, text in json.loads(cowitness("connect", "coder", name, "--json").stdout)[
        "files"
    ].items():
        Path(file).expanduser().parent.mkdir(parents=True, exist_ok=True)
        Path(file).expanduser().write_text(text)

    model = HTTPServer(("127.0.0.1", 0), ScriptedModel)
    model.host = host = {"gemini": Gemini, "codex": Codex}[name](
        f"http://127.0.0.1:{model.server_port}"
    )
    threading.Thread(target=model.serve_forever, daemon=True).start()

    def run(steps, *options):
        model.script, model.told = steps, []
        streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr}
        command, variables = [program, *host.options, *options], os.environ | host.variables
        subprocess.run(command, cwd="project", env=variables, check=True, **streams)
        return cowitness("hook", name, "--check").stdout.decode()

    found = {}
    if name == "codex":
        found["untrusted"] = run(iter([host.shell("true", 0)]))
    with Ledger() as ledger:
        ledger.add_key("ann")
        trusting = ["--dangerously-bypass-hook-trust"] if name == "codex" else []
        found["check"] = run(script(host, ledger, gateway), *trusting)
        found["recorded"] = [
            [e.arguments["command"].split()[-1], e.state] for e in ledger.actions()
        ]
    found["told"] = {step[0]: told for step, told in zip(STEPS, model.told[1:], strict=True)}
    print(json.dumps(found | {"ran": Path("ran").read_text().split()}))


if __name__ == "__main__":
    os.chdir(sys.argv[3])
    main(*sys.argv[1:3])
