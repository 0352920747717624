from functools import partial

import pytest

from cowitness.ledger import ActionRefused, Evidence, Ledger
from cowitness.ledger.local.backend import LocalBackend
from cowitness.memory import SharedMemory
from tests.harness import session_of, store_of
from tests.memory.company import enroll_companies, open_pilot
from tests.operations.scenes import agree, files_holding, start
from tests.support import raises

SECRET = "the-patient-is-jane-roe"


def test_an_erased_event_is_audited_but_not_read_or_acted_on(database, tmp_path):
    with (
        start(database, tmp_path / "keys") as ledger,
        Ledger(database, keys=tmp_path / "keys") as other,
    ):
        ledger.open("x", ["a", "b", "c"])
        for name in "ab":
            other.attest("x", {"who": SECRET}, by=name)
        agree(ledger, "kept")
        ledger.erase("x", reason="Asked to.")
        status = other.status("x")
        assert (status.erased, status.claim, status.verdict) == (True, None, "CONSENSUS_REACHED")
        with raises("erased"):
            other.authorise("x", action="page", policy="majority", any_claim=True, by="a")
        with raises("erased"):
            other.attest("x", {"who": SECRET}, by="c")
        assert other.status("kept").claim == {"status": "down"}
        ledger.verify()
        ledger.backup(tmp_path / "backup")
    assert not files_holding(tmp_path / "backup", SECRET)


def test_the_text_and_the_salt_are_in_no_file_while_other_handles_are_open(ledger, tmp_path):
    folder = tmp_path / "ledger"
    with Ledger(folder) as other:
        ledger.open("x", ["a", "b"])
        for name in "ab":  # among other rows, so that pages are split and moved
            for n in range(8):
                agree(other, f"{name}{n}", "filler " * 80)
            large = Evidence(name="notes", data=SECRET.encode() * 5000)
            other.attest("x", {"who": SECRET}, by=name, evidence=large)
        other.authorise(
            "x", action="page", arguments=[SECRET], policy="majority", any_claim=True, by="a"
        )
        salt = session_of(ledger).salt(session_of(ledger).event("x"))
        assert files_holding(folder, SECRET) and files_holding(folder, salt)
        ledger.erase("x", reason="Asked to.")
        assert not files_holding(folder, SECRET) and not files_holding(folder, salt)
        agree(other, "later")
        other.verify()


def test_erasing_again_finishes_one_that_a_reader_held_up(tmp_path, monkeypatch):
    monkeypatch.setattr("cowitness.storage.engines.LOCK_WAIT_SECONDS", 0.05)
    with start(tmp_path / "ledger", tmp_path / "keys") as ledger:
        agree(ledger, "x", SECRET)
        with store_of(ledger).reading(snapshot=True) as reader:
            reader.head()
            with raises("scrub-incomplete"):
                ledger.erase("x", reason="Asked to.")
        assert ledger.status("x").erased and files_holding(tmp_path, SECRET)
        with raises("erased"):
            ledger.erase("x", reason="Asked to.")
        assert not files_holding(tmp_path, SECRET)


def test_only_an_admin_erases(ledger):
    agree(ledger, "x")
    with raises("missing-role"):
        ledger.erase("x", reason="I regret it.", by="a")
    assert ledger.status("x").claim == {"status": "down"}


def test_postgres_keeps_no_content_in_its_statistics(postgres, tmp_path):
    with start(postgres.new_database(), tmp_path / "keys") as ledger:
        for number in range(3):
            ledger.open(f"e{number}", ["a"])
            ledger.attest(f"e{number}", {"who": SECRET, "n": number}, by="a")
        with store_of(ledger).writing() as transaction:
            transaction.run("ANALYZE content")
            sampled = transaction.run("SELECT attname FROM pg_stats WHERE tablename = 'content'")
    assert sorted(sampled) == [("digest",), ("subject",)]


def erasing_before_content_is_fetched(monkeypatch, erase):
    fetch, pending = LocalBackend.content, [erase]

    def content(*arguments, **options):
        if pending:
            pending.pop()()
        return fetch(*arguments, **options)

    monkeypatch.setattr(LocalBackend, "content", content)


@pytest.fixture(params=["local", "remote"])
def racing(request, ledger, monkeypatch):
    """A reader, whose event "x" is erased between reading its entries and their content."""
    ledger.open("x", ["a", "b", "c"])
    ledger.attest("x", {"who": SECRET}, by="a", evidence=Evidence(name="notes", data=b"notes"))
    ledger.attest("x", {"who": SECRET}, by="b")
    reader = request.getfixturevalue("server").client() if request.param == "remote" else ledger
    erasing_before_content_is_fetched(monkeypatch, lambda: ledger.erase("x", reason="Asked to."))
    return reader


READS = {
    "status": lambda reader: [reader.status("x")],
    "wait": lambda reader: [reader.wait("x", 1)],
    "events": lambda reader: reader.events(),
    "history": lambda reader: reader.history("x"),
    "explain": lambda reader: reader.explain("x"),
}
locally = pytest.mark.parametrize("racing", ["local"], indirect=True)


@pytest.mark.parametrize(
    ("racing", "read"),
    [("remote", "events"), *(("local", each) for each in READS)],
    indirect=["racing"],
)
def test_a_read_that_races_an_erasure_gives_what_a_later_one_does(racing, read):
    assert list(READS[read](racing)) == list(READS[read](racing))
    assert racing.status("x").erased


def test_the_gate_refuses_what_is_erased_under_it(racing):
    with raises("erased", ActionRefused):
        racing.authorise(
            "x", action="page", arguments=[1], policy="majority", any_claim=True, by="actor"
        )


@locally
def test_evidence_that_is_erased_while_it_is_read_is_not_called_missing(racing):
    (digest,) = session_of(racing).event("x").state.words["a"][0].record.files
    with raises("erased"):
        racing.evidence("x", digest)


@locally
def test_a_proof_that_races_an_erasure_can_be_made_again(racing):
    with raises("erased-meanwhile"):
        racing.prove("x")
    assert SECRET.encode() not in racing.prove("x")


@locally
def test_testimony_that_races_an_erasure_is_refused_as_erased(racing):
    with raises("erased"), racing.batch() as batch:
        batch.attest("x", {"who": SECRET}, by="c")


def test_a_memory_in_two_conflicts_is_one_erasure(tmp_path):
    with enroll_companies(Ledger.init(tmp_path / "ledger")) as ledger:
        memory = open_pilot(SharedMemory(ledger))
        for text in ("Oslo", "oslo", "Zanzibar"):
            last = memory.add(text, room="pilot", key="home", by="alice")
        assert len(last.conflicts) == 2
        memory.erase(last.id, reason="Asked to.")
        assert ledger.verify().erasures == 1


@pytest.mark.parametrize("ends", ["by itself", "by a person"])
def test_an_action_on_an_erased_event_is_closed_and_never_runs_again(ledger, monkeypatch, ends):
    agree(ledger, "x")
    request = {"action": "page", "policy": "majority", "any_claim": True, "by": "actor"}
    permit = ledger.authorise("x", **request)
    erase = partial(ledger.erase, "x", reason="Asked to.")
    if ends == "by itself":
        erasing_before_content_is_fetched(monkeypatch, erase)
        ledger.finish("x", permit.authorisation, result=SECRET, by="actor")
    else:
        erase()
        ledger.release("x", "page", reason="It did not run.", by="resolver")
    assert list(ledger.actions(in_doubt=True)) == []
    with raises("erased"):
        ledger.authorise("x", **request)
    assert ledger.verify().erasures == 1
