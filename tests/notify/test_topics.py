"""Notices about actions, privileges and erasures, which a destination must ask for."""

import re

import pytest

from cowitness.interfaces.notify.notifier import Notifier
from cowitness.ledger.local.backend import now
from cowitness.ledger.serving import TOPICS
from cowitness.memory import SharedMemory
from tests.notify.receivers import escalate
from tests.notify.test_delivery import SECOND, deliverer
from tests.support import raises

POLICY = """
name = "near"
oracles = ["oracle"]
[fields]
rate = { type = "number", within = 0.02 }
[actions.rollback]
when = ["rate > 0.05"]
[actions.pay]
approvals = 1
approvers = ["resolver"]
"""


@pytest.fixture(autouse=True)
def near(ledger, cli, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    cli("policy add policy.toml --ledger ledger")


def agree(ledger, event="e", policy="majority", **terms):
    ledger.open(event, ["a", "b", "c"], policy=policy, **terms)
    for name in "ab":
        ledger.attest(event, {"rate": 0.06}, by=name)
    if "oracles" in terms:
        ledger.abstain(event, by="oracle")


def overturn(ledger, event="e", rate=0):
    ledger.attest(event, {"rate": rate}, by="oracle", amend=True)


def start(ledger, action="rollback", event="e", policy="majority", **more):
    more |= {"when": ["rate > 0.05"]} if policy == "majority" else {}
    return ledger.authorise(event, action=action, policy=policy, by="actor", **more).authorisation


def request(ledger, **arguments):
    with raises("needs-approval"):
        start(ledger, "pay", policy="near", arguments=arguments, ref="d-1")


def told(receiver, *names):
    return [(m["type"], *(m["data"].get(name) for name in names)) for m in receiver.messages()]


def test_a_requests_facts_are_not_cut_off_with_its_other_arguments(ledger, config, receiver):
    notifier = Notifier(ledger, config(chat=receiver.apprise(topics=["approval"], content=True)))
    agree(ledger, policy="near")
    request(ledger, command="x" * 300, facts={"commit": "3f2a"})
    notifier.once()
    ((_, _, body),) = receiver.requests
    assert re.search(rb"facts.commit: \W*3f2a", body)


def test_everything_is_worded_and_a_destination_without_topics_gets_what_waits(
    ledger, config, receiver, other
):
    chat = receiver.apprise(topics=list(TOPICS), content=True, in_doubt_after="0.001ms")
    notifier = Notifier(ledger, config(chat=chat, plain=other.webhook()))
    agree(ledger, policy="near", labels={"service": "@here"}, question="@here?")
    request(ledger, to="@here")
    ledger.finish("e", start(ledger, policy="near"), failed=True, by="actor")
    agree(ledger, "f", oracles=["oracle"])
    start(ledger, "@here", "f")
    overturn(ledger, "f")
    ledger.enroll("d", roles=["resolver"], human=True, update=True)
    escalate(ledger, "g")
    ledger.erase("g", reason="Asked to.")
    ledger.retain(reason="A lawsuit.", labels={"service": "@here"})
    ledger.lift_retention(ledger.retain(reason="Tax.", min_age=86_400).index, reason="Repealed.")
    assert [each.error for each in notifier.once()] == [None, None]
    waits = "action.requested", "action.failed", "action.superseded", "event.escalated"
    assert told(other) == [(each,) for each in waits]
    chats = receiver.chats()
    assert (
        len({each["title"].split(" (")[0] for each in chats}) == len(TOPICS) - 4
    )  # see test_incidents
    assert len({each["title"][-18:] for each in chats}) == len(chats)
    assert "@" not in str(chats)
    assert "It needs 1 approval from: resolver" in chats[0]["message"]
    assert any("Human: no → yes" in each["message"] for each in chats)
    assert "Added: the legal hold of entry" in str(chats)
    assert "Lifted: the minimum age of 24h of entry" in str(chats)


def test_a_request_is_sent_once_with_its_arguments_only_if_asked(ledger, config, receiver, other):
    topics = {"topics": ["approval"]}
    path = config(plain=receiver.webhook(**topics), full=other.webhook(**topics, content=True))
    notifier = Notifier(ledger, path)
    agree(ledger, policy="near", question="Pay?")
    for _ in range(2):
        request(ledger, to="confidential")
    notifier.once()
    assert told(receiver, "open", "action", "actor", "ref", "needed", "approvers") == [
        ("action.requested", True, "pay", "actor", "d-1", 1, ["resolver"])
    ]
    assert b"confidential" not in receiver.requests[0][2]
    assert other.messages()[0]["data"]["content"] == {
        "question": "Pay?",
        "arguments": {"to": "confidential"},
        "claim": {"rate": 0.06},
    }
    request(ledger, to="another")
    ledger.deny("e", "pay", reason="No.", by="resolver")
    notifier.once()
    assert told(receiver, "open")[1:] == [("action.requested", False)]


def test_each_superseded_action_is_one_incident_beside_the_halt(ledger, config, receiver):
    notifier = Notifier(ledger, config(hook=receiver.webhook(topics=["escalation", "superseded"])))
    agree(ledger)
    for action in ("one", "two"):
        ledger.finish("e", start(ledger, action), by="actor")
    ledger.attest("e", {"rate": 1}, by="c")
    ledger.attest("e", {"rate": 2}, by="b", amend=True)
    ledger.resolve("e", accept="c", reason="Seen.", by="resolver")
    notifier.once()
    assert told(receiver, "action", "open") == [
        ("event.escalated", None, False),
        ("action.superseded", "one", True),
        ("action.superseded", "two", True),
    ]
    assert len({headers["webhook-id"] for _, headers, _ in receiver.requests}) == 3


def test_a_retry_repeats_only_the_notice_that_failed(ledger, config, receiver, monkeypatch):
    clock, path = [0], config(hook=receiver.webhook(topics=["superseded"]))
    sender = deliverer(ledger, path, clock)
    agree(ledger, oracles=["oracle"])
    for action in ("one", "two"):
        start(ledger, action)
    overturn(ledger)
    statuses = [200, 500, 200]
    monkeypatch.setattr(type(receiver), "status", property(lambda _: statuses.pop(0)), False)
    assert sender.deliver().sent == 1
    clock[0] += 2 * SECOND
    assert sender.deliver().sent == 1
    assert [action for _, action in told(receiver, "action")] == ["one", "two", "two"]


@pytest.mark.parametrize(("rate", "superseded"), [(0.055, False), (0.045, True)])
def test_a_near_value_supersedes_only_if_a_condition_fails(
    ledger, config, receiver, rate, superseded
):
    notifier = Notifier(ledger, config(hook=receiver.webhook(topics=["superseded"])))
    agree(ledger, policy="near", oracles=["oracle"])
    start(ledger, policy="near")
    overturn(ledger, rate=rate)
    notifier.once()
    assert ledger.status("e").actions[0].superseded == superseded
    assert told(receiver, "open") == [("action.superseded", True)] * superseded


def test_an_action_in_doubt_is_sent_after_its_time_and_holds_up_nothing(ledger, config, receiver):
    path = config(hook=receiver.webhook(topics=["in-doubt", "failed"], in_doubt_after="10m"))
    clock = [now()]
    sender = deliverer(ledger, path, clock)
    agree(ledger)
    slow, _, broken = (start(ledger, action) for action in ("slow", "dead", "broken"))
    ledger.finish("e", broken, failed=True, by="actor")
    clock[0] = now() + 500 * SECOND
    assert not sender.deliver().behind
    assert told(receiver, "action", "open") == [("action.failed", "broken", True)]
    ledger.finish("e", slow, by="actor")
    clock[0] += 100 * SECOND
    for _ in range(2):
        deliverer(ledger, path, clock).deliver()
    assert told(receiver, "action", "state")[1:] == [("action.in_doubt", "dead", "in-doubt")]


def test_privilege_changes_and_erasures_are_sent_from_now_on(ledger, config, receiver, other):
    ledger.enroll("guest", org="other")
    guest = other.webhook(topics=["erasure"], reader="guest")
    path = config(own=receiver.webhook(topics=["privilege", "erasure"]), guest=guest)
    notifier = Notifier(ledger, path)
    ledger.rotate("d")
    ledger.enroll("d", roles=["resolver"], human=True, update=True)
    ledger.revoke("e", reason="Left.")
    agree(ledger)
    ledger.erase("e", reason="Asked to.")
    memory = SharedMemory(ledger).add("It is up.", room="ops", by="a")
    SharedMemory(ledger).erase(memory.id, reason="Asked to.")
    notifier.once()
    assert told(receiver, "kind", "name", "event", "memory") == [
        ("privilege.changed", "rotation", "d", None, None),
        ("privilege.changed", "enrolment", "d", None, None),
        ("privilege.changed", "revocation", "e", None, None),
        ("content.erased", None, None, "e", None),
        ("content.erased", None, None, None, memory.id),
    ]
    change = receiver.messages()[1]["data"]
    assert change["before"]["roles"] == ["witness"]
    assert change["after"] == change["before"] | {"roles": ["resolver"], "human": True}
    assert other.requests == []


def test_invitations_and_a_persons_keys_are_privilege_changes(ledger, config, receiver):
    notifier = Notifier(ledger, config(own=receiver.webhook(topics=["privilege"])))
    spare = ledger.add_key("resolver").id
    ledger.remove_key(spare, by="resolver")
    for by in ("resolver", "admin"):
        ledger.invite("resolver", url="https://gate.example.com", replace=True, by=by)
    notifier.once()
    assert told(receiver, "kind", "name", "key", "replaces_keys") == [
        ("privilege.changed", "key-addition", "resolver", spare, None),
        ("privilege.changed", "revocation", "resolver", spare, None),
        ("privilege.changed", "invitation", "resolver", None, False),
        ("privilege.changed", "invitation", "resolver", None, True),
    ]


def test_a_legal_hold_and_its_lifting_are_sent_to_whoever_may_know(ledger, config, receiver, other):
    topics = {"topics": ["retention"], "content": True}
    path = config(own=receiver.webhook(**topics), party=other.webhook(**topics, reader="a"))
    notifier = Notifier(ledger, path)
    agree(ledger)
    hold = ledger.retain(reason="A confidential lawsuit.", event="e").index
    ledger.lift_retention(hold, reason="Settled.")
    notifier.once()
    assert told(receiver, "lifted", "retention", "event", "min_age", "by") == [
        ("retention.changed", lifted, hold, "e", None, "admin") for lifted in (False, True)
    ]
    assert ("confidential" in str(receiver.requests), other.requests) == (False, [])


@pytest.mark.parametrize(
    "settings", [{"topics": ["failed"], "in_doubt_after": "5m"}, {"in_doubt_after": 5}]
)
def test_a_time_that_cannot_serve_is_refused(ledger, config, receiver, settings):
    with raises("bad-config") as caught:
        Notifier(ledger, config(hook=receiver.webhook(**settings)))
    assert "in_doubt_after" in caught.value.message
