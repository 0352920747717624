"""The judge that asks a natural language inference model, within the bounds the rules set.

Such a model learnt from captions of a single scene, so it thinks that "Nora is a nurse" contradicts
"Nora is a painter". With "Also," before the second sentence, it objects only to what the first
rules out.
"""

import os
from functools import lru_cache
from statistics import fmean
from typing import Any

from cowitness.memory.detection import lexicon, rules, sentences
from cowitness.memory.detection.alignment import Alignment, align
from cowitness.memory.detection.claims import Claim
from cowitness.memory.detection.models import InferenceModel, MiniLMEmbedder
from cowitness.memory.detection.protocols import Judgement
from cowitness.memory.detection.values import interchangeable
from cowitness.memory.detection.vetoes import veto

MAX_MODEL_PAIRS = 8
THRESHOLD = 0.5
# A contradiction holds both ways, so the reverse reading must not all but exclude it.
_LEAST_IN_REVERSE = 0.03
# Two sentences are on one matter if either has only a few terms that the other lacks. For each term
# past the few, their embeddings must be closer.
_FEW_TERMS, _FEW_IF_CONTRARY = 2, 5
_CLOSE, _CLOSER = 0.75, 0.05
_OTHER_MATTER = Judgement(False, 0.0, "they speak of different matters")


class SemanticJudge:
    """The `Judge` that adds an inference model to the rules. It needs the `semantic` extra.

    `folder` holds the models, and defaults to COWITNESS_MODELS; with neither they are downloaded.
    Raises `missing-extra`, `model-unavailable` or `model-mismatch` at the first `compare`.
    """

    name = "semantic"
    version = f"3+{InferenceModel.pin.name}"
    candidates = 8
    """How many of the closest memories a check gives it: farther ones add mostly false alarms."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._embedder = MiniLMEmbedder(folder)
        self._model = InferenceModel(folder)
        # A check compares one memory with many, and the next check meets the same ones again.
        self._vector = lru_cache(4096)(self._embed)

    def compare(self, a: str, b: str) -> Judgement:
        first, second = (sentences.read(text) for text in sorted((a, b)))
        pairs, partial = sentences.closest_pairs(first, second, self._cosine, self._embedder.floor)
        best = Judgement(False, 0.0, "no two different sentences are on one subject")
        asked, overruled = 0, set()
        for pair, by_rule in rules.judgements(first, second)[0]:
            if by_rule.conflict:
                is_settled = by_rule.score >= rules.EXACT or (asked := asked + 1) > MAX_MODEL_PAIRS
                if is_settled or not self._one_follows(pair):
                    return by_rule
                overruled.add((pair.a.claim.text, pair.b.claim.text))
        for x, y in ((x, y) for x, y in pairs if (x.text, y.text) not in overruled):
            pair = align(x, y)
            judgement = rules.judge(pair)
            if not judgement.conflict and not veto(pair):
                if not _one_matter(pair, self._cosine(x, y)):
                    judgement = _OTHER_MATTER
                elif (asked := asked + 1) <= MAX_MODEL_PAIRS:
                    judgement = self._ask(pair)
            if judgement.conflict:
                return judgement
            best = max(judgement, best, key=lambda candidate: candidate.score)
        return sentences.with_caveat(best, partial or asked > MAX_MODEL_PAIRS)

    def _embed(self, text: str) -> Any:
        [vector] = self._embedder.embed([text])
        import numpy as np  # only now, since the embedder says what to install if it is missing

        return np.array(vector, np.float32)

    def _cosine(self, x: Claim, y: Claim) -> float:
        return float(self._vector(x.text) @ self._vector(y.text))

    def _one_follows(self, pair: Alignment) -> bool:
        """Whether one follows from the other, as "in Germany" does from "in Frankfurt".

        Only that overrules the rules. The model knows nothing of addresses and other labels.
        """
        if any(term.role == "label" for side in pair.sides for term in side.rest):
            return False
        a, b = pair.a.claim.text, pair.b.claim.text
        return any(self._model.entailment(*way) >= THRESHOLD for way in ((a, b), (b, a)))

    def _ask(self, pair: Alignment) -> Judgement:
        a, b = pair.a.claim, pair.b.claim
        texts = a.text, _respelled(b, like=a)
        longer, shorter = sorted(texts, key=lambda text: -len(text.split()))
        if pair.clashes and _own_terms(pair) <= 1:
            # One value stands against another, so "Also," does not fit.
            both_ways = (longer, shorter), (shorter, longer)
            score = fmean(self._model.contradiction(*way) for way in both_ways)
        else:
            # The model learnt from detailed premises and short hypotheses.
            score = self._model.contradiction(longer, f"Also, {shorter}")
            if score >= THRESHOLD:
                reverse = self._model.contradiction(shorter, f"Also, {longer}")
                score = score if reverse >= _LEAST_IN_REVERSE else reverse
        if score < THRESHOLD:
            return Judgement(False, score, "the model found no contradiction")
        return Judgement(True, score, f'"{a.text}" contradicts "{b.text}"')


def _one_matter(pair: Alignment, cosine: float) -> bool:
    """Whether both are on one topic. Notes on one person are all close, so that is not enough."""
    contrary = pair.clashes or any(side.claim.has(lexicon.NEGATORS) for side in pair.sides)
    excess = _own_terms(pair) - (_FEW_IF_CONTRARY if contrary else _FEW_TERMS)
    return excess <= 0 or cosine >= _CLOSE + _CLOSER * excess


def _own_terms(pair: Alignment) -> int:
    return min(len(side.rest) for side in pair.sides)


def _respelled(claim: Claim, like: Claim) -> str:
    """Spells equal values as `like` does, because the model takes 14:00 and 2pm for two times."""
    text = claim.text
    for token in reversed(claim.tokens):
        for twin in like.tokens:
            if token.value and twin.value and interchangeable(token.value, twin.value):
                text = text[: token.start] + twin.text + text[token.end :]
                break
    return text
