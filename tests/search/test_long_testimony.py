from dataclasses import replace

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Evidence, Ledger
from cowitness.ledger.results.contents import START_BYTES
from tests.harness import backend_of, store_of
from tests.search.conftest import DOWN, UP, say
from tests.support import enroll_cast, raises

LOG = "é line of a log\n" * 4000


def stage(ledger):
    ledger.open("cited", ["a", "b", "c"])
    for name, claim in (("a", UP), ("b", DOWN), ("c", UP)):
        ledger.attest("cited", claim, evidence=Evidence(output=LOG), by=name)
    ledger.open("claimed", ["a"])
    say(ledger, "claimed", a={"log": LOG})
    ledger.open("disputed", ["a", "b"])
    say(ledger, "disputed", a={"log": LOG}, b=UP)
    ledger.open("small", ["a"])
    ledger.attest("small", UP, evidence=Evidence(output="ok"), by="a")
    return ledger


def check_lists(ledger, monkeypatch):
    whole = [ledger.status(each) for each in ("cited", "claimed", "disputed", "small")]
    assert list(ledger.events()) == whole
    backend, sizes = backend_of(ledger), []
    content = backend.content

    def measured(*given, **options):
        found = content(*given, **options)
        sizes.extend(map(len, found.values()))
        return found

    monkeypatch.setattr(backend, "content", measured)
    cited, claimed, disputed, small = ledger.events(short=True)
    assert max(sizes) == START_BYTES
    assert (cited.abridged, cited.claim) == (True, UP)
    assert [each.claim for each in cited.witnesses] == [UP, DOWN, UP]
    assert cited.witnesses[0].statements[0].evidence == []
    assert replace(cited, abridged=False, witnesses=whole[0].witnesses) == whole[0]
    assert (claimed.abridged, claimed.claim, claimed.verdict) == (True, None, "SINGLE_WITNESS")
    assert list(ledger.disputes(short=True)) == [disputed]
    assert small == whole[3]


def test_a_short_list_fetches_only_the_start_of_long_testimony(database, tmp_path, monkeypatch):
    with enroll_cast(Ledger.init(database, keys=tmp_path / "keys")) as ledger:
        check_lists(stage(ledger), monkeypatch)


def test_so_does_a_client(ledger, server, monkeypatch):
    stage(ledger)
    check_lists(server.client(), monkeypatch)


@pytest.mark.parametrize("note", ["unchecked", LOG], ids=["short note", "long note"])
def test_a_short_list_checks_tolerances_and_shows_no_unchecked_note(ledger, note):
    fields = {"log": {"type": "note"}, "ms": {"type": "number", "within": "5"}}
    ledger.add_policy(ConsensusPolicy(name="near", compare="fields", fields=fields))
    ledger.open("lag", ["a", "b"], policy="near")
    for name, ms in (("a", 40), ("b", 42)):
        ledger.attest("lag", {"log": note, "ms": ms}, evidence=Evidence(output=LOG), by=name)
    (status,) = ledger.events(short=True)
    assert status.claim == ledger.status("lag").claim is not None
    assert ("log" in status.witnesses[0].claim) == (not status.abridged) == (note == LOG)


def test_an_edited_claim_is_caught_without_the_rest_of_its_document(ledger):
    with store_of(stage(ledger)).writing() as transaction:
        for digest, data in transaction.run("SELECT digest, data FROM content"):
            edited = data.replace(b'"down"', b'"DOWN"')
            transaction.run("UPDATE content SET data = ? WHERE digest = ?", edited, digest)
    with raises("wrong-content"):
        list(ledger.events(short=True))


def test_the_command_line_says_what_it_leaves_out(ledger, cli):
    stage(ledger)
    listed = cli("events --ledger ledger").out
    assert 'cited: CONSENSUS_REACHED (majority)  {"status": "up"}' in listed
    assert "claimed: SINGLE_WITNESS (single)  (a long claim; see status)" in listed
    assert "too long to list" in cli("disputes --ledger ledger").out
    assert cli("events --json --ledger ledger").lines[1]["claim"] == {"log": LOG}
    assert cli("events --json --short --ledger ledger").lines[1]["abridged"]
