"""Reads files of testimony to the end, then offers it event by event.

One event's rows may be anywhere in any file, so they are sorted in a temporary database.
"""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from cowitness.common.errors import InvalidInput, Unavailable
from cowitness.common.text import counted, fold, quoted
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.importing.cells import Place, column_key, listing
from cowitness.ledger.importing.claims import ClaimReader
from cowitness.ledger.importing.options import ImportOptions, Progress
from cowitness.ledger.importing.splits import Splits
from cowitness.ledger.importing.tables import File
from cowitness.signing.canonical import canonical

_REPORT_EVERY = 2000
_ENOUGH_SHARED = 3
_encode = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


@dataclass(frozen=True, slots=True)
class ImportedRow:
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
    event: str
    rows: tuple[ImportedRow, ...]


class Testimony:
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
            rows = []
            for _, agent, claim, spelled, file, line in group:
                place, size = Place(files[file], line), len(claim) + len(spelled)
                rows.append(
                    ImportedRow(agent, _decode(claim) or None, _decode(spelled), place, size)
                )
            yield ImportedEvent(event, tuple(rows))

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
        self._drop_repeats(reader.options.skip_conflicting)
        self.events = spill.execute(
            "INSERT INTO events SELECT min(rowid), event FROM said GROUP BY event ORDER BY 1"
        ).rowcount
        if reader.options.wide and not reader.options.fields:
            self._check_agents(tolerant=bool(reader.policy.form.tolerant))
        splits, written = Splits(reader.policy.form), reader.columns.written
        for each in self:
            splits.add(each.event, (row.claim for row in each.rows if row.claim))
        self.unreadable = reader.unreadable
        self.notes = (
            *reader.notes(),
            *splits.notes(lambda field: written.get(column_key(field), field)),
        )

    def _read(
        self, files: Iterable[File], reader: ClaimReader, progress: Progress | None
    ) -> Iterator[tuple[object, ...]]:
        spellings: dict[str, str] = {}
        first_spelling = cache(lambda name: spellings.setdefault(fold(name), name))
        for file in files:
            for (event, written), claim, spelled, place in reader.read(file):
                agent = first_spelling(written)
                number = self._files.setdefault(place.file, len(self._files))
                as_written = _encode(spelled) if spelled else ""
                yield event, agent, _encode(claim), as_written, number, place.row
                self.rows += 1
                if progress and self.rows % _REPORT_EVERY == 0:
                    progress("Reading rows", self.rows, None)
        if progress:
            progress("Reading rows", self.rows, self.rows)

    def _drop_repeats(self, skip_conflicting: bool) -> None:
        spill = self._spill
        spill.create_function("same", 2, _same, deterministic=True)
        spill.execute(
            "CREATE TABLE repeats AS SELECT first, later.rowid AS later,"
            " earlier.claim = later.claim OR same(earlier.claim, later.claim) AS same"
            " FROM (SELECT event, agent, min(rowid) AS first FROM said"
            "  GROUP BY event, agent HAVING count(*) > 1)"
            " CROSS JOIN said AS later USING (event, agent)"
            " CROSS JOIN said AS earlier ON earlier.rowid = first WHERE later.rowid > first"
        )
        self.conflicting = spill.execute(
            "SELECT count(DISTINCT first) FROM repeats WHERE NOT same"
        ).fetchone()[0]
        if self.conflicting and not skip_conflicting:
            raise self._conflicts()
        spill.execute(
            "UPDATE said SET claim = '', spelled = ''"
            " WHERE rowid IN (SELECT first FROM repeats WHERE NOT same)"
        )
        self.repeated = spill.execute("SELECT count(*) FROM repeats WHERE same").fetchone()[0]
        delete = "DELETE FROM said WHERE rowid IN (SELECT later FROM repeats)"
        self.rows -= spill.execute(delete).rowcount

    def _check_agents(self, *, tolerant: bool) -> None:
        """In a wide table, a column of remarks would become a witness of every event, for good.

        It shows in having no value that any other column has, while those share theirs.
        """
        self._spill.execute(
            "CREATE TABLE shared AS SELECT claim FROM said WHERE claim NOT IN ('', '{}')"
            " GROUP BY claim HAVING ? OR count(DISTINCT agent) > 1",
            (tolerant,),  # then values that agree need not be equal
        )
        sharing = self._spill.execute(
            "SELECT agent, sum(claim IN shared) FROM said GROUP BY agent ORDER BY min(rowid)"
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
        files, agents, fields, example = list(self._files), Counter[str](), Counter[str](), ""
        for event, agent, one, other, *at in self._spill.execute(
            "SELECT a.event, a.agent, a.claim, b.claim, a.file, a.line, b.file, b.line"
            " FROM (SELECT first, min(later) AS later FROM repeats WHERE NOT same GROUP BY first)"
            " JOIN said AS a ON a.rowid = first JOIN said AS b ON b.rowid = later ORDER BY later"
        ):
            example = example or (
                f"{quoted(agent)} has two different rows for the event {quoted(event)}: "
                f"{Place(files[at[0]], at[1])} and {Place(files[at[2]], at[3])}."
            )
            a, b = _decode(one), _decode(other)
            agents[agent] += 1
            fields.update(
                name for name in a | b if canonical(a.get(name)) != canonical(b.get(name))
            )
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
) -> Iterator[Testimony]:
    """Every fault in every file is raised on entry, before any event is offered."""
    reader = ClaimReader(policy, options)
    # With no name, SQLite uses a private file that vanishes even if the process is killed.
    with closing(sqlite3.connect("")) as spill:
        testimony = Testimony(spill)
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


def _same(one: str, other: str) -> bool:
    return canonical(_decode(one)) == canonical(_decode(other))  # 1 and 1.0 are one number


def _decode(text: str) -> dict[str, Any]:
    return json.loads(text) if text else {}
