"""Opens the ledgers that earlier releases wrote."""

import json
import shutil

from cowitness.ledger import Ledger
from tests.support import ROOT

VECTORS = ROOT / "specs/vectors"


def opened(frozen, folder):
    """A copy, since even a read may write."""
    for name in ("ledger", "ledger-keys"):
        shutil.copytree(frozen / name, folder / name)
    for key in folder.rglob("*.pem"):
        key.chmod(0o600)  # git does not keep modes
    return Ledger(folder / "ledger")


def statuses(frozen):
    return [json.loads(line) for line in (frozen / "statuses.jsonl").read_text().splitlines()]


def within(found, frozen):
    """What `found` says of the frozen keys: a later release may add others."""
    if isinstance(frozen, dict) and isinstance(found, dict):
        return {key: within(found[key], value) for key, value in frozen.items()}
    if isinstance(frozen, list) and isinstance(found, list):
        return [within(*pair) for pair in zip(found, frozen, strict=True)]
    return found
