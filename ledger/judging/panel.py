"""Asks an event's witnesses at once, or only as many at a time as could settle the vote."""

import contextvars
import logging
import math
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from cowitness.common.errors import Refused
from cowitness.common.text import printable, quoted
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.verdict.vote import needed
from cowitness.ledger.judging.answering import Answered
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Count, Status

_log = logging.getLogger("cowitness")


def ask_panel(
    loaded: LoadedEvent,
    names: Iterable[str],
    reader: str,
    witness: Callable[[str], Answered],
    status: Callable[[], Status],
    stop_early: bool,
) -> None:
    """Calls `witness` for each name that should speak. `status` reads the event as `reader`."""
    rules = loaded.state.policy
    seated = [name for name in names if name in loaded.state.manifest.record.witnesses]
    silent = [name for name in seated if name not in loaded.state.words]
    if again := _to_ask_again(loaded, seated):
        silent, stop_early = silent + again, False
    stop_early = stop_early and not loaded.state.failed()  # a failed seat is not waited for
    # A reader who is a blind witness learns nothing until it has spoken.
    unasked = deque(sorted(silent, key=lambda name: (name != reader, -_weight(rules, name))))

    def answer(name: str) -> None:
        try:
            cause = witness(name).reason
        except Refused as refusal:
            if refusal.code not in ("changed-claim", "no-answer", "reopened"):
                raise
            cause = refusal.message if refusal.code == "no-answer" else None
        if cause:
            _log.warning("%s gave no claim: %s", quoted(name), printable(cause))

    with ThreadPoolExecutor(len(silent) or 1, "cowitness") as threads:
        running: dict[Future[None], str] = {}
        while unasked or running:
            lacking = _lacking(status, rules) if stop_early and unasked else math.inf
            while unasked and sum(_weight(rules, each) for each in running.values()) < lacking:
                name = unasked.popleft()
                running[threads.submit(contextvars.copy_context().run, answer, name)] = name
            if not running:
                break
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                del running[done]
                done.result()


def _lacking(read: Callable[[], Status], policy: ConsensusPolicy) -> int:
    """How much more weight is worth asking for now. It is 0 only once there is a verdict."""
    try:
        status = read()
    except Refused as refusal:
        if refusal.code != "blind":
            raise
        return 1
    if status.verdict is not ConsensusVerdict.PENDING:
        return 0
    gaps = [_gaps(policy, each) for each in status.tally if each.required and not each.decided]
    to_win = max((won for won, _ in gaps), default=1)  # every field must be won
    to_lose = min((lost for _, lost in gaps), default=1)
    return max(min(to_win, to_lose) if policy.on_dispute == "human" else to_win, 1)


def _to_ask_again(loaded: LoadedEvent, names: Iterable[str]) -> list[str]:
    """The abstainers of a halted event, unless a person has ruled or the policy is blind."""
    state = loaded.state
    if not loaded.verdict().halts or state.rulings or state.policy.blind:
        return []
    words = {name: state.words.get(name) for name in names}
    return [name for name, said in words.items() if said and not any(each.claim for each in said)]


def _gaps(policy: ConsensusPolicy, count: Count) -> tuple[int, int]:
    """The least weight of further answers with which the question could be won, and lost."""
    top, second, *_ = [*count.votes, 0, 0]
    if policy.margin is not None:  # a vote for one side is also one less for the other
        lead = top - second - count.spoiled - policy.margin
        return math.ceil((count.silent - lead) / 2), (count.silent + lead) // 2 + 1
    top = len(count.camps[0]) if count.within and count.camps else top
    short = needed(policy, sum(count.votes) + count.silent + count.spoiled) - top
    return short, count.silent - short + (1 if top else 2)  # the first answer always leads


def _weight(policy: ConsensusPolicy, name: str) -> int:
    return 1 if policy.margin is None else policy.weight(name)
