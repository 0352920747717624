"""The processor time of the console's refresh, with many open disputes and with few."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rows import compared, milliseconds
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.ledger import Ledger

FEW, MANY, REPEATS, BATCH = 300, 3000, 15, 100


def add_disputes(ledger, events):
    with ledger.batch() as batch:
        for event in events:
            batch.open(event, ["a", "b"])
            batch.attest(event, {"state": "up"}, by="a")
            batch.attest(event, {"state": "down"}, by="b")


def refresh(ledger, console, repeat):
    """What the page asks for when a dispute has come in: the head, the counts and the inbox."""
    add_disputes(ledger, [f"new-{repeat}"])
    start = time.process_time()
    console.head()
    console.overview()
    newest = console.events()["items"][0]["event"]
    if newest != f"new-{repeat}":
        raise SystemExit("The refresh missed the new dispute.")
    return time.process_time() - start


def main():
    with ExitStack() as stack:
        folder, pairs = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for size in (MANY, FEW):
            ledger = stack.enter_context(Ledger.init(folder / str(size)))
            ledger.enroll("a", "b")
            ledger.enroll("on-call", roles=["resolver"], human=True)
            for first in range(0, size, BATCH):
                add_disputes(ledger, [f"e-{at}" for at in range(first, first + BATCH)])
            own = stack.enter_context(Ledger(folder / str(size)))
            pairs.append((ledger, ConsoleApi(own, "on-call")))
        turns = [[refresh(*pair, repeat) for pair in pairs] for repeat in range(REPEATS)]
    many, few = zip(*turns, strict=True)
    work = f"A refresh at {MANY:,} disputes"
    print(compared(work, many, f"at {FEW}", few, unit=milliseconds))


if __name__ == "__main__":
    main()
