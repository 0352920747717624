"""Entries' times, held against a real timestamp authority and real cosigners."""

import base64
import json
import random
import shutil
import ssl
import threading
import time
from contextlib import contextmanager
from unittest import mock

import pytest

from cowitness.interfaces.cosigner import CosignerServer
from cowitness.ledger import Ledger, verify_export
from cowitness.ledger.cosigning.timestamps import needless
from cowitness.ledger.serving import Cosigner, ServedLedger
from cowitness.signing.notes import VerifierKey
from cowitness.signing.trust import Trust
from cowitness.storage import timestamps
from cowitness.storage.timestamps import TimestampLabel, Timestamps
from tests.formats.example import LOG
from tests.harness import store_of
from tests.operations.authority import Authority
from tests.operations.scenes import agree, copy_keys, size, start
from tests.serving import running
from tests.support import LONG, raises

MINUTE = 60 * 10**6
HOUR, DAY = 60 * MINUTE, 1440 * MINUTE


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    with Authority(tmp_path_factory.mktemp("authority")).serving() as serving:
        yield serving


@pytest.fixture
def trusting(authority, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def write(ledger, more=""):
        text = f"{ledger.key()}\ntimestamps {authority.url}\n{authority.root}{more}"
        (tmp_path / "trust").write_text(text)
        return tmp_path / "trust"

    return write


@contextmanager
def clock_off_by(microseconds):
    """The ledger's clock. The authority is another process, and keeps the true time."""
    real = time.time_ns
    with mock.patch("time.time_ns", lambda: real() + microseconds * 1000):
        yield


def labels(ledger):
    with store_of(ledger).reading() as transaction:
        return Timestamps(transaction).labels()


def said(lines, words):
    return any(words in line for line in lines)


def test_without_timestamps_time_is_the_operators_word(ledger):
    report = ledger.verify(trust=ledger.key())
    assert not said(report.checked, "time")
    assert said(report.not_checked, "the operator's word")


def test_timestamps_reach_exports_backups_and_restored_ledgers(
    database, tmp_path, trusting, authority
):
    with start(database, tmp_path / "keys") as ledger:
        trust = trusting(ledger)
        for event in "xy":
            agree(ledger, event)
            result = ledger.cosign(trust)
            assert (result.timestamped_by, result.failures) == ([authority.url], [])
        ledger.enroll("late")
        ledger.export(tmp_path / "export", redact=True)
        ledger.backup(tmp_path / "backup")
        reports = [ledger.verify(trust=trust), verify_export(tmp_path / "export", trust=trust)]
    Ledger.restore(tmp_path / "backup", tmp_path / "again", keys=tmp_path / "keys")
    with Ledger(tmp_path / "again", keys=tmp_path / "keys") as again:
        reports.append(again.verify(trust=trust))
    for report in reports:
        assert said(report.checked, f"{result.size} entries, against 2 signed times from CN=Clock")
        assert said(report.not_checked, f"When entry {result.size} was written, other than after")

    line = json.loads((tmp_path / "export/timestamps/0.jsonl").read_text().splitlines()[0])
    (authority.folder / "note").write_text(line["note"])
    (authority.folder / "token").write_bytes(base64.b64decode(line["token"]))
    assert b"OK" in authority.openssl("ts -verify -data note -in token -CAfile root.pem")


def test_a_server_gives_them_page_by_page(ledger, server, trusting, tmp_path, monkeypatch):
    monkeypatch.setattr(timestamps, "PAGE", 2)
    trust = trusting(ledger)
    for name in ("p", "q"):
        ledger.enroll(name)
        ledger.cosign(trust)
    with server.client("admin") as remote:
        remote.export(tmp_path / "export")
    assert said(verify_export(tmp_path / "export", trust=trust).checked, "2 signed times")


def test_an_entry_dated_before_a_timestamp_that_lacks_it_fails(tmp_path, trusting, cli):
    with clock_off_by(-270 * DAY), start(tmp_path / "ledger", tmp_path / "ledger-keys") as ledger:
        trust, first = trusting(ledger), size(ledger)
        assert "differ by more than the skew" in cli("cosign trust --ledger ledger", code=1).out
        agree(ledger, "x")
        ledger.export(tmp_path / "export")
    assert f"(backdated): Entry {first}:" in cli("verify export --trust trust", code=1).err
    with raises("backdated"):
        Ledger(tmp_path / "export", trust=trust)

    shutil.rmtree(tmp_path / "export/timestamps")
    with raises("no-timestamps"):
        verify_export(tmp_path / "export", trust=trust)


def test_backdating_with_the_earlier_timestamps_left_out_shows_as_a_gap(tmp_path, trusting):
    with clock_off_by(-270 * DAY):
        ledger = start(tmp_path / "ledger", tmp_path / "keys")
    with ledger:
        ledger.cosign(trust := trusting(ledger))
        report = ledger.verify(trust=trust)
    assert said(report.checked, "known to within 270d")
    assert said(report.not_checked, f"When entries 0 to {report.size - 1} were written")


def test_an_entry_dated_after_a_timestamp_that_has_it_fails_beyond_the_skew(ledger, trusting):
    first = size(ledger)
    with clock_off_by(10 * MINUTE):
        agree(ledger, "x")
        ledger.cosign(trusting(ledger))
    with raises("postdated") as failed:
        ledger.verify(trust=trusting(ledger))
    assert failed.value.index == first
    assert said(ledger.verify(trust=trusting(ledger, "skew 900")).checked, "skew of 15m")


def test_a_resumed_audit_checks_the_times_of_what_is_new(ledger, trusting, tmp_path):
    how, sizes = {"trust": trusting(ledger), "state": tmp_path / "state"}, []
    for event in "xyz":
        agree(ledger, event)
        sizes.append(ledger.cosign(how["trust"]).size)
        report = ledger.verify(**how)
    assert said(report.checked, f"entries {sizes[0]} to {sizes[2] - 1}, against 3 signed times")
    with clock_off_by(HOUR):
        agree(ledger, "ahead")
        ledger.cosign(how["trust"])
    with raises("postdated"):
        ledger.verify(**how)


def test_a_database_role_that_may_not_store_timestamps_is_told_and_goes_on(
    postgres, tmp_path, trusting
):
    url, keys = postgres.new_database(), tmp_path / "keys"
    with start(url, keys) as owner:
        trust, role = trusting(owner), "stores_no_timestamps"
        with store_of(owner).writing() as transaction:
            transaction.run(f"CREATE ROLE {role}")
            transaction.run(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
            transaction.run(f"REVOKE INSERT ON timestamps FROM {role}")
    with Ledger(f"{url}{'&' if '?' in url else '?'}options=-crole%3D{role}", keys=keys) as limited:
        result = limited.cosign(trust)
        assert [each.code for each in result.failures] == ["times-not-kept"]
        assert result.timestamped_by == []
        assert said(limited.verify().not_checked, "the operator's word")


def test_an_earlier_cosignature_is_kept_and_belies_a_backdated_entry(tmp_path):
    with clock_off_by(-270 * DAY):
        ledger = start(tmp_path / "ledger", tmp_path / "keys")
    party = Cosigner("w", tmp_path / "w", [VerifierKey.parse(ledger.key())])
    with ledger, running(CosignerServer(party)) as server:
        policy = f"log {ledger.key()}\nwitness w {party.vkey} {server.url}\nquorum w\n"
        first = ledger.cosign(Trust.parse(policy)).size
        with clock_off_by(-200 * DAY):
            agree(ledger, "x")
        ledger.cosign(Trust.parse(policy))
        ledger.export(tmp_path / "export")
    assert len(list((tmp_path / "export/cosigned").iterdir())) == 1
    with raises("backdated") as failed:
        verify_export(tmp_path / "export", trust=policy)
    assert failed.value.index == first


def test_no_write_waits_and_a_timestamp_that_a_long_write_overtook_is_dropped(
    tmp_path, trusting, authority, monkeypatch
):
    asked, written, answer = threading.Event(), threading.Event(), authority.answer

    def slowly(query):
        asked.set()
        written.wait(30)
        return answer(query)

    monkeypatch.setattr(authority, "answer", slowly)
    with clock_off_by(-HOUR), start(tmp_path / "ledger", tmp_path / "keys") as ledger:
        with ServedLedger(ledger).cosigning(trust := trusting(ledger)):
            assert asked.wait(30)
            agree(ledger, "x")
            written.set()
        assert labels(ledger) == []
        ledger.cosign(trust)
        assert said(ledger.verify(trust=trust).checked, "1 signed time ")


def test_a_timestamp_on_a_copy_that_lacked_the_tail_does_not_outlive_its_restore(
    tmp_path, trusting
):
    with clock_off_by(-HOUR), start(tmp_path / "ledger", tmp_path / "keys") as ledger:
        ledger.backup(tmp_path / "early")
        agree(ledger, "x")
        ledger.cosign(trust := trusting(ledger))
    keys = copy_keys(tmp_path / "keys", tmp_path / "other-keys")
    Ledger.restore(tmp_path / "early", tmp_path / "copy", keys=keys)
    with Ledger(tmp_path / "copy", keys=keys) as copy:
        assert copy.cosign(trust).timestamped_by
    Ledger.restore(tmp_path / "ledger", tmp_path / "copy", keys=keys)
    with Ledger(tmp_path / "copy", keys=keys) as copy:
        assert said(copy.verify(trust=trust).checked, "1 signed time ")


def test_an_answer_that_does_not_hold_is_reported_and_not_kept(
    ledger, trusting, authority, monkeypatch, tmp_path, cli
):
    trusting(ledger)
    answer, other = authority.answer, Authority(tmp_path)
    replayed = answer(
        authority.openssl("ts -query -cert -data /dev/stdin", ledger.checkpoint().encode())
    )
    refusal = bytes.fromhex("30053003020102")
    for wrong in (other.answer, lambda _: replayed, lambda _: b"<html>", lambda _: refusal):
        monkeypatch.setattr(authority, "answer", wrong)
        result = cli("cosign trust --ledger ledger --json", code=1).json
        assert [each["code"] for each in result["failures"]] == ["bad-timestamp"]
    assert labels(ledger) == []


def test_a_damaged_or_moved_token_never_gives_another_time(ledger, trusting, tmp_path):
    trust = trusting(ledger)
    ledger.cosign(trust)
    ledger.export(export := tmp_path / "export")
    line = json.loads((file := export / "timestamps/0.jsonl").read_text())
    token = base64.b64decode(line["token"])
    at = token.index(b"\x18\x0f") + 15  # the seconds of its time
    ledger.enroll("more")
    ledger.export(tmp_path / "later")
    changed = base64.b64encode(token[:at] + bytes([token[at] ^ 1]) + token[at + 1 :]).decode()
    for folder, wrong in [
        (export, {"token": changed}),
        (tmp_path / "later", {"note": ledger.checkpoint()}),
    ]:
        text = json.dumps(line | wrong, separators=(",", ":"), ensure_ascii=False)
        (folder / "timestamps/0.jsonl").write_text(text + "\n")
        with raises("no-timestamps"):
            verify_export(folder, trust=trust)
        assert said(verify_export(folder, trust=ledger.key()).notes, "1 timestamp not counted")
    file.write_text("{")
    with raises("bad-export"):
        verify_export(export)


def test_an_idle_log_keeps_its_first_and_last():
    idle = [TimestampLabel(minute * MINUTE, 3, "a") for minute in range(3000)]
    assert set(idle) - needless(idle, 3000 * MINUTE) == {idle[0], idle[-1]}


def test_years_of_timestamps_stay_few_and_no_bound_loosens_by_over_a_period():
    days = 3 * 365 if LONG else 200
    chance, every, kept, entries = random.Random(1), [], set(), 1
    for step in range(days * 48):
        entries += chance.random() < 0.7
        every.append(TimestampLabel(step * 30 * MINUTE + chance.randrange(MINUTE), entries, "a"))
    for first in range(0, len(every), 2000):
        kept.update(some := every[first : first + 2000])
        kept -= needless(kept, end := some[-1].time)
    assert len(kept) <= 2 * (48 + 100 * 24 + days)
    for label in chance.sample(every, 200 if LONG else 50):
        age = end - label.time
        period = MINUTE if age < DAY else HOUR if age < 100 * DAY else DAY
        assert any(k.size >= label.size and k.time <= label.time + period for k in kept)
        assert any(k.size <= label.size and k.time >= label.time - period for k in kept)


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ("timestamps http://127.0.0.1:1", "no certificate"),
        ("skew 5m", "skew in seconds"),
        ("skew 0", "at least 60"),
        ("skew 60\nskew 90", "Line 3"),
        ("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----", "damaged"),
        ("-----BEGIN CERTIFICATE-----\nAAAA", "whole certificate"),
    ],
)
def test_a_trust_file_that_is_wrong_about_time_says_how(more, why):
    with raises("bad-trust") as refused:
        Trust.parse(f"{LOG}\n{more}")
    assert why in refused.value.message


def test_a_trust_file_saved_on_windows_reads_alike(ledger, trusting):
    text = trusting(ledger).read_text()
    assert Trust.parse(text.replace("\n", "\r\n").encode("utf-8-sig")) == Trust.parse(text)


def test_a_tokens_certificates_may_come_in_any_order(authority):
    from asn1crypto import tsp

    from cowitness.signing.authorities import open_timestamp, timestamp_request

    token = authority.answer(timestamp_request(b"checkpoint")[0])
    signed = tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]
    one, other = (each.dump() for each in signed["certificates"])
    roots = [ssl.PEM_cert_to_DER_cert(authority.root)]
    for each in token, token.replace(one + other, other + one):
        assert open_timestamp(each, b"checkpoint", roots).authority == "CN=Clock"
        with raises("bad-timestamp"):
            open_timestamp(each, b"another", roots)
