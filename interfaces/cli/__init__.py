"""The `cowitness` command."""

import gc
import os
import sys
from collections.abc import Sequence

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    """A hook runs before each of an agent's tool calls, so it skips loading the other commands."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["hook"]:
        if arguments is None:
            gc.disable()
        from cowitness.gateway.hook.answering import Hook

        if hook := Hook.from_words(words):
            if arguments is None:
                os._exit(hook.answer())  # it has flushed its answer, and tidying up takes long
            return hook.answer()
        gc.enable()
    from cowitness.interfaces.cli import app

    return app.main(arguments)
