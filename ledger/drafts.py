"""Manifests and testimony that are signed and not yet sent, and what signing them took."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, cast

from cowitness.common.errors import Refused
from cowitness.common.text import quoted
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.digests import field_digests
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.entries import Statement
from cowitness.consensus.records.events import Attestation, Manifest, Recollection, Testimony
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.inputs import Word
from cowitness.ledger.backend import Ack, Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.evidence import Evidence, cite
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.session import Session, subject_of, unknown_event
from cowitness.signing.canonical import normal

Cited = Evidence | Path | str

_RECENT_EVENTS = 1024


@dataclass(slots=True)
class KnownEvent:
    """What a signer must know of an event, whether it is in the log or in this batch."""

    manifest: Statement[Manifest]
    policy: ConsensusPolicy
    salt: bytes
    round: str
    """The id of the manifest, or of the reopening, that testimony answers."""
    words: dict[str, list[Word]] = field(default_factory=dict)


class Recent:
    """What a handle knew when it last wrote, which lets it try a write without reading first.

    The ledger refuses whatever rests on a part of this that is no longer true.
    """

    def __init__(self) -> None:
        self.registry: Registry | None = None
        self.events: dict[str, KnownEvent] = {}

    def keep(self, registry: Registry | None, events: Mapping[str, KnownEvent]) -> None:
        if len(self.events) > _RECENT_EVENTS:
            self.events = {}
        self.registry = registry
        self.events.update(islice(events.items(), _RECENT_EVENTS))

    def event(self, subject: str) -> KnownEvent | None:
        """As if no one had spoken."""
        known = self.events.get(subject)
        return known and KnownEvent(known.manifest, known.policy, known.salt, known.round)


class Drafts:
    def __init__(
        self, session: Session, *, imported: bool = False, recent: Recent | None = None
    ) -> None:
        self._session, self._imported, self._recent = session, imported, recent
        self._registry = recent.registry if recent else None
        self._events: dict[str, KnownEvent] = {}
        self.submissions: list[Submission] = []

    def commit(self) -> list[Ack]:
        """Sends every statement, or none."""
        acks = self._session.backend.submit(self.submissions) if self.submissions else []
        if self._recent:
            self._recent.keep(self._registry, self._events)
        return acks

    def clear(self) -> None:
        self.submissions, self._events = [], {}

    def registry(self, by: str | None) -> Registry:
        self._registry = self._registry or self._session.registry(by)
        return self._registry

    def open(
        self,
        policy: ConsensusPolicy,
        by: str | None,
        question: str | None = None,
        arguments: Any = None,
        **terms: Any,
    ) -> None:
        digest, salt = drafting.new_salt()
        asked, registry = drafting.question(salt, question, arguments), self.registry(by)
        submission = self._session.draft(
            Manifest,
            registry,
            by,
            {digest: salt, **asked},
            policy=policy.name,
            version=0 if policy.built_in else _version_of(policy, registry),
            imported=self._imported,
            salt=digest,
            content=next(iter(asked), None),
            **terms,
        )
        manifest = cast(Statement[Manifest], submission.statement)
        self._events[subject_of(manifest.record.event)] = KnownEvent(
            manifest, policy, salt, manifest.id
        )
        self.submissions.append(submission)

    def witness(self, event: str, by: str | None) -> str | None:
        """The name of whoever signs, unless that is one of the event's oracles."""
        oracles = self.event(event, by).manifest.record.oracles
        name = self._session.name(self.registry(by), by)
        return None if name in oracles else name

    def testify(
        self,
        event: str,
        claim: dict[str, Any],
        spelled: Mapping[str, Any],
        by: str | None,
        evidence: Iterable[Cited],
        amend: bool,
    ) -> None:
        """Expects a claim in normal form. An empty one abstains."""
        known = self.event(event, by)
        registry = cast(Registry, self._registry)
        name, manifest = self._session.name(registry, by), known.manifest
        fields = field_digests(known.salt, known.policy.form.voted(claim))
        spoken = known.words.setdefault(name, [])
        amends, depth = _place_among(spoken, fields, name, amend)
        citations, blobs = cite(known.salt, evidence)
        files, content = sorted(blobs), None
        if claim or citations:
            parts = {"claim": claim} if claim else {}
            for part, value in ("spelled", spelled), ("evidence", citations):
                if value:
                    parts[part] = normal(value)
            content, data = drafting.normal_document(known.salt, parts)
            blobs[content] = data
        submission = self._session.draft(
            Attestation if name in manifest.record.oracles else Recollection,
            registry,
            name,
            blobs,
            event=manifest.record.event,
            manifest=known.round,
            fields=fields,
            content=content,
            evidence=len(citations),
            files=files,
            amends=amends,
            imported=self._imported,
        )
        statement = cast(Statement[Testimony], submission.statement)
        self.submissions.append(Submission(statement, blobs, len(spoken)))
        if all(word.id != statement.id for word in spoken):
            spoken.append(Word.of(statement, depth))

    def event(self, event: str, by: str | None) -> KnownEvent:
        subject = subject_of(event)
        if subject in self._events:
            return self._events[subject]
        if self._recent and (known := self._recent.event(subject)):
            self._events[subject] = known
        else:
            self._load([subject], by)
        if subject not in self._events:
            raise unknown_event(event, by or self._session.by)
        return self._events[subject]

    def _load(self, subjects: Sequence[str], by: str | None) -> None:
        """Fetches events that are in the log already, with one request for all."""
        session = self._session
        reading = session.read(list(subjects), by)
        self._registry = reading.registry
        states = [cast(EventState, state) for state in reading.states.values() if state.entries]
        contents = fetch_contents(session.backend, states, by or session.by, documents=False)
        for each in states:
            words = {name: list(spoken) for name, spoken in each.words.items()}
            self._events[each.subject] = KnownEvent(
                each.manifest, each.policy, contents.salt(each), each.round.start.id, words
            )


def _version_of(policy: ConsensusPolicy, registry: Registry) -> int:
    """The ledger refuses the manifest if another version has come since this one was read."""
    return max(
        each.number
        for each in registry.versions(policy.name)
        if each.policy.digest == policy.digest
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
