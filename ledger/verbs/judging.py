"""Verbs that ask a user's own witness, oracle or verifier, and sign its answer or its failure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Unpack, get_args

from cowitness.common.errors import InvalidInput, Refused
from cowitness.common.text import quoted
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format import limits
from cowitness.consensus.records.events import Failure
from cowitness.ledger.backend import Submission
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Duration
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.declarations import verb
from cowitness.ledger.drafts import Drafts, KnownEvent
from cowitness.ledger.judging import Command, Finding, Model, Oracle, Verifier, Witness
from cowitness.ledger.judging.answering import (
    BUDGET_SECONDS,
    Answered,
    Answerer,
    AnsweringRole,
    budget_of,
    cause_of,
    claim_from,
    finding_from,
    question_for,
)
from cowitness.ledger.judging.following import AnswerLoop
from cowitness.ledger.judging.interface import DoesNotKnow, NoAnswer, WrongModel
from cowitness.ledger.judging.panel import ask_panel
from cowitness.ledger.results.briefs import Brief, find_claim
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.search import Search
from cowitness.ledger.results.views import Receipt, Status
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.batch import AskOptions, Batch
from cowitness.ledger.verbs.disputes import DisputeVerbs
from cowitness.ledger.verbs.opening import OpeningVerbs


class JudgingVerbs(DisputeVerbs, OpeningVerbs):
    """The verbs that ask witnesses, oracles and verifiers."""

    @verb
    def ask(
        self,
        event: str,
        question: str | None,
        witnesses: Mapping[str, Witness | Command | Model | str],
        *,
        budget: Duration = BUDGET_SECONDS,
        stop_early: bool = False,
        **options: Unpack[AskOptions],
    ) -> Status:
        """Open an event, ask its witnesses at once, sign their answers and return the status.

        Each is asked as in `witness`, and why one gives no claim is logged as a warning. Calling it
        again asks those who are silent or failed and, while the event is halted, those who
        abstained. It never asks one who lost their seat in a reopening.

        Args:
            witnesses: For each name a function, a `Command`, a `Model` or a model's name.
            budget: The time that each answer may take.
            stop_early: Ask only as many at a time as could settle the vote, the heaviest first and
                otherwise in the order given. The rest stay silent.

        Raises what `open` does, or `bad-model`.
        """
        if not isinstance(witnesses, Mapping):
            raise InvalidInput("bad-record", "Give the witnesses as {name: function or model}.")
        by = options.get("by")
        registry, panel = self._session.registry(by), {}
        for name, given in witnesses.items():  # nothing is opened that cannot be answered
            known = registry.principal(name)
            self._session.signer(known)
            panel[known.name] = Model(given) if isinstance(given, str) else given
            budget_of(panel[known.name], budget)
        self.open(event, list(witnesses), question=question, **options)
        ask_panel(
            self._session.event(event, by),
            panel,
            self._session.name(registry, by),
            lambda name: self.witness(event, panel[name], budget=budget, by=name),
            partial(self.status, event, by=by),
            stop_early,
        )
        return self.status(event, by=by)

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
        """Ask one of an event's witnesses, and sign its claim.

        It is shown nothing that another has said, and abstains only if it says that it does not
        know. If it is late, crashes or answers outside the form, a failure is signed with the
        cause. It then keeps its seat, and may be asked again.

        Args:
            budget: The time that each answer may take.
            amend: Replace an earlier claim. Both stay on record.

        Raises `not-a-witness`, `reopened`, `no-answer` for a failure after an earlier answer, which
        then stands, or `bad-model` if a model's provider refuses the key, the quota or the model.
        """
        return self._claim("witness", self._session.event(event, by), witness, budget, amend, by)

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
        """Ask one of an event's oracles, and sign its claim.

        It abstains, fails and may be asked again as in `witness`.

        Args:
            budget: The time that each answer may take.
            amend: Replace an earlier claim. Both stay on record.

        Raises `not-an-oracle`, `reopened` or `no-answer`.
        """
        return self._claim("oracle", self._session.event(event, by), oracle, budget, amend, by)

    @verb
    def judge(
        self,
        event: str,
        verifier: Verifier | Command | Model,
        *,
        budget: Duration = BUDGET_SECONDS,
        by: str | None = None,
    ) -> Answered:
        """Give a verifier the event's brief, and sign its finding.

        If it outlasts its `budget`, crashes or answers nonsense, the finding is "unable", with the
        cause as its reason, and the event goes to a person.

        Args:
            budget: The time that each answer may take.

        Raises what `brief` and `file_finding` do, or `bad-model` as `witness` does.
        """
        seconds, brief = budget_of(verifier, budget), self.brief(event, by=by)
        try:
            return self._file(brief, finding_from(verifier, brief, seconds, self._session), by)
        except WrongModel:
            raise
        except (NoAnswer, InvalidInput) as failure:
            cause = cause_of(failure)
        try:
            return self._file(brief, Finding("unable", cause), by)
        except Refused as refusal:
            raise Refused(refusal.code, f"{cause} {refusal.message}", refusal.hint) from None

    @verb
    def follow(
        self,
        role: AnsweringRole,
        answerer: Answerer,
        *,
        budget: Duration = BUDGET_SECONDS,
        idle: Duration | None = None,
        by: str | None = None,
    ) -> Iterator[Answered]:
        """Answer each event that waits for you in a role, oldest first, and then wait for more.

        Each is handled as in `witness`, `consult` or `judge`, and a restart misses nothing. It
        waits out an outage, and passes over an event that it cannot sign; both are logged as
        warnings. It comes back to such an event, and to one on which the answerer failed, after
        growing pauses, for as long as that event waits.

        Args:
            budget: The time that each answer may take.
            idle: Stop after this long without a new event. By default it never stops.

        Raises `missing-role`, `revoked`, `no-private-key` or `bad-model`.
        """
        return iter(answer_loop(self, role, answerer, budget, idle, by))

    @verb
    def waiting_for(self, role: AnsweringRole, *, by: str | None = None) -> dict[str, int]:
        """Internal. The events that wait for you in a role, each with its round or, for a brief, 0.

        Raises `missing-role` or `revoked`.
        """
        registry = self._session.registry(by)
        name = registry.require(self._session.name(registry, by), role).name
        if role == "verifier":
            return dict.fromkeys(self.briefs(by=name), 0)
        return {
            terms.event: terms.round
            for terms in self.awaiting(by=name)
            if name in (terms.witnesses if role == "witness" else terms.oracles)
        }

    @verb
    def answer_if_waiting(
        self, role: AnsweringRole, answerer: Answerer, budget: Duration, event: str
    ) -> Answered | None:
        """Internal. As `witness`, `consult` or `judge`, unless the event no longer waits for you.

        Another process with the same key may answer first. This one then signs nothing.
        """
        asked: Any = answerer
        try:
            if role == "verifier":
                is_due = event in self.briefs()
                return self.judge(event, asked, budget=budget) if is_due else None
            loaded = self._session.event(event)
            if Search(awaiting=self._session.name(loaded.registry, None)).matches(loaded):
                return self._claim(role, loaded, asked, budget, False, None)
        except Refused:
            if event in self.waiting_for(role):
                raise
        return None

    def _claim(
        self,
        role: Literal["witness", "oracle"],
        loaded: LoadedEvent,
        asked: Witness | Command | Model,
        budget: Duration,
        amend: bool,
        by: str | None,
    ) -> Answered:
        seconds = budget_of(asked, budget)
        state, name = loaded.state, self._session.name(loaded.registry, by)
        manifest = state.manifest.record
        if name not in (manifest.witnesses if role == "witness" else manifest.oracles):
            message = f"The manifest of {quoted(state.event)} names no {role} {quoted(name)}."
            raise Refused("not-a-witness" if role == "witness" else "not-an-oracle", message)
        contents = self._session.contents(loaded)
        salt = contents.salt(state)  # an erased event is refused before anyone is asked
        witness = name if role == "witness" else None
        question = question_for(state, contents, witness)
        spoken = state.words.get(name, [])
        if not spoken:  # then its claim can be signed without a second read
            known = KnownEvent(state.manifest, state.policy, salt, state.round.start.id)
            self._recent.keep(loaded.registry, {state.subject: known})
        abstained = bool(spoken) and max(spoken, key=lambda word: word.depth).claim is None
        amend = abstained or (amend and bool(spoken))
        check = partial(drafting.normal_claim, policy=state.policy, witness=witness)
        try:
            answer = claim_from(asked, question, check, seconds, self._session)
            claim, spelled = check(answer.claim)
            receipt = self._testify(state, name, claim, spelled, answer.evidence, amend)
            return Answered(**vars(receipt), event=state.event, result="claimed", claim=claim)
        except WrongModel:
            raise
        except (NoAnswer, InvalidInput) as failure:
            cause, is_deliberate = cause_of(failure), isinstance(failure, DoesNotKnow)
        if spoken:
            raise Refused("no-answer", cause, f"What {quoted(name)} said before stands.")
        if is_deliberate:
            receipt = self._testify(state, name, {}, {}, [Evidence(output=cause)], amend=False)
            return Answered(**vars(receipt), event=state.event, result="abstained", reason=cause)
        receipt = self._fail(loaded, contents, name, cause)
        return Answered(**vars(receipt), event=state.event, result="failed", reason=cause)

    def _testify(
        self,
        state: EventState,
        name: str,
        claim: dict[str, Any],
        spelled: dict[str, Any],
        evidence: Sequence[Evidence],
        amend: bool,
    ) -> Receipt:
        """Signs a normal claim, or with {} abstains, but only in the round that was asked about."""

        def draft(batch: Batch, drafts: Drafts) -> None:
            if drafts.event(state.event, name).round != state.round.start.id:
                raise _reopened(state)
            drafts.testify(state.event, claim, spelled, name, evidence, amend)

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

    def _file(self, brief: Brief, finding: Finding, by: str | None) -> Answered:
        upheld = None if finding.claim is None else find_claim(brief, finding.claim)
        result, reason = finding.result, finding.reason
        receipt = self.file_finding(brief, result, claim=upheld, reason=reason, by=by)
        claim = upheld.claim if upheld else None
        return Answered(
            **vars(receipt), event=brief.event, result=result, claim=claim, reason=reason
        )


def answer_loop(
    ledger: JudgingVerbs,
    role: AnsweringRole,
    answerer: Answerer,
    budget: Duration,
    idle: Duration | None,
    by: str | None,
) -> AnswerLoop:
    """What `follow` runs, for a caller that takes its steps one by one."""
    if role not in get_args(AnsweringRole):
        raise InvalidInput("bad-record", 'Follow as "witness", "oracle" or "verifier".')
    verbs: dict[str, Callable[..., Answered]] = {
        "witness": ledger.witness,
        "oracle": ledger.consult,
        "verifier": ledger.judge,
    }
    seconds = budget_of(answerer, budget)
    return AnswerLoop(
        session_of(ledger),
        role,
        lambda event: verbs[role](event, answerer, budget=seconds, by=by),
        partial(ledger.waiting_for, role, by=by),
        idle,
        by,
    )


def _reopened(state: EventState) -> Refused:
    return Refused("reopened", f"{quoted(state.event)} was reopened meanwhile.", "Ask again.")
