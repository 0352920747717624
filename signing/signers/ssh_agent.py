"""Signs with an Ed25519 key in the ssh-agent at SSH_AUTH_SOCK (draft-ietf-sshm-ssh-agent).

Each request has a connection of its own, so threads share nothing and the agent may restart.
"""

import hashlib
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass

from cowitness.common.errors import Unavailable
from cowitness.signing.keyfiles import read_public_key
from cowitness.signing.keys import KEY_BYTES, SIGNATURE_BYTES, PublicKey
from cowitness.signing.syntax import to_base64

_REQUEST_IDENTITIES, _IDENTITIES_ANSWER = b"\x0b", b"\x0c"
_SIGN_REQUEST, _SIGN_RESPONSE = b"\x0d", b"\x0e"
_MOST_BYTES = 256 * 1024  # OpenSSH's own limit on a message
_ED25519 = b"\0\0\0\x0bssh-ed25519\0\0\0\x20"  # how such a key's blob begins


@dataclass(frozen=True, slots=True)
class AgentKey:
    """A signer whose key is in the ssh-agent."""

    public: PublicKey
    seconds: float

    def sign(self, message: bytes) -> bytes:
        blob, no_flags = _ED25519 + self.public.raw, bytes(4)
        answer = _ask(_SIGN_REQUEST + _string(blob) + _string(message) + no_flags, self.seconds)
        if answer.startswith(_SIGN_RESPONSE):
            return answer[-SIGNATURE_BYTES:]
        _find(_fingerprint(blob), self.seconds)  # a refusal gives no reason, but the list may
        raise _failure(
            "The ssh-agent holds the key, but declined to sign.",
            "A key added with `ssh-add -c` needs your consent, through SSH_ASKPASS. One added "
            "with -h signs only for ssh.",
        )


def open_key(which: str, seconds: float) -> AgentKey:
    """`which` is a public key's file, or a fingerprint as `ssh-add -l` prints it."""
    if not which.startswith("SHA256:"):
        which = _fingerprint(_ED25519 + read_public_key(os.path.expanduser(which)).raw)  # noqa: PTH111
    return AgentKey(_find(which, seconds), seconds)


def keys(seconds: float) -> list[AgentKey]:
    """Its plain Ed25519 keys. Raises if it holds no key of any kind."""
    return [AgentKey(key, seconds) for blob in _blobs(seconds) if (key := _ed25519(blob))]


def _find(fingerprint: str, seconds: float) -> PublicKey:
    blob = next((each for each in _blobs(seconds) if _fingerprint(each) == fingerprint), None)
    if blob is None:
        raise _failure(f"The ssh-agent has no key {fingerprint}.", "Add it with ssh-add.")
    if key := _ed25519(blob):
        return key
    kind = next(_strings(blob), b"").decode(errors="replace")
    raise _failure(
        f"The key {fingerprint} is {kind}, which cannot make plain Ed25519 signatures.",
        "Make one with: ssh-keygen -t ed25519",
    )


def _blobs(seconds: float) -> list[bytes]:
    answer = _ask(_REQUEST_IDENTITIES, seconds)
    if not answer.startswith(_IDENTITIES_ANSWER):
        raise _failure("What answers at SSH_AUTH_SOCK gave no list of keys.")
    if blobs := list(_strings(answer[5:]))[::2]:  # after their count, each with a comment
        return blobs
    raise _failure(
        "The ssh-agent is empty or locked.", "Add the key with ssh-add, or unlock it: ssh-add -X"
    )


def _ask(request: bytes, seconds: float) -> bytes:
    if not (path := os.environ.get("SSH_AUTH_SOCK")):
        raise _failure("SSH_AUTH_SOCK is not set.", "Start an ssh-agent, or forward yours.")
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answers:
            connection.settimeout(seconds)
            connection.connect(path)
            connection.sendall(_string(request))
            size = int.from_bytes(answers.read(4))
            answer = answers.read(min(size, _MOST_BYTES))
    except TimeoutError:
        raise
    except OSError as error:
        raise _failure(
            f"No ssh-agent answers at {path}: {error.strerror or error}.",
            "A forwarded agent ends with its ssh connection.",
        ) from None
    if not answer or len(answer) != size:
        raise _failure(f"The ssh-agent at {path} gave no whole answer.")
    return answer


def _string(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _strings(data: bytes) -> Iterator[bytes]:
    end = 0
    while (start := end + 4) <= len(data):
        end = start + int.from_bytes(data[end:start])
        yield data[start:end]


def _ed25519(blob: bytes) -> PublicKey | None:
    return PublicKey(blob[-KEY_BYTES:]) if blob[:-KEY_BYTES] == _ED25519 else None


def _fingerprint(blob: bytes) -> str:
    return f"SHA256:{to_base64(hashlib.sha256(blob).digest()).rstrip('=')}"


def _failure(cause: str, hint: str = "") -> Unavailable:
    return Unavailable("signer-failed", cause, hint)
