"""Collects garbage less often during batches and audits, and in a server."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

_RARELY = 200_000

_lock = Lock()
_users = 0
_thresholds = gc.get_threshold()


@contextmanager
def rare_collections() -> Iterator[None]:
    """Records hold no cycles, yet searching them for some takes a quarter of an audit's time.

    The setting is the whole process's, so the last to leave puts it back.
    """
    global _users, _thresholds
    with _lock:
        if _users == 0:
            _thresholds = gc.get_threshold()
            gc.set_threshold(_thresholds[0] and max(_thresholds[0], _RARELY), *_thresholds[1:])
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                gc.set_threshold(*_thresholds)
