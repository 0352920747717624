"""Content that one witness has shown is not checked again, and that changes no result."""

import pytest

from cowitness.consensus.records.entries import Statement
from cowitness.ledger.backend import Submission
from tests.harness import session_of
from tests.support import raises


@pytest.mark.parametrize("lie", [{"fields": {"n": "0" * 64}}, {"evidence": 1}])
def test_another_witness_s_content_does_not_vouch_for_a_different_record(ledger, lie):
    ledger.open("e", ["a", "b", "c"])
    batch = ledger.batch().__enter__()
    for name in "ab":
        batch.attest("e", {"n": 1}, by=name)
    honest, second = batch._drafts.submissions
    session = session_of(ledger)
    key = session.signers.get("b", second.statement.envelope.key)
    lying = Statement.sign(second.statement.record.model_copy(update=lie), key)
    with raises("wrong-content"):
        session.backend.submit([honest, Submission(lying, second.content)])
