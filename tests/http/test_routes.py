"""The routes as curl sees them."""

import base64
import json
import shutil
import time
from itertools import islice
from threading import Timer

import pytest

from cowitness.common.errors import Unavailable
from cowitness.consensus.format import limits
from cowitness.consensus.records.entries import Statement
from cowitness.ledger import Evidence, Ledger
from cowitness.ledger.backend import Submission
from cowitness.ledger.remote import tokens
from cowitness.ledger.remote.wire import write_submission
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.envelope import Envelope
from cowitness.signing.keys import PrivateKey
from cowitness.storage import merkle, tiles
from tests.harness import backend_of, private_key_of, registry_of, session_of, store_of
from tests.http.calling import call, opened, server_sent, submit
from tests.support import TICK, raises

UP, DOWN = {"state": "up"}, {"state": "down"}


def test_json_is_what_the_command_line_prints(ledger, server, cli):
    for number, event in enumerate(["a/b", "..", "c d?", "é#"]):
        ledger.open(event, ["a", "b"])
        ledger.attest(event, UP, by="a")
        ledger.attest(event, DOWN if number % 2 else UP, by="b")
    for event, action in [("a/b", "one"), ("a/b", "two"), ("c d?", "three")]:
        ledger.authorise(event, action=action, policy="majority", expect=UP, by="a")
    token = cli("token --as a --ledger ledger").out.strip()
    assert call(server, "status", token, event="..").json == (
        cli("status .. --json --ledger ledger", code=3).json
    )
    history = call(server, "history", token, event="a/b").json["items"]
    assert history == [each.to_json() for each in ledger.history("a/b")]
    for route, pages in {"events": 4, "disputes": 2, "actions": 2}.items():
        items, start = [], 0
        for _ in range(pages):
            page = call(server, route, token, start=start, limit=1).json
            items, start = items + page["items"], page["next"]
        assert (items, start) == (cli(f"{route} --json --ledger ledger", code=None).lines, None)
    halted = call(server, "events", token, verdict="DIVERGENCE_ESCALATED").json["items"]
    assert [each["event"] for each in halted] == ["..", "é#"]
    ledger.open("new", ["a", "b"])
    assert call(server, "awaiting", token).json["items"] == (
        cli("awaiting --as a --json --ledger ledger").lines
    )


def test_a_token_is_good_for_one_key_on_one_ledger_for_a_while(ledger, server):
    origin, keyring = registry_of(ledger).origin, session_of(ledger).keyring
    key = keyring.newest("a")
    good = tokens.sign_token(origin, "a", key)
    payload = base64.urlsafe_b64decode(good.split(".")[0] + "==")
    as_statement = Envelope.sign("application/vnd.cowitness.manifest.v1+json", payload, key)
    refused = {
        None: "no-token",
        "a.b": "bad-token",
        good.replace(".", ".A", 1)[:-1]: "bad-token",
        f"{good.split('.')[0]}.{base64.b64encode(as_statement.signature).decode()}": "bad-token",
        tokens.sign_token(origin, "a", key, 86_400): "bad-token",
        tokens.sign_token(origin, "a", key, -1): "token-expired",
        tokens.sign_token("another/ledger", "a", key): "wrong-ledger",
        tokens.sign_token(origin, "admin", key): "unknown-key",
        tokens.sign_token(origin, "nobody", PrivateKey.generate()): "unknown-key",
        tokens.sign_token(origin, "ledger", keyring.newest("ledger")): "unknown-key",
    }
    for token, code in refused.items():
        answer = call(server, "events", token)
        assert (answer.problem, answer.headers["WWW-Authenticate"]) == ((401, code), "Bearer")
    assert call(server, "events", good).headers["Cache-Control"] == "no-store"
    of_b = ledger.token(by="b")
    ledger.rotate("a")
    ledger.revoke("b", reason="It left.")
    assert call(server, "events", good).problem == (401, "unknown-key")
    assert call(server, "events", of_b).problem == (401, "revoked")
    with raises("bad-duration"):
        ledger.token(lifetime=3601)


def test_only_these_routes_are_public(server):
    document = call(server, "openapi.json").json
    public = {
        path.removeprefix("/v1/")
        for path, methods in document["paths"].items()
        for method in methods
        if call(server, path[4:].format(level=0, place="000"), method=method.upper()).status != 401
    }
    assert public == {
        "timestamps",
        *("statements", "ledger", "checkpoint", "cosigned", "rollback", "health", "metrics"),
        *("proofs/inclusion", "proofs/consistency", "tile/{level}/{place}"),
    }


def test_no_statement_is_taken_in_the_ledger_s_name(ledger, server):
    genesis = next(iter(registry_of(ledger).entries.values()))
    assert submit(server, Submission(genesis)).problem == (403, "ledger-only")
    sent, real = [], session_of(ledger).send

    def hold(submission):
        sent.append(submission)
        raise InterruptedError

    session_of(ledger).send = hold
    with pytest.raises(InterruptedError):
        ledger.rotate("ledger")
    assert submit(server, *sent).problem == (403, "ledger-only")
    assert real(*sent).kind == "rotation"


def test_a_server_takes_up_a_rotated_key_without_a_restart(ledger, server):
    ledger.rotate("ledger")
    batch = ledger.batch().__enter__()
    batch.open("e", ["a"])
    assert submit(server, *batch._drafts.submissions).problem == (503, "server-unavailable")
    shutil.copytree(server.keys / "ledger", server.own_keys / "ledger", dirs_exist_ok=True)
    assert submit(server, *batch._drafts.submissions).status == 200


def test_every_error_is_a_problem(ledger, server, monkeypatch):
    batch = ledger.batch().__enter__()
    batch.open("e", ["a"])
    (good,), token = batch._drafts.submissions, ledger.token()
    forged = write_submission(good)
    forged["envelope"]["signatures"][0]["sig"] = base64.b64encode(bytes(64)).decode()
    stranger = Statement.sign(good.statement.record, PrivateKey.generate())
    for answer, expected in [
        (call(server, "nothing"), (404, "unknown-route")),
        (call(server, "statements"), (405, "wrong-method")),
        (call(server, "statements", body=b"{}", since=-1), (400, "bad-request")),
        (call(server, "statements", body=b"{"), (400, "bad-json")),
        (call(server, "statements", body=b"[" * 100_000), (400, "bad-json")),
        (call(server, "statements", body={"statements": []}), (400, "bad-request")),
        (call(server, "statements", body={"statements": [7]}), (400, "bad-envelope")),
        (call(server, "statements", body={"statements": [7] * 10_001}), (413, "too-large")),
        (call(server, "statements", body={"statements": [forged]}), (400, "bad-signature")),
        (submit(server, Submission(stranger, good.content)), (403, "unknown-key")),
        (submit(server, Submission(good.statement)), (400, "missing-content")),
        (call(server, "status", token, event="e"), (404, "unknown-event")),
        (call(server, "status", token, event="\0"), (400, "bad-record")),
        (call(server, "status", token, event="e", wait="nan"), (400, "bad-request")),
        (call(server, "events", token, start=2**64), (400, "bad-request")),
        (call(server, "files", token, list="due"), (400, "unknown-list")),
        (call(server, "files/read", token, {"subjects": ["x"]}), (400, "bad-subject")),
        (call(server, "files/read", token, b'{"subjects":["\\ud800"]}'), (400, "bad-request")),
        (call(server, "files/read", token, b"\xff"), (400, "bad-request")),
        (call(server, "entries", token, start=0, stop=257), (400, "bad-range")),
        (call(server, "proofs/inclusion", index=0, size=999), (400, "no-such-entry")),
        (call(server, "tile/0/1"), (400, "bad-tile")),
        (call(server, "tile/0/000"), (404, "missing-tile")),
    ]:
        assert answer.problem == expected, answer.body

    for error, expected in [
        (Unavailable("database-unavailable", "db.internal failed."), (503, "database-unavailable")),
        (RuntimeError("db.internal"), (500, "internal-error")),
    ]:

        def fail(*arguments, error=error):
            raise error

        with monkeypatch.context() as patch:
            patch.setattr(server.backend, "read", fail)
            patch.setattr(server.backend, "submit_each", fail)
            for answer in call(server, "health"), submit(server, good):
                assert (answer.problem, b"db.internal" in answer.body) == (expected, False)
    assert [submit(server, good).json["acks"][0]["repeated"] for _ in "12"] == [False, True]
    metrics = call(server, "metrics").body.decode()
    assert "cowitness_statements_total 1.0" in metrics
    assert f"cowitness_log_entries {call(server, 'health').json['entries']}.0" in metrics


def test_tiles_hash_up_to_the_checkpoint(ledger, server):
    with ledger.batch() as batch:
        for number in range(130):
            batch.open(f"e{number}", ["a"])
    head, token = Checkpoint.peek(call(server, "checkpoint").body), ledger.token()
    frontier = merkle.Frontier()
    for tile in tiles.tiles_at(head.size):
        if tile.level is None:
            assert call(server, tile.path, ledger.token(by="a")).problem == (403, "missing-role")
            bundle = tiles.unpack_entries(call(server, tile.path, token).body, tile.width)
            leaves = list(map(merkle.leaf_hash, bundle))
            assert call(server, tile.path.replace("entries", "0")).body == b"".join(leaves)
            for leaf in leaves:
                frontier.append(leaf)
            if tile.index == 0:
                assert call(server, "tile/1/000.p/1").body == frontier.root()
    assert frontier.root() == head.root


def test_proofs_follow_a_database_that_was_swapped(ledger, server, tmp_path):
    """The server keeps tree nodes between requests, and must not serve them for another tree."""
    ledger.backup(tmp_path / "copy")
    shutil.copytree(server.keys, tmp_path / "copy-keys")
    prover = server.service.served._prover
    with Ledger(tmp_path / "copy") as copy:
        for each, events in (ledger, "abc"), (copy, "de"), (ledger, "f"), (copy, "gh"):
            for event in events:
                each.open(event, ["a"])
            reading, prover._store = session_of(each).read([]), store_of(each)
            proofs = prover.prove(reading.checkpoint, range(reading.size), [3])
            for index in range(reading.size):
                expected = backend_of(each).prove_inclusion(index, reading.size, None)
                assert proofs.inclusion(index) == b"".join(expected)


def test_the_largest_evidence_fits(server):
    client, data = server.client(), bytes(limits.EVIDENCE_BYTES - 1000)
    client.open("e", ["a"])
    client.attest("e", UP, by="a", evidence=Evidence(name="dump", data=data))
    (cited,) = client.status("e").witnesses[0].statements[0].evidence
    assert client.evidence("e", cited["file"]) == data


def test_waiting_ends_with_a_verdict_from_any_writer(ledger, server):
    ledger.open("e", ["a"])
    token = ledger.token()
    assert call(server, "status", token, event="e", wait=0.05).json["verdict"] == "PENDING"
    writer = Timer(0.1, ledger.attest, ("e", UP), {"by": "a"})
    writer.start()
    assert call(server, "status", token, event="e", wait=50).json["claim"] == UP
    writer.join()


def test_a_deadline_passes_without_a_reader(ledger, server):
    size = ledger.open("e", ["a", "b"], deadline=TICK).index + 2  # with the manifest's receipt
    assert Checkpoint.peek(call(server, "checkpoint", after=size, wait=50).body).size > size
    assert [each.kind for each in ledger.log(start=size)] == ["deadline", "escalation"]


def test_the_stream_resumes_and_ends_with_its_reader_s_rights(ledger, server):
    token = ledger.token(by="a")
    with opened(server, "stream", token) as response:
        ledger.open("not-a-s", ["b"])
        ledger.open("e", ["a"])
        first = next(server_sent(response))
    assert first["data"] == json.loads(
        json.dumps(next(ledger.log(start=int(first["id"]))).to_json())
    )
    assert (first["data"]["kind"], first["data"]["record"]["event"]) == ("manifest", "e")
    ledger.attest("e", UP, by="a")
    with opened(server, "stream", token, headers={"Last-Event-ID": first["id"]}, start=0) as again:
        events = server_sent(again)
        kinds = [each["data"]["kind"] for each in islice(events, 3)]
        assert kinds == ["manifest-receipt", "recollection", "reconciliation"]
        ledger.revoke("a", reason="It left.")
        assert [(each["event"], each["data"]["code"]) for each in events] == [
            ("problem", "revoked")
        ]


def test_a_stream_ends_with_its_token_and_with_the_server(ledger, server):
    origin, key = registry_of(ledger).origin, private_key_of(ledger, "a")
    with opened(server, "stream", ledger.token(by="a")) as lasting:
        token = tokens.sign_token(origin, "a", key, 1.5)
        with opened(server, "stream", token) as brief:
            if brief.status == 200:  # a very slow machine is refused at the door
                assert [each["data"]["code"] for each in server_sent(brief)] == ["token-expired"]
        assert time.time() >= tokens.open_token(token).expires
        server.stop()
        assert list(server_sent(lasting)) == []
