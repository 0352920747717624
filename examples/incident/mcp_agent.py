"""The same agent through MCP. The script makes the tool calls that a model would."""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters
from world import ACTION, ARGUMENTS, EVENT, POLICY, observe, roll_back

NOT_YET = ("pending", "halted", "needs-approval")


async def main(name: str) -> None:
    words = ["-m", "cowitness.interfaces.cli", "mcp", "--as", name]
    server = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))
    async with Client(server) as client:

        async def call(tool: str, **arguments: Any) -> Any:
            result = await client.call_tool(tool, {"event": EVENT, **arguments})
            return json.loads(result.content[0].text)

        claim, evidence = observe(name)
        if "error" in (receipt := await call("attest", claim=claim, evidence=[evidence])):
            sys.exit(receipt["error"]["message"])
        while True:  # one call waits for at most 50 seconds
            permit = await call(
                "authorise", action=ACTION, policy=POLICY, arguments=ARGUMENTS, wait=50
            )
            if "error" not in permit:
                roll_back(name, **ARGUMENTS)
                await call("finish", authorisation=permit["authorisation"])
                return print("rolled back")
            if permit["error"]["code"] not in NOT_YET:
                return print(f"stood down: {permit['error']['message']}")


asyncio.run(main(sys.argv[1]))
