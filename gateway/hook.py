"""The hook that a coding agent's host runs before and after each tool call.

Hosts run the tool on any exit code but 2, so every refusal and every failure exits with 2.
"""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

from cowitness.common.errors import CowitnessError, InvalidInput, Refused
from cowitness.common.text import printable, quoted
from cowitness.gateway import calls
from cowitness.gateway.calls import ToolCall, ToolOutcome, not_run
from cowitness.gateway.guard import guard
from cowitness.gateway.rules import Gated, Rules, digest

BLOCK = 2

_FLAGS = {"--as": "by", "--rules": "rules", "--ledger": "ledger", "--keys": "keys"}
_TIMEOUT_SECONDS = 60

# A host runs the tool if its hook cannot start or is killed, and Codex does unless it is told why.
_OR_BLOCK = " || { echo 'Blocked by cowitness.' >&2; exit 2; }"


class Host(NamedTuple):
    """How a host names its hooks, reports a call's end, and is configured.

    `file` is where its settings go, and `allow` is what the hook prints to let a call run.
    """

    file: str
    before: str
    after: str
    after_failure: str | None = None
    has_ids: bool = True
    allow: str = ""
    fail_closed: tuple[str, object] | None = None
    timeout: int = _TIMEOUT_SECONDS
    flat: bool = False
    silent_tool: str | None = None
    """The tool whose response does not mark a command that failed."""
    caveat: str = ""

    def settings(self, command: str) -> dict[str, Any]:
        """Every tool goes to the hook, so that the rules file alone says which are gated."""
        hook = {"type": "command", "command": command, "timeout": self.timeout}
        first = hook | {"command": command + _OR_BLOCK} | dict(filter(None, [self.fail_closed]))
        hooks = {self.before: first} | dict.fromkeys(self.afters, hook)
        if self.flat:
            return {"version": 1, "hooks": {name: [each] for name, each in hooks.items()}}
        return {"hooks": {name: [{"hooks": [each]}] for name, each in hooks.items()}}

    @property
    def afters(self) -> list[str]:
        return [self.after, self.after_failure] if self.after_failure else [self.after]

    def outcome(self, message: dict[str, Any]) -> ToolOutcome:
        if message["hook_event_name"] == self.after_failure:
            return ToolOutcome("failed", message.get("error", message.get("error_message")))
        output = message.get("tool_response", message.get("tool_output"))
        # Without a hook for failures, only the response can tell of one, and mere text does not.
        marks = ("isError",) if self.after_failure else ("isError", "error", "exit_code")
        if isinstance(output, dict) and any(map(output.get, marks)):
            return ToolOutcome("failed", output)
        would_tell = isinstance(output, dict) and message.get("tool_name") != self.silent_tool
        return ToolOutcome("done" if self.after_failure or would_tell else "unknown", output)


HOSTS = {
    "claude-code": Host(
        ".claude/settings.json",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        fail_closed=("onFailure", "block"),
    ),
    "codex": Host(
        ".codex/hooks.json",
        "PreToolUse",
        "PostToolUse",
        caveat="Older versions of Codex do not say where a command runs",
    ),
    "gemini": Host(
        ".gemini/settings.json",
        "BeforeTool",
        "AfterTool",
        has_ids=False,
        silent_tool="run_shell_command",
        timeout=1000 * _TIMEOUT_SECONDS,
    ),
    "cursor": Host(
        ".cursor/hooks.json",
        "preToolUse",
        "postToolUse",
        "postToolUseFailure",
        allow='{"permission": "allow"}\n',
        fail_closed=("failClosed", True),
        flat=True,
    ),
}


class Hook:
    """Answers one message of a host. It takes what the hook's command line gives."""

    def __init__(
        self, host: str, by: str, rules: str, ledger: str | None = None, keys: str | None = None
    ) -> None:
        self._host, self._by, self._rules_file = HOSTS[host], by, rules
        self._location, self._keys = ledger, keys
        self._has_run = False

    @classmethod
    def from_words(cls, words: list[str]) -> "Hook | None":
        """Reads `hook HOST --flag VALUE…`, as --print-config writes it, and no other spelling.

        The command's own parser reads the rest. Loading it makes an ungated call 12 times slower.
        """
        if words[:1] != ["hook"] or len(words) % 2 or words[1] not in HOSTS:
            return None
        given = dict(zip(words[2::2], words[3::2], strict=True))
        if not {"--as", "--rules"} <= given.keys() <= _FLAGS.keys():
            return None
        return cls(words[1], **{_FLAGS[flag]: value for flag, value in given.items()})

    def answer(self) -> int:
        """Reads the host's message from standard input, and returns the exit code."""
        timer = threading.Timer(calls.ANSWER_SECONDS, lambda: self._give_up(calls.timed_out()))
        stopped = CowitnessError("interrupted", "The hook was stopped.")
        before = signal.signal(signal.SIGTERM, lambda *_: self._give_up(stopped))
        try:
            timer.start()
            self._answer()
        except BaseException as error:  # noqa: BLE001 (a crash would let the tool run)
            return self._block(calls.as_refusal(error))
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
        rules, given = Rules.read(self._rules_file), message.get("tool_input")
        arguments = given if isinstance(given, dict | None) else {"input": given}
        call = ToolCall.of(message.get("tool_name"), arguments, message.get("cwd"))
        call = call._replace(home=os.path.expanduser("~"), caveat=self._host.caveat)  # noqa: PTH111 (pathlib is slow to import)
        if not call.directory and (roots := message.get("workspace_roots")):
            caveat = "Cursor does not say in which folder a command runs"
            call = call._replace(directory=roots[0], caveat=caveat)
        if not self._has_run:
            ledger = self._location or os.environ.get("COWITNESS_LEDGER") or ".cowitness"
            keys = self._keys or os.environ.get("COWITNESS_KEYS") or f"{ledger}-keys"
            guard(call, [self._rules_file, ledger], secrets=[keys], by=self._by)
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
        import asyncio

        from cowitness.gateway.checks import check_approvers_are_elsewhere
        from cowitness.gateway.facts.gathering import gather, require_unchanged
        from cowitness.gateway.gatekeeper import Gatekeeper
        from cowitness.ledger import Ledger

        ref = self._ref(call, message, rules.secret())
        with Ledger(self._location, keys=self._keys, by=self._by) as ledger:
            gatekeeper = Gatekeeper(ledger, rules)
            if not self._has_run:
                seconds = min(rules.wait, calls.WAIT_SECONDS)
                check_approvers_are_elsewhere(ledger, [(call.tool, rule)])
                call = gather(rule, call)
                confirm = partial(require_unchanged, rule, call)
                asyncio.run(gatekeeper.admit(call, seconds=seconds, confirm=confirm, ref=ref))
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
        """Says why in plain text, since a host may take JSON, or silence, for an answer."""
        text = not_run(error)
        if self._has_run:
            cause = printable(f"Not recorded ({error.code}): {error.message}")
            text = f"The tool ran, so do not call it again. {cause} Tell a person."
        with suppress(OSError):
            os.write(2, f"{text}\n".encode())
        return BLOCK

    def _give_up(self, error: CowitnessError) -> NoReturn:
        os._exit(self._block(error))
