"""Alertmanager opens events."""

import json
import re
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest

from cowitness.common.errors import Unavailable
from cowitness.consensus import ConsensusPolicy
from cowitness.ledger.serving import open_once
from tests.serving import Serving, keyring_of
from tests.support import COWITNESS, absent, eventually

SECRET = "a-bearer-secret-for-tests"
ALERT = {
    "status": "firing",
    "labels": {"alertname": "PrimaryDown", "instance": "db1", "customer": "confidential"},
    "startsAt": "2026-04-20T12:00:00.123456789+02:00",
    "fingerprint": "0123456789abcdef",
}
EVENT = "PrimaryDown/db1/20260420T100000Z/0123456789abcdef"


@pytest.fixture
def post(ledger):
    from starlette.testclient import TestClient

    from cowitness.interfaces.notify.alerts import AlertNaming, AlertReceiver

    def post(*alerts, secret=SECRET, body=None, opener=None, **naming):
        opener = opener or partial(open_once, ledger, witnesses=["a", "b"], deadline=600)
        return TestClient(
            AlertReceiver(opener, SECRET, AlertNaming(["instance"], **naming)).app
        ).post(
            "/",
            content=body or json.dumps({"version": "4", "alerts": alerts}),
            headers={"Authorization": f"Bearer {secret}"} if secret else {},
        )

    return post


def opened(ledger):
    return [status.event for status in ledger.events()]


def test_each_firing_opens_one_event_however_often_it_is_sent(ledger, post):
    assert post(ALERT).json() == {"events": [{"event": EVENT, "repeated": False}]}
    assert post(ALERT).json() == {"events": [{"event": EVENT, "repeated": True}]}
    later = ALERT | {"startsAt": "2026-04-20T11:00:00Z"}
    over = ALERT | {"status": "resolved", "fingerprint": "f" * 16}
    assert post(ALERT, later, over).status_code == 200
    assert opened(ledger) == [EVENT, EVENT.replace("T10", "T11")]


@pytest.mark.parametrize("version", ["4", "1"], ids=["Alertmanager", "Grafana"])
def test_alerts_that_the_sender_left_out_are_reported(ledger, post, logs, version):
    alert = ALERT | {"annotations": {}, "values": None, "endsAt": "0001-01-01T00:00:00Z"}
    group = {"version": version, "orgId": 1, "alerts": [alert], "truncatedAlerts": 12}
    assert post(body=json.dumps(group)).json()["truncated"] == 12
    assert "left 12 alerts out" in logs.getvalue()
    assert opened(ledger) == [EVENT]


def test_an_event_has_the_labels_and_question_that_were_asked_for(ledger, post):
    naming = {
        "labels": {"service": "instance", "zone": "zone"},
        "question": "{annotations.summary} on {labels.instance} in {labels.zone}. Is it down?",
    }
    for lag in (40, 41):
        alert = ALERT | {"annotations": {"summary": f"Lag\n{lag} {{labels.customer}}"}}
        assert post(alert, **naming).json()["events"][0]["repeated"] == (lag == 41)
    (terms,) = ledger.awaiting(by="a")
    assert terms.labels == {"service": "db1"}
    assert terms.question == r"Lag\n40 {labels.customer} on db1 in (none). Is it down?"
    assert post(ALERT, **naming | {"labels": {}}).status_code == 409
    long = ALERT | {"labels": {"instance": "é " * 300}, "fingerprint": "f" * 16}
    assert post(long, **naming).status_code == 200


def test_a_mistaken_question_stops_the_receiver_at_its_start(ledger, cli, monkeypatch):
    monkeypatch.setenv("COWITNESS_ALERTS_SECRET", SECRET)
    line = "alerts --ledger ledger --as admin --witness a --question {summary}"
    assert "{annotations.NAME}" in cli(line, code=2).err


@pytest.mark.parametrize("name", ["", " x\n\u202e", "é" * 500])
def test_any_name_makes_an_id(ledger, post, name):
    assert post(ALERT | {"labels": {"alertname": name}}).status_code == 200
    assert opened(ledger)[0].endswith("/20260420T100000Z/0123456789abcdef")


def test_what_is_refused_opens_nothing(ledger, post):
    assert [post(ALERT, secret=each).status_code for each in (None, SECRET[:-1])] == [401, 401]
    for change in ({"fingerprint": "../x"}, {"startsAt": "0001-01-01T00:00:00+01:00"}):
        assert post(ALERT, ALERT | change).status_code == 400
    assert post(body=b"[" * 100_000).status_code == 400
    assert post(body=b" " * (4 * 2**20 + 1)).status_code == 413
    assert opened(ledger) == []


def test_an_id_taken_on_other_terms_is_refused_and_the_rest_are_opened(ledger, post):
    ledger.open(EVENT, ["c"])
    answer = post(ALERT, ALERT | {"fingerprint": "f" * 16})
    assert (answer.status_code, answer.json()["code"]) == (409, "event-exists")
    assert len(opened(ledger)) == 2


def test_an_outage_asks_for_a_retry(post):
    def down(**terms):
        raise Unavailable("server-unavailable", "No answer.")

    assert post(ALERT, opener=down).status_code == 503


def test_bad_terms_fail_at_the_start(ledger, cli, monkeypatch):
    line = "alerts --ledger ledger --port 0 --witness a"
    monkeypatch.setenv("COWITNESS_ALERTS_SECRET", "short")
    assert "bad-secret" in cli(line, "--as", "admin", code=2).err
    monkeypatch.setenv("COWITNESS_ALERTS_SECRET", SECRET)
    assert "missing-role" in cli(line, "--as", "a", code=2).err
    assert "unknown-principal" in cli(line, "--as", "admin", "--witness", "x", code=2).err
    Path("secret").write_text(f"{SECRET}\r\n", "utf-16")  # as PowerShell saves it
    monkeypatch.delenv("COWITNESS_ALERTS_SECRET")
    assert "missing-role" in cli(line, "--as", "a", "--secret-file", "secret", code=2).err
    assert opened(ledger) == []


@contextmanager
def running(*command, **pipes):
    with subprocess.Popen(list(map(str, command)), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.slow
def test_the_real_alertmanager_opens_events_on_a_server(ledger, tmp_path):
    program = shutil.which("prometheus-alertmanager") or absent("Alertmanager is not installed")
    ledger.enroll("monitor", roles=["opener"])
    keys, secret = tmp_path / "ledger-keys", tmp_path / "secret"
    secret.write_text(SECRET + "\n")
    with (
        Serving(tmp_path / "ledger", keys) as server,
        running(
            *(*COWITNESS, "alerts", "--as", "monitor", "--witness", "a", "--witness", "b"),
            *("--ledger", server.url, "--keys", keyring_of(keys, "monitor", tmp_path)),
            *("--deadline", "10m", "--secret-file", secret, "--port", 0, "--json"),
            stdout=subprocess.PIPE,
        ) as receiver,
    ):
        hook = json.loads(receiver.stdout.readline())
        hook["http_config"] = {"authorization": {"credentials_file": str(secret)}}
        often = {"group_wait": "0s", "group_interval": "100ms", "repeat_interval": "100ms"}
        settings = {
            "route": {"receiver": "cowitness", **often},
            "receivers": [{"name": "cowitness", "webhook_configs": [hook]}],
        }
        (tmp_path / "alertmanager.yml").write_text(json.dumps(settings))
        with running(
            *(program, f"--config.file={tmp_path}/alertmanager.yml", f"--storage.path={tmp_path}"),
            *("--web.listen-address=127.0.0.1:0", "--cluster.listen-address="),
            stderr=subprocess.PIPE,
        ) as alertmanager:
            listening = next(line for line in alertmanager.stderr if "Listening on" in line)
            url = "http://" + re.search(r"127\.0\.0\.1:\d+", listening)[0]
            http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def fire(**times):
                alert = {"labels": ALERT["labels"]} | {k: v.isoformat() for k, v in times.items()}
                body, kind = json.dumps([alert]).encode(), {"Content-Type": "application/json"}
                http.open(urllib.request.Request(f"{url}/api/v2/alerts", body, kind)).close()

            def count(metric):
                with http.open(f"{url}/metrics") as answer:
                    pattern = rf'alertmanager_{metric}_total{{integration="webhook".*}} (\d+)'
                    return sum(map(int, re.findall(pattern, answer.read().decode())))

            start = datetime.now(UTC) - timedelta(minutes=10)
            fire(startsAt=start)
            eventually(lambda: count("notifications") >= 4)
            assert len(opened(ledger)) == 1
            fire(startsAt=start, endsAt=start + timedelta(minutes=1))
            fire(startsAt=start + timedelta(minutes=5))
            eventually(lambda: len(opened(ledger)) == 2)
            assert count("notifications_failed") == 0
    assert receiver.returncode == 0
    assert {status.opened_by for status in ledger.events()} == {"monitor"}
    assert opened(ledger)[0].startswith(f"PrimaryDown/{start:%Y%m%dT%H%M%SZ}/")


@pytest.mark.parametrize("question", [None, "Is {labels.instance} down?"])
def test_an_alert_repeats_across_a_new_policy_version_and_a_reopening(ledger, post, question):
    def repeated(alert=ALERT):
        answer = post(alert, opener=partial(open_once, ledger, policy="p"), question=question)
        assert answer.status_code == 200, answer.text
        return answer.json()["events"][0]["repeated"]

    ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "b"], oracles=["oracle"]))
    assert [repeated(), repeated()] == [False, True]
    assert [each.name for each in ledger.status(EVENT).oracles] == ["oracle"]
    ledger.add_policy(ConsensusPolicy(name="p", panel=["a", "c"]), replace=True)
    assert [repeated(), repeated(ALERT | {"fingerprint": "f" * 16})] == [True, False]
    ledger.reopen(EVENT, reason="Unclear.", question="Is it reachable?", by="resolver")
    assert repeated()
    assert [each.policy_version for each in ledger.events()] == [2, 2]


def test_the_help_says_that_a_deadline_runs_from_each_opening(cli):
    assert "From when each event is opened." in cli("alerts --help").out
