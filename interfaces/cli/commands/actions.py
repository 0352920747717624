"""Commands that gate a user's command, and that list, release and close actions."""

import json
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Argument, Option

from cowitness.common.text import fold, quoted
from cowitness.consensus.records.actions import Scope
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.app import NOT_STARTED, CommandExit
from cowitness.interfaces.cli.call import AsAndJson, Call, SignerAndJson, SignerOnly
from cowitness.interfaces.cli.environment import PassEnvOption, inherited
from cowitness.interfaces.cli.filters import NewestFirst, filtered
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.gathered import gathered
from cowitness.interfaces.cli.options import EventArgument, ReasonOption, duration, json_value
from cowitness.interfaces.cli.output import hinting, say, shown
from cowitness.interfaces.cli.withheld import (
    DIGESTS,
    SecretOption,
    filled_in,
    read_secrets,
    with_digests,
)
from cowitness.ledger import ActionRefused, CowitnessError, InvalidInput, NotFound, Permit, Refused
from cowitness.ledger.gate.conditions import required_claim
from cowitness.ledger.results.requests import requests_of
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.wording import action_line

commands = Commands("Act and settle")

ActionOption = Annotated[str, Option(metavar="NAME", help="It runs at most once for each event.")]
SeenOption = Annotated[
    str | None,
    Option(metavar="ID", help="The authorisation you checked. Refuse if it has moved on."),
]

_CLAIM_IN_ENVIRONMENT = 64 * 1024
# Whoever is being gated reads these, so none may name a flag or a command that loosens the gate.
_REFUSAL_HINTS = {
    "pending": "`cowitness status EVENT` shows who is silent, and --wait 5m waits for them.",
    "unconditional": "Whoever sets this gate up states that in the policy's actions, or with "
    "--when or --expect.",
}


def _terms(
    policy: Annotated[str, Option(metavar="NAME", help="The policy the event must be under.")],
    action: ActionOption,
    when: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION",
            help="The claim must meet it, like 'approve == true', as well as the policy's "
            "conditions. Repeatable.",
        ),
    ] = None,
    max_age: Annotated[
        str | None, Option(metavar="10m", help="Refuse a verdict that needs words older than this.")
    ] = None,
    arguments: Annotated[
        str | None, Option(metavar="JSON", help="An object, which is bound beside the command.")
    ] = None,
    ref: Annotated[
        str | None, Option(metavar="TEXT", help="A deployment's or a trace's id, kept for good.")
    ] = None,
    expect: Annotated[
        str | None, Option(metavar="JSON", help="Refuse unless this is the reconciled claim.")
    ] = None,
    any_claim: Annotated[
        bool,
        Option(
            "--any-claim",
            help="Run on whatever the witnesses agree, even a no. Only where the policy lists no "
            "actions.",
        ),
    ] = False,
    wait: Annotated[
        str, Option(metavar="5m", help="Wait this long for a PROCEED, and for approvals.")
    ] = "0s",
    allow_single: Annotated[
        bool,
        Option(
            "--allow-single",
            help="Accept a verdict that rests on one witness. Only under a built-in policy: a "
            "written one decides this itself.",
        ),
    ] = False,
    idempotent: Annotated[
        bool,
        Option(
            "--idempotent",
            help="It may run again after a failure, with the same key. Only under a built-in "
            "policy: a written one decides this itself.",
        ),
    ] = False,
    scope: Annotated[
        Scope,
        Option(
            help="A local or reversible action may rest on your own recollection. A written "
            "policy must declare that scope."
        ),
    ] = "shared",
    memory: Annotated[
        list[str] | None,
        Option(metavar="ID", help="A memory that must be live, checked and uncontested."),
    ] = None,
) -> dict[str, Any]:
    """The flags of `run` and `check`, as the gate takes them."""
    return {
        "action": action,
        "arguments": _arguments(arguments),
        "expect": None if expect is None else required_claim(json_value(expect)),
        "policy": policy,
        "when": when or [],
        "any_claim": any_claim,
        "max_age": None if max_age is None else duration(max_age),
        "ref": ref,
        "wait": duration(wait),
        "allow_single": allow_single,
        "idempotent": idempotent,
        "scope": scope,
        "memories": memory or [],
    }


@commands.add("run")
@gathered("terms", _terms)
def run(
    event: EventArgument,
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND…", help="It is run without a shell.")
    ],
    call: SignerOnly,
    terms: dict[str, Any],
    secret: SecretOption = None,
    pass_env: PassEnvOption = None,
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
    given, relay = terms.pop("arguments"), signals.Relay()
    environment, secrets = inherited(call, pass_env or ()), read_secrets(secret or ())
    bound = with_digests(given | {"command": command}, secrets, event, terms["action"])
    with ExitStack() as stack:
        try:
            stack.enter_context(signals.handled(relay))
            folder = TemporaryDirectory(prefix="cowitness-", ignore_cleanup_errors=True)
            claim_file = Path(stack.enter_context(folder), "claim.json")
            stack.enter_context(hinting(_REFUSAL_HINTS))
            permit = call.ledger.authorise(event, arguments=bound, **terms)
            relay.hold()
        except KeyboardInterrupt:
            raise ActionRefused("interrupted", "The command was not started.") from None
        try:
            environment.pop("COWITNESS_CLAIM", None)  # an outer run's
            environment |= _permit_variables(permit, claim_file, given)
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


@commands.add("check")
@gathered("terms", _terms)
def check(
    event: EventArgument,
    call: SignerAndJson,
    terms: dict[str, Any],
    command: Annotated[
        list[str] | None,
        Argument(metavar="[-- COMMAND…]", help="Without it, the one that was asked for or tried."),
    ] = None,
    secret: SecretOption = None,
) -> None:
    """Ask whether `run` would start, and write nothing. Exits 0, or 125."""
    given = terms.pop("arguments")
    bound = (
        given | {"command": command} if command else _as_before(call, event, terms["action"], given)
    )
    bound = with_digests(bound, read_secrets(secret or ()), event, terms["action"])
    with hinting(_REFUSAL_HINTS):
        allowed = call.ledger.check(event, arguments=bound, **terms)
    call.report(allowed, f"{allowed.action} may run now, on {shown(allowed.claim, 400)}.")


@commands.add("actions")
@filtered
def actions(
    call: AsAndJson,
    where: EventFilter,
    in_doubt: Annotated[
        bool,
        Option(
            "--in-doubt", help="Only those running, dead or failed, and not released or closed."
        ),
    ] = False,
    superseded: Annotated[
        bool, Option("--superseded", help="Only those whose verdict no longer stands.")
    ] = False,
    newest_first: NewestFirst = False,
) -> None:
    """List the authorised actions, by event. --since and --until go by each action's own time."""
    found = call.reading.actions(
        in_doubt=in_doubt, superseded=superseded, where=where, newest_first=newest_first
    )
    if call.report_each(found, lambda each: f"{each.event}: {action_line(each)}") and in_doubt:
        call.advise("Check what happened. Then `release` lets one run again, and `close` ends it.")


@commands.add("release")
def release(
    event: EventArgument,
    call: SignerAndJson,
    action: ActionOption,
    reason: ReasonOption,
    seen: SeenOption = None,
    waive: Annotated[bool, Option("--waive", help="Let this event past once_per.")] = False,
) -> None:
    """As a person who has checked what happened, let an action run once more, or lift denials."""
    receipt = call.ledger.release(event, action, reason=reason, seen=seen, waive=waive)
    entries = session_of(call.ledger).event(event, call.by).state.entries
    denials = getattr(entries[receipt.statement].record, "lifts", ())
    lifted = [f"It lifts the denial by {entries[each].record.by}." for each in denials]
    call.report(receipt, f"Released {action} at entry {receipt.index}.", *lifted)


@commands.add("close")
def close(
    event: EventArgument,
    call: SignerAndJson,
    action: ActionOption,
    reason: ReasonOption,
    seen: SeenOption = None,
) -> None:
    """As a person who has checked what happened, end a failed or doubtful attempt.

    It no longer waits for anyone, and the action does not run again.
    """
    receipt = call.ledger.close_action(event, action, reason=reason, seen=seen)
    call.report(receipt, f"Closed {action} at entry {receipt.index}. It does not run again.")


def _arguments(text: str | None) -> dict[str, Any]:
    given = {} if text is None else json_value(text)
    if not isinstance(given, dict) or given.keys() & {"command", DIGESTS}:
        raise InvalidInput(
            "bad-json",
            f"--arguments takes a JSON object, in which `command` and `{DIGESTS}` are reserved.",
            hint="""Write it like '{"release": "v41"}'.""",
        )
    if len(json.dumps(given)) > _CLAIM_IN_ENVIRONMENT:
        raise InvalidInput("too-large", "--arguments may have 64 KiB, to fit in a variable.")
    return given


def _as_before(call: Call, event: str, action: str, given: dict[str, Any]) -> Any:
    """These arguments, with the command of the try to repeat or of the caller's own request."""
    try:
        loaded = session_of(call.ledger).event(event)
    except (NotFound, Refused):
        return given  # the gate says why
    contents, held = session_of(call.ledger).contents(loaded), loaded.state.held.get(fold(action))
    requests = [
        each for each in requests_of(loaded, contents) if fold(each.by) == fold(call.by or "")
    ]
    earlier = [contents.document(loaded.state, held.authorisation).get("arguments")] if held else []
    earlier += [each.arguments for each in requests if fold(each.action) == fold(action)]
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
