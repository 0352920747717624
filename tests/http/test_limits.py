"""Limits, TLS, and what it takes to start."""

import datetime
import ipaddress
import signal
import socket
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cowitness.ledger import InvalidInput, Ledger, Unavailable
from cowitness.ledger.remote import transport
from cowitness.ledger.remote.messages import QUERY_BYTES
from cowitness.ledger.remote.wire import WRITE_BYTES
from tests.http.calling import call, opened, server_sent
from tests.serving import ServerProcess, Serving, keyring_of
from tests.support import raises


@pytest.fixture
def serve(ledger, tmp_path):
    from cowitness.interfaces.http.admission import Limits

    def start(tls=None, proxies=None, **limits):
        places = tmp_path / "ledger", tmp_path / "ledger-keys"
        serving = Serving(*places, limits=Limits(**limits), tls_cert=tls, proxies=proxies)
        return stack.enter_context(serving)

    with ExitStack() as stack:
        yield start


def announce(server, path, length):
    """Promises a body and never sends it."""
    return call(server, path, method="POST", headers={"Content-Length": length})


def test_a_body_past_its_limit_is_refused_unread(serve):
    server = serve(body_seconds=0.05, buffered_bytes=2 * QUERY_BYTES)
    assert announce(server, "statements", WRITE_BYTES + 1).problem == (413, "too-large")
    assert announce(server, "files/read", QUERY_BYTES + 1).problem == (413, "too-large")
    assert announce(server, "statements", 2 * QUERY_BYTES + 1).problem == (503, "busy")
    for _ in range(2):  # the room that it held is given back
        assert announce(server, "statements", 2 * QUERY_BYTES).problem == (408, "too-slow")
    chunked = iter([bytes(QUERY_BYTES + 1)])
    refused = call(serve(), "statements", body=chunked)
    assert refused.problem == (413, "too-large") and b"without a Content-Length" in refused.body


def test_a_hasty_address_is_slowed_and_others_are_not(serve):
    server = serve(rate=1, proxies=["127.0.0.1"])
    health = partial(call, server, "health")
    answers = [health(headers={"X-Forwarded-For": "192.0.2.1"}) for _ in range(20)]
    refused = next(each for each in answers if each.status != 200)
    assert (refused.problem, refused.headers["Retry-After"]) == ((429, "rate-limited"), "1")
    assert health(headers={"X-Forwarded-For": "192.0.2.2"}).status == 200
    assert server.client().key()  # two requests, so it has to back off

    health = partial(call, serve(rate=1), "health")
    assert 429 in [health(headers={"X-Forwarded-For": f"192.0.2.{n}"}).status for n in range(20)]


@pytest.mark.parametrize(
    ("limits", "problem"),
    [({"requests": 4}, (429, "rate-limited")), ({"requests": 1, "rate": 0}, (503, "busy"))],
)
def test_a_crowd_is_turned_away(ledger, serve, limits, problem):
    server = serve(**limits)
    with opened(server, "stream", ledger.token()):
        assert call(server, "health").problem == problem


def test_headers_have_a_limit(server):
    with closing(socket.create_connection(("127.0.0.1", server.port), timeout=20)) as connection:
        connection.sendall(b"GET /v1/health HTTP/1.1\r\nHost: x\r\nX-Long: " + b"x" * 70_000)
        answer = connection.recv(4096)
    assert answer.startswith(b"HTTP/1.1 400") and b"64 KiB" in answer


def test_a_chunked_body_leaves_no_room_for_the_next_request_s_headers(server):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=20)) as connection:
        connection.request("POST", "/v1/statements", iter([b"{}"]))
        assert b"bad-request" in connection.getresponse().read()
        connection.sock.sendall(b"GET /v1/health HTTP/1.1\r\nX-Long: " + b"x" * 70_000)
        assert b"64 KiB" in connection.sock.recv(4096)


@pytest.mark.parametrize("first", [b"health", b"checkpoint?after=999&wait=60"])
def test_the_limit_holds_for_a_later_request_on_the_connection(server, first):
    with closing(socket.create_connection(("127.0.0.1", server.port), timeout=20)) as connection:
        connection.sendall(b"GET /v1/%b HTTP/1.1\r\nHost: x\r\n\r\nGET / HTTP/1.1\r\nX: " % first)
        with pytest.raises(ConnectionError):
            for _ in range(1000):
                connection.sendall(b"x" * 2**16)


def self_signed(tmp_path):
    """The files of a certificate for 127.0.0.1: alone, and with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (ca := tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (both := tmp_path / "server.pem").write_bytes(ca.read_bytes() + private)
    return ca, both


def test_tls_is_checked_against_the_given_authority(ledger, serve, tmp_path, monkeypatch):
    ca, both = self_signed(tmp_path)
    server = serve(tls=both)
    assert server.url.startswith("https://")
    assert server.client(ca_file=ca).open("e", ["a"]).index == ledger.status("e").index
    with raises("bad-certificate", Unavailable):
        server.client().key()
    with raises("bad-certificate", InvalidInput):
        server.client(ca_file=tmp_path / "absent.pem")
    monkeypatch.setenv("COWITNESS_CA_FILE", str(ca))
    assert server.client().key() == ledger.key()


def test_urls_are_checked_before_anything_is_sent(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", None)
    for url in "http://ledger.example", "http://127.0.0.1.example", "http://192.0.2.1:80":
        with raises("insecure-url", InvalidInput):
            Ledger(url, keys=tmp_path)
        Ledger(url, keys=tmp_path, allow_http=True).close()
    for url in "http://", "https://me:secret@host", "https://host?x", "http://[::1", "http://h:x":
        with raises("bad-location", InvalidInput) as caught:
            Ledger(url, keys=tmp_path)
        assert "secret" not in str(caught.value)


def test_a_client_reconnects_and_then_gives_up(server, serve, tmp_path, monkeypatch):
    client = Ledger(server.url, keys=server.keys)
    key = client.key()
    server.stop()
    with Serving(tmp_path / "ledger", server.keys, port=server.port):
        assert client.key() == key
    monkeypatch.setattr(transport, "RETRY_SECONDS", 0.1)
    with raises("server-unavailable", Unavailable):
        client.key()


def test_sigterm_ends_streams_in_good_order(ledger, tmp_path):
    with ServerProcess(tmp_path / "ledger", tmp_path / "ledger-keys") as server:
        server.port = urlsplit(server.url).port
        with opened(server, "stream", ledger.token()) as stream:
            server.process.terminate()
            assert list(server_sent(stream)) == []
            assert stream.read() == b""  # raises for a stream that was cut off
        assert server.process.wait(60) in (0, -signal.SIGTERM)


def test_serve_says_why_it_cannot_start(server, cli, tmp_path):
    def refusal(*options):
        return cli("serve --ledger ledger --port", server.port, *options, code=2).err

    assert "no-private-key" in refusal("--keys", keyring_of(server.keys, "admin", tmp_path))
    assert "cannot-listen" in refusal()
    assert "insecure-url" in refusal("--host", "192.0.2.1")
    assert "bad-certificate" in refusal("--tls-cert", "absent.pem")


def test_behind_a_proxy_metrics_take_the_monitoring_token_or_an_auditors(
    serve, ledger, monkeypatch
):
    assert call(serve(), "metrics").status == 200
    without = serve(proxies=["127.0.0.1"])
    monkeypatch.setenv("COWITNESS_MONITOR_TOKEN", secret := "0123456789abcdef")
    server = serve(proxies=["127.0.0.1"])
    tokens = None, secret[:-1], ledger.token(by="a"), ledger.token(by="admin"), secret
    assert [call(server, "metrics", each).status for each in tokens] == [401, 401, 403, 200, 200]
    assert call(without, "metrics", headers={"Authorization": "Bearer "}).status == 401
    assert call(server, "events", secret).status == 401
    monkeypatch.setenv("COWITNESS_MONITOR_TOKEN", "short")
    with raises("bad-secret"):
        serve()
