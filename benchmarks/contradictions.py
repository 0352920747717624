"""Measures contradiction detection beside the usual cosine check.

    python -m benchmarks.contradictions [--data ../shared/data/contradictions] [--rules-only]

The judges are run through the function behind `cowitness memory compare`.
"""

import argparse
import contextlib
import io
import json
import os
import tempfile
import time
from itertools import combinations
from pathlib import Path

from cowitness.interfaces.cli.compare import compare
from cowitness.memory.detection import MiniLMEmbedder
from tests.detection import pairs

ROOT = Path(__file__).resolve().parent.parent
COSINE_THRESHOLD = 0.92
TARGETS = {
    ("published-table", "semantic"): ("all right", lambda s: s["right"] == s["pairs"]),
    ("public", "semantic"): (
        "F1 0.88 at precision 0.95",
        lambda s: s["f1"] >= 0.88 and s["precision"] >= 0.95,
    ),
    ("work-notes", "semantic"): ("F1 0.95", lambda s: s["f1"] >= 0.95),
    ("consistent-room", "semantic"): ("at most 1 false alarm", lambda s: s["false"] <= 1),
    ("work-notes", "rules"): (
        "F1 0.75 at precision 0.9",
        lambda s: s["f1"] >= 0.75 and s["precision"] >= 0.9,
    ),
}


def lines(path):
    return [line for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def load_sets(data):
    sets = {
        name: [json.loads(line) for line in lines(data / f"{name}.jsonl")]
        for name in ("published-table", "public", "work-notes")
    }
    sets["public, unread half"] = sets["public"][1::2]
    notes = lines(data / "consistent-room.txt")
    sets["consistent-room"] = [
        {"a": a, "b": b, "label": "agree"} for a, b in combinations(notes, 2)
    ]
    return sets | {name: pairs.load(name) for name in ("development", "held-out")}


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


def score(rows, flags):
    outcomes = [(row["label"] == "conflict", flag) for row, flag in zip(rows, flags, strict=True)]
    found, false, missed = map(outcomes.count, ((True, True), (False, True), (True, False)))
    return {
        "pairs": len(rows),
        "right": len(rows) - false - missed,
        "false": false,
        "conflicts": found + missed,
        "precision": found / (found + false or 1),
        "recall": found / (found + missed or 1),
        "f1": 2 * found / (2 * found + false + missed or 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data/contradictions")
    parser.add_argument("--rules-only", action="store_true", help="load no model")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"there is no folder {options.data}")
    detectors = ["rules"] if options.rules_only else ["cosine", "rules", "semantic"]

    print(
        "| Set | Detector | Right | False alarms | Precision | Recall | F1 | ms a pair | Target |"
    )
    print("|---" * 9 + "|")
    for name, rows in load_sets(options.data).items():
        for detector in detectors:
            start = time.perf_counter()
            flags = by_cosine(rows) if detector == "cosine" else by_command(detector, rows)
            milliseconds = 1000 * (time.perf_counter() - start) / len(rows)
            result = score(rows, flags)
            target, met = TARGETS.get((name, detector), ("", None))
            cells = (
                name,
                detector,
                f"{result['right']} of {len(rows)}",
                str(result["false"]),
                *(
                    f"{result[measure]:.3f}" if result["conflicts"] else ""
                    for measure in ("precision", "recall", "f1")
                ),
                f"{milliseconds:.1f}",
                f"{target}: {'met' if met(result) else 'MISSED'}" if met else "",
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
