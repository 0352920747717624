"""Reads the labelled pairs that are kept beside the tests."""

from pathlib import Path


def load(name):
    rows, heading = [], None
    for line in (Path(__file__).parent / f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("# "):
            heading = dict(zip(("label", "kind"), line[2:].split(": "), strict=True))
        elif heading and line:
            a, b = line.split(" | ")
            rows.append({"a": a, "b": b, **heading})
    return rows
