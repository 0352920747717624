"""An export, opened as a ledger."""

import shutil

import pytest

from cowitness.ledger import Ledger, VerificationFailed, verify_export
from cowitness.ledger.audit import export_cache as replicas
from cowitness.memory import SharedMemory
from tests.support import enroll_cast, raises


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/cowitness/exports"


@pytest.fixture
def audits(monkeypatch):
    made, audit = [], replicas.check_log
    monkeypatch.setattr(replicas, "check_log", lambda *given: made.append(audit(*given)))
    return made


@pytest.fixture
def small(ledger, tmp_path):
    for event in ("e", "f"):
        ledger.open(event, ["a", "b"])
        for name in "ab":
            ledger.attest(event, {"secret": f"hush-{event}"}, by=name)
    ledger.open("split", ["a", "b"], policy="human")
    ledger.attest("split", {"n": 1}, by="a")
    ledger.attest("split", {"n": 2}, by="b")
    ledger.memory = SharedMemory(ledger).add("hush hush", room="r", by="a").id
    ledger.export(tmp_path / "small")
    return tmp_path / "small"


def test_it_answers_as_the_ledger_does(full, original):
    with Ledger(original.export, trust=original.key) as read:
        for verb in ("actions", "principals", "log", "disputes", "approvals"):
            assert list(getattr(read, verb)()) == list(getattr(full, verb)())
        events = [each.event for each in read.events()]
        assert events == [each.event for each in full.events()] != []
        for event in events:
            assert read.explain(event) == full.explain(event)
            assert read.history(event) == full.history(event)
            assert read.prove(event) == full.prove(event)
        assert read.verify().scope == "export"


def test_a_redacted_one_tells_the_same_story_without_content(full, original, tmp_path):
    full.export(tmp_path / "redacted", redact=True)
    with Ledger(tmp_path / "redacted") as read:
        for status in read.events():
            whole = full.status(status.event)
            assert (status.verdict, status.erased) == (whole.verdict, whole.erased)
            assert status.claim is None
            assert [each.sentence for each in read.explain(status.event)] == [
                each.sentence for each in full.explain(status.event)
            ]
            (tmp_path / "proof").write_bytes(read.prove(status.event))
            assert verify_export(tmp_path / "proof").event.verdict == whole.verdict
        assert [each.index for each in read.actions()] == [each.index for each in full.actions()]


def test_what_is_withheld_is_not_called_erased(ledger, small, cli):
    ledger.export("some", disclose="f")
    events = cli("events --ledger some --json")
    assert [(e["claim"], e["erased"]) for e in events.lines[:2]] == [
        (None, False),
        ({"secret": "hush-f"}, False),
    ]
    assert "It is redacted" in events.err
    assert "split: DIVERGENCE_ESCALATED" in (disputes := cli("disputes --ledger some").out)
    assert "Withheld" in cli("status e --ledger some").out
    assert "too long" not in disputes
    assert "(redacted)" in cli(f"memory show {ledger.memory} --ledger some", code=2).err


def test_it_is_audited_once_and_leaves_no_content(ledger, small, cli, audits, cache, tmp_path):
    before = sorted(small.rglob("*"))
    assert "hush-e" in cli("status e --ledger small").out
    shutil.copytree(small, tmp_path / "moved")
    assert "hush hush" in cli(f"memory show {ledger.memory} --ledger moved").out
    cli("memory recall hush --ledger small", code=None)
    assert len(audits) == 1
    (kept,) = cache.iterdir()
    assert b"hush" not in kept.read_bytes()
    assert sorted(small.rglob("*")) == before
    assert not (tmp_path / "small-keys").exists()


def test_no_answer_outlives_a_change_to_the_export(small):
    Ledger(small).close()
    for name in ("content/0.jsonl", "tile/entries/*/*", "tile/0/*/*", "checkpoint"):
        (file,) = small.glob(name)
        sound = file.read_bytes()
        file.write_bytes(sound[:-10] + bytes([sound[-10] ^ 1]) + sound[-9:])
        with pytest.raises(VerificationFailed):
            Ledger(small)
        file.write_bytes(sound)


def test_nothing_that_came_with_the_export_is_believed(small, tmp_path, cache, audits, monkeypatch):
    Ledger(small).close()
    shutil.copytree(tmp_path / "cache", small / ".cache")
    with monkeypatch.context() as env:
        env.setenv("XDG_CACHE_HOME", str(small / ".cache"))
        Ledger(small).close()
    cache.chmod(0o777)
    Ledger(small).close()
    assert len(audits) == 3
    with enroll_cast(Ledger.init(tmp_path / "other")):
        pass
    shutil.copy(tmp_path / "other/ledger.sqlite", small)
    with Ledger(small) as read:
        assert read.status("e").claim == {"secret": "hush-e"}


def test_only_the_latest_replicas_are_kept(ledger, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(replicas, "MOST_KEPT", 2)
    for name in "xyz":
        ledger.enroll(name)
        ledger.export(tmp_path / name)
        Ledger(tmp_path / name).close()
    assert len(list(cache.iterdir())) == 2


def test_the_key_is_checked_each_time(ledger, small, original, cli, monkeypatch):
    assert "was not checked" in cli("events --ledger small").err
    monkeypatch.setenv("COWITNESS_TRUST", ledger.key())
    assert "was not checked" not in cli("events --ledger small").err
    monkeypatch.setenv("COWITNESS_TRUST", original.key)
    with raises("unknown-key", VerificationFailed):
        Ledger(small)


def test_it_can_only_be_read(small, cli):
    gate = "e --as actor --action go --policy majority"
    writes = ["open g --witness a", "enroll z", "erase e --reason why"]
    for code, lines in {
        "read-only": [*writes, f"check {gate}", f"run {gate} -- true"],
        "needs-database": ["backup copy", "export again", "rebuild", "init", "restore ledger"],
    }.items():
        for line in lines:
            refused = cli(f"--ledger small --keys ledger-keys {line}", code=None)
            assert refused.code and f"({code})" in refused.err, line
    assert not (small / "ledger.sqlite").exists()
