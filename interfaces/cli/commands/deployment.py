"""Commands for a deployment that one file describes."""

import gc
import logging
import os
import resource
import shlex
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from cowitness.common.garbage import rare_collections
from cowitness.common.text import counted, fold, listing, printable, quoted
from cowitness.gateway.hook.hosts import HOSTS
from cowitness.interfaces.cli.call import AsAndJson, Call, JsonOnly
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import hinting, say
from cowitness.interfaces.gateway.hosts import MCP_HOSTS, curl_lines, hook_advice, host_files
from cowitness.ledger import CowitnessError, InvalidInput, Invited, Ledger, NotFound, Refused

if TYPE_CHECKING:
    from cowitness.interfaces.deployment.file import Deployment
    from cowitness.interfaces.deployment.up import Health, Process
    from cowitness.ledger.serving import TokenInfo

commands = Commands("Set up")

FileArgument = Annotated[Path, Argument(metavar="[FILE]", help="The deployment's file.")]
AgentArgument = Annotated[str, Argument(metavar="AGENT", help="Its name under [agents].")]
FileOption = Annotated[
    Path, Option("--file", metavar="FILE", help="The deployment's file, which names the ledger.")
]
DEFAULT_FILE = Path("cowitness.toml")
_LONGEST_TOKEN_SECONDS = 3650 * 86_400
_OPEN_FILES = 65536


@commands.add("apply")
def apply(
    call: AsAndJson,
    file: FileArgument = DEFAULT_FILE,
    check: Annotated[
        bool, Option("--check", help="Sign nothing, and exit with 1 if anything differs.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Revoke principals and replace keys without asking.")
    ] = False,
) -> None:
    """Show how the file's principals and policies differ from the ledger's, and sign that.

    It makes the ledger if there is none. It exits with 1 if a difference remains.
    """
    from cowitness.interfaces.deployment import apply as applying
    from cowitness.interfaces.deployment.file import Deployment

    deployment = Deployment.read(file)
    where, keys = deployment.locate(call.location, call.keys)
    admin = call.by or "admin"
    try:
        with Ledger(where, keys=keys, by=call.by) as ledger:
            found, is_new = applying.plan(ledger, deployment), False
            say(*applying.passkey_warnings(ledger, deployment), err=True)
    except NotFound as error:
        if error.code != "no-ledger":
            raise
        found, is_new = applying.plan(None, deployment, admin), True
        call.remark(f"There is no ledger yet. {'`apply`' if check else 'This'} makes one.")
    if not call.as_json:
        say(*(line for each in found for line in each.lines()))
    if not check:
        grave = [each for each in found if each.needs_confirmation]
        if grave and not yes:
            what = f"ends the present key of {listing(each.name for each in grave)}"
            if not call.can_ask:
                message = f"Applying the file {what}, so nothing was signed."
                raise Refused("not-confirmed", message, "If you mean that, add --yes.")
            call.confirm(f"This {what}. Go on?", "Nothing was signed.")
        if is_new:
            Ledger.init(where, keys=keys, admin=admin, exist_ok=True).close()
        with Ledger(where, keys=keys, by=call.by) as ledger:
            found = applying.apply(ledger, deployment, confirmed=grave)
            if keyless := applying.without_keys(ledger, deployment):
                call.remark(
                    f"No key yet: {listing(keyless)}. For a passkey: cowitness invite NAME. "
                    "For a key on this machine: cowitness key add NAME"
                )
    signed = sum(each.signed for each in found)
    remaining = len(found) - signed
    call.report(
        {"differences": [each.to_json() for each in found]},
        *([f"Signed {counted(signed, 'change')}."] if signed else []),
        f"The ledger has {counted(remaining, 'difference')} from the file."
        if remaining
        else "The ledger matches the file.",
    )
    if remaining:
        raise Exit(1)


@commands.add("invite", Ledger.invite)
def invite(
    call: AsAndJson,
    url: Annotated[
        str | None, Option(metavar="URL", help="The console's address. By default, the file's.")
    ] = None,
    file: FileOption = DEFAULT_FILE,
    **given: Any,
) -> None:
    from cowitness.interfaces.deployment.file import Deployment

    if url is None and not file.exists():
        message = f"There is no {quoted(file, 200)} to say where the console is."
        raise InvalidInput("bad-url", message, "Give its address with --url.")
    url = url or Deployment.read(file).settings.url
    with _ledger(call, file) as ledger:
        try:
            invited = ledger.invite(url=url, by=call.by, **given)
        except Refused as error:
            if error.code != "replaces-keys" or not call.can_ask:
                raise
            call.confirm(f"{printable(error.message)} Go on?", "Nothing was signed.")
            invited = ledger.invite(given["name"], url=url, replace=True, by=call.by)
    show_invitation(call, invited)


def show_invitation(call: Call, invited: Invited) -> None:
    """Prints the link, and on a terminal its QR code too."""
    if not call.as_json and sys.stdout.isatty():
        import segno

        # Blocks need UTF-8. Without them the code is drawn in colours, at twice the size.
        code = segno.make_qr(invited.link, error="L", boost_error=False)
        code.terminal(compact=sys.stdout.encoding.lower() == "utf-8", border=2)
    call.report(invited, invited.link)
    call.remark(
        f"Send this to {invited.name} alone: whoever opens it first signs as {invited.name}. "
        f"It works once, until {invited.expires:%Y-%m-%d %H:%M} UTC."
    )


@commands.add("connect")
def connect(
    agent: AgentArgument,
    call: AsAndJson,
    host: Annotated[
        str | None, Argument(metavar="[HOST]", help=f"One of {', '.join(MCP_HOSTS)}.")
    ] = None,
    file: FileOption = DEFAULT_FILE,
    expires: Annotated[str, Option(metavar="90d", help="How long the token lasts.")] = "90d",
) -> None:
    """Make a token with which an agent calls the gateway, and print its host's settings.

    The token is shown only now. Without --as, the agent's own key signs it if
    that is here, and otherwise the first admin's.
    """
    from cowitness.interfaces.deployment.file import Deployment
    from cowitness.ledger.serving import BearerTokens

    if host not in (None, *MCP_HOSTS):
        raise InvalidInput("bad-usage", f"{quoted(host)} is none of {', '.join(MCP_HOSTS)}.")
    if not 0 < (seconds := duration(expires)) <= _LONGEST_TOKEN_SECONDS:
        raise InvalidInput("bad-duration", "A token lasts for some time, and ten years at most.")
    deployment = Deployment.read(file)
    if (name := next((e for e in deployment.agents if fold(e) == fold(agent)), None)) is None:
        message = f"{quoted(file, 200)} has no agent {quoted(agent)}."
        raise NotFound("unknown-principal", message, "Add it under [agents].")
    where, keys = deployment.locate(call.location, call.keys)
    apply_first = dict.fromkeys(("no-ledger", "unknown-principal"), "First run: cowitness apply")
    with hinting(apply_first), Ledger(where, keys=keys) as ledger:
        token, issued = BearerTokens(ledger).issue(name, seconds, call.by)
    url, has_hook = deployment.settings.url, bool(deployment.hook_rules(name))
    servers = {n: deployment.servers[n] for n in deployment.upstreams}
    waits = {n: each.rules.wait for n, each in servers.items() if name in each.agents}
    files = host_files(host, url, token, waits, has_hook=has_hook and host in HOSTS) if host else {}
    lines = [] if host else curl_lines(url, token, waits)
    for place, text in files.items():
        lines += [f"# {place}", *text.splitlines(), ""] if len(files) > 1 else text.splitlines()
    call.report({"url": url, "token": token} | ({"files": files} if host else {}), *lines)
    if host and len(files) > 1:
        call.remark(
            "Merge each part into its file, where the agent runs. On another machine, first save "
            f"the token, and take the hooks from: cowitness hook {host} --print-config",
            *hook_advice(host),
        )
    call.remark(
        *([f"Merge this into {file_name}." for file_name in files] if len(files) == 1 else []),
        *([] if waits or has_hook else [f"warning: No server of the file is open to {name}."]),
        f"The token lasts until {issued.expires:%Y-%m-%d %H:%M} UTC. Keep it out of git. "
        f"To end it: {shlex.join(['cowitness', 'disconnect', name, issued.id])}",
    )


@commands.add("tokens")
def tokens(
    call: JsonOnly,
    agent: Annotated[str | None, Argument(metavar="[AGENT]", help="Only this agent's.")] = None,
    file: FileOption = DEFAULT_FILE,
) -> None:
    """List the tokens of `connect` that still hold."""
    from cowitness.ledger.serving import BearerTokens

    with _ledger(call, file) as ledger:
        call.report_each(BearerTokens(ledger).valid(agent), _described)


@commands.add("disconnect")
def disconnect(
    agent: AgentArgument,
    call: JsonOnly,
    token: Annotated[
        str | None, Argument(metavar="[ID]", help="Only the token with this id, or this text.")
    ] = None,
    file: FileOption = DEFAULT_FILE,
) -> None:
    """Revoke an agent's tokens, at once and on every server."""
    from cowitness.ledger.serving import BearerTokens

    with _ledger(call, file) as ledger:
        ended = BearerTokens(ledger).revoke(ledger.principal(agent).name, token)
    ids = [each.id for each in ended]
    call.report({"revoked": ids}, f"Revoked {counted(len(ids), 'token')}.")


def _ledger(call: Call, file: Path) -> Ledger:
    """With --ledger the file is not read, so that a mistake in it cannot keep a token alive."""
    from cowitness.interfaces.deployment.file import Deployment

    if call.location or (file == DEFAULT_FILE and not file.exists()):
        return Ledger(call.location, keys=call.keys)
    with hinting({"bad-config": "To do without the file, name the ledger with --ledger."}):
        where, keys = Deployment.read(file).locate(None, call.keys)
    return Ledger(where, keys=keys)


def _described(token: "TokenInfo") -> str:
    issued = f"issued by {token.by} on {token.issued:%Y-%m-%d}"
    return f"{token.id}  {token.holder}  {issued}, until {token.expires:%Y-%m-%d %H:%M} UTC"


@commands.add("up")
def up(
    call: AsAndJson,
    file: FileArgument = DEFAULT_FILE,
    only: Annotated[
        list[str] | None,
        Option(
            metavar="PART",
            help="Run just a kind (server, gateway, witnesses, oracles, verifiers, alerts, actors, "
            "notify) or one part, such as witnesses.orders. Repeatable.",
        ),
    ] = None,
    listen: Annotated[
        str | None,
        Option(metavar="ADDRESS:PORT", help="In place of the file's. Port 0 takes a free one."),
    ] = None,
) -> None:
    """Run the file's server, gateway, witnesses, alerts, actors and notifier in one process.

    It makes the ledger if there is none, and applies the file if the admin's key is here. It takes
    up a changed file by itself, or at SIGHUP, and stops in good order at SIGTERM or Ctrl-C.
    """
    import uvloop

    from cowitness.interfaces.deployment.reloading import LiveFile, ledger_for
    from cowitness.interfaces.deployment.selection import Selection
    from cowitness.interfaces.deployment.up import Process

    live = LiveFile(file)
    selection = Selection(only or (), live.deployment)
    _prepare()
    with ledger_for(live.deployment, selection, call.location, call.keys, call.by) as ledger:
        process = Process(live, selection, ledger, listen)
        if "server" in selection and live.deployment.people:
            _warn_of_address(ledger, live.deployment)
        gc.freeze()  # so that no collection during a commit walks through every module
        with rare_collections():
            served = ledger if "server" in selection else None
            uvloop.run(process.run(partial(_announce, call, served, live.deployment, process)))


def _warn_of_address(ledger: Ledger, deployment: "Deployment") -> None:
    from cowitness.interfaces.deployment.apply import passkey_warnings
    from cowitness.signing.passkeys import site_of

    say(*passkey_warnings(ledger, deployment), err=True)
    try:
        site_of(deployment.settings.url)
    except InvalidInput as error:
        say(f"warning: The console is not hosted. {error}", err=True)


def _invite_newcomers(ledger: Ledger, deployment: "Deployment") -> dict[str, str]:
    """Their links, by name. Whoever reads one can sign as that person, so the journal gets none."""
    from cowitness.interfaces.deployment.apply import without_keys

    links, output = {}, os.fstat(sys.stdout.fileno())
    # A service's children inherit the variable, so it counts only if it names this very stream.
    if os.environ.get("JOURNAL_STREAM") != f"{output.st_dev}:{output.st_ino}":
        for name in without_keys(ledger, deployment):
            with suppress(CowitnessError):  # no admin's key, or another process was quicker
                links[name] = ledger.invite(name, url=deployment.settings.url).link
    if keyless := without_keys(ledger, deployment):
        say(f"No key yet: {listing(keyless)}. For a passkey: cowitness invite NAME", err=True)
    return links


def _prepare() -> None:
    """Sets up the log, and makes room for the connections of calls that wait."""
    from cowitness.interfaces.cli.commands.services import LOG_FORMAT

    logging.basicConfig(format=LOG_FORMAT)
    for name in "actors", "alerts", "gateway", "notify", "up":
        logging.getLogger(f"cowitness.{name}").setLevel(logging.INFO)
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _announce(
    call: Call,
    served: Ledger | None,
    deployment: "Deployment",
    process: "Process",
    health: "Health",
) -> None:
    """It invites only now, so that a start that fails leaves no link open that no one has seen."""
    url, key = process.listener.url if process.listener else None, served and served.key()
    links = _invite_newcomers(served, deployment) if served and process.console else {}
    states = {place: trouble or "ok" for place, trouble in health.items()}
    shown = {place: f"unhealthy: {why}" if why else "ok" for place, why in health.items()}
    shown |= dict.fromkeys(process.elsewhere(), "runs elsewhere")
    width = max(map(len, shown))
    call.report(
        {
            "url": url,
            "key": key,
            "parts": states,
            "elsewhere": process.elsewhere(),
            "invitations": links,
        },
        *(f"{place:{width}}  {state}" for place, state in shown.items()),
        *([f"Clients pin this key as COWITNESS_TRUST: {key}"] if key else []),
        *(f"Send this to {name} alone, to make a passkey: {link}" for name, link in links.items()),
        *([f"The console is at {process.console}"] if process.console else []),
        f"Serving at {url}" if url else "Running. Ctrl-C stops.",
    )
    sys.stdout.flush()
