"""The verbs that give testimony and read verdicts."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, starmap
from typing import cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.text import quoted
from cowitness.consensus.events.state import EVENTS, FAILING, EventState
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim, Duration
from cowitness.ledger.declarations import over_http, verb
from cowitness.ledger.drafts import Cited, Drafts, Recent
from cowitness.ledger.reading.contents import fetch_blobs
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.status import status_of, terms_of
from cowitness.ledger.results.views import (
    LogEntry,
    Receipt,
    Status,
    Terms,
    WitnessRecord,
    as_log_entry,
    moment,
)
from cowitness.ledger.results.witnesses import records_of
from cowitness.ledger.retries import retry_on
from cowitness.ledger.session import LOOK_AGAIN_SECONDS
from cowitness.ledger.verbs.base import Verbs
from cowitness.ledger.verbs.batch import Batch


class EventVerbs(Verbs):
    """Testimony, and every way to read an event."""

    @verb
    def attest(
        self,
        event: str,
        claim: Claim,
        *,
        by: str | None = None,
        evidence: Cited | Iterable[Cited] = (),
        amend: bool = False,
    ) -> Receipt:
        """Sign what you recall of an event, as a witness or an oracle.

        Args:
            claim: A JSON object, such as {"failover": "complete"}.
            evidence: URIs, paths or `Evidence`.
            amend: Replace what you said before. Both stay on record.

        Raises `changed-claim` for a change without `amend`, `bad-claim`, `unknown-field`,
        `missing-field`, `unreadable-value`, `ambiguous-value`, `bad-evidence`, `evidence-required`,
        `not-a-witness`, `blind` or `void`.
        """
        cited = evidence if isinstance(evidence, Cited) else list(evidence)
        return self._write(
            lambda new, _: new.attest(event, claim, by=by, evidence=cited, amend=amend)
        )

    @verb
    def abstain(self, event: str, *, by: str | None = None, amend: bool = False) -> Receipt:
        """Sign that you do not know, which takes you out of the vote. Silence does not.

        Args:
            amend: Withdraw your earlier claim. It stays on record.

        Raises as `attest` does.
        """
        return self._write(lambda new, _: new.abstain(event, by=by, amend=amend))

    @verb
    def status(self, event: str, *, by: str | None = None) -> Status:
        """Show an event's claims, its verdict and why.

        The verdict is recomputed from the statements, and checked against its receipt. A deadline
        that has passed counts at once, though only a later write records it.

        Raises `blind` for a witness of a blind event who has yet to speak.
        """
        return self._status(self._session.event(event, by))

    @verb
    def terms(self, event: str, *, by: str | None = None) -> Terms:
        """Show what an event asks, and of whom. A witness gets the form of its own fields."""
        loaded = self._session.event(event, by)
        name = self._session.name(loaded.registry, by)
        return self._terms([loaded.state], loaded.reader, name)[0]

    @verb
    def wait(self, event: str, timeout: Duration, *, by: str | None = None) -> Status:
        """Wait until an event is no longer PENDING, or for `timeout`, and return its status."""
        end = time.monotonic() + drafting.seconds(timeout, "A timeout")
        while True:
            loaded = self._session.event(event, by)
            loaded.require_whole()
            left = end - time.monotonic()
            if loaded.verdict() is not ConsensusVerdict.PENDING or left <= 0:
                return self._status(loaded)
            self._session.backend.wait(loaded.size, min(left, LOOK_AGAIN_SECONDS))

    @verb
    @over_http
    def events(
        self,
        *,
        where: EventFilter | None = None,
        newest_first: bool = False,
        short: bool = False,
        failed: bool = False,
        start: int = 0,
        by: str | None = None,
    ) -> Iterator[Status]:
        """List the events that you may see, with their verdicts, oldest first.

        Args:
            failed: Only those in which a witness or an oracle has failed, and not answered since.

        Raises `unknown-principal` or `unknown-policy` for a name in the filter.
        """
        return self._statuses(
            FAILING if failed else EVENTS, Search.of(where, newest_first), short, start, by
        )

    @verb
    @over_http
    def awaiting(
        self, *, undecided: bool = False, start: int = 0, by: str | None = None
    ) -> Iterator[Terms]:
        """List the events that name you as a witness or an oracle, and on which you are silent.

        It shows their terms alone, so blind events are among them.

        Args:
            undecided: Only those that your answer can still decide.
        """
        name = self._session.name(self._session.registry(by), by)
        search = Search(awaiting=name, undecided=undecided)
        for page in self._session.pages(EVENTS, by, start, search):
            waiting = self._terms(
                cast(list[EventState], list(page.states.values())), by or self._session.by, name
            )
            if undecided:  # a deadline may have passed without an entry that this reader sees
                now = moment(page.time)
                waiting = [
                    each
                    for each in waiting
                    if name in each.oracles or each.deadline is None or now < each.deadline
                ]
            yield from waiting

    @verb
    @over_http
    def witnesses(
        self, *, where: EventFilter | None = None, by: str | None = None
    ) -> list[WitnessRecord]:
        """Count how often each witness spoke, failed, was silent, dissented and was overruled.

        Raises as `events` does.
        """
        pages = self._session.event_pages(EVENTS, by, search=Search.of(where, newest_first=False))
        return records_of(chain.from_iterable(pages))

    @verb
    @over_http
    def history(self, event: str, *, by: str | None = None) -> list[LogEntry]:
        """List an event's entries in order, each with its content.

        Raises `blind`, as `status` does.
        """
        loaded = self._session.event(event, by)
        loaded.require_whole()
        contents, state = self._session.contents(loaded), loaded.state
        return [
            as_log_entry(entry, contents.document(state, entry)) for entry in state.entries.values()
        ]

    @verb
    def evidence(self, event: str, digest: str, *, by: str | None = None) -> bytes:
        """Read a file that a witness stored as evidence.

        Args:
            digest: The file's digest, as `explain` shows it, or `status` in JSON.

        Raises `unknown-evidence`.
        """
        loaded = self._session.event(event, by)
        state = loaded.state
        words = (word for each in state.rounds for said in each.words.values() for word in said)
        if all(digest not in word.record.files for word in words):
            raise NotFound("unknown-evidence", f"{quoted(event)} has no file {quoted(digest)}.")
        wanted = [(state.subject, name) for name in (digest, state.manifest.record.salt)]
        contents = Contents(fetch_blobs(self._session.backend, [state], wanted, loaded.reader))
        contents.salt(state)  # says so if it was erased
        return contents.blob(state, digest)

    def _statuses(
        self, list_name: str, search: Search, short: bool, start: int, by: str | None
    ) -> Iterator[Status]:
        return starmap(status_of, self._session.events(list_name, by, start, search, short=short))

    def _terms(
        self, states: Sequence[EventState], reader: str | None, speaker: str | None = None
    ) -> list[Terms]:
        wanted = {
            (state.subject, digest)
            for state in states
            for manifest in (state.rounds[0].start.record, state.manifest.record)
            if manifest.content and not state.erased
            for digest in (state.manifest.record.salt, manifest.content)
        }
        contents = Contents(self._session.backend.content(wanted, reader) if wanted else {})
        return [terms_of(state, contents, speaker) for state in states]

    def _status(self, loaded: LoadedEvent) -> Status:
        return status_of(loaded, self._session.contents(loaded))

    def _write(self, draft: Callable[[Batch, Drafts], None]) -> Receipt:
        """Writes one statement, drafted on what the handle remembers or else on a fresh read."""

        def attempt(recent: Recent) -> Receipt:
            with Batch(drafts := Drafts(self._session, recent=recent)) as batch:
                draft(batch, drafts)
            return batch.receipts[0]

        def after_a_read() -> Receipt:
            receipt = attempt(fresh := Recent())
            self._recent.keep(fresh.registry, fresh.events)
            return receipt

        if self._recent.registry:
            with suppress(InvalidInput, NotFound, Refused):
                # A repeat may be of a claim that has been amended since.
                if not (receipt := attempt(self._recent)).repeated:
                    return receipt
        return retry_on(Refused, "stale")(after_a_read)()

    @cached_property
    def _recent(self) -> Recent:
        return Recent()
