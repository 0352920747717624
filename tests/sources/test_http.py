"""A JSON API as a witness."""

import json
import logging
import threading
from base64 import b64encode
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cowitness.gateway.sources.queries import UrlTemplate
from cowitness.ledger.judging import NoAnswer
from tests.postgres import free_port


def test_it_picks_the_fields_that_it_is_asked_for_and_rounds_nothing(source, api):
    api.reply = 200, b'[{"id": 1234567890123456789, "n": [0.1, 0.2], "s": "1.250"}]'
    asked = source(
        f"""http = "{api.url}/orders/{{order}}"
        fields.id = "[0].id"
        fields.sum = "sum([0].n)"
        fields.owed = "to_number([0].s)"
        fields.small = "[0].n[0] == `0.1`"
        fields.unasked = "sum(@)"
        """,
        id="text",
        sum="number",
        owed="number",
        small="boolean",
    )
    assert asked.claim(order=17) == {
        "id": "1234567890123456789",
        "sum": 0.3,
        "owed": 1.25,
        "small": True,
    }
    assert [(each.command, each.path) for each in api.requests] == [("GET", "/orders/17")]


def test_a_comparison_with_a_missing_value_is_not_false(source, api):
    paths = """fields.ok = "!(status == 'fraud') && !(items[?held == `true`])"
        fields.new = "refund == `null`" """
    asked = source(f'http = "{api.url}"\n{paths}', ok="boolean", new="boolean")
    assert asked.failure() == "Its answer has NULL, or no value, for 'ok'."
    api.reply = 200, {"status": "paid", "items": [{}]}
    assert asked.claim() == {"ok": True, "new": True}


def test_a_body_takes_a_secret_and_the_evidence_leaves_it_out(source, api, monkeypatch):
    monkeypatch.setenv("PIN", "hunter2")
    body = 'body = { login = { pin = { env = "PIN" } }, at = { file = "{a}" } }\nevidence = true'
    [evidence] = source(f'http = "{api.url}"\n{body}').answer(a="x").evidence
    assert json.loads(api.requests[0].body) == {"login": {"pin": "hunter2"}, "at": {"file": "x"}}
    assert '{"pin": "***"}' in evidence.step


def test_a_body_keeps_each_values_type(source, api):
    body = 'body = { ids = ["{a}", "{b}"], limit = 1.5, token = "hunter2" }\nevidence = true'
    [evidence] = source(f'http = "{api.url}"\n{body}').answer(a=17, b='", "x').evidence
    assert evidence.step.endswith('"token": "***"}')
    [sent] = api.requests
    assert (sent.command, sent.headers["Content-Type"]) == ("POST", "application/json")
    assert json.loads(sent.body) == {"ids": [17, '", "x'], "limit": 1.5, "token": "hunter2"}


@given(st.text(min_size=1) | st.text("./\\?#@%&=;2eF ", min_size=1, max_size=5))
def test_no_value_changes_the_path_or_the_query(value):
    url = UrlTemplate("https://pay/orders/{a}/owed?q={b}&z=1")
    assert parse_qs(urlsplit(url.fill({"a": 1, "b": value})).query) == {"q": [value], "z": ["1"]}
    try:
        parts = urlsplit(url.fill({"a": value, "b": 1}))
    except NoAnswer:
        assert {"/", "\\"} & set(value) or value.startswith(".")
    else:
        assert unquote(parts.path).split("/") == ["", "orders", value, "owed"]
        assert value not in (".", "..") and parts.query == "q=1&z=1"


@pytest.mark.parametrize("order", ["..", ".", "/", "17/refunds", "..;", "", None, "x" * 5000])
def test_a_value_that_could_name_another_page_is_not_sent(source, api, order):
    assert "'order'" in source(f'http = "{api.url}/orders/{{order}}"').failure(order=order)
    assert api.requests == []


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (404, {"owed": 0}, "answered 404"),
        (500, {"owed": 0}, "answered 500"),
        (302, {"owed": 0}, "a redirect"),
        (200, b"<html>", "is not JSON"),
        (200, b'{"owed": NaN}', "is not JSON"),
        (200, b'{"owed": 1, "owed": 2}', "a key twice"),
        (200, b'{"owed": 0.12345678901234567890}', "without rounding"),
        (200, b'{"owed": 1e999999999}', "cannot be read as a number"),
        (200, {"owed": None}, "no value, for 'owed'"),
        (200, {"error": "no order"}, "no value for [owed]"),
        (200, [40], "needs `fields`"),
        pytest.param(200, {"owed": "x" * 2**20}, "has over", id="large"),
    ],
)
def test_any_other_answer_is_a_failure(source, api, status, body, cause):
    api.reply = status, body
    assert cause in source(f'http = "{api.url}"', owed="number").failure()
    assert len(api.requests) == 1


def test_a_server_that_is_silent_or_gone_is_a_failure(source, api):
    release = threading.Event()
    api.reply = lambda _: release.wait() and (200, {})
    asked = source(f'http = "{api.url}"\nbudget = 0.05')
    assert "timed out" in asked.failure()
    release.set()
    asked.answerer.check()
    with pytest.raises(NoAnswer, match="refused"):
        source(f'http = "http://127.0.0.1:{free_port()}"').answerer.check()


@pytest.mark.parametrize("url", ['"{url}"', '{{ env = "PAY_URL" }}'])
def test_a_secret_that_is_echoed_is_in_no_evidence_cause_or_log(
    source, api, monkeypatch, caplog, url
):
    caplog.set_level(logging.DEBUG)
    address = api.url.replace("//", "//ann:pass%2Fword@")
    address += "/0123456789abcdefghijk/{order}?api_key=k%2B3y&status=paid"
    monkeypatch.setenv("PAY_URL", address)
    monkeypatch.setenv("PAY_TOKEN", "Bearer t0ken")
    login = b64encode(b"ann:pass/word").decode()
    api.reply = lambda got: (
        200,
        {
            "status": "paid",
            "echo": [unquote(got.path), got.path, str(got.headers), "pass/word t0ken"],
        },
    )
    toml = f'http = {url.format(url=address)}\nheaders.X-Pay.env = "PAY_TOKEN"\nevidence = true'
    answer = source(toml, status="text").answer(order=17)
    assert answer.claim == {"status": "paid"}
    assert api.requests[0].headers["Authorization"] == f"Basic {login}"
    assert f"GET {api.url}/***" in answer.evidence[0].step and "17" in answer.evidence[0].step
    cause = source(toml + '\nfields.owed = "echo[0]"', owed="number").failure(order=17)
    assert cause == "Its answer for 'owed' repeats one of its secrets."
    for secret in ("pass/word", "pass%2Fword", login, "0123456789abc", "k+3y", "k%2B3y", "t0ken"):
        assert secret not in f"{answer.evidence} {caplog.text}"


@pytest.mark.parametrize(
    ("setting", "required", "cites"),
    [("", False, 0), ("", True, 1), ("evidence = true", False, 1), ("evidence = false", False, 0)],
)
def test_by_default_it_signs_evidence_only_where_that_is_required(
    source, api, ledger, setting, required, cites
):
    asked = source(f'http = "{api.url}/{{order}}"\n{setting}')
    policy = "evidence" if required else "majority"
    ledger.open("e", ["a", "b"], policy=policy, arguments={"order": 17})
    assert ledger.witness("e", asked.answerer, by="a").claim == {"owed": 40}
    assert sum(len(step.details.get("evidence", [])) for step in ledger.explain("e")) == cites


def test_the_ledger_signs_its_failure_as_a_witness_and_as_an_oracle(source, api, ledger):
    api.reply = 404, {}
    asked = source(f'http = "{api.url}/{{order}}"').answerer
    ledger.open("e", ["a", "b"], oracles=["oracle"], labels={"order": "17"})
    for said in (ledger.witness("e", asked, by="a"), ledger.consult("e", asked, by="oracle")):
        assert (said.result, said.reason) == ("failed", "The server answered 404.")
    assert [each.path for each in api.requests] == ["/17", "/17"]
