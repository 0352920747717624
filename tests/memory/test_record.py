"""What the log keeps of memories: erasure, export, and forgeries that the audit must catch."""

import importlib.util
from pathlib import Path

import pytest

from cowitness.consensus.records import memory as records
from cowitness.ledger import Evidence, Ledger, VerificationFailed, verify_export
from cowitness.ledger.backend import Submission
from cowitness.memory import SharedMemory
from cowitness.memory.index import words as index
from cowitness.storage import schema
from tests.audit.forging import Log, sql
from tests.harness import registry_of, resigned, session_of, store_of
from tests.memory.company import TWELFTH, TopicEmbedder, disagree, enroll_companies, open_pilot
from tests.support import raises

SECRET = b"Zanzibar"


def files_with(folder, text):
    return [
        path for path in Path(folder).rglob("*") if path.is_file() and text in path.read_bytes()
    ]


def indexed(ledger, item):
    with store_of(ledger).reading() as transaction:
        return [t.name for t in schema.SEARCH[:3] for row in transaction.rows(t) if item in row[:2]]


def test_erasure_takes_the_text_the_reasons_and_the_index(database, tmp_path):
    keys = tmp_path / "keys"
    embedder = TopicEmbedder() if importlib.util.find_spec("usearch") else None
    with enroll_companies(Ledger.init(database, keys=keys)) as ledger:
        memory = open_pilot(SharedMemory(ledger, embedder=embedder))
        place = {"room": "pilot", "key": "home", "by": "alice"}
        kept = [memory.add(text, **place) for text in ("Oslo", "oslo")]
        more = {"title": "Zanzibar", "tags": ["Zanzibar"], "evidence": [Evidence(data=SECRET)]}
        doomed = memory.add("Zanzibar", **more, **place)
        memory.dismiss(doomed.conflicts[0], reason="Zanzibar is a second home.", by="ann")
        assert doomed.id in memory.recall("zanzibar").matched
        assert len(set(indexed(ledger, doomed.index))) == (3 if embedder else 2)
        assert all("Zanzibar" in each.reason for each in memory.links(doomed.id))

        with raises("missing-role"):
            memory.erase(doomed.id, reason="Asked.", by="alice")
        with Ledger(database, keys=keys) as another:
            SharedMemory(another).erase(doomed.id, reason="The person asked.")

        assert indexed(ledger, doomed.index) == files_with(tmp_path, SECRET) == []
        assert not any(SECRET in data for data in Log.of(ledger).blobs.values())
        assert doomed.id not in memory.recall("zanzibar").matched
        gone = memory.get(doomed.id, by="bob")
        assert (gone.state, gone.text, gone.tags, gone.author) == ("erased", None, [], "alice")
        links = memory.links(doomed.id)
        assert {(c.state, c.reason, c.closed.reason) for c in links} == {
            ("dismissed", None, None),
            ("lapsed", None, None),
        }
        assert [memory.get(each.id).text for each in kept] == ["Oslo", "oslo"]
        with raises("erased"):
            memory.erase(doomed.id, reason="Again.")
        ledger.verify()


def test_an_erasure_during_indexing_leaves_nothing_behind(ledger, memory, monkeypatch):
    doomed = memory.add("Zanzibar", room="pilot", by="alice")
    weights = index.weights

    def erasing(state, note):
        memory.erase(doomed.id, reason="Just now.")
        return weights(state, note)

    monkeypatch.setattr(index, "weights", erasing)
    memory.reindex()
    assert indexed(ledger, doomed.index) == []


def test_an_export_holds_memories_and_a_redacted_one_audits_without(ledger, memory, tmp_path):
    first, _, conflict = disagree(memory, title="Zanzibar", key="Zanzibar", tags=["Zanzibar"])
    memory.resolve(conflict, keep=first, reason="Zanzibar", by="gus")

    for redact in (False, True):
        ledger.export(folder := tmp_path / str(redact), redact=redact)
        verify_export(folder, trust=ledger.key())
        assert bool(files_with(folder, SECRET)) != redact


def test_changed_text_is_never_returned(ledger, memory):
    added = memory.add(TWELFTH, room="pilot", by="alice")
    forged = b'{"memory":{"text":"The pilot is off."}}'
    sql(ledger, "UPDATE content SET data = ? WHERE length(data) != 32", forged)
    for read in (lambda: memory.get(added.id), lambda: memory.recall("pilot"), ledger.verify):
        with raises("wrong-content", VerificationFailed):
            read()


def test_the_audit_catches_what_an_operator_forges(ledger, memory, tmp_path):
    memory.update_room("pilot", owners={"date": "globex"}, by="alice")
    first, _, conflict = disagree(memory, key="date")
    third = memory.add("Never.", key="date", room="pilot", by="bea")
    hidden = memory.add("Hush.", room="pilot", private=True, by="bob")
    memory.resolve(conflict, keep=first, by="gus")
    log = Log.of(ledger)
    entries, key = log.parsed(), log.keyring.newest
    settlement, lapse = log.find("settlement"), log.find("lapse")
    link = log.find("link")
    secret = log.forge(link, memories=tuple(sorted([third.id, hidden.id])))

    def instead(forged):
        return [forged if each.index == forged.index else each for each in entries]

    forgeries = [
        ("unknown-key", instead(log.forge(settlement, key("ledger")))),
        ("not-human", instead(log.forge(settlement, key("bob"), by="bob"))),
        ("not-owner", instead(log.forge(settlement, key("ann"), by="ann"))),
        ("unknown-conflict", instead(log.forge(settlement, key("olga"), by="olga"))),
        ("missing-receipt", entries[: lapse.index]),
        ("unearned-receipt", [each for each in entries if each.index != settlement.index]),
        ("already-linked", [*entries, log.forge(link, score=1)]),
        ("not-a-pair", [*entries, secret]),
        ("wrong-owner", instead(log.forge(log.find("memory"), owner=None))),
    ]
    for number, (code, forged) in enumerate(forgeries):
        with raises(code, VerificationFailed):
            verify_export(log.rewritten(forged).export(tmp_path / str(number)), trust=ledger.key())


@pytest.mark.parametrize(
    ("code", "changes"),
    [
        ("wrong-organisation", {"org": "acme"}),
        ("wrong-owner", {"owner": "globex"}),
        ("unknown-room", {"by": "olga", "org": "outside"}),
    ],
)
def test_a_member_cannot_misstate_its_memory(ledger, memory, code, changes):
    memory.add(TWELFTH, room="pilot", by="bob")
    log = Log.of(ledger)
    sent = Submission(log.find("memory"), {name: data for (_, name), data in log.blobs.items()})
    with raises(code):
        session_of(ledger).send(resigned(ledger, sent, memory="f" * 16, **changes))


def test_a_member_cannot_vouch_for_its_own_memory(ledger):
    fields = {"memory": "f" * 16, "detector": "rules", "version": "1", "candidates": 0}
    with raises("bad-record"):
        session_of(ledger).draft(records.Check, registry_of(ledger), "bob", **fields)
