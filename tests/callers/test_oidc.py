"""OIDC tokens: from a real provider, and from a stand-in that signs what no provider would."""

import json
import os
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import jwt
import pytest
import urllib3
from cryptography.hazmat.primitives.asymmetric import ec

from cowitness.interfaces.gateway import oidc
from cowitness.interfaces.gateway.agents import Agent
from tests.support import absent, raises

AUDIENCE = "https://gate.example.com"
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in "12")


def trust(site, issuer, *agents):
    claims = 'claims = { sub = "deploy", ref = ["main", "v*"] }'
    table = f'{{ oidc = {{ issuer = "{issuer}", audience = "{AUDIENCE}", {claims} }} }}'
    site.reload(*(text for name in agents for text in (f"{name} = {{}}", f"{name} = {table}")))


@pytest.fixture
def provider():
    """CI installs oidc-provider in a node_modules whose .bin is on the path."""
    folders = (Path(each).parent for each in os.get_exec_path())
    modules = next((each for each in folders if (each / "oidc-provider").is_dir()), None)
    if not (modules and shutil.which("node")):
        absent("node or oidc-provider is not installed")
    command = ["node", Path(__file__).with_name("provider.mjs"), modules]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stdout if line.startswith("ready ")).split()[1]
        finally:
            process.kill()


def test_a_job_calls_with_a_real_providers_token_across_a_rotation(site, provider):
    def token(client="deploy", ref="main", audience=AUDIENCE):
        headers = urllib3.make_headers(basic_auth=f"{client}:s") | {"x-ref": ref}
        form = {"grant_type": "client_credentials", "resource": audience}
        post = urllib3.PoolManager().request_encode_body
        return post("POST", f"{provider}/token", form, headers, False).json()["access_token"]

    def statuses(*tokens):
        return [site.call("echo", token=each).status for each in tokens]

    trust(site, provider, "support")
    old = token()
    assert statuses(old, token(ref="v1.2"), site.token) == [200] * 3
    wrong = token("stranger"), token(ref="topic"), token(audience="https://other.example.com")
    assert statuses(*wrong) == [401] * 3
    urllib3.request("GET", f"{provider}/rotate")
    assert statuses(token(), old) == [200, 401]

    call = site.waiting(token=token())
    site.agree()
    assert (call.result().status, [e.by for e in site.ledger.actions()]) == (200, ["support"])
    trust(site, provider, "support", "other")
    assert site.call("echo", token=token()).json()["code"] == "ambiguous-token"
    trust(site, provider, "support")
    site.ledger.revoke("support", reason="The pipeline was retired.")
    assert statuses(token()) == [401]


@pytest.fixture
def issuer(site):
    """Serves its `documents`, and notes what was `asked` for. The gateway trusts it."""

    class Documents(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(200 if self.path in server.documents else 500)
            self.end_headers()
            self.wfile.write(json.dumps(server.documents.get(self.path)).encode())

    def token(key=KEY, algorithm="ES256", header=None, **changes):
        claims = {"iss": url, "aud": [AUDIENCE], "sub": "deploy", "ref": "main"}
        claims = claims | {"exp": time.time() + 600} | changes
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(given, key, algorithm, {"kid": "1"} | (header or {}))

    with HTTPServer(("127.0.0.1", 0), Documents) as server:
        server.url = url = f"http://127.0.0.1:{server.server_port}"
        public = jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        shared = jwt.algorithms.HMACAlgorithm.to_jwk("s" * 32, as_dict=True)
        server.discovery = {"issuer": url, "jwks_uri": f"{url}/keys"}
        server.documents = {
            "/.well-known/openid-configuration": server.discovery,
            "/keys": {"keys": [public | {"kid": "1"}, shared | {"kid": "shared"}]},
        }
        server.asked, server.token = [], token
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        trust(site, url, "support")
        yield server
        server.shutdown()


def test_no_unsound_token_is_accepted_or_causes_a_fetch(site, issuer):
    token = issuer.token
    assert site.call("echo", token=token()).status == 200
    unsound = [
        token(OTHER_KEY),
        token(None, "none"),
        token("s" * 32, "HS256"),
        token("s" * 32, "HS256", {"kid": "shared"}),
        token(OTHER_KEY, header={"jku": f"{issuer.url}/other-keys"}),
        token(iss=f"{issuer.url}/other"),
        token(exp=None),
        token(exp="never"),
        token(exp=time.time() - 1),
        token(nbf=time.time() + 3600),
        token(aud=None),
        token(ref=None),
        token(ref=["main"]),
        "a.b.c",
    ]
    assert [site.call("echo", token=each).status for each in unsound] == [401] * len(unsound)
    assert issuer.asked == list(issuer.documents)


def test_unknown_key_ids_cause_one_fetch_in_a_pause(site, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "PAUSE_SECONDS", 3600)
    calls = [site.start("echo", token=issuer.token(header={"kid": f"k{n}"})) for n in range(24)]
    assert {each.result().status for each in calls} == {401}
    assert issuer.asked.count("/keys") == 2
    assert site.call("echo", token=issuer.token()).status == 200


def test_keys_outlast_a_short_outage_and_then_fail_closed(site, issuer, monkeypatch):
    assert site.call("echo", token=issuer.token()).status == 200
    monkeypatch.setattr(oidc, "FRESH_SECONDS", 0)
    issuer.discovery["issuer"] = "https://another.example.com"
    assert site.call("echo", token=issuer.token()).status == 200
    assert "another issuer" in site.gateway.health()["agents.support"]
    monkeypatch.setattr(oidc, "KEPT_SECONDS", 0)
    assert site.call("echo", token=issuer.token()).status == 503


@pytest.mark.parametrize(
    "change",
    [
        {"claims": {}},
        {"claims": {"ref": "refs/heads/main", "aud": AUDIENCE}},
        {"claims": {"sub": "repo:*"}},
        {"claims": {"repository": ["acme/shop", "*"]}},
        {"claims": {"sub": []}},
        {"claims": {"sub": "deploy", "job": {"name": "x"}}},
        {"issuer": "http://ci.example.com"},
        {"issuer": "ci.example.com"},
    ],
)
def test_a_table_that_others_could_match_is_a_mistake(change):
    table = {"issuer": "https://ci.example.com", "audience": AUDIENCE, "claims": {"sub": "deploy"}}
    assert Agent.read({"oidc": table}, "agents.ci").oidc.claims == {"sub": ["deploy"]}
    with raises("bad-config") as caught:
        Agent.read({"oidc": table | change}, "agents.ci")
    assert caught.value.message.startswith(f"agents.ci.oidc.{next(iter(change))}: ")
