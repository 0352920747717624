"""Commands that run a user's program, or a model, as a witness, an oracle or a verifier."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import Call, SignerAndJson
from cowitness.interfaces.cli.environment import PassEnvOption
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import duration
from cowitness.interfaces.cli.output import say, shown
from cowitness.ledger import CowitnessError, InvalidInput, Unavailable
from cowitness.ledger.judging import Command, Model
from cowitness.ledger.judging.interface import WrongModel
from cowitness.ledger.judging.model import Output
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.following import AnsweringRole, waiting_for
from cowitness.ledger.verbs.judging import Answered

commands = Commands("Witness")

WordsArgument = Annotated[list[str] | None, Argument(metavar="EVENT -- COMMAND…")]
AllOption = Annotated[bool, Option("--all", help="In place of EVENT: each that waits for you.")]
FollowOption = Annotated[
    bool, Option("--follow", help="As --all, and then each new one, until you stop it.")
]
BudgetOption = Annotated[str, Option(metavar="60s", help="The time that each answer may take.")]
ModelOption = Annotated[
    str | None, Option(metavar="PROVIDER:MODEL", help="In place of a command; needs the llm extra.")
]
InstructionsOption = Annotated[str | None, Option(metavar="TEXT", help="More to tell the model.")]
OutputOption = Annotated[
    Output, Option("--model-output", help="How the model is made to answer in the form.")
]


@commands.add("witness")
def witness(
    call: SignerAndJson,
    words: WordsArgument = None,
    every: AllOption = False,
    follow: FollowOption = False,
    budget: BudgetOption = "60s",
    amend: Annotated[
        bool, Option("--amend", help="Replace your earlier claim, on the record.")
    ] = False,
    model: ModelOption = None,
    instructions: InstructionsOption = None,
    output: OutputOption = "tool",
    pass_env: PassEnvOption = None,
) -> None:
    """As a witness, have a command or a model answer an event's question, and sign its claim.

    It reads the event's id, question and form as JSON, and never another's claim. It prints
    {"claim": {…}}, or {"claim": null} to abstain. Anything else, or no answer in time, is signed
    as a failure: the witness keeps its seat, and may be asked again. With one EVENT, a failure
    exits with 2.

    For a model on your own server, set OPENAI_BASE_URL and give
    --model openai-chat:NAME --model-output native.
    """
    verb = partial(call.ledger.witness, amend=amend)
    chosen = _model(model, instructions, output)
    _answer(call, "witness", verb, words or [], every, follow, budget, pass_env, chosen)


@commands.add("consult")
def consult(
    event: Annotated[str, Argument(metavar="EVENT", help="Left out with --all or --follow.")],
    call: SignerAndJson,
    command: Annotated[list[str] | None, Argument(metavar="-- COMMAND…")] = None,
    every: AllOption = False,
    follow: FollowOption = False,
    budget: BudgetOption = "60s",
    amend: Annotated[
        bool, Option("--amend", help="Replace your earlier claim, on the record.")
    ] = False,
    pass_env: PassEnvOption = None,
) -> None:
    """As an oracle, have a command ask the system of record, and sign its claim.

    It reads the event's id and fields as JSON, and prints {"claim": {…}}, or {"claim": null} to
    abstain. Anything else, or no answer in time, is signed as a failure, and holds up the event's
    actions. With one EVENT, a failure exits with 2.
    """
    verb = partial(call.ledger.consult, amend=amend)
    _answer(call, "oracle", verb, [event, *(command or ())], every, follow, budget, pass_env)


@commands.add("judge")
def judge(
    call: SignerAndJson,
    words: WordsArgument = None,
    every: AllOption = False,
    follow: FollowOption = False,
    budget: BudgetOption = "60s",
    model: ModelOption = None,
    instructions: InstructionsOption = None,
    output: OutputOption = "tool",
    pass_env: PassEnvOption = None,
) -> None:
    """As a verifier, have a command or a model judge an event's brief, and sign its finding.

    It reads the brief as JSON, and prints {"result": "upheld", "claim": "A", "reason": "…"}, or
    the result "equal" or "neither". If it fails or is late, the event goes to a person.
    """
    chosen = _model(model, instructions, output)
    _answer(
        call, "verifier", call.ledger.judge, words or [], every, follow, budget, pass_env, chosen
    )


def _model(name: str | None, instructions: str | None, output: Output) -> Model | None:
    if name is not None:
        os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
        return Model(name, instructions=instructions, output=output)
    if instructions is not None or output != "tool":
        raise InvalidInput("bad-usage", "--instructions and --model-output go with --model.")
    return None


def _answer(
    call: Call,
    role: AnsweringRole,
    verb: Callable[..., Answered],
    words: list[str],
    every: bool,
    follow: bool,
    budget: str,
    pass_env: list[str] | None,
    model: Model | None = None,
) -> None:
    named = 0 if every or follow else 1
    if model and len(words) != named:
        message = "With --model, name an event, --all or --follow, and no command."
        raise InvalidInput("bad-usage", message)
    if not model and len(words) <= named:
        message = "Name an event, --all or --follow, then -- and a command."
        raise InvalidInput("no-such-command", message)
    answerer, seconds = model or Command(*words[named:], pass_env=pass_env or ()), duration(budget)
    with signals.handled(signals.interrupt):
        if follow:
            call.remark(f"Answering as the {role} {call.by}. Ctrl-C stops it.")
            for answered in call.ledger.follow(role, answerer, budget=seconds):
                _report(answered, call)
        elif every:
            _answer_all(call, role, lambda event: verb(event, answerer, budget=seconds))
        else:
            _report(answered := verb(words[0], answerer, budget=seconds), call)
            if answered.result == "failed":
                raise Exit(2)


def _answer_all(call: Call, role: AnsweringRole, answer: Callable[[str], Answered]) -> None:
    session, refused = session_of(call.ledger), False
    registry = session.registry()
    waiting = waiting_for(
        call.ledger, role, registry.require(session.name(registry, None), role).name
    )
    for event in waiting:
        try:
            _report(answer(event), call)
        except (Unavailable, WrongModel):
            raise
        except CowitnessError as error:  # the others still wait
            refused = True
            say(f"error ({error.code}): {event}: {error}", err=True)
    if refused:
        raise Exit(2)
    if not waiting:
        call.remark(f"No {'brief' if role == 'verifier' else 'event'} waits for you.")


def _report(answered: Answered, call: Call) -> None:
    claim = f" {shown(answered.claim, 200)}" if answered.claim else ""
    lines = [f"{answered.event}: {answered.result}{claim}, recorded as entry {answered.index}."]
    lines += [f"  {answered.reason}"] * bool(answered.reason)
    if answered.result == "failed":
        lines.append(f"  No claim was signed. {call.by} keeps its seat, and may be asked again.")
    call.report(answered, *lines)
    sys.stdout.flush()
