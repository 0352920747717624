"""An audit reads and checks signatures ahead of its replay, yet names the first fault."""

import json
import os
import sys
from dataclasses import replace

import pytest

from cowitness.consensus.records.entries import Entry
from cowitness.consensus.verdict.values import Values
from cowitness.ledger import verify_export
from cowitness.ledger.audit.audit import audit
from cowitness.ledger.audit.expectations import Expectations
from cowitness.ledger.reading import signatures
from cowitness.signing.envelope import Envelope
from tests.audit.forging import Log
from tests.audit.test_operator import swapped
from tests.support import raises


def fault_in(log, code):
    with raises(code) as caught:
        audit(log, Expectations())
    return caught.value.index


def change_line(export, index, change):
    path = export / "content/0.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    change(next(line for line in lines if line["index"] == index))
    spelled = (json.dumps(line, separators=(",", ":"), ensure_ascii=False) for line in lines)
    path.write_text("".join(f"{line}\n" for line in spelled))


def other_text(line):
    line["text"] = dict.fromkeys(line["text"], '{"claim":{}}')


@pytest.fixture
def new_worker(monkeypatch):
    monkeypatch.setattr(signatures, "WORTH_A_PROCESS", 1)
    monkeypatch.setattr(signatures, "_idle", [])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    yield
    signatures._end_idle()


@pytest.mark.usefixtures("new_worker")
@pytest.mark.parametrize("pipe_bytes", [4096, 2**20])
def test_the_worker_answers_for_each_page_and_an_abandoned_one_is_ended(
    original, monkeypatch, pipe_bytes
):
    monkeypatch.setattr(signatures, "_PIPE_BYTES", pipe_bytes)
    entries = original.log.parsed()
    pages = [entries[:1], entries[1:3], [], entries[3:100], entries[100:]]

    def checked():
        return signatures.checked_ahead(pages, lambda page: [each.envelope for each in page], 1)

    assert list(checked()) == [(page, [each.id for each in page]) for page in pages]
    (worker,), abandoned = signatures._idle, checked()
    next(abandoned)
    abandoned.close()
    assert not signatures._idle and worker._process.poll() is not None


@pytest.mark.usefixtures("new_worker")
@pytest.mark.parametrize("interpreter", [sys.executable, "/bin/true", "/bin/echo", "/nowhere"])
def test_signatures_are_checked_whatever_becomes_of_the_worker(long, monkeypatch, interpreter):
    log = Log.of(long.ledger)
    entry = Entry.parse(log.raws[300])
    forged = log.forge(entry, event="other").envelope.payload
    log.raws[300] = entry.raw.replace(entry.envelope.payload, forged)
    here, verify = [], Envelope.verify
    monkeypatch.setattr(Envelope, "verify", lambda each: here.append(each) or verify(each))
    working = interpreter == sys.executable
    monkeypatch.setattr(sys, "executable", interpreter)
    assert fault_in(log, "bad-signature") == 300
    assert len(here) == (301 - 256 if working else 301)


@pytest.mark.parametrize(("version", "padding"), [("v2", b""), ("v1", b" ")])
def test_a_receipt_must_have_the_very_bytes_and_type(original, version, padding):
    log = original.log
    receipt = log.find("manifest-receipt", "split")
    sound, key = receipt.envelope, log.keyring.get("ledger", receipt.envelope.key)
    other = Envelope.sign(sound.payload_type.replace("v1", version), sound.payload + padding, key)
    forged = log.rewritten(swapped(log, receipt, replace(receipt, envelope=other)))
    assert fault_in(forged, "not-canonical") == receipt.index


def test_a_witness_who_repeats_a_claim_is_checked_too(original, export):
    log = original.log
    first, second = (log.find("recollection", "split", by=name) for name in "ab")
    assert first.record.content == second.record.content
    change_line(export, second.index, other_text)
    with raises("wrong-content") as caught:
        verify_export(export)
    assert caught.value.index == second.index
    minority = log.find("recollection", "split", by="c").record.fields
    for lie in ({"fields": minority}, {"evidence": 1}):
        forged = log.rewritten(swapped(log, second, log.forge(second, **lie)))
        assert fault_in(forged, "wrong-content") == second.index


def test_wrong_content_comes_before_a_later_fault(original, export):
    first, later = (original.log.find("recollection", "split", by=name).index for name in "ca")
    change_line(export, later, lambda line: line.update(text={"0" * 64: "x"}))
    with raises("stray-content") as caught:
        verify_export(export)
    assert caught.value.index == later
    change_line(export, first, other_text)
    with raises("wrong-content") as caught:
        verify_export(export)
    assert caught.value.index == first


def test_no_value_is_placed_before_its_content_is_checked(original, monkeypatch):
    log = original.log
    word = log.parsed()[log.find("placement").index - 1]
    entries = swapped(log, word, log.forge(word, evidence=1))
    placed, places = [], Values.places
    monkeypatch.setattr(Values, "places", lambda values: placed.append(places(values)))
    assert fault_in(log.rewritten(entries), "wrong-content") == word.index
    assert placed == []


@pytest.mark.usefixtures("new_worker")
def test_nothing_is_read_past_a_malformed_entry(long, monkeypatch):
    log, read = Log.of(long.ledger), []
    log.raws[5], entries = b"junk", log.entries
    monkeypatch.setattr(log, "entries", lambda stretch: read.append(stretch) or entries(stretch))
    assert fault_in(log, "bad-entry") == 5
    assert set(read) == {range(256)}
