"""Follows each call that runs under a permit to its end, and records how it ended."""

import asyncio
from collections.abc import Callable

from cowitness.common.text import quoted
from cowitness.gateway import calls, messages
from cowitness.gateway.calls import ToolCall, ToolOutcome
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.messages import Message, part
from cowitness.gateway.relay.requests import McpRequest
from cowitness.gateway.splicing import text_at
from cowitness.ledger import CowitnessError, Permit

Ended = tuple[Permit, ToolOutcome]

RECORDING_SECONDS = 5.0
"""For an outcome to be recorded, before its result goes on without."""


class Outcomes:
    """Keeps the permits of the calls that have paused for input, or become the server's tasks."""

    def __init__(self, keeper: Gatekeeper, remark: Callable[[str], None]) -> None:
        self._keeper, self._remark = keeper, remark
        self._paused: dict[tuple[str, str], Permit] = {}
        self.tasks: dict[str, tuple[Permit, McpRequest]] = {}

    def resumed(self, call: ToolCall, request: McpRequest) -> Permit | None:
        """The permit of the paused call that this one goes on with."""
        return self._paused.pop(_retry_key(call, request.params), None) if self._paused else None

    def of_call(
        self, permit: Permit, call: ToolCall, request: McpRequest, line: bytes, response: Message
    ) -> Ended | None:
        if messages.asks_for_input(response):
            self._paused[_retry_key(call, part(response, "result"))] = permit
            return None
        if task := messages.task_in(response):
            self.tasks[task["taskId"]] = permit, request
            return self.of_task(line, response)
        outcome = messages.outcome(response, line)
        if outcome is None or (request.is_cancelled and "error" in response):
            self.doubt(permit)
            return None
        return permit, outcome

    def of_task(self, line: bytes, message: Message, result_of: object = None) -> Ended | None:
        """From a message that describes a task, or that gives the result of the one named."""
        task = messages.task_in(message)
        task_id = str(result_of or task.get("taskId"))
        if task_id not in self.tasks or "error" in message:
            return None
        if not result_of and task.get("status") == "cancelled":
            self.give_up_on(task_id)  # a server may say so while the work goes on
            return None
        if result_of:
            outcome = messages.outcome(message, line)
        else:
            outcome = messages.task_outcome(task, text_at(line, messages.body_of(message)))
        return (self.tasks.pop(task_id)[0], outcome) if outcome else None

    async def record(self, ended: Ended, then: Callable[[], None] = lambda: None) -> None:
        """Calls `then` once the outcome is on record, or has taken too long."""
        recording = asyncio.ensure_future(self.finish(*ended))
        await asyncio.wait([recording], timeout=RECORDING_SECONDS)
        then()
        await recording

    def doubt(self, permit: Permit, why: object = "") -> None:
        """Nothing is recorded, so that people are told, and no retry runs until they say so."""
        self._keeper.give_up(permit)
        what = f"{quoted(permit.action)} on {quoted(permit.event, 200)}"
        self._remark(f"{what} has no outcome: it is in doubt. {why}".rstrip())

    def give_up_on(self, task_id: str) -> None:
        if found := self.tasks.pop(task_id, None):
            self.doubt(found[0])

    def leave_in_doubt(self) -> None:
        for permit in [*self._paused.values(), *(each for each, _ in self.tasks.values())]:
            self.doubt(permit)
        self._paused, self.tasks = {}, {}

    async def finish(self, permit: Permit, outcome: ToolOutcome) -> None:
        """If it cannot be recorded, the action stays in doubt."""
        try:
            await asyncio.to_thread(self._keeper.finish, permit, outcome)
        except CowitnessError as error:
            self.doubt(permit, error)


def _retry_key(call: ToolCall, body: Message) -> tuple[str, str]:
    """What a retry must repeat to go on under the same permit."""
    return call.spelling(), calls.spelled(body.get("requestState"))
