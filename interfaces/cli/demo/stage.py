"""Prints the demo's narration, runs its commands, and stops at a result that is not as told."""

import io
import shlex
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from itertools import chain

from cowitness.interfaces.cli.app import NOT_STARTED, main
from cowitness.interfaces.cli.output import say
from cowitness.ledger import Ledger, VerificationFailed

_PROSE_COLUMNS, _OUTPUT_COLUMNS = 80, 100


class Stage:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._played = 0
        self._last = ""

    def play(self, scenes: Mapping[str, Callable[["Stage"], None]]) -> None:
        for title, scene in scenes.items():
            self._played += 1
            self.heading(f"{self._played}. {title}")
            scene(self)

    def heading(self, title: str) -> None:
        say("", title, "=" * len(title))
        self._last = "heading"

    def tell(self, text: str) -> None:
        self._say("prose", _wrapped(text, _PROSE_COLUMNS))

    def show(self, command: str, printed: str) -> None:
        lines = textwrap.indent(f"$ {command}\n{printed}", "  ").splitlines()
        wrapped = (_wrapped(line, _OUTPUT_COLUMNS, " " * 6) for line in lines)
        self._say("command", chain.from_iterable(wrapped))

    def run(self, line: str, *, code: int = 0) -> str:
        """Runs a `cowitness` command line as it is shown, and returns what that printed."""
        printed = io.StringIO()
        with redirect_stdout(printed), redirect_stderr(printed), _without_keyboard():
            got = main(shlex.split(line.replace("\\\n", "")))
        self.show(f"cowitness {line}", printed.getvalue())
        self.expect(got, code)
        return printed.getvalue()

    def expect(self, found: object, told: object) -> None:
        if found != told:
            raise VerificationFailed(
                "demo-failed",
                f"The scene did not come out as told: expected {told!r}, found {found!r}.",
                hint="This is a fault in cowitness or in its installation.",
            )

    def expect_refusal(self, line: str, cause: str) -> None:
        self.expect(self.run(line, code=NOT_STARTED).partition(":")[0], f"error ({cause})")

    def expect_verdict(self, event: str, method: str, claim: object, *dissenters: str) -> None:
        status = self.ledger.status(event)
        self.expect(
            (status.method, status.claim, status.dissenters), (method, claim, [*dissenters])
        )

    def _say(self, kind: str, lines: Iterable[str]) -> None:
        """A blank line parts prose from commands."""
        if self._last not in ("heading", kind):
            say("")
        say(*lines)
        self._last = kind


@contextmanager
def _without_keyboard() -> Iterator[None]:
    """A command's question would wait unseen, since what it prints is shown only afterwards."""
    keyboard, sys.stdin = sys.stdin, io.StringIO()
    try:
        yield
    finally:
        sys.stdin = keyboard


def _wrapped(text: str, columns: int, indent: str = "") -> list[str]:
    return textwrap.wrap(
        text, columns, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    ) or [""]
