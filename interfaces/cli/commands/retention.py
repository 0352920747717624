"""Commands that find content, keep it from erasure, and erase it."""

import sys
from collections import Counter
from typing import Annotated, Any

from typer import Argument, Option, confirm

from cowitness.common.text import clipped, counted, when
from cowitness.consensus.format.durations import in_words
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import say
from cowitness.ledger import (
    Erased,
    EventFilter,
    InvalidInput,
    Ledger,
    Mention,
    Refused,
    RetentionRule,
)

commands = Commands("Operate")

_COPIES = "Earlier backups and exports still hold it, as does PostgreSQL until it is vacuumed."
_KEPT = {
    "legal-hold": "under a legal hold",
    "too-young": "below a minimum age",
    "in-doubt": "with an action running, failed or in doubt",
    "changed": "that changed after the list was made",
}


@commands.add("erase", Ledger.erase_older, only=["reason", "where", "dry_run"])
def erase(
    call: AsAndJson,
    event: Annotated[str | None, Argument(metavar="[EVENT]", help="The event's id.")] = None,
    older_than: Annotated[
        str | None,
        Option(metavar="90d", help="In place of EVENT: all on which no one signed for so long."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask before erasing them.")] = False,
    **given: Any,
) -> None:
    """Destroy events' claims, evidence and salts. Their verdicts can still be audited."""
    dry_run = given["dry_run"]
    if event is not None and older_than is None and not dry_run and given["where"] == EventFilter():
        receipt = call.ledger.erase(event, reason=given["reason"])
        return call.report(
            receipt, f"Erased the content of {event} at entry {receipt.index}.", _COPIES
        )
    if event is not None or older_than is None:
        raise InvalidInput(
            "bad-usage",
            "Name one EVENT, or give --older-than.",
            "Filters and --dry-run go with that.",
        )
    shown: set[str] = set()

    def ask(plan: Erased) -> bool:
        shown.update(plan.erased)
        return yes or _confirmed(plan)

    done = call.ledger.erase_older(duration(older_than), confirm=ask, **given)
    if dry_run:
        return call.report(done, *done.erased, *_summary(done))
    spared = [f"Not erased after all: {event}" for event in done.kept if event in shown]
    return call.report(done, *spared, *_summary(done), *([_COPIES] if done.erased else []))


@commands.add("find", Ledger.find)
def find(call: AsAndJson, **given: Any) -> None:
    call.report_each(call.reading.find(**given), _mention, "Nothing mentions it.")


@commands.add("retention add", Ledger.retain)
def add(
    call: AsAndJson,
    legal_hold: Annotated[
        bool, Option("--legal-hold", help="Keep them until it is lifted.")
    ] = False,
    **given: Any,
) -> None:
    if legal_hold == ("min_age" in given):
        raise InvalidInput("bad-usage", "Give one of --min-age and --legal-hold.")
    receipt = call.ledger.retain(**given)
    call.report(receipt, f"Recorded as entry {receipt.index}.")


@commands.add("retention list", Ledger.retentions)
def show(call: AsAndJson) -> None:
    call.report_each(call.reading.retentions(), _rule)


@commands.add("retention lift", Ledger.lift_retention)
def lift(call: AsAndJson, **given: Any) -> None:
    receipt = call.ledger.lift_retention(**given)
    call.report(receipt, f"Lifted at entry {receipt.index}.")


def _confirmed(plan: Erased) -> bool:
    if sys.stdin.isatty():
        say(clipped(", ".join(plan.erased), 400), *_summary(plan), err=True)
        if confirm("Erase them for good?", err=True):
            return True
    raise Refused(
        "not-confirmed",
        f"Nothing was erased, of {counted(len(plan.erased), 'event')}.",
        hint="List them with --dry-run, and erase them with --yes.",
    )


def _summary(done: Erased) -> list[str]:
    lines = [f"{'Would erase' if done.dry_run else 'Erased'} {counted(len(done.erased), 'event')}."]
    kept = Counter(done.kept.values()).items()
    return lines + [f"Kept {counted(count, 'event')} {_KEPT[why]}." for why, count in kept]


def _mention(found: Mention) -> str:
    erasable = [index for index in found.entries if index not in found.permanent]
    parts = [
        f"{where} entries {clipped(', '.join(map(str, indexes)), 200)}"
        for where, indexes in (
            ("in the content of", erasable),
            ("beyond erasure in", found.permanent),
        )
        if indexes
    ]
    return f"{found.kind} {found.id}".rstrip() + f": {'; '.join(parts)}"


def _rule(rule: RetentionRule) -> str:
    labelled = ", ".join(f"{key}={value}" for key, value in rule.labels.items())
    what = rule.event or (f"events with {labelled}" if labelled else "every event")
    how = f"minimum age {in_words(int(rule.min_age * 10**6))}" if rule.min_age else "legal hold"
    return f"{rule.index}: {how} on {what}, by {rule.by} on {when(rule.time)}: {rule.reason}"
