"""The Node agent, against a real `cowitness up`."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.deployment.running import Up
from tests.support import ROOT, absent


def test_the_readme_rolls_back_once(cli, tmp_path):
    if not shutil.which("node"):
        absent("node is not installed")
    shutil.copytree(ROOT / "examples/node", tmp_path, dirs_exist_ok=True)
    [script] = re.findall(r"```sh\n(.*?)```", Path("README.md").read_text(), re.S)
    file = Path("cowitness.toml")
    with Up(tmp_path) as up:
        file.write_text(f'url = "{up.started["url"]}"\n{file.read_text()}')
        wrong, first, second = (
            subprocess.run(["sh", "-ec", each], capture_output=True, text=True, timeout=120)
            for each in (script.replace("v41", "v40"), script, script)
        )
    assert (wrong.returncode, "Not run (wrong-argument)" in wrong.stderr) == (1, True), wrong
    said = "Rolled back to v41 for inc-7.\n"
    assert [first.stdout, second.stdout, Path("rollbacks.log").read_text()] == [said] * 3
    cli("verify")
