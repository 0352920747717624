"""How large a gated call's arguments may be, and which of them its rule accounts for."""

import json
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.consensus.format.limits import CLAIM_BYTES, MIB
from cowitness.consensus.records.actions import Steps
from cowitness.gateway.rules import ALL, Gated
from cowitness.ledger import CheckedConditions


def require_small(arguments: dict[str, Any]) -> None:
    """The ledger has the same limit, but applies it only after much work on every number."""
    text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"), default=float)
    if len(text) > CLAIM_BYTES:
        raise InvalidInput("too-large", f"The arguments may have at most {CLAIM_BYTES // MIB} MiB.")


def covered_by(rule: Gated) -> list[Steps] | None:
    """The arguments that the rule tells, holds or leaves free. None stands for all."""
    told = rule.told_paths()
    if ALL in told:
        return None
    own = CheckedConditions({"policy": rule.policy, "when": rule.when}).when
    held = (each.field for each in own if each.argument)
    paths = {tuple(path.split(".")) for path in (*told, *held, *rule.free)}
    return sorted(paths | {(name,) for name in rule.free})
