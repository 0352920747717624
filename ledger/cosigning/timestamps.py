"""Asks an RFC 3161 authority to timestamp a checkpoint, and keeps a bounded record of times."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from http import HTTPStatus
from itertools import groupby

from cowitness.common.errors import InvalidInput, Unavailable, VerificationFailed
from cowitness.common.network import BASE_URL, split_base_url
from cowitness.ledger.local.backend import LocalBackend, now
from cowitness.ledger.reading.stored import open_stored
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import Note, VerifierKey
from cowitness.signing.trust import Trust
from cowitness.storage.timestamps import Timestamp, TimestampLabel, Timestamps
from cowitness.storage.transaction import Transaction

Labelled = tuple[TimestampLabel, Timestamp]

_MINUTE = 60 * 10**6
_HOUR, _DAY = 60 * _MINUTE, 24 * 60 * _MINUTE


def request_timestamp(url: str, checkpoint: bytes, policy: Trust, timeout: float) -> Labelled:
    """The authority's answer, checked against the policy's certificates."""
    from cowitness.common.http_client import Client, RequestFailed
    from cowitness.signing.authorities import MAX_TOKEN_BYTES, open_timestamp, timestamp_request

    if (parts := split_base_url(url)) is None:
        raise InvalidInput("bad-url", f"A timestamp authority's URL is {BASE_URL}.")
    request, nonce = timestamp_request(checkpoint)
    headers = {"Content-Type": "application/timestamp-query"}
    try:
        with closing(Client(parts)) as client:
            status, token, _ = client.request(
                parts.path or "/", request, headers, seconds=timeout, most_bytes=MAX_TOKEN_BYTES
            )
        if status != HTTPStatus.OK:
            raise RequestFailed(f"it gave HTTP {status}")
        stamped = open_timestamp(token, checkpoint, policy.roots, nonce)
    except RequestFailed as error:
        message = f"No timestamp from the authority at {url}: {error}."
        raise Unavailable("authority-unavailable", message, "Check its URL.") from None
    except VerificationFailed as error:
        error.hint = "Check its URL, and that the policy holds its root certificate."
        raise
    label = TimestampLabel(stamped.time, Checkpoint.peek(checkpoint).size, url)
    return label, Timestamp(checkpoint, token)


def cosigned_times(checkpoint: bytes, answers: dict[VerifierKey, bytes]) -> Iterator[Labelled]:
    """Each cosigner's lines on a note of their own, unless it states no time."""
    size = Checkpoint.peek(checkpoint).size
    for cosigner, lines in answers.items():
        note = Note.parse(checkpoint).merge(lines)
        if 0 < (time := note.cosigned_at(cosigner) * 10**6) < 2**63:
            signer = f"{cosigner.name}+{cosigner.key_id.hex()}"
            yield TimestampLabel(time, size, signer), Timestamp(bytes(note))


def keep_times(backend: LocalBackend, new: Sequence[Labelled]) -> None:
    """Stores new timestamps. It picks the old ones to drop before it takes the writers' lock."""
    with backend.store.reading() as transaction:
        dropped = needless(Timestamps(transaction).labels(), now())
    with backend.store.writing() as transaction:
        timestamps = Timestamps(transaction)
        timestamps.add(each for each in new if not is_overtaken(transaction, each[0]))
        timestamps.remove(dropped)


def is_overtaken(transaction: Transaction, label: TimestampLabel) -> bool:
    """Whether the log was already longer when this was signed, as during a long write.

    An audit would take that for backdating. It always allows for a minute.
    """
    if label.size >= transaction.head()[0]:
        return False
    following = open_stored(transaction.entries(label.size, label.size + 1)[0])
    return following.time < label.time - _MINUTE


def needless(labels: Iterable[TimestampLabel], time: int) -> set[TimestampLabel]:
    """The timestamps that can be dropped without loosening an entry's time by over a period.

    Of each signer's, the first and last at one size stay, so an idle log adds none. Of those, the
    first and last in each period stay.
    """
    by_signer = sorted(labels, key=lambda label: (label.signer, label.time, label.size))
    kept = _ends(by_signer, lambda label: label.size)
    return set(by_signer).difference(_ends(kept, lambda label: _period(label.time, time)))


def _ends(
    labels: list[TimestampLabel], key: Callable[[TimestampLabel], Hashable]
) -> list[TimestampLabel]:
    runs = (list(run) for _, run in groupby(labels, lambda label: (label.signer, key(label))))
    return [label for run in runs for label in (run[0], run[-1])]


def _period(then: int, time: int) -> tuple[int, int]:
    length = _MINUTE if time - then < _DAY else _HOUR if time - then < 100 * _DAY else _DAY
    return length, then // length
