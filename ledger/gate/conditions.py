"""What an actor asks of the gate, and the permit that it gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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


class Conditions(TypedDict, total=False):
    """What an actor asks of a verdict."""

    policy: Required[str]
    """The policy that the event must be under, so that no one can open it under a weaker one."""
    by: str | None
    wait: Duration
    """How long to wait for a PROCEED. It waits through a halt, and for people's approval."""
    allow_single: bool
    """One witness will do. Only under a built-in policy: a written one has its own setting."""
    idempotent: bool
    """After a failure or a crash it may run again, with the same `idempotency_key`. A written
    policy must say so itself, and then it need not be asked for."""
    scope: Scope
    """A "local" or "reversible" action may go ahead on the actor's own recollection. A written
    policy must declare that scope."""
    memories: Sequence[str]
    """Ids of shared memories that must be live, checked and uncontested. `wait` covers them."""
    when: str | Sequence[str]
    """Conditions on the claim, such as "approve == true". They add to the policy's."""
    any_claim: bool
    """It runs whatever the witnesses agree on. Only where the policy lists no actions."""
    max_age: Duration | str | None
    """How old the words that the verdict needs may be. The policy's own limit holds too."""
    ref: str | None
    """A deployment's or a trace's id. It stays in the log for good."""


@dataclass(kw_only=True)
class Permit:
    """Leave to act, once. Whatever is put in `result` is recorded with the outcome."""

    event: str
    action: str
    by: str
    claim: dict[str, Any]
    authorisation: str
    index: int
    receipt: int | None
    """The verdict's entry, or None if the action rests on the actor's own recollection."""
    idempotency_key: str
    result: Any = field(default=None, repr=False)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "result"}


@dataclass(frozen=True, slots=True)
class CheckedConditions:
    """The conditions that take reading, read before anything waits or runs."""

    wait: float
    when: list[Condition]
    max_age: int | None
    memories: list[str]

    @classmethod
    def of(cls, conditions: Conditions) -> "CheckedConditions":
        unknown = conditions.keys() - Conditions.__annotations__.keys()
        if unknown or "policy" not in conditions:
            wrong = f"has no condition {min(unknown)}" if unknown else "needs a policy"
            raise InvalidInput("bad-record", f"The gate {wrong}.")
        age = conditions.get("max_age")
        try:
            age = float(seconds_in(age)) if isinstance(age, str) else age
        except ValueError as error:
            raise InvalidInput("bad-duration", f"An age {error}.") from None
        return cls(
            drafting.seconds(conditions.get("wait", 0), "A wait"),
            _parsed(conditions.get("when", ())),
            None if age is None else max(1, round(drafting.seconds(age, "An age") * 10**6)),
            _memory_ids(conditions),
        )


def required_claim(claim: Claim | None) -> Claim:
    """For a claim that was looked up or parsed: a None would silently turn its check off."""
    if claim is None:
        raise InvalidInput("bad-claim", "A claim is a JSON object with at least one field.")
    return claim


def _memory_ids(conditions: Conditions) -> list[str]:
    ids = conditions.get("memories", ())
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
