"""How each host names its hooks, describes a call, and is configured."""

from typing import Any, NamedTuple

from cowitness.gateway.calls import Outcome

_TIMEOUT_SECONDS = 60

# A host runs the tool if its hook cannot start or is killed, and Codex does unless it is told why.
_OR_BLOCK = " || { echo 'Blocked by cowitness.' >&2; exit 2; }"


class Host(NamedTuple):
    """`file` is where its settings go, and `allow` what lets a call run."""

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

    def outcome(self, message: dict[str, Any]) -> Outcome:
        if message["hook_event_name"] == self.after_failure:
            return Outcome("failed", message.get("error", message.get("error_message")))
        output = message.get("tool_response", message.get("tool_output"))
        # Without a hook for failures, only the response can tell of one, and mere text does not.
        marks = ("isError",) if self.after_failure else ("isError", "error", "exit_code")
        if isinstance(output, dict) and any(map(output.get, marks)):
            return Outcome("failed", output)
        would_tell = isinstance(output, dict) and message.get("tool_name") != self.silent_tool
        return Outcome("done" if self.after_failure or would_tell else "unknown", output)


HOSTS = {
    "claude-code": Host(
        ".claude/settings.json",
        "PreToolUse",
        "PostToolUse",
        "PostToolUseFailure",
        fail_closed=("onFailure", "block"),
    ),
    "codex": Host(".codex/hooks.json", "PreToolUse", "PostToolUse"),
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
