"""Refuses a tool call that has an argument which no witness, condition or person would check."""

from collections.abc import Iterator, Sequence
from typing import Any

from cowitness.common.errors import ActionRefused
from cowitness.common.text import listing
from cowitness.consensus.format.permissions import ActionRule, Grant
from cowitness.consensus.records.actions import Steps


def require_checked(
    arguments: dict[str, Any], covered: Sequence[Steps] | None, terms: ActionRule, *grants: Grant
) -> None:
    """Internal. Raises `unchecked-argument`, unless one of the grants leaves no argument unchecked.

    The tool's rule accounts for the arguments that are `covered` or, with None, for all.
    """
    if covered is None or any(grant.approvals for grant in grants):
        return
    unchecked = []
    for grant in grants:
        held = [each.field for each in (*terms.when, *grant.when) if each.argument]
        paths = {tuple(path.split(".")) for path in (*held, *terms.arguments)}
        unchecked.append(list(_outside(arguments, paths.union(covered))))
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
