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
