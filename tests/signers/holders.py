"""The three places for a key outside a file. Each makes keys by name, and can be taken away."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from cowitness.signing.keyfiles import private_key_pem
from cowitness.signing.keys import PrivateKey
from tests.support import absent, eventually, require

SOFTHSM = "/usr/lib/softhsm/libsofthsm2.so"
PIN = "pin-739184"


def installed(*programs):
    for program in programs:
        if not shutil.which(program):
            absent(f"{program} is not installed")


def run(*words, given=b"", **environment):
    done = subprocess.run(words, input=given, capture_output=True, env=os.environ | environment)
    assert done.returncode == 0, done
    return done.stdout.decode()


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return str(path)


class Agent:
    """A real ssh-agent. It confirms, and takes a lock's password, by running `askpass`."""

    def __init__(self, folder, monkeypatch):
        installed("ssh-agent", "ssh-add")
        self.folder = folder
        self._short = tempfile.TemporaryDirectory()  # a socket's path has about 100 bytes at most
        self.socket = Path(self._short.name, "agent")
        self.askpass("echo secret")
        asking = {"SSH_ASKPASS": str(folder / "askpass"), "SSH_ASKPASS_REQUIRE": "force"}
        for name, value in (asking | {"SSH_AUTH_SOCK": str(self.socket)}).items():
            monkeypatch.setenv(name, value)
        self.process = subprocess.Popen(
            ["ssh-agent", "-D", "-a", self.socket],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.process.stdout.readline()
        eventually(self.socket.exists)

    def askpass(self, text):
        script(self.folder / "askpass", text)

    def add(self, name, *flags, key=None):
        """Leaves NAME.pub in the folder. The private half goes through a pipe."""
        key, ssh = key or Ed25519PrivateKey.generate(), serialization.PrivateFormat.OpenSSH
        private = key.private_bytes(serialization.Encoding.PEM, ssh, serialization.NoEncryption())
        run("ssh-add", *flags, "-", given=private)
        (public := self.folder / f"{name}.pub").write_bytes(
            key.public_key().public_bytes(
                serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
            )
        )
        return public

    def new(self, name):
        return f"ssh-agent:{self.add(name)}"

    @contextmanager
    def away(self):
        run("ssh-add", "-x")
        yield "The ssh-agent is empty or locked."
        run("ssh-add", "-X")

    def close(self):
        self.process.kill()
        self.process.communicate()
        self._short.cleanup()


class Token:
    """A SoftHSM token, filled by OpenSC's tool."""

    def __init__(self, folder, monkeypatch):
        installed("softhsm2-util", "pkcs11-tool")
        require("pkcs11")
        if not Path(SOFTHSM).exists():
            absent(f"SoftHSM is not at {SOFTHSM}")
        self.store, self.label = folder / "tokens", f"Test {os.urandom(4).hex()}"
        self.store.mkdir()
        (folder / "softhsm.conf").write_text(f"directories.tokendir = {self.store}\n")
        monkeypatch.setenv("SOFTHSM2_CONF", str(folder / "softhsm.conf"))
        monkeypatch.setenv("COWITNESS_PIN", PIN)
        pins = ["--pin", PIN, "--so-pin", "87654321"]
        run("softhsm2-util", "--init-token", "--free", "--label", self.label, *pins)

    def new(self, name, *flags, kind="EC:edwards25519"):
        tool = ["pkcs11-tool", "--module", SOFTHSM, "--token-label", self.label, "--pin", PIN]
        names = ["--label", name, "--id", name.encode().hex()]
        run(*tool, "--keypairgen", "--key-type", kind, *names, *flags)
        return self.uri(f"object={name}")

    def uri(self, path, query=""):
        return f"pkcs11:token={self.label.replace(' ', '%20')};{path}?module-path={SOFTHSM}{query}"

    def drop_sessions(self):
        import pkcs11

        pkcs11.lib(SOFTHSM).reinitialize()

    @contextmanager
    def away(self):
        (token,) = self.store.iterdir()
        moved = token.rename(self.store.parent / "unplugged")
        self.drop_sessions()
        yield "Its URI matches 0 tokens."
        moved.rename(token)

    def close(self):
        pass


class Program:
    """A user's command. Its keys are in its environment, where a KMS's credentials would be."""

    def __init__(self, folder, monkeypatch):
        installed("openssl")
        self.folder, self._monkeypatch = folder, monkeypatch
        self.path = script(
            folder / "a signer",
            f"""cd {shlex.quote(str(folder))}; echo "$@" >> calls
            [ -e down ] && {{ echo "the KMS is sealed" >&2; exit 3; }}
            [ "$2" = public ] && {{ printenv "KEY_$1" | openssl pkey -pubout; exit; }}
            cat > "message.$$"
            printenv "KEY_$1" | openssl pkeyutl -sign -rawin -inkey /dev/stdin -in "message.$$" |
                base64""",
        )

    def new(self, name):
        self._monkeypatch.setenv(f"KEY_{name}", private_key_pem(PrivateKey.generate()).decode())
        return f"command:{shlex.quote(self.path)} {name}"

    @contextmanager
    def away(self):
        (self.folder / "down").touch()
        yield "exited with 3: the KMS is sealed"
        (self.folder / "down").unlink()

    def close(self):
        pass


def private_keys_under(folder):
    """The files that hold a private key in any form that cowitness reads or writes."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path for path in files if b"PRIVATE KEY" in path.read_bytes()]
