import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import jsonschema
import pytest

from specs.write_schemas import FOLDER, schemas
from tests.support import ROOT, absent

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_package_is_shipped():
    folders = {
        path.parent
        for top in SETTINGS["package-dir"].values()
        for path in (ROOT / top).rglob("*.py")
    }
    names = {".".join(("cowitness", *folder.relative_to(ROOT).parts)) for folder in folders}
    assert names == set(SETTINGS["packages"])


def test_the_published_schemas_are_the_models():
    published = {path.name: json.loads(path.read_text()) for path in FOLDER.iterdir()}
    current = schemas()
    assert {name: published.get(name) for name in current} == current
    kinds = {name.partition(".")[0] for name in current}  # the rest are their earlier versions
    assert {name.partition(".")[0] for name in published} == kinds
    for schema in published.values():
        jsonschema.Draft202012Validator.check_schema(schema)


@pytest.fixture
def clone(tmp_path):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        absent("this is not a git checkout")
    run("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
    return tmp_path / "clone"


@pytest.mark.slow
def test_the_wheel_builds_without_a_warning_and_has_every_file(clone, tmp_path):
    command = [sys.executable, "-m", "pip", "wheel", "--verbose", "--no-deps", clone]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "running bdist_wheel" in done.stderr
    # pip's own warnings, about the machine, are in capitals.
    assert re.findall(r".*[Ww]arning:.*", done.stderr) == []

    tracked = run("git", "ls-files", *SETTINGS["package-dir"].values(), cwd=clone).splitlines()
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {f"cowitness/{name}" for name in tracked} - set(archive.namelist()) == set()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_demo_outside_the_checkout(source, clone, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    pip, cowitness = (tmp_path / "venv/bin" / name for name in ("pip", "cowitness"))
    target = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", clone, cwd=tmp_path)
        (target,) = tmp_path.glob("*.whl")
    run(pip, "install", target, cwd=tmp_path)
    shutil.rmtree(clone)

    assert "DIVERGENCE_ESCALATED" in run(cowitness, "demo", cwd=tmp_path)
    assert "memory" in run(cowitness, "--help", cwd=tmp_path)
    run(cowitness, "init", cwd=tmp_path)
    command = [cowitness, "mcp", "--as", "admin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
    assert (done.returncode, b'pip install ".[mcp]"' in done.stderr) == (2, True), done.stderr
    (tmp_path / "cowitness.toml").write_text("people.ann = {}")
    command = [cowitness, "up", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as up:  # with no extra
        started = up.stdout.readline()
        up.terminate()
    assert (list(json.loads(started)["invitations"]), up.returncode) == (["ann"], 0)
