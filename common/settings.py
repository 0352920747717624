"""What the tables of `cowitness.toml` are made of: strict sections, secrets and lengths of time."""

import os
import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

from cowitness.common.errors import InvalidInput
from cowitness.common.network import tls_context
from cowitness.common.text import decode_text, did_you_mean, printable, quoted

if TYPE_CHECKING:
    import ssl

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_FILE_BYTES = 2**20


class Section(BaseModel):
    """One table of the file. Two are equal if they were written alike."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, defer_build=True)

    @classmethod
    def read(cls, table: object, place: str) -> Self:
        """Raises `bad-config`. The message names the place, and no value, which may be a secret."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            errors = error.errors(include_url=False, include_input=False)
        # A misspelt setting also leaves the right one missing, and is the more use to know of.
        first = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
        steps, cause = [str(step) for step in first["loc"]], first["msg"]
        if first["type"] == "extra_forbidden":
            cause = _no_such_setting(steps[-1], _settings_at(cls, steps[:-1]))
        elif first["type"] == "missing":
            cause = "it is missing"
        elif first["type"] in ("model_type", "dict_type"):
            cause = "it takes a table"
        cause = cause.removeprefix("Value error, ").replace("Input should be", "it must be")
        raise bad_config(".".join(filter(None, (place, *steps))), cause)


@dataclass(frozen=True)
class Secret:
    """Text in the file, `{ env = "NAME" }` or `{ file = "PATH" }`. `Surroundings` reads it."""

    text: str | None = field(default=None, repr=False)
    env: str | None = None
    file: str | None = None

    @classmethod
    def of(cls, value: object) -> "Secret":
        match value:
            case Secret():
                return value
            case str():
                return cls(text=value)
            case {"env": str(name), **more} if not more:
                return cls(env=name)
            case {"file": str(name), **more} if not more:
                return cls(file=name)
        raise ValueError('it takes text, { env = "VARIABLE" } or { file = "PATH" }')

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.of)


def _named_as_headers(headers: dict[str, Secret]) -> dict[str, Secret]:
    if not all(map(HEADER_NAME.fullmatch, headers)):  # not quoted, as it may hold the value too
        raise ValueError("a header's name has no space or colon")
    return headers


SecretHeaders = Annotated[dict[str, Secret], AfterValidator(_named_as_headers)]


@dataclass(frozen=True)
class Surroundings:
    """The file's folder, and the variables that a program which it names may inherit.

    Every version of a file shares the `environment`, from which each removes its secrets.
    """

    folder: Path
    environment: dict[str, str] = field(repr=False)

    def reveal(self, secret: Secret) -> str:
        """Raises `bad-config`."""
        if secret.env is not None:
            if not (value := os.environ.get(secret.env, "").strip()):
                # A secret may have been pasted in place of the name.
                is_a_name = secret.env.isidentifier() and secret.env.isupper()
                name = secret.env if is_a_name else "that `env` names"
                raise InvalidInput("bad-config", f"The environment variable {name} is not set.")
            return value
        if secret.file is not None:
            return read_text(self.folder / secret.file).strip()
        return secret.text or ""

    def headers(self, given: Mapping[str, Secret]) -> dict[str, str]:
        """HTTP headers with their values. Raises `bad-config`."""
        headers = {name: self.reveal(secret) for name, secret in given.items()}
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise bad_config(f"headers.{name}", "it takes one line of ASCII")
        return headers

    def environment_with(self, env: Mapping[str, Secret]) -> Mapping[str, str]:
        """All the variables of a program that is given `env`. Raises `bad-config`."""
        return ChainMap({name: self.reveal(each) for name, each in env.items()}, self.environment)

    def trusting(self, ca_file: str | None) -> "ssl.SSLContext | None":
        """TLS settings that trust only that file's authorities, or else the usual ones."""
        import ssl

        if not ca_file:
            return tls_context() if os.environ.get("COWITNESS_CA_FILE") else None
        try:
            return ssl.create_default_context(cafile=(path := self.folder / ca_file))
        except OSError as error:
            cause = f"cannot use {quoted(path, 200)}: {error.strerror}"
            raise bad_config("ca_file", cause) from None


def read_text(path: Path) -> str:
    """A file of settings, or of a secret. Raises `bad-config` or `too-large`."""
    try:
        with path.open("rb") as file:
            data = file.read(_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInput("bad-config", f"Cannot read {quoted(path, 200)}: {cause}.") from None
    if len(data) > _FILE_BYTES:
        raise InvalidInput("too-large", f"{quoted(path, 200)} has more than 1 MiB.")
    return decode_text(data, "bad-config", quoted(path, 200))


def require_known(table: Mapping[str, object], known: Collection[str]) -> None:
    """For a table whose settings several readers share. Raises `bad-config`."""
    for name in table:
        if name not in known:
            raise bad_config(name, _no_such_setting(name, known))


def _no_such_setting(name: str, known: Collection[str]) -> str:
    return f"there is no such setting{did_you_mean(name, known)}"


def _settings_at(model: type[BaseModel], steps: list[str]) -> Collection[str]:
    """The settings of the table at that place within a model."""
    if not steps:
        return model.model_fields
    kinds = [model.model_fields[steps[0]].annotation]
    for kind in kinds:  # it grows, as in dict[str, Section] or Section | None
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind.model_fields
        kinds += get_args(kind)
    return ()


def bad_config(place: str, cause: str, hint: str = "") -> InvalidInput:
    """A mistake at a dotted place in the file, such as `witnesses.orders.sql`."""
    message = f"{place[:200]}: {cause}" if place else cause
    return InvalidInput("bad-config", printable(message.rstrip(".") + "."), hint)
