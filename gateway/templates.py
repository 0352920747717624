"""Text with places for a call's arguments: `{order}`, `{customer.email:digest}` or `{*}`."""

import re
from collections.abc import Callable

from cowitness.common.errors import InvalidInput
from cowitness.common.text import printable, quoted
from cowitness.gateway.calls import ToolCall, exact, spelled

ALL = "*"

_PLACE = re.compile(r"\{([^{}:/]+)(:digest)?\}")


class Template:
    """Raises ValueError for a stray brace."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.arguments = {name for name, _ in _PLACE.findall(text)}
        if {"{", "}"} & set(_PLACE.sub("", text)):
            raise ValueError("braces hold an argument's name, like {order} or {order:digest}")

    def fill(self, call: ToolCall, secret: str) -> str:
        return self._fill(call, secret, printable)

    def _fill(self, call: ToolCall, secret: str, escape: Callable[[str], str]) -> str:
        def value(place: re.Match[str]) -> str:
            found = exact(call.arguments if place[1] == ALL else call.argument(place[1]))
            if found is None or found == "":
                raise InvalidInput("bad-call", f"The call needs the argument {quoted(place[1])}.")
            text = found if isinstance(found, str) else spelled(found)
            return digest(text, secret) if place[2] else escape(text)

        return _PLACE.sub(value, self.text)


class EventTemplate(Template):
    """Slashes part an id, and no value can add one, so an id has one reading."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.parts = [_PLACE.split(part)[::3] for part in text.split("/")]
        if any(len(fixed) > 2 for fixed in self.parts):
            raise ValueError(
                "put a slash between two arguments, or their values could run together"
            )

    def fill(self, call: ToolCall, secret: str) -> str:
        from urllib.parse import quote

        return self._fill(call, secret, lambda text: quote(text, safe="@:+"))

    def overlaps(self, other: "EventTemplate") -> bool:
        """Whether some arguments could make both give one id."""
        mine, theirs = self.parts, other.parts
        return len(mine) == len(theirs) and all(map(_may_be_equal, mine, theirs))


def digest(text: str, secret: str) -> str:
    import hmac

    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()[:32]


def _may_be_equal(one: list[str], other: list[str]) -> bool:
    """Each is a fixed text, or the texts before and after a value."""
    if len(one) > len(other):
        one, other = other, one
    if len(other) == 1:
        return one == other
    starts, ends = one[0].startswith(other[0]), one[-1].endswith(other[-1])
    if len(one) == 1:
        return starts and ends
    return (starts or other[0].startswith(one[0])) and (ends or other[-1].endswith(one[-1]))
