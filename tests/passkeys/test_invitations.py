"""An invitation adds one passkey, and `apply` leaves no person's key on its machine."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

from cowitness.consensus.format import limits
from cowitness.consensus.records.admin import (
    Invitation,
    KeyAddition,
    Rotation,
    addition_consent,
    rotation_consent,
)
from cowitness.interfaces.cli import call
from cowitness.ledger import Ledger
from cowitness.ledger.audit.audit import audit
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.serving import Passkeys
from cowitness.signing.envelope import from_base64url
from cowitness.signing.keys import PrivateKey
from cowitness.signing.syntax import to_base64url
from tests.audit.forging import Log
from tests.harness import (
    Clock,
    SoftwarePasskey,
    key_in,
    passkey_for,
    private_key_of,
    registry_of,
    signed_by,
)
from tests.passkeys.conftest import SITE, approval, live, waiting
from tests.support import enroll_cast, raises


def state(ledger, link, site=SITE):
    return Passkeys(ledger, site).invitation(to_base64url(key_in(link).public.raw)).state


def add_directly(ledger, link, new, name="ann", **more):
    """Past the server's own checks, so that the rules alone decide."""
    key = key_in(link)
    consent = addition_consent(registry_of(ledger).origin, name, str(key.public), str(new.public))
    terms = {"key": str(new.public), "proof": new.sign(consent).hex(), "credential": "00"} | more
    return signed_by(ledger, key, KeyAddition, name, **terms)


@pytest.fixture
def applied(cli):
    """A ledger to which a file has added ann and bob, who have no key."""
    Path("cowitness.toml").write_text("[people]\nann = {}\nbob = {}\n")
    assert "No key yet: ann, bob" in cli("apply").err
    with enroll_cast(Ledger()) as ledger:
        yield ledger
        ledger.verify()


def test_it_adds_one_passkey_for_its_site_and_does_nothing_else(people):
    link = people.invite("ann", url=SITE, replace=True).link
    key, other = key_in(link), PrivateKey.generate()
    consent = rotation_consent(
        registry_of(people).origin, "ann", str(key.public), str(other.public)
    )
    rotation = {"key": str(other.public), "proof": other.sign(consent).hex()}
    onward = {"name": "ann", "key": str(other.public), "site": SITE}
    onward["replaces"] = registry_of(people).find("ann").statement
    for wrong in (
        lambda: signed_by(people, key, Rotation, "ann", **rotation),
        lambda: signed_by(people, key, Invitation, "ann", **onward),
        lambda: add_directly(people, link, other, credential=None),
        lambda: add_directly(people, link, SoftwarePasskey("https://elsewhere.example")),
    ):
        with raises("invitation-only"):
            wrong()
    with raises("unknown-key"):
        add_directly(people, link, SoftwarePasskey(), "bob")
    careless = SoftwarePasskey()
    careless.faults = {"flags": 0x01}
    with raises("bad-signature"):
        careless.accept(people, link)
    assert state(people, link) == "good"
    add_directly(people, link, SoftwarePasskey())
    assert state(people, link) == "used"
    with raises("retired-key"):
        add_directly(people, link, SoftwarePasskey())


def test_an_acceptance_that_is_sent_again_signs_no_one_in(people):
    link, phone = people.invite("ann", url=SITE, replace=True).link, SoftwarePasskey()
    passkeys, key = Passkeys(people, SITE), to_base64url(key_in(link).public.raw)
    consent = phone.get(passkeys.consent_options(key, phone.created()))
    draft = passkeys.draft_acceptance(key, phone.created(), consent, "phone")
    signature = to_base64url(key_in(link).sign(from_base64url(draft["message"])))
    assert passkeys.accept(key, draft["statement"], signature).name == "ann"
    with raises("invitation-used"):
        passkeys.accept(key, draft["statement"], signature)


def test_it_lapses_after_three_days_for_the_writer_and_the_audit(people, monkeypatch):
    clock = Clock(monkeypatch)
    early, late = (people.invite(each, url=SITE, replace=True).link for each in ("bob", "ann"))
    clock.advance(limits.INVITATION_SECONDS - 600)
    add_directly(people, early, SoftwarePasskey(), "bob")
    clock.advance(601)
    assert state(people, late) == "lapsed" and live(people) == []
    with raises("invitation-lapsed"):
        add_directly(people, late, SoftwarePasskey())
    log = Log.of(people)
    *entries, used = log.parsed()
    with raises("invitation-lapsed"):
        audit(
            log.rewritten([*entries, replace(used, time=used.time + 601 * 10**6)]), Expectations()
        )


def test_another_invitation_or_a_successor_ends_it_and_a_mistyped_one_is_unknown(people):
    first, second = (people.invite("ann", url=SITE, by="ann").link for _ in range(2))
    assert (state(people, first), state(people, second)) == ("lapsed", "good")
    assert state(people, second, "https://elsewhere.example") == "unknown"
    enrolled = to_base64url(private_key_of(people, "ann").public.raw)
    for key in ("", "!", "abc", "A" * 43, enrolled):
        assert Passkeys(people, SITE).invitation(key).state == "unknown"
    people.start_successor(reason="A disk was lost.", force=True)
    with raises("invitation-lapsed"):
        add_directly(people, second, SoftwarePasskey())


def test_only_an_admin_or_the_person_invites_and_only_a_person(people):
    with raises("missing-role"):
        people.invite("ann", url=SITE, by="bob")
    with raises("not-human"):
        people.invite("a", url=SITE)
    terms = {"name": "ann", "key": str(PrivateKey.generate().public), "site": SITE}
    seen = registry_of(people).find("ann").statement
    with raises("missing-role"):
        signed_by(people, private_key_of(people, "bob"), Invitation, "bob", replaces=seen, **terms)
    people.add_key("ann")
    with raises("stale"):
        signed_by(
            people, private_key_of(people, "admin"), Invitation, "admin", replaces=seen, **terms
        )


def test_a_replaced_person_has_no_say_in_events_that_are_open_already(people):
    team = waiting(people)
    device = passkey_for(people, "bob", by="bob")
    with raises("replaces-keys"):
        people.invite("ann", url=SITE)
    with raises("unknown-event"):
        passkey_for(people, "ann").write(people, "ann", approval(team))
    device.write(people, "bob", approval(team, "bob"))


def test_a_first_key_costs_nothing_even_after_a_lapsed_invitation(applied, cli, monkeypatch):
    keyring = {each.name for each in Path(".cowitness-keys").iterdir()}
    assert "admin" in keyring and not keyring & {"ann", "bob"}
    team = waiting(applied, approvals=2)
    cli("invite ann")
    Clock(monkeypatch).advance(limits.INVITATION_SECONDS + 1)
    link = cli("invite ann").out.strip()
    assert link.removeprefix(f"{SITE}/#/invitation/").isalnum()  # chat markup leaves it whole
    SoftwarePasskey().accept(applied, link).write(applied, "ann", approval(team))
    assert "key add" in cli(f"approve {team.event} --action go --as bob --reason Yes", code=2).err
    cli("key add bob")
    cli(f"approve {team.event} --action go --as bob --reason Yes")
    team.run()
    assert applied.verify().exceptions == [] and cli("apply --check").err == ""
    secret = key_in(link).seed()
    stored = b"".join(each.read_bytes() for each in Path().rglob("*") if each.is_file())
    assert not any(each in stored for each in (secret, secret.hex().encode(), link[-86:].encode()))


def test_the_command_asks_before_it_replaces_keys(applied, cli, monkeypatch):
    cli("key add ann")
    before = live(applied)
    assert "--replace" in cli("invite ann", code=2).err
    monkeypatch.setattr(call.Call, "can_ask", True)
    monkeypatch.setattr(call, "confirm", lambda *_, **__: False)
    assert "Nothing was signed" in cli("invite ann", code=None).err and live(applied) == before
    monkeypatch.setattr(call, "confirm", lambda question, **_: "ends every key" in question)
    cli("invite ann")
    assert [each.kind for each in applied.list_keys("ann") if not each.ended] == ["invitation"]


def test_the_command_takes_its_address_from_the_flag_or_the_file(applied, cli, monkeypatch):
    invited = cli("invite ann --url https://gate.example.com/ --json").json
    assert invited["link"].startswith("https://gate.example.com/#/invitation/")
    assert "IP address" in cli("invite ann --url https://10.0.0.1", code=2).err
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli("invite ann").out.count("\n") > 20  # the QR code
    Path("cowitness.toml").unlink()
    assert "--url" in cli("invite ann", code=2).err


def test_the_commands_list_remove_and_revoke_keys(applied, cli):
    first, second, third = (cli("key add ann --label spare --json").json["id"] for _ in range(3))
    cli(f"key remove {first} --as ann")
    assert "that key of ann" in cli(f"key revoke ann --key {third} --since 0 --reason Lost").out
    lines = cli("key list --as ann").out.splitlines()
    assert [(e.split()[0], "ENDED" in e) for e in lines] == [
        (first, True),
        (second, False),
        (third, True),
    ]
    assert "unknown-key" in cli("key remove 0123 --as ann", code=2).err


def test_apply_keeps_passkeys_and_warns_of_a_new_host_name(applied, cli):
    phone, file = passkey_for(applied, "ann"), Path("cowitness.toml")
    file.write_text('[people]\nann = { teams = ["finance"] }\nbob = {}\n')
    assert "warning" not in cli("apply").err and live(applied) == [str(phone.public)]
    file.write_text('url = "https://gate.example.com"\n' + file.read_text())
    assert f"ends those of ann ({SITE})" in cli("apply --check").err


def test_an_old_file_does_not_undo_an_invitation(applied, cli):
    key = PrivateKey.generate().public
    Path("cowitness.toml").write_text(f'[people]\nann = {{ key = "{key}" }}\nbob = {{}}\n')
    cli("apply")  # a first key needs no confirmation
    phone = passkey_for(applied, "ann")
    assert "has been replaced" in cli("apply --yes", code=1).out
    assert live(applied) == [str(phone.public)]
