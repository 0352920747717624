"""Who may read what. A backend asks here, and decides none of it itself."""

from collections.abc import Collection

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.text import quoted
from cowitness.consensus.events.state import READABLE_LISTS, EventState, event_state
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.rooms import ROOMS
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import BriefRecord, Testimony
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.rulebook import load_subject, new_state
from cowitness.consensus.subjects import Subjects, SubjectState


def check_list(name: str) -> None:
    """Raises unless readers may page through such a list."""
    if (name not in (*READABLE_LISTS, ROOMS) and not name.startswith(lists.PREFIX)) or "\0" in name:
        raise InvalidInput("unknown-list", f"There is no list {quoted(name)}.")


def check_reads_log(reader: str, registry: Registry) -> None:
    registry.require(reader, "auditor")


def as_shown(state: SubjectState, reader: Principal, subjects: Subjects, size: int) -> SubjectState:
    """A subject that is hidden from the reader is as empty as one that does not exist."""
    shown = state.shown_to(reader, subjects)
    if not shown:
        return new_state(state.subject)
    is_blind = state.is_blind_to(reader.name)
    if len(shown) == len(state.entries) and not is_blind:
        return state
    return load_subject(state.subject, shown, subjects.registry, size, partial=is_blind)


def readable_content(
    wanted: Collection[tuple[str, str]], reader: Principal, subjects: Subjects
) -> set[tuple[str, str]]:
    """Of pairs of subject and digest, those that an entry shown to the reader names."""
    allowed = {
        (subject, digest)
        for subject in {subject for subject, _ in wanted} - {REGISTRY}
        for entry in subjects.get(subject).shown_to(reader, subjects)
        for digest in (entry.record.own_salt(), *entry.record.digests())
    }
    admin_notes = reader.holds("auditor") or reader.holds("admin")
    return {pair for pair in wanted if pair in allowed or (pair[0] == REGISTRY and admin_notes)}


def brief_for(
    verifier: str, event: str, subjects: Subjects
) -> tuple[EventState, Entry[BriefRecord], set[str]]:
    """The event's current brief, and the digests of all the content that goes with it."""
    principal, state = subjects.registry.require(verifier, "verifier"), event_state(subjects, event)
    known = state.entries and state.known_to(principal, subjects)
    if known:  # first, or a blind witness would learn whether there is a dispute
        state.check_verifier(verifier, subjects.registry)
    if not known or state.brief is None or state.erased:
        raise NotFound("no-brief", f"There is no brief for {quoted(event)}.")
    documents = {document for _, document in state.briefs[state.brief.id]}
    digests = {state.brief.record.salt, *state.manifest.record.digests()}
    for word in state.all_words():
        if word.record.content in documents:
            digests.update(word.record.digests())
    return state, state.brief, digests


class BlindSpeakers:
    """Keeps a blind witness blind until the batch with its testimony is committed.

    Otherwise it could try out a claim, read the verdict off a refusal, and make the batch fail.
    """

    def __init__(self) -> None:
        self._spoken: set[tuple[str, str]] = set()

    def note(self, record: Record, subjects: Subjects) -> None:
        """For an admitted record, before it is added."""
        if isinstance(record, Testimony):
            state = subjects.get(record.subjects()[0])
            if state.is_blind_to(record.by):
                self._spoken.add((state.subject, record.by))

    def check(self, record: Record) -> None:
        if not isinstance(record, Testimony) and (record.subjects()[0], record.by) in self._spoken:
            raise Refused("blind", "Blind testimony is committed before its signer goes on.")
