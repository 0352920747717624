"""`POST /calls/SERVER/TOOL`: a tool call in plain HTTP, for a client that does not speak MCP."""

import asyncio
import json
import re
from collections.abc import Coroutine
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from cowitness.common.errors import (
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.gateway import calls, messages
from cowitness.gateway.calls import AlreadyAnswered, CallAgain, ToolCall, ToolOutcome
from cowitness.gateway.relay.outcomes import Outcomes
from cowitness.gateway.upstreams import ToolClient, UpstreamFailed
from cowitness.interfaces.gateway.callers import Caller, Unauthenticated
from cowitness.interfaces.http.problems import answer_for, problem
from cowitness.interfaces.listening import receive_body
from cowitness.ledger import Permit

WAIT_SECONDS = 10
"""How long a call waits for witnesses, unless the client prefers otherwise."""

_ONLY_PEOPLE_HELP = (
    "needs-approval",
    "halted",
    "denied",
    "oracle-failed",
    "ruling-unfinished",
    "reopening-revoked",
)
_PREFERRED_WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?([0-9]{1,9})"?\s*(?:[;,]|$)', re.IGNORECASE)
_READY_SECONDS = 5  # it is short, since the check holds a thread that all gated calls share
_READ_AT_ONCE_BYTES = 64 * 1024


class CallsEndpoint:
    """Answers authenticated requests. A call that has started goes on without its client."""

    def __init__(self) -> None:
        self._stopping = asyncio.Event()
        self._requests: dict[asyncio.Task[Any] | None, ToolClient | None] = {}
        """Those that are being answered, each with the client on which its tool runs."""

    async def answer(self, request: Request, caller: Caller, tool: str) -> Response:
        """Raises what `refusal` turns into a response."""
        body = await body_of(request)
        task = asyncio.create_task(self._answer(request, caller, tool, body))
        self._requests[task] = None
        task.add_done_callback(self._requests.pop)
        return await asyncio.shield(task)

    def stop_waiting(self) -> None:
        """From now on, a call that has not started is told to call again."""
        self._stopping.set()

    async def finished(self, client: ToolClient | None = None) -> None:
        """Waits for the calls that run on that client, or else for all."""
        if tasks := [t for t, used in self._requests.items() if t and client in (None, used)]:
            await asyncio.wait(tasks)

    async def while_wanted(
        self, request: Request, admitting: Coroutine[Any, Any, Permit | None]
    ) -> Permit | None:
        """Waits until the call is decided, its time is up, its client leaves or we stop."""
        decided = asyncio.create_task(admitting)
        ends = asyncio.ensure_future(request.receive()), asyncio.create_task(self._stopping.wait())
        await asyncio.wait([decided, *ends], return_when=asyncio.FIRST_COMPLETED)
        for each in ends:
            each.cancel()
        if decided.cancel():
            raise _stopping()
        return decided.result()

    async def _answer(self, request: Request, caller: Caller, tool: str, body: bytes) -> Response:
        server, is_small = caller.server, len(body) <= _READ_AT_ONCE_BYTES
        read = calls.read_object
        call = ToolCall.of(tool, read(body) if is_small else await asyncio.to_thread(read, body))
        if self._stopping.is_set():
            raise _stopping()
        rules = server.rules
        is_gated = rules.gate_for(call)  # first, so that nothing tells whether a denied tool exists
        try:
            await _require_tool(caller, call)
            if (present := server.gatekeeper(caller.name).rules) is not rules:
                is_gated = present.gate_for(call)
            permit = await self._admit(request, caller, call) if is_gated else None
        except AlreadyAnswered as earlier:
            failed = earlier.code == "already-failed"
            return _result(earlier.answer, failed, {"Idempotent-Replayed": "true"})
        return await self._run(caller, tool, body, permit)

    async def _admit(self, request: Request, caller: Caller, call: ToolCall) -> Permit | None:
        server, loop = caller.server, asyncio.get_running_loop()
        preferred = _PREFERRED_WAIT.search(",".join(request.headers.getlist("prefer")))
        seconds = min(int(preferred[1]) if preferred else WAIT_SECONDS, server.rules.wait)

        def on_wait(why: CowitnessError) -> None:
            if not preferred and why.code in _ONLY_PEOPLE_HELP:
                raise why

        def confirm() -> None:
            caller.confirm()
            try:
                asyncio.run_coroutine_threadsafe(server.client.ready(), loop).result(_READY_SECONDS)
            except TimeoutError:
                raise UpstreamFailed("The server did not answer in time.") from None

        admit = server.gatekeeper(caller.name).admit
        admitting = admit(call, seconds=seconds, on_wait=on_wait, confirm=confirm)
        return await self.while_wanted(request, admitting)

    async def _run(self, caller: Caller, tool: str, body: bytes, permit: Permit | None) -> Response:
        server = caller.server
        self._requests[asyncio.current_task()] = client = server.client
        outcomes = Outcomes(server.gatekeeper(caller.name), server.remark)
        try:
            outcome = _outcome(await client.call(tool, body))
        except CowitnessError as error:
            if permit and isinstance(error, UpstreamFailed) and error.may_have_run:
                outcomes.doubt(permit, error)
            elif permit:
                await outcomes.finish(permit, ToolOutcome("failed", error.message))
            raise
        if permit:
            await outcomes.finish(permit, outcome)
        return _result(str(outcome.answer), outcome.result == "failed")


async def body_of(request: Request) -> bytes:
    """Raises `wrong-method` unless it is a POST, or `too-large`."""
    if request.method != "POST":
        raise InvalidInput("wrong-method", "Use POST.")
    return await receive_body(request, calls.MESSAGE_BYTES) or b"{}"


def refusal(error: Exception) -> Response:
    """What an agent is told of any failure. It never has a hint, which is for the operator."""
    match error:
        case Unauthenticated():
            return problem(401, error)
        case NotFound(code="unknown-server" | "unknown-tool" | "unknown-route"):
            return problem(404, error)
        case InvalidInput(code="wrong-method"):
            return problem(405, error, {"Allow": "POST"})
        case UpstreamFailed():
            return problem(502, error)
        case CowitnessError(code="bad-config"):  # such as a secret that cannot be read
            return problem(502, UpstreamFailed("The gateway cannot connect to the server."))
        case CowitnessError() if not isinstance(error, Unavailable | VerificationFailed):
            code, words = error.code, calls.not_run(error)
            if calls.is_temporary(error):
                again = {"Retry-After": "5" if code in _ONLY_PEOPLE_HELP else "1"}
                return JSONResponse({"code": code, "detail": words}, 202, again)
            if code in calls.MALFORMED:
                return problem(413 if code == "too-large" else 400, InvalidInput(code, words))
            return problem(403, Refused(code, words))
    return answer_for(error)


async def _require_tool(caller: Caller, call: ToolCall) -> None:
    """If the server is down, the retry of a call that has run still raises `AlreadyAnswered`."""

    def never() -> None:
        raise UpstreamFailed("The server is down.")

    try:
        await caller.server.require_tool(call.tool)
    except UpstreamFailed:
        try:
            await caller.server.gatekeeper(caller.name).admit(call, seconds=0, confirm=never)
        except CowitnessError as error:
            if isinstance(error, AlreadyAnswered):
                raise
        raise


def _outcome(line: bytes) -> ToolOutcome:
    """How the call ended, with an answer in the form of a result. Raises `upstream-lost`."""
    response = messages.leniently(line)
    if (outcome := messages.outcome(response, line)) is None:
        cause = "The tool gave no final result. One that asks for input needs an MCP client."
        raise UpstreamFailed(cause, may_have_run=True)
    if outcome.answer is not None:
        return outcome
    result = messages.tool_result(messages.text_of(response), is_error=True)
    return outcome._replace(answer=json.dumps(result))


def _result(answer: str, failed: bool, headers: dict[str, str] | None = None) -> Response:
    return Response(answer, 502 if failed else 200, headers, "application/json")


def _stopping() -> CallAgain:
    return CallAgain("stopping", "The gateway is stopping.")
