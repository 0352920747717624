"""Finds the one event for a gated call, and opens, joins or reopens it."""

from typing import Any

from cowitness.common.text import fold, nfc, quoted
from cowitness.gateway import checks
from cowitness.gateway.calls import ToolCall, as_text, digest, spelled
from cowitness.gateway.rules import SPELLING_LABEL, Gated, Rules
from cowitness.gateway.spellings import Spellings, agree
from cowitness.ledger import (
    ActionRefused,
    Ledger,
    NotFound,
    Refused,
    Status,
    recorded_arguments,
)

_STALE = {
    "too-old": "The witnesses' answers are too old for the action.",
    "policy-changed": "The policy has changed.",
}


class CallEvent:
    """The event of one call by `caller`, whom `ledger` acts as, to a tool of `server`."""

    def __init__(
        self,
        ledger: Ledger,
        caller: str,
        rules: Rules,
        rule: Gated,
        call: ToolCall,
        server: str | None,
    ) -> None:
        self._ledger, self._rules, self._rule, self._server = ledger, rules, rule, server
        self.call, self.action = call, rule.action or call.tool
        self._caller = caller
        self.id = self._id_of(call)
        # The id leaves out null arguments, unless release 0.2 made an event with them.
        if None in call.arguments.values() and self.status() is None:
            self.id = self._id_of(call.without_nulls())
        # A host's command often fails, and the person who approves its retry can judge that.
        retry = rule.approval_only and call.home is not None
        self._denial: ActionRefused | None = None
        if rule.repeat or retry:
            self.id, self._denial = ledger.next_in_series(
                self.id, rule.policy, self.action, repeat=rule.repeat, retry=retry
            )

    def status(self) -> Status | None:
        try:
            return self._ledger.status(self.id)
        except NotFound as error:
            if error.code != "unknown-event":
                raise
            return None

    def open_or_join(self, status: Status | None) -> None:
        """Opens it if there is no `status`. Raises unless it is the one event for this call."""
        rule, call, ledger = self._rule, self.call, self._ledger
        if rule.approval_only:  # the caller is the one witness, and says what it wants to run
            rule, spellings = rule._replace(witnesses=[self._caller]), None
        else:
            spellings = Spellings(ledger, rule.event, self._rules.secret())
        if status is None and spellings:
            spellings.require_first(self.id, call, None)
        if status is None and rule.open:
            question, labels = self._question_and_labels(rule)
            index = ledger.open(  # which refuses an event that has other terms
                self.id,
                rule.witnesses,
                policy=rule.policy,
                oracles=rule.oracles,
                deadline=checks.deadline(rule),
                question=question,
                arguments=None if rule.approval_only else rule.told(call),
                labels=labels | (spellings.label(call) if spellings else {}),
            ).index
        else:
            status = status or ledger.status(self.id)
            index = status.index
        if spellings:  # also after opening it, since two spellings may have raced
            spellings.require_first(self.id, call, index)
        if status and rule.open:
            self._require_terms(status, rule)
        elif status and ledger.wrote_question(self.id):  # with its key, it could ask anything
            same = (e for _, e in self._rules.gated() if e.open and e.event.text == rule.event.text)
            self._require_terms(status, next(same, rule))
        if rule.approval_only:
            ledger.attest(self.id, self._own_claim())

    def reopen_if_stale(self, status: Status) -> bool:
        """Has the witnesses asked again, if an opener may. Returns whether a new round began."""
        own = (each for each in status.listed_actions if fold(each.action) == fold(self.action))
        reasons = [_STALE[e.code] for action in own for e in action.lacks if e.code in _STALE]
        # Until the deadline a witness that failed may still answer, so a retry reopens nothing.
        if status.verdict.halts and status.deadline_passed:
            reasons.append("Too few witnesses answered in time.")
        if not (reasons and self._rule.open):
            return False
        try:
            deadline = checks.deadline(self._rule)
            self._ledger.reopen(self.id, reason=reasons[0], deadline=deadline, as_opener=True)
        except Refused:
            return self._ledger.status(self.id).round > status.round  # another call was quicker
        if self._rule.approval_only:
            self._ledger.attest(self.id, self._own_claim())
        return True

    def require_not_denied(self) -> None:
        """Under `approval_only` a changed call has a new event, which knows of no denial."""
        rule = self._rule
        if self._denial:
            raise self._denial
        if not rule.approval_only:
            return
        bound = {n: value for n, value in self.call.arguments.items() if n not in rule.free}
        claim = recorded_arguments(self._own_claim())
        for denied in self._ledger.denied_calls(rule.event.prefix):
            if denied.event != self.id and denied.claim == claim and agree(denied.arguments, bound):
                raise denied.refusal

    def _id_of(self, call: ToolCall) -> str:
        """Under `approval_only`, the id ends in a digest of the caller and its whole call."""
        secret = self._rules.secret()
        filled = self._rule.event.fill(call, secret)
        if not self._rule.approval_only:
            return filled
        whole = [self._caller, call.spelling(), *filter(None, [self._server])]
        return f"{filled.rpartition('/')[0]}/{digest(spelled(whole), secret)}"

    def _own_claim(self) -> dict[str, str]:
        """What the caller attests under `approval_only`."""
        where = {"directory": self.call.directory, "server": self._server}
        return {"tool": fold(self.call.tool)} | {n: value for n, value in where.items() if value}

    def _require_terms(self, status: Status, rule: Gated) -> None:
        """Raises `event-exists` unless the event is just what the rule would have opened."""
        if status.erased or fold(status.policy) != fold(rule.policy):
            return  # the gate refuses these, and says why
        policy = self._ledger.policy(status.policy, version=status.policy_version)
        sides = [
            (rule.witnesses or policy.panel or (), status.witnesses),
            (rule.oracles or policy.fixed_oracles(), status.oracles),
        ]
        labels = {name: value for name, value in status.labels.items() if name != SPELLING_LABEL}
        question, own_labels = self._question_and_labels(rule)
        told = recorded_arguments(rule.told(self.call))
        differing = {
            "another question": status.question != question,
            "other labels": labels != own_labels,
            # Without `show`, an event that was told none has them in its id, question and labels.
            "other arguments": bool(status.arguments or rule.show)
            and _as_texts(status.arguments) != _as_texts(told),
            "other witnesses or oracles": any(
                set(map(fold, own)) != {fold(each.name) for each in its} for own, its in sides
            ),
        }
        for what, differs in differing.items():
            if differs:
                checks.check_names(self._ledger, rule)  # a misspelt name is the likelier cause
                message = f"{quoted(status.event)} was opened with {what}."
                raise ActionRefused("event-exists", message)

    def _question_and_labels(self, rule: Gated) -> tuple[str | None, dict[str, str]]:
        secret, call = self._rules.secret(), self.call
        question = nfc(rule.question.fill(call, secret)) if rule.question else None
        return question, {nfc(k): nfc(text.fill(call, secret)) for k, text in rule.labels.items()}


def _as_texts(arguments: dict[str, Any]) -> dict[str, str]:
    """As an id holds them, in which 17 and "17" are one."""
    return {name: as_text(value) for name, value in arguments.items()}
