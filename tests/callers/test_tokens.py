"""Bearer tokens, as the ledger keeps them."""

import json
import shutil

import pytest

from cowitness.ledger import CowitnessError, Ledger
from cowitness.ledger.serving import BearerTokens
from cowitness.signing.envelope import Envelope
from cowitness.signing.keys import PrivateKey
from tests.harness import Clock, private_key_of, store_of

DAY = 86_400


def code_of(job, *arguments, **more):
    with pytest.raises(CowitnessError) as raised:
        job(*arguments, **more)
    return raised.value.code


def rows(ledger):
    with store_of(ledger).reading() as transaction:
        return transaction.run("SELECT id, terms FROM tokens")


def test_a_token_holds_on_every_server_until_it_expires_or_is_revoked(
    database, tmp_path, monkeypatch
):
    clock, keys = Clock(monkeypatch), tmp_path / "keys"
    with Ledger.init(database, keys=keys) as ledger, Ledger(database, keys=tmp_path) as other:
        ledger.enroll("bot")
        here, there = BearerTokens(ledger), BearerTokens(other)
        (short, _), (long, info), (last, _) = (here.issue("Bot", n * DAY) for n in (1, 2, 3))
        assert long.startswith(f"cwt_{info.id}_")
        assert [there.holder(each) for each in (short, long)] == ["bot", "bot"]
        clock.advance(DAY + 1)
        assert code_of(there.holder, short) == "token-expired"
        assert there.valid("bot")[0] == info
        assert here.revoke("bot", long) == [info]
        assert (code_of(there.holder, long), there.holder(last)) == ("bad-token", "bot")
        assert code_of(here.revoke, "bot", info.id) == "unknown-token"
        here.issue("bot", DAY)
        assert len(rows(ledger)) == 2  # the expired one has been dropped
        there.revoke("bot")
        assert (here.valid(), code_of(here.holder, last)) == ([], "bad-token")


def test_no_other_text_and_no_other_purpose_is_accepted(ledger):
    tokens = BearerTokens(ledger)
    token, _ = tokens.issue("a", DAY)
    other_secret = token[:-1] + ("0" if token[-1] != "0" else "1")
    for text in ("", "cwt_", token[:-1], token + "\n", token.upper(), other_secret, "é\0"):
        assert code_of(tokens.holder, text) == "bad-token"
    sessions = BearerTokens(ledger, "session")
    assert code_of(sessions.holder, token) == "bad-token"
    assert (sessions.revoke("a"), tokens.revoke("b"), tokens.holder(token)) == ([], [], "a")


def test_issuing_takes_the_holders_key_or_an_admins(ledger, tmp_path):
    tokens = BearerTokens(ledger)
    assert tokens.issue("a", DAY)[1].by == "a"
    assert code_of(tokens.issue, "a", DAY, by="b") == "missing-role"
    shutil.copytree(tmp_path / "ledger-keys/admin", tmp_path / "admins/admin")
    with Ledger(tmp_path / "ledger", keys=tmp_path / "admins") as admins:
        assert BearerTokens(admins).issue("a", DAY)[1].by == "admin"
    with Ledger(tmp_path / "ledger", keys=tmp_path / "none") as keyless:
        assert code_of(BearerTokens(keyless).issue, "a", DAY) == "no-private-key"


def test_a_token_ends_with_a_key_and_does_not_come_back_with_the_name(ledger):
    tokens = BearerTokens(ledger)
    ledger.enroll("boss", roles=["admin"])
    made = [tokens.issue(name, DAY, by)[0] for name, by in [("a", "admin"), ("b", None)]]
    made.append(tokens.issue("c", DAY, "boss")[0])
    ledger.enroll("a", teams=["night"], update=True)
    assert list(map(tokens.holder, made)) == ["a", "b", "c"]
    ledger.revoke("a", reason="It left.")
    assert code_of(tokens.holder, made[0]) == "bad-token"
    ledger.enroll("a", key=PrivateKey.generate().public, update=True)
    assert not ledger.principal("a").revoked
    ledger.rotate("b")
    ledger.revoke("boss", reason="They left.")
    assert [code_of(tokens.holder, each) for each in made] == ["bad-token"] * 3
    assert tokens.valid() == []


def test_the_database_neither_holds_a_token_nor_can_make_one(ledger):
    tokens = BearerTokens(ledger)
    token, _ = tokens.issue("a", DAY)
    [(_, stored)] = rows(ledger)
    signed = Envelope.from_json(json.loads(stored))
    assert token.rpartition("_")[2].encode() not in stored + signed.payload
    keys = {name: str(private_key_of(ledger, name).public) for name in "ab"}
    terms = json.loads(signed.payload) | {"holder": "b", "holder_key": keys["b"], "by": "b"}
    payload = json.dumps(terms).encode()
    for edited in (
        Envelope(
            signed.payload_type, payload, private_key_of(ledger, "b").public, signed.signature
        ),
        Envelope.sign(signed.payload_type, payload, private_key_of(ledger, "a")),
    ):
        with store_of(ledger).writing() as transaction:
            transaction.run("UPDATE tokens SET terms = ?", json.dumps(edited.to_json()).encode())
        assert code_of(tokens.holder, token) == "bad-token"


def test_no_backup_or_restore_has_a_token(database, tmp_path):
    keys = tmp_path / "keys"
    with Ledger.init(database, keys=keys) as ledger:
        token, _ = BearerTokens(ledger).issue("admin", DAY)
        ledger.backup(tmp_path / "backup")
        Ledger.restore(database, tmp_path / "moved", keys=keys)
        assert BearerTokens(ledger).holder(token) == "admin"
    for copy in ("backup", "moved"):
        with Ledger(tmp_path / copy, keys=keys) as ledger:
            assert (rows(ledger), code_of(BearerTokens(ledger).holder, token)) == ([], "bad-token")
