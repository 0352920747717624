"""Moving a ledger to the latest rulebook, and saying first what that will change."""

from collections.abc import Iterator

from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.admin import NamesRules, Upgrade
from cowitness.consensus.records.entries import holds
from cowitness.ledger.declarations import verb
from cowitness.ledger.gate.people import every_request
from cowitness.ledger.results.views import RefusedAction, Upgraded
from cowitness.ledger.verbs.actions import Actions


class Upgrading(Actions):
    @verb
    def upgrade(self, *, dry_run: bool = False, by: str | None = None) -> Upgraded:
        """Moves the ledger to rulebook 3, for good. Until then, writes raise `needs-upgrade`.

        Earlier releases cannot read it afterwards. Returns the attempts that are running, the
        requests that it ends with their approvals, and the actions that will be refused. With
        `dry_run` it only returns those. Doing it again changes nothing.
        """
        session = self._session
        registry = session.registry(by)
        if registry.rulebook == LATEST_RULEBOOK:
            named = [each for each in registry.common if holds(each, NamesRules)]
            return Upgraded(rules=registry.rulebook, index=named[-1].index, repeated=True)
        registry.require(session.name(registry, by), "admin")
        running = [each for each in self.actions(in_doubt=True, by=by) if each.state == "in-doubt"]
        ended = list(every_request(session, by))
        done = None
        if not dry_run:
            done = session.send(session.draft(Upgrade, registry, by, rules=LATEST_RULEBOOK))
        return Upgraded(
            rules=LATEST_RULEBOOK,
            index=done.index if done else None,
            repeated=bool(done and done.repeated),
            running=running,
            ended=ended,
            refused=[each for policy in registry.policies.values() for each in _refused(policy)],
        )


def _refused(policy: ConsensusPolicy) -> Iterator[RefusedAction]:
    for action in policy.unconditional_actions():
        unless = "the caller gives `when` or `expect`"
        yield RefusedAction(policy=policy.name, action=action, code="unconditional", unless=unless)
    for action, rule in (policy.actions or {}).items():
        if not all(map(policy.lets_opener_act, rule.all_grants)):
            unless = "someone other than its actor opened the event"
            yield RefusedAction(policy=policy.name, action=action, code="own-event", unless=unless)
