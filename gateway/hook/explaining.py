"""Says which rule applies to each command of a line, and why."""

from collections.abc import Iterator

from cowitness.common.errors import CowitnessError
from cowitness.common.text import counted, quoted
from cowitness.gateway.calls import ToolCall, not_run
from cowitness.gateway.facts.gathering import GatedLine
from cowitness.gateway.rules import Gated, PartAnswer, Rule, Rules


def explain(rules: Rules, call: ToolCall) -> Iterator[str]:
    """Two lines for each answer, and then what the hook would do. It runs nothing."""
    for answer in rules.answers(call):
        yield f"{_verdict(answer.then):8} {str(answer.part) or call.arguments['command']}"
        yield f"{'':8} {_reason(answer, rules)}"
    try:
        rule = rules.gate_for(call)
        if rule and rule.facts and rule.mode != "shadow":
            GatedLine.of(rule.facts, call)
    except CowitnessError as refusal:
        yield not_run(refusal)
        return
    if rule is None:
        yield "The line runs."
    elif rule.mode == "shadow":
        yield f"The line runs at once, and is recorded under the policy {quoted(rule.policy)}."
    else:
        yield f"The line runs only if the policy {quoted(rule.policy)} permits it."


def _verdict(then: bool | Gated) -> str:
    if isinstance(then, Gated):
        return "shadow" if then.mode == "shadow" else "gated"
    return "allowed" if then else "denied"


def _reason(answer: PartAnswer, rules: Rules) -> str:
    command, rule = answer.part.command, answer.rule
    reason = _named(rule, rules) if rule else "by default, since no rule covers it"
    if command and command.doubt:
        return f"{reason}; it could be any command, since {command.doubt}"
    if command and command.is_guess:
        return f"{reason}; a wrapper may run these words"
    if command and command.settings and answer.then is not True:
        return f"{reason}; {command.settings[0].text} may change what it does"
    return reason


def _named(rule: Rule, rules: Rules) -> str:
    place = [each for each in rules.rules if each.tool == rule.tool].index(rule) + 1
    terms = [f"runs {quoted(' '.join(words))}" for words in rule.match.runs]
    for name, patterns in rule.match.patterns.items():
        terms += (f"{name} matches {quoted(each)}" for each in patterns)
    more = f", and {counted(len(terms) - 4, 'other')}" if len(terms) > 4 else ""
    return f"by rule {place} of tools.{rule.tool}: {', '.join(terms[:4]) or 'any call'}{more}"
