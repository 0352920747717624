"""Normalises users' text for comparison, and escapes it for messages and terminals."""

import re
import unicodedata
from collections.abc import Callable

# Controls, line separators, and the invisible characters that hide or reorder text.
HIDDEN = "\x00-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff"
HIDDEN += "\U000e0000-\U000e007f"  # tags, which spell out text that only a model sees
_UNPRINTABLE = re.compile(f"[{HIDDEN}\ud800-\udfff]")


def nfc(text: str) -> str:
    return text if text.isascii() else _as_of_unicode_14(_nfc, text)


def fold(name: str) -> str:
    """Equal for names that differ only by case or Unicode form."""
    return name.lower() if name.isascii() else _as_of_unicode_14(_fold, name)


def printable(text: str) -> str:
    """One line that cannot move a terminal's cursor or change the order of what is around it."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def quoted(text: object, limit: int = 80) -> str:
    """Untrusted text as an error message cites it."""
    whole = str(text)
    return f"'{printable(whole[:limit])}{'…' if len(whole) > limit else ''}'"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def _as_of_unicode_14(change: Callable[[str], str], text: str) -> str:
    """Leaves newer characters alone, or a log that one Python accepts could fail on the next."""
    from cowitness.common.unicode14 import UNASSIGNED

    parts = UNASSIGNED.split(text)
    parts[::2] = map(change, parts[::2])
    return "".join(parts)
