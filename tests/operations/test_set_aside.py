"""The index `filing` is guarded, and a log that was written while it hid entries can go on."""

from unittest.mock import Mock

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.admin import SetAside
from cowitness.ledger import Ledger, Unavailable, VerificationFailed, verify_export
from cowitness.ledger.claims import drafting
from cowitness.memory import SharedMemory
from cowitness.storage.subject_index import protect, unprotect
from tests.harness import backend_of, registry_of, session_of, store_of
from tests.serving import Serving
from tests.support import enroll_cast, raises

POLICY = """
name = "pay"
openers = ["admin"]
fields.ok = { type = "boolean" }
actions.pay = { when = ["ok == true"] }
actions.daily = { when = ["ok == true"], once_per = { label = "payee", for = "1d" } }
actions.refund = { when = ["ok == true"], approvals = 1 }
"""


@pytest.fixture
def ledger(ledger):
    return with_policy(ledger)


def with_policy(ledger):
    ledger.add_policy(ConsensusPolicy.from_toml(POLICY))
    return ledger


def agree(ledger, event="e", names="ab"):
    ledger.open(event, list("abc"), policy="pay", labels={"payee": "acme"})
    for name in names:
        ledger.attest(event, {"ok": True}, by=name)


def pay(ledger, event="e", action="pay"):
    with ledger.gate(event, action=action, policy="pay", by="actor"):
        pass


def size(ledger):
    return backend_of(ledger).read([], None).size


def hide(ledger, where, *values, covering=True):
    """As the database's owner can, who may be `covering` that by putting the triggers back."""
    with store_of(ledger).writing() as transaction:
        unprotect(transaction)
        transaction.run(f"DELETE FROM filing WHERE {where}", *values)
        if covering:
            protect(transaction)
    backend_of(ledger).forget()


def paid_twice(ledger):
    agree(ledger)
    start = size(ledger)
    pay(ledger)
    hide(ledger, "idx >= ?", start)
    pay(ledger)


def opened_twice(ledger):
    agree(ledger)
    pay(ledger)
    hide(ledger, "subject = 'event:e'")
    agree(ledger)
    pay(ledger)


def resource_used_twice(ledger):
    agree(ledger, "first")
    pay(ledger, "first", "daily")
    hide(ledger, "subject >= 'resource:' AND subject < 'resource;'")
    agree(ledger)
    pay(ledger, action="daily")


def revocation_hidden(ledger):
    hide(ledger, "idx = ?", ledger.revoke("c", reason="It left.").index)
    agree(ledger, names="ac")
    pay(ledger)


def ruling_hidden(ledger):
    agree(ledger)
    start = size(ledger)
    ledger.resolve("e", void=True, reason="A drill.", by="resolver")
    hide(ledger, "idx >= ?", start)
    pay(ledger)


def denial_hidden(ledger):
    ledger.enroll("ann", "bob", human=True, roles=["resolver"])
    agree(ledger)
    with raises("needs-approval"):
        pay(ledger, action="refund")
    ledger.approve("e", "refund", reason="It is owed.", by="ann")
    start = size(ledger)
    ledger.deny("e", "refund", reason="It is a fraud.", by="bob")
    with raises("denied"):
        pay(ledger, action="refund")
    hide(ledger, "idx >= ?", start)
    pay(ledger, action="refund")


def witness_hidden(ledger):
    """The next witness is rightly admitted, but the receipt that it calls for is never written."""
    agree(ledger, names="a")
    hide(ledger, "idx = ?", size(ledger) - 1)
    ledger.attest("e", {"ok": True}, by="b")


@pytest.mark.parametrize(
    "damage",
    [
        paid_twice,
        opened_twice,
        resource_used_twice,
        revocation_hidden,
        ruling_hidden,
        denial_hidden,
        witness_hidden,
    ],
)
def test_the_ledger_goes_on_and_its_audit_tells(ledger, tmp_path, damage):
    damage(ledger)
    if damage is not witness_hidden:  # whose log ends where a record is due
        ledger.open("meanwhile", ["a"])
    with pytest.raises(VerificationFailed, match="cowitness set-aside"):
        ledger.rebuild()
    before, found = size(ledger), ledger.set_aside(dry_run=True)
    assert found and size(ledger) == before
    assert ledger.set_aside(reason="Rows were deleted.") == found
    assert ledger.set_aside(reason="Again.") == []

    ledger.open("new", ["a", "b"], policy="pay")
    for name in "ab":
        ledger.attest("new", {"ok": True}, by=name)
    pay(ledger, "new")
    ledger.check_index()
    ledger.rebuild()
    ledger.backup(tmp_path / "backup")
    Ledger.restore(tmp_path / "backup", tmp_path / "restored", keys=tmp_path / "ledger-keys")
    ledger.export(tmp_path / "export")
    with Ledger(tmp_path / "restored", keys=tmp_path / "ledger-keys") as restored:
        audits = ledger.verify(report=tmp_path / "report.html"), restored.verify()
    for report in *audits, verify_export(tmp_path / "export"):
        assert report.set_aside == len(found) and "broke its rules" in report.headline
        assert {each.detail for each in found} < set(report.notes)


@pytest.mark.parametrize("damage", [paid_twice, opened_twice])
def test_a_second_run_is_named_and_no_third_follows(ledger, tmp_path, damage):
    damage(ledger)
    found = ledger.set_aside(reason="Rows were deleted.")
    assert sum("WAS LET RUN 'pay' on 'e' A SECOND TIME" in each.detail for each in found) == 1
    with raises("already-done"):
        pay(ledger)
    with raises("maybe-ran"):
        pay(ledger, action="daily")
    ledger.release("e", "daily", reason="It never ran.", by="resolver")
    pay(ledger, action="daily")
    with Serving(tmp_path / "ledger", tmp_path / "ledger-keys") as server:
        assert server.client("admin").verify().set_aside == len(found)
    ledger.export(tmp_path / "export")
    assert verify_export(tmp_path / "export").set_aside == len(found)
    ledger.erase("e", reason="It is over.")
    assert ledger.verify().set_aside == len(found)


def test_a_hidden_denial_is_named_and_holds_again(ledger):
    denial_hidden(ledger)
    with raises("bad-index"):
        ledger.check_index()
    run, _ = ledger.set_aside(reason="Rows were deleted.")
    assert "WAS LET RUN 'refund' on 'e'. The rules refuse it as denied." in run.detail
    with raises("maybe-ran"):
        pay(ledger, action="refund")
    ledger.release("e", "refund", reason="It never ran.", by="resolver")
    with raises("denied"):
        pay(ledger, action="refund")
    ledger.release("e", "refund", reason="It is no fraud.", by="resolver")
    pay(ledger, action="refund")


def test_a_server_that_has_set_nothing_aside_sends_its_log_once(ledger, server, monkeypatch):
    agree(ledger)
    with server.client("admin") as client:
        monkeypatch.setattr(backend_of(client), "entries", Mock(wraps=backend_of(client).entries))
        client.verify()
        asked = [call.args[:2] for call in backend_of(client).entries.call_args_list]
    assert asked.count((0, size(ledger))) == 1


def test_a_resource_that_may_have_been_used_is_held(ledger):
    hide(ledger, "idx = ?", ledger.revoke("c", reason="It left.").index)
    agree(ledger, names="ac")
    pay(ledger, action="daily")
    ledger.set_aside(reason="Rows were deleted.")
    ledger.open("next", ["a", "b"], policy="pay", labels={"payee": "acme"})
    for name in "ab":
        ledger.attest("next", {"ok": True}, by=name)
    with raises("resource-busy"):
        pay(ledger, "next", "daily")


def test_only_an_admin_at_the_database_sets_aside(ledger, server):
    fields, blobs = drafting.explanation("It suits me.")
    with server.client("admin") as client, raises("needs-database"):
        session = session_of(client)
        session.send(
            session.draft(
                SetAside, registry_of(client), None, blobs, entries=[3], about=[""], **fields
            )
        )
    paid_twice(ledger)
    with raises("missing-role"):
        ledger.set_aside(reason="It suits me.", by="actor")
    with raises("reason-required"):
        ledger.set_aside()
    with raises("bad-index"):
        ledger.check_index()  # neither has rebuilt it


def test_a_record_cannot_leave_out_the_event_that_it_puts_in_doubt(ledger):
    agree(ledger)
    fields, blobs = drafting.explanation("It suits me.")
    session, named = session_of(ledger), {"entries": [size(ledger)], "about": []}
    ledger.attest("e", {"ok": True}, by="c")
    session.send(session.draft(SetAside, registry_of(ledger), None, blobs, **named, **fields))
    with raises("bad-record"):
        ledger.verify()


def test_the_database_guards_the_index(database, tmp_path):
    with with_policy(enroll_cast(Ledger.init(database, keys=tmp_path / "keys"))) as ledger:
        paid_twice(ledger)
        hide(ledger, "idx < 0", covering=False)
        with raises("bad-index"):
            ledger.open("other", ["a"])
        assert len(ledger.set_aside(reason="Rows were deleted.")) == 2
        ledger.check_index()
        for statement in "DELETE FROM filing", "UPDATE filing SET subject = 'x' WHERE idx = 1":
            with pytest.raises(Unavailable, match="append-only"), store_of(ledger).writing() as tx:
                tx.run(statement)
        assert ledger.verify().set_aside == 2


@pytest.mark.parametrize("where", ["idx = 3", "subject = 'event:e'", "subject LIKE 'memory:%'"])
def test_a_server_does_not_start_on_an_index_that_hides_entries(ledger, tmp_path, where):
    agree(ledger)
    memory = SharedMemory(ledger)
    memory.create_room("ops", members=["a", "b"])
    for name, text in ("a", "The primary is db-1."), ("b", "The primary is db-2."):
        memory.add(text, room="ops", by=name)
    with Serving(tmp_path / "ledger", tmp_path / "ledger-keys"):
        pass
    hide(ledger, where)
    with raises("bad-index"), Serving(tmp_path / "ledger", tmp_path / "ledger-keys"):
        pass


def test_many_entries_and_an_auditor_who_kept_a_state(ledger, tmp_path):
    ledger.verify(state=tmp_path / "state")
    hide(ledger, "idx = ?", ledger.revoke("c", reason="It left.").index)
    with ledger.batch() as batch:
        for number in range(20):
            batch.open(f"e{number}", ["a", "c"])
            for name in "ac":
                batch.attest(f"e{number}", {"ok": True}, by=name)
    assert len(ledger.set_aside(reason="Rows were deleted.")) == 100
    report = ledger.verify(state=tmp_path / "state")
    assert (report.set_aside, report.kinds["set-aside"]) == (100, 2)
    ledger.revoke("a", since=0, reason="It was stolen.")  # of one who spoke in what is set aside
    assert ledger.verify().set_aside == 100 and not list(ledger.events())
