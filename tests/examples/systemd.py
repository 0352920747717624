"""Starts a unit's command as a plain process, with the files and variables that systemd gives it.

It does not apply the sandbox, or change the user.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from tests.support import ROOT, absent, eventually

UNITS = ROOT / "deploy/systemd"


class Machine:
    """Has the units installed, with `root` before each of their paths."""

    def __init__(self, root):
        self.root, self.units = root, root / "etc/systemd/system"
        self.state, self.etc = root / "var/lib", root / "etc/cowitness"
        shutil.copytree(UNITS, self.units)
        for unit in self.units.glob("*.service"):
            text = unit.read_text().replace("/etc/cowitness", str(self.etc))
            unit.write_text(re.sub(r"/opt/cowitness/bin/(\w+)", _installed, text))

    def put(self, name, text):
        (self.etc / name).parent.mkdir(parents=True, exist_ok=True)
        (self.etc / name).write_text(text)

    def settings(self, name):
        """Each setting's values, with the specifiers filled in."""
        instance = name.partition("@")[2]
        text = (self.units / f"{name.removesuffix(instance)}.service").read_text()
        specifiers = {"i": instance, "S": self.state, "C": self.root / "var/cache", "H": "host"}
        specifiers["d"] = self._credentials(name)
        settings = defaultdict(list)
        for key, value in re.findall(r"^(\w+)=(.*)", text.replace("\\\n", " "), re.M):
            settings[key].append(re.sub("%(.)", lambda got: str(specifiers[got[1]]), value))
        return settings

    @contextmanager
    def started(self, name):
        settings = self.settings(name)
        self._make_folders(settings)
        self._load_credentials(settings, self._credentials(name))
        variables = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
        for line in settings["Environment"]:
            variables.update(each.split("=", 1) for each in line.split())
        for path in settings["EnvironmentFile"]:
            if not path.startswith("-") or Path(path[1:]).exists():
                lines = Path(path.removeprefix("-")).read_text().splitlines()
                variables.update(line.split("=", 1) for line in lines)
        (line,) = settings["ExecStart"]
        command = shlex.split(re.sub(r"\$(\w+)", lambda got: variables.get(got[1], ""), line))
        if os.geteuid() == 0:  # with its capabilities, root could write among the credentials
            setpriv = shutil.which("setpriv") or absent("setpriv is not installed")
            command = [setpriv, "--bounding-set=-all", "--inh-caps=-all", *command]
        journal = self.root / f"{name}.log"
        with journal.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(
                command, env=variables, cwd="/", umask=0o077, process_group=0, **streams
            )
        with process:
            try:
                yield Service(process, settings, journal)
            finally:
                process.kill()

    def run(self, name):
        """The exit code and the output of a service that ends by itself."""
        with self.started(name) as service:
            return service.process.wait(120), service.journal.read_text()

    def _credentials(self, name):
        return self.root / f"run/credentials/{name}.service"

    def _make_folders(self, settings):
        for key, parent in ("StateDirectory", "var/lib"), ("CacheDirectory", "var/cache"):
            for name in " ".join(settings[key]).split():
                folder = self.root / parent / name
                real = folder.parent / "private" / name if settings["DynamicUser"] else folder
                real.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not folder.exists():
                    folder.symlink_to(real)

    def _load_credentials(self, settings, folder):
        if folder.exists():  # they last for one run
            folder.chmod(0o700)
            shutil.rmtree(folder)
        folder.mkdir(parents=True)
        for line in settings["LoadCredential"]:
            name, source = line.split(":")[0], Path(line.split(":")[1])
            for file in source.iterdir() if source.is_dir() else [source]:
                copy = folder / (f"{name}_{file.name}" if source.is_dir() else name)
                copy.write_bytes(file.read_bytes())
                copy.chmod(0o440)
        folder.chmod(0o550)


class Service:
    def __init__(self, process, settings, journal):
        self.process, self.settings, self.journal = process, settings, journal

    def until(self, condition):
        eventually(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.journal.read_text()

    def logged(self, pattern):
        self.until(lambda: re.search(pattern, self.journal.read_text()))
        return re.search(pattern, self.journal.read_text())

    def stop(self):
        """Sends SIGTERM, and requires an end that systemd takes for a clean one."""
        self.process.terminate()
        code = self.process.wait(int(self.settings["TimeoutStopSec"][0]))
        clean = (0, -signal.SIGTERM, *map(int, self.settings["SuccessExitStatus"]))
        assert code in clean, self.journal.read_text()
        assert "Traceback" not in self.journal.read_text()


def _installed(program):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return shutil.which(program[1], path=path) or absent(f"{program[1]} is not installed")
