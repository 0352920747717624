"""Sends a notice to chat, pagers or mail through Apprise."""

import logging
import re
from typing import Any, cast

from cowitness.common.errors import InvalidInput, missing_extra
from cowitness.interfaces.notify.wording import worded
from cowitness.ledger.serving import SEND_SECONDS, NotDelivered, Notice

_SEVERITY = {True: "failure", False: "success", None: "warning"}
_STATUS = re.compile(r"\berror=([1-5][0-9][0-9])\b")
_KEY_SETTINGS = ("dedup", "alias", "entity_id", "external_id", "thirdparty")
"""What Apprise's pagers call the key by which they tell one incident from another."""


class Chat:
    def __init__(self, url: str) -> None:
        try:
            import apprise
        except ImportError:
            raise missing_extra("notify", "Sending through Apprise") from None
        for name in ("apprise", "urllib3"):  # both log URLs, whole or in part
            logging.getLogger(name).propagate = False
        asset = apprise.AppriseAsset(http_redirects=False, secure_logging=True)
        service = apprise.Apprise.instantiate(url, asset=asset)
        if service is None:
            raise InvalidInput(
                "bad-config", "Apprise cannot use its URL.", "To see why: apprise -v --dry-run URL"
            )
        if service.redirects:
            raise InvalidInput("bad-config", "Redirects are never followed.", "Remove redirect=.")
        self._apprise, self._service = apprise.Apprise(service, asset=asset), service
        actions = cast(Any, service.template_args).get("action", {}).get("values", ())
        settings = ("action", *_KEY_SETTINGS) if "map" in actions else ()
        self._pager = {name: vars(service)[name] for name in settings if name in vars(service)}

    def __call__(self, notice: Notice) -> None:
        title, body = worded(notice)
        self._name_incident(notice)
        result = self._apprise.notify(
            body,
            title,
            notify_type=_SEVERITY[notice.data["open"]],
            body_format="text",
            timeout=2 * SEND_SECONDS,
        )
        if not result:
            status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
            cause = f"answered with HTTP status {status[1]}" if status else "did not take it"
            raise NotDelivered(f"The service {cause}.")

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
