"""The rules of the registry's records: for each kind, when it is admitted and what it changes."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Generic, TypeVar

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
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
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import EnactedPolicy, Principal, Registry, check_not_reserved
from cowitness.signing.keys import PublicKey
from cowitness.signing.notes import VerifierKey

R = TypeVar("R", bound=Record)

FOUNDING_ROLES: tuple[Role, ...] = ("admin", "auditor", "opener")


class RegistryRules(ABC, Generic[R]):
    """The rules of one kind of record, applied to one entry. Only `apply` changes the registry."""

    def __init__(self, registry: Registry, entry: Entry[R]) -> None:
        self.registry, self.entry, self.record = registry, entry, entry.record

    @abstractmethod
    def check(self) -> None:
        """Raises unless the entry may come next."""

    @abstractmethod
    def apply(self) -> None:
        """Makes the entry's changes to the registry."""


class GenesisRules(RegistryRules[Genesis]):
    def check(self) -> None:
        if self.registry.ledger_keys:
            raise Refused("ledger-exists", "The ledger has its genesis.")
        _check_supported(self.record)
        self.registry.check_new_key(self.record.admin_key, ledger_key=self.entry.envelope.key)
        check_not_reserved(self.record.admin)

    def apply(self) -> None:
        registry, record, entry = self.registry, self.record, self.entry
        registry.origin, registry.rulebook = record.origin, record.rules
        registry.founder = record.admin
        registry.put(Principal(LEDGER, entry.envelope.key, ()), entry)
        admin = Principal(record.admin, PublicKey.parse(record.admin_key), FOUNDING_ROLES)
        registry.put(admin, entry)


class UpgradeRules(RegistryRules[Upgrade]):
    def check(self) -> None:
        _check_supported(self.record)
        if self.record.rules <= self.registry.rulebook:
            raise Refused("up-to-date", f"The ledger has rulebook {self.registry.rulebook}.")

    def apply(self) -> None:
        self.registry.upgraded_at, self.registry.rulebook = self.entry.index, self.record.rules


class EnrolmentRules(RegistryRules[Enrolment]):
    def check(self) -> None:
        registry, record = self.registry, self.record
        check_not_reserved(record.name)
        known = registry.find(record.name)
        if known and (record.replaces is None or known.name != record.name):
            raise Refused(
                "name-taken",
                f"{quoted(known.name)} is already enrolled.",
                hint="To change its roles or key, enroll it with --update.",
            )
        if record.replaces != (known and known.statement):
            raise Refused("stale", f"{quoted(record.name)} changed meanwhile.", "Try again.")
        if known is None or known.revoked or str(known.key) != record.key:
            registry.check_new_key(record.key)
        if known and "admin" not in record.roles:
            _check_not_last_admin(known, registry)
        if len(set(map(fold, record.teams))) < len(record.teams):
            raise Refused("listed-twice", "A team is given twice; case is ignored.")
        if record.owner and record.owner != (known and known.owner):
            owner = registry.active(record.owner)
            if owner.name != record.owner:
                raise Refused("bad-record", f"The owner's name is spelled {quoted(owner.name)}.")
            if not owner.human or record.human:
                raise Refused("not-human", "An owner is a person, and only an agent has one.")

    def apply(self) -> None:
        record, key, replaced_at = self.record, PublicKey.parse(self.record.key), -1
        if known := self.registry.find(record.name):
            replaced_at = known.replaced_at if known.key == key else self.entry.index
        terms = record.model_dump(exclude={"origin", "by", "key", "replaces", "nonce"})
        self.registry.put(Principal(**terms, key=key, replaced_at=replaced_at), self.entry)


class RotationRules(RegistryRules[Rotation]):
    def check(self) -> None:
        record, old = self.record, self.entry.envelope.key
        self.registry.check_new_key(record.key)
        consent = rotation_consent(record.origin, record.by, str(old), record.key)
        if not PublicKey.parse(record.key).verifies(consent, bytes.fromhex(record.proof)):
            raise Refused("bad-signature", "The new key did not sign the rotation.")

    def apply(self) -> None:
        known = self.registry.principal(self.record.by)
        self.registry.put(replace(known, key=PublicKey.parse(self.record.key)), self.entry)


class RevocationRules(RegistryRules[Revocation]):
    def check(self) -> None:
        record = self.record
        check_not_reserved(record.name)
        known = self.registry.principal(record.name)
        if known.revoked and record.since is None:
            raise Refused("revoked", f"{quoted(known.name)} has been revoked.")
        if record.since is not None and record.since > self.entry.index:
            raise Refused("no-such-entry", f"The log has no entry {record.since}.")
        _check_not_last_admin(known, self.registry)

    def apply(self) -> None:
        known, since = self.registry.principal(self.record.name), self.record.since
        self.registry.put(replace(known, revoked=True), self.entry)
        if since is not None:
            self.registry.compromises.setdefault(known.name, []).append((since, self.entry.index))


class EnactmentRules(RegistryRules[Enactment]):
    def check(self) -> None:
        record, policy, name = self.record, self.record.policy, quoted(self.record.policy.name)
        last = self.registry.enacted.get(fold(policy.name), [None])[-1]
        if last and (record.replaces is None or last.policy.built_in):
            replace_it = "" if last.policy.built_in else ", or add it with --replace"
            hint = f"Give the new one another name{replace_it}."
            raise Refused("policy-exists", f"There is a policy {name}.", hint)
        if record.replaces != (last and last.statement):
            raise Refused("stale", f"The policy {name} changed meanwhile.", "Try again.")
        if last and last.policy.name != policy.name:
            raise Refused("bad-record", f"The policy's name is spelled {quoted(last.policy.name)}.")
        most_witnesses, most_orgs = policy.minimums
        if record.minimums.keys() != policy.form.voters.keys() or not all(
            1 <= witnesses <= most_witnesses and orgs <= most_orgs
            for witnesses, orgs in record.minimums.values()
        ):
            raise Refused("bad-record", "Its minimums are not for the fields that have `from`.")
        if self.registry.rulebook_for(policy, self.entry.index).policy_sets_terms:
            for action in policy.unconditional_actions():
                raise InvalidInput(
                    "bad-policy",
                    f"Invalid policy: the action {quoted(action)} would run on whatever the "
                    'witnesses agree, even a "no".',
                    hint="Give each of its grants a condition on the claim, a bound argument or an "
                    "approval. If any claim will do, say so with any_claim = true.",
                )

    def apply(self) -> None:
        registry, entry, policy = self.registry, self.entry, self.record.policy
        earlier = registry.enacted.get(fold(policy.name), [])
        new = EnactedPolicy(policy, len(earlier) + 1, entry.index, entry.id, self.record.minimums)
        registry.enacted[fold(policy.name)] = [*earlier, new]
        registry.policies[fold(policy.name)] = policy


class SuccessorRules(RegistryRules[Successor]):
    def check(self) -> None:
        registry, record = self.registry, self.record
        if record.new_origin in {registry.origin, record.lost_origin, *registry.closed_origins}:
            raise Refused("origin-used", "A successor needs an origin that is new.")

    def apply(self) -> None:
        registry, record = self.registry, self.record
        registry.closed_origins |= {registry.origin, record.lost_origin or registry.origin}
        registry.origin = record.new_origin
        registry.succeeded_at, registry.succeeded_time = self.entry.index, self.entry.time


RULES: dict[type[Record], type[RegistryRules[Any]]] = {
    Genesis: GenesisRules,
    Upgrade: UpgradeRules,
    Enrolment: EnrolmentRules,
    Rotation: RotationRules,
    Revocation: RevocationRules,
    Enactment: EnactmentRules,
    Successor: SuccessorRules,
}


def check(registry: Registry, entry: Entry[Record]) -> None:
    """Raises unless the statement may come next. All but a genesis or a rotation take an admin."""
    if not isinstance(entry.record, Genesis | Rotation):
        registry.require(entry.record.by, "admin")
    RULES[type(entry.record)](registry, entry).check()


def add(registry: Registry, entry: Entry[Record]) -> None:
    record = entry.record
    registry.entries[entry.id] = entry
    RULES[type(record)](registry, entry).apply()
    if record.by == LEDGER or not isinstance(record, Enrolment | Rotation | Revocation):
        registry.common.append(entry)
    current = VerifierKey(registry.origin, registry.principal(LEDGER).key)
    if current not in registry.ledger_keys:
        registry.ledger_keys.append(current)


def _check_not_last_admin(leaving: Principal, registry: Registry) -> None:
    admins = [each for each in map(registry.principal, registry.admins) if each.holds("admin")]
    if admins == [leaving]:
        raise Refused("last-admin", "That would leave no admin.", "Enroll another first.")


def _check_supported(record: NamesRules) -> None:
    if record.rules > LATEST_RULEBOOK:
        raise InvalidInput(
            "unsupported-version",
            f"The {record.kind} names rulebook {quoted(record.rules)}, and this release of "
            f"cowitness knows only those up to {LATEST_RULEBOOK}. Install a later one.",
        )
