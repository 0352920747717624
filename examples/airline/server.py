"""An MCP server in the airline's place: server.py FILE TOOL… appends each call to FILE."""

import json
import sys
from pathlib import Path

reached, tools = Path(sys.argv[1]), sys.argv[2:]
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "airline", "version": "1"},
    },
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in tools]},
    "tools/call": {"content": [{"type": "text", "text": "Done."}]},
}

with reached.open("w") as file:
    for request in map(json.loads, sys.stdin.buffer):
        if request["method"] == "tools/call":
            print(json.dumps(request["params"]), file=file, flush=True)
        if "id" in request:
            result = RESULTS.get(request["method"], {})
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
