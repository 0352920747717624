"""A server that lies, in every way we could think of, to a client that must notice."""

import base64
import http.client
import json
import shutil
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cowitness.ledger import Ledger, Unavailable, VerificationFailed
from cowitness.ledger.remote import messages, transport
from cowitness.ledger.remote.wire import write_submission
from cowitness.memory import SharedMemory
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PrivateKey
from tests.harness import session_of, store_of
from tests.serving import Serving, keyring_of
from tests.support import raises

UP, DOWN = {"state": "up"}, {"state": "down"}


class Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        liar = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = self.path.removeprefix("/v1/").partition("?")[0]
        liar.requests.append((route, body))
        with closing(http.client.HTTPConnection("127.0.0.1", liar.behind.port)) as upstream:
            headers = {k: v for k, v in self.headers.items() if k != "Content-Length"}
            upstream.request(self.command, self.path, liar.swapped.get(route, body), headers)
            response = upstream.getresponse()
            status, answer = response.status, response.read()
        if liar.replies.get(route):
            return liar.replies[route].pop(0)(self)
        if route in liar.lies:
            liar.lies[route](value := json.loads(answer))
            answer = json.dumps(value).encode()
        return self.wfile.write(raw(status, answer))

    do_GET = do_POST


def raw(status, body, headers=""):
    head = f"HTTP/1.0 {status} Status\r\nContent-Length: {len(body)}\r\n{headers}\r\n"
    return head.encode() + body


def sending(data):
    return lambda relay: relay.wfile.write(data)


@pytest.fixture
def liar(server, tmp_path):
    """Relays to `behind`. By route: `lies` edit answers, `replies` replace them once each, and
    `swapped` replace requests.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as liar:
        liar.behind, liar.requests = server, []
        liar.lies, liar.replies, liar.swapped = {}, {}, {}
        liar.keys = keyring_of(server.keys, "a", tmp_path)
        liar.url = f"http://127.0.0.1:{liar.server_port}"
        liar.client = lambda **options: Ledger(liar.url, keys=liar.keys, by="a", **options)
        threading.Thread(target=liar.serve_forever, args=(0.01,), daemon=True).start()
        yield liar
        liar.shutdown()


@pytest.fixture
def copy(ledger, server, tmp_path):
    """The ledger as it was before anything happened, with its keys, and a server of its own."""
    ledger.backup(tmp_path / "copy")
    shutil.copytree(server.keys, tmp_path / "copy-keys")
    with (
        Ledger(tmp_path / "copy") as made,
        Serving(tmp_path / "copy", session_of(made).keyring.folder) as on,
    ):
        made.server = on
        yield made


def agreed(ledger, event="e"):
    ledger.open(event, ["a", "b", "c"])
    ledger.attest(event, UP, by="b")
    ledger.attest(event, UP, by="c")


def evidence(error):
    folder = Path(error.hint.rpartition(" in ")[2].removesuffix("."))
    return [(folder / name).read_text() for name in ("held", "offered")]


@pytest.mark.parametrize(
    ("events", "code"), [(0, "rollback"), (1, "split-view"), (2, "split-view")]
)
def test_another_history_is_caught_by_a_later_process(ledger, copy, liar, events, code):
    agreed(ledger)
    for number in range(events):
        agreed(copy, f"other-{number}")
    liar.client().status("e")
    liar.behind = copy.server
    for verb in Ledger.checkpoint, Ledger.principals, lambda it: SharedMemory(it).recall("any"):
        with raises(code, VerificationFailed) as caught:
            verb(liar.client())
        assert evidence(caught.value) == [ledger.checkpoint(), copy.checkpoint()]
    with raises(code):  # under another URL, too
        Ledger(copy.server.url, keys=liar.keys).checkpoint()


def test_a_fork_is_caught_between_requests_that_overlap(ledger, copy, liar):
    liar.client().checkpoint()
    agreed(ledger)
    agreed(copy, "one")
    agreed(copy, "two")
    meanwhile = Ledger(copy.server.url, keys=liar.keys)
    liar.lies["files/read"] = lambda answer: meanwhile.checkpoint()
    with raises("split-view", VerificationFailed):
        liar.client().status("e")


def test_a_successor_is_followed_and_the_loss_kept(ledger, copy, liar, caplog):
    ledger.enroll("lost")
    client = liar.client(trust=ledger.key())
    assert "lost" in [each.name for each in client.principals()]
    copy.start_successor(reason="The disk died.", force=True)
    agreed(copy)
    liar.behind, before = copy.server, liar.behind
    assert client.status("e").claim == UP
    assert "lost" not in [each.name for each in client.principals()]
    assert (client.key(), "lost entries" in caplog.text) == (copy.key(), True)
    liar.behind = before
    with raises("unknown-key", VerificationFailed):
        liar.client(trust=ledger.key()).checkpoint()


def test_another_ledger_is_refused_until_its_key_is_given(ledger, liar, tmp_path, monkeypatch):
    running = liar.client()
    assert running.key() == ledger.key()
    with Ledger.init(tmp_path / "other") as other, Serving(*locations(other)) as liar.behind:
        for client in running, liar.client(), liar.client(trust=ledger.key()):
            with raises("unknown-key", VerificationFailed):
                client.checkpoint()
        monkeypatch.setenv("COWITNESS_TRUST", other.key())
        assert liar.client().checkpoint() == other.checkpoint()


def locations(ledger):
    return store_of(ledger).name, session_of(ledger).keyring.folder


def test_a_rotation_is_followed_and_the_old_key_dropped(ledger, copy, liar):
    old = ledger.key()
    running = liar.client(trust=old)
    running.principals()
    ledger.rotate("ledger")
    agreed(ledger)
    assert running.status("e").claim == UP
    assert running.key() == liar.client().key() == ledger.key() != old
    agreed(copy, "one")
    agreed(copy, "two")  # whoever stole the old key signs on
    liar.behind = copy.server
    for client in running, liar.client(), liar.client(trust=old):
        with raises("unknown-key", VerificationFailed):
            client.checkpoint()


def test_each_lie_about_a_file_is_noticed(ledger, liar):
    agreed(ledger, "other")
    agreed(ledger)

    def resigned(answer):
        head = Checkpoint.peek(answer["checkpoint"].encode())
        answer["checkpoint"] = head.sign(PrivateKey.generate()).decode()

    def retimed(answer):
        proven = answer["files"][0]["entries"][2]
        words = base64.b64decode(proven["entry"]).split(b" ", 3)
        words[2] = b"1"
        proven["entry"] = base64.b64encode(b" ".join(words)).decode()

    def other_content(answer):
        for digest, data in answer["content"].items():
            changed = base64.b64decode(data).replace(b"up", b"no")
            answer["content"][digest] = base64.b64encode(changed).decode()

    def entries(answer):
        return answer["files"][0]["entries"]

    for route, lie, code in [
        ("files/read", resigned, "unknown-key"),
        ("files/read", retimed, "not-included"),
        ("files/read", lambda answer: entries(answer)[0].update(proof=""), "not-included"),
        ("files/read", lambda answer: entries(answer).pop(2), "wrong-receipt"),
        ("files/read", lambda answer: entries(answer).pop(), "wrong-receipt"),
        ("files/read", lambda answer: entries(answer).pop(0), "unknown-event"),
        ("files/read", lambda answer: entries(answer).reverse(), "misfiled"),
        ("files/read", lambda answer: answer["registry"].pop(2), "unknown-key"),
        ("files/read", lambda answer: answer["files"][0].update(subject="event:other"), "misfiled"),
        ("files/read", lambda answer: answer["files"].clear(), "bad-answer"),
        ("files/read", lambda answer: answer.pop("checkpoint"), "bad-answer"),
        ("content/read", other_content, "wrong-content"),
        ("content/read", lambda answer: answer["content"].clear(), "missing-content"),
        ("ledger", lambda answer: answer["lineage"].clear(), "no-genesis"),
    ]:
        liar.lies = {route: lie}
        with pytest.raises((VerificationFailed, Unavailable)) as caught:
            liar.client().status("e")
        assert caught.value.code in (code, "missing-entry"), (lie, caught.value)
    liar.lies = {"files": lambda answer: answer.update(next=0)}
    with raises("bad-answer"):
        list(liar.client().events())
    liar.lies = {}
    assert liar.client().status("e").claim == UP


def test_what_was_acknowledged_cannot_be_hidden_or_swapped(ledger, liar):
    agreed(ledger)
    client, batch = liar.client(), ledger.batch().__enter__()
    batch.open("something-else", ["a"])
    liar.swapped["statements"] = json.dumps(
        {"statements": [write_submission(*batch._drafts.submissions)]}
    )
    with raises("missing-entry", VerificationFailed):
        client.attest("e", DOWN)
    liar.swapped, liar.lies = {}, {"statements": lambda answer: answer["acks"][0].update(proof="")}
    with raises("not-included", VerificationFailed):
        client.attest("e", DOWN)
    liar.lies = {}
    client.attest("e", DOWN)
    liar.lies = {"files/read": lambda answer: answer["files"][0]["entries"].pop()}
    with raises("missing-entry", VerificationFailed):
        client.status("e")


def test_an_auditor_s_entries_are_checked(server, liar):
    for lie, code in [
        (lambda answer: answer["entries"].pop(), "missing-entry"),
        (lambda answer: answer["entries"].reverse(), "not-included"),
        (lambda answer: answer["entries"].insert(1, answer["entries"].pop(2)), "broken-chain"),
    ]:
        liar.lies = {"entries": lie}
        with raises(code, VerificationFailed):
            list(Ledger(liar.url, keys=server.keys).log())


def test_lost_answers_cost_one_authorisation(ledger, liar):
    agreed(ledger)
    liar.replies["statements"] = [
        sending(b""),
        sending(raw(502, b"<h1>Bad gateway</h1>")),
        sending(raw(200, b"{" * 100)[:-50]),
    ]
    liar.client().authorise("e", action="go", policy="majority", expect=UP)
    sent = [body for route, body in liar.requests if route == "statements"]
    assert (len(sent), len(set(sent)), len(list(ledger.actions()))) == (4, 1, 1)


def test_redirects_floods_and_trickles_are_cut_short(liar, monkeypatch):
    def trickle(relay):
        with suppress(OSError):
            relay.wfile.write(b"HTTP/1.0 200 OK\r\nX-Slow: ")
            while True:
                relay.wfile.write(b"x")
                time.sleep(0.02)

    monkeypatch.setattr(messages, "ANSWER_BYTES", 10_000)
    monkeypatch.setattr(transport, "FIRST_CONTACT_SECONDS", 0)
    for reply, code, cause in [
        (sending(raw(307, b"", f"Location: {liar.url}/v1/health\r\n")), "bad-answer", "redirect"),
        (sending(raw(200, bytes(10_001))), "bad-answer", "10,000 bytes"),
        (sending(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(10_001)), "bad-answer", "10,000 bytes"),
        (sending(raw(404, b"<h1>Not found</h1>")), "bad-answer", "404"),
        (trickle, "server-unavailable", "timed out"),
    ]:
        liar.replies["ledger"] = [reply]
        if reply is trickle:
            monkeypatch.setattr(transport, "ANSWER_SECONDS", 0.2)
        with raises(code, Unavailable) as caught:
            liar.client().key()
        assert cause in caught.value.message
    assert {route for route, _ in liar.requests} == {"ledger"}


def test_a_server_s_error_cannot_drive_a_terminal(liar):
    problem = {"title": "", "status": 409, "detail": "\x1b[2J", "code": "void", "kind": "refused"}
    liar.replies["ledger"] = [sending(raw(409, json.dumps(problem).encode()))]
    with raises("void") as caught:
        liar.client().key()
    assert caught.value.message == r"\x1b[2J"


def test_a_damaged_memory_fails_closed_and_a_missing_one_is_no_obstacle(ledger, liar):
    liar.client().checkpoint()
    for path in (liar.keys / "@servers").iterdir():
        path.write_text("damaged")
        with raises("bad-pin", VerificationFailed):
            liar.client().checkpoint()
        path.unlink()
    shutil.rmtree(liar.keys / "@servers")
    (liar.keys / "@servers").touch()  # nothing can be written there, even by root
    assert liar.client().checkpoint() == ledger.checkpoint()


def test_a_server_that_knows_of_a_loss_tells_a_client_that_does_not(ledger, copy, cli, tmp_path):
    agreed(ledger)
    with raises("rollback"):
        copy.compare_checkpoint(ledger.checkpoint())
    with raises("rollback", VerificationFailed):
        copy.server.client().verify()
    assert (
        "may have run" in cli("actions --ledger", copy.server.url, "--keys", copy.server.keys).err
    )
    copy.start_successor(reason="The disk died.")
    assert copy.server.client().verify().key == copy.key()


def test_a_lost_rotation_is_given_up_only_on_the_successor_s_key(ledger, copy, liar, caplog):
    old = ledger.key()
    ledger.rotate("ledger")
    liar.client().principals()
    copy.start_successor(reason="The disk died.", force=True)
    liar.behind = copy.server
    for client in liar.client(), liar.client(trust=old):
        with raises("unknown-key", VerificationFailed):
            client.checkpoint()
    assert liar.client(trust=copy.key()).checkpoint() == copy.checkpoint()
    assert "lost entries" in caplog.text
    assert liar.client().checkpoint() == copy.checkpoint()
