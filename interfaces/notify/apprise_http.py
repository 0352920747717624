"""Brings Apprise's requests under our proxy and TLS settings, and shows us their answers.

Its plugins call `requests` themselves, and report only success or failure. So importing this puts
an adapter under `requests`, which changes nothing outside a `watched` block.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

import requests

from cowitness.common.http_client import HttpAnswer, retry_after
from cowitness.common.network import proxy_for, tls_context

_answers = ContextVar[list[HttpAnswer] | None]("answers", default=None)


@contextmanager
def watched() -> Iterator[list[HttpAnswer]]:
    """Collects the answers to the block's requests, without their bodies."""
    token = _answers.set(answers := list[HttpAnswer]())
    try:
        yield answers
    finally:
        _answers.reset(token)


class _WatchedAdapter(requests.adapters.HTTPAdapter):
    def send(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        if (answers := _answers.get()) is None:
            return super().send(request, *args, **options)
        proxy = proxy_for(urlsplit(request.url))
        options["proxies"] = {"all": proxy} if proxy else {}
        response = super().send(request, *args, **options)
        answers.append(HttpAnswer(response.status_code, b"", retry_after(response.raw)))
        return response

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https" and _answers.get() is not None:
            pool["ssl_context"] = tls_context()
        return host, pool


vars(requests.sessions)["HTTPAdapter"] = _WatchedAdapter
