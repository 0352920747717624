"""The file of destinations."""

import pytest

from cowitness.interfaces.notify.config import read_destinations
from cowitness.interfaces.notify.notifier import Notifier
from tests.notify.receivers import SECRET, escalate
from tests.support import raises, require

HOOK = f'[destinations.x]\nsecret = "{SECRET}"\nwebhook = "http://127.0.0.1/hunter2"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "1 to 64 destinations"),
        ("[[destinations]]", "1 to 64 destinations"),
        ("[destination.x]", "'destination'"),
        ('[destinations.x]\nwebhook = "hunter2', "not TOML"),
        ('[destinations]\nx = "hunter2"', "takes a table"),
        ('[destinations.x]\nwebhook = "http://127.0.0.1/hunter2"', "webhook with secret"),
        (HOOK + 'apprise = "json://127.0.0.1"', "either"),
        (HOOK + "contents = true", "x.contents: there is no such"),
        (HOOK + 'content = "false"', "content: it must be a valid boolean"),
        (HOOK + 'topics = ["all", []]', "escalation, held-up"),
        (HOOK + "reader = 1", "reader: it must be a valid string"),
        (HOOK.replace(SECRET, "whsec_hunter2="), "24 to 64"),
        (HOOK.replace("http://", "file://"), "http:// or https://"),
        (HOOK.replace("//", "//user:hunter2@"), "no password"),
        (HOOK.replace("0.1/", "0.1:hunter2/"), "http:// or https://"),
        (HOOK.replace("/hunter2", "/hunter2\\r\\nHost: x"), "http:// or https://"),
        ('[destinations.x]\napprise = { env = "UNSET_hunter2" }', "not set"),
        ('[destinations.x]\napprise = { file = "absent" }', "Cannot read"),
        ('[destinations.x]\napprise = "nonesuch://hunter2"', "Apprise cannot"),
        ('[destinations.x]\napprise = "json://127.0.0.1/hunter2?redirect=yes"', "Redirects"),
    ],
)
def test_a_bad_file_is_refused_without_repeating_a_secret(tmp_path, capfd, logs, text, cause):
    require("apprise")
    (tmp_path / "n.toml").write_text(text)
    with raises("bad-config") as caught:
        read_destinations(tmp_path / "n.toml")
    assert cause in caught.value.message
    assert "hunter2" not in f"{caught.value}{capfd.readouterr()}{logs.getvalue()}"


def test_plain_http_beyond_loopback_takes_consent(tmp_path, monkeypatch):
    """Reading the file connects to nothing."""
    (tmp_path / "n.toml").write_text(HOOK.replace("127.0.0.1", "hooks.invalid"))
    monkeypatch.delenv("COWITNESS_ALLOW_HTTP", raising=False)
    with raises("insecure-url"):
        read_destinations(tmp_path / "n.toml")
    monkeypatch.setenv("COWITNESS_ALLOW_HTTP", "1")
    assert [each.name for each in read_destinations(tmp_path / "n.toml")] == ["x"]


def test_secrets_come_from_a_variable_or_a_file(ledger, receiver, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOK", receiver.webhook()["webhook"])
    (tmp_path / "secret").write_text(SECRET + "\n")
    text = '[destinations.x]\r\nwebhook = { env = "HOOK" }\r\nsecret = { file = "secret" }\r\n'
    (tmp_path / "n.toml").write_bytes(text.encode("utf-16"))
    escalate(ledger, "e")
    Notifier(ledger, tmp_path / "n.toml").once()
    assert receiver.events() == ["e"]


def test_an_unknown_reader_fails_at_the_start(ledger, config, receiver):
    with raises("unknown-principal"):
        Notifier(ledger, config(hook=receiver.webhook(reader="nobody")))
