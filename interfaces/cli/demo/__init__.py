"""The `demo` command: real commands on a new ledger, each checked against what is told of it."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument

from cowitness.interfaces.cli.demo import scenes
from cowitness.interfaces.cli.demo.stage import Stage
from cowitness.interfaces.cli.output import say
from cowitness.ledger import InvalidInput, Ledger
from cowitness.signing.text import quoted


def demo(
    folder: Annotated[
        Path | None,
        Argument(metavar="[DIR]", help="A new or an empty folder. Default: a temporary one."),
    ] = None,
) -> None:
    """Play an incident on a new ledger, audit it, and leave it for you to explore."""
    place = _new_folder(folder)
    with _without_settings() as settings, chdir(place), Ledger.init() as ledger:
        stage = Stage(ledger)
        stage.tell(f"All of this really happens, on a new ledger in {place}")
        scenes.cast(stage)
        for number, (title, scene) in enumerate(scenes.SCENES.items(), 1):
            stage.heading(f"{number}. {title}")
            scene(stage)
    stage.heading("Your turn")
    stage.tell("The ledger is still there, and one event still waits for a person. Try:")
    say("", *(f"    {line}" for line in (*_way_there(place, settings), *scenes.NEXT)))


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
