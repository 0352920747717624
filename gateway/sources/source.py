"""The table of one witness, oracle or verifier: where it gets its answers."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cowitness.common.settings import Secret, SecretHeaders, Section, Surroundings, bad_config
from cowitness.common.text import fold, quoted
from cowitness.consensus.format.durations import Seconds
from cowitness.gateway.sources.fields import check_paths
from cowitness.gateway.sources.lookup import Lookup
from cowitness.gateway.sources.parameters import EVENT
from cowitness.gateway.sources.program import CommandTemplate, SourceCommand
from cowitness.gateway.sources.queries import PLACE, JsonTemplate, PromQuery, SqlQuery, UrlTemplate
from cowitness.gateway.upstreams import Upstream
from cowitness.ledger.judging import Command, Model

_SETTINGS = {
    "sql": ("database", "fields"),
    "http": ("method", "body", "headers", "ca_file", "fields"),
    "prometheus": ("query", "headers", "ca_file", "fields"),
    "tool": ("server", "arguments", "fields"),
    "command": ("env",),
    "model": ("instructions", "output"),
}
"""Each kind of source, and the settings that go with it."""
_REQUIRED = {"sql": "database", "prometheus": "query", "tool": "server"}


def _checked_by(check: Callable[[Any], object]) -> AfterValidator:
    """A setting keeps the value that was written, once `check` has raised no ValueError."""

    def checked(value: object) -> object:
        check(value)
        return value

    return AfterValidator(checked)


def _names_in(url: Secret | None) -> set[str]:
    """A URL that is kept outside the file is checked only when it is read."""
    return UrlTemplate(url.text).names if url and url.text is not None else set()


def _check_headers(headers: dict[str, Secret]) -> None:
    if any(PLACE.search(secret.text or "") for secret in headers.values()):
        raise ValueError("a {parameter} may not stand in a header")


class Source(Section):
    """The settings that docs/witnesses.md describes. With none, someone else runs the witness."""

    sql: Annotated[str, _checked_by(SqlQuery)] | None = None
    database: Secret | None = None
    http: Annotated[Secret, _checked_by(_names_in)] | None = None
    method: Literal["GET", "POST"] | None = None
    body: Annotated[Any, _checked_by(JsonTemplate)] = None
    prometheus: Annotated[Secret, _checked_by(_names_in)] | None = None
    query: Annotated[str, _checked_by(PromQuery)] | None = None
    headers: Annotated[SecretHeaders, _checked_by(_check_headers)] = {}
    ca_file: str | None = None
    tool: str | None = None
    server: str | None = None
    arguments: Annotated[dict[str, Any], _checked_by(JsonTemplate)] = {}
    fields: Annotated[dict[str, str], _checked_by(check_paths)] = {}
    command: Annotated[list[str], Field(min_length=1), _checked_by(CommandTemplate)] | None = None
    env: dict[str, Secret] = {}
    model: str | None = None
    instructions: str | None = None
    output: Literal["tool", "native", "prompted"] = "tool"
    evidence: bool | None = None
    """By default a lookup signs its query and its answer only for a policy that requires it."""
    budget: Seconds = 60.0

    @property
    def kind(self) -> str | None:
        return next((kind for kind in _SETTINGS if getattr(self, kind) is not None), None)

    @property
    def parameters(self) -> set[str]:
        """The names in its placeholders."""
        return set().union(
            _names_in(self.http or self.prometheus),
            SqlQuery(self.sql).names if self.sql else (),
            PromQuery(self.query or "").names,
            JsonTemplate([self.arguments, self.body or ""]).names,
            CommandTemplate(self.command).names if self.command else (),
        )

    @property
    def needs(self) -> set[str]:
        """The parameters that an event must give, as told arguments or as labels."""
        return self.parameters - {EVENT}

    def check_role(self, role: str) -> None:
        """Raises ValueError if it cannot answer in that role."""
        if role == "verifier" and self.kind not in ("command", "model", None):
            raise ValueError("a verifier is a `command` or a `model`")
        if role == "verifier" and (self.parameters or self.evidence):
            raise ValueError("a verifier reads only its brief: it has no {parameter} or evidence")

    def answerer(
        self, role: str, surroundings: Surroundings, upstreams: Mapping[str, Upstream]
    ) -> Lookup | Command | Model | None:
        """Reads its secrets, and connects to nothing yet. `upstreams` are the file's servers.

        Raises `bad-config`, `missing-extra`, `no-such-command` or `bad-model`.
        """
        try:
            self.check_role(role)
        except ValueError as error:
            raise bad_config(str(self.kind), str(error)) from None
        if self.sql and self.database:
            from cowitness.gateway.sources.sql import SqlLookup

            return SqlLookup(self, surroundings.reveal(self.database), surroundings)
        if url := self.http or self.prometheus:
            from cowitness.gateway.sources.web import HttpLookup, PrometheusLookup

            return (HttpLookup if self.http else PrometheusLookup)(self, url, surroundings)
        if self.server is not None:
            from cowitness.gateway.sources.tool import ToolLookup

            for name, upstream in upstreams.items():
                if fold(name) == fold(self.server):
                    return ToolLookup(self, upstream, surroundings)
            raise bad_config("server", f"the file has no server {quoted(self.server)}")
        if self.model is not None:
            model = Model(self.model, instructions=self.instructions, output=self.output)
            model.cited_as = self.model if self.evidence else None
            return model
        return SourceCommand(self, self.command, surroundings) if self.command else None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        given = self.model_fields_set & Source.model_fields.keys()
        if len(kinds := [kind for kind in _SETTINGS if kind in given]) > 1:
            raise ValueError(f"it has one source, so not both `{kinds[0]}` and `{kinds[1]}`")
        own = {self.kind, "evidence", "budget", *_SETTINGS[self.kind]} if self.kind else set()
        if stray := sorted(given - own):
            fitting = [kind for kind in _SETTINGS if stray[0] in _SETTINGS[kind]] or _SETTINGS
            raise ValueError(f"`{stray[0]}` goes with `{'` or `'.join(fitting)}`")
        if (required := _REQUIRED.get(self.kind or "")) and required not in given:
            raise ValueError(f"`{self.kind}` needs `{required}`")
        if self.method == "GET" and self.body is not None:
            raise ValueError("a `body` is sent with POST")
        return self
