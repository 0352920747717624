"""Reads the values behind an event's digests, and works out which are near one another."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

from cowitness.common.errors import InvalidInput, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus.format.fields import magnitude
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.subjects import Documents
from cowitness.consensus.verdict.state import VerdictState


class Withheld(Exception):
    """The content is erased or redacted, so what rests on it is taken on the ledger's word."""


class Values:
    def __init__(self, state: VerdictState, documents: Documents) -> None:
        self._state, self._documents = state, documents
        self._claims: dict[str, Mapping[str, Any]] = {}

    def document(self, entry: Entry[Record]) -> Mapping[str, Any]:
        if not entry.record.digests():
            return {}
        if not (document := self._documents(self._state, entry)):
            raise Withheld
        return document

    def of(self, fields: Mapping[str, str]) -> dict[str, Any]:
        """The values behind field digests, each from a statement that signed it (invariant 4)."""
        found = {}
        for name, digest in fields.items():
            entry = self._sources[digest]
            if entry.id not in self._claims:
                self._claims[entry.id] = self._state.voted(self.document(entry)["claim"], entry)
            found[name] = self._claims[entry.id][name]
        return found

    def claim(
        self, fields: Mapping[str, str], policy: ConsensusPolicy | None = None
    ) -> dict[str, Any] | None:
        """The claim with these field digests, unless there are none or it is not at hand.

        `policy` is the version that it was given under, if that may not be the present one.
        """
        if not fields or self._state.erased or self._state.withheld:
            return None
        return (policy or self._state.policy).form.nested(self.of(fields))

    def places(self) -> dict[str, tuple[int, int, int]]:
        """What a placement says."""
        state = self._state
        return {
            name: self._place(name, digest, state.scales[name].order)
            for name, digest in state.unplaced.items()
        }

    def confirm_places(self) -> None:
        """Raises unless the values bear out the placements that the ledger signed."""
        state = self._state
        for name, scale in state.scales.items():
            sizes = [self._magnitude(name, digest) for digest in scale.order]
            reach = [self._place(name, digest, scale.order)[2] for digest in scale.order]
            if sizes != sorted(sizes) or reach != scale.reach:
                raise self.untrue("wrong-placement", f"which values of {quoted(name)} are near")

    @cached_property
    def _sources(self) -> dict[str, Entry[Record]]:
        entries = reversed(self._state.entries.values())
        return {d: each for each in entries for d in vars(each.record).get("fields", {}).values()}

    def _place(self, name: str, digest: str, order: Sequence[str]) -> tuple[int, int, int]:
        size_of, own = partial(self._magnitude, name), self._magnitude(name, digest)
        near = partial(self._state.policy.form.tolerant[name].near, own)
        place = bisect_left(order, own, key=size_of)
        first = bisect_left(order, True, hi=place, key=lambda each: near(size_of(each)))
        stop = bisect_left(order, True, lo=place, key=lambda each: not near(size_of(each)))
        return first, place, stop

    def _magnitude(self, name: str, digest: str) -> Fraction:
        known = self._state.magnitudes
        if digest not in known:
            spec, value = self._state.policy.form.tolerant[name], self.of({name: digest})[name]
            if not spec.is_normal(value):
                raise InvalidInput("not-normal", f"{quoted(name)} is not in its normal form.")
            known[digest] = magnitude(spec.type, value)
        return known[digest]

    def untrue(self, code: str, what: str) -> VerificationFailed:
        return VerificationFailed(
            code,
            f"What the ledger signed for {quoted(self._state.event)} on {what} is not true.",
            hint="Audit the ledger with: cowitness verify",
        )
