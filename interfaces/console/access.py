"""Who may use the console: whoever followed its link first.

The secret travels in a header and never in a cookie, which a browser would also send to every
other port of this host, and along with any other site's request.
"""

import hashlib
import secrets
import threading


class Access:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._token: bytes | None = None
        self._secrets: set[bytes] = set()

    def new_token(self) -> str:
        """Good for one `exchange`. It cancels a token that is still unused."""
        token = secrets.token_urlsafe(32)
        with self._lock:
            self._token = _hashed(token)
        return token

    def exchange(self, token: str) -> str | None:
        """A secret that lasts as long as this process, or None."""
        with self._lock:
            if _hashed(token) != self._token:
                return None
            secret, self._token = secrets.token_urlsafe(32), None
            self._secrets.add(_hashed(secret))
        return secret

    def admits(self, secret: str) -> bool:
        return _hashed(secret) in self._secrets


def _hashed(text: str) -> bytes:
    """Only hashes are compared, so the time that a comparison takes gives nothing away."""
    return hashlib.sha256(text.encode(errors="replace")).digest()
