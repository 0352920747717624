"""Answers one hook of a host. Hosts run the tool on any exit code but 2, so every failure is 2."""

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from cowitness.common.errors import CowitnessError, InvalidInput, Refused
from cowitness.common.text import printable, quoted
from cowitness.gateway import calls
from cowitness.gateway.advice import not_recorded, not_run
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.hosts import HOSTS, Host
from cowitness.gateway.rules import Gated, Rules
from cowitness.gateway.templates import digest

BLOCK = 2

_FLAGS = {"--as": "by", "--rules": "rules", "--ledger": "location", "--keys": "keys"}


class Options(NamedTuple):
    host: Host
    by: str
    rules: str
    location: str | None = None
    keys: str | None = None

    @classmethod
    def in_words(cls, words: list[str]) -> "Options | None":
        """Reads `hook HOST --flag VALUE…`, as --print-config writes it, and no other spelling."""
        if words[:1] != ["hook"] or len(words) % 2 or words[1] not in HOSTS:
            return None
        given = dict(zip(words[2::2], words[3::2], strict=True))
        if not {"--as", "--rules"} <= given.keys() <= _FLAGS.keys():
            return None
        return cls(HOSTS[words[1]], **{_FLAGS[flag]: value for flag, value in given.items()})


class Hook:
    def __init__(self, options: Options) -> None:
        self._options, self._host = options, options.host
        self._has_run = False

    def answer(self) -> int:
        """Reads the host's message from standard input, and returns the exit code."""
        timer = threading.Timer(calls.ANSWER_SECONDS, lambda: self._give_up(calls.timed_out()))
        stopped = CowitnessError("interrupted", "The hook was stopped.")
        before = signal.signal(signal.SIGTERM, lambda *_: self._give_up(stopped))
        try:
            timer.start()
            self._answer()
        except CowitnessError as error:
            return self._block(error)
        except OSError as error:
            return self._block(CowitnessError("io-error", f"{error}."))
        except BaseException as error:  # noqa: BLE001 (a crash would let the tool run)
            return self._block(CowitnessError("internal", f"The hook failed: {error!r}."))
        finally:
            timer.cancel()
            signal.signal(signal.SIGTERM, before)
        return 0

    def _answer(self) -> None:
        message = calls.read_object(sys.stdin.buffer.read(calls.MESSAGE_BYTES + 1))
        name, known = message.get("hook_event_name"), [self._host.before, *self._host.afters]
        if name not in known:
            raise InvalidInput("bad-call", f"{quoted(name)} is none of {', '.join(known)}.")
        self._has_run = name != self._host.before
        rules, given = Rules.read(self._options.rules), message.get("tool_input")
        arguments = given if isinstance(given, dict | None) else {"input": given}
        call = ToolCall.of(message.get("tool_name"), arguments, message.get("cwd"))
        try:
            rule = rules.gate_for(call)
        except CowitnessError:
            if self._has_run and self._host.outcome(message).result == "failed":
                return  # the host tells of the call that was blocked
            raise
        if rule:
            self._use_ledger(rules, rule, call, message)
        if not self._has_run:
            print(self._host.allow, end="", flush=True)

    def _use_ledger(
        self, rules: Rules, rule: Gated, call: ToolCall, message: dict[str, Any]
    ) -> None:
        from cowitness.gateway.gatekeeper import Gatekeeper
        from cowitness.ledger import Ledger

        options, ref = self._options, self._ref(call, message, rules.secret)
        with Ledger(options.location, keys=options.keys, by=options.by) as ledger:
            gatekeeper = Gatekeeper(ledger, rules)
            if not self._has_run:
                gatekeeper.authorise(rule, call, threading.Event(), ref)
                return
            outcome = self._host.outcome(message)
            if action := gatekeeper.running(ref):
                gatekeeper.finish(action, outcome)
            elif outcome.result != "failed":
                raise Refused("not-authorised", "No authorisation for this call is open.")

    def _ref(self, call: ToolCall, message: dict[str, Any], secret: str) -> str:
        """What pairs the hook before a call with the one after it."""
        if not self._host.has_ids:
            return digest(calls.spelled([call.tool, call.arguments]), secret)
        if not isinstance(given := message.get("tool_use_id"), str) or not given:
            raise InvalidInput("bad-call", "The host gave the call no tool_use_id.")
        fits = len(given) <= 100 and given.isascii() and printable(given).strip() == given
        return given if fits else digest(given, secret)

    def _block(self, error: CowitnessError) -> int:
        """Never JSON, which a host may read as an answer, and never nothing."""
        text = not_recorded(error) if self._has_run else not_run(error)
        with suppress(OSError):
            os.write(2, f"{text}\n".encode())
        return BLOCK

    def _give_up(self, error: CowitnessError) -> NoReturn:
        os._exit(self._block(error))
