"""The expected counts were made by a separate script, and come with the data."""

import csv
from collections import Counter

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger, verify_export
from cowitness.ledger.importing import ImportOptions, import_files
from cowitness.ledger.importing.testimony import read_testimony

TIMES = dict.fromkeys(("sched_dep", "act_dep", "sched_arr", "act_arr"), "time")


def files_of(folder):
    return [folder / "fit.csv", folder / "test.csv"]


def assert_export_verifies(ledger, report, folder):
    ledger.export(folder)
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


def test_flights_has_1368_cells_that_hold_no_time(shared):
    files, options = files_of(shared / "witnesses" / "flights"), ImportOptions(skip_unreadable=True)
    with read_testimony(files, fields=TIMES, options=options) as testimony:
        assert (testimony.events, testimony.unreadable) == (1384, 1368)


@pytest.mark.slow
def test_flights_imports_with_its_times_typed(shared, tmp_path):
    with Ledger.init(tmp_path / "ledger") as ledger:
        ledger.add_policy(ConsensusPolicy(name="flight-times", compare="fields", fields=TIMES))
        report = import_files(
            ledger,
            files_of(shared / "witnesses" / "flights"),
            policy="flight-times",
            options=ImportOptions(skip_unreadable=True),
        )
        assert_export_verifies(ledger, report, tmp_path / "export")
    assert (report.new_events, report.unreadable) == (1384, 1368)
