"""An MCP server on standard streams. It appends each call, as it came, to calls.log."""

import json
import os
import sys
import threading
import time
from pathlib import Path

TOOLS = ("echo", "refund", "push", "secret")


def send(request, **answer):
    os.write(1, json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}).encode() + b"\n")


def call(request, line):
    with Path("calls.log").open("a") as log:
        log.write(line)
    while Path("hold").exists():
        time.sleep(0.01)
    match request["params"]["arguments"].get("order"):
        case "die":
            os._exit(1)
        case "error":
            send(request, error={"code": -32603, "message": "The till is stuck."})
        case order:
            content = [{"type": "text", "text": line}]
            send(request, result={"content": content, "isError": order == "fail", "id": 2**70 + 1})


if Path("down").exists():
    sys.exit(1)
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        version = request["params"]["protocolVersion"]
        send(request, result={"protocolVersion": version, "capabilities": {"tools": {}}})
    elif request["method"] == "tools/list":
        send(request, result={"tools": [{"name": name, "inputSchema": {}} for name in TOOLS]})
    elif request["method"] == "tools/call":
        threading.Thread(target=call, args=(request, line), daemon=True).start()
