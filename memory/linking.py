"""Judges one pair of memories, and signs what the ledger observed."""

from collections.abc import Mapping
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.memory.notes import Note
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.entries import Statement
from cowitness.consensus.records.memory import FULL_SCORE, Check, Link
from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.memory.detection import Judge, Judgement, sentences, values_differ
from cowitness.memory.keys import same_key
from cowitness.signing.signers.lookup import Signers

_REASON_CHARACTERS = 2000


class KeyJudge:
    """For two memories under one key, which says that they are about one thing."""

    name, version = "key", "1"

    def compare(self, a: str, b: str) -> Judgement:
        if not values_differ(a, b):
            return Judgement(False, 0, "one key has one value")
        return Judgement(True, 1, f"one key has two values: {quoted(a, 200)} and {quoted(b, 200)}")


def judged(judge: Judge, older: Note, newer: Note) -> Judgement:
    """Raises `bad-judgement` if a plugged-in judge returns anything else."""
    keyed = same_key(older, newer)
    judgement = judge.compare(
        *(sentences.under_title(None if keyed else n.title, n.text) for n in (older, newer))
    )
    if not isinstance(judgement, Judgement):
        raise InvalidInput("bad-judgement", "A judge's compare must return a Judgement.")
    return judgement


def link_parts(
    a: str, b: str, room: str, judgement: Judgement
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The fields and the content of the link between the memories `a` and `b`."""
    reason = judgement.reason[:_REASON_CHARACTERS].encode(errors="replace").decode()
    explained, blobs = drafting.explanation(reason.strip() or "the judge gave no reason")
    fields = {
        "memories": sorted((a, b)),
        "relation": "contradicts",
        "room": room,
        "score": round(judgement.score * FULL_SCORE),
    }
    return fields | explained, blobs


def observation(
    kind: type[Link | Check],
    judge: Judge,
    fields: Mapping[str, Any],
    blobs: Mapping[str, bytes],
    registry: Registry,
    signers: Signers,
) -> Submission:
    """Signs a record with the ledger's current key, and sends nothing."""
    current = registry.ledger_keys[-1]
    record = kind(
        origin=current.name, by=LEDGER, detector=judge.name, version=judge.version, **fields
    )
    return Submission(Statement.sign(record, signers.get(LEDGER, current.key)), blobs)
