"""Chooses the judge and the embedder for this installation. Nothing is loaded until it is used."""

import os
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name

from cowitness.common.errors import InvalidInput, missing_extra
from cowitness.memory.detection.language_model import ModelJudge
from cowitness.memory.detection.models import MiniLMEmbedder
from cowitness.memory.detection.protocols import Embedder, Judge
from cowitness.memory.detection.rules import RuleJudge
from cowitness.memory.detection.semantic import SemanticJudge

_EXTRA = ("huggingface_hub", "numpy", "safetensors", "tokenizers", "usearch")
_PROVIDERS = """model anthropic azure bedrock cohere deepseek google groq mistral ollama openai
    openai-chat openrouter""".split()  # noqa: SIM905
"""These name no module of yours. Any other provider is written model:PROVIDER:MODEL."""
_HINT = "Set COWITNESS_DETECTOR to rules, semantic, PROVIDER:MODEL or module:attribute."


def default_judge() -> Judge:
    """Returns the judge that COWITNESS_DETECTOR names.

    That is rules, semantic, a language model as PROVIDER:MODEL, or your own as module:attribute.
    The default is semantic with that extra, and else rules.
    Raises `missing-extra`, or `bad-detector` if what it names does not load or is no judge.
    """
    match _choice():
        case "rules":
            return RuleJudge()
        case "semantic":
            if not _has_extra():
                raise missing_extra("semantic", "COWITNESS_DETECTOR=semantic")
            return SemanticJudge()
        case name if name.partition(":")[0] in _PROVIDERS:
            return _model_judge(name)
        case path:
            return _plugged_in(path)


def default_embedder() -> Embedder | None:
    """Returns a `MiniLMEmbedder`, or None without the extra or with COWITNESS_DETECTOR=rules."""
    return MiniLMEmbedder() if _has_extra() and _choice() != "rules" else None


def _choice() -> str:
    return os.environ.get("COWITNESS_DETECTOR") or ("semantic" if _has_extra() else "rules")


def _has_extra() -> bool:
    return all(find_spec(module) for module in _EXTRA)


@cache
def _model_judge(name: str) -> Judge:
    return ModelJudge(name.removeprefix("model:"))


@cache
def _plugged_in(path: str) -> Judge:
    module, _, attribute = path.partition(":")
    if not module or not attribute:
        raise InvalidInput("bad-detector", f"There is no detector {path!r}.", _HINT)
    try:
        judge = resolve_name(path)
        if isinstance(judge, type) or (callable(judge) and not isinstance(judge, Judge)):
            judge = judge()
    except Exception as error:
        raise InvalidInput(
            "bad-detector", f"The detector {path!r} could not be loaded: {error!r}.", _HINT
        ) from error
    if not isinstance(judge, Judge) or not all(
        isinstance(field, str) for field in (judge.name, judge.version)
    ):
        raise InvalidInput(
            "bad-detector",
            f"The detector {path!r} is not a judge.",
            "A judge has the strings name and version, and the method compare(a, b).",
        )
    return judge
