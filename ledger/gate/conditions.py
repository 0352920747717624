"""What an actor asks of the gate: declared here, and derived by every interface."""

from collections.abc import Sequence
from typing import Any, Required, TypedDict

from cowitness.common.errors import InvalidInput
from cowitness.common.text import printable
from cowitness.consensus.format import limits
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.durations import seconds_in
from cowitness.consensus.records.actions import Scope
from cowitness.consensus.records.memory import is_memory_id
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim, Duration
from cowitness.signing.canonical import normal


class FixedConditions(TypedDict, total=False):
    """Those of `Conditions` that are the same for every call of a gated function."""

    policy: Required[str]
    by: str | None
    when: str | Sequence[str]
    max_age: Duration | str | None
    memories: Sequence[str]
    ref: str | None
    wait: Duration
    any_claim: bool
    allow_single: bool
    idempotent: bool
    scope: Scope


class Conditions(FixedConditions, total=False):
    """What an actor asks of the gate. `action` and `policy` are required.

    Attributes:
        action: Its name: one that the policy lists, if it lists any. It runs once for each event.
        policy: The policy that the event must be under, so that it cannot be a weaker one.
        arguments: Just what it will run with, as JSON. The policy may bind them to the claim.
        expect: The claim that justifies the action. Any other is refused.
        when: A condition on the claim, such as "error_rate > 0.05". It adds to the policy's.
        max_age: Refuse a verdict that needs statements older than this.
        memories: The id of a shared memory that must be live, checked and uncontested.
        ref: A deployment's or a trace's id. It stays in the log for good.
        wait: Wait this long for a PROCEED and for people's approval, through a halt too.
        any_claim: Run on whatever the witnesses agree, even a no. Only where the policy lists
            no actions.
        allow_single: Accept a verdict that rests on one witness. Only under a built-in policy:
            a written one decides this itself.
        idempotent: After a failure it may run again, with the same idempotency key. Only under
            a built-in policy: a written one decides this itself.
        scope: A local or reversible action may rest on the actor's own claim. A written policy
            must declare that scope. The default is shared.
    """

    action: Required[str]
    arguments: Any
    expect: Claim | None


class CheckedConditions:
    """Internal. The conditions that must be parsed, which is done before anything waits or runs."""

    def __init__(self, conditions: FixedConditions) -> None:
        if unknown := conditions.keys() - Conditions.__annotations__.keys():
            raise InvalidInput("bad-record", f"The gate has no condition {min(unknown)}.")
        if "policy" not in conditions:
            raise InvalidInput("bad-record", "The gate needs a policy.")
        self.wait = drafting.seconds(conditions.get("wait", 0), "A wait")
        self.when = _parsed(conditions.get("when", ()))
        self.max_age = None if (age := conditions.get("max_age")) is None else _microseconds(age)
        self.memories = _memory_ids(conditions.get("memories", ()))


def recorded_arguments(arguments: Any) -> Any:
    """Internal. An action's arguments as the ledger records them. Raises if it cannot."""
    return normal(drafting.as_json(arguments))


def _microseconds(age: Duration | str) -> int:
    try:
        age = float(seconds_in(age)) if isinstance(age, str) else age
    except ValueError as error:
        raise InvalidInput("bad-duration", f"An age {error}.") from None
    return max(1, round(drafting.seconds(age, "An age") * 10**6))


def _memory_ids(ids: object) -> list[str]:
    if not isinstance(ids, list | tuple | set) or not all(map(is_memory_id, ids)):
        raise InvalidInput(
            "bad-record", "The gate's memories are a list of ids, each of 16 hexadecimal digits."
        )
    return sorted(set(ids))


def _parsed(when: object) -> list[Condition]:
    texts = when if isinstance(when, list | tuple) else [when]
    if len(texts) > limits.CONDITIONS:
        raise InvalidInput("too-large", f"The gate takes at most {limits.CONDITIONS} conditions.")
    try:
        return list(map(Condition.parse, texts))
    except ValueError as error:
        raise InvalidInput("bad-condition", printable(f"{error}.")) from None
