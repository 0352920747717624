"""What the agent is told of a call that did not run.

An error's own hint is for whoever runs the ledger, and may name a command or a setting. An agent
with a shell would try it, so the agent gets only the cause, and advice from here.
"""

from cowitness.common.errors import ActionRefused, CowitnessError
from cowitness.common.text import printable

_TEMPORARY = (
    "pending",
    "needs-approval",
    "ruling-unfinished",
    "oracle-failed",
    "reopening-revoked",
    "still-running",
    "timed-out",
    "busy",
    "rate-limited",
    "database-unavailable",
    "server-unavailable",
)
_MALFORMED = ("bad-call", "bad-json", "duplicate-key", "too-large", "too-deep")
"""The agent can correct these itself."""

_CALL_AGAIN = "Call again later, with the same arguments."
_TELL_A_PERSON = "Do not try another way. Only a person can change this."
_ADVICE = dict.fromkeys((*_MALFORMED, "cancelled"), "") | {
    "already-done": "Do not repeat it.",
    "already-ran": "Do not repeat it.",
    "condition-failed": "The policy does not permit this call. Do not split or disguise it.",
    "wrong-argument": "It runs only with arguments that the policy permits.",
    "bad-rules": "Do not change the gate. Tell whoever set it up, who must correct its rules.",
}


class CallAgain(ActionRefused):
    """The same call may yet run, although its code does not always mean so."""


def not_run(error: CowitnessError) -> str:
    if _is_temporary(error):
        return printable(f"Not run yet ({error.code}): {error.message} {_CALL_AGAIN}")
    advice = _ADVICE.get(error.code, _TELL_A_PERSON)
    return printable(f"Not run ({error.code}): {error.message} {advice}".rstrip())


def not_recorded(error: CowitnessError) -> str:
    ran = "The tool ran, so do not call it again."
    return printable(f"{ran} Not recorded ({error.code}): {error.message} Tell a person.")


def is_for_the_operator(error: CowitnessError) -> bool:
    """Whether it is a fault of the gate's setup, rather than an answer to the call."""
    return not (isinstance(error, ActionRefused) or error.code in _MALFORMED)


def _is_temporary(error: CowitnessError) -> bool:
    return isinstance(error, CallAgain) or error.code in _TEMPORARY
