"""Commands for the people and verifiers who settle disputes."""

from typing import Annotated

from typer import Argument, Option

from cowitness.consensus.records.events import FindingResult
from cowitness.interfaces.cli import status_text, story_text
from cowitness.interfaces.cli.call import AsAndJson, SignerAndJson
from cowitness.interfaces.cli.commands.events import report_receipt
from cowitness.interfaces.cli.filters import NewestFirst, Short, filtered
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import PERSON_HINT, EventArgument, ReasonOption, json_value
from cowitness.interfaces.cli.output import clipped, hinting, say, table, when
from cowitness.ledger import InvalidInput, Status, wording
from cowitness.ledger.gate.conditions import required_claim
from cowitness.ledger.results.search import EventFilter

commands = Commands("Act and settle")

_STATEMENT_SHOWN = 12
_RULING_HINTS = {
    "bad-ruling": "Give --accept WITNESS, --claim JSON or --void.",
    "no-such-claim": "See who claimed what with: cowitness status EVENT",
    "not-human": f"{PERSON_HINT} --role resolver",
    "unknown-event": "List those that wait for you with: cowitness disputes --as NAME",
}


@commands.add("disputes")
@filtered
def disputes(
    call: AsAndJson, where: EventFilter, newest_first: NewestFirst = False, short: Short = False
) -> None:
    """List the events that wait for a person, halted or held up, oldest first."""
    short = short or not call.as_json
    found = call.reading.disputes(where=where, newest_first=newest_first, short=short)
    none = "Nothing waits for a person." if where == EventFilter() else "No dispute matches."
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
    since += f", in round {status.round}" * (status.round > 1)
    speakers = (*status.witnesses, *status.oracles)
    claims = status_text.claims(status)
    stated = (said for each in speakers for said in each.statements if said.claim_digest)
    if status.abridged and not all(said.claim for said in stated):
        differing = clipped(", ".join(status.differing_fields), 200) or "no field"
        claims = [f"  The claims are too long to list; see status. They differ in: {differing}"]
    return [headline + since, *meaning, *claims, *table(status_text.failures(status), "  "), ""]


@commands.add("explain")
def explain(event: EventArgument, call: AsAndJson) -> None:
    """Tell an event's whole story in order, with why each losing claim lost."""
    steps = call.reading.explain(event)
    if call.as_json:
        for step in steps:
            call.report(step)
    else:
        now = call.reading.status(event)
        say(*story_text.story(steps), "", *status_text.verdict(now))
        say(*table(status_text.failures(now)))


@commands.add("resolve")
def resolve(
    event: EventArgument,
    call: SignerAndJson,
    reason: ReasonOption,
    accept: Annotated[
        str | None, Option(metavar="WITNESS", help="This witness's or oracle's claim stands.")
    ] = None,
    claim: Annotated[
        str | None, Option(metavar="JSON", help="Another claim stands, under your signature.")
    ] = None,
    void: Annotated[bool, Option("--void", help="Nothing stands. This is final.")] = False,
    replace: Annotated[bool, Option("--replace", help="Overrule an earlier ruling.")] = False,
    seen: Annotated[
        str | None,
        Option(metavar="DIGEST", help="From status --json: refuse if the testimony has changed."),
    ] = None,
) -> None:
    """As a person, rule on an event: accept a claim, state another, or void it."""
    with hinting(_RULING_HINTS):
        receipt = call.ledger.resolve(
            event,
            reason=reason,
            accept=accept,
            claim=None if claim is None else required_claim(json_value(claim)),
            void=void,
            replace=replace,
            seen=seen,
        )
        report_receipt(call, event, receipt)
    if not call.as_json:
        now = call.ledger.status(event)
        if now.unfinished_rulings:
            say(f"The verdict changes once {now.rulings_needed} people give the same ruling.")
        for action in now.actions:
            if action.superseded and not action.reviewed:
                say(f"Look again at {wording.action_line(action)}")


@commands.add("brief")
def brief(
    call: SignerAndJson,
    event: Annotated[
        str | None, Argument(metavar="[EVENT]", help="Without it, list the briefs that wait.")
    ] = None,
) -> None:
    """As a verifier, read the conflicting claims and their evidence, without names or counts."""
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
