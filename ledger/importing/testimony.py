"""Reads files of testimony to the end, then offers it event by event.

One event's rows may be anywhere in any file, so they are sorted in a temporary database.
"""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from cowitness.common.errors import InvalidInput, Unavailable
from cowitness.common.text import counted, fold, listing, quoted
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.importing.cells import Place, column_key
from cowitness.ledger.importing.claims import ClaimReader
from cowitness.ledger.importing.options import ImportOptions, Progress
from cowitness.ledger.importing.splits import SplitVotes
from cowitness.ledger.importing.tables import File
from cowitness.signing.canonical import canonical

_REPORT_EVERY = 2000
_ENOUGH_SHARED = 3
_encode = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


@dataclass(frozen=True, slots=True)
class ImportedRow:
    """What one agent said of one event."""

    agent: str
    claim: dict[str, Any] | None
    """By field, in normal form. None if the agent abstains."""
    spelled: dict[str, Any]
    """The values as first written, where they differ from the claim's."""
    place: Place
    size: int
    """Of the claim and its spellings, in bytes of compact JSON."""


@dataclass(frozen=True, slots=True)
class ImportedEvent:
    """An event with one row for each agent, and what was left out to get there."""

    event: str
    rows: tuple[ImportedRow, ...]
    repeated: int
    conflicts: tuple[tuple[ImportedRow, ImportedRow], ...]


class ImportedEvents:
    """Iterates, as often as wanted, over events in the order in which they first appear."""

    def __init__(self, spill: sqlite3.Connection) -> None:
        self.events = 0
        self.rows = 0
        self.repeated = 0
        """Rows left out because they repeat an earlier one."""
        self.conflicting = 0
        """How often an agent abstains from an event because its rows for it differ."""
        self.unreadable = 0
        self.notes: tuple[str, ...] = ()
        """What was assumed in order to read the files."""
        self._spill = spill
        self._files: dict[str, int] = {}

    def __iter__(self) -> Iterator[ImportedEvent]:
        files = list(self._files)
        found = self._spill.execute(
            "SELECT event, agent, claim, spelled, file, line"
            " FROM events CROSS JOIN said USING (event) ORDER BY events.first, said.rowid"
        )
        for event, group in groupby(found, key=itemgetter(0)):
            rows = (
                ImportedRow(
                    agent,
                    json.loads(claim) or None,
                    json.loads(spelled),
                    Place(files[file], line),
                    len(claim) + len(spelled),
                )
                for _, agent, claim, spelled, file, line in group
            )
            yield _one_row_each(event, rows)

    def load(self, files: Iterable[File], reader: ClaimReader, progress: Progress | None) -> None:
        spill = self._spill
        spill.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA temp_store = FILE; PRAGMA cache_size = -32768;"
            "CREATE TABLE said (event TEXT, agent TEXT, claim TEXT, spelled TEXT, file, line);"
            "CREATE TABLE events (first INTEGER PRIMARY KEY, event TEXT);"
        )
        spill.executemany(
            "INSERT INTO said VALUES (?,?,?,?,?,?)", self._read(files, reader, progress)
        )
        spill.execute("CREATE INDEX by_event ON said (event, agent)")
        reader.columns.check_complete()
        self.events = spill.execute(
            "INSERT INTO events SELECT min(rowid), event FROM said GROUP BY event ORDER BY 1"
        ).rowcount
        splits, written = SplitVotes(reader.policy.form), reader.columns.written
        for each in self:
            self.rows += len(each.rows)
            self.repeated += each.repeated
            self.conflicting += len(each.conflicts)
            splits.add(each.event, (row.claim for row in each.rows if row.claim))
        if self.conflicting and not reader.options.skip_conflicting:
            raise self._conflicts()
        if reader.options.wide and not reader.options.fields:
            self._check_agents(tolerant=bool(reader.policy.form.tolerant))
        self.unreadable = reader.unreadable
        self.notes = (
            *reader.notes(),
            *splits.notes(lambda field: written.get(column_key(field), field)),
        )

    def _read(
        self, files: Iterable[File], reader: ClaimReader, progress: Progress | None
    ) -> Iterator[tuple[object, ...]]:
        spellings: dict[str, str] = {}
        rows, count = chain.from_iterable(map(reader.read, files)), 0
        for count, ((event, agent), claim, spelled, place) in enumerate(rows, 1):
            first_spelling = spellings.setdefault(fold(agent), agent)
            file = self._files.setdefault(place.file, len(self._files))
            as_written = _encode(spelled) if spelled else "{}"
            yield event, first_spelling, _encode(claim), as_written, file, place.row
            if progress and count % _REPORT_EVERY == 0:
                progress("Reading rows", count, None)
        if progress:
            progress("Reading rows", count, count)

    def _check_agents(self, *, tolerant: bool) -> None:
        """Refuses a wide table's column of remarks, which would become a witness of every event.

        Such a column has no value that another has, while the agents' columns share theirs.
        """
        sharing = self._spill.execute(
            "WITH kept AS ("  # an agent whose rows differ abstains
            " SELECT agent, min(rowid) AS first,"
            " CASE count(DISTINCT claim) WHEN 1 THEN claim ELSE '{}' END AS claim"
            " FROM said GROUP BY event, agent),"
            " shared AS (SELECT claim FROM kept WHERE claim != '{}'"
            " GROUP BY claim HAVING ? OR count(DISTINCT agent) > 1)"
            " SELECT agent, sum(claim IN shared) FROM kept GROUP BY agent ORDER BY min(first)",
            (tolerant,),  # then values that agree need not be equal
        ).fetchall()
        apart = [agent for agent, count in sharing if not count]
        if apart and any(count >= _ENOUGH_SHARED for _, count in sharing):
            raise InvalidInput(
                "bad-option",
                "With --wide each column is an agent, but these have no value that another has, "
                f"like remarks: {listing(apart)}.",
                "Leave them out with --ignore COLUMN, or name every agent with --field COLUMN.",
            )

    def _conflicts(self) -> InvalidInput:
        agents, fields, example = Counter[str](), Counter[str](), ""
        for each in self:
            for one, other in each.conflicts:
                example = example or (
                    f"{quoted(one.agent)} has two different rows for the event "
                    f"{quoted(each.event)}: {one.place} and {other.place}."
                )
                a, b = one.claim or {}, other.claim or {}
                agents[one.agent] += 1
                fields.update(n for n in a | b if canonical(a.get(n)) != canonical(b.get(n)))
        whose = listing((f"{agent[:30]} ({n:,})" for agent, n in agents.most_common()), 5)
        return InvalidInput(
            "conflicting-rows",
            f"{example} In all there {'is' if self.conflicting == 1 else 'are'} "
            f"{counted(self.conflicting, 'such pair')}, from {whose}. They differ in: "
            f"{listing(name for name, _ in fields.most_common())}.",
            "An agent has one say in an event. Keep one row of each, or pass --skip-conflicting "
            "to have the agent abstain from those events.",
        )


@contextmanager
def read_testimony(
    files: File | Iterable[File],
    policy: ConsensusPolicy,
    *,
    options: ImportOptions = ImportOptions(),  # noqa: B008 (frozen)
    progress: Progress | None = None,
) -> Iterator[ImportedEvents]:
    """Reads all the files on entry, so any fault is raised before the first event is used."""
    reader = ClaimReader(policy, options)
    # With no name, SQLite uses a private file that vanishes even if the process is killed.
    with closing(sqlite3.connect("")) as spill:
        testimony = ImportedEvents(spill)
        try:
            testimony.load(
                [files] if isinstance(files, str | os.PathLike) else files, reader, progress
            )
        except sqlite3.OperationalError as error:
            raise Unavailable(
                "no-temporary-space",
                f"The rows could not be sorted in a temporary file: {error}.",
                "Point TMPDIR at a folder with room for about three times the files' size.",
            ) from error
        yield testimony


def _one_row_each(event: str, rows: Iterable[ImportedRow]) -> ImportedEvent:
    """Keeps each agent's first row. If a later one differs from it, the agent abstains."""
    kept: dict[str, ImportedRow] = {}
    conflicts: dict[str, tuple[ImportedRow, ImportedRow]] = {}
    repeated = 0
    for row in rows:
        if (first := kept.setdefault(row.agent, row)) is row:
            continue
        if canonical(first.claim) == canonical(row.claim):  # so 1 and 1.0 are one number
            repeated += 1
        else:
            conflicts.setdefault(row.agent, (first, row))
    kept |= {agent: replace(kept[agent], claim=None, spelled={}) for agent in conflicts}
    return ImportedEvent(event, tuple(kept.values()), repeated, tuple(conflicts.values()))
