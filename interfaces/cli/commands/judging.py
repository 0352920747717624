"""Commands that run a user's program, or a model, as a witness, an oracle or a verifier."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import Call, MaybeSignerAndJson, SignerAndJson
from cowitness.interfaces.cli.environment import PassEnvOption
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import say, shown
from cowitness.ledger import Answered, CowitnessError, InvalidInput, Ledger, Unavailable
from cowitness.ledger.judging import Command, Model

commands = Commands("Witness")

_Words = Annotated[
    list[str] | None,
    Argument(metavar="EVENT -- COMMAND…", help="Leave EVENT out with --all or --follow."),
]
_All = Annotated[bool, Option("--all", help="In place of EVENT: each that waits for you.")]
_Follow = Annotated[
    bool, Option("--follow", help="As --all, and then each new one, until you stop it.")
]
_ModelName = Annotated[
    str | None, Option(metavar="PROVIDER:MODEL", help="In place of a command; needs the llm extra.")
]
_Instructions = Annotated[str | None, Option(metavar="TEXT", help="More to tell the model.")]
_Output = Annotated[
    Literal["tool", "native", "prompted"],
    Option(help="How the model is made to answer in the form."),
]
_Try = Annotated[
    bool, Option("--try", help="Sign nothing: ask the file's witness NAME, with each NAME=VALUE.")
]
_File = Annotated[
    Path | None, Option("--file", metavar="FILE", help="For --try. Default: cowitness.toml")
]


@commands.add("witness", Ledger.witness, only=["budget", "amend"])
def witness(
    call: MaybeSignerAndJson,
    words: _Words = None,
    every: _All = False,
    follow: _Follow = False,
    model: _ModelName = None,
    instructions: _Instructions = None,
    model_output: _Output = "tool",
    pass_env: PassEnvOption = None,
    trying: _Try = False,
    file: _File = None,
    **given: Any,
) -> None:
    """As a witness, have a command or a model answer an event's question, and sign its claim.

    It reads the event's id, question and form as JSON, and never another's claim. It prints
    {"claim": {…}}, or {"claim": null} to abstain. Anything else, or no answer in time, is signed
    as a failure: the witness keeps its seat, and may be asked again. With one EVENT, a failure
    exits with 2.

    For a model on your own server, set OPENAI_BASE_URL and give
    --model openai-chat:NAME --model-output native.

    To see what a witness or an oracle of cowitness.toml would say, with no ledger, key or --as:
    cowitness witness NAME --try order=17
    """
    if trying:
        from cowitness.interfaces.cli.trying import try_source

        if every or follow or model or given["amend"]:
            raise InvalidInput("bad-usage", "--try takes a name, NAME=VALUE, --file and --json.")
        with signals.handled(signals.interrupt):
            return try_source(call, file, words or [])
    if call.by is None or file:
        raise InvalidInput(
            "bad-usage", "--file goes with --try." if file else "Missing option '--as'."
        )
    asked = _model(model, instructions, model_output)
    _answer(call, "witness", words or [], every, follow, asked, pass_env, given)


@commands.add("consult", Ledger.consult, only=["budget", "amend"])
def consult(
    call: SignerAndJson,
    words: _Words = None,
    every: _All = False,
    follow: _Follow = False,
    pass_env: PassEnvOption = None,
    **given: Any,
) -> None:
    """As an oracle, have a command ask the system of record, and sign its claim.

    It reads the event's id and fields as JSON, and prints {"claim": {…}}, or {"claim": null} to
    abstain. Anything else, or no answer in time, is signed as a failure, and holds up the event's
    actions. With one EVENT, a failure exits with 2.
    """
    _answer(call, "oracle", words or [], every, follow, None, pass_env, given)


@commands.add("judge", Ledger.judge, only=["budget"])
def judge(
    call: SignerAndJson,
    words: _Words = None,
    every: _All = False,
    follow: _Follow = False,
    model: _ModelName = None,
    instructions: _Instructions = None,
    model_output: _Output = "tool",
    pass_env: PassEnvOption = None,
    **given: Any,
) -> None:
    """As a verifier, have a command or a model judge an event's brief, and sign its finding.

    It reads the brief as JSON, and prints {"result": "upheld", "claim": "A", "reason": "…"}, or
    the result "equal" or "neither". If it fails or is late, the event goes to a person.
    """
    asked = _model(model, instructions, model_output)
    _answer(call, "verifier", words or [], every, follow, asked, pass_env, given)


def _model(name: str | None, instructions: str | None, output: _Output) -> Model | None:
    if name is not None:
        os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
        return Model(name, instructions=instructions, output=output)
    if instructions is not None or output != "tool":
        raise InvalidInput("bad-usage", "--instructions and --model-output go with --model.")
    return None


def _answer(
    call: Call,
    role: Literal["witness", "oracle", "verifier"],
    words: list[str],
    every: bool,
    follow: bool,
    model: Model | None,
    pass_env: list[str] | None,
    given: dict[str, Any],
) -> None:
    """What the three commands do. `given` holds the verb's own arguments."""
    named = 0 if every or follow else 1
    if model and len(words) != named:
        message = "With --model, name an event, --all or --follow, and no command."
        raise InvalidInput("bad-usage", message)
    if not model and len(words) <= named:
        message = "Name an event, --all or --follow, then -- and a command."
        raise InvalidInput("no-such-command", message)
    asked, ledger = model or Command(*words[named:], pass_env=pass_env or ()), call.ledger
    verb: Any = {"witness": ledger.witness, "oracle": ledger.consult, "verifier": ledger.judge}[
        role
    ]
    with signals.handled(signals.interrupt):
        if follow:
            call.remark(f"Answering as the {role} {call.by}. Ctrl-C stops it.")
            for answered in ledger.follow(role, asked, budget=given["budget"]):
                _report(answered, call)
        elif not every:
            _report(answered := verb(words[0], asked, **given), call)
            if answered.result == "failed":
                raise Exit(2)
        elif waiting := ledger.waiting_for(role):
            _answer_each(call, waiting, lambda event: verb(event, asked, **given))
        else:
            call.remark(f"No {'brief' if role == 'verifier' else 'event'} waits for you.")


def _answer_each(call: Call, events: Iterable[str], answer: Callable[[str], Answered]) -> None:
    """Goes on after a refusal, unless the rest would meet it too."""
    refused = False
    for event in events:
        try:
            _report(answer(event), call)
        except CowitnessError as error:
            if isinstance(error, Unavailable) or error.code == "bad-model":
                raise
            refused = True
            say(f"error ({error.code}): {event}: {error}", err=True)
    if refused:
        raise Exit(2)


def _report(answered: Answered, call: Call) -> None:
    claim = f" {shown(answered.claim, 200)}" if answered.claim else ""
    lines = [f"{answered.event}: {answered.result}{claim}, recorded as entry {answered.index}."]
    if answered.reason:
        lines.append(f"  {answered.reason}")
    if answered.result == "failed":
        lines.append(f"  No claim was signed. {call.by} keeps its seat, and may be asked again.")
    call.report(answered, *lines)
    sys.stdout.flush()
