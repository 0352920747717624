"""Other people's clients through the gateway: the official suite, and the SDK's own."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gateway.staging import OWED, states
from tests.relay.hosting import NEW, OLD
from tests.support import absent, require

FIXTURES = [sys.executable, "-Wignore", str(Path(__file__).with_name("fixture_server.py"))]


@pytest.mark.slow
def test_the_official_suite_passes(host, tmp_path):
    require("mcp")
    suite = shutil.which("mcp-conformance") or absent("mcp-conformance is not on the PATH")
    hosted = host(lends_token=True, command=FIXTURES)
    command = [suite, "server", "--url", hosted.url, "--output-dir", tmp_path / "results"]
    printed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    files = (tmp_path / "results").glob("*/checks.json")
    checks = [check for file in files for check in json.loads(file.read_text())]
    assert [each for each in checks if each["status"] not in ("SUCCESS", "INFO")] == []
    assert (printed.returncode, "40 passed, 0 failed" in printed.stdout) == (0, True), (
        printed.stdout
    )


@pytest.mark.parametrize(("mode", "version"), [("legacy", OLD), ("auto", NEW)])
def test_the_sdks_client_waits_with_progress(mode, version, host, ledger):
    require("mcp")
    from mcp import Client

    url, notes = host(lends_token=True).url, []

    async def progress(done, total, message):
        notes.append(message)
        for witness in "ab" if len(notes) == 1 else "":
            ledger.attest("refund/7", {"owed": 40}, by=witness)

    async def agent():
        async with Client(url, mode=mode) as client:
            assert client.protocol_version == version
            assert [each.name for each in (await client.list_tools()).tools] == ["echo", "refund"]
            assert not (await client.call_tool("echo", {"region": "é"})).is_error
            first = await client.call_tool("refund", OWED, progress_callback=progress)
            return first, await client.call_tool("refund", OWED)

    first, again = asyncio.run(agent())
    assert notes[0].startswith("Waiting (pending)")
    assert (again.content, again.meta["cowitness/replay"]) == (first.content, True)
    assert states(ledger) == ["done"]
