"""What recall finds, and how its cost and that of a key grow.

    python -m benchmarks.recall found [--words-only] [--data ../shared/data/rooms]
    python -m benchmarks.recall key [--values 100]
    python -m benchmarks.recall [speed] [--large 100000] [--small 1000] [--postgres]

For speed the notes are generated. A stand-in embedder keeps a model's time, which is the same for
both rooms, out of the ratio; the vector index is the real one.
"""

import argparse
import json
import os
import random
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import ExitStack
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np

from cowitness.consensus.records.memory import NewMemory
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.ledger import Ledger
from cowitness.ledger.claims import drafting
from cowitness.ledger.verbs.base import session_of
from cowitness.memory import SharedMemory
from cowitness.memory.detection import MiniLMEmbedder, RuleJudge

ROOM, AUTHOR = "notes", "author"
QUERIES, PROCESSES = 100, 7

SYLLABLES = [c + v for c in "bdfgklmnprtvz" for v in "aiou"]
WORDS = random.Random(0).sample(
    [a + b + c for a in SYLLABLES for b in SYLLABLES for c in SYLLABLES], 30_000
)
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


class WordEmbedder:
    """Sums a fixed random vector for each word."""

    name, dimensions, floor = "stand-in", 384, 0.35

    def embed(self, texts):
        sums = [sum(map(_direction, text.lower().rstrip(".").split())) for text in texts]
        return [each / np.linalg.norm(each) for each in sums]


@cache
def _direction(word):
    return np.random.default_rng(zlib.crc32(word.encode())).normal(size=384).astype(np.float32)


class CountingJudge(RuleJudge):
    asked = 0

    def compare(self, a, b):
        self.asked += 1
        return super().compare(a, b)


def note(subject, days):
    return f"The {' '.join(subject)} review takes {days} days."


class Room:
    def __init__(self, ledger, size):
        self.ledger, self.rng = ledger, random.Random(size)
        self.subjects = [self.rng.choices(WORDS, cum_weights=ZIPF, k=6) for _ in range(size)]
        self.ids = [secrets.token_hex(8) for _ in range(size)]
        ledger.enroll(AUTHOR)
        SharedMemory(ledger).create_room(ROOM, by=AUTHOR)
        registry = session_of(ledger).registry()
        for start in range(0, size, 1000):
            batch = range(start, min(start + 1000, size))
            session_of(ledger).backend.submit([self._draft(registry, at) for at in batch])
        self.by_words = SharedMemory(ledger)
        self.by_meaning = SharedMemory(ledger, embedder=WordEmbedder())
        while self.by_meaning._backend.maintain():
            pass
        timed(self.by_meaning, "review")  # loads the vectors
        while self.by_meaning._backend.maintain():  # builds the graph, as a server does when idle
            pass

    def _draft(self, registry, at):
        name, salt = drafting.new_salt()
        digest, data = drafting.document(salt, memory={"text": note(self.subjects[at], 5)})
        fields = {"memory": self.ids[at], "room": ROOM, "salt": name, "content": digest}
        return session_of(self.ledger).draft(
            NewMemory, registry, AUTHOR, {name: salt, digest: data}, **fields
        )

    def query(self, kind):
        """A query, and the memory that it should find if there is just one."""
        if kind == "commonest words":
            return " ".join(["review", *self.rng.sample(WORDS[:8], 3)]), None
        at = self.rng.randrange(len(self.ids))
        return " ".join(["review", *self.subjects[at][:5]]), self.ids[at]

    def contradict(self, times):
        """How many planted conflicts are linked, and the most pairs judged for one memory."""
        found = most = 0
        for at in self.rng.sample(range(len(self.ids)), times):
            memory = SharedMemory(self.ledger, judge=(judge := CountingJudge()))
            added = memory.add(note(self.subjects[at], 9), room=ROOM, by=AUTHOR)
            linked = memory._backend._checker.check(added.id)
            found += any(self.ids[at] in pair for pair in linked)
            most = max(most, judge.asked)
        return found, most


def timed(memory, query):
    start = time.perf_counter()
    found = memory.recall(query, room=ROOM, by=AUTHOR)
    seconds = time.perf_counter() - start
    if found.warning:
        raise SystemExit(found.warning)
    return seconds, found.matched


def compare(rooms, search, kind):
    """The rooms take turns, so that both meet the same load on the machine."""
    seconds, hits = [[], []], [0, 0]
    for _ in range(QUERIES):
        for side, room in enumerate(rooms):
            query, wanted = room.query(kind)
            took, matched = timed(getattr(room, search), query)
            seconds[side].append(took)
            hits[side] += wanted in matched
    found = f"; found {hits[0]} and {hits[1]} of {QUERIES}" if wanted else ""
    print(summary(f"{search}, {kind}", seconds) + found)


def first_recall(where, keys):
    with Ledger(where, keys=keys) as ledger:
        print(timed(SharedMemory(ledger, embedder=WordEmbedder()), "review")[0])


def compare_first(places):
    """A new process has loaded no vectors, and each run of the command line is one."""
    script = "import sys, benchmarks.recall as r; r.first_recall(*sys.argv[1:])"
    alone, whole = [[], []], [[], []]
    for _ in range(PROCESSES):
        for side, place in enumerate(places):
            start = time.perf_counter()
            alone[side].append(
                float(subprocess.check_output([sys.executable, "-c", script, *place]))
            )
            whole[side].append(time.perf_counter() - start)
    print(summary("a process that recalls once by meaning", whole))
    print(summary("of that, the recall", alone))


def summary(what, seconds):
    small, large = map(statistics.median, seconds)
    return f"{what}: {small * 1000:.1f} ms and {large * 1000:.1f} ms, ratio {large / small:.2f}"


def found_in_rooms(arguments):
    """The share of the rooms' questions that have an answering memory in the top ten."""
    with tempfile.TemporaryDirectory() as folder, Ledger.init(Path(folder, "ledger")) as ledger:
        ledger.enroll(AUTHOR)
        searches = {"by words": (writing := SharedMemory(ledger))}
        writing._backend.check_quickly = lambda *_: None  # links do not change what matches
        if not arguments.words_only:
            searches["also by meaning"] = SharedMemory(ledger, embedder=MiniLMEmbedder())
        questions = []
        for path in sorted(arguments.data.glob("*.memories.jsonl")):
            room = path.name.partition(".")[0]
            ids = {
                row["id"]: writing.add(row["text"], room=room, by=AUTHOR).id for row in rows(path)
            }
            for row in rows(path.with_name(f"{room}.questions.jsonl")):
                questions.append((room, row["question"], {ids[each] for each in row["relevant"]}))
        for name, memory in searches.items():
            while memory._backend.maintain():
                pass
            hits = 0
            for room, question, answers in questions:
                recalled = memory.recall(question, room=room, by=AUTHOR)
                if recalled.warning:
                    raise SystemExit(recalled.warning)
                hits += not answers.isdisjoint(recalled.matched)
            print(f"{name}: {hits} of {len(questions)}, {hits / len(questions):.3f}", flush=True)


def rows(path):
    return map(json.loads, path.read_text(encoding="utf-8").splitlines())


def growth_of_a_key(arguments):
    """Different values under one key, and four times as many. Times are the processor's."""
    small, large = (costs_of_a_key(arguments.values * times) for times in (1, 4))
    print(f"{arguments.values:,} and {4 * arguments.values:,} values under one key")
    for what, few in small.items():
        print(f"{what}: {few:,.0f} and {large[what]:,.0f}, ratio {large[what] / few:.1f}")


def costs_of_a_key(values):
    def milliseconds(call, *args, **options):
        start = time.process_time()
        call(*args, **options)
        return 1000 * (time.process_time() - start)

    with tempfile.TemporaryDirectory() as folder, Ledger.init(Path(folder, "ledger")) as ledger:
        ledger.enroll(AUTHOR, human=True)
        memory, place = SharedMemory(ledger), {"room": ROOM, "key": "owner", "by": AUTHOR}
        adds = [milliseconds(memory.add, f"Team {n}", **place) for n in range(values)]
        recalled = memory.recall(f"{values // 2}", limit=1, **place).memories
        costs = {
            "open conflicts": memory.room(ROOM).open_conflicts,
            "one more add, ms": statistics.median(adds[-9:]),
            "memories recalled for a limit of 1": len(recalled),
            "a page of conflicts, ms": milliseconds(ConsoleApi(ledger, AUTHOR).conflicts),
            "the decision, ms": milliseconds(
                memory.resolve, recalled[0].conflicts[0], keep=recalled[0].id, by=AUTHOR
            ),
        }
        if memory.recall(**place).matched != [recalled[0].id]:
            raise SystemExit("The decision did not settle the key.")
        return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["speed", "found", "key"], default="speed")
    parser.add_argument("--data", type=Path, default=Path("../shared/data/rooms"))
    parser.add_argument("--words-only", action="store_true", help="without the semantic extra")
    parser.add_argument("--values", type=int, default=100)
    parser.add_argument("--small", type=int, default=1000)
    parser.add_argument("--large", type=int, default=100_000)
    parser.add_argument("--postgres", action="store_true", help="on a scratch server")
    arguments = parser.parse_args()
    os.environ["COWITNESS_DETECTOR"] = "rules"
    {"speed": speed, "found": found_in_rooms, "key": growth_of_a_key}[arguments.part](arguments)


def speed(arguments):
    with ExitStack() as stack:
        folder, rooms = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        if arguments.postgres:
            from tests.postgres import Postgres

            stack.callback((server := Postgres(durable=True).create().start()).destroy)
        places = []
        for name in ("small", "large"):
            where = server.new_database() if arguments.postgres else folder / name
            places.append((where, keys := folder / f"{name}-keys"))
            ledger = stack.enter_context(Ledger.init(where, keys=keys))
            rooms.append(Room(ledger, getattr(arguments, name)))
        print(f"Rooms of {arguments.small:,} and {arguments.large:,} memories; medians.")
        for search in ("by_words", "by_meaning"):
            for kind in ("one memory's words", "commonest words"):
                compare(rooms, search, kind)
        compare_first(places)
        for room in rooms:
            found, most = room.contradict(50)
            print(f"{len(room.ids):,}: {found} of 50 conflicts linked; at most {most} pairs judged")


if __name__ == "__main__":
    main()
