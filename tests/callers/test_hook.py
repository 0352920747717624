"""The hook that holds only a token, before a real gateway."""

import io
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3

from cowitness.common.errors import InvalidInput, Unavailable
from cowitness.gateway.hook import exchange, remote
from tests.callers.conftest import FILE
from tests.gateway.test_hook import AFTER, BEFORE, FAILURE, message
from tests.support import eventually

RULES = """
[servers.laptop]
default = "allow"
wait = 0
secret = "pepper"
tools.shell = [
  { runs = "rm", allow = false },
  { runs = "git push", policy = "people", action = "push", approval_only = true },
]
tools.edit = [
  { match.path = "locked/*", allow = false },
  { match.path = "config/*", policy = "people", action = "push", approval_only = true },
]

[servers.shop]"""


class Laptop:
    """The agent's machine, on which the hook has been given a token."""

    def __init__(self, site, monkeypatch):
        self.site, self._monkeypatch = site, monkeypatch
        self.folder = Path.home() / ".cowitness-hook"
        self.folder.mkdir(parents=True)
        self.change()
        site.cli("apply")
        site.ledger.add_key("ann")
        self.connect(site.listener.url)

    def change(self, old="", new=""):
        self.site.reload("\n[servers.shop]", RULES.replace(old, new))

    def connect(self, url):
        """The rules that it has kept stay valid, as when the gateway goes away."""
        file = self.folder / "claude-code.json"
        file.write_text(json.dumps({"url": url, "token": self.site.token}))
        os.utime(file, (1, 1))

    def hook(self, given, stage=BEFORE, tool="Bash", code=0, **more):
        arguments = {"command": given} if isinstance(given, str) else given
        data = message("claude-code", stage, tool, arguments, cwd=str(Path.cwd()), **more)
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return self.site.cli("hook claude-code", code=code).err

    def post(self, route, token=None, **body):
        headers = {"authorization": f"Bearer {token or self.site.token}"}
        with urllib3.PoolManager(retries=False, timeout=60) as pool:
            return pool.request(
                "POST", f"{self.site.listener.url}/{route}", json=body, headers=headers
            )

    def ask(self, tool="Bash", links=None, **arguments):
        call = {"tool": tool, "arguments": arguments, "directory": "/p", "home": "/home/me"}
        return self.post("hook/before", ref="r", links=links or {}, **call).json()


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture
def laptop(site, monkeypatch):
    return Laptop(site, monkeypatch)


@pytest.fixture
def nowhere():
    """A port of this test's own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def allow(site):
    (request,) = site.ledger.approvals()
    site.ledger.approve(request.event, request.action, reason="Read it.", by="ann")


def test_a_push_needs_an_approval_for_each_try_until_it_is_done(laptop, site):
    assert laptop.hook("ls") == laptop.hook("ls", AFTER) == ""
    assert laptop.hook("ls; rm x", code=2).startswith("Not run (denied-tool)")
    for end in FAILURE, AFTER:
        assert laptop.hook("git push", code=2).startswith("Not run yet (needs-approval)")
        allow(site)
        laptop.hook("git push")
        laptop.hook("git push", end)
    assert site.states() == ["failed", "done"]
    assert "already-done" in laptop.hook("git push", code=2)
    assert not list((laptop.folder / "running").iterdir())


def test_a_rule_sets_facts_reach_the_approver_and_are_checked_again(laptop, site, monkeypatch):
    def git(line):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@b", *line.split()], check=True
        )

    for line in "init -q -b main", "commit --allow-empty -m a", "remote add origin ../remote":
        git(line)
    sets = '[servers.laptop]\ndefault = "deny"\nwait = 0\n'
    sets += 'use.git = { policy = "people", action = "push" }'
    site.reload("[servers.shop]", f"{sets}\n[servers.shop]")
    laptop.hook("git status")
    assert "needs-approval" in laptop.hook("git push origin main", code=2)
    assert next(site.ledger.approvals()).arguments["facts"]["refs"] == "refs/heads/main"
    assert laptop.ask(command="git push origin main")["code"] == "bad-rules"  # with no facts
    allow(site)

    def commit_meanwhile(url, *request, post=exchange.post):
        if url.endswith("/before"):
            git("commit --allow-empty -m b")
        return post(url, *request)

    monkeypatch.setattr(exchange, "post", commit_meanwhile)
    assert "facts-changed" in laptop.hook("git push origin main", code=2)
    assert site.states() == ["failed"]


def test_the_token_and_the_hosts_settings_are_guarded(laptop):
    for line in "cat ~/.cowitness-hook/claude-code.json", "echo > ~/.claude/settings.json":
        assert "(protected)" in laptop.hook(line, code=2)


def test_the_token_goes_over_plain_http_only_to_this_machine(monkeypatch):
    monkeypatch.setattr(socket, "create_connection", None)
    with pytest.raises(InvalidInput, match="plain HTTP"):
        exchange.post("http://gate.invalid/hook/rules", "t", b"", 60)


def test_a_number_reaches_the_approver_as_it_was_written(laptop, site, monkeypatch):
    data = message("claude-code", BEFORE, "Bash", {"command": "git push", "n": 7})
    data = data.replace(b": 7", b": 0.1000000000000000000001")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    site.cli("hook claude-code", code=2)
    assert next(site.ledger.approvals()).arguments["n"] == "0.1000000000000000000001"


def test_while_the_gateway_is_down_only_ungated_calls_run(laptop, nowhere, monkeypatch):
    laptop.hook("ls")
    kept = laptop.folder / "claude-code.rules"
    assert "pepper" not in kept.read_text()
    assert laptop.folder.stat().st_mode & 0o077 == 0
    laptop.connect(nowhere)
    monkeypatch.setattr(remote, "CACHE_SECONDS", 0)
    laptop.hook("ls")
    assert "denied-tool" in laptop.hook("rm x", code=2)
    assert laptop.hook("git push", code=2).startswith("Not run yet (server-unavailable)")
    kept.unlink()
    assert "server-unavailable" in laptop.hook("ls", code=2)


def test_changed_rules_reach_a_gated_call_at_once_and_others_soon(laptop, site, monkeypatch):
    monkeypatch.setattr(remote, "CACHE_SECONDS", 3600)
    laptop.hook("ls")
    laptop.change('"rm"', '["rm", "ls", "git push -f"]')
    laptop.hook("ls")
    assert "denied-tool" in laptop.hook("git push -f", code=2)
    laptop.change('"rm"', '"pwd"')
    monkeypatch.setattr(remote, "CACHE_SECONDS", 0)
    assert "denied-tool" in laptop.hook("pwd", code=2)


def test_a_revoked_token_ends_the_kept_rules(laptop, site, nowhere, monkeypatch):
    laptop.hook("ls")
    site.cli("disconnect support")
    monkeypatch.setattr(remote, "CACHE_SECONDS", 0)
    assert site.token not in laptop.hook("ls", code=2)
    laptop.connect(nowhere)
    laptop.hook("ls", code=2)


def test_a_link_is_followed_on_the_agents_machine_and_can_only_make_it_stricter(laptop, site):
    Path("config").mkdir()
    Path("short").symlink_to("config")
    assert "needs-approval" in laptop.hook({"file_path": "short/a"}, tool="Write", code=2)
    here = str(Path("short/b").absolute())  # the gateway does not look at its own disk
    assert laptop.ask("Write", file_path=here) == {"permit": None}
    for folder, code in ("locked", "denied-tool"), ("config", "needs-approval"):
        links = {f"/p/{folder}/a": "/p/free/a"}
        assert laptop.ask("Write", links, file_path=f"{folder}/a")["code"] == code
    links = {"/p/config/a": "/p/locked/a"}
    assert laptop.ask("Write", links, file_path="config/a")["code"] == "denied-tool"


def test_a_token_ends_only_a_call_of_its_own_hook_and_only_once(laptop, site):
    laptop.ask(command="git push")
    allow(site)
    ended = {"permit": laptop.ask(command="git push")["permit"], "result": "failed", "output": ""}
    other = site.cli("connect other --json").json["token"]
    assert laptop.post("hook/after", other, ref="r", **ended).status == 403
    assert laptop.post("hook/after", ref="s", **ended).status == 403
    assert [laptop.post("hook/after", ref="r", **ended).status for _ in "12"] == [200, 403]

    Path("hold").touch()
    site.waiting()
    site.agree()
    eventually(lambda: "in-doubt" in site.states())
    refund = list(site.ledger.actions())[-1]
    ended["permit"] = [refund.event, refund.authorisation]
    assert [laptop.post("hook/after", ref=e, **ended).status for e in ("r", "", None)] == [
        403,
        400,
        400,
    ]
    assert site.states() == ["failed", "in-doubt"]


def test_a_hooks_table_is_no_server_and_a_server_is_not_for_hooks(laptop, site):
    assert [laptop.post(e).status for e in ("calls/laptop/Bash", "mcp/laptop", "hook/x")] == [
        404
    ] * 3
    assert laptop.post("hook/rules", "cwt_wrong").status == 401
    site.reload()
    assert laptop.post("hook/rules").status == 404
    assert "unknown-server" in laptop.hook("ls", code=2)


def test_an_agent_has_one_table_for_its_hook(cli):
    Path("cowitness.toml").write_text(
        FILE + '[servers.a]\ndefault = "deny"\n[servers.b]\ndefault = "allow"'
    )
    assert "list the `agents` of each" in cli("apply", code=2).err


def test_connect_gives_settings_that_work_and_the_check_sees_their_use(laptop, site):
    site.reload("\n[servers.shop]", RULES, "[people]", f'url = "{site.listener.url}"\n[people]')
    printed = site.cli("connect support codex")
    assert ("# ~/.codex/hooks.json" in printed.out, "/hooks" in printed.err) == (True, True)
    made = site.cli("connect support gemini --json").json
    settings = json.loads(made["files"].pop("~/.gemini/settings.json"))
    assert (list(settings["mcpServers"]), made["token"] in str(settings["hooks"])) == (
        ["shop"],
        False,
    )
    ((file, text),) = made["files"].items()
    Path(file).expanduser().write_text(text)
    assert site.cli("hook gemini --print-config").json == {"hooks": settings["hooks"]}
    for stage, (hook,) in zip((BEFORE, AFTER), settings["hooks"].values(), strict=True):
        assert "NEVER CALLED" in site.cli("hook gemini --check", code=1).out
        data = message("gemini", stage, "read_file", {})
        subprocess.run(hook["hooks"][0]["command"], shell=True, input=data, check=True)
    assert "ago, for read_file in /p" in site.cli("hook gemini --check").out
    site.cli("disconnect support")
    assert "FAILS" in site.cli("hook gemini --check", code=1).out


def test_explain_reads_the_file_or_else_the_kept_rules(laptop, site):
    def explained():
        return site.cli("hook --explain", "ls && git -C x push").out.splitlines()

    source, *lines = explained()
    assert (source, [" ".join(each.split()) for each in lines]) == (
        "servers.laptop:",
        [
            "allowed ls",
            "by default, since no rule covers it",
            "gated git -C x push",
            "by rule 2 of tools.shell: runs 'git push'",
            "The line runs only if the policy 'people' permits it.",
        ],
    )
    Path("cowitness.toml").unlink()
    assert "no rules here" in site.cli("hook --explain ls", code=2).err
    laptop.hook("ls")
    assert explained()[1:] == lines


UNIX_ONLY = ["fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty"]
AS_ON_WINDOWS = f"""
import os, signal, sys
sys.modules.update(dict.fromkeys({UNIX_ONLY}))
for name in "fork", "geteuid", "getuid", "killpg", "setsid", "O_NOFOLLOW", "O_NONBLOCK":
    delattr(os, name)
del signal.SIGALRM, signal.SIGHUP, signal.SIGKILL, signal.alarm
at_first = set(sys.modules)
from cowitness.interfaces.cli import main
print(main(["hook", "claude-code"]), *sys.modules.keys() - at_first)
"""


def test_a_gated_call_imports_nothing_heavy_and_nothing_that_windows_lacks(laptop, site):
    laptop.hook("git push", code=2)
    allow(site)
    for stage in BEFORE, AFTER:
        data = message("claude-code", stage, "Bash", {"command": "git push"}, cwd=str(Path.cwd()))
        printed = subprocess.check_output([sys.executable, "-c", AS_ON_WINDOWS], input=data)
        code, *loaded = printed.decode().split()
        heavy = {"cowitness.ledger", "asyncio", "http.client", "pathlib", "ssl", "tomllib", "typer"}
        heavy |= {"datetime", "decimal", "subprocess", "threading", "typing"}
        assert (code, heavy.intersection(loaded)) == ("0", set())
    assert site.states() == ["done"]


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
            b"1\r\n{\r\n2;x\r\n}\n\r\n0\r\n\r\n",
            b"{}\n",
        ),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n9\r\n{", None),
        (b"HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n", None),
        (b"HTTP/1.1 403 Forbidden\r\n\r\n<html>", None),
        (b"", None),
    ],
)
def test_what_a_proxy_may_answer(answer, body):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        thread.submit(serve)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/hook/rules"
        if body:
            assert exchange.post(url, "t", b"", 60) == body
        else:
            with pytest.raises(Unavailable):
                exchange.post(url, "t", b"", 60)
