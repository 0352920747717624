"""Stories too deep to come about by chance. Each is named for what its last move shows."""

from tests.permitting.machine.moves import FINANCE, FORM, PAYEE, POLICY, SMALL, YES
from tests.permitting.machine.votes import ABSTAINED, FAILED
from tests.permitting.machine.world import Call

OK = {"when": ["ok == true"]}
ONE = OK | {"approvals": 1}
ONCE = OK | {"once_per": {"label": "account", "for": "12h", "values": ["x"]}}
GRADED = OK | {"grants": [{"when": SMALL}, {"approvals": 1}]}
LISTED = OK | {"max_age": "2h", "actors": ["bot"]}
NO, MORE = YES | {"ok": False}, YES | {"owed": 500}


def policy(refund=None, **settings):
    return "add_policy", {"name": POLICY, "policy": {"actions": {"refund": refund}} | settings}


def on(verb, by, event="e", **terms):
    return verb, {"event": event, "by": by, **terms}


def opened(event="e", panel="ab", by="desk", oracles=(), deadline=None):
    terms = {"panel": [*panel], "oracles": [*oracles], "deadline": deadline}
    return on("open", by, event, policy=POLICY, **terms)


def said(word=YES, names="ab", event="e"):
    return [on("say", name, event, word=word) for name in names]


def agreed(event="e"):
    return [opened(event), *said(event=event)]


def reopen(by="desk", question=None, deadline=None, **forged):
    return on("reopen", by, deadline=deadline, question=question, forged=forged)


def reopened(by="desk", word=YES):
    return [reopen(by), *said(word)]


def run(by="bot", action="refund", event="e", amount=40, **flags):
    call = Call(by, action, {"amount": amount, "payee": "acme"}, **flags)
    return "run", {"event": event, "call": call}


def ran(state="done", action="refund", event="e"):
    return [run("bot", action, event), on("finish", "bot", event, action=action, state=state)]


def release(by, event="e", waive=False, seen=True):
    return on("release", by, event, action="refund", waive=waive, seen=seen)


def rule(by, claim):
    return on("rule", by, claim=claim)


def hand_over(name, owner):
    return "hand_over", {"name": name, "owner": owner}


def approve(by):
    return on("approve", by, request=0)


def deny(by):
    return on("deny", by, action="refund")


def wait(minutes):
    return "wait", {"minutes": minutes}


def move(name, *teams):
    return "move", {"name": name, "teams": [*teams]}


# fmt: off
SCRIPTS = {
    "run refused: renamed back": [
        policy(OK), opened(), policy(actions={"repay": OK}), *reopened(), *ran(action="repay"),
        policy(OK), *reopened(), run(),
    ],
    "run refused: renamed, once denied": [
        policy(ONE), opened(), deny("bob"), policy(actions={"repay": OK}), *reopened(),
        run(action="repay"),
    ],
    "run refused: own-release of an attempt": [
        policy(ONCE), *agreed(), *ran(), release("cy"), release("dee", waive=True), run("cy"),
    ],
    "run refused: own-release of a denial": [
        policy(GRADED), *agreed(), deny("bob"), release("cy"), deny("dee"), release("bob"),
        run("cy"),
    ],
    "reopen too few": [policy(OK), opened(), *said(YES, "a"), *said(FAILED, "b"), reopen()],
    "reopen too old": [policy(OK | {"max_age": "2h"}), *agreed(), wait(140), reopen()],
    "reopen as an actor": [
        policy(LISTED), *agreed(), reopen("bot"), wait(140), *reopened("bot", NO), wait(140),
        reopen("bot"), *reopened(), policy(LISTED, rule="unanimous"), reopen("bot"),
    ],
    "reopen refused: actors-deadline": [
        policy(LISTED), *agreed(), wait(140), reopen("bot", deadline=30),
    ],
    "run refused: listed-too-late": [
        policy(OK), *agreed(), policy(actions={"refund": OK, "repay": OK}), run(action="repay"),
    ],
    "reopen new version": [policy(OK), *agreed(), policy(OK, rule="unanimous"), reopen()],
    "reopen refused: no-cause": [policy(OK | {"max_age": "2h"}), opened(), *said(NO), reopen()],
    "reopen refused: own-panel (forged witnesses)": [
        policy(OK), opened(), *said(FAILED), reopen(witnesses=["a", "pal"]),
    ],
    "withdraw refused: nothing-to-withdraw": [
        policy(ONE), opened(), on("withdraw", "bob", action="refund"),
    ],
    "run refused: request-replaced": [
        policy(ONE), *agreed(), run(), approve("bob"), run(amount=400), run(),
    ],
    "run refused: approved-other-arguments": [
        policy(ONE), *agreed(), run(), approve("bob"), run(amount=400), run(amount=400),
    ],
    "run refused: another-grant (forged grant)": [
        policy(GRADED), *agreed(), run(amount=400), approve("bob"),
        run(amount=400, forged={"grant": 0}),
    ],
    "run refused: another-receipt (forged receipt)": [
        policy(OK), *agreed(), *reopened("dee"), run(forged={"receipt": "of an earlier round"}),
    ],
    "run refused: undeclared-scope": [
        ("add_policy", {"name": POLICY, "policy": {}}), *agreed(),
        run(when=("ok == true",), scope="local"),
    ],
    "run refused: few-chose-it": [
        policy({"when": ['payee == "acme"']}, fields=FORM), opened(panel="abcd"), *said(PAYEE),
        *said(ABSTAINED, "cd"), run(),
    ],
    "run a field has from": [
        policy(OK, panel=[*"abc"], fields=FORM | {"owed": FORM["owed"] | {"from": ["a"]}}),
        opened(panel="abc"), *said(YES, "a"), *said({"ok": True}, "b"), run(),
    ],
    "finish refused: ended": [
        policy(OK), *agreed(), *ran("failed"), on("finish", "bot", action="refund", state="done"),
    ],
    "run no longer idempotent": [
        policy(OK | {"idempotent": True}), *agreed(), *ran("failed"), policy(OK), run(),
    ],
    "run refused: own-waiver": [
        policy(ONCE | GRADED), *agreed("other"), *ran(event="other"), *agreed(),
        release("cy", waive=True), deny("bob"), release("dee"), run("cy"),
    ],
    "run refused: own-deadline, inherited": [
        policy(OK, panel=["a", "b"], oracles=["sensor"]),
        opened(by="bot", oracles=["sensor"], deadline=60), *reopened("dee"), wait(70), run(),
    ],
    "run refused: resource-busy & a retry": [
        policy(ONCE | {"idempotent": True}), *agreed(), *ran("failed"), wait(1470),
        *agreed("other"), *ran(event="other"), run(),
    ],
    "run refused: ruling-set-aside": [
        policy(OK, rulings_needed=2), opened(), rule("bob", NO),
        rule("cy", NO), *reopened("dee"), run(),
    ],
    "run a begun ruling has ended": [
        policy(OK, rulings_needed=2, resolvers=["dee", FINANCE]), *agreed(),
        rule("bob", NO), run(), move("bob"), run(),
    ],
    "run refused: denied, and the lifting lapsed": [
        policy(ONE | {"approval_lasts": "1h"}), *agreed(), deny("bob"), run(), approve("bob"),
        wait(70), approve("cy"), run(),
    ],
    "run refused: denied, and the lifting lapsed, by one who has gone": [
        policy(ONE), *agreed(), deny("bob"), run(), approve("bob"), approve("cy"),
        ("revoke", {"name": "bob"}), run(),
    ],
    "run refused: approver-left-and-rejoined": [
        policy(ONE | {"approvers": [FINANCE]}), *agreed(), run(), approve("bob"), move("bob"),
        move("bob", "finance"), run(),
    ],
    "run refused: approver-stated-it": [
        policy(ONE), *agreed(), run(), approve("bob"), *reopened("dee", ABSTAINED),
        rule("bob", YES), run(),
    ],
    "approve refused: approver-overruled, and is borne out": [
        policy(ONE), *agreed(), rule("bob", MORE), *said(MORE), run(), approve("bob"),
    ],
    "run the policy changed": [
        policy(actions={"refund": OK, "reverse": {"undoes": "refund"}}), *agreed(), *ran(),
        *said(NO), policy(actions={"refund": OK, "reverse": {"undoes": "refund"}}, blind=True),
        run(action="reverse"),
    ],
    "run on a field that few of its voters gave": [
        policy(
            {"arguments": {"payee": "payee"}}, panel=[*"abc"], min_witnesses=1,
            fields=FORM | {"payee": FORM["payee"] | {"from": ["a", "b"]}},
        ),
        opened(panel="abc"), *said(PAYEE, "a"), *said(YES, "bc"), run(),
    ],
    "run refused: backers-fail-it": [
        policy(OK, fields=FORM), opened(panel="abc"), *said(YES, "a"), *said(NO, "b"),
        *said(MORE, "c"), run(),
    ],
    "run under a later grant": [  # the verdict meets the first, but its witnesses do not
        policy({"grants": [OK, {"approvals": 1}]}, fields=FORM), opened(panel="abc"),
        *said(YES, "a"), *said(NO, "b"), *said(MORE, "c"), run(), approve("bob"), run(),
    ],
    "run refused: single-witness, with approvals and min_witnesses": [
        policy(ONE, min_witnesses=3), opened(panel="a"), *said(names="a"), run(),
    ],
    "run refused: single-witness, with approvals and witnesses": [
        policy(ONE, witnesses=["a", "b"]), opened(panel="a"), *said(names="a"), run(),
    ],
    "approve refused: approver-stated-it, and is echoed": [
        policy(ONE), opened(deadline=60), wait(70), rule("bob", YES), run(), *said(names="a"),
        approve("bob"),
    ],
    "approve refused: approver-overruled-an-earlier-round": [
        policy(ONE), *agreed(), reopen("bob"), *said(MORE, "a"), rule("bob", MORE), run(),
        approve("bob"),
    ],
    "approve refused: approver-outvoted": [
        policy(ONE), opened(panel="abc"), *said(MORE, "c"), rule("bob", MORE), run(), *said(),
        approve("bob"),
    ],
    "reopen refused: was-disputed": [
        policy(OK), opened(), *said(YES, "a"), *said(NO, "b"), *said(ABSTAINED, "a"), reopen(),
    ],
    "reopen refused: withheld": [
        policy(OK), opened(panel=["a", "bot"], by="bot"), *said(NO, "a"), *said(FAILED, ["bot"]),
        reopen("bot"),
    ],
    "reopen refused: withheld, by its side": [
        policy(OK), hand_over("pal", "ann"), opened(panel=["a", "pal"], by="bot"), *said(NO, "a"),
        *said(ABSTAINED, ["pal"]), reopen("bot"),
    ],
    "reopen as a new resolver": [
        policy(OK, resolvers=["bob"]), *agreed(), policy(OK, resolvers=["cy"]), rule("cy", NO),
        reopen("bob"), reopen("cy"),
    ],
    "release as a new resolver": [
        policy(OK, resolvers=["bob"]), *agreed(), *ran("failed"), policy(OK, resolvers=["cy"]),
        release("bob"), release("cy"),
    ],
    "release refused: unseen-since-a-release": [
        policy(OK), *agreed(), *ran("failed"), release("bob"), *ran(), release("cy", seen=False),
    ],
    "run refused: verdict-set-aside": [
        policy(OK, rulings_needed=2), opened(), *said(NO), *reopened("dee"), run(),
    ],
    "run refused: begun-ruling-set-aside": [
        policy(OK, rulings_needed=2), *agreed(), rule("bob", NO), *reopened("dee"), run(),
    ],
    "run refused: question-set-aside": [
        policy(OK, rulings_needed=2), *agreed(), reopen("dee", "Another?"), *said(), run(),
    ],
    "run refused: verdict-set-aside, and fails a condition": [
        policy({"when": ['payee == "acme"']}, fields=FORM, rulings_needed=2), *agreed(),
        *reopened("dee", PAYEE), run(),
    ],
    "run refused: reopening-revoked": [
        policy(OK), *agreed(), *reopened("dee"), ("revoke_reopener", {"event": "e"}), run(),
    ],
    "run after a reopening": [  # by someone else, since one that was revoked or its owner's
        policy(OK), *agreed(), *reopened("dee"), ("revoke_reopener", {"event": "e"}),
        *reopened("ann"), run(), *reopened("bob"), run(),
    ],
    "run refused: retry-of-another-question": [
        policy(ONE | {"idempotent": True}), *agreed(), run(), approve("bob"), *ran("failed"),
        reopen("dee", "Another?"), *said(), run(),
    ],
    "run refused: own-deadline, by its side": [
        policy(OK, panel=["a", "b"], oracles=["sensor"]), hand_over("pal", "ann"),
        opened(by="pal", oracles=["sensor"], deadline=60), *said(), wait(70), run(),
    ],
    "run refused: own-event": [
        policy(OK), opened(by="bot"), policy(OK, openers=["desk"]), *reopened("dee"), run(),
    ],
    "run refused: only-voter, its owner or agent": [
        policy(OK, panel=["a", "bot"], fields=FORM | {"ok": FORM["ok"] | {"from": ["bot"]}}),
        opened(panel=["a", "bot"]), *said({"owed": 400}, "a"), *said(YES, ["bot"]), run("ann"),
    ],
    "run refused: resource-busy, and it released that": [
        policy(ONCE), *agreed("other"), run("pal", event="other"), release("ann", "other"),
        *agreed(), run(),
    ],
    "approve refused: approver-was-an-author, and ruled again": [
        policy(ONE), *agreed(), rule("bob", MORE), reopen("bob"), *said(MORE, "a"),
        rule("bob", MORE), run(), approve("bob"),
    ],
    "run refused: own-question, as owner": [
        policy(OK), opened(), reopen("ann", "Another?"), *reopened("bob"), run(),
    ],
    "run refused: reopening-revoked, and its question remains": [
        policy(OK), opened(), reopen("dee", "Another?"), ("revoke_reopener", {"event": "e"}),
        *reopened("bob"), run(),
    ],
}
# fmt: on
