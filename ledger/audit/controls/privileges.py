"""What each principal was, over time, as the registry's entries tell it."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, replace

from cowitness.consensus.records.admin import Enrolment, Genesis, Revocation, Rotation
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import FOUNDING_ROLES, Registry


@dataclass(frozen=True, slots=True)
class Terms:
    """A principal from `entry` on."""

    entry: Entry[Record]
    name: str
    key: str
    roles: tuple[str, ...] = ()
    human: bool = False
    org: str | None = None
    group: str | None = None
    teams: tuple[str, ...] = ()
    owner: str | None = None
    revoked: bool = False
    replaced: Entry[Record] | None = None
    """The last entry at which someone else gave it a key, without the old key's consent."""


class Privileges:
    def __init__(self, registry: Registry) -> None:
        self._terms: defaultdict[str, list[Terms]] = defaultdict(list)
        for entry in registry.entries.values():
            match record := entry.record:
                case Genesis():
                    self._add(Terms(entry, LEDGER, str(entry.envelope.key)))
                    self._add(Terms(entry, record.admin, record.admin_key, FOUNDING_ROLES))
                case Enrolment():
                    replaced = None
                    if last := self.before(record.name, entry.index):
                        imposed = last.key != record.key and record.by != record.name
                        replaced = entry if imposed else last.replaced
                    given = (record.key, record.roles, record.human, record.org, record.group)
                    ties = (record.teams, record.owner)
                    self._add(Terms(entry, record.name, *given, *ties, replaced=replaced))
                case Rotation():
                    self._add(replace(self.of(record.by)[-1], entry=entry, key=record.key))
                case Revocation():
                    last = self.of(registry.principal(record.name).name)[-1]
                    self._add(replace(last, entry=entry, revoked=True))

    def of(self, name: str) -> list[Terms]:
        """In the log's order."""
        return self._terms.get(name, [])

    def until(self, name: str, index: int) -> list[Terms]:
        terms = self.of(name)
        return terms[: bisect_left(terms, index, key=lambda each: each.entry.index)]

    def before(self, name: str, index: int) -> Terms | None:
        return next(reversed(self.until(name, index)), None)

    def _add(self, terms: Terms) -> None:
        self._terms[terms.name].append(terms)
