"""Makes the registry match a roster: a whole list of principals and policies, as a file has it.

Every record is first tried on a copy of the registry, by the rules that will admit it. So a
mistake is found before anything is signed, and a policy is checked against the people to come.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from typing import Any, Literal

from cowitness.common.errors import CowitnessError, Refused
from cowitness.common.text import fold, nfc, printable, quoted
from cowitness.consensus import admin
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.admin import Enactment, Enrolment, Genesis, Revocation, Role
from cowitness.consensus.records.base import LEDGER, Record
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry, Statement
from cowitness.consensus.registry import Principal, Registry
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.lookalikes import check_no_lookalikes
from cowitness.ledger.results.views import View
from cowitness.ledger.verbs.base import Verbs
from cowitness.ledger.verbs.policies import next_version, one_sided_limits
from cowitness.signing.keys import PrivateKey, PublicKey, Signer
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.lookup import Signers

_TERMS = ("human", "roles", "teams", "owner", "org", "group", "key", "managed")
_ATTEMPTS = 5


@dataclass(frozen=True)
class Member:
    """A principal as it should be. `place` says where a mistake about it is to be mended."""

    place: str
    name: str
    roles: Collection[Role]
    human: bool = False
    teams: Sequence[str] = ()
    owner: str | None = None
    org: str | None = None
    group: str | None = None
    key: PublicKey | None = None


@dataclass(frozen=True)
class Roster:
    """People come before the agents that they own."""

    members: Sequence[Member]
    policies: Sequence[ConsensusPolicy]


@dataclass(frozen=True, kw_only=True)
class Difference(View):
    """How one principal or policy differs from the roster. One to `leave` is never signed."""

    kind: Literal["principal", "policy"]
    name: str
    action: Literal["add", "change", "revoke", "leave"]
    details: list[str] = field(default_factory=list)
    needs_confirmation: bool = False
    signed: bool = False

    def lines(self) -> list[str]:
        sign = {"add": "+", "change": "~", "revoke": "-", "leave": "!"}[self.action]
        title = f"{sign} {self.action} {self.kind} {self.name}"
        return [title, *(f"    {each}" for each in self.details)]


class RosterVerbs(Verbs):
    """What `cowitness apply` is made of."""

    def differences(self, roster: Roster) -> list[Difference]:
        """Internal. What `apply_roster` would sign if all were confirmed, or else its refusal."""
        registry = self._session.registry()
        return _Rehearsal(registry, self._session.name(registry, None)).run(roster)

    def apply_roster(
        self, roster: Roster, confirmed: Collection[Difference] = ()
    ) -> list[Difference]:
        """Internal. Signs the differences in one commit. Of those that need it, only the confirmed.

        If another admin was quicker, it starts again from what they left.
        """
        session, attempts = self._session, 0
        while True:
            registry, attempts = session.registry(), attempts + 1
            signer, known = session.name(registry, None), len(registry.entries)
            rehearsal = _Rehearsal(registry, signer, session.signers, confirmed)
            found = rehearsal.run(roster)
            if not rehearsal.records:
                return found
            registry.require(signer, "admin")
            submissions = [
                session.draft(kind, registry, signer, blobs, **fields)
                for kind, blobs, fields in rehearsal.records
            ]
            for name, key in rehearsal.new_keys.items():  # first, so that no enrolled key is lost
                session.signers.add(name, key)
            try:
                session.backend.submit(submissions)
            except Refused:
                if attempts == _ATTEMPTS or len(session.registry().entries) == known:
                    raise
            else:
                return [replace(each, signed=rehearsal.goes_ahead(each)) for each in found]


def differences_from_new_ledger(roster: Roster, first_admin: str) -> list[Difference]:
    """As `differences`, on the ledger that `Ledger.init` would make."""
    rehearsal = _Rehearsal(Registry(), LEDGER)
    key = str(PrivateKey.generate().public)
    rehearsal.add(Genesis, rules=LATEST_RULEBOOK, admin=first_admin, admin_key=key)
    return _Rehearsal(rehearsal.registry, first_admin).run(roster)


class _Rehearsal:
    """A copy of the registry, and the records that make it match a roster.

    Without `signers` it only plans: new keys are thrown away, and all counts as confirmed.
    """

    def __init__(
        self,
        registry: Registry,
        signer: str,
        signers: Signers | None = None,
        confirmed: Collection[Difference] = (),
    ) -> None:
        self.registry, self._next_index = Registry(), 0
        self.records: list[tuple[type[Record], Mapping[str, bytes], dict[str, Any]]] = []
        self.new_keys: dict[str, Signer] = {}
        self._signer, self._signers, self._confirmed = signer, signers, confirmed
        self._stand_in = PrivateKey.generate()
        for entry in list(registry.entries.values()):
            self._take_in(entry)

    def run(self, roster: Roster) -> list[Difference]:
        found, present = [], self.registry.principals()
        check_no_lookalikes((e.name for e in roster.members), (e.name for e in present))
        teams = {team for member in roster.members for team in member.teams}
        check_no_lookalikes(teams, {team for each in present for team in each.teams})
        for member in roster.members:
            with _at(member.place):
                found.append(self._enrol(member))
        listed = {fold(member.name) for member in roster.members}
        for known in self.registry.principals():
            if known.managed and not known.revoked and fold(known.name) not in listed:
                found.append(self._revoke(known))
        people_changed = bool(self.records)
        for policy in roster.policies:
            with _at(f"policies.{policy.name}"):
                found.append(self._enact(policy, people_changed))
        return list(filter(None, found))

    def goes_ahead(self, difference: Difference) -> bool:
        is_confirmed = self._signers is None or difference in self._confirmed
        return difference.action != "leave" and (is_confirmed or not difference.needs_confirmation)

    def add(
        self, kind: type[Record], blobs: Mapping[str, bytes] | None = None, /, **fields: Any
    ) -> None:
        """Raises what the writer would, apart from whether the signer is an admin."""
        record = kind(origin=self.registry.origin or "rehearsal", by=self._signer, **fields)
        self.registry.check_writable(record)
        entry = Entry.place(
            Statement.sign(record, self._stand_in), self._next_index, 0, NO_PREVIOUS
        )
        admin.RULES[kind](self.registry, entry).check()
        self._take_in(entry)
        self.records.append((kind, blobs or {}, fields))

    def _take_in(self, entry: Entry[Record]) -> None:
        admin.add(self.registry, entry)
        self._next_index = entry.index + 1

    def _enrol(self, member: Member) -> Difference | None:
        known = self.registry.find(member.name)
        name = known.name if known else member.name
        new_key = member.key
        if known:
            if name in (self.registry.founder, self._signer) and known.holds("admin"):
                _require_admin_role(member)
            if new_key in self._keys_of(name, since=known.replaced_at):
                new_key = None  # it may have rotated its key since, which is its own right
            if why := self._why_to_leave(known, new_key):
                return _left(name, why)
        before = _terms(known) if known else {}
        after = _terms(member) | {
            "owner": member.owner and self.registry.principal(member.owner).name,
            "key": str(new_key or "") or before.get("key"),
            "managed": name != self.registry.founder,
        }
        if after == before:
            return None
        makes_key = not (after["key"] or member.human)  # a person's is never made on this machine
        is_first_key = not (self.registry.has_had_key(name) or (known and known.revoked))
        difference = Difference(
            kind="principal",
            name=name,
            action="change" if known else "add",
            details=list(_changed_terms(before, after)),
            needs_confirmation=bool(new_key or makes_key) and not is_first_key,
        )
        if self.goes_ahead(difference):
            self.add(
                Enrolment,
                name=name,
                **after | {"key": self._make_key(name) if makes_key else after["key"]},
                replaces=known and known.statement,
                nonce=drafting.new_nonce(),
            )
        return difference

    def _keys_of(self, name: str, since: int = 0) -> set[PublicKey]:
        versions = self.registry.history(name, since, self._next_index)
        return {key for each in versions for key in each.keys}

    def _why_to_leave(self, known: Principal, new_key: PublicKey | None) -> str | None:
        """A file that is out of date must not undo what an admin did about a stolen key."""
        if known.revoked and not new_key:
            return "It has been revoked. Take it out of the file, or give it a new key."
        if new_key in self._keys_of(known.name):
            return f"The file's key for it has been replaced, by {known.key or 'an invitation'}."
        if new_key and known.name == self._signer:
            return "Whoever signs moves to another key with: cowitness key rotate"
        return None

    def _make_key(self, name: str) -> str:
        named = self._signers.newest(name) if self._signers else None
        self.new_keys[name] = key = tried(named or PrivateKey.generate())
        return str(key.public)

    def _revoke(self, known: Principal) -> Difference | None:
        if known.name == self._signer:
            return _left(known.name, "It has left the file, and only another admin revokes it.")
        difference = Difference(
            kind="principal",
            name=known.name,
            action="revoke",
            details=[f"It has left the file, and was: {', '.join(known.roles)}."],
            needs_confirmation=True,
        )
        if self.goes_ahead(difference):
            fields, blobs = drafting.explanation("Removed from the deployment's file.")
            self.add(Revocation, blobs, name=known.name, **fields)
        return difference

    def _enact(self, policy: ConsensusPolicy, people_changed: bool) -> Difference | None:
        last = self.registry.enacted.get(fold(policy.name), [None])[-1]
        # Whoever was revoked by hand must not stop a deployment that has not changed from starting.
        is_settled = bool(last and last.policy == policy and not people_changed)
        if not (fields := next_version(policy, self.registry, check_people=not is_settled)):
            return None
        self.add(Enactment, **fields, replaces=last and last.statement)
        old, new = last.policy.to_toml() if last else "", policy.to_toml()
        lines = list(unified_diff(old.splitlines(), new.splitlines(), n=len(new), lineterm=""))[3:]
        details = [f"{line[0]} {line[1:]}" for line in lines if line[1:]]
        if last and not self.registry.versions(policy.name)[-1].decides_like(last):
            details.append("It changes how events are decided, so earlier ones must be reopened.")
        details += (f"warning: {each}" for each in dict.fromkeys(one_sided_limits(policy)))
        action: Literal["change", "add"] = "change" if last else "add"
        return Difference(kind="policy", name=policy.name, action=action, details=details)


def _left(name: str, why: str) -> Difference:
    return Difference(kind="principal", name=name, action="leave", details=[why])


def _require_admin_role(member: Member) -> None:
    if "admin" not in member.roles:
        message = f"{quoted(member.name)} must stay an admin, as the first one or the signer."
        raise Refused("last-admin", message, 'List it under [people], with "admin" in its roles.')


def _terms(principal: Principal | Member) -> dict[str, Any]:
    """The fields of its enrolment."""
    terms = {name: getattr(principal, name, None) for name in _TERMS}
    lists = {name: sorted(set(map(nfc, terms[name] or ()))) for name in ("roles", "teams")}
    key = principal.key and str(principal.key)
    return terms | lists | {"org": principal.org and nfc(principal.org), "key": key}


def _changed_terms(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    def shown(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return (", ".join(value) if isinstance(value, list) else str(value or "")) or "none"

    for name, value in after.items():
        if name == "managed":
            if before and value and not before[name]:
                yield "It was enrolled by hand, and follows the file from now on."
        elif before and before[name] != value:
            yield f"{name}: {shown(before[name])} -> {shown(value)}"
        elif value and not before:
            yield f"{name}: {shown(value)}"


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except CowitnessError as error:
        error.message = f"{printable(place)}: {error.message}"
        raise
