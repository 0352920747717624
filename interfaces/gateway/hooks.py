"""`POST /hook/rules`, `/hook/before` and `/hook/after`: what a coding agent's hook asks.

The hook runs on the agent's machine, so nothing that it sends says which rule applies.
"""

import asyncio
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from cowitness.common.errors import InvalidInput, NotFound, Refused
from cowitness.gateway import calls
from cowitness.gateway.calls import ToolCall, ToolOutcome
from cowitness.interfaces.gateway.callers import Caller
from cowitness.interfaces.gateway.calls import CallsEndpoint, body_of

_Text = Annotated[str, Field(min_length=1)]


class _HookRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    ref: _Text


class _BeforeCall(_HookRequest):
    tool: str
    arguments: dict[str, Any]
    directory: str | None
    home: _Text
    caveat: str = ""
    facts: dict[str, str] | None = None
    links: dict[str, str]

    def call(self) -> ToolCall:
        call = ToolCall.of(self.tool, self.arguments, self.directory)
        return call._replace(home=self.home, caveat=self.caveat, facts=self.facts, links=self.links)


class _AfterCall(_HookRequest):
    permit: tuple[str, str]
    result: Literal["done", "failed", "unknown"]
    output: str


async def answer_hook(
    request: Request, caller: Caller, step: str, endpoint: CallsEndpoint
) -> Response:
    """A refusal has the cause alone, since the hook puts it into words for the agent."""
    if step not in ("rules", "before", "after"):
        raise NotFound("unknown-route", "Use /hook/rules, /hook/before or /hook/after.")
    body = await body_of(request)
    if step == "rules":
        rules = calls.write_json(caller.server.rules.table)
        return Response(f"{rules}\n", media_type="application/json")
    try:
        given = await asyncio.to_thread(calls.read_object, body)
        if step == "after":
            await asyncio.to_thread(_record, caller, _AfterCall.model_validate(given))
            return JSONResponse({})
        return await _admit(request, caller, _BeforeCall.model_validate(given), endpoint)
    except ValidationError:
        message = "That is no request of a hook's. Give it the gateway's release of cowitness."
        raise InvalidInput("bad-call", message) from None
    except (Refused, InvalidInput, NotFound) as error:
        if error.code == "bad-config":  # which names the gateway's files or variables
            raise
        status = 202 if calls.is_temporary(error) else 403
        return JSONResponse({"code": error.code, "detail": error.message}, status)


async def _admit(
    request: Request, caller: Caller, asked: _BeforeCall, endpoint: CallsEndpoint
) -> Response:
    gatekeeper = caller.server.gatekeeper(caller.name)
    seconds = min(gatekeeper.rules.wait, calls.WAIT_SECONDS)
    admit = gatekeeper.admit(asked.call(), seconds=seconds, confirm=caller.confirm, ref=asked.ref)
    permit = await endpoint.while_wanted(request, admit)
    return JSONResponse({"permit": [permit.event, permit.authorisation] if permit else None})


def _record(caller: Caller, ended: _AfterCall) -> None:
    gatekeeper = caller.server.gatekeeper(caller.name)
    action = gatekeeper.running(*ended.permit, ended.ref)
    gatekeeper.finish(action, ToolOutcome(ended.result, ended.output))
