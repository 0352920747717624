"""A destination's settings. Its URLs are secrets, so no error repeats a value."""

from pathlib import Path
from typing import Self

from pydantic import field_validator, model_validator

from cowitness.common.errors import InvalidInput
from cowitness.common.settings import Secret, Section, Surroundings, bad_config, read_text
from cowitness.common.text import printable, quoted
from cowitness.common.toml import read_toml
from cowitness.consensus.format.durations import Duration, microseconds_in
from cowitness.interfaces.notify.chat import Chat
from cowitness.interfaces.notify.links import linking
from cowitness.interfaces.notify.webhook import Webhook
from cowitness.ledger.serving import DEFAULT_TOPICS, IN_DOUBT, TOPICS, Audience, Destination

MOST_DESTINATIONS = 64
_NAME_CHARACTERS = 100
_EXAMPLE = 'Write [destinations.NAME], and under it apprise = "…", or webhook and secret.'


class DestinationSettings(Section):
    """`[notify.NAME]` in `cowitness.toml`, or `[destinations.NAME]` in the file of `notify`."""

    webhook: Secret | None = None
    secret: Secret | None = None
    apprise: Secret | None = None
    topics: list[str] = list(DEFAULT_TOPICS)
    reader: str | None = None
    content: bool = False
    endings: bool = False
    in_doubt_after: Duration = "15m"
    after: Duration | None = None
    remind: Duration | None = None

    @field_validator("topics", mode="before")
    @classmethod
    def _known(cls, topics: object) -> object:
        if not (isinstance(topics, list) and topics and all(t in list(TOPICS) for t in topics)):
            raise ValueError(f"it is a list of one or more of: {', '.join(TOPICS)}")
        return topics

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        given = self.model_fields_set
        if given & {"webhook", "secret", "apprise"} not in ({"webhook", "secret"}, {"apprise"}):
            raise ValueError("it takes either apprise, or webhook with secret")
        if "in_doubt_after" in given and IN_DOUBT not in self.topics:
            raise ValueError(f'in_doubt_after does nothing unless topics has "{IN_DOUBT}"')
        if self.after and (facts := [each for each in self.topics if each not in DEFAULT_TOPICS]):
            raise ValueError(
                f'with after, "{facts[0]}" would never be sent, since it is never open'
            )
        return self

    def destination(
        self, name: str, surroundings: Surroundings, console: str | None
    ) -> Destination:
        """Reads its secrets. Its notices link to the `console`, if one is hosted.

        Raises `bad-config`, `insecure-url` or `missing-extra`.
        """
        if not 0 < len(name) <= _NAME_CHARACTERS or printable(name) != name:
            raise bad_config("", f"A name is 1 to {_NAME_CHARACTERS} printable characters")
        times = self.in_doubt_after, self.after, self.remind
        patience, after, remind = (microseconds_in(each) if each else 0 for each in times)
        audience = Audience(
            tuple(self.topics), self.reader, self.content, patience, self.endings, after, remind
        )
        given = map(surroundings.reveal, filter(None, (self.apprise, self.webhook, self.secret)))
        if self.apprise:
            return Destination(name, linking(Chat(*given), console), audience)
        webhook = Webhook(*given)
        return Destination(name, linking(webhook, console), audience, webhook.fingerprint)


def read_destinations(path: Path, console: str | None = None) -> list[Destination]:
    try:
        document = read_toml(read_text(path))
    except ValueError as error:
        raise bad_config("", f"{quoted(path, 200)} is not TOML: {error}") from None
    tables = document.pop("destinations", None)
    if document:
        raise bad_config("", f"There is no setting {quoted(min(document))}", _EXAMPLE)
    if not isinstance(tables, dict) or not 0 < len(tables) <= MOST_DESTINATIONS:
        raise bad_config("", f"The file must list 1 to {MOST_DESTINATIONS} destinations", _EXAMPLE)
    destinations = []
    for name, table in tables.items():
        settings = DestinationSettings.read(table, f"destinations.{name}")
        try:
            destinations.append(settings.destination(name, Surroundings(path.parent, {}), console))
        except InvalidInput as error:
            message = f"Destination {quoted(name)}: {error.message}"
            raise InvalidInput(error.code, message, error.hint) from None
    return destinations
