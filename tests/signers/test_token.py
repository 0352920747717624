"""Keys in a PKCS#11 token, on SoftHSM."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from cowitness.ledger import InvalidInput, Unavailable
from cowitness.signing.signers import hsm
from cowitness.signing.signers.lookup import as_signer
from tests.signers.holders import PIN, SOFTHSM, run
from tests.support import raises


def failure(uri):
    with raises("signer-failed", Unavailable) as caught:
        as_signer("a", uri)
    return str(caught.value)


def test_threads_share_a_token_and_a_lost_session_is_opened_again(token):
    uris = [token.new("one"), token.new("two", "--always-auth")]
    signers = [as_signer("a", uri) for uri in uris]

    def sign(number):
        signer, message = signers[number % 2], b"%d" % number * 30_000
        return signer.public.verifies(message, signer.sign(message))

    with ThreadPoolExecutor(8) as pool:
        for _ in range(2):
            assert all(pool.map(sign, range(16)))
            token.drop_sessions()


def test_a_uri_names_one_ed25519_pair(token):
    one = as_signer(
        "a", (token.new("one"), token.new("two"), token.new("p", kind="EC:prime256v1"))[0]
    )
    as_p11tool_prints = (
        "model=SoftHSM%20v2;manufacturer=SoftHSM%20project;id=%6F%6E%65;type=private"
    )
    assert as_signer("a", token.uri(as_p11tool_prints)).public == one.public

    assert "matches 2 Ed25519 private keys" in failure(token.uri(""))
    assert "matches 0 Ed25519 private keys" in failure(token.uri("object=p"))
    assert f"matches 0 tokens. Present: '{token.label}'" in failure(token.uri("serial=0"))
    assert "No such file" in failure("pkcs11:?module-path=/no/such.so")
    assert "module reports" in failure("pkcs11:?module-path=/etc/passwd")
    one.sign(b"It outlasts the others' failures.")


def test_a_wrong_pin_is_tried_once_and_never_shown(token, tmp_path, monkeypatch):
    token.new("one")
    monkeypatch.delenv("COWITNESS_PIN")
    assert "needs a PIN" in failure(token.uri("object=one"))

    def counted():
        listed = run("pkcs11-tool", "--module", SOFTHSM, "--list-token-slots")
        return "PIN count low" in listed

    (file := tmp_path / "pin").write_text("wrong-4711\n")
    uri = token.uri("object=one", f"&pin-source=file:{file}")
    said = failure(uri)
    assert "rejects the PIN" in said
    assert "4711" not in said
    assert counted()
    token.new("two")  # the right PIN resets the token's count
    assert failure(uri) == said
    assert not counted()

    file.write_text(f"{PIN}\r\n", encoding="utf-8-sig")
    as_signer("a", uri).sign(b"Without a restart.")


def test_the_last_try_at_a_pin_is_left_to_a_person(token, monkeypatch):
    from pkcs11 import TokenFlag

    nearly_locked = SimpleNamespace(flags=TokenFlag.USER_PIN_FINAL_TRY)  # SoftHSM never locks
    monkeypatch.setattr(hsm, "_find_token", lambda uri: nearly_locked)
    assert "would lock the token" in failure(token.uri("object=one"))


def test_a_token_that_hangs_is_given_up(token, monkeypatch):
    uri = token.new("one")
    with monkeypatch.context() as patch, hsm._turn, raises("signer-timeout", Unavailable):
        patch.setenv("COWITNESS_SIGNER_SECONDS", "0.05")
        as_signer("a", uri)
    as_signer("a", uri).sign(b"Again.")


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pkcs11", None)
    assert "needs the 'pkcs11' extra" in failure("pkcs11:?module-path=/lib/any.so")


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("pkcs11:token=t?module-path=/m.so&pin-value=4711", "A PIN may not stand"),
        ("pkcs11:token=t;PIN-VALUE=4711?module-path=/m.so", "A PIN may not stand"),
        ("pkcs11:token=t?module-path=/m.so&pin-source=4711", "pin-source"),
        ("pkcs11:token=t?module-path=/m.so&4711", "unknown"),
        ("pkcs11:token=t;token=4711?module-path=/m.so", "repeated"),
        ("pkcs11:token=t;module-path=/m.so", "out of place"),
        ("pkcs11:token=t?module-path=m.so", "module-path=/PATH"),
        ("pkcs11:token=t", "module-path=/PATH"),
    ],
)
def test_a_bad_uri_is_refused_without_being_repeated(uri, cause):
    with raises("bad-signer", InvalidInput) as caught:
        as_signer("a", uri)
    assert cause in str(caught.value)
    assert "4711" not in str(caught.value)
