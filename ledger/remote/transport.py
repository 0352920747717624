"""Calls the routes of one cowitness server, with retries, and turns its problems into errors."""

import os
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast
from urllib.parse import urlencode

import tenacity
from pydantic import ValidationError

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.common.http_client import Client, Oversized, RequestFailed, Untrusted
from cowitness.common.network import BASE_URL, USE_HTTPS, allows_plain_http, split_base_url
from cowitness.common.text import quoted
from cowitness.ledger.remote import messages
from cowitness.ledger.remote.messages import M, Route

RETRY_SECONDS = 30.0
FIRST_CONTACT_SECONDS = 1.0
"""A server that has never answered is more likely a wrong URL than a restart."""
ANSWER_SECONDS = 90.0  # longer than a server waits for the writers' lock
_TRANSIENT = (408, 429, 502, 503, 504)
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.02, min=0.01, max=1)


class Unauthorised(Exception):
    """The server did not accept the token. Another key of the same principal may do."""

    def __init__(self, error: CowitnessError) -> None:
        self.error = error


@dataclass
class _Transient(Exception):
    """A failure that may pass. `pause` is the seconds that the server's Retry-After asks for."""

    error: CowitnessError
    pause: float = 0


class Transport:
    def __init__(
        self, url: str, *, ca_file: str | os.PathLike[str] | None, allow_http: bool
    ) -> None:
        ca_file = os.fspath(ca_file or os.environ.get("COWITNESS_CA_FILE", "")) or None
        self.url = url.rstrip("/")
        if (parts := split_base_url(self.url)) is None:
            raise InvalidInput("bad-location", f"A server's URL is {BASE_URL}.")
        tls = _tls(ca_file) if parts.scheme == "https" else None
        if not (tls or allow_http or allows_plain_http(parts.hostname or "")):
            raise InvalidInput(
                "insecure-url",
                f"Plain HTTP to {parts.hostname} would expose tokens and claims.",
                hint=USE_HTTPS,
            )
        self._client, self._prefix = Client(parts, tls), parts.path
        self._has_answered = False
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Transient),
            wait=lambda attempt: _asked_pause(attempt) + _BACKOFF(attempt),
            stop=self._is_out_of_patience,
            sleep=time.sleep,
            reraise=True,
        )

    def call(
        self, path: str, query: Mapping[str, Any], body: bytes | None = None, token: str = ""
    ) -> bytes:
        """POSTs `body`, or GETs. Every route is idempotent, so a failure sends the same again.

        No retry comes sooner than a Retry-After asks. Raises Unauthorised if `token` is refused.
        """
        target = f"{self._prefix}/v1/{path}{'?' if query else ''}{urlencode(query)}"
        headers = {"Content-Type": "application/json"} if body else {}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            return self._retrying(self._exchange, target, body, headers)
        except _Transient as last:
            if last.pause:
                hint = f"It asks for a pause of {last.pause:.0f} s. {last.error.hint}"
                last.error.hint = hint.rstrip()
            raise last.error from None

    def get(self, route: Route[M], **query: int) -> M:
        """Calls a public route. Only the form of the answer is checked."""
        return self.parse(route, self.call(route.path, query))

    def parse(self, route: Route[M], answer: bytes) -> M:
        try:
            return route.answer.model_validate_json(answer)
        except ValidationError:
            raise bad_answer(self.url, "it is malformed") from None

    def close(self) -> None:
        self._client.close()

    def _exchange(self, target: str, body: bytes | None, headers: Mapping[str, str]) -> bytes:
        try:
            status, answer, pause = self._client.request(
                target, body, headers, seconds=ANSWER_SECONDS, most_bytes=messages.ANSWER_BYTES
            )
        except Untrusted as error:
            raise Unavailable(
                "bad-certificate",
                f"The certificate of {self.url} is not trusted: {error.reason}.",
                hint="Name its authority's file with COWITNESS_CA_FILE.",
            ) from None
        except Oversized:
            raise bad_answer(self.url, f"it has over {messages.ANSWER_BYTES:,} bytes") from None
        except RequestFailed as error:
            raise _Transient(self._unavailable(str(error))) from None
        self._has_answered = True
        if status == 200:
            return answer
        failure = self._problem(status, answer)
        if status == 401 and "Authorization" in headers:
            raise Unauthorised(failure)
        raise _Transient(failure, pause) if status in _TRANSIENT else failure

    def _is_out_of_patience(self, attempt: tenacity.RetryCallState) -> bool:
        patience = RETRY_SECONDS if self._has_answered else FIRST_CONTACT_SECONDS
        return tenacity.stop_before_delay(patience)(attempt)

    def _problem(self, status: int, answer: bytes) -> CowitnessError:
        if 300 <= status < 400:
            return bad_answer(self.url, "it is a redirect, and those are not followed")
        with suppress(ValidationError):
            return messages.Problem.model_validate_json(answer).error()
        if status in _TRANSIENT:
            return self._unavailable(f"HTTP status {status}")
        return bad_answer(self.url, f"it has HTTP status {status}")

    def _unavailable(self, cause: str) -> Unavailable:
        return Unavailable(
            "server-unavailable",
            f"No answer from {self.url}: {cause}.",
            hint="Check that it is running. If this was a write, it may have landed.",
        )


def bad_answer(url: str, why: str) -> Unavailable:
    return Unavailable(
        "bad-answer",
        f"The answer from {url} is not a cowitness server's: {why}.",
        hint="Check the URL, and any proxy in front of the server.",
    )


def _asked_pause(attempt: tenacity.RetryCallState) -> float:
    return cast(_Transient, attempt.outcome and attempt.outcome.exception()).pause


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        message = f"Cannot use {quoted(ca_file, 200)} as a CA file: {error.strerror}."
        raise InvalidInput("bad-certificate", message) from None
