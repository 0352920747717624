"""The flags that choose events, as one parameter: a command that takes `where` is `@filtered`."""

from typing import Annotated

from typer import Option

from cowitness.interfaces.cli.gathered import gathered
from cowitness.interfaces.parameters import read_labels
from cowitness.ledger import EventFilter

NewestFirst = Annotated[bool, Option("--newest-first", help="Begin with the latest event.")]
Short = Annotated[bool, Option("--short", help="With --json, abridge testimony of 16 KiB or more.")]


def _filter(
    prefix: Annotated[str | None, Option(metavar="TEXT", help="The event's id begins so.")] = None,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="From 2026-03-01, 2026-03-01T09:30 (UTC) or 24h ago."),
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Before this time.")] = None,
    witness: Annotated[
        str | None, Option(metavar="NAME", help="The event names this witness or oracle.")
    ] = None,
    policy: Annotated[str | None, Option(metavar="NAME", help="The event has this policy.")] = None,
    label: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="The event has this label. Repeatable.")
    ] = None,
) -> EventFilter:
    labels = read_labels(label or (), "bad-filter")
    return EventFilter(
        prefix=prefix, since=since, until=until, witness=witness, policy=policy, labels=labels
    )


filtered = gathered("where", _filter)
