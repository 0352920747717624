"""Puts a question or a brief to a function, a `Command` or a `Model`, within a time budget."""

import asyncio
import inspect
import json
import logging
import time
from asyncio import AbstractEventLoop
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar, cast

from cowitness.common.background import shared_loop
from cowitness.common.environment import environment
from cowitness.common.errors import InvalidInput
from cowitness.common.timeouts import call_within
from cowitness.consensus.events.state import EventState
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import FindingResult
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim, Duration
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.declarations import callers_loop
from cowitness.ledger.judging.command import Command, ask_claim, ask_verifier
from cowitness.ledger.judging.interface import (
    Answer,
    DoesNotKnow,
    Finding,
    NoAnswer,
    Question,
    Verifier,
    Witness,
    WrongModel,
    as_cause,
)
from cowitness.ledger.judging.model import Model
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.results.briefs import Brief
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.views import Receipt
from cowitness.ledger.session import Session

AnsweringRole = Literal["witness", "oracle", "verifier"]
Answerer = Witness | Verifier | Command | Model

BUDGET_SECONDS = 60
_GRACE_SECONDS = 1
"""A model's run ends itself at its budget, and is given this long to say why."""

T = TypeVar("T")

_log = logging.getLogger("cowitness")


@dataclass(frozen=True, kw_only=True)
class Answered(Receipt):
    """What was signed for a witness, oracle or verifier. `claim` is the one upheld or given."""

    event: str
    result: FindingResult | Literal["claimed", "abstained", "failed"]
    claim: dict[str, Any] | None = None
    reason: str | None = None


def budget_of(asked: object, budget: Duration) -> float:
    """The budget in seconds. Raises for a caller's mistake, which is no answerer's failure."""
    if not isinstance(asked, Command | Model) and not callable(asked):
        raise InvalidInput("bad-record", "Only a function, a Command or a Model can be asked.")
    seconds = drafting.seconds(budget, "A budget")
    if not seconds:
        raise InvalidInput("bad-duration", "A budget must be longer than no time at all.")
    return seconds


def question_for(state: EventState, contents: Contents, witness: str | None) -> Question:
    """What a witness, or else an oracle, is asked. A witness is told only its own fields."""
    form = state.policy.form.for_witness(witness)
    names = set(form.specs)
    if witness is None:
        names.update(*(word.record.fields for words in state.words.values() for word in words))
    typed = form.specs and (witness or state.policy.rulebook > 1)
    question, arguments = contents.asked(state)
    return Question(
        state.event,
        sorted(names),
        question,
        form.schema() if typed else None,
        dict(state.manifest.record.labels),
        arguments,
        bool(witness and state.policy.require_evidence),
    )


def rehearse(
    asked: Witness | Command | Model,
    question: Question,
    policy: ConsensusPolicy | None,
    witness: str | None,
    seconds: float,
) -> Answer:
    """Internal. What a `witness`, or else an oracle, would sign under a policy, with no ledger.

    The policy gives the question its fields and form. Raises `NoAnswer`.
    """
    policy = policy or ConsensusPolicy()
    form = policy.form.for_witness(witness)
    question = replace(
        question,
        fields=sorted(form.specs),
        form=form.schema() if form.specs else None,
        evidence_required=bool(witness and policy.require_evidence),
    )
    check = partial(drafting.normal_claim, policy=policy, witness=witness)
    try:
        answer = claim_from(asked, question, check, seconds, None)
        return Answer(check(answer.claim)[0], answer.evidence)
    except WrongModel:
        raise
    except InvalidInput as error:
        raise NoAnswer(cause_of(error)) from None


def claim_from(
    asked: Witness | Command | Model,
    question: Question,
    check: Callable[[Claim], object],
    seconds: float,
    session: Session | None,
) -> Answer:
    """Raises `NoAnswer`. A model is told of an `InvalidInput` from `check`, and tries again."""
    if isinstance(asked, Command):
        said: object = ask_claim(asked, question, seconds, _environment(asked, session))
    elif isinstance(asked, Model):
        from cowitness.ledger.judging.agents import testify

        said = _from_model(seconds, partial(testify, asked, check, seconds), question)
    else:
        said = within(seconds, asked, question)
    answer = said if isinstance(said, Answer) else Answer(cast(Claim, said))
    cited = answer.evidence
    if not isinstance(cited, list | tuple) or not all(isinstance(i, Evidence) for i in cited):
        raise NoAnswer.unusable("Its evidence is not a list of Evidence.")
    if isinstance(asked, Command | Model) and asked.cited_as:
        told = {name: getattr(question, name) for name in ("question", "arguments", "labels")}
        step = f"{asked.cited_as} {json.dumps({n: v for n, v in told.items() if v})}"
        cited = [*cited, Evidence(step=step, output=json.dumps(answer.claim))]
    if question.evidence_required and not cited:
        raise NoAnswer.unusable("The policy requires evidence, and it cites none.")
    return Answer(answer.claim, cited)


def finding_from(
    asked: Verifier | Command | Model, brief: Brief, seconds: float, session: Session
) -> Finding:
    """Raises `NoAnswer`."""
    said: object
    if isinstance(asked, Command):
        said = ask_verifier(asked, brief, seconds, _environment(asked, session))
    elif isinstance(asked, Model):
        from cowitness.ledger.judging.agents import verify

        said = _from_model(seconds, partial(verify, asked, seconds), brief)
    else:
        said = within(seconds, asked, brief)
    if not isinstance(said, Finding) or not isinstance(said.reason, str):
        raise NoAnswer.unusable("It is not a finding with a reason.")
    return said


def conflict_from(asked: Model, notes: tuple[str, str], seconds: float) -> dict[str, Any]:
    """Whether two notes contradict each other, as `find_conflict` gives it. Raises `NoAnswer`."""
    from cowitness.ledger.judging.agents import find_conflict

    return cast(dict[str, Any], _from_model(seconds, partial(find_conflict, asked, seconds), notes))


def cause_of(failure: NoAnswer | InvalidInput) -> str:
    """The text that is signed for a failure."""
    return str(failure if isinstance(failure, NoAnswer) else NoAnswer.unusable(failure.message))


def _environment(command: Command, session: Session | None) -> Mapping[str, str]:
    if command.environment is not None:
        return command.environment
    backend = session and session.backend
    on_postgres = isinstance(backend, LocalBackend) and not backend.store.path
    return environment(command.pass_env, ledger_on_postgres=on_postgres)


def within(
    seconds: float,
    function: Callable[[T], object],
    argument: T,
    loop: AbstractEventLoop | None = None,
) -> object:
    """Calls a plain or async function. A coroutine is cancelled when the time is up.

    It runs on `loop`, or else on an awaiting caller's, where its clients and locks belong.
    Raises `DoesNotKnow` if it answers a `Question` with None, and `NoAnswer` if it fails.
    """
    end, loop = time.monotonic() + seconds, loop or callers_loop.get(None)

    def call() -> object:
        try:
            answer = function(argument)
            if not inspect.isawaitable(answer):
                return answer
            return asyncio.run(asyncio.wait_for(_on(loop, answer) if loop else answer, seconds))
        except (NoAnswer, WrongModel):
            _log.info("A witness, oracle or verifier gave no answer.", exc_info=True)
            raise
        except BaseException as error:  # noqa: BLE001 (it becomes the signed cause)
            if time.monotonic() >= end:  # it was cancelled, which is no crash
                raise TimeoutError from None
            _log.info("A witness, oracle or verifier crashed.", exc_info=True)
            cause = as_cause(f"{type(error).__name__}: {error}")
            raise NoAnswer(f"It crashed: {cause}") from None

    try:
        answer = call_within(seconds, call)
    except TimeoutError:
        raise NoAnswer.in_time(seconds) from None
    if answer is None and isinstance(argument, Question):
        raise DoesNotKnow
    return answer


def _from_model(seconds: float, ask: Callable[[T], object], argument: T) -> object:
    """Asks on one lasting loop, since a model's connections belong to the loop that made them."""
    return within(seconds + _GRACE_SECONDS, ask, argument, shared_loop())


async def _on(loop: AbstractEventLoop, answer: Awaitable[T]) -> T:
    """Awaits on another thread's loop. Cancelling this cancels the answer too."""
    coroutine = asyncio.wait_for(answer, timeout=None)  # the answer may be any awaitable
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))
