"""Which parts of a deployment one process runs, as `--only` says."""

from collections.abc import Sequence

from cowitness.common.errors import InvalidInput
from cowitness.common.text import did_you_mean, fold, quoted
from cowitness.interfaces.deployment.file import Deployment

_TABLES = ("servers", "witnesses", "oracles", "verifiers", "alerts", "actors", "notify")
_KINDS = {"server": "server", "gateway": "servers", **{table: table for table in _TABLES[1:]}}


class Selection:
    """Each word is a kind, a place such as `witnesses.orders`, or a name that only one part has.

    With no words it holds every part. Raises `bad-usage`.
    """

    def __init__(self, words: Sequence[str], deployment: Deployment) -> None:
        places = [f"{table}.{name}" for table in _TABLES for name in getattr(deployment, table)]
        self._chosen = {_meant(word, places) for word in words} or set(_KINDS.values())

    def __contains__(self, place: str) -> bool:
        return self.names(place) or place.partition(".")[0] in self._chosen

    def names(self, place: str) -> bool:
        """Whether it was chosen by itself, and not with its whole kind."""
        return place in self._chosen

    def has_any(self, *kinds: str) -> bool:
        return any(each.partition(".")[0] in kinds for each in self._chosen)


def _meant(word: str, places: list[str]) -> str:
    if word in _KINDS:
        return _KINDS[word]
    found = [each for each in places if fold(word) in (fold(each), fold(each).partition(".")[2])]
    if len(found) == 1:
        return found[0]
    if found:
        raise InvalidInput("bad-usage", f"{quoted(word)} may be {' or '.join(found)}. Say which.")
    known = [*_KINDS, *places, *(each.partition(".")[2] for each in places)]
    message = f"The file has no part {quoted(word)}{did_you_mean(word, known)}."
    hint = f"Name a part, or a kind: {', '.join(_KINDS)}."
    raise InvalidInput("bad-usage", message, hint)
