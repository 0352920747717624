"""Finds the rules under which the ledger would refuse every call, and tells the operator why.

Nothing here lets a call run: the ledger checks each of these things again. A message gives the
cause, which an agent may read too. The remedy goes in the hint, which only the operator sees.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from cowitness.common.text import fold, listing, printable, quoted
from cowitness.consensus import ConsensusPolicy, parties
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.durations import microseconds_in
from cowitness.consensus.format.permissions import ActionRule
from cowitness.consensus.format.teams import includes
from cowitness.gateway.matching.paths import has_wildcards
from cowitness.gateway.rules import Gated
from cowitness.ledger import (
    ActionRefused,
    CheckedConditions,
    InvalidInput,
    Ledger,
    PrincipalInfo,
    Refused,
)

Faults = Iterator[tuple[str, str]]
"""Each is a cause, and its remedy."""


def actions_named(tool: str, rule: Gated, policy: ConsensusPolicy) -> list[str]:
    """Every action that a rule can name. `tool` may have wildcards."""
    if rule.action or not has_wildcards(tool):
        return [rule.action or tool]
    return [each for each in policy.actions or () if fnmatchcase(fold(each), fold(tool))] or [tool]


def check_rule(
    tool: str, action: str, rule: Gated, policy: ConsensusPolicy, caller: PrincipalInfo
) -> None:
    """Raises `bad-rules`, `unlisted-action` or `bad-condition`."""
    if policy.actions is not None and not policy.action(action):
        message = f"The policy {quoted(policy.name)} has no [actions.{printable(action)}]."
        raise ActionRefused("unlisted-action", message)
    terms = policy.action(action) or ActionRule()
    when = CheckedConditions({"policy": rule.policy, "when": rule.when}).when
    deadline(rule)
    for faults in (
        _approval_faults(policy, terms) if rule.approval_only else (),
        _action_faults(rule, policy, terms, when, caller),
        _opening_faults(rule, policy, terms, caller) if rule.open else (),
    ):
        for cause, remedy in faults:
            message = f"The rule for {quoted(tool)} does not fit the policy {quoted(policy.name)}."
            raise InvalidInput("bad-rules", printable(f"{message} {cause}"), remedy)


def check_roles(rules: Iterable[tuple[Gated, ConsensusPolicy]], caller: PrincipalInfo) -> None:
    """Names all the roles that the caller lacks at once."""
    roles = {role for rule, policy in rules for role in roles_for(rule, policy, caller)}
    if lacking := sorted(roles.difference(caller.roles)):
        flags = "".join(f" --role {role}" for role in sorted(roles.union(caller.roles)))
        raise Refused(
            "missing-role",
            f"Under these rules, {quoted(caller.name)} must also be {' and '.join(lacking)}.",
            hint=f"An admin can run: cowitness enroll {shlex.quote(caller.name)} --update{flags}",
        )


def check_approvers_are_elsewhere(ledger: Ledger, rules: Iterable[tuple[str, Gated]]) -> None:
    """For a hook that signs on the agent's machine. Raises `approver-key`.

    Each rule comes with its tool. One that is in shadow, or asks for no approval, is passed over.
    """
    grants = [
        grant
        for tool, rule in rules
        if rule.mode != "shadow"
        for policy in [ledger.policy(rule.policy)]
        for action in actions_named(tool, rule, policy)
        for grant in (policy.action(action) or ActionRule()).all_grants
    ]
    if not any(grant.approvals for grant in grants):
        return
    named = [member for grant in grants for member in grant.approvers or ()]

    def has_a_say(one: PrincipalInfo) -> bool:
        may_approve = "resolver" in one.roles or includes(named, one.name, one.teams)
        return not one.revoked and ("admin" in one.roles or (one.human and may_approve))

    if not (held := ledger.keys_at_hand(e.name for e in ledger.principals() if has_a_say(e))):
        return
    steps = []
    if files := [str(file) for _, file in held if file]:
        step = f"mv {shlex.join(files)} FOLDER/"
        if (own := Path(files[0]).parent.with_name("ledger")).is_dir():  # every writer needs it
            step += f" && cp -Rp {shlex.quote(str(own))} FOLDER/"
        steps.append(
            f"Move their keys to a FOLDER of another user's, who names it with --keys: {step}"
        )
    if len(files) < len(held):
        steps.append("Start the agent's host without their signers: env -u SSH_AUTH_SOCK HOST")
    raise Refused(
        "approver-key",
        f"This hook can sign as {listing(dict(held))}, so an approval would prove nothing. Those "
        "keys must move to another user or machine, out of the hook's keyring, signers and "
        "ssh-agent. The hook's --print-config gives the steps.",
        hint=printable("; ".join(steps)),
    )


def check_names(ledger: Ledger, rule: Gated) -> None:
    """Raises `unknown-principal` for a misspelt witness or oracle."""
    for name in (*rule.witnesses, *rule.oracles):
        ledger.principal(name)


def deadline(rule: Gated) -> float | None:
    """The rule's deadline in seconds."""
    try:
        return None if rule.deadline is None else microseconds_in(rule.deadline) / 10**6
    except ValueError as error:
        raise InvalidInput("bad-rules", printable(f"Invalid rules: deadline: {error}.")) from None


def _approval_faults(policy: ConsensusPolicy, terms: ActionRule) -> Faults:
    """Under `approval_only` the caller is the one witness, and says only which tool it calls."""
    if not terms.asks_people:
        yield (
            "It rests on approvals alone, and the policy asks for none.",
            "List the action in the policy, with approvals = 1.",
        )
    refuses_one_witness = not all(map(policy.admits_single, terms.all_grants))
    if refuses_one_witness and not all(grant.approvals for grant in terms.all_grants):
        yield (
            "It rests on approvals alone, and one of the action's grants asks for none.",
            "Give every grant approvals, or give the rule witnesses in place of approval_only.",
        )
    settings = ["panel", "blind", "require_evidence"]
    if refuses_one_witness or policy.form.closed:
        settings = ["fields", *settings, "witnesses", "min_witnesses"]
    for setting in filter(policy.model_dump(exclude_defaults=True).__contains__, settings):
        yield (
            f"It rests on approvals alone, and the policy's `{setting}` calls for witnesses.",
            "Name another policy, or give the rule witnesses in place of approval_only.",
        )


def _action_faults(
    rule: Gated,
    policy: ConsensusPolicy,
    terms: ActionRule,
    when: Sequence[Condition],
    caller: PrincipalInfo,
) -> Faults:
    if rule.any_claim and policy.actions is not None:
        yield (
            "The policy lists its actions, so it alone says what they run on.",
            "Remove any_claim from the rule.",
        )
    has_condition = rule.any_claim or any(each.claim_fields for each in when)
    if not has_condition and any(map(terms.runs_on_any_agreement, terms.all_grants)):
        otherwise = " If any claim will do, say any_claim = true." if policy.actions is None else ""
        yield (
            'The tool would run whatever the witnesses agree on, even a "no".',
            f'Give the rule a condition on the claim, such as when = ["ok == true"].{otherwise}',
        )
    for condition in when:
        try:
            condition.check(policy.form)
        except ValueError as error:
            yield f"{error}.", "Correct the rule's `when`."
    if rule.idempotent and not (policy.built_in or terms.idempotent):
        yield (
            "The policy does not declare the action to be idempotent.",
            "Remove idempotent from the rule. It belongs in the policy's table for the action.",
        )
    if terms.actors and not includes(terms.actors, caller.name, caller.teams):
        yield (
            f"{quoted(caller.name)} is not among the action's actors.",
            "Run the gate as one of them, or add it to the action's `actors`.",
        )
    read = {*terms.arguments, *(e.field for e in (*terms.conditions, *when) if e.argument)}
    for name in sorted({path.partition(".")[0] for path in read}.intersection(rule.ignore)):
        yield (
            f"It ignores the argument {quoted(name)}, which must be checked.",
            "Take that out of `ignore`.",
        )


def _opening_faults(
    rule: Gated, policy: ConsensusPolicy, terms: ActionRule, caller: PrincipalInfo
) -> Faults:
    witnesses = _witnesses(rule, policy, caller)
    if not witnesses:
        yield (
            "It opens events, but no one is named to witness them.",
            'Give it witnesses = ["…"], or its policy a panel.',
        )
    oracles = list(rule.oracles or policy.fixed_oracles())
    try:
        parties.check_permitted(policy, "opener", caller.name, caller.teams)
        parties.check_panel(policy, witnesses)
        for name in witnesses:
            parties.check_permitted(policy, "witness", name)
        parties.check_listed_oracles(policy, oracles)
        parties.check_oracles(policy, oracles)
    except Refused as refusal:
        yield refusal.message, "Correct the rule's witnesses or oracles, or the policy's lists."
    if not all(map(policy.lets_opener_act, terms.all_grants)):
        yield (
            f"{quoted(caller.name)} would choose the witnesses of its own action.",
            "Give the policy a panel, name the caller in its openers, or have people approve.",
        )
    if (once := terms.once_per) and fold(once.label) not in map(fold, rule.labels):
        yield (
            f"The action runs once per {quoted(once.label)}, a label that the rule lacks.",
            "Add it to the rule's `labels`.",
        )


def _witnesses(rule: Gated, policy: ConsensusPolicy, caller: PrincipalInfo) -> list[str]:
    """The witnesses of the events that the rule opens."""
    return [caller.name] if rule.approval_only else list(rule.witnesses or policy.panel or ())


def roles_for(rule: Gated, policy: ConsensusPolicy, caller: PrincipalInfo) -> set[str]:
    """The roles that the caller needs. A witness of an event may act on it without `actor`."""
    if not rule.open:
        return {"witness" if "witness" in caller.roles else "actor"}
    is_witness = fold(caller.name) in map(fold, _witnesses(rule, policy, caller))
    return {"opener", "witness" if is_witness else "actor"}
