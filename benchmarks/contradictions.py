"""Measures contradiction detection in whole rooms, and then on pairs beside the usual cosine check.

    python -m benchmarks.contradictions [--data ../shared/data] [--rules-only] [--last N]
                                        [--only rooms|pairs]

A room is free of conflicts, so each one that is linked is a false alarm. The last room then gets
100 true facts, and 60 that contradict one of them. Rooms are checked by `SharedMemory`, and pairs
by the function behind `cowitness memory compare`.
"""

import argparse
import contextlib
import io
import json
import os
import tempfile
import time
from itertools import combinations, cycle
from pathlib import Path

from cowitness.interfaces.cli.commands.memory import compare
from cowitness.ledger import Ledger
from cowitness.memory import SharedMemory
from cowitness.memory.detection import Judgement, MiniLMEmbedder, default_judge
from tests.detection import pairs

ROOT = Path(__file__).resolve().parent.parent
COSINE_THRESHOLD = 0.92
PLANTED = 60
AUTHORS = {"ada": "acme", "ben": "globex"}


def lines(path):
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def rows_of(path):
    return [json.loads(line) for line in lines(path)]


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


class Agreeable:
    """Lets memories into a room at no cost, as candidates for those that are measured."""

    name, version = "agreeable", "1"

    def compare(self, a, b):
        return Judgement(False, 0, "not judged")


class Room:
    def __init__(self, ledger):
        for name, org in AUTHORS.items():
            ledger.enroll(name, org=org)
        self.judged = SharedMemory(ledger)
        self.unjudged = SharedMemory(ledger, judge=Agreeable())
        self.judged.create_room("notes", orgs=AUTHORS.values(), by="ada")
        self.authors = cycle(AUTHORS)

    def add(self, texts, judged=True):
        memory = self.judged if judged else self.unjudged
        ids = [memory.add(text, room="notes", by=next(self.authors)).id for text in texts]
        memory.check("notes", by="ada")
        return ids

    def linked(self):
        conflicts = self.judged.conflicts("notes", by="ada")
        return [{side.id for side in conflict.memories} for conflict in conflicts]

    def answers(self, question):
        return self.judged.recall(question, room="notes", limit=10, by="ada").matched


@contextlib.contextmanager
def empty_room():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Ledger.init(folder / "ledger", keys=folder / "keys") as ledger:
            yield Room(ledger)


def measure_room(room, file, last):
    """The memories judged, their false alarms and CPU seconds, and questions answered and asked."""
    facts = rows_of(file)
    texts = [fact["text"] for fact in facts]
    first = max(len(texts) - last, 0) if last else 0
    ids = room.add(texts[:first], judged=False)
    start = time.process_time()
    ids += room.add(texts[first:])
    seconds = time.process_time() - start
    stored = {fact["id"]: memory for fact, memory in zip(facts, ids, strict=True)}
    answered = [
        not set(room.answers(row["question"])).isdisjoint(map(stored.get, row["relevant"]))
        for row in rows_of(file.with_name(file.name.replace("memories", "questions")))
    ]
    return len(texts) - first, len(room.linked()), seconds, sum(answered), len(answered)


def plant(room, rows):
    """Whether each planted pair was linked, and how many other links came with them."""
    before = len(room.linked())
    true = room.add([row["a"] for row in rows])
    false = room.add([row["b"] for row in rows[:PLANTED]])
    linked = room.linked()
    found = [set(pair) in linked for pair in zip(true, false, strict=False)]
    return found, len(linked) - before - sum(found)


def measure_rooms(folder, detector, last):
    def report(name, memories, alarms, seconds, answered, asked):
        rates = f"{100 * alarms / memories:.2f}", f"{seconds / memories:.3f}"
        print_row(name, detector, memories, alarms, *rates, f"{answered / asked:.3f}")

    os.environ["COWITNESS_DETECTOR"] = detector
    default_judge().compare("The vendor was punctual.", "The vendor missed the deadline.")  # loads
    print_head("Room", "Detector", "Judged", "False alarms", "Per 100", "CPU s each", "Top ten")
    files, results = sorted(folder.glob("*.memories.jsonl")), []
    for file in files:
        with empty_room() as room:
            results.append(measure_room(room, file, last))
            report(file.name.partition(".")[0], *results[-1])
            if file == files[-1]:
                report("all", *map(sum, zip(*results, strict=True)))
                found, others = plant(room, rows_of(folder / "conflicts.jsonl"))
                print(
                    f"\nPlanted: {sum(found)} of {len(found)} found ({sum(found[::2])} in the same"
                    f" words, {sum(found[1::2])} reworded), with {others} other links."
                )


def load_sets(folder):
    sets = {
        name: rows_of(folder / f"{name}.jsonl")
        for name in ("published-table", "public", "work-notes")
    }
    notes = lines(folder / "consistent-room.txt")
    sets["consistent-room"] = [
        {"a": a, "b": b, "label": "agree"} for a, b in combinations(notes, 2)
    ]
    return sets | {name: pairs.load(name) for name in ("held-out", "development")}


def by_cosine(rows):
    left, right = (MiniLMEmbedder().embed([row[side] for row in rows]) for side in "ab")
    return [
        sum(x * y for x, y in zip(a, b, strict=True)) > COSINE_THRESHOLD
        for a, b in zip(left, right, strict=True)
    ]


def by_command(detector, rows):
    os.environ["COWITNESS_DETECTOR"] = detector
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as out:
        file = Path(folder) / "pairs.jsonl"
        file.write_text("".join(json.dumps({"a": r["a"], "b": r["b"]}) + "\n" for r in rows))
        compare(file)
    return [json.loads(line)["conflict"] for line in out.getvalue().splitlines()]


def measure_pairs(folder, detectors):
    print_head("Set", "Detector", "Right", "False alarms", "Precision", "Recall", "F1")
    for name, rows in load_sets(folder).items():
        for detector in detectors:
            flags = by_cosine(rows) if detector == "cosine" else by_command(detector, rows)
            outcomes = list(zip((row["label"] == "conflict" for row in rows), flags, strict=True))
            found, false, missed = map(outcomes.count, ((True, True), (False, True), (True, False)))
            wholes = found + false, found + missed, found + (false + missed) / 2
            ratios = (f"{found / (whole or 1):.3f}" if found + missed else "" for whole in wholes)
            right = f"{len(rows) - false - missed} of {len(rows)}"
            print_row(name, detector, right, false, *ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data")
    parser.add_argument("--rules-only", action="store_true", help="load no model")
    parser.add_argument("--last", type=int, metavar="N", help="judge the last N of each room only")
    parser.add_argument("--only", choices=("rooms", "pairs"))
    options = parser.parse_args()
    if not (options.data / "rooms").is_dir():
        parser.error(f"there is no folder {options.data / 'rooms'}")
    judges = ["rules"] if options.rules_only else ["rules", "semantic"]
    if options.only != "pairs":
        for judge in judges:
            measure_rooms(options.data / "rooms", judge, options.last)
    if options.only != "rooms":
        baseline = [] if options.rules_only else ["cosine"]
        measure_pairs(options.data / "contradictions", baseline + judges)


if __name__ == "__main__":
    main()
