"""Commands with which people approve, deny and review actions."""

import shlex
from typing import Annotated

from typer import Option

from cowitness.interfaces.cli.call import AsAndJson, Call, SignerAndJson
from cowitness.interfaces.cli.options import PERSON_HINT, EventArgument, ReasonOption
from cowitness.interfaces.cli.output import hinting, shown, table, when
from cowitness.interfaces.cli.status_text import request_line
from cowitness.ledger import ApprovalRequest, Receipt
from cowitness.signing.text import fold

ActionOption = Annotated[str, Option(metavar="NAME", help="The action's name.")]

_HINTS = {"not-human": PERSON_HINT}
_WHOLE = 2**22  # no one should approve what they were not shown


def approvals(call: AsAndJson) -> None:
    """List the requests that wait for people's approval."""
    call.report_each(call.reading.approvals(), _lines, "No request waits.")


def approve(
    event: EventArgument,
    call: SignerAndJson,
    action: ActionOption,
    reason: ReasonOption,
    request: Annotated[
        str | None, Option(metavar="ID", help="The request that you read. Refuse any other.")
    ] = None,
) -> None:
    """As a person, approve one run of an action, with the arguments that were asked for."""
    with hinting(_HINTS):
        receipt = call.ledger.approve(event, action, reason=reason, request=request)
    _report(call, event, action, receipt, "Approved")


def deny(
    event: EventArgument,
    call: SignerAndJson,
    action: ActionOption,
    reason: ReasonOption,
    withdraw: Annotated[
        bool, Option("--withdraw", help="Take back your denial or approval, and give neither.")
    ] = False,
) -> None:
    """As a person, forbid an action on this event, whatever its arguments."""
    with hinting(_HINTS):
        receipt = call.ledger.deny(event, action, reason=reason, withdraw=withdraw)
    _report(call, event, action, receipt, "Withdrew your word on" if withdraw else "Denied")


def review(
    event: EventArgument, call: SignerAndJson, action: ActionOption, reason: ReasonOption
) -> None:
    """As a person, record that you looked at a superseded action. It does not run again."""
    with hinting(_HINTS):
        receipt = call.ledger.review(event, action, reason=reason)
    call.report(receipt, f"Reviewed {action} at entry {receipt.index}.")


def _report(call: Call, event: str, action: str, receipt: Receipt, did: str) -> None:
    requests = [] if call.as_json else call.ledger.status(event).requests
    lines = [request_line(each) for each in requests if fold(each.action) == fold(action)]
    call.report(receipt, f"{did} {action} at entry {receipt.index}.", *lines)


def _lines(request: ApprovalRequest) -> list[str]:
    facts = [("Question", request.question)] if request.question else []
    facts += [("Arguments", shown(request.arguments, _WHOLE))]
    facts += [("Claim", shown(request.claim, _WHOLE))]
    facts += [("Condition", f"{each}, checked again when it runs") for each in request.when]
    facts += [("Asked in", f"{request.ref}; the run may have another ref")] if request.ref else []
    facts += [("Retries", "it is idempotent, and may retry unasked")] * request.idempotent
    facts += [("Approved", f"{each.by}: {each.reason}") for each in request.approvals]
    who = ", ".join(request.approvers or ["the event's resolvers"])
    facts += [("Needs", f"{request.needed - len(request.approvals)} more, of {who}")]
    words = [
        "approve",
        request.event,
        "--action",
        request.action,
        "--request",
        request.request[:12],
    ]
    return [
        f"{request.event}: {request.by} asks to run {request.action}, since {when(request.time)}",
        *table(facts, "  "),
        f"  cowitness {shlex.join(words)} --as NAME --reason TEXT",
        "",
    ]
