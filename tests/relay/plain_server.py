"""A server that starts at once and speaks both versions. A tool's arguments say what it does."""

import json
import os
import sys
import threading
import time
from pathlib import Path

REGION = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
TOOLS = [{"name": name, "inputSchema": REGION} for name in ("echo", "refund", "drop_table")]
LISTED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "plain", "version": "1"},
    },
    "server/discover": {
        "supportedVersions": ["2026-07-28"],
        "capabilities": {"tools": {}},
        **LISTED,
    },
    "tools/list": {"tools": TOOLS, **LISTED},
    "resources/list": {"resources": [{"uri": "file:///a", "name": "a"}], **LISTED},
    "resources/read": {"contents": [], **LISTED},
    "tasks/get": {"taskId": "t", "status": "completed", "result": {"content": []}},
    "tasks/list": {"tasks": [{"taskId": "t", "status": "working"}]},
    "ping": {},
}


def say(**message):
    os.write(1, json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def call(request, params):
    arguments = params.get("arguments", {})
    does = arguments.get("does", {})
    if (token := params.get("_meta", {}).get("progressToken")) is not None:
        for done in (0, 1):
            progress = {"progressToken": token, "progress": done, "message": json.dumps(does)}
            say(method="notifications/progress", params=progress)
    if "say" in does:
        say(**does["say"])
    if "touch" in does:
        Path(does["touch"]).touch()
    while not Path(does.get("until", ".")).exists():
        time.sleep(0.01)
    if "exit" in does:
        os._exit(1)
    content = [{"type": "text", "text": json.dumps([os.getpid(), arguments])}]
    say(id=request, result=does.get("result", {"resultType": "complete", "content": content}))


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        method = message.get("method")
        if method == "tools/call":
            job = message["id"], message["params"]
            threading.Thread(target=call, args=job, daemon=True).start()
        elif method == "subscriptions/listen":
            meta = {"io.modelcontextprotocol/subscriptionId": message["id"]}
            say(method="notifications/subscriptions/acknowledged", params={"_meta": meta})
        elif method in RESULTS:
            say(id=message["id"], result=RESULTS[method])
        elif method and "id" in message:
            say(id=message["id"], error={"code": -32601, "message": "No such method."})
