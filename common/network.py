"""The rules that clients and servers share on URLs, and on where plain HTTP is allowed."""

import ipaddress
import os
import re
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

BASE_URL = "http:// or https://, a host and an optional path, in ASCII, with no password or query"
USE_HTTPS = "Use https://, or on a network you trust set COWITNESS_ALLOW_HTTP=1."

_URL = re.compile(r"https?://[!-~]+")


def split_url(url: str) -> SplitResult | None:
    """The parts of an http(s) URL in ASCII with a host and no password, or else None."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if _URL.fullmatch(url) and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            return parts
    return None


def split_base_url(url: str) -> SplitResult | None:
    """The parts of a URL that routes can be appended to, or None if it is not as BASE_URL says."""
    return None if re.search("[@?#]", url) else split_url(url)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def allows_plain_http(host: str) -> bool:
    return is_loopback(host) or os.environ.get("COWITNESS_ALLOW_HTTP") == "1"
