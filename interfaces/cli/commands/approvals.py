"""Commands with which people approve, deny and review actions."""

import shlex
from itertools import chain
from typing import Any

from cowitness.common.text import fold, quoted, when
from cowitness.interfaces.cli.call import AsAndJson, Call, SignerAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import hinting, table
from cowitness.ledger import ApprovalRequest, Ledger, NotFound, Receipt, Refused
from cowitness.ledger.wording import request_facts, request_line, request_state

commands = Commands("Act and settle")

_HINTS = dict.fromkeys(("not-human", "missing-role"), "Leave it to a person whom the policy lists.")
_ID_SHOWN = 12
_ACTION_FLAG = {"action": "--action"}


@commands.add("approvals", Ledger.approvals, without=["start"])
def approvals(call: AsAndJson, **given: Any) -> None:
    """List the requests that wait for people's approval, and then the stranded ones.

    With --json, the stranded ones are listed only by --stranded.
    """
    found, stranded = call.reading.approvals(**given), given["stranded"]
    if not (stranded or call.as_json):
        found = chain(found, call.reading.approvals(stranded=True))

    def describe(request: ApprovalRequest) -> list[str]:
        lines = _in_full(request)
        if call.is_for_a_person and not request.obstacle:
            start = request.request[:_ID_SHOWN]
            words = shlex.join([request.event, "--action", request.action, "--request", start])
            lines.append(f"  cowitness approve {words} --as NAME --reason TEXT")
        return [*lines, ""]

    call.report_each(
        found, describe, "No request is stranded." if stranded else "No request waits."
    )


@commands.add("approve", Ledger.approve, flags=_ACTION_FLAG)
def approve(call: SignerAndJson, **given: Any) -> None:
    """As a person, approve one request: one run by its actor, with its arguments.

    In a terminal it shows the request and asks. Otherwise, and with --json, it
    needs --request once the event has had more than one for the action.
    """
    with hinting(_HINTS):
        if call.can_ask:
            given["request"] = _confirmed(
                call, given["event"], given["action"], given.get("request")
            )
        _report(call, given, call.ledger.approve(**given), "Approved")


@commands.add("deny", Ledger.deny, flags=_ACTION_FLAG)
def deny(call: SignerAndJson, **given: Any) -> None:
    did = "Withdrew your word on" if given["withdraw"] else "Denied"
    with hinting(_HINTS):
        _report(call, given, call.ledger.deny(**given), did)


@commands.add("review", Ledger.review, flags=_ACTION_FLAG)
def review(call: SignerAndJson, **given: Any) -> None:
    with hinting(_HINTS):
        receipt = call.ledger.review(**given)
    call.report(receipt, f"Reviewed {given['action']} at entry {receipt.index}.")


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
    request, shown = found[0].request, call.ledger.snapshot(event)
    if refusal := shown.refusal(lambda it: it.approve(event, action, reason="…", request=request)):
        raise refusal  # no one is asked a question that they may not answer
    call.confirm("Approve this request?", "Nothing was signed.")
    return request


def _requests(call: Call, event: str, action: str) -> list[ApprovalRequest]:
    requests = call.ledger.status(event).requests
    return [each for each in requests if fold(each.action) == fold(action)]


def _report(call: Call, given: dict[str, Any], receipt: Receipt, did: str) -> None:
    event, action = given["event"], given["action"]
    requests = [] if call.as_json else _requests(call, event, action)
    call.report(receipt, f"{did} {action} at entry {receipt.index}.", *map(request_line, requests))


def _in_full(request: ApprovalRequest) -> list[str]:
    """The request, with nothing cut short: no one should approve what they were not shown."""
    facts = [("Request", f"{request.request[:_ID_SHOWN]}: {request_state(request)}")]
    facts += [(name.replace("Obstacle", "STRANDED"), fact) for name, fact in request_facts(request)]
    return [
        f"{request.event}: {request.by} asks to run {request.action}, since {when(request.time)}",
        *table(facts, "  "),
    ]
