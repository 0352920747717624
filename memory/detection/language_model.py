"""The judge that asks a language model, for what word lists will never cover."""

import logging
import re

from cowitness.common.errors import Unavailable
from cowitness.common.text import printable, quoted
from cowitness.ledger.judging import Model, NoAnswer
from cowitness.ledger.judging.answering import BUDGET_SECONDS, conflict_from
from cowitness.memory.detection.protocols import Judgement

_SCORE = 0.9  # a model's own confidence means little, so every conflict ranks alike
_QUOTE_CHARACTERS = 500


class ModelJudge:
    """The `Judge` that asks a language model. It needs the `llm` extra.

    `model` is a `Model`, or its name as PROVIDER:MODEL. Both texts are sent to its provider. A
    conflict counts only with a passage of each text that the model has quoted word for word.
    Raises `missing-extra` or `bad-model`, and from `compare` also `model-unavailable`.
    """

    name = "model"
    candidates = 4
    """How many of the closest memories a check gives it, since each costs a request."""
    most_candidates = 12
    """The same for a memory of many sentences."""

    def __init__(self, model: Model | str) -> None:
        self._model = Model(model) if isinstance(model, str) else model
        self.version = self._model.model.model_name.encode()[-100:].decode(errors="ignore")

    def compare(self, a: str, b: str) -> Judgement:
        try:
            said = conflict_from(self._model, (min(a, b), max(a, b)), BUDGET_SECONDS)
        except NoAnswer as failure:  # what follows its colon may quote a note, so is only logged
            logging.getLogger("cowitness").info("%s", printable(str(failure)))
            cause = re.split("[:.] ", str(failure))[0].rstrip(".")
            message = f"The model {quoted(self.version)} gave no judgement. {cause}."
            hint = "It must be reachable, call tools, and quote the notes word for word."
            raise Unavailable("model-unavailable", message, hint) from None
        if not said["conflict"]:
            return Judgement(False, 0.0, "the model found no contradiction")
        one, other = (said[name][:_QUOTE_CHARACTERS] for name in ("quote_a", "quote_b"))
        return Judgement(True, _SCORE, f'"{one}" contradicts "{other}": {said["reason"]}')
