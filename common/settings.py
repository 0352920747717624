"""What the tables of `cowitness.toml` are made of: strict sections, secrets and lengths of time."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

from cowitness.common.errors import InvalidInput
from cowitness.common.text import decode_text, printable, quoted

if TYPE_CHECKING:
    import ssl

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
            close = get_close_matches(steps[-1], cls.model_fields, 1) if len(steps) == 1 else []
            cause = "there is no such setting" + "".join(f"; did you mean {e}" for e in close)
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


@dataclass(frozen=True)
class Surroundings:
    """The file's folder, and the variables that a program which it names may inherit."""

    folder: Path
    environment: Mapping[str, str] = field(repr=False)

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

    def trusting(self, ca_file: str | None) -> "ssl.SSLContext | None":
        """TLS settings that trust only that file's authorities, or else COWITNESS_CA_FILE's."""
        import ssl

        path = self.folder / ca_file if ca_file else os.environ.get("COWITNESS_CA_FILE")
        try:
            return ssl.create_default_context(cafile=path) if path else None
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


def bad_config(place: str, cause: str, hint: str = "") -> InvalidInput:
    """A mistake at a dotted place in the file, such as `witnesses.orders.sql`."""
    message = f"{place[:200]}: {cause}" if place else cause
    return InvalidInput("bad-config", printable(message.rstrip(".") + "."), hint)
