"""Appends, batches, the audit and the command's start, on SQLite."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks import references, workload
from benchmarks.references import timed
from benchmarks.rows import compared, milliseconds

SINGLE_EVENTS = 500
BATCHES, BATCH_EVENTS = 24, 250


def one_repeat(folder: Path):
    found = {"floor": references.floor()}
    found["peer"], found["peer audit"] = references.peer(folder, 500, wal=False)
    found["peer wal"], _ = references.peer(folder, 500, wal=True)
    with workload.new_ledger(folder / "single") as ledger:
        event, *_ = workload.play(ledger, 50)  # until the write-ahead log has its size
        took = timed(lambda: workload.play(ledger, SINGLE_EVENTS))
        found["single"] = SINGLE_EVENTS * workload.STATEMENTS / took
    with workload.new_ledger(folder / "batches") as ledger:
        batches = [workload.signed(ledger, BATCH_EVENTS) for _ in range(BATCHES)]
        took = timed(lambda: [len(ledger.submit(batches.pop())) for _ in range(BATCHES)])
        found["batches"] = BATCHES * BATCH_EVENTS * workload.STATEMENTS / took
        found["audit"] = BATCHES * BATCH_EVENTS * workload.ENTRIES / timed(ledger.verify)
    status = [Path(sys.executable).with_name("cowitness"), "status", event]
    for name, command in {
        "status": [*status, "--ledger", folder / "single"],
        "imports": [sys.executable, "-c", "import sqlalchemy, pydantic, typer"],
    }.items():
        found[name] = min(timed(lambda: run(command)) for _ in range(3))  # noqa: B023
    return found


def run(command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def measure(folder, options):
    all_ = defaultdict(list)
    for repeat in range(options.repeats):
        (folder / str(repeat)).mkdir()
        for name, value in one_repeat(folder / str(repeat)).items():
            all_[name].append(value)
    single, audit = "One statement signed and committed at a time", "Full audit, entries"
    yield compared(single, all_["single"], "the peer", all_["peer"], least=2)
    yield compared(single, all_["single"], "the peer with WAL", all_["peer wal"])
    yield compared(
        "Signed statements in batches of 1,000",
        all_["batches"],
        "the floor",
        all_["floor"],
        least=0.5,
    )
    yield compared(audit, all_["audit"], "the floor", all_["floor"], least=1)
    yield compared(audit, all_["audit"], "the peer", all_["peer audit"], least=5)
    yield compared(
        "`cowitness status`, whole process",
        all_["status"],
        "importing SQLAlchemy, pydantic and Typer",
        all_["imports"],
        unit=milliseconds,
        most=1.5,
    )
