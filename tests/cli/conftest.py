import io
import shlex
import shutil
import sys
from contextlib import chdir

import pytest

from cowitness.interfaces.cli import main


@pytest.fixture(scope="module")
def prepared(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    with chdir(folder):
        for line in request.module.SETUP:
            assert main(shlex.split(line)) == 0
    return folder


@pytest.fixture
def opened(prepared, cli, tmp_path):
    """`cli`, in a copy of the folder in which the commands of the module's `SETUP` have run."""
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    return cli


@pytest.fixture
def typing(monkeypatch):
    """Puts someone at a terminal, who gives this answer once `meanwhile` has happened."""

    def answer(text, meanwhile=lambda: None):
        class Keyboard(io.StringIO):
            def isatty(self):
                return True

            def readline(self):
                meanwhile()
                return super().readline()

        monkeypatch.setattr(sys, "stdin", Keyboard(text))

    return answer
