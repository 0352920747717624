"""Would the author of this policy have allowed it?

A naive answer, written from the design of rulebook 3 and not from its code. It imports no
cowitness: a policy is the dict that its TOML would give, and times are minutes. Each verb has a
method `may_VERB` that gives an opinion, and a method `VERB` that takes note once it has happened.
"""

from math import inf

from tests.permitting.machine.gate import Gate
from tests.permitting.machine.votes import (
    FAILED,
    SILENT,
    VOID,
    Round,
    Ruling,
)
from tests.permitting.machine.world import (
    BUILT_IN,
    FILED,
    PEOPLE,
    REFUSED,
    Event,
    Opinion,
    grants_of,
    minutes,
    outside_actions,
)


class World(Gate):
    def opinion(self, verb, terms):
        opinion = Opinion()
        opinion.forbid("revoked", terms.get("by") in self.revoked)
        if "event" in terms and verb != "open":
            terms = terms | {"event": self.events[terms["event"]]}
        if judge := getattr(self, f"may_{verb}", None):
            judge(opinion, **terms)
        return opinion

    def needs_a_person(self, event):
        """Whether a PROCEED stands that an oracle's failure or a begun ruling holds up."""
        present = self.events[event].round
        how, claim = present.decision()
        failed = how != "ruling" and FAILED in map(present.word, present.oracles)
        return claim and (failed or any(self.dissents(e.claim, claim) for e in self.begun(present)))

    def record(self, verb, terms, outcome):
        if "event" in terms and verb != "open":
            terms = terms | {"event": self.events[terms["event"]]}
        if verb == "run":
            terms["event"].tried.add((terms["call"].by, terms["call"].action))
        if outcome != REFUSED:
            getattr(self, "file" if outcome == FILED else verb)(**terms)

    # Events

    def may_open(self, opinion, event, policy, by, panel, oracles, deadline):
        terms = self.policies[policy]
        opinion.forbid("unlisted-opener", not self.listed(by, terms.get("openers")))
        opinion.forbid("own-panel", sorted(panel) != sorted(terms.get("panel", panel)))
        opinion.forbid("unlisted-witness", not set(panel) <= set(terms.get("witnesses", panel)))
        opinion.forbid("listed-twice", set(panel) & set(oracles))
        opinion.forbid("no-oracle", terms.get("require_oracle") and not oracles)
        anyone = policy in BUILT_IN or terms.get("require_oracle")
        listed = set(terms.get("oracles", oracles if anyone else ()))
        opinion.forbid("unlisted-oracle", set(oracles) - listed)
        opinion.forbid("oracle-left-out", "panel" in terms and listed - set(oracles))

    def open(self, event, policy, by, panel, oracles, deadline):
        first = Round(self.policies[policy], by, panel, oracles, self.now + (deadline or inf), by)
        self.events[event] = Event(policy, [first], {k: {v} for k, v in self.owners.items()})

    def may_say(self, opinion, event, by, word):
        present = event.round
        opinion.forbid("no-seat", by not in (*present.panel, *present.oracles))
        opinion.doubt("void", present.decision()[0] == VOID)
        if isinstance(word, dict):
            opinion.forbid("not-its-field", not all(present.may_state(by, name) for name in word))

    def say(self, event, by, word):
        present, earlier = event.round, event.round.word(by)
        if self.now > present.due and by in present.panel:
            present.late.append(str(word))
        elif word != FAILED or earlier == SILENT:
            present.hear(by, word, self.now)

    def may_rule(self, opinion, event, by, claim=None):
        present = event.round
        opinion.forbid("not-a-resolver", not self.is_resolver(present.policy, by))
        opinion.note("as one of a team", by not in present.policy.get("resolvers", [by]))
        opinion.forbid("void", present.decision()[0] == VOID)
        opinion.doubt("resolvers-changed", not self.is_resolver(self.policies[event.policy], by))
        if not event.lenient:
            opinion.forbid("party", by in (event.opener, *present.panel))
            for actor in event.actors():
                self.keep_apart(opinion, "acts-on-it", event, actor, [by])
            opinion.doubt("owns-the-opener", by in event.sides_of([event.opener]))
            opinion.doubt("party-before", any(by in each.panel for each in event.rounds))

    def rule(self, event, by, claim):
        present, before = event.round, event.round.decision()[1]
        given = claim in present.claims((*present.panel, *present.oracles)).values()
        authors = {} if given or claim == VOID else {by: "stated-it"}
        if before and self.dissents(claim, before):
            authors = {by: "overruled"}
        event.past_rulers.add(by)
        event.rulings += 1
        present.begun[by] = Ruling(claim, {by: self.now}, authors, present.changes)
        same = [r for r in self.begun(present) if (r.claim, r.seen) == (claim, present.changes)]
        if len(same) == present.policy.get("rulings_needed", 1):
            people = {name: time for each in same for name, time in each.by.items()}
            authors = {name: how for each in same for name, how in each.authors.items()}
            present.ruling = Ruling(claim, people, authors)
            present.begun, event.set_aside = {}, None

    def may_reopen(self, opinion, event, by, deadline, question, forged):
        as_resolver = self.reopens_as_resolver(event, by, question, forged)
        opinion.forbid("void", event.round.decision()[0] == VOID)
        opinion.forbid("own-panel", "witnesses" in forged)
        opinion.forbid("old-version", "version" in forged)
        opinion.note("as a resolver", as_resolver)
        if as_resolver:
            self.may_rule(opinion, event, by)
        else:
            opinion.forbid("new-question", question)
            self.may_reopen_as_opener(opinion, event, by)

    def reopens_as_resolver(self, event, by, question, forged):
        opinion = Opinion()
        self.may_reopen_as_opener(opinion, event, by)
        return forged.get("as_resolver", by in PEOPLE and bool(opinion.against or question))

    def may_reopen_as_opener(self, opinion, event, by):
        present, newest = event.round, self.policies[event.policy]
        how, claim = present.decision()
        opinion.forbid("not-the-opener", by != event.opener)
        opinion.forbid("no-longer-an-opener", not self.listed(by, newest.get("openers")))
        opinion.forbid("running", any(use.running for use in event.held.values()))
        opinion.forbid("ruled", present.ruling)
        opinion.forbid("ruling-begun", self.begun(present))
        halted = not how and not present.is_pending(self.now)
        opinion.forbid("disputed", (halted and present.differ()) or present.differ(present.oracles))
        opinion.doubt("may-become-a-dispute", not how and present.differ())
        ages = [r["max_age"] for r in newest.get("actions", {}).values() if "max_age" in r]
        old = claim and any(not present.supports([], {}, self.now - minutes(age)) for age in ages)
        changed = outside_actions(newest) != outside_actions(present.policy)
        if not how and (present.policy.get("require_oracle") or present.oracles):
            opinion.doubt("an-oracle-may-decide")
        elif FAILED in map(present.word, present.oracles):
            opinion.doubt("an-oracle-failed")
        elif newest != present.policy and not changed:
            opinion.doubt("only-actions-changed")
        else:
            opinion.forbid("no-cause", not (halted or old or changed))
        opinion.doubt("nothing-left-to-do", old and not changed and event.held)
        for cause, applies in (("too few", halted), ("too old", old), ("new version", changed)):
            opinion.note(cause, applies)

    def reopen(self, event, by, deadline, question, forged):
        last, newest = event.round, self.policies[event.policy]
        as_resolver = self.reopens_as_resolver(event, by, question, forged)
        if last.ruling and len(last.ruling.by) > 1:
            event.set_aside = last.ruling.claim
        if as_resolver:
            event.past_rulers.add(by)
        if question:
            event.question_changers.add(by)
            self.end(event.requests, "question-changed")
        oracles = newest.get("oracles", []) if "panel" in newest else last.oracles
        due = self.now + (deadline or (inf if last.due == inf else 60))
        panel = newest.get("panel", last.panel)
        timed_by = by if deadline else last.timed_by
        event.rounds.append(Round(newest, by, panel, oracles, due, timed_by, as_resolver))

    # People

    def may_approve(self, opinion, event, by, request):
        request = event.requests[request]
        rule = self.rule_for(event, request.call.action)
        opinion.forbid(
            f"request-{request.ended or 'superseded'}", not self.is_current(event, request)
        )
        if rule == request.rule:
            self.check_approver(opinion, event, request, grants_of(rule)[request.grant], by)
            opinion.against.discard("approver-revoked")
            if by in event.denials[request.call.action]:  # whatever its grant, they may lift that
                opinion.against -= {
                    "not-an-approver",
                    "not-an-approver, of this grant",
                    "approver-left-the-team",
                }
        opinion.doubt("rule-changed", rule != request.rule)
        opinion.doubt(
            "policy-changed",
            outside_actions(event.round.policy) != outside_actions(self.policies[event.policy]),
        )
        opinion.doubt("requester-revoked", request.call.by in self.revoked)

    def approve(self, event, by, request):
        event.requests[request].approvals[by] = self.now
        event.requests[request].left.discard(by)
        event.requests[request].joined.discard(by)

    def may_deny(self, opinion, event, action, by):
        same = outside_actions(event.round.policy) == outside_actions(self.policies[event.policy])
        same = same and action in event.round.policy.get("actions", [action])
        again = by in event.denials[action]
        opinion.forbid(
            "not-an-approver", same and not (again or self.grants_open_to(event, action, by))
        )
        opinion.doubt("denies-again", again)
        opinion.doubt("policy-changed", not same)

    def deny(self, event, action, by):
        self.withdraw(event, action, by)
        event.denials[action][by] = self.grants_open_to(event, action, by)
        event.denied_once.add(action)

    def may_withdraw(self, opinion, event, action, by):
        denies = by in event.denials[action]
        approved = any(by in each.approvals for each in event.requests)
        opinion.forbid("nothing-to-withdraw", not (denies or approved))
        opinion.doubt(
            "only-approvals",
            not denies
            and not any(
                by in r.approvals and r.call.action == action and self.is_current(event, r)
                for r in event.requests
            ),
        )
        opinion.note("no longer an approver", denies and not self.grants_open_to(event, action, by))

    def withdraw(self, event, action, by):
        event.denials[action].pop(by, None)
        for request in event.requests:
            if request.call.action == action and request.approvals.pop(by, None) is not None:
                request.withdrawn.add(by)

    def check_inspector(self, opinion, event, action, by):
        opinion.forbid("not-a-resolver", not self.is_resolver(event.round.policy, by))
        opinion.doubt("resolvers-changed", not self.is_resolver(self.policies[event.policy], by))
        for actor in event.actors(action):
            self.keep_apart(opinion, "own-action", event, actor, [by])
        tried = [actor for actor, name in event.tried if name == action]
        opinion.doubt("tried-it", by in (tried if event.lenient else event.sides_of(tried)))

    def may_release(self, opinion, event, action, by, waive):
        self.check_inspector(opinion, event, action, by)
        rule, denials = self.rule_for(event, action) or {}, event.denials[action]
        if waive:
            opinion.note("to waive")
            opinion.forbid("nothing-to-waive", "once_per" not in rule)
        elif action not in event.held:
            opinion.note("to lift a denial", denials)
            opinion.forbid("nothing-to-release", not denials)
            mine = self.grants_open_to(event, action, by)
            for name, then in denials.items():
                theirs = self.grants_open_to(event, action, name)
                opinion.forbid("outranked" + ", in part" * bool(mine), not theirs <= mine)
                opinion.doubt("denier-has-moved", theirs != then or name in self.revoked)
                opinion.doubt("new-version", self.policies[event.policy] != event.rounds[0].policy)

    def release(self, event, action, by, waive):
        kind = "an attempt" if action in event.held else "a waiver" if waive else "a denial"
        event.releasers.setdefault((action, kind), set()).add(by)
        event.past_releasers.add(by)
        for other in self.events.values():
            if waive and action in other.held and other is not event:
                other.held[action].waived_by.add(by)
        if not event.held.pop(action, None) and not waive:
            event.denials[action].clear()

    def may_close(self, opinion, event, action, by):
        self.check_inspector(opinion, event, action, by)
        states = [each.state for each in event.held[action].attempts]
        opinion.forbid("nothing-to-close", states[-1] == "done" or states == ["closed"])
        opinion.doubt("needs-no-one", states[-1] in ("unknown", "closed"))

    def close(self, event, action, by):
        event.held[action].attempts[-1].state = "closed"
