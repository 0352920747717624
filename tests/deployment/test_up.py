"""`cowitness up`, as an operator runs it."""

import re
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.deployment.selection import Selection
from cowitness.signing.keys import PrivateKey
from cowitness.signing.signers.keyring import Keyring
from tests.deployment.running import FILE, MONITOR, Up, acts, make_shop
from tests.notify.receivers import SECRET, Receiver
from tests.postgres import Postgres, free_port
from tests.support import eventually, raises


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """It runs for all the tests that leave it as they found it."""
    make_shop(folder := tmp_path_factory.mktemp("shop"))
    with Up(folder) as up:
        yield up
        up.stop()


@pytest.fixture
def threads():
    pool = ThreadPoolExecutor(40)
    yield pool
    pool.shutdown(wait=False)


def test_it_makes_the_ledger_and_gates_a_call(shop):
    assert set(shop.started["parts"].values()) == {"ok"}
    token = shop.token()
    assert shop.call(token, "refund", order=17, amount=18).problem == (403, "condition-failed")
    assert [shop.call(token, "refund", order=17, amount=17).status for _ in "12"] == [200, 200]
    assert acts(shop.folder).count("refund 17 17") == 1


def test_no_one_is_asked_about_a_call_that_its_command_would_not_take(shop):
    assert shop.call(shop.token(), "waive", order="--all").problem == (400, "bad-call")
    with shop.ledger() as ledger:
        assert "waive/--all" not in [each.event for each in ledger.events()]


def test_an_alerts_labels_reach_the_witnesses_and_an_actor_follows(shop):
    assert shop.alert(600, secret="not-the-secret-at-all").status == 401
    assert shop.alert(600).status == 200
    eventually(lambda: "flag" in acts(shop.folder))


def test_each_token_opens_only_its_own_door(shop):
    token = shop.token()
    for path in "/v1/events", "/v1/stream", "/v1/health":
        assert shop.send(path, token).status == 401
    assert shop.call(MONITOR, "refund", order=1, amount=1).status == 401
    assert shop.send("/v1/health").json.keys() == {"entries", "healthy"}


def test_a_waiting_call_outlives_a_bad_file_and_a_changed_one(shop, threads):
    file, added = shop.folder / "cowitness.toml", '[notify.chat]\napprise = { env = "UNSET" }\n'
    waiting = threads.submit(shop.call, shop.token(), "waive", order=5)
    with shop.ledger() as ledger:
        eventually(lambda: list(ledger.approvals()))
        file.write_text(FILE + "[witnesses.typo]\nsqll = 1")
        shop.logs("file is unhealthy: witnesses.typo.sqll")
        changed = FILE.replace("///payments.db", "///./payments.db")
        file.write_text(changed.replace("ann = {}", "ann = {}\nbob = {}") + added)
        shop.logs("notify.chat is unhealthy: The environment variable UNSET is not set.")
        assert list(shop.troubles()) == ["notify.chat"]
        assert "cowitness_unhealthy_parts 1.0" in shop.send("/v1/metrics").body.decode()
        ledger.add_key("bob")
        ledger.approve("waive/5", "waive", reason="Agreed.", by="bob")
        assert waiting.result().status == 200

        file.write_text(FILE)
        shop.process.send_signal(signal.SIGHUP)
        shop.logs("Stopping notify.chat")
        assert re.findall(r"Restarting (\S+)\.", shop.log) == ["witnesses.payments"] * 2
        assert ("bob" in shop.troubles()["file"], ledger.principal(by="bob").revoked) == (
            True,
            False,
        )


def test_a_signal_sends_waiting_calls_away_and_lets_what_runs_finish(tmp_path, threads):
    make_shop(tmp_path)
    (tmp_path / "hold").touch()
    with Up(tmp_path) as up:
        token = up.token()
        waiting = threads.submit(up.call, token, "waive", order=5)
        running = threads.submit(up.call, token, "refund", order=6, amount=6)
        (opened,) = up.alert(600).json["events"]
        with up.ledger() as ledger:
            eventually(lambda: list(ledger.approvals()) and len(acts(tmp_path)) == 2)
            up.process.send_signal(signal.SIGINT)
            assert waiting.result().status == 202
            (tmp_path / "hold").unlink()
            assert (running.result().status, up.process.wait(120)) == (200, 0)
            for event in "refund/6", opened["event"]:
                assert [each.state for each in ledger.status(event).actions] == ["done"]


@pytest.mark.parametrize(
    ("words", "chosen"),
    [
        (["Orders"], ["witnesses.orders"]),
        (["witnesses", "server"], ["server", "witnesses.orders", "witnesses.payments"]),
        (["gateway", "actors.clerk"], ["servers.shop", "actors.clerk"]),
    ],
)
def test_only_takes_a_kind_a_place_or_a_name(tmp_path, words, chosen):
    (path := tmp_path / "cowitness.toml").write_text(FILE)
    selection = Selection(words, Deployment.read(path))
    places = ["server", "servers.shop", "witnesses.orders", "witnesses.payments", "actors.clerk"]
    assert [each for each in places if each in selection] == chosen


@pytest.mark.parametrize("word", ["order", "people", "shop"])
def test_only_refuses_what_is_no_part_or_may_be_two(tmp_path, word):
    (path := tmp_path / "cowitness.toml").write_text(FILE + '[notify.shop]\napprise = "x"')
    with raises("bad-usage"):
        Selection([word], Deployment.read(path))


@pytest.mark.slow
def test_the_first_connection_finds_the_file_applied(tmp_path):
    def connects():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    make_shop(tmp_path)
    with Up(tmp_path, "--listen", f"127.0.0.1:{(port := free_port())}") as up:
        eventually(connects)
        assert "Signed: add policy refunds" in up.log


def refusal_of(folder, *options):
    with Up(folder, *options) as up:
        assert up.process.wait(120) == 2
        return up.process.stdout.read().decode() + up.log


@pytest.mark.slow
def test_it_refuses_plain_http_beyond_loopback(tmp_path):
    make_shop(tmp_path)
    assert "insecure-url" in refusal_of(tmp_path, "--listen", "gate.invalid:8462")


@pytest.mark.slow
def test_without_the_admins_key_it_signs_nothing_and_makes_no_ledger(tmp_path):
    make_shop(tmp_path)
    with Up(tmp_path) as up:
        token = up.token()
        up.stop()
    shutil.rmtree(tmp_path / ".cowitness-keys/admin")
    looser = FILE.replace("amount <= owed", "amount >= owed")
    (tmp_path / "cowitness.toml").write_text('url = "https://gate.example.com"' + looser)
    with Up(tmp_path) as up:
        assert "refunds" in up.started["parts"]["file"]
        assert up.send("/v1/health").json.keys() == {"entries"}
        assert up.send("/v1/metrics").status == 401
        answer = up.send(
            "/calls/shop/refund", token, {"order": 1, "amount": 2}, Host="gate.example.com"
        )
        assert answer.problem == (403, "condition-failed")
        up.stop()
    shutil.rmtree(tmp_path / ".cowitness")
    assert "no-ledger" in refusal_of(tmp_path)


@pytest.mark.slow
def test_a_witness_runs_on_its_owners_machine_with_its_own_key_and_secret(tmp_path):
    (central := tmp_path / "central").mkdir()
    (owner := tmp_path / "owner").mkdir()
    Keyring(owner / ".cowitness-keys").add("orders", private := PrivateKey.generate())
    address = f"127.0.0.1:{free_port()}"
    text = f'url = "http://{address}"' + FILE.replace(
        '"sqlite:///orders.db"', f'{{ env = "ORDERS_URL" }}\nkey = "{private.public}"'
    )
    for folder in central, owner:
        make_shop(folder, text)
    (owner / "orders.db").rename(owner / "away.db")
    with (
        Up(
            owner, "--only", "orders", "--only", "payments", ORDERS_URL="sqlite:///orders.db"
        ) as own,
        Up(central, "--listen", address) as up,
    ):
        assert (up.started["elsewhere"], own.started["url"]) == (["witnesses.orders"], None)
        eventually(lambda: "private key" in own.log + str(own.started))
        eventually(lambda: "unable to open" in own.log + str(own.started))
        (owner / "away.db").rename(owner / "orders.db")
        own.logs("witnesses.orders is ok")
        assert up.call(up.token(), "refund", order=3, amount=3).status == 200
        own.stop()
    assert not (owner / ".cowitness").exists()


@pytest.mark.slow
def test_two_start_at_once_on_one_postgresql_and_do_nothing_twice(tmp_path, postgres, threads):
    receiver, url = Receiver(), postgres.new_database()
    hook = f'[notify.hook]\nwebhook = "http://{receiver.address}/"\nsecret = "{SECRET}"'
    restless = FILE.replace("SELECT owed", "SELECT owed + (id = 14) * random() / 1e9 AS owed")
    make_shop(tmp_path, f'ledger = "{url}"' + restless + hook)
    with Up(tmp_path) as one, Up(tmp_path) as two:
        both, token, orders = (one, two), one.token(url), range(1, 13)
        for up in both:
            eventually(lambda up=up: not up.troubles())
        calls = [
            threads.submit(up.call, token, "refund", order=n, amount=n)
            for n in orders
            for up in both
        ]
        alerts = [threads.submit(up.alert, n) for n in (13, 14, *range(600, 606)) for up in both]
        assert {each.result().status for each in calls + alerts} == {200}
        eventually(lambda: acts(tmp_path).count("flag") >= 6 and len(receiver.requests) >= 2)
        for up in both:
            up.stop()
    receiver.close()
    assert sorted(acts(tmp_path)) == sorted([*(f"refund {n} {n}" for n in orders), *["flag"] * 6])
    assert len(receiver.events()) == len(set(receiver.events())) == 2
    with one.ledger(url) as ledger:
        kinds = [each.kind for each in ledger.log()]
        assert kinds.count("recollection") == 2 * kinds.count("manifest") == 40
        assert kinds.count("policy") == 1
        ledger.verify()


@pytest.mark.slow
def test_a_waiting_call_outlives_a_restart_of_the_database(tmp_path, threads, request):
    postgres = Postgres().create().start()
    request.addfinalizer(postgres.destroy)
    make_shop(tmp_path, f'ledger = "{(url := postgres.new_database())}"' + FILE)
    with Up(tmp_path) as up:
        token = up.token(url)
        waiting = threads.submit(up.call, token, "waive", order=5)
        with up.ledger(url) as ledger:
            eventually(lambda: list(ledger.approvals()))
        postgres.stop()
        up.logs("server is unhealthy")
        assert up.send("/v1/health").status == 503
        postgres.start()
        up.logs("server is ok")
        with up.ledger(url) as ledger:
            ledger.add_key("ann")
            ledger.approve("waive/5", "waive", reason="Agreed.", by="ann")
        assert waiting.result().status == 200
        assert up.call(token, "refund", order=2, amount=2).status == 200
        up.stop()
