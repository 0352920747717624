"""Tasks that the relay gives a client in place of a long wait, whether or not the server has any.

MCP 2025-11-25 has tasks in its core, and 2026-07-28 as an extension with other shapes. If the
server then makes a task of the call too, that one takes over, under the id that the client knows.
"""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime

from cachetools import TTLCache

from cowitness.gateway import calls, messages
from cowitness.gateway.messages import Message, part
from cowitness.gateway.relay.requests import McpRequest
from cowitness.gateway.splicing import replaced, text_at, without

KEPT_SECONDS = 30 * 60
"""How long a task's result can be fetched."""

_KEPT_BYTES = 64 * 2**20
_POLL_MILLISECONDS = 2000
_UNKNOWN = "There is no such task, or no longer. A gated call can safely be made again."
_RELATED = "io.modelcontextprotocol/related-task"


class Task:
    """Takes the place of a call's client, and keeps the answer until it is fetched."""

    def __init__(self, call: McpRequest, seconds: float) -> None:
        self.id, self.call, self.status, self.note = secrets.token_hex(16), call, "working", ""
        self.is_extension = bool(messages.per_request_meta(call.message))
        self.created = self.updated = _now()
        self.milliseconds = int(1000 * (seconds + KEPT_SECONDS))
        self.response = b""
        self.waiting: list[McpRequest] = []
        """The requests for its result."""
        self.questions: Message = {}
        self.responses: dict[str, bytes] = {}

    def move_to(self, status: str, note: str = "") -> None:
        self.status, self.note, self.updated = status, note, _now()

    def described(self) -> Message:
        unit = "Ms" if self.is_extension else ""
        return {
            "taskId": self.id,
            "status": self.status,
            **({"statusMessage": self.note} if self.note else {}),
            "createdAt": self.created,
            "lastUpdatedAt": self.updated,
            f"ttl{unit}": self.milliseconds,
            f"pollInterval{unit}": _POLL_MILLISECONDS,
        }

    def in_detail(self, asker: McpRequest) -> bytes:
        """The answer to `tasks/get`."""
        result = self.described()
        if not self.is_extension:
            return messages.encoded(id=asker.message["id"], result=result)
        if self.questions:
            result["inputRequests"] = self.questions
        line = messages.encoded(id=asker.message["id"], result={"resultType": "complete", **result})
        if ending := {"completed": "result", "failed": "error"}.get(self.status):
            line = replaced(line, ("result", ending), text_at(self.response, ending))
        return line

    def as_result(self, asker: McpRequest) -> bytes:
        """The answer to `tasks/result`."""
        line = replaced(self.response, ["id"], asker.message["id"])
        related = ("result", "_meta", _RELATED, "taskId")
        return replaced(line, related, self.id) if text_at(line, "result") else line

    def next_round(self) -> McpRequest:
        """The call again, with the input that the server paused for."""
        line = self.call.line
        params = without(without(text_at(line, "params"), "inputResponses"), "requestState")
        if state := text_at(self.response, "result", "requestState"):
            params = replaced(params, ["requestState"], state)
        for key, response in self.responses.items():
            params = replaced(params, ("inputResponses", key), response)
        line = replaced(line, ["params"], params)
        message = messages.from_client(line)
        self.call = McpRequest(line, message, self.call.deliver, self.call.confirm, is_task=True)
        self.responses = {}
        self.move_to("working")
        return self.call


class Tasks:
    """One relay's tasks. `serve` and `cancel` are the relay's own, for a request."""

    def __init__(
        self, serve: Callable[[McpRequest], None], cancel: Callable[[McpRequest], None]
    ) -> None:
        self._serve, self._cancel = serve, cancel
        self._live: dict[str, Task] = {}
        self._ended: TTLCache[str, Task] = TTLCache(_KEPT_BYTES, KEPT_SECONDS, getsizeof=_size)
        self._handed_over: dict[str, str] = {}  # the server's id, by the client's
        self.known: dict[str, str] = {}
        """For each task that the server has made for this relay, the id that the client has."""

    def __len__(self) -> int:
        return len(self._live)

    def start(self, call: McpRequest, seconds: float) -> Task:
        """Answers the call with a task, which gets the call's own answer from then on."""
        task = Task(call, seconds)
        self._live[task.id] = task
        created = {"resultType": "task", **task.described()}
        call.reply(created if task.is_extension else {"task": task.described()})
        call.is_task = True
        call.deliver = lambda line, is_last: self._take_answer(task, line) if is_last else None
        return task

    def answers(self, asker: McpRequest, refuses_unknown: bool) -> bool:
        """Whether a request about a task has been dealt with, and so is not for the server."""
        calls.require_spelling(asker.params, ["taskId"])
        task_id = str(asker.params.get("taskId"))
        if task := self._live.get(task_id) or self._ended.get(task_id):
            task.call.confirm = asker.confirm  # a short-lived token has a successor by now
            self._answer(task, asker)
            return True
        if theirs := self._handed_over.get(task_id):
            asker.line = replaced(asker.line, ("params", "taskId"), theirs)
            asker.params["taskId"] = theirs
        elif refuses_unknown and task_id not in self.known and asker.method != "tasks/list":
            asker.refuse(_UNKNOWN, messages.INVALID_PARAMS)
            return True
        return False

    def note(self, response: Message) -> None:
        """Remembers the task, if any, with which the server has answered a call."""
        if task := messages.task_in(response):
            self.known[task["taskId"]] = task["taskId"]

    def renamed(self, line: bytes, message: Message) -> bytes:
        """A server's message, with each task under the id that the client has."""
        if self._handed_over:
            side = messages.body_of(message)
            body = part(message, side)
            related = part(part(body, "_meta"), _RELATED)
            for path, holder in (((), body), (("_meta", _RELATED), related)):
                if ours := self.known.get(str(holder.get("taskId"))):
                    line = replaced(line, (side, *path, "taskId"), ours)
        return line

    def listed(self, asker: McpRequest, line: bytes, theirs: list[object], own_only: bool) -> bytes:
        """A page of the server's `tasks/list`. The first also has the relay's tasks."""
        ours = [] if "cursor" in asker.params else [*self._live.values(), *self._ended.values()]
        shown = [task.described() for task in ours]
        for task in (each for each in theirs if isinstance(each, dict)):
            if (task_id := str(task.get("taskId"))) in self.known or not own_only:
                shown.append(task | {"taskId": self.known.get(task_id, task_id)})
        return line if shown == theirs else replaced(line, ("result", "tasks"), shown)

    def _answer(self, task: Task, asker: McpRequest) -> None:
        is_live = task.id in self._live
        match asker.method, task.is_extension:
            case "tasks/get", _:
                self._go_on(task)
                asker.answer(task.in_detail(asker))
            case "tasks/result", False if is_live:
                task.waiting.append(asker)
            case "tasks/result", False:
                asker.answer(task.as_result(asker))
            case "tasks/update", True:
                for key in part(asker.params, "inputResponses").keys() & task.questions.keys():
                    task.responses[key] = text_at(asker.line, "params", "inputResponses", key)
                    del task.questions[key]
                self._go_on(task)
                asker.reply({"resultType": "complete"})
            case "tasks/cancel", is_extension if is_live or is_extension:
                if is_live:
                    self._cancel(task.call)
                    line = messages.failure(0, messages.NOT_COMPLETED, "The task was cancelled.")
                    self._end(task, line, "cancelled")
                asker.reply({"resultType": "complete"} if is_extension else task.described())
            case _:
                asker.refuse("That does not apply to this task.", messages.INVALID_PARAMS)

    def _go_on(self, task: Task) -> None:
        if task.status == "input_required" and not task.questions:
            self._serve(task.next_round())

    def _take_answer(self, task: Task, line: bytes) -> None:
        if task.id not in self._live:
            return
        response = messages.leniently(line)
        result = part(response, "result")
        if theirs := messages.task_in(response).get("taskId"):
            self._handed_over[task.id], self.known[theirs] = theirs, task.id
            self._release(task)
        elif task.is_extension and result.get("resultType") == "input_required":
            task.response, task.questions = line, part(result, "inputRequests")
            task.move_to("input_required")
        elif "result" not in response or (result.get("isError") and not task.is_extension):
            self._end(task, line, "failed", messages.text_of(response))
        else:
            self._end(task, line, "completed")

    def _end(self, task: Task, response: bytes, status: str, note: str = "") -> None:
        task.response, task.questions = response, {}
        task.move_to(status, note)
        self._ended[task.id] = task
        self._release(task)

    def _release(self, task: Task) -> None:
        del self._live[task.id]
        while task.waiting:
            self._serve(task.waiting.pop())


def accepts_task(call: McpRequest) -> bool:
    """Whether the client takes a task in place of this call's result."""
    if meta := messages.per_request_meta(call.message):
        return messages.TASKS in part(part(meta, messages.CLIENT_CAPABILITIES), "extensions")
    return call.awaits_task


def _size(task: Task) -> int:
    return min(1000 + len(task.call.line) + len(task.response), _KEPT_BYTES)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
