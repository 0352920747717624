"""`hook --check` and `hook --explain`, which show a person what the hook does."""

from datetime import UTC, datetime
from pathlib import Path

from cowitness.common.errors import CowitnessError, InvalidInput
from cowitness.common.text import counted, fold, when
from cowitness.gateway.calls import ToolCall, not_run
from cowitness.gateway.guard import guard
from cowitness.gateway.hook import explaining, folder
from cowitness.gateway.hook.hosts import HOSTS
from cowitness.gateway.hook.remote import RemoteGate, read_rules
from cowitness.gateway.rules import Rules
from cowitness.interfaces.cli.output import say

_DEPLOYMENT = Path("cowitness.toml")


def check(host: str) -> bool:
    """Whether the host has called both hooks, and the gateway, if there is one, takes the token."""
    works = True
    for step in ("before", "after"):
        if note := folder.read(f"{host}.{step}"):
            called = datetime.fromtimestamp(folder.written(f"{host}.{step}"), UTC)
            ago = counted(round((datetime.now(UTC) - called).total_seconds()), "second")
            say(f"{step:8} last called at {when(called)}, {ago} ago, for {note.decode()}")
        else:
            say(f"{step:8} NEVER CALLED")
            works = False
    if not works:
        say(f"The hooks belong in {HOSTS[host].file}. {HOSTS[host].trust}", err=True)
    if folder.written(f"{host}.json"):
        try:
            rules = read_rules(RemoteGate(host).fetch_rules())
        except CowitnessError as error:
            say(f"gateway  FAILS ({error.code}): {error}")
            return False
        say(f"gateway  takes the token, and has {counted(len(rules.rules), 'rule')}")
    return works


def explain(line: str, host: str | None, file: Path | None, agent: str | None) -> None:
    """As if a host's shell were to run the line in this folder."""
    call = ToolCall("Bash", {"command": line}, str(Path.cwd()), str(Path.home()))
    if not (found := _rules(host, file, agent)):
        hint = "Name them with --rules, or run this beside a cowitness.toml with rules for a hook."
        raise InvalidInput("bad-usage", "There are no rules here to explain.", hint)
    try:
        guard(call, [], [folder.path_of()])
    except CowitnessError as refusal:
        say(f"Whatever the rules say: {not_run(refusal)}")
        return
    for source, rules in found.items():
        say(f"{source}:", *(f"  {each}" for each in explaining.explain(rules, call)))


def _rules(host: str | None, file: Path | None, agent: str | None) -> dict[str, Rules]:
    """By where they come from: the file, or else cowitness.toml, or else what a hook has kept."""
    if file and file.name != _DEPLOYMENT.name:
        return {str(file): Rules.read(str(file))}
    names = (f"{each}.rules" for each in ([host] if host else HOSTS))
    kept = {folder.path_of(name): rules for name in names if (rules := folder.read(name))}
    if not file and ((host and kept) or not _DEPLOYMENT.exists()):
        return {path: read_rules(rules) for path, rules in kept.items()}
    from cowitness.interfaces.deployment.file import Deployment

    return {
        f"servers.{name}": server.rules
        for name, server in Deployment.read(file or _DEPLOYMENT).servers.items()
        if server.upstream.is_hook and (not agent or fold(agent) in map(fold, server.agents))
    }
