"""Each kind of settings file, as it comes out of a chat, a web page or an old editor."""

import pytest

from cowitness.common.errors import InvalidInput
from cowitness.gateway.rules import Rules
from cowitness.gateway.sources.queries import SqlQuery
from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.notify.config import read_destinations
from cowitness.ledger.reading.trust import read_trust
from cowitness.ledger.verbs.policies import read_policy

TOML = {
    "rules": (lambda path: Rules.read(path).allows_others, 'default = "allow"\n'),
    "policy": (read_policy, 'name = "p"\n'),
    "destinations": (
        lambda path: [each.name for each in read_destinations(path)],
        f'[destinations.d]\nwebhook = "https://example.com"\nsecret = "whsec_{"A" * 44}"\n',
    ),
    "deployment": (
        lambda path: Deployment.read(path).policies,
        '[policies.p]\nrule = "majority"\n',
    ),
}
PASTED = {
    "carriage return": lambda text: text.replace("\n", "\r"),
    "no-break": lambda text: text.replace(" = ", "\xa0= "),
    "invisible": lambda text: text.replace(" = ", " = \u200b"),
    "curly quote": lambda text: text.replace('"\n', "\u201d\n"),
    "true or false": lambda text: f"{text}quiet = True\n",
    "code fence": lambda text: f"Try this:\n```toml\n{text}```\n",
}


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "settings").write_bytes(text.encode())
        return tmp_path / "settings"

    return write


@pytest.mark.parametrize("kind", TOML)
def test_pasted_toml_is_read_or_the_cause_is_named(file, kind):
    read, text = TOML[kind]
    assert read(file(f"```toml\n{text}```\n")) == read(file(text))
    for cause, paste in PASTED.items():
        with pytest.raises(InvalidInput, match=cause):
            read(file(paste(f"# A remark\n{text}")))


@pytest.mark.parametrize(
    ("value", "says"), [("Deny", "lower case, not 'Deny'"), ("deny\xa0", "xa0")]
)
def test_a_default_that_is_nearly_right_is_cited(file, value, says):
    with pytest.raises(InvalidInput, match=says):
        Rules.read(file(f'default = "{value}"'))


def test_a_no_break_space_in_sql_is_named_unless_it_is_quoted():
    with pytest.raises(ValueError, match="no-break"):
        SqlQuery("SELECT\xa0owed FROM orders")
    assert SqlQuery("SELECT 'a\xa0b'").text == "SELECT 'a\xa0b'"


def test_a_pasted_trust_file_is_read_or_the_cause_is_named(file, ledger):
    text = f"# Ours\nlog {ledger.key()}\nskew 90\nquorum none\n"
    for pasted in (text.replace("\n", "\r"), text.replace(" ", "\xa0"), f"```text\n{text}```"):
        assert read_trust(file(pasted)) == read_trust(text)
    for cause, pasted in {
        "code fence": PASTED["code fence"](text),
        "Line 2.*invisible": text.replace("log", "log\u200b"),
    }.items():
        with pytest.raises(InvalidInput, match=cause):
            read_trust(file(pasted))
