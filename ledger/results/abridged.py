"""Content of which long testimony was fetched only in part, so that a list stays quick."""

import json
from contextlib import suppress
from typing import Any, cast

from cowitness.common.errors import CowitnessError, InvalidInput
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.digests import field_digests
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import Testimony
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.results.contents import Contents
from cowitness.signing.canonical import parse_canonical

START_BYTES = 16 * 1024

_CLAIM = '{"claim":'  # a document's keys are sorted, so its claim comes first


class Abridged(Contents):
    """A document of just `START_BYTES` is taken for the start of a longer one.

    Its digest cannot be checked, so it gives only the values that the record has signed one by one.
    """

    def cut(self, state: EventState) -> list[Entry[Record]]:
        """The entries whose document is not here in full."""
        absent = state.erased or state.withheld
        return [] if absent else list(filter(self._is_cut, state.entries.values()))

    def can_spare(self, state: EventState, entry: Entry[Record]) -> bool:
        """Whether a status can do without the rest. Tolerances and conditions need values."""
        needs_values = not state.policy.built_in
        return isinstance(entry.record, Testimony) and not (
            needs_values and entry.record.fields and self._claim(entry) is None
        )

    def document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        record = entry.record
        if state.erased or not isinstance(record, Testimony) or not self._is_cut(entry):
            return super().document(state, entry)
        if (claim := self._claim(entry)) is None:
            return {}
        try:
            voted = state.voted(parse_canonical(claim), entry)
            if field_digests(self.salt(state), voted) != record.fields:
                raise InvalidInput("wrong-content", "The claim does not match its field digests.")
        except CowitnessError as error:
            raise rulebook.failure(entry.index, error) from None
        return {
            "claim": cast(EventState, state).round_at(entry.index).version.policy.form.nested(voted)
        }

    def _is_cut(self, entry: Entry[Record]) -> bool:
        return any(len(self._blobs.get(d, b"")) == START_BYTES for d in entry.record.documents())

    def _claim(self, entry: Entry[Record]) -> bytes | None:
        """Its JSON, if it ends within the start."""
        text = self._blobs[entry.record.digests()[0]].decode(errors="replace")
        if text.startswith(_CLAIM + "{"):
            with suppress(ValueError, RecursionError):
                _, end = json.JSONDecoder().raw_decode(text, len(_CLAIM))
                return text[len(_CLAIM) : end].encode()
        return None
