"""What a passkey's signature must be, for the writer and the audit, and where it travels."""

from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from hypothesis import given
from hypothesis import strategies as st

from cowitness.consensus.format import limits
from cowitness.consensus.records.admin import Genesis
from cowitness.consensus.records.entries import NO_PREVIOUS, Entry, Statement
from cowitness.consensus.registry import Registry
from cowitness.ledger import Ledger, verify_export
from cowitness.ledger.audit.audit import audit
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.backend import Submission
from cowitness.ledger.reading import signatures
from cowitness.ledger.remote.wire import write_submission
from cowitness.ledger.serving import Passkeys, SignedIn
from cowitness.ledger.session import Drafted
from cowitness.signing.envelope import Envelope, decode_base64, pre_authentication
from cowitness.signing.keys import PrivateKey, PublicKey
from cowitness.signing.passkeys import Assertion, Passkey, parse_key, site_of
from tests.audit.forging import Log
from tests.harness import BAD_ASSERTIONS, SoftwarePasskey, passkey_for, session_of
from tests.passkeys.conftest import SITE, approval, denial, waiting
from tests.permitting.scenes import enroll_people
from tests.support import enroll_cast, raises

PHONE = SoftwarePasskey()
SIGNATURE = PHONE.sign(b"m")


def test_three_algorithms_approve_and_every_copy_of_the_log_verifies(database, tmp_path):
    with enroll_people(enroll_cast(Ledger.init(database, keys=tmp_path / "keys"))) as ledger:
        algorithms = {"ann": "ES256", "bob": "EdDSA", "cy": "RS256"}
        phones = {name: passkey_for(ledger, name, SITE, each) for name, each in algorithms.items()}
        team = waiting(ledger, approvals=3)
        for name, phone in phones.items():
            phone.write(ledger, name, approval(team, name))
        team.run()
        assert team.status.actions[0].approvers == list(phones)
        size, key = ledger.verify().size, ledger.key()
        ledger.export(tmp_path / "export")
        ledger.backup(tmp_path / "backup")
        (tmp_path / "proof").write_bytes(ledger.prove(team.event))
    assert verify_export(tmp_path / "export", trust=key).size == size
    assert verify_export(tmp_path / "proof", trust=key).kinds["approval"] == 3
    with Ledger(tmp_path / "backup") as backup:
        assert backup.verify().size == size


@pytest.mark.parametrize(("faults", "why"), BAD_ASSERTIONS)
def test_the_writer_and_the_audit_refuse_a_bad_assertion(people, faults, why):
    phone = passkey_for(people, "ann")
    team = waiting(people)
    phone.faults, before = faults, people.checkpoint()
    with raises("bad-signature") as refused:
        phone.write(people, "ann", approval(team))
    assert why in refused.value.message and people.checkpoint() == before

    phone.faults = {}
    index = phone.write(people, "ann", approval(team)).index
    phone.faults, log = faults, Log.of(people)
    entries = log.parsed()
    entries[index] = log.forge(entries[index], phone)
    with raises("bad-signature") as found:
        audit(log.rewritten(entries), Expectations())
    assert why in found.value.message and found.value.index == index


def test_an_assertion_signs_one_statement_and_never_a_sign_in(people):
    phone = passkey_for(people, "ann")
    team, passkeys = waiting(people), Passkeys(people, SITE)
    yes, no = (passkeys.draft(lambda w=w: w(team)(passkeys.ledger)) for w in (approval, denial))
    with raises("bad-signature"):
        passkeys.submit("ann", yes["statement"], phone.get(no["options"]))
    # Even a nonce that is a statement's very bytes gives another challenge.
    payload = decode_base64(yes["statement"]["payload"])
    for nonce in (b"n", payload, pre_authentication(yes["statement"]["payloadType"], payload)):
        with raises("bad-signature"):
            passkeys.submit("ann", yes["statement"], phone.get(passkeys.sign_in_options(nonce)))
        with raises("bad-signature"):
            passkeys.sign_in(nonce, phone.get(yes["options"]))
    with raises("unknown-key"):
        passkeys.submit("bob", yes["statement"], phone.get(yes["options"]))


def test_an_approval_that_is_sent_again_after_its_withdrawal_is_refused(people):
    phone = passkey_for(people, "ann")
    team, passkeys = waiting(people), Passkeys(people, SITE)
    draft = passkeys.draft(lambda: approval(team)(passkeys.ledger))
    touch = phone.get(draft["options"])
    index = passkeys.submit("ann", draft["statement"], touch).index
    phone.write(people, "ann", denial(team, withdraw=True))
    other_bytes = phone.get(draft["options"])
    assert other_bytes != touch
    for again in (touch, other_bytes):
        with raises("repeated"):
            passkeys.submit("ann", draft["statement"], again)
    team.refused("needs-approval")

    log = Log.of(people)
    entries = log.parsed()
    for again in (entries[index], log.forge(entries[index], phone)):
        with raises("repeated"):
            audit(log.rewritten([*entries, again]), Expectations())


def test_an_approval_is_refused_on_another_ledger_that_knows_the_passkey(people, tmp_path):
    phone = passkey_for(people, "ann")
    index = phone.write(people, "ann", approval(waiting(people))).index
    signed = Log.of(people).parsed()[index]
    with enroll_people(Ledger.init(tmp_path / "other")) as other:
        phone.accept(other, other.invite("ann", url=SITE, replace=True).link)
        with raises("wrong-ledger"):
            other.submit([write_submission(Submission(signed))])
        log = Log.of(other)
        with raises("wrong-ledger"):
            audit(log.rewritten([*log.parsed(), signed]), Expectations())


def test_it_passes_through_a_server_and_its_client_checks_it(people, server):
    phone = passkey_for(people, "ann")
    team, passkeys = waiting(people), Passkeys(people, SITE)
    with pytest.raises(Drafted) as drafted:
        approval(team)(passkeys.ledger)
    submission = Submission(Statement.sign(drafted.value.record, phone), drafted.value.blobs)
    client = server.client("actor")
    assert session_of(client).send(submission).kind == "approval"
    client.authorise(team.event, action="go", policy=team.name)
    assert client.status(team.event).actions[0].approvers == ["ann"]
    with raises("repeated"):
        session_of(client).send(submission)


def test_the_second_process_checks_assertions(monkeypatch):
    monkeypatch.setattr(signatures, "_take_worker", signatures._Worker)
    good = [
        Envelope.sign("t", b"%d" % n, key) for n, key in enumerate([PHONE, PrivateKey.generate()])
    ]
    bad = replace(good[0], payload=b"another")
    found = signatures.checked_ahead([good, [bad]], list, signatures.WORTH_A_PROCESS)
    assert [digests for _, digests in found] == [[each.digest() for each in good], []]


def test_yubicos_server_agrees_on_every_assertion():
    from fido2.server import Fido2Server
    from fido2.webauthn import AttestedCredentialData, PublicKeyCredentialRpEntity

    from cowitness.signing.passkeys import _cose_key, challenge_of

    phone, state = SoftwarePasskey(), {"challenge": challenge_of(b"m")}
    party = PublicKeyCredentialRpEntity(name="x", id="localhost")
    server = Fido2Server(party, verify_origin=SITE.__eq__, verify_top_origin=lambda _: False)
    known = [AttestedCredentialData.create(bytes(16), phone.id, _cose_key(phone.public.public_key))]

    def theirs():
        response = phone.get(state)
        response |= {"rawId": response["id"], "type": "public-key"}
        server.authenticate_complete(state | {"user_verification": "required"}, known, response)

    theirs()
    assert phone.public.verifies(b"m", phone.sign(b"m"))
    for phone.faults, _ in BAD_ASSERTIONS:
        with pytest.raises(ValueError):
            theirs()


@given(st.data())
def test_any_change_to_an_assertion_fails_and_raises_nothing(data):
    good = SIGNATURE
    at = data.draw(st.integers(0, len(good)))
    changed = (
        good[:at] + data.draw(st.binary(max_size=3)) + good[at + data.draw(st.integers(0, 200)) :]
    )
    assert PHONE.public.verifies(b"m", changed) == (changed == good)


@pytest.mark.parametrize("client", [b"[]", b"\xff", b'{"type":1,"type":2}', b"[" * 2000])
def test_signed_client_data_that_is_no_object_is_malformed(client):
    device = PHONE.assertion("").authenticator_data
    assert PHONE.public.fault(b"m", bytes(PHONE.signed(device, client))) == "is malformed"


def test_an_entry_stays_within_its_size():
    envelope = Envelope.sign("t", b"x" * limits.PAYLOAD_BYTES, PHONE)
    statement = Statement(envelope, Genesis.model_construct(), "")
    with raises("too-large"):
        Entry.place(statement, 0, 0, NO_PREVIOUS)
    with raises("too-large"):
        bytes(Assertion(b"", b"x" * 5000, b""))


def test_the_ledger_cannot_have_a_passkey():
    key = str(PrivateKey.generate().public)
    genesis = Genesis(origin="o", by="ledger", rules=3, admin="a", admin_key=key)
    with raises("no-genesis"):
        Registry().check_signer(Entry.place(Statement.sign(genesis, PHONE), 0, 0, NO_PREVIOUS))


def test_only_three_kinds_of_key_are_sound_and_each_has_one_spelling():
    def der(key):
        formats = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        return key.public_key().public_bytes(*formats)

    good = PHONE.public.public_key
    compressed = (
        b"\x30\x39" + good[2:23] + b"\x03\x22\x00" + bytes([2 + good[-1] % 2]) + good[27:59]
    )
    assert serialization.load_der_public_key(compressed) == serialization.load_der_public_key(good)
    small_order = SoftwarePasskey(algorithm="EdDSA").public.public_key[:12] + b"\x01" + bytes(31)
    weak = [ec.generate_private_key(ec.SECP256K1()), rsa.generate_private_key(65537, 1024)]
    for each in (*map(der, weak), compressed, small_order, good + b"\0", bytes(50)):
        assert not Passkey.at(SITE, each).is_sound()
    assert PHONE.public.is_sound() and parse_key(str(PHONE.public)) == PHONE.public
    with raises("bad-key"):
        PublicKey.parse(str(PHONE.public))


@pytest.mark.parametrize(
    ("url", "site"),
    [
        ("https://Gate.Example.com:443/console/", "https://gate.example.com"),
        ("https://gate:8443", "https://gate:8443"),
        ("http://localhost:80", "http://localhost"),
        ("http://app.localhost:1", "http://app.localhost:1"),
    ],
)
def test_a_site_is_spelled_as_a_browser_does(url, site):
    assert site_of(url) == site


@pytest.mark.parametrize(
    ("url", "why"),
    [
        ("http://127.0.0.1:8462", "an IP address"),
        ("https://[::1]", "an IP address"),
        ("http://gate.example.com", "plain HTTP"),
        ("http://notlocalhost", "plain HTTP"),
        ("https://b\xfccher.example", "ASCII"),
        ("https://ann@gate.example.com", "must be"),
        ("gate.example.com", "must be"),
    ],
)
def test_an_address_without_passkeys_is_refused_with_the_reason(url, why):
    with raises("bad-url") as refused:
        site_of(url)
    assert why in refused.value.message


def test_a_sign_in_names_the_person_and_lasts_while_the_key_does(people):
    phone, twin = passkey_for(people, "bob"), SoftwarePasskey()
    twin.id = phone.id  # ann copies the id of bob's, which the log shows
    twin.accept(people, people.invite("ann", url=SITE, replace=True).link)
    passkeys = Passkeys(people, SITE)
    touch = phone.get(passkeys.sign_in_options(b"one"))
    signed_in = passkeys.sign_in(b"one", touch)
    assert signed_in == SignedIn("bob", str(phone.public))
    with raises("bad-signature"):
        passkeys.sign_in(b"two", touch)
    for wrong in (None, {"id": "a"}, {"id": "aa", "response": {"signature": 1}}):
        with raises("bad-request"):
            passkeys.sign_in(b"one", wrong)
    people.revoke("bob", reason="He left.")
    people.revoke("ann", reason="She left.")
    with raises("unknown-key"):
        passkeys.sign_in(b"one", touch)


def test_a_draft_is_checked_by_the_rules_and_never_signed_with_a_key_at_hand(people):
    phone, passkeys = passkey_for(people, "ann", by="ann"), Passkeys(people, SITE)
    team = waiting(people, resolvers=["bob"])
    with raises("not-permitted"):
        passkeys.draft(lambda: approval(team)(passkeys.ledger))
    team, before = waiting(people), people.checkpoint()
    shown = passkeys.ledger.snapshot(team.event, by="ann")
    assert shown.refusal(approval(team)) is None
    draft = passkeys.draft(lambda: approval(team)(shown.ledger))
    assert people.checkpoint() == before
    altered = draft["statement"] | {"content": dict.fromkeys(draft["statement"]["content"], "e30=")}
    with raises("wrong-content"):
        passkeys.submit("ann", altered, phone.get(draft["options"]))
    assert Passkeys(people, SITE).submit("ann", draft["statement"], phone.get(draft["options"]))
