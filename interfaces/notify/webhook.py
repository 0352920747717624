"""Sends a notice as one signed POST, as the Standard Webhooks specification says."""

import base64
import hmac
import json
import logging
import time
from contextlib import closing, suppress
from http import HTTPStatus
from urllib.parse import SplitResult

from cowitness.common.errors import InvalidInput
from cowitness.common.http_client import Client, RequestFailed
from cowitness.common.network import USE_HTTPS, allows_plain_http, split_url
from cowitness.ledger.serving import SEND_SECONDS, Gone, NotDelivered, Notice

_SECRET_BYTES = range(24, 65)


class Webhook:
    def __init__(self, url: str, secret: str) -> None:
        parts, self._key = _split(url), _key(secret)
        self.fingerprint = int.from_bytes(hmac.digest(self._key, url.encode(), "sha256")[:4])
        """Tells this endpoint from the next one under the same name, and reveals neither."""
        self._client = Client(parts)
        self._target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        logging.getLogger("urllib3").setLevel(logging.ERROR)  # below that it logs the secret URL

    def __call__(self, notice: Notice) -> None:
        message = {"type": notice.type, "timestamp": notice.timestamp, "data": notice.data}
        body, sent = json.dumps(message).encode(), str(int(time.time()))
        signature = hmac.digest(self._key, f"{notice.id}.{sent}.".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "webhook-id": notice.id,
            "webhook-timestamp": sent,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with closing(self._client) as client:
                status, _, asked = client.request(
                    self._target, body, headers, seconds=SEND_SECONDS, most_bytes=None
                )
        except RequestFailed as error:
            raise NotDelivered(f"No answer: {error}.") from None
        if status == HTTPStatus.GONE:
            raise Gone
        if not 200 <= status < 300:
            moved = ", and redirects are not followed" if 300 <= status < 400 else ""
            raise NotDelivered(f"It answered with HTTP status {status}{moved}.", asked, status)


def _split(url: str) -> SplitResult:
    if (parts := split_url(url)) is None:
        raise InvalidInput(
            "bad-config", "A webhook's URL is http:// or https://, in ASCII, with no password."
        )
    if parts.scheme == "http" and not allows_plain_http(parts.hostname or ""):
        raise InvalidInput("insecure-url", "Plain HTTP would expose its messages.", USE_HTTPS)
    return parts


def _key(secret: str) -> bytes:
    with suppress(ValueError):
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        if secret.startswith("whsec_") and len(key) in _SECRET_BYTES:
            return key
    raise InvalidInput(
        "bad-config",
        "A webhook's secret is whsec_ and then 24 to 64 random bytes in base64.",
        hint='Make one with: echo "whsec_$(openssl rand -base64 32)"',
    )
