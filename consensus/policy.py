"""Policies: how an event is decided, and who may take part."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    StrictInt,
    Tag,
    model_validator,
)

from cowitness.common.errors import InvalidInput
from cowitness.common.text import decode_text, fold, printable, quoted
from cowitness.common.toml import read_toml
from cowitness.consensus.format import limits
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.digests import digest_of
from cowitness.consensus.format.fields import FieldType
from cowitness.consensus.format.forms import FieldSpec, Form
from cowitness.consensus.format.model import Name, StrictModel
from cowitness.consensus.format.permissions import ActionRule, Grant, People
from cowitness.consensus.format.teams import Members, includes, is_too_short, names_in, teams_in

_FRACTION = re.compile(r"[0-9]{1,9}(/[1-9][0-9]{0,8}|\.[0-9]{1,18})?")
_DOCUMENT_BYTES = limits.MIB
_FIELD_SETTINGS = FieldSpec.model_fields.keys() - {"voters"}  # `trip.from` may be a field


def _exact_fraction(value: object) -> str:
    """0.6 means 3/5: the decimal as it was written, never the nearest double."""
    text = str(value) if isinstance(value, str | int | float | Decimal | Fraction) else ""
    if not _FRACTION.fullmatch(text) or not Fraction(1, 2) < Fraction(text) <= 1:
        raise ValueError('must be above one half and at most 1, such as 0.75 or "2/3"')
    share = Fraction(text)
    if share.denominator >= 10**9:
        raise ValueError('has too many digits; write a fraction, such as "2/3"')
    return str(share)


PolicyRole = Literal["opener", "witness", "oracle", "verifier", "resolver"]
Threshold = Annotated[str, BeforeValidator(_exact_fraction)]
Weight = Annotated[StrictInt, Field(ge=0, le=limits.WEIGHT)]
TypedField = Annotated[
    Annotated[FieldType, Tag("[type]")] | Annotated[FieldSpec, Tag("[table]")],
    Discriminator(lambda spec: "[type]" if isinstance(spec, str) else "[table]"),
]
Names = Annotated[tuple[Name, ...], Field(max_length=limits.WITNESSES)]


class ConsensusPolicy(StrictModel):
    """How an event is decided, who may take part, and what its verdict permits.

    A list of names that is left out permits anyone who holds the role, except for `oracles`.
    """

    name: Name = "unnamed"
    rule: Literal["majority", "unanimous", "threshold", "weighted"] = "majority"
    consensus_threshold: Threshold | None = None
    margin: Annotated[StrictInt, Field(ge=1, le=limits.WEIGHT * limits.WITNESSES)] | None = None
    default_weight: Weight = 1
    compare: Literal["whole", "fields"] = "whole"
    min_witnesses: Annotated[StrictInt, Field(ge=1, le=limits.WITNESSES)] = 2
    groups_count_once: StrictBool = False
    allow_single: StrictBool = False
    require_evidence: StrictBool = False
    require_oracle: StrictBool = False
    on_dispute: Literal["human", "verifier"] = "human"
    verifier_timeout: Annotated[StrictInt, Field(ge=1, le=limits.TIMEOUT_SECONDS)] = 600
    blind: StrictBool = False
    zone: Name | None = None
    panel: Names | None = None
    openers: Members | None = None
    witnesses: Names | None = None
    oracles: Names | None = None
    verifiers: Members | None = None
    resolvers: Members | None = None
    fields: Annotated[dict[Name, TypedField], Field(max_length=limits.FIELDS)] = {}
    weights: dict[Name, Weight] = {}
    field_weights: dict[Name, dict[Name, Weight]] = {}
    # Rulebook 2. None has a value for a default, since giving one at all chooses that rulebook.
    min_orgs: Annotated[StrictInt, Field(ge=1, le=limits.WITNESSES)] | None = None
    rulings_needed: People | None = None
    parties_may_rule: StrictBool | None = None
    actions: Annotated[dict[Name, ActionRule], Field(max_length=limits.ACTIONS)] | None = None

    def __init__(self, /, **settings: Any) -> None:
        if settings.get("consensus_threshold") is not None:
            settings.setdefault("rule", "threshold")
        if isinstance(fields := settings.get("fields"), Mapping):
            settings["fields"] = fields = dict(_dotted(fields))
            if not all(isinstance(each, str) for each in fields.values()):
                settings.setdefault("compare", "fields")
        if isinstance(actions := settings.get("actions"), Mapping):
            settings["actions"] = {name: _parsed(name, rule) for name, rule in actions.items()}
        super().__init__(**settings)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        weighted = self.rule == "weighted"
        if (self.rule == "threshold") != (self.consensus_threshold is not None):
            raise ValueError('consensus_threshold goes with rule = "threshold", and only with it')
        if weighted != (self.margin is not None):
            raise ValueError('margin goes with rule = "weighted", and only with it')
        if not weighted and (self.weights or self.field_weights or self.default_weight != 1):
            raise ValueError('weights need rule = "weighted"')
        if self.field_weights and self.compare != "fields":
            raise ValueError('field_weights need compare = "fields"')
        if self.panel == ():
            raise ValueError("a fixed panel needs a witness")
        if self.resolvers is not None and not 0 < len(self.resolvers) <= limits.RESOLVERS:
            raise ValueError(f"resolvers takes 1 to {limits.RESOLVERS} names")
        if self.require_oracle and (self.oracles == () or (self.panel and not self.oracles)):
            raise ValueError("require_oracle needs a name in oracles")
        for names in (self.panel or (), self.weights, *self.field_weights.values()):
            if len({fold(name) for name in names}) != len(names):
                raise ValueError("a witness is listed twice")
        if self.resolvers and is_too_short(self.resolvers, self.rulings_needed or 1):
            raise ValueError("rulings_needed asks for more people than resolvers lists")
        if self.form.closed:
            self._check_form()
        if len(self._folded_actions) < len(self.actions or ()):
            raise ValueError("actions: one is listed twice; case is ignored")
        for name, rule in (self.actions or {}).items():
            try:
                self._check_action(name, rule)
            except ValueError as error:
                raise ValueError(f"actions.{name}.{error}") from None
        return self

    def _check_form(self) -> None:
        form = self.form
        if self.compare != "fields":
            raise ValueError("a form is compared by field, so leave compare out")
        if not form.required:
            raise ValueError("fields: a form needs a field that is neither optional nor a note")
        for name in form.specs:
            if name in form.parents or "" in name.split("."):
                raise ValueError(f"fields.{name}: a dot parts two names, the first no field's")
        for name in self.field_weights.keys() - form.questions:
            raise ValueError(f"field_weights.{name}: the form votes on no such field")
        for name, voters in form.voters.items():
            if not voters <= set(map(fold, self.panel or ())):
                raise ValueError(f"fields.{name}: `from` takes members of the policy's panel")
        for witness in self.panel or () if form.voters else ():
            if not any(form.may_state(witness, name) for name in form.questions):
                raise ValueError(f"panel: `from` leaves {quoted(witness)} no field to state")

    def _check_action(self, name: str, rule: ActionRule) -> None:
        try:
            for condition in rule.conditions:
                condition.check(self.form)
        except ValueError as error:
            raise ValueError(f"when: {error}") from None
        for argument, field in rule.arguments.items():
            if self.form.closed and field not in self.form.questions:
                raise ValueError(
                    f"arguments.{argument}: the form votes on no field {quoted(field)}; "
                    'write argument = "field"'
                )
        if rule.once_per and not (rule.once_per.values or self.openers):
            raise ValueError(
                "once_per: any opener could make up another label; list the policy's openers, "
                "or give once_per its values = […]"
            )
        if rule.undoes:
            undone = self.action(rule.undoes)
            if undone is None or undone.undoes:
                raise ValueError(f"undoes: name another listed action, not one like {quoted(name)}")
        actors = set() if teams_in(rule.actors) else set(map(fold, names_in(rule.actors)))
        for grant in rule.all_grants:
            listed = grant.approvers or self.resolvers
            if not (grant.approvals and listed):
                continue
            if is_too_short(listed, grant.approvals):
                raise ValueError("approvals: resolvers lists fewer people; add approvers = […]")
            all_approve = actors and actors <= set(map(fold, names_in(listed)))
            if all_approve and is_too_short(listed, grant.approvals + 1):
                raise ValueError(
                    "actors: each is needed as an approver, and no one approves their own run; "
                    "list another actor or approver"
                )

    @classmethod
    def from_toml(cls, document: str | bytes) -> Self:
        if len(document) > _DOCUMENT_BYTES:
            raise InvalidInput("too-large", "A policy file may have at most 1 MiB.")
        text = decode_text(document, "bad-policy", "The policy")
        try:
            settings = read_toml(text)
        except ValueError as error:
            raise InvalidInput("bad-policy", f"The policy is not TOML: {error}.") from None
        if "name" not in settings:
            raise InvalidInput("bad-policy", "The policy has no name.", hint='Add: name = "…"')
        return cls(**settings)

    def to_toml(self) -> str:
        import tomli_w

        settings = {"name": self.name, "rule": self.rule, **self.model_dump(exclude_defaults=True)}
        for rule in settings.get("actions", {}).values():
            for table in (rule, *rule.get("grants", ())):
                if "when" in table:
                    table["when"] = [str(Condition(**each)) for each in table["when"]]
        return tomli_w.dumps(settings)

    def claim_schema(self) -> dict[str, Any]:
        """The form, as a JSON Schema for a claim."""
        return self.form.schema()

    @cached_property
    def form(self) -> Form:
        """Internal. Its typed fields."""
        return Form(self.fields)

    @cached_property
    def rulebook(self) -> int:
        """The first rulebook that has all its settings."""
        lists = (self.openers, self.verifiers, self.resolvers)
        rules = self._folded_actions.values()
        if self.form.voters or any(map(teams_in, lists)) or any(r.rulebook > 2 for r in rules):
            return 3
        new = (self.min_orgs, self.rulings_needed, self.parties_may_rule, self.actions)
        return 2 if self.form.closed or any(each is not None for each in new) else 1

    @cached_property
    def digest(self) -> str:
        return digest_of("policy", self.model_dump(exclude_defaults=True))

    @cached_property
    def verdict_digest(self) -> str:
        """Internal. A digest of everything outside `actions`."""
        return digest_of("policy", self.model_dump(exclude_defaults=True, exclude={"actions"}))

    @property
    def built_in(self) -> bool:
        """Internal. No one can add or replace a policy under one of those names."""
        return self.name in BUILT_IN

    @property
    def minimums(self) -> tuple[int, int]:
        """Internal. How many witnesses must speak, and how many organisations back the winner."""
        return self.min_witnesses, self.min_orgs or 0

    @property
    def counts_affiliations(self) -> bool:
        """Internal. Whether the witnesses' groups or organisations bear on the vote."""
        return self.groups_count_once or self.min_orgs is not None

    @cached_property
    def _folded_weights(self) -> dict[str | None, dict[str, int]]:
        tables = [(None, self.weights), *self.field_weights.items()]
        return {key: {fold(name): w for name, w in table.items()} for key, table in tables}

    @cached_property
    def _folded_actions(self) -> dict[str, ActionRule]:
        return {fold(name): rule for name, rule in (self.actions or {}).items()}

    def action(self, name: str) -> ActionRule | None:
        """Internal. What `actions` says of one, in any case."""
        return self._folded_actions.get(fold(name))

    def names_approver(self, name: str, teams: Iterable[str]) -> bool:
        """Internal. Whether any grant lists that approver, or one of their teams."""
        grants = (grant for rule in self._folded_actions.values() for grant in rule.all_grants)
        return any(includes(grant.approvers or (), name, teams) for grant in grants)

    def fixed_oracles(self) -> Sequence[str]:
        """Internal. With a panel, every event names all the policy's oracles."""
        return (self.panel and self.oracles) or ()

    def admits_single(self, grant: Grant) -> bool:
        """Internal. People's approval stands in for witnesses only where it asks for none."""
        lists_witnesses = self.panel or self.witnesses is not None
        wants_witnesses = self.fields or lists_witnesses or self.min_witnesses > 2
        return self.allow_single or bool(grant.approvals and not wants_witnesses)

    def lets_opener_act(
        self, grant: Grant, *, listed: bool = True, chose_orgs: bool = False
    ) -> bool:
        """Internal. Whether an actor may act on an event that it opened.

        It may have picked the witnesses, and if it `chose_orgs` it may have shut out an approver.
        `listed` is false for one that opened under an earlier version, and is not in `openers` now.
        """
        if self.actions is None or (self.openers is not None and listed):
            return True
        return bool(self.panel or grant.approvals) and not chose_orgs

    def unconditional_actions(self) -> list[str]:
        """Internal. The listed actions that would run on a verdict of "no" too."""
        return [
            name
            for name, rule in (self.actions or {}).items()
            if rule.scope == "shared" and any(map(rule.runs_on_any_agreement, rule.all_grants))
        ]

    def weight(self, witness: str, field: str | None = None) -> int:
        name, tables = fold(witness), self._folded_weights
        general = tables[None].get(name, self.default_weight)
        return tables[field].get(name, general) if field in tables else general

    def permits(self, role: PolicyRole, name: str, teams: Iterable[str] = ()) -> bool:
        allowed = {
            "opener": self.openers,
            "witness": self.witnesses,
            # An oracle overrules any panel, so fixing the panel shuts out unlisted oracles too.
            "oracle": (self.oracles or ()) if self.panel else self.oracles,
            "verifier": self.verifiers,
            "resolver": self.resolvers,
        }[role]
        return allowed is None or includes(allowed, name, teams)


def _dotted(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `replica.lag` as a table within a table."""
    for name, spec in fields.items():
        is_group = isinstance(spec, Mapping) and not (
            spec.keys() <= _FIELD_SETTINGS or isinstance(spec.get("type"), str)
        )
        if is_group and len(prefix) < limits.NAME_BYTES:
            yield from _dotted(spec, f"{prefix}{name}.")
        else:
            table = isinstance(spec, str) and (prefix or spec in ("choice", "set", "note"))
            yield f"{prefix}{name}" if prefix else name, {"type": spec} if table else spec


def _parsed(name: str, rule: Any) -> Any:
    """An action's table, with its conditions and its grants' as data."""
    if not isinstance(rule, Mapping):
        return rule
    if isinstance(grants := rule.get("grants"), list | tuple):
        parsed = [_with_conditions(f"{name}.grants.{at}", each) for at, each in enumerate(grants)]
        rule = {**rule, "grants": parsed}
    return _with_conditions(name, rule)


def _with_conditions(name: str, rule: Any) -> Any:
    when = rule.get("when") if isinstance(rule, Mapping) else None
    if not isinstance(when, str | list | tuple):
        return rule
    try:
        texts = [when] if isinstance(when, str) else when
        return {**rule, "when": [Condition.parse(c) if isinstance(c, str) else c for c in texts]}
    except ValueError as error:
        message = printable(f"Invalid policy: actions.{name}.when: {error}.")
        raise InvalidInput("bad-policy", message) from None


BUILT_IN: Mapping[str, ConsensusPolicy] = {
    policy.name: policy
    for policy in (
        ConsensusPolicy(name="majority"),
        ConsensusPolicy(name="unanimous", rule="unanimous"),
        ConsensusPolicy(name="oracle", require_oracle=True),
        ConsensusPolicy(
            name="evidence", rule="unanimous", require_evidence=True, on_dispute="verifier"
        ),
        ConsensusPolicy(name="human", rule="unanimous"),
    )
}
