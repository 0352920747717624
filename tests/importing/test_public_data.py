"""The expected counts were made by a separate script, and come with the data."""

import csv
from collections import Counter
from datetime import datetime

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger, verify_export
from cowitness.ledger.importing import ImportOptions, import_files
from cowitness.ledger.importing.claims import read_truths

TIMES = dict.fromkeys(("sched_dep", "act_dep", "sched_arr", "act_arr"), "time")


def files_of(folder):
    return [folder / "fit.csv", folder / "test.csv"]


def assert_export_verifies(ledger, report, folder, **how):
    ledger.export(folder, **how)
    audit = verify_export(folder, trust=ledger.key())
    assert Counter(audit.verdicts) == Counter(report.verdicts)
    assert audit.imported >= report.events


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "policy", "proceed", "true", "escalated"),
    [
        ("products", "majority", 8315, 7455, 0),
        ("products", "unanimous", 4891, 4742, 3424),
        ("llm-answers", "majority", 3446, 2800, 1576),
        ("llm-answers", "unanimous", 878, 829, 4144),
    ],
)
def test_verdicts_match_the_published_counts(
    shared, tmp_path, name, policy, proceed, true, escalated
):
    folder = shared / "witnesses" / name
    with (folder / "truth.csv").open(newline="") as file:
        truths = {row.pop("event"): row for row in csv.DictReader(file)}
    verdicts, right = Counter(), 0
    with Ledger.init(tmp_path / "ledger") as ledger:
        report = import_files(ledger, files_of(folder), policy=policy)
        assert_export_verifies(ledger, report, tmp_path / "export")
        for status in ledger.events():
            verdicts[status.verdict] += 1
            right += status.claim == truths[status.event]
    assert verdicts == Counter(CONSENSUS_REACHED=proceed, DIVERGENCE_ESCALATED=escalated)
    assert (right, report.verdicts) == (true, verdicts)


def minutes_apart(one, other):
    first, second = (datetime.fromisoformat(f"2000-01-01T{time}") for time in (one, other))
    return abs((first - second).total_seconds()) / 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "won", "counts"),
    [
        ("time", [1381, 971, 1359, 848], (611, 609, 302)),
        ({"type": "time", "within": "10m"}, [1382, 1317, 1369, 1347], (1274, 1271, 562)),
    ],
    ids=["exact", "within ten minutes"],
)
def test_flights_matches_the_published_counts(shared, tmp_path, spec, won, counts):
    folder, options = shared / "witnesses" / "flights", ImportOptions(skip_unreadable=True)
    policy = ConsensusPolicy(name="times", compare="fields", fields=dict.fromkeys(TIMES, spec))
    truths, _ = read_truths(folder / "truth.csv", policy, options=options)
    with Ledger.init(tmp_path / "ledger") as ledger:
        ledger.add_policy(policy)
        report = import_files(ledger, files_of(folder), policy="times", options=options)
        assert_export_verifies(ledger, report, tmp_path / "export")
        if policy.form.tolerant:
            assert_export_verifies(ledger, report, tmp_path / "redacted", redact=True)
        statuses = list(ledger.events())
    assert (report.new_events, report.unreadable) == (1384, 1368)
    winners = Counter(each.field for status in statuses for each in status.tally if each.decided)
    assert [winners[field] for field in TIMES] == won
    claims = {status.event: status.claim for status in statuses if status.verdict.proceeds}
    right = [
        all(minutes_apart(claim[field], true) <= 10 for field, true in truths[event].items())
        for event, claim in claims.items()
        if event in truths
    ]
    assert (len(claims), len(right), sum(right)) == counts
