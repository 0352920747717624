"""The table of commands, and how errors become exit codes. A command loads only when asked for."""

import gc
import inspect
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, get_args

import typer

from cowitness.common.errors import CowitnessError, InvalidInput, VerificationFailed
from cowitness.common.text import printable

# Heading in --help, then the words that name a command, then its module and function.
COMMANDS = {
    "Set up": {
        "demo": "demo:demo",
        "init": "admin:init",
        "enroll": "admin:enroll",
        "principals": "admin:principals",
        "policy add": "policies:add",
        "policy list": "policies:list_all",
        "policy show": "policies:show",
        "calibrate": "calibrate:calibrate",
    },
    "Witness": {
        "open": "events:open_event",
        "reopen": "events:reopen",
        "join": "joining:join",
        "awaiting": "events:awaiting",
        "witnesses": "events:witnesses",
        "attest": "events:attest",
        "abstain": "events:abstain",
        "witness": "judging:witness",
        "status": "events:status",
        "events": "events:events",
        "evidence": "events:evidence",
        "import": "importing:import_tables",
    },
    "Act and settle": {
        "run": "actions:run",
        "check": "actions:check",
        "proxy": "proxy:proxy",
        "hook": "hook:hook",
        "approvals": "approvals:approvals",
        "approve": "approvals:approve",
        "deny": "approvals:deny",
        "actions": "actions:actions",
        "release": "actions:release",
        "close": "actions:close",
        "review": "approvals:review",
        "disputes": "disputes:disputes",
        "explain": "disputes:explain",
        "resolve": "disputes:resolve",
        "console": "console:console",
        "brief": "disputes:brief",
        "finding": "disputes:finding",
        "judge": "judging:judge",
        "consult": "judging:consult",
    },
    "Audit": {
        "verify": "audit:verify",
        "reconcile": "reconcile:reconcile",
        "export": "audit:export",
        "prove": "audit:prove",
        "sample": "audit:sample",
        "log": "log:log",
        "checkpoint": "log:checkpoint",
        "key show": "log:key_show",
        "cosigner": "cosigner:cosigner",
    },
    "Operate": {
        "serve": "serve:serve",
        "token": "serve:token",
        "mcp": "mcp:mcp",
        "notify": "notify:notify",
        "alerts": "notify:alerts",
        "key new": "admin:key_new",
        "key rotate": "admin:key_rotate",
        "key revoke": "admin:key_revoke",
        "find": "retention:find",
        "erase": "retention:erase",
        "retention add": "retention:add",
        "retention list": "retention:show",
        "retention lift": "retention:lift",
        "upgrade": "upgrade:upgrade",
        "rebuild": "audit:rebuild",
        "cosign": "operations:cosign",
        "backup": "operations:backup",
        "restore": "operations:restore",
        "compare-checkpoint": "operations:compare_checkpoint",
        "rollbacks": "operations:rollbacks",
        "successor": "operations:successor",
        "clock": "operations:clock",
    },
    "Shared memory": {
        "memory add": "memory:add",
        "memory recall": "memory:recall",
        "memory show": "memory:show",
        "memory history": "memory:history",
        "memory evidence": "memory:evidence",
        "memory conflicts": "memory:conflicts",
        "memory resolve": "memory:resolve",
        "memory dismiss": "memory:dismiss",
        "memory deprecate": "memory:deprecate",
        "memory erase": "memory:erase",
        "memory rooms": "rooms:rooms",
        "memory room": "rooms:room",
        "memory check": "memory:check",
        "memory scan": "memory:scan",
        "memory reindex": "memory:reindex",
        "memory compare": "compare:compare",
    },
}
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
    words, name = _arrange(list(sys.argv[1:] if arguments is None else arguments))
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
            build = _build_as_a_process if arguments is None else _build
            _invoke(build(name), words, as_json=as_json)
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


def _arrange(words: list[str]) -> tuple[list[str], str | None]:
    """Finds the command, and moves behind it the options that may also stand before it."""
    leading: list[str] = []
    while words and words[0].partition("=")[0] in _ANYWHERE:
        taken = 1 if "=" in words[0] or words[0] == "--json" else 2
        leading, words = leading + words[:taken], words[taken:]
    for length in (2, 1):
        name = " ".join(words[:length])
        if any(name in section for section in COMMANDS.values()):
            return words[:length] + leading + words[length:], name
    return words, None


def _build_as_a_process(only: str | None) -> Callable[..., object]:
    """What imports make lives until the exit, so searching it for garbage only delays both ends."""
    gc.disable()
    try:
        return _build(only)
    finally:
        gc.freeze()
        gc.enable()


def _build(only: str | None) -> Callable[..., object]:
    app = _typer("A signed consensus ledger for events that AI agents witness.", only)
    app.callback()(_options)
    groups: dict[str, typer.Typer] = {}
    for heading, section in COMMANDS.items():
        for name, target in section.items():
            if only not in (None, name):
                continue
            module, function = target.split(":")
            command = getattr(import_module(f"{__package__}.{module}"), function)
            group, _, verb = name.rpartition(" ")
            if group and group not in groups:
                groups[group] = _typer(GROUPS[group], only)
                app.add_typer(groups[group], name=group, rich_help_panel=heading)
            parent = groups[group] if group else app
            parent.command(verb, rich_help_panel=None if group else heading)(_with_flags(command))
    return typer.main.get_command(app).main


def _with_flags(command: Callable[..., object]) -> Callable[..., object]:
    """Shows Typer the flags that a command's `call` stands for, and gathers their values again."""
    own = inspect.signature(command).parameters
    if "call" not in own:
        return command
    make_call, *flags = get_args(own["call"].annotation)

    @wraps(command)
    def gathering(**given: object) -> object:
        with make_call(**{flag.name: given.pop(flag.name) for flag in flags}) as call:
            return command(call=call, **given)

    # In --help a required flag stands where `call` does, and the others come last.
    required = [flag for flag in flags if flag.default is flag.empty]
    shown: list[inspect.Parameter] = []
    for name, each in own.items():
        shown += required if name == "call" else [each.replace(kind=each.KEYWORD_ONLY)]
    shown += [flag for flag in flags if flag not in required]
    gathering.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in shown}
    return gathering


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
