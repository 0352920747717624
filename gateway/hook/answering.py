"""Answers one message of a host.

Hosts run the tool on any exit code but 2, so every refusal and every failure exits with 2.
"""

import json
import os
import sys
from _thread import allocate_lock, start_new_thread  # `threading` is slow to import

from cowitness.common.errors import CowitnessError, InvalidInput, Refused
from cowitness.common.quick_typing import TYPE_CHECKING, Any, NoReturn
from cowitness.common.text import printable, quoted
from cowitness.gateway import calls
from cowitness.gateway.calls import ToolCall, ToolOutcome, not_run
from cowitness.gateway.hook import folder
from cowitness.gateway.hook.hosts import HOSTS, Host, sender

if TYPE_CHECKING:
    from cowitness.gateway.hook.local import LocalGate
    from cowitness.gateway.hook.remote import RemoteGate
    from cowitness.gateway.rules import Gated

BLOCK = 2

_FLAGS = {"--as": "by", "--rules": "rules", "--ledger": "ledger", "--keys": "keys"}


class Hook:
    """The hook of one of `HOSTS`."""

    def __init__(self, host: str, gate: "LocalGate | RemoteGate") -> None:
        self._host, self._gate = host, gate
        self._has_run = False

    @classmethod
    def from_words(cls, words: list[str]) -> "Hook | None":
        """Reads `hook HOST --flag VALUE…`, as --print-config writes it, and no other spelling.

        The command's own parser reads the rest. Loading it makes an ungated call 12 times slower.
        """
        if words[:1] != ["hook"] or len(words) % 2 or words[1] not in HOSTS:
            return None
        host, pairs = words[1], list(zip(words[2::2], words[3::2], strict=True))
        if not pairs:
            from cowitness.gateway.hook.remote import RemoteGate

            return cls(host, RemoteGate(host))
        signers = [value for flag, value in pairs if flag == "--signer"]
        given = {flag: value for flag, value in pairs if flag != "--signer"}
        if not {"--as", "--rules"} <= given.keys() <= _FLAGS.keys():
            return None
        from cowitness.gateway.hook.local import LocalGate

        return cls(host, LocalGate(signers=signers, **{_FLAGS[f]: v for f, v in given.items()}))

    def answer(self) -> int:
        """Reads the host's message from standard input, and returns the exit code."""
        answering = allocate_lock()

        def watch() -> None:
            if not answering.acquire(timeout=calls.ANSWER_SECONDS):
                self._give_up(calls.timed_out())

        try:
            with answering:
                start_new_thread(watch, ())
                self._answer()
        except BaseException as error:  # noqa: BLE001 (a crash would let the tool run)
            return self._block(calls.as_refusal(error))
        return 0

    def _answer(self) -> None:
        data = sys.stdin.buffer.read(calls.MESSAGE_BYTES + 1)
        message = calls.read_object(calls.without_mark(data))
        host = sender(self._host, step := message.get("hook_event_name"))
        if step not in host.steps:
            raise InvalidInput("bad-call", f"{quoted(step)} is none of {', '.join(host.steps)}.")
        self._has_run = step != host.before
        call = _call_in(message, host)
        note = f"{self._host}.{'after' if self._has_run else 'before'}"  # for --check
        folder.write_if_possible(note, printable(f"{call.tool} in {call.directory}").encode())
        if self._has_run:
            self._after(call, _ref(call, message, host), host.outcome(message))
            return
        self._gate.guard(call)
        if rule := self._gate.gate_for(call):
            self._admit(rule, call, _ref(call, message, host))
        print(host.allow, end="", flush=True)

    def _admit(self, rule: "Gated", call: ToolCall, ref: str) -> None:
        """It may wait, so it also blocks the call if it is told to stop."""
        import signal

        if not ref:
            raise InvalidInput("bad-call", "The host gave the call no tool_use_id.")
        folder.prepare()  # or else the call could be authorised, and then blocked
        stopped = CowitnessError("interrupted", "The hook was stopped.")
        before = signal.signal(signal.SIGTERM, lambda *_: self._give_up(stopped))
        try:
            if permit := self._gate.admit(rule, call, ref):
                folder.write(self._permit_file(ref), json.dumps(permit).encode())
        finally:
            signal.signal(signal.SIGTERM, before)

    def _after(self, call: ToolCall, ref: str, outcome: ToolOutcome) -> None:
        """A failure with no permit is no news, since a host tells of a blocked call in that way."""
        if permit := folder.read(self._permit_file(ref)):
            self._gate.finish(json.loads(permit), ref, outcome)
            folder.remove(self._permit_file(ref))
        elif outcome.result != "failed" and self._gate.gate_for(call):
            raise Refused("not-authorised", "No authorisation for this call is open.")

    def _permit_file(self, ref: str) -> str:
        return f"running/{self._host}-{ref.encode().hex()}"

    def _block(self, error: CowitnessError) -> int:
        """Says why in plain text, since a host may take JSON, or silence, for an answer."""
        from contextlib import suppress

        text = not_run(error)
        if self._has_run:
            cause = printable(f"Not recorded ({error.code}): {error.message}")
            text = f"The tool ran, so do not call it again. {cause} Tell a person."
        with suppress(OSError):
            os.write(2, f"{text}\n".encode())
        return BLOCK

    def _give_up(self, error: CowitnessError) -> NoReturn:
        os._exit(self._block(error))


def _call_in(message: dict[str, Any], host: Host) -> ToolCall:
    given = message.get("tool_input")
    arguments = (given or {}) if isinstance(given, dict | None) else {"input": given}
    arguments = {name: v for name, v in arguments.items() if name not in host.own_arguments}
    call = ToolCall.of(message.get("tool_name"), arguments, message.get("cwd"))
    if not call.directory and (roots := message.get("workspace_roots")):
        caveat = "Cursor does not say in which folder a command runs"
        return call._replace(directory=roots[0], home=os.path.expanduser("~"), caveat=caveat)
    return call._replace(home=os.path.expanduser("~"), caveat=host.caveat)


def _ref(call: ToolCall, message: dict[str, Any], host: Host) -> str:
    """What pairs the hook before a call with the one after it. It goes into the ledger.

    The session's random id keeps a reader from guessing the call by its digest.
    """
    if not host.has_ids:
        given = calls.spelled([call.tool, call.arguments])
    elif not isinstance(given := message.get("tool_use_id", ""), str):
        return ""
    elif len(given) <= 100 and given.isascii() and printable(given).strip() == given:
        return given
    return calls.digest(given, str(message.get("session_id")))
