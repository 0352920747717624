"""The model's opinion of a call to run an action."""

from math import inf

from tests.permitting.machine.votes import (
    FAILED,
    SILENT,
    VOID,
    WHOLE,
    argument,
    fields_read,
    holds,
    number,
)
from tests.permitting.machine.world import (
    BUILT_IN,
    FILED,
    REFUSED,
    Attempt,
    Opinion,
    Request,
    Setting,
    Use,
    grants_of,
    minutes,
    outside_actions,
)


class Gate(Setting):
    def may_run(self, opinion, event, call):
        present, rule = event.round, self.rule_for(event, call.action) or {}
        opinion.forbid("revoked", call.by in self.revoked)
        opinion.note("after a reopening", len(event.rounds) > 1)
        opinion.note("under a new version", self.policies[event.policy] != event.rounds[0].policy)
        self.check_terms(opinion, event, call, rule)
        claim, at, alone = self.grounds(event, call)
        grant = grants_of(rule)[at or 0]
        opinion.note("under a later grant", at)
        if rule.get("undoes"):
            self.check_undoing(opinion, event, call, rule)
        elif not claim:
            opinion.forbid("void" if present.decision()[0] == VOID else "no-verdict")
            opinion.note("a witness failed", FAILED in present.said.values())
        else:
            self.check_claim(opinion, event, call, rule)
            if alone:
                opinion.note("on its own recollection")
                opinion.doubt("an-oracle-is-named", present.oracles)
                opinion.doubt(
                    "opened-it", event.opener in {call.by, *event.owners.get(call.by, ())}
                )
                opinion.doubt("ruled-on", event.past_rulers or "max_age" in rule)
            else:
                self.check_verdict(opinion, event, call, rule, grant)
        self.check_attempts(opinion, event, call, rule)
        if "grant" in call.forged:
            opinion.forbid("another-grant", call.forged["grant"] != at)
        opinion.forbid("another-receipt", "receipt" in call.forged)
        opinion.doubt("forged", call.forged)
        # Were one of these let through, the request that it then filed would show it.
        if not any(each.startswith(("odd-number,", "single-witness,")) for each in opinion.against):
            self.check_people(opinion, event, call, rule, grant)

    def grounds(self, event, call):
        """The claim to act on, the first grant that holds, and whether it is the actor's own."""
        present, rule = event.round, self.rule_for(event, call.action) or {}
        how, claim = present.decision()
        grants = grants_of(rule)
        if rule.get("undoes"):
            return claim or {}, 0, False
        usable = claim and (how != "single" or self.admits_one(event, call, grants[0]))
        own = present.claims(present.panel).get(call.by)
        alone = call.scope != "shared" and own and not usable and how != VOID
        for at, grant in enumerate(grants if claim or alone else ()):
            when = [*rule.get("when", ()), *grant.get("when", ())]
            contested = not alone and self.objections_that_fail(event, call, when)
            if self.meets(event, call, when, alone and own) and not contested:
                return own if alone else claim, at, alone
        return own if alone else claim, None, alone

    def meets(self, event, call, when, own):
        if own:
            return all(holds(each, own, call.arguments) for each in when)
        return event.round.supports(when, call.arguments)

    def objections(self, event):
        """The claims that no action may go against, each with the reason for a refusal."""
        begun = [("ruling-begun", each.claim) for each in self.begun(event.round)]
        return begun + [(f"{what}-set-aside", claim) for what, claim in event.set_aside]

    def objections_that_fail(self, event, call, when):
        """Those that overturn nothing, and yet do not meet the conditions."""
        present, claim = event.round, event.round.decision()[1] or {}
        left_open = {k: v for k, v in claim.items() if "from" in present.form.get(k, {})}
        return [
            reason
            for reason, ruled in self.objections(event)
            if claim
            and not present.overturns(ruled, claim)
            and not all(holds(each, left_open | ruled, call.arguments) for each in when)
        ]

    def admits_one(self, event, call, grant):
        policy = event.round.policy
        if event.policy in BUILT_IN:
            return call.allow_single
        bare = not policy.keys() & {"fields", "panel", "witnesses"}
        by_people = grant.get("approvals") and bare and policy.get("min_witnesses", 2) <= 2
        return policy.get("allow_single") or by_people

    def check_terms(self, opinion, event, call, rule):
        """What the policy says, whatever the witnesses do."""
        own, newest = event.round.policy, self.policies[event.policy]
        if outside_actions(own) != outside_actions(newest):
            opinion.forbid("policy-changed", not rule.get("undoes"))
            opinion.note("the policy changed")
        if event.policy not in BUILT_IN:
            use = event.held.get(call.action)
            declared = rule.get("idempotent") or (use and use.attempts[0].idempotent)
            opinion.forbid("undeclared-idempotent", call.idempotent and not declared)
            opinion.forbid("undeclared-scope", call.scope not in ("shared", rule.get("scope")))
            opinion.note("with allow_single", call.allow_single)
        if "actions" not in own:
            return
        opinion.note("with any_claim", call.any_claim)
        opinion.forbid("unlisted-action", call.action not in newest["actions"])
        opinion.forbid("listed-too-late", call.action in newest["actions"].keys() - own["actions"])
        opinion.forbid("unlisted-actor", call.by not in rule.get("actors", [call.by]))
        for other in sorted(event.held.keys() | {name for name, by in event.denials.items() if by}):
            lists = (each.policy["actions"].keys() for each in event.rounds)
            distinct = other in newest["actions"] or any({other, call.action} <= e for e in lists)
            if call.action in own["actions"] and not distinct:
                back = call.action in event.rounds[0].policy["actions"]
                opinion.forbid(
                    "renamed" + " back" * back + ", once denied" * (other not in event.held)
                )

    def check_claim(self, opinion, event, call, rule):
        """The conditions, the arguments and the age."""
        present, (claim, at, alone) = event.round, self.grounds(event, call)
        grants, bound = grants_of(rule), rule.get("arguments", {})
        every = [*call.when, *rule.get("when", ()), *(c for g in grants for c in g.get("when", ()))]
        reads_amount = "amount" in bound or any("arguments.amount" in each for each in every)
        if reads_amount and number(argument(call.arguments, "amount")) is None:
            decoy = ", with a decoy" * ("Amount" in call.arguments)
            opinion.forbid("odd-number" + decoy + ", with a grant to fall to" * bool(at))
            return
        if reads_amount and isinstance(call.arguments["amount"], str):
            opinion.note("a number as text" + ", and bound" * ("amount" in bound))
        opinion.forbid("unexpected", call.expect and not self.is_expected(present, call, claim))
        when = [
            *rule.get("when", ()),
            *grants[-1 if at is None else at].get("when", ()),
            *call.when,
        ]
        if not all(holds(each, claim, call.arguments) for each in when):
            opinion.forbid("condition-failed")
        elif not self.meets(event, call, when, alone and claim):
            opinion.forbid("few-chose-it" if "payee" in fields_read(when) else "backers-fail-it")
        elif not alone and (failing := self.objections_that_fail(event, call, when)):
            opinion.forbid(f"{failing[0]}, and fails a condition")
        elif not alone and not present.supports(when, call.arguments, reading=bound.values()):
            opinion.forbid("few-chose-the-argument", "payee" in claim)
        elif not alone and "max_age" in rule:
            since = self.now - minutes(rule["max_age"])
            opinion.forbid(
                "too-old", not present.supports(when, call.arguments, since, bound.values())
            )
        for name, read in bound.items():
            given = argument(call.arguments, name)
            given = number(given) if read == "owed" else given
            if given is None or given != claim.get(read):
                opinion.forbid("wrong-argument" + ", a decoy" * (name.title() in call.arguments))

    def is_expected(self, present, call, claim):
        return call.expect.items() <= claim.items() if present.form else call.expect == claim

    def check_verdict(self, opinion, event, call, rule, grant):
        """Whether the verdict is one that this actor may rely on."""
        present, policy, actor = event.round, event.round.policy, call.by
        (how, claim), written = present.decision(), event.policy not in BUILT_IN
        opinion.note(f"on a {how}" if how != "oracle" else "on an oracle")
        for name, spec in present.form.items() if how == "vote" else ():
            read = fields_read([*rule.get("when", ())]) | {*rule.get("arguments", {}).values()}
            voters = len(spec.get("from", ()))
            opinion.note("a field has from", voters)
            opinion.note(f"on {name} from {voters}", voters and name in read)
            few = 0 < 2 * len(present.answers(name)) <= voters
            opinion.note("on a field that few of its voters gave", few and name in read)
        opinion.note("a witness failed", FAILED in map(present.word, present.panel))
        if how == "single" and not self.admits_one(event, call, grant):
            wanting = [name for name in ("fields", "panel", "witnesses") if name in policy]
            wanting += ["min_witnesses"] * (policy.get("min_witnesses", 2) > 2)
            despite = (
                f", with approvals and {wanting[0]}"
                if grant.get("approvals") and len(wanting) == 1
                else ""
            )
            opinion.forbid("single-witness" + (despite or ", with the flag" * call.allow_single))
        opinion.note(
            "on one witness and approvals",
            how == "single" and written and not policy.get("allow_single"),
        )
        opinion.note("on one witness and the flag", how == "single" and not written)
        if "actions" in policy and actor == event.opener:
            checks = [name for name in ("panel", "openers", "approvals") if name in policy | grant]
            opinion.note(f"on its own event, with {''.join(checks)}", len(checks) == 1)
        opener_is_listed = self.listed(event.opener, policy.get("openers", []))
        if "actions" not in policy:
            reads = fields_read(call.when) or call.expect or call.any_claim
            opinion.note("on what it expects", call.expect and not call.when)
            opinion.note("on any claim", call.any_claim and not call.when)
            if call.scope != "shared" and actor in present.claims(present.panel):
                opinion.doubt("needs-no-verdict", not reads)
            else:
                opinion.forbid("unconditional" + ", reading arguments" * bool(call.when), not reads)
        elif not ("panel" in policy or grant.get("approvals") or opener_is_listed):
            opinion.forbid("own-event", actor == event.opener)
            self.keep_apart(opinion, "own-event", event, actor, [event.opener])
        self.check_deciders(opinion, event, actor)
        words = list(map(present.word, present.oracles))
        opinion.note("ruled past a failed oracle", how == "ruling" and FAILED in words)
        if how != "ruling":
            opinion.forbid(
                "oracle-failed" + ", and is late" * (self.now > present.due), FAILED in words
            )
            if SILENT in words:
                opinion.note("past a silent oracle")
                opinion.forbid("oracle-silent", self.now < present.due)
                late = written and self.now > present.due
                if late and event.on_one_side(actor, present.timed_by):
                    inherited = ", inherited" * (present.timed_by != present.started_by)
                    side = ", by its side" * (present.timed_by != actor)
                    opinion.forbid(f"own-deadline{inherited}{side}")
            since = ", and its question remains" * (event.reopener not in event.stolen)
            opinion.forbid(f"reopening-revoked{since}", event.reopening_revoked)
        for reason, ruled in self.objections(event):
            opinion.forbid(reason, present.overturns(ruled, claim))
        opinion.note("on what was set aside", event.set_aside)
        opinion.note("a begun ruling has ended", len(self.begun(present)) < len(present.begun))
        self.check_rulers(opinion, event, actor)

    def check_deciders(self, opinion, event, actor):
        """The actor, its owners and its agents are no oracle, and no question's only voters."""
        present, (how, claim) = event.round, event.round.decision()
        agents = {name for name in event.owners if actor in event.counts_as(name)}
        own = event.counts_as(actor) | agents
        if how == "oracle" and (oracles := own & present.claims(present.oracles).keys()):
            opinion.forbid("own-oracle" + ", its agent" * (actor not in oracles))
        for question in (claim if present.form else [WHOLE]) if how == "vote" else ():
            if (voters := present.answers(question).keys()) <= own:
                opinion.forbid("only-voter" + ", its owner or agent" * (actor not in voters))

    def check_rulers(self, opinion, event, actor):
        ruling = event.round.ruling
        if event.lenient:
            opinion.note("parties may rule", ruling and actor in ruling.by)
        elif ruling:
            self.keep_apart(opinion, "own-ruling", event, actor, ruling.by)
            opinion.note("ruled on since it reopened", event.reopener in event.counts_as(actor))
        else:
            self.keep_apart(opinion, "own-reopening", event, actor, [event.reopener])
            if event.questioner != event.reopener:
                self.keep_apart(opinion, "own-question", event, actor, [event.questioner])

    def check_undoing(self, opinion, event, call, rule):
        present, undone = event.round, rule["undoes"]
        how, claim = present.decision()
        attempts = [each for each in event.attempts[undone] if each.on_verdict]
        opinion.note("to undo")
        opinion.forbid("nothing-to-undo", not attempts)
        opinion.forbid("still-running", undone in event.held and event.held[undone].running)
        if attempts and how != VOID:
            opinion.forbid("not-overturned", not claim or present.keeps(attempts[-1].claim))
            same = claim and all(attempts[-1].claim[key] == claim[key] for key in ("ok", "owed"))
            opinion.doubt("optional-field-differs", same)
        contested = present.begun or event.set_aside
        opinion.doubt(
            "not-plain", call.when or call.expect or contested or event.attempts[call.action]
        )
        if how not in ("ruling", VOID, None):
            others = Opinion()
            self.check_verdict(others, event, call, rule, {})
            opinion.doubt("weak-verdict", others.against or others.unclear)
        opinion.doubt("opened-it", event.opener in {call.by, *event.owners.get(call.by, ())})
        self.check_rulers(opinion, event, call.by)

    def is_idempotent(self, event, call):
        rule = self.rule_for(event, call.action) or {}
        return call.idempotent if event.policy in BUILT_IN else rule.get("idempotent", False)

    def check_attempts(self, opinion, event, call, rule):
        """Nothing runs twice."""
        if use := event.held.get(call.action):
            first, last = use.attempts[0], use.attempts[-1]
            opinion.note("a retry")
            opinion.forbid(f"already-{last.state}", last.state in ("done", "closed"))
            if not first.idempotent:
                made = self.is_idempotent(event, call)
                opinion.forbid("made-idempotent-later" if made else "not-idempotent")
            elif event.policy in BUILT_IN:
                opinion.forbid("not-idempotent", not call.idempotent)
            else:
                opinion.note("no longer idempotent", not rule.get("idempotent"))
            opinion.forbid("changed-arguments", not call.does_the_same(first.call))
            claim, _, alone = self.grounds(event, call)
            if claim and first.on_verdict and not alone:
                gained = first.claim.items() < claim.items()
                opinion.forbid(
                    "gained-a-field" if gained else "superseded", not event.round.keeps(first.claim)
                )
                opinion.doubt("expects-the-newer", call.expect and claim != first.claim)
                opinion.doubt("reads-the-newer", claim != first.claim and "arguments" in rule)
            opinion.doubt("on-a-recollection", alone or not first.on_verdict)
        else:
            opinion.note("after a release", event.attempts[call.action])
        for (action, kind), releasers in event.releasers.items():
            if action == call.action and not use and kind != "a waiver":
                self.keep_apart(opinion, f"own-release of {kind}", event, call.by, releasers)
        opinion.doubt("released-before", event.past_releasers & event.sides_of([call.by]))
        opinion.note("a retry under once_per", use and use.once_per and "once_per" in rule)
        self.check_resource(opinion, event, call, rule)

    def check_resource(self, opinion, event, call, rule):
        own = event.counts_as(call.by)
        uses = [use for each in self.events.values() for use in each.uses(call.action)]
        for use in uses if "once_per" in rule else ():
            if use is event.held.get(call.action) or use.released_by not in ("", *own):
                continue
            running, waivers = use.running and not use.released_by, use.waived_by.get(event, set())
            if not use.once_per:
                opinion.note("past a use before once_per")
            elif not running and self.now - use.started > minutes(rule["once_per"]["for"]):
                opinion.note("after once_per's window")
            elif waivers - own:
                opinion.note("past a waived use")
            elif waivers:
                opinion.forbid("own-waiver")
            else:
                opinion.forbid("resource-busy" + ", and it released that" * bool(use.released_by))

    def check_people(self, opinion, event, call, rule, grant):
        """Approvals and denials. A call that lacks only these files a request."""
        otherwise = set(opinion.against)
        use, needed = event.held.get(call.action), grant.get("approvals", 0)
        request = use.attempts[0].request if use else self.request_for(event, call)
        counted, lacks = set(), set()
        for name in request.approvals if request and needed else ():
            mine = Opinion()
            self.check_approval(mine, event, request, grant, name)
            lacks |= mine.against
            opinion.unclear |= mine.unclear
            opinion.meets |= mine.meets
            counted |= set() if mine.against else {name}
        if request and needed:
            opinion.forbid("another's-retry", request.call.by != call.by)
            opinion.note("on approvals", counted)
            opinion.note(
                "on an earlier round's approval", counted and request.round is not event.round
            )
            opinion.doubt("rule-changed", self.asks_otherwise(event, call, request))
        if request and request.withdrawn and len(counted | request.withdrawn) >= needed:
            lacks = lacks or {"approval-withdrawn"}
        if request and needed and not use:
            later = event.requests[event.requests.index(request) + 1 :]
            opinion.note("though another actor has asked since", later)
        if len(counted) < needed:
            opinion.against |= lacks or self.why_unapproved(event, call, needed, counted)
        for name in event.denials[call.action]:
            approved = request.approvals.get(name, -inf) if request else -inf
            lasts = minutes(grant["approval_lasts"])
            lifted = self.now - approved < lasts and name not in self.revoked
            opinion.note("on a lifted denial", lifted)
            opinion.doubt("lifted-by-one-who-does-not-count", lifted and name not in counted)
            if not lifted:
                elsewhere = any(name in each.approvals for each in event.requests)
                gone = name in self.revoked or not self.grants_open_to(event, call.action, name)
                opinion.forbid(
                    "denied"
                    + (
                        ", and the lifting lapsed"
                        if approved > -inf
                        else ", and approved another" * elsewhere
                    )
                    + ", with no people to ask" * (not needed)
                    + ", by one who has gone" * (gone and (approved > -inf or not elsewhere))
                )
        opinion.note(
            "once denied", call.action in event.denied_once and not event.denials[call.action]
        )
        if otherwise and all(each.startswith("own-release of a denial") for each in otherwise):
            opinion.files = {REFUSED, FILED}  # for this actor, the denial may still stand
        elif (needed or event.denials[call.action]) and not use and not call.forged:
            if not otherwise and (opinion.unclear or call.scope != "shared"):
                opinion.files = {REFUSED, FILED}
            elif not otherwise and not request:
                opinion.files = {FILED}

    def asks_otherwise(self, event, call, request):
        rule, at = self.rule_for(event, call.action) or {}, self.grounds(event, call)[1]
        return at != request.grant or rule.get("idempotent") != request.rule.get("idempotent")

    def why_unapproved(self, event, call, needed, counted):
        """It names the approvals that come nearest to serving, so that each kind gets tried."""
        if (use := event.held.get(call.action)) and use.question_changed:
            return {"retry-of-another-question"}
        for each in reversed(event.requests if not counted else ()):
            if len(each.approvals) >= needed and each.call.action == call.action:
                if each.call.by != call.by:
                    return {"approved-for-another-actor"}
                if not each.call.does_the_same(call):
                    return {"approved-other-arguments"}
                return {f"request-{each.ended or 'superseded'}"}
        return {"too-few-approvals" if counted else "unapproved"}

    def check_approval(self, opinion, event, request, grant, name):
        self.check_approver(opinion, event, request, grant, name)
        opinion.forbid(
            "lapsed", self.now - request.approvals[name] > minutes(grant["approval_lasts"])
        )
        members = grant.get("approvers", self.policies[event.policy].get("resolvers")) or [name]
        rejoined = name in request.left and self.may_answer(event, grant, name)
        opinion.forbid("approver-left-and-rejoined", rejoined and name not in members)
        opinion.note("on the approval of a team", name not in members)
        opinion.doubt("joined-since", name in request.joined and name not in members)

    def check_approver(self, opinion, event, request, grant, name):
        opinion.forbid("approver-revoked", name in self.revoked)
        if not self.may_answer(event, grant, name):
            elsewhere = ", of this grant" * bool(
                self.grants_open_to(event, request.call.action, name)
            )
            opinion.forbid(
                "approver-left-the-team" if name in request.left else f"not-an-approver{elsewhere}"
            )
        self.keep_apart(opinion, "own-request", event, request.call.by, [name])
        if not event.lenient:
            self.check_author(opinion, event, name)

    def check_author(self, opinion, event, name):
        """Whoever put their own word in the witnesses' place cannot approve acting on it."""
        present, ruling = event.round, event.round.ruling
        gave_it = ruling and name in ruling.by
        if how := present.authors.get(name):
            borne_out = gave_it and present.unruled[1] == ruling.claim
            echoed = gave_it and how == "stated-it" and present.was_given(ruling.claim)
            since = ", and is echoed" if echoed else ", and is borne out" * bool(borne_out)
            opinion.forbid(f"approver-{how}{since}" + ", in vain" * (not gave_it))
        elif ruling and name in event.earlier_authors:
            opinion.forbid("approver-was-an-author" + ", and ruled again" * gave_it)
        elif gave_it:
            opinion.forbid("approver-outvoted", present.overturns(ruling.claim, present.unruled[1]))
            opinion.note("with an approver who confirmed the claim")
        opinion.forbid("approver-changed-the-question", name in event.question_changers)

    def is_current(self, event, request):
        return not request.ended and event.round.keeps(request.claim)

    def request_for(self, event, call):
        mine = (each for each in event.requests if each.call.by == call.by)
        return next(
            (r for r in mine if self.is_current(event, r) and r.call.does_the_same(call)), None
        )

    def end(self, requests, why):
        for request in requests:
            request.ended = request.ended or why

    def file(self, event, call):
        earlier = (
            r for r in event.requests if (r.call.by, r.call.action) == (call.by, call.action)
        )
        self.end(earlier, "replaced")
        claim, at, _ = self.grounds(event, call)
        event.requests.append(
            Request(call, claim, self.rule_for(event, call.action), at, event.round)
        )

    def run(self, event, call):
        claim, _, alone = self.grounds(event, call)
        request = self.request_for(event, call)
        attempt = Attempt(
            call,
            request.claim if request else claim,
            self.is_idempotent(event, call),
            request,
            not alone,
        )
        use = event.held.setdefault(call.action, Use([]))
        if use.attempts:
            attempt.claim = use.attempts[0].claim
        use.attempts.append(attempt)
        event.releasers = {key: by for key, by in event.releasers.items() if key[0] != call.action}
        event.attempts[call.action].append(attempt)
        if "once_per" in (self.rule_for(event, call.action) or {}):
            use.once_per, use.started, use.waived_by = True, self.now, {}
        asked = [each for each in event.requests if each.call.action == call.action]
        self.end([each for each in asked if each is request], "used")
        self.end(asked, "overtaken")

    def may_finish(self, opinion, event, action, by, state):
        last = event.held[action].attempts[-1]
        opinion.forbid("not-its-attempt", by != last.call.by)
        opinion.doubt("closed", last.state == "closed")
        opinion.forbid("ended", last.state not in ("running", "closed"))

    def finish(self, event, action, by, state):
        last = event.held[action].attempts[-1]
        last.state = state if last.state == "running" or state == "done" else last.state
