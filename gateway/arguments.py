"""Refuses a gated call that has an argument which no witness, condition or person would check."""

import json
from collections.abc import Iterator
from typing import Any

from cowitness.common.errors import ActionRefused, InvalidInput
from cowitness.common.text import listing
from cowitness.consensus.format.limits import CLAIM_BYTES, MIB
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.gateway.rules import ALL, Gated
from cowitness.ledger import CheckedConditions

Steps = tuple[str, ...]
"""A dotted path, as its names."""


def require_small(arguments: dict[str, Any]) -> None:
    """The ledger has the same limit, but applies it only after much work on every number."""
    text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"), default=float)
    if len(text) > CLAIM_BYTES:
        raise InvalidInput("too-large", f"The arguments may have at most {CLAIM_BYTES // MIB} MiB.")


def require_checked(
    arguments: dict[str, Any], rule: Gated, terms: ActionRule, *grants: Grant
) -> None:
    """Raises `unchecked-argument`, unless one of the grants leaves no argument unchecked."""
    told = rule.told_paths()
    if ALL in told or any(grant.approvals for grant in grants):
        return
    own = CheckedConditions({"policy": rule.policy, "when": rule.when}).when
    unchecked = []
    for grant in grants:
        held = [each.field for each in (*own, *terms.when, *grant.when) if each.argument]
        paths = {tuple(path.split(".")) for path in (*told, *held, *terms.arguments, *rule.free)}
        unchecked.append(list(_outside(arguments, paths | {(name,) for name in rule.free})))
    if fewest := min(unchecked, key=len):
        raise ActionRefused(
            "unchecked-argument",
            f"No witness, condition or person checks these arguments: {listing(fewest)}.",
            hint="Name each in the rule's question, in the policy, or in `free` or `ignore`.",
        )


def _outside(arguments: dict[str, Any], paths: set[Steps]) -> Iterator[str]:
    """The arguments that are neither at one of the paths nor inside one."""
    for name, value in arguments.items():
        below = {path[1:] for path in paths if path[0] == name}
        if () in below:
            continue
        if below and isinstance(value, dict):
            yield from (f"{name}.{inner}" for inner in _outside(value, below))
        else:
            yield name
