"""Words a notice for people, with users' text made harmless."""

import json
import re
from collections.abc import Callable
from typing import Any

from cowitness.common.text import counted, printable
from cowitness.consensus import ConsensusVerdict
from cowitness.consensus.format.durations import in_words
from cowitness.gateway.calls import FACTS
from cowitness.ledger import wording
from cowitness.ledger.serving import Notice

Data = dict[str, Any]

_SHOWN_NAMES = 8
_SHOWN_FACTS = 12
_SHOWN_CHARACTERS = 200
_QUOTING = ("event.escalated", "memory.conflict")
"""The types whose content is listed by who said it."""
_FULL_WIDTH = 0xFEE0  # from an ASCII sign to its look-alike, which no markup reads
_MARKUP = re.compile(r"[<>&@#*`~|\[\]\\$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def worded(notice: Notice) -> tuple[str, str]:
    """The title, which may become a mail's header, holds nothing that a user wrote.

    Services group by it, so it is another for each incident, and the same once that is over.
    """
    data, (title, describe) = notice.data, _WORDING[notice.type]
    lines = ["This no longer stands."] if data["open"] is False else []
    lines += ["Reminder: this still waits."] if data.get("reminder") else []
    lines += describe(data)
    lines += [f"Open it: {data['link']}"] if "link" in data else []
    for source, said in list((data.get("content") or {}).items())[:_SHOWN_NAMES]:
        label = f"From {inert(source)}" if notice.type in _QUOTING else source.capitalize()
        lines.append(f"{label}: {inert(_spelled(said))}")
        if label == "Arguments":
            lines += _facts(said)
    lines.append(f"Entry {data['index']} of {inert(data['origin'])}, at {notice.timestamp}")
    return f"cowitness: {title} ({notice.incident})", "\n".join(lines)


def _facts(arguments: object) -> list[str]:
    """Each has a line of its own, since the arguments are cut short."""
    facts = arguments.get(FACTS) if isinstance(arguments, dict) else None
    listed = list(facts.items())[:_SHOWN_FACTS] if isinstance(facts, dict) else []
    return [f"{FACTS}.{inert(name)}: {inert(_spelled(fact))}" for name, fact in listed]


def _escalation(data: Data) -> list[str]:
    return [
        f"Event: {inert(data['event'])}",
        data["directive"],
        f"Witnesses: {_safe(wording.names(*data['witnesses']))}",
        _resolvers(data),
    ]


def _held_up(data: Data) -> list[str]:
    lines = [f"Event: {inert(data['event'])}"]
    if data["open"]:
        lines.append(f"Held up: {_safe(wording.held_up(data['why']))}.")
        lines.append(_resolvers(data))
    return lines


def _resolvers(data: Data) -> str:
    return f"May resolve: {_safe(wording.people(data['resolvers'], data['teams']))}"


def _failure(data: Data) -> list[str]:
    role = "Oracle" if data["oracle"] else "Witness"
    lines = [f"Event: {inert(data['event'])}", f"{role}: {inert(data['witness'])}"]
    if data["open"] is None:
        lines.append("The event was decided without it.")
    elif data["open"]:
        lines.append("It can still answer." + _without_link(data, "the cause", "status"))
    return lines


def _without_link(data: Data, what: str, command: str) -> str:
    """Where no console is hosted, the way to read on is a command."""
    return "" if "link" in data else f"\nRead {what} with: cowitness {command}"


def _conflict(data: Data) -> list[str]:
    authors = [f"Memory {each['id']} is by {inert(each['by'])}" for each in data["memories"]]
    return [f"Room: {inert(data['room'])}", f"Conflict: {data['conflict']}", *authors]


def _action(data: Data, advice: str) -> list[str]:
    lines = [
        f"{name.capitalize()}: {inert(data[name])}"
        for name in ("event", "action", "actor", "ref")
        if data[name]
    ]
    if data["labels"]:
        lines.append(f"Labels: {_safe(wording.labels(data['labels']))}")
    return [*lines, advice] if data["open"] else lines


def _request(data: Data) -> list[str]:
    who = _safe(wording.people(data["approvers"], data["teams"]))
    needs = f"It needs {counted(data['needed'], 'approval')} from: {who}"
    if not data["needed"]:
        needs = "It waits for whoever denied an earlier call."
    read = _without_link(data, f"request {data['statement'][:12]}", "approvals")
    return _action(data, needs + read)


def _stranded(data: Data) -> list[str]:
    read = _without_link(data, f"request {data['statement'][:12]}", "approvals --stranded")
    return _action(data, f"As things stand, the gate would refuse it ({data['obstacle']}).{read}")


def _superseded(data: Data) -> list[str]:
    now = "is now on another claim" if ConsensusVerdict(data["verdict"]).proceeds else "is gone"
    return _action(data, f"The PROCEED that it ran on {now}. Review it, and perhaps undo it.")


def _unfinished(data: Data) -> list[str]:
    return _action(data, "Check what happened. Then release it to run again, or close it.")


def _privilege(data: Data) -> list[str]:
    lines = [f"{data['kind'].capitalize()}: {inert(data['name'])}", f"By: {inert(data['by'])}"]
    if "version" in data:
        lines.append(f"Version: {data['version']}")
    if "key" in data:
        lines.append(f"Key: {data['key']}")
    if data.get("replaces_keys"):
        lines.append("Keys: replaced")
    before = data.get("before")
    for term, value in data.get("after", {}).items():
        if before and before[term] != value:
            change = "replaced" if term == "key" else f"{_term(before[term])} → {_term(value)}"
            lines.append(f"{term.capitalize()}: {change}")
        elif value and not before and term != "key":
            lines.append(f"{term.capitalize()}: {_term(value)}")
    return lines


def _term(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return _safe(wording.names(*value)) if value and type(value) is list else inert(value or "none")


def _erasure(data: Data) -> list[str]:
    return [f"{n.capitalize()}: {inert(data[n])}" for n in ("event", "memory", "by") if n in data]


def _retention(data: Data) -> list[str]:
    age = data["min_age"]
    what = f"minimum age of {in_words(round(age * 10**6))}" if age else "legal hold"
    labels = _safe(wording.labels(data["labels"]))
    events = f"Labels: {labels}" if labels else "It is for every event."
    return [
        f"{'Lifted' if data['lifted'] else 'Added'}: the {what} of entry {data['retention']}",
        f"Event: {inert(data['event'])}" if data["event"] else events,
        f"By: {inert(data['by'])}",
    ]


_WORDING: dict[str, tuple[str, Callable[[Data], list[str]]]] = {
    "event.escalated": ("An event waits for a person", _escalation),
    "event.held_up": ("An event is held up", _held_up),
    "witness.failed": ("A witness failed", _failure),
    "action.stranded": ("A request can no longer run", _stranded),
    "memory.conflict": ("Two memories conflict", _conflict),
    "action.requested": ("An action waits for approval", _request),
    "action.superseded": ("An action's verdict was superseded", _superseded),
    "action.failed": ("An action failed", _unfinished),
    "action.in_doubt": ("An action has not reported back", _unfinished),
    "privilege.changed": ("Privileges changed", _privilege),
    "content.erased": ("Content was erased", _erasure),
    "retention.changed": ("What is kept from erasure changed", _retention),
}


def inert(text: str) -> str:
    """One line that mentions nobody and is no link or markup.

    Apprise escapes text for services that it knows to read markup, but others read it unasked.
    """
    line = printable(text[:_SHOWN_CHARACTERS]) + ("…" if len(text) > _SHOWN_CHARACTERS else "")
    return _MARKUP.sub(lambda sign: chr(ord(sign[0]) + _FULL_WIDTH), line)


def _spelled(said: Any) -> str:
    return said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)


def _safe(phrase: wording.Phrase) -> str:
    """The phrase with each part made inert, and with no more than a few names in a list."""
    text = ""
    for kind, part, value in phrase.parts:
        text += ", ".join(map(inert, value[:_SHOWN_NAMES])) if kind == "names" else inert(part)
        if kind == "names" and len(value) > _SHOWN_NAMES:
            text += f" and {len(value) - _SHOWN_NAMES} more"
    return text
