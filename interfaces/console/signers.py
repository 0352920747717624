"""Why a person may not sign something, or None if they may.

The ledger decides. The same checks are made here to spare them a form that it would refuse.
"""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from cowitness.consensus.actions import oversight
from cowitness.consensus.events import admission, reopening
from cowitness.consensus.records.actions import Answer
from cowitness.ledger import Refused
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent

P = ParamSpec("P")


def _as_reason(check: Callable[P, None]) -> Callable[P, str | None]:
    @wraps(check)
    def why_not(*arguments: P.args, **more: P.kwargs) -> str | None:
        try:
            check(*arguments, **more)
        except Refused as refusal:
            return refusal.message
        return None

    return why_not


def _check_resolver(
    loaded: LoadedEvent, name: str, *, ruling: bool = False, action: str | None = None
) -> None:
    """For a review, or else for a `ruling`, or for releasing or closing an `action`."""
    state, registry = loaded.state, loaded.registry
    person = admission.check_signer(state, name, registry)
    admission.require_resolver(state, person, registry, ruling=ruling)
    if ruling:
        admission.check_impartial(state, person.name, registry, loaded.size)
    if action:
        oversight.check_not_own_action(state, person.name, action, registry, loaded.size)


why_not_resolve = _as_reason(_check_resolver)


@_as_reason
def why_not_reopen(loaded: LoadedEvent, contents: Contents, name: str) -> None:
    state, registry, size = loaded.state, loaded.registry, loaded.size
    person, values = admission.check_signer(state, name, registry), loaded.values(contents)
    if why_not_resolve(loaded, name, ruling=True):
        reopening.check_opener(state, person.name, values, loaded.time or 0, registry, size)
    reopening.next_speakers(state, state.newest_policy(registry, size))


@_as_reason
def why_not_answer(
    loaded: LoadedEvent,
    contents: Contents,
    name: str,
    action: str,
    answer: Answer,
    request: str | None = None,
) -> None:
    state, registry = loaded.state, loaded.registry
    person = admission.check_signer(state, name, registry)
    oversight.check_answer(loaded.permission(action, contents), person, answer, request)
