"""The vocabulary of records and policies: names, digests, and a strict base model."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from cowitness.common.errors import InvalidInput
from cowitness.common.text import HIDDEN, did_you_mean, nfc, printable, quoted
from cowitness.consensus.format import limits
from cowitness.signing.canonical import SAFE_INTEGER
from cowitness.signing.keys import KEY_PATTERN

_UNION_MEMBER = re.compile(r"\[|(constrained|function)-|literal\[")
_HIDDEN = re.compile(f"[{HIDDEN}]")


def _label(limit: int) -> Callable[[str], str]:
    @lru_cache(maxsize=4096)  # the same few names are in every record
    def check(text: str) -> str:
        text = nfc(text)  # first, since it can make text longer
        if not 0 < len(text.encode()) <= limit:
            raise ValueError(f"{quoted(text)} must have 1 to {limit} bytes")
        if text != text.strip() or _HIDDEN.search(text):
            raise ValueError(f"{quoted(text)} has padding, or a control or invisible character")
        return text

    return check


Name = Annotated[str, AfterValidator(_label(limits.NAME_BYTES))]
Id = Annotated[str, AfterValidator(_label(limits.ID_BYTES))]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Key = Annotated[str, Field(pattern=f"^{KEY_PATTERN}$")]
MemoryId = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
Nonce = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Origin = Annotated[str, Field(pattern=r"^[!-*,-~]{1,200}$")]  # printable ASCII but '+'
Code = Annotated[str, Field(pattern="^[a-z][a-z-]{0,39}$")]
Count = Annotated[int, Field(ge=0, le=SAFE_INTEGER)]


class StrictModel(BaseModel):
    """Frozen, without unknown fields, and raising `InvalidInput` like everything else."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise invalid(type(self), error) from None

    # Tells pydantic that parsing need not go through the wrapper above.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def invalid(model: type[BaseModel], error: ValidationError) -> InvalidInput:
    errors = error.errors(include_url=False, include_input=False)
    # A misspelt setting also leaves the right one missing, and is the more use to know of.
    first = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
    place = ".".join(str(part) for part in first["loc"] if not _UNION_MEMBER.match(str(part)))
    cause = first["msg"].removeprefix("Value error, ")
    is_policy = model.__name__ == "ConsensusPolicy"
    if first["type"] == "extra_forbidden":
        cause = "there is no such setting" + (_way_out(model, first["loc"]) if is_policy else "")
    elif first["type"] == "tuple_type":
        cause = "it takes a list, in brackets"
    name = getattr(model, "kind", None) or model.model_config.get("title") or model.__name__
    what = "policy" if is_policy else name.lower()
    code = "bad-policy" if is_policy else "bad-record"
    detail = printable(f"{place[:120]}: {cause}" if place else cause)
    return InvalidInput(
        "too-large" if first["type"] == "too_long" else code, f"Invalid {what}: {detail}."
    )


def _way_out(model: type[BaseModel], place: tuple[int | str, ...]) -> str:
    """For a setting that its table does not have."""
    schema, name = model.model_json_schema(), str(place[-1])
    if len(place) > 1 and name in schema["properties"]:
        return " in this table; move it above the policy's first [table]"
    tables = [schema, *schema["$defs"].values()]
    known = {setting for table in tables for setting in table["properties"]} - {name}
    return did_you_mean(name, known)
