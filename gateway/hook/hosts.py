"""What differs between hosts: their settings, their messages, and how they report a call's end."""

import re

from cowitness.common.quick_typing import Any, NamedTuple
from cowitness.gateway.calls import ToolOutcome, spelled

_TIMEOUT_SECONDS = 60

# A host runs the tool if its hook cannot start or is killed, and Codex does unless it is told why.
_OR_BLOCK = " || { echo 'Blocked by cowitness.' >&2; exit 2; }"

_GEMINI_ENDING = (
    r"(?P<failure>\nExit Code: -?\d+)?(?P<signal>\nSignal: \w+)?"
    r"(?P<running>\nBackground PIDs: [\d, ]+)?\nProcess Group PGID: \d+\Z"
)


class Host(NamedTuple):
    """How a host names its hooks, and is configured.

    `file` is where its settings go, `trust` is what a person must do before it runs them, and
    `allow` is what the hook prints to let a call run.
    """

    file: str
    trust: str
    before: str
    after: str
    after_failure: str | None = None
    has_ids: bool = True
    allow: str = ""
    fail_closed: tuple[str, object] | None = None
    timeout: int = _TIMEOUT_SECONDS
    flat: bool = False
    own_arguments: tuple[str, ...] = ()
    """Those that the host adds to every tool, and that no tool is given."""
    caveat: str = ""

    def settings(self, command: str) -> dict[str, Any]:
        """Every tool goes to the hook, so that the rules alone say which are gated."""
        hook = {"type": "command", "command": command, "timeout": self.timeout}
        first = hook | {"command": command + _OR_BLOCK} | dict(filter(None, [self.fail_closed]))
        hooks = {self.before: first} | dict.fromkeys(self.steps[1:], hook)
        if self.flat:
            return {"version": 1, "hooks": {name: [each] for name, each in hooks.items()}}
        return {"hooks": {name: [{"hooks": [each]}] for name, each in hooks.items()}}

    @property
    def steps(self) -> list[str]:
        return list(filter(None, (self.before, self.after, self.after_failure)))

    def outcome(self, message: dict[str, Any]) -> ToolOutcome:
        """It is `unknown` unless the host, and not the tool's output, says how the call ended."""
        if message["hook_event_name"] == self.after_failure:
            return ToolOutcome("failed", message.get("error", message.get("error_message")))
        tool = message["tool_name"]
        output = message.get("tool_response", message.get("tool_output"))
        marks = ("isError",) if self.after_failure else ("isError", "error", "exit_code")
        if isinstance(output, dict) and any(map(output.get, marks)):
            return ToolOutcome("failed", output)
        if isinstance(output, dict) and tool == "run_shell_command":
            return _gemini_command(str(output.get("llmContent")), output.get("returnDisplay"))
        is_patched = tool == "apply_patch" and str(output).startswith("Exit code: 0\n")
        would_tell = self.after_failure or isinstance(output, dict) or is_patched
        return ToolOutcome("done" if would_tell else "unknown", output)


def _gemini_command(told: str, shown: object) -> ToolOutcome:
    """Gemini tells the model the output and then how it ended, and shows the user the output alone.

    An output can end in lines that look like Gemini's own, so those are compared with `shown`.
    """
    told = told.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    rest = told.removeprefix(f"Output: {shown}")
    is_exact = rest != told and re.fullmatch(_GEMINI_ENDING, rest)
    ending = is_exact or (told.startswith("Output: ") and re.search(_GEMINI_ENDING, told[-1000:]))
    if not ending:  # it was cancelled, or moved to the background
        return ToolOutcome("unknown", told)
    if mark := ending["failure"] or ending["signal"]:
        is_sure = is_exact or (shown and mark.partition(":")[0].strip() not in spelled(shown))
        return ToolOutcome("failed" if is_sure else "unknown", told)
    return ToolOutcome("unknown" if ending["running"] else "done", told)


HOSTS = {
    "claude-code": Host(
        "~/.claude/settings.json",
        "Restart Claude Code, and trust the folder if it asks.",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        fail_closed=("onFailure", "block"),
    ),
    "codex": Host(
        "~/.codex/hooks.json",
        "In Codex, open /hooks and trust both, now and whenever they change. "
        "Until then it skips them without a word.",
        "PreToolUse",
        "PostToolUse",
        caveat="Older versions of Codex do not say where a command runs",
    ),
    "gemini": Host(
        "~/.gemini/settings.json",
        "Restart Gemini CLI, and trust the folder: it runs no hook in one that is not trusted.",
        "BeforeTool",
        "AfterTool",
        has_ids=False,
        timeout=1000 * _TIMEOUT_SECONDS,
        own_arguments=("wait_for_previous",),
    ),
    "cursor": Host(
        "~/.cursor/hooks.json",
        "Restart Cursor. It also runs Claude Code's hooks, so set up only one of the two.",
        "preToolUse",
        "postToolUse",
        "postToolUseFailure",
        allow='{"permission": "allow"}\n',
        fail_closed=("failClosed", True),
        flat=True,
    ),
}


def sender(host: str, step: object) -> Host:
    """The host that a message comes from. Cursor also runs the hooks that Claude Code has."""
    return HOSTS["cursor" if host == "claude-code" and step in HOSTS["cursor"].steps else host]
