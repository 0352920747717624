"""Measures each kind of work beside its reference, in one run.

    python -m benchmarks.speed [--repeats 5] [--entries 1000000] [--beside COMMIT] [--only PART]...

It prints a Markdown table of medians. Each ratio is the median of the repeats' own ratios.
"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import growth, scale, throughput

PARTS = {
    "throughput": throughput.measure,
    "http": throughput.serving,
    "scale": scale.measure,
    "principals": growth.principals,
    "search": growth.searching,
    "output": growth.output,
    "rules": growth.rules,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--entries", type=int, default=1_000_000, help="the large ledger's size")
    parser.add_argument("--beside", help="a commit whose writes and audits to measure as well")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.system()}\n")
    print("| Work | cowitness | Reference | Ratio |\n|---|---|---|---|")
    for name in options.only or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            for row in PARTS[name](Path(folder), options):
                print(row, flush=True)


if __name__ == "__main__":
    main()
