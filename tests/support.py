"""What tests in every folder share."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
LONG = os.environ.get("COWITNESS_LONG") == "1"


def absent(reason):
    """Skips a test whose prerequisite is missing, except in CI, which must have them all."""
    if os.environ.get("CI"):
        pytest.fail(f"CI may not skip this test: {reason}")
    pytest.skip(reason)
