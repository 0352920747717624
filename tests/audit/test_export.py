import json
import os
import shutil
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cowitness.ledger import VerificationFailed, verify_export
from cowitness.ledger.audit.export import writing as exporting
from cowitness.ledger.audit.replay import replica
from cowitness.storage.tiles import tiles_at
from tests.audit.forging import Log, damaged, damages, sql
from tests.every_record import DOWN, ERASED_TEXT, PICTURE
from tests.support import LONG, raises


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_an_export_is_tiles_and_content(original):
    held = files(original.export)
    (picture,) = (name for name, data in held.items() if data == PICTURE)
    question = f"content/0/{original.log.find('reopening').record.question}"
    tiles = {tile.path for tile in tiles_at(original.log.size)}
    assert set(held) == {"checkpoint", "content/0.jsonl", picture, question, *tiles}
    assert ERASED_TEXT.encode() not in b"".join(held.values())


def test_a_redacted_export_gives_the_same_verdicts_without_content_or_salts(full, tmp_path):
    full.export(tmp_path / "export", redact=True)
    everything = b"".join(files(tmp_path / "export").values())
    for data in Log.of(full).blobs.values():
        assert data not in everything and data.hex().encode() not in everything
    report = verify_export(tmp_path / "export")
    assert report.verdicts == full.verify().verdicts and report.redacted and report.withheld
    assert any("is redacted" in line for line in report.not_checked)
    with raises("redacted", VerificationFailed):
        verify_export(tmp_path / "export", require_content=True)
    (tmp_path / "export/redacted").unlink()
    with raises("missing-content"):
        verify_export(tmp_path / "export")


def test_only_the_events_named_are_disclosed(full, original, tmp_path):
    full.export(tmp_path / "export", disclose=["judged"])
    lines = (tmp_path / "export/content/0.jsonl").read_text().splitlines()
    entries = original.log.parsed()
    assert {entries[json.loads(line)["index"]].record.event for line in lines} == {"judged"}
    assert "The content of 4 entries, against its signed digests." in (
        verify_export(tmp_path / "export").checked
    )
    with raises("unknown-event"):
        full.export(tmp_path / "other", disclose=["misspelled"])
    assert not (tmp_path / "other").exists()


def test_an_export_overwrites_nothing_and_leaves_nothing_when_it_fails(full, export, tmp_path):
    for taken in (export, export / "checkpoint"):
        with raises("not-empty"):
            full.export(taken)

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        full.export(tmp_path / "new", progress=interrupt)
    assert not (tmp_path / "new").exists()


def test_a_damaged_ledger_is_exported_as_it_is(full, tmp_path):
    sql(full, "UPDATE entries SET entry = x'00' WHERE idx = 14")
    full.export(tmp_path / "export")
    with raises("bad-entry") as caught:
        verify_export(tmp_path / "export")
    assert caught.value.index == 14


def _append(path, data):
    path.write_bytes(path.read_bytes() + data)


def _link(path):
    path.symlink_to(path.rename(path.parent.parent / "elsewhere"))


def _one(folder, pattern):
    return next(folder.glob(pattern))


def _first_line_with(folder, **changes):
    first, rest = (folder / "content/0.jsonl").read_text().split("\n", 1)
    line = json.dumps(json.loads(first) | changes, separators=(",", ":"))
    (folder / "content/0.jsonl").write_text(f"{line}\n{rest}")


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda x: (x / "checkpoint").unlink(), "bad-export"),
        (lambda x: (x / "checkpoint").write_text("hello"), "bad-note"),
        (lambda x: _one(x, "tile/0/*/*").unlink(), "missing-tile"),
        (lambda x: _append(_one(x, "tile/0/*/*"), b"x"), "bad-tile"),
        (lambda x: _one(x, "tile/entries/*/*").write_bytes(b"\0\1"), "bad-tile"),
        (lambda x: shutil.rmtree(x / "tile/entries"), "missing-tile"),
        (lambda x: shutil.rmtree(x / "content"), "missing-content"),
        (lambda x: _one(x, "content/0/*").unlink(), "missing-content"),
        (lambda x: _append(_one(x, "content/0/*"), b"x"), "wrong-content"),
        (lambda x: (x / "content/0/notes").touch(), "stray-content"),
        (lambda x: (x / "content/1.jsonl").touch(), "stray-content"),
        (lambda x: _append(x / "content/0.jsonl", b'{"index":3}\n'), "stray-content"),
        (lambda x: _first_line_with(x, index=1), "stray-content"),
        (lambda x: _first_line_with(x, text={"0" * 64: "x"}), "stray-content"),
        (lambda x: _first_line_with(x, files=["../../checkpoint"]), "bad-export"),
        (lambda x: _append(x / "content/0.jsonl", b"[" * 10**6), "bad-export"),
        (lambda x: _link(x / "content/0.jsonl"), "bad-export"),
        (lambda x: _link(x / "content/0"), "bad-export"),
        (lambda x: os.mkfifo(x / "redacted"), "bad-export"),
        (lambda x: os.truncate(x / "content/0.jsonl", 2**32), "bad-export"),
    ],
)
def test_a_malformed_export_fails_verification(export, damage, code):
    damage(export)
    with raises(code, VerificationFailed):
        verify_export(export)


def test_no_damage_to_any_file_passes(original, tmp_path):
    folder = shutil.copytree(original.export, tmp_path / "export")
    held = files(folder)
    del held["checkpoint"]  # a reader ignores signatures by keys that it does not know

    @settings(max_examples=2000 if LONG else 15)
    @given(st.sampled_from([*sorted(held), *["content/0.jsonl"] * 3]), damages)
    def check(name, damage):
        (folder / name).write_bytes(damaged(held[name], damage))
        try:
            with pytest.raises(VerificationFailed):
                verify_export(folder)
        finally:
            (folder / name).write_bytes(held[name])

    check()


@pytest.fixture
def cramped(monkeypatch):
    """Makes a log of a few tiles take every path that a very long one takes."""
    monkeypatch.setattr(exporting, "_REMEMBERED_SALTS", 2)
    monkeypatch.setattr(replica, "_ENTRIES_PER_FLUSH", 50)
    monkeypatch.setattr("cowitness.ledger.local.cache._CACHED_ENTRIES", 10)


def test_a_log_of_several_tiles(long, cramped, tmp_path):
    long.ledger.export(tmp_path / "export")
    assert files(tmp_path / "export") == files(long.export)
    assert verify_export(long.export).verdicts == long.ledger.verify().verdicts
    for path, at, first in ("tile/0/001", 64, 258), ("tile/1/000.p/2", 32, 256):
        sound = (tmp_path / "export" / path).read_bytes()
        (tmp_path / "export" / path).write_bytes(sound[:at] + bytes(32) + sound[at + 32 :])
        with raises("bad-tile") as caught:
            verify_export(tmp_path / "export")
        assert caught.value.index == first
        (tmp_path / "export" / path).write_bytes(sound)


def test_claims_are_readable_in_the_export(original):
    lines = map(json.loads, (original.export / "content/0.jsonl").read_text().splitlines())
    documents = [json.loads(text) for line in lines for text in line.get("text", {}).values()]
    assert {"claim": DOWN} in documents


def test_an_audit_with_saved_state_needs_no_temporary_folder(export, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    first = verify_export(export, state=tmp_path / "state")
    assert verify_export(export, state=tmp_path / "state").resumed_at == first.size
