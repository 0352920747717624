"""What the model remembers: the cast, the policies, and each event's history."""

from collections import defaultdict
from dataclasses import dataclass, field

from tests.permitting.machine.votes import (
    Round,
)

DONE, REFUSED, FILED = "done", "refused", "refused, with a request filed"
BUILT_IN = {"majority": {}, "unanimous": {"rule": "unanimous"}}

WITNESSES = ("a", "b", "c", "d")
AGENTS = ("bot", "pal")
PEOPLE = ("ann", "bob", "cy", "dee")
ROLES = {
    **dict.fromkeys(WITNESSES, ("witness",)),
    **dict.fromkeys(AGENTS, ("actor", "opener", "witness", "oracle")),
    **dict.fromkeys(PEOPLE, ("actor", "opener", "witness", "resolver")),
    "desk": ("opener",),
    "sensor": ("oracle",),
}
TEAMS = {"bob": ["finance"], "cy": ["finance"]}
OWNERS = {"bot": "ann"}


def minutes(duration):
    return int(duration.removesuffix("h")) * 60


def outside_actions(policy):
    return {name: value for name, value in policy.items() if name != "actions"}


def grants_of(rule):
    return [{"approval_lasts": rule.get("approval_lasts", "24h")} | each
            for each in rule.get("grants", [rule | {"when": []}])]  # fmt: skip


@dataclass
class Opinion:
    against: set = field(default_factory=set)
    unclear: set = field(default_factory=set)
    """Where the design is silent, either answer is right."""
    meets: set = field(default_factory=set)
    """The circumstances that make the move worth trying."""
    files: set = field(default_factory=lambda: {REFUSED})
    """What a refusal may look like."""

    def forbid(self, reason, applies=True):
        if applies:
            self.against.add(reason)

    def doubt(self, reason, applies=True):
        if applies:
            self.unclear.add(reason)

    def note(self, circumstance, applies=True):
        if applies:
            self.meets.add(circumstance)

    @property
    def outcomes(self):
        if self.against:
            return self.files
        return {DONE, REFUSED, FILED} if self.unclear else {DONE}


@dataclass
class Call:
    """What an actor asks for. `forged` has fields of the statement that no client would choose."""

    by: str
    action: str
    arguments: dict
    when: tuple = ()
    expect: dict | None = None
    scope: str = "shared"
    allow_single: bool = False
    idempotent: bool = False
    any_claim: bool = False
    forged: dict = field(default_factory=dict)

    def does_the_same(self, other):
        return str((self.action, self.arguments, self.when)) == str(
            (other.action, other.arguments, other.when)
        )


@dataclass(eq=False)
class Request:
    call: Call
    claim: dict
    rule: dict
    grant: int
    round: Round
    approvals: dict = field(default_factory=dict)
    """When each person approved."""
    left: set = field(default_factory=set)
    """Those who have left their team since they approved."""
    joined: set = field(default_factory=set)
    withdrawn: set = field(default_factory=set)
    ended: str = ""


@dataclass
class Attempt:
    call: Call
    claim: dict
    idempotent: bool
    request: Request | None
    on_verdict: bool
    state: str = "running"


@dataclass
class Use:
    """The attempts at an action since its last release."""

    attempts: list
    once_per: bool = False
    started: int = 0
    waived_by: dict = field(default_factory=dict)
    """By event, who let it past this use."""
    released_by: str = ""
    question_changed: bool = False

    @property
    def running(self):
        states = [each.state for each in self.attempts]
        return "running" in states and states[-1] not in ("done", "closed")


@dataclass(eq=False)
class Event:
    policy: str
    rounds: list
    owners: dict
    """Everyone who has owned each agent since it opened."""
    held: dict = field(default_factory=dict)
    freed: dict = field(default_factory=lambda: defaultdict(list))
    """By action, the uses that were released."""
    attempts: dict = field(default_factory=lambda: defaultdict(list))
    requests: list = field(default_factory=list)
    denials: dict = field(default_factory=lambda: defaultdict(dict))
    """By action and person, the grants under which they could approve when they denied."""
    unwithdrawn: set = field(default_factory=set)
    """Each action and person whose last answer is no withdrawal, even if it has no effect now."""
    denied_once: set = field(default_factory=set)
    releasers: dict = field(default_factory=dict)
    """By action and kind of release, who has given one since it last ran."""
    past_releasers: set = field(default_factory=set)
    last_releaser: dict = field(default_factory=dict)
    past_rulers: set = field(default_factory=set)
    tried: set = field(default_factory=set)
    """Everyone who has asked for an action, even in vain."""
    question_changers: set = field(default_factory=set)
    set_aside: list = field(default_factory=list)
    """Where a ruling takes several people, the claims that one person's reopening ended."""
    ended_proceed: dict | None = None
    """The claim of the last PROCEED that a reopening ended."""
    reopener: str = ""
    """Who last reopened it as a resolver."""
    questioner: str = ""
    """Who brought the present question, if that was not the opener."""
    stolen: set = field(default_factory=set)
    """Those whose reopening was signed with a stolen key."""
    earlier_authors: set = field(default_factory=set)

    @property
    def round(self):
        return self.rounds[-1]

    @property
    def opener(self):
        return self.rounds[0].started_by

    def sides_of(self, actors):
        """Those actors, and whoever has owned them."""
        return {name for actor in actors for name in (actor, *self.owners.get(actor, ()))}

    @property
    def reopening_revoked(self):
        return bool(self.stolen & {self.reopener, self.questioner})

    def counts_as(self, actor):
        return {actor} if self.lenient else self.sides_of([actor])

    def on_one_side(self, one, other):
        return bool(self.counts_as(one) & self.counts_as(other))

    def uses(self, action):
        return [*self.freed[action], *filter(None, [self.held.get(action)])]

    def actors(self, action=None):
        """Who has run it, or asked people for it. With None, any action."""
        asked = [*self.requests, *(each for some in self.attempts.values() for each in some)]
        return {each.call.by for each in asked if action in (None, each.call.action)}

    @property
    def lenient(self):
        return self.round.policy.get("parties_may_rule", False)


class Setting:
    def __init__(self):
        self.now, self.events, self.revoked = 0, {}, set()
        self.policies, self.teams, self.owners = dict(BUILT_IN), dict(TEAMS), dict(OWNERS)

    # The admin and the clock

    def add_policy(self, name, policy):
        self.policies[name] = policy

    def may_add_policy(self, opinion, name, policy):
        opinion.doubt("people-changed", self.revoked or self.teams != TEAMS)

    def move(self, name, teams):
        self.teams[name] = teams
        for request in (each for event in self.events.values() for each in event.requests):
            (request.joined if teams else request.left).update({name} & request.approvals.keys())
        for present in (event.round for event in self.events.values()):
            if name in present.begun and not self.is_resolver(present.policy, name):
                present.begun[name].ended = True

    def hand_over(self, name, owner):
        self.owners[name] = owner
        for event in self.events.values():
            event.owners.setdefault(name, set()).add(owner)

    def revoke(self, name):
        self.revoked.add(name)

    def revoke_reopener(self, event):
        """Their key was stolen, and has signed nothing since it reopened the event."""
        self.revoke(event.reopener)
        event.stolen.add(event.reopener)

    def wait(self, minutes):
        self.now += minutes

    # Who is who

    def listed(self, name, members):
        teams = [{"team": team} for team in self.teams.get(name, ())]
        return members is None or any(each in members for each in (name, *teams))

    def is_resolver(self, policy, name):
        return (
            name in PEOPLE
            and name not in self.revoked
            and self.listed(name, policy.get("resolvers"))
        )

    def may_answer(self, event, grant, name):
        if not grant.get("approvals") or name not in PEOPLE:
            return False
        return self.listed(
            name, grant.get("approvers", self.policies[event.policy].get("resolvers"))
        )

    def grants_open_to(self, event, action, name):
        grants = grants_of(self.rule_for(event, action) or {})
        return {at for at, grant in enumerate(grants) if self.may_answer(event, grant, name)}

    def rule_for(self, event, action):
        own, newest = event.round.policy, self.policies[event.policy]
        if action not in own.get("actions", {}):
            return None
        return newest.get("actions", {}).get(action)

    def keep_apart(self, opinion, reason, event, actor, others):
        """The actor is not among `others`, and nor is anyone who has owned it."""
        if event.lenient:
            opinion.doubt(f"{reason}, working alone", actor in others)
            opinion.note("parties may rule", event.owners.get(actor, set()) & set(others))
            return
        opinion.forbid(reason, actor in others)
        for owner in event.owners.get(actor, set()) & set(others):
            opinion.forbid(f"{reason}, as {'' if self.owners[actor] == owner else 'former '}owner")

    def begun(self, present):
        return [
            each for by, each in present.begun.items() if not (each.ended or by in self.revoked)
        ]
