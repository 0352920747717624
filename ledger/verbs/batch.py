"""Manifests and testimony, drafted together and committed as one."""

from collections.abc import Iterable, Mapping
from typing import Self

from cowitness.common.errors import InvalidInput
from cowitness.ledger.claims import drafting
from cowitness.ledger.claims.drafting import Claim, Duration
from cowitness.ledger.drafts import Cited, Drafts
from cowitness.ledger.results.views import Receipt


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
        self,
        event: str,
        witnesses: Iterable[str] = (),
        *,
        policy: str = "majority",
        oracles: Iterable[str] = (),
        deadline: Duration | None = None,
        orgs: Iterable[str] | None = None,
        question: str | None = None,
        labels: Mapping[str, str] | None = None,
        by: str | None = None,
    ) -> None:
        """Drafts a manifest. See `Ledger.open`."""
        registry = self._drafts.registry(by)
        rules = registry.policy(policy)
        panel = [registry.principal(name).name for name in listed(witnesses) or rules.panel or ()]
        if not panel:
            raise InvalidInput("no-witnesses", "An event needs a witness.", "Name at least one.")
        admitted = listed(orgs or ())
        if orgs is not None and not admitted:  # an empty list must not come to mean everyone
            raise InvalidInput(
                "no-organisations",
                "`orgs` is empty.",
                "For an event without a limit, leave it out.",
            )
        named = listed(oracles) or rules.fixed_oracles()
        self._open_drafts().open(
            rules,
            by,
            question,
            labels=labels or {},
            event=event,
            witnesses=panel,
            oracles=[registry.principal(name).name for name in named],
            orgs=admitted,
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


def listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
