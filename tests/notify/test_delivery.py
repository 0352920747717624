"""What is sent, to whom, and that nothing is lost or sent by every server."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from email.utils import formatdate

import pytest

from cowitness.interfaces.notify.config import read_destinations
from cowitness.interfaces.notify.notifier import Notifier
from cowitness.ledger import Ledger
from cowitness.ledger.serving import ServedLedger
from cowitness.ledger.serving.delivery import LEASE_SECONDS, Deliverer
from cowitness.memory import SharedMemory
from tests.notify.receivers import escalate
from tests.serving import ServerProcess
from tests.support import TICK, enroll_cast

SECOND = 10**6


def deliverer(ledger, path, clock):
    return Deliverer(ServedLedger(ledger), read_destinations(path)[0], lambda: clock[0])


def contradict(ledger):
    memory = SharedMemory(ledger)
    memory.add("The pilot launches on 12 March.", room="plans", by="a")
    memory.add("The pilot launches on 19 March.", room="plans", by="b")
    (conflict,) = memory.conflicts()
    return conflict


def test_an_escalation_is_one_signed_webhook_without_claims(ledger, config, receiver, cli):
    escalate(ledger, "e")
    ledger.open("pending", ["a", "b"])
    line = f"notify {config(hook=receiver.webhook())} --ledger ledger --once --json"
    done = {"destination": "hook", "sent": 1, "behind": False, "error": None, "lost": []}
    assert cli(line).json == done
    assert cli(line).json["sent"] == 0
    receipt = ledger.status("e").receipt
    assert receiver.messages() == [
        {
            "type": "event.escalated",
            "timestamp": receipt.to_json()["time"],
            "data": {
                "origin": ledger.checkpoint().split("\n")[0],
                "index": receipt.index,
                "statement": receipt.statement,
                "open": True,
                "event": "e",
                "verdict": "DIVERGENCE_ESCALATED",
                "reason": "witnesses-differ",
                "directive": ledger.status("e").directive,
                "policy": "majority",
                "witnesses": ["a", "b"],
                "resolvers": None,
                "teams": [],
            },
        }
    ]
    path, headers, _ = receiver.requests[0]
    assert (path, headers["webhook-id"]) == ("/hook?token=hunter2", f"msg_{receipt.statement}")


def test_a_conflict_is_sent_and_text_only_on_request(ledger, config, receiver, other):
    conflict = contradict(ledger)
    escalate(ledger, "e")
    path = config(plain=receiver.webhook(topics=["conflict"]), full=other.webhook(content=True))
    Notifier(ledger, path).once()
    (message,) = receiver.messages()
    assert (message["type"], message["data"]["conflict"]) == ("memory.conflict", conflict.id)
    assert {each["by"] for each in message["data"]["memories"]} == {"a", "b"}
    assert b"March" not in receiver.requests[0][2]
    texts, claims = (each["data"]["content"] for each in other.messages())
    assert texts == {each.id: each.text for each in conflict.memories}
    assert claims == {name: {"diagnosis": f"confidential {name}"} for name in "ab"}


def test_erased_or_huge_content_stays_out(ledger, config, receiver):
    notifier = Notifier(ledger, config(hook=receiver.webhook(content=True)))
    escalate(ledger, "erased")
    ledger.erase("erased", reason="Asked to.")
    ledger.open("huge", ["a", "b"])
    for name in "ab":
        ledger.attest("huge", {"text": name * 20_000}, by=name)
    gone, kept = contradict(ledger).memories
    SharedMemory(ledger).erase(gone.id, reason="Asked to.")
    notifier.once()
    sent = [(each["data"]["open"], each["data"]["content"]) for each in receiver.messages()]
    assert sent == [(False, {}), (True, None), (False, {kept.id: kept.text})]


def test_a_new_destination_hears_what_is_open_and_from_then_on_everything(ledger, config, receiver):
    def settle(event):
        escalate(ledger, event)
        ledger.resolve(event, accept="a", reason="Seen.", by="resolver")

    settle("history")
    escalate(ledger, "waiting")
    path = config(hook=receiver.webhook())
    Notifier(ledger, path).once()
    settle("while it was down")
    Notifier(ledger, path).once()
    sent = [(each["data"]["event"], each["data"]["open"]) for each in receiver.messages()]
    assert sent == [("waiting", True), ("while it was down", False)]


def test_an_import_pages_nobody(ledger, config, receiver, cli, tmp_path):
    (tmp_path / "old.csv").write_text("event,agent,state\nold,a,up\nold,b,down\n")
    cli("import old.csv --ledger ledger")
    assert ledger.status("old").verdict.halts
    escalate(ledger, "new")
    Notifier(ledger, config(hook=receiver.webhook())).once()
    assert receiver.events() == ["new"]


def test_a_reader_hears_only_of_what_it_may_read(ledger, config, receiver):
    ledger.enroll("guest", org="other")
    escalate(ledger, "ours")
    contradict(ledger)
    escalate(ledger, "joint", ["a", "guest"])
    Notifier(ledger, config(hook=receiver.webhook(reader="guest", content=True))).once()
    assert receiver.events() == ["joint"]


def test_a_deadline_that_nobody_looks_at_is_sent(ledger, config, receiver):
    ledger.open("e", ["a", "b"], deadline=TICK)
    with Notifier(ledger, config(hook=receiver.webhook())).running():
        receiver.arrivals.get(timeout=30)
    assert receiver.messages()[0]["data"]["reason"] == "too-few"


def test_retries_back_off_and_keep_their_id_and_order(ledger, config, receiver):
    escalate(ledger, "first")
    escalate(ledger, "second")
    clock, receiver.status = [0], 503
    sender = deliverer(ledger, config(hook=receiver.webhook()), clock)
    for pause in (2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        assert "503" in sender.deliver().error["message"]
        clock[0] += pause * SECOND * 3 // 4
        assert sender.deliver().error is None  # it is too early to try
        clock[0] += pause * SECOND // 4
    receiver.status = 204
    assert sender.deliver().sent == 2
    assert receiver.events() == ["first"] * 11 + ["second"]
    assert len({headers["webhook-id"] for _, headers, _ in receiver.requests}) == 2


def test_a_restart_tries_at_once_and_a_refused_message_can_be_skipped(
    ledger, config, receiver, cli
):
    escalate(ledger, "first")
    escalate(ledger, "second")
    line = f"notify {config(hook=receiver.webhook())} --ledger ledger"
    assert cli(line, "--skip", "hook").out == "No message is failing.\n"
    receiver.status = 403
    for _ in range(2):
        assert "403" in cli(line, "--once", code=2).out
    index = ledger.status("first").receipt.index
    assert cli(line, "--skip", "hook").out == f"Skipped entry {index}.\n"
    receiver.status = 200
    cli(line, "--once")
    assert receiver.events() == ["first", "first", "second"]


def test_a_destination_that_hangs_holds_up_no_other(ledger, config, receiver, other):
    other.gate.clear()
    escalate(ledger, "first")
    with Notifier(ledger, config(dead=other.webhook(), live=receiver.webhook())).running():
        other.arrivals.get(timeout=30)
        escalate(ledger, "second")
        for _ in range(2):
            receiver.arrivals.get(timeout=30)
        assert (other.events(), receiver.events()) == (["first"], ["first", "second"])
        other.gate.set()


def test_a_send_is_bounded_in_time(ledger, config, receiver, monkeypatch):
    monkeypatch.setattr("cowitness.interfaces.notify.webhook.SEND_SECONDS", 0.1)
    receiver.gate.clear()
    escalate(ledger, "e")
    (done,) = Notifier(ledger, config(hook=receiver.webhook())).once()
    assert (done.sent, done.error["code"]) == (0, "not-delivered")


def test_servers_on_one_database_send_each_message_once(database, tmp_path, config, receiver):
    keys, names = tmp_path / "keys", [f"e{n}" for n in range(12)]
    path = config(hook=receiver.webhook())
    with ExitStack() as stack:
        ledger = stack.enter_context(enroll_cast(Ledger.init(database, keys=keys)))
        for name in names:
            escalate(ledger, name)
        ledgers = [stack.enter_context(Ledger(database, keys=keys)) for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            rounds = list(pool.map(lambda each: Notifier(each, path).once()[0], ledgers))
    assert [each.error for each in rounds] == [None] * 4
    assert receiver.events() == names


def test_what_a_killed_server_was_sending_is_sent_again(ledger, config, receiver, tmp_path):
    from cowitness.ledger.local.backend import now

    path = config(hook=receiver.webhook())
    receiver.gate.clear()
    escalate(ledger, "e")
    with ServerProcess(tmp_path / "ledger", tmp_path / "ledger-keys", "--notify", path):
        receiver.arrivals.get(timeout=60)
    receiver.gate.set()
    clock = [now()]
    successor = deliverer(ledger, path, clock)
    assert successor.deliver().sent == 0
    clock[0] += LEASE_SECONDS * SECOND
    assert successor.deliver().sent == 1
    first, again = (headers["webhook-id"] for _, headers, _ in receiver.requests)
    assert first == again


@pytest.mark.parametrize("status", [302, 307, 500, None])
def test_a_failure_follows_no_redirect_and_shows_no_secret(
    ledger, config, receiver, other, cli, logs, status
):
    receiver.status, receiver.location = status, f"http://{other.address}/"
    path = config(hook=receiver.webhook(), chat=receiver.apprise())
    if status is None:
        receiver.close()
    escalate(ledger, "e")
    printed = cli(f"notify {path} --ledger ledger --once", code=2)
    assert printed.out.count(f"status {status}" if status else "Sent 0. Then:") == 2
    assert other.requests == []
    assert "hunter2" not in printed.out + printed.err + logs.getvalue()


@pytest.mark.parametrize(("header", "pause"), [("90", 90), ("9" * 30, 3600), ("date", 600)])
def test_retry_after_binds_every_sender(ledger, config, receiver, header, pause):
    escalate(ledger, "e")
    date = formatdate(time.time() + pause, usegmt=True)
    receiver.status, receiver.retry_after = 429, date if header == "date" else header
    path, clock = config(hook=receiver.webhook()), [0]
    assert "429" in deliverer(ledger, path, clock).deliver().error["message"]
    receiver.status, clock[0] = 200, (pause - 30) * SECOND
    assert deliverer(ledger, path, clock).deliver().sent == 0
    clock[0] = pause * SECOND
    assert deliverer(ledger, path, clock).deliver().sent == 1


@pytest.mark.parametrize("way_out", ["--resume", "a new URL"])
def test_a_webhook_that_is_gone_is_left_alone_and_loses_nothing(
    ledger, config, receiver, other, cli, way_out
):
    escalate(ledger, "first")
    line, receiver.status = f"notify {config(hook=receiver.webhook())} --ledger ledger", 410
    for event in ("second", "third"):
        assert "--resume" in cli(line, "--once", code=2).out
        escalate(ledger, event)
    assert receiver.events() == ["first"]
    receiver.status, receiver.requests = 200, []
    if way_out == "--resume":
        assert cli(line, "--resume", "hook", "--json").json["resumed"]
    else:
        config(hook=other.webhook())
    cli(line, "--once")
    assert receiver.events() + other.events() == ["first", "second", "third"]
