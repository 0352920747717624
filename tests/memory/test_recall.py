import pytest

from cowitness.ledger import Evidence, Ledger
from cowitness.memory import SharedMemory
from cowitness.memory.backends.watching import _work
from cowitness.memory.index import words as index
from cowitness.memory.loader import Loader
from tests.audit.forging import sql
from tests.detection.conftest import semantic  # noqa: F401
from tests.memory.company import NINETEENTH, TWELFTH, SlowJudge, TopicEmbedder, disagree, ids
from tests.support import raises, require


@pytest.fixture
def with_vectors(ledger, memory):
    require("usearch")
    return SharedMemory(ledger, embedder=TopicEmbedder())


def test_a_memory_comes_back_whole(memory):
    given = {"title": "Launch", "key": "date", "tags": ["plan"], "metadata": {"run": [1]}}
    evidence = [Evidence(data=b"minutes", name="m.txt"), "https://example.com/plan"]
    added = memory.add(TWELFTH, room="pilot", evidence=evidence, by="alice", **given)

    (found,) = memory.recall("plan", by="bob").to_json()["memories"]

    assert found.items() >= (given | {"text": TWELFTH, "author": "alice", "org": "acme"}).items()
    assert memory.evidence(added.id, found["evidence"][0]["file"], by="bob") == b"minutes"
    assert found["evidence"][1] == {"uri": "https://example.com/plan"}


def test_filters_and_limits(memory):
    made = [
        memory.add(f"Note {name}.", room="pilot", tags=tags, by="alice").id
        for name, tags in {"one": ["a", "b"], "two": ["A"], "three": []}.items()
    ]
    assert memory.recall(limit=2).matched == made[:0:-1]
    assert memory.recall("note", tags=["a", "b"], limit=1).matched == made[:1]
    assert memory.recall(tags="a").matched == made[1::-1]
    with raises("bad-record"):
        memory.recall("note", limit=101)


def test_the_limit_never_cuts_off_the_other_side(memory):
    first, second, conflict = disagree(memory)
    found = memory.recall("12", limit=1, by="bea")
    assert (found.matched, ids(found.memories)) == ([first], [first, second])
    assert ids(found.conflicts) == [conflict]


def test_a_rare_word_finds_an_old_memory_beyond_the_depth(memory, monkeypatch):
    monkeypatch.setattr(index, "DEPTH", 2)
    monkeypatch.setattr(index, "_LEAST_DEPTH", 1)
    old = memory.add("Status report on the walrus.", room="pilot", by="alice")
    for name in "abcd":
        memory.add(f"Status report {name}{name}.", room="pilot", by="alice")
    assert memory.recall("status report walrus").matched[0] == old.id


def test_the_index_is_trusted_with_nothing_and_can_be_rebuilt(ledger, memory):
    public = memory.add(TWELFTH, room="pilot", by="alice")
    secret = memory.add("Our margin is 40%.", room="pilot", private=True, by="bob")
    gone = memory.deprecate(memory.add("Old news.", room="pilot", by="bob").id, by="bob")

    for other in (secret, gone):
        sql(ledger, "UPDATE search_items SET subject = ?", f"memory:{other.id}")
        assert memory.recall("pilot", by="alice").memories == []

    memory.reindex()
    assert memory.recall("pilot", by="alice").matched == [public.id]


def test_meaning_finds_what_words_do_not(with_vectors):
    memory = with_vectors
    dog = memory.add("Lunch is at noon. The dog sleeps.", room="pilot", tags=["pet"], by="alice")
    memory.add("The budget is fixed.", room="pilot", by="alice")
    memory.add("Our dog bites.", room="pilot", private=True, by="bob")

    found = memory.recall("hound", by="alice")
    assert (found.matched, found.by_meaning, found.warning) == ([dog.id], True, None)
    assert memory.recall("hound", tags=["pet"], by="bob").matched == [dog.id]

    memory.deprecate(dog.id, by="alice")
    assert memory.recall("hound", by="alice").matched == []


def test_embedding_goes_by_steps_and_recall_says_when_it_lags(with_vectors, monkeypatch):
    monkeypatch.setattr("cowitness.memory.index.vectors._PAGE", 2)
    monkeypatch.setattr("cowitness.memory.backends.local.SLICE_SECONDS", -1)
    with_vectors.add("Lunch is at noon. Tea is at four.", room="pilot", by="alice")
    dog = with_vectors.add("The dog sleeps.", room="pilot", by="alice")

    early, later = with_vectors.recall("hound"), with_vectors.recall("hound")

    assert early.matched == [] and "only by their words" in early.warning
    assert (later.matched, later.warning) == ([dog.id], None)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_backup_is_searched_and_watched_without_a_write(ledger, with_vectors, tmp_path, indexed):
    dog = with_vectors.add("The dog sleeps.", room="pilot", by="alice")
    if not indexed:
        with_vectors._backend.words.clear()
    ledger.backup(tmp_path / "backup")
    (file,) = (tmp_path / "backup").iterdir()
    before = file.read_bytes()

    with Ledger(tmp_path / "backup", keys=tmp_path / "ledger-keys") as backup:
        memory = SharedMemory(backup, embedder=TopicEmbedder())
        found = [memory.recall(query) for query in ("sleeps", "hound")]
        _work(memory._backend, 0)

    assert [(each.matched, each.warning) for each in found] == [([dog.id], None)] * 2
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], before)


def test_an_export_is_not_taken_for_an_empty_room(ledger, memory, tmp_path):
    memory.add(TWELFTH, room="pilot", by="alice")
    ledger.export(tmp_path / "export")
    with Ledger(tmp_path / "export") as export, raises("read-only"):
        SharedMemory(export).recall("pilot")


def test_the_graph_agrees_with_comparing_each_and_forgets(with_vectors, monkeypatch):
    from cowitness.memory.index import vectors

    monkeypatch.setattr(vectors, "_LOOSE", 1)
    monkeypatch.setattr(vectors, "_GROWTH", 1)
    memory = with_vectors
    made = [memory.add(f"A {w}.", room="pilot", by="alice").id for w in ("dog", "budget", "pilot")]
    for _ in range(3):
        assert memory.recall("hound").matched == made[:1]
    (graph,) = (s._graph for s in memory._backend._vectors._spaces.values() if len(s._graph))
    assert len(graph) == 2

    memory.erase(made[0], reason="Asked.")
    memory._backend.maintain()
    assert (len(graph), memory.recall("money").matched) == (1, made[1:2])


def test_candidates_come_by_meaning_too(ledger, with_vectors, monkeypatch):
    monkeypatch.setattr("cowitness.memory.linking.checking.CANDIDATES", 1)
    judge = SlowJudge()
    memory = SharedMemory(ledger, judge=judge, embedder=TopicEmbedder())
    for text in ("The dog sleeps.", "Lunch was late.", "A hound barks."):
        memory.add(text, room="pilot", by="alice")
    memory.check()
    assert judge.asked[-1] == ("The dog sleeps.", "A hound barks.")


def test_without_its_model_recall_says_so_and_uses_words(with_vectors, monkeypatch):
    monkeypatch.setattr(TopicEmbedder, "embed", lambda self, texts: 1 / 0)
    first, second, _ = disagree(with_vectors)

    found = with_vectors.recall("12")

    assert (ids(found.memories), found.by_meaning) == ([first, second], False)
    assert "words only" in found.warning


@pytest.mark.slow
def test_the_real_models(with_vectors, ledger, semantic, monkeypatch):  # noqa: F811
    monkeypatch.setenv("COWITNESS_DETECTOR", "semantic")
    memory = SharedMemory(ledger)
    texts = [
        "The vendor delivered on time.",
        "The vendor missed the deadline.",
        TWELFTH,
        NINETEENTH,
    ]
    made = [memory.add(text, room="pilot", by="alice") for text in texts]
    assert [(m.checked, len(m.conflicts)) for m in made] == [(False, 0)] * 3 + [(False, 1)]

    (conflict,) = memory.check().conflicts
    assert (conflict.detector, ids(conflict.memories)) == ("semantic", ids(made[:2]))
    assert set(memory.recall("was the supplier late?").matched) == set(ids(made[:2]))


def test_a_recall_reads_again_if_a_conflict_closes_meanwhile(memory, monkeypatch):
    first, _, conflict = disagree(memory)
    read = Loader.conflicts

    def settled_first(loader, pairs):
        monkeypatch.setattr(Loader, "conflicts", read)
        memory.resolve(conflict, keep=first, by="ann")
        return read(loader, pairs)

    with monkeypatch.context() as always:
        always.setattr(Loader, "conflicts", lambda *_: [])
        with raises("stale"):
            memory.recall("pilot")
    monkeypatch.setattr(Loader, "conflicts", settled_first)
    found = memory.recall("pilot")
    assert (ids(found.memories), found.conflicts) == ([first], [])
