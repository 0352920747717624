"""Asks a tlog-witness cosigner to sign a checkpoint, and verifies its answer."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from http import HTTPStatus

from cowitness.common.errors import (
    CowitnessError,
    InvalidInput,
    Refused,
    Unavailable,
    VerificationFailed,
)
from cowitness.common.network import BASE_URL, split_base_url
from cowitness.common.text import quoted
from cowitness.ledger.cosigning.protocol import MAX_BODY_BYTES, AddCheckpoint, origin_hash
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import Note, VerifierKey

MAX_ATTEMPTS = 4
DEFAULT_TIMEOUT_SECONDS = 10.0

_SIZE = re.compile(rb"(0|[1-9][0-9]{0,18})\n")


class CosignerAhead(VerificationFailed):
    """The cosigner says that it has seen a tree of `size`, larger than the one offered.

    That is a rollback only if the log itself is smaller: another writer may have sent a newer
    checkpoint meanwhile. The answer is unsigned; `latest_cosigned` fetches the signed evidence.
    """

    def __init__(self, cosigner: VerifierKey, offered: int, size: int) -> None:
        super().__init__(
            "rollback",
            f"The cosigner {quoted(cosigner.name)} has seen {size} entries of this log, "
            f"but the checkpoint has {offered}.",
            hint="If the ledger was restored from a backup, actions in the lost tail may have run.",
        )
        self.size = size


def request_cosignature(
    url: str,
    cosigner: VerifierKey,
    checkpoint: bytes,
    prove: Callable[[int, int], list[bytes]],
    old: int = 0,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> bytes:
    """The cosigner's verified signature lines for a signed checkpoint, ready for `Note.merge`.

    `prove(old, new)` gives a consistency proof. `old` is the size that the cosigner is thought to
    hold; a wrong guess costs one round trip. `timeout`, in seconds, covers all attempts together.
    """
    size = Checkpoint.peek(checkpoint).size
    deadline = time.monotonic() + timeout
    old = old if 0 <= old <= size else 0
    for _ in range(MAX_ATTEMPTS):
        request = AddCheckpoint(old, prove(old, size) if 0 < old < size else [], checkpoint)
        status, body = _exchange(url, "add-checkpoint", bytes(request), deadline - time.monotonic())
        if status == HTTPStatus.OK:
            return _verified_lines(cosigner, checkpoint, body)
        if status == HTTPStatus.UNPROCESSABLE_ENTITY:
            raise _split_view(cosigner, size)
        if status != HTTPStatus.CONFLICT:
            raise _refusal(cosigner, status)
        held = int(body) if _SIZE.fullmatch(body) else None
        if old == size and held in (size, None):
            raise _split_view(cosigner, size)  # how version 1.0.0 reports one size with two roots
        if held is None:
            raise _garbled(cosigner)
        if held > size:
            raise CosignerAhead(cosigner, size, held)
        old = held
    raise Unavailable(
        "cosigner-unavailable",
        f"The cosigner {quoted(cosigner.name)} asked for another proof {MAX_ATTEMPTS} times.",
        hint="Try again later.",
    )


def latest_cosigned(
    url: str, cosigner: VerifierKey, *logs: VerifierKey, timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> bytes | None:
    """The last checkpoint that the cosigner signed for a log, or None if it serves none.

    `logs` are that log's keys. The note is verified against both them and the cosigner's key.
    """
    path = f"{origin_hash(logs[0].name)}/checkpoint"
    status, body = _exchange(url, path, None, timeout)
    if status == HTTPStatus.NOT_FOUND:
        return None
    if status != HTTPStatus.OK:
        raise _refusal(cosigner, status)
    try:
        Checkpoint.open(body, *logs)
    except InvalidInput:
        raise _garbled(cosigner) from None
    Note.parse(body).verify(cosigner)
    return body


def _exchange(url: str, path: str, body: bytes | None, seconds: float) -> tuple[int, bytes]:
    from cowitness.common.http_client import Client, RequestFailed

    if (parts := split_base_url(url)) is None:
        raise InvalidInput("bad-url", f"A cosigner's URL is {BASE_URL}.")
    target = f"{parts.path.rstrip('/')}/{path}"
    try:
        with closing(Client(parts)) as client:
            answer = client.request(target, body, {}, seconds=seconds, most_bytes=MAX_BODY_BYTES)
    except RequestFailed as error:
        raise Unavailable(
            "cosigner-unavailable",
            f"No answer from the cosigner at {url}: {error}.",
            hint="Check that it is running, then try again.",
        ) from None
    return answer.status, answer.body


def _verified_lines(cosigner: VerifierKey, checkpoint: bytes, lines: bytes) -> bytes:
    # Only the answer's own lines are checked: one already on the checkpoint must not stand in.
    try:
        note = Note(Note.parse(checkpoint).text, ()).merge(lines)
    except InvalidInput:
        raise _garbled(cosigner) from None
    return b"".join(map(bytes, note.only(cosigner).signatures))


def _split_view(cosigner: VerifierKey, size: int) -> VerificationFailed:
    return VerificationFailed(
        "split-view",
        f"The cosigner {quoted(cosigner.name)} holds a history of this log that the checkpoint "
        f"at size {size} does not extend.",
        hint="The ledger's key may have signed two histories. Ask the cosigner for its evidence.",
    )


def _refusal(cosigner: VerifierKey, status: int) -> CowitnessError:
    who = f"The cosigner {quoted(cosigner.name)}"
    hint = "Check its URL, and give its operator the output of: cowitness key show"
    if status == HTTPStatus.NOT_FOUND:
        return Refused("unknown-log", f"{who} does not follow this log.", hint)
    if status == HTTPStatus.FORBIDDEN:
        return Refused("untrusted-log-key", f"{who} does not accept this log's key.", hint)
    hint = "Redirects are not followed: use its own URL." if 300 <= status < 400 else ""
    return Unavailable("cosigner-unavailable", f"{who} answered with HTTP {status}.", hint)


def _garbled(cosigner: VerifierKey) -> Unavailable:
    return Unavailable(
        "cosigner-unavailable",
        f"The answer for {quoted(cosigner.name)} is not in the cosigners' protocol.",
        hint="Check its URL.",
    )
