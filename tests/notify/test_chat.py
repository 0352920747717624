"""Messages for people, through Apprise to a loopback receiver."""

import pytest

from cowitness.interfaces.notify.chat import inert
from cowitness.interfaces.notify.notifier import Notifier
from cowitness.memory import SharedMemory
from tests.notify.receivers import escalate


def test_a_person_is_told_what_waits_and_not_what_was_claimed(ledger, config, receiver):
    escalate(ledger, "db_1/failover-7")
    memory = SharedMemory(ledger)
    for name, day in (("a", 12), ("b", 19)):
        memory.add(f"The pilot launches on {day} March.", room="plans", by=name)
    assert Notifier(ledger, config(chat=receiver.apprise())).once()[0].sent == 2
    event, conflict = receiver.chats()
    assert (event["title"], event["type"]) == ("cowitness: An event waits for a person", "failure")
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
