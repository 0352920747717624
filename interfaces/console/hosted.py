"""The console at a deployment's address. A passkey signs a person in, and signs each statement.

A session only reads: its ledger holds no key. A call that would sign answers with a draft, which
the page sends back to /api/submit with the passkey's assertion.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from cowitness.common.errors import Refused, Unavailable
from cowitness.interfaces.console.api import ConsoleApi
from cowitness.interfaces.console.calls.base import Json
from cowitness.interfaces.console.server import Call, ConsoleApp, Routes, routes, routes_of
from cowitness.interfaces.http.problems import answer_for, problem
from cowitness.interfaces.listening import Rejected
from cowitness.ledger import Ledger
from cowitness.ledger.serving import ConsoleSessions, Passkeys, SignedIn
from cowitness.memory import SharedMemory
from cowitness.signing.envelope import from_base64url
from cowitness.signing.syntax import to_base64url

SESSION_SECONDS = 12 * 3600
TRIES_A_MINUTE = 120
"""Requests without a session, from one address. Signing in takes two, and an invitation four."""

_NO_ONE = "\n"
"""No principal's name. A read that named no person would fail, and never see as the server."""
_REST_FACTOR, _POLLS_AT_ONCE = 5, 4
_LONGEST_REST_SECONDS, _LONGEST_CHARGE_SECONDS = 120.0, 1.0


class HostedConsole(ConsoleApp):
    """It keeps no state that another server would need. Raises `bad-url` or `needs-database`."""

    def __init__(self, ledger: Ledger, url: str) -> None:
        self._passkeys = Passkeys(ledger.acting_as(_NO_ONE), url)
        self._sessions = ConsoleSessions(ledger)
        self._memory = SharedMemory(self._passkeys.ledger)
        self._routes_of = cache(self._make_routes)  # only for people who have signed in
        self._tries, self._next_minute = Counter[str](), 0.0
        self._pace = Pace()
        doors = routes(
            "POST",
            challenge=self._challenge,
            session=self._sign_in,
            invitation=self._invitation,
            consent=self._passkeys.consent_options,
            acceptance=self._passkeys.draft_acceptance,
            accept=self._accept,
        )
        super().__init__([self._passkeys.site], doors, is_hosted=True)

    def serves(self, path: str) -> bool:
        return path in self.pages or path.startswith("/api/")

    def _challenge(self) -> Json:
        nonce = self._sessions.new_nonce()
        return {"nonce": to_base64url(nonce), "options": self._passkeys.sign_in_options(nonce)}

    def _sign_in(self, nonce: str, credential: Json) -> Json:
        person = self._passkeys.sign_in(from_base64url(nonce), credential)
        self._sessions.spend(from_base64url(nonce))
        return self._session_for(person)

    def _invitation(self, key: str) -> Json:
        return self._passkeys.invitation(key).to_json()

    def _accept(self, key: str, statement: Json, signature: str) -> Json:
        return self._session_for(self._passkeys.accept(key, statement, signature))

    def _session_for(self, person: SignedIn) -> Json:
        return {"secret": self._sessions.start(person, SESSION_SECONDS), "key": person.key}

    def _admit_stranger(self, request: Request) -> None:
        if (now := time.monotonic()) >= self._next_minute:
            self._tries.clear()
            self._next_minute = now + 60
        address = request.client.host if request.client else ""
        self._tries[address] += 1
        if self._tries[address] > TRIES_A_MINUTE:
            message = "There have been too many tries to sign in from this address."
            raise Rejected(429, Unavailable("rate-limited", message, "Wait a minute."))

    def _routes_for(self, secret: str) -> Routes:
        try:
            name = self._sessions.holder(secret)
        except Refused:
            message = "Your session has ended, or its passkey has been removed."
            raise Rejected(401, Refused("no-session", message)) from None

        def sign_out(**_: object) -> Json:
            return {"ended": len(self._sessions.revoke(name, secret))}

        return self._routes_of(name) | {("POST", "/api/sign_out"): sign_out}

    def _make_routes(self, name: str) -> dict[tuple[str, str], Call]:
        passkeys, ledger = self._passkeys, self._passkeys.ledger.acting_as(name)

        def keys() -> Json:
            return {"items": [each.to_json() for each in reversed(ledger.list_keys())]}

        def remove_key(key: str) -> Json:
            return ledger.remove_key(key).to_json()

        def add_device(key: str) -> Json:
            return passkeys.draft_invitation(name, key)

        def submit(statement: Json, credential: Json) -> Json:
            return passkeys.submit(name, statement, credential).to_json()

        def drafting(call: Call) -> Call:
            return lambda **given: passkeys.draft(partial(call, **given))

        found = routes_of(ConsoleApi(ledger, name, self._memory)) | routes("GET", keys=keys)
        found |= routes("POST", remove_key=remove_key, add_device=add_device, submit=submit)
        return {key: drafting(call) if key[0] == "POST" else call for key, call in found.items()}

    def _run(self, request: Request, call: Call, arguments: dict[str, Any]) -> Response:
        run = partial(super()._run, request, call, arguments)
        if request.method != "GET":
            return run()
        return self._pace.read(run, is_poll="Polling" in request.headers)

    def _refusal(self, error: Exception) -> Response:
        return answer_for(error)


class Pace:
    """Keeps what open pages read by themselves near a fifth of a core, however many they are.

    Each read adds five times its processor time to a debt that the clock pays off, and its page is
    told to wait that debt out. With 300 pages whose reads take 10 ms, each waits 15 seconds. When
    many poll at once, most are put off, so that no queue forms before a person who taps.
    """

    def __init__(self) -> None:
        self._lock, self._polls = threading.Lock(), threading.Semaphore(_POLLS_AT_ONCE)
        self._paid_at = self._last_poll_seconds = 0.0

    def read(self, run: Callable[[], Response], *, is_poll: bool) -> Response:
        if is_poll and not self._polls.acquire(blocking=False):
            refusal = problem(429, Unavailable("resting", "The server is busy, so poll later."))
            return self._charged(refusal, self._last_poll_seconds)
        began = time.thread_time()
        try:
            response = run()
        finally:
            seconds = time.thread_time() - began
            if is_poll:
                self._last_poll_seconds = seconds
                self._polls.release()
        return self._charged(response, seconds)

    def _charged(self, response: Response, seconds: float) -> Response:
        charge = min(seconds, _LONGEST_CHARGE_SECONDS) * _REST_FACTOR
        with self._lock:
            now = time.monotonic()
            debt = min(max(self._paid_at - now, 0) + charge, _LONGEST_REST_SECONDS)
            self._paid_at = now + debt
        response.headers["Poll-After"] = f"{debt:.3f}"
        return response
