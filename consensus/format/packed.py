"""A mapping that is saved as plain data, and unpacks only the values that are used."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Packed(Mapping[K, V]):
    """It keeps its keys' order, and only grows. Other threads may read while one thread adds."""

    def __init__(self, pack: Callable[[V], Any], unpack: Callable[[Any], V]) -> None:
        self._pack, self._unpack = pack, unpack
        self._saved: dict[K, Any] = {}  # it has every key, but a value in `_live` comes first
        self._live: dict[K, V] = {}

    def save(self) -> dict[K, Any]:
        return self._saved | {key: self._pack(each) for key, each in self._live.copy().items()}

    def load(self, saved: dict[K, Any]) -> None:
        self._saved, self._live = saved, {}

    def __getitem__(self, key: K) -> V:
        saved = self._saved[key]  # first: a thread that replaces it has by then set `_live`
        if key in self._live:
            return self._live[key]
        return self._live.setdefault(key, self._unpack(saved))

    def get(self, key: K) -> V | None:  # type: ignore[override]
        return self._live.get(key) or (self[key] if key in self._saved else None)

    def __setitem__(self, key: K, value: V) -> None:
        self._live[key] = value
        self._saved[key] = None

    def __contains__(self, key: object) -> bool:
        return key in self._saved

    def __iter__(self) -> Iterator[K]:
        return iter(list(self._saved))

    def __len__(self) -> int:
        return len(self._saved)
