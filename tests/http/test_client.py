"""The HTTP client that servers, cosigners and webhooks share, against peers that misbehave."""

import gzip
import logging
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from cowitness.common.http_client import Client, RequestFailed
from cowitness.interfaces.notify.webhook import Webhook
from cowitness.ledger.serving import Notice
from tests.notify.receivers import SECRET

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@contextmanager
def peer(*answers, drip=b""):
    """Takes one connection, gives each answer in turn, then sends `drip` for as long as it can."""

    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            for answer in answers:
                connection.recv(4096)
                connection.sendall(answer)
            while drip:
                connection.sendall(drip)
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def ask(url, body=None, seconds=10):
    with closing(Client(urlsplit(url))) as client:
        return client.request("/", body, {}, seconds=seconds, most_bytes=1000)


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"HTTP/1.1 200 ", b"x"),
        (OK + b"X-Slow: ", b"x"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (OK + b"Content-Length: 1000\r\n\r\n", b"x"),
        (OK + b"\r\n", b"x"),
        (CHUNKED, b"1\r\nx\r\n"),
    ],
    ids=["status", "header", "continue", "body", "endless", "chunks"],
)
def test_a_dripping_peer_is_cut_off(start, drip):
    with peer(start, drip=drip) as url, pytest.raises(RequestFailed, match="timed out"):
        ask(url, seconds=0.1)


def test_a_peer_that_does_not_read_is_cut_off():
    with peer(drip=b"x") as url, pytest.raises(RequestFailed, match="timed out"):
        ask(url, bytes(32 * 2**20), seconds=0.1)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (CHUNKED + b"3e9\r\n" + bytes(1001) + b"\r\n0\r\n\r\n", "over 1,000 bytes"),
        (OK + b"Content-Length: 1001\r\n\r\n", "over 1,000 bytes"),
        (CHUNKED + b"5\r\nab", "cut short"),
        (OK + b"Content-Length: 5\r\n\r\nab", "cut short"),
        (b"hunter2\r\n", "^BadStatusLine$"),
    ],
    ids=range(5),
)
def test_a_bad_answer_is_named_and_not_repeated(answer, cause):
    with peer(answer) as url, pytest.raises(RequestFailed, match=cause):
        ask(url)


def test_an_answer_is_not_inflated_and_loopback_takes_no_proxy(monkeypatch):
    packed = gzip.compress(bytes(100_000))
    with peer(OK + b"Content-Encoding: gzip\r\n\r\n" + packed) as url, peer(OK + b"\r\n") as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert ask(url)[:2] == (200, packed)


def test_a_connection_is_used_again():
    bodies = [b"one", b"", bytes(1000)]
    answers = [OK + b"Content-Length: %d\r\n\r\n%b" % (len(each), each) for each in bodies]
    with peer(*answers) as url, closing(Client(urlsplit(url))) as client:
        for body in bodies:
            assert client.request("/", None, {}, seconds=5, most_bytes=1000)[:2] == (200, body)


def test_a_webhook_s_url_stays_out_of_the_log(caplog):
    caplog.set_level(logging.DEBUG, "urllib3")  # whatever an earlier test has left
    with peer(OK + b"no header\r\n\r\n", drip=b"x") as url:
        Webhook(f"{url}/hunter2", SECRET)(Notice("id", "type", "time", {}))
    assert "hunter2" not in caplog.text


def test_local_commands_load_no_http_library():
    script = "import sys, cowitness.interfaces.cli.app, cowitness.memory; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"urllib3", "uvicorn", "starlette"} & set(loaded)
