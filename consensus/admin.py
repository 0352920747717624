"""The rules of the registry's records: for each kind, when it is admitted and what it changes."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Generic, TypeVar

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.records.admin import (
    AboutPrincipal,
    Enactment,
    Enrolment,
    Genesis,
    Invitation,
    KeyAddition,
    NamesRules,
    Revocation,
    Role,
    Rotation,
    SetAside,
    Successor,
    Upgrade,
    addition_consent,
    rotation_consent,
)
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import EnactedPolicy, Principal, Registry, check_not_reserved
from cowitness.signing.keys import PublicKey
from cowitness.signing.notes import VerifierKey
from cowitness.signing.passkeys import Passkey, parse_key

R = TypeVar("R", bound=Record)

FOUNDING_ROLES: tuple[Role, ...] = ("admin", "auditor", "opener")


class RegistryRules(ABC, Generic[R]):
    """The rules of one kind of record, applied to one entry. Only `apply` changes the registry."""

    def __init__(self, registry: Registry, entry: Entry[R]) -> None:
        self.registry, self.entry, self.record = registry, entry, entry.record

    def needs_admin(self) -> bool:
        return True

    @abstractmethod
    def check(self) -> None:
        """Raises unless the entry may come next."""

    @abstractmethod
    def apply(self) -> None:
        """Makes the entry's changes to the registry."""


class GenesisRules(RegistryRules[Genesis]):
    def needs_admin(self) -> bool:
        return False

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
        registry.put(Principal(LEDGER, (entry.envelope.key,), ()), entry)
        admin = Principal(record.admin, (PublicKey.parse(record.admin_key),), FOUNDING_ROLES)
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
        if not (record.key or record.human):
            raise Refused("bad-key", "An agent needs an Ed25519 key.", "Give it a new one.")
        if record.key and not self._keeps_keys(known):
            registry.check_new_key(record.key)
        if known and not ("admin" in record.roles and record.key):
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
        registry, record = self.registry, self.record
        principal = registry.find(record.name) or Principal(record.name, (), ())
        if not self._keeps_keys(principal):
            principal = _with_keys_replaced(principal, registry, self.entry.index)
            principal = replace(principal, keys=self._stated_keys())
        elif not record.human:
            principal = replace(principal, keys=self._stated_keys(), invitation=None)
        terms = record.model_dump(exclude={"origin", "by", "key", "replaces", "nonce"})
        registry.put(replace(principal, **terms), self.entry)

    def _stated_keys(self) -> tuple[PublicKey, ...]:
        return (PublicKey.parse(self.record.key),) if self.record.key else ()

    def _keeps_keys(self, known: Principal | None) -> bool:
        if known is None or known.revoked:
            return False
        return self.record.key == (str(known.key) if known.key else None)


class RotationRules(RegistryRules[Rotation]):
    def needs_admin(self) -> bool:
        return False

    def check(self) -> None:
        record, old = self.record, self.entry.envelope.key
        self.registry.check_new_key(record.key)
        consent = rotation_consent(record.origin, record.by, str(old), record.key)
        if not PublicKey.parse(record.key).verifies(consent, bytes.fromhex(record.proof)):
            raise Refused("bad-signature", "The new key did not sign the rotation.")

    def apply(self) -> None:
        known, old = self.registry.principal(self.record.by), self.entry.envelope.key
        keys = (PublicKey.parse(self.record.key) if each == old else each for each in known.keys)
        self.registry.put(replace(known, keys=tuple(keys)), self.entry)


class KeyAdditionRules(RegistryRules[KeyAddition]):
    def needs_admin(self) -> bool:
        return False

    def check(self) -> None:
        registry, record, signing = self.registry, self.record, self.entry.envelope.key
        person, new = registry.principal(record.by), parse_key(record.key)
        _check_is_person(person)
        _check_room_for_key(person)
        registry.check_new_key(record.key)
        if isinstance(new, Passkey) != bool(record.credential):
            raise Refused("bad-record", "A passkey comes with a credential, and no other key does.")
        if signing == person.invitation:
            self._check_invitation(new)
        consent = addition_consent(record.origin, record.by, str(signing), record.key)
        proof = bytes.fromhex(record.proof)
        if not new.verifies(consent, proof):
            why = f": its assertion {new.fault(consent, proof)}" if isinstance(new, Passkey) else ""
            raise Refused("bad-signature", f"The new key did not sign its consent{why}.")

    def _check_invitation(self, new: PublicKey) -> None:
        invitation: Entry[Any] = self.registry.entry_of(self.entry.envelope.key)
        if has_lapsed(invitation, self.registry, self.entry.time):
            raise Refused("invitation-lapsed", "The invitation has lapsed.", "Ask for another.")
        if not isinstance(new, Passkey) or new.site != invitation.record.site:
            message = f"The invitation can only add a passkey for {invitation.record.site}."
            raise Refused("invitation-only", message)

    def apply(self) -> None:
        person = self.registry.principal(self.record.by)
        if self.entry.envelope.key == person.invitation:
            person = replace(person, invitation=None)
        keys = (*person.keys, parse_key(self.record.key))
        self.registry.put(replace(person, keys=keys), self.entry)


class InvitationRules(RegistryRules[Invitation]):
    def needs_admin(self) -> bool:
        return self.record.by != self.record.name

    def check(self) -> None:
        registry, record = self.registry, self.record
        person = registry.principal(record.name)
        if person.name != record.name:
            raise Refused("bad-record", f"The name is spelled {quoted(person.name)}.")
        _check_is_person(person)
        if record.replaces != person.statement:
            raise Refused("stale", f"{quoted(record.name)} changed meanwhile.", "Try again.")
        registry.check_new_key(record.key)
        if self.needs_admin():
            _check_not_last_admin(person, registry)
        else:
            _check_room_for_key(person)

    def apply(self) -> None:
        person = self.registry.principal(self.record.name)
        if self.needs_admin():
            person = _with_keys_replaced(person, self.registry, self.entry.index)
        self.registry.put(replace(person, invitation=PublicKey.parse(self.record.key)), self.entry)


class RevocationRules(RegistryRules[Revocation]):
    def needs_admin(self) -> bool:
        """A person may remove a key. With `since`, a thief could discount the person's denials."""
        record = self.record
        return record.by != record.name or record.key is None or record.since is not None

    def check(self) -> None:
        record = self.record
        check_not_reserved(record.name)
        known = self.registry.principal(record.name)
        if known.revoked and record.since is None:
            raise Refused("revoked", f"{quoted(known.name)} has been revoked.")
        if record.since is not None and record.since > self.entry.index:
            raise Refused("no-such-entry", f"The log has no entry {record.since}.")
        if record.key:
            self._check_key(known, parse_key(record.key))
        if not (after := self._after(known)).holds("admin") or not after.key:
            _check_not_last_admin(known, self.registry)

    def _check_key(self, person: Principal, key: PublicKey) -> None:
        _check_is_person(person)
        term = self.registry.key_term(key)
        if term is None or term.name != person.name:
            raise Refused("unknown-key", f"That was never a key of {quoted(person.name)}.")
        if term.last is not None and self.record.since is None:
            raise Refused("retired-key", f"That key was withdrawn at entry {term.last}.")
        if person.keys == (key,) and not self.needs_admin():
            raise Refused("last-key", "That is your only key.", "Add another first.")

    def apply(self) -> None:
        known, since = self.registry.principal(self.record.name), self.record.since
        if since is not None:
            stolen: list[bytes | None] = [each.raw for each in self._ended_keys(known)]
            spans = self.registry.compromises.setdefault(known.name, [])
            spans += [(since, self.entry.index, key) for key in stolen or [None]]
        self.registry.put(self._after(known), self.entry)

    def _after(self, known: Principal) -> Principal:
        """An open invitation ends with any key, since that key's holder may have its link."""
        if not (ended := self._ended_keys(known)):
            return replace(known, revoked=True)
        return replace(known, keys=tuple(e for e in known.keys if e not in ended), invitation=None)

    def _ended_keys(self, known: Principal) -> set[PublicKey]:
        """The key that it names, those that this key brought from `since` on, and theirs.

        An earlier invitation counts if it was still open then, since the thief may have its link.
        """
        record, registry = self.record, self.registry
        ended = {parse_key(record.key)} if record.key else set()
        if ended and record.since is not None:
            for key, term in registry.keys_ever(known.name).items():
                was_open = term.is_invitation and (term.last or self.entry.index) >= record.since
                is_since = term.first >= record.since or was_open
                if is_since and registry.entry_of(key).envelope.key in ended:
                    ended.add(key)
        return ended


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


class SetAsideRules(RegistryRules[SetAside]):
    def check(self) -> None:
        entries = self.record.entries
        if max(entries) >= self.entry.index or not self.registry.set_aside.isdisjoint(entries):
            raise Refused("bad-record", "It may name only earlier entries that still count.")

    def apply(self) -> None:
        self.registry.set_aside.update(self.record.entries)
        self.registry.doubted |= dict.fromkeys(self.record.about, self.entry)


RULES: dict[type[Record], type[RegistryRules[Any]]] = {
    Genesis: GenesisRules,
    Upgrade: UpgradeRules,
    Enrolment: EnrolmentRules,
    Rotation: RotationRules,
    KeyAddition: KeyAdditionRules,
    Invitation: InvitationRules,
    Revocation: RevocationRules,
    Enactment: EnactmentRules,
    Successor: SuccessorRules,
    SetAside: SetAsideRules,
}


def check(registry: Registry, entry: Entry[Record]) -> None:
    """Raises unless the statement may come next."""
    rules = RULES[type(entry.record)](registry, entry)
    if rules.needs_admin():
        registry.require(entry.record.by, "admin")
    rules.check()


def add(registry: Registry, entry: Entry[Record]) -> None:
    record = entry.record
    registry.entries[entry.id] = entry
    RULES[type(record)](registry, entry).apply()
    if record.by == LEDGER or not isinstance(record, AboutPrincipal):
        registry.common.append(entry)
    current = VerifierKey(registry.origin, registry.principal(LEDGER).keys[0])
    if current not in registry.ledger_keys:
        registry.ledger_keys.append(current)


def lapses_at(invitation: Entry[Record]) -> int:
    """The last time at which an invitation can be used."""
    return invitation.time + limits.INVITATION_SECONDS * 10**6


def has_lapsed(invitation: Entry[Record], registry: Registry, time: int) -> bool:
    """A successor ends it too, since its use may be among the entries that were lost."""
    return time > lapses_at(invitation) or invitation.index < registry.succeeded_at


def _with_keys_replaced(known: Principal, registry: Registry, index: int) -> Principal:
    """Without any key. That counts as a replacement, unless the principal has never had one."""
    replaced_at = index if registry.has_had_key(known.name) else -1
    return replace(known, keys=(), invitation=None, revoked=False, replaced_at=replaced_at)


def _check_is_person(principal: Principal) -> None:
    if not principal.human:
        message = f"{quoted(principal.name)} is not a person, and so has one Ed25519 key."
        raise Refused("not-human", message, "If it is one: cowitness enroll NAME --update --human")


def _check_room_for_key(person: Principal) -> None:
    if len(person.keys) >= limits.KEYS:
        raise Refused("too-many-keys", f"A person has at most {limits.KEYS} keys.", "Remove one.")


def _check_not_last_admin(leaving: Principal, registry: Registry) -> None:
    """Only admins with an Ed25519 key count, since an admin's work is done at the command line."""
    admins = map(registry.principal, registry.admins)
    if [each for each in admins if each.holds("admin") and each.key] == [leaving]:
        raise Refused("last-admin", "That would leave no admin.", "Enroll another first.")


def _check_supported(record: NamesRules) -> None:
    if record.rules > LATEST_RULEBOOK:
        raise InvalidInput(
            "unsupported-version",
            f"The {record.kind} names rulebook {quoted(record.rules)}, and this release of "
            f"cowitness knows only those up to {LATEST_RULEBOOK}. Install a later one.",
        )
