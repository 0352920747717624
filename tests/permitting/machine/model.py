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
        """Whether a PROCEED stands that only people can let an action run on."""
        event = self.events[event]
        present, (how, claim) = event.round, event.round.decision()
        failed = FAILED in map(present.word, present.oracles)
        contested = any(present.overturns(ruled, claim) for _, ruled in self.objections(event))
        return claim and (contested or (how != "ruling" and (failed or event.reopening_revoked)))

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
        if isinstance(word, dict):
            present.given.append(word)
        is_late = self.now > present.due and by in present.panel
        if not is_late and (word != FAILED or earlier == SILENT):
            present.hear(by, word, self.now)

    def may_rule(self, opinion, event, by, claim):
        self.check_resolver(opinion, event, by, event.round.policy)

    def check_resolver(self, opinion, event, by, policy):
        present = event.round
        opinion.forbid("not-a-resolver", not self.is_resolver(policy, by))
        opinion.note("as one of a team", by not in policy.get("resolvers", [by]))
        opinion.forbid("void", present.decision()[0] == VOID)
        if not event.lenient:
            opinion.forbid("party", by in (event.opener, *present.panel))
            for actor in event.actors():
                self.keep_apart(opinion, "acts-on-it", event, actor, [by])
            opinion.doubt("owns-the-opener", by in event.sides_of([event.opener]))
            opinion.doubt("party-before", any(by in each.panel for each in event.rounds))

    def rule(self, event, by, claim):
        present, before = event.round, event.round.decision()[1]
        if present.overturns(claim, before):
            present.authors[by] = "overruled"
        elif not before and present.overturns(claim, event.ended_proceed):
            present.authors[by] = "overruled-an-earlier-round"
        elif claim != VOID and not present.was_given(claim):
            present.authors[by] = "stated-it"
        event.past_rulers.add(by)
        present.begun[by] = Ruling(claim, {by: self.now}, present.changes)
        same = [r for r in self.begun(present) if (r.claim, r.seen) == (claim, present.changes)]
        if len(same) == present.policy.get("rulings_needed", 1):
            people = {name: time for each in same for name, time in each.by.items()}
            present.ruling = Ruling(claim, people)
            present.begun, event.set_aside = {}, []

    def may_reopen(self, opinion, event, by, deadline, question, forged):
        as_resolver = self.reopens_as_resolver(event, by, question, forged)
        opinion.forbid("void", event.round.decision()[0] == VOID)
        opinion.forbid("own-panel", "witnesses" in forged)
        opinion.forbid("old-version", "version" in forged)
        opinion.note("as a resolver", as_resolver)
        if as_resolver:
            self.check_resolver(opinion, event, by, self.policies[event.policy])
            opinion.note("as a new resolver", not self.is_resolver(event.round.policy, by))
        else:
            opinion.forbid("new-question", question)
            self.may_reopen_as_opener(opinion, event, by, deadline)

    def reopens_as_resolver(self, event, by, question, forged):
        opinion = Opinion()
        self.may_reopen_as_opener(opinion, event, by)
        return forged.get("as_resolver", by in PEOPLE and bool(opinion.against or question))

    def may_reopen_as_opener(self, opinion, event, by, deadline=None):
        present, newest = event.round, self.policies[event.policy]
        how, claim = present.decision()
        renews = self.renews_a_yes(event, by)
        opinion.forbid("not-the-opener", by != event.opener and not renews)
        opinion.forbid(
            "no-longer-an-opener", not (renews or self.listed(by, newest.get("openers")))
        )
        opinion.forbid("actors-deadline", by != event.opener and renews and deadline)
        opinion.forbid("running", any(use.running for use in event.held.values()))
        opinion.forbid("ruled", present.ruling)
        opinion.forbid("ruling-begun", self.begun(present))
        halted = not how and not present.is_pending(self.now)
        opinion.forbid("disputed", (halted and present.differ()) or present.differ(present.oracles))
        opinion.doubt("may-become-a-dispute", not how and present.differ())
        if renews:
            opinion.note("as an actor")
            opinion.doubt("nothing-left-to-do", event.held)
        elif newest != present.policy:
            opinion.note("new version")
            opinion.note("new actions", outside_actions(newest) == outside_actions(present.policy))
        elif how:
            ages = [r["max_age"] for r in newest.get("actions", {}).values() if "max_age" in r]
            limits = (self.now - minutes(age) for age in ages)
            old = claim and any(not present.supports([], {}, since) for since in limits)
            opinion.forbid("no-cause", not old)
            opinion.doubt("nothing-left-to-do", old and event.held)
            opinion.note("too old")
        elif not (halted or present.oracles):
            opinion.forbid("no-cause")
        else:
            self.check_too_few(opinion, event, by)

    def renews_a_yes(self, event, by):
        """Whether an action lists this agent, and has the answer that it needs, only outdated."""
        present, newest = event.round, self.policies[event.policy]
        changed = outside_actions(newest) != outside_actions(present.policy)
        for action, rule in newest.get("actions", {}).items():
            asked = present.policy.get("actions", {}).get(action)
            if by in PEOPLE or by not in rule.get("actors", ()) or "undoes" in rule or not asked:
                continue
            whens = ([*asked.get("when", ()), *each.get("when", ())] for each in grants_of(asked))
            if present.decision()[1] and any(present.supports(when, {}) for when in whens):
                since = self.now - minutes(rule["max_age"]) if "max_age" in rule else -inf
                if changed or not present.supports([], {}, since):
                    return True
        return False

    def check_too_few(self, opinion, event, opener):
        """The opener must not turn an answer that does not suit it into a lack of answers."""
        present = event.round
        speakers = (*present.panel, *present.oracles)
        opinion.note("too few")
        opinion.doubt("an-oracle-may-decide", present.oracles)
        opinion.forbid("was-disputed", present.was_disputed and "disputed" not in opinion.against)
        for name in set(speakers) - present.claims(speakers).keys():
            if event.on_one_side(name, opener):
                opinion.forbid("withheld" + ", by its side" * (name != opener))

    def reopen(self, event, by, deadline, question, forged):
        last, newest = event.round, self.policies[event.policy]
        as_resolver = self.reopens_as_resolver(event, by, question, forged)
        claim = last.decision()[1]
        event.ended_proceed = claim or event.ended_proceed
        event.earlier_authors.update(last.authors)
        if last.ruling and last.overturns(claim, last.unruled[1]):
            event.earlier_authors.update(last.ruling.by)
        if as_resolver and last.policy.get("rulings_needed", 1) > 1:
            begun = [each.claim for each in self.begun(last) if by not in each.by]
            event.set_aside += [("ruling" if last.ruling else "verdict", claim)] * bool(claim)
            event.set_aside += [("begun-ruling", each) for each in begun]
            event.set_aside += [("question", VOID)] * bool(question)
        if as_resolver:
            event.past_rulers.add(by)
            event.reopener = by
        if question:
            event.question_changers.add(by)
            event.questioner = by
            self.end(event.requests, "question-changed")
            for use in event.held.values():
                use.attempts[0].request, use.question_changed = None, True
        oracles = newest.get("oracles", []) if "panel" in newest else last.oracles
        due = self.now + (deadline or (inf if last.due == inf else 60))
        panel = newest.get("panel", last.panel)
        timed_by = by if last.due == inf else last.timed_by  # every deadline is an hour long
        event.rounds.append(Round(newest, by, panel, oracles, due, timed_by))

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
        event.unwithdrawn.add((event.requests[request].call.action, by))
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
        event.unwithdrawn.add((action, by))

    def may_withdraw(self, opinion, event, action, by):
        denies = by in event.denials[action]
        opinion.forbid("nothing-to-withdraw", (action, by) not in event.unwithdrawn)
        opinion.note("an approval or a lifted denial", not denies)
        opinion.note("no longer an approver", denies and not self.grants_open_to(event, action, by))

    def withdraw(self, event, action, by):
        event.denials[action].pop(by, None)
        event.unwithdrawn.discard((action, by))
        for request in event.requests:
            if request.call.action == action and request.approvals.pop(by, None) is not None:
                request.withdrawn.add(by)

    def check_inspector(self, opinion, event, action, by):
        opinion.forbid("not-a-resolver", not self.is_resolver(self.policies[event.policy], by))
        opinion.note("as a new resolver", not self.is_resolver(event.round.policy, by))
        for actor in event.actors(action):
            self.keep_apart(opinion, "own-action", event, actor, [by])
        tried = [actor for actor, name in event.tried if name == action]
        opinion.doubt("tried-it", by in (tried if event.lenient else event.sides_of(tried)))

    def may_release(self, opinion, event, action, by, waive, seen):
        """With `seen`, they name the attempt that they checked."""
        self.check_inspector(opinion, event, action, by)
        if (use := event.held.get(action)) and not seen:
            retried = len(use.attempts) > 1 and use.attempts[-1].state == "done"
            opinion.forbid("unseen-retry", retried)
            opinion.forbid("unseen-since-a-release", event.last_releaser.get(action, by) != by)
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

    def release(self, event, action, by, waive, seen):
        kind = "an attempt" if action in event.held else "a waiver" if waive else "a denial"
        event.releasers.setdefault((action, kind), set()).add(by)
        event.past_releasers.add(by)
        event.last_releaser[action] = by
        for other in self.events.values() if waive else ():
            for use in other.uses(action):
                use.waived_by.setdefault(event, set()).add(by)
        if use := event.held.pop(action, None):
            use.released_by = by
            event.freed[action].append(use)
        elif not waive:
            event.denials[action].clear()

    def may_close(self, opinion, event, action, by):
        self.check_inspector(opinion, event, action, by)
        states = [each.state for each in event.held[action].attempts]
        opinion.forbid("nothing-to-close", states[-1] == "done" or states == ["closed"])
        opinion.doubt("needs-no-one", states[-1] in ("unknown", "closed"))

    def close(self, event, action, by):
        event.held[action].attempts[-1].state = "closed"
