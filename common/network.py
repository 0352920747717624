"""The rules on URLs and plain HTTP, and the proxy and TLS settings of every outgoing request."""

import ipaddress
import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted

if TYPE_CHECKING:
    import ssl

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


def proxy_for(url: SplitResult) -> str | None:
    """The proxy that the usual variables name for a URL. Loopback never has one."""
    from urllib.request import getproxies, proxy_bypass

    host, proxies = url.hostname or "", getproxies()
    if is_loopback(host) or proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    for exempt in proxies.get("no", "").split(","):  # Python's own reading knows no networks
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(exempt.strip(), strict=False):
                return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def tls_context() -> "ssl.SSLContext":
    """Trusts the system's authorities, and those in COWITNESS_CA_FILE. Raises `bad-certificate`."""
    import ssl

    context = ssl.create_default_context()
    if path := os.environ.get("COWITNESS_CA_FILE"):
        try:
            context.load_verify_locations(path)
        except OSError as error:
            message = f"Cannot use {quoted(path, 200)} as COWITNESS_CA_FILE: {error.strerror}."
            raise InvalidInput("bad-certificate", message) from None
    return context


def httpx_settings() -> dict[str, Any]:
    """The same for the client of a library that uses HTTPX, which reads the proxies itself."""
    direct = (f"all://{host}" for host in ("localhost", "127.0.0.1", "127.0.0.0/8", "[::1]"))
    return {"verify": tls_context(), "mounts": dict.fromkeys(direct)}
