"""Commands with which people approve, deny and review actions."""

import shlex
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

from typer import Option

from cowitness.common.text import fold, quoted
from cowitness.consensus.actions.oversight import check_answer
from cowitness.interfaces.cli.call import AsAndJson, Call, SignerAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import EventArgument, ReasonOption
from cowitness.interfaces.cli.output import hinting, shown, table, when
from cowitness.ledger import ApprovalRequest, NotFound, Receipt, Refused
from cowitness.ledger.results.views import PersonsAnswer
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.wording import request_line

commands = Commands("Act and settle")

ActionOption = Annotated[str, Option(metavar="NAME", help="The action's name.")]

_HINTS = dict.fromkeys(("not-human", "missing-role"), "Leave it to a person whom the policy lists.")
_ID_SHOWN = 12
_RESOLVERS = "the event's resolvers"
_WHOLE = 2**22  # no one should approve what they were not shown


@commands.add("approvals")
def approvals(
    call: AsAndJson,
    stranded: Annotated[
        bool, Option("--stranded", help="Only those that would not run even if approved.")
    ] = False,
) -> None:
    """List the requests that wait for people's approval, and then the stranded ones.

    With --json, the stranded ones are listed only by --stranded.
    """
    found = call.reading.approvals(stranded=stranded)
    if not (stranded or call.as_json):
        found = chain(found, call.reading.approvals(stranded=True))

    def describe(request: ApprovalRequest) -> list[str]:
        is_offered = call.is_for_a_person and not request.obstacle
        return [*_in_full(request), *[_command(request)] * is_offered, ""]

    call.report_each(
        found, describe, "No request is stranded." if stranded else "No request waits."
    )


@commands.add("approve")
def approve(
    event: EventArgument,
    call: SignerAndJson,
    action: ActionOption,
    reason: ReasonOption,
    request: Annotated[
        str | None, Option(metavar="ID", help="The request that you read. Refuse any other.")
    ] = None,
) -> None:
    """As a person, approve one request: one run by its actor, with its arguments.

    In a terminal it shows the request and asks. Otherwise, and with --json, it
    needs --request once the event has had more than one for the action.
    """
    with hinting(_HINTS):
        if call.can_ask:
            request = _confirmed(call, event, action, request)
        receipt = call.ledger.approve(event, action, reason=reason, request=request)
    _report(call, event, action, receipt, "Approved")


@commands.add("deny")
def deny(
    event: EventArgument,
    call: SignerAndJson,
    action: ActionOption,
    reason: ReasonOption,
    withdraw: Annotated[
        bool, Option("--withdraw", help="Take back your denial or approval, and give neither.")
    ] = False,
) -> None:
    """As a person, forbid an action on this event, whatever its arguments.

    The actor is told your reason. The denial stands until you withdraw it, and
    approving a corrected request lifts it for that request alone.
    """
    with hinting(_HINTS):
        receipt = call.ledger.deny(event, action, reason=reason, withdraw=withdraw)
    _report(call, event, action, receipt, "Withdrew your word on" if withdraw else "Denied")


@commands.add("review")
def review(
    event: EventArgument, call: SignerAndJson, action: ActionOption, reason: ReasonOption
) -> None:
    """As a person, record that you looked at a superseded action. It does not run again."""
    with hinting(_HINTS):
        receipt = call.ledger.review(event, action, reason=reason)
    call.report(receipt, f"Reviewed {action} at entry {receipt.index}.")


def _confirmed(call: Call, event: str, action: str, id_start: str | None) -> str:
    """Shows the request and asks. Returns its id, so that no later one is signed in its place."""
    found = [
        each for each in _requests(call, event, action) if each.request.startswith(id_start or "")
    ]
    found = [each for each in found if not each.obstacle] or found
    if not found:
        message = f"No such request to run {quoted(action)} waits on {quoted(event)}."
        raise NotFound("no-request", message, "See: cowitness approvals")
    for each in found:
        call.remark(*_in_full(each), "")
    if len(found) > 1:
        message = f"There are {len(found)} requests to run {quoted(action)}."
        raise Refused("ambiguous-request", message, "Name the one that you mean with --request.")
    _check_may_approve(call, found[0])
    call.confirm("Approve this request?", "Nothing was signed.")
    return found[0].request


def _check_may_approve(call: Call, request: ApprovalRequest) -> None:
    """Raises what the ledger would, so that no one is asked a question that they cannot answer."""
    session = session_of(call.ledger)
    loaded = session.event(request.event)
    person = loaded.registry.active(session.name(loaded.registry, None))
    asked = loaded.permission(request.action, session.contents(loaded))
    check_answer(asked, person, "approved", request.request)


def _requests(call: Call, event: str, action: str) -> list[ApprovalRequest]:
    requests = call.ledger.status(event).requests
    return [each for each in requests if fold(each.action) == fold(action)]


def _report(call: Call, event: str, action: str, receipt: Receipt, did: str) -> None:
    requests = [] if call.as_json else _requests(call, event, action)
    call.report(receipt, f"{did} {action} at entry {receipt.index}.", *map(request_line, requests))


def _in_full(request: ApprovalRequest) -> list[str]:
    facts = [("Request", request.request[:_ID_SHOWN])]
    facts += [("Question", request.question)] if request.question else []
    facts += [("Arguments", shown(request.arguments, _WHOLE))]
    facts += [("Claim", shown(request.claim, _WHOLE))]
    facts += [("Condition", f"{each}, checked again when it runs") for each in request.when]
    facts += [("Asked in", f"{request.ref}; the run may have another ref")] if request.ref else []
    facts += [("Retries", "it is idempotent, and may retry unasked")] * request.idempotent
    facts += [("Denied", _answer(each)) for each in request.denials]
    facts += [("Approved", _answer(each)) for each in request.approvals]
    if request.obstacle:
        facts += [("STRANDED", f"{request.obstacle.message} ({request.obstacle.code})")]
    else:
        facts += [("Needs", each) for each in _needs(request)]
        if request.approval_lasts:
            facts += [("Lapses", f"an approval counts for {request.approval_lasts} once given")]
    return [
        f"{request.event}: {request.by} asks to run {request.action}, since {when(request.time)}",
        *table(facts, "  "),
    ]


def _answer(answer: PersonsAnswer) -> str:
    lapses = f", until {when(answer.lapses)}" if answer.lapses else ""
    return f"{answer.by} at entry {answer.index}{lapses}: {answer.reason or 'reason withheld'}"


def _needs(request: ApprovalRequest) -> Iterator[str]:
    if (lacking := request.needed - len(request.approvals)) > 0:
        listed = [*(request.approvers or ()), *(f"the team {each}" for each in request.teams)]
        yield f"{lacking} more, of {', '.join(listed) or _RESOLVERS}"
    for denial in request.denials:
        yield f"the approval of {denial.by}, which lifts their denial for this request alone"


def _command(request: ApprovalRequest) -> str:
    words = [request.event, "--action", request.action, "--request", request.request[:_ID_SHOWN]]
    return f"  cowitness approve {shlex.join(words)} --as NAME --reason TEXT"
