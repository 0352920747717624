"""Manifests and testimony, drafted together and committed as one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Self, cast

from cowitness.consensus.digests import field_digests
from cowitness.consensus.dossier import Dossier
from cowitness.consensus.entries import Statement
from cowitness.consensus.hearing import Word
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import Attestation, Manifest, Recollection, Testimony
from cowitness.consensus.registry import Registry
from cowitness.ledger import drafting
from cowitness.ledger.backend import Submission
from cowitness.ledger.client import Client, subject_of, unknown_event
from cowitness.ledger.contents import Contents
from cowitness.ledger.drafting import Claim, Duration
from cowitness.ledger.evidence import Evidence, cite
from cowitness.ledger.views import Receipt, as_receipt
from cowitness.signing.errors import InvalidInput, Refused
from cowitness.signing.text import quoted

Cited = Evidence | Path | str

_RECENT_EVENTS = 1024


@dataclass(slots=True)
class _Event:
    """What a signer must know of an event, whether it is in the log or in this batch."""

    manifest: Statement[Manifest]
    policy: ConsensusPolicy
    salt: bytes
    words: dict[str, list[Word]] = field(default_factory=dict)


class Recent:
    """What a handle knew when it last wrote, which lets it try a write without reading first.

    The ledger refuses whatever rests on a part of this that is no longer true.
    """

    def __init__(self) -> None:
        self.registry: Registry | None = None
        self.events: dict[str, _Event] = {}

    def keep(self, registry: Registry | None, events: Mapping[str, _Event]) -> None:
        if len(self.events) > _RECENT_EVENTS:
            self.events = {}
        self.registry = registry
        self.events.update(islice(events.items(), _RECENT_EVENTS))

    def event(self, subject: str) -> _Event | None:
        """As if no one had spoken."""
        known = self.events.get(subject)
        return known and _Event(known.manifest, known.policy, known.salt)


class Batch:
    """Made by `Ledger.batch`. It commits when its `with` block ends without an error: every
    statement, or none.
    """

    def __init__(
        self, client: Client, *, imported: bool = False, recent: Recent | None = None
    ) -> None:
        self._client, self._imported, self._recent = client, imported, recent
        self._registry = recent.registry if recent else None
        self._events: dict[str, _Event] = {}
        self._submissions: list[Submission] = []
        self._within_block = False
        self.receipts: list[Receipt] = []
        """One for each call, once the batch is committed."""

    def __enter__(self) -> Self:
        self._within_block = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        submissions, self._submissions, self._within_block = self._submissions, [], False
        try:
            if kind is None and submissions:
                acks = self._client._backend.submit(submissions)
                self.receipts = [as_receipt(ack) for ack in acks]
                if self._recent:
                    self._recent.keep(self._registry, self._events)
        finally:
            self._events = {}

    def open(
        self,
        event: str,
        witnesses: Iterable[str],
        *,
        policy: str = "majority",
        oracles: Iterable[str] = (),
        deadline: Duration | None = None,
        orgs: Iterable[str] | None = None,
        by: str | None = None,
    ) -> None:
        registry = self._registry = self._registry or self._client._registry(by)
        rules = registry.policy(policy)
        panel = [registry.principal(name).name for name in listed(witnesses) or rules.panel or ()]
        if not panel:
            raise InvalidInput("no-witnesses", "An event needs a witness.", "Name at least one.")
        admitted = listed(orgs or ())
        if orgs is not None and not admitted:  # an empty list must not come to mean everyone
            raise InvalidInput(
                "no-organisations",
                "`orgs` is empty.",
                "For an event without a limit, leave it out.",
            )
        timeout = None if deadline is None else drafting.seconds(deadline, "A deadline")
        digest, salt = drafting.new_salt()
        submission = self._client._draft(
            Manifest,
            registry,
            by,
            {digest: salt},
            event=event,
            policy=rules.name,
            witnesses=panel,
            oracles=[registry.principal(name).name for name in listed(oracles)],
            orgs=admitted,
            timeout=None if timeout is None else max(1, round(timeout * 10**6)),
            imported=self._imported,
            salt=digest,
        )
        manifest = cast(Statement[Manifest], submission.statement)
        self._events[subject_of(event)] = _Event(manifest, rules, salt)
        self._add(submission)

    def attest(
        self,
        event: str,
        claim: Claim,
        *,
        by: str | None = None,
        evidence: Cited | Iterable[Cited] = (),
        amend: bool = False,
    ) -> None:
        normal, spelled = drafting.normal_claim(claim, self._event(event, by).policy)
        cited = [evidence] if isinstance(evidence, Cited) else evidence
        self._testify(event, normal, spelled, by, cited, amend)

    def abstain(self, event: str, *, by: str | None = None, amend: bool = False) -> None:
        self._testify(event, {}, {}, by, (), amend)

    def _testify(
        self,
        event: str,
        claim: dict[str, Any],
        spelled: Mapping[str, Any],
        by: str | None,
        evidence: Iterable[Cited],
        amend: bool,
    ) -> None:
        """Expects a claim in normal form. An empty one abstains."""
        known = self._event(event, by)
        registry = cast(Registry, self._registry)
        name, manifest = self._client._name(registry, by), known.manifest
        fields = field_digests(known.salt, claim)
        spoken = known.words.setdefault(name, [])
        amends, depth = _place_among(spoken, fields, name, amend)
        citations, blobs = cite(known.salt, evidence)
        files, content = sorted(blobs), None
        if claim or citations:
            content, data = drafting.document(
                known.salt, claim=claim or None, spelled=spelled or None, evidence=citations or None
            )
            blobs[content] = data
        submission = self._client._draft(
            Attestation if name in manifest.record.oracles else Recollection,
            registry,
            name,
            blobs,
            event=manifest.record.event,
            manifest=manifest.id,
            fields=fields,
            content=content,
            evidence=len(citations),
            files=files,
            amends=amends,
            imported=self._imported,
        )
        statement = cast(Statement[Testimony], submission.statement)
        self._add(Submission(statement, blobs, len(spoken)))
        if all(word.id != statement.id for word in spoken):
            spoken.append(Word.of(statement, depth))

    def _add(self, submission: Submission) -> None:
        if not self._within_block:
            raise InvalidInput(
                "closed-batch",
                "This statement would never be committed.",
                hint="Use a batch only within its `with` block.",
            )
        self._submissions.append(submission)

    def _event(self, event: str, by: str | None) -> _Event:
        subject = subject_of(event)
        if subject in self._events:
            return self._events[subject]
        if self._recent and (known := self._recent.event(subject)):
            self._events[subject] = known
        else:
            self._load([subject], by)
        if subject not in self._events:
            raise unknown_event(event, by or self._client._by)
        return self._events[subject]

    def _load(self, subjects: Sequence[str], by: str | None) -> None:
        """Fetches events that are in the log already, with one request for all."""
        client = self._client
        reading = client._read(list(subjects), by)
        self._registry = reading.registry
        dossiers = [cast(Dossier, file) for file in reading.files.values() if file.entries]
        contents = Contents.fetch(client._backend, dossiers, by or client._by, documents=False)
        for each in dossiers:
            words = {name: list(spoken) for name, spoken in each.words.items()}
            self._events[each.subject] = _Event(
                each.manifest, each.policy, contents.salt(each), words
            )


def _place_among(
    spoken: Sequence[Word], fields: Mapping[str, str], name: str, amend: bool
) -> tuple[str | None, int]:
    """What a new word amends, and its depth. This is what keeps an honest signer from
    equivocating by accident (invariant 3), and makes a retried call repeat the same bytes.
    """
    if not spoken:
        if amend:
            raise Refused("nothing-to-amend", f"{quoted(name)} has said nothing to amend.")
        return None, 0
    last = max(spoken, key=lambda word: word.depth)
    if last.record.fields == fields:
        return last.record.amends, last.depth
    if not amend:
        raise Refused(
            "changed-claim",
            f"{quoted(name)} has already signed a different claim.",
            hint="To change it on the record, attest again as an amendment (--amend, or amend).",
        )
    return last.id, last.depth + 1


def listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
