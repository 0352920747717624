"""Signers that a program supplies as objects."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from cowitness.ledger import AsyncLedger, InvalidInput, Ledger, Unavailable
from cowitness.memory import SharedMemory
from cowitness.signing import PrivateKey
from tests.harness import private_key_of, registry_of
from tests.support import raises


class Elsewhere:
    def __init__(self):
        self.key = PrivateKey.generate()
        self.public, self.sign = self.key.public, self.key.sign


@pytest.fixture
def signers():
    return {
        "ledger": Elsewhere(),
        "admin": Elsewhere(),
        "a": Elsewhere(),
        "b": PrivateKey.generate(),
    }


@pytest.fixture
def keyless(tmp_path, signers):
    with Ledger.init(tmp_path / "ledger", keys=tmp_path / "keys", signers=signers) as made:
        made.enroll("a", "b")
        made.open("e", ["a", "b"])
        yield made


def test_every_kind_of_signature_is_made_with_no_key_on_disk(keyless, signers, tmp_path):
    for name in "ab":
        keyless.attest("e", {"up": True}, by=name)
    with keyless.gate(
        "e", action="restart", policy="majority", expect={"up": True}, by="a"
    ) as permit:
        assert permit.claim == {"up": True}
    keyless.rotate("ledger", key=(new := Elsewhere()))
    keyless.rotate("a", key=Elsewhere())
    memory = SharedMemory(keyless)
    memory.add("The build is green.", room="ops", by="a")

    assert keyless.verify(trust=keyless.key()).kinds["memory-check"] == 1
    assert registry_of(keyless).ledger_keys[-1].key == new.public
    assert list(tmp_path.rglob("*.pem")) == []
    assert len(list(tmp_path.glob("keys/@checkpoints/*.latest"))) == 1


def unplugged(message):
    raise OSError("the token is unplugged")


@pytest.mark.parametrize("name", ["ledger", "a"])
def test_a_signer_that_fails_or_lies_writes_nothing(keyless, signers, name):
    before = keyless.checkpoint()
    for sign, code in [
        (unplugged, "signer-failed"),
        (PrivateKey.generate().sign, "wrong-signer"),
        (lambda message: "text", "wrong-signer"),
        (lambda message: b"", "wrong-signer"),
    ]:
        signers[name].sign = sign
        with raises(code, Unavailable) as caught:
            keyless.attest("e", {"up": True}, by="a")
        assert f"'{name}'" in caught.value.message
        assert keyless.checkpoint() == before

    signers[name].sign = signers[name].key.sign
    assert not keyless.attest("e", {"up": True}, by="a").repeated
    keyless.verify()


def test_a_signer_reads_and_writes_through_a_server(ledger, server, tmp_path):
    signer = Elsewhere()
    ledger.enroll("far", key=signer.public)
    ledger.open("e", ["far"])

    async def speak():
        terms = {"keys": tmp_path / "none", "by": "far", "signers": {"FAR": signer}}
        async with AsyncLedger(server.url, **terms) as remote:
            await remote.attest("e", {"up": True})
            return await remote.status("e")

    assert asyncio.run(speak()).claim == {"up": True}


def test_what_is_no_signer_is_refused_at_once(ledger, tmp_path):
    with raises("bad-signer", InvalidInput):
        Ledger(tmp_path / "ledger", signers={"a": "key.pem"})
    with raises("bad-signer", InvalidInput):
        ledger.enroll("new", key="key.pem")


def test_a_signer_that_hangs_frees_the_write_lock(database, tmp_path, signers, monkeypatch):
    Ledger.init(database, keys=tmp_path / "keys", signers=signers).close()
    slow, freed = Elsewhere(), threading.Event()
    slow.public, slow.sign = signers["ledger"].public, lambda message: freed.wait(60)
    with monkeypatch.context() as patch:
        patch.setenv("COWITNESS_SIGNER_SECONDS", "0.05")
        hanging = {"ledger": slow, "admin": signers["admin"].key}
        with (
            Ledger(database, keys=tmp_path / "keys", signers=hanging) as stuck,
            raises("signer-timeout", Unavailable),
        ):
            stuck.enroll("a", key=signers["a"].public)
    with Ledger(database, keys=tmp_path / "keys", signers=signers) as other:
        other.enroll("a")
        other.verify()
    freed.set()


def test_a_new_ledger_key_that_fails_after_its_consent_changes_nothing(ledger):
    new, before = Elsewhere(), ledger.key()
    answers = iter([new.key.sign, unplugged])
    new.sign = lambda message: next(answers)(message)
    with raises("signer-failed"):
        ledger.rotate("ledger", key=new)
    ledger.enroll("f")
    assert ledger.key() == before

    new.sign = new.key.sign
    ledger.rotate("ledger", key=new)
    ledger.verify(trust=before)


def test_a_signer_with_another_key_is_told_from_the_enrolled_one(keyless, signers, tmp_path):
    with (
        Ledger(tmp_path / "ledger", signers=signers | {"a": signers["b"]}) as mixed_up,
        raises("wrong-signer", Unavailable) as caught,
    ):
        mixed_up.attest("e", {"up": True}, by="a")
    assert f"has the key {signers['b'].public}" in caught.value.message


@pytest.mark.parametrize(("most", "code"), [(4096, "too-large"), (0, "signer-failed")])
def test_a_limit_on_length_is_told_from_an_outage(ledger, tmp_path, most, code):
    key = private_key_of(ledger, "a")

    def sign(message):
        if len(message) > most:
            raise RuntimeError("ValidationException")
        return key.sign(message)

    ledger.open("e", ["a", "b"])
    signers = {"a": SimpleNamespace(public=key.public, sign=sign)}
    with Ledger(tmp_path / "ledger", signers=signers) as limited, raises(code) as caught:
        limited.attest("e", {f"field_number_{n}": n for n in range(50)}, by="a")
    assert isinstance(caught.value, Unavailable) == (code == "signer-failed")
    assert ("AWS KMS signs at most 4,096" in caught.value.message) == (code == "too-large")
