"""Stands between a client and a server, and holds back each gated call until it is admitted."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cowitness.common.background import Jobs
from cowitness.common.text import fold, quoted
from cowitness.gateway import calls, messages
from cowitness.gateway.calls import AlreadyAnswered, CallAgain, ToolCall, not_run
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.messages import Message, part
from cowitness.gateway.relay.link import ServerLink
from cowitness.gateway.relay.offer import Offer
from cowitness.gateway.relay.outcomes import Ended, Outcomes
from cowitness.gateway.relay.requests import McpRequest
from cowitness.gateway.relay.tasks import Task, Tasks, accepts_task
from cowitness.gateway.splicing import replaced, text_at, without
from cowitness.gateway.upstreams import Connection, FailureLine
from cowitness.gateway.upstreams.connection import ExchangeConnection
from cowitness.ledger import ActionRefused, CowitnessError, InvalidInput, Permit, Refused

WAITING_CALLS = 4096
WAITING_BYTES = 256 * 2**20
QUIET_SECONDS = 0.5
"""A call that waits no longer than this gets no progress, and does not become a task."""
PROGRESS_SECONDS = 15.0
SILENCE_SECONDS = 1.0
"""A remote server that has been silent for longer must answer before a call is authorised."""

_PROBE_SECONDS = 5.0
_IN_DOUBT = (
    "In doubt: the server gave no answer to the call, which may have run. A person must check."
)
ENDED = "The connection to the server has ended."


class McpRelay:
    """Its owner runs `link.write`, and gives it each side's lines. Use it on one event loop.

    Args:
        unasked: Takes the server's lines that belong to no request.
        remark: Prints a line for the operator.
        in_gateway: The client has no other way to the server, and other agents use it too. So it
            gets only its own tasks and what the rules allow, and a retry gets the recorded result.
        is_shared: Many clients send requests, with any ids.
    """

    def __init__(
        self,
        keeper: Gatekeeper,
        connection: Connection,
        unasked: Callable[[bytes, Message], None],
        remark: Callable[[str], None],
        *,
        in_gateway: bool = False,
        is_shared: bool = False,
    ) -> None:
        self._keeper, self._unasked, self._remark = keeper, unasked, remark
        self._in_gateway, self._is_shared = in_gateway, is_shared
        self.link = ServerLink(connection, is_shared)
        self.offer = Offer(self.link, keeper, remark)
        self.tasks = Tasks(self._serve, self.cancel)
        self._outcomes = Outcomes(keeper, remark)
        self._waiting: dict[McpRequest, asyncio.Task[None]] = {}
        self._waiting_bytes = 0
        self._running: set[McpRequest] = set()
        self._unanswered: dict[str, McpRequest] = {}  # the gated calls of a client that is alone
        self._jobs = Jobs()  # which must end before the relay does
        self._stopped: CowitnessError | None = None
        self._loop, self._heard = asyncio.get_running_loop(), 0.0
        self._fails_unseen = isinstance(connection, ExchangeConnection)

    @property
    def has_stopped(self) -> bool:
        return self._stopped is not None

    def ask(self, request: McpRequest) -> None:
        """Takes a request, which will get one answer. Raises `bad-call` if its id is in use."""
        if self.is_open(request.key):  # its answer could pass for the other's outcome
            raise InvalidInput("bad-call", f"The id {quoted(request.key)} is in use.")
        self._serve(request)

    def tell(self, line: bytes, message: Message) -> None:
        """Takes a notification, or an answer to the server, from a client that is alone."""
        method = message.get("method")
        if self._in_gateway and method is not None and not method.startswith("notifications/"):
            raise InvalidInput("bad-call", f"A request for {quoted(method)} needs an id.")
        cancelled = str(part(message, "params").get("requestId"))
        if method == messages.CANCELLED and (request := self._open(cancelled)):
            self._withdraw(request)
        self.link.tell(line)
        if method == "notifications/initialized":
            self.offer.begin({})

    def is_open(self, key: str) -> bool:
        return not self._is_shared and self._open(key) is not None

    def cancel(self, request: McpRequest) -> None:
        """Ends a wait, or asks the server to stop."""
        self._withdraw(request)
        if self.link.asked(request.key) is request:
            self.link.cancel(request)
            if request not in self._running:
                self.link.forget(request)

    def abandon(self, request: McpRequest) -> None:
        """For a request whose client has gone. A gated call that runs goes on, to be recorded."""
        if request in self._waiting or (self._is_shared and request not in self._running):
            self.cancel(request)

    def from_server(self, line: bytes) -> None:
        message = messages.leniently(line)
        method = str(message.get("method"))
        if isinstance(line, FailureLine):
            self._remark(line.cause)
            if line.may_have_run and self.link.asked(str(message.get("id"))) in self._running:
                return self.link.lose(str(message["id"]))
        else:
            self._heard = time.monotonic()
        if method == messages.TOOLS_CHANGED:
            self.offer.changed()
        elif method.startswith("notifications/tasks"):
            if self._in_gateway and messages.task_in(message).get("taskId") not in self.tasks.known:
                return None
            ended = self._outcomes.of_task(line, message)
            return self._after(ended, partial(self._pass_on, line, message))
        self._pass_on(line, message)

    def stop(self, why: str = ENDED) -> None:
        """Authorises nothing more, and tells the calls that wait to call again."""
        self._stopped = self._stopped or CallAgain("cancelled", why)
        for request in list(self._waiting):
            self._withdraw(request)
            request.refuse(not_run(self._stopped))

    async def drain(self) -> None:
        """Waits for the calls that run, and asks after the gated ones that have become tasks."""
        while self._outcomes.tasks or self.link.awaited_calls():
            for task_id, (_, call) in list(self._outcomes.tasks.items()):
                meta = messages.per_request_meta(call.message)
                line, response = await self.link.call(
                    "tasks/get", {"taskId": task_id, "_meta": meta}
                )
                if "result" not in response:
                    self._outcomes.give_up_on(task_id)
                self._after(self._outcomes.of_task(line, response), lambda: None)
            await asyncio.sleep(QUIET_SECONDS)

    async def finish(self) -> None:
        """Once the server has ended: answers what is open, and waits for outcomes to be stored."""
        self.stop()
        self.link.end()
        self._outcomes.leave_in_doubt()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    def _open(self, key: str) -> McpRequest | None:
        return self._unanswered.get(key) or self.link.asked(key)

    def _serve(self, request: McpRequest) -> None:
        try:
            if request.method == messages.CALL:
                return self._call(request)
            is_about_tasks = fold(request.method).startswith("tasks/")
            if is_about_tasks and self.tasks.answers(request, refuses_unknown=self._in_gateway):
                return None
            if not (self._in_gateway and self.offer.withholds(request)):
                self.link.ask(request, partial(self._answered, request))
        except CowitnessError as error:
            request.refuse(not_run(error))

    def _call(self, request: McpRequest) -> None:
        call = ToolCall.of(request.params.get("name"), request.params.get("arguments"))
        rule, task = self._keeper.rules.gate_for(call), None
        if request.params.get("task") is not None and self.offer.stands_in_for(call.tool):
            params = without(text_at(request.line, "params"), "task")
            request.line = replaced(request.line, ["params"], params)
            task = self.tasks.start(request, self._keeper.rules.wait)
        if not rule:
            return self.link.ask(request, partial(self._answered, request))
        if self._stopped:
            raise self._stopped
        if call.tool not in self.offer.tools:  # or its one run would go on an unknown tool
            calls.require_spelling([call.tool], self.offer.tools)
        if len(self._waiting) >= WAITING_CALLS or self._waiting_bytes > WAITING_BYTES:
            raise Refused("busy", "Too many calls wait.")
        self._waiting[request] = self._jobs.start(self._admit(request, call, task))
        self._waiting_bytes += len(request.line)
        if not (self._is_shared or request.is_task):
            self._unanswered[request.key] = request

    async def _admit(self, request: McpRequest, call: ToolCall, task: Task | None) -> None:
        notices = _WaitNotices(request, task, self._as_task)
        try:
            if permit := self._outcomes.resumed(call, request):
                await asyncio.to_thread(self._keeper.confirm, permit)
            else:
                confirm = partial(self._confirm, request)
                permit = await self._keeper.admit(call, on_wait=notices.give, confirm=confirm)
        except Exception as error:  # noqa: BLE001 (the client is owed an answer)
            self._end_wait(request)
            return self._refuse(request, call, calls.as_refusal(error))
        finally:
            notices.end()
        self._end_wait(request)
        if permit is None:
            return self.link.ask(request, partial(self._answered, request))
        self._running.add(request)
        self.link.ask(request, partial(self._ran, request, call, permit))

    def _confirm(self, request: McpRequest) -> None:
        """On a thread, just before authorising. No approval is spent on a server that is away."""
        if request.confirm:
            request.confirm()
        if self._fails_unseen and time.monotonic() - self._heard >= SILENCE_SECONDS:
            meta = messages.per_request_meta(request.message)
            probe = self.link.call("server/discover" if meta else "ping", {"_meta": meta})
            with suppress(TimeoutError):
                line, _ = asyncio.run_coroutine_threadsafe(probe, self._loop).result(_PROBE_SECONDS)
                if line and not isinstance(line, FailureLine):
                    return
            raise CallAgain("upstream-unavailable", "The server does not answer.")

    def _as_task(self, request: McpRequest) -> Task:
        self._unanswered.pop(request.key, None)
        return self.tasks.start(request, self._keeper.rules.wait)

    def _withdraw(self, request: McpRequest) -> None:
        request.is_cancelled = True
        if admitting := self._waiting.get(request):
            self._end_wait(request)
            admitting.cancel()

    def _end_wait(self, request: McpRequest) -> None:
        del self._waiting[request]
        self._waiting_bytes -= len(request.line)
        if not request.is_task:
            self._unanswered.pop(request.key, None)

    def _refuse(self, request: McpRequest, call: ToolCall, error: CowitnessError) -> None:
        if self._in_gateway and isinstance(error, AlreadyAnswered):
            if request.awaits_task:
                self._as_task(request)
            response = messages.encoded(id=request.message["id"])
            return request.answer(replaced(response, ["result"], messages.replayed(error.answer)))
        is_routine = isinstance(error, ActionRefused) or error.code in calls.MALFORMED
        if not is_routine or error.code == "unchecked-argument":
            self._remark(f"Refused a call of {quoted(call.tool)} ({error.code}): {error}")
        request.refuse(not_run(error))

    def _ran(
        self, request: McpRequest, call: ToolCall, permit: Permit, line: bytes, response: Message
    ) -> None:
        self._running.remove(request)
        if not response:
            self._outcomes.doubt(permit)
            return None if request.is_cancelled else request.refuse(_IN_DOUBT)
        self.tasks.note(response)
        ended = self._outcomes.of_call(permit, call, request, line, response)
        self._after(ended, partial(request.answer, line))

    def _answered(self, request: McpRequest, line: bytes, response: Message) -> None:
        if not response:
            return None if request.is_cancelled else request.refuse(ENDED)
        result, ended = part(response, "result"), None
        if "result" in response and (meta := messages.per_request_meta(request.message)):
            self.offer.begin(meta)
        if request.method == messages.CALL:
            self.tasks.note(response)
        elif request.method == "tasks/list" and isinstance(result.get("tasks"), list):
            line = self.tasks.listed(request, line, result["tasks"], own_only=self._in_gateway)
        elif request.method.startswith("tasks/"):
            result_of = request.params.get("taskId") if request.method == "tasks/result" else None
            ended = self._outcomes.of_task(line, response, result_of)
            line = self.tasks.renamed(line, response)
        else:
            line = self.offer.amended(request.method, line, result)
        self._after(ended, partial(request.answer, line))

    def _pass_on(self, line: bytes, message: Message) -> None:
        if "method" in message:
            line = self.tasks.renamed(line, message)
        if not self.link.takes(line, message):
            self._unasked(line, message)

    def _after(self, ended: Ended | None, then: Callable[[], None]) -> None:
        """Records the outcome first, if there is one."""
        if ended:
            self._jobs.start(self._outcomes.record(ended, then))
        else:
            then()


class _WaitNotices:
    """Tells a client what its call waits for: in a task if it takes those, or else as progress."""

    def __init__(
        self, request: McpRequest, task: Task | None, as_task: Callable[[McpRequest], Task]
    ) -> None:
        self._request, self._task, self._as_task = request, task, as_task
        self._timer: asyncio.TimerHandle | None = None

    def give(self, why: CowitnessError) -> None:
        self._schedule(QUIET_SECONDS, f"Waiting ({why.code}): {why.message}")

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._task and self._task.status == "working":
            self._task.move_to("working")

    def _schedule(self, seconds: float, text: str) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self._send, text)

    def _send(self, text: str) -> None:
        request = self._request
        if request.is_cancelled:
            return
        if not request.is_task and accepts_task(request):
            self._task = self._as_task(request)
        if self._task:
            self._task.move_to("working", text)
        elif request.token is not None:
            request.report_waiting(text)
            self._schedule(PROGRESS_SECONDS, text)
