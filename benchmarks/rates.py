"""One repeat of one kind of work, on whichever checkout is first on the path. It prints JSON.

python benchmarks/rates.py single|batches|http FOLDER [POSTGRESQL_URL]
"""

import asyncio
import json
import sys
import time
from functools import partial
from pathlib import Path
from statistics import quantiles
from urllib.parse import urlsplit

from benchmarks import workload
from benchmarks.references import Peer, Rates, floor
from cowitness.ledger import verify_export
from tests.serving import ServerProcess

WARM_EVENTS = 100  # until the write-ahead log has its size
SINGLE_TURNS, SINGLE_EVENTS = 20, 25
BATCHES, BATCH_EVENTS = 24, 250
CLIENTS, HTTP_TURNS, EVENTS_EACH = 32, 5, 8


def single(folder):
    rates, statements = Rates(), SINGLE_EVENTS * workload.STATEMENTS
    with_wal, shipped = Peer(folder, wal=True), Peer(folder, wal=False)
    with workload.new_ledger(folder / "ledger") as ledger:
        workload.play(ledger, WARM_EVENTS)
        for _ in range(SINGLE_TURNS):
            rates.time("ours", statements, workload.play, ledger, SINGLE_EVENTS)
            rates.time("the peer with WAL", 100, with_wal.append, 100)
            rates.time("the peer as shipped", 25, shipped.append, 25)
    return {"single": rates.per_second()}


def batches(folder):
    """And the audits of the log that they make."""
    rates = Rates()
    with workload.new_ledger(folder / "ledger") as ledger:
        signed = [workload.signed(ledger, BATCH_EVENTS) for _ in range(BATCHES)]
        while signed:
            rates.time("ours", BATCH_EVENTS * workload.STATEMENTS, ledger.submit, signed.pop())
            rates.time("the floor", 1000, floor, 1000)
        ledger.export(folder / "export")
        peer = Peer(folder, wal=True)
        return {
            "batches": rates.per_second(),
            "export": audit(partial(verify_export, folder / "export", trust=ledger.key()), peer),
            "database": audit(ledger.verify, peer),
        }


def audit(verify, peer):
    """It cannot take turns, so the references come before it and after it."""
    rates = Rates()

    def references():
        rates.time("the floor", 8000, floor, 8000)
        rates.time("the peer's audit", peer.size, peer.verify)

    references()
    rates.time("ours", BATCHES * BATCH_EVENTS * workload.ENTRIES, verify)
    references()
    return rates.per_second()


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


async def load(url, work, latencies):
    await asyncio.gather(*(client(urlsplit(url), each, latencies) for each in work))


def requests(ledger, events):
    signed = (workload.signed(ledger, events) for _ in range(CLIENTS))
    return [[json.dumps({"statements": [one]}).encode() for one in each] for each in signed]


def http(folder, database):
    """One statement a request, signed beforehand and sent over plain sockets from this process."""
    rates, peer, latencies = Rates(), Peer(folder, wal=True), []
    with (
        workload.new_ledger(database, keys := folder / "keys") as ledger,
        ServerProcess(database, keys, "--rate", 0) as server,
    ):
        asyncio.run(load(server.url, requests(ledger, 4), []))
        for work in [requests(ledger, EVENTS_EACH) for _ in range(HTTP_TURNS)]:
            rates.time("ours", sum(map(len, work)), asyncio.run, load(server.url, work, latencies))
            rates.time("the peer with WAL", 700, peer.append, 700)
        ledger.verify()
    centiles = quantiles(latencies, n=100)
    return {"http": rates.per_second() | {"p50": centiles[49], "p99": centiles[98]}}


if __name__ == "__main__":
    work, folder, *rest = sys.argv[1:]
    print(
        json.dumps({"single": single, "batches": batches, "http": http}[work](Path(folder), *rest))
    )
