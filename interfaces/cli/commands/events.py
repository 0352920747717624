"""Commands that open, join and reopen events, give testimony and read verdicts."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from cowitness.common.text import when
from cowitness.consensus.records.content import URI_PATTERN
from cowitness.interfaces.cli import status_text
from cowitness.interfaces.cli.call import AsAndJson, AsOnly, Call, SignerAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import hinting, say, say_file, table
from cowitness.ledger import Evidence, Ledger, Receipt, Status, Terms

commands = Commands("Witness")

HALTED, PENDING = 3, 4

_HIDDEN_IF_ALL_ZERO = ("abstained", "late", "failed", "pending", "equivocated")
_LINES = re.compile(r"(.+)#L([0-9]+)(?:-L?([0-9]+))?")


@commands.add("open", Ledger.open)
def open_event(call: AsAndJson, **given: Any) -> None:
    has_commas = any("," in name for name in given.get("witnesses", ()) + given.get("oracles", ()))
    hints = {
        "no-witnesses": "Name each with --witness NAME.",
        "oracle-required": "Name one with --oracle NAME.",
        "unknown-principal": "Repeat the flag for each name: --witness a --witness b"
        if has_commas
        else "Check the spelling against `cowitness principals`, or enroll it.",
    }
    with hinting(hints):
        terms = call.ledger.open(**given)
    opened = f"{terms.event} was already open" if terms.repeated else f"Opened {terms.event}"
    call.report(terms, f"{opened} under {terms.policy}: {_needs(terms)}.")


@commands.add("join", Ledger.join)
def join(call: AsAndJson, **given: Any) -> None:
    """Find a key's recent event, or open its next one, and print the event's id."""
    terms = call.ledger.join(**given)
    done = "Joined" if terms.repeated else "Opened"
    call.remark(f"{done} {terms.event} under {terms.policy}: {terms.needs}.")
    call.report(terms, terms.event)


@commands.add("reopen", Ledger.reopen, without=["as_opener"])
def reopen(call: AsAndJson, **given: Any) -> None:
    terms = call.ledger.reopen(**given)
    call.report(
        terms,
        f"Reopened {terms.event} for round {terms.round} under {terms.policy}: {_needs(terms)}.",
        f"Earlier testimony no longer counts. Asked again: "
        f"{', '.join([*terms.witnesses, *terms.oracles])}",
    )


@commands.add("awaiting", Ledger.awaiting)
def awaiting(call: SignerAndJson, **given: Any) -> None:
    call.report_each(call.reading.awaiting(**given), _awaited)


@commands.add("attest", Ledger.attest, flags={"claim": "--claim"})
def attest(
    call: SignerAndJson,
    evidence: Annotated[
        list[str] | None,
        Option(metavar="FILE|URI", help="A file is stored. FILE#L10-20 points at lines."),
    ] = None,
    output: Annotated[
        str | None, Option(metavar="TEXT", help="A tool's output, as evidence.")
    ] = None,
    step: Annotated[str | None, Option(metavar="TEXT", help="How you got the evidence.")] = None,
    **given: Any,
) -> None:
    cited = [named_evidence(each, step) for each in evidence or ()]
    if output is not None or (step and not cited):
        cited.append(Evidence(output=output, step=step))
    report_receipt(call, given["event"], call.ledger.attest(**given, evidence=cited))


@commands.add("abstain", Ledger.abstain)
def abstain(call: SignerAndJson, **given: Any) -> None:
    report_receipt(call, given["event"], call.ledger.abstain(**given))


@commands.add("status", Ledger.status)
def status(
    call: AsAndJson,
    wait: Annotated[
        str | None, Option(metavar="5m", help="Wait this long while it is pending.")
    ] = None,
    **given: Any,
) -> None:
    """Show the claims, the verdict and why. Exits 3 for a halt and 4 while pending."""
    ledger = call.reading
    found = ledger.status(**given) if wait is None else ledger.wait(**given, timeout=duration(wait))
    call.report(found, *status_text.full(found))
    if not found.verdict.proceeds:
        raise Exit(HALTED if found.verdict.halts else PENDING)


@commands.add("events", Ledger.events)
def events(call: AsAndJson, **given: Any) -> None:
    given["short"] |= not call.as_json
    found = call.reading.events(**given)
    if given["failed"]:
        call.report_each(found, _with_failures, "No witness or oracle has failed.")
    else:
        call.report_each(found, _summary, "No events.")


@commands.add("witnesses", Ledger.witnesses)
def witnesses(call: AsAndJson, **given: Any) -> None:
    records = call.reading.witnesses(**given)
    if call.as_json or not records:
        call.report_each(records, str, "No events.")
        return
    rows = [each.to_json() for each in records]
    shown = [
        name for name in rows[0] if name not in _HIDDEN_IF_ALL_ZERO or any(r[name] for r in rows)
    ]
    heads = [name.replace("_", " ") for name in shown]
    say(*table([heads, *([str(row[name]) for name in shown] for row in rows)]))


@commands.add("evidence", Ledger.evidence)
def evidence(call: AsOnly, **given: Any) -> None:
    """Write a stored evidence file to standard output."""
    say_file(call.ledger.evidence(**given))


def report_receipt(call: Call, event: str, receipt: Receipt) -> None:
    """For a person, also where the event now stands."""
    if call.as_json:
        return call.report(receipt)
    now = call.ledger.status(event)
    recorded = "Already on record" if receipt.repeated else "Recorded"
    return say(f"{recorded} as entry {receipt.index}.", *status_text.verdict(now))


def _summary(status: Status) -> str:
    too_long = status.abridged and status.verdict.proceeds and not (status.claim or status.erased)
    return status_text.summary(status) + ("  (a long claim; see status)" if too_long else "")


def _with_failures(status: Status) -> list[str]:
    return [_summary(status), *table(status_text.failures(status), "  ")]


def _awaited(terms: Terms) -> list[str]:
    later_round = f" (round {terms.round})" if terms.round > 1 else ""
    lines = [f"{terms.event}: {_needs(terms)}{later_round}"]
    if terms.question:
        lines.append(f"  {terms.question}")
    if terms.form:
        lines.append(f"  fields: {', '.join(terms.form['properties'])}")
    return lines


def _needs(terms: Terms) -> str:
    return terms.needs + (f", by {when(terms.deadline)}" if terms.deadline else "")


def named_evidence(text: str, step: str | None) -> Evidence:
    is_file = any(Path(each[:200]).is_file() for each in (text, text.partition(":")[0]))
    if re.fullmatch(URI_PATTERN, text) and not is_file:
        return Evidence(uri=text, step=step)
    pointed = None if Path(text).is_file() else _LINES.fullmatch(text)
    if pointed is None:
        return Evidence.file(text, step=step)
    return Evidence.file(pointed[1], lines="-".join(filter(None, pointed.groups()[1:])), step=step)
