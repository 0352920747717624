"""Runs the examples in the README and the manual, follows their links, and checks python.md."""

import importlib
import inspect
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from docs import write_python
from tests.promises import commands
from tests.specs import forking
from tests.specs.test_packaging import SETTINGS
from tests.support import ROOT, absent

PAGES = [page for where in ("", "docs/", "specs/") for page in sorted(ROOT.glob(f"{where}*.md"))]
EVERY_PAGE = [*PAGES, *sorted(ROOT.glob("examples/*/*.md")), *sorted(ROOT.glob("deploy/*.md"))]
SOURCE = [*SETTINGS["package-dir"].values(), "benchmarks", "deploy", "examples", "tests"]
COMMAND = re.compile(
    r"(?:(?<![\w/])|bin/)cowitness (key |policy |retention |memory )?([a-z][a-z-]+)([^\n`|;&#)]*)"
)


def blocks(page, language):
    """Only `sh` and `python` blocks are run: not `bash`, `console` or `python sketch`."""
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def having(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


def leads_somewhere(link, folder):
    path, _, anchor = link.partition("#")
    if not (folder / path).exists() or not anchor:
        return (folder / path).exists()
    text = re.sub(r"^```.*?^```$", "", (folder / path).read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return anchor in {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.fixture(scope="module")
def path():
    """A PATH with a quick `cowitness`: the examples run it a hundred times."""
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        address, command = f"{folder}/socket", Path(folder, "cowitness")
        command.write_text(forking.COMMAND.format(python=sys.executable, path=address))
        command.chmod(0o700)
        words = [sys.executable, forking.__file__, address]
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout.readline() == "ready\n"
            yield os.pathsep.join([folder, str(Path(sys.executable).parent), os.environ["PATH"]])
            server.terminate()


def run_shell(script, folder, path):
    return subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("page", having("sh"))
def test_the_shell_examples_run(page, tmp_path, path):
    done = run_shell("\n".join(blocks(page, "sh")), tmp_path, path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_command_that_fails_stops_an_example(tmp_path, path):
    done = run_shell("cowitness status nothing; echo went on", tmp_path, path)
    assert (done.returncode, done.stdout, "no-ledger" in done.stderr) == (2, "", True)


@pytest.mark.parametrize("page", having("python"))
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec("\n".join(blocks(page, "python")), names)
    if "ledger" in names:
        names["ledger"].close()


def test_the_readme_asks_three_models(tmp_path, monkeypatch):
    if not importlib.util.find_spec("pydantic_ai"):
        absent("the llm extra is not installed")
    monkeypatch.chdir(tmp_path)
    (example,) = blocks(ROOT / "README.md", "python sketch")
    example, models = re.subn(r'"openai:.*?"', '"test"', example)  # Pydantic AI's stand-in
    names = {}
    exec(example, names)
    names["ledger"].close()
    assert [each.claim for each in names["status"].witnesses] == [{"km": 0}] * models
    assert models == 3


def test_the_commands_and_flags_that_are_shown_exist():
    known = set(commands.lines())
    shown = set()
    for page in EVERY_PAGE:
        text = page.read_text().replace("\\\n", " ")
        code = "\n".join(re.findall(r"^```(?:sh|bash|console)\n.*?^```$|`.+?`", text, re.M | re.S))
        for group, verb, rest in COMMAND.findall(code):
            name = f"command cowitness {group}{verb}"
            flags = re.findall(r" (--[a-z-]+)", rest.partition(" -- ")[0])
            shown |= {name, *(f"{name} takes {flag}" for flag in flags if flag != "--help")}
    assert len(shown) > 100
    assert {line for line in shown if not {line, f"{line} alone"} & known} == set()


@pytest.mark.parametrize("page", EVERY_PAGE, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose)
    links = [page.name + link if link.startswith("#") else link for link in links]
    assert [link for link in links if not leads_somewhere(link, page.parent)] == []


def test_the_pages_that_source_and_messages_name_exist():
    files = [file for folder in SOURCE for file in (ROOT / folder).rglob("*") if file.is_file()]
    named = {
        link.decode()
        for file in [*files, *EVERY_PAGE]
        if file.suffix != ".pyc"
        for link in re.findall(rb"\b(?:docs|specs)/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    }
    assert "docs/gating.md" in named
    assert [link for link in named if not leads_somewhere(link, ROOT)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_python_reference_is_current():
    assert write_python.PAGE.read_text() == write_python.page(), "run python docs/write_python.py"


def test_the_python_reference_has_every_package_that_exports():
    exporting = {
        name for name in SETTINGS["packages"] if hasattr(importlib.import_module(name), "__all__")
    }
    # These are for the project's own programs.
    own = {"cowitness.interfaces.cli", "cowitness.ledger.serving"}
    own |= {"cowitness.gateway.sources", "cowitness.gateway.upstreams"}
    assert exporting - own == set(write_python.PACKAGES)


@pytest.mark.parametrize("name", write_python.PACKAGES)
def test_every_exported_name_and_verb_has_a_docstring(name):
    package = importlib.import_module(name)
    bare = [each for each in package.__all__ if not write_python.docstring(package, each)]
    for handle in set(write_python.HANDLES) & set(package.__all__):
        verbs = write_python.verbs(getattr(package, handle))
        bare += [verb for verb, method in verbs if not inspect.getdoc(method)]
    assert bare == []
