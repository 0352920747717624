"""Asks the rules about every event of an import, so that none is refused after writing begins."""

from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from cowitness.common.errors import CowitnessError, InvalidInput, Refused
from cowitness.common.text import fold, listing, quoted
from cowitness.consensus import parties
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format import limits
from cowitness.consensus.format.digests import field_digests
from cowitness.consensus.format.model import Id, Name
from cowitness.consensus.parties import check_evidence
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import check_size
from cowitness.consensus.records.events import Manifest, Recollection
from cowitness.consensus.registry import check_not_reserved
from cowitness.ledger.claims import drafting
from cowitness.ledger.importing.cells import Place
from cowitness.ledger.importing.testimony import ImportedEvent, ImportedRow
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.session import Session, subject_of

_NAME: TypeAdapter[str] = TypeAdapter(Name)
_ID: TypeAdapter[str] = TypeAdapter(Id)
_ANY_DIGEST = "0" * 64
_NEW_ID = "Give the event another id, or import into another ledger."


class Preflight:
    """Checks events against the policy and the ledger, and collects the agents to enrol."""

    def __init__(self, session: Session, policy: str, by: str | None) -> None:
        self._session, self._by = session, by
        self._registry = session.registry(by)
        self.policy: ConsensusPolicy = self._registry.policy(policy)
        self.newcomers: list[str] = []
        """The agents that must be enrolled."""
        self._agents: dict[str, str] = {}
        self.oracles = [
            parties.require(self._registry, self.policy, "oracle", name).name
            for name in self.policy.fixed_oracles()
        ]
        """The oracles that the policy fixes for every event. They stay silent in an import."""
        with _reworded("A table has no oracle and no evidence. Import under another policy."):
            parties.check_oracles(self.policy, ())
            check_evidence(self.policy, 0)
        self._opener = self._registry.require(session.name(self._registry, by), "opener")
        with _reworded("Name one of its openers with --as."):
            parties.check_permitted(self.policy, "opener", self._opener.name, self._opener.teams)

    def present(self, events: Sequence[ImportedEvent]) -> dict[str, LoadedEvent]:
        """Returns the events that the ledger already has. Raises unless the rest can be written."""
        for each in events:
            with _reworded(at=each.rows[0].place):
                _check_label(_ID, each.event, "The event's id")
        session = self._session
        reading = session.read([subject_of(each.event) for each in events], self._by)
        held = {
            state.event: state
            for state in cast(Mapping[str, EventState], reading.states).values()
            if state.entries
        }
        reader = self._by or session.by
        contents = fetch_contents(session.backend, held.values(), reader, documents=False)
        for each in events:
            if each.event in held:
                self._check_same(each, held[each.event], contents)
            else:
                self._check_new(each)
        return {event: reading.event(state, reader) for event, state in held.items()}

    def _check_same(self, event: ImportedEvent, state: EventState, contents: Contents) -> None:
        def conflict(row: ImportedRow, how: str, hint: str = _NEW_ID) -> Refused:
            message = f"{row.place}: The ledger already has the event {quoted(event.event)}, {how}."
            return Refused("import-conflict", message, hint)

        # An import writes the first round, so a reopening since then is no conflict.
        opening, first = state.rounds[0], event.rows[0]
        if state.policy.name != self.policy.name:
            raise conflict(first, f"under the policy {quoted(state.policy.name)}")
        witnesses = {fold(name): name for name in opening.start.record.witnesses}
        if others := sorted(witnesses.keys() ^ {fold(row.agent) for row in event.rows}):
            raise conflict(
                first,
                f"with other witnesses (on one side only: {listing(others)})",
                f"All files with rows for an event must be imported together. {_NEW_ID}",
            )
        for row in event.rows:
            words = opening.words.get(witnesses[fold(row.agent)])
            if not words:
                hint = "An import does not speak in an open event. Use: cowitness attest"
                raise conflict(row, f"and waits for {quoted(row.agent)}", hint)
            if state.erased:  # without its salt there is nothing to compare
                continue
            fields = field_digests(contents.salt(state), self.policy.form.voted(row.claim or {}))
            if all(word.record.fields != fields for word in words):
                if opening.version.policy.fields != self.policy.fields:
                    version = f"version {opening.version.number} of the policy"
                    hint = "Leave out the rows that were imported before the policy changed."
                    raise conflict(row, f"under {version}, whose fields differ", hint)
                hint = "To change a claim on the record, use: cowitness attest --amend"
                raise conflict(row, f"with another claim by {quoted(row.agent)}", hint)

    def _check_new(self, event: ImportedEvent) -> None:
        for row in event.rows:
            with _reworded(at=row.place):
                if row.agent not in self._agents:
                    self._agents[row.agent] = self._check_agent(row.agent)
                self._check_claim(event.event, row)
        names = [self._agents[row.agent] for row in event.rows]
        hint = "Check that --event-column and --agent-column name the right columns."
        with _reworded(hint, at=event.rows[0].place):
            _check_count(names, limits.WITNESSES, f"The event {quoted(event.event)}", "witnesses")
            self._check_record(
                Manifest,
                by=self._opener.name,
                event=event.event,
                policy=self.policy.name,
                version=len(self._registry.versions(self.policy.name)),
                witnesses=names,
                oracles=self.oracles,
                salt=_ANY_DIGEST,
            )
        hint = f"The event has rows from {listing(names)}. A row of blanks abstains."
        with _reworded(hint, at=event.rows[0].place):
            parties.check_panel(self.policy, names)

    def _check_agent(self, name: str) -> str:
        """Returns the name as the ledger spells it."""
        _check_label(_NAME, name, "The agent's name")
        check_not_reserved(name, "Rename the agent.")
        with _reworded("Remove its rows, or use another policy."):
            parties.check_permitted(self.policy, "witness", name)
        known = self._registry.find(name)
        if known is None:
            self.newcomers.append(name)
            return name
        self._registry.require(known.name, "witness")
        self._session.signer(known)
        return known.name

    def _check_claim(self, event: str, row: ImportedRow) -> None:
        if row.claim is None:
            return
        form = self.policy.form
        voted = form.voted(row.claim)
        form.check_names(voted, whole=False, witness=row.agent)
        for name in row.claim:
            _check_label(_NAME, name, "The column's name")
        digests = {"manifest": _ANY_DIGEST, "content": _ANY_DIGEST}
        with _reworded("Leave columns out with --ignore."):
            _check_count(voted, limits.FIELDS, "The claim", "fields")
            fields = dict.fromkeys(voted, _ANY_DIGEST)
            by = self._agents[row.agent]
            self._check_record(Recollection, by=by, event=event, fields=fields, **digests)
        # Canonical JSON is less than five times as long as Python's: 1e+20 grows to 21 digits.
        if row.size * 5 > limits.CLAIM_BYTES:
            drafting.normal_document(b"", {"claim": form.nested(row.claim), "spelled": row.spelled})

    def _check_record(self, kind: type[Record], **values: Any) -> None:
        """Builds the record without signing it, since its own type knows its limits."""
        values |= {"origin": self._registry.origin, "imported": True}
        check_size(kind(**values).payload())


def _check_count(items: Sized, most: int, owner: str, what: str) -> None:
    if len(items) > most:
        raise InvalidInput(
            "too-large", f"{owner} has {len(items):,} {what}. The limit is {most:,}."
        )


def _check_label(rule: TypeAdapter[str], text: str, what: str) -> None:
    try:
        rule.validate_python(text)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidInput("bad-name", f"{what} {cause}.", "Change it in the file.") from None


@contextmanager
def _reworded(hint: str = "", *, at: Place | None = None) -> Iterator[None]:
    """Gives a refusal a hint that suits an import, or the place of the row that caused it."""
    try:
        yield
    except CowitnessError as error:
        message = f"{at}: {error.message}" if at else error.message
        raise type(error)(error.code, message, hint or error.hint) from None
