"""A hook that has a rules file and a key of its own, and opens the ledger itself."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cowitness.gateway import calls
from cowitness.gateway.calls import ToolCall, ToolOutcome
from cowitness.gateway.guard import guard
from cowitness.gateway.hook import folder
from cowitness.gateway.rules import Gated, Rules

if TYPE_CHECKING:
    from cowitness.gateway.gatekeeper import Gatekeeper
    from cowitness.ledger import Ledger


class LocalGate:
    """It takes what the hook's command line gives."""

    def __init__(
        self,
        by: str,
        rules: str,
        ledger: str | None = None,
        keys: str | None = None,
        signers: Sequence[str] = (),
    ) -> None:
        self._by, self._rules_file, self._signers = by, rules, signers
        self._location, self._keys = ledger, keys

    def guard(self, call: ToolCall) -> None:
        ledger = self._location or os.environ.get("COWITNESS_LEDGER") or ".cowitness"
        ledger = os.path.expanduser(ledger)
        beside = ".cowitness" if "://" in ledger else os.path.abspath(ledger)
        keys = self._keys or os.environ.get("COWITNESS_KEYS") or f"{beside}-keys"
        secrets = [os.path.expanduser(keys), folder.path_of()]
        guard(call, [self._rules_file, ledger], secrets, by=self._by)

    def gate_for(self, call: ToolCall) -> Gated | None:
        return self._rules.gate_for(call)

    def admit(self, rule: Gated, call: ToolCall, ref: str) -> list[str] | None:
        """The ids of the event and of the authorisation, or None if the call may simply run."""
        import asyncio

        from cowitness.gateway.checks import check_approvers_are_elsewhere
        from cowitness.gateway.facts.gathering import gather, require_unchanged

        with self._opened() as (ledger, gatekeeper):
            check_approvers_are_elsewhere(ledger, [(call.tool, rule)])
            call, seconds = gather(rule, call), min(self._rules.wait, calls.WAIT_SECONDS)
            confirm = partial(require_unchanged, rule, call)
            permit = asyncio.run(gatekeeper.admit(call, seconds=seconds, confirm=confirm, ref=ref))
        return [permit.event, permit.authorisation] if permit else None

    def finish(self, permit: list[str], ref: str, outcome: ToolOutcome) -> None:
        event, authorisation = permit
        with self._opened() as (_, gatekeeper):
            gatekeeper.finish(gatekeeper.running(event, authorisation, ref), outcome)

    @cached_property
    def _rules(self) -> Rules:
        return Rules.read(self._rules_file)

    @contextmanager
    def _opened(self) -> Iterator[tuple["Ledger", "Gatekeeper"]]:
        from cowitness.gateway.gatekeeper import Gatekeeper
        from cowitness.ledger import Ledger
        from cowitness.signing.signers.lookup import also_named

        with (
            also_named(self._signers),
            Ledger(self._location, keys=self._keys, by=self._by) as ledger,
        ):
            yield ledger, Gatekeeper(ledger, self._rules)
