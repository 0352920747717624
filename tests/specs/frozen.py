"""Opens the ledgers that earlier releases wrote."""

import json
import shutil
from contextlib import contextmanager

import pytest

from cowitness.consensus.registry import Registry
from cowitness.ledger import Ledger, drafts
from tests.support import ROOT

VECTORS = ROOT / "specs/vectors"


def opened(frozen, folder):
    """A copy, since opening it migrates its tables."""
    for name in ("ledger", "ledger-keys"):
        shutil.copytree(frozen / name, folder / name)
    for key in folder.rglob("*.pem"):
        key.chmod(0o600)  # git does not keep modes
    return Ledger(folder / "ledger")


@contextmanager
def earlier_release(rulebook):
    """Meanwhile a new ledger gets that rulebook, and any ledger is written under its own.

    For histories that no frozen ledger holds. The rules themselves are those that replay one.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cowitness.ledger.ledger.LATEST_RULEBOOK", rulebook)
        patch.setattr(Registry, "check_writable", lambda *_: None)
        patch.setattr(drafts, "_version_of", lambda *_: 0)
        patch.setattr("cowitness.consensus.format.limits.REFUSED_CALLS", 0)
        yield


def statuses(frozen):
    """With one hint in today's words, since a refusal no longer prints a command that approves."""
    text = (frozen / "statuses.jsonl").read_text()
    text = text.replace("once they have used: cowitness approve", "once they have answered.")
    return [json.loads(line) for line in text.splitlines()]


def within(found, frozen):
    """What `found` says of the frozen keys: a later release may add others."""
    if isinstance(frozen, dict) and isinstance(found, dict):
        return {key: within(found[key], value) for key, value in frozen.items()}
    if isinstance(frozen, list) and isinstance(found, list):
        return [within(*pair) for pair in zip(found, frozen, strict=True)]
    return found
