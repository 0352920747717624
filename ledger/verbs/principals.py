"""The verbs that enrol principals, and rotate and revoke their keys."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from cowitness.common.errors import (
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.common.text import fold, quoted
from cowitness.consensus.records.admin import (
    ROLES,
    Enrolment,
    Revocation,
    Role,
    Rotation,
    rotation_consent,
)
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.registry import Principal, Registry, check_not_reserved
from cowitness.ledger.backend import Ack, Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.lookalikes import check_no_lookalikes
from cowitness.ledger.declarations import over_http, verb
from cowitness.ledger.gate.people import every_request
from cowitness.ledger.results.views import ApprovalRequest, PrincipalInfo, Revoked, Rotated, key_id
from cowitness.ledger.verbs.batch import listed
from cowitness.ledger.verbs.events import EventVerbs
from cowitness.ledger.verbs.log import LogVerbs
from cowitness.ledger.verbs.policies import counts_on
from cowitness.signing.keys import PrivateKey, PublicKey, Signer
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.lookup import as_signer


class PrincipalVerbs(EventVerbs, LogVerbs):
    """Who is who."""

    @verb
    def enroll(
        self,
        *names: str,
        roles: Iterable[Role] | None = None,
        org: str | None = None,
        group: str | None = None,
        human: bool | None = None,
        teams: Iterable[str] | None = None,
        owner: str | None = None,
        key: PublicKey | Signer | str | None = None,
        update: bool = False,
        exist_ok: bool = False,
        by: str | None = None,
    ) -> list[PrincipalInfo]:
        """Enrol agents or people. One without a key or a signer gets a new key in the keyring.

        Args:
            roles: witness (the default), oracle, verifier, actor, resolver, opener, auditor, admin.
            org: Its organisation.
            group: Those who share its model or its feed.
            human: Only a person can resolve a dispute.
            teams: A policy can list a team in place of names.
            owner: The person who runs this agent, and so has no say in its actions.
            key: One name's public key or signer. By default, the signer that is named for it.
            update: Change an enrolled principal, and keep what is not given. `roles` and `teams`
                list all that it then has. An empty value clears `org`, `group`, `teams` or `owner`.
            exist_ok: Leave alone those who are enrolled as described. With `update` too, each is
                enrolled or changed as needed.

        Raises `name-taken`, `lookalike-name`, `key-taken`, `bad-key`, `not-human`, `last-admin` or
        `stale`.
        """
        if not all(isinstance(name, str) for name in names):
            raise InvalidInput("bad-record", "A name is text.", 'Pass them as enroll("a", "b").')
        if not names or (key and len(names) > 1) or len(set(map(fold, names))) < len(names):
            raise InvalidInput("bad-record", "Give each name once, and one name with a key.")
        for name in names:  # before a key is put among the ledger's own
            check_not_reserved(name, "Choose another.")
        if key is not None and not isinstance(key, PublicKey):
            key = as_signer(names[0], key)
        granted = None if roles is None else _known_roles(roles)
        registry = self._session.registry(by)
        registry.require(self._session.name(registry, by), "admin")
        check_no_lookalikes(names, (each.name for each in registry.principals()))
        teams = None if teams is None else _teams(teams, registry)
        owner = owner and registry.principal(owner).name
        described = _Described(granted, org, group, human, teams, owner)
        signers, submissions, new_keys = self._session.signers, [], []
        for name in names:
            taken = registry.find(name)
            differs = exist_ok and taken and described.difference(taken, key)
            if exist_ok and taken and not differs:
                continue
            known = registry.principal(name) if update and (taken or not exist_ok) else None
            if known and known.revoked and key is None:
                raise Refused(
                    "revoked",
                    f"{quoted(known.name)} has been revoked, and an update would reinstate it.",
                    hint="If you mean to, give it a new key: `cowitness key new` makes one.",
                )
            if taken and not update:
                how = f", {differs}" if differs else ""
                raise Refused(
                    "name-taken",
                    f"{quoted(taken.name)} is already enrolled{how}.",
                    hint="To change its roles or key, enroll it with --update.",
                )
            public = key or (known.key if known else signers.newest(name) or PrivateKey.generate())
            if public and not isinstance(public, PublicKey):
                new_keys.append((name, tried(public)))
                public = public.public
            before = known or Principal(name, (), ("witness",))
            submissions.append(
                self._session.draft(
                    Enrolment,
                    registry,
                    by,
                    name=before.name,
                    key=public and str(public),
                    **described.applied_to(before),
                    managed=before.managed,
                    replaces=before.statement or None,
                    nonce=drafting.new_nonce(),
                )
            )
        for name, signer in new_keys:  # first, so that no enrolled key is ever lost
            signers.add(name, signer)
        try:
            if submissions:
                self._session.backend.submit(submissions)
        except Refused:
            enrolled = map(self._session.registry(by).find, names)  # perhaps by another run
            if not exist_ok or any(
                not each or described.difference(each, key) for each in enrolled
            ):
                raise
        registry = self._session.registry(by)
        return [_info(registry.principal(name)) for name in names]

    @verb
    @over_http
    def principals(self, *, by: str | None = None) -> list[PrincipalInfo]:
        """List everyone who was ever enrolled, with their roles, teams and owners."""
        return [_info(principal) for principal in self._session.registry(by).principals()]

    @verb
    def principal(self, name: str | None = None, *, by: str | None = None) -> PrincipalInfo:
        """Show one principal, by default whoever is asking.

        Raises `unknown-principal`.
        """
        registry = self._session.registry(by)
        return _info(registry.principal(name or self._session.name(registry, by)))

    @verb
    def check_signer(self, *, role: Role | None = None, by: str | None = None) -> PrincipalInfo:
        """Check that you hold a `role` and that your key is at hand, and return who you are.

        A program that runs for long calls this as it starts, while someone is looking.

        Raises `missing-role`, `revoked` or `no-private-key`.
        """
        registry = self._session.registry(by)
        name = self._session.name(registry, by)
        signer = registry.require(name, role) if role else registry.principal(name)
        self._session.signer(signer)
        return _info(signer)

    @verb
    def keys_at_hand(self, names: Iterable[str]) -> list[tuple[str, Path | None]]:
        """Internal. For each of their keys that this process can sign with, the name and file."""
        registry, found = self._session.registry(None), []
        for each in map(registry.principal, names):
            for key in each.accepted_keys():
                with suppress(NotFound, InvalidInput, Unavailable):  # absent, or encrypted
                    with suppress(Refused):  # for the file's mode, which its owner can change
                        self._session.signers.get(each.name, key)
                    found.append((each.name, self._session.keyring.file_of(each.name, key)))
        return found

    @verb
    def rotate(self, name: str, *, key: Signer | str | None = None) -> Rotated:
        """Move to a new key. The old key and the new both sign, and old entries stay valid.

        The new key is that of the signer named last, or else a new file. No file is deleted.

        Args:
            name: A principal's name, or "ledger".
            key: The new key or signer.

        Raises `key-taken`, `no-new-key` rather than put into a file a key that is in none, or
        `needs-database` for the ledger's key through a server.
        """
        registry, known = self._rotating(name)
        signers, old = self._session.signers, self._session.signer(known)
        new = signers.newest(name) if key is None else as_signer(name, key)
        if new is None and isinstance(old, PrivateKey):
            new = PrivateKey.generate()
        if new is None or (key is None and new.public in known.keys):
            raise Refused(
                "no-new-key",
                f"{quoted(known.name)} signs outside the keyring, and no newer signer is named.",
                hint="Name it last, with --signer NAME=SIGNER. For a file, give --private-key.",
            )
        consent = rotation_consent(registry.origin, known.name, str(old.public), str(new.public))
        proof = new.sign(consent).hex()
        submission = self._session.draft(
            Rotation, registry, known.name, key=str(new.public), proof=proof
        )
        signers.add(known.name, new)
        receipt = self._session.send(submission)
        old_file = self._session.keyring.file_of(known.name, old.public)
        return Rotated(**vars(receipt), old_key_file=str(old_file) if old_file else None)

    @verb
    def check_rotation(self, name: str) -> list[str]:
        """Internal. Raise if `rotate` could not begin. Returns the names of all principals."""
        registry, _ = self._rotating(name)
        return [each.name for each in registry.principals()]

    @verb
    def revoke(
        self,
        name: str,
        *,
        reason: str,
        since: int | None = None,
        key: str | None = None,
        by: str | None = None,
    ) -> Revoked:
        """End a principal's keys, and list the policies, requests and approvals that this affects.

        Args:
            name: The principal's name.
            since: The key was compromised from this entry on. Its testimony, findings and rulings
                since then stop counting, and every verdict that they swayed is decided again.
            key: End only a person's key with this id, as `key list` shows it. With `since`, the
                keys that it has added since then end too.

        Raises `last-admin`, `no-such-entry`, `unknown-key`, `retired-key` or `reason-required`.
        """
        registry = self._session.registry(by)
        known = registry.principal(name)
        name = known.name
        submission = self._revocation(registry, name, reason, key, since, by)
        policies = [each.name for each in registry.policies.values() if counts_on(each, known)]
        requests = []
        try:
            for each in every_request(self._session, by):
                if name in (each.by, *(approval.by for approval in each.approvals)):
                    requests.append(each)
        except VerificationFailed as error:  # a damaged event must not keep a stolen key alive
            logging.getLogger("cowitness").warning("Not every request was read: %s", error)
        (ack,) = self._session.backend.submit([submission])
        if key:  # the person remains, and so does what their other keys signed
            policies, requests = [], self._with_approval_lost(requests, name, by)
        changed = [] if since is None else self._decided_again(ack, name, registry, by)
        actions = [
            action
            for event in changed
            for action in self.status(event, by=by).actions
            if action.superseded
        ]
        return Revoked(
            **vars(ack.receipt()),
            changed=changed,
            actions=actions,
            policies=policies,
            requests=requests,
        )

    def _revocation(
        self,
        registry: Registry,
        name: str,
        reason: str,
        key: str | None,
        since: int | None,
        by: str | None,
    ) -> Submission:
        """Of a principal or, given a `key` by its id or its text, of that key alone."""
        fields, blobs = drafting.explanation(reason)
        if key is not None:
            found = [str(e) for e in registry.keys_ever(name) if key in (key_id(e), str(e))]
            if len(found) != 1:
                message = f"{quoted(name)} has no key {quoted(key)}."
                raise NotFound("unknown-key", message, "List them with: cowitness key list NAME")
            key = found[0]
        terms = {"name": name, "since": since, "key": key}
        return self._session.draft(Revocation, registry, by, blobs, **terms, **fields)

    def _with_approval_lost(
        self, before: list[ApprovalRequest], person: str, by: str | None
    ) -> list[ApprovalRequest]:
        """Those of the requests that the person's approval no longer counts for."""

        def approved(requests: Iterable[ApprovalRequest]) -> set[str]:
            return {e.request for e in requests if any(one.by == person for one in e.approvals)}

        try:
            lost = approved(before) - approved(every_request(self._session, by))
        except CowitnessError:  # the revocation is written, and no failed read may hide that
            return before
        return [each for each in before if each.request in lost]

    def _rotating(self, name: str) -> tuple[Registry, Principal]:
        """The registry, read as one who is about to move to a new key, and that principal."""
        if is_ledgers := fold(name) == LEDGER:
            self._session.local("Rotating the ledger's key")
        self._session.signers.expect_move(name)
        registry = self._session.registry(None if is_ledgers else name)
        return registry, registry.principal(name)

    def _decided_again(
        self, ack: Ack, revoked: str, registry: Registry, by: str | None
    ) -> list[str]:
        """The events in the run of receipts after a revocation, if the admin may read the log."""
        signer = registry.principal(ack.entry.record.by)
        if "auditor" not in signer.roles or signer.name == revoked:
            return []
        verdicts = ("reconciliation", "escalation")
        following = self.log(start=ack.entry.index + 1, by=by)
        caused = takewhile(lambda each: each.kind in (*verdicts, "brief", "recheck"), following)
        return [entry.record["event"] for entry in caused if entry.kind in verdicts]


def _known_roles(roles: Iterable[Role]) -> list[Role]:
    wanted = {roles} if isinstance(roles, str) else set(roles)
    for role in wanted.difference(ROLES):
        raise InvalidInput(
            "bad-record", f"There is no role {quoted(role)}.", f"Choose from {', '.join(ROLES)}."
        )
    return sorted(role for role in ROLES if role in wanted)


@dataclass(frozen=True)
class _Described:
    """What a caller says of a principal. None leaves a setting as it is, and "" clears it."""

    roles: list[Role] | None
    org: str | None
    group: str | None
    human: bool | None
    teams: list[str] | None
    owner: str | None

    def applied_to(self, known: Principal) -> dict[str, Any]:
        """The fields of its enrolment."""
        return {
            name: getattr(known, name) if given is None else None if given == "" else given
            for name, given in vars(self).items()
        }

    def difference(self, known: Principal, key: PublicKey | Signer | None) -> str | None:
        """How an enrolled principal is not as described, if it is not."""

        def differs(given: str | None, own: str | None) -> bool:
            return given is not None and fold(given) != fold(own or "")

        public = key if key is None or isinstance(key, PublicKey) else key.public
        teams = known.teams if self.teams is None else self.teams
        differences = {
            "and revoked": known.revoked,
            "with other roles": self.roles is not None and set(self.roles) != set(known.roles),
            "in another organisation": differs(self.org, known.org),
            "in another group": differs(self.group, known.group),
            "in other teams": set(map(fold, teams)) != set(map(fold, known.teams)),
            "with another owner": differs(self.owner, known.owner),
            "as a person" if known.human else "as an agent": self.human not in (None, known.human),
            "with another key": public not in (None, *known.keys),
        }
        return next((how for how, is_so in differences.items() if is_so), None)


def _teams(teams: Iterable[str], registry: Registry) -> list[str]:
    """An empty name stands for none, so that a command line can clear them."""
    names = [each for each in listed(teams) if each != ""]
    if not all(isinstance(each, str) for each in names):
        raise InvalidInput("bad-record", "A team's name is text.")
    if names:
        check_no_lookalikes(names, {team for each in registry.principals() for team in each.teams})
    return sorted({fold(each): each for each in names}.values())


def _info(principal: Principal) -> PrincipalInfo:
    return PrincipalInfo(
        name=principal.name,
        key=str(principal.key) if principal.key else None,
        roles=list(principal.roles),
        org=principal.org,
        group=principal.group,
        human=principal.human,
        revoked=principal.revoked,
        teams=list(principal.teams),
        owner=principal.owner,
    )
