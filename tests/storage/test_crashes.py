"""Invariant 9 under kills and disk errors. With LONG: every fault at every call, 1,000 kills."""

import ctypes
import os
import random
import re
import select
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count

import pytest

from cowitness.ledger import Ledger, Unavailable
from cowitness.storage.store import Store
from tests.operations.scenes import agree, start
from tests.storage.forks import Child, audit
from tests.support import LONG, absent

WRITES = ("write", "pwrite64", "ftruncate", "sendto")
SYNCS = ("fsync", "fdatasync")
CALL = re.compile(r"(\w+)\(\d+<(.*?)>[,)].*")
PR_SET_PTRACER = 0x59616D61


def traced(work, trace, fault=None):
    """The finished child, and its calls as (name, file, whether it succeeded)."""
    if not shutil.which("strace"):
        absent("strace is not installed")
    wait, go = os.pipe()

    def when_traced(acknowledge):
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, os.getppid(), 0, 0, 0)  # strace is a sibling
        os.writev(ready, [b"."])
        os.read(wait, 1)
        work(acknowledge)

    waiting, ready = os.pipe()
    with Child(when_traced) as child:
        os.read(waiting, 1)
        command = ["strace", "-p", str(child.pid), "-y", "-s0", "-o", trace]
        command += [f"--trace=writev,{','.join(WRITES + SYNCS)}"]
        command += [f"--inject={fault}"] if fault else []
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
            if "attached" not in (said := tracer.stderr.readline()):
                absent(f"strace cannot attach: {said}")
            os.write(go, b".")
            child.join()
    for end in (wait, go, waiting, ready):
        os.close(end)
    found = filter(None, map(CALL.fullmatch, trace.read_text().splitlines()))
    return child, [(m[1], m[2], bool(re.search(r"= \d+$", m[0]))) for m in found]


def premature(calls):
    """Receipts, and checkpoints put beside the key, that left before their commit was synced."""
    durable, early = False, []
    for name, file, succeeded in calls:
        if file.endswith("-wal"):
            durable = name in SYNCS and succeeded
        elif (name == "writev" or "@checkpoints" in file) and not durable:
            early.append((name, file))
    return early


def append(location, keys, acknowledge):
    """Opens the ledger, gives the deciding testimony, tries again if that fails, and closes."""
    for _ in range(2):
        with suppress(Unavailable), Ledger(location, keys=keys) as ledger:
            for _ in range(2):
                with suppress(Unavailable):
                    acknowledge(ledger.attest("x", {"status": "down"}, by="b"))
                    return


class Bench:
    """Runs one append under strace, each time on a new copy of one ledger."""

    def __init__(self, database, folder, postgres):
        self.database, self.folder, self.postgres = database, folder, postgres
        with start(database, folder / "keys") as ledger:
            ledger.open("x", ["a", "b"])
            self.earlier = ledger.attest("x", {"status": "down"}, by="a").to_json()
        self.runs = count()

    def copy(self):
        place = self.folder / f"run{next(self.runs)}"
        keys = shutil.copytree(self.folder / "keys", place / "keys")
        if not self.postgres:
            return shutil.copytree(self.database, place / "ledger"), keys
        name = self.database.rpartition("/")[2]
        self.postgres.execute(f"CREATE DATABASE {name}_{place.name} TEMPLATE {name}")
        return f"{self.database}_{place.name}", keys

    def run(self, fault=None):
        location, keys = self.copy()
        child, calls = traced(partial(append, location, keys), self.folder / "trace", fault)
        audit(location, keys, [self.earlier, *child.receipts])
        with Ledger(location, keys=keys) as ledger:
            ledger.attest("x", {"status": "down"}, by="b")
            assert ledger.status("x").verdict == "CONSENSUS_REACHED", fault
        assert self.postgres or not premature(calls), fault
        return child, calls

    def places(self):
        """Every write and sync of an append, as a call's name and its number among those."""
        child, calls = self.run()
        assert (child.code, len(child.receipts)) == (0, 1)
        names = Counter(name for name, _, _ in calls)
        return [(name, n + 1) for name in WRITES + SYNCS for n in range(names[name])]


def some(places, how_many):
    """Every sync, and a seeded choice of the writes."""
    writes = [place for place in places if place[0] in WRITES]
    chosen = writes if LONG else random.Random(9).sample(writes, how_many)
    return chosen + [place for place in places if place[0] in SYNCS]


def test_a_kill_at_any_write_or_sync_loses_nothing_acknowledged(database, tmp_path, request):
    postgres = request.getfixturevalue("postgres") if "://" in database else None
    bench = Bench(database, tmp_path, postgres)
    kills = Counter()
    for name, last in dict(bench.places()).items():
        first = max(last - 5, 1) if postgres and not LONG else 1  # those around the commit
        for n in count(first, 4 if name == "pwrite64" and not LONG else 1):
            child, _ = bench.run(f"{name}:signal=KILL:when={n}")
            if child.code == 0:
                break
            assert child.code == -signal.SIGKILL, (name, n)
            kills[name] += 1
    assert kills["sendto" if postgres else "pwrite64"] >= 3
    print(f"killed at {kills.total()} calls: {kills}")


@pytest.mark.parametrize("fault", ["EIO:when={}", "ENOSPC:when={}+"], ids=["once", "full"])
def test_a_disk_error_is_never_acknowledged_and_breaks_nothing(tmp_path, fault):
    bench = Bench(str(tmp_path / "ledger"), tmp_path, None)
    places, acknowledged = some(bench.places(), 2), 0
    for name, n in places:
        child, calls = bench.run(f"{name}:error={fault.format(n)}")
        assert child.code == 0, (name, n)
        assert not all(succeeded for _, _, succeeded in calls), (name, n)
        acknowledged += len(child.receipts)
    # One error is overcome by trying again. A disk that stays full takes nothing more.
    assert (acknowledged == len(places)) == fault.startswith("EIO")
    print(f"{fault} at {len(places)} calls, {acknowledged} acknowledged in the end")


def test_the_trace_shows_a_writer_that_does_not_sync(tmp_path, monkeypatch):
    location, keys = Bench(str(tmp_path / "ledger"), tmp_path, None).copy()
    monkeypatch.setattr(Store, "open", partial(Store.open, durable=False))
    _, calls = traced(partial(append, location, keys), tmp_path / "trace")
    assert [name for name, _ in premature(calls)] == ["pwrite64", "writev"]


def write_until(stop, location, keys, prefix, acknowledge):
    """Its last write begins after the stop. It leaves without closing, as a crash would."""
    ledger = Ledger(location, keys=keys)
    for n in count():
        stopped = select.select([stop], [], [], 0)[0]
        acknowledge(agree(ledger, f"{prefix}-{n}"))
        if stopped:
            os._exit(0)


def test_writers_killed_at_random_lose_nothing_acknowledged(database, tmp_path, request):
    chance, acknowledged = random.Random(4), 0
    kills = (200 if "://" in database else 1000) if LONG else 2
    for kill in range(kills):
        if kill % 5 == 0:  # each audit reads the whole log, so it is kept short
            location, keys, receipts = tmp_path / f"ledger{kill}", tmp_path / f"keys{kill}", []
            if "://" in database:
                location = request.getfixturevalue("postgres").new_database()
            start(location, keys).close()
        stop, say_stop = os.pipe()
        with ExitStack() as stack:
            writers = [
                stack.enter_context(
                    Child(partial(write_until, stop, location, keys, f"{kill}.{n}"))
                )
                for n in range(3)
            ]
            victim = writers.pop(chance.randrange(3))
            victim.await_receipt()
            time.sleep(chance.uniform(0, 0.02))
            assert victim.kill() == -signal.SIGKILL
            os.write(say_stop, b".")
            assert [each.join() for each in writers] == [0, 0]
        os.close(stop), os.close(say_stop)
        new = [receipt for each in (victim, *writers) for receipt in each.receipts]
        receipts += new
        acknowledged += len(new)
        audit(location, keys, receipts)
        if "://" in database and kill % 5 == 4:
            name = location.rpartition("/")[2]
            request.getfixturevalue("postgres").execute(f"DROP DATABASE {name} WITH (FORCE)")
    print(f"{kills} kills, {acknowledged} acknowledged commits, none lost")
