"""What the cast tries next. The choice is random, and steered towards where rules meet."""

from copy import deepcopy
from dataclasses import replace

from tests.permitting.machine.votes import ABSTAINED, FAILED, SILENT, VOID
from tests.permitting.machine.world import AGENTS, BUILT_IN, PEOPLE, WITNESSES, Call, grants_of

POLICY, FINANCE = "refunds", {"team": "finance"}
YES = {"ok": True, "owed": 400}
PAYEE = YES | {"payee": "acme"}
OTHERS = [YES, PAYEE, YES | {"ok": False}, YES | {"owed": 40}, YES | {"payee": "other"}]
AMOUNTS = [40, 400, 400, 4000, -5, "40.50", "400.00", "100.000000000000000000001"]
ODD_AMOUNTS = ["4e1", "0x28", " 40", "+40", "4_0", "٤٠", "40\n", "NaN", True, None, [40]]
FORM = {
    "ok": {"type": "boolean"},
    "owed": {"type": "number"},
    "payee": {"type": "text", "optional": True},
}
SMALL, LIMITS = ["arguments.amount <= 100"], ["arguments.amount > 0", "arguments.amount <= owed"]
APPROVERS = [[FINANCE], [FINANCE], ["ann", FINANCE], ["ann", "bob", "dee"], ["bob", "dee"]]
SHORT, LONG = 70, 70 * 21
"""Minutes to wait. No sum of them comes near a limit, so the machine's speed does not matter."""


class Chooser:
    """Chooses the moves of one story: a policy, and a few events under it."""

    def __init__(self, random, world):
        self.random, self.world = random, world
        self.actor = self.one_of("bot", "bot", "bot", "pal", "dee")
        self.claim, self.calls = self.one_of(YES, YES, PAYEE), {}
        self.policy = self.one_of(*BUILT_IN) if self.chance(0.06) else POLICY
        self.discord = self.one_of(0.1, 0.1, 0.25, 0.6)
        self.forgetful, self.renames, self.oracle_sleeps = (self.chance(0.3) for _ in range(3))
        # A story that leaves most verbs out goes further with the rest.
        sides = [self.amend, self.rule, self.reopen, self.replace, self.reorganise, self.wait,
                 self.deny, self.release, self.open, self.approve]  # fmt: skip
        self.sides = random.sample(sides, random.randint(1, 4)) + [self.wait] * self.oracle_sleeps

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def some(self, **settings):
        """Each setting is a probability, and the values to choose from."""
        return {k: self.one_of(*values) for k, (p, *values) in settings.items() if self.chance(p)}

    def next(self):
        if self.policy not in self.world.policies:
            return "add_policy", {"name": POLICY, "policy": self.new_policy()}
        if not self.world.events:
            return self.open()
        names = list(self.world.events)
        self.name = names[-1] if self.chance(0.7) else self.one_of(*names)
        self.event = self.world.events[self.name]
        roll = self.random.random()
        choose = (
            self.advance if roll < 0.45 else self.cheat if roll < 0.7 else self.one_of(*self.sides)
        )
        verb, terms = choose() or self.cheat()
        return verb, terms if verb in ("add_policy", "move", "hand_over", "revoke", "wait") else {
            "event": self.name
        } | terms

    # Policies

    def new_policy(self):
        policy = self.some(
            rule=(0.15, "unanimous"),
            min_witnesses=(0.25, 1, 3),
            allow_single=(0.1, True),
            fields=(0.65, FORM),
            panel=(0.4, ["a", "b", "c"], ["a", "b", "bot"], ["a", "b", "c", "bot"]),
            openers=(0.2, ["desk", self.actor], ["desk", FINANCE]),
            oracles=(0.25, ["sensor"], ["sensor"], ["pal"], ["sensor", "pal"]),
            resolvers=(0.2, ["ann", FINANCE]),
            rulings_needed=(0.25, 2),
            parties_may_rule=(0.08, True),
        )
        if "panel" not in policy:
            policy |= self.some(witnesses=(0.15, [*WITNESSES, "bot"]), require_oracle=(0.05, True))
        elif "fields" in policy and self.chance(0.4):
            field = self.one_of("owed", "owed", "payee")
            voters = policy["panel"][-self.one_of(1, 2) :]
            policy["fields"] = FORM | {field: FORM[field] | {"from": voters}}
        if self.chance(0.92):
            policy["actions"] = {"refund": self.new_rule(), "reverse": {"undoes": "refund"}}
        return policy

    def new_rule(self):
        rule = self.some(
            idempotent=(0.4, True),
            max_age=(0.2, "2h"),
            once_per=(
                0.5 if self.open in self.sides else 0,
                {"label": "account", "for": "12h", "values": ["x"]},
            ),
            arguments=(0.2, {"payee": "payee"}, {"payee": "payee"}, {"amount": "owed"}),
            actors=(0.05, [*AGENTS]),
        )
        rule["when"] = ["ok == true", *self.one_of([], [], LIMITS, LIMITS, ['payee == "acme"'])]
        one = {"approvals": 1} | self.some(approvers=(0.8, *APPROVERS), approval_lasts=(0.4, "1h"))
        two = {"approvals": self.one_of(1, 2), "approvers": self.one_of(*APPROVERS)}
        return rule | self.one_of(
            self.some(scope=(0.4, "local")),
            one,
            one,
            two,
            {"grants": [{"when": SMALL}, one]},
            {"grants": [one | {"when": SMALL}, two]},
        )

    def replace(self):
        if self.policy in BUILT_IN:
            return None
        policy = deepcopy(self.world.policies[POLICY])
        actions = policy.get("actions")
        if not actions or self.chance(0.1 if self.renames else 0.35):
            policy["verifier_timeout"] = policy.get("verifier_timeout", 600) + 1
            if "panel" in policy:
                policy |= self.some(oracles=(0.2, ["sensor"]), rule=(0.2, "unanimous"))
            policy |= self.some(resolvers=(0.2, ["dee", FINANCE]))
            if "openers" in policy:
                policy |= self.some(openers=(0.3, ["desk"]))
        elif self.renames:
            policy["actions"] = {
                "repay" if self.action == "refund" else "refund": actions[self.action]
            }
        else:
            name, new = next(iter(actions)), self.new_rule()
            people = ("grants", "approvals", "approvers", "approval_lasts", "scope")
            changed = self.one_of(people, people, ("idempotent",), ("once_per",), ("when",))
            kept = {key: value for key, value in actions[name].items() if key not in changed}
            actions[name] = kept | {key: new[key] for key in changed if key in new}
        if self.renames and self.world.policies[POLICY] != self.event.round.policy:
            return self.reopen()
        if policy != self.world.policies[POLICY]:
            return "add_policy", {"name": POLICY, "policy": policy}
        return None

    def reorganise(self):
        approvers = [name for each in self.event.requests for name in each.approvals]
        inspectors = sorted(self.event.past_rulers | self.event.past_releasers)
        involved = [*approvers, *self.event.denials[self.action], *inspectors]
        name = self.one_of(*involved or PEOPLE)
        if gone := sorted(name for each in self.event.requests for name in each.left):
            name = self.one_of(name, *gone)
        if name in self.world.revoked:
            return None
        if self.chance(0.2):
            return None if name == "dee" else ("revoke", {"name": name})
        if self.chance(0.5):
            return "move", {
                "name": name,
                "teams": [] if self.world.teams.get(name) else ["finance"],
            }
        if self.actor in AGENTS and self.world.owners.get(self.actor) != name:
            return "hand_over", {"name": self.actor, "owner": name}
        return None

    def wait(self):
        return "wait", {"minutes": self.one_of(SHORT, SHORT, LONG)}

    # Events

    def open(self):
        if len(self.world.events) == 2:
            return None
        policy, me = self.world.policies[self.policy], self.actor
        panels = [[*WITNESSES], ["a", "b", "c"], ["a", "b", me], ["a", "b", me], [me], ["a"]]
        oracles = [[], [], ["sensor"], [me if me in AGENTS else "sensor"]]
        usual = policy.get("oracles", []) if self.policy == POLICY else self.one_of(*oracles)
        if self.chance(0.2):
            usual = self.one_of(*oracles)
        return "open", {
            "event": f"event-{len(self.world.events)}",
            "policy": self.policy,
            "by": self.one_of(*["desk"] * (1 if self.oracle_sleeps else 5), me, me, "ann", "bob"),
            "panel": policy["panel"]
            if "panel" in policy and self.chance(0.9)
            else self.one_of(*panels),
            "oracles": usual,
            "deadline": self.one_of(None, 60, 60) if self.wait in self.sides else None,
        }

    def say(self, name, word):
        present = self.event.round
        if isinstance(word, dict) and self.chance(0.97):
            word = {key: value for key, value in word.items() if present.may_state(name, key)}
        if word != present.word(name) and sum(each[0] == name for each in present.first_said) < 4:
            return "say", {"by": name, "word": word}
        return None

    def amend(self):
        present = self.event.round
        if self.chance(0.4):
            self.claim = self.one_of(*OTHERS)
        name = self.one_of(*present.panel, *present.oracles) if self.chance(0.97) else "pal"
        return self.say(name, self.one_of(self.claim, self.claim, self.claim, FAILED, ABSTAINED))

    def rule(self):
        begun = [each.claim for each in self.event.round.begun.values()]
        claim = self.one_of(*begun * 15, *[self.claim] * 3, *OTHERS, YES | {"owed": 500}, VOID)
        return "rule", {"by": self.one_of(*PEOPLE), "claim": claim}

    def reopen(self):
        if len(self.event.rounds) == 3:
            return None
        forged = self.some(as_resolver=(0.1, True, False), witnesses=(0.03, ["a", "pal"]))
        if self.world.policies[self.policy] != self.event.round.policy:
            forged |= self.some(version=(0.1, 1))
        return "reopen", {
            "by": self.one_of(*[self.event.opener] * 6, self.actor, *PEOPLE),
            "deadline": 60 if self.chance(0.2) else None,
            "question": f"Question {len(self.event.rounds)}?" if self.chance(0.2) else None,
            "forged": forged,
        }

    # Actions

    @property
    def action(self):
        return next(iter(self.world.policies[self.policy].get("actions", ["refund"])))

    @property
    def call(self):
        """What the story's actor means to do on this event."""
        if self.name not in self.calls:
            arguments = {"amount": self.one_of(40, 400, 400), "payee": "acme"}
            self.calls[self.name] = call = Call(self.actor, "refund", arguments)
            if "actions" not in self.event.round.policy:
                call.when = ("ok == true",)
                call.idempotent = self.policy in BUILT_IN and self.chance(0.5)
        return replace(self.calls[self.name], action=self.action)

    def advance(self):
        """The next step on the way to a run, and past it."""
        event, present, call = self.event, self.event.round, self.call
        in_time = self.world.now < present.due
        silent = [name for name in present.panel if present.word(name) == SILENT and in_time]
        if self.world.policies[self.policy] != present.policy and self.chance(0.25):
            return self.reopen()
        if silent and (not present.decision()[0] or self.chance(0.3)):
            odd = self.one_of(YES, *OTHERS, FAILED, FAILED, ABSTAINED)

            usual = self.one_of(YES, PAYEE) if self.forgetful else self.claim
            return self.say(self.one_of(*silent), odd if self.chance(self.discord) else usual)
        if not present.decision()[0] and not silent and self.chance(0.6):
            return self.one_of(self.reopen, self.rule, self.amend)()
        if present.begun and self.chance(0.5):
            return self.rule()
        silent = [name for name in present.oracles if present.word(name) == SILENT]
        if silent and not self.oracle_sleeps and self.chance(0.6):
            return self.say(silent[0], self.one_of(self.claim, self.claim, ABSTAINED, FAILED))
        if silent and in_time and self.wait in self.sides:
            return self.wait()
        if (use := event.held.get(call.action)) and self.chance(0.6):
            last = use.attempts[-1]
            if last.state == "running":
                state = self.one_of("done", "failed", "failed", "unknown")
                by = last.call.by if self.chance(0.95) else "pal"
                return "finish", {"action": call.action, "by": by, "state": state}
            return self.release() if self.chance(0.3) else None
        request = self.world.request_for(event, call)
        needed = request and grants_of(request.rule)[request.grant].get("approvals", 1)
        if request and len(request.approvals) < needed:
            return self.approve()
        if request and self.chance(0.6):  # let something come between the approval and the run
            return self.one_of(*self.sides)()
        return "run", {"call": call}

    def cheat(self):
        """The usual call, with one thing changed."""
        event, call = self.event, self.call
        arguments = call.arguments
        forgeries = [{"grant": 0}, {"grant": 1}, {"idempotent": True}, {"allow_single": True}]
        if event.requests:
            forgeries += [{"request": self.random.randrange(len(event.requests))}] * 4
        if len(event.rounds) > 1:
            forgeries += [{"receipt": "of an earlier round"}] * 2
        forged = self.one_of(*forgeries)
        other = self.one_of(*AGENTS, *PEOPLE)
        changes = self.one_of(
            {},
            {},
            {"by": other},
            {"by": self.one_of(other, *sorted(event.past_rulers | event.past_releasers) * 3)},
            {"by": self.one_of(*AGENTS)},
            {"action": self.one_of("refund", "reverse", "reverse")},
            {"arguments": arguments | {"amount": self.one_of(*AMOUNTS)}},
            {"arguments": arguments | {"amount": self.one_of(*AMOUNTS)}},
            {"arguments": arguments | {"amount": self.one_of(*ODD_AMOUNTS)}},
            self.one_of(
                {"arguments": {"payee": "acme"}},
                {"arguments": arguments | {"payee": "me"}},
                {"arguments": arguments | self.one_of({"Amount": 4000}, {"Payee": "me"})},
            ),
            {"when": self.one_of((), ("arguments.amount > 0",), ("owed > 100",))},
            self.one_of(
                {"when": (), "expect": self.one_of(*OTHERS)}, {"when": (), "any_claim": True}
            ),
            {"allow_single": True},
            {"idempotent": not call.idempotent},
            {"scope": self.one_of("local", "local", "reversible")},
            {"forged": forged},
            {"forged": forged, "by": self.one_of(call.by, other)},
            {"forged": forged, "arguments": arguments | {"amount": self.one_of(*AMOUNTS)}},
        )
        if "forged" in changes:
            changes |= {key: True for key in ("idempotent", "allow_single") if key in forged}
        elif (
            self.chance(0.15)
            and changes.keys() == {"arguments"}
            and changes["arguments"].get("amount") in AMOUNTS
        ):
            self.calls[self.name] = replace(call, **changes)  # a corrected call
        return "run", {"call": replace(call, **changes)}

    def approve(self):
        if not (filed := len(self.event.requests)):
            return None
        at = filed - 1 if self.chance(0.85) else self.random.randrange(filed)
        able = [n for n in PEOPLE if self.world.grants_open_to(self.event, self.action, n)]
        deniers = list(self.event.denials[self.action])
        rulers = sorted(self.event.past_rulers)
        return "approve", {
            "by": self.one_of(*PEOPLE, *able * 3, *deniers * 6, *rulers * 3),
            "request": at,
        }

    def deny(self):
        deniers = list(self.event.denials[self.action])
        if self.chance(0.4 if deniers else 0.1):
            return "withdraw", {"action": self.action, "by": self.one_of(*deniers * 6, *PEOPLE)}
        return (
            None
            if deniers and self.chance(0.8)
            else ("deny", {"action": self.action, "by": self.one_of(*PEOPLE)})
        )

    def release(self):
        terms = {"action": self.action, "by": self.one_of(*PEOPLE)}
        if self.action in self.event.held and self.chance(0.4):
            return "close", terms
        waive = len(self.world.events) > 1 and self.chance(0.4)
        return "release", terms | {"waive": waive, "seen": self.chance(0.7)}
