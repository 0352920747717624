"""The log itself: its key, its checkpoint, its entries, and statements signed elsewhere."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from cowitness.common.errors import InvalidInput, VerificationFailed
from cowitness.common.garbage import rare_collections
from cowitness.ledger.backend import Ack
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.remote import tokens
from cowitness.ledger.remote.wire import read_submissions
from cowitness.ledger.results.views import LogEntry, Receipt, as_log_entry
from cowitness.ledger.retries import persistently
from cowitness.ledger.verbs.base import Verbs

_PAGE = 256
_WAIT_SECONDS = 5.0


class LogVerbs(Verbs):
    @verb
    def key(self) -> str:
        """Show the ledger's verifier key, which an auditor gives to `verify --trust`."""
        return str(self._session.head()[0][-1])

    @verb
    def checkpoint(self) -> str:
        """Show the signed note over the whole log. Keep it, for `verify --since`."""
        return self._session.head()[1].decode()

    @verb
    def token(self, *, lifetime: Duration = tokens.DEFAULT_SECONDS, by: str | None = None) -> str:
        """Make a token with which curl, or any HTTP client, reads a server as you.

        Args:
            lifetime: From a second to an hour.

        Raises `bad-duration`.
        """
        seconds = drafting.seconds(lifetime, "A token's lifetime")
        if not 1 <= seconds <= tokens.LONGEST_SECONDS:
            raise InvalidInput("bad-duration", "A token lasts from a second to an hour.")
        registry = self._session.registry(by)
        reader = registry.principal(self._session.name(registry, by))
        key = self._session.signer(reader)
        return tokens.sign_token(registry.origin, reader.name, key, seconds)

    @verb
    def log(self, *, start: int = 0, by: str | None = None) -> Iterator[LogEntry]:
        """List the entries in order, up to the present head. It takes an auditor."""
        size = self._session.read([], by).size
        for first in range(max(start, 0), size, _PAGE):
            for raw in self._session.backend.entries(
                first, min(first + _PAGE, size), by or self._session.by
            ):
                yield as_log_entry(open_stored(raw))

    @verb
    def log_pages(
        self, start: int, after: tuple[int, str] | None, *, follow: bool
    ) -> Iterator[list[LogEntry]]:
        """Internal. List the entries in pages, from `start` or `after` an index and its statement.

        To `follow` is to wait for new entries without end, and through outages.
        """

        def read_page() -> list[LogEntry]:
            entries = self.log(start=after[0] if after else start)
            # The last entry that was seen must still be there, or entries would go by unseen.
            if after and [each.statement for each in islice(entries, 1)] != [after[1]]:
                raise VerificationFailed(
                    "rollback",
                    f"Entry {after[0]} is not the one that was printed: the log was rolled back, "
                    "or is another ledger's.",
                    hint="Audit it. To start anew, delete the cursor's file and give --from.",
                )
            return list(islice(entries, _PAGE - 1))

        def wait() -> None:
            self._session.require_live()
            self._session.backend.wait(after[0] + 1 if after else start, _WAIT_SECONDS)

        while True:
            yield (page := persistently(read_page, math.inf if follow else 0))
            after = (page[-1].index, page[-1].statement) if page else after
            if len(page) < _PAGE - 1:
                if not follow:
                    return
                persistently(wait, math.inf)

    @verb
    def submit(self, statements: Iterable[Mapping[str, Any]]) -> list[Receipt]:
        """Append statements that were signed elsewhere, all or none.

        Args:
            statements: Each in its JSON form.

        Raises `bad-envelope`, `bad-signature`, or the rule's own code.
        """
        given = list(statements)
        with rare_collections():
            acks = self._session.backend.submit(read_submissions(given)) if given else ()
            return list(map(Ack.receipt, acks))
