"""Our cosigner and our client, over HTTP."""

import http.client
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from hashlib import sha256

import pytest
from hypothesis import given

from cowitness.common.errors import CowitnessError
from cowitness.interfaces import cosigner as serving
from cowitness.interfaces.cosigner import CosignerServer
from cowitness.ledger.cosigning.client import latest_cosigned
from cowitness.ledger.cosigning.protocol import AddCheckpoint
from cowitness.ledger.serving import Cosigner, read_conflicts
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import Note, VerifierKey
from cowitness.signing.trust import Trust
from tests.cosigning.logs import Log
from tests.formats.example import LOG, LOG_KEY, ORIGIN, fails, key, quorum
from tests.formats.test_fuzz import FEWER, mutations
from tests.serving import running

MAIN, FORK = Log(), Log("fork")
NEXT = VerifierKey(ORIGIN, key(1).public)
OTHER = VerifierKey("example.com/other", key(2).public)


def cosigner_in(folder):
    return Cosigner("audit", folder, [LOG, NEXT, OTHER])


def serve(folder, **options):
    return running(CosignerServer(cosigner_in(folder), **options))


@pytest.fixture(scope="module")
def listening(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("idle")) as server:
        yield server


@pytest.fixture
def server(listening, tmp_path):
    """A new cosigner behind the one server, which is slow to stop."""
    listening.cosigner = cosigner_in(tmp_path)
    return listening


def send(server, body, path="/add-checkpoint", method="POST", headers=None):
    with closing(http.client.HTTPConnection(*server.server_address, timeout=10)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read(), response.getheader("Content-Type")


def held(server):
    note = latest_cosigned(server.url, server.cosigner.vkey, LOG, NEXT)
    return note and Checkpoint.peek(note)


def test_a_growing_log_is_cosigned_whatever_it_guesses_of_the_old_size(server):
    trust = Trust.of(LOG, server.cosigner.vkey)
    assert held(server) is None
    for size, old in [(0, 0), (1, 0), (4, 1), (4, 0), (7, 2), (8, 99), (20, 20)]:
        lines = MAIN.submit(server, size, old=old)
        assert quorum(trust, MAIN.checkpoint(size) + lines) == ["audit"]
        assert held(server).size == size
    assert read_conflicts(server.cosigner.folder) == []


@pytest.mark.parametrize(("size", "proven"), [(5, True), (9, False)])
def test_a_second_history_is_refused_and_kept_as_evidence(server, size, proven):
    lines = MAIN.submit(server, 5)
    for _ in range(2):
        with fails("split-view"):
            FORK.submit(server, size)
    (conflict,) = read_conflicts(server.cosigner.folder)
    assert (conflict.origin, conflict.proven) == (ORIGIN, proven)
    assert conflict.cosigned == MAIN.checkpoint(5) + lines
    assert conflict.refused == FORK.checkpoint(size)
    assert held(server) == Checkpoint.peek(MAIN.checkpoint(5))
    MAIN.submit(server, 6)


def test_a_rollback_is_named_after_the_cosigner_restarts(server, tmp_path):
    MAIN.submit(server, 9)
    first, server.cosigner = server.cosigner, cosigner_in(tmp_path)
    with fails("rollback") as caught:
        MAIN.submit(server, 5)
    assert caught.value.size == 9
    assert server.cosigner.vkey == first.vkey


def test_a_new_log_key_continues_the_same_history(server):
    MAIN.submit(server, 5)
    with fails("split-view"):
        Log("fork", key(1)).submit(server, 6)
    Log(key=key(1)).submit(server, 6)
    assert held(server).size == 6


def test_logs_are_kept_apart(server):
    MAIN.submit(server, 9)
    Log("fork", key(2), OTHER.name).submit(server, 5)
    with fails("untrusted-log-key"):
        Log(key=key(2)).submit(server, 10)
    with fails("unknown-log"):
        Log(origin="example.com/stranger").submit(server, 10)
    assert held(server).size == 9


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (MAIN.request(5, 6).replace(b"old 5", b"old 05"), 400),
        (MAIN.request(5, 6).replace(b"old 5", b"old 7"), 400),
        (bytes(AddCheckpoint(5, [bytes(32)] * 64, MAIN.checkpoint(6))), 400),
        (MAIN.request(5, 6).replace(b"\n6\n", b"\n7\n"), 403),
        (MAIN.request(4, 6), 409),
        (bytes(AddCheckpoint(5, [bytes(32)], MAIN.checkpoint(5))), 422),
    ],
    ids=range(7),
)
def test_refusals_change_nothing(server, body, status):
    MAIN.submit(server, 5)
    answer = send(server, body)
    assert answer[0] == status
    if status == 409:
        assert answer[1:] == (b"5\n", "text/x.tlog.size")
    assert held(server).size == 5
    assert read_conflicts(server.cosigner.folder) == []


def test_from_size_zero_the_proof_is_empty_and_so_is_an_empty_tree(server):
    assert send(server, bytes(AddCheckpoint(0, [bytes(32)], MAIN.checkpoint(5))))[0] == 422
    assert send(server, b"old 0\n\n" + Checkpoint(ORIGIN, 0, bytes(32)).sign(LOG_KEY))[0] == 422
    assert held(server) is None


def test_monitors_get_only_verified_lines(server):
    _, line, _ = send(server, MAIN.request(0, 5) + "— stranger AAAAAAAA\n".encode())
    path = f"/{sha256(ORIGIN.encode()).hexdigest()}/checkpoint"
    assert send(server, None, path, "GET")[:2] == (200, MAIN.checkpoint(5) + line)
    assert Note.parse(MAIN.checkpoint(5) + line).cosigned_at(server.cosigner.vkey) > 1700000000
    assert send(server, None, "/", "GET")[0] == send(server, b"", path)[0] == 404


def test_of_racing_forks_one_is_cosigned(server, tmp_path):
    with serve(tmp_path) as two, ThreadPoolExecutor(12) as pool:
        MAIN.submit(server, 3)
        bodies = [Log(f"fork{number}").request(3, 8) for number in range(12)]
        answers = pool.map(send, [server, two] * 6, bodies)
        assert sorted(status for status, *_ in answers) == [200] + [409] * 11
    assert [conflict.proven for conflict in read_conflicts(tmp_path)] == [True] * 11


def test_a_key_never_signs_without_its_memory(server, tmp_path):
    MAIN.submit(server, 5)
    (tmp_path / "cosigner.db").unlink()
    with fails("cosigner-unavailable", match="503"):
        FORK.submit(server, 5)
    assert Cosigner("audit", tmp_path).vkey != server.cosigner.vkey


def test_a_folder_belongs_to_one_name(server, tmp_path):
    with fails("wrong-cosigner"):
        Cosigner("another", tmp_path)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Content-Length": "1000000000"}, 413),
        ({"Content-Length": "-1"}, 400),
        ({"Transfer-Encoding": "chunked"}, 411),
    ],
)
def test_unbounded_bodies_are_refused_unread(server, headers, status):
    assert send(server, None, headers=headers)[0] == status


def test_a_stalled_client_is_dropped(tmp_path):
    with (
        serve(tmp_path, request_seconds=0.1) as server,
        socket.create_connection(server.server_address, timeout=10) as client,
    ):
        client.sendall(b"POST /add-checkpoint HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nold")
        with client.makefile("rb") as answer:
            assert answer.read().startswith(b"HTTP/1.1 408")


def test_connections_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "MAX_CONNECTIONS", 2)
    with serve(tmp_path) as server, ExitStack() as stack:
        for _ in range(3):
            last = stack.enter_context(socket.create_connection(server.server_address, timeout=10))
        assert last.recv(100) == b""


def test_a_port_in_use(server):
    with fails("cannot-listen"):
        CosignerServer(server.cosigner, *server.server_address)


@pytest.fixture(scope="module")
def at_five(tmp_path_factory):
    cosigner = Cosigner("audit", tmp_path_factory.mktemp("cosigner"), [LOG])
    cosigner.add_checkpoint(MAIN.request(0, 5))
    return cosigner


@FEWER
@given(mutations(FORK.request(5, 9)))
def test_no_damage_gets_a_fork_cosigned(at_five, body):
    with pytest.raises(CowitnessError):
        at_five.add_checkpoint(body)
    with suppress(CowitnessError):
        assert bytes(AddCheckpoint.parse(body)) == body
