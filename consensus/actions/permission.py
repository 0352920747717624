"""The checks on one action that its policy, or its caller, asks for.

Each check yields its refusals. The gate raises the first, and a status lists them all.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from cowitness.common.errors import ActionRefused
from cowitness.common.text import counted, fold, quoted
from cowitness.consensus.actions.approvals import OpenRequest
from cowitness.consensus.actions.attempts import Attempt, ResourceState
from cowitness.consensus.actions.claim_checks import ClaimChecks, NotYet, Refusals
from cowitness.consensus.actions.state import UNLISTED, ActionState
from cowitness.consensus.format.conditions import Condition
from cowitness.consensus.format.durations import in_words, microseconds_in
from cowitness.consensus.format.permissions import Grant
from cowitness.consensus.format.teams import includes, listing
from cowitness.consensus.records.actions import RESOURCE, Approval, Intent
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import Resolution
from cowitness.consensus.registry import Registry
from cowitness.consensus.subjects import SubjectState
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import Stance
from cowitness.consensus.verdict.values import Values, Withheld

ONLY_A_PERSON = "Do not try it another way. Only a person can change this."


Contradicts = Callable[[Mapping[str, str]], bool]
"""Says whether a person's claim, given as its fields' digests, counts against the verdict."""


class Contested(NotYet):
    """A refusal that only people can end. `summary` is how a status says so."""

    def __init__(self, code: str, message: str, hint: str, summary: str = "") -> None:
        super().__init__(code, message, hint)
        self.summary = summary


@dataclass(eq=False)
class Permission:
    """Checks whether one action on one event may run, as entry `size` at `time`."""

    state: ActionState
    action: str
    registry: Registry
    size: int
    time: int
    values: Values
    find_subject: Callable[[str], SubjectState | None] | None = None
    """Gives the state of a `once_per` resource, for `resource_refusals`."""

    def __post_init__(self) -> None:
        self.rules = self.state.rules(self.registry, self.size)
        self.policy = self.state.newest_policy(self.registry, self.size)
        self.rule = self.policy.action(self.action) or UNLISTED
        self.holder = self.state.held.get(fold(self.action))
        """The attempt that this one would retry."""
        self.policy_sets_terms = self.rules.policy_sets_terms and not self.policy.built_in

    def for_action(self, action: str) -> "Permission":
        """The same for another action, without deciding the event again."""
        other = replace(self, action=action)
        other.present = self.present
        return other

    @cached_property
    def present(self) -> Decision:
        return self.state.decision_at(self.time, self.registry, self.size)

    @cached_property
    def decision(self) -> Decision:
        """The decision that conditions and ages are read from."""
        undone = self.state.last_on_verdict(self.rule.undoes)
        return (undone and undone.basis) or self.present

    @property
    def is_idempotent(self) -> bool:
        """Whether a written policy lets it be tried again. A retry reads its first attempt."""
        if last := self.holder:
            return last.rules.policy_sets_terms and last.authorisation.record.idempotent
        return self.rule.idempotent

    def claim_checks(self, arguments: object = None, own: Stance | None = None) -> ClaimChecks:
        return ClaimChecks(self.state, self.decision, self.values, self.rules, arguments, own)

    def with_owners(self, actor: str | None) -> set[str]:
        """The actor and its owners, who may have no say in its action."""
        if actor is None or not self.rules.actors_are_independent:
            return set()
        return self.state.with_owners(actor, self.registry, self.size)

    def listing_refusals(self, intent: Intent) -> Refusals:
        """Whether the policy lists the action, this actor and its terms (invariant 13)."""
        action, actors = quoted(self.action), self.rule.actors
        yield from self.name_refusals()
        if actors and not includes(actors, intent.by, self.teams_of(intent.by)):
            yield ActionRefused(
                "unlisted-actor",
                f"{quoted(intent.by)} may not run {action}.",
                hint=f"The policy leaves that to {listing(actors)}.",
            )
        binds = self.policy_sets_terms or self.policy.actions is not None
        if binds and intent.scope not in ("shared", self.rule.scope):
            message = f"The policy does not declare {action} to be {intent.scope}."
            yield ActionRefused("undeclared-scope", message, "It needs the verdict.")
        if self.policy_sets_terms and intent.idempotent and not (self.holder or self.is_idempotent):
            message = f"The policy does not declare {action} to be idempotent."
            yield ActionRefused("undeclared-idempotent", message, "It runs at most once.")

    def name_refusals(self) -> Refusals:
        """Whether the policy's versions list the action, so that a new name repeats nothing."""
        own, policy, action = self.state.policy, self.policy, quoted(self.action)
        if policy.actions is not None and self.rule is UNLISTED:
            yield ActionRefused(
                "unlisted-action",
                f"The policy {quoted(policy.name)} permits no action {action}.",
                hint=f"It permits only: {listing(list(policy.actions)) or 'none'}.",
            )
        elif (policy.actions, own.actions) != (None, None) and own.action(self.action) is None:
            message = f"The policy did not list {action} when the witnesses were asked."
            yield ActionRefused("unlisted-action", message, "They must be asked again first.")
        elif dropped := self._tried_under_other_names():
            yield ActionRefused(
                "unlisted-action",
                f"{listing(dropped)} was run or denied on this event, and the policy now lists "
                f"{action} and not that. It may be the same action under a new name.",
                hint=ONLY_A_PERSON,
            )

    def version_refusals(self) -> Refusals:
        newest = self.registry.version(self.policy.name, self.size)
        if not (self.rule.undoes or newest.decides_like(self.state.round.version)):
            yield ActionRefused(
                "policy-changed",
                f"The policy {quoted(self.policy.name)} has changed how events are decided, "
                "since the witnesses were asked.",
                hint="They must be asked again, by reopening the event.",
            )

    def undo_refusals(self) -> Refusals:
        """For an action that `undoes` another, these replace the checks on the verdict."""
        state, named = self.state, quoted(self.rule.undoes)
        undone = state.last_on_verdict(self.rule.undoes)
        if undone is None:
            message = f"{named} has not run on a verdict of this event."
            yield ActionRefused("nothing-to-undo", message)
        elif state.running(self.rule.undoes or ""):
            hint = "Wait for its outcome, or for a person to check on it."
            yield NotYet("still-running", f"{named} is running or in doubt.", hint)
        elif not state.is_void(self.registry, self.size) and (
            not state.verdict.proceeds
            or state.is_supported(undone)
            or (state.contradicts_nothing(self.decision) and not self.present.inputs.ruling)
        ):
            yield NotYet(
                "not-superseded",
                f"No other PROCEED has replaced the one that {named} ran on.",
                hint="A halt is not enough. A person can rule otherwise, or void the event.",
            )

    def oracle_refusals(self, actor: str | None) -> Refusals:
        """An oracle overrules any vote, so no action may outrun it."""
        state = self.state
        for name in self.present.unheard_oracles() if self.rules.actions_wait_for_oracles else ():
            if name in state.failures:
                message = f"The oracle {quoted(name)} failed to answer."
                yield NotYet("oracle-failed", message, "It can still answer, or a person can rule.")
            elif not self.present.inputs.deadline_passed or self._set_deadline(actor):
                yield NotYet("pending", f"The oracle {quoted(name)} has yet to answer.", "Wait.")

    def ruling_refusals(self, contradicts: Contradicts | None = None) -> Iterator[Contested]:
        """No one person overrules a verdict, or sets a ruling aside, where that takes several.

        By default a person's claim counts against the verdict only if it would overturn it.
        """
        yield from self._objections(contradicts or self.present.is_overturned_by)
        if revoked := self.state.revoked_reopening(self.present, self.registry, self.size):
            how = "with a question of their own" if revoked.record.question else "again"
            yield Contested(
                "reopening-revoked",
                "The event was reopened with a key that is now revoked.",
                f"A person must rule, or reopen it {how}.",
                summary=f"{revoked.record.by} reopened it with a key that is now revoked",
            )

    def _objections(self, contradicts: Contradicts) -> Iterator[Contested]:
        for ruling in self._unfinished:
            if contradicts(self.state.ruled(ruling)):
                by = ruling.record.by
                yield Contested(
                    "ruling-unfinished",
                    f"{quoted(by)} has ruled against the verdict, at entry {ruling.index}.",
                    "Wait until enough people give the same ruling, or that person rules again.",
                    summary=f"{by} has begun to overrule the verdict",
                )
        if any(map(contradicts, self.state.claims_set_aside(self.present))):
            why = "one person's reopening set aside what it takes several to change"
            hint = "Wait until enough people have ruled."
            yield Contested("ruling-unfinished", f"{why.capitalize()}.", hint, summary=why)

    def condition_refusals(self, checks: ClaimChecks, conditions: Sequence[Condition]) -> Refusals:
        yield from checks.condition_refusals(conditions)
        if checks.own_stance or not conditions:
            return
        voters = self.state.policy.form.voters
        left_open = {name: value for name, value in self.decision.fields.items() if name in voters}

        def fails(claim: Mapping[str, str]) -> bool:
            return bool(claim and checks.failure(conditions, {**left_open, **claim}, ""))

        # A person's claim may be near the verdict, and yet on the other side of a limit.
        yield from self._objections(fails)

    def first_grant(self, checks: ClaimChecks, *, knows_arguments: bool = True) -> int:
        """The place of the first grant whose conditions hold. If none does, that of the last."""
        grants = self.rule.all_grants
        for place, grant in enumerate(grants[:-1]):
            given = (*self.rule.when, *grant.when)
            conditions = [each for each in given if knows_arguments or not each.argument]
            if not any(self.condition_refusals(checks, conditions)):
                return place
        return len(grants) - 1

    def possible_grants(self, checks: ClaimChecks) -> Iterator[Grant]:
        """The grants that could apply, where the arguments are not yet known."""
        for grant in self.rule.all_grants:
            if not any(self.condition_refusals(checks, [e for e in grant.when if not e.argument])):
                yield grant
                if not any(each.argument for each in grant.when):
                    return

    def age_refusals(
        self, checks: ClaimChecks, own_limit: int | None = None, when: Sequence[Condition] = ()
    ) -> Refusals:
        """`own_limit` is the caller's, in microseconds."""
        policy_limit = microseconds_in(self.rule.max_age) if self.rule.max_age else None
        if limit := min(filter(None, (own_limit, policy_limit)), default=None):
            yield from checks.age_refusals(limit, self.time, when, self.rule.arguments.values())

    def resource_refusals(self, actor: str | None) -> Refusals:
        """Whether a `once_per` action has run, or runs, for the same label (invariant 18)."""
        once, action = self.rule.once_per, quoted(self.action)
        if once is None or (self.holder and not self.rules.retries_respect_resources):
            return
        value = self.state.manifest.record.label(once.label)
        if value is None or (once.values and fold(value) not in map(fold, once.values)):
            allowed = f", as one of {listing(once.values)}" if once.values else ""
            yield ActionRefused(
                "missing-label",
                f"{action} runs once per {quoted(once.label)}, so the event needs that label"
                f"{allowed}. It has {quoted(value) if value else 'none'}.",
            )
            return
        registry, window = self.registry, microseconds_in(once.window)
        own, own_key = self.with_owners(actor), self.holder and self.holder.idempotency_key
        waived = self.state.approvals.waived(self.action, registry, self.size, own)
        what = f"{action} for {quoted(once.label)} = {quoted(value)}"
        hint = "Do not try it another way. It must wait, unless a person waives that."
        name = self.state.resource(self.action, registry, self.size)
        resource = self.find_subject and self.find_subject(f"{RESOURCE}{name}")
        uses = resource.uses if isinstance(resource, ResourceState) else {}
        for key, use in reversed(uses.items()):
            counts = key != own_key and use.index >= waived and use.released_by in (None, *own)
            if counts and (use.open or self.time - use.time < window):
                how = "is running or in doubt" if use.open else f"may run once in {once.window}"
                since = f"{in_words(max(self.time - use.time, 0))} ago, at entry {use.index}"
                message = f"{what} was authorised {since}, and {how}."
                yield ActionRefused("resource-busy", message, hint)
                return
        lost_at, lost_time = registry.last_loss(f"{RESOURCE}{name}")
        if lost_at >= max(waived, 1) and self.time - lost_time < window:
            message = f"{what} may have run in entries lost less than {once.window} ago."
            yield ActionRefused("resource-busy", message, hint)

    def denials(
        self, request: OpenRequest | None, grant: Grant, actor: str | None
    ) -> list[Entry[Approval]]:
        """The denials against a request. A person lifts their own by approving the request."""
        approvals, registry, size = self.state.approvals, self.registry, self.size
        standing = approvals.denying(self.action, registry, size, self.with_owners(actor))
        given = approvals.approving(request.entry, registry, size) if request and standing else []
        lifted_by = {
            each.record.by
            for each in given
            if self.time - each.time <= grant.approval_microseconds
            and not any(was.revoked for was in registry.signer_since(each, size))
        }
        return [each for each in standing if each.record.by not in lifted_by]

    def denial_refusals(
        self, request: OpenRequest | None, grant: Grant, actor: str | None
    ) -> Refusals:
        if denials := self.denials(request, grant, actor):
            told = " ".join(map(self._denial_in_words, denials[:3]))
            yield ActionRefused("denied", told, ONLY_A_PERSON)

    def approval_refusals(
        self, request: OpenRequest | None, grant: Grant, actor: str | None
    ) -> Refusals:
        """Whether enough people have approved the request (invariant 19)."""
        if not grant.approvals:
            return
        if self.holder:
            yield from self._still_approved(self.holder, grant, actor)
        elif len(have := self.approvers(request, grant, actor)) < grant.approvals:
            who = listing(grant.approvers) if grant.approvers else "the event's resolvers"
            yield NotYet(
                "needs-approval",
                f"{quoted(self.action)} needs {counted(grant.approvals, 'approval')} from {who}, "
                f"and has {listing(have) or 'none'}.",
                hint="Ask again, unchanged, once they have answered.",
            )

    def approvers(self, request: OpenRequest | None, grant: Grant, actor: str | None) -> list[str]:
        if request is None:
            return []
        given = self.state.approvals_for(request, grant, self.time, self.registry, self.size)
        return [each.record.by for each in given if each.record.by != actor]

    def _still_approved(self, last: Attempt, grant: Grant, actor: str | None) -> Refusals:
        """For a retry, which runs on the approvals of the `last` attempt."""
        action, request = quoted(self.action), last.request
        people = {e.record.by for e in last.approvals if not self.registry.discounts(e, self.size)}
        if self.rules.approvals_are_personal:
            is_own = request and request.entry.record.by == actor
            people = set(self.approvers(request if is_own else None, grant, actor))
        if len(people) < grant.approvals:
            message = f"The approvals that {action} first ran on do not count for this retry."
            yield ActionRefused("approval-revoked", message, ONLY_A_PERSON)
        elif len(people - {actor}) < grant.approvals:
            message = f"{quoted(actor)} approved {action}, so another retries it."
            yield ActionRefused("own-approval", message)

    def _set_deadline(self, actor: str | None) -> bool:
        """Whether the actor's side chose the deadline, and could have cut an oracle out by it."""
        setters = self.with_owners(self.state.deadline_set_by())
        return self.policy_sets_terms and not setters.isdisjoint(self.with_owners(actor))

    def teams_of(self, name: str) -> Sequence[str]:
        return self.registry.principal_at(name, self.size).teams

    def _denial_in_words(self, denial: Entry[Approval]) -> str:
        reason = ""
        with suppress(Withheld):
            reason = f", saying {quoted(self.values.document(denial)['reason'], 500)}"
        return f"{quoted(denial.record.by)} denied {quoted(self.action)}{reason}."

    def _tried_under_other_names(self) -> list[str]:
        """The actions that were run or denied, and dropped since, which this one may stand for.

        A version that listed both has shown that they are two.
        """
        state, newest = self.state, self.policy
        earlier = [each.version.policy for each in state.rounds]
        if all(each is newest for each in earlier):
            return []
        tried = {each.authorisation.record.action for each in state.held.values()}
        for action in {each.record.action for each in state.approvals.answers}:
            if state.approvals.denying(action, self.registry, self.size):
                tried.add(action)

        def may_be_this(name: str) -> bool:
            listed_in = [policy for policy in earlier if policy.action(name)]
            dropped = not newest.action(name) and (listed_in or newest.actions is not None)
            return bool(dropped) and not any(policy.action(self.action) for policy in listed_in)

        return sorted(filter(may_be_this, tried))

    @cached_property
    def _unfinished(self) -> list[Entry[Resolution]]:
        return self.state.standing_rulings(self.registry, self.size)[1]
