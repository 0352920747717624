"""Commands that gate a user's command, and that list, release and close actions."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument

from cowitness.common.text import fold, quoted
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.app import NOT_STARTED, CommandExit
from cowitness.interfaces.cli.call import AsAndJson, Call, SignerAndJson, SignerOnly
from cowitness.interfaces.cli.environment import (
    DIGESTS,
    PassEnvOption,
    SecretOption,
    filled_in,
    inherited,
    read_secrets,
    with_digests,
)
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import hinting, say, shown
from cowitness.ledger import (
    ActionRefused,
    CowitnessError,
    InvalidInput,
    Ledger,
    NotFound,
    Permit,
    Refused,
)
from cowitness.ledger.wording import action_line

commands = Commands("Act and settle")

_CLAIM_IN_ENVIRONMENT = 64 * 1024
# Whoever is being gated reads these, so none may name a flag or a command that loosens the gate.
_REFUSAL_HINTS = {
    "pending": "`cowitness status EVENT` shows who is silent, and --wait 5m waits for them.",
    "unconditional": "Whoever sets this gate up states that in the policy's actions, or with "
    "--when or --expect.",
}


@commands.add("run", Ledger.authorise)
def run(
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND…", help="It is run without a shell.")
    ],
    call: SignerOnly,
    secret: SecretOption = None,
    pass_env: PassEnvOption = None,
    **given: Any,
) -> None:
    """Run a command once, and only if the verdict permits it.

    Agreement alone runs nothing, since the witnesses may have agreed on a no.
    The policy's actions say what they must agree on, or else --when or --expect
    does. Under a written policy, flags can add to its terms and never loosen them.

    The command gets COWITNESS_EVENT, COWITNESS_ARGUMENTS,
    COWITNESS_IDEMPOTENCY_KEY, COWITNESS_CLAIM_FILE and,
    unless the claim is large, COWITNESS_CLAIM. It gets no variable that
    reaches keys or the ledger, SSH_AUTH_SOCK among them, without --pass-env.
    The exit code is the command's, or 125 if it was not started.
    """
    if shutil.which(command[0]) is None:  # before it costs the one authorisation
        script = Path(command[0]).is_file()
        hint = "A script needs a path such as ./NAME, and `chmod +x`." if script else ""
        raise InvalidInput("no-such-command", f"There is no command {quoted(command[0])}.", hint)
    event, arguments, relay = given["event"], _arguments(given), signals.Relay()
    environment, secrets = inherited(call, pass_env or ()), read_secrets(secret or ())
    bound = arguments | {"command": command}
    given["arguments"] = with_digests(bound, secrets, event, given["action"])
    with ExitStack() as stack:
        try:
            stack.enter_context(signals.handled(relay))
            folder = TemporaryDirectory(prefix="cowitness-", ignore_cleanup_errors=True)
            claim_file = Path(stack.enter_context(folder), "claim.json")
            stack.enter_context(hinting(_REFUSAL_HINTS))
            permit = call.ledger.authorise(**given)
            relay.hold()
        except KeyboardInterrupt:
            raise ActionRefused("interrupted", "The command was not started.") from None
        try:
            environment.pop("COWITNESS_CLAIM", None)  # an outer run's
            environment |= _permit_variables(permit, claim_file, arguments)
            process = subprocess.Popen(filled_in(command, secrets), env=environment)
        except OSError as error:
            say(f"error: cannot start {quoted(command[0])}: {error.strerror}.", err=True)
            code, permit.result = NOT_STARTED, {"error": error.strerror}
        else:
            code = relay.wait_for(process)
            permit.result = {"exit_code": code}
        try:
            call.ledger.finish(event, permit.authorisation, failed=code != 0, result=permit.result)
        except CowitnessError as error:
            say(f"warning: the outcome is not on record, so it stays in doubt: {error}", err=True)
    raise CommandExit(code)


@commands.add("check", Ledger.check)
def check(
    call: SignerAndJson,
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- COMMAND…]", help="Without it, the one that was asked for or tried."),
    ] = None,
    secret: SecretOption = None,
    **given: Any,
) -> None:
    """Ask whether `run` would start, and write nothing. Exits 0, or 125."""
    event, action, arguments = given["event"], given["action"], _arguments(given)
    if command:
        bound = arguments | {"command": command}
    else:
        bound = _with_earlier_command(call, event, action, arguments)
    given["arguments"] = with_digests(bound, read_secrets(secret or ()), event, action)
    with hinting(_REFUSAL_HINTS):
        allowed = call.ledger.check(**given)
    call.report(allowed, f"{allowed.action} may run now, on {shown(allowed.claim, 400)}.")


@commands.add("actions", Ledger.actions)
def actions(call: AsAndJson, **given: Any) -> None:
    found = call.reading.actions(**given)
    if call.report_each(found, lambda e: f"{e.event}: {action_line(e)}") and given["in_doubt"]:
        call.advise("Check what happened. Then `release` lets one run again, and `close` ends it.")


@commands.add("release", Ledger.release, flags={"action": "--action"})
def release(call: SignerAndJson, **given: Any) -> None:
    receipt = call.ledger.release(**given)
    entries = {each.statement: each for each in call.ledger.history(given["event"])}
    denials = entries[receipt.statement].record.get("lifts", ())
    lifted = [f"It lifts the denial by {entries[each].by}." for each in denials]
    call.report(receipt, f"Released {given['action']} at entry {receipt.index}.", *lifted)


@commands.add("close", Ledger.close_action, flags={"action": "--action"})
def close(call: SignerAndJson, **given: Any) -> None:
    receipt = call.ledger.close_action(**given)
    done = f"Closed {given['action']} at entry {receipt.index}."
    call.report(receipt, f"{done} It does not run again.")


def _arguments(flags: dict[str, Any]) -> dict[str, Any]:
    """What --arguments gave, which is bound beside the command."""
    given = flags.get("arguments", {})
    if not isinstance(given, dict) or given.keys() & {"command", DIGESTS}:
        raise InvalidInput(
            "bad-json",
            f"--arguments takes a JSON object, in which `command` and `{DIGESTS}` are reserved.",
            hint="""Write it like '{"release": "v41"}'.""",
        )
    if len(json.dumps(given)) > _CLAIM_IN_ENVIRONMENT:
        raise InvalidInput("too-large", "--arguments may have 64 KiB, to fit in a variable.")
    return given


def _with_earlier_command(call: Call, event: str, action: str, given: dict[str, Any]) -> Any:
    """These arguments, with the command of the attempt to retry or of the caller's own request."""
    try:
        status = call.ledger.status(event)
    except (NotFound, Refused):
        return given  # the gate says why
    tried = [each for each in status.actions if fold(each.action) == fold(action)][-1:]
    own = (fold(call.by or ""), fold(action))
    earlier = [each.arguments for each in tried if each.state != "released"]
    earlier += [e.arguments for e in status.requests if (fold(e.by), fold(e.action)) == own]
    ignored = dict.fromkeys(("command", DIGESTS))
    for each in earlier:
        if isinstance(each, dict) and each | ignored == given | ignored:
            return each
    return given


def _permit_variables(
    permit: Permit, claim_file: Path, arguments: dict[str, Any]
) -> dict[str, str]:
    claim = json.dumps(permit.claim)
    claim_file.write_text(claim)
    environment = {
        "COWITNESS_EVENT": permit.event,
        "COWITNESS_ARGUMENTS": json.dumps(arguments),
        "COWITNESS_CLAIM_FILE": str(claim_file),
        "COWITNESS_IDEMPOTENCY_KEY": permit.idempotency_key,
    }
    if len(claim) <= _CLAIM_IN_ENVIRONMENT:
        environment["COWITNESS_CLAIM"] = claim
    return environment
