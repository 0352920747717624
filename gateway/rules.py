"""The rules file, which says of each tool call whether it is allowed, denied or gated."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any, NamedTuple

from cowitness.common.errors import ActionRefused, InvalidInput
from cowitness.common.text import decode_text, fold, nfc, printable, quoted
from cowitness.gateway.calls import WAIT_SECONDS, ToolCall, require_distinct
from cowitness.gateway.templates import ALL, EventTemplate, Template

_FILE_BYTES = 1024 * 1024
_KINDS: dict[Any, str] = {
    str: "text, in quotes",
    bool: "true or false",
    list: "a list of texts, in brackets",
    dict: "a table",
    int | Decimal: "a number",
}
_FILE = {"default": str, "wait": int | Decimal, "secret": str, "tools": dict}
_UNGATED = {"match": dict, "allow": bool}
_GATED = {
    "match": dict,
    "policy": str,
    "event": str,
    "action": str,
    "when": list,
    "idempotent": bool,
    "ignore": list,
    "question": str,
    "labels": dict,
}
_WITNESSED = _GATED | {
    "any_claim": bool,
    "open": bool,
    "witnesses": list,
    "oracles": list,
    "deadline": str,
}
_APPROVED = _GATED | {"repeat": bool}
_OPENING = ("question", "labels", "witnesses", "oracles", "deadline")

Pattern = str | bool | int | Decimal


class Gated(NamedTuple):
    """How a call comes to its event, and what it asks of the gate. See docs/tools.md."""

    policy: str
    event: EventTemplate
    labels: Mapping[str, Template]
    question: Template | None = None
    action: str | None = None
    when: Iterable[str] = ()
    any_claim: bool = False
    idempotent: bool = False
    ignore: Iterable[str] = ()
    open: bool = False
    witnesses: Iterable[str] = ()
    oracles: Iterable[str] = ()
    deadline: str | None = None
    approval_only: bool = False
    repeat: bool = False


class Rule(NamedTuple):
    """`tool` may have wildcards. `then` allows, denies or gates."""

    tool: str
    match: Mapping[str, list[Pattern]]
    then: bool | Gated

    def names(self, tool: str) -> bool:
        return fnmatchcase(fold(tool), fold(self.tool))

    def matches(self, call: ToolCall) -> bool:
        return all(self._fits(call, name, patterns) for name, patterns in self.match.items())

    def arguments(self) -> set[str]:
        """The outermost names of the arguments that it reads."""
        paths = set(self.match)
        if isinstance(gated := self.then, Gated):
            for template in filter(None, (gated.event, gated.question, *gated.labels.values())):
                paths |= template.arguments - {ALL}
        return {path.partition(".")[0] for path in paths}

    def _fits(self, call: ToolCall, name: str, patterns: list[Pattern]) -> bool:
        value = call.argument(name)
        if value is None:
            return False
        if _kind(value) != _kind(patterns[0]):  # a tool may read "true" as true
            message = f"The argument {quoted(name)} must be {_kind(patterns[0])}."
            raise InvalidInput("bad-call", message)
        if not isinstance(value, str):
            return value in patterns
        form = str if self.then is True else fold  # what is let through must match to the letter
        return any(fnmatchcase(form(value), form(str(each))) for each in patterns)


class Rules(NamedTuple):
    """`rules` are in the order in which they are tried."""

    rules: list[Rule]
    allows_others: bool
    wait: float
    secret: str

    @classmethod
    def read(cls, path: str) -> "Rules":
        """Raises `bad-rules`, or OSError."""
        with open(path, "rb") as file:  # noqa: PTH123 (pathlib takes long to import)
            data = file.read(_FILE_BYTES + 1)
        try:
            if len(data) > _FILE_BYTES:
                raise ValueError("the file may have at most 1 MiB")
            text = decode_text(data, "bad-rules", quoted(path, 200))
            return _rules(tomllib.loads(text, parse_float=Decimal))
        except (ValueError, ArithmeticError, RecursionError) as error:
            message = printable(f"Invalid rules in {path}: {error}.")
            raise InvalidInput("bad-rules", message) from None

    def gate_for(self, call: ToolCall) -> Gated | None:
        """None if the call may simply run. Raises `denied-tool`, or `bad-call`."""
        named = (rule for rule in self.rules if rule.names(call.tool))
        then = next((rule.then for rule in named if rule.matches(call)), self.allows_others)
        if then is False:
            message = f"The rules do not allow this call of {quoted(call.tool)}."
            raise ActionRefused("denied-tool", message)
        if then is True:
            return None
        require_distinct(call.arguments)
        return then

    def gaps(self, tools: Mapping[str, Collection[str] | None]) -> list[str]:
        """Remarks on where the rules do not fit these tools, each with its arguments if known."""
        free = [tool for tool in tools if not any(rule.names(tool) for rule in self.rules)]
        idle = [rule.tool for rule in self.rules if not any(map(rule.names, tools))]
        unknown = [
            f"{name} of {tool}"
            for rule in self.rules
            for tool, taken in tools.items()
            if taken is not None and fold(tool) == fold(rule.tool)
            for name in sorted(rule.arguments().difference(taken))
        ]
        fate = "run unchecked" if self.allows_others else "are denied"
        lists = {
            f"Tools with no rule, which {fate}": free,
            "Rules that match no tool": idle,
            "Arguments in the rules that the tool does not take": unknown,
        }
        return [f"{what}: {', '.join(dict.fromkeys(x))}." for what, x in lists.items() if x]


def has_wildcards(tool: str) -> bool:
    return any(each in tool for each in "*?[")


def _rules(settings: dict[str, Any]) -> Rules:
    _check(settings, _FILE, "the file")
    if settings.get("default") not in ("allow", "deny"):
        raise ValueError('begin with default = "allow" or "deny", for the calls with no rule')
    wait = settings.get("wait", WAIT_SECONDS)
    if not 0 <= wait <= WAIT_SECONDS:
        raise ValueError(f"wait takes 0 to {WAIT_SECONDS} seconds, since hosts soon give up")
    rules, tools = [], settings.get("tools", {})
    if len(set(map(fold, tools))) < len(tools):
        raise ValueError("a tool is listed twice; case is ignored")
    for tool, tables in tools.items():
        try:
            own = [_rule(tool, table) for table in _listed(tables)]
            if not all(rule.match for rule in own[:-1]):
                raise ValueError("a rule without `match` takes every call, so put it last")
        except ValueError as error:
            raise ValueError(f"tools.{tool}: {error}") from None
        rules += own
    _keep_events_apart(rules)
    rules.sort(key=lambda rule: has_wildcards(rule.tool))
    return Rules(rules, settings["default"] == "allow", float(wait), settings.get("secret", ""))


def _rule(tool: str, table: object) -> Rule:
    if not isinstance(table, dict):
        raise ValueError("a rule is a table")
    for name, value in table.items():
        if _WITNESSED.get(name) is list and isinstance(value, str):
            table[name] = [value]
    if "allow" in table:
        _check(table, _UNGATED, "a rule with `allow`")
    elif table.get("approval_only") is True:
        _check(table, _APPROVED | {"approval_only": bool}, "a rule with `approval_only`")
    else:
        _check(table, _WITNESSED | {"approval_only": bool}, "a rule")
    match = {name: _listed(given) for name, given in table.pop("match", {}).items()}
    for name, patterns in match.items():
        if not all(isinstance(each, Pattern) for each in patterns):
            raise ValueError(f'match.{name} takes text, numbers or booleans; quote a name as "a.b"')
        if len(set(map(_kind, patterns))) != 1:
            raise ValueError(f"match.{name} takes one or more values of one kind")
    return Rule(tool, match, table["allow"] if "allow" in table else _gated(tool, table))


def _gated(tool: str, table: dict[str, Any]) -> Gated:
    if "policy" not in table:
        raise ValueError("give it a policy, or allow = true or false")
    if table.get("approval_only"):
        # The gatekeeper fills the last part, with a digest of the whole call.
        event, table["open"] = table.get("event", tool) + "/{*:digest}", True
    elif not (event := table.get("event")):
        raise ValueError('give it an event, such as "refund/{order}"')
    if not table.get("open") and (idle := [name for name in _OPENING if name in table]):
        raise ValueError(f"{idle[0]} goes with open = true")
    labels = table.get("labels", {})
    if not all(isinstance(each, str) for each in labels.values()):
        raise ValueError("each label takes text, in quotes")
    templates: dict[str, Any] = {
        "event": EventTemplate(nfc(event)),
        "question": Template(table["question"]) if "question" in table else None,
        "labels": {name: Template(text) for name, text in labels.items()},
    }
    return Gated(**table | templates)


def _check(table: dict[str, Any], kinds: Mapping[str, Any], what: str) -> None:
    for name, value in table.items():
        if name not in kinds:
            raise ValueError(f"{what} has no setting {quoted(name)}, only {', '.join(kinds)}")
        texts = not isinstance(value, list) or all(isinstance(each, str) for each in value)
        if not (isinstance(value, kinds[name]) and texts):
            raise ValueError(f"{name} takes {_KINDS[kinds[name]]}")


def _keep_events_apart(rules: list[Rule]) -> None:
    """Rules share events only by giving the very same template and policy."""
    gated = [(rule.tool, rule.then) for rule in rules if isinstance(rule.then, Gated)]
    for (tool, one), (other_tool, other) in combinations(gated, 2):
        if one.event.text == other.event.text:
            if one.approval_only and other.approval_only:
                continue  # no call is under both, and each call has its own event
            if fold(one.policy) != fold(other.policy) or one.approval_only != other.approval_only:
                raise ValueError(f"{tool} and {other_tool} share an event, so they need one policy")
        elif one.event.overlaps(other.event):
            raise ValueError(
                f"an argument could turn {quoted(one.event.text)} of {tool} into "
                f"{quoted(other.event.text)} of {other_tool}; begin each with its own word and a /"
            )


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _kind(value: object) -> str | None:
    return next((words for kind, words in _KINDS.items() if isinstance(value, kind)), None)
