"""Manifests and testimony, drafted together and committed as one."""

from collections.abc import Iterable, Mapping
from typing import Any, Self, TypedDict, Unpack

from cowitness.common.errors import InvalidInput
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim, Duration
from cowitness.ledger.declarations import check_keywords
from cowitness.ledger.drafts import Cited, Drafts
from cowitness.ledger.results.views import Receipt


class AskOptions(TypedDict, total=False):
    """`EventOptions` without the question, which `ask` takes as an argument."""

    policy: str
    oracles: Iterable[str]
    deadline: Duration | None
    orgs: Iterable[str] | None
    labels: Mapping[str, str] | None
    arguments: Any
    by: str | None


class EventOptions(AskOptions, total=False):
    """The terms of a new event, as `open`, `join`, `ask` and a batch take them.

    Attributes:
        policy: How it is decided: majority (the default), unanimous, oracle, evidence, human, or
            a policy of your own.
        oracles: Systems of record, which overrule a vote. With a panel, the policy's are all asked.
        deadline: From now. Testimony after it is kept, but not counted.
        orgs: Limit the event to these organisations.
        question: What the witnesses are asked. Do not suggest an answer. It can be erased.
        labels: Such as the service's name. They stay in the log for good, so put no secret there.
        arguments: Values that the witnesses need, as a JSON object: the order to look up, but not
            the amount to confirm. They can be erased.
    """

    question: str | None


class Batch:
    """Statements that share one commit, made by `Ledger.batch`.

    It commits when its `with` block ends without an error: every statement, or none.
    """

    def __init__(self, drafts: Drafts) -> None:
        self._drafts, self._within_block = drafts, False
        self.receipts: list[Receipt] = []
        """One for each call, once the batch is committed."""

    def __enter__(self) -> Self:
        self._within_block = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self._within_block = False
        try:
            if kind is None and self._drafts.submissions:
                self.receipts = [ack.receipt() for ack in self._drafts.commit()]
        finally:
            self._drafts.clear()

    def open(
        self, event: str, witnesses: Iterable[str] = (), **options: Unpack[EventOptions]
    ) -> None:
        """Drafts a manifest. See `Ledger.open`."""
        options = reusable(options)
        by, orgs, deadline = options.get("by"), options.get("orgs"), options.get("deadline")
        registry = self._drafts.registry(by)
        policy = registry.policy(options.get("policy", "majority"))
        panel = [registry.principal(name).name for name in listed(witnesses) or policy.panel or ()]
        if not panel:
            raise InvalidInput("no-witnesses", "An event needs a witness.", "Name at least one.")
        if orgs == []:  # an empty list must not come to mean everyone
            raise InvalidInput(
                "no-organisations",
                "`orgs` is empty.",
                "For an event without a limit, leave it out.",
            )
        oracles = options["oracles"] or policy.fixed_oracles()
        self._open_drafts().open(
            policy,
            by,
            options.get("question"),
            options.get("arguments"),
            labels=options.get("labels") or {},
            event=event,
            witnesses=panel,
            oracles=[registry.principal(name).name for name in oracles],
            orgs=orgs or [],
            timeout=None if deadline is None else drafting.timeout(deadline),
        )

    def attest(
        self,
        event: str,
        claim: Claim,
        *,
        by: str | None = None,
        evidence: Cited | Iterable[Cited] = (),
        amend: bool = False,
    ) -> None:
        """Drafts a claim. See `Ledger.attest`."""
        policy = self._drafts.event(event, by).policy
        witness = self._drafts.witness(event, by) if policy.form.voters else None
        normal, spelled = drafting.normal_claim(claim, policy, witness)
        cited = [evidence] if isinstance(evidence, Cited) else evidence
        self._open_drafts().testify(event, normal, spelled, by, cited, amend)

    def abstain(self, event: str, *, by: str | None = None, amend: bool = False) -> None:
        """Drafts an abstention. See `Ledger.abstain`."""
        self._open_drafts().testify(event, {}, {}, by, (), amend)

    def _open_drafts(self) -> Drafts:
        if not self._within_block:
            raise InvalidInput(
                "closed-batch",
                "This statement would never be committed.",
                hint="Use a batch only within its `with` block.",
            )
        return self._drafts


def reusable(options: EventOptions) -> EventOptions:
    """The same options with their names in lists, so that a retry can read them again."""
    check_keywords(options, EventOptions)
    orgs = options.get("orgs")
    oracles = listed(options.get("oracles", ()))
    return {**options, "oracles": oracles, "orgs": None if orgs is None else listed(orgs)}


def listed(names: Iterable[str]) -> list[str]:
    """One name alone is a list of one, and not of its letters."""
    return [names] if isinstance(names, str) else list(names)
