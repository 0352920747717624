"""The ways of tampering take the kinds of entry in turn, so that each kind meets several.

With COWITNESS_LONG, every way is tried on every entry. Run that with -s for the figures that
docs/auditing.md gives.
"""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace
from unittest import mock

import pytest

from cowitness.consensus.records.kinds import KINDS
from cowitness.ledger import Ledger, VerificationFailed, verify_export
from cowitness.ledger.audit.audit import audit
from cowitness.ledger.audit.expectations import Expectations
from cowitness.signing.keys import PrivateKey
from cowitness.storage.schema import entries as entries_table
from cowitness.storage.tiles import Tile, pack_entries
from tests.audit.forging import sql
from tests.every_record import PHONE
from tests.harness import BAD_ASSERTIONS, store_of
from tests.support import LONG


def targets(log, turn=0, turns=1):
    entries = log.parsed()
    kinds = list({entry.record.kind: entry for entry in reversed(entries)}.values())
    return entries if LONG else kinds[turn % turns :: turns]


def caught(check, *arguments, **options):
    with pytest.raises(VerificationFailed) as failure:
        check(*arguments, **options)
    return failure.value


def edit(raws, at):
    return [*raws[:at], raws[at].replace(b'"origin":"c', b'"origin":"k'), *raws[at + 1 :]]


def redate(raws, at):
    """The header is the one part of an entry that its signer did not sign."""
    format_, index, time, rest = raws[at].split(b" ", 3)
    changed = b" ".join([format_, index, b"%d" % (int(time) + 1), rest])
    return [*raws[:at], changed, *raws[at + 1 :]]


def drop(items, at):
    return items[:at] + items[at + 1 :]


def insert(items, at):
    return [*items[: at + 1], *items[at:]]


def reorder(items, at):
    at = min(at, len(items) - 2)
    return [*items[:at], items[at + 1], items[at], *items[at + 2 :]]


SOUND_KINDS = {kind for kind in KINDS.values() if kind.kind != "set-aside"}
"""That one needs a log which breaks the rules, and has tests of its own."""


def cut(items, at):
    return items[:at]


def test_the_ledger_holds_every_kind_of_record_and_passes(original):
    report = verify_export(original.export, trust=original.key, since=original.checkpoint)
    assert set(report.kinds) == {kind.kind for kind in SOUND_KINDS}
    print(f"\n{report.size} entries of {len(report.kinds)} kinds")


def test_the_ledger_holds_every_field_of_rulebook_3(original):
    given = {
        (entry.record.kind, name)
        for entry in original.log.parsed()
        for name in json.loads(entry.envelope.payload)
    }
    kinds = SOUND_KINDS
    new = {(k.kind, name) for k in kinds for name, since in k.added.items() if since == 3}
    new |= {(k.kind, name) for k in kinds if k.first_rulebook == 3 for name in k.model_fields}
    assert new - given == set()


def in_database(original, folder, raws):
    with Ledger(shutil.copytree(original.home / "ledger", folder)) as ledger:
        sql(ledger, "DELETE FROM entries")
        with store_of(ledger).writing() as transaction:
            transaction.insert(entries_table, list(enumerate(raws)))
        return caught(ledger.verify)


def in_export(original, folder, raws):
    """The bundle keeps its width, or it would be refused before any entry is read."""
    width = original.log.size
    shutil.copytree(original.export, folder)
    (folder / Tile(None, 0, width).path).write_bytes(pack_entries((raws + [b""] * width)[:width]))
    return caught(verify_export, folder)


WITHOUT_THE_KEY = [edit, redate, drop, insert, reorder, cut]
WITH_THE_KEY = ["forge", drop, insert, reorder, cut]


@pytest.mark.parametrize("change", WITHOUT_THE_KEY)
def test_without_the_key_every_change_is_named_at_its_entry(original, tmp_path, change):
    raws, codes = original.log.raws, Counter()
    for number, entry in enumerate(targets(original.log, WITHOUT_THE_KEY.index(change), 6)):
        changed = change(raws, entry.index)
        pairs = enumerate(zip([*raws, None], [*changed, None], strict=False))
        first = next(index for index, (before, after) in pairs if before != after)
        places = [in_database, in_export]
        for place in places if LONG else [places[(number + len(change.__name__)) % 2]]:
            if place is in_export and first == len(raws):
                continue  # the bundle has no room for it
            error = place(original, tmp_path / f"{place.__name__}{entry.index}", changed)
            # A changed header shows where the next entry no longer follows from it.
            assert error.index in ((first, first + 1) if change is redate else (first,)), error
            assert error.message.startswith(f"Entry {error.index}: ")
            codes[error.code] += 1
    print(f"\n{change.__name__}: {codes.total()} {dict(codes)}")


@pytest.mark.parametrize(("faults", "why"), [*BAD_ASSERTIONS, ({}, "repeats")])
def test_an_assertion_that_is_wrong_or_replayed_is_named_at_its_entry(original, faults, why):
    """The operator has the ledger's key, and here even the passkey makes what they ask."""
    log, entries = original.log, original.log.parsed()
    approval, withdrawal = (each for each in entries if each.envelope.key == PHONE.public)
    at = approval.index if faults else withdrawal.index + 1
    with mock.patch.object(PHONE, "faults", faults):
        changed = [*entries[:at], log.forge(approval, PHONE)]
    error = caught(audit, log.rewritten(changed), Expectations())
    assert error.index == at and why in error.message


def test_content_that_is_swapped_or_deleted_is_named_at_its_entry(original):
    log, codes = original.log, Counter()
    for number, entry in enumerate(targets(log)):
        record = entry.record
        for digest in (record.own_salt(), *record.digests()):
            if (key := (record.content_subject(), digest)) not in log.blobs:
                continue
            first = next(e.index for e in log.parsed() if digest.encode() in e.raw)
            other = next(data for data in log.blobs.values() if data != log.blobs[key])
            without = {name: data for name, data in log.blobs.items() if name != key}
            ways = [("wrong-content", without | {key: other}), ("missing-content", without)]
            for code, blobs in ways if LONG or number % 4 == 0 else ways[:1]:
                error = caught(audit, replace(log, blobs=blobs), Expectations())
                # A placement or a condition needs the salt at once, so it is missed at that entry.
                missed = re.search("salt of '(near|reopened)' is missing", str(error))
                needed = digest == record.own_salt() and missed
                assert error.code == code and (error.index == first or needed)
                codes[code] += 1
    print(f"\ncontent: {codes.total()} {dict(codes)}")
    assert codes.total() > 20


def test_an_entry_hidden_from_the_index_is_named(original, full):
    for entry in targets(original.log, turns=8):  # the rules have no part in this
        row = (entry.record.subjects()[-1], entry.index)
        sql(full, "DELETE FROM filing WHERE subject = ? AND idx = ?", *row)
        error = caught(full.verify)
        assert (error.code, error.index) == ("bad-index", entry.index)
        sql(full, "INSERT INTO filing VALUES (?, ?)", *row)
    full.verify()


@pytest.mark.parametrize("change", WITH_THE_KEY)
def test_with_the_key_every_change_fails_alone_or_against_a_checkpoint(original, change):
    log, entries = original.log, original.log.parsed()
    alone, since, passed = Counter(), Counter(), Counter()
    for entry in targets(log, WITH_THE_KEY.index(change), 3):
        if change == "forge":
            changed = list(entries)
            changed[entry.index] = log.forge(entry, PrivateKey.generate())
            forged = log.rewritten(changed)
        elif changed := change(entries, entry.index):
            forged = log.rewritten(changed)
        else:
            continue
        try:
            audit(forged, Expectations())
        except VerificationFailed as error:
            # Without its erasure, an earlier entry's content is missing.
            early = error.index < min(entry.index, len(entries) - 2)
            assert not early or error.code == "missing-content", error
            alone[error.code] += 1
        else:
            error = caught(audit, forged, Expectations.of({"since": original.checkpoint}))
            since[error.code] += 1
            passed[entry.record.kind] += 1
    name = getattr(change, "__name__", change)
    print(f"\n{name}: alone {alone.total()} {dict(alone)}; since {since.total()} {dict(since)}")
    print(f"  needs a checkpoint: {dict(passed)}")
    assert set(since) <= {"rollback", "split-view", "unknown-key"}
    assert not since or change not in ("forge", insert)
    if change is not cut:
        assert alone.total() > since.total()
