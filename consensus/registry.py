"""Who is who: principals, their keys over time, and the policies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from operator import attrgetter
from typing import Any, Literal, cast

from cowitness.consensus.format.packed import Packed
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.consensus.records.admin import (
    Enactment,
    Enrolment,
    Genesis,
    NamesRules,
    Revocation,
    Role,
    Rotation,
    Successor,
    Upgrade,
    rotation_consent,
)
from cowitness.consensus.records.base import LATEST_RULEBOOK, LEDGER, Record, misfiled
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.kinds import RegistryKind
from cowitness.signing.errors import InvalidInput, NotFound, Refused
from cowitness.signing.keys import PublicKey
from cowitness.signing.notes import VerifierKey
from cowitness.signing.text import fold, quoted

FOUNDING_ROLES: tuple[Role, ...] = ("admin", "auditor", "opener")


@dataclass(frozen=True, slots=True)
class Principal:
    name: str
    key: PublicKey
    roles: tuple[Role, ...]
    org: str | None = None
    group: str | None = None
    human: bool = False
    revoked: bool = False
    statement: str = ""
    """The id of the last statement about it."""
    replaced_at: int = -1
    """The entry at which an admin last gave it a new key without the old key's consent."""

    def holds(self, role: Role) -> bool:
        return role in self.roles and not self.revoked


@dataclass(slots=True)
class _Term:
    """The stretch of the log in which a key speaks for a name, both ends included."""

    name: str
    first: int
    last: int | None = None


def _row(item: Principal | _Term) -> tuple[Any, ...]:
    values = (getattr(item, each.name) for each in fields(item))
    return tuple(each.raw if isinstance(each, PublicKey) else each for each in values)


class Registry:
    def __init__(self) -> None:
        self._entries: Packed[str, Entry[Record]] = Packed(
            attrgetter("raw"), partial(Entry.parse, verified=True)
        )
        self.entries = cast(dict[str, Entry[Record]], self._entries)
        """By statement id, in the log's order. To go through them all is slow once it is loaded."""
        self.common: list[Entry[Record]] = []
        """The entries about the ledger itself: its keys, origins, rulebooks and policies."""
        self.rulebook = 1
        """The latest rulebook whose records the ledger admits."""
        self.origin = ""
        self.founder = ""
        self.policies: dict[str, ConsensusPolicy] = dict(BUILT_IN)
        self.ledger_keys: list[VerifierKey] = []
        """Every key and origin under which the ledger has signed, the current one last."""
        self.closed_origins: set[str] = set()
        """Those under which a successor has owned up to a loss."""
        self.succeeded_at, self.succeeded_time = -1, 0
        self.last_index = -1
        self.admins: set[str] = set()
        """Everyone who has ever been one."""
        self._principals: Packed[str, Principal] = Packed(
            _row, lambda row: Principal(row[0], PublicKey(row[1]), *row[2:])
        )
        self._terms: Packed[bytes, _Term] = Packed(_row, lambda row: _Term(*row))
        self._about: dict[str, list[str]] = {}  # by folded name, the ids of its statements
        self._compromises: dict[str, list[tuple[int, int]]] = {}

    def save(self) -> tuple[Any, ...]:
        """Plain data, from which `load` makes the same registry without a replay."""
        packed = (each.save() for each in (self._entries, self._principals, self._terms))
        common = [each.raw for each in self.common]
        return common, *packed, self._about, self._compromises, self.admins, self.last_index

    @classmethod
    def load(cls, saved: tuple[Any, ...]) -> Registry:
        """Checks nothing. A principal or an entry costs time only once it is looked at."""
        new = cls()
        common, entries, principals, terms, *rest = saved
        for raw in common:
            new.add(Entry.parse(raw, verified=True))
        new._entries.load(entries)
        new._principals.load(principals)
        new._terms.load(terms)
        new._about, new._compromises, new.admins, new.last_index = rest
        return new

    def raw_entries(self) -> list[bytes]:
        return list(self._entries.save().values())

    def entries_about(self, names: Iterable[str]) -> list[Entry[Record]]:
        """The `common` entries and those about these principals, in the log's order."""
        ids = {each for name in names for each in self._about.get(fold(name), ())}
        ids.update(each.id for each in self.common)
        return sorted((self.entries[each] for each in ids), key=attrgetter("index"))

    def principals(self) -> list[Principal]:
        return [each for each in self._principals.values() if each.name != LEDGER]

    def find(self, name: str) -> Principal | None:
        return self._principals.get(_folded(name))

    def principal(self, name: str) -> Principal:
        found = self._principals.get(_folded(name))
        if found is None:
            raise NotFound(
                "unknown-principal",
                f"No one is enrolled as {quoted(name)}.",
                "Check the spelling against `cowitness principals`, or enroll it.",
            )
        return found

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
        found = self.policies.get(_folded(name))
        if found is None:
            raise NotFound(
                "unknown-policy",
                f"There is no policy {quoted(name)}.",
                hint="List them with: cowitness policy list",
            )
        return found

    def active(self, name: str) -> Principal:
        """A principal who may read."""
        return _unrevoked(self.principal(name))

    def check_signer(self, entry: Entry[Record]) -> None:
        """Raises unless the entry's key spoke for its signer at that place in the log."""
        by = entry.record.by
        if not self.ledger_keys:
            if isinstance(entry.record, Genesis) and by == LEDGER and entry.index == 0:
                return
            raise Refused("no-genesis", "A log begins with the ledger's genesis.")
        term = self._terms.get(entry.envelope.key.raw)
        if term is None or term.name != by or entry.index < term.first:
            raise Refused("unknown-key", f"The signing key is not enrolled for {quoted(by)}.")
        if term.last is not None and entry.index > term.last:
            raise Refused(
                "revoked" if self.principal(by).revoked else "retired-key",
                f"This key of {quoted(by)} was withdrawn at entry {term.last}.",
            )

    def check_version(self, record: Record) -> None:
        """Invariant 17."""
        if self.rulebook == LATEST_RULEBOOK:
            return
        if self.rulebook < record.rulebook() and not isinstance(record, NamesRules):
            raise Refused(
                "needs-upgrade",
                f"This {record.kind} needs rulebook {record.rulebook()}, and the ledger has "
                f"rulebook {self.rulebook}.",
                hint="Once every client and server is new enough, an admin runs: cowitness upgrade",
            )

    def discounts(self, entry: Entry[Record], size: int) -> bool:
        """Whether, in a log of `size`, the entry's key is known to have been compromised."""
        spans = self._compromises.get(entry.record.by)
        return spans is not None and any(since <= entry.index < at < size for since, at in spans)

    def check(self, entry: Entry[Record]) -> None:
        """Raises unless the statement may come next. Changes nothing."""
        record = cast(RegistryKind, entry.record)
        if isinstance(record, Genesis):
            if self.ledger_keys:
                raise Refused("ledger-exists", "The ledger has its genesis.")
            _check_supported(record)
            self._check_new_key(record.admin_key, taken=entry.envelope.key)
            check_not_reserved(record.admin)
            return
        if isinstance(record, Rotation):
            self._check_rotation(record, entry.envelope.key)
            return
        self.require(record.by, "admin")
        match record:
            case Enrolment():
                self._check_enrolment(record)
            case Revocation():
                self._check_revocation(record, entry.index)
            case Enactment(policy=policy):
                if fold(policy.name) in self.policies:
                    raise Refused(
                        "policy-exists",
                        f"There is a policy {quoted(policy.name)}, and policies never change.",
                        hint="Give the new one another name.",
                    )
            case Successor():
                if record.new_origin in {self.origin, record.lost_origin, *self.closed_origins}:
                    raise Refused("origin-used", "A successor needs an origin that is new.")
            case Upgrade():
                _check_supported(record)
                if record.rules <= self.rulebook:
                    raise Refused("up-to-date", f"The ledger has rulebook {self.rulebook}.")
            case _:
                misfiled(record)

    def _check_enrolment(self, record: Enrolment) -> None:
        check_not_reserved(record.name)
        known = self.find(record.name)
        if known and (record.replaces is None or known.name != record.name):
            raise Refused(
                "name-taken",
                f"{quoted(known.name)} is already enrolled.",
                hint="To change its roles or key, enroll it with --update.",
            )
        if record.replaces != (known and known.statement):
            raise Refused("stale", f"{quoted(record.name)} changed meanwhile.", "Try again.")
        if known is None or known.revoked or str(known.key) != record.key:
            self._check_new_key(record.key)
        if known and "admin" not in record.roles:
            self._check_not_last_admin(known)

    def _check_rotation(self, record: Rotation, old: PublicKey) -> None:
        self._check_new_key(record.key)
        consent = rotation_consent(record.origin, record.by, str(old), record.key)
        if not PublicKey.parse(record.key).verifies(consent, bytes.fromhex(record.proof)):
            raise Refused("bad-signature", "The new key did not sign the rotation.")

    def _check_revocation(self, record: Revocation, index: int) -> None:
        check_not_reserved(record.name)
        known = self.principal(record.name)
        if known.revoked and record.since is None:
            raise Refused("revoked", f"{quoted(known.name)} has been revoked.")
        if record.since is not None and record.since > index:
            raise Refused("no-such-entry", f"The log has no entry {record.since}.")
        self._check_not_last_admin(known)

    def _check_new_key(self, text: str, taken: PublicKey | None = None) -> None:
        key = PublicKey.parse(text)
        if not key.is_sound():
            raise Refused("bad-key", "That is not a sound Ed25519 public key.")
        if key == taken or key.raw in self._terms:
            owner = self._terms[key.raw].name if key != taken else LEDGER
            raise Refused(
                "key-taken",
                f"That key is or was {quoted(owner)}'s, and one key is one principal.",
                hint="Use a new key.",
            )

    def _check_not_last_admin(self, leaving: Principal) -> None:
        admins = [each for each in map(self.principal, self.admins) if each.holds("admin")]
        if admins == [leaving]:
            raise Refused("last-admin", "That would leave no admin.", "Enroll another first.")

    def add(self, entry: Entry[Record]) -> None:
        record = cast(RegistryKind, entry.record)
        self.entries[entry.id] = entry
        match record:
            case Genesis():
                self.origin, self.founder, self.rulebook = record.origin, record.admin, record.rules
                key = PublicKey.parse(record.admin_key)
                self._put(Principal(LEDGER, entry.envelope.key, ()), entry)
                self._put(Principal(record.admin, key, FOUNDING_ROLES), entry)
            case Enrolment():
                key, known = PublicKey.parse(record.key), self.find(record.name)
                new = Principal(
                    record.name, key, record.roles, record.org, record.group, record.human
                )
                if known:
                    at = known.replaced_at if known.key == key else entry.index
                    new = replace(new, replaced_at=at)
                self._put(new, entry)
            case Rotation():
                key = PublicKey.parse(record.key)
                self._put(replace(self.principal(record.by), key=key), entry)
            case Revocation():
                known = self.principal(record.name)
                self._put(replace(known, revoked=True), entry)
                if record.since is not None:
                    span = (record.since, entry.index)
                    self._compromises.setdefault(known.name, []).append(span)
            case Enactment():
                self.policies[fold(record.policy.name)] = record.policy
            case Successor():
                self.closed_origins |= {self.origin, record.lost_origin or self.origin}
                self.origin, self.succeeded_at = record.new_origin, entry.index
                self.succeeded_time = entry.time
            case Upgrade():
                self.rulebook = record.rules
            case _:
                misfiled(record)
        if record.by == LEDGER or not isinstance(record, Enrolment | Rotation | Revocation):
            self.common.append(entry)
        current = VerifierKey(self.origin, self.principal(LEDGER).key)
        if current not in self.ledger_keys:
            self.ledger_keys.append(current)
        self.last_index = entry.index

    def _put(self, principal: Principal, entry: Entry[Record]) -> None:
        known = self.find(principal.name)
        if known and not known.revoked and (principal.revoked or known.key != principal.key):
            self._terms[known.key.raw].last = entry.index
        if principal.key.raw not in self._terms:
            self._terms[principal.key.raw] = _Term(principal.name, entry.index)
        if "admin" in principal.roles:
            self.admins.add(principal.name)
        self._about.setdefault(fold(principal.name), []).append(entry.id)
        self._principals[fold(principal.name)] = replace(principal, statement=entry.id)


def _check_supported(record: NamesRules) -> None:
    if record.rules > LATEST_RULEBOOK:
        raise InvalidInput(
            "unsupported-version",
            f"The {record.kind} names rulebook {quoted(record.rules)}, and this release of "
            f"cowitness knows only those up to {LATEST_RULEBOOK}. Install a later one.",
        )


def check_not_reserved(name: str, hint: str = "") -> None:
    if fold(name) == LEDGER:
        raise Refused("name-taken", "The name 'ledger' is the ledger's own.", hint)


def _unrevoked(principal: Principal) -> Principal:
    if principal.revoked:
        raise Refused("revoked", f"{quoted(principal.name)} has been revoked.")
    return principal


def _folded(name: object) -> str:
    if not isinstance(name, str):
        raise InvalidInput("bad-record", f"A name is text, not a {type(name).__name__}.")
    return fold(name)
