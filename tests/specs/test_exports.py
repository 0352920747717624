"""What is exported is kept for good, and is enough to annotate a program."""

import inspect
import re

import pytest

from cowitness import ledger, memory


@pytest.mark.parametrize("handle", [ledger.Ledger, ledger.AsyncLedger, memory.SharedMemory])
def test_whatever_a_verb_returns_can_be_imported(handle):
    known = {"AbstractContextManager", "AsyncIterator", "Callable", "Iterator", "None", "Self"}
    known |= {"ConsensusPolicy", *ledger.__all__, *memory.__all__}
    returned = {
        name
        for verb, method in inspect.getmembers(handle, inspect.isroutine)
        if not verb.startswith("_") and not (method.__doc__ or "").startswith("Internal.")
        for name in re.findall(r"\b[A-Z]\w+", str(inspect.signature(method).return_annotation))
    }
    assert "Receipt" in returned
    assert returned - known == set()
