"""The templates from which a rule makes an event's id, question and labels."""

import re
from functools import cached_property

from cowitness.common.errors import InvalidInput
from cowitness.common.text import printable, quoted
from cowitness.gateway.calls import ToolCall, as_text, digest

ALL = "*"
"""It stands for all the arguments."""

_PLACE = re.compile(r"\{([^{}:/]+)(:digest)?\}")


class Template:
    """Text with places for a call's arguments: `{order}`, `{customer.email:digest}` or `{*}`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._places = _PLACE.findall(text)
        self.arguments = {name for name, _ in self._places}
        self.told = {name for name, is_digest in self._places if not (name == ALL and is_digest)}
        """What a witness learns of. A digest of all the arguments names none of them."""
        if {"{", "}"} & set(_PLACE.sub("", text)):
            raise ValueError("braces hold an argument's name, like {order} or {order:digest}")

    def escape(self, value: str) -> str:
        return printable(value)

    def fill(self, call: ToolCall, secret: str) -> str:
        def value(place: re.Match[str]) -> str:
            found = call.arguments if place[1] == ALL else call.argument(place[1])
            if found is None or found == "":
                raise InvalidInput("bad-call", f"The call needs the argument {quoted(place[1])}.")
            text = as_text(found)
            return digest(text, secret) if place[2] else self.escape(text)

        return _PLACE.sub(value, self.text)


class EventTemplate(Template):
    """A template for an event's id. Values are percent-encoded, so none can add a slash."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.prefix = text.partition("{")[0]
        self.hides_values = any(name == ALL or is_digest for name, is_digest in self._places)
        self.parts = [_PLACE.split(part)[::3] for part in text.split("/")]
        if any(len(fixed) > 2 for fixed in self.parts):
            raise ValueError(
                "put a slash between two arguments, or their values could run together"
            )

    def escape(self, value: str) -> str:
        from urllib.parse import quote

        return quote(value, safe="@:+")

    def values_in(self, event: str) -> list[str]:
        """The values that give that id. Empty if none do."""
        from urllib.parse import unquote

        found = self._pattern.fullmatch(event)
        return list(map(unquote, found.groups())) if found else []

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("([^/]*)".join(map(re.escape, _PLACE.split(self.text)[::3])))

    def overlaps(self, other: "EventTemplate") -> bool:
        """Whether some arguments could make both give one id."""
        mine, theirs = self.parts, other.parts
        return len(mine) == len(theirs) and all(map(_may_be_equal, mine, theirs))


def _may_be_equal(one: list[str], other: list[str]) -> bool:
    """Compares two parts of ids. Each is a fixed text, or the texts before and after a value."""
    if len(one) > len(other):
        one, other = other, one
    if len(other) == 1:
        return one == other
    starts, ends = one[0].startswith(other[0]), one[-1].endswith(other[-1])
    if len(one) == 1:
        return starts and ends
    return (starts or other[0].startswith(one[0])) and (ends or other[-1].endswith(one[-1]))
