"""Decodes users' text, normalises it for comparison, and escapes it for messages and terminals."""

import json
import re
from collections.abc import Callable, Iterable

from cowitness.common.errors import InvalidInput
from cowitness.common.quick_typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datetime import datetime

# Controls, line separators, and the invisible characters that hide or reorder text.
HIDDEN = "\x00-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff"
HIDDEN += "\U000e0000-\U000e007f"  # tags, which spell out text that only a model sees
_UNPRINTABLE = f"[{HIDDEN}\ud800-\udfff]"
_FENCED = r"(?s)(```++|~~~++) ?(?:[A-Za-z]++)?(.*)\1"


def encoding_of(data: bytes, stated: str | None = None) -> str:
    """The encoding that a byte-order mark names, or else the `stated` one, or else UTF-8.

    It is never guessed from the content, since misread text would be signed and kept for good.
    """
    marked = json.detect_encoding(data)  # it gives these three names only for a byte-order mark
    return marked if marked in ("utf-8-sig", "utf-16", "utf-32") else stated or "utf-8"


def decode_text(data: bytes | str, code: str, what: str) -> str:
    """A file's text, with LF line ends. Raises `code`, with `what` as the file's name."""
    hint = "Save it as UTF-8."
    try:
        text = data.decode(encoding_of(data)) if isinstance(data, bytes) else data
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{what} is not text in {error.encoding.upper()}, at line {line}."
        raise InvalidInput(code, message, hint) from None
    if "\0" in text[:4]:  # as in UTF-16 without a byte-order mark
        raise InvalidInput(code, f"{what} is not text in UTF-8: line 1 has a zero byte.", hint)
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def unfenced(text: str) -> str:
    """The text without a Markdown code fence around it. Its lines keep their numbers."""
    found = re.fullmatch(_FENCED, text.strip())
    return text[: text.index(found[1])] + found[2] if found else text


def nfc(text: str) -> str:
    return text if text.isascii() else _as_of_unicode_14(_nfc, text)


def fold(name: str) -> str:
    """Equal for names that differ only by case or Unicode form."""
    return name.lower() if name.isascii() else _as_of_unicode_14(_fold, name)


def printable(text: str) -> str:
    """One line that cannot move a terminal's cursor or change the order of what is around it."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: found[0].encode("unicode_escape").decode(), text)


def quoted(text: object, limit: int = 80) -> str:
    """Untrusted text as an error message cites it."""
    whole = str(text)
    return f"'{printable(whole[:limit])}{'…' if len(whole) > limit else ''}'"


def listing(names: Iterable[object], most: int = 12) -> str:
    """Untrusted names as a message lists them, cut short where they are long or many."""
    shown = [printable(str(name)[:40]) for name in names]
    return ", ".join(shown[:most]) + (", …" if len(shown) > most else "")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name. It is empty if none is close."""
    from difflib import get_close_matches

    by_fold = {fold(each): each for each in known}
    close = get_close_matches(fold(name[:100]), by_fold, 1)
    return f"; did you mean {printable(by_fold[close[0]])}" if close else ""


def clipped(text: str, limit: int) -> str:
    """The text within `limit` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def when(moment: "datetime") -> str:
    """A time in UTC, as people read it."""
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def letter(place: int) -> str:
    """A to Z, then AA, AB and so on."""
    more, last = divmod(place, 26)
    return (letter(more - 1) if more else "") + chr(ord("A") + last)


def _nfc(text: str) -> str:
    import unicodedata

    return unicodedata.normalize("NFC", text)


def _fold(text: str) -> str:
    import unicodedata

    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _as_of_unicode_14(change: Callable[[str], str], text: str) -> str:
    """Leaves newer characters alone, or a log that one Python accepts could fail on the next."""
    from cowitness.common.unicode14 import UNASSIGNED

    parts = UNASSIGNED.split(text)
    parts[::2] = map(change, parts[::2])
    return "".join(parts)
