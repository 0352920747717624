"""The log itself: its key, its checkpoint, its entries, and statements signed elsewhere."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cowitness.ledger import drafting, tokens
from cowitness.ledger.bulk import rare_collections
from cowitness.ledger.client import Client
from cowitness.ledger.drafting import Duration
from cowitness.ledger.stored import open_stored
from cowitness.ledger.views import LogEntry, Receipt, as_log_entry, as_receipt
from cowitness.ledger.wire import read_submissions
from cowitness.signing.errors import InvalidInput

_PAGE = 256


class Log(Client):
    def key(self) -> str:
        """The ledger's current verifier key: the one line that an auditor must get from you."""
        return str(self._head()[0][-1])

    def checkpoint(self) -> str:
        """The signed note over the whole log."""
        return self._head()[1].decode()

    def token(self, *, lifetime: Duration = tokens.DEFAULT_SECONDS, by: str | None = None) -> str:
        """A bearer token with which any HTTP client reads from a server as this principal."""
        seconds = drafting.seconds(lifetime, "A token's lifetime")
        if not 1 <= seconds <= tokens.LONGEST_SECONDS:
            raise InvalidInput("bad-duration", "A token lasts from a second to an hour.")
        registry = self._registry(by)
        reader = registry.principal(self._name(registry, by))
        key = self._keyring.get(reader.name, reader.key)
        return tokens.sign_token(registry.origin, reader.name, key, seconds)

    def log(self, *, start: int = 0, by: str | None = None) -> Iterator[LogEntry]:
        """The entries from `start` to the present head, for auditors."""
        size = self._read([], by).size
        for first in range(max(start, 0), size, _PAGE):
            for raw in self._backend.entries(first, min(first + _PAGE, size), by or self._by):
                yield as_log_entry(open_stored(raw))

    def submit(self, statements: Iterable[Mapping[str, Any]]) -> list[Receipt]:
        """Appends statements that were signed elsewhere, all or none, in their JSON form."""
        with rare_collections():
            submissions = read_submissions(statements)
            return list(map(as_receipt, self._backend.submit(submissions) if submissions else ()))
