"""What the operator of an MCP server sets for its agent's actions, and a model cannot."""

from dataclasses import dataclass

from cowitness.consensus.events.state import UNLISTED
from cowitness.consensus.records.actions import Scope
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.verbs.conditions import CheckedConditions, Conditions
from cowitness.signing.errors import ActionRefused
from cowitness.signing.text import fold, quoted


@dataclass(frozen=True, kw_only=True)
class OperatorTerms:
    """The flags of `cowitness mcp`. Each means what it does in `Conditions`."""

    allow_single: bool = False
    idempotent: bool = False
    scope: Scope = "shared"
    any_claim: bool = False
    when: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._reads_claim()  # so that a misspelt condition shows at the start

    def applied_to(
        self, asked: Conditions, action: str, loaded: LoadedEvent, by: str
    ) -> Conditions:
        """Adds these terms to those that a model `asked` for. Raises `unconditional`.

        A model can read the verdict and repeat it as its `when` or `expect`, even if it is a "no".
        So those can narrow an action, but never count as saying what the witnesses must agree on.
        """
        policy = loaded.state.newest_policy(loaded.registry, loaded.size)
        rule = policy.action(action) or UNLISTED
        # A written policy sets these two itself, and a caller that asks for more is refused.
        scope = self.scope if policy.built_in or self.scope == "shared" else rule.scope
        idempotent = self.idempotent and policy.built_in

        is_refused_anyway = fold(asked["policy"]) != fold(policy.name) or (
            policy.actions is not None and rule is UNLISTED
        )
        is_conditional = (
            not any(map(rule.runs_on_any_agreement, rule.all_grants))
            or self._reads_claim()
            or (self.any_claim and policy.actions is None)
            or (scope != "shared" and by in loaded.state.manifest.record.witnesses)
        )
        if not (is_conditional or is_refused_anyway):
            raise ActionRefused(
                "unconditional",
                f"Neither the policy {quoted(policy.name)} nor this server's operator says what "
                f"the witnesses must agree on for {quoted(action)} to run.",
            )
        return asked | Conditions(
            policy=asked["policy"],
            when=[*self.when, *asked.get("when", ())],
            allow_single=self.allow_single,
            idempotent=idempotent,
            scope=scope,
            any_claim=self.any_claim,
        )

    def _reads_claim(self) -> bool:
        checked = CheckedConditions.of({"policy": "", "when": self.when})
        return any(each.claim_fields for each in checked.when)
