"""Stores how far notices have been delivered to each destination, and who is sending the next.

A cursor counts entries of the log, or the messages about one incident. An incident's messages say
in turn that it is open and that it is over, and its `since` is the entry that they are about.
Between two messages, an incident's `not_before` is when the last was sent.
"""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, or_, select

from cowitness.storage.schema import deliveries
from cowitness.storage.store import Store


class Cursor(NamedTuple):
    """A row of the table `deliveries`."""

    destination: str
    since: int
    position: int
    failures: int
    sending: bool
    not_before: int

    @property
    def is_open(self) -> bool:
        """For an incident: whether its last message said so."""
        return self.position % 2 == 1

    @property
    def is_busy(self) -> bool:
        """Whether a message was begun, and may or may not have arrived."""
        return self.sending or self.failures > 0


class Deliveries:
    """Each change names the cursor that it was decided on, and is void if that has since moved."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def cursor(self, destination: str, since: int | None = None) -> Cursor:
        """A new one starts at 0. Its `since` is by default the log's size."""
        query = select(deliveries).where(deliveries.c.destination == destination)
        with self._store.reading() as transaction:
            if row := transaction.connection.execute(query).first():
                return Cursor(*row)
            since = transaction.head()[0] if since is None else since
        first = Cursor(destination, since, 0, 0, False, 0)
        with self._store.writing() as transaction:
            transaction.insert(deliveries, [first], if_new=True)
            return Cursor(*transaction.connection.execute(query).one())

    def unsettled(self, prefix: str, *, busy_only: bool = False) -> list[Cursor]:
        """The incidents whose names start so, and that are busy or open."""
        name, end = deliveries.c.destination, prefix[:-1] + chr(ord(prefix[-1]) + 1)
        wanted = or_(deliveries.c.sending, deliveries.c.failures > 0)
        if not busy_only:
            wanted |= deliveries.c.position % 2 == 1
        query = select(deliveries).where(name >= prefix, name < end, wanted)
        with self._store.reading() as transaction:
            return [Cursor(*row) for row in transaction.connection.execute(query)]

    def note(self, incident: str, entry: int, now: int, *, is_open: bool) -> None:
        """Records what an entry's own message says of an incident."""
        new = [Cursor(incident, entry, 0, 0, False, 0)] if is_open else []
        position = deliveries.c.position
        update = deliveries.update().where(deliveries.c.destination == incident)
        values = {"since": entry, "position": position + (position + int(is_open)) % 2}
        with self._store.writing() as transaction:
            transaction.insert(deliveries, new, if_new=True)
            transaction.connection.execute(update.values(**values, not_before=now))

    def lease(self, seen: Cursor, until: int) -> Cursor | None:
        """Of those who saw the same cursor, one gets it, and it alone sends the next message."""
        is_untouched = deliveries.c.not_before == seen.not_before
        won = self._change(seen, is_untouched, sending=True, not_before=until)
        return seen._replace(sending=True, not_before=until) if won else None

    def postpone(self, leased: Cursor, until: int) -> None:
        is_held = deliveries.c.not_before == leased.not_before
        self._change(leased, is_held, failures=leased.failures + 1, sending=False, not_before=until)

    def advance(self, seen: Cursor, position: int, sent: int = 0) -> None:
        """What was sent stays sent, even if the lease ran out meanwhile."""
        self._change(seen, position=position, failures=0, sending=False, not_before=sent)

    def _change(self, seen: Cursor, *conditions: ColumnElement[bool], **values: Any) -> bool:
        same = deliveries.c.destination == seen.destination, deliveries.c.position == seen.position
        update = deliveries.update().where(*same, *conditions).values(**values)
        with self._store.writing() as transaction:
            return transaction.connection.execute(update).rowcount == 1
