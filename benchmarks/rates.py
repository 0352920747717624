"""One repeat of one kind of work, on whichever checkout is first on the path. It prints JSON.

    python benchmarks/rates.py single|batches|http FOLDER [POSTGRESQL_URL]

It uses only what release 0.1 has, so that `--beside` can run that.
"""

import asyncio
import json
import sys
import time
from pathlib import Path
from statistics import quantiles
from urllib.parse import urlsplit

from benchmarks import workload
from benchmarks.references import timed
from cowitness.ledger import verify_export
from tests.serving import ServerProcess

WARM_EVENTS = 100  # until the write-ahead log has its size
SINGLE_EVENTS = 500
BATCHES, BATCH_EVENTS = 24, 250
CLIENTS, EVENTS_EACH = 32, 40


def single(folder):
    with workload.new_ledger(folder / "ledger") as ledger:
        workload.play(ledger, WARM_EVENTS)
        took = timed(lambda: workload.play(ledger, SINGLE_EVENTS))
    return {"single": SINGLE_EVENTS * workload.STATEMENTS / took}


def batches(folder):
    """And the audits of the log that they make."""
    events = BATCHES * BATCH_EVENTS
    with workload.new_ledger(folder / "ledger") as ledger:
        signed = [workload.signed(ledger, BATCH_EVENTS) for _ in range(BATCHES)]
        took = timed(lambda: [len(ledger.submit(signed.pop())) for _ in range(BATCHES)])
        ledger.export(folder / "export")
        of_export = timed(lambda: verify_export(folder / "export", trust=ledger.key()))
        return {
            "batches": events * workload.STATEMENTS / took,
            "export": events * workload.ENTRIES / of_export,
            "database": events * workload.ENTRIES / timed(ledger.verify),
        }


async def client(url, statements, latencies):
    reader, writer = await asyncio.open_connection(url.hostname, url.port)
    size = 0
    for body in statements:
        start = time.perf_counter()
        writer.write(
            f"POST /v1/statements?since={size} HTTP/1.1\r\nHost: {url.netloc}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        assert head.startswith(b"http/1.1 200"), answer
        latencies.append(time.perf_counter() - start)
        size = int(json.loads(answer)["checkpoint"].split("\n")[1])
    writer.close()


async def load(url, work):
    latencies, start = [], time.perf_counter()
    await asyncio.gather(*(client(urlsplit(url), each, latencies) for each in work))
    return len(latencies) / (time.perf_counter() - start), quantiles(latencies, n=100)


def requests(ledger, events):
    signed = (workload.signed(ledger, events) for _ in range(CLIENTS))
    return [[json.dumps({"statements": [one]}).encode() for one in each] for each in signed]


def http(folder, database):
    """One statement a request, signed beforehand and sent over plain sockets from this process."""
    with (
        workload.new_ledger(database, keys := folder / "keys") as ledger,
        ServerProcess(database, keys, "--rate", 0) as server,
    ):
        asyncio.run(load(server.url, requests(ledger, 4)))
        rate, centiles = asyncio.run(load(server.url, requests(ledger, EVENTS_EACH)))
        ledger.verify()
    return {"http": rate, "p50": centiles[49], "p99": centiles[98]}


if __name__ == "__main__":
    work, folder, *rest = sys.argv[1:]
    print(
        json.dumps({"single": single, "batches": batches, "http": http}[work](Path(folder), *rest))
    )
