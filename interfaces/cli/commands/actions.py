"""Commands that gate a user's command, and that list, release and close actions."""

import logging
import threading
from functools import partial
from typing import Annotated, Any, cast

from typer import Argument, Option

from cowitness.common.text import fold
from cowitness.interfaces.actors.command import GatedCommand, check_arguments
from cowitness.interfaces.actors.secrets import DIGESTS, read_secrets, with_digests
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.app import NOT_STARTED, CommandExit
from cowitness.interfaces.cli.call import AsAndJson, Call, SignerAndJson, SignerOnly
from cowitness.interfaces.cli.environment import PassEnvOption, inherited
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import hinting, say, shown
from cowitness.interfaces.parameters import read_labels
from cowitness.ledger import (
    ActionRefused,
    Conditions,
    EventFilter,
    InvalidInput,
    Ledger,
    NotFound,
    Refused,
)
from cowitness.ledger.wording import action_line

commands = Commands("Act and settle")

SecretOption = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="A variable whose value replaces {NAME} in the command, off the record. Repeatable.",
    ),
]
# Whoever is being gated reads these, so none may name a flag or a command that loosens the gate.
_REFUSAL_HINTS = {
    "pending": "`cowitness status EVENT` shows who is silent, and --wait 5m waits for them.",
    "unconditional": "Whoever sets this gate up states that in the policy's actions, or with "
    "--when or --expect.",
}


@commands.add("run", Ledger.authorise, without=["event"])
def run(
    event: Annotated[str, Argument(metavar="EVENT", help="Leave it out with --follow.")],
    call: SignerOnly,
    command: Annotated[
        list[str] | None, Argument(metavar="-- COMMAND…", help="It is run without a shell.")
    ] = None,
    secret: SecretOption = None,
    pass_env: PassEnvOption = None,
    follow: Annotated[
        bool, Option("--follow", help="Run it on each recent or new event, until you stop it.")
    ] = False,
    prefix: Annotated[
        str | None, Option(metavar="TEXT", help="Follow only events whose id starts so.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="Follow only events with this label. Repeatable."),
    ] = None,
    lookback: Annotated[
        str | None, Option(metavar="24h", help="Follow an event for this long after it is opened.")
    ] = None,
    in_doubt_after: Annotated[
        str | None,
        Option(metavar="15m", help="Retry an idempotent action that has no outcome by then."),
    ] = None,
    **given: Any,
) -> None:
    """Run a command once, and only if the verdict permits it.

    Agreement alone runs nothing, since the witnesses may have agreed on a no.
    The policy's actions say what they must agree on, or else --when or --expect
    does. Under a written policy, flags can add to its terms and never loosen them.

    The command gets COWITNESS_EVENT, COWITNESS_ARGUMENTS,
    COWITNESS_IDEMPOTENCY_KEY, COWITNESS_CLAIM_FILE, COWITNESS_LABEL_name for
    each label and, unless the claim is large, COWITNESS_CLAIM and
    COWITNESS_FIELD_name for each field. It gets no variable that
    reaches keys or the ledger, SSH_AUTH_SOCK among them, without --pass-env.
    The exit code is the command's, or 125 if it was not started.
    """
    if not follow and (prefix or label or lookback or in_doubt_after):
        message = "--prefix, --label, --lookback and --in-doubt-after go with --follow."
        raise InvalidInput("bad-usage", message)
    if not (follow or command):
        raise InvalidInput("bad-usage", "Name an event or --follow, then -- and a command.")
    words = command or []
    gated = GatedCommand(
        [event, *words] if follow else words,
        inherited(call, pass_env or ()),
        check_arguments(given.get("arguments", {})),
        read_secrets(secret or ()),
    )
    if follow:
        where = EventFilter(prefix=prefix, labels=read_labels(label or (), "bad-filter"))
        times = {"lookback": lookback, "in_doubt_after": in_doubt_after}
        _follow(call, gated, where, given, {n: duration(t) for n, t in times.items() if t})
    else:
        _run_once(call, gated, event, given)


def _run_once(call: Call, command: GatedCommand, event: str, given: dict[str, Any]) -> None:
    given["arguments"], relay = command.recorded(event, given["action"], {}), signals.Relay()
    try:
        with signals.handled(relay), hinting(_REFUSAL_HINTS):
            permit = call.ledger.authorise(event, **given)
            relay.hold()
            code = command.run(call.ledger, permit, partial(say, err=True), relay.wait_for)
    except KeyboardInterrupt:
        raise ActionRefused("interrupted", "The command was not started.") from None
    raise CommandExit(NOT_STARTED if code is None else code)


def _follow(
    call: Call,
    command: GatedCommand,
    where: EventFilter,
    given: dict[str, Any],
    times: dict[str, float],
) -> None:
    from cowitness.interfaces.actors.follower import Follower

    if given.keys() & {"wait", "memories", "scope"}:
        raise InvalidInput("bad-usage", "--follow takes no --wait, --memory or --scope.")
    follower = Follower(call.ledger, command, where, cast(Conditions, given), **times)
    # Warnings are printed already.
    progress, logger = logging.StreamHandler(), logging.getLogger("cowitness.actors")
    progress.addFilter(lambda record: record.levelno < logging.WARNING)
    logger.addHandler(progress)
    logger.setLevel(logging.INFO)
    stop = threading.Event()
    # A handler must not set an event that its own thread may be in the middle of waiting on.
    with signals.handled(lambda _: threading.Thread(target=stop.set).start()):
        call.remark(f"Following as {call.by}. Ctrl-C stops it, once running commands have ended.")
        follower.run(stop)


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
    event, action, arguments = (
        given["event"],
        given["action"],
        check_arguments(given.get("arguments", {})),
    )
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
