"""The forward passes of BERT and DeBERTa-v3 in NumPy, over the publishers' own weights.

A batch holds sequences of one length, so there is no padding and no attention mask. Tests hold
the output to that of transformers 5.27, which on PyTorch 2.13 takes 2.4 to 3.3 times the CPU.
"""

from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]
Batch = list[tuple[int, ...]]


def _softmax(x: Floats) -> Floats:
    powers: Floats = np.exp(x - x.max(-1, keepdims=True))
    powers /= powers.sum(-1, keepdims=True)
    return powers


def _gelu(x: Floats) -> Floats:
    """x times the normal distribution function, by Abramowitz and Stegun's formula 26.2.17."""
    size = np.abs(x)
    t = 1 / (1 + 0.2316419 * size)
    tail = 1.330274429 * t
    for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.319381530):
        tail += coefficient
        tail *= t
    tail *= np.exp(-0.5 * np.minimum(x * x, 100))
    tail *= 0.3989422804 * size
    return np.asarray(np.maximum(x, 0) - tail, dtype=np.float32)


class _Encoder:
    """What the two architectures share: layers of attention, each followed by a perceptron."""

    epsilon: float
    head_size: int
    projection_suffix = ""

    def __init__(self, path: Path) -> None:
        self._weights: dict[str, Floats] = {}
        with safe_open(path, framework="numpy") as file:
            for name in file.keys():  # noqa: SIM118 (not a dict)
                tensor = file.get_tensor(name)
                # The vocabulary is a third of the weights, and is only ever looked up.
                if "word_embeddings" not in name:
                    tensor = tensor.astype(np.float32, copy=False)
                self._weights[name.removeprefix("deberta.")] = tensor
        count = sum(name.endswith("intermediate.dense.bias") for name in self._weights)
        self._layers = [f"encoder.layer.{number}" for number in range(count)]

    def _look_up(self, table: str, ids: Ids) -> Floats:
        return self._weights[f"embeddings.{table}_embeddings.weight"][ids].astype(np.float32)

    def _linear(self, name: str, x: Floats) -> Floats:
        rows = x.reshape(-1, x.shape[-1])
        y: Floats = (self._weights[f"{name}.weight"] @ rows.T).T + self._weights[f"{name}.bias"]
        return y.reshape(*x.shape[:-1], -1)

    def _norm(self, name: str, x: Floats) -> Floats:
        y: Floats = x - x.mean(-1, keepdims=True)
        y /= np.sqrt((y * y).mean(-1, keepdims=True) + self.epsilon)
        y *= self._weights[f"{name}.LayerNorm.weight"]
        y += self._weights[f"{name}.LayerNorm.bias"]
        return y

    def _heads(self, layer: str, part: str, x: Floats) -> Floats:
        """Projects (batch, token, width) to (batch, head, token, head size)."""
        name = f"{layer}.attention.self.{part}{self.projection_suffix}"
        return self._linear(name, x).reshape(*x.shape[:2], -1, self.head_size).swapaxes(1, 2)

    def _scores(self, layer: str, query: Floats, key: Floats) -> Floats:
        """How much each token attends to each other, before the softmax."""
        return cast(Floats, query @ key.swapaxes(2, 3) / self.head_size**0.5)

    def _encode(self, x: Floats) -> Floats:
        x = self._norm("embeddings", x)
        for layer in self._layers:
            query, key, value = (self._heads(layer, part, x) for part in ("query", "key", "value"))
            mixed = _softmax(self._scores(layer, query, key)) @ value
            context = mixed.swapaxes(1, 2).reshape(x.shape)
            x = x + self._linear(f"{layer}.attention.output.dense", context)
            x = self._norm(f"{layer}.attention.output", x)
            inner = _gelu(self._linear(f"{layer}.intermediate.dense", x))
            x = self._norm(f"{layer}.output", x + self._linear(f"{layer}.output.dense", inner))
        return x


class Bert(_Encoder):
    epsilon = 1e-12
    head_size = 32

    def run(self, batch: Batch) -> Floats:
        """The mean of each sequence's token vectors, scaled to unit length."""
        ids = np.array(batch)
        x = self._look_up("word", ids) + self._look_up("token_type", np.zeros_like(ids))
        x += self._look_up("position", np.arange(ids.shape[1]))
        means: Floats = self._encode(x).mean(1)
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        return means


class Deberta(_Encoder):
    """Scores attention by content against content, and by content against relative position."""

    epsilon = 1e-7
    head_size = 64
    projection_suffix = "_proj"
    _BUCKETS = 256
    _MAX_DISTANCE = 511

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        table = self._norm("encoder", self._weights["encoder.rel_embeddings.weight"])[np.newaxis]
        self._positions = {
            layer: [self._heads(layer, part, table) for part in ("query", "key")]
            for layer in self._layers
        }

    def _buckets(self, length: int) -> Ids:
        """For each pair of tokens, the row for their distance: exact nearby, logarithmic beyond."""
        distance = np.subtract.outer(np.arange(length), np.arange(length))
        near = self._BUCKETS // 2
        growth = np.log(np.maximum(abs(distance), near) / near) / np.log(self._MAX_DISTANCE / near)
        far = np.sign(distance) * (np.ceil(growth * (near - 1)) + near)
        return np.where(abs(distance) <= near, distance, far).astype(np.int64) + self._BUCKETS

    def _scores(self, layer: str, query: Floats, key: Floats) -> Floats:
        token = np.arange(query.shape[2])
        buckets = self._buckets(len(token))
        used = slice(buckets.min(), buckets.max() + 1)
        buckets -= used.start
        position_query, position_key = (
            p[:, :, used].swapaxes(2, 3) for p in self._positions[layer]
        )
        scores = query @ key.swapaxes(2, 3)
        scores += (query @ position_key)[:, :, token[:, np.newaxis], buckets]
        scores += (key @ position_query)[:, :, token[np.newaxis, :], buckets]
        return cast(Floats, scores / (3 * self.head_size) ** 0.5)

    def run(self, batch: Batch) -> Floats:
        """The probabilities of entailment, neutrality and contradiction for each sequence."""
        first = self._encode(self._look_up("word", np.array(batch)))[:, 0]
        return _softmax(self._linear("classifier", _gelu(self._linear("pooler.dense", first))))
