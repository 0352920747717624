"""What a provider's error means for the caller, in the provider's own words and without a key."""

import os
import re
from collections.abc import Mapping

from pydantic_ai import ModelAPIError, ModelHTTPError, models
from pydantic_ai.exceptions import (
    ModelAuthenticationError,
    ModelNotFoundError,
    ModelQuotaExceededError,
)

from cowitness.common.text import quoted
from cowitness.ledger.judging.interface import NoAnswer, WrongModel, clipped

_CALLERS_MISTAKES = {
    ModelAuthenticationError: "Check the provider's key.",
    ModelQuotaExceededError: "Check the account's quota and credit.",
    ModelNotFoundError: "Check the model's name and the provider's URL.",
}
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD")
_SHORTEST_SECRET = 6
_LIKE_A_KEY = re.compile(
    r"""
    \b(?:sk-|Bearer\ )[\w.*+/=-]+       # by its prefix
    | (?<![\w-])[\w-]*\*{3}[\w*-]*      # partly masked by the provider
    | (?<![\w-])(?=[\w-]*\d)[\w-]{32,}  # long, and with a digit
    | (?<=://)[^\s/@]+(?=@)             # in a URL
    """,
    re.VERBOSE | re.ASCII,
)


def failure_of(model: models.Model, error: ModelAPIError) -> NoAnswer | WrongModel:
    """A `WrongModel` if every other question would meet the same error."""
    said, hint = without_keys(model, _message(error)), ""
    if isinstance(error, ModelHTTPError):
        cause = f"Its provider answered with the status {error.status_code}"
        if error.status_code in (400, 404) and type(model).__name__ == "OpenAIResponsesModel":
            hint = "For a server that is compatible with OpenAI's, name the model openai-chat:NAME."
    else:
        cause = "Its provider could not be reached"
    cause += f": {said}" if said else "."
    for mistake, advice in _CALLERS_MISTAKES.items():
        if isinstance(error, mistake):
            message = f"The model {quoted(model.model_name)} cannot be used. {cause}"
            return WrongModel("bad-model", message, f"{advice} {hint}".rstrip())
    return NoAnswer(f"{cause} {hint}".rstrip())


def without_keys(model: models.Model, text: str) -> str:
    """Fit to be a cause, which others read. Keys go before the text is cut, or half might stay."""
    known = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
    known.append(getattr(getattr(model, "client", None), "api_key", ""))
    keys = [key for key in known if isinstance(key, str) and len(key) >= _SHORTEST_SECRET]
    for key in sorted(keys, key=len, reverse=True):
        text = text.replace(key, "[withheld]")
    return clipped(_LIKE_A_KEY.sub("[withheld]", text))


def _message(error: ModelAPIError) -> str:
    """Most providers send {"error": {"message": …}}, and some clients unwrap it."""
    if not isinstance(error, ModelHTTPError):
        return error.message
    said = error.body
    for name in ("error", "message"):
        if isinstance(said, Mapping):
            said = said.get(name, said)
    return str(said or "")
