"""What a ruling would mean for the policy's actions."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.format.conditions import Condition
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent

Json = dict[str, Any]


def left_open(loaded: LoadedEvent, accept: str | None) -> list[str]:
    """The fields that accepting this statement would not settle: its witness may not state them."""
    word, form = loaded.state.word(accept), loaded.state.policy.form
    if word is None or word.record.kind != "recollection":
        return []
    return form.left_to_others([word.record.by])


def outlook(loaded: LoadedEvent, contents: Contents, claim: Json) -> list[Json] | None:
    """For each action that the policy's newest version lists, if it lists any."""
    actions = loaded.state.newest_policy(loaded.registry, loaded.size).actions
    if actions is None:
        return None
    permission = loaded.permissions(contents)
    return [_of_action(permission(name), claim) for name in actions]


def _of_action(asked: Permission, claim: Json) -> Json:
    """`approvals` has the number for each grant that could apply, since arguments may decide."""
    rule, form = asked.rule, asked.state.policy.form
    denials = asked.denial_refusals(None, rule.all_grants[0], None)
    if refusal := next(chain(asked.name_refusals(), asked.version_refusals(), denials), None):
        return {"action": asked.action, "blocked": refusal.message}

    def failing(conditions: Iterable[Condition]) -> list[str]:
        values = form.flat(claim)
        return [str(each) for each in conditions if not (each.argument or each.holds(values, form))]

    approvals = set()
    for grant in rule.all_grants:
        if not failing(grant.when):
            approvals.add(grant.approvals)
            if not any(each.argument for each in grant.when):
                break
    return {
        "action": asked.action,
        "fails": failing(rule.when if approvals else (*rule.when, *rule.all_grants[-1].when)),
        "approvals": sorted(approvals),
        "undoes": rule.undoes,
    }
