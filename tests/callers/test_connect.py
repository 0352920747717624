"""`connect`, `tokens` and `disconnect`."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

URL = "http://localhost:8462/mcp/shop"


def test_each_host_gets_settings_in_its_own_form(applied, cli):
    def printed(host, read=json.loads):
        return read(re.sub(r"Bearer cwt_\w+", "T", cli(f"connect support {host}").out))

    headers = {"Authorization": "T"}
    plain = {"url": URL, "headers": headers}
    assert printed("claude-code") == {"mcpServers": {"shop": {"type": "http", **plain}}}
    assert printed("vscode") == {"servers": {"shop": {"type": "http", **plain}}}
    assert printed("cursor") == {"mcpServers": {"shop": plain}}
    gemini = {"httpUrl": URL, "headers": headers, "timeout": 4_200_000}
    assert printed("gemini") == {"mcpServers": {"shop": gemini}}
    codex = {"url": URL, "http_headers": headers, "tool_timeout_sec": 4200}
    assert printed("codex", tomllib.loads) == {"mcp_servers": {"shop": codex}}
    closed = cli("connect other cursor")
    assert (closed.json, "No server" in closed.err) == ({"mcpServers": {}}, True)


def test_the_curl_line_makes_a_call(site):
    line = site.cli("connect support").out.splitlines()[-1].replace("TOOL", "echo")
    line = line.replace("http://localhost:8462", site.listener.url)
    done = subprocess.run(["sh", "-c", f"{line} --noproxy '*'"], capture_output=True, check=True)
    assert json.loads(done.stdout)["isError"] is False


def test_tokens_are_listed_and_revoked_from_anywhere(applied, cli, monkeypatch):
    file, ledger = Path("cowitness.toml").absolute(), Path(".cowitness").absolute()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    made = [cli(f"connect {n} --json --file", file).json for n in ("Support", "support", "other")]
    assert made[0] == {"url": "http://localhost:8462", "token": made[0]["token"]}
    ids = [each["token"].split("_")[1] for each in made]
    assert [each["id"] for each in cli("tokens support --json --file", file).lines] == ids[:2]
    assert cli(f"disconnect support {ids[0]} --json --file", file).json == {"revoked": ids[:1]}
    file.write_text("broken")
    assert "--ledger" in cli("disconnect support --file", file, code=2).err
    assert cli("disconnect support --ledger", ledger).out == "Revoked 1 token.\n"
    assert cli("tokens --ledger", ledger).out.startswith(f"{ids[2]}  other  issued by other")


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("ann", "unknown-principal"),
        ("support emacs", "bad-usage"),
        ("support --expires 0s", "bad-duration"),
        ("support --expires 999999999d", "bad-duration"),
        ("support --as other", "missing-role"),
    ],
)
def test_a_mistake_makes_no_token(applied, cli, words, code):
    assert f"({code})" in cli(f"connect {words}", code=2).err
    assert cli("tokens").out == ""
