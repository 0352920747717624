"""Finds the command that was asked for, runs it, and turns errors into exit codes."""

import gc
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated, cast

import typer

from cowitness.common.errors import CowitnessError, InvalidInput, VerificationFailed
from cowitness.common.text import printable
from cowitness.interfaces.cli.flags import Commands

# The modules of commands/, in the order of --help.
TOPICS = (
    "setup",
    "deployment",
    "policies",
    "events",
    "judging",
    "actions",
    "approvals",
    "disputes",
    "audit",
    "operations",
    "retention",
    "services",
    "agents",
    "tables",
    "memory",
)
GROUPS = {
    "policy": "Add, replace and read policies.",
    "retention": "Keep events from erasure.",
    "key": "Show, rotate and revoke keys.",
    "memory": "Shared memory that notices contradictions.",
}
NOT_STARTED = 125

_ANYWHERE = ("--ledger", "--keys", "--signer", "--json")
_GUESSES = {"audit": "verify", "ask": "witness"}  # too unlike for Typer to suggest


def main(arguments: Sequence[str] | None = None) -> int:
    with _loading(as_a_process=arguments is None):
        words, name, topics = _find(list(sys.argv[1:] if arguments is None else arguments))
    as_json = "--json" in (words[: words.index("--")] if "--" in words else words)
    as_json = as_json and name != "hook"  # a host may read a hook's JSON as leave to run
    gates = name in ("run", "check")
    if sys.stdout is None:  # it was closed, which must not undo what a command did
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115 (it lasts as long as the process)
    # `run` passes its command's code on, so its own failures must not look like one.
    try:
        try:
            if words and words[0] in _GUESSES:
                hint = f"See: cowitness {_GUESSES[words[0]]} --help"
                raise InvalidInput("bad-usage", f"There is no command {words[0]!r}.", hint)
            _invoke(build(topics, name), words, as_json=as_json)
        finally:
            sys.stdout.flush()
    except SystemExit as done:
        usage_error = done.code == 2 and not isinstance(done, CommandExit)
        return NOT_STARTED if gates and usage_error else int(done.code or 0)
    except CowitnessError as error:
        _report(error, as_json=as_json)
        return NOT_STARTED if gates else 1 if isinstance(error, VerificationFailed) else 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _report(CowitnessError("io-error", f"{error}."), as_json=as_json)
        return NOT_STARTED if gates else 2
    return 0


class CommandExit(SystemExit):
    """The exit code of a user's own command."""


def _invoke(command: Callable[..., object], words: list[str], *, as_json: bool) -> None:
    """Typer would draw a usage error in a box, and give a closed pipe a failed audit's code."""
    try:
        if code := command(words, prog_name="cowitness", standalone_mode=not as_json):
            sys.exit(code if isinstance(code, int) else 0)
    except SystemExit as done:
        raise done.__context__ if isinstance(done.__context__, BrokenPipeError) else done from None
    except Exception as error:
        if not hasattr(error, "format_message"):  # its class is not public in every Typer
            raise
        raise InvalidInput("bad-usage", error.format_message(), "See --help.") from None


def _find(words: list[str]) -> tuple[list[str], str | None, list[Commands]]:
    """Finds the command and its topic, and moves behind it the options that stood before it."""
    leading: list[str] = []
    while words and words[0].partition("=")[0] in _ANYWHERE:
        taken = 1 if "=" in words[0] or words[0] == "--json" else 2
        leading, words = leading + words[:taken], words[taken:]
    length = 2 if words and words[0] in GROUPS else 1
    name = " ".join(words[:length])
    # A topic with the command's own name is tried first, so that `memory` loads no other.
    for topic in sorted(TOPICS, key=lambda topic: [topic] != words[:1]):
        if name in (commands := commands_of(topic)).by_name:
            return words[:length] + leading + words[length:], name, [commands]
    return words, None, [commands_of(topic) for topic in TOPICS]


def commands_of(topic: str) -> Commands:
    return cast(Commands, import_module(f"{__package__}.commands.{topic}").commands)


@contextmanager
def _loading(as_a_process: bool) -> Iterator[None]:
    """What imports make lives until the exit, so searching it for garbage only delays both ends."""
    if not as_a_process:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def build(topics: Iterable[Commands], only: str | None = None) -> Callable[..., object]:
    """Returns the program, with one command or with all."""
    app = _typer("A signed consensus ledger for events that AI agents witness.", only)
    app.callback()(_options)
    groups: dict[str, typer.Typer] = {}
    for commands in topics:
        for name, make in commands.by_name.items():
            if only not in (None, name):
                continue
            group, _, verb = name.rpartition(" ")
            if group and group not in groups:
                groups[group] = _typer(GROUPS[group], only)
                app.add_typer(groups[group], name=group, rich_help_panel=commands.heading)
            parent = groups[group] if group else app
            parent.command(verb, rich_help_panel=None if group else commands.heading)(make())
    return typer.main.get_command(app).main


def _typer(summary: str, only: str | None) -> typer.Typer:
    """Boxes give the list of commands its headings, but would squeeze one command's help."""
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None if only else "rich",
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cowitness {version('cowitness')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    pass


def _report(error: CowitnessError, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"error": error.to_json()}), file=sys.stderr)
        return
    print(f"error ({error.code}): {printable(error.message)}", file=sys.stderr)
    if error.hint:
        print(f"  {printable(error.hint)}", file=sys.stderr)
