"""Reads a table of truths, which has a row for each event and no agents."""

from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.importing.cells import Place
from cowitness.ledger.importing.claims import ClaimReader
from cowitness.ledger.importing.options import ImportOptions
from cowitness.ledger.importing.tables import File
from cowitness.signing.canonical import canonical


def read_truths(
    file: File,
    policy: ConsensusPolicy,
    *,
    options: ImportOptions = ImportOptions(),  # noqa: B008 (frozen)
    notes: list[str] | None = None,
) -> dict[str, dict[str, Any]]:
    """The true claim of each event. A row of blanks gives none."""
    truths: dict[str, tuple[dict[str, Any], Place]] = {}
    reader = ClaimReader(policy, options, truths=True)
    doubtful: dict[str, str] = {}
    for (event,), claim, _, place in reader.read(file):
        earlier, earlier_place = truths.setdefault(event, (claim, place))
        if earlier is not claim and canonical(earlier) != canonical(claim):
            doubtful.setdefault(event, f"{earlier_place} and {place}")
    if doubtful and not options.skip_conflicting:
        event, places = next(iter(doubtful.items()))
        raise InvalidInput(
            "conflicting-rows",
            f"The event {quoted(event)} has two different truths: {places}. "
            f"Such events in all: {len(doubtful):,}.",
            "Keep one truth of each, or pass --skip-conflicting to take them as unknown.",
        )
    if notes is not None:
        unknown = {"Unreadable cells": reader.unreadable, "Conflicting events": len(doubtful)}
        notes += reader.assumed + [
            f"{what} of the truth file taken as unknown: {n:,}." for what, n in unknown.items() if n
        ]
    return {event: claim for event, (claim, _) in truths.items() if claim and event not in doubtful}
