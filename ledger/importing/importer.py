"""Writes testimony from files into a ledger: read everything, check everything, then write."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from cowitness.common.errors import Refused
from cowitness.common.garbage import rare_collections
from cowitness.consensus.records.entries import holds
from cowitness.consensus.records.events import Manifest
from cowitness.ledger.drafts import Drafts
from cowitness.ledger.importing.options import ImportOptions, Progress
from cowitness.ledger.importing.preflight import Preflight
from cowitness.ledger.importing.tables import File
from cowitness.ledger.importing.testimony import ImportedEvent, read_testimony
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.results.views import View
from cowitness.ledger.session import Session
from cowitness.ledger.verbs.base import session_of

_BATCH_ROWS = 1000
_BATCH_BYTES = 16 * 2**20


@dataclass(frozen=True, kw_only=True)
class ImportReport(View):
    """`events` and `rows` count what the files hold, and the `new_` ones what was written."""

    policy: str
    events: int
    rows: int
    new_events: int
    new_rows: int
    enrolled: list[str]
    repeated_rows: int
    unreadable: int
    verdicts: dict[str, int]
    """How many of the files' events stand at each verdict."""
    notes: list[str]
    """What was assumed in order to read the files, and why votes may have split."""
    conflicting: int = 0
    """How often an agent abstained from an event because its rows for it differ."""


def import_files(
    ledger: Ledger,
    files: File | Iterable[File],
    *,
    policy: str = "majority",
    options: ImportOptions = ImportOptions(),  # noqa: B008 (frozen)
    progress: Progress | None = None,
    by: str | None = None,
) -> ImportReport:
    """Record testimony from tables, signed with keys that you hold and marked as imported.

    New agents are enrolled. All is checked before anything is written, and an event is committed
    whole or not at all, so running it again finishes an interrupted import.

    Args:
        files: One path or several: CSV, TSV, JSON or xlsx.
        policy: How the new events are decided, and their fields' types.
        progress: Called with a stage and its counts.
        by: The opener.

    Raises `import-conflict` if the ledger has an event in another form, `conflicting-rows` if an
    agent has two claims in one, `ambiguous-value`, `unreadable-value`, `missing-value` or
    `bad-name` for a cell, `unreadable-file`, `unknown-format`, `unknown-encoding`, `empty-file`,
    `malformed-table`, `missing-column`, `duplicate-column`, `unknown-sheet`, `ambiguous-sheet`,
    `incomplete-export` or `too-large` for a file, `unknown-field` for a column that the policy's
    form lacks, `bad-option`, `no-temporary-space`, or what `open` and `attest` raise.
    """
    report = progress or (lambda stage, done, total: None)
    preflight = Preflight(session_of(ledger), policy, by)
    rules = preflight.policy
    verdicts: Counter[str] = Counter()
    reading = read_testimony(files, rules, options=options, progress=progress)
    with rare_collections(), reading as testimony:
        is_new, erased = bytearray(), 0
        for events in _batches(testimony):
            present = preflight.present(events)
            is_new.extend(each.event not in present for each in events)
            verdicts.update(each.verdict().value for each in present.values())
            erased += sum(each.state.erased for each in present.values())
            report("Checking events", len(is_new), testimony.events)

        if preflight.newcomers:
            ledger.enroll(*preflight.newcomers, by=by)
        new_events, new_rows, total = 0, 0, sum(is_new)
        for events in _batches(compress(testimony, is_new) if total else ()):
            verdicts.update(_write(session_of(ledger), events, preflight, by))
            new_events += len(events)
            new_rows += sum(len(each.rows) for each in events)
            report("Writing events", new_events, total)

    notes = list(testimony.notes)
    if rules.min_orgs and preflight.newcomers:
        notes.append("New agents belong to no organisation, so they do not count towards min_orgs.")
    if preflight.oracles and new_events:
        notes.append("The policy's oracles have yet to speak, and no action runs until they do.")
    if erased:
        notes.append(f"Events that were erased, and stay so: {erased:,}.")
    return ImportReport(
        policy=rules.name,
        events=testimony.events,
        rows=testimony.rows,
        new_events=new_events,
        new_rows=new_rows,
        enrolled=preflight.newcomers,
        repeated_rows=testimony.repeated,
        unreadable=testimony.unreadable,
        verdicts=dict(sorted(verdicts.items())),
        notes=notes,
        conflicting=testimony.conflicting,
    )


def _write(
    session: Session, events: Sequence[ImportedEvent], preflight: Preflight, by: str | None
) -> list[str]:
    """Commits the events together, and returns their verdicts."""
    drafts = Drafts(session, imported=True)
    registry, policy = drafts.registry(by), preflight.policy
    for each in events:
        panel = [registry.principal(row.agent).name for row in each.rows]
        drafts.open(policy, by, event=each.event, witnesses=panel, oracles=preflight.oracles)
        for row in each.rows:
            claim = policy.form.nested(row.claim or {})
            drafts.testify(each.event, claim, row.spelled, row.agent, (), False)
    try:
        opened = [ack for ack in drafts.commit() if holds(ack.entry, Manifest)]
    except Refused as refusal:
        if refusal.code != "event-exists":
            raise
        raise Refused(
            "import-conflict",
            "Someone else opened one of these events while the import ran.",
            "Run the import again. It goes on from where it stopped.",
        ) from refusal
    return [
        (ack.verdict or session.event(each.event, by).state.verdict).value
        for ack, each in zip(opened, events, strict=True)
    ]


def _batches(events: Iterable[ImportedEvent]) -> Iterator[list[ImportedEvent]]:
    batch: list[ImportedEvent] = []
    rows = size = 0
    for event in events:
        batch.append(event)
        rows += len(event.rows)
        size += sum(row.size for row in event.rows)
        if rows >= _BATCH_ROWS or size >= _BATCH_BYTES:
            yield batch
            batch, rows, size = [], 0, 0
    if batch:
        yield batch
