"""The flags that most commands share, as one parameter: which ledger, who asks, and how to print.

A command declares `call` with one of the aliases below, which says what it takes besides --ledger,
--keys and --signer. `flags.py` turns that parameter into those flags.
"""

import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Self, TypeVar

from typer import Abort, Exit, confirm

from cowitness.interfaces.cli import options
from cowitness.interfaces.cli.output import Result, report, say
from cowitness.ledger import Ledger, Refused
from cowitness.signing.signers.lookup import also_named

V = TypeVar("V", bound=Result)


@dataclass(frozen=True)
class Call:
    location: str | None
    keys: Path | None
    by: str | None = None
    as_json: bool = False
    signers: list[str] | None = None
    _closing: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> Self:
        self._closing.enter_context(also_named(self.signers or ()))
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._closing:
            if "reading" in vars(self) and isinstance(error, Exit | None):
                say(*self.ledger.warnings(), err=True)

    @cached_property
    def ledger(self) -> Ledger:
        """Opened at its first use, and closed when the command ends."""
        return self._closing.enter_context(Ledger(self.location, keys=self.keys, by=self.by))

    @cached_property
    def reading(self) -> Ledger:
        """The same, for reads. They go on while writes are refused, and then end with a warning."""
        return self.ledger

    def report(self, result: Result, *lines: str) -> None:
        """Prints the result with --json, and otherwise the lines."""
        report(result, self.as_json, *lines)

    def report_each(
        self, results: Iterable[V], describe: Callable[[V], str | list[str]], none: str = "None."
    ) -> int:
        """Prints as it goes, so a long list needs no memory. Returns how many there were."""
        count = 0
        for result in results:
            count += 1
            text = [] if self.as_json else describe(result)
            self.report(result, *([text] if isinstance(text, str) else text))
        if not count:
            self.remark(none)
        return count

    def remark(self, *lines: str) -> None:
        """For a person, on standard error. With --json it is left out."""
        if not self.as_json:
            say(*lines, err=True)

    def advise(self, *lines: str) -> None:
        """Remarks on commands that are for people to run, and so not to an agent."""
        if not self.as_json and self.is_for_a_person:
            self.remark(*lines)

    @cached_property
    def is_for_a_person(self) -> bool:
        """Whether the reader is enrolled as a person, or is an admin."""
        if self.by is None:
            return True
        reader = self.ledger.principal()
        return reader.human or ("admin" in reader.roles and not reader.revoked)

    @property
    def can_ask(self) -> bool:
        """Whether someone is at a terminal to answer. With --json the caller is a program."""
        return not self.as_json and sys.stdin is not None and sys.stdin.isatty()

    def confirm(self, question: str, unchanged: str) -> None:
        """Raises `interrupted`, saying what is `unchanged`, unless the answer is yes."""
        try:
            if confirm(question, err=True):
                return
        except Abort:
            say("", err=True)  # Ctrl-C and Ctrl-D leave the question's line open
        raise Refused("interrupted", unchanged)


_flag = partial(Parameter, kind=Parameter.KEYWORD_ONLY)
_AS = _flag("by", annotation=options.AsOption, default=None)
_SIGNER = _flag("by", annotation=options.SignerOption)
_MAYBE_SIGNER = _SIGNER.replace(default=None)
_JSON = _flag("as_json", annotation=options.JsonOption, default=False)
_LEDGER = _flag("location", annotation=options.LedgerOption, default=None)
_KEYS = _flag("keys", annotation=options.KeysOption, default=None)
_SIGNERS = _flag("signers", annotation=options.SignersOption, default=None)

AsAndJson = Annotated[Call, _AS, _JSON, _LEDGER, _KEYS, _SIGNERS]
SignerAndJson = Annotated[Call, _SIGNER, _JSON, _LEDGER, _KEYS, _SIGNERS]
AsOnly = Annotated[Call, _AS, _LEDGER, _KEYS, _SIGNERS]
SignerOnly = Annotated[Call, _SIGNER, _LEDGER, _KEYS, _SIGNERS]
MaybeSigner = Annotated[Call, _MAYBE_SIGNER, _LEDGER, _KEYS, _SIGNERS]
MaybeSignerAndJson = Annotated[Call, _MAYBE_SIGNER, _JSON, _LEDGER, _KEYS, _SIGNERS]
JsonOnly = Annotated[Call, _JSON, _LEDGER, _KEYS, _SIGNERS]
