"""The command line: what it takes, and its exit codes and JSON on a tour of a new ledger."""

import enum
import io
import json
import shlex
import tempfile
import typing
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from cowitness.interfaces.cli import app, main
from tests.promises.lines import fields, needs

FILES = {
    "note.txt": "480 at the dock",
    "strict.toml": 'name = "strict"\nmin_witnesses = 2\n',
    "claims.csv": "event,agent,status\nimported,a,up\nimported,b,up\n",
}
# A comment names the situation, where a command has several that end differently.
TOUR = """
init
enroll a b
enroll person --role resolver --human
enroll checker --role verifier
principals
policy add strict.toml
policy list
policy show strict
open e --witness a --witness b --policy evidence
awaiting --as a
status e  # while pending
attest e --as a --claim '{"received": 500}' --evidence note.txt
attest e --as b --claim '{"received": 480}' --evidence note.txt
brief --as checker  # without an event
brief e --as checker
finding e --as checker --equal --reason unsigned
status e  # on a halt
run e --as a --policy evidence --action pay --any-claim -- true  # on a halt
disputes --as person
resolve e --as person --accept b --reason counted
status e
status absent  # on an error
status --no-such-flag  # on bad usage
run e --as b --policy evidence --action pay --any-claim -- SEVEN  # whose command exits with 7
actions
release e --as person --action pay --reason unpaid
explain e
import claims.csv
events
log
checkpoint
token --as a
key show
key new c
key rotate a
export exported
prove e -o e.proof
verify
verify exported --trust KEY
verify exported --trust OTHER_KEY  # that fails
compare-checkpoint exported/checkpoint
rebuild
memory room r --as a --member a --member b
memory rooms --as a
memory add 'It is 12.' --key day --room r --as a
memory add 'It is 19.' --key day --room r --as b
memory recall --as a
memory conflicts --as a
memory check
memory reindex
erase e --reason asked
key revoke b --reason leaked
backup saved
restore saved --ledger restored --keys .cowitness-keys
"""


def lines():
    yield from describe("cowitness", app.build(map(app.commands_of, app.TOPICS)).__self__)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield from _tour()


def describe(path, command):
    """The lines for a Click command and those below it."""
    path = f"command {path}"
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    hints = typing.get_type_hints(command.callback) if command.callback else {}
    required = []
    for each in command.params:
        names = [f"#{arguments.index(each) + 1}"] if each in arguments else each.opts
        if each.required:
            required.append(names[0])
        for name in [*names, *each.secondary_opts]:
            yield f"{path} takes {name}{' alone' if getattr(each, 'is_flag', False) else ''}"
        if each in arguments:
            label = (each.metavar or each.name).strip("-.… []").upper()
            yield f"{path} takes {names[0]} as {label}"
        if each.multiple or each.nargs == -1:
            yield f"{path} takes {names[0]} many times"
        if type(each.default) in (str, int, float) or each.default is True:
            yield f"{path} takes {names[0]} {each.default!r} by default"
        for choice in _choices(hints.get(each.name)):
            yield f"{path} takes {names[0]} {choice}"
    yield needs(path, required)
    for name, below in getattr(command, "commands", {}).items():
        yield from describe(f"{path.removeprefix('command ')} {name}", below)


def _choices(hint):
    if isinstance(hint, enum.EnumType):
        return [each.value for each in hint]
    if typing.get_origin(hint) is typing.Literal:
        return typing.get_args(hint)
    return [choice for each in typing.get_args(hint) for choice in _choices(each)]


def _tour():
    for name, text in FILES.items():
        Path(name).write_text(text)
    keys = {"OTHER_KEY": _run(["init", "--ledger", "other", "--json"])[1][0]["key"]}
    for step in TOUR.strip().splitlines():
        line, _, situation = step.partition("  # ")
        line = line.replace("SEVEN", "sh -c 'exit 7'")
        words = [keys.get(word, word) for word in shlex.split(line)]
        name = " ".join(words[: 2 if words[0] in ("key", "memory", "policy") else 1])
        code, documents = _run(words if name == "run" else [*words, "--json"])
        if name == "init":
            keys["KEY"] = documents[0]["key"]
        path = f"command cowitness {name} {situation}".rstrip()
        yield f"{path} exits with {code}"
        for document in documents:
            yield from fields(f"{path} prints", document)
            yield from fields(f"{path} prints.error", document.get("error", {}))


def _run(words):
    """The exit code, and the JSON objects on standard output and standard error."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        code = main(words)
    return code, [json.loads(line) for line in printed.getvalue().splitlines() if line[:1] == "{"]
