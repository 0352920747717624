"""Who is who: principals, their keys over time, and the policies. admin.py changes it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from operator import attrgetter
from typing import Any, Literal, cast

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.format.packed import Packed
from cowitness.consensus.format.rulebooks import LATEST, LATEST_RULEBOOK, RULEBOOKS, Rulebook
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.consensus.records.admin import (
    Genesis,
    KeyAddition,
    NamesRules,
    Role,
    SetAside,
    Successor,
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.signing.keys import PublicKey
from cowitness.signing.notes import VerifierKey
from cowitness.signing.passkeys import Passkey, key_from_raw, parse_key

_INDEX = attrgetter("index")


@dataclass(frozen=True, slots=True)
class Principal:
    """A person or an agent, as the ledger has enrolled it."""

    name: str
    keys: tuple[PublicKey, ...]
    """Those that sign for it, unless it is revoked. An agent has one, and a person any number."""
    roles: tuple[Role, ...]
    org: str | None = None
    group: str | None = None
    human: bool = False
    revoked: bool = False
    statement: str = ""
    """The id of the last statement about it."""
    replaced_at: int = -1
    """The entry at which an admin last replaced its keys without their consent."""
    teams: tuple[str, ...] = ()
    owner: str | None = None
    index: int = -1
    """The entry of that last statement."""
    managed: bool = False
    invitation: PublicKey | None = None
    """A one-time key that it has not used. It may have lapsed."""

    @property
    def key(self) -> PublicKey | None:
        """Its first Ed25519 key. Only a person can be without one."""
        return next((each for each in self.keys if not isinstance(each, Passkey)), None)

    def accepted_keys(self) -> tuple[PublicKey, ...]:
        """Those under which the ledger takes any statement in its name."""
        return () if self.revoked else (*self.keys, *filter(None, [self.invitation]))

    def holds(self, role: Role) -> bool:
        return role in self.roles and not self.revoked


@dataclass(frozen=True, slots=True)
class EnactedPolicy:
    """A policy as one entry enacted it. A built-in one has no entry."""

    policy: ConsensusPolicy
    number: int = 1
    index: int = -1
    statement: str | None = None
    minimums: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    def decides_like(self, other: EnactedPolicy) -> bool:
        """Whether nothing outside `actions` differs."""
        same = self.policy.verdict_digest == other.policy.verdict_digest
        return same and self.minimums == other.minimums


@dataclass(slots=True)
class KeyTerm:
    """The stretch of the log in which a key speaks for a name, both ends included."""

    name: str
    first: int
    statement: str
    """The id of the statement that brought it."""
    is_invitation: bool
    last: int | None = None


class Registry:
    """What the registry's entries add up to. Other threads may read it while one adds to it."""

    def __init__(self) -> None:
        self._entries: Packed[str, Entry[Record]] = Packed(
            attrgetter("raw"), partial(Entry.parse, verified=True)
        )
        self.entries = cast(dict[str, Entry[Record]], self._entries)
        """By statement id, in the log's order. After `restore`, going through them all is slow."""
        self.common: list[Entry[Record]] = []
        """The entries about the ledger itself: its keys, origins, rulebooks and policies."""
        self.rulebook = 1
        """The latest rulebook whose records the ledger admits."""
        self.upgraded_at = -1
        self.origin = ""
        self.founder = ""
        self.policies: dict[str, ConsensusPolicy] = dict(BUILT_IN)
        """By folded name, the newest version of each."""
        self.enacted = {name: [EnactedPolicy(policy)] for name, policy in BUILT_IN.items()}
        self.ledger_keys: list[VerifierKey] = []
        """Every key and origin under which the ledger has signed, the current one last."""
        self.closed_origins: set[str] = set()
        """Those under which a successor has owned up to a loss."""
        self.succeeded_at, self.succeeded_time = -1, 0
        self.set_aside: set[int] = set()
        """The entries that got in against the rules, and count for nothing."""
        self.doubted: dict[str, Entry[Record]] = {}
        """By subject, the last record that set aside some of its entries."""
        self.admins: set[str] = set()
        """Everyone who has ever been one."""
        self.compromises: dict[str, list[tuple[int, int, bytes | None]]] = {}
        """By name, each stretch of the log in which a key was stolen, or with None every key."""
        self.quiet_patterns: set[object] = set()
        """Votes that are known to need no receipt. It is only a cache: see events/patterns.py."""
        self._history: Packed[str, list[Principal]] = Packed(
            lambda history: list(map(_principal_as_row, history)),
            lambda rows: list(map(_principal_from_row, rows)),
        )
        """By folded name, how the principal stood after each statement about it."""
        self._key_terms: Packed[bytes, KeyTerm] = Packed(_as_row, lambda row: KeyTerm(*row))

    def save(self) -> tuple[Any, ...]:
        """All that is known of principals, as plain data."""
        packed = (each.save() for each in (self._entries, self._history, self._key_terms))
        return *packed, self.compromises, self.admins

    def restore(self, saved: tuple[Any, ...]) -> None:
        """Takes up what `save` gave, unchecked. The `common` entries must be added first."""
        entries, history, key_terms, self.compromises, self.admins = saved
        self._entries.load(entries)
        self._history.load(history)
        self._key_terms.load(key_terms)

    def raw_entries(self) -> list[bytes]:
        """The bytes of every entry, without parsing any."""
        return list(self._entries.save().values())

    def entries_about(self, names: Iterable[str]) -> list[Entry[Record]]:
        """The `common` entries and those about these principals and their owners, in order."""
        ids, unread = {each.id for each in self.common}, list(names)
        while unread:
            new = [e for e in self._history.get(fold(unread.pop())) or () if e.statement not in ids]
            ids.update(each.statement for each in new)
            unread += [each.owner for each in new if each.owner]
        return sorted((self.entries[each] for each in ids), key=_INDEX)

    def principals(self) -> list[Principal]:
        return [each[-1] for each in list(self._history.values()) if each[-1].name != LEDGER]

    def find(self, name: str) -> Principal | None:
        history = self._history.get(_folded(name))
        return history[-1] if history else None

    def principal(self, name: str) -> Principal:
        if (found := self.find(name)) is None:
            raise NotFound(
                "unknown-principal",
                f"No one is enrolled as {quoted(name)}.",
                "Check the spelling against `cowitness principals`, or enroll it.",
            )
        return found

    def principal_at(self, name: str, index: int) -> Principal:
        """How a principal was enrolled just before that entry."""
        return self.history(name, index, index)[-1]

    def history(self, name: str, start: int, size: int) -> list[Principal]:
        """How a principal was enrolled at entry `start`, and after each change below `size`."""
        history = self._history.get(fold(name)) or []
        stop = bisect_left(history, size, key=_INDEX)
        first = bisect_right(history, start, hi=stop, key=_INDEX) - 1
        return history[max(first, 0) : stop]

    def keys_ever(self, name: str) -> dict[PublicKey, KeyTerm]:
        """Every key that a principal has had, invitations too, the oldest first."""
        versions = self._history.get(fold(name)) or ()
        return {key: self._key_terms[key.raw] for e in versions for key in e.accepted_keys()}

    def has_had_key(self, name: str) -> bool:
        """An invitation is no key of the person's, so this is false until they have used one."""
        return any(each.keys for each in self._history.get(fold(name)) or ())

    def key_term(self, key: PublicKey) -> KeyTerm | None:
        return self._key_terms.get(key.raw)

    def entry_of(self, key: PublicKey) -> Entry[Record]:
        """The entry that brought a known key."""
        return self.entries[self._key_terms[key.raw].statement]

    def signer_since(self, entry: Entry[Record], size: int) -> list[Principal]:
        """How an entry's signer was enrolled then, and after each change below `size`."""
        return self.history(entry.record.by, entry.index, size)

    def require(self, name: str, role: Role) -> Principal:
        principal = self.principal(name)
        if principal.name != name:
            raise Refused("bad-record", f"{quoted(name)} is spelled {quoted(principal.name)}.")
        if role not in _unrevoked(principal).roles:
            raise Refused(
                "missing-role",
                f"{quoted(name)} does not hold the role {role}.",
                hint="An admin can list its roles anew: cowitness enroll NAME --update --role …",
            )
        return principal

    def sharing(self, trait: Literal["group", "org"], names: Sequence[str]) -> list[list[int]]:
        """For each group or organisation, the places of its members among `names`."""
        shared: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            if value := getattr(self.principal(name), trait):
                shared.setdefault(fold(value), []).append(place)
        return list(shared.values())

    def policy(self, name: str) -> ConsensusPolicy:
        """The policy's newest version."""
        return self.versions(name)[-1].policy

    def version(self, name: str, size: int) -> EnactedPolicy:
        """The policy's newest version in a log of `size`."""
        versions = self.versions(name)
        return next((each for each in reversed(versions) if each.index < size), versions[0])

    def numbered(self, name: str, number: int | None) -> EnactedPolicy:
        """The policy's version of that number, counted from 1, or with None its newest."""
        versions = self.versions(name)
        if number is not None and number not in range(1, len(versions) + 1):
            message = f"The policy {quoted(name)} has no version {quoted(number)}."
            raise NotFound("unknown-policy", message)
        return versions[-1 if number is None else number - 1]

    def rulebook_for(self, policy: ConsensusPolicy, size: int) -> Rulebook:
        """The rulebook of entry `size`. Before the latest, each policy's settings chose its own."""
        if self.rulebook == LATEST_RULEBOOK and self.upgraded_at < size:
            return LATEST
        return RULEBOOKS[policy.rulebook]

    def versions(self, name: str) -> Sequence[EnactedPolicy]:
        if (found := self.enacted.get(_folded(name))) is None:
            raise NotFound(
                "unknown-policy",
                f"There is no policy {quoted(name)}.",
                hint="List them with: cowitness policy list",
            )
        return found

    def active(self, name: str) -> Principal:
        """The principal of that name. Raises if it is revoked."""
        return _unrevoked(self.principal(name))

    def check_signer(self, entry: Entry[Record]) -> None:
        """Raises unless the entry's key spoke for its signer at that place in the log."""
        by = entry.record.by
        if not self.ledger_keys:
            is_ledgers = by == LEDGER and not isinstance(entry.envelope.key, Passkey)
            if isinstance(entry.record, Genesis) and is_ledgers and entry.index == 0:
                return
            raise Refused("no-genesis", "A log begins with the ledger's genesis.")
        term = self._key_terms.get(entry.envelope.key.raw)
        if term is None or term.name != by or entry.index < term.first:
            raise Refused("unknown-key", f"The signing key is not enrolled for {quoted(by)}.")
        if term.last is not None and entry.index > term.last:
            raise Refused(
                "revoked" if self.principal(by).revoked else "retired-key",
                f"This key of {quoted(by)} was withdrawn at entry {term.last}.",
            )
        if term.is_invitation and not isinstance(entry.record, KeyAddition):
            raise Refused("invitation-only", "An invitation's key can only add a passkey.")

    def check_version(self, record: Record) -> None:
        """Raises for a record that needs a later rulebook than the ledger's (invariant 17)."""
        is_old = self.rulebook < LATEST_RULEBOOK
        is_exempt = isinstance(record, NamesRules | SetAside)
        if is_old and self.rulebook < record.rulebook() and not is_exempt:
            raise Refused(
                "needs-upgrade",
                f"This {record.kind} needs rulebook {record.rulebook()}, and the ledger has "
                f"rulebook {self.rulebook}.",
            )

    def check_writable(self, record: Record | None = None) -> None:
        """Only the latest rulebook is written. This binds writers, and not a replay.

        The records that mend a damaged ledger are let through, since it cannot be upgraded before.
        """
        rules = record.rules if isinstance(record, NamesRules) else self.rulebook
        if rules < LATEST_RULEBOOK and not isinstance(record, Successor | SetAside):
            raise Refused(
                "needs-upgrade",
                f"The ledger has rulebook {rules}, and this release writes only rulebook "
                f"{LATEST_RULEBOOK}.",
                hint="It can be read, exported and audited as it is. To write, an admin runs: "
                "cowitness upgrade",
            )

    def last_loss(self, subject: str) -> tuple[int, int]:
        """The index and time at which a subject's entries were last given up, or -1 and 0."""
        succeeded, doubt = (self.succeeded_at, self.succeeded_time), self.doubted.get(subject)
        return max(succeeded, (doubt.index, doubt.time)) if doubt else succeeded

    def discounts(self, entry: Entry[Record], size: int) -> bool:
        """Whether, in a log of `size`, the entry's key is known to have been compromised."""
        spans = self.compromises.get(entry.record.by)
        return spans is not None and any(
            since <= entry.index < at < size and (key is None or key == entry.envelope.key.raw)
            for since, at, key in spans
        )

    def check_new_key(self, text: str, ledger_key: PublicKey | None = None) -> None:
        key = parse_key(text)
        if not key.is_sound():
            kind = "ES256, EdDSA or RS256" if isinstance(key, Passkey) else "Ed25519"
            raise Refused("bad-key", f"That is not a sound {kind} public key.")
        if key == ledger_key or key.raw in self._key_terms:
            owner = self._key_terms[key.raw].name if key != ledger_key else LEDGER
            raise Refused(
                "key-taken",
                f"That key is or was {quoted(owner)}'s, and one key is one principal.",
                hint="Use a new key.",
            )

    def put(self, principal: Principal, entry: Entry[Record]) -> None:
        """Records how a principal stands from this entry on."""
        known, accepted = self.find(principal.name), principal.accepted_keys()
        for key in known.accepted_keys() if known else ():
            if key not in accepted:
                self._key_terms[key.raw].last = entry.index
        for key in accepted:
            if key.raw not in self._key_terms:
                term = KeyTerm(principal.name, entry.index, entry.id, key == principal.invitation)
                self._key_terms[key.raw] = term
        if "admin" in principal.roles:
            self.admins.add(principal.name)
        new = replace(principal, statement=entry.id, index=entry.index)
        if known:
            self._history[fold(new.name)].append(new)
        else:
            self._history[fold(new.name)] = [new]  # so that no reader finds it empty


def check_not_reserved(name: str, hint: str = "") -> None:
    if fold(name) == LEDGER:
        raise Refused("name-taken", "The name 'ledger' is the ledger's own.", hint)


def _as_row(item: Principal | KeyTerm) -> tuple[Any, ...]:
    return tuple(getattr(item, each.name) for each in fields(item))


def _principal_as_row(principal: Principal) -> tuple[Any, ...]:
    name, keys, *rest, invitation = _as_row(principal)
    return name, [each.raw for each in keys], invitation and invitation.raw, rest


def _principal_from_row(row: tuple[Any, ...]) -> Principal:
    name, keys, invitation, rest = row
    values: tuple[Any, ...] = (*rest, invitation and PublicKey(invitation))
    return Principal(name, tuple(map(key_from_raw, keys)), *values)


def _unrevoked(principal: Principal) -> Principal:
    if principal.revoked:
        raise Refused("revoked", f"{quoted(principal.name)} has been revoked.")
    return principal


def _folded(name: object) -> str:
    if not isinstance(name, str):
        raise InvalidInput("bad-record", f"A name is text, not a {type(name).__name__}.")
    return fold(name)
