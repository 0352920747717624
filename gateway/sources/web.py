"""Witnesses that ask a server over HTTP: any JSON API, and Prometheus."""

import logging
from base64 import b64encode
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import unquote, urlencode

from cowitness.common.http_client import Client, HttpAnswer, RequestFailed
from cowitness.common.network import USE_HTTPS, allows_plain_http
from cowitness.common.settings import Secret, Surroundings, bad_config
from cowitness.gateway.sources.lookup import ANSWER_BYTES, Lookup, read_answer
from cowitness.gateway.sources.parameters import Parameters
from cowitness.gateway.sources.queries import PLACE, PromQuery, UrlTemplate
from cowitness.gateway.sources.source import Source
from cowitness.ledger.judging import NoAnswer, Question


class _WebLookup(Lookup):
    """Keeps connections to the one host of its URL. Raises `bad-config`."""

    def __init__(self, source: Source, url: Secret, surroundings: Surroundings) -> None:
        logging.getLogger("urllib3").setLevel(logging.ERROR)  # below that it logs the URL
        text, setting = surroundings.reveal(url), str(source.kind)
        try:
            self._url = UrlTemplate(text)
        except ValueError as error:
            raise bad_config(setting, str(error)) from None
        origin = self._url.origin
        if origin.scheme == "http" and not allows_plain_http(origin.hostname or ""):
            raise bad_config(setting, "plain HTTP is only for this machine", USE_HTTPS)
        super().__init__(source, surroundings)
        self.names |= self._url.names
        self._is_secret = url.text is None
        self.secrets.add_url(PLACE.sub("", text), is_secret=self._is_secret)
        given = {name.lower(): secret for name, secret in source.headers.items()}
        if login := self._url.login:
            pair = unquote(login if ":" in login else f"{login}:").encode()
            given.setdefault("authorization", Secret(f"Basic {b64encode(pair).decode()}"))
        self._headers = {"accept": "application/json"} | surroundings.headers(given)
        self.secrets.add_settings(given, surroundings)
        self._client = Client(origin, surroundings.trusting(source.ca_file))

    def connect(self) -> None:
        try:
            self._client.reach(self.source.budget)
        except RequestFailed as error:
            raise self._failed(error) from None

    def close(self) -> None:
        self._client.close()

    def _send(self, target: str, body: bytes | None = None) -> HttpAnswer:
        headers = ({"content-type": "application/json"} if body else {}) | self._headers
        try:
            return self._client.request(
                target, body, headers, seconds=self.source.budget, most_bytes=ANSWER_BYTES
            )
        except RequestFailed as error:
            raise self._failed(error) from None

    def _failed(self, error: RequestFailed) -> NoAnswer:
        return NoAnswer(f"The request to {self._url.origin.netloc} failed: {error}.")


class HttpLookup(_WebLookup):
    """Reads the JSON that a URL answers with."""

    def fetch(self, parameters: Parameters) -> tuple[str, object]:
        source, target = self.source, self._url.fill(parameters)
        body = None if source.method != "POST" else ""
        if source.body is not None:
            body = self.json_for(source.body, parameters)
        answer = self._send(target, None if body is None else body.encode())
        _require_success(answer)
        # Any part of a URL that is kept outside the file may be the secret.
        shown = f"/*** {urlencode(parameters)}" if self._is_secret else target
        query = f"{'GET' if body is None else 'POST'} {self._url.origin.geturl()}{shown}"
        return f"{query} {body or ''}".rstrip(), read_answer(answer.body)


class PrometheusLookup(_WebLookup):
    """Reads the one series of an instant query, as `value` and `labels`."""

    def fetch(self, parameters: Parameters) -> tuple[str, object]:
        query = PromQuery(self.source.query or "").fill(parameters)
        asked = urlencode({"query": query, "timeout": f"{self.source.budget:.3f}"})
        path, _, own = self._url.fill(parameters).partition("?")
        answer = self._send(f"{path.rstrip('/')}/api/v1/query?{own and f'{own}&'}{asked}")
        _require_success(answer, _error_in(answer))
        series: Any
        match read_answer(answer.body):
            case {"warnings": [warning, *_]}:
                raise NoAnswer(f"Its answer may be incomplete: {warning}")
            case {"status": "success", "data": {"resultType": "vector", "result": list(series)}}:
                pass
            case {"status": "success", "data": {"resultType": "scalar", "result": sample}}:
                series = [{"metric": {}, "value": sample}]
            case _:
                raise NoAnswer("Its answer is not an instant vector or a scalar.")
        match series:
            case [{"metric": labels, "value": [at, str(value)]}]:
                return query, {"value": Decimal(value), "labels": labels, "time": at}
            case [_]:
                raise NoAnswer("The query gave a histogram, and no number.")
        raise NoAnswer(f"The query gave {len(series) or 'no'} series, and must give one.")

    def paths(self, question: Question) -> dict[str, str]:
        if not self.source.fields and len(question.fields) > 1:
            raise NoAnswer("It is asked for several fields, so it needs `fields`.")
        return self.source.fields or dict.fromkeys(question.fields or ["value"], "value")


def _require_success(answer: HttpAnswer, cause: object = None) -> None:
    if 300 <= answer.status < 400:
        cause = "a redirect, which is not followed"
    if not 200 <= answer.status < 300:
        raise NoAnswer(f"The server answered {answer.status}{f': {cause}' if cause else ''}.")


def _error_in(answer: HttpAnswer) -> object:
    with suppress(NoAnswer, TypeError, KeyError):
        return read_answer(answer.body)["error"]
    return None
