"""Hints for a model, in place of those that name a command or a flag."""

from cowitness.interfaces.mcp.answers import Answer

_REOPEN = "The witnesses must be asked again. The event's opener can call reopen."
_HINTS = {
    "needs-approval": "Only people approve. authorise files the request: call it with wait, and "
    "with the same arguments and conditions each time, until they have.",
    "missing-label": "Labels cannot change. An opener must open a new event with it in `labels`.",
    "still-running": "Wait until whoever runs it calls finish, or a person releases it.",
    "too-old": _REOPEN,
    "policy-changed": _REOPEN,
    "unknown-room": "If it exists, ask its host to admit you.",
    "unconditional": "Say with `when` what your instructions require of the claim. If they "
    "require nothing, do not take this action, and tell a person.",
    "needs-upgrade": "Do not drop a condition to get past this. Tell a person: an admin must "
    "upgrade the ledger.",
}


def for_a_model(refusal: Answer) -> Answer:
    own = "Tell a person." if "cowitness " in refusal["hint"] else refusal["hint"]
    return refusal | {"hint": _HINTS.get(refusal["code"], own)}
