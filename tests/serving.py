"""Servers on loopback for tests: on a thread, or in a process of their own that can be killed."""

import json
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from cowitness.ledger import Ledger
from tests.harness import backend_of
from tests.support import COWITNESS


def keyring_of(keys, name, into):
    """A new keyring under `into` with the keys of `name` alone."""
    folder = Path(tempfile.mkdtemp(dir=into, prefix="keys-"))
    shutil.copytree(Path(keys) / name, folder / name)
    return folder


@contextmanager
def running(listener):
    """Answers from a thread until the block ends, or until `listener.stop()`."""
    thread = threading.Thread(target=listener.run, daemon=True)

    def stop():
        listener.uvicorn.should_exit = True
        thread.join()

    listener.stop = stop
    thread.start()
    try:
        yield listener
    finally:
        stop()


class Serving:
    """Serves the ledger at `location` from a thread, with only the ledger's key out of `keys`."""

    def __init__(self, location, keys, *, port=0, limits=None, **options):
        from cowitness.interfaces.http.admission import Limits
        from cowitness.interfaces.http.server import HttpServer

        self.keys = Path(keys)
        self.own_keys = keyring_of(keys, "ledger", self.keys.parent)
        self._ledgers = [Ledger(location, keys=self.own_keys)]
        limits = limits or Limits(rate=0)
        self._server = HttpServer(self._ledgers[0], "127.0.0.1", port, limits, **options)
        self.url, self.service = self._server.url, self._server.service
        self.backend = backend_of(self._ledgers[0])
        self.port = int(self.url.rpartition(":")[2])
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def client(self, name=None, **options):
        """A `Ledger` on the URL: with the key of `name` alone, or else with everyone's."""
        keys = keyring_of(self.keys, name, self.keys.parent) if name else self.keys
        self._ledgers.append(Ledger(self.url, **{"keys": keys, "by": name, **options}))
        return self._ledgers[-1]

    def token(self, name):
        with Ledger(self.url, keys=self.keys) as ledger:
            return ledger.token(by=name)

    def stop(self):
        for client in self._ledgers[1:]:
            client.close()
        self._server.uvicorn.should_exit = True
        self._thread.join()
        self._ledgers[0].close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


class ServerProcess:
    """`cowitness serve`. Several start side by side, since only `url` waits for one."""

    def __init__(self, location, keys, *options, port=0):
        command = ["serve", "--ledger", location, "--keys", keys, "--port", port, "--json"]
        self.process = subprocess.Popen(
            [*COWITNESS, *map(str, [*command, *options])], stdout=subprocess.PIPE
        )
        self._url = None

    @property
    def url(self):
        self._url = self._url or json.loads(self.process.stdout.readline())["url"]
        return self._url

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
