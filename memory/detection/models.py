"""The two models of the `semantic` extra. Each is loaded once in a process, on first use."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from cowitness.common.errors import missing_extra
from cowitness.memory.detection import weights

if TYPE_CHECKING:
    from cowitness.memory.detection.networks import Floats, Ids

MAX_TOKENS = 256
_BATCH_TOKENS = 1024
_MAX_CHARACTERS = 16 * MAX_TOKENS

_loaded: dict[tuple[weights.Pin, Path | None], tuple[Any, Any]] = {}
_loading = Lock()


def _load(pin: weights.Pin, folder: Path | None, architecture: str) -> tuple[Any, Any]:
    with _loading:
        if (pin, folder) not in _loaded:
            try:
                from cowitness.memory.detection import networks

                files = {file: weights.fetch(pin, file, folder) for file in pin.sha256}
                tokenizer = _tokenizer(files["tokenizer.json"])
            except ImportError as error:
                raise missing_extra("semantic", "Judging by meaning") from error
            network = getattr(networks, architecture)(files["model.safetensors"])
            _loaded[pin, folder] = tokenizer, network
        return _loaded[pin, folder]


def _tokenizer(path: Path) -> Any:
    """Works before and after tokenizers 1.0, as the user's other packages may pin either."""
    from tokenizers import Tokenizer

    truncation = {"max_length": MAX_TOKENS, "strategy": "LongestFirst", "stride": 0}
    settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": truncation}
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _run(forward: Callable[["Ids"], "Floats"], encodings: list[Any]) -> list[list[float]]:
    import numpy as np

    sequences = [encoding.ids for encoding in encodings]
    by_length = defaultdict(list)
    for index, sequence in enumerate(sequences):
        by_length[len(sequence)].append(index)
    rows: dict[int, list[float]] = {}
    for length, indices in by_length.items():
        size = _BATCH_TOKENS // length
        for start in range(0, len(indices), size):
            batch = indices[start : start + size]
            output = forward(np.array([sequences[index] for index in batch]))
            rows.update(zip(batch, output.tolist(), strict=True))
    return [rows[index] for index in range(len(sequences))]


def _encodable(text: str) -> str:
    return text[:_MAX_CHARACTERS].encode(errors="replace").decode()


class MiniLMEmbedder:
    """The `Embedder` all-MiniLM-L6-v2. It reads the first 256 tokens of a text, about 200 words.

    `folder` holds the models, and defaults to COWITNESS_MODELS; with neither they are downloaded.
    Raises `missing-extra`, `model-unavailable` or `model-mismatch` at the first `embed`.
    """

    name = weights.EMBEDDING.name
    dimensions = 384
    floor = 0.35

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = weights.models_folder(folder)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        tokenizer, network = _load(weights.EMBEDDING, self._folder, "Bert")
        return _run(network.embed, tokenizer.encode_batch([_encodable(text) for text in texts]))


class InferenceModel:
    name = weights.INFERENCE.name

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = weights.models_folder(folder)

    def contradiction(self, premise: str, hypothesis: str) -> float:
        """The probability that `hypothesis` is false if `premise` is true."""
        tokenizer, network = _load(weights.INFERENCE, self._folder, "Deberta")
        [(_, _, contradiction)] = _run(
            network.classify, tokenizer.encode_batch([(premise, hypothesis)])
        )
        return contradiction
