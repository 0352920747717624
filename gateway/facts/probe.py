"""Runs the commands and reads the files from which facts come, within limits of time and size."""

import os
import re
import time
from collections.abc import Iterator, Mapping

from cowitness.common.errors import ActionRefused
from cowitness.common.text import quoted

SECONDS = 5.0
"""For all of a call's facts."""
OUTPUT_BYTES = 16 * 2**20
FILE_BYTES = 256 * 2**20

# The agent can write settings with which git or kubectl would run its programs.
_SAFE_SETTINGS = {
    "GIT_CONFIG_PARAMETERS": "'core.fsmonitor=false' 'core.hooksPath=/dev/null'",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "KUBERC": "off",
}


def no_facts(cause: str) -> ActionRefused:
    return ActionRefused("no-facts", f"What this call would act on cannot be known: {cause}.")


class Probe:
    """Looks at one `folder`. Its methods raise `no-facts`. `sources` are the paths it has read."""

    def __init__(self, folder: str, variables: Mapping[str, str]) -> None:
        if not os.path.isdir(folder):
            raise no_facts(f"there is no folder {quoted(folder, 200)}")
        self.folder, self._end = folder, time.monotonic() + SECONDS
        inherited = {n: v for n, v in os.environ.items() if not re.match("COWITNESS_|SSH_AUTH_", n)}
        whole = (os.path.realpath(each) for each in os.get_exec_path() if os.path.isabs(each))
        search = (each for each in whole if not f"{each}{os.sep}".startswith(folder + os.sep))
        own = {"PATH": os.pathsep.join(search) or os.defpath, "PWD": folder}
        self.environment = inherited | _SAFE_SETTINGS | own | dict(variables)
        self.sources: list[str] = []

    def output(self, *words: str, may_fail: bool = False, **variables: str) -> str:
        """What a command prints. With `may_fail`, one that fails has printed nothing."""
        import shlex
        import subprocess
        import threading

        named, printed = quoted(shlex.join(words), 200), list[bytes]()
        try:
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env=self.environment | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError as error:
            raise no_facts(f"{named} cannot start ({error.strerror})") from None

        def read() -> None:
            if process.stdout:
                with process.stdout as stream:
                    printed.append(stream.read(OUTPUT_BYTES + 1))
            process.wait()

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        reader.join(self._end - time.monotonic())
        if printed and len(printed[0]) > OUTPUT_BYTES:
            process.kill()
            raise no_facts(f"{named} printed over {OUTPUT_BYTES // 2**20} MiB")
        if reader.is_alive():
            process.kill()
            raise no_facts(f"{named} took over {SECONDS:g} seconds")
        if process.returncode and not may_fail:
            raise no_facts(f"{named} exited with {process.returncode}")
        return "" if process.returncode else printed[0].decode(errors="backslashreplace").strip()

    def path(self, name: str) -> str:
        """The whole path of a file or folder that a fact depends on."""
        path = os.path.join(self.folder, os.path.expanduser(name))
        self.sources.append(os.path.realpath(path))
        return path

    def text(self, name: str) -> str:
        """The start of a file. Empty if there is none."""
        if not os.path.isfile(path := self.path(name)):
            return ""
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read(OUTPUT_BYTES)

    def digest(self, name: str) -> str:
        """The SHA-256 of a file, or of the names and digests of all the files in a folder."""
        path = self.path(name)
        if not os.path.isdir(path):
            return self._file_digest(path)
        files = sorted((os.path.relpath(e, path), self._file_digest(e)) for e in _files_in(path))
        return text_digest(repr(files))

    def _file_digest(self, path: str) -> str:
        if not os.path.isfile(path):  # reading a pipe or a device might never end
            raise no_facts(f"{quoted(path, 200)} is not a file")
        if os.path.getsize(path) > FILE_BYTES or time.monotonic() > self._end:
            raise no_facts(f"{quoted(path, 200)} is too large, or one of too many files")
        import hashlib

        with open(path, "rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def text_digest(text: str) -> str:
    import hashlib

    return f"sha256:{hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()}"


def _files_in(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [each for each in folders if each != ".git"]
        yield from (os.path.join(parent, each) for each in files)
