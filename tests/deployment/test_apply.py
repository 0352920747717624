"""`cowitness apply`."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from cowitness.interfaces.deployment.apply import apply, plan
from cowitness.interfaces.deployment.file import Deployment
from cowitness.ledger import Ledger
from cowitness.signing.keys import PrivateKey
from tests.cli.conftest import typing  # noqa: F401
from tests.deployment.shop import ANN, write
from tests.harness import backend_of
from tests.serving import keyring_of
from tests.support import raises

APPROVAL = ("{ when", '{ approvals = 2, approvers = [{ team = "finance" }], when')


@pytest.fixture
def shop(cli, tmp_path):
    """The shop's ledger, with its file applied."""
    write(tmp_path)
    cli("apply")
    with Ledger(tmp_path / ".cowitness") as ledger:
        yield ledger


def size(ledger):
    return len(list(ledger.log()))


def actions(printed):
    return [(each["action"], each["name"], each["signed"]) for each in printed.json["differences"]]


def with_key(key):
    return ANN, f'ann = {{ teams = ["finance"], key = "{key.public}" }}\n'


def test_it_makes_the_ledger_and_then_has_nothing_to_do(shop, cli):
    support, before = shop.principal("support"), size(shop)
    assert (support.roles, support.owner, support.human) == (["actor", "opener"], "bob", False)
    assert (shop.principal("ann").human, shop.principal("ann").teams) == (True, ["finance"])
    assert shop.policy("refunds").panel == ("orders", "payments")
    assert shop.check_signer(by="orders").roles == ["witness"]
    assert cli("apply").out == cli("apply --check").out == "The ledger matches the file.\n"
    assert size(shop) == before
    cli("verify")


def test_a_check_or_a_mistake_makes_no_ledger(cli, tmp_path):
    write(tmp_path)
    assert ("add", "refunds", False) in actions(cli("apply --check --json", code=1))
    write(tmp_path, *APPROVAL, ANN, "")
    assert "policies.refunds: " in cli("apply", code=2).err
    assert [each.name for each in tmp_path.iterdir()] == ["cowitness.toml"]


def test_a_check_shows_what_differs_without_a_key(shop, cli, tmp_path):
    write(tmp_path, ANN, 'ann = { teams = ["legal"] }\ncy = {}\n', "unanimous", "majority")
    shutil.rmtree(tmp_path / ".cowitness-keys")
    shown = cli("apply --check", code=1).out
    assert "~ change principal ann\n    teams: finance -> legal\n+ add principal cy\n" in shown
    assert '    - rule = "unanimous"\n    + rule = "majority"\n      compare' in shown
    assert "must be reopened" in shown
    assert "no-private-key" in cli("apply", code=2).err
    assert not (tmp_path / ".cowitness-keys/cy").exists()


def test_a_policy_may_count_on_people_who_arrive_with_it(shop, cli, tmp_path):
    write(tmp_path, ANN, f"{ANN}cy = {{}}\n", "{ when", '{ approvals = 1, approvers = ["cy"], when')
    assert actions(cli("apply --json")) == [("add", "cy", True), ("change", "refunds", True)]


def test_a_policy_may_not_count_on_people_who_leave(shop, cli, tmp_path):
    write(tmp_path, *APPROVAL)
    cli("apply")
    before = size(shop)
    write(tmp_path, *APPROVAL, ANN, "cy = {}\n")
    assert "needs 2 approvals, and 1 of those" in cli("apply --yes", code=2).err
    assert size(shop) == before


def test_a_revocation_needs_a_confirmation(shop, cli, tmp_path, typing):  # noqa: F811
    write(tmp_path, ANN, "cy = {}\n")
    before = size(shop)
    assert "not-confirmed" in cli("apply", code=2).err
    typing("n\n")
    assert "- revoke principal ann" in cli("apply", code=2).out
    assert size(shop) == before
    typing("y\n")
    cli("apply")
    assert (shop.principal("ann").revoked, shop.principal("cy").revoked) == (True, False)


def test_only_what_was_confirmed_is_revoked(shop, tmp_path):
    confirmed = plan(shop, Deployment.read(write(tmp_path, ANN, "")))
    later = Deployment.read(write(tmp_path, ANN, "cy = {}\n", 'support = { owner = "bob" }', ""))
    found = {each.name: each.signed for each in apply(shop, later, confirmed)}
    assert found == {"cy": True, "ann": True, "support": False}
    assert [each.name for each in shop.principals() if each.revoked] == ["ann"]


def test_whoever_was_enrolled_by_hand_stays_until_the_file_lists_them(shop, cli, tmp_path):
    (cy,) = shop.enroll("Cy", roles=["auditor"], human=True)
    cli("apply --check")
    write(tmp_path, ANN, f"{ANN}cy = {{}}\n")
    assert "enrolled by hand" in cli("apply").out
    assert (shop.principal("cy").roles, shop.principal("cy").key) == (["resolver"], cy.key)
    shop.enroll("cy", org="a", update=True)
    write(tmp_path)
    assert actions(cli("apply --yes --json")) == [("revoke", "Cy", True)]


def test_neither_the_first_admin_nor_the_signer_is_revoked_or_demoted(shop, cli, tmp_path):
    admins = 'admin = { roles = ["admin", "auditor"] }\ncy = { roles = ["admin"] }\n'
    write(tmp_path, ANN, ANN + admins)
    cli("apply")
    for line, signer in ("admin = {}\n", "cy"), ("cy = {}\n", "cy"):
        write(tmp_path, ANN, ANN + line)
        assert "must stay an admin" in cli(f"apply --yes --as {signer}", code=2).err
    write(tmp_path)
    assert actions(cli("apply --yes --json --as cy", code=1)) == [("leave", "cy", False)]
    assert actions(cli("apply --yes --json")) == [("revoke", "cy", True)]


def test_only_an_admin_signs(shop, cli, tmp_path):
    write(tmp_path, ANN, f"{ANN}cy = {{}}\n")
    assert "missing-role" in cli("apply --as ann", code=2).err


def test_a_revoked_name_comes_back_only_with_a_new_key(shop, cli, tmp_path):
    write(tmp_path, *APPROVAL)
    cli("apply")
    shop.revoke("ann", reason="Her laptop was stolen.")
    assert actions(cli("apply --yes --json", code=1)) == [("leave", "ann", False)]
    write(tmp_path, *APPROVAL, *with_key(PrivateKey.generate()))
    assert "not-confirmed" in cli("apply", code=2).err
    assert shop.principal("ann").revoked
    cli("apply --yes")
    assert not shop.principal("ann").revoked


def test_a_key_is_replaced_once_confirmed_and_never_brought_back(shop, cli, tmp_path):
    first, second = PrivateKey.generate(), PrivateKey.generate()
    shop.add_key("ann")
    (held,) = apply(shop, Deployment.read(write(tmp_path, *with_key(first))))
    assert (held.needs_confirmation, held.signed) == (True, False)
    cli("apply --yes")
    with Ledger(tmp_path / ".cowitness", signers={"ann": first}) as hers:
        hers.rotate("ann", key=second)
    cli("apply --check")
    (replaced,) = shop.enroll("ann", key=PrivateKey.generate().public, update=True)
    assert actions(cli("apply --yes --json", code=1)) == [("leave", "ann", False)]
    assert shop.principal("ann").key == replaced.key


def test_one_with_a_key_gets_none_in_the_keyring(cli, tmp_path):
    write(tmp_path, *with_key(key := PrivateKey.generate()))
    cli("apply")
    assert str(key.public) in cli("principals --json").out
    assert not (tmp_path / ".cowitness-keys/ann").exists()


def test_a_policy_that_left_the_file_stays(shop, cli, tmp_path):
    write(tmp_path, more="[policies.other]\nblind = true\n")
    cli("apply")
    write(tmp_path)
    cli("apply --check")
    assert shop.policy("other").blind


@pytest.mark.parametrize("line", ['"аnn" = {}', 'cy = { teams = ["finаnce"] }'])
def test_a_name_with_a_cyrillic_letter_cannot_pass_for_another(shop, cli, tmp_path, line):
    write(tmp_path, ANN, f"{ANN}{line}\n")
    assert "lookalike-name" in cli("apply", code=2).err


def test_a_decomposed_name_or_team_is_applied_once(shop, cli, tmp_path):
    write(tmp_path, "[agents]\n", '[agents]\n"zoe\\u0308" = { teams = ["cafe\\u0301"] }\n')
    cli("apply")
    cli("apply --check")


def test_a_reader_must_exist(shop, cli, tmp_path):
    write(tmp_path, more='reader = "admin"\n')
    cli("apply --check")
    write(tmp_path, more='reader = "anne"\n')
    said = "notify.finance.reader: no one is called 'anne'; did you mean ann"
    assert said in cli("apply", code=2).err


def test_two_that_apply_at_once_sign_each_change_once(database, tmp_path, monkeypatch):
    deployment, both_ready = Deployment.read(write(tmp_path)), Barrier(2)
    ledgers = [Ledger.init(database, keys=tmp_path / "keys", exist_ok=True) for _ in range(2)]
    for backend in map(backend_of, ledgers):
        together = lambda batch, send=backend.submit: (both_ready.wait(60), send(batch))[1]  # noqa: E731
        monkeypatch.setattr(backend, "submit", together)
    with ThreadPoolExecutor() as threads, ledgers[0], ledgers[1] as ledger:
        results = list(threads.map(lambda each: apply(each, deployment), ledgers))
        assert (sorted(map(len, results)), size(ledger)) == ([0, 6], 7)
        assert ledger.check_signer(by="support").owner == "bob"


def test_it_works_through_a_server(server, ledger, cli, tmp_path):
    flags = f"--ledger {server.url} --keys {keyring_of(server.keys, 'admin', tmp_path)}"
    write(tmp_path)
    cli(f"apply {flags}")
    write(tmp_path, ANN, "")
    cli(f"apply --yes {flags}")
    cli(f"apply --check {flags}")
    assert [each.name for each in ledger.principals() if each.revoked] == ["ann"]
    with raises("no-private-key"):
        ledger.check_signer(by="support")
