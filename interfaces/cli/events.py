"""Commands that open and reopen events, give testimony and read verdicts."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.consensus import ConsensusVerdict
from cowitness.interfaces.cli import status_text
from cowitness.interfaces.cli.call import AsAndJson, AsOnly, Call, SignerAndJson
from cowitness.interfaces.cli.filters import NewestFirst, Short, filtered
from cowitness.interfaces.cli.options import (
    EventArgument,
    ReasonOption,
    duration,
    json_value,
    labels,
)
from cowitness.interfaces.cli.output import hinting, say, say_file, table, when
from cowitness.ledger import Evidence, Receipt
from cowitness.ledger.claims.evidence import is_uri
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.results.views import Status, Terms

HALTED, PENDING = 3, 4

AmendOption = Annotated[bool, Option("--amend", help="Replace your earlier claim, on the record.")]

_RARE = (
    "abstained",
    "late",
    "failed",
    "pending",
    "equivocated",
)  # columns that are left out if all 0
_LINES = re.compile(r"(.+)#L([0-9]+)(?:-L?([0-9]+))?")


def open_event(
    event: EventArgument,
    call: AsAndJson,
    witness: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeatable. A policy's panel needs none.")
    ] = None,
    policy: Annotated[str, Option(metavar="NAME", help="How it is decided.")] = "majority",
    oracle: Annotated[
        list[str] | None, Option(metavar="NAME", help="A system of record, which overrules a vote.")
    ] = None,
    deadline: Annotated[
        str | None, Option(metavar="10m", help="Testimony after this is kept, but not counted.")
    ] = None,
    org: Annotated[
        list[str] | None, Option(metavar="NAME", help="Limit the event to these organisations.")
    ] = None,
    question: Annotated[
        str | None, Option(metavar="TEXT", help="What the witnesses are asked. It can be erased.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Repeatable. It is kept for good.")
    ] = None,
) -> None:
    """Name an event's witnesses and its policy.

    A written policy decides who may open its events, and who may be named. If
    it has a panel, those are the witnesses, and all its oracles are asked.
    """
    listed = any("," in name for name in (*(witness or ()), *(oracle or ())))
    hints = {
        "no-witnesses": "Name each with --witness NAME.",
        "oracle-required": "Name one with --oracle NAME.",
        "unknown-principal": "Repeat the flag for each name: --witness a --witness b"
        if listed
        else "Check the spelling against `cowitness principals`, or enroll it.",
    }
    with hinting(hints):
        terms = call.ledger.open(
            event,
            witness or (),
            policy=policy,
            oracles=oracle or (),
            deadline=None if deadline is None else duration(deadline),
            orgs=org or None,
            question=question,
            labels=labels(label),
        )
    opened = f"{terms.event} was already open" if terms.repeated else f"Opened {terms.event}"
    call.report(terms, f"{opened} under {terms.policy}: {_needs(terms)}.")


def reopen(
    event: EventArgument,
    call: AsAndJson,
    reason: ReasonOption,
    deadline: Annotated[
        str | None, Option(metavar="10m", help="From now. Default: as long as the last.")
    ] = None,
    question: Annotated[
        str | None,
        Option(metavar="TEXT", help="A new question. Only for a person who may rule."),
    ] = None,
) -> None:
    """Ask an event's witnesses again, under its policy's newest version.

    Earlier testimony stays on record and stops counting. Attempts and denials
    stay, so nothing runs twice.

    The opener may reopen an event that halted for too few answers, is too old
    for an action, or whose policy changed. A person who may rule on it can
    reopen any event that is not void.
    """
    terms = call.ledger.reopen(
        event,
        reason=reason,
        deadline=None if deadline is None else duration(deadline),
        question=question,
    )
    call.report(
        terms,
        f"Reopened {terms.event} for round {terms.round} under {terms.policy}: {_needs(terms)}.",
        f"Earlier testimony no longer counts. Asked again: "
        f"{', '.join([*terms.witnesses, *terms.oracles])}",
    )


def awaiting(
    call: SignerAndJson,
    start: Annotated[int, Option("--from", metavar="N", min=0, help="Begin at this entry.")] = 0,
    undecided: Annotated[
        bool, Option("--undecided", help="Only those that your word can still decide.")
    ] = False,
) -> None:
    """List the events that name you, and on which you have not spoken."""
    found = call.reading.awaiting(undecided=undecided, start=start)
    call.report_each(found, _awaited)


def attest(
    event: EventArgument,
    call: SignerAndJson,
    claim: Annotated[str, Option(metavar="JSON", help="An object; @FILE or - to read one.")],
    evidence: Annotated[
        list[str] | None,
        Option(metavar="FILE|URI", help="A file is stored. FILE#L10-20 points at lines."),
    ] = None,
    output: Annotated[
        str | None, Option(metavar="TEXT", help="A tool's output, as evidence.")
    ] = None,
    step: Annotated[str | None, Option(metavar="TEXT", help="How you got the evidence.")] = None,
    amend: AmendOption = False,
) -> None:
    """Sign what you recall of an event, as a witness or an oracle."""
    cited = [named_evidence(each, step) for each in evidence or ()]
    if output is not None or (step and not cited):
        cited.append(Evidence(output=output, step=step))
    receipt = call.ledger.attest(event, json_value(claim), evidence=cited, amend=amend)
    report_receipt(call, event, receipt)


def abstain(event: EventArgument, call: SignerAndJson, amend: AmendOption = False) -> None:
    """Sign that you do not know, which takes you out of the vote."""
    report_receipt(call, event, call.ledger.abstain(event, amend=amend))


def status(
    event: EventArgument,
    call: AsAndJson,
    wait: Annotated[
        str | None, Option(metavar="5m", help="Wait this long while it is pending.")
    ] = None,
) -> None:
    """Show the claims, the verdict and why. Exits 3 for a halt and 4 while pending."""
    found = call.reading.status(event) if wait is None else call.reading.wait(event, duration(wait))
    call.report(found, *status_text.full(found))
    if not found.verdict.proceeds:
        raise Exit(HALTED if found.verdict.halts else PENDING)


@filtered
def events(
    call: AsAndJson,
    where: EventFilter,
    verdict: Annotated[
        ConsensusVerdict | None, Option(case_sensitive=False, help="Only those with this verdict.")
    ] = None,
    failed: Annotated[
        bool, Option("--failed", help="Only those with a witness or an oracle that has failed.")
    ] = False,
    newest_first: NewestFirst = False,
    short: Short = False,
) -> None:
    """List the events with their verdicts, oldest first."""
    found = call.reading.events(
        where=replace(where, verdict=verdict),
        newest_first=newest_first,
        short=short or not call.as_json,
        failed=failed,
    )
    if failed:
        call.report_each(found, _with_failures, "No witness or oracle has failed.")
    else:
        call.report_each(found, _summary, "No events.")


@filtered
def witnesses(call: AsAndJson, where: EventFilter) -> None:
    """Count how often each witness spoke, failed, was silent, dissented and was overruled."""
    records = call.reading.witnesses(where=where)
    if call.as_json or not records:
        call.report_each(records, str, "No events.")
        return
    rows = [each.to_json() for each in records]
    shown = [name for name in rows[0] if name not in _RARE or any(row[name] for row in rows)]
    heads = [name.replace("_", " ") for name in shown]
    say(*table([heads, *([str(row[name]) for name in shown] for row in rows)]))


def evidence(
    event: EventArgument,
    digest: Annotated[str, Argument(help="The file's digest, from `explain` or `status --json`.")],
    call: AsOnly,
) -> None:
    """Write a stored evidence file to standard output."""
    say_file(call.ledger.evidence(event, digest))


def report_receipt(call: Call, event: str, receipt: Receipt) -> None:
    """For a person, also where the event now stands."""
    if call.as_json:
        return call.report(receipt)
    now = call.ledger.status(event)
    recorded = "Already on record" if receipt.repeated else "Recorded"
    return say(f"{recorded} as entry {receipt.index}.", *status_text.verdict(now))


def _summary(status: Status) -> str:
    too_long = status.abridged and status.verdict.proceeds and not (status.claim or status.erased)
    return status_text.summary(status) + "  (a long claim; see status)" * too_long


def _with_failures(status: Status) -> list[str]:
    return [_summary(status), *table(status_text.failures(status), "  ")]


def _awaited(terms: Terms) -> list[str]:
    lines = [f"{terms.event}: {_needs(terms)}" + f" (round {terms.round})" * (terms.round > 1)]
    lines += [f"  {terms.question}"] * bool(terms.question)
    if terms.form:
        lines.append(f"  fields: {', '.join(terms.form['properties'])}")
    return lines


def _needs(terms: Terms) -> str:
    return terms.needs + (f", by {when(terms.deadline)}" if terms.deadline else "")


def named_evidence(text: str, step: str | None) -> Evidence:
    if is_uri(text) and not any(Path(t[:200]).is_file() for t in (text, text.partition(":")[0])):
        return Evidence(uri=text, step=step)
    pointed = None if Path(text).is_file() else _LINES.fullmatch(text)
    if pointed is None:
        return Evidence.file(text, step=step)
    return Evidence.file(pointed[1], lines="-".join(filter(None, pointed.groups()[1:])), step=step)
