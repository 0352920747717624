"""Decides whether two texts contradict each other. It knows nothing of rooms or the ledger."""

from cowitness.memory.detection.defaults import default_embedder, default_judge
from cowitness.memory.detection.language_model import ModelJudge
from cowitness.memory.detection.models import MiniLMEmbedder
from cowitness.memory.detection.protocols import Embedder, Judge, Judgement
from cowitness.memory.detection.rules import RuleJudge, values_differ
from cowitness.memory.detection.semantic import SemanticJudge

__all__ = [
    "Embedder",
    "Judge",
    "Judgement",
    "MiniLMEmbedder",
    "ModelJudge",
    "RuleJudge",
    "SemanticJudge",
    "default_embedder",
    "default_judge",
    "values_differ",
]
