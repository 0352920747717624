"""Making a ledger, and keeping its principals, keys and policies."""

import os
import secrets
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Self

from cowitness.consensus.entries import Statement
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.admin import (
    ROLES,
    Enactment,
    Enrolment,
    Genesis,
    Revocation,
    Role,
    Rotation,
    rotation_consent,
)
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.events import Erasure
from cowitness.consensus.registry import Principal, Registry, check_not_reserved
from cowitness.ledger import drafting
from cowitness.ledger.backend import Ack, Submission
from cowitness.ledger.client import Location, is_server, locate
from cowitness.ledger.local import LocalBackend
from cowitness.ledger.verbs.events import Events
from cowitness.ledger.verbs.log import Log
from cowitness.ledger.views import PrincipalInfo, Receipt, Revoked, as_receipt
from cowitness.signing.errors import InvalidInput, Refused
from cowitness.signing.keyring import Keyring
from cowitness.signing.keys import PrivateKey, PublicKey
from cowitness.signing.text import fold, printable, quoted
from cowitness.storage.store import Store


class Administration(Events, Log):
    @classmethod
    def init(
        cls,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        origin: str | None = None,
        admin: str = "admin",
    ) -> Self:
        """Makes a ledger, its key and its first admin, who also holds `opener` and `auditor`.

        `origin` names this ledger in every signature, and must be no other's.
        """
        where, folder = locate(location, keys)
        if is_server(where):
            raise InvalidInput("needs-database", "A ledger is made in a folder or a database.")
        keyring, key = Keyring(folder), PrivateKey.generate()
        admin_key = keyring.newest(admin) or PrivateKey.generate()
        genesis = Genesis(
            origin=origin or f"cowitness/{secrets.token_hex(8)}",
            by=LEDGER,
            rules=1,
            admin=admin,
            admin_key=str(admin_key.public),
        )
        store = Store.open(where, create=True)
        exists = Refused(
            "ledger-exists",
            f"There is a ledger at {printable(store.name)}.",
            "Use it as it is, in Python with Ledger(location), or name another place.",
        )
        try:
            with store.reading() as transaction:
                if transaction.head()[0]:
                    raise exists
            keyring.add(LEDGER, key)
            keyring.add(admin, admin_key)
            LocalBackend(store, keyring).submit([Submission(Statement.sign(genesis, key))])
        except Refused as refusal:
            if refusal.code in ("wrong-ledger", "unknown-key"):  # another `init` was quicker
                raise exists from None
            raise
        finally:
            store.close()
        return cls(where, keys=folder)

    def enroll(
        self,
        *names: str,
        roles: Iterable[Role] | None = None,
        org: str | None = None,
        group: str | None = None,
        human: bool | None = None,
        key: PublicKey | PrivateKey | None = None,
        update: bool = False,
        by: str | None = None,
    ) -> list[PrincipalInfo]:
        """Enrols principals, by default as witnesses with new keys in the keyring.

        Given a public `key`, the ledger never sees the private one. `update` changes an enrolled
        principal and keeps what is not given; an empty `org` or `group` clears it.
        """
        if not all(isinstance(name, str) for name in names):
            raise InvalidInput("bad-record", "A name is text.", 'Pass them as enroll("a", "b").')
        if not names or (key and len(names) > 1) or len(set(map(fold, names))) < len(names):
            raise InvalidInput("bad-record", "Give each name once, and one name with a key.")
        for name in names:  # before a key is put among the ledger's own
            check_not_reserved(name, "Choose another.")
        granted = None if roles is None else _known_roles(roles)
        registry = self._registry(by)
        registry.require(self._name(registry, by), "admin")
        submissions, new_keys = [], []
        for name in names:
            known = registry.principal(name) if update else None
            if known and known.revoked and key is None:
                raise Refused(
                    "revoked",
                    f"{quoted(known.name)} has been revoked, and an update would reinstate it.",
                    hint="If you mean to, give it a new key: `cowitness key new` makes one.",
                )
            if not update and (taken := registry.find(name)):
                raise Refused(
                    "name-taken",
                    f"{quoted(taken.name)} is already enrolled.",
                    hint="To change its roles or key, enroll it with --update.",
                )
            chosen = key or (known.key if known else PrivateKey.generate())
            public = chosen.public if isinstance(chosen, PrivateKey) else chosen
            before = known or Principal(name, public, ("witness",))
            if isinstance(chosen, PrivateKey):
                new_keys.append((name, chosen))
            submissions.append(
                self._draft(
                    Enrolment,
                    registry,
                    by,
                    name=before.name,
                    key=str(public),
                    roles=before.roles if granted is None else granted,
                    org=before.org if org is None else org or None,
                    group=before.group if group is None else group or None,
                    human=before.human if human is None else human,
                    replaces=before.statement or None,
                    nonce=drafting.new_nonce(),
                )
            )
        for name, private in new_keys:  # first, so that no enrolled key is ever lost
            self._keyring.add(name, private)
        self._backend.submit(submissions)
        registry = self._registry(by)
        return [_info(registry.principal(name)) for name in names]

    def principals(self, *, by: str | None = None) -> list[PrincipalInfo]:
        return [_info(principal) for principal in self._registry(by).principals()]

    def add_policy(
        self, policy: ConsensusPolicy | Path, *, by: str | None = None
    ) -> ConsensusPolicy:
        """Signs a policy, or a TOML file of one. Adding the same policy again changes nothing."""
        if not isinstance(policy, ConsensusPolicy | str | os.PathLike):
            raise InvalidInput("bad-policy", "Give a ConsensusPolicy, or the path of a TOML file.")
        rules = policy if isinstance(policy, ConsensusPolicy) else read_policy(policy)
        _check_zone(rules)
        registry = self._registry(by)
        if registry.policies.get(fold(rules.name)) != rules:
            nonce = drafting.new_nonce()
            self._send(self._draft(Enactment, registry, by, policy=rules, nonce=nonce))
        return rules

    def policy(self, name: str, *, by: str | None = None) -> ConsensusPolicy:
        return self._registry(by).policy(name)

    def policies(self, *, by: str | None = None) -> list[ConsensusPolicy]:
        return list(self._registry(by).policies.values())

    def rotate(self, name: str, *, key: PrivateKey | None = None) -> Receipt:
        """Moves a principal, or "ledger", to a new key. The old key and the new both sign."""
        if fold(name) == LEDGER:
            self._local("Rotating the ledger's key")
        registry = self._registry(None if fold(name) == LEDGER else name)
        known, new = registry.principal(name), key or PrivateKey.generate()
        consent = rotation_consent(registry.origin, known.name, str(known.key), str(new.public))
        proof = new.sign(consent).hex()
        submission = self._draft(Rotation, registry, known.name, key=str(new.public), proof=proof)
        self._keyring.add(known.name, new)
        return self._send(submission)

    def revoke(
        self, name: str, *, reason: str, since: int | None = None, by: str | None = None
    ) -> Revoked:
        """Ends a principal's key. With `since`, its testimony, findings and rulings from that
        entry on stop counting, and every verdict that they swayed is decided again.
        """
        registry = self._registry(by)
        fields, blobs = drafting.explanation(reason)
        name = registry.principal(name).name
        submission = self._draft(Revocation, registry, by, blobs, name=name, since=since, **fields)
        (ack,) = self._backend.submit([submission])
        changed = [] if since is None else self._decided_again(ack, name, registry, by)
        actions = [
            action
            for event in changed
            for action in self.status(event, by=by).actions
            if action.superseded
        ]
        return Revoked(**vars(as_receipt(ack)), changed=changed, actions=actions)

    def _decided_again(
        self, ack: Ack, revoked: str, registry: Registry, by: str | None
    ) -> list[str]:
        """The events in the run of receipts after a revocation, if the admin may read the log."""
        signer = registry.principal(ack.entry.record.by)
        if "auditor" not in signer.roles or signer.name == revoked:
            return []
        following = self.log(start=ack.entry.index + 1, by=by)
        caused = takewhile(lambda e: e.kind in ("reconciliation", "escalation", "brief"), following)
        return [entry.record["event"] for entry in caused if entry.kind != "brief"]

    def erase(self, event: str, *, reason: str, by: str | None = None) -> Receipt:
        """Destroys an event's content and salt for good. Its verdicts can still be audited."""
        fields, blobs = drafting.explanation(reason)
        submission = self._draft(Erasure, self._registry(by), by, blobs, event=event, **fields)
        try:
            return self._send(submission)
        except Refused as refusal:
            if refusal.code == "erased" and isinstance(self._backend, LocalBackend):
                self._backend.store.scrub()  # finishes an erasure that was interrupted
            raise


def read_policy(path: Location) -> ConsensusPolicy:
    try:
        with Path(path).open("rb") as file:
            return ConsensusPolicy.from_toml(file.read(2**20 + 1))
    except OSError as error:
        message = f"Cannot read the policy {quoted(path, 200)}: {error.strerror}."
        raise InvalidInput("bad-policy", message) from None


def _check_zone(policy: ConsensusPolicy) -> None:
    """Not a rule, since zone tables differ between machines; only a kindness to the author."""
    from zoneinfo import ZoneInfo

    try:
        if policy.zone:
            ZoneInfo(policy.zone)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(
            "bad-policy",
            f"There is no time zone {quoted(policy.zone)}.",
            "Write it as Europe/Oslo.",
        ) from None


def _known_roles(roles: Iterable[Role]) -> list[Role]:
    wanted = {roles} if isinstance(roles, str) else set(roles)
    for role in wanted.difference(ROLES):
        raise InvalidInput(
            "bad-record", f"There is no role {quoted(role)}.", f"Choose from {', '.join(ROLES)}."
        )
    return sorted(role for role in ROLES if role in wanted)


def _info(principal: Principal) -> PrincipalInfo:
    return PrincipalInfo(
        name=principal.name,
        key=str(principal.key),
        roles=list(principal.roles),
        org=principal.org,
        group=principal.group,
        human=principal.human,
        revoked=principal.revoked,
    )
