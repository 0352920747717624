"""A notice links to its page, and what no one answers is sent again, or to someone else."""

from urllib.parse import parse_qs, urlsplit

import pytest

from cowitness.interfaces.notify.config import read_destinations
from cowitness.interfaces.notify.notifier import Notifier
from cowitness.ledger import ActionRefused
from cowitness.ledger.local.backend import now
from tests.notify.receivers import escalate
from tests.notify.test_delivery import SECOND, contradict, deliverer
from tests.notify.test_incidents import ask, stage
from tests.notify.test_topics import told
from tests.support import raises

URL = "https://gate.example.com"
MINUTE = 60 * SECOND


@pytest.fixture
def sent_at(ledger):
    """How much a new process sends so many minutes from now, after which another sends nothing."""
    start = now()

    def sent_at(path, minutes):
        clock = [start + minutes * MINUTE]
        first, second = (deliverer(ledger, path, clock).deliver() for _ in range(2))
        assert second.sent == 0
        return first.sent

    return sent_at


def approve(ledger):
    ledger.approve("e", "pay", reason="Owed.", by="ann")


def test_a_destination_without_topics_is_linked_to_what_waits(ledger, config, receiver):
    stage(ledger)
    ask(ledger)
    escalate(ledger, "db/1")
    contradict(ledger)
    Notifier(ledger, config(hook=receiver.webhook()), f"{URL}/").once()
    (request,) = ledger.approvals()
    assert told(receiver, "link") == [
        ("action.requested", f"{URL}/#/requests/{request.request}?event=e"),
        ("event.escalated", f"{URL}/#/event/db%2F1"),
        ("memory.conflict", f"{URL}/#/memory"),
    ]


def test_a_link_replaces_the_command_and_holds_no_markup(ledger, config, receiver, other):
    event = "_x_ ~y~ <@all>&event=é)."
    stage(ledger)
    ledger.open(event, ["a", "b"], policy="p")
    for name in "ab":
        ledger.attest(event, {"owed": 99}, by=name)
    with pytest.raises(ActionRefused):
        ledger.authorise(event, action="pay", policy="p", arguments={"amount": 44}, by="actor")
    Notifier(ledger, config(linked=receiver.apprise(content=True)), URL).once()
    Notifier(ledger, config(plain=other.apprise())).once()
    linked, plain = (each.chats()[0]["message"] for each in (receiver, other))
    link = linked.partition("Open it: ")[2].splitlines()[0]
    query = urlsplit(link).fragment.partition("?")[2]
    assert parse_qs(query) == {"event": [event]}
    assert not set(query) & set("_~<>@&). ")
    assert ('"amount": 44' in linked, "with: cowitness" in linked) == (True, False)
    assert ("amount" in plain, "with: cowitness approvals" in plain) == (False, True)


def test_a_service_that_reads_only_markdown_gets_a_link_to_tap(ledger, config, receiver):
    escalate(ledger, "e-1")
    Notifier(ledger, config(chat=receiver.apprise("?format=markdown")), URL).once()
    message = receiver.chats()[0]["message"]
    assert ("Event: e\\-1" in message, f"]({URL}/#/event/e%2D1)" in message) == (True, True)


def test_a_reminder_comes_once_a_period_until_the_answer(ledger, config, receiver, sent_at):
    path = config(hook=receiver.webhook(remind="15m"))
    stage(ledger)
    ask(ledger)
    assert [sent_at(path, each) for each in (1, 15, 17, 31, 500, 514)] == [1, 0, 1, 0, 1, 0]
    approve(ledger)
    assert sent_at(path, 600) == 0
    assert told(receiver, "reminder") == [("action.requested", each) for each in (None, True, True)]
    assert len({headers["webhook-id"] for _, headers, _ in receiver.requests}) == 3


def test_a_reminder_that_fails_is_repeated_under_its_id(ledger, config, receiver, sent_at):
    path = config(hook=receiver.webhook(remind="15m"))
    escalate(ledger, "e")
    assert sent_at(path, 1) == 1
    receiver.status = 503
    assert deliverer(ledger, path, [now() + 20 * MINUTE]).deliver().error
    receiver.status = 200
    assert sent_at(path, 21) == 1
    _, failed, repeated = (headers["webhook-id"] for _, headers, _ in receiver.requests)
    assert failed == repeated


@pytest.mark.parametrize("is_answered", [False, True])
def test_a_second_destination_hears_only_of_what_still_waits(
    ledger, config, receiver, sent_at, is_answered
):
    path = config(lead=receiver.webhook(after="30m", remind="1h"))
    assert sent_at(path, 0) == 0
    stage(ledger)
    ask(ledger)
    assert sent_at(path, 29) == 0
    if is_answered:
        approve(ledger)
    sent = [sent_at(path, minutes) for minutes in (40, 99, 101)]
    assert sent == ([0, 0, 0] if is_answered else [1, 0, 1])


def test_what_could_never_be_sent_or_opened_is_refused(config, receiver):
    with raises("bad-config"):
        read_destinations(config(x=receiver.webhook(after="5m", topics=["approval", "privilege"])))
    with raises("bad-url"):
        read_destinations(config(x=receiver.webhook()), "http://127.0.0.1:8462")
