"""Fetches, checks and runs the `semantic` extra's two models. A process loads each on first use."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any
from urllib.parse import urlsplit

from cowitness.common.errors import Unavailable, VerificationFailed, missing_extra
from cowitness.common.network import httpx_settings, is_loopback

MAX_TOKENS = 256
_BATCH_TOKENS = 1024
_MAX_CHARACTERS = 16 * MAX_TOKENS
_loading = Lock()


@dataclass(frozen=True, eq=False)
class Pin:
    """A model on Hugging Face: its class in `networks`, its revision, and its files' hashes."""

    architecture: str
    repository: str
    revision: str
    sha256: Mapping[str, str]

    @property
    def name(self) -> str:
        return f"{self.repository.partition('/')[2]}@{self.revision[:7]}"


EMBEDDING = Pin(
    "Bert",
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    {
        "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    },
)
# The base size is three times as fast, but at equal recall has several times the false alarms.
INFERENCE = Pin(
    "Deberta",
    "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli",
    "b3546ea6b0346eb6f8d5d68b13c7dc6d0376b3d7",
    {
        "tokenizer.json": "7aa118770f066a74530d161c7d0b994d0629cc0ff3a0df213f184192773f960a",
        "model.safetensors": "c03cd208bf920b4fbbb182a0535859a566e8acc3477d2b536bf87b769978524b",
    },
)


def fetch(pin: Pin, file: str, folder: Path | None) -> Path:
    """Looks in `folder` if there is one, and then never uses the network."""
    path = folder / pin.repository / file if folder else _download(pin, file)
    try:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise Unavailable(
            "model-unavailable",
            f"The model file {path} cannot be read: {error.strerror}.",
            f"Fetch it with: hf download {pin.repository} {' '.join(pin.sha256)}"
            f" --revision {pin.revision} --local-dir {path.parent}",
        ) from error
    if digest != pin.sha256[file]:
        raise VerificationFailed(
            "model-mismatch",
            f"{path} is not the {file} of {pin.repository} at revision {pin.revision}.",
            f"Delete {path.resolve()} and download it again.",
        )
    return path


def _download(pin: Pin, file: str) -> Path:
    from huggingface_hub import constants, get_session, hf_hub_download, set_client_factory

    hub = urlsplit(constants.ENDPOINT).hostname or ""
    if os.environ.get("COWITNESS_CA_FILE") or is_loopback(hub):
        usual, settings = get_session(), httpx_settings()
        settings.update(event_hooks=usual.event_hooks, timeout=usual.timeout)
        set_client_factory(partial(type(usual), follow_redirects=True, **settings))
        constants.HF_HUB_DISABLE_XET = True  # a second client, which takes no settings
    try:
        return Path(hf_hub_download(pin.repository, file, revision=pin.revision))
    except Exception as error:  # The client raises its own, its transport's and the system's.
        raise Unavailable(
            "model-unavailable",
            f"{file} of {pin.repository} could not be downloaded: {error}",
            "Try again, or set COWITNESS_MODELS to a folder that holds the models. "
            "To work without models, set COWITNESS_DETECTOR=rules.",
        ) from error


@cache
def _load(pin: Pin, folder: Path | None) -> tuple[Any, Any]:
    """The model's tokenizer and network."""
    try:
        from tokenizers import Tokenizer

        from cowitness.memory.detection import networks

        files = {file: fetch(pin, file, folder) for file in pin.sha256}
    except ImportError as error:
        raise missing_extra("semantic", "Judging by meaning") from error
    # This works before and after tokenizers 1.0, as the user's other packages may pin either.
    settings = json.loads(files["tokenizer.json"].read_bytes())
    truncation = {"max_length": MAX_TOKENS, "strategy": "LongestFirst", "stride": 0}
    tokenizer: Any = Tokenizer.from_str(
        json.dumps(settings | {"padding": None, "truncation": truncation})
    )
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return tokenizer, getattr(networks, pin.architecture)(files["model.safetensors"])


class _Model:
    pin: Pin

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        chosen = folder or os.environ.get("COWITNESS_MODELS")
        self._folder = Path(chosen).expanduser() if chosen else None

    def _run(self, inputs: Sequence[str | tuple[str, str]]) -> list[list[float]]:
        """The output for each. Those of one length run together: twice as fast for 40 sentences."""
        with _loading:
            tokenizer, network = _load(self.pin, self._folder)
        ids = [tuple(encoding.ids) for encoding in tokenizer.encode_batch(inputs)]
        rows: dict[tuple[int, ...], list[float]] = {}
        for length, group in groupby(sorted(ids, key=len), len):
            alike, size = list(group), _BATCH_TOKENS // length
            for batch in (alike[start : start + size] for start in range(0, len(alike), size)):
                rows.update(zip(batch, network.run(batch).tolist(), strict=True))
        return [rows[each] for each in ids]


class MiniLMEmbedder(_Model):
    """The `Embedder` all-MiniLM-L6-v2. It reads the first 256 tokens of a text, about 200 words.

    `folder` holds the models, and defaults to COWITNESS_MODELS; with neither they are downloaded.
    Raises `missing-extra`, `model-unavailable` or `model-mismatch` at the first `embed`.
    """

    pin, name = EMBEDDING, EMBEDDING.name
    dimensions = 384
    floor = 0.35

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return self._run(
            [text[:_MAX_CHARACTERS].encode(errors="replace").decode() for text in texts]
        )


class InferenceModel(_Model):
    pin = INFERENCE

    def contradiction(self, premise: str, hypothesis: str) -> float:
        """The probability that `hypothesis` is false if `premise` is true."""
        [(_, _, contradiction)] = self._run([(premise, hypothesis)])
        return contradiction

    def entailment(self, premise: str, hypothesis: str) -> float:
        """The probability that `hypothesis` is true if `premise` is."""
        [(entailment, _, _)] = self._run([(premise, hypothesis)])
        return entailment
