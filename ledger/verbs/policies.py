"""The verbs that add, replace and read policies, and the checks on a new one."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.places import Location
from cowitness.common.text import counted, fold, printable, quoted
from cowitness.consensus import parties
from cowitness.consensus.events.state import EVENTS
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.consensus.format.teams import Team, includes, names_in, teams_in
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.admin import Enactment
from cowitness.consensus.registry import EnactedPolicy, Principal, Registry
from cowitness.consensus.verdict.vote import seats
from cowitness.ledger.claims import drafting
from cowitness.ledger.declarations import verb
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.views import PolicyTrial
from cowitness.ledger.verbs.base import Verbs


@dataclass(frozen=True)
class PolicyVersion:
    """One version of a policy, numbered from 1. A built-in one has no `index` in the log.

    It `needs_reopening` if it decides events otherwise than the version before it.
    """

    policy: ConsensusPolicy
    version: int
    index: int | None
    needs_reopening: bool


class PolicyVerbs(Verbs):
    """Policies and their versions."""

    @verb
    def add_policy(
        self, policy: ConsensusPolicy | Path, *, replace: bool = False, by: str | None = None
    ) -> ConsensusPolicy:
        """Sign a policy, which then sets every term of its events and actions.

        Enrol those whom it names first. Each action needs a condition on the claim, an argument
        bound to it, an approval, or any_claim = true. Adding a policy again changes nothing.

        New events take the newest version. Earlier ones take its actions too, but must be reopened
        first if anything else has changed.

        Args:
            policy: The policy's TOML file.
            replace: Make it the next version of the policy of that name.

        Raises `bad-policy`, or `policy-exists` if another has its name. A limit on only one side of
        an argument is logged as a warning.
        """
        new, registry = _given(policy), self._session.registry(by)
        last = registry.enacted.get(fold(new.name), [None])[-1]
        if last and last.policy == new and not replace:
            return new
        if fields := next_version(new, registry):
            replaces = last.statement if last and replace else None
            enactment = self._session.draft(Enactment, registry, by, **fields, replaces=replaces)
            self._session.send(enactment)
            for warning in dict.fromkeys(one_sided_limits(new)):
                logging.getLogger("cowitness").warning("%s", printable(warning))
        return new

    @verb
    def test_policy(
        self,
        *policies: ConsensusPolicy | Path,
        where: EventFilter | None = None,
        by: str | None = None,
    ) -> PolicyTrial:
        """Show what candidate policies would have done with past calls, and write nothing.

        Each is tried on the events of the policy with its name. If you give one candidate and
        filter by `policy`, it is tried on that policy's events, whatever its own name.

        Args:
            policies: The candidates, each a ConsensusPolicy or its TOML file.

        Raises `bad-policy`.
        """
        from cowitness.ledger.gate.trial import Trial

        registry, search = self._session.registry(by), Search.of(where, newest_first=False)
        candidates = {}
        for each in map(_given, policies):
            _check_zone(each)
            name = search.where.policy if len(policies) == 1 else None
            version = EnactedPolicy(each, minimums=_minimums(each, registry))
            candidates[fold(name or each.name)] = version
        return Trial(candidates).run(self._session.events(EVENTS, by, search=search))

    @verb
    def policy(
        self, name: str, *, version: int | None = None, by: str | None = None
    ) -> ConsensusPolicy:
        """Show a policy.

        Args:
            name: The policy's name.
            version: Counted from 1. By default, the newest.

        Raises `unknown-policy`.
        """
        return self._session.registry(by).numbered(name, version).policy

    @verb
    def policies(self, *, by: str | None = None) -> list[ConsensusPolicy]:
        """List the newest version of each policy, the built-in ones first."""
        return list(self._session.registry(by).policies.values())

    @verb
    def policy_versions(
        self, name: str | None = None, *, by: str | None = None
    ) -> list[PolicyVersion]:
        """List the versions of one policy or of all, each policy's oldest first.

        Raises `unknown-policy`.
        """
        registry, found = self._session.registry(by), []
        for versions in map(registry.versions, registry.policies if name is None else [name]):
            for last, each in pairwise([versions[0], *versions]):
                index = None if each.policy.built_in else each.index
                differs = not each.decides_like(last)
                found.append(PolicyVersion(each.policy, each.number, index, differs))
        return found


def _given(policy: ConsensusPolicy | Path) -> ConsensusPolicy:
    if not isinstance(policy, ConsensusPolicy | str | os.PathLike):
        raise InvalidInput("bad-policy", "Give a ConsensusPolicy, or the path of a TOML file.")
    return policy if isinstance(policy, ConsensusPolicy) else read_policy(policy)


def read_policy(path: Location) -> ConsensusPolicy:
    try:
        with Path(path).open("rb") as file:
            return ConsensusPolicy.from_toml(file.read(2**20 + 1))
    except OSError as error:
        message = f"Cannot read the policy {quoted(path, 200)}: {error.strerror}."
        raise InvalidInput("bad-policy", message) from None


def next_version(
    policy: ConsensusPolicy, registry: Registry, *, check_people: bool = True
) -> dict[str, Any] | None:
    """The fields of the record that enacts it, or None if it is in force. Raises `bad-policy`."""
    _check_zone(policy)
    _check_margin(policy)
    if check_people:
        _check_people(policy, registry)
    last, minimums = registry.enacted.get(fold(policy.name)), _minimums(policy, registry)
    if last and (last[-1].policy, last[-1].minimums) == (policy, minimums):
        return None
    return {"policy": policy, "minimums": minimums, "nonce": drafting.new_nonce()}


def counts_on(policy: ConsensusPolicy, principal: Principal) -> bool:
    """Whether the policy lists the principal or a team of theirs, or has them approve."""
    listed = (members for _, members in _lists(policy))
    return any(includes(each, principal.name, principal.teams) for each in listed) or any(
        grant.approvals and parties.may_approve(policy, grant, principal)
        for _, _, grant in _grants(policy)
    )


def _lists(policy: ConsensusPolicy) -> Iterator[tuple[str, tuple[str | Team, ...]]]:
    """Every list of principals, with its place in the policy."""
    for setting in ("panel", "openers", "witnesses", "oracles", "verifiers", "resolvers"):
        yield setting, getattr(policy, setting) or ()
    for name, rule, grant in _grants(policy):
        yield f"actions.{name}.actors", rule.actors or ()
        yield f"actions.{name}.approvers", grant.approvers or ()


def _grants(policy: ConsensusPolicy) -> Iterator[tuple[str, ActionRule, Grant]]:
    for name, rule in (policy.actions or {}).items():
        yield from ((name, rule, grant) for grant in rule.all_grants)


def _check_people(policy: ConsensusPolicy, registry: Registry) -> None:
    """A misspelt name could be enrolled later by someone else, and a lacking approver never."""
    for place, members in _lists(policy):
        for name in names_in(members):
            if (found := registry.find(name)) is None or found.revoked:
                how = "has been revoked" if found else "is not enrolled"
                raise _invalid(f"{place}: {quoted(name)} {how}", "Enroll it first, or correct it.")
        for team in teams_in(members):
            active = (each for each in registry.principals() if not each.revoked)
            if not any(fold(team) in map(fold, each.teams) for each in active):
                hint = "Put someone in it with `cowitness enroll --team`, or correct it."
                raise _invalid(f"{place}: no one is in the team {quoted(team)}", hint)
    for name, _, grant in _grants(policy):
        if not grant.approvals:
            continue
        people = sum(parties.may_approve(policy, grant, each) for each in registry.principals())
        if people < grant.approvals:
            role = "" if grant.approvers else " and --role resolver"
            raise _invalid(
                f"actions.{name}: it needs {counted(grant.approvals, 'approval')}, and "
                f"{people or 'none'} of those enrolled may give one",
                f"Enroll the approvers first, with --human{role}.",
            )


def _minimums(policy: ConsensusPolicy, registry: Registry) -> dict[str, tuple[int, int]]:
    """For each field with `from`: the policy's minimums, capped at what its voters can give."""
    minimums, (most_votes, most_orgs) = {}, policy.minimums
    for field, voters in policy.form.voters.items():
        names = sorted(filter(registry.find, voters))  # a candidate may name others
        votes = len(seats(names, registry.sharing("group", names), policy))
        orgs = len(registry.sharing("org", names))
        minimums[field] = (min(most_votes, votes), min(most_orgs, orgs))
    return minimums


def one_sided_limits(policy: ConsensusPolicy) -> Iterator[str]:
    """A refund of "at most 100" may be one of minus a million."""
    for name, rule, grant in _grants(policy):
        limits = [each for each in (*rule.when, *grant.when) if each.argument]
        fixed = {*rule.arguments, *(each.field for each in limits if each.op in ("==", "in"))}
        upper = {each.field for each in limits if each.op in ("<", "<=")} - fixed
        lower = {each.field for each in limits if each.op in (">", ">=")} - fixed
        for argument in sorted(upper - lower):
            yield f"actions.{name}: arguments.{argument} has an upper limit, but no lower one."
        for argument in sorted(lower - upper) if not grant.approvals else ():
            yield f"actions.{name}: arguments.{argument} has a lower limit, but no upper one."


def _check_margin(policy: ConsensusPolicy) -> None:
    for field, voters in policy.form.voters.items():
        if sum(policy.weight(name, field) for name in voters) < (policy.margin or 0):
            what = f"fields.{field}: those that `from` lists weigh less than the margin"
            raise _invalid(what, "No vote could win it. Give them more weight in field_weights.")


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


def _invalid(what: str, hint: str) -> InvalidInput:
    return InvalidInput("bad-policy", printable(f"Invalid policy: {what}."), hint)
