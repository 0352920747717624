"""Receives Alertmanager's and Grafana's webhooks, and opens an event for each firing alert."""

import hmac
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, ValidationError, field_validator
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, Unavailable
from cowitness.common.settings import Secret, Section, Surroundings
from cowitness.common.text import nfc, printable, quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.durations import Seconds
from cowitness.interfaces.http.problems import answer_for, problem
from cowitness.interfaces.listening import Rejected, receive_body
from cowitness.ledger import Ledger, Opened
from cowitness.ledger.serving import check_can_open, open_once

BODY_BYTES = 4 * limits.MIB
MOST_ALERTS = 1000
_PLACEHOLDER = re.compile(r"\{(labels|annotations)\.([^{}]+)\}")
_PLACEHOLDER_BYTES = 1000
_SECRET = re.compile(r"[!-~]{16,1024}")

_log = logging.getLogger("cowitness.alerts")


class Alert(BaseModel):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]
    starts: Annotated[AwareDatetime, Field(alias="startsAt")]
    fingerprint: Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
    annotations: dict[str, str] | None = None


@dataclass(frozen=True)
class AlertNaming:
    """Which parts of an alert go into its event's id, labels and question."""

    in_id: Sequence[str] = ()
    """The alert's labels whose values go into the id."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """For each of the event's labels, the alert's label that gives its value."""
    question: str | None = None
    tells_labels: bool = False
    """Whether the alert's labels become the event's arguments, for witnesses to query by."""

    def __post_init__(self) -> None:
        if "{" in _PLACEHOLDER.sub("", self.question or ""):
            hint = "Write {labels.NAME} or {annotations.NAME}."
            raise InvalidInput("bad-argument", "The question has an unknown placeholder.", hint)

    def event(self, alert: Alert) -> str:
        """The fingerprint tells alerts apart, and the start tells one alert's firings apart."""
        words = [alert.labels.get(name, "") for name in ("alertname", *self.in_id)]
        unique = f"/{alert.starts.astimezone(UTC):%Y%m%dT%H%M%SZ}/{alert.fingerprint}"
        readable = _line("/".join(filter(None, words)), limits.ID_BYTES - len(unique))
        return (readable or "alert") + unique

    def terms(self, alert: Alert) -> dict[str, Any]:
        """`Ledger.open`'s arguments. A label that the alert lacks is left out."""

        def value(placeholder: re.Match[str]) -> str:
            values = getattr(alert, placeholder[1]) or {}
            return _line(values.get(placeholder[2], ""), _PLACEHOLDER_BYTES) or "(none)"

        given = {key: alert.labels.get(name, "") for key, name in self.labels.items()}
        labels = {key: _line(text, limits.ID_BYTES).strip() for key, text in given.items()}
        return {
            "event": self.event(alert),
            "labels": {key: text for key, text in labels.items() if text},
            "question": _PLACEHOLDER.sub(value, self.question) if self.question else None,
            "arguments": alert.labels if self.tells_labels else None,
        }


def _line(text: str, most_bytes: int) -> str:
    return nfc(printable(text)).strip().encode()[:most_bytes].decode(errors="ignore")


class AlertGroup(BaseModel):
    version: Literal["4", "1"]  # Alertmanager's, and Grafana's
    alerts: Annotated[list[Alert], Field(max_length=MOST_ALERTS)]
    truncated: Annotated[int | None, Field(alias="truncatedAlerts", ge=0, lt=2**63)] = None


class AlertReceiver:
    """Calls `open_event` for each firing alert, with the id and terms that `naming` gives it."""

    def __init__(self, open_event: Callable[..., Opened], secret: str, naming: AlertNaming) -> None:
        if not _SECRET.fullmatch(secret):
            raise InvalidInput(
                "bad-secret",
                "The bearer secret must be 16 to 1,024 ASCII characters, with no spaces.",
                hint="Make one with: openssl rand -hex 32",
            )
        self._open_event, self._naming = open_event, naming
        self._authorization = f"Bearer {secret}".encode()
        self.app = Starlette(routes=[Route("/", self.receive, methods=["POST"])])

    @classmethod
    def of(cls, ledger: Ledger, secret: str, naming: AlertNaming, **terms: Any) -> "AlertReceiver":
        """One that opens events on these `terms`. Raises now what each opening would."""
        receiver = cls(partial(open_once, ledger, **terms), secret, naming)
        check_can_open(ledger, **terms, labels=naming.labels, question=naming.question or None)
        return receiver

    async def receive(self, request: Request) -> Response:
        given = request.headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(given, self._authorization):
            return problem(401, Refused("bad-token", "The bearer secret is missing or wrong."))
        try:
            events, truncated = self._firing(await receive_body(request, BODY_BYTES))
            if truncated:
                _log.warning(
                    "The sender left %d alerts out, so no event is opened for them. Raise its "
                    "max_alerts, up to 1000, or group by more labels.",
                    truncated,
                )
            opened = await run_in_threadpool(self._open_all, events)
            return JSONResponse(
                {"events": opened} | ({"truncated": truncated} if truncated else {})
            )
        except Rejected as rejected:
            if rejected.status == 413:
                hint = "Set max_alerts in Alertmanager."
                rejected.error = InvalidInput("too-large", "A request may have 4 MiB.", hint)
            _log.warning("%s", rejected.error)
            return answer_for(rejected)
        except CowitnessError as error:
            _log.warning("%s", printable(str(error)))
            return answer_for(error)  # Alertmanager retries a 5xx

    def _firing(self, body: bytes) -> tuple[list[dict[str, Any]], int | None]:
        try:
            group = AlertGroup.model_validate_json(body)
            firing = [each for each in group.alerts if each.status == "firing"]
            return [self._naming.terms(each) for each in firing], group.truncated
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            cause = f"{quoted('.'.join(map(str, first['loc'])))}: {first['msg']}"
        except OverflowError:
            cause = "a time is out of range"
        raise InvalidInput("bad-request", f"That is not an alerting webhook: {cause}.")

    def _open_all(self, events: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """One that is refused does not keep the others from being opened."""
        opened, refusals = [], []
        for event in events:
            try:
                terms = self._open_event(**event)
            except Unavailable:
                raise
            except CowitnessError as error:
                refusals.append(error)
                continue
            opened.append({"event": terms.event, "repeated": terms.repeated})
            if not terms.repeated:
                _log.info("Opened %s", quoted(terms.event, limits.ID_BYTES))
        if refusals:
            raise refusals[0]
        return opened


class AlertSettings(Section):
    """`[alerts.NAME]` in `cowitness.toml`. NAME is also the opener that signs its events."""

    secret: Secret
    policy: str = "majority"
    witnesses: list[str] = []
    oracles: list[str] = []
    orgs: list[str] | None = None
    deadline: Seconds | None = None
    question: str | None = None
    in_id: list[str] = []
    labels: dict[str, str] = {}

    @field_validator("labels", mode="before")
    @classmethod
    def _under_their_own_names(cls, labels: object) -> object:
        return {str(name): name for name in labels} if isinstance(labels, list) else labels

    @field_validator("question")
    @classmethod
    def _can_be_filled_in(cls, question: str) -> str:
        try:
            AlertNaming(question=question)
        except InvalidInput as error:
            raise ValueError(str(error)) from None
        return question

    def receiver(self, ledger: Ledger, surroundings: Surroundings) -> AlertReceiver:
        naming = AlertNaming(self.in_id, self.labels, self.question, tells_labels=True)
        terms = self.model_dump(include={"policy", "witnesses", "oracles", "orgs", "deadline"})
        return AlertReceiver.of(ledger, surroundings.reveal(self.secret), naming, **terms)
