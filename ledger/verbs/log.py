"""The log itself: its key, its checkpoint, its entries, and statements signed elsewhere."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cowitness.ledger.client import Client
from cowitness.ledger.stored import open_stored
from cowitness.ledger.views import LogEntry, Receipt
from cowitness.ledger.wire import read_submission

_PAGE = 256


class Log(Client):
    def key(self) -> str:
        """The ledger's current verifier key: the one line that an auditor must get from you."""
        return str(self._registry().ledger_keys[-1])

    def checkpoint(self) -> str:
        """The signed note over the whole log."""
        return self._read([]).checkpoint.decode()

    def log(self, *, start: int = 0, by: str | None = None) -> Iterator[LogEntry]:
        """The entries from `start` to the present head, for auditors."""
        size = self._read([], by).size
        for first in range(max(start, 0), size, _PAGE):
            for raw in self._backend.entries(first, min(first + _PAGE, size), by or self._by):
                yield LogEntry.of(open_stored(raw))

    def submit(self, statements: Iterable[Mapping[str, Any]]) -> list[Receipt]:
        """Appends statements that were signed elsewhere, all or none, in their JSON form."""
        submissions = [read_submission(each) for each in statements]
        return [Receipt.of(ack) for ack in self._backend.submit(submissions)] if submissions else []
