"""Sends a notice to chat, pagers or mail through Apprise."""

import logging
from bisect import bisect_right
from typing import Any, cast

from cowitness.common.errors import InvalidInput, missing_extra
from cowitness.interfaces.notify.wording import worded
from cowitness.ledger.serving import SEND_SECONDS, NotDelivered, Notice

_SEVERITY = {True: "failure", False: "success", None: "warning"}
_TITLE_MARKUP_BYTES = 16
_KEY_SETTINGS = ("dedup", "alias", "entity_id", "external_id", "thirdparty")
"""What Apprise's pagers call the key by which they tell one incident from another."""


class Chat:
    def __init__(self, url: str) -> None:
        try:
            import apprise
        except ImportError:
            raise missing_extra("notify", "Sending through Apprise") from None
        # Both log URLs, whole or in part. Apprise sets its own level while it sends.
        logging.getLogger("apprise").propagate = False
        logging.getLogger("urllib3").setLevel(logging.ERROR)
        asset = apprise.AppriseAsset(http_redirects=False, secure_logging=True)
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise InvalidInput(
                "bad-config", "Apprise cannot use its URL.", "To see why: apprise -v --dry-run URL"
            )
        if service.redirects:
            raise InvalidInput("bad-config", "Redirects are never followed.", "Remove redirect=.")
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # in case `_cut` leaves too much
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._apprise, self._service = apprise.Apprise(service, asset=asset), service
        actions = cast(Any, service.template_args).get("action", {}).get("values", ())
        settings = ("action", *_KEY_SETTINGS) if "map" in actions else ()
        self._pager = {name: vars(service)[name] for name in settings if name in vars(service)}

    def __call__(self, notice: Notice) -> None:
        from cowitness.interfaces.notify.apprise_http import watched

        title, body = self._cut(*worded(notice), link := notice.data.get("link"))
        form = "text"
        if link and self._service.resolve_format(form) == "markdown":
            body, form = _in_markdown(body, link), "markdown"
        self._name_incident(notice)
        with watched() as answers:
            result = self._apprise.notify(
                body,
                title,
                notify_type=_SEVERITY[notice.data["open"]],
                body_format=form,
                timeout=2 * SEND_SECONDS,
            )
        if not result:
            for status, _, asked in (each for each in reversed(answers) if each.status >= 300):
                raise NotDelivered(
                    f"The service answered with HTTP status {status}.", asked, status
                )
            raise NotDelivered("The service did not take it.")

    def _cut(self, title: str, body: str, link: str | None) -> tuple[str, str]:
        """If the service takes less, the link comes first, and as much of the rest as fits."""
        if self._service.overflow_mode != "truncate" or self._fits(title, body):
            return title, body
        first = f"{link}\n" if link else ""
        rest = body.replace(f"\nOpen it: {link}", "")
        title = title if self._fits(title, f"{first}…") else ""
        fitting = bisect_right(
            range(1, len(rest)), False, key=lambda n: not self._fits(title, f"{first}{rest[:n]}…")
        )
        return title, f"{first}{rest[:fitting]}…"

    def _fits(self, title: str, body: str) -> bool:
        """It counts bytes, since some services do, and the title where that joins the body."""
        from apprise import conversion

        service, convert = cast(Any, self._service), cast(Any, conversion.convert_between)
        shares_room = title and (service.title_maxlen <= 0 or service.overflow_amalgamate_title)
        text = f"{title}\n{body}" if shares_room else body
        size = len(convert("text", service.resolve_format("text"), text).encode())
        return bool(
            not 0 < service.body_maxlen < size + (_TITLE_MARKUP_BYTES if shares_room else 0)
        )

    def _name_incident(self, notice: Notice) -> None:
        """Left to itself, a pager has one key for all, or pages to say that an incident is over.

        A key in the URL becomes a prefix. With the action `map`, a success closes its incident.
        """
        for name, given in self._pager.items():
            if name == "action":
                value = "map" if notice.data["open"] is False else given
            else:
                value = f"{given or 'cowitness'}-{notice.incident}"
            setattr(self._service, name, value)


def _in_markdown(body: str, link: str) -> str:
    """Left to itself, Apprise escapes the link with the rest, and no one can then tap it."""
    from apprise.conversion import text_to_markdown

    parts = body.replace(f"Open it: {link}", link).split(link)
    return f"[Open it]({link})".join(map(text_to_markdown, parts))
