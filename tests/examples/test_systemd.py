"""The units in deploy/systemd: as systemd reads them, and their commands as plain processes."""

import os
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest

from cowitness.ledger import Ledger
from tests.examples.systemd import Machine
from tests.notify.receivers import SECRET, Receiver, escalate
from tests.serving import Serving
from tests.signers.holders import Token
from tests.support import absent, raises


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def receiver():
    made = Receiver()
    yield made
    made.close()


@pytest.fixture
def site(machine, tmp_path):
    """A ledger where the units expect it, and each one's key."""
    machine.database, machine.keys = machine.state / "cowitness/ledger", tmp_path / "admin-keys"
    with Ledger.init(machine.database, keys=machine.keys) as ledger:
        ledger.enroll("a", "b")
        ledger.enroll("auditor", roles=["auditor"])
        machine.put("ledger.key", ledger.key())
    for folder, name in ("server", "ledger"), ("witness/a", "a"), ("audit", "auditor"):
        shutil.copytree(machine.keys / name, machine.etc / folder)
    return machine


def analyze(machine, *words):
    if not shutil.which("systemd-analyze"):
        absent("systemd-analyze is not installed")
    command = ["systemd-analyze", *words]
    done = subprocess.run(command, cwd=machine.units, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def names(machine, *suffixes):
    found = [path.name for path in machine.units.iterdir() if path.suffix in suffixes]
    return [f"./{name}".replace("@.", "@a.") for name in found]


def roll_back(site, backup):
    shutil.rmtree(site.database)
    shutil.copytree(backup, site.database)


def test_systemd_has_no_warning_for_them_and_would_have_one_for_a_mistake(machine):
    units = names(machine, ".service", ".timer")
    assert (len(units), analyze(machine, "verify", *units)) == (7, (0, ""))

    mistakes = {
        "cowitness-.service.d/10-sandbox.conf": ("ProtectHome=", "ProtectHouse="),
        "cowitness-audit.timer": ("=hourly", "=oftener"),
        "cowitness-server.service": ("/cowitness serve", "/absent serve"),
        "cowitness-witness@.service": ("=mixed", "=muddled"),
    }
    for name, (right, wrong) in mistakes.items():
        (machine.units / name).write_text((machine.units / name).read_text().replace(right, wrong))
    code, warnings = analyze(machine, "verify", *units)
    assert code
    assert all(word in warnings for word in ("ProtectHouse", "oftener", "absent", "muddled"))


def test_systemd_rates_each_service_as_sandboxed(machine):
    rating = ("security", "--offline=true", "--threshold=15")  # an exposure of 1.5 in 10
    for unit in names(machine, ".service"):
        assert analyze(machine, *rating, unit)[0] == 0, unit
    shutil.rmtree(machine.units / "cowitness-.service.d")
    assert analyze(machine, *rating, "./cowitness-server.service")[0]


def test_the_server_signs_with_its_credential_and_notices_a_restored_database(site, tmp_path):
    site.put("server.env", "OPTIONS=--port 0")
    shutil.copytree(site.database, tmp_path / "backup")

    def open_event(server, keys):
        with Ledger(server.logged(r"Serving at (\S+)\n")[1], keys=keys) as client:
            client.open("e", ["a"])

    shutil.copytree(site.keys, tmp_path / "unknowing")
    with site.started("cowitness-server") as server:
        open_event(server, site.keys)
        server.stop()
    roll_back(site, tmp_path / "backup")
    with site.started("cowitness-server") as server:
        with raises("rollback"):
            open_event(server, tmp_path / "unknowing")
        server.stop()
    assert list(site.state.glob("cowitness-server/**/*.latest"))


def test_up_makes_its_ledger_and_keys_in_its_own_folder(machine):
    machine.put("cowitness.toml", 'ledger = { env = "WHERE" }\n[people]\nann = {}')
    machine.put("up.env", f"WHERE={machine.state}/cowitness/ledger\nOPTIONS=--listen 127.0.0.1:0")
    with machine.started("cowitness-up") as up:
        url = up.logged(r"Serving at (\S+)\n")[1]
        with Ledger(url, keys=machine.state / "cowitness/keys") as client:
            assert client.check_signer(role="admin") and client.principal("ann").human
        up.stop()
    assert sorted(path.name for path in machine.etc.iterdir()) == ["cowitness.toml", "up.env"]


@pytest.mark.slow
def test_the_server_signs_with_a_token_whose_pin_is_a_credential(machine, tmp_path, monkeypatch):
    signer, keys = Token(tmp_path, monkeypatch).new("ledger"), tmp_path / "keys"
    Ledger.init(machine.state / "cowitness/ledger", keys=keys, signers={"ledger": signer}).close()
    machine.put("server/pin", os.environ["COWITNESS_PIN"])
    pin = machine.root / "run/credentials/cowitness-server.service/secret_pin"
    settings = f"SOFTHSM2_CONF={os.environ['SOFTHSM2_CONF']}\nOPTIONS=--port 0"
    machine.put("server.env", f"COWITNESS_SIGNERS=ledger={signer}&pin-source={pin}\n{settings}")
    with machine.started("cowitness-server") as server:
        with Ledger(server.logged(r"Serving at (\S+)\n")[1], keys=keys) as client:
            client.enroll("a")
            assert client.verify().size == 2
        server.stop()
    assert not list(keys.glob("ledger/*.pem"))


def test_the_notifier_sends_with_no_key_from_a_database_that_a_credential_names(
    machine, postgres, receiver, tmp_path
):
    url = postgres.new_database()
    host = urlsplit(url)
    settings = f"host={host.hostname}\nport={host.port}\nuser=postgres\ndbname={host.path[1:]}"
    machine.put("notifier/pg_service.conf", f"[ledger]\n{settings}\n")
    machine.put("notifier.env", "COWITNESS_LEDGER=service=ledger")
    machine.put("notifier/hook", SECRET)
    hook = f'webhook = "http://{receiver.address}/"\nsecret = {{ file = "secret_hook" }}'
    machine.put("notifier/notify.toml", f"[destinations.hook]\n{hook}")
    with Ledger.init(url, keys=tmp_path / "keys") as ledger:
        ledger.enroll("a", "b")
        escalate(ledger, "e")
    with machine.started("cowitness-notifier") as notifier:
        notifier.logged("Sent 1")
        notifier.stop()
    assert receiver.events() == ["e"]
    assert "WARNING" not in notifier.journal.read_text()


def test_a_witness_answers_and_when_stopped_halfway_signs_nothing(site, tmp_path):
    (tmp_path / "answer").write_text(
        f"""grep -q '"slow"' && echo $$ > {tmp_path}/pid && exec sleep 600
        echo '{{"claim": {{"up": true}}}}'"""
    )
    pid = tmp_path / "pid"
    with Serving(site.database, site.keys) as server:
        site.put("witness/a.env", f"COWITNESS_LEDGER={server.url}\nOPTIONS=-- sh {tmp_path}/answer")
        admin = server.client()
        for event in "quick", "slow":
            admin.open(event, ["a"])
        with site.started("cowitness-witness@a") as witness:
            witness.until(lambda: pid.exists() and pid.read_text())
            witness.stop()
        assert (admin.status("quick").claim, admin.status("slow").silent) == ({"up": True}, ["a"])
    assert witness.settings["KillMode"] == ["mixed"]  # which signals it alone, as `stop` does
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
    assert list(site.state.glob("private/cowitness-witness-a/**/@servers/*"))


@pytest.mark.slow
def test_the_audit_passes_then_fails_on_a_rollback_and_someone_is_told(site, receiver, tmp_path):
    def audit():
        with Serving(site.database, tmp_path / "operator") as server:
            site.put("audit.env", f"COWITNESS_LEDGER={server.url}\nOPTIONS=--as auditor")
            return site.run("cowitness-audit")

    shutil.copytree(site.database, tmp_path / "backup")
    shutil.copytree(site.keys, tmp_path / "operator")
    with Ledger(site.database, keys=site.keys) as ledger:
        ledger.open("e", ["a"])
    code, journal = audit()
    assert (code, journal.startswith("No fault found")) == (0, True), journal

    receiver.gate.clear()  # as a server that hangs
    site.put("audit.env", f"COWITNESS_LEDGER=http://{receiver.address}\nOPTIONS=--as auditor")
    with site.started("cowitness-audit") as hung:
        hung.until(lambda: receiver.requests)
        hung.process.terminate()
        assert hung.process.wait(60), "an audit that is stopped has not passed"
    receiver.requests.clear()
    receiver.gate.set()

    roll_back(site, tmp_path / "backup")
    code, journal = audit()
    assert (code, "error (rollback)" in journal) == (1, True), journal
    shutil.rmtree(site.state / "cowitness-audit/audited")  # as the unit allows
    code, journal = audit()
    assert (code, "error (rollback)" in journal) == (1, True), journal

    (notice,) = site.settings("cowitness-audit")["OnFailure"]
    site.put("audit-failed.urls", receiver.apprise()["apprise"])
    receiver.status = 500
    assert site.run(notice.removesuffix(".service"))[0], "so that systemd tries again"
    receiver.status = 200
    assert site.run(notice.removesuffix(".service")) == (0, "")
    assert receiver.chats()[-1]["title"] == "The cowitness audit failed on host"
