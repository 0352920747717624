"""Reads the file of destinations. Its URLs are secrets, so no error repeats a value."""

import os
from pathlib import Path
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import decode_text, printable, quoted
from cowitness.common.toml import read_toml
from cowitness.consensus.format.durations import microseconds_in, spelled
from cowitness.interfaces.notify.chat import Chat
from cowitness.interfaces.notify.webhook import Webhook
from cowitness.ledger.serving import DEFAULT_TOPICS, IN_DOUBT, TOPICS, Audience, Destination

MOST_DESTINATIONS = 64
_FILE_BYTES = 2**20
_NAME_CHARACTERS = 100
_SETTINGS = (
    "webhook",
    "secret",
    "apprise",
    "topics",
    "reader",
    "content",
    "endings",
    "in_doubt_after",
)
_EXAMPLE = 'Write [destinations.NAME], and under it apprise = "…", or webhook and secret.'


def read_destinations(path: Path) -> list[Destination]:
    try:
        document = read_toml(_text(path))
    except ValueError as error:
        raise _bad(f"{quoted(path, 200)} is not TOML: {printable(str(error))}.") from None
    tables = document.pop("destinations", None)
    if document:
        raise _bad(f"There is no setting {quoted(min(document))}.", _EXAMPLE)
    if not isinstance(tables, dict) or not 0 < len(tables) <= MOST_DESTINATIONS:
        raise _bad(f"The file must list 1 to {MOST_DESTINATIONS} destinations.", _EXAMPLE)
    destinations = []
    for name, settings in tables.items():
        try:
            destinations.append(_destination(name, settings, path.parent))
        except InvalidInput as error:
            message = f"Destination {quoted(name)}: {error.message}"
            raise InvalidInput(error.code, message, error.hint) from None
    return destinations


def _destination(name: str, settings: Any, folder: Path) -> Destination:
    if not 0 < len(name) <= _NAME_CHARACTERS or printable(name) != name:
        raise _bad(f"A name is 1 to {_NAME_CHARACTERS} printable characters.")
    if not isinstance(settings, dict):
        raise _bad("It is not a table.", _EXAMPLE)
    if unknown := settings.keys() - _SETTINGS:
        raise _bad(f"There is no setting {quoted(min(unknown))}.", f"Use: {', '.join(_SETTINGS)}.")
    audience = _audience(settings)
    given = {key: _secret(key, settings[key], folder) for key in _SETTINGS[:3] if key in settings}
    if given.keys() == {"webhook", "secret"}:
        webhook = Webhook(given["webhook"], given["secret"])
        return Destination(name, webhook, audience, webhook.fingerprint)
    if given.keys() == {"apprise"}:
        return Destination(name, Chat(given["apprise"]), audience)
    raise _bad("It takes either apprise, or webhook with secret.")


def _audience(settings: dict[str, Any]) -> Audience:
    topics, reader = settings.get("topics", list(DEFAULT_TOPICS)), settings.get("reader")
    content, endings = settings.get("content", False), settings.get("endings", False)
    if not isinstance(topics, list) or not topics or any(t not in list(TOPICS) for t in topics):
        raise _bad(f"topics is a list of one or more of: {', '.join(TOPICS)}.")
    if not isinstance(reader, str | None):
        raise _bad("reader is a principal's name.")
    for name, value in ("content", content), ("endings", endings):
        if not isinstance(value, bool):
            raise _bad(f"{name} is true or false.")
    if "in_doubt_after" in settings and IN_DOUBT not in topics:
        raise _bad(f'in_doubt_after does nothing unless topics has "{IN_DOUBT}".')
    try:
        patience = microseconds_in(spelled(settings.get("in_doubt_after", "15m")))
    except ValueError as error:
        raise _bad(f"in_doubt_after {error}.") from None
    return Audience(tuple(topics), reader, content, patience, endings)


def _secret(key: str, value: object, folder: Path) -> str:
    match value:
        case str():
            return value
        case {"env": str(variable), **more} if not more:
            if not os.environ.get(variable):
                raise _bad(f"The environment variable that {key} names is not set.")
            return os.environ[variable].strip()
        case {"file": str(name), **more} if not more:
            return _text(folder / name).strip()
    raise _bad(f'{key} is a string, {{ env = "VARIABLE" }} or {{ file = "PATH" }}.')


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise _bad(f"Cannot read {quoted(path, 200)}: {cause}.") from None
    if len(data) > _FILE_BYTES:
        raise InvalidInput("too-large", f"{quoted(path, 200)} has more than 1 MiB.")
    return decode_text(data, "bad-config", quoted(path, 200))


def _bad(message: str, hint: str = "") -> InvalidInput:
    return InvalidInput("bad-config", message, hint)
