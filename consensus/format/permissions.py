"""What a policy's `[actions]` table says of one action, and of each grant under it."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from cowitness.consensus.format import limits
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.durations import Duration, microseconds_in
from cowitness.consensus.format.model import Id, Name, StrictModel
from cowitness.consensus.format.teams import Members, is_too_short, teams_in

APPROVAL_LASTS = "24h"

Scope = Literal["shared", "local", "reversible"]
People = Annotated[StrictInt, Field(ge=1, le=limits.PEOPLE)]
SomeMembers = Annotated[Members, Field(min_length=1)]
When = Annotated[tuple[Condition, ...], Field(max_length=limits.CONDITIONS)]


class OncePer(StrictModel):
    """`values` lists what the label may be."""

    model_config = {"serialize_by_alias": True}

    label: Name
    window: Annotated[Duration, Field(alias="for")]
    values: Annotated[tuple[Id, ...], Field(min_length=1, max_length=limits.CHOICES)] | None = None


class Grant(StrictModel):
    """One way for an action to run: `when` its conditions hold, with so many `approvals`.

    `any_claim` says that it is meant to run whatever the witnesses agree on.
    """

    when: When = ()
    approvals: Annotated[StrictInt, Field(ge=0, le=limits.PEOPLE)] = 0
    approvers: SomeMembers | None = None
    approval_lasts: Duration | None = None
    any_claim: StrictBool = False

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        _check_approvers(self.approvals, self.approvers)
        return self

    @property
    def approval_microseconds(self) -> int:
        return microseconds_in(self.approval_lasts or APPROVAL_LASTS)


Grants = Annotated[tuple[Grant, ...], Field(min_length=1, max_length=limits.GRANTS)]


class ActionRule(StrictModel):
    """`arguments` maps an argument's name to the field that it must equal.

    `when`, `approval_lasts` and `any_claim` hold for each of its `grants`.
    """

    actors: SomeMembers | None = None
    scope: Scope = "shared"
    when: When = ()
    arguments: Annotated[dict[Name, Name], Field(max_length=limits.FIELDS)] = {}
    max_age: Duration | None = None
    approvals: People | None = None
    approvers: SomeMembers | None = None
    once_per: OncePer | None = None
    undoes: Name | None = None
    # Rulebook 3
    idempotent: StrictBool = False
    any_claim: StrictBool = False
    approval_lasts: Duration | None = None
    grants: Grants | None = None

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.grants and (self.approvals or self.approvers):
            raise ValueError("with grants, approvals and approvers go in each grant")
        _check_approvers(self.approvals or 0, self.approvers)
        if self.scope != "shared" and (self.asks_people or self.undoes):
            raise ValueError("approvals and undoes rest on a verdict, so leave scope out")
        for number, (earlier, later) in enumerate(pairwise(self.grants or ()), start=2):
            if later.approvals < earlier.approvals:
                raise ValueError(
                    f"grant {number} asks for fewer approvals than the one before it, so a "
                    "condition that fails would lead to fewer people; put it first"
                )
            if not earlier.when:
                raise ValueError(f"grant {number} can never apply: the one before it has no `when`")
        return self

    @cached_property
    def all_grants(self) -> tuple[Grant, ...]:
        """Its grants, with the settings that they take from it. Without a list it is its own."""
        own = Grant(approvals=self.approvals or 0, approvers=self.approvers)
        shared = {"approval_lasts": self.approval_lasts, "any_claim": self.any_claim}
        return tuple(
            grant.model_copy(update={k: getattr(grant, k) or value for k, value in shared.items()})
            for grant in self.grants or (own,)
        )

    @property
    def asks_people(self) -> bool:
        return any(grant.approvals for grant in self.all_grants)

    @property
    def conditions(self) -> list[Condition]:
        """Its own, and those of every grant."""
        return [*self.when, *(each for grant in self.all_grants for each in grant.when)]

    @property
    def rulebook(self) -> int:
        """The first that has all its settings."""
        new = self.idempotent or self.any_claim or self.approval_lasts or self.grants
        if new or teams_in(self.approvers) or teams_in(self.actors):
            return 3
        return max((each.rulebook for each in self.when), default=2)

    def runs_on_any_agreement(self, grant: Grant) -> bool:
        """Whether it would run on a "no" too, and the policy does not say that this is meant."""
        reads_claim = self.arguments or any(e.claim_fields for e in (*self.when, *grant.when))
        return not (reads_claim or grant.approvals or self.undoes or grant.any_claim)


def _check_approvers(approvals: int, approvers: Members | None) -> None:
    if approvers and not approvals:
        raise ValueError("approvers needs a number of them, such as approvals = 1")
    if approvers and is_too_short(approvers, approvals):
        raise ValueError("approvals asks for more people than approvers lists")
