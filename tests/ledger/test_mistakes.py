"""Slips in Python: each is refused with a code, and nothing is written or lost."""

import asyncio
from functools import partial

import pytest

from cowitness.ledger import AsyncLedger, Evidence, InvalidInput, Ledger, verify_export
from cowitness.signing import PrivateKey
from tests.support import raises

UP = {"status": "up"}


def citing(*evidence):
    return lambda ledger: ledger.attest("e", UP, by="a", evidence=evidence)


@pytest.mark.parametrize(
    ("code", "slip"),
    [
        ("bad-record", lambda it: it.open("f", ["a"], policy=it.policy("majority"))),
        ("bad-record", lambda it: it.open("f", ["a", 1])),
        ("bad-record", lambda it: it.gated("e", policy="majority")(partial(print))),
        ("bad-policy", lambda it: it.add_policy({"name": "p"})),
        ("bad-trust", lambda it: it.verify(trust=[])),
        ("bad-location", lambda it: verify_export(it.prove("e"))),
        ("closed-batch", lambda it: it.batch().attest("e", UP, by="a")),
        ("bad-evidence", citing({"uri": "https://example.com"})),
        ("bad-evidence", citing("app.log:120-130")),
        ("bad-evidence", citing(Evidence(data=b"one\n", lines=1))),
        ("bad-evidence", citing(Evidence(data=b"one\n", lines="2"))),
        ("bad-evidence", citing(Evidence(uri="ticket:7", lines="5-2"))),
    ],
)
def test_a_slip_is_named(ledger, code, slip):
    ledger.open("e", ["a", "b"])
    before = ledger.checkpoint()
    with raises(code, InvalidInput):
        slip(ledger)
    assert ledger.checkpoint() == before


def test_a_batch_takes_nothing_after_its_block(ledger, tmp_path):
    async def late():
        async with AsyncLedger(tmp_path / "ledger") as handle:
            async with handle.batch() as batch:
                await batch.open("e", ["a"])
            await batch.attest("e", UP, by="a")

    with raises("closed-batch"):
        asyncio.run(late())
    assert ledger.status("e").silent == ["a"]


def test_an_update_reinstates_no_one_by_accident(ledger):
    ledger.revoke("resolver", reason="Left.")
    with raises("revoked"):
        ledger.enroll("resolver", org="former", update=True)
    assert not ledger.enroll("resolver", key=PrivateKey.generate(), update=True)[0].revoked


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Ledger.init("~/one").close()
    Ledger.init("~/two", keys="~/keys").close()
    assert {each.name for each in tmp_path.iterdir()} == {"one", "one-keys", "two", "keys"}
