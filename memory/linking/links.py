"""Judges one pair of memories and drafts their link, and finds the rivals under a key.

Two memories under one key whose values differ are rivals. Linking every two rivals would take
links by the square of their number. So only this is kept true: a memory that has a rival is in some
open conflict. `checking` makes it so for a new memory, `relinking` when a conflict closes, and
`settling` adds the links that one decision needs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.memory import lists
from cowitness.consensus.memory.memories import MemoryState
from cowitness.consensus.memory.notes import MemoryNote
from cowitness.consensus.memory.pairs import check_pairable
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.entries import Statement
from cowitness.consensus.records.memory import FULL_SCORE, MEMORY, Check, Link, RoomRecord, pair_id
from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.memory.detection import Judge, Judgement, sentences, values_differ
from cowitness.memory.index.words import CURSOR, RoomAudience, ids_of
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.search import SearchTables, TermFilter
from cowitness.storage.transaction import END, Transaction

_REASON_CHARACTERS = 2000


class Unsigned(NamedTuple):
    """A link or a check that the ledger has yet to sign."""

    kind: type[Link | Check]
    judge: Judge
    fields: Mapping[str, Any]
    blobs: Mapping[str, bytes] = {}

    def signed(self, registry: Registry, signers: Signers) -> Submission:
        current = registry.ledger_keys[-1]
        detector = {"detector": self.judge.name, "version": self.judge.version}
        record = self.kind(origin=current.name, by=LEDGER, **detector, **self.fields)
        return Submission(Statement.sign(record, signers.get(LEDGER, current.key)), self.blobs)


class KeyJudge:
    """Judges two memories under one key: they conflict if their values differ."""

    name, version = "key", "1"

    def compare(self, a: str, b: str) -> Judgement:
        if not values_differ(a, b):
            return Judgement(False, 0, "one key has one value")
        return Judgement(True, 1, f"one key has two values: {quoted(a, 200)} and {quoted(b, 200)}")


def draft_link(
    a: MemoryState,
    b: MemoryState,
    notes: Mapping[str, MemoryNote],
    judge: Judge | None = None,
    least: float = 0,
) -> Unsigned | None:
    """Their link, if they are rivals or `judge` finds a conflict with a score of `least` or more.

    Raises `bad-judgement` if a plugged-in judge returns something other than a `Judgement`.
    """
    if a.id not in notes or b.id not in notes:
        return None
    both = [notes[each.id] for each in sorted((a, b), key=lambda state: state.written.index)]
    if same_key(*both):
        judge, texts = KeyJudge(), [note.text for note in both]
    elif judge:
        texts = [sentences.under_title(note.title, note.text) for note in both]
    else:
        return None
    judgement = judge.compare(*texts)
    if not isinstance(judgement, Judgement):
        raise InvalidInput("bad-judgement", "A judge's compare must return a Judgement.")
    if not judgement.conflict or judgement.score < least:
        return None
    reason = judgement.reason[:_REASON_CHARACTERS].encode(errors="replace").decode()
    explained, blobs = drafting.explanation(reason.strip() or "the judge gave no reason")
    fields = {
        "memories": sorted((a.id, b.id)),
        "relation": "contradicts",
        "room": a.written.record.room,
        "score": round(judgement.score * FULL_SCORE),
    }
    return Unsigned(Link, judge, fields | explained, blobs)


def may_link(a: MemoryState, b: MemoryState, room: RoomRecord) -> bool:
    try:
        check_pairable(a, b, room)
    except Refused:
        return False
    return pair_id(a.id, b.id) not in a.links


def same_key(a: MemoryNote, b: MemoryNote) -> bool:
    return a.key is not None and b.key is not None and fold(a.key) == fold(b.key)


def under_key(transaction: Transaction, room: str, key: str, where: TermFilter) -> list[str]:
    """The ids of the shared memories that may be under `key`, newest first.

    Those that the index has yet to reach are all included, so the caller compares the keys.
    """
    search = SearchTables(transaction)
    indexed = ids_of(search, search.newest(RoomAudience(room).term("key", key), END, where))
    later = transaction.listed(lists.in_room("memories", room), search.cursor(CURSOR), where.before)
    ids = [subject.removeprefix(MEMORY) for _, subject in reversed(later)]
    return list(dict.fromkeys(ids + indexed))


def possible_rivals(
    transaction: Transaction,
    state: MemoryState,
    note: MemoryNote,
    room: RoomRecord,
    before: int = END,
) -> list[str]:
    """As `under_key`, without those that the index shows to be no rivals of this memory."""
    if note.key is None:
        return []
    lacking = [RoomAudience(room.room).value(note.text), *own_party(state, room)]
    return under_key(transaction, room.room, note.key, TermFilter(before=before, lacking=lacking))


def own_party(state: MemoryState, room: RoomRecord) -> list[int]:
    """The term of the author's party, if the room does not compare memories within a party."""
    return [] if room.within_orgs else [RoomAudience.of(state).term("party", state.party)]
