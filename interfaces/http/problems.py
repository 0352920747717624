"""Every error as application/problem+json, with the code that Python and the command line use."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from cowitness.common.errors import (
    CowitnessError,
    InvalidInput,
    NotFound,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.common.text import printable
from cowitness.interfaces.listening import Rejected
from cowitness.ledger.serving import messages

MEDIA_TYPE = "application/problem+json"
DESCRIBED: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "A problem. Its `code` is stable.",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
}

# Refused for who asks (403). Any other refusal is for the state of the ledger (409).
_FORBIDDEN = {
    "blind",
    "ledger-only",
    "missing-role",
    "not-human",
    "not-permitted",
    "own-action",
    "own-approval",
    "own-event",
    "own-release",
    "own-request",
    "own-ruling",
    "own-verdict",
    "party-to-event",
    "retired-key",
    "revoked",
    "unknown-key",
    "unlisted-actor",
    "wrong-organisation",
}
_SERVER_S_OWN = {
    "no-private-key",
    "exposed-key",
    "no-ledger",
    "passphrase-needed",
    "wrong-passphrase",
    "no-key-file",
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def problem(
    status: int, error: CowitnessError, headers: Mapping[str, str] | None = None
) -> Response:
    kinds = (name for name, kind in messages.KINDS.items() if isinstance(error, kind))
    body = messages.Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=printable(error.message),
        code=error.code,
        kind=next(kinds, "unavailable"),
        hint=printable(error.hint),
        index=getattr(error, "index", None),
    )
    headers = {**_HEADERS.get(status, {}), **(headers or {})}
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def answer_for(error: Exception) -> Response:
    match error:
        case Rejected():
            return problem(error.status, error.error)
        case CowitnessError() if error.code in _SERVER_S_OWN:
            return _server_fault(Unavailable("server-unavailable", error.message, error.hint))
        case Unavailable() | VerificationFailed():
            return _server_fault(error)
        case NotFound():
            return problem(404, error)
        case Refused():
            return problem(403 if error.code in _FORBIDDEN else 409, error)
        case CowitnessError():
            return problem(413 if error.code == "too-large" else 400, error)
        case HTTPException():
            return problem(error.status_code, _routing_error(error), error.headers)
    logging.getLogger("cowitness").error("A request failed.", exc_info=error)
    return problem(500, Unavailable("internal-error", "The server failed.", "Its log says why."))


def _server_fault(error: Unavailable | VerificationFailed) -> Response:
    """The cause may name a host, a path or a hidden event, so only the operator reads it."""
    logging.getLogger("cowitness").error("%s: %s", error.code, printable(str(error)))
    hint = "The server's log has the cause."
    if isinstance(error, Unavailable):
        return problem(503, Unavailable(error.code, "The server cannot do that now.", hint))
    message = f"The server's own check of its ledger failed ({error.code})."
    return problem(500, VerificationFailed(error.code, message, hint, error.index))


def _routing_error(error: HTTPException) -> CowitnessError:
    if error.status_code == 404:
        return NotFound(
            "unknown-route",
            "There is no such route.",
            hint="See /v1/openapi.json. A ledger's URL is the server's, without /v1.",
        )
    code = "wrong-method" if error.status_code == 405 else "bad-request"
    return InvalidInput(code, f"{error.detail}.")
