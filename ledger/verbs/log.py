"""The log itself: its key, its checkpoint, its entries, and statements signed elsewhere."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.garbage import rare_collections
from cowitness.ledger.backend import Ack
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.remote import tokens
from cowitness.ledger.remote.wire import read_submissions
from cowitness.ledger.results.views import LogEntry, Receipt, as_log_entry
from cowitness.ledger.verbs.base import Verbs

_PAGE = 256


class Log(Verbs):
    @verb
    def key(self) -> str:
        """Returns the ledger's verifier key: the one line that an auditor must get from you."""
        return str(self._session.head()[0][-1])

    @verb
    def checkpoint(self) -> str:
        """Returns the signed note over the whole log."""
        return self._session.head()[1].decode()

    @verb
    def token(self, *, lifetime: Duration = tokens.DEFAULT_SECONDS, by: str | None = None) -> str:
        """Returns a bearer token with which any HTTP client reads a server as this principal.

        Raises `bad-duration` unless `lifetime` is from a second to an hour.
        """
        seconds = drafting.seconds(lifetime, "A token's lifetime")
        if not 1 <= seconds <= tokens.LONGEST_SECONDS:
            raise InvalidInput("bad-duration", "A token lasts from a second to an hour.")
        registry = self._session.registry(by)
        reader = registry.principal(self._session.name(registry, by))
        key = self._session.signers.get(reader.name, reader.key)
        return tokens.sign_token(registry.origin, reader.name, key, seconds)

    @verb
    def log(self, *, start: int = 0, by: str | None = None) -> Iterator[LogEntry]:
        """Yields the entries from `start` to the present head. It takes an auditor."""
        size = self._session.read([], by).size
        for first in range(max(start, 0), size, _PAGE):
            for raw in self._session.backend.entries(
                first, min(first + _PAGE, size), by or self._session.by
            ):
                yield as_log_entry(open_stored(raw))

    @verb
    def submit(self, statements: Iterable[Mapping[str, Any]]) -> list[Receipt]:
        """Appends statements that were signed elsewhere, all or none, and returns their receipts.

        Each is in its JSON form. Raises `bad-envelope`, `bad-signature`, or the rule's own code.
        """
        given = list(statements)
        with rare_collections():
            acks = self._session.backend.submit(read_submissions(given)) if given else ()
            return list(map(Ack.receipt, acks))
