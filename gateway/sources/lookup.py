"""What a database, a URL, Prometheus and a tool share: from a question to a claim or a failure."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cowitness.common.errors import CowitnessError
from cowitness.common.settings import Surroundings
from cowitness.common.text import listing, quoted
from cowitness.common.timeouts import call_within
from cowitness.consensus.format.limits import MIB
from cowitness.gateway.calls import read_json
from cowitness.gateway.sources.fields import picked, plain
from cowitness.gateway.sources.parameters import Parameters, parameters_of
from cowitness.gateway.sources.queries import JsonTemplate
from cowitness.gateway.upstreams.redaction import Redactor
from cowitness.ledger import Evidence
from cowitness.ledger.judging import Answer, NoAnswer, Question

if TYPE_CHECKING:
    from cowitness.gateway.sources.source import Source

ANSWER_BYTES = MIB


class Lookup(ABC):
    """A witness or an oracle that fetches one answer. It never abstains. Threads may share it."""

    may_echo = True
    """Whether the server could put the secrets that it was sent into an answer."""

    def __init__(self, source: "Source", surroundings: Surroundings) -> None:
        self.source, self.names = source, source.parameters
        self.secrets = Redactor()
        self.secrets.add_json([source.body, source.arguments])
        wanted = JsonTemplate([source.body or "", source.arguments]).secrets
        self._revealed = {each: surroundings.reveal(each) for each in wanted}
        for value in self._revealed.values():
            self.secrets.add(value)

    def __call__(self, question: Question) -> Answer:
        """Raises `NoAnswer`, and nothing that could hold a secret."""
        with self._failing_safely():
            query, found = self.fetch(parameters_of(question, self.names))
            text = _json(answer := plain(found))
            _require_small(text.encode())
            claim, evidence = self._claim(question, answer), self.source.evidence
        if not (question.evidence_required if evidence is None else evidence):
            return Answer(claim)
        mask = self.secrets.mask
        return Answer(claim, [Evidence(step=mask(query), output=mask(text))])

    def check(self) -> None:
        """Raises `NoAnswer` if the source cannot be reached. It asks nothing."""
        with self._failing_safely():
            try:
                call_within(self.source.budget, self.connect)
            except TimeoutError:
                raise NoAnswer.in_time(self.source.budget) from None

    @abstractmethod
    def connect(self) -> None:
        """Returns once the source has taken a connection."""

    @abstractmethod
    def fetch(self, parameters: Parameters) -> tuple[str, object]:
        """The query as evidence shows it, and the answer. Raises `NoAnswer`."""

    @abstractmethod
    def close(self) -> None:
        """Closes its connections, and ends any program that it started."""

    def json_for(self, template: object, parameters: Parameters) -> str:
        """Its `body` or its `arguments`, with the parameters and the secrets in their places."""
        return JsonTemplate(template).fill(parameters, self._revealed)

    def paths(self, question: Question) -> dict[str, str]:
        """Where each field is in the answer. With none, the answer's own keys are the fields."""
        return self.source.fields

    @contextmanager
    def _failing_safely(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (a driver may raise anything)
            is_known = isinstance(error, NoAnswer | CowitnessError)
            cause = str(error) if is_known else f"It crashed: {type(error).__name__}: {error}"
            raise NoAnswer.because(self.secrets.mask(cause)) from None

    def _claim(self, question: Question, answer: object) -> dict[str, Any]:
        if paths := self.paths(question):
            given = paths
        elif isinstance(answer, dict):
            given = answer
        else:
            raise NoAnswer("Its answer is not a JSON object, so it needs `fields`.")
        asked = {n: v for n, v in given.items() if _is_asked(n, question.fields)}
        claim = {}
        for name, value in _by_field(picked(asked, answer) if paths else asked, question).items():
            field = quoted(self.secrets.mask(name))
            if value is None and not _is_optional(name, question.form):
                raise NoAnswer(f"Its answer has NULL, or no value, for {field}.")
            if self.may_echo and self.secrets.mask(text := _json(value)) != text:
                raise NoAnswer(f"Its answer for {field} repeats one of its secrets.")
            if value is not None:
                claim[name] = value
        if not claim:
            has, wanted = listing(map(self.secrets.mask, given)), listing(question.fields)
            raise NoAnswer(f"Its answer has no value for [{wanted}]. It has [{has}].")
        return claim


def read_answer(data: bytes) -> Any:
    """Strict JSON, with exact numbers. Raises `NoAnswer`."""
    _require_small(data)
    try:
        return read_json(data)
    except CowitnessError as error:  # whose message may quote the answer
        why = "has a key twice" if error.code == "duplicate-key" else "is not JSON"
        raise NoAnswer(f"Its answer {why}.") from None


def _require_small(answer: bytes) -> None:
    if len(answer) > ANSWER_BYTES:
        raise NoAnswer(f"Its answer has over {ANSWER_BYTES:,} bytes.")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _is_asked(name: str, fields: list[str]) -> bool:
    """Whether it is one of the fields, or holds one. Without a form, any field is welcome."""
    return not fields or any(f"{field}.".startswith(f"{name}.") for field in fields)


def _by_field(values: dict[str, Any], question: Question, prefix: str = "") -> dict[str, Any]:
    """Opens up the objects that hold a form's dotted fields, and leaves out the rest of them."""
    found = {}
    for key, value in values.items():
        if (name := prefix + key) in question.fields or not question.fields:
            found[name] = value
        elif isinstance(value, dict) and _is_asked(name, question.fields):
            found |= _by_field(value, question, f"{name}.")
    return found


def _is_optional(name: str, form: dict[str, Any] | None) -> bool:
    if not form or form["additionalProperties"]:
        return False
    for step in name.split("."):
        if step not in form["required"]:
            return True
        form = form["properties"][step]
    return False
