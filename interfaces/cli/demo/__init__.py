"""The `demo` command: real commands on a new ledger, each checked against what is told of it."""

import os
import select
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from cowitness.common.text import quoted
from cowitness.interfaces.cli.demo import scenes
from cowitness.interfaces.cli.demo.stage import Stage
from cowitness.interfaces.cli.output import say
from cowitness.ledger import InvalidInput, Ledger

_PAUSE_SECONDS = 60


def play(folder: Path | None) -> None:
    """Plays the demo in a new or an empty folder, or else in a temporary one."""
    place = _new_folder(folder)
    with _without_settings() as settings, chdir(place), Ledger.init() as ledger:
        stage = Stage(ledger)
        say(
            "A shop's checkout is failing, and three agents each sign what they measure.",
            "The agents are scripted. The signatures, verdicts and commands are real.",
        )
        scenes.cast(stage)
        stage.play(scenes.OPENING)
        stage.tell("Next come dissent, an oracle, a ruling, evidence and an audit.")
        _pause()
        stage.play(scenes.REST)
    stage.heading("Your turn")
    stage.tell("The ledger is still there, and one event still waits for a person. Try:")
    say("", *(f"    {line}" for line in (*_way_there(place, settings), *scenes.NEXT)))


def _pause() -> None:
    """Keeps the opening on the screen, but not for ever: a script may have a terminal too."""
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        say("Press Enter to go on, or wait a minute.")
        if select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0]:
            sys.stdin.readline()


def _new_folder(folder: Path | None) -> Path:
    if folder is None:
        return Path(tempfile.mkdtemp(prefix="cowitness-demo-"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        message = f"The folder {quoted(folder, 200)} is not empty."
        raise InvalidInput("folder-in-use", message, "Name a new one, or none.")
    return folder.absolute()


@contextmanager
def _without_settings() -> Iterator[list[str]]:
    """The user's variables name the user's ledger, keys and trust, none of which is the demo's."""
    names = sorted(name for name in os.environ if name.startswith("COWITNESS_"))
    settings = {name: os.environ.pop(name) for name in names}
    try:
        yield names
    finally:
        os.environ.update(settings)


def _way_there(place: Path, settings: list[str]) -> Iterator[str]:
    yield shlex.join(["cd", str(place)])
    if settings:
        yield shlex.join(["unset", *settings])
    scripts = Path(sys.executable).parent
    on_path = shutil.which("cowitness")
    if (scripts / "cowitness").is_file() and not (on_path and Path(on_path).is_absolute()):
        yield f'PATH={shlex.quote(str(scripts))}:"$PATH"'
