"""A program of the file's, as a witness, an oracle or a verifier."""

import json
import os
from typing import TYPE_CHECKING

from cowitness.common.errors import InvalidInput
from cowitness.common.settings import Surroundings
from cowitness.gateway.sources.parameters import as_text, parameters_of
from cowitness.gateway.sources.queries import PLACE
from cowitness.gateway.upstreams.named_command import NamedCommand
from cowitness.gateway.upstreams.redaction import Redactor
from cowitness.ledger.judging import Command, NoAnswer, Question

if TYPE_CHECKING:
    from cowitness.gateway.sources.source import Source

_SECRET_CHARACTERS = 8  # a shorter value, such as "true", is one only if its name says so


class CommandTemplate:
    """A command line whose `{name}` are filled by the rules for a server's named command."""

    def __init__(self, words: list[str]) -> None:
        run = [PLACE.sub(lambda place: _undotted(place[0]), word) for word in words]
        try:
            self._command = NamedCommand.read({"run": run}, "")
        except InvalidInput as error:
            # What follows a semicolon is advice on settings that a witness does not have.
            raise ValueError(error.message.removeprefix("run: ").partition(";")[0]) from None
        taken = self._command.as_tool("")["inputSchema"]["required"]
        self.names = {n for word in words for n in PLACE.findall(word) if _undotted(n) in taken}
        if any(" " in word and self.names & set(PLACE.findall(word)) for word in words):
            raise ValueError("a {parameter} may not stand in a script; pass it as an argument")

    def fill(self, question: Question) -> list[str]:
        """Raises `NoAnswer`."""
        values = {_undotted(n): as_text(v) for n, v in parameters_of(question, self.names).items()}
        try:
            return self._command.command_line(json.dumps(values).encode())
        except InvalidInput as error:
            raise NoAnswer(error.message) from None


class SourceCommand(Command):
    """Runs in the file's folder, and gets no secret of the file's but those in its `env`."""

    def __init__(self, source: "Source", words: list[str], surroundings: Surroundings) -> None:
        is_a_path = os.sep in words[0]
        super().__init__(surroundings.folder.absolute() / words[0] if is_a_path else words[0])
        self.words += words[1:]
        self._template = CommandTemplate(words)
        self.folder = surroundings.folder
        self.environment = surroundings.environment_with(source.env)
        self.cited_as = words[0] if source.evidence else None
        self._secrets = Redactor()
        for name, secret in source.env.items():
            self._secrets.add_json(value := self.environment[name], name)
            if secret.text is None and len(value) >= _SECRET_CHARACTERS:
                self._secrets.add_settings({name: secret}, surroundings)

    def checked(self, output: str) -> str:
        if self._secrets.mask(output) != output:
            raise NoAnswer.unusable("It holds one of the secrets in its `env`.")
        return output

    def words_for(self, question: Question) -> list[str]:
        return [self.words[0], *self._template.fill(question)[1:]]


def _undotted(name: str) -> str:
    """A named command's placeholders have no dots."""
    return name.replace(".", "--")
