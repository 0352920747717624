"""Finds a model's files, and checks them against the hashes pinned here."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cowitness.common.errors import Unavailable, VerificationFailed

_WITHOUT = "To work without models, set COWITNESS_DETECTOR=rules."


@dataclass(frozen=True, eq=False)
class Pin:
    repository: str
    revision: str
    sha256: Mapping[str, str]

    @property
    def name(self) -> str:
        return f"{self.repository.partition('/')[2]}@{self.revision[:7]}"


EMBEDDING = Pin(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    {
        "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
        "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
    },
)
# The base size is three times as fast, but at equal recall has several times the false alarms.
INFERENCE = Pin(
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


def models_folder(folder: str | os.PathLike[str] | None) -> Path | None:
    chosen = folder or os.environ.get("COWITNESS_MODELS")
    return Path(chosen).expanduser() if chosen else None


def _download(pin: Pin, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(pin.repository, file, revision=pin.revision))
    except Exception as error:  # The client raises its own, its transport's and the system's.
        raise Unavailable(
            "model-unavailable",
            f"{file} of {pin.repository} could not be downloaded: {error}",
            f"Try again, or set COWITNESS_MODELS to a folder that holds the models. {_WITHOUT}",
        ) from error
