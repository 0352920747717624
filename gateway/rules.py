"""The rules file, which says of each tool call whether it is allowed, denied or gated."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations, product
from numbers import Number

from cowitness.common.errors import ActionRefused, InvalidInput
from cowitness.common.quick_typing import Any, NamedTuple
from cowitness.common.text import decode_text, did_you_mean, fold, nfc, printable, quoted
from cowitness.gateway.calls import ToolCall, require_distinct
from cowitness.gateway.facts.reading import WantedFacts, read_facts, with_rule_sets
from cowitness.gateway.matching import parts
from cowitness.gateway.matching.commands import ShellCommand
from cowitness.gateway.matching.parts import ANY_EDITOR, ANY_SHELL, KINDS, CallPart, Match
from cowitness.gateway.matching.paths import has_wildcards, matches
from cowitness.gateway.matching.reading import listed, read_match, shadows
from cowitness.gateway.templates import ALL, EventTemplate, Template

SPELLING_LABEL = "cowitness-spelling"

_FILE_BYTES = 1024 * 1024
_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 3600, 86_400
_DEADLINE = "5m"
SETTINGS: dict[str, Any] = {"default": str, "wait": Number, "secret": str, "mode": str}
SETTINGS |= {"tools": dict, "use": dict}
"""What a rules file may have at its top, and so a server's table."""
_NEEDS_WITNESSES = ("any_claim", "open", "show", "witnesses", "oracles", "deadline")
_OPENING = ("question", "show", "labels", "witnesses", "oracles", "deadline")


class Gated(NamedTuple):
    """The settings of a rule that gates calls, as docs/tools.md describes them.

    Those that the gate's `Conditions` also has are passed to the gate as they are.
    """

    policy: str
    event: EventTemplate
    labels: Mapping[str, Template]
    question: Template | None = None
    action: str | None = None
    when: Sequence[str] = ()
    any_claim: bool = False
    idempotent: bool = False
    show: Sequence[str] = ()
    free: Sequence[str] = ()
    ignore: Sequence[str] = ()
    open: bool = False
    witnesses: Sequence[str] = ()
    oracles: Sequence[str] = ()
    deadline: str | None = None
    approval_only: bool = False
    repeat: bool = False
    mode: str = "enforce"
    facts: WantedFacts | None = None

    def templates(self) -> list[Template]:
        return list(filter(None, (self.event, self.question, *self.labels.values())))

    def told_paths(self) -> set[str]:
        """The arguments that the witnesses are told. `ALL` may be among them."""
        return {path for template in self.templates() for path in template.told}.union(self.show)

    def told(self, call: ToolCall) -> dict[str, Any]:
        """Their values in a call, by path."""
        paths = self.told_paths()
        told = call.arguments if ALL in paths else {}
        told = told | {path: call.argument(path) for path in sorted(paths - {ALL})}
        return {path: value for path, value in told.items() if value is not None}


_IN_TOML = {Sequence[str]: list, Mapping[str, Template]: dict, bool: bool}
_MATCH = {"match": dict, "runs": list}
_GATED = _MATCH | {name: _IN_TOML.get(t, str) for name, t in Gated.__annotations__.items()}


class Rule(NamedTuple):
    """One table of the file. `tool` may have wildcards, and `then` allows, denies or gates."""

    tool: str
    match: Match
    then: bool | Gated

    def names(self, tool: str) -> bool:
        return matches(fold(tool), fold(self.tool))

    def arguments(self) -> set[str]:
        """The outermost names of the arguments that it reads."""
        paths = set(self.match.patterns)
        if isinstance(self.then, Gated):
            for template in self.then.templates():
                paths |= template.arguments
            paths = paths.union(self.then.show) - {ALL}
        return {path.partition(".")[0] for path in paths}


class PartAnswer(NamedTuple):
    """What the rules say of one part of a call. Without a `rule`, it is their default."""

    part: CallPart
    rule: Rule | None
    then: bool | Gated


class Rules(NamedTuple):
    """A whole rules file. Its `rules` are in the order in which they are tried."""

    rules: list[Rule]
    allows_others: bool
    wait: float
    secret: Callable[[], str]
    """Gives the key of digests. One that is kept outside the file is read at its first use."""
    table: dict[str, Any]
    """What they were read from, with its rule sets written out, and without its secret."""

    @classmethod
    def read(cls, path: str) -> "Rules":
        """Raises `bad-rules`, or OSError."""
        return cls.parse(read_file(path), path)

    @classmethod
    def parse(cls, data: bytes, path: str) -> "Rules":
        """Raises `bad-rules`."""
        from cowitness.common.toml import read_toml

        try:
            if len(data) > _FILE_BYTES:
                raise ValueError("the file may have at most 1 MiB")
            text = decode_text(data, "bad-rules", quoted(path, 200))
            return cls.of(read_toml(text))
        except (ValueError, ArithmeticError) as error:
            message = printable(f"Invalid rules in {path}: {error}.")
            raise InvalidInput("bad-rules", message) from None

    @classmethod
    def of(cls, table: dict[str, Any], *, opens: bool = False) -> "Rules":
        """Raises ValueError. With `opens`, a rule opens its events unless it says otherwise."""
        return _rules(table, opens)

    def always_denies(self, tool: str) -> bool:
        """Whether no call of the tool could run, whatever its arguments."""
        for rule in (each for each in self.rules if each.names(tool)):
            if rule.then is not False or not rule.match:
                return rule.then is False
        return not self.allows_others

    def gate_for(self, call: ToolCall) -> Gated | None:
        """None if the call may simply run. The strictest answer on any part of it wins.

        A hook's word on where its links lead can only make that answer stricter.
        Raises `denied-tool`, `unclear-line`, `several-gates`, or `bad-call`.
        """
        gates: list[Gated] = []
        views = [call, call._replace(links={})] if call.links else [call]
        for answer in (answer for each in views for answer in self.answers(each)):
            if answer.then is False:
                raise _denial(call, answer)
            if answer.then is not True and answer.then not in gates:
                gates.append(answer.then)
        if len(gates) > 1:
            message = "Its parts may fall under several rules, and each needs its own call."
            raise ActionRefused("several-gates", message)
        if gates:
            require_distinct(call.arguments)
        return gates[0] if gates else None

    def answers(self, call: ToolCall) -> Iterator[PartAnswer]:
        """For each part of the call, the first rule that covers it."""
        rules = self._naming(call)
        if rules and not rules[0].match:  # it takes every call
            rules = rules[:1]
        has_line = parts.is_shell(call) or any(rule.match.runs for rule in rules)
        # A file to which a host's shell redirects output is judged as an edit.
        has_edits = has_line and parts.family_of(call)
        edits = [each for each in self.rules if has_edits and fold(each.tool) == ANY_EDITOR]
        for_files = edits + [rule for rule in rules if not rule.match.reads_command]
        reads_line = has_line and bool(edits or any(rule.match.reads_command for rule in rules))
        names = {name for rule in rules for name in rule.match.patterns}
        found = list(parts.parts_of(call, names, as_shell=reads_line))
        for part in found:
            is_file = part.command and part.command.writes
            yield from self._answers_on(part, call, for_files if is_file else rules)
        if reads_line and len(found) > 1:
            yield from _answers_on_line(found, call, rules)

    def _naming(self, call: ToolCall) -> list[Rule]:
        """Those with the tool's own name, then those for its kind, then those with wildcards.

        A rule that allows any call does not hide the rules for the tool's kind.
        """

        def rank(rule: Rule) -> tuple[int, bool]:
            allows_any = rule.then is True and not rule.match
            return 2 if has_wildcards(rule.tool) else allows_any, not rule.names(call.tool)

        family = parts.family_of(call)
        named = [rule for rule in self.rules if rule.names(call.tool) or fold(rule.tool) in family]
        return sorted(named, key=rank)

    def _answers_on(
        self, part: CallPart, call: ToolCall, rules: list[Rule]
    ) -> Iterator[PartAnswer]:
        """A command that cannot be understood meets every rule, up to one for any command."""
        command = part.command
        is_guess, in_doubt = (command.is_guess, command.doubt) if command else (False, "")
        for rule in (each for each in rules if each.match.covers(part, call)):
            if rule.match.reads_command or not is_guess:
                yield PartAnswer(part, rule, rule.then)
            if not (in_doubt and rule.match.reads_command):
                return
        if not is_guess:
            yield PartAnswer(part, None, self.allows_others)

    def gated(self) -> list[tuple[str, Gated]]:
        """The rules that gate, each with its tool."""
        return [(rule.tool, rule.then) for rule in self.rules if isinstance(rule.then, Gated)]

    def require_no_facts(self) -> None:
        """For an MCP server's rules. Raises ValueError."""
        for tool in (tool for tool, rule in self.gated() if rule.facts):
            cause = "only a hook gathers facts, since nothing else knows where a call runs"
            raise ValueError(f"tools.{tool}: {cause}; have a witness look them up")

    def shadow_notice(self) -> str | None:
        """What an operator is told at the start, if any rule is in shadow."""
        tools = ", ".join(dict.fromkeys(t for t, rule in self.gated() if rule.mode == "shadow"))
        return f"In shadow, so recorded but NOT GATED: {printable(tools)}" if tools else None


def read_file(path: str) -> bytes:
    """Enough of a rules file to tell whether it is too large."""
    with open(path, "rb") as file:  # noqa: PTH123 (pathlib takes long to import)
        return file.read(_FILE_BYTES + 1)


def _answers_on_line(
    found: list[CallPart], call: ToolCall, rules: list[Rule]
) -> Iterator[PartAnswer]:
    """A pattern that gates or denies may span several commands, as `*curl*|*sh` does."""
    line = CallPart(found[0].values, ShellCommand(parts.line_of(call) or ""))
    for rule in (each for each in rules if parts.COMMAND in each.match.patterns):
        covers = partial(rule.match.covers, call=call)
        if rule.then is not True and covers(line) and not any(map(covers, found)):
            yield PartAnswer(line, rule, rule.then)


def _denial(call: ToolCall, answer: PartAnswer) -> ActionRefused:
    """It is `unclear-line` if the command might run once it is written out."""
    part, rule, _ = answer
    if (command := part.command) is None:
        message = f"The rules do not allow this call of {quoted(call.tool)}."
        return ActionRefused("denied-tool", message)
    message, doubt = f"The rules do not allow {quoted(command.text, 200)}", command.doubt
    written = [*command.words[:1], *(each for each in command.words[1:] if each.known)]
    if rule and not rule.match.covers(part._replace(command=command._replace(words=written)), call):
        doubt = "an expansion could make it a command that they deny"
    if doubt:
        return ActionRefused("unclear-line", f"{message}, since {doubt}.")
    return ActionRefused("denied-tool", f"{message}.")


def keep_servers_apart(servers: Mapping[str, Rules]) -> None:
    """Raises ValueError if what was permitted for one server's tool could run another's."""
    for (name, rules), (other_name, others) in combinations(servers.items(), 2):
        for (tool, one), (other_tool, other) in product(rules.gated(), others.gated()):
            both = f"{name}'s {tool}", f"{other_name}'s {other_tool}"
            _keep_events_apart((both[0], one), (both[1], other))
            action, other_action = fold(one.action or tool), fold(other.action or other_tool)
            alike = action == other_action or has_wildcards(action + other_action)
            if one.event.text == other.event.text and alike and not one.approval_only:
                message = "could be one action on one event, so give them different events"
                raise ValueError(f"{both[0]} and {both[1]} {message}")


def _rules(settings: dict[str, Any], opens: bool) -> Rules:
    _check(settings, SETTINGS, "the file")
    if "default" not in settings:
        raise ValueError('begin with default = "allow" or "deny", for the calls with no rule')
    default = _one_of(settings["default"], "default", "allow", "deny")
    wait = settings.get("wait", _WAIT_SECONDS)
    if wait != wait or not 0 <= wait <= _LONGEST_WAIT_SECONDS:  # the first is true of NaN
        raise ValueError(f"wait takes 0 to {_LONGEST_WAIT_SECONDS} seconds")
    mode = _mode(settings, "enforce")
    rules, tools = [], with_rule_sets(settings.get("tools", {}), settings.get("use", {}))
    if len(set(map(fold, tools))) < len(tools):
        raise ValueError("a tool is listed twice; case is ignored")
    for tool, tables in tools.items():
        try:
            own = [_rule(tool, table, opens, mode) for table in listed(tables)]
            if not all(rule.match for rule in own[:-1]):
                raise ValueError("a rule without `match` takes every call, so put it last")
            for (first, one), (second, other) in combinations(enumerate(own, 1), 2):
                if shadows(one.match, other.match):
                    which = f", for {' '.join(other.match.runs[0])}," if other.match.runs else ""
                    cause = f"can never match, unless it is before {first}"
                    raise ValueError(f"rule {second}{which} {cause}")
        except ValueError as error:
            raise ValueError(f"tools.{tool}: {error}") from None
        rules += own
    rules.sort(key=lambda rule: has_wildcards(rule.tool))
    secret = settings.get("secret", "")
    table = {n: v for n, v in settings.items() if n not in ("secret", "use")} | {"tools": tools}
    read = Rules(rules, default == "allow", float(wait), lambda: secret, table)
    for pair in combinations(read.gated(), 2):
        _keep_events_apart(*pair)
    return read


def _rule(tool: str, given: object, opens: bool, mode: str) -> Rule:
    if not isinstance(given, dict):
        raise ValueError("a rule is a table")
    table = dict(given)
    table |= {name: listed(value) for name, value in table.items() if _GATED.get(name) is list}
    if table.get("runs") == []:
        raise ValueError("runs takes one or more commands")
    facts = None if "allow" in table else table.pop("facts", None)
    if "allow" in table:
        _check(table, _MATCH | {"allow": bool}, "a rule with `allow`")
    elif table.get("approval_only") is True:
        _check(table, _GATED, "a rule with `approval_only`", without=_NEEDS_WITNESSES)
    else:
        _check(table, _GATED, "a rule", without=["repeat"])
        if opens and table.setdefault("open", True):
            table.setdefault("deadline", _DEADLINE)
    matched, runs = table.pop("match", {}), table.pop("runs", [])
    match = read_match(tool, matched, runs, exact=table.get("allow") is True)
    if "allow" in table:
        return Rule(tool, match, table["allow"])
    table["facts"] = None if facts is None else read_facts(facts, match)
    return Rule(tool, match, _gated(tool, table | {"mode": _mode(table, mode)}))


def _mode(table: dict[str, Any], default: str) -> str:
    return _one_of(table.get("mode", default), "mode", "enforce", "shadow")


def _one_of(given: str, setting: str, one: str, other: str) -> str:
    if given not in (one, other):
        raise ValueError(f'{setting} takes "{one}" or "{other}", in lower case, not {given[:40]!a}')
    return given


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
    if fold(tool) in (*ANY_SHELL, ANY_EDITOR):  # one action, whatever a host calls the tool
        table.setdefault("action", tool)
    labels = table.get("labels", {})
    if not all(isinstance(each, str) for each in labels.values()):
        raise ValueError("each label takes text, in quotes")
    templates: dict[str, Any] = {
        "event": EventTemplate(nfc(event)),
        "question": Template(table["question"]) if "question" in table else None,
        "labels": {name: Template(text) for name, text in labels.items()},
    }
    return Gated(**table | templates)


def _check(
    table: dict[str, Any], kinds: Mapping[str, Any], what: str, without: Sequence[str] = ()
) -> None:
    kinds = {name: kind for name, kind in kinds.items() if name not in without}
    for name, value in table.items():
        if name not in kinds:
            others = did_you_mean(name, kinds) or f", only {', '.join(kinds)}"
            raise ValueError(f"{what} has no setting {quoted(name)}{others}")
        texts = not isinstance(value, list) or all(isinstance(each, str) for each in value)
        if not (isinstance(value, kinds[name]) and texts):
            raise ValueError(f"{name} takes {KINDS[kinds[name]]}")


def _keep_events_apart(first: tuple[str, Gated], second: tuple[str, Gated]) -> None:
    """Refuses two rules that could reach one event, unless template and policy are the same."""
    (tool, one), (other_tool, other) = first, second
    if one.event.text == other.event.text:
        if one.approval_only and other.approval_only:
            return  # no call is under both, and each call has its own event
        if fold(one.policy) != fold(other.policy) or one.approval_only != other.approval_only:
            raise ValueError(f"{tool} and {other_tool} share an event, so they need one policy")
    elif one.event.overlaps(other.event):
        raise ValueError(
            f"an argument could turn {quoted(one.event.text)} of {tool} into "
            f"{quoted(other.event.text)} of {other_tool}; begin each with its own word and a /"
        )
