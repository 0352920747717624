"""One statement a request from 32 clients, through `cowitness serve` on PostgreSQL.

Clients, server and database share the machine. The clients are one process that sends statements
signed beforehand over plain sockets, so that what is measured is the service.
"""

import asyncio
import json
import time
from statistics import median, quantiles
from urllib.parse import urlsplit

from benchmarks import references, workload
from benchmarks.rows import compared, milliseconds, row
from tests.postgres import Postgres
from tests.serving import ServerProcess

CLIENTS, EVENTS_EACH = 32, 40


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


def measure(folder, options):
    postgres = Postgres().create().start()
    rates, centiles, peer, peer_wal = [], [], [], []
    try:
        database, keys = postgres.new_database(), folder / "keys"
        with (
            workload.new_ledger(database, keys) as ledger,
            ServerProcess(database, keys, "--rate", 0) as server,
        ):
            asyncio.run(load(server.url, requests(ledger, 1)))
            for repeat in range(options.repeats):
                (scratch := folder / str(repeat)).mkdir()
                peer.append(references.peer(scratch, 500, wal=False)[0])
                peer_wal.append(references.peer(scratch, 500, wal=True)[0])
                found = asyncio.run(load(server.url, requests(ledger, EVENTS_EACH)))
                rates.append(found[0])
                centiles.append(found[1])
            ledger.verify()
    finally:
        postgres.destroy()
    work = "Through HTTP on PostgreSQL, 32 clients"
    yield compared(work, rates, "the peer, in process", peer, least=2)
    yield compared(work, rates, "the peer with WAL", peer_wal)
    p50, p99 = (milliseconds(median(each[at] for each in centiles)) for at in (49, 98))
    yield row("A request's time", f"p50 {p50}, p99 {p99}")
