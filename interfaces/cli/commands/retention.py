"""Commands that find content, keep it from erasure, and erase it."""

import sys
from collections import Counter
from typing import Annotated

from typer import Argument, Option, confirm

from cowitness.common.text import clipped, counted, when
from cowitness.consensus.format.durations import in_words
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.filters import filtered
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import ReasonOption, duration
from cowitness.interfaces.cli.output import say
from cowitness.interfaces.parameters import read_labels
from cowitness.ledger import Erased, EventFilter, InvalidInput, Mention, Refused, RetentionRule

commands = Commands("Operate")

_COPIES = "Earlier backups and exports still hold it, as does PostgreSQL until it is vacuumed."
_KEPT = {
    "legal-hold": "under a legal hold",
    "too-young": "below a minimum age",
    "in-doubt": "with an action running, failed or in doubt",
    "changed": "that changed after the list was made",
}


@commands.add("erase")
@filtered
def erase(
    reason: ReasonOption,
    call: AsAndJson,
    where: EventFilter,
    event: Annotated[str | None, Argument(metavar="[EVENT]", help="The event's id.")] = None,
    older_than: Annotated[
        str | None,
        Option(metavar="90d", help="In place of EVENT: all on which no one signed for so long."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List them, and erase nothing.")] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask before erasing them.")] = False,
) -> None:
    """Destroy events' claims, evidence and salts. Their verdicts can still be audited."""
    if event is not None and older_than is None and not dry_run and where == EventFilter():
        receipt = call.ledger.erase(event, reason=reason)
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

    done = call.ledger.erase_older(
        duration(older_than), reason=reason, where=where, dry_run=dry_run, confirm=ask
    )
    spared = [f"Not erased after all: {event}" for event in done.kept if event in shown]
    listed = done.erased if dry_run else spared
    return call.report(
        done, *listed, *_summary(done), *[_COPIES] * bool(done.erased and not dry_run)
    )


@commands.add("find")
def find(text: Annotated[str, Argument(metavar="TEXT")], call: AsAndJson) -> None:
    """List the events and memories whose content mentions something, in any case."""
    call.report_each(call.reading.find(text), _mention, "Nothing mentions it.")


@commands.add("retention add")
def add(
    reason: ReasonOption,
    call: AsAndJson,
    min_age: Annotated[
        str | None, Option(metavar="365d", help="Keep each for so long after its last statement.")
    ] = None,
    legal_hold: Annotated[
        bool, Option("--legal-hold", help="Keep them until it is lifted.")
    ] = False,
    event: Annotated[
        str | None, Option("--event", metavar="EVENT", help="Only this event.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Only events with this label.")
    ] = None,
) -> None:
    """Sign a minimum age or a legal hold, which `erase` obeys and the audit checks."""
    if legal_hold == (min_age is not None):
        raise InvalidInput("bad-usage", "Give one of --min-age and --legal-hold.")
    age = None if min_age is None else duration(min_age)
    receipt = call.ledger.retain(
        reason=reason, min_age=age, event=event, labels=read_labels(label or ())
    )
    call.report(receipt, f"Recorded as entry {receipt.index}.")


@commands.add("retention list")
def show(call: AsAndJson) -> None:
    """List the minimum ages and legal holds that stand."""
    call.report_each(call.reading.retentions(), _rule)


@commands.add("retention lift")
def lift(
    index: Annotated[int, Argument(metavar="ENTRY", help="As `retention list` numbers it.")],
    reason: ReasonOption,
    call: AsAndJson,
) -> None:
    """End a minimum age or a legal hold."""
    receipt = call.ledger.lift_retention(index, reason=reason)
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
    def numbers(indexes: list[int]) -> str:
        return clipped(", ".join(map(str, indexes)), 200)

    erasable = [index for index in found.entries if index not in found.permanent]
    parts = [f"in the content of entries {numbers(erasable)}"] * bool(erasable)
    parts += [f"beyond erasure in entries {numbers(found.permanent)}"] * bool(found.permanent)
    return f"{found.kind} {found.id}".rstrip() + f": {'; '.join(parts)}"


def _rule(rule: RetentionRule) -> str:
    labelled = ", ".join(f"{key}={value}" for key, value in rule.labels.items())
    what = rule.event or (f"events with {labelled}" if labelled else "every event")
    how = f"minimum age {in_words(int(rule.min_age * 10**6))}" if rule.min_age else "legal hold"
    return f"{rule.index}: {how} on {what}, by {rule.by} on {when(rule.time)}: {rule.reason}"
