"""Reading cowitness.toml."""

import re

import pytest

from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.deployment.references import members
from cowitness.interfaces.deployment.reloading import LiveFile
from tests.deployment.shop import ANN, SHOP, write
from tests.support import ROOT, raises

RULE = 'event = "refund/{order}"'
ACTOR = '[actors.mailer]\npolicy = "refunds"\naction = "refund"\ncommand = ["true"]\n'
ALERT = '[alerts.pager]\nsecret = { env = "PAGER" }\npolicy = "refunds"\n'
BY_APPROVAL = """
[policies.people]
actions.push = { approvals = 1 }
[servers.git]
command = ["git-server"]
default = "deny"
agents = ["CODER"]
tools.push = { policy = "people", approval_only = true }
"""


def test_roles_follow_from_the_file(tmp_path):
    path = write(
        tmp_path,
        *(ANN, 'ann = { roles = ["auditor"] }\n'),
        *("[agents]\n", "[agents]\ncoder = {}\nidle = {}\n"),
        *('default = "deny"', 'default = "deny"\nagents = ["support"]'),
        more=f"{BY_APPROVAL}{ACTOR}{ALERT}[oracles.bank]\n[verifiers.judge]\n",
    )
    found = {
        each.name: (each.human, *sorted(each.roles)) for each in members(Deployment.read(path))
    }
    assert found == {
        "ann": (True, "auditor"),
        "bob": (True, "resolver"),
        "coder": (False, "opener", "witness"),
        "idle": (False, "actor"),
        "support": (False, "actor", "opener"),
        "orders": (False, "witness"),
        "payments": (False, "witness"),
        "bank": (False, "oracle"),
        "judge": (False, "verifier"),
        "pager": (False, "opener"),
        "mailer": (False, "actor"),
    }


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[people]", "[peple]", "peple: there is no such setting; did you mean people"),
        ("[people]", "[people", "is not TOML: .* line 4"),
        ("[people]\n", "[people]\r", "is not TOML: .* line 4.* a carriage return"),
        ("rule = ", "rule =\xa0", "is not TOML: .* a no-break or invisible space"),
        ('"unanimous"', "“unanimous”", "is not TOML: .* a curly quote"),
        (SHOP, "# nothing yet", ".* is empty"),
        ("[people]", 'tls = { crt = "a" }\n[people]', "tls.crt: .* did you mean cert"),
        ("https://gate.", "gate.", "url: it takes http"),
        (ANN, 'ledger = "a"\n', "people.ledger: move that setting above the first"),
        ("headers =", "wait = nan\nheaders =", "servers.shop: wait takes 0 to"),
        (ANN, 'ann = "finance"\n', "people.ann: it takes a table"),
        (ANN, "ann = { team = [] }\n", "people.ann.team: .* did you mean teams"),
        (ANN, 'ann = { roles = ["boss"] }\n', "people.ann.roles.0: it must be 'witness'"),
        (ANN, "ann = { roles = [] }\n", "people.ann.roles: "),
        (ANN, "ann = {}\nANN = {}\n", "people.ann: it is listed twice"),
        (ANN, "Orders = {}\n", "witnesses.orders: one name is one .* people.Orders"),
        ('"bob" }', '"bobb" }', "agents.support.owner: 'bobb' is not .* did you mean bob"),
        ('"bob" }', '"orders" }', "agents.support.owner: 'orders' is not among the file's people"),
        ("[witnesses.orders]", "[[witnesses.orders]]", "witnesses.orders: it takes a table"),
        ("[notify.finance]", "[[notify]]", r"notify: write each as \[notify.NAME\]"),
        ("sql =", "sqll =", "witnesses.orders.sqll: .* did you mean sql"),
        (":order", ":customer", "servers.shop.tools.refund: 'orders' needs 'customer'"),
        ("orders/{order}", "orders/{id}", "servers.shop.tools.refund: 'payments' needs 'id'"),
        ('"payments"]', '"payment"]', "policies.refunds.panel: 'payment' .* did you mean payments"),
        ('"payments"]', '"ann"]', "policies.refunds.panel: 'ann' is not among the file's witn"),
        ("rule =", 'oracles = ["orders"]\nrule =', "policies.refunds.oracles: 'orders' is not"),
        ("rule =", "rul =", "policies.refunds.rul: .* did you mean rule"),
        ("rule =", 'name = "x"\nrule =', "policies.refunds.name: leave it out"),
        ("[policies.refunds]", "[policies.Human]", "policies.Human: that is a built-in"),
        ("<= owed", "<= owned", "policies.refunds.actions.refund.when: "),
        ("[servers.shop]", '[servers."a/b"]', "servers.a/b: its name goes in a URL"),
        ("headers =", "heders =", "servers.shop.heders: .* did you mean headers"),
        ("headers =", 'agents = ["x"]\nheaders =', "servers.shop.agents: 'x' is not"),
        ("{ policy", "{ polcy", "servers.shop.tools.refund: .*'polcy'; did you mean policy"),
        ('= "refunds"', '= "refund"', "servers.shop.tools.refund.policy: .* did you mean refunds"),
        (RULE, f'{RULE}, action = "pay"', r"servers.shop.tools.refund: .* no \[actions.pay\]"),
        ("{ when", '{ actors = ["ann"], when', "servers.shop.tools.refund: .*'support' is not"),
        ("[notify.", ACTOR.replace('"refund"', '"x"') + "[notify.", "actors.mailer.action: 'x'"),
        ("[notify.", ALERT.replace("refunds", "human") + "[notify.", "alerts.pager: give it wit"),
    ],
)
def test_a_mistake_is_reported_by_its_place(tmp_path, old, new, said):
    with raises("bad-config") as caught:
        Deployment.read(write(tmp_path, old, new))
    assert re.match(said if "TOML" not in said else f".*{said}", caught.value.message)


@pytest.mark.parametrize("telling", ['show = ["customer"]', 'question = "Of {*}?"'])
def test_a_witness_may_use_what_the_rule_tells_it(tmp_path, telling):
    path = write(tmp_path, ":order", ":customer", RULE, f"{RULE}, {telling}")
    assert Deployment.read(path).witnesses["orders"].needs == {"customer"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{ env = "SLACK_URL" }', '["hunter2"]'),
        ('{ env = "SLACK_URL" }', '"hunter2" oops'),
        ('{ env = "ORDERS_URL" }', '{ text = "hunter2" }'),
        ('{ env = "SHOP_TOKEN" }', '{ env = "A", file = "hunter2" }'),
        ("https://shop.internal", "https://me:hunter2@shop.internal"),
        ("https://gate.", "https://me:hunter2@gate."),
        ('default = "deny"', 'default = "deny"\nsecret = ["hunter2"]'),
        (ANN, 'ann = { key = "ed25519:hunter2" }\n'),
        (ANN, 'ann = { key = "-----BEGIN PRIVATE KEY-----\\nhunter2" }\n'),
    ],
)
def test_no_error_repeats_a_secret(tmp_path, old, new):
    with raises("bad-config") as caught:
        Deployment.read(write(tmp_path, old, new))
    assert "hunter2" not in str(caught.value)


def test_programs_inherit_no_variable_that_the_file_names(tmp_path, monkeypatch):
    secret = {"ORDERS_URL", "SHOP_TOKEN", "SLACK_URL", "COWITNESS_PASSPHRASE", "PGPASSWORD"}
    for name in (*secret, "HARMLESS"):
        monkeypatch.setenv(name, "x")
    inherited = Deployment.read(write(tmp_path)).surroundings.environment
    assert inherited.keys() & {*secret, "HARMLESS"} == {"HARMLESS"}


def test_what_any_version_of_the_file_keeps_secret_reaches_no_program(tmp_path, monkeypatch):
    names = {"SHOP_TOKEN", "NEXT_TOKEN", "OPENAI_API_KEY"}
    for name in names:
        monkeypatch.setenv(name, "x")
    live = LiveFile(write(tmp_path))
    earlier = live.deployment.surroundings.environment_with({})
    write(tmp_path, "SHOP_TOKEN", "NEXT_TOKEN", more='[oracles.judge]\nmodel = "openai:any"')
    live.refresh(now=True)
    assert live.trouble is None
    assert names.isdisjoint([*earlier, *live.deployment.surroundings.environment_with({})])


@pytest.mark.parametrize("url", ["postgresql://localhost/ledger", "https://localhost"])
def test_the_keyring_of_a_ledger_at_a_url_is_beside_the_file(tmp_path, url):
    (folder := tmp_path / "etc").mkdir()
    assert Deployment.read(write(folder)).locate(url, None) == (url, folder / ".cowitness-keys")


def test_the_secret_of_digests_is_read_only_when_it_is_used(tmp_path, monkeypatch):
    path = write(tmp_path, 'default = "deny"', 'default = "deny"\nsecret = { env = "SALT" }')
    rules = Deployment.read(path).servers["shop"].rules
    with raises("bad-config"):
        rules.secret()
    monkeypatch.setenv("SALT", "pepper")
    assert rules.secret() == "pepper"


def test_the_ledger_is_beside_the_file_unless_something_names_another(tmp_path, monkeypatch):
    def located(setting="", flag=None):
        return Deployment.read(write(tmp_path, "[people]", f"{setting}\n[people]")).locate(
            flag, None
        )

    assert located() == (f"{tmp_path}/.cowitness", tmp_path / ".cowitness-keys")
    assert located('ledger = "a"') == (f"{tmp_path}/a", tmp_path / "a-keys")
    named = 'ledger = { env = "LEDGER_URL" }'
    assert located(named, "/flag")[0] == "/flag"
    with raises("bad-config"):
        located(named)
    monkeypatch.setenv("LEDGER_URL", "postgresql:///a")
    assert located(named) == ("postgresql:///a", tmp_path / ".cowitness-keys")
    monkeypatch.setenv("COWITNESS_LEDGER", "/variable")
    assert located(named)[0] == "/variable"


@pytest.mark.parametrize(
    "saved",
    [SHOP.replace("\n", "\r\n").encode("utf-8-sig"), SHOP.encode("utf-16"), f"```toml{SHOP}```"],
    ids=["windows", "utf-16", "fenced"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    usual = Deployment.read(path := write(tmp_path))
    path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    assert Deployment.read(path) == usual
    assert Deployment.read(write(tmp_path, "refund/{order}", "repay/{order}")) != usual


def test_the_manuals_example_is_sound(tmp_path):
    example = re.search("```toml\n(.*?)```", (ROOT / "docs/gateway.md").read_text(), re.S)[1]
    (path := tmp_path / "cowitness.toml").write_text(example)
    assert Deployment.read(path).servers["shop"].agents == ["support"]
