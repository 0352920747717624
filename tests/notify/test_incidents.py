"""Nothing waits in silence: each incident is sent once as it begins, and once when it is over."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.notify.notifier import Notifier
from cowitness.ledger import ActionRefused, Ledger
from cowitness.ledger.local.backend import now
from cowitness.ledger.serving import TOPICS
from tests.harness import backend_of
from tests.notify.receivers import escalate
from tests.notify.test_delivery import SECOND, deliverer
from tests.notify.test_topics import told
from tests.specs import frozen
from tests.support import enroll_cast, raises

HOUR = 3600 * SECOND
PAY = {
    "when": ["arguments.amount > 0", "arguments.amount <= owed"],
    "max_age": "48h",
    "grants": [
        {"when": ["arguments.amount <= 10"]},
        {"approvals": 1, "approvers": [{"team": "finance"}]},
    ],
}


def policy(pay=PAY, **more):
    fields = {"owed": {"type": "number"}}
    return ConsensusPolicy(name="p", fields=fields, actions={"pay": pay}, **more)


def stage(ledger, **more):
    ledger.enroll("ann", roles=["resolver"], human=True, teams=["finance"])
    ledger.add_policy(policy(**more))
    ledger.open("e", ["a", "b"], policy="p")
    agree(ledger)


def agree(ledger, owed=7770, **more):
    for name in "ab":
        ledger.attest("e", {"owed": owed}, by=name, **more)


def ask(ledger, amount=4440):
    with pytest.raises(ActionRefused):
        ledger.authorise("e", action="pay", policy="p", arguments={"amount": amount}, by="actor")


def fail(ledger, name="a"):
    def broken(*_):
        raise TimeoutError("confidential cause")

    assert ledger.witness("e", broken, by=name).result == "failed"


@pytest.fixture
def pass_time(ledger, monkeypatch):
    """For readers only: nothing is written afterwards."""

    def pass_time(hours):
        monkeypatch.setattr(backend_of(ledger), "_clock", lambda: now() + hours * HOUR)

    return pass_time


@pytest.fixture
def news(ledger, config, receiver):
    """What a destination is sent by a new process, after which another has nothing to send."""

    def news(*names, **settings):
        path, before = (
            config(hook=receiver.webhook(endings=True, **settings)),
            len(receiver.requests),
        )
        assert Notifier(ledger, path).once()[0].error is None
        assert Notifier(ledger, path).once()[0].sent == 0
        ids = [headers["webhook-id"] for _, headers, _ in receiver.requests]
        assert len(set(ids)) == len(ids)
        return told(receiver, "open", *names)[before:]

    return news


@pytest.mark.parametrize(
    ("cause", "obstacle"),
    [
        ("verdict", "verdict-changed"),
        ("terms", "policy-changed"),
        ("limit", "condition-failed"),
        ("approver", "too-few-approvers"),
        ("actor", "revoked"),
        ("team", "too-few-approvers"),
        ("time", "too-old"),
    ],
)
def test_a_stranded_request_is_sent_by_default_and_once(
    ledger, news, receiver, pass_time, cause, obstacle
):
    stage(ledger)
    ask(ledger)
    assert news() == [("action.requested", True)]
    lower = PAY | {"when": [*PAY["when"], "arguments.amount < 100"]}
    {
        "verdict": lambda: ledger.resolve("e", claim={"owed": 1}, reason="So.", by="resolver"),
        "terms": lambda: ledger.add_policy(policy(min_witnesses=3), replace=True),
        "limit": lambda: ledger.add_policy(policy(lower), replace=True),
        "approver": lambda: ledger.revoke("ann", reason="Left."),
        "actor": lambda: ledger.revoke("actor", reason="Retired."),
        "team": lambda: ledger.enroll("ann", teams=["sales"], update=True),
        "time": lambda: pass_time(49),
    }[cause]()
    assert news("obstacle", "teams") == [
        ("action.requested", False, None, ["finance"]),
        ("action.stranded", True, obstacle, ["finance"]),
    ]
    assert not any(b"amount" in body or b"content" in body for _, _, body in receiver.requests)


def test_a_request_that_is_stranded_twice_is_one_incident_with_new_messages(
    ledger, config, receiver
):
    stage(ledger)
    ask(ledger)
    chat = receiver.apprise(topics=["stranded"], content=True, endings=True)
    notifier = Notifier(ledger, config(chat=chat))
    for team in ("sales", "finance", "sales"):
        ledger.enroll("ann", teams=[team], update=True)
        notifier.once()
    chats = receiver.chats()
    assert [each["type"] for each in chats] == ["failure", "success", "failure"]
    assert len({each["title"] for each in chats}) == 1
    assert "Obstacle: 'pay' needs 1 approval" in chats[0]["message"]


def test_a_reopening_ends_a_stranding_and_begins_none(ledger, news):
    stage(ledger)
    ask(ledger)
    ledger.add_policy(policy(blind=True), replace=True)
    assert news() == [("action.stranded", True)]
    ledger.reopen("e", reason="New terms.")
    assert news() == [("action.stranded", False)]
    agree(ledger, 1)
    assert news("obstacle") == [("action.stranded", True, "verdict-changed")]


def test_a_request_names_its_grant_and_is_sent_again_when_its_approval_lapses(
    ledger, news, pass_time
):
    stage(ledger)
    ask(ledger)
    topics = {"topics": ["approval"]}
    assert news("needed", "approvers", "teams", **topics) == [
        ("action.requested", True, 1, [], ["finance"])
    ]
    ledger.approve("e", "pay", reason="Fine.", by="ann")
    assert news(**topics) == [("action.requested", False)]
    pass_time(25)
    assert news(**topics) == [("action.requested", True)]


def test_a_denied_call_that_is_filed_again_is_sent_only_once_the_denial_is_withdrawn(ledger, news):
    def requests():
        found = news("content", topics=["approval", "stranded"], content=True)
        return [(is_open, content["arguments"]["amount"]) for _, is_open, content in found]

    stage(ledger)
    ask(ledger, 400)
    assert requests() == [(True, 400)]
    ledger.deny("e", "pay", reason="Too much.", by="ann")
    ask(ledger, 40)
    assert requests() == [(True, 40), (False, 400)]
    ask(ledger, 400)
    assert [each.arguments for each in ledger.status("e").requests] == [{"amount": 400}]
    assert requests() == [(False, 40)]
    ledger.deny("e", "pay", reason="I misread.", withdraw=True, by="ann")
    assert requests() == [(True, 400)]


def test_a_begun_overrule_is_sent_until_it_is_finished(ledger, news, config, other):
    stage(ledger, rulings_needed=2, resolvers=["resolver", {"team": "finance"}])
    ledger.resolve("e", claim={"owed": 1}, reason="Confidential.", by="ann")
    assert news("why", "resolvers", "teams") == [
        ("event.held_up", True, "ann has begun to overrule the verdict", ["resolver"], ["finance"])
    ]
    Notifier(ledger, config(chat=other.apprise())).once()
    assert "May resolve: team finance, resolver" in other.chats()[0]["message"]
    ledger.resolve("e", claim={"owed": 1}, reason="Agreed.", by="resolver")
    assert news() == [("event.held_up", False)]


def test_a_failure_and_its_halt_are_sent_once_a_round_and_a_reopening_ends_both(
    ledger, news, receiver, config, other
):
    ledger.enroll("ann", roles=["resolver"], human=True, teams=["ops"])
    ledger.add_policy(ConsensusPolicy(name="p", resolvers=[{"team": "ops"}]))
    ledger.open("e", ["a", "b"], policy="p")
    for _ in range(2):
        fail(ledger)
        fail(ledger)
        assert news("witness", "reason", "teams") == [
            ("witness.failed", True, "a", None, None),
            ("event.escalated", True, None, "too-few", ["ops"]),
        ]
        Notifier(ledger, config(chat=other.apprise(content=True))).once()
        ledger.reopen("e", reason="It is back.")
        assert news() == [("witness.failed", False), ("event.escalated", False)]
    assert "confidential" not in str(receiver.requests)
    failure, halt = other.chats()[:2]
    assert "confidential cause" in failure["message"]
    assert "May resolve: team ops\n" in halt["message"]


def test_a_failure_that_the_vote_outlives_is_sent_as_a_fact(ledger, news):
    ledger.open("e", ["a", "b", "c"])
    assert news() == []
    fail(ledger, "c")
    agree(ledger)
    assert news("witness") == [("witness.failed", None, "c")]


def test_a_blind_witness_learns_only_of_its_own_failure(ledger, news):
    ledger.add_policy(ConsensusPolicy(name="p", blind=True))
    ledger.open("e", ["a", "b"], policy="p")
    fail(ledger, "a")
    fail(ledger, "b")
    assert news("witness", reader="a", content=True) == [("witness.failed", True, "a")]


@pytest.mark.parametrize("ruling", [{"accept": "a"}, {"void": True}])
def test_a_ruling_ends_a_halt(ledger, news, ruling):
    escalate(ledger, "e")
    assert news() == [("event.escalated", True)]
    ledger.resolve("e", **ruling, reason="Seen.", by="resolver")
    assert news() == [("event.escalated", False)]


@pytest.mark.parametrize("kind", ["failed", "in_doubt"])
def test_a_closure_ends_an_attempts_incident(ledger, news, kind):
    settings = {"topics": ["failed", "in-doubt"], "in_doubt_after": "0.001ms"}
    stage(ledger)
    permit = ledger.authorise("e", action="pay", policy="p", arguments={"amount": 5}, by="actor")
    if kind == "failed":
        ledger.finish("e", permit.authorisation, failed=True, by="actor")
    assert news(**settings) == [(f"action.{kind}", True)]
    ledger.close_action("e", "pay", reason="Paid by hand.", by="resolver")
    assert news("state", **settings) == [(f"action.{kind}", False, "closed")]


def test_a_new_version_a_team_and_an_owner_are_privilege_changes(ledger, news, receiver):
    stage(ledger)
    assert news(topics=["privilege"]) == []
    ledger.add_policy(policy(blind=True), replace=True)
    ledger.enroll("ann", teams=["sales"], update=True)
    ledger.enroll("actor", owner="ann", update=True)
    version, team, owner = news("version", "before", "after", topics=["privilege"])
    assert version[2] == 2
    assert (team[3]["teams"], team[4]["teams"]) == (["finance"], ["sales"])
    assert (owner[3]["owner"], owner[4]["owner"]) == (None, "ann")


def test_a_refused_incident_backs_off_keeps_its_id_and_can_be_skipped(ledger, config, receiver):
    stage(ledger)
    ask(ledger)
    ledger.revoke("ann", reason="Left.")
    clock, receiver.status = [0], 503
    sender = deliverer(ledger, config(hook=receiver.webhook(endings=True)), clock)
    for _ in range(2):
        assert "503" in sender.deliver().error["message"]
        assert (sender.deliver().error, sender.deliver().behind) == (None, True)
        clock[0] += 4 * SECOND
    first, again = (headers["webhook-id"] for _, headers, _ in receiver.requests)
    assert first == again
    receiver.status = 410
    assert [sender.deliver().error["code"] for _ in range(2)] == ["gone", "gone"]
    assert (len(receiver.requests), sender.resume()) == (3, True)
    receiver.status = 403
    sender.deliver()
    assert sender.skip() == ledger.status("e").requests[0].index
    assert (sender.deliver().behind, len(receiver.requests)) == (False, 4)


def test_servers_on_one_database_send_an_incident_and_its_end_once(
    database, tmp_path, config, receiver
):
    keys, path = tmp_path / "keys", config(hook=receiver.webhook(topics=["stranded"], endings=True))
    with ExitStack() as stack:
        ledger = stack.enter_context(enroll_cast(Ledger.init(database, keys=keys)))
        stage(ledger)
        ask(ledger)
        ledgers = [stack.enter_context(Ledger(database, keys=keys)) for _ in range(4)]
        for team in ("sales", "finance"):
            ledger.enroll("ann", teams=[team], update=True)
            with ThreadPoolExecutor(4) as pool:
                rounds = list(pool.map(lambda each: Notifier(each, path).once()[0], ledgers))
            assert [each.error for each in rounds] == [None] * 4
    assert told(receiver, "open") == [("action.stranded", True), ("action.stranded", False)]


def test_a_running_notifier_finds_a_stranded_request(ledger, config, receiver):
    stage(ledger)
    ask(ledger)
    ledger.revoke("ann", reason="Left.")
    with Notifier(ledger, config(hook=receiver.webhook(endings=True))).running():
        receiver.arrivals.get(timeout=30)
    assert told(receiver) == [("action.stranded",)]


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_an_older_ledger_is_read_and_not_written(tmp_path, config, receiver, logs, release):
    with frozen.opened(frozen.VECTORS / release, tmp_path) as old:
        before, halted = old.checkpoint(), {each.event for each in old.disputes()}
        path = config(hook=receiver.webhook(topics=list(TOPICS), content=True))
        assert [Notifier(old, path).once()[0].error for _ in range(2)] == [None, None]
        sent = [event for kind, event in told(receiver, "event") if kind == "event.escalated"]
        assert (old.checkpoint(), "Deadlines" in logs.getvalue()) == (before, False)
        assert sent
        assert sorted(sent) == sorted(halted.intersection(sent))
        with raises("needs-upgrade"):
            old.enroll("new")


def test_a_destination_hears_of_no_ending_unless_it_asks(ledger, config, receiver):
    notifier = Notifier(ledger, config(hook=receiver.webhook()))
    ledger.open("split", ["a", "b"])
    for name in "ab":
        ledger.attest("split", {"says": name}, by=name)
    notifier.once()
    ledger.resolve("split", accept="a", reason="The log agrees.", by="resolver")
    notifier.once()
    assert [each["data"]["open"] for each in receiver.messages()] == [True]
