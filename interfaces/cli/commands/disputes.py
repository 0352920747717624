"""Commands for the people and verifiers who settle disputes."""

from typing import Annotated, Any

from typer import Argument, Option

from cowitness.common.text import clipped, when
from cowitness.consensus.records.events import FindingResult
from cowitness.interfaces.cli import status_text, story_text
from cowitness.interfaces.cli.call import AsAndJson, SignerAndJson
from cowitness.interfaces.cli.commands.events import report_receipt
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import PERSON_HINT, EventArgument, ReasonOption
from cowitness.interfaces.cli.output import hinting, say, table
from cowitness.ledger import EventFilter, InvalidInput, Ledger, Status, wording

commands = Commands("Act and settle")

_STATEMENT_SHOWN = 12
_RULING_HINTS = {
    "bad-ruling": "Give --accept WITNESS, --claim JSON or --void.",
    "no-such-claim": "See who claimed what with: cowitness status EVENT",
    "not-human": f"{PERSON_HINT} --role resolver",
    "unknown-event": "List those that wait for you with: cowitness disputes --as NAME",
}


@commands.add("disputes", Ledger.disputes)
def disputes(call: AsAndJson, **given: Any) -> None:
    given["short"] |= not call.as_json
    found, is_filtered = call.reading.disputes(**given), given["where"] != EventFilter()
    none = "No dispute matches." if is_filtered else "Nothing waits for a person."
    waiting = call.report_each(found, _dispute_lines, none)
    if waiting:
        call.advise(
            f"{waiting} waiting. Next:",
            "  cowitness explain EVENT",
            "  cowitness resolve EVENT --as NAME --accept WITNESS --reason TEXT",
            "  cowitness reopen EVENT --as NAME --reason TEXT",
        )


def _dispute_lines(status: Status) -> list[str]:
    headline, *meaning = status_text.verdict(status)
    since = f" since {when(status.receipt.time)}" if status.receipt else ""
    if status.round > 1:
        since += f", in round {status.round}"
    speakers = (*status.witnesses, *status.oracles)
    claims = status_text.claims(status)
    stated = (said for each in speakers for said in each.statements if said.claim_digest)
    if status.abridged and not all(said.claim for said in stated):
        differing = clipped(", ".join(status.differing_fields), 200) or "no field"
        claims = [f"  The claims are too long to list; see status. They differ in: {differing}"]
    return [headline + since, *meaning, *claims, *table(status_text.failures(status), "  "), ""]


@commands.add("explain", Ledger.explain)
def explain(event: EventArgument, call: AsAndJson) -> None:
    steps = call.reading.explain(event)
    if call.as_json:
        for step in steps:
            call.report(step)
    else:
        now = call.reading.status(event)
        say(*story_text.story(steps), "", *status_text.verdict(now))
        say(*table(status_text.failures(now)))


@commands.add("resolve", Ledger.resolve)
def resolve(call: SignerAndJson, **given: Any) -> None:
    with hinting(_RULING_HINTS):
        report_receipt(call, given["event"], call.ledger.resolve(**given))
    if not call.as_json:
        now = call.ledger.status(given["event"])
        if now.unfinished_rulings:
            say(f"The verdict changes once {now.rulings_needed} people give the same ruling.")
        for action in now.actions:
            if action.superseded and not action.reviewed:
                say(f"Look again at {wording.action_line(action)}")


@commands.add("brief", Ledger.brief, without=["seen"])
def brief(
    call: SignerAndJson,
    event: Annotated[
        str | None, Argument(metavar="[EVENT]", help="Without it, list the briefs that wait.")
    ] = None,
) -> None:
    if event is None:
        waiting = [{"event": each} for each in call.ledger.briefs()]
        call.report_each(waiting, lambda each: each["event"], "No brief waits for you.")
    else:
        found = call.ledger.brief(event)
        pin = f"To answer this brief, give `finding` --brief {found.statement[:_STATEMENT_SHOWN]}"
        call.report(found, *story_text.brief(found), "", pin)


@commands.add("finding")
def finding(
    event: EventArgument,
    call: SignerAndJson,
    reason: ReasonOption,
    uphold: Annotated[
        str | None, Option(metavar="LABEL", help="This claim's evidence holds.")
    ] = None,
    equal: Annotated[bool, Option("--equal", help="The evidence is equal.")] = False,
    neither: Annotated[bool, Option("--neither", help="None of the claims holds.")] = False,
    unable: Annotated[bool, Option("--unable", help="You cannot judge it.")] = False,
    read: Annotated[
        str | None,
        Option("--brief", metavar="ID", help="The brief that you read; refused if it has changed."),
    ] = None,
) -> None:
    """As a verifier, sign what you found. All but --uphold send the event to a person."""
    flags: dict[FindingResult, bool] = {"upheld": uphold is not None, "equal": equal}
    flags |= {"neither": neither, "unable": unable}
    results = [result for result, given in flags.items() if given]
    if len(results) != 1:
        raise InvalidInput("bad-finding", "Give one of --uphold, --equal, --neither and --unable.")
    found = call.ledger.brief(event, seen=read)
    receipt = call.ledger.file_finding(found, results[0], claim=uphold, reason=reason)
    call.report(receipt, f"Recorded as entry {receipt.index}.")
