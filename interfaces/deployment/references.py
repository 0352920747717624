"""Works out whom a file enrols, and finds the mistakes that lie between its sections."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from cowitness.common.settings import bad_config
from cowitness.common.text import fold, listing, quoted
from cowitness.consensus import parties
from cowitness.consensus.format.teams import includes
from cowitness.consensus.records.admin import Role
from cowitness.gateway.checks import actions_named, check_rule, roles_for
from cowitness.gateway.rules import Gated, keep_servers_apart
from cowitness.gateway.templates import ALL
from cowitness.interfaces.deployment.mistakes import mistake_at, spelled_as
from cowitness.ledger import PrincipalInfo
from cowitness.ledger.serving import Member

if TYPE_CHECKING:
    from cowitness.interfaces.deployment.file import Deployment

ROLE_OF: dict[str, Role] = {"witnesses": "witness", "oracles": "oracle", "verifiers": "verifier"}
_ENROLLED = ("people", "agents", *ROLE_OF, "alerts", "actors")
_FIXED_ROLES: dict[str, Role] = {**ROLE_OF, "alerts": "opener", "actors": "actor"}


def members(deployment: Deployment) -> Iterator[Member]:
    """Everyone whom the file enrols, people first, each with the roles that it needs."""
    for section in _ENROLLED:
        for name, settings in getattr(deployment, section).items():
            terms: dict[str, Any] = {
                term: value
                for term in ("roles", "teams", "owner", "org", "group", "key")
                if (value := getattr(settings, term, None))
            }
            if section == "agents":
                terms["roles"] = _agents_roles(deployment, name)
            elif section != "people":
                terms["roles"] = [_FIXED_ROLES[section]]
            yield Member(f"{section}.{name}", name, human=section == "people", **terms)


def check_references(deployment: Deployment) -> None:
    """Raises `bad-config`. The people whom a policy lists are checked against the ledger."""
    for place, name in _policies_named(deployment):
        with mistake_at(f"{place}.policy"):
            deployment.policy(name)
    everyone = list(members(deployment))
    _check_members(deployment, everyone)
    holders = {
        section: {each.name for each in everyone if role in each.roles}
        for section, role in ROLE_OF.items()
    }
    for place, section, names in _seats(deployment):
        with mistake_at(place):
            for name in names:
                spelled_as(name, holders[section], section)
    for section, role in ROLE_OF.items():
        for name, source in getattr(deployment, section).items():
            with mistake_at(f"{section}.{name}"):
                source.check_role(role)
            if source.server:
                with mistake_at(f"{section}.{name}.server"):
                    spelled_as(source.server, deployment.upstreams, "servers")
    _check_rules(deployment)
    _check_alerts_and_actors(deployment)


def _gated(deployment: Deployment) -> Iterator[tuple[str, str, Gated, list[str]]]:
    """Each rule that gates: its place, its tool, itself, and the agents who may call it."""
    for name, server in deployment.servers.items():
        for tool, rule in server.rules.gated():
            yield f"servers.{name}.tools.{tool}", tool, rule, server.agents


def _policies_named(deployment: Deployment) -> Iterator[tuple[str, str]]:
    yield from ((place, rule.policy) for place, _, rule, _ in _gated(deployment))
    yield from ((f"alerts.{name}", each.policy) for name, each in deployment.alerts.items())
    yield from ((f"actors.{name}", each.policy) for name, each in deployment.actors.items())


def _seats(deployment: Deployment) -> Iterator[tuple[str, str, Iterable[str]]]:
    """Each list of witnesses, oracles or verifiers: its place, which of those, and its names."""
    tables: list[tuple[str, object]] = [(place, rule) for place, _, rule, _ in _gated(deployment)]
    tables += ((f"policies.{name}", each) for name, each in deployment.policies.items())
    tables += ((f"alerts.{name}", each) for name, each in deployment.alerts.items())
    for place, table in tables:
        for setting in ("panel", *ROLE_OF):
            names = (each for each in getattr(table, setting, None) or () if isinstance(each, str))
            yield f"{place}.{setting}", "witnesses" if setting == "panel" else setting, names


def _caller(deployment: Deployment, name: str) -> PrincipalInfo:
    agent = deployment.agents[name]
    terms = agent.model_dump(include={"org", "teams", "owner"})
    return PrincipalInfo(
        name=name, key="", roles=[], group=None, human=False, revoked=False, **terms
    )


def _agents_roles(deployment: Deployment, name: str) -> set[str]:
    """Every principal has a role, and `actor` alone lets an agent begin nothing."""
    caller = _caller(deployment, name)
    rules = (rule for _, _, rule, agents in _gated(deployment) if name in agents)
    needed = (roles_for(rule, deployment.policy(rule.policy), caller) for rule in rules)
    return set().union(*needed) or {"actor"}


def _check_members(deployment: Deployment, everyone: Iterable[Member]) -> None:
    places: dict[str, str] = {}
    for member in everyone:
        if (first := places.setdefault(fold(member.name), member.place)) != member.place:
            raise bad_config(member.place, f"one name is one principal, and there is {first}")
        if member.owner:
            with mistake_at(f"{member.place}.owner"):
                spelled_as(member.owner, deployment.people, "people")


def _check_rules(deployment: Deployment) -> None:
    with mistake_at("servers"):
        keep_servers_apart({name: each.rules for name, each in deployment.servers.items()})
        for agent in deployment.agents:
            if len(tables := deployment.hook_rules(agent)) > 1:
                raise ValueError(
                    f"{listing(tables)} have no `url`, `command` or `commands`, so each is for the "
                    f"hook of {quoted(agent)}; list the `agents` of each, so that it has only one"
                )
    for place, tool, rule, agents in _gated(deployment):
        policy = deployment.policy(rule.policy)
        with mistake_at(place):
            for agent in agents:
                for action in actions_named(tool, rule, policy):
                    check_rule(tool, action, rule, policy, _caller(deployment, agent))
            if rule.open and not rule.approval_only:
                asked = (*(rule.witnesses or policy.panel or ()), *rule.oracles)
                _check_told(deployment, (*asked, *policy.fixed_oracles()), rule)


def _check_told(deployment: Deployment, asked: Iterable[str], rule: Gated) -> None:
    """A witness that lacks a value for its query would fail on every call."""
    told, names = rule.told_paths().union(rule.labels), set(map(fold, asked))
    for name, source in (*deployment.witnesses.items(), *deployment.oracles.items()):
        for needed in sorted(source.needs) if fold(name) in names and ALL not in told else ():
            if not any(f"{needed}.".startswith(f"{path}.") for path in told):
                raise ValueError(
                    f"{quoted(name)} needs {quoted(needed)}, which this rule does not tell the "
                    "witnesses; name it in the rule's event, question, labels or show"
                )


def _check_alerts_and_actors(deployment: Deployment) -> None:
    for name, alert in deployment.alerts.items():
        policy = deployment.policy(alert.policy)
        with mistake_at(f"alerts.{name}"):
            if not (alert.witnesses or policy.panel):
                raise ValueError("give it witnesses, or its policy a panel")
            parties.check_permitted(policy, "opener", name)
            parties.check_panel(policy, alert.witnesses or policy.panel or ())
    for name, actor in deployment.actors.items():
        policy = deployment.policy(actor.policy)
        with mistake_at(f"actors.{name}.action"):
            if policy.actions is not None:
                spelled_as(actor.action, policy.actions, f"actions of {quoted(policy.name)}")
            terms = policy.action(actor.action)
            if terms and terms.actors and not includes(terms.actors, name, actor.teams):
                raise ValueError(f"{quoted(name)} is not among that action's actors")
