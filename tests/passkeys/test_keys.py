"""A person with several keys is one person, and each key can be ended alone."""

import json

import pytest

from cowitness.consensus.format import limits
from cowitness.consensus.records.admin import KeyAddition, Revocation, addition_consent
from cowitness.ledger import Ledger, verify_export
from cowitness.ledger.claims import drafting
from cowitness.ledger.reading import saved
from cowitness.ledger.remote.tokens import open_token, sign_token
from cowitness.memory import SharedMemory
from cowitness.signing.keys import PrivateKey
from tests.harness import (
    SoftwarePasskey,
    backend_of,
    key_in,
    passkey_for,
    private_key_of,
    registry_of,
    signed_by,
)
from tests.passkeys.conftest import SITE, approval, denial, live, waiting
from tests.permitting.scenes import Team
from tests.support import raises


def second_device(ledger, phone, name="ann"):
    """Another passkey, by a link that `phone` authorises."""
    link = phone.link_for_device(ledger, name)
    return SoftwarePasskey().accept(ledger, link)


def test_two_keys_never_give_two_approvals(people):
    phone = passkey_for(people, "ann", by="ann")
    team = waiting(people, approvals=2)
    team.approve("ann")
    phone.write(people, "ann", approval(team))
    team.refused("needs-approval")
    team.approve("bob")
    team.run()
    assert team.status.actions[0].approvers == ["ann", "bob"]


def test_two_keys_never_give_two_rulings(people):
    phone = passkey_for(people, "ann", by="ann")
    team = Team(people, rulings_needed=2).open(1, 2, 3)
    people.resolve(team.event, accept="a", reason="Once.", by="ann")
    terms = {"accept": "a", "reason": "Twice.", "replace": True, "by": "ann"}
    phone.write(people, "ann", lambda it: it.resolve(team.event, **terms))
    assert not team.status.verdict.proceeds
    people.resolve(team.event, accept="a", reason="So it is.", by="bob")
    assert team.status.verdict.proceeds


def test_one_key_withdraws_what_another_signed(people):
    phone = passkey_for(people, "ann", by="ann")
    team = waiting(people)
    team.approve("ann")
    phone.write(people, "ann", denial(team, withdraw=True))
    team.refused("needs-approval")


def test_a_passkey_signs_in_shared_memory_too(people):
    phone = passkey_for(people, "ann", by="ann")
    SharedMemory(people).create_room("ops", everyone=True, by="a")
    kept = SharedMemory(people).add("Ship on Monday.", room="ops", by="ann")
    receipt = phone.write(people, "ann", lambda it: SharedMemory(it).deprecate(kept.id, by="ann"))
    assert receipt.kind == "deprecation"


def test_a_key_is_added_only_with_its_consent_to_a_person_who_has_room(people):
    origin, own, new = (
        registry_of(people).origin,
        private_key_of(people, "ann"),
        PrivateKey.generate(),
    )

    def add(by="ann", key=own, named="ann", **more):
        consent = addition_consent(origin, named, str(key.public), str(new.public))
        terms = {"key": str(new.public), "proof": new.sign(consent).hex()}
        return signed_by(people, key, KeyAddition, by, **terms | more)

    with raises("bad-signature"):
        add(named="bob")
    with raises("bad-record"):
        add(credential="00")
    with raises("not-human"):
        add("a", private_key_of(people, "a"), "a")
    with raises("key-taken"):
        people.add_key("ann", key=private_key_of(people, "bob"))
    add()
    for _ in range(limits.KEYS - 2):
        people.add_key("ann")
    for more in (lambda: people.add_key("ann"), lambda: people.invite("ann", url=SITE, by="ann")):
        with raises("too-many-keys"):
            more()


def test_a_person_removes_any_key_but_the_last_and_what_it_signed_stands(people):
    phone = passkey_for(people, "ann", by="ann")
    team = waiting(people)
    team.approve("ann")
    file, passkey = people.list_keys(by="ann")
    with raises("unknown-key"):
        people.remove_key(file.id, by="bob")
    own = private_key_of(people, "ann")
    phone.write(people, "ann", lambda it: it.remove_key(file.id, by="ann"))
    assert live(people) == [passkey.key] and people.principal("ann").key is None
    with raises("last-key"):
        phone.write(people, "ann", lambda it: it.remove_key(passkey.id, by="ann"))
    with raises("no-private-key"):
        team.deny("ann")
    fields, blobs = drafting.explanation("Mine.")
    with raises("retired-key"):
        signed_by(people, own, Revocation, "ann", blobs, name="ann", key=passkey.key, **fields)
    team.run()


def test_only_an_admin_discounts_or_ends_anothers_key(people):
    spare = people.add_key("ann").id
    for terms in ({"by": "bob"}, {"by": "ann", "since": 0}):
        with raises("missing-role"):
            people.revoke("ann", key=spare, reason="Mine.", **terms)
    with raises("not-human"):
        people.revoke("a", key=people.principal("a").key, reason="It has only one.")
    fields, blobs = drafting.explanation("Not hers.")
    terms = {"name": "ann", "key": people.principal("bob").key, **fields}
    with raises("unknown-key"):
        signed_by(people, private_key_of(people, "ann"), Revocation, "ann", blobs, **terms)


def test_revoking_a_key_since_discounts_it_and_the_keys_that_it_added_since(people, tmp_path):
    file, stolen = people.principal("ann").key, passkey_for(people, "ann", by="ann")
    earlier = second_device(people, stolen)
    teams = [waiting(people) for _ in range(5)]
    since = stolen.write(people, "ann", approval(teams[0])).index + 1
    child = second_device(people, stolen)
    grandchild = second_device(people, child)
    for key, team in zip((earlier, stolen, grandchild), teams[1:], strict=False):
        key.write(people, "ann", approval(team))
    teams[4].approve("ann")
    link = grandchild.link_for_device(people, "ann")

    done = people.revoke("ann", key=str(stolen.public), since=since, reason="It was stolen.")
    assert {each.event for each in done.requests} == {teams[2].event, teams[3].event}
    assert live(people) == [file, str(earlier.public)]
    with raises("invitation-lapsed"):
        SoftwarePasskey().accept(people, link)
    for team in teams[2:4]:
        team.refused("needs-approval")
    for team in (*teams[:2], teams[4]):
        team.run()
    teams[3].approve("ann")
    teams[3].run()
    (tmp_path / "proof").write_bytes(people.prove(teams[3].event))
    assert verify_export(tmp_path / "proof", trust=people.key()).kinds["authorisation"] == 1


@pytest.mark.parametrize("is_used", [False, True])
def test_a_thief_does_not_escape_by_a_link_that_was_open_on_the_stolen_phone(people, is_used):
    file, stolen = people.principal("ann").key, passkey_for(people, "ann", by="ann")
    link, team = stolen.link_for_device(people, "ann"), waiting(people)
    since = len(list(people.log()))
    if is_used:
        SoftwarePasskey().accept(people, link).write(people, "ann", approval(team))
    people.revoke("ann", key=str(stolen.public), since=since, reason="It was stolen.")
    assert live(people) == [file]
    team.refused("needs-approval")


def test_a_thief_does_not_escape_by_rotating_and_a_ruling_is_decided_again(people, tmp_path):
    phone, first = passkey_for(people, "ann", by="ann"), people.list_keys("ann")[0]
    team = Team(people).open(1, 2, 3)
    since = people.rotate("ann").index
    assert len(live(people)) == 2
    team.rule("ann", 1)
    with raises("retired-key"):
        people.revoke("ann", key=first.id, reason="It has ended already.")
    assert people.revoke("ann", key=first.id, since=since, reason="Stolen.").changed == [team.event]
    assert live(people) == [str(phone.public)] and not team.status.verdict.proceeds
    (tmp_path / "proof").write_bytes(people.prove(team.event))
    assert not verify_export(tmp_path / "proof").event.verdict.proceeds


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        (lambda it: it.enroll("ann", teams=["x"], update=True), 4),
        (lambda it: it.enroll("ann", human=False, update=True), 1),
        (lambda it: it.enroll("ann", key=PrivateKey.generate(), update=True), 0),
        (lambda it: it.invite("ann", url=SITE, replace=True), 0),
        (lambda it: it.revoke("ann", reason="She left."), 0),
    ],
    ids=["update", "made an agent", "replaced", "invited", "revoked"],
)
def test_what_an_admin_does_to_a_person_keeps_or_ends_their_keys(people, change, kept):
    people.add_key("ann")
    passkey_for(people, "ann", by="ann")
    people.invite("ann", url=SITE, by="ann")
    before = live(people)
    change(people)
    assert [each for each in live(people) if each in before] == before[:kept]


def test_no_ended_key_comes_back_with_the_person(people):
    phone = passkey_for(people, "ann", by="ann")
    people.enroll("ann", human=False, update=True)
    people.enroll("ann", human=True, update=True)
    people.revoke("ann", reason="She left.")
    with raises("replaces-keys"):
        people.invite("ann", url=SITE)
    link = people.invite("ann", url=SITE, replace=True).link
    with raises("key-taken"):
        phone.accept(people, link)
    assert live(people) == [str(key_in(link).public)] and not people.principal("ann").revoked


def test_a_person_with_only_passkeys_can_be_updated_but_is_no_agent(people):
    phone = passkey_for(people, "ann")
    people.enroll("ann", teams=["finance"], update=True)
    assert live(people) == [str(phone.public)]
    with raises("bad-key"):
        people.enroll("ann", human=False, update=True)
    with raises("no-private-key"):
        people.add_key("ann")


def test_an_admin_with_an_ed25519_key_remains(people):
    people.enroll("admin", human=True, update=True)
    people.enroll("ann", roles=["admin"], update=True)
    passkey_for(people, "ann")
    passkey_for(people, "admin", by="admin")
    with raises("last-admin"):
        people.remove_key(people.principal().key)
    with raises("last-admin"):
        people.revoke("admin", reason="Ann has only a passkey.")


def test_each_ed25519_key_reads_until_it_ends_and_an_invitation_never_does(
    people, server, tmp_path
):
    spare, origin = PrivateKey.generate(), registry_of(people).origin
    people.add_key("ann", key=spare)
    team = waiting(people)
    with Ledger(server.url, keys=tmp_path / "none", by="ann", signers={"ann": spare}) as hers:
        approval(team)(hers)
        people.remove_key(str(spare.public), by="ann")
        with raises("unknown-key"):
            hers.status(team.event)
    one_time = key_in(people.invite("ann", url=SITE, by="ann").link)
    with raises("unknown-key"):
        open_token(sign_token(origin, "ann", one_time)).reader(registry_of(people))


def test_a_saved_registry_keeps_keys_invitations_and_thefts(people, tmp_path, monkeypatch):
    stolen, team = passkey_for(people, "ann", by="ann"), waiting(people)
    stolen.write(people, "ann", approval(team))
    people.revoke("ann", key=str(stolen.public), since=0, reason="Stolen.")
    link = people.invite("ann", url=SITE, by="ann").link
    monkeypatch.setattr(saved, "WORTH_SAVING", 4)
    for _ in ("saves", "restores"):
        with Ledger(tmp_path / "ledger") as team.ledger:
            assert team.ledger.list_keys("ann") == people.list_keys("ann")
            assert registry_of(team.ledger).find("ann") == registry_of(people).find("ann")
            team.refused("needs-approval")
        assert list(saved._folder().iterdir())
    with Ledger(tmp_path / "ledger") as fresh:
        SoftwarePasskey().accept(fresh, link)


def test_the_report_lists_each_change_and_only_a_replacement_is_an_exception(people, tmp_path):
    own, imposed = passkey_for(people, "ann", by="ann"), passkey_for(people, "bob")
    team = waiting(people, approvals=2)
    own.write(people, "ann", approval(team))
    imposed.write(people, "bob", approval(team, "bob"))
    key = people.list_keys("ann")[-1].id
    people.remove_key(key, by="ann")
    report = people.verify(report=[tmp_path / "r.json"])
    assert [(e.code, "bob" in e.detail) for e in report.exceptions] == [("replaced-key", True)]
    rows = json.loads((tmp_path / "r.json").read_text())["tables"]["privilege_changes"]
    assert [(e["change"], e["principal"]) for e in rows[-6:] if e["principal"]] == [
        ("invited", "ann"),
        ("key-added", "ann"),
        ("key-replaced", "bob"),
        ("key-added", "bob"),
        ("key-revoked", "ann"),
    ]
    assert rows[-1]["detail"] == f"key {key}"


def test_a_first_key_is_added_although_an_invitation_comes_between(
    ledger, monkeypatch, cli, tmp_path
):
    (tmp_path / "cowitness.toml").write_text("people.newcomer = {}")
    cli("apply", tmp_path / "cowitness.toml", "--ledger", tmp_path / "ledger")
    backend = backend_of(ledger)

    def after_an_invitation(submissions):
        monkeypatch.delattr(backend, "submit")
        ledger.invite("newcomer", url="http://localhost:8462")
        return backend.submit(submissions)

    monkeypatch.setattr(backend, "submit", after_an_invitation)
    ledger.add_key("newcomer")
    assert ledger.check_signer(by="newcomer").key is not None
