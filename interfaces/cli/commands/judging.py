"""Commands that run a user's program, or a model, as a witness, an oracle or a verifier."""

import os
import sys
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from typer import Argument, Exit

from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import Call, SignerAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import say, shown
from cowitness.ledger import Answered, CowitnessError, InvalidInput, Unavailable
from cowitness.ledger.judging import AnsweringRole, Command, Model, Output

commands = Commands("Witness")

_Words = Annotated[list[str] | None, Argument(metavar="EVENT -- COMMAND…")]
_MODEL_FLAGS = ("model", "instructions", "model_output")


def _answer(
    call: Call,
    role: AnsweringRole,
    verb: Callable[..., Answered],
    words: list[str],
    *,
    every: bool = False,
    follow: bool = False,
    budget: float | timedelta = 60,
    model: str | None = None,
    instructions: str | None = None,
    model_output: Output = "tool",
    pass_env: Iterable[str] = (),
    amend: bool = False,
) -> None:
    """What the three commands do, and the flags that they share.

    Args:
        every: In place of EVENT: each that waits for you.
        follow: As `every`, and then each new one, until you stop it.
        budget: The time that each answer may take.
        model: PROVIDER:MODEL, in place of a command. It needs the llm extra.
        instructions: More to tell the model.
        model_output: How the model is made to answer in the form.
        pass_env: The name of a variable to pass on, which is otherwise kept back.
        amend: Replace your earlier claim, on the record.
    """
    named = 0 if every or follow else 1
    answerer = _model(model, instructions, model_output)
    if answerer and len(words) != named:
        message = "With --model, name an event, --all or --follow, and no command."
        raise InvalidInput("bad-usage", message)
    if not answerer and len(words) <= named:
        message = "Name an event, --all or --follow, then -- and a command."
        raise InvalidInput("no-such-command", message)
    asked = answerer or Command(*words[named:], pass_env=pass_env)
    verb = partial(verb, amend=True) if amend else verb
    with signals.handled(signals.interrupt):
        if follow:
            call.remark(f"Answering as the {role} {call.by}. Ctrl-C stops it.")
            for answered in call.ledger.follow(role, asked, budget=budget):
                _report(answered, call)
        elif every:
            _answer_all(call, role, lambda event: verb(event, asked, budget=budget))
        else:
            _report(answered := verb(words[0], asked, budget=budget), call)
            if answered.result == "failed":
                raise Exit(2)


def _command(name: str, *without: str) -> Callable[[Callable[..., None]], object]:
    return commands.add(name, _answer, without=("role", "verb", *without), flags={"every": "--all"})


@_command("witness")
def witness(call: SignerAndJson, words: _Words = None, **given: Any) -> None:
    """As a witness, have a command or a model answer an event's question, and sign its claim.

    It reads the event's id, question and form as JSON, and never another's claim. It prints
    {"claim": {…}}, or {"claim": null} to abstain. Anything else, or no answer in time, is signed
    as a failure: the witness keeps its seat, and may be asked again. With one EVENT, a failure
    exits with 2.

    For a model on your own server, set OPENAI_BASE_URL and give
    --model openai-chat:NAME --model-output native.
    """
    _answer(call, "witness", call.ledger.witness, words or [], **given)


@_command("consult", *_MODEL_FLAGS)
def consult(call: SignerAndJson, words: _Words = None, **given: Any) -> None:
    """As an oracle, have a command ask the system of record, and sign its claim.

    It reads the event's id and fields as JSON, and prints {"claim": {…}}, or {"claim": null} to
    abstain. Anything else, or no answer in time, is signed as a failure, and holds up the event's
    actions. With one EVENT, a failure exits with 2.
    """
    _answer(call, "oracle", call.ledger.consult, words or [], **given)


@_command("judge", "amend")
def judge(call: SignerAndJson, words: _Words = None, **given: Any) -> None:
    """As a verifier, have a command or a model judge an event's brief, and sign its finding.

    It reads the brief as JSON, and prints {"result": "upheld", "claim": "A", "reason": "…"}, or
    the result "equal" or "neither". If it fails or is late, the event goes to a person.
    """
    _answer(call, "verifier", call.ledger.judge, words or [], **given)


def _model(name: str | None, instructions: str | None, output: Output) -> Model | None:
    if name is not None:
        os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
        return Model(name, instructions=instructions, output=output)
    if instructions is not None or output != "tool":
        raise InvalidInput("bad-usage", "--instructions and --model-output go with --model.")
    return None


def _answer_all(call: Call, role: AnsweringRole, answer: Callable[[str], Answered]) -> None:
    waiting, refused = call.ledger.waiting_for(role), False
    for event in waiting:
        try:
            _report(answer(event), call)
        except CowitnessError as error:
            if (
                isinstance(error, Unavailable) or error.code == "bad-model"
            ):  # the rest would fail too
                raise
            refused = True
            say(f"error ({error.code}): {event}: {error}", err=True)
    if refused:
        raise Exit(2)
    if not waiting:
        call.remark(f"No {'brief' if role == 'verifier' else 'event'} waits for you.")


def _report(answered: Answered, call: Call) -> None:
    claim = f" {shown(answered.claim, 200)}" if answered.claim else ""
    lines = [f"{answered.event}: {answered.result}{claim}, recorded as entry {answered.index}."]
    if answered.reason:
        lines.append(f"  {answered.reason}")
    if answered.result == "failed":
        lines.append(f"  No claim was signed. {call.by} keeps its seat, and may be asked again.")
    call.report(answered, *lines)
    sys.stdout.flush()
