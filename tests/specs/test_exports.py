"""What is exported is kept for good, so it is what the reference lists, and enough to annotate."""

import importlib
import inspect
import re

import pytest

from cowitness import ledger, memory
from tests.specs.test_packaging import SETTINGS
from tests.support import ROOT

ENTRY_POINT = "cowitness.interfaces.cli"


def test_only_the_packages_in_the_reference_export_anything():
    reference = (ROOT / "docs/reference.md").read_text()
    (promise,) = re.findall(r"^- The names in the `__all__` of (.*)", reference, re.M)
    public = {f"cowitness{name}" for name in re.findall(r"`(?:cowitness)?(\.[\w.]+)`", promise)}
    exporting = {
        name for name in SETTINGS["packages"] if hasattr(importlib.import_module(name), "__all__")
    }
    assert exporting - {ENTRY_POINT} == public


@pytest.mark.parametrize("handle", [ledger.Ledger, ledger.AsyncLedger, memory.SharedMemory])
def test_whatever_a_verb_returns_can_be_imported(handle):
    known = {"AbstractContextManager", "AsyncIterator", "Callable", "Iterator", "None", "Self"}
    known |= {"ConsensusPolicy", *ledger.__all__, *memory.__all__}
    returned = {
        name
        for verb, method in inspect.getmembers(handle, inspect.isroutine)
        if not verb.startswith("_")
        for name in re.findall(r"\b[A-Z]\w+", str(inspect.signature(method).return_annotation))
    }
    assert "Receipt" in returned
    assert returned - known == set()
