"""What the operator of an MCP server sets for its agent's actions, and a model cannot."""

from dataclasses import dataclass

from cowitness.consensus.actions.state import UNLISTED
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.actions import Scope
from cowitness.ledger.gate.conditions import CheckedConditions, Conditions


@dataclass(frozen=True, kw_only=True)
class OperatorTerms:
    """The flags of `cowitness mcp`. Each means what it does in `Conditions`."""

    allow_single: bool = False
    idempotent: bool = False
    scope: Scope = "shared"
    any_claim: bool = False
    when: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        CheckedConditions.of({"policy": "", "when": self.when})  # a misspelt one shows at the start

    def applied_to(self, asked: Conditions, action: str, policy: ConsensusPolicy) -> Conditions:
        """Adds these terms to those that a model `asked` for."""
        # A written policy sets the scope and retries itself, and refuses a caller that asks more.
        declared = (policy.action(action) or UNLISTED).scope
        return asked | Conditions(
            policy=asked["policy"],
            when=[*self.when, *asked.get("when", ())],
            allow_single=self.allow_single,
            idempotent=self.idempotent and policy.built_in,
            scope=self.scope if policy.built_in or self.scope == "shared" else declared,
            any_claim=self.any_claim,
        )
