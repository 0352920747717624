"""Opening an event and asking all its witnesses, in one call."""

import contextvars
import logging
import math
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import printable, quoted
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.verdict.vote import needed
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.declarations import verb
from cowitness.ledger.judging import Command, Model, Witness
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Count, Status
from cowitness.ledger.verbs.judging import BUDGET_SECONDS, Judging, budget_of
from cowitness.ledger.verbs.opening import OpeningVerbs

Panel = Mapping[str, Witness | Command | Model | str]

_log = logging.getLogger("cowitness")


class AskingAll(Judging, OpeningVerbs):
    @verb
    def ask(
        self,
        event: str,
        question: str | None,
        witnesses: Panel,
        *,
        policy: str = "majority",
        budget: Duration = BUDGET_SECONDS,
        stop_early: bool = False,
        oracles: Iterable[str] = (),
        deadline: Duration | None = None,
        orgs: Iterable[str] | None = None,
        labels: Mapping[str, str] | None = None,
        by: str | None = None,
    ) -> Status:
        """Opens an event, asks its `witnesses` at once, signs their answers and returns the status.

        Each name has a function, a `Command`, a `Model` or a model's name, which is asked as in
        `witness` and has the `budget` to itself. Why one gives no claim is logged as a warning. The
        call can be repeated: it asks those who are silent or failed and, while the event is halted,
        those who abstained, but no one who lost their seat in a reopening. With `stop_early`, only
        as many are asked at a time as could settle the vote, the heaviest first and otherwise in
        the order given, and the rest stay silent. The other arguments and the errors are those of
        `open`, and `bad-model`.
        """
        if not isinstance(witnesses, Mapping):
            raise InvalidInput("bad-record", "Give the witnesses as {name: function or model}.")
        registry, panel = self._session.registry(by), {}
        for name, given in witnesses.items():  # nothing is opened that cannot be answered
            known = registry.principal(name)
            self._session.signers.get(known.name, known.key)
            panel[known.name] = Model(given) if isinstance(given, str) else given
            budget_of(panel[known.name], budget)
        self.open(
            event,
            list(witnesses),
            policy=policy,
            oracles=oracles,
            deadline=deadline,
            orgs=orgs,
            question=question,
            labels=labels,
            by=by,
        )
        loaded = self._session.event(event, by)
        rules, reader = loaded.state.policy, self._session.name(registry, by)
        seated = [name for name in panel if name in loaded.state.manifest.record.witnesses]
        silent = [name for name in seated if name not in loaded.state.words]
        if again := _to_ask_again(loaded, seated):
            silent, stop_early = silent + again, False
        stop_early = stop_early and not loaded.state.failed()  # a failed seat is not waited for
        # A reader who is a blind witness learns nothing until it has spoken.
        unasked = deque(sorted(silent, key=lambda name: (name != reader, -_weight(rules, name))))

        def answer(name: str) -> None:
            try:
                cause = self.witness(event, panel[name], budget=budget, by=name).reason
            except Refused as refusal:
                if refusal.code not in ("changed-claim", "no-answer", "reopened"):
                    raise
                cause = refusal.message if refusal.code == "no-answer" else None
            if cause:
                _log.warning("%s gave no claim: %s", quoted(name), printable(cause))

        with ThreadPoolExecutor(len(silent) or 1, "cowitness") as threads:
            running: dict[Future[None], str] = {}
            while unasked or running:
                lacking = self._lacking(event, rules, by) if stop_early and unasked else math.inf
                while unasked and sum(_weight(rules, each) for each in running.values()) < lacking:
                    name = unasked.popleft()
                    running[threads.submit(contextvars.copy_context().run, answer, name)] = name
                if not running:
                    break
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    del running[done]
                    done.result()
        return self.status(event, by=by)

    def _lacking(self, event: str, policy: ConsensusPolicy, by: str | None) -> int:
        """The weight worth asking for now. Only the verdict can make it nothing."""
        try:
            status = self.status(event, by=by)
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
    """Those who abstained, unless a person has ruled. A blind witness speaks only once."""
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
