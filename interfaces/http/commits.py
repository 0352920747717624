"""Groups writes: the requests that arrive during one commit share the next."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import orjson

from cowitness.interfaces.http.head import HeadWatch
from cowitness.interfaces.http.metrics import Metrics
from cowitness.interfaces.http.proofs import Proofs, Prover
from cowitness.ledger.backend import Ack, Submission
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.remote.messages import STATEMENTS
from cowitness.signing.syntax import to_base64


@dataclass(slots=True)
class _Request:
    submissions: Sequence[Submission]
    since: int
    answer: asyncio.Future[bytes]


class Commits:
    def __init__(self, backend: LocalBackend, head: HeadWatch, metrics: Metrics) -> None:
        self._backend, self._head, self._metrics = backend, head, metrics
        self._prover = Prover(backend.store)
        self._queue: asyncio.Queue[_Request] = asyncio.Queue()

    async def submit(self, submissions: Sequence[Submission], since: int) -> bytes:
        request = _Request(submissions, since, asyncio.get_running_loop().create_future())
        self._queue.put_nowait(request)
        return await request.answer

    async def run(self) -> None:
        """On a thread of its own, so that no crowd of readers can keep a commit waiting."""
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(1, "commit") as thread:
            while True:
                group = await self._next_group()
                outcomes: Sequence[bytes | Exception]
                try:
                    size, outcomes = await loop.run_in_executor(thread, self._commit, group)
                    self._head.reached(size)
                except Exception as error:  # noqa: BLE001 (each request raises it)
                    outcomes = [error] * len(group)
                for request, outcome in zip(group, outcomes, strict=True):
                    if request.answer.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        request.answer.set_exception(outcome)
                    else:
                        request.answer.set_result(outcome)

    async def _next_group(self) -> list[_Request]:
        group = [await self._queue.get()]
        statements = len(group[0].submissions)
        while statements < STATEMENTS and not self._queue.empty():
            group.append(self._queue.get_nowait())
            statements += len(group[-1].submissions)
        return group

    def _commit(self, group: list[_Request]) -> tuple[int, list[bytes | Exception]]:
        with self._metrics.commit_seconds.time():
            outcomes = self._backend.submit_each([each.submissions for each in group])
        acks = [ack for each in outcomes if not isinstance(each, Exception) for ack in each]
        self._metrics.statements.inc(sum(not ack.repeated for ack in acks))
        if not acks:
            return 0, [each for each in outcomes if isinstance(each, Exception)]
        indexes, since = (ack.entry.index for ack in acks), (each.since for each in group)
        proofs = self._prover.prove(acks[0].checkpoint, indexes, since, acks[0].leaves)
        return proofs.size, [
            outcome if isinstance(outcome, Exception) else _answer(outcome, each.since, proofs)
            for each, outcome in zip(group, outcomes, strict=True)
        ]


def _answer(acks: list[Ack], since: int, proofs: Proofs) -> bytes:
    """`Acknowledgements` as JSON. Going through the model would slow every write."""
    proven = [
        {
            "entry": to_base64(ack.entry.raw),
            "proof": to_base64(proofs.inclusion(ack.entry.index)),
            "repeated": ack.repeated,
        }
        for ack in acks
    ]
    consistency = to_base64(proofs.consistency(since))
    checkpoint = acks[0].checkpoint.decode()
    return orjson.dumps({"checkpoint": checkpoint, "consistency": consistency, "acks": proven})
