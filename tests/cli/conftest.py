import shlex
import shutil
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
