"""Gives each notice a link to its page in the hosted console."""

import re
from collections.abc import Callable
from dataclasses import replace

from cowitness.ledger.serving import Notice
from cowitness.signing.passkeys import site_of

Send = Callable[[Notice], None]

_OF_A_REQUEST = ("action.requested", "action.stranded")


def linking(send: Send, console: str | None) -> Send:
    """As `send`, with `link` in the data of each notice that has a page. Raises `bad-url`."""
    if console is None:
        return send
    site_of(console)

    def send_linked(notice: Notice) -> None:
        link = {"link": f"{console.rstrip('/')}/#/{page}"} if (page := _page(notice)) else {}
        send(replace(notice, data=notice.data | link))

    return send_linked


def _page(notice: Notice) -> str | None:
    data = notice.data
    if notice.type in _OF_A_REQUEST:
        return f"requests/{data['statement']}?event={_escaped(data['event'])}"
    if notice.type == "memory.conflict":
        return "memory"
    return f"event/{_escaped(data['event'])}" if data.get("event") else None


def _escaped(text: str) -> str:
    """Stricter than a URL needs: chat reads `_` and `~` as markup, and ends a link before a dot."""
    return re.sub(r"[^A-Za-z0-9]", lambda sign: "%" + sign[0].encode().hex("%").upper(), text)
