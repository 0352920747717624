"""Checks the entries' times against the timestamps and cosignatures that the auditor trusts.

A signature made at time T on a checkpoint of size n shows that the first n entries were written
before T, and the others after it.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import accumulate, chain, groupby
from typing import NamedTuple

from cowitness.common.errors import VerificationFailed
from cowitness.common.text import counted, quoted, when
from cowitness.consensus.format.durations import in_words
from cowitness.consensus.records.entries import split_entry
from cowitness.ledger.audit.conclusions import Conclusions, entries
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.audit.export.files import blaming
from cowitness.ledger.audit.history import HistoryChecker
from cowitness.ledger.audit.replay.source import LogSource
from cowitness.ledger.local.backend import now
from cowitness.ledger.local.clock import TOLERANCE
from cowitness.ledger.results.views import moment
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import Note
from cowitness.signing.trust import Trust
from cowitness.storage.timestamps import Timestamp
from cowitness.storage.transaction import Transaction

_NAMED_GAPS = 3
_LAST_TIME = 253_402_300_799 * 10**6  # the year 9999 ends
_HINT = (
    "The ledger's clock was wrong, or that signer's. To go on with a known error, allow for it in "
    "the trust file: skew SECONDS"
)


class _SignedTime(NamedTuple):
    """A trusted signer saw a log of `size` at `time`."""

    size: int
    time: int
    signer: str


class _TimeGap(NamedTuple):
    """Entries that lie between the same two signed times. Before the first, `after` is None."""

    width: int
    indexes: range
    after: int | None
    before: int


class TimeChecker:
    """Checks the times when it is made: it raises `backdated`, `postdated` or `no-timestamps`."""

    def __init__(
        self,
        source: LogSource,
        log: Transaction,
        history: HistoryChecker,
        expected: Expectations,
        resumed_at: int,
    ) -> None:
        notes = (source.checkpoint, *source.cosigned, *(each.note for each in expected.kept))
        signed_times = chain(map(Timestamp, notes), source.timestamps())
        self._start, timestamps = _recent(signed_times, resumed_at)
        self._log, self._size, trust = log, source.size, expected.trust
        self._skew = trust.skew * 10**6 if trust else 0
        marks, counted_tokens, tokens = set[_SignedTime](), 0, 0
        for timestamp in timestamps:
            held = history.earlier(timestamp.note, "a timestamped checkpoint")
            if held and held.size:
                stamped = list(_stamped(timestamp, trust))
                signed = [*stamped, *_cosigned(timestamp, trust)]
                marks.update(_SignedTime(held.size, *each) for each in signed)
                tokens += bool(timestamp.token)
                counted_tokens += len(stamped)
        self._untrusted = tokens - counted_tokens
        self._marks = sorted(marks)
        for mark in self._marks:
            self._check(mark)
        if trust and trust.roots and not counted_tokens:
            raise VerificationFailed(
                "no-timestamps",
                "No timestamp holds under the certificates that you trust. "
                f"Others in the log: {self._untrusted:,}.",
                hint="Check that you hold the authority's root, and ask the operator to collect.",
            )

    def say(self, said: Conclusions) -> None:
        """Says how closely the entries' times are known."""
        self._say_dated_ahead(said)
        if self._untrusted:
            said.notes.append(
                f"{counted(self._untrusted, 'timestamp')} not counted: damaged, or from an "
                "authority whose certificate is not in --trust."
            )
        if not self._marks:
            said.not_checked.append(
                "When entries were written: their times are in order, but are the operator's word. "
                "To check them takes timestamps or cosigners, named in --trust."
            )
            return
        covered, signers = self._marks[-1].size, sorted({mark.signer for mark in self._marks})
        gaps = sorted(self._gaps(), key=lambda each: -each.width)
        if gaps:
            resumed, whole = f"entries {self._start} to {covered - 1}", entries(covered)
            said.checked.append(
                f"The times of {resumed if self._start else f'the first {whole}'}, against "
                f"{counted(len(self._marks), 'signed time')} from {', '.join(signers)}: each is "
                f"known to within {in_words(gaps[0].width)}, and none is contradicted by "
                f"more than the skew of {in_words(self._skew)}."
            )
        wide = [each for each in gaps if each.width > self._skew]
        said.not_checked += map(self._describe, wide[:_NAMED_GAPS])
        if rest := wide[_NAMED_GAPS:]:
            number = entries(sum(len(each.indexes) for each in rest))
            said.not_checked.append(
                f"The times of another {number}, more closely than {in_words(rest[0].width)}."
            )
        if covered < self._size:
            said.not_checked.append(
                f"When {_which(range(covered, self._size))} written, other than after "
                f"{_shown(max(mark.time for mark in self._marks))}: nothing later is timestamped."
            )
        said.not_checked.append(
            "That every timestamp is shown, and was taken of the newest checkpoint. That an entry "
            "existed by a time is proof; that it did not yet exist rests on this."
        )

    def _check(self, mark: _SignedTime) -> None:
        signed = f"{quoted(mark.signer, 200)} signed the log at {_shown(mark.time)}"
        if self._time_of(mark.size - 1) > mark.time + self._skew:
            index = bisect_right(range(mark.size), mark.time + self._skew, key=self._time_of)
            raise self._contradicted("postdated", index, f"{signed}, with this entry in it")
        if mark.size < self._size and self._time_of(mark.size) < mark.time - self._skew:
            raise self._contradicted("backdated", mark.size, f"{signed}, still without this entry")

    def _contradicted(self, code: str, index: int, but: str) -> VerificationFailed:
        message = f"Entry {index}: It is dated {_shown(self._time_of(index))}, but {but}."
        return VerificationFailed(code, message, _HINT, index=index)

    def _gaps(self) -> Iterator[_TimeGap]:
        runs = [list(run) for _, run in groupby(self._marks, lambda mark: mark.size)]
        earliest = list(accumulate((run[0].time for run in reversed(runs)), min))[::-1]
        start, after = self._start, None
        for run, before in zip(runs, earliest, strict=True):
            if indexes := range(start, run[0].size):
                dated = self._time_of(start)
                yield _TimeGap(max(0, before - min(after or dated, dated)), indexes, after, before)
            start, after = run[0].size, max(after or 0, run[-1].time)

    def _describe(self, gap: _TimeGap) -> str:
        first, which = gap.indexes[0], _which(gap.indexes)
        after = f"after {_shown(gap.after)} and " if gap.after else ""
        return (
            f"When {which} written, other than {after}by {_shown(gap.before)}. "
            f"The operator dates entry {first} {_shown(self._time_of(first))}."
        )

    def _say_dated_ahead(self, said: Conclusions) -> None:
        clock, last = now(), self._size - 1
        if (ahead := self._time_of(last) - clock) > TOLERANCE:
            first = bisect_right(range(self._size), clock + TOLERANCE, key=self._time_of)
            which = f"Entry {last} is" if first == last else f"Entries {first} to {last} are"
            said.notes.append(
                f"{which} dated in the future, up to {timedelta(seconds=ahead // 10**6)} after "
                "this machine's clock. One of the clocks was wrong, so deadlines may have passed "
                "early or not at all."
            )

    def _time_of(self, index: int) -> int:
        return split_entry(self._log.entries(index, index + 1)[0])[1]


def _recent(timestamps: Iterable[Timestamp], resumed_at: int) -> tuple[int, Iterable[Timestamp]]:
    """Returns where a resumed audit starts, and the timestamps from there on.

    That is at the last timestamp before `resumed_at`, an authority's if there is one.
    """
    if not resumed_at:
        return 0, timestamps
    with blaming("A timestamped checkpoint"):
        sized = [(Checkpoint.peek(each.note).size, each) for each in timestamps]
    earlier = ((bool(each.token), size) for size, each in sized if size < resumed_at)
    _, start = max(earlier, default=(False, 0))
    return start, [each for size, each in sized if size >= start]


def _cosigned(timestamp: Timestamp, trust: Trust | None) -> Iterator[tuple[int, str]]:
    note = Note.parse(timestamp.note)
    for cosigner in note.signers(*trust.cosigners) if trust else ():
        if seconds := note.cosigned_at(cosigner):
            yield seconds * 10**6, cosigner.name


def _stamped(timestamp: Timestamp, trust: Trust | None) -> Iterator[tuple[int, str]]:
    if timestamp.token and trust and trust.roots:
        from cowitness.signing.authorities import open_timestamp

        with suppress(VerificationFailed):  # it may be another authority's
            yield open_timestamp(timestamp.token, timestamp.note, trust.roots)


def _which(indexes: range) -> str:
    first, last = indexes[0], indexes[-1]
    return f"entry {first} was" if first == last else f"entries {first} to {last} were"


def _shown(time: int) -> str:
    return when(moment(min(time, _LAST_TIME)))
