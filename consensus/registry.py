"""Who is who: principals, their keys over time, and the policies."""

from __future__ import annotations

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
from cowitness.consensus.records.base import LEDGER, Record, misfiled
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.kinds import RegistryKind
from cowitness.signing.keys import PublicKey
from cowitness.signing.notes import VerifierKey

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
    teams: tuple[str, ...] = ()
    owner: str | None = None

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
        self._rulebook_since = -1
        self.origin = ""
        self.founder = ""
        self.policies: dict[str, ConsensusPolicy] = dict(BUILT_IN)
        """By folded name, the newest version of each."""
        self._versions = {name: [EnactedPolicy(policy)] for name, policy in BUILT_IN.items()}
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
        """The `common` entries and those about these principals and their owners, in order."""
        ids, unread = {each.id for each in self.common}, list(names)
        while unread:
            for statement in set(self._about.get(fold(unread.pop()), ())) - ids:
                ids.add(statement)
                if owner := getattr(self.entries[statement].record, "owner", None):
                    unread.append(owner)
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

    def principal_at(self, name: str, index: int) -> Principal:
        """How a principal was enrolled just before that entry."""
        return self.history(name, index, index)[-1]

    def history(self, name: str, start: int, size: int) -> list[Principal]:
        """How a principal was enrolled at entry `start`, and after each change below `size`."""
        states: list[Principal] = []
        for statement in list(self._about.get(fold(name), ())):
            if (entry := self.entries[statement]).index >= size:
                break
            changed = _after(entry, states[-1] if states else None)
            states = [*states, changed] if entry.index > start else [changed]
        return states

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
        """Its newest version."""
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
        if self.rulebook == LATEST_RULEBOOK and self._rulebook_since < size:
            return LATEST
        return RULEBOOKS[policy.rulebook]

    def versions(self, name: str) -> Sequence[EnactedPolicy]:
        found = self._versions.get(_folded(name))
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
            )

    def check_writable(self, record: Record | None = None) -> None:
        """Only the latest rulebook is written. This binds writers, and not a replay.

        A successor is let through, since a ledger that has lost entries signs nothing before one.
        """
        rules = record.rules if isinstance(record, NamesRules) else self.rulebook
        if rules < LATEST_RULEBOOK and not isinstance(record, Successor):
            raise Refused(
                "needs-upgrade",
                f"The ledger has rulebook {rules}, and this release writes only rulebook "
                f"{LATEST_RULEBOOK}.",
                hint="It can be read, exported and audited as it is. To write, an admin runs: "
                "cowitness upgrade",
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
            case Enactment():
                self._check_enactment(record, entry.index)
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
        if len(set(map(fold, record.teams))) < len(record.teams):
            raise Refused("listed-twice", "A team is given twice; case is ignored.")
        if record.owner and record.owner != (known and known.owner):
            owner = self.active(record.owner)
            if owner.name != record.owner:
                raise Refused("bad-record", f"The owner's name is spelled {quoted(owner.name)}.")
            if not owner.human or record.human:
                raise Refused("not-human", "An owner is a person, and only an agent has one.")

    def _check_enactment(self, record: Enactment, index: int) -> None:
        policy, name = record.policy, quoted(record.policy.name)
        last = self._versions.get(fold(policy.name), [None])[-1]
        if last and (record.replaces is None or last.policy.built_in):
            replace_it = "" if last.policy.built_in else ", or add it with --replace"
            hint = f"Give the new one another name{replace_it}."
            raise Refused("policy-exists", f"There is a policy {name}.", hint)
        if record.replaces != (last and last.statement):
            raise Refused("stale", f"The policy {name} changed meanwhile.", "Try again.")
        if last and last.policy.name != policy.name:
            raise Refused("bad-record", f"The policy's name is spelled {quoted(last.policy.name)}.")
        if record.minimums.keys() != policy.form.voters.keys() or not all(
            1 <= witnesses <= policy.min_witnesses and orgs <= (policy.min_orgs or 0)
            for witnesses, orgs in record.minimums.values()
        ):
            raise Refused("bad-record", "Its minimums are not for the fields that have `from`.")
        if self.rulebook_for(policy, index).policy_sets_terms:
            for action in policy.unconditional_actions():
                raise InvalidInput(
                    "bad-policy",
                    f"Invalid policy: the action {quoted(action)} would run on whatever the "
                    'witnesses agree, even a "no".',
                    hint="Give each of its grants a condition on the claim, a bound argument or an "
                    "approval. If any claim will do, say so with any_claim = true.",
                )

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
                self._put(Principal(LEDGER, entry.envelope.key, ()), entry)
                self._put(_after(entry, None), entry)
            case Enrolment():
                self._put(_after(entry, self.find(record.name)), entry)
            case Rotation():
                self._put(_after(entry, self.principal(record.by)), entry)
            case Revocation():
                known = self.principal(record.name)
                self._put(_after(entry, known), entry)
                if record.since is not None:
                    span = (record.since, entry.index)
                    self._compromises.setdefault(known.name, []).append(span)
            case Enactment(policy=policy):
                earlier = self._versions.get(fold(policy.name), [])
                new = EnactedPolicy(
                    policy, len(earlier) + 1, entry.index, entry.id, record.minimums
                )
                self._versions[fold(policy.name)] = [*earlier, new]
                self.policies[fold(policy.name)] = policy
            case Successor():
                self.closed_origins |= {self.origin, record.lost_origin or self.origin}
                self.origin, self.succeeded_at = record.new_origin, entry.index
                self.succeeded_time = entry.time
            case Upgrade():
                self._rulebook_since, self.rulebook = entry.index, record.rules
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


def _after(entry: Entry[Record], known: Principal | None) -> Principal:
    """A principal after a statement about it. For the genesis, that is the first admin."""
    record = entry.record
    if isinstance(record, Genesis):
        return Principal(record.admin, PublicKey.parse(record.admin_key), FOUNDING_ROLES)
    if isinstance(record, Enrolment):
        key, replaced_at = PublicKey.parse(record.key), -1
        if known:
            replaced_at = known.replaced_at if known.key == key else entry.index
        return Principal(
            record.name,
            key,
            record.roles,
            record.org,
            record.group,
            record.human,
            replaced_at=replaced_at,
            teams=record.teams,
            owner=record.owner,
        )
    if isinstance(record, Rotation):
        return replace(cast(Principal, known), key=PublicKey.parse(record.key))
    return replace(cast(Principal, known), revoked=True)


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
