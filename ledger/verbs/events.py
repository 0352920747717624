"""Opening events, giving testimony and reading verdicts."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

from cowitness.consensus.dossier import EVENTS, Dossier
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict, Manifest
from cowitness.ledger import describing, drafting
from cowitness.ledger.batch import Batch, Cited, Recent, listed
from cowitness.ledger.client import Case, Client
from cowitness.ledger.contents import Contents
from cowitness.ledger.drafting import Claim, Duration
from cowitness.ledger.views import LogEntry, Opened, Receipt, Status, Terms, as_log_entry
from cowitness.signing.errors import NotFound, Refused
from cowitness.signing.text import quoted

LOOK_AGAIN_SECONDS = 0.5
"""A deadline passes without a write, so even a quiet log is read again this often."""

_RETRIES = 2


class Events(Client):
    def batch(self) -> Batch:
        """`open`, `attest` and `abstain`, sharing one commit."""
        return Batch(self)

    def open(
        self,
        event: str,
        witnesses: Iterable[str] = (),
        *,
        policy: str = "majority",
        oracles: Iterable[str] = (),
        deadline: Duration | None = None,
        orgs: Iterable[str] | None = None,
        by: str | None = None,
    ) -> Opened:
        """Fixes an event's witnesses and policy. Opening it again on the same terms is no error.

        `deadline` runs from now. `orgs` limits the event to those organisations' principals.
        """
        witnesses, oracles = map(listed, (witnesses, oracles))
        orgs = None if orgs is None else listed(orgs)
        drafts: list[tuple[Manifest, ConsensusPolicy]] = []

        def draft(batch: Batch) -> None:
            batch.open(
                event,
                witnesses,
                policy=policy,
                oracles=oracles,
                deadline=deadline,
                orgs=orgs,
                by=by,
            )
            drafted = batch._event(event, by)
            drafts.append((drafted.manifest.record, drafted.policy))

        try:
            receipt = self._write(draft)
        except Refused as refusal:
            if refusal.code != "event-exists":
                raise
            try:
                dossier = self._case(event, by).dossier
            except NotFound:
                raise refusal from None
            if _terms_of(dossier.manifest.record) != _terms_of(drafts[-1][0]):
                raise
            return Opened(**vars(describing.terms(dossier)), repeated=True)
        manifest, rules = drafts[-1]
        if rules.groups_count_once:  # it is the ledger that fixes the groups
            terms = describing.terms(self._case(event, by).dossier)
        else:
            terms = describing.terms_of(manifest, rules, (), receipt.index, receipt.time)
        return Opened(**vars(terms), repeated=False)

    def attest(
        self,
        event: str,
        claim: Claim,
        *,
        by: str | None = None,
        evidence: Cited | Iterable[Cited] = (),
        amend: bool = False,
    ) -> Receipt:
        """Signs a witness's or an oracle's claim. Changing an earlier claim takes `amend`."""
        cited = evidence if isinstance(evidence, Cited) else list(evidence)
        return self._write(lambda new: new.attest(event, claim, by=by, evidence=cited, amend=amend))

    def abstain(self, event: str, *, by: str | None = None, amend: bool = False) -> Receipt:
        """Leaves the vote. Silence does not: a silent witness stays in the denominator."""
        return self._write(lambda new: new.abstain(event, by=by, amend=amend))

    def status(self, event: str, *, by: str | None = None) -> Status:
        """The verdict, recomputed from the signed statements and checked against its receipt."""
        case = self._case(event, by, sweep=True)
        return describing.status(case, self._contents(case))

    def wait(self, event: str, timeout: Duration, *, by: str | None = None) -> Status:
        """The status once it is no longer PENDING, or when the time is up."""
        end = time.monotonic() + drafting.seconds(timeout, "A timeout")
        while True:
            case = self._case(event, by, sweep=True)
            describing.require_whole(case)
            left = end - time.monotonic()
            if case.dossier.verdict is not ConsensusVerdict.PENDING or left <= 0:
                return describing.status(case, self._contents(case))
            self._backend.wait(case.size, min(left, LOOK_AGAIN_SECONDS))

    def events(self, *, start: int = 0, by: str | None = None) -> Iterator[Status]:
        """Every event that the reader may see, in the order of opening, from entry `start` on."""
        self._backend.sweep(None, by or self._by)
        return (describing.status(*found) for found in self._listed(EVENTS, by, start))

    def awaiting(self, *, start: int = 0, by: str | None = None) -> Iterator[Terms]:
        """The events that name this witness or oracle, and on which it has not spoken.

        It shows their terms alone, so blind events are among them.
        """
        for page in self._pages(EVENTS, by, start):
            name = self._name(page.registry, by)
            for dossier in cast(Iterable[Dossier], page.files.values()):
                manifest = dossier.manifest.record
                named = name in manifest.witnesses or name in manifest.oracles
                if not named or name in dossier.words or dossier.erased:
                    continue
                ruling = dossier.hearing(page.registry, page.size).ruling
                if ruling is None or ruling.fields:
                    yield describing.terms(dossier)

    def history(self, event: str, *, by: str | None = None) -> list[LogEntry]:
        """An event's entries in order, each with its content."""
        case = self._case(event, by, sweep=True)
        describing.require_whole(case)
        contents, dossier = self._contents(case), case.dossier
        return [
            as_log_entry(entry, contents.document(dossier, entry))
            for entry in dossier.entries.values()
        ]

    def evidence(self, event: str, digest: str, *, by: str | None = None) -> bytes:
        """A stored file, by the digest under which a status lists it."""
        case = self._case(event, by)
        dossier = case.dossier
        if all(digest not in w.record.files for spoken in dossier.words.values() for w in spoken):
            raise NotFound("unknown-evidence", f"{quoted(event)} has no file {quoted(digest)}.")
        wanted = [(dossier.subject, name) for name in (digest, dossier.manifest.record.salt)]
        contents = Contents(self._backend.content(wanted, case.reader))
        contents.salt(dossier)  # says so if it was erased
        return contents.blob(dossier, digest)

    def _write(self, draft: Callable[[Batch], None]) -> Receipt:
        """One statement: first on what the handle remembers, and failing that on a fresh read."""

        def attempt(recent: Recent) -> Receipt:
            with Batch(self, recent=recent) as batch:
                draft(batch)
            return batch.receipts[0]

        if self._recent.registry:
            with suppress(NotFound, Refused):
                # A repeat may be of a claim that has been amended since.
                if not (receipt := attempt(self._recent)).repeated:
                    return receipt
        retries = _RETRIES
        while True:
            try:
                receipt = attempt(fresh := Recent())
            except Refused as refusal:
                if refusal.code != "stale" or not retries:
                    raise
                retries -= 1
            else:
                self._recent.keep(fresh.registry, fresh.events)
                return receipt

    @cached_property
    def _recent(self) -> Recent:
        return Recent()

    def _listed(self, mark: str, by: str | None, start: int = 0) -> Iterator[tuple[Case, Contents]]:
        reader = by or self._by
        for page in self._pages(mark, reader, start):
            dossiers = [cast(Dossier, file) for file in page.files.values() if not file.partial]
            contents = Contents.fetch(self._backend, dossiers, reader)
            for dossier in dossiers:
                yield Case(dossier, page.registry, page.size, reader), contents


def _terms_of(manifest: Manifest) -> tuple[Any, ...]:
    sets = (manifest.witnesses, manifest.oracles, manifest.orgs)
    return (manifest.policy, manifest.timeout, *map(sorted, sets))
