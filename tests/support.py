"""What tests in every folder share."""

import importlib.util
import json
import os
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from cowitness.common.errors import CowitnessError

ROOT = Path(__file__).resolve().parent.parent
LONG = os.environ.get("COWITNESS_LONG") == "1"
TICK = 0.000_001
"""The ledger's unit of time, in seconds. Nothing longer is sure to pass between two writes."""


def absent(reason):
    """Skips a test whose prerequisite is missing, except in CI, which must have them all."""
    if os.environ.get("CI"):
        pytest.fail(f"CI may not skip this test: {reason}")
    pytest.skip(reason)


COWITNESS = [sys.executable, "-m", "cowitness.interfaces.cli"]
"""The command, for tests that need a process of their own."""


def enroll_cast(ledger):
    """Witnesses a to e, and one principal named after each other role."""
    ledger.enroll("a", "b", "c", "d", "e")
    ledger.enroll("oracle", roles=["oracle"])
    ledger.enroll("verifier", roles=["verifier"])
    ledger.enroll("actor", roles=["actor"])
    ledger.enroll("resolver", roles=["resolver"], human=True)
    return ledger


@contextmanager
def raises(code, kind=CowitnessError):
    """Expects an error with this stable code."""
    with pytest.raises(kind) as caught:
        yield caught
    assert caught.value.code == code, caught.value


@dataclass
class Printed:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def eventually(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)


def require(*modules):
    """For a test that needs an extra."""
    for name in modules:
        if not importlib.util.find_spec(name):
            absent(f"{name} is not installed")
