"""Writes and audits, beside the references and, with `--beside`, beside another commit."""

import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from statistics import median

from benchmarks import workload
from benchmarks.references import timed
from benchmarks.rows import compared, milliseconds, row
from tests.postgres import Postgres
from tests.support import COWITNESS, ROOT

OURS = ""


def checkouts(folder, beside):
    """By commit, a folder in which `cowitness` is that commit's tree."""
    found = {OURS: folder / "ours"}
    found[OURS].mkdir()
    (found[OURS] / "cowitness").symlink_to(ROOT)
    if beside:
        found[beside] = folder / "beside"
        (tree := found[beside] / "cowitness").mkdir(parents=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", beside])
        subprocess.run(["tar", "-xC", tree], input=archive, check=True)
    return found


def in_turn(folder, options, works):
    """By name, side and commit, a figure for each repeat. `works` gives `rates.py`'s arguments."""
    found, trees = defaultdict(lambda: defaultdict(list)), checkouts(folder, options.beside)
    for _ in range(options.repeats):
        for work in works:
            for commit, tree in trees.items():
                environment = os.environ | {"PYTHONPATH": f"{tree}:{tree / 'cowitness'}"}
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    script = [sys.executable, "-P", ROOT / "benchmarks" / "rates.py", work, scratch]
                    printed = subprocess.check_output([*script, *works[work]()], env=environment)
                for name, sides in json.loads(printed).items():
                    for side, figure in sides.items():
                        found[name][side, commit].append(figure)
    return found


def rows(title, figures, options, *references):
    ours = figures["ours", OURS]
    for reference in references:
        yield compared(title, ours, reference, figures[reference, OURS])
        title = ""
    if options.beside:
        yield compared("", ours, options.beside, figures["ours", options.beside])


def measure(folder, options):
    found = in_turn(folder, options, {"single": tuple, "batches": tuple})
    peers = ("the peer with WAL", "the peer as shipped")
    yield from rows("One statement at a time", found["single"], options, *peers)
    yield from rows("Batches of 1,000 statements", found["batches"], options, "the floor")
    yield from rows("Audit of an export", found["export"], options, "the floor", "the peer's audit")
    yield from rows("Audit of a database", found["database"], options, "the floor")

    with workload.new_ledger(folder / "ledger") as ledger:
        (event,) = workload.play(ledger, 1)
    status = [*COWITNESS, "status", event, "--ledger", folder / "ledger"]
    imports = [sys.executable, "-c", "import sqlalchemy, pydantic, typer"]
    ours, theirs = zip(*((run(status), run(imports)) for _ in range(options.repeats)), strict=True)
    reference = "importing SQLAlchemy, pydantic and Typer"
    yield compared("`cowitness status`, whole process", ours, reference, theirs, unit=milliseconds)


def run(command):
    def once():
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return min(timed(once) for _ in range(3))


def serving(folder, options):
    """Clients, server and PostgreSQL share the machine."""
    postgres = Postgres(durable=True).create().start()
    try:
        found = in_turn(folder, options, {"http": lambda: [postgres.new_database()]})["http"]
    finally:
        postgres.destroy()
    yield from rows("HTTP on PostgreSQL, 32 clients", found, options, "the peer with WAL")
    p50, p99 = (milliseconds(median(found[each, OURS])) for each in ("p50", "p99"))
    yield row("A request's time", f"p50 {p50}, p99 {p99}")
