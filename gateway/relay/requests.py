"""A client's request, from its arrival to its answer."""

from collections.abc import Callable
from dataclasses import dataclass

from cowitness.gateway import messages
from cowitness.gateway.messages import Message, part
from cowitness.gateway.splicing import replaced

Deliver = Callable[[bytes, bool], None]
"""Takes a line for the client, and whether it is the answer."""

_STEPS = 1_000_000
"""The gate's progress counts in millionths, so that it stays below nearly all of a tool's."""


@dataclass(eq=False)
class McpRequest:
    """`confirm` blocks, and raises if the caller may no longer make the call."""

    line: bytes
    message: Message
    deliver: Deliver
    confirm: Callable[[], None] | None = None
    is_cancelled: bool = False
    is_task: bool = False
    """The client has been given a task in place of the answer, and may use the id again."""

    def __post_init__(self) -> None:
        self.method: str = self.message["method"]
        self.params = part(self.message, "params")
        self.token = part(self.params, "_meta").get("progressToken")
        self.key = str(self.message["id"])
        """The id that the server sees. It is text, since some servers answer 1 with "1"."""
        self._steps = 0

    @property
    def awaits_task(self) -> bool:
        """Under MCP 2025-11-25, a client that asks for a task takes no result in its place."""
        return self.params.get("task") is not None and not self.is_task

    def answer(self, line: bytes) -> None:
        self.deliver(line, True)

    def reply(self, result: Message) -> None:
        self.answer(messages.encoded(id=self.message["id"], result=result))

    def refuse(self, text: str, code: int = messages.NOT_COMPLETED) -> None:
        """A tool's refusal is a result, which the model reads, unless a task is expected."""
        if self.method == messages.CALL and not self.awaits_task:
            self.reply({"resultType": "complete", **messages.tool_result(text, is_error=True)})
        else:
            self.answer(messages.failure(self.message["id"], code, text))

    def report_waiting(self, text: str) -> None:
        params = {"progressToken": self.token, "progress": self._step(), "message": text}
        self.deliver(messages.encoded(method=messages.PROGRESS, params=params), False)

    def pass_progress(self, line: bytes, progress: object) -> None:
        """Progress must increase, so a tool's that starts from zero is raised above the gate's."""
        if self._steps and isinstance(progress, int | float) and progress <= self._steps / _STEPS:
            line = replaced(line, ("params", "progress"), self._step())
        self.deliver(line, False)

    def _step(self) -> float:
        self._steps += 1
        return self._steps / _STEPS
