"""A large ledger beside smaller ones: the time of one operation, and of whole-log work."""

import csv
import os
import random
import shutil
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks import workload
from benchmarks.references import timed
from benchmarks.rows import compared, milliseconds, row
from cowitness.ledger import Ledger

SMALL = 10_000
SAMPLES = 40
# A process's peak starts from its parent's, so the parent must be small.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""

_actions = count()


def command(*words):
    """Runs `cowitness`, and returns its time and the peak memory of its largest process."""
    program = Path(sys.executable).with_name("cowitness")
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", PEAK, program, *map(str, words)])
    return time.perf_counter() - start, int(peak) / (2**20 if sys.platform == "darwin" else 1024)


def build(folder, entries):
    """Imports a ledger of about that size. Returns some of its events, and what the import took."""
    folder.mkdir()
    events, sample = entries // workload.ENTRIES, []
    with (folder / "claims.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["event", "agent", "primary", "healthy"])
        for number in range(events):
            event, said = workload.claims()
            table.writerows([event, name, *claim.values()] for name, claim in said.items())
            if number % max(1, events // 1500) == 0:
                sample.append(event)
    random.Random(0).shuffle(sample)
    workload.new_ledger(folder / "ledger").close()
    return sample, command("import", folder / "claims.csv", "--ledger", folder / "ledger")


def operations(location, events):
    """The median time of each. No event is used twice, so the process has cached none."""

    def gate():
        action = f"action-{next(_actions)}"
        terms = {"policy": "majority", "when": "healthy == 'True'", "by": "probe"}
        with ledger.gate(events.pop(), action=action, **terms):
            pass

    def reopen():
        with Ledger(location) as fresh:
            fresh.checkpoint()

    with Ledger(location) as ledger:
        work = {
            "Append an event": lambda: workload.play(ledger, 1),
            "Status": lambda: ledger.status(events.pop()),
            "Gate": gate,
            "Proof": lambda: ledger.prove(events.pop()),
            "Opening the ledger": reopen,
        }
        return {name: median(timed(each) for _ in range(SAMPLES)) for name, each in work.items()}


def into_memory(path):
    with path.open("rb") as file:
        while file.read(2**24):
            pass


def out_of_memory(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


# Left alone, the system caches more of the small file than of the large one.
STATES = {"cached": into_memory} | ({"from disk": out_of_memory} if sys.platform == "linux" else {})


def whole_log(folder):
    ledger, export = folder / "ledger", folder / "export"
    found = {"Export": command("export", export, "--ledger", ledger)}
    found["Audit"] = command("verify", export, "--state", folder / "state")
    shutil.rmtree(export)
    return found


def measure(folder, options):
    large, tenth = options.entries, options.entries // 10
    built = {size: build(folder / str(size), size) for size in {SMALL, tenth, large}}
    stored = (folder / str(large) / "ledger" / "ledger.sqlite").stat().st_size
    yield row("On disk", f"{stored / (large // workload.ENTRIES):,.0f} bytes an event")

    runs = {n: {"Import": built[n][1], **whole_log(folder / str(n))} for n in (tenth, large)}
    for name, (seconds, megabytes) in runs[large].items():
        reference = runs[tenth][name][0]
        yield row(
            f"{name} of {large:,} entries",
            f"{seconds:,.0f} s, {megabytes:,.0f} MB",
            f"{tenth:,} entries, {reference:,.1f} s",
            f"{seconds / reference / 10:.2f} an entry",
        )

    for state, prepare in STATES.items():
        times = {SMALL: [], large: []}
        for _ in range(options.repeats):
            for size, found in times.items():
                prepare(folder / str(size) / "ledger" / "ledger.sqlite")
                found.append(operations(folder / str(size) / "ledger", built[size][0]))
        for name in times[SMALL][0]:
            ours, theirs = ([each[name] for each in times[size]] for size in (large, SMALL))
            work = f"{name} at {large:,} entries, {state}"
            yield compared(work, ours, f"at {SMALL:,}", theirs, unit=milliseconds)

    with Ledger(folder / str(large) / "ledger") as ledger:
        reports = []
        took = timed(lambda: reports.append(ledger.verify(state=folder / str(large) / "state")))
    yield row(
        "The next audit, from saved state", f"{took:.1f} s for {reports[0].size - large:,} new"
    )
