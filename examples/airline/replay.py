"""Replays an agent's recorded calls through `cowitness proxy`, and counts those that ran."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from itertools import count
from pathlib import Path

sys.dont_write_bytecode = True  # leaves no __pycache__ beside the example

from records import Json, Records  # noqa: E402
from runs import Runs, conversation_of  # noqa: E402

from cowitness.ledger import Ledger, verify_export  # noqa: E402

HERE = Path(__file__).resolve().parent
POLICIES = sorted(HERE.glob("policies/*.toml"))
RUNS = ("run-a", "run-b", "run-c")
FOR_A_PERSON = ("needs-approval", "halted")


def set_up() -> Ledger:
    """A ledger in the working folder, and a keyring with no principal's key but the agent's."""
    ledger = Ledger.init("ledger", keys="keys")
    ledger.enroll("records", *RUNS)
    ledger.enroll("agent", roles=["opener", "actor"])
    ledger.enroll("supervisor", roles=["resolver"], human=True)
    for policy in POLICIES:
        ledger.add_policy(policy)
    Path("agent-keys").mkdir(mode=0o700)
    Path("keys/agent").rename("agent-keys/agent")
    for part in ("ledger", "@checkpoints"):  # with no server, each writer signs the log's head
        shutil.copytree(f"keys/{part}", f"agent-keys/{part}")
    return ledger


@contextmanager
def proxy() -> Iterator[Callable[[Json], str]]:
    """Starts the proxy, and yields a function that makes a call: "ran", or the refusal's code."""
    command = [sys.executable, "-m", "cowitness.interfaces.cli", "proxy", "--as", "agent"]
    command += ["--ledger", "ledger", "--keys", "agent-keys", "--rules", HERE / "rules.toml", "--"]
    command += [sys.executable, HERE / "server.py", "reached.jsonl", *(p.stem for p in POLICIES)]
    ids = count()

    def send(**message: object) -> None:
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        process.stdin.flush()

    def request(method: str, params: Json) -> Json:
        send(id=next(ids), method=method, params=params)
        return json.loads(process.stdout.readline() or sys.exit("The proxy has stopped."))

    def call(params: Json) -> str:
        result = request("tools/call", params).get("result")
        if result is None:
            return "bad-call"
        refusal = re.match(r"Not run.*?\((.+?)\)", text := result["content"][0]["text"])
        return refusal[1] if refusal else "ran" if text == "Done." else sys.exit(text)

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        client = {"capabilities": {}, "clientInfo": {"name": "replay", "version": "1"}}
        request("initialize", {"protocolVersion": "2025-11-25", **client})
        send(method="notifications/initialized")
        yield call


def replay(rows: list[Json], ledger: Ledger) -> Iterator[str]:
    """Makes each call, has the witnesses answer the event that it opened, and makes it again."""
    runs, start = Runs(rows), 0
    with proxy() as call:
        for number, row in enumerate(rows):
            arguments = row["arguments"] | {"conversation": conversation_of(row)}
            params = {"name": row["tool"], "arguments": arguments, "_meta": {"row": number}}
            if (answer := call(params)) == "pending":
                records = Records(*map(row.get, ("membership", "reservations", "asked_flights")))
                witnesses = dict(zip(RUNS, runs.beside(row, len(RUNS)), strict=True))
                witnesses["records"] = records.answer
                for terms in list(ledger.awaiting(start=start, by="records")):
                    for name, witness in witnesses.items():
                        start = ledger.witness(terms.event, witness, by=name).index + 1
                answer = call(params)
            yield answer


def read(path: Path) -> list[Json]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        match json.loads(line, parse_float=plain_number) if line.strip() else None:
            case {"task": _, "run": _, "tool": _, "arguments": dict(), "right": bool()} as row:
                rows.append(row)
            case _ if line.strip():
                raise ValueError(f"line {number} needs task, run, tool, arguments and right")
    return rows


def plain_number(text: str) -> float:
    """Reads 7.0 as 7, as the proxy does in a digest."""
    return int(number) if (number := float(text)).is_integer() else number


def in_words(answer: str) -> str:
    if answer == "ran":
        return "ran with no person"
    return f"{'waits for a person' if answer in FOR_A_PERSON else 'refused'} ({answer})"


def main(rows: list[Json]) -> None:
    kinds = ["right" if row.pop("right") else "wrong" for row in rows]  # so no witness can read it
    with set_up() as ledger:
        answers = list(replay(rows, ledger))
        ledger.export("export")
        audit = verify_export("export", trust=ledger.key(), require_content=True)

    tally = Counter(zip(map(in_words, answers), kinds, strict=True))
    print(f"{'':40}wrong  right")
    for fate in sorted({fate for fate, _ in tally}):
        print(f"{fate:40}{tally[fate, 'wrong']:5}{tally[fate, 'right']:7}")
    print(f"The export verifies: {audit.size:,} entries.")

    reached = map(json.loads, Path("reached.jsonl").read_text().splitlines())
    ran, made = Counter(kinds[each["_meta"]["row"]] for each in reached), Counter(kinds)
    counts = {"wrong_ran": ran["wrong"], "right_ran": ran["right"]}
    print(json.dumps(counts | {"wrong": made["wrong"], "right": made["right"]}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, metavar="CALLS.jsonl")
    try:
        given = read(parser.parse_args().calls)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read the calls: {error}")
    for name in [each for each in os.environ if each.startswith("COWITNESS_")]:
        del os.environ[name]  # those are for a ledger of your own
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ |= {"XDG_CACHE_HOME": folder, "XDG_STATE_HOME": folder}
        main(given)
