"""`cowitness witness NAME --try`: what one of a file's witnesses would say. Nothing is signed."""

import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from typer import Exit

from cowitness.common.text import clipped, fold, listing, quoted
from cowitness.consensus import ConsensusPolicy
from cowitness.gateway.sources import Lookup
from cowitness.interfaces.cli.call import Call
from cowitness.interfaces.cli.commands.deployment import DEFAULT_FILE
from cowitness.interfaces.cli.output import shown
from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.deployment.mistakes import mistake_at
from cowitness.ledger import InvalidInput
from cowitness.ledger.judging import Answer, NoAnswer, Question, rehearse
from cowitness.signing.canonical import parse_json

_JSON_SCALAR = re.compile(r'true|false|".*"|-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?')


def try_source(call: Call, file: Path | None, words: list[str]) -> None:
    """Asks it once for each policy that lists it. `words` are its name, and NAME=VALUE pairs."""
    name, question = _read(words)
    deployment = Deployment.read(file or DEFAULT_FILE)
    sources = {**deployment.witnesses, **deployment.oracles}
    name = next((each for each in sources if fold(each) == fold(name)), name)
    if name not in sources or not (source := sources[name]).kind:
        runnable = listing(each for each in sources if sources[each].kind) or "none"
        message = f"The file has no witness or oracle {quoted(name)} with a source."
        raise InvalidInput("bad-usage", message, f"It has: {runnable}.")
    witness = name if name in deployment.witnesses else None
    with mistake_at(f"{'witnesses' if witness else 'oracles'}.{name}"):
        role = "witness" if witness else "oracle"
        asked: Any = source.answerer(role, deployment.surroundings, deployment.upstreams)
    failed = False
    said: Answer | NoAnswer
    try:
        for policy in _policies_listing(name, deployment) or [None]:
            try:
                said = rehearse(asked, question, policy, witness, source.budget)
            except NoAnswer as error:
                said, failed = error, failed or not error.is_deliberate
            _report(call, name, policy, said)
    finally:
        if isinstance(asked, Lookup):
            asked.close()
    call.remark("Nothing was signed.")
    if failed:
        raise Exit(2)


def _read(words: list[str]) -> tuple[str, Question]:
    if len(names := [word for word in words if "=" not in word]) != 1:
        hint = "Write it like: cowitness witness orders --try order=17"
        raise InvalidInput("bad-usage", "Name one witness, and each value as NAME=VALUE.", hint)
    given = dict(word.split("=", 1) for word in words if "=" in word)
    arguments = {name: _value(text) for name, text in given.items()}
    event, question = given.get("event", "try"), given.get("question")
    return names[0], Question(event, [], question, arguments=arguments)


def _value(text: str) -> object:
    """A number, a boolean or a quoted string as JSON has it. `007` and `1.10` stay text."""
    with suppress(InvalidInput):
        if _JSON_SCALAR.fullmatch(text):
            return parse_json(text)
    return text


def _policies_listing(name: str, deployment: Deployment) -> list[ConsensusPolicy | None]:
    return [
        policy
        for policy in deployment.policies.values()
        if fold(name)
        in map(fold, chain(policy.panel or (), policy.witnesses or (), policy.oracles or ()))
    ]


def _report(call: Call, name: str, policy: ConsensusPolicy | None, said: Answer | NoAnswer) -> None:
    about = {"name": name, "policy": policy and policy.name}
    who = f"Under {policy.name}, {name}" if policy else f"{name}, which no policy lists,"
    if isinstance(said, NoAnswer):
        result, verb = ("abstained", "abstain") if said.is_deliberate else ("failed", "fail")
        call.report(
            about | {"result": result, "reason": str(said)}, f"{who} would {verb}.", f"  {said}"
        )
        return
    evidence = [item.to_json() for item in said.evidence]
    call.report(
        about | {"result": "claimed", "claim": said.claim, "evidence": evidence},
        f"{who} would claim {shown(said.claim, 2000)}",
        *(
            f"  {part}: {clipped(' '.join(text.split()), 2000)}"
            for item in evidence
            for part, text in reversed(item.items())
        ),
    )
