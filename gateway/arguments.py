"""How large a gated call's arguments may be, and which of them its rule accounts for."""

import json
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.consensus.format.limits import CLAIM_BYTES, MIB
from cowitness.consensus.records.actions import Steps
from cowitness.gateway.calls import FACTS, ToolCall
from cowitness.gateway.facts.reading import UNKNOWN
from cowitness.gateway.rules import Gated
from cowitness.gateway.templates import ALL
from cowitness.ledger import CheckedConditions


def kept_arguments(rule: Gated, call: ToolCall) -> dict[str, Any]:
    """What is recorded, and what an approval binds: the facts, and all that is not ignored."""
    kept = {name: value for name, value in call.arguments.items() if name not in rule.ignore}
    if not (rule.facts or call.facts):
        return kept
    given = set(call.facts or ())
    if rule.mode != "shadow" and not (rule.facts.are(given) if rule.facts else given == {UNKNOWN}):
        raise InvalidInput("bad-rules", "The call does not have the facts that its rule names.")
    if FACTS in call.arguments:
        raise InvalidInput("bad-call", f"The gate itself fills the argument '{FACTS}'.")
    return kept | {FACTS: call.facts}


def require_small(arguments: dict[str, Any]) -> None:
    """The ledger has the same limit, but applies it only after much work on every number."""
    text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"), default=float)
    if len(text) > CLAIM_BYTES:
        raise InvalidInput("too-large", f"The arguments may have at most {CLAIM_BYTES // MIB} MiB.")


def covered_by(rule: Gated, call: ToolCall) -> list[Steps] | None:
    """The arguments that the rule tells, holds or leaves free. None stands for all."""
    told = rule.told_paths()
    if ALL in told:
        return None
    own = CheckedConditions({"policy": rule.policy, "when": rule.when}).when
    held = (each.field for each in own if each.argument)
    paths = {tuple(path.split(".")) for path in (*told, *held, *rule.free)}
    paths |= {(FACTS,)} if call.facts else set()
    return sorted(paths | {(name,) for name in rule.free})
