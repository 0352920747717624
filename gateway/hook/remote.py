"""A hook that holds only a token. The gateway has the rules, and decides each gated call."""

import os
import time

from cowitness.common.errors import InvalidInput, Refused, Unavailable
from cowitness.common.quick_typing import TYPE_CHECKING
from cowitness.gateway import calls
from cowitness.gateway.calls import ToolCall, ToolOutcome
from cowitness.gateway.hook import folder

if TYPE_CHECKING:
    from cowitness.gateway.rules import Gated, Rules

CACHE_SECONDS = 15
"""A change of the rules reaches an ungated call within this time, and a gated one at once."""

_RULES_SECONDS = 3


class _FollowedLinks(dict[str, str]):
    """Follows symbolic links, and keeps where each path led, since the gateway cannot look."""

    def get(self, path: str, _: object = None, /) -> str:
        return self.setdefault(path, os.path.realpath(path))


class RemoteGate:
    """The gateway that the host's file in the hook's folder names."""

    def __init__(self, host: str) -> None:
        self._token_file, self._rules_file = f"{host}.json", f"{host}.rules"
        self._links = _FollowedLinks()

    def guard(self, call: ToolCall) -> None:
        from cowitness.gateway.guard import guard

        guard(call, [], [folder.path_of()])

    def gate_for(self, call: ToolCall) -> "Gated | None":
        """A gated call is judged again if the rules have changed since they were kept."""
        rule = self._judge(call, kept := self._recent_rules())
        if rule and (newest := self.fetch_rules()) != kept:
            return self._judge(call, newest)
        return rule

    def admit(self, rule: "Gated", call: ToolCall, ref: str) -> list[str] | None:
        """The ids of the event and of the authorisation, or None if the call may simply run."""
        from cowitness.gateway.facts.gathering import gather, require_unchanged

        call = gather(rule, call)
        sent = call._replace(links=self._links)._asdict()
        answer = self._post("before", calls.ANSWER_SECONDS, ref=ref, **sent)
        permit: list[str] | None = calls.read_object(answer)["permit"]
        try:
            require_unchanged(rule, call)
        except Refused as refusal:
            if permit:
                self.finish(permit, ref, ToolOutcome("failed", f"It never ran. {refusal.message}"))
            raise
        return permit

    def finish(self, permit: list[str], ref: str, outcome: ToolOutcome) -> None:
        ended = {"result": outcome.result, "output": outcome.start}
        self._post("after", calls.ANSWER_SECONDS, permit=permit, ref=ref, **ended)

    def fetch_rules(self) -> bytes:
        """Asks the gateway, and keeps its answer. If it refuses the token, no rules are kept."""
        try:
            rules = self._post("rules", _RULES_SECONDS)
        except Refused:
            folder.remove(self._rules_file)
            raise
        if not rules.endswith(b"}\n"):
            raise Unavailable("server-unavailable", "The gateway's answer was cut short.")
        folder.write(self._rules_file, rules)
        return rules

    def _judge(self, call: ToolCall, rules: bytes) -> "Gated | None":
        self._links.clear()
        return read_rules(rules).gate_for(call._replace(links=self._links))

    def _recent_rules(self) -> bytes:
        """While the gateway is away, older rules serve, unless they came with an earlier token."""
        fetched, kept = folder.written(self._rules_file), folder.read(self._rules_file)
        if not (kept and 0 < folder.written(self._token_file) <= fetched):
            return self.fetch_rules()
        if abs(time.time() - fetched) < CACHE_SECONDS:
            return kept
        try:
            return self.fetch_rules()
        except Unavailable:
            os.utime(folder.path_of(self._rules_file))  # or every call would wait for it in vain
            return kept

    def _post(self, route: str, seconds: float, **body: object) -> bytes:
        from cowitness.gateway.hook.exchange import post

        try:
            given = calls.read_object(calls.without_mark(folder.read(self._token_file) or b""))
            url, token = given["url"].rstrip("/"), given["token"].strip()
        except (InvalidInput, KeyError, AttributeError):
            message = (
                f"{folder.path_of(self._token_file)} does not give the hook a URL and a token."
            )
            hint = "Save what `cowitness connect AGENT --json` prints there."
            raise InvalidInput("no-token", message, hint) from None
        return post(f"{url}/hook/{route}", token, calls.write_json(body).encode(), seconds)


def read_rules(data: bytes) -> "Rules":
    """Raises `bad-rules`, as for a setting that only a later release knows."""
    from cowitness.gateway.rules import Rules

    try:
        return Rules.of(calls.read_object(data), opens=True)
    except ValueError as error:
        raise InvalidInput("bad-rules", f"The gateway's rules are invalid here: {error}.") from None
