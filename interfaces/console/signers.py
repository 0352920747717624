"""Why a person may not sign something, or None if they may.

The ledger decides. The same checks are made here to spare them a form that it would refuse.
"""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from cowitness.consensus.events import admission, answering
from cowitness.ledger import Refused
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import ApprovalRequest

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


@_as_reason
def why_not_resolve(loaded: LoadedEvent, name: str, *, ruling: bool = False) -> None:
    """For a release or a review, or else for a `ruling`."""
    state, registry = loaded.state, loaded.registry
    person = admission.check_signer(state, name, registry)
    admission.require_resolver(state, person, registry)
    if ruling:
        admission.check_impartial(state, person.name, registry, loaded.size)


@_as_reason
def why_not_answer(
    loaded: LoadedEvent, contents: Contents, request: ApprovalRequest, name: str
) -> None:
    state, registry = loaded.state, loaded.registry
    person = admission.check_signer(state, name, registry)
    answering.check_answer(
        loaded.permission(request.action, contents), person, "approved", request.request
    )
