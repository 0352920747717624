"""Who may take part in an event, going by the registry, the policy and the manifest alone."""

from collections.abc import Iterable, Sequence

from cowitness.common.errors import Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.format.permissions import Grant
from cowitness.consensus.format.teams import includes, listing
from cowitness.consensus.policy import ConsensusPolicy, PolicyRole
from cowitness.consensus.records.events import Manifest
from cowitness.consensus.registry import Principal, Registry


def require(registry: Registry, policy: ConsensusPolicy, role: PolicyRole, name: str) -> Principal:
    principal = registry.require(name, role)
    check_permitted(policy, role, name, principal.teams)
    return principal


def check_permitted(
    policy: ConsensusPolicy, role: PolicyRole, name: str, teams: Iterable[str] = ()
) -> None:
    if not policy.permits(role, name, teams):
        message = f"The policy {quoted(policy.name)} does not permit {quoted(name)} as {role}."
        raise Refused("not-permitted", message)


def check_panel(policy: ConsensusPolicy, witnesses: Sequence[str]) -> None:
    if policy.panel and set(map(fold, policy.panel)) != set(map(fold, witnesses)):
        name, panel = quoted(policy.name), quoted(", ".join(policy.panel), 400)
        raise Refused("wrong-panel", f"The policy {name} fixes the witnesses: {panel}.")


def check_oracles(policy: ConsensusPolicy, oracles: Sequence[str]) -> None:
    if policy.require_oracle and not oracles:
        raise Refused(
            "oracle-required", f"The policy {quoted(policy.name)} needs an oracle.", "Name one."
        )


def admits_oracle(policy: ConsensusPolicy, name: str) -> bool:
    """An oracle overrules any vote, so a written policy must list it, or at least ask for one."""
    unlisted_will_do = policy.built_in or policy.require_oracle
    return policy.permits("oracle", name) and (policy.oracles is not None or unlisted_will_do)


def check_listed_oracles(policy: ConsensusPolicy, oracles: Sequence[str]) -> None:
    name = quoted(policy.name)
    for oracle in oracles:
        if not admits_oracle(policy, oracle):
            message = f"The policy {name} does not list {quoted(oracle)} as an oracle."
            raise Refused("not-permitted", message)
    if policy.panel and set(map(fold, policy.oracles or ())) != set(map(fold, oracles)):
        listed = listing(policy.oracles or ())
        raise Refused("wrong-panel", f"The policy {name} fixes the oracles: {listed}.")


def check_speakers(
    manifest: Manifest, policy: ConsensusPolicy, registry: Registry, seated: Manifest | None = None
) -> None:
    """Raises unless each witness and oracle may take its seat, or has had it since `seated`."""
    panel, oracles = (seated.witnesses, seated.oracles) if seated else ((), ())
    new = [require(registry, policy, "witness", n) for n in manifest.witnesses if n not in panel]
    new += [require(registry, policy, "oracle", n) for n in manifest.oracles if n not in oracles]
    seen: set[str] = set()
    for name in (*manifest.witnesses, *manifest.oracles):
        if name in seen:
            raise Refused("listed-twice", f"{quoted(name)} is listed twice; each has one voice.")
        seen.add(name)
    check_panel(policy, manifest.witnesses)
    check_oracles(policy, manifest.oracles)
    for party in new:
        check_org(manifest, party)


def may_rule(policy: ConsensusPolicy, person: Principal) -> bool:
    permitted = policy.permits("resolver", person.name, person.teams)
    return person.human and person.holds("resolver") and permitted


def may_approve(policy: ConsensusPolicy, grant: Grant, person: Principal) -> bool:
    if grant.approvers is None:
        return may_rule(policy, person)
    listed = includes(grant.approvers, person.name, person.teams)
    return listed and person.human and not person.revoked


def require_person(signer: Principal, *, blind: bool = False) -> None:
    if not signer.human:
        raise Refused("not-human", f"{quoted(signer.name)} is an agent; this takes a person.")
    if blind:
        raise Refused("blind", "A witness of a blind event speaks first.", "Attest or abstain.")


def check_org(manifest: Manifest, principal: Principal) -> None:
    if not manifest.admits(principal.org):
        raise Refused(
            "wrong-organisation",
            f"{quoted(principal.name)} is in none of the organisations this event is limited to.",
            hint="Everyone who takes part must be in one, the opener too.",
        )


def check_evidence(policy: ConsensusPolicy, items: int) -> None:
    """Raises if the policy requires evidence, and a witness's claim has no items of it."""
    if policy.require_evidence and not items:
        raise Refused(
            "evidence-required",
            f"The claim is incomplete: the policy {quoted(policy.name)} requires evidence.",
            hint="Attest again with the file, URI or tool output that it rests on.",
        )
