"""Messages for people, through Apprise to a loopback receiver."""

import json
import re

import pytest

from cowitness.interfaces.notify.chat import Chat
from cowitness.interfaces.notify.notifier import Notifier
from cowitness.interfaces.notify.wording import inert
from cowitness.ledger.serving import Notice
from cowitness.memory import SharedMemory
from tests.notify.receivers import escalate
from tests.support import TICK, require


def test_a_person_is_told_what_waits_and_not_what_was_claimed(ledger, config, receiver):
    escalate(ledger, "db_1/failover-7")
    memory = SharedMemory(ledger)
    for name, day in (("a", 12), ("b", 19)):
        memory.add(f"The pilot launches on {day} March.", room="plans", by=name)
    assert Notifier(ledger, config(chat=receiver.apprise())).once()[0].sent == 2
    event, conflict = receiver.chats()
    assert re.fullmatch(r"cowitness: An event waits for a person \([0-9a-f]{16}\)", event["title"])
    assert event["type"] == "failure"
    assert event["message"].splitlines()[:4] == [
        "Event: db_1/failover-7",
        ledger.status("db_1/failover-7").directive,
        "Witnesses: a, b",
        "May resolve: any resolver",
    ]
    assert next(memory.conflicts()).id in conflict["message"]
    assert "confidential" not in event["message"]
    assert "March" not in conflict["message"]


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_users_text_is_no_markup(ledger, config, receiver, form):
    hostile = "<!channel> @everyone [x](http://y) <b>*z*</b>"
    ledger.enroll(hostile)
    ledger.open(hostile, ["a", hostile])
    ledger.attest(hostile, {hostile: 1}, by="a")
    ledger.attest(hostile, {"said": f"\n# {hostile}"}, by=hostile)
    Notifier(ledger, config(chat=receiver.apprise(f"?format={form}", content=True))).once()
    (chat,) = receiver.chats()
    assert chat["message"].count("everyone") == 5
    for live in ("<!", "@", "[x]", "://", "<b>", "*z", "\n#"):
        assert live not in chat["message"]


def test_ordinary_ids_survive_and_others_stay_one_short_line():
    assert inert("db_1.eu/failover-7: 12:00 (é)") == "db_1.eu/failover-7: 12:00 (é)"
    assert inert("_a_ `b` ~c~ ||d||") == "＿a＿ ｀b｀ ～c～ ｜｜d｜｜"
    assert inert("a\nb\u202e") == "a＼nb＼u202e"
    assert inert("x" * 999) == "x" * 200 + "…"


def test_an_incident_lasts_as_long_as_its_halt(ledger, config, receiver):
    notifier = Notifier(ledger, config(chat=receiver.apprise()))
    escalate(ledger, "other")
    ledger.open("e", ["a", "b"], oracles=["oracle"], deadline=TICK)
    ledger.abstain("e", by="oracle")
    ledger.status("e")
    ledger.attest("e", {"up": True}, by="oracle", amend=True)
    ledger.abstain("e", by="oracle", amend=True)
    ledger.resolve("e", void=True, reason="A false alarm.", by="resolver")
    notifier.once()
    titles = [each["title"] for each in receiver.chats()]
    assert len(set(titles)) == len(titles) == 3


def test_a_halt_whose_verdict_changes_keeps_its_key(ledger, config, receiver):
    notifier = Notifier(ledger, config(chat=receiver.apprise()))
    escalate(ledger, "e")
    notifier.once()
    for name in "ab":
        ledger.abstain("e", by=name, amend=True)
    notifier.once()
    first, *later = (each["title"] for each in receiver.chats())
    assert set(later) == {first}


@pytest.fixture
def paged(monkeypatch):
    """What Apprise would have posted. Nothing leaves the process."""
    require("apprise")
    import requests

    posted = []

    def send(session, request, **options):
        posted.append((request.url, json.loads(request.body)))
        answer = requests.Response()
        answer.status_code, answer._content = 200, b'{"requestId": "r", "result": "success"}'
        return answer

    monkeypatch.setattr(requests.Session, "send", send)
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *arguments, **options: None)
    return posted


@pytest.mark.parametrize(
    ("url", "key", "closing"),
    [
        ("pagerduty://routing@key", "dedup_key", "'resolve'"),
        ("pagerduty://routing@key?action=map", "dedup_key", "'resolve'"),
        ("pagerduty://routing@key?dedup=ours", "dedup_key", "'resolve'"),
        ("splunk://routing@key", "entity_id", "RECOVERY"),
        ("pagertree://int_0123456789ab", "id", "'resolve'"),
        ("signl4://secret", "X-S4-ExternalID", "resolved"),
        ("opsgenie://key", "alias", "/close"),
    ],
)
def test_each_halt_pages_and_one_that_is_over_opens_no_incident(paged, url, key, closing):
    data = {"event": "e", "directive": "HALT", "witnesses": [], "resolvers": None, "teams": []}
    data |= {"index": 1, "origin": "o"}
    pager = Chat(url)
    for name, is_open in (("first", True), ("second", True), ("first", False), ("third", True)):
        pager(Notice(name, "event.escalated", "now", data | {"open": is_open}))
    first, second, over, third = paged
    assert len({body[key] for _, body in (first, second, third)}) == 3
    assert over[1].get(key, first[1][key]) == first[1][key]
    assert [closing in str(each) for each in paged] == [False, False, True, False]


@pytest.mark.parametrize(("limit", "form"), [(1024, "text"), (1024, "html"), (160, "text")])
def test_a_long_message_is_cut_and_keeps_its_link(
    ledger, config, receiver, monkeypatch, limit, form
):
    destination = receiver.apprise(f"?format={form}", content=True)
    from apprise.plugins.custom_json import NotifyJSON

    monkeypatch.setattr(NotifyJSON, "body_maxlen", limit)
    monkeypatch.setattr(NotifyJSON, "title_maxlen", 0)  # as PagerDuty's
    ledger.open("e", list("abcde"))
    for name in "abcde":
        ledger.attest("e", {"said": f"{name}é " * 200}, by=name)
    Notifier(ledger, config(chat=destination), "https://gate.example.com").once()
    (chat,) = receiver.chats()
    assert limit - 60 < len(chat["message"].encode()) <= limit
    assert "https://gate.example.com/" in chat["message"] and chat["message"].endswith("…")


@pytest.mark.parametrize("kind", ["apprise", "webhook"])
@pytest.mark.parametrize(("status", "is_lost"), [(400, True), (413, True), (401, False)])
def test_a_message_that_will_never_be_taken_holds_up_no_other(
    ledger, config, receiver, kind, status, is_lost
):
    notifier = Notifier(ledger, config(pager=getattr(receiver, kind)()))
    escalate(ledger, "first")
    receiver.status = status
    (done,) = notifier.once()
    assert (done.sent, done.behind, len(done.lost)) == (0, not is_lost, is_lost)
    assert all(f"status {status}" in each and "event.escalated" in each for each in done.lost)
    escalate(ledger, "second")
    receiver.status = 200
    (done,) = Notifier(ledger, config(pager=getattr(receiver, kind)())).once()
    assert (done.sent, done.lost) == (1 if is_lost else 2, [])


def test_retry_after_holds_through_apprise(ledger, config, receiver):
    escalate(ledger, "e")
    receiver.status, receiver.retry_after = 429, "600"
    for _ in range(2):  # a new process would otherwise try at once
        assert Notifier(ledger, config(pager=receiver.apprise())).once()[0].behind
    assert len(receiver.requests) == 1
