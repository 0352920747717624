"""A hook that has a rules file and a key of its own, and opens the ledger itself."""

import os
import time
from binascii import crc32
from collections.abc import Sequence
from functools import partial

from cowitness.common.quick_typing import TYPE_CHECKING
from cowitness.gateway import calls
from cowitness.gateway.calls import ToolCall, ToolOutcome
from cowitness.gateway.guard import guard
from cowitness.gateway.hook import folder
from cowitness.gateway.rules import Gated, Rules, read_file

if TYPE_CHECKING:
    from contextlib import ExitStack

    from cowitness.gateway.gatekeeper import Gatekeeper
    from cowitness.ledger import Ledger

_COPY_SECONDS = 3600  # an upgrade may change the rule sets that a copy holds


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
        signers = (each.strip() for each in self._signers if each.lstrip().startswith("/"))
        guard(call, [self._rules_file, ledger, *signers], secrets, by=self._by)

    def gate_for(self, call: ToolCall) -> Gated | None:
        """By a copy of the file as JSON, since importing `tomllib` takes longer than judging."""
        data = read_file(self._rules_file)
        name = f"rules-{crc32(data):08x}-{len(data)}"
        if time.time() - folder.written(name) < _COPY_SECONDS and (copy := folder.read(name)):
            return Rules.of(calls.read_object(copy)).gate_for(call)
        rules = Rules.parse(data, self._rules_file)
        folder.write_if_possible(name, calls.write_json(rules.table).encode())
        return rules.gate_for(call)

    def admit(self, rule: Gated, call: ToolCall, ref: str) -> list[str] | None:
        """The ids of the event and of the authorisation, or None if the call may simply run."""
        import asyncio
        from contextlib import ExitStack

        from cowitness.gateway.checks import check_approvers_are_elsewhere
        from cowitness.gateway.facts.gathering import gather, require_unchanged

        with ExitStack() as closing:
            ledger, gatekeeper = self._opened(closing)
            check_approvers_are_elsewhere(ledger, [(call.tool, rule)])
            call, seconds = gather(rule, call), min(gatekeeper.rules.wait, calls.WAIT_SECONDS)
            confirm = partial(require_unchanged, rule, call)
            permit = asyncio.run(gatekeeper.admit(call, seconds=seconds, confirm=confirm, ref=ref))
        return [permit.event, permit.authorisation] if permit else None

    def finish(self, permit: list[str], ref: str, outcome: ToolOutcome) -> None:
        from contextlib import ExitStack

        event, authorisation = permit
        with ExitStack() as closing:
            _, gatekeeper = self._opened(closing)
            gatekeeper.finish(gatekeeper.running(event, authorisation, ref), outcome)

    def _opened(self, closing: "ExitStack") -> tuple["Ledger", "Gatekeeper"]:
        from cowitness.gateway.gatekeeper import Gatekeeper
        from cowitness.ledger import Ledger
        from cowitness.signing.signers.lookup import also_named

        closing.enter_context(also_named(self._signers))
        ledger = closing.enter_context(Ledger(self._location, keys=self._keys, by=self._by))
        return ledger, Gatekeeper(ledger, Rules.read(self._rules_file))
