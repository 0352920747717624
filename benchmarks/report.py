"""An audit with a full report, and questions to an export, on logs that are dense with actions.

python -m benchmarks.report FOLDER 100000 1000000
"""

import argparse
import os
from pathlib import Path

from benchmarks import workload
from benchmarks.scale import command
from cowitness.ledger import Ledger
from cowitness.ledger.verbs.base import session_of
from cowitness.storage.store import Store

EVENTS_PER_BATCH = 100


def build(folder, entries):
    """Every event has an action. One in ten is overruled afterwards, which is an exception."""
    workload.new_ledger(folder / "ledger").close()
    with Ledger(folder / "ledger") as ledger:
        backend = session_of(ledger).backend
        backend.store.close()
        backend.store = Store.open(str(folder / "ledger"), durable=False)  # only to build it sooner
        ledger.enroll("person", roles=["resolver"], human=True)
        size = 0
        while size < entries:
            with ledger.batch() as batch:
                events = workload.play(batch, EVENTS_PER_BATCH)
            for event in events:
                with ledger.gate(
                    event, action="deploy", policy="majority", any_claim=True, by="probe"
                ):
                    pass
            for event in events[::10]:
                size = ledger.resolve(event, void=True, reason="Wrong.", by="person").index + 2
        ledger.export(folder / "export")
    return size, events[0]


def measure(folder, entries):
    size, event = build(folder, entries)
    export = folder / "export"
    reports = [f"--report={folder}/report.{ending}" for ending in ("html", "json", "csv")]
    work = {
        "Audit with the whole report": ("verify", export, "--from=2000-01-01", *reports),
        "Audit alone": ("verify", export),
        "First question": ("explain", event, "--ledger", export),
        "Second question": ("explain", event, "--ledger", export),
    }
    for name, words in work.items():
        seconds, megabytes = command(*words)
        print(f"{name}, {size:,} entries: {seconds:,.1f} s, {megabytes:,.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder to work in")
    parser.add_argument("sizes", type=int, nargs="+", help="numbers of entries")
    options = parser.parse_args()
    options.folder.mkdir()
    os.environ["XDG_CACHE_HOME"] = str(options.folder.absolute() / "cache")
    for entries in options.sizes:
        measure(options.folder / str(entries), entries)


if __name__ == "__main__":
    main()
