"""Calls the routes of one cowitness server, with retries, and turns its problems into errors."""

import os
import random
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from pydantic import ValidationError

from cowitness.common.errors import CowitnessError, InvalidInput, Unavailable
from cowitness.common.http_client import Client, NoAnswer, Oversized, Untrusted
from cowitness.common.network import BASE_URL, USE_HTTPS, allows_plain_http, split_base_url
from cowitness.common.text import quoted
from cowitness.ledger.remote import messages

RETRY_SECONDS = 30.0
FIRST_CONTACT_SECONDS = 1.0
"""A server that has never answered is more likely a wrong URL than a restart."""
ANSWER_SECONDS = 90.0  # longer than a server waits for the writers' lock
_TRANSIENT = (408, 429, 502, 503, 504)


class Unauthorised(Exception):
    """The server did not accept the token. Another key of the same principal may do."""

    def __init__(self, error: CowitnessError) -> None:
        self.error = error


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
        started, pause = time.monotonic(), 0.02
        while True:
            asked = 0.0
            try:
                status, answer, asked = self._client.request(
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
            except NoAnswer as error:
                failure: CowitnessError = self._unavailable(str(error))
            else:
                self._has_answered = True
                if status == 200:
                    return answer
                failure = self._problem(status, answer)
                if status == 401 and token:
                    raise Unauthorised(failure)
                if status not in _TRANSIENT:
                    raise failure
            patience = RETRY_SECONDS if self._has_answered else FIRST_CONTACT_SECONDS
            if time.monotonic() + asked + pause > started + patience:
                if asked:
                    failure.hint = f"It asks for a pause of {asked:.0f} s. {failure.hint}".rstrip()
                raise failure
            time.sleep(asked + random.uniform(pause / 2, pause))  # noqa: S311
            pause = min(2 * pause, 1.0)

    def close(self) -> None:
        self._client.close()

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


def _tls(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        message = f"Cannot use {quoted(ca_file, 200)} as a CA file: {error.strerror}."
        raise InvalidInput("bad-certificate", message) from None
