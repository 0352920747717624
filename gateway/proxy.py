"""Relays an MCP client's and a server's lines byte for byte, and holds back gated calls.

One thread reads each side, one writes to the server, and each gated call has its own. So no call
waits for another, and a cancellation is read even while the server reads nothing.
"""

import os
import secrets
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from queue import SimpleQueue
from typing import IO, cast

from cowitness.common.text import fold, quoted
from cowitness.gateway import calls, messages
from cowitness.gateway.calls import ToolCall, ToolOutcome, not_run
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.messages import Message, part
from cowitness.gateway.rules import Gated, Rules
from cowitness.ledger import ActionRefused, CowitnessError, InvalidInput, Permit, Refused

WAITING_CALLS = 64
TOOL_PAGES = 100
GRACE_SECONDS = 5.0
"""For a server to stop, and for an outcome to be recorded before its result goes on without."""
KILL_SECONDS = 1.5
"""Between SIGTERM and SIGKILL. Hosts kill the proxy after 2, which would leave the server alive."""


class ToolServer(subprocess.Popen[bytes]):
    """A server in a session of its own, so that signals reach all that a launcher has started."""

    def __init__(self, command: list[str], environment: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True)

    def send_signal(self, sig: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, sig)


@dataclass(eq=False)
class _GatedCall:
    """A gated call. It has a `permit` once it has gone to the server."""

    request: Message
    call: ToolCall
    cancelled: threading.Event = field(default_factory=threading.Event)
    permit: Permit | None = None

    @property
    def key(self) -> str:
        return str(self.request["id"])


class Proxy:
    """Stands between one client and one server.

    `client` is the client's output and input. `remark` prints a line for the operator.
    """

    def __init__(
        self,
        rules: Rules,
        gatekeeper: Gatekeeper,
        client: tuple[IO[bytes], IO[bytes]],
        server: ToolServer,
        remark: Callable[[str], None],
    ) -> None:
        self._rules, self._gatekeeper, self._remark = rules, gatekeeper, remark
        (self._client_says, self._client_hears), self._server = client, server
        self._to_server: SimpleQueue[bytes | None] = SimpleQueue()
        self._tool_list = _ToolListCheck(rules, self._to_server.put, remark)
        self._writing = threading.Lock()
        self._stopped = threading.Event()
        self._failure: Exception | None = None
        self._lock = threading.RLock()  # for all that follows
        self._workers: list[threading.Thread] = []
        # By the id as text, since some servers answer 1 with "1".
        self._relayed: dict[str, Message] = {}
        self._held: dict[str, _GatedCall] = {}
        self._paused: dict[tuple[str, str], Permit] = {}
        self._tasks: dict[str, Permit] = {}

    def relay(self, signals: SimpleQueue[int]) -> None:
        """Relays until either side ends or a signal is put in the queue, and stops the server."""

        def end_after_grace() -> None:
            self._stopped.wait()
            with suppress(subprocess.TimeoutExpired):
                self._server.wait(GRACE_SECONDS)
            signals.put(signal.SIGTERM)

        for job in (self._read_client, self._write_server, self._server.wait, end_after_grace):
            self._stop_after(job)
        reader = self._stop_after(self._read_server)
        signals.get()
        self._stop()
        self._server.terminate()
        reader.join(KILL_SECONDS)  # a launcher ends sooner than the server behind it
        self._server.kill()
        reader.join(GRACE_SECONDS)  # a process in yet another session may keep the pipe open

    def finish(self) -> int:
        """Returns the server's exit code, once the outcomes are on record.

        Raises `internal` if the proxy itself could not go on.
        """
        self._leave_in_doubt()
        while self._workers:
            self._workers.pop().join()
        if self._failure:
            raise calls.as_refusal(self._failure)
        return self._server.wait()

    def _stop_after(self, job: Callable[[], object]) -> threading.Thread:
        """Starts a job without which the proxy cannot go on."""

        def run() -> None:
            try:
                job()
            except Exception as error:  # noqa: BLE001 (`finish` raises it)
                self._failure = error
            self._stop()

        return _in_a_thread(run)

    def _read_client(self) -> None:
        for line in messages.lines(self._client_says):
            try:
                self._from_client(line, messages.from_client(line))
            except InvalidInput as error:
                self._refuse_line(line, error)

    def _from_client(self, line: bytes, message: Message) -> None:
        method, params = message.get("method"), part(message, "params")
        is_request, key = method is not None and "id" in message, str(message.get("id"))
        if is_request and self._is_open(key):  # its answer could pass for the other's outcome
            raise InvalidInput("bad-call", f"The id {quoted(key)} is in use.")
        if method == messages.CALL:
            try:
                call = ToolCall.of(params.get("name"), params.get("arguments"))
                if rule := self._rules.gate_for(call):
                    return self._hold(line, _GatedCall(message, call), rule)
            except CowitnessError as error:
                return self._to_client(messages.tool_error(message, not_run(error)))
        with self._lock:
            if is_request:
                self._relayed[key] = message
            elif method == "notifications/cancelled":
                self._cancel(str(params.get("requestId")))
            self._to_server.put(line)
        if method == "notifications/initialized":
            self._tool_list.begin({})

    def _refuse_line(self, line: bytes, error: CowitnessError) -> None:
        message = messages.leniently(line, parse_float=lambda _: None)  # memory may be short
        answerable = "method" in message and not self._is_open(str(message.get("id")))
        self._remark(f"Refused a message: {error}")
        self._to_client(messages.invalid(messages.id_of(message) if answerable else None, error))

    def _is_open(self, key: str) -> bool:
        with self._lock:
            return key in self._relayed or key in self._held

    def _cancel(self, key: str) -> None:
        if held := self._held.get(key):
            held.cancelled.set()
            if held.permit is None:
                del self._held[key]

    def _hold(self, line: bytes, held: _GatedCall, rule: Gated) -> None:
        with self._lock:
            if self._stopped.is_set() or len(self._waiting()) >= WAITING_CALLS:
                raise Refused("busy", "The server has ended, or too many calls wait.")
            self._held[held.key] = held
            self._start_job(lambda: self._admit(line, held, rule))

    def _admit(self, line: bytes, held: _GatedCall, rule: Gated) -> None:
        timer = threading.Timer(calls.ANSWER_SECONDS, self._refuse, (held, calls.timed_out()))
        timer.start()
        try:
            permit = self._resumed(held) or self._gatekeeper.authorise(
                rule, held.call, held.cancelled
            )
        except Exception as error:  # noqa: BLE001 (the client is owed an answer)
            return self._refuse(held, calls.as_refusal(error))
        finally:
            timer.cancel()
        with self._lock:
            if not held.cancelled.is_set():
                held.permit = permit
                return self._to_server.put(line)
        # An authorisation that is under way cannot be called back.
        self._record(permit, ToolOutcome("failed", "It was cancelled before it started."))

    def _resumed(self, held: _GatedCall) -> Permit | None:
        with self._lock:
            permit = self._paused.pop(_retry_key(held.call, part(held.request, "params")), None)
        if permit:
            self._gatekeeper.confirm(permit)
        return permit

    def _refuse(self, held: _GatedCall, error: CowitnessError) -> None:
        with self._lock:
            if held.permit or held.cancelled.is_set():
                return
            self._cancel(held.key)
        is_routine = isinstance(error, ActionRefused) or error.code in calls.MALFORMED
        if not is_routine or error.code == "unchecked-argument":
            self._remark(f"Refused a call of {quoted(held.call.tool)} ({error.code}): {error}")
        self._to_client(messages.tool_error(held.request, not_run(error)))

    def _read_server(self) -> None:
        for line in cast(IO[bytes], self._server.stdout):
            self._from_server(line, messages.leniently(line))

    def _from_server(self, line: bytes, message: Message) -> None:
        if self._tool_list.takes(message):
            return
        with self._lock:
            if ended := self._call_ended_by(message):
                recording = self._start_job(lambda: self._record(*ended))
                self._start_job(lambda: self._to_client_after(recording, line))
                return
        self._to_client(line)

    def _call_ended_by(self, message: Message) -> tuple[Permit, ToolOutcome] | None:
        """Follows the gated calls, and returns the one whose outcome this message gives."""
        task = messages.task_in(message)
        if "method" in message:
            about_tasks = str(message["method"]).startswith("notifications/tasks")
            return self._task_ended(task) if about_tasks else None
        key = str(message.get("id"))
        if request := self._relayed.pop(key, None):
            if "result" in message and (meta := messages.per_request_meta(request)):
                self._tool_list.begin(meta)
            if request["method"] == "tasks/result" and "result" in message:
                asked = str(part(request, "params").get("taskId"))
                return self._close_task(asked, messages.outcome(message))
            return self._task_ended(task) if request["method"].startswith("tasks/") else None
        held = self._held.get(key)
        if held is None or held.permit is None:
            return None
        del self._held[key]
        if messages.asks_for_input(message):
            self._paused[_retry_key(held.call, part(message, "result"))] = held.permit
            return None
        if task:
            self._tasks[task["taskId"]] = held.permit
            return self._task_ended(task)
        outcome = messages.outcome(message)
        if outcome is None or (held.cancelled.is_set() and "error" in message):
            self._remark(_in_doubt(held.permit))
            return None
        return held.permit, outcome

    def _task_ended(self, task: Message) -> tuple[Permit, ToolOutcome] | None:
        if task.get("status") == "cancelled" and (permit := self._tasks.pop(task["taskId"], None)):
            self._remark(_in_doubt(permit))  # a server may say so while the work goes on
        return self._close_task(task["taskId"], messages.task_outcome(task)) if task else None

    def _close_task(
        self, task: str, outcome: ToolOutcome | None
    ) -> tuple[Permit, ToolOutcome] | None:
        return (self._tasks.pop(task), outcome) if outcome and task in self._tasks else None

    def _record(self, permit: Permit, outcome: ToolOutcome) -> None:
        try:
            self._gatekeeper.finish(permit, outcome)
        except CowitnessError as error:
            self._remark(f"{_in_doubt(permit)} {error}")

    def _stop(self) -> None:
        """Once either side has gone, nothing more is authorised."""
        with self._lock:
            self._stopped.set()
            waiting = self._waiting()
            for held in waiting:
                self._cancel(held.key)
            self._to_server.put(None)
            text = not_run(Refused("cancelled", "The connection to the server has ended."))
            if answers := b"".join(messages.tool_error(held.request, text) for held in waiting):
                self._start_job(lambda: self._to_client(answers))

    def _leave_in_doubt(self) -> None:
        with self._lock:
            running, self._held = list(self._held.values()), {}
            permits = [each.permit for each in running if each.permit]
            permits += [*self._paused.values(), *self._tasks.values()]
        for permit in permits:
            self._remark(_in_doubt(permit))
        text = (
            "In doubt: the server ended during the call, which may have run. A person must check."
        )
        for held in running:
            if not held.cancelled.is_set():
                self._to_client(messages.tool_error(held.request, text))

    def _waiting(self) -> list[_GatedCall]:
        return [each for each in self._held.values() if each.permit is None]

    def _start_job(self, job: Callable[[], None]) -> threading.Thread:
        """Starts a job that must end before the proxy does."""
        worker = _in_a_thread(job)
        self._workers = [*filter(threading.Thread.is_alive, self._workers), worker]
        return worker

    def _write_server(self) -> None:
        with suppress(OSError), cast(IO[bytes], self._server.stdin) as pipe:
            for line in iter(self._to_server.get, None):
                pipe.write(line)
                pipe.flush()

    def _to_client_after(self, recording: threading.Thread, line: bytes) -> None:
        recording.join(GRACE_SECONDS)
        self._to_client(line)

    def _to_client(self, line: bytes) -> None:
        with self._writing, suppress(OSError):
            self._client_hears.write(line if line.endswith(b"\n") else line + b"\n")
            self._client_hears.flush()


class _ToolListCheck:
    """Asks the server for its tools, first and whenever they change, and names the rules' gaps."""

    def __init__(
        self, rules: Rules, send: Callable[[bytes], None], remark: Callable[[str], None]
    ) -> None:
        self._rules, self._send, self._remark = rules, send, remark
        self._prefix, self._requests = f"cowitness-{secrets.token_hex(8)}-", count(1)
        self._cursors: set[str] | None = None  # while a listing is under way, those it has used
        self._has_changed = False
        self._remarked: set[tuple[str, str]] = set()
        self._params: Message | None = None
        self._tools: dict[str, Message] = {}  # each with its arguments, if it lists any

    def begin(self, meta: Message) -> None:
        if self._params is None:
            self._params = {"_meta": meta} if meta else {}
            self._list()

    def takes(self, message: Message) -> bool:
        """Whether the message answers this check's own request, and so is not for the client."""
        if self._params is None:
            return False
        is_own = str(message.get("id")).startswith(self._prefix)
        if is_own:
            self._take_page(part(message, "result"))
        elif message.get("method") == "notifications/tools/list_changed":
            self._has_changed = True
        if self._has_changed and self._cursors is None:
            self._list()
        return is_own

    def _list(self) -> None:
        self._cursors, self._tools, self._has_changed = set(), {}, False
        self._ask()

    def _take_page(self, result: Message) -> None:
        tools, cursor = result.get("tools"), result.get("nextCursor")
        used, self._cursors = self._cursors or set(), None
        if not isinstance(tools, list) or len(used) >= TOOL_PAGES:
            self._remark("The server did not list all its tools, so the rules may leave some out.")
            return
        for tool in tools:
            if isinstance(tool, dict):
                self._tools[str(tool.get("name"))] = part(part(tool, "inputSchema"), "properties")
        if isinstance(cursor, str) and cursor not in used:  # an empty one is a cursor too
            self._cursors = used | {cursor}
            self._ask(cursor=cursor)
        else:
            self._remark_on_gaps()

    def _ask(self, **page: str) -> None:
        request, params = f"{self._prefix}{next(self._requests)}", (self._params or {}) | page
        self._send(messages.encoded(id=request, method="tools/list", params=params))

    def _remark_on_gaps(self) -> None:
        rules, tools = self._rules.rules, self._tools
        fate = "run unchecked" if self._rules.allows_others else "are denied"
        gaps = {
            f"Tools with no rule, which {fate}": [
                tool for tool in tools if not any(rule.names(tool) for rule in rules)
            ],
            "Rules that match no tool": [e.tool for e in rules if not any(map(e.names, tools))],
            "Arguments in the rules that the tool does not take": [
                f"{name} of {tool}"
                for rule in rules
                for tool, taken in tools.items()
                if taken and fold(tool) == fold(rule.tool)
                for name in sorted(rule.arguments().difference(taken))
            ],
        }
        for what, names in gaps.items():
            if new := [name for name in dict.fromkeys(names) if (what, name) not in self._remarked]:
                self._remarked.update((what, name) for name in new)
                self._remark(f"{what}: {', '.join(new)}.")


def _retry_key(call: ToolCall, body: Message) -> tuple[str, str]:
    """What a retry must repeat to go on under the same permit."""
    return call.spelling(), calls.spelled(body.get("requestState"))


def _in_doubt(permit: Permit) -> str:
    return f"{quoted(permit.action)} on {quoted(permit.event, 200)} has no outcome: it is in doubt."


def _in_a_thread(job: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread
