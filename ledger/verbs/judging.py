"""Asking a user's own witness, oracle or verifier, and signing its answer, or that it gave none."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, cast

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import quoted
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format import limits
from cowitness.consensus.records.events import Failure, FindingResult
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim, Duration
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.declarations import verb
from cowitness.ledger.drafts import Drafts
from cowitness.ledger.judging import (
    Answer,
    Command,
    Finding,
    Model,
    Oracle,
    Question,
    Verifier,
    Witness,
)
from cowitness.ledger.judging.budget import within
from cowitness.ledger.judging.command import ask_claim, ask_verifier, environment
from cowitness.ledger.judging.interface import DoesNotKnow, NoAnswer, WrongModel
from cowitness.ledger.judging.model import claim_by_model, finding_by_model
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.results.briefs import Brief, find_claim
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.views import Receipt
from cowitness.ledger.verbs.batch import Batch
from cowitness.ledger.verbs.disputes import DisputeVerbs

BUDGET_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Answered(Receipt):
    """What was signed for one that was asked. `claim` is the one upheld or given."""

    event: str
    result: FindingResult | Literal["claimed", "abstained", "failed"]
    claim: dict[str, Any] | None = None
    reason: str | None = None


class Judging(DisputeVerbs):
    @verb
    def judge(
        self,
        event: str,
        verifier: Verifier | Command | Model,
        *,
        budget: Duration = BUDGET_SECONDS,
        by: str | None = None,
    ) -> Answered:
        """Gives a `verifier` the event's brief, signs its finding, and returns that.

        If it outlasts its `budget`, crashes or answers nonsense, the finding is "unable", with the
        cause as its reason, and the event goes to a person. Raises what `brief` and `file_finding`
        do, or `bad-model` as `witness` does.
        """
        seconds, brief = budget_of(verifier, budget), self.brief(event, by=by)
        try:
            if isinstance(verifier, Command):
                finding = ask_verifier(verifier, brief, seconds, self._environment(verifier))
                return self._file(brief, finding, by)
            if isinstance(verifier, Model):
                return self._file(brief, finding_by_model(verifier, brief, seconds), by)
            return self._file(brief, within(seconds, verifier, brief), by)
        except WrongModel:
            raise
        except (NoAnswer, InvalidInput) as failure:
            cause = _cause(failure)
        try:
            return self._file(brief, Finding("unable", cause), by)
        except Refused as refusal:
            raise Refused(refusal.code, f"{cause} {refusal.message}", refusal.hint) from None

    @verb
    def consult(
        self,
        event: str,
        oracle: Oracle | Command,
        *,
        budget: Duration = BUDGET_SECONDS,
        amend: bool = False,
        by: str | None = None,
    ) -> Answered:
        """Asks one of the event's oracles, signs its claim, and returns that.

        It abstains only if it says that it does not know. If it outlasts its `budget`, crashes or
        answers outside the form, it signs a failure with the cause, and keeps its seat. It may be
        asked again, and changing a claim takes `amend`. Raises `not-an-oracle`, `reopened`, or
        `no-answer` for a failure after an earlier answer, which then stands.
        """
        return self._claim("oracle", event, oracle, budget_of(oracle, budget), amend, by)

    @verb
    def witness(
        self,
        event: str,
        witness: Witness | Command | Model,
        *,
        budget: Duration = BUDGET_SECONDS,
        amend: bool = False,
        by: str | None = None,
    ) -> Answered:
        """Asks one of the event's witnesses, signs its claim, and returns that.

        It is shown nothing that another has said. It abstains, fails and may be asked again as in
        `consult`. Raises `not-a-witness`, `reopened`, `no-answer`, or `bad-model` if a model's
        provider refuses the key, the quota or the model.
        """
        return self._claim("witness", event, witness, budget_of(witness, budget), amend, by)

    def _claim(
        self,
        role: Literal["witness", "oracle"],
        event: str,
        asked: Witness | Command | Model,
        seconds: float,
        amend: bool,
        by: str | None,
    ) -> Answered:
        loaded = self._session.event(event, by)
        state, name = loaded.state, self._session.name(loaded.registry, by)
        manifest = state.manifest.record
        if name not in (manifest.witnesses if role == "witness" else manifest.oracles):
            message = f"The manifest of {quoted(state.event)} names no {role} {quoted(name)}."
            raise Refused("not-a-witness" if role == "witness" else "not-an-oracle", message)
        contents = self._session.contents(loaded)
        contents.salt(state)  # an erased event is refused before anyone is asked
        witness = name if role == "witness" else None
        question = _question(state, contents, witness)
        spoken = state.words.get(name, [])
        abstained = bool(spoken) and max(spoken, key=lambda word: word.depth).claim is None
        amend = abstained or (amend and bool(spoken))
        check = partial(drafting.normal_claim, policy=state.policy, witness=witness)
        try:
            if isinstance(asked, Command):
                answer = _answer(ask_claim(asked, question, seconds, self._environment(asked)))
            elif isinstance(asked, Model):
                answer = _answer(claim_by_model(asked, question, check, seconds))
            else:
                answer = _answer(within(seconds, asked, question))
            claim = check(answer.claim)[0]
            if state.policy.require_evidence and witness and not answer.evidence:
                raise NoAnswer.unusable("The policy requires evidence, and it cites none.")
            receipt = self._testify(state, name, answer.claim, answer.evidence, amend)
            return Answered(**vars(receipt), event=state.event, result="claimed", claim=claim)
        except WrongModel:
            raise
        except (NoAnswer, InvalidInput) as failure:
            cause, is_deliberate = _cause(failure), isinstance(failure, DoesNotKnow)
        if spoken:
            raise Refused("no-answer", cause, f"What {quoted(name)} said before stands.")
        if is_deliberate:
            receipt = self._testify(state, name, None, [Evidence(output=cause)], amend=False)
            return Answered(**vars(receipt), event=state.event, result="abstained", reason=cause)
        receipt = self._fail(loaded, contents, name, cause)
        return Answered(**vars(receipt), event=state.event, result="failed", reason=cause)

    def _testify(
        self,
        state: EventState,
        name: str,
        claim: Claim | None,
        evidence: Sequence[Evidence],
        amend: bool,
    ) -> Receipt:
        """Signs an answer, but only in the round whose question was asked."""

        def draft(batch: Batch, drafts: Drafts) -> None:
            if drafts.event(state.event, name).round != state.round.start.id:
                raise _reopened(state)
            if claim is None:
                drafts.testify(state.event, {}, {}, name, evidence, amend)
            else:
                batch.attest(state.event, claim, evidence=evidence, amend=amend, by=name)

        return self._write(draft)

    def _fail(self, loaded: LoadedEvent, contents: Contents, name: str, cause: str) -> Receipt:
        """Signs a failure. Past the limit on those, it returns the receipt of the last."""
        state, earlier = loaded.state, loaded.state.failures.get(name, [])
        if len(earlier) >= limits.STATEMENTS_PER_SPEAKER:
            return self._session.send(Submission(earlier[-1]))
        digest, data = drafting.document(contents.salt(state), reason=cause)
        terms = {"event": state.event, "manifest": state.round.start.id, "content": digest}
        blobs = {digest: data}
        failure = self._session.draft(Failure, loaded.registry, name, blobs, **terms)
        try:
            return self._session.send(failure)
        except Refused as refusal:
            if refusal.code != "stale":
                raise
            raise _reopened(state) from None

    def _environment(self, command: Command) -> dict[str, str]:
        backend = self._session.backend
        on_postgres = isinstance(backend, LocalBackend) and not backend.store.path
        return environment(command.pass_env, ledger_on_postgres=on_postgres)

    def _file(self, brief: Brief, finding: object, by: str | None) -> Answered:
        if not isinstance(finding, Finding) or not isinstance(finding.reason, str):
            raise NoAnswer.unusable("It is not a finding with a reason.")
        upheld = None if finding.claim is None else find_claim(brief, finding.claim)
        result, reason = finding.result, finding.reason
        receipt = self.file_finding(brief, result, claim=upheld, reason=reason, by=by)
        claim = upheld.claim if upheld else None
        return Answered(
            **vars(receipt), event=brief.event, result=result, claim=claim, reason=reason
        )


def budget_of(asked: object, budget: Duration) -> float:
    """The caller's own mistakes are raised, rather than signed as the other side's failure."""
    if not isinstance(asked, Command | Model) and not callable(asked):
        raise InvalidInput("bad-record", "Only a function, a Command or a Model can be asked.")
    seconds = drafting.seconds(budget, "A budget")
    if not seconds:
        raise InvalidInput("bad-duration", "A budget must be longer than no time at all.")
    return seconds


def _question(state: EventState, contents: Contents, witness: str | None) -> Question:
    """For a witness, or else an oracle. A witness is not even told the others' fields."""
    form = state.policy.form.for_witness(witness)
    names = set(form.specs)
    if witness is None:
        names.update(*(word.record.fields for words in state.words.values() for word in words))
    typed = form.specs and (witness or state.policy.rulebook > 1)
    return Question(
        state.event,
        sorted(names),
        contents.document(state, state.manifest).get("question"),
        form.schema() if typed else None,
        dict(state.manifest.record.labels),
    )


def _reopened(state: EventState) -> Refused:
    return Refused("reopened", f"{quoted(state.event)} was reopened meanwhile.", "Ask again.")


def _answer(said: object) -> Answer:
    answer = said if isinstance(said, Answer) else Answer(cast(Claim, said))
    cited = answer.evidence
    if not isinstance(cited, list | tuple) or not all(isinstance(i, Evidence) for i in cited):
        raise NoAnswer.unusable("Its evidence is not a list of Evidence.")
    return answer


def _cause(failure: NoAnswer | InvalidInput) -> str:
    return str(failure if isinstance(failure, NoAnswer) else NoAnswer.unusable(failure.message))
