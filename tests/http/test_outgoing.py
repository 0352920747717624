"""Every client follows the proxy variables and COWITNESS_CA_FILE, and says who it is."""

import ssl
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from cowitness.common.errors import CowitnessError
from cowitness.common.http_client import Client, RequestFailed
from cowitness.common.network import proxy_for
from cowitness.gateway.hook import exchange
from cowitness.interfaces.notify.chat import Chat
from cowitness.ledger.judging import Model
from cowitness.ledger.serving import Notice
from cowitness.memory.detection import models
from tests.operations.authority import Authority
from tests.support import require

HOST = "service.invalid"  # only the proxy below knows it


class Handler(BaseHTTPRequestHandler):
    """A service that answers 404, or a proxy that is itself the service behind its tunnels."""

    def do_CONNECT(self):
        self.server.tunnels.append((self.path, self.headers["Proxy-Authorization"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.start_tls()

    def start_tls(self):
        with suppress(OSError), self.server.tls.wrap_socket(self.request, True) as secured:
            Handler(secured, self.client_address, self.server)

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.agents.append(self.headers["User-Agent"])
        self.server.paths.append(self.path)
        self.send_error(404)

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("tls"))
    authority.openssl(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=Service "
        "-keyout tls.key -out tls.pem -CA root.pem -CAkey root.key "
        f"-addext subjectAltName=DNS:{HOST},DNS:localhost"
    )
    return authority.folder


@pytest.fixture
def proxy(certificates, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tunnels, server.agents, server.paths = [], [], []
        server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificates / "tls.pem", certificates / "tls.key")
        server.address = f"127.0.0.1:{server.server_port}"
        for name in "http_proxy", "https_proxy":
            monkeypatch.setenv(name, f"http://ann:p%40ss@{server.address}")
        monkeypatch.setenv("no_proxy", "direct.invalid,10.0.0.0/8")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def own(url, *_):
    with closing(Client(urlsplit(url))) as client:
        client.request("/", None, {}, seconds=30, most_bytes=None)


def hook(url, *_):
    exchange.post(f"{url}/", "token", b"{}", 30)


def apprise(url, *_):
    require("apprise")
    data = {"open": None, "index": 1, "origin": "o", "by": "admin", "event": "e"}
    chat = Chat(url.replace("http", "json"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cowitness.interfaces.notify.chat.worded", lambda _: ("Title", "Body"))
        chat(Notice("id", "content.erased", "now", data))


def model(url, monkeypatch, ledger):
    require("pydantic_ai")
    monkeypatch.setattr("cowitness.ledger.judging.agents.ATTEMPTS", 1)
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    asked = Model("openai-chat:m")
    asked.model.client.max_retries = 0
    ledger.open("e", ["a"])
    ledger.witness("e", asked, by="a")


def hub(url, monkeypatch, _):
    require("huggingface_hub")
    from huggingface_hub import constants
    from huggingface_hub.utils import _http

    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    try:
        models._download(models.Pin("none", "no/model", "0" * 40, {}), "config.json")
    finally:
        _http.set_client_factory(_http.default_client_factory)


@pytest.mark.parametrize("trusted_by", ["COWITNESS_CA_FILE", "SSL_CERT_FILE", "NOTHING"])
def test_the_hook_itself_checks_the_gateways_certificate(
    trusted_by, proxy, certificates, monkeypatch, tmp_path
):
    proxy.RequestHandlerClass = type("Secured", (Handler,), {"handle": Handler.start_tls})
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setenv(trusted_by, str(certificates / "root.pem"))
    with pytest.raises(CowitnessError) as refusal:
        hook(f"https://localhost:{proxy.server_port}")
    is_trusted = trusted_by != "NOTHING"
    assert ("status 404" if is_trusted else "CERTIFICATE_VERIFY_FAILED") in str(refusal.value)
    assert len(proxy.paths) == is_trusted


CLIENTS = [own, hook, apprise, model, hub]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_request_takes_the_proxy_and_trusts_the_file(
    client, proxy, certificates, monkeypatch, ledger
):
    monkeypatch.setenv("COWITNESS_CA_FILE", str(certificates / "root.pem"))
    with suppress(CowitnessError):
        client(f"https://{HOST}", monkeypatch, ledger)
    assert set(proxy.tunnels) == {(f"{HOST}:443", "Basic YW5uOnBAc3M=")}
    assert proxy.agents and all(proxy.agents)


@pytest.mark.parametrize("client", [own, hook, apprise, model])
def test_without_the_file_nothing_is_sent(client, proxy, monkeypatch, ledger):
    with suppress(CowitnessError, RequestFailed):
        client(f"https://{HOST}", monkeypatch, ledger)
    assert proxy.tunnels and not proxy.agents


@pytest.mark.parametrize("client", CLIENTS)
def test_loopback_takes_no_proxy(client, proxy, monkeypatch, ledger):
    with suppress(CowitnessError):
        client(f"http://{proxy.address}", monkeypatch, ledger)
    assert proxy.paths and all(each.startswith("/") for each in proxy.paths)
    assert all(proxy.agents)


def test_plain_http_and_exempt_hosts(proxy):
    own(f"http://{HOST}:81")
    assert proxy.paths == [f"http://{HOST}:81/"]
    for host in "direct.invalid", "a.direct.invalid:8", "10.1.2.3", "127.9.9.9", "[::1]":
        assert proxy_for(urlsplit(f"https://{host}")) is None
