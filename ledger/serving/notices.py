"""A notice, who is to hear of it, and how sending one can fail."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cowitness.common.errors import Unavailable

SEND_SECONDS = 15.0
_FAULTS_OF_THE_MESSAGE = (400, 413, 414, 422)


@dataclass(frozen=True)
class Audience:
    """What a destination is told of. With a `reader`, only what that principal may read."""

    topics: tuple[str, ...]
    reader: str | None
    content: bool
    in_doubt_after: int
    """In microseconds."""
    endings: bool = False
    """Whether it is also told when an incident is over."""
    after: int = 0
    """If set, it is told only of what is still open so many microseconds after its entry."""
    remind: int = 0
    """If set, an open incident is sent again so many microseconds after its last message."""


@dataclass(frozen=True)
class Notice:
    """One message. Its `id` is the same at every attempt, from every server.

    `data["open"]` is as of now, and None for a fact that nothing settles.
    """

    id: str
    type: str
    timestamp: str
    data: dict[str, Any]
    follows: str = ""
    """The id of the notice with which its incident began, if that is another."""
    is_news: bool = True
    """If not, it is sent only to say that an incident is over."""

    @property
    def incident(self) -> str:
        return hashlib.sha256((self.follows or self.id).encode()).hexdigest()[:16]


class NotDelivered(Unavailable):
    """Unless it `is_final`, the message will be sent again, though not within `retry_after` s."""

    def __init__(self, message: str, retry_after: float = 0, status: int | None = None) -> None:
        super().__init__("not-delivered", message)
        self.retry_after = retry_after
        self.is_final = status in _FAULTS_OF_THE_MESSAGE and not retry_after


class Gone(Unavailable):
    """The destination asks for no more messages."""

    def __init__(self) -> None:
        super().__init__(
            "gone",
            "It answered with HTTP status 410, so nothing more is sent there.",
            hint="Its messages wait for a new URL, or for: cowitness notify CONFIG --resume NAME",
        )


@dataclass(frozen=True)
class Destination:
    """Where notices go. Its cursor goes by `name`, so changing a URL or a secret loses nothing."""

    name: str
    send: Callable[[Notice], None]
    """Raises `NotDelivered` or `Gone` unless the message was accepted, and never names a URL."""
    audience: Audience
    fingerprint: int = 0
    """Tells a webhook that answered with 410 from a later one under the same name."""
