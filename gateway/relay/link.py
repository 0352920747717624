"""One connection to a server: sends lines in order, and gives each answer to whoever asked."""

import asyncio
import secrets
from collections.abc import Callable

from cowitness.gateway import messages
from cowitness.gateway.messages import SUBSCRIPTION, Message, part
from cowitness.gateway.relay.requests import McpRequest
from cowitness.gateway.splicing import replaced
from cowitness.gateway.upstreams import Connection

Answered = Callable[[bytes, Message], None]
"""Takes the server's answer, or nothing if the server ended without one."""


class ServerLink:
    """If clients share it, the server sees random ids and progress tokens in place of theirs."""

    def __init__(self, connection: Connection, is_shared: bool) -> None:
        self._connection, self._is_shared = connection, is_shared
        self._outbox: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._asked: dict[str, tuple[McpRequest, Answered]] = {}
        self._by_token: dict[str, McpRequest] = {}
        self.has_ended = False

    async def write(self) -> None:
        """Sends what is queued, until `hang_up`."""
        while line := await self._outbox.get():
            await self._connection.send(line)

    def tell(self, line: bytes) -> None:
        self._outbox.put_nowait(line)

    def hang_up(self) -> None:
        self._outbox.put_nowait(None)

    def ask(self, request: McpRequest, answered: Answered) -> None:
        line = request.line
        if self._is_shared or request.is_task:
            request.key = _new_id()
            line = replaced(line, ["id"], request.key)
        if request.token is not None:
            self._by_token[self._token_of(request)] = request
            if self._is_shared:
                line = replaced(line, ("params", "_meta", "progressToken"), request.key)
        self._send(request, line, answered)

    async def call(self, method: str, params: Message) -> tuple[bytes, Message]:
        """Makes a request of the relay's own, and returns the response."""
        response: asyncio.Future[tuple[bytes, Message]] = asyncio.get_running_loop().create_future()
        line = messages.encoded(id=_new_id(), method=method, params=params)
        request = McpRequest(line, messages.leniently(line), lambda *_: None)
        self._send(request, line, lambda *answer: response.set_result(answer))
        return await asyncio.shield(response)

    def asked(self, key: str) -> McpRequest | None:
        return self._asked[key][0] if key in self._asked else None

    def awaited_calls(self) -> bool:
        """Whether a tool is running whose call has not been cancelled."""
        return any(
            e.method == messages.CALL and not e.is_cancelled for e, _ in self._asked.values()
        )

    def cancel(self, request: McpRequest) -> None:
        self.tell(messages.encoded(method=messages.CANCELLED, params={"requestId": request.key}))

    def forget(self, request: McpRequest) -> None:
        self._asked.pop(request.key, None)
        if self._by_token.get(self._token_of(request)) is request:
            del self._by_token[self._token_of(request)]

    def takes(self, line: bytes, message: Message) -> bool:
        """Whether the server's message belongs to a request, which has then been given it."""
        if "method" in message:
            return self._takes_notice(line, message["method"], part(message, "params"))
        if not (found := self._asked.get(str(message.get("id")))):
            return False
        request, answered = found
        self.forget(request)
        if request.key != str(own := request.message["id"]):
            line = replaced(line, ["id"], own)
            if SUBSCRIPTION in part(part(message, "result"), "_meta"):
                line = replaced(line, ("result", "_meta", SUBSCRIPTION), own)
        answered(line, message)
        return True

    def end(self) -> None:
        self.has_ended = True
        for key in list(self._asked):
            self.lose(key)

    def lose(self, key: str) -> None:
        """For a request that the server will not answer."""
        request, answered = self._asked[key]
        self.forget(request)
        answered(b"", {})

    def _send(self, request: McpRequest, line: bytes, answered: Answered) -> None:
        if self.has_ended:
            return answered(b"", {})
        self._asked[request.key] = request, answered
        self.tell(line)

    def _takes_notice(self, line: bytes, method: object, params: Message) -> bool:
        if method == messages.PROGRESS:
            if request := self._by_token.get(str(params.get("progressToken"))):
                if self._is_shared:
                    line = replaced(line, ("params", "progressToken"), request.token)
                request.pass_progress(line, params.get("progress"))
            return request is not None
        if not self._is_shared:
            return False
        if request := self.asked(str(part(params, "_meta").get(SUBSCRIPTION))):
            line = replaced(line, ("params", "_meta", SUBSCRIPTION), request.message["id"])
            request.deliver(line, False)
        elif method == messages.LOG:  # it names no request, so it is safe only if there is one
            running = [e for e, _ in self._asked.values() if e.method != messages.LISTEN]
            if len(running) == 1:
                running[0].deliver(line, False)
        return True

    def _token_of(self, request: McpRequest) -> str:
        return request.key if self._is_shared else str(request.token)


def _new_id() -> str:
    return f"cowitness-{secrets.token_hex(12)}"
