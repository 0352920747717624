"""`[actors.NAME]`: what `run --follow` takes, as a table of `cowitness.toml`."""

from typing import Annotated

from pydantic import Field, JsonValue, field_validator

from cowitness.common.settings import Secret, Section, Surroundings
from cowitness.consensus.format.durations import Seconds
from cowitness.interfaces.actors.command import GatedCommand, check_arguments
from cowitness.interfaces.actors.follower import IN_DOUBT_SECONDS, LOOKBACK_SECONDS, Follower
from cowitness.ledger import CheckedConditions, Conditions, EventFilter, InvalidInput, Ledger


class Actor(Section):
    """A command that runs on each verdict that permits its action. It is enrolled as an actor."""

    policy: str
    action: str
    command: Annotated[list[str], Field(min_length=1)]
    env: dict[str, Secret] = {}
    arguments: dict[str, JsonValue] = {}
    when: list[str] = []
    prefix: str | None = None
    labels: dict[str, str] = {}
    lookback: Seconds = LOOKBACK_SECONDS
    in_doubt_after: Seconds = IN_DOUBT_SECONDS

    @field_validator("arguments")
    @classmethod
    def _can_be_recorded(cls, arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
        try:
            return check_arguments(arguments)
        except InvalidInput as error:
            raise ValueError(error.message.replace("--arguments", "it")) from None

    @field_validator("when")
    @classmethod
    def _can_be_parsed(cls, when: list[str]) -> list[str]:
        try:
            CheckedConditions({"policy": "", "when": when})
        except InvalidInput as error:
            raise ValueError(error.message) from None
        return when

    def follower(self, ledger: Ledger, surroundings: Surroundings) -> Follower:
        """`ledger` signs as the actor. Raises if it could not run on any event."""
        environment = surroundings.environment_with(self.env)
        return Follower(
            ledger,
            GatedCommand(self.command, environment, self.arguments, folder=surroundings.folder),
            EventFilter(prefix=self.prefix, labels=self.labels),
            Conditions(policy=self.policy, action=self.action, when=self.when),
            lookback=self.lookback,
            in_doubt_after=self.in_doubt_after,
        )
