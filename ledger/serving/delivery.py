"""Sends one destination its notices in the log's order, moving on only when each is accepted.

After that it reviews incidents: it sends those that began without an entry of their own, reminds of
those that stay open, and says which are over.
"""

import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cowitness.common.errors import CowitnessError
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry, split_entry
from cowitness.ledger.local.backend import now
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.serving.notices import Audience, Destination, Gone, NotDelivered, Notice
from cowitness.ledger.serving.served import ServedLedger
from cowitness.ledger.serving.topics import (
    IN_DOUBT,
    TOPICS,
    UNRECORDED,
    notices_of,
    waiting_entries,
)
from cowitness.storage.deliveries import Cursor, Deliveries

LEASE_SECONDS = 60
"""Longer than a send can take. After it, a sender that died is replaced."""
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2, 300
LONGEST_ASKED_SECONDS = 3600
REVIEW_SECONDS, _REST_FACTOR = 5, 10
"""A service rests this long between reviews, or so many times as long as the last one took."""
_IDLE_REST_FACTOR = 200
"""The same while the log does not grow, when only the passing of time can bring news."""
_GONE = 2**62
"""A pause until this time, plus an endpoint's fingerprint, records that it answered with 410."""
_SKEW_SECONDS = 60
"""An entry that is dated further ahead has no age to go by, and is not waited for."""
_PAGE = 512
_MICRO = 10**6


@dataclass(frozen=True, kw_only=True)
class DeliveryRound:
    """What one round sent. If it is `behind`, an `error` or another sender's lease stopped it."""

    destination: str
    sent: int
    behind: bool
    error: dict[str, str] | None
    lost: list[str] = field(default_factory=list)
    """A sentence on each message that was given up, since the destination will never take it."""


class Deliverer:
    """Delivers to one destination. Its cursors, in the database, say how far it has come.

    An action is in doubt only some time after its authorisation. So that topic has a cursor of its
    own, which trails the log and holds up no other notice. With `after`, both cursors trail it.
    """

    def __init__(
        self, served: ServedLedger, destination: Destination, clock: Callable[[], int] = now
    ) -> None:
        self.name, audience = destination.name, destination.audience
        self._served, self._destination, self._clock = served, destination, clock
        self._backend, self._deliveries = served.backend, Deliveries(served.backend.store)
        prompt = tuple(topic for topic in audience.topics if topic not in (IN_DOUBT, *UNRECORDED))
        self._audiences = {self.name: replace(audience, topics=prompt)}
        if IN_DOUBT in audience.topics:  # no destination's name has a line break
            late = replace(audience, after=max(audience.after, audience.in_doubt_after))
            self._audiences[f"{self.name}\n{IN_DOUBT}"] = replace(late, topics=(IN_DOUBT,))
        recorded = (TOPICS[topic] for topic in audience.topics if topic not in UNRECORDED)
        self._types = {kind for topic in recorded for kind in topic.payload_types()}
        self._incidents = f"{self.name}\nincident\n"
        self._next_review = 0.0
        self._reviewed, self._next_idle_review = 0, 0.0
        self._caught_up, self._next_look = 0, 0.0
        self._has_tried = False
        self._accepted: set[str] = set()  # of an entry's notices, while another of them fails
        self._sent, self._lost = 0, list[str]()
        self._gone = _GONE + destination.fingerprint
        served.check_reads(audience.reader)  # an unknown reader fails now
        self._cursors()  # a new destination is told of all that happens from here on

    def deliver(self, stop: threading.Event | None = None, *, paced: bool = False) -> DeliveryRound:
        """Sends what is due, up to the present head or the first failure.

        If `paced`, it leaves the review out when it has made one lately, and seldom looks at a log
        that has not grown.
        """
        self._sent, self._lost, error = 0, [], None
        try:
            size = self._backend.growth.size() if paced else self._served.size()
            if paced and size == self._caught_up and time.monotonic() < self._next_look:
                return DeliveryRound(destination=self.name, sent=0, behind=False, error=None)
            behind = not all(self._catch_up(name, size, stop) for name in self._audiences)
            due = max(self._next_review, self._next_idle_review if size == self._reviewed else 0)
            if not (behind or (paced and time.monotonic() < due)):
                behind = not self._review(size, stop)
            if not behind:
                self._caught_up, self._next_look = size, time.monotonic() + REVIEW_SECONDS
        except CowitnessError as failure:
            behind, error = True, failure.to_json()
            if not isinstance(failure, NotDelivered | Gone):  # these have pauses of their own
                self._next_review = time.monotonic() + REVIEW_SECONDS
        return DeliveryRound(
            destination=self.name, sent=self._sent, behind=behind, error=error, lost=self._lost
        )

    def is_failing(self) -> bool:
        """Whether a message that was refused has yet to be taken."""
        return any(cursor.failures for cursor in self._all_cursors())

    def skip(self) -> int | None:
        """Gives up on the entry that is failing, if one is, and returns its index."""
        for cursor in self._all_cursors():
            if cursor.failures:
                self._deliveries.advance(cursor, cursor.position + 1)
                return cursor.position if cursor.destination in self._audiences else cursor.since
        return None

    def resume(self) -> bool:
        """Sends again after a 410, and says whether there was one."""
        silenced = [each for each in self._all_cursors() if each.not_before >= _GONE]
        for cursor in silenced:
            self._deliveries.advance(cursor, cursor.position)
        return bool(silenced)

    def _cursors(self) -> dict[str, Cursor]:
        return {name: self._deliveries.cursor(name) for name in self._audiences}

    def _all_cursors(self) -> list[Cursor]:
        return [*self._cursors().values(), *self._busy_incidents()]

    def _busy_incidents(self) -> list[Cursor]:
        return self._deliveries.unsettled(self._incidents, busy_only=True)

    def _catch_up(self, name: str, size: int, stop: threading.Event | None) -> bool:
        """Moves one cursor up to `size`. Returns False if it had to leave something that is due."""
        busy = self._busy_incidents() if self._cursors()[name].position < size else []
        while (cursors := self._cursors())[name].position < size:
            if not self._may_send([cursors[name]], [*cursors.values(), *busy], stop):
                return False
            if not self._step(cursors[name], size):
                break
        return True

    def _may_send(
        self, own: list[Cursor], every: list[Cursor], stop: threading.Event | None
    ) -> bool:
        """Whether to send now. A 410 or a Retry-After at any of its cursors holds for all."""
        if any(each.not_before == self._gone for each in every):
            raise Gone
        binding = [*own, *(each for each in every if each.sending)]
        return not (stop and stop.is_set()) and all(map(self._is_due, binding))

    def _review(self, size: int, stop: threading.Event | None) -> bool:
        """Sends each incident below `size` that has begun or ended since it was last sent.

        False if it had to leave something.
        """
        began, busy = time.monotonic(), self._busy_incidents()
        if not self._may_send(busy, [*self._cursors().values(), *busy], stop):
            return False
        for cursor in self._incidents_to_review(size):
            is_paused = cursor.is_busy and not self._is_due(cursor)
            if (stop and stop.is_set()) or is_paused or not self._update(cursor):
                return False
        ended = time.monotonic()
        self._next_review = ended + max(REVIEW_SECONDS, (ended - began) * _REST_FACTOR)
        self._reviewed, self._next_idle_review = size, ended + (ended - began) * _IDLE_REST_FACTOR
        return True

    def _incidents_to_review(self, size: int) -> list[Cursor]:
        audience = replace(self._destination.audience, content=False)
        found = {each.destination: each for each in self._deliveries.unsettled(self._incidents)}
        passed = min(size, self._deliveries.cursor(self.name).position)  # it sends the rest itself
        for entry in waiting_entries(self._backend, audience):
            if entry.index >= passed or self._is_early(entry, audience):
                continue
            for notice in notices_of(entry, self._backend, audience):
                if notice.data["open"] and (name := self._incident(notice)) not in found:
                    found[name] = self._deliveries.cursor(name, entry.index)
        due = (each for each in found.values() if each.since < size)
        return sorted(due, key=lambda each: (not each.is_busy, each.since))

    def _update(self, cursor: Cursor) -> bool:
        """Says whether an incident is open, if that changed or a reminder is due.

        False if another sender has its lease.
        The ledger is read after the cursor, so no sender follows another's with an older state.
        """
        audience = self._destination.audience
        notices = notices_of(self._entry(cursor.since), self._backend, audience)
        notice = next((e for e in notices if self._incident(e) == cursor.destination), None)
        is_open = bool(notice and notice.data["open"])
        reminds = is_open and 0 < audience.remind <= self._clock() - cursor.not_before
        if is_open == cursor.is_open and not (cursor.is_busy or reminds):
            return True
        if (leased := self._lease(cursor)) is None:
            return False
        # An odd position means open. Two steps repeat a message that may not have arrived.
        position = cursor.position + (2 if is_open == cursor.is_open else 1)
        # With no notice, the destination has since lost the topic, or the right to read it.
        if notice and (is_open or audience.endings):
            self._has_tried = True
            follows, data = notice.follows or notice.id, notice.data | {"open": is_open}
            data |= {"reminder": True} if is_open and cursor.is_open else {}
            update = replace(notice, id=f"{notice.id}_{position}", follows=follows, data=data)
            try:
                self._offer(update)
            except BaseException as error:
                self._postpone(leased, error)
                raise
        self._deliveries.advance(leased, position, self._clock())
        return True

    def _incident(self, notice: Notice) -> str:
        return self._incidents + notice.incident

    def _is_due(self, cursor: Cursor) -> bool:
        """Whether its pause is over. A new process skips the pause: its URL may be mended."""
        is_over = not self._clock() < cursor.not_before < _GONE
        return is_over or not (cursor.sending or self._has_tried)

    def _step(self, cursor: Cursor, size: int) -> bool:
        """Moves the cursor onto the next entry of interest or, if it is on one, sends that.

        False if that entry's time has not come.
        """
        audience = self._audiences[cursor.destination]
        here = cursor.position
        if self._next_wanted(here, here + 1, audience) != here:
            following = self._next_wanted(here, min(here + _PAGE, size), audience)
            self._deliveries.advance(cursor, following)
            return True
        if audience.after and self._is_early(self._entry(here), audience):
            return False
        self._send(cursor, audience)
        return True

    def _is_early(self, entry: Entry[Record], audience: Audience) -> bool:
        age = self._clock() - entry.time
        return bool(audience.after) and -_SKEW_SECONDS * _MICRO < age < audience.after

    def _send(self, cursor: Cursor, audience: Audience) -> None:
        if (leased := self._lease(cursor)) is None:
            return
        self._has_tried = True
        try:
            for place, notice in enumerate(self._notices(cursor, audience)):
                if (renewed := self._lease(leased) if place else leased) is None:
                    return
                leased = renewed
                self._tell(notice)
                self._accepted.add(notice.id)
        except BaseException as error:
            self._postpone(leased, error)
            raise
        self._deliveries.advance(leased, cursor.position + 1)
        self._accepted.clear()

    def _tell(self, notice: Notice) -> None:
        """Sends it. Its incident is first noted as open, since it may arrive unacknowledged."""
        name, index = self._incident(notice), notice.data["index"]
        if notice.data["open"]:
            self._deliveries.note(name, index, self._clock(), is_open=True)
        self._offer(notice)
        if notice.data["open"] is False and notice.follows not in ("", notice.id):
            self._deliveries.note(name, index, self._clock(), is_open=False)

    def _offer(self, notice: Notice) -> None:
        """Sends it, and gives it up if it could only hold up the rest."""
        try:
            self._destination.send(notice)
            self._sent += 1
        except NotDelivered as error:
            if not error.is_final:
                raise
            what = f"{notice.type} for entry {notice.data['index']}"
            self._lost.append(f"The message {what} is lost, and is not tried again. {error}")

    def _lease(self, cursor: Cursor) -> Cursor | None:
        return self._deliveries.lease(cursor, self._clock() + LEASE_SECONDS * _MICRO)

    def _postpone(self, leased: Cursor, error: BaseException) -> None:
        asked = error.retry_after if isinstance(error, NotDelivered) else 0
        pause = max(_pause(leased.failures), int(min(asked, LONGEST_ASKED_SECONDS) * _MICRO))
        until = self._gone if isinstance(error, Gone) else self._clock() + pause
        self._deliveries.postpone(leased, until)
        if asked:  # as a lease, it binds a process that has just started too
            self._deliveries.lease(leased._replace(not_before=until), until)

    def _notices(self, cursor: Cursor, audience: Audience) -> list[Notice]:
        """The entry's notices. If it is late, or older than the destination, only those open."""
        entry = self._entry(cursor.position)
        return [
            notice
            for notice in notices_of(entry, self._backend, audience)
            if (notice.data["open"] or (entry.index >= cursor.since and not audience.after))
            and notice.is_news
            and notice.id not in self._accepted
        ]

    def _next_wanted(self, start: int, stop: int, audience: Audience) -> int:
        """The index of the first entry in this range that may make a notice, or else `stop`.

        It looks at an entry's type first: opening them all takes 5 times the CPU.
        """
        for index, raw in enumerate(self._backend.entries(start, stop, None), start):
            if split_entry(raw)[3].payload_type not in self._types:
                continue
            try:
                record = open_stored(raw).record
            except CowitnessError:
                return index  # it fails again under a lease, where it can be skipped
            if any(TOPICS[topic].concerns(record) for topic in audience.topics):
                return index
        return stop

    def _entry(self, index: int) -> Entry[Record]:
        return open_stored(self._backend.entries(index, index + 1, None)[0])


def _pause(failures: int) -> int:
    """In microseconds. It doubles, less up to a quarter, so that senders do not fall into step."""
    full = min(FIRST_PAUSE_SECONDS << min(failures, 16), LONGEST_PAUSE_SECONDS) * _MICRO
    return full - secrets.randbelow(full // 4)
