"""Two servers and 32 clients on PostgreSQL, under the documented role, while things die."""

import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from cowitness.ledger import ActionRefused, Ledger
from tests.postgres import Postgres
from tests.serving import ServerProcess, Serving, keyring_of
from tests.support import LONG, ROOT, TICK

DEPLOYMENT = ROOT / "docs" / "deployment.md"
CLIENTS = 32
ROUNDS = 20 if LONG else 2


def found(postgres, keys):
    """Makes a ledger and the server's role as docs/deployment.md says. Returns the database."""
    owner = postgres.new_database()
    database = urlsplit(owner).path[1:]
    with Ledger.init(owner, keys=keys) as ledger:
        ledger.enroll(*(f"w{n}" for n in range(CLIENTS)), roles=["witness", "opener"])
    (grants,) = re.findall(r"```sql\n(CREATE ROLE.*?)```", DEPLOYMENT.read_text(), re.DOTALL)
    # Roles are shared by a cluster's databases, so each test's is named after its own.
    postgres.execute(grants.replace("cowitness_server", database), database)
    return database


def as_server(database, *clusters):
    hosts = "&".join(f"host=127.0.0.1:{each.port}" for each in clusters)
    return f"postgresql://{database}@/{database}?{hosts}&target_session_attrs=read-write"


def work_through(disaster, urls, keys):
    """Pairs of clients, one on each server, agree on events and race for each one's action."""
    receipts, ran = [], []
    everyone, under_way, struck = threading.Barrier(CLIENTS), threading.Event(), threading.Event()

    def client(number):
        name, pair = f"w{number}", number // 2
        own = keyring_of(keys, name, keys.parent)
        with Ledger(urls[number % 2], keys=own, by=name) as ledger:
            ledger.checkpoint()
            everyone.wait(120)
            for round_ in range(ROUNDS):
                event = f"pair-{pair}/{round_}"
                ledger.open(event, [f"w{2 * pair}", f"w{2 * pair + 1}"])
                receipts.append(ledger.attest(event, {"round": round_}))
                if len(receipts) >= CLIENTS * ROUNDS // 3:
                    under_way.set()
                try:
                    terms = {"policy": "majority", "expect": {"round": round_}, "wait": 120}
                    with ledger.gate(event, action="go", **terms):
                        ran.append(event)
                except ActionRefused as refusal:
                    assert refusal.code in ("already-done", "in-doubt")
            assert struck.wait(120)
            return ledger.checkpoint()  # it has checked that this extends all it saw

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client, number) for number in range(CLIENTS)]
        try:
            assert under_way.wait(120), [each.exception() for each in clients if each.done()]
            disaster(lambda: len(receipts))
        finally:
            struck.set()
        return receipts, ran, [each.result() for each in clients]


def check(location, keys, receipts, ran, checkpoints):
    events = [f"pair-{pair}/{round_}" for pair in range(CLIENTS // 2) for round_ in range(ROUNDS)]
    assert Counter(ran) == Counter(events)
    with Ledger(location, keys=keys) as ledger:
        report = ledger.verify(trust=ledger.key(), since=[*receipts, *checkpoints])
        log = list(ledger.log())
        assert report.size == len(log)
        assert [log[each.index].statement for each in receipts] == [r.statement for r in receipts]
        done = [(each.event, each.state) for each in ledger.actions()]
        assert sorted(done) == [(event, "done") for event in sorted(events)]


def two_servers(stack, location, keys):
    """Each has a keyring of its own, as on two machines."""
    keyrings = [keyring_of(keys, "ledger", keys.parent) for _ in range(2)]
    return [stack.enter_context(ServerProcess(location, own, "--rate", 0)) for own in keyrings]


@pytest.mark.slow
def test_a_server_is_killed(postgres, tmp_path):
    keys = tmp_path / "keys"
    location = as_server(found(postgres, keys), postgres)
    with ExitStack() as stack:
        servers = two_servers(stack, location, keys)

        def kill_and_replace(acknowledged):
            servers[0].kill()
            assert acknowledged() < CLIENTS * ROUNDS
            stack.enter_context(Serving(location, keys, port=urlsplit(servers[0].url).port))

        outcome = work_through(kill_and_replace, [each.url for each in servers], keys)
    check(location, keys, *outcome)


@pytest.mark.slow
def test_the_primary_is_killed_and_its_synchronous_standby_promoted(tmp_path):
    keys = tmp_path / "keys"
    with ExitStack() as stack:
        primary, standby = Postgres(), Postgres()
        stack.callback(primary.destroy)
        stack.callback(standby.destroy)
        database = found(primary.create().start(), keys)
        location = as_server(database, primary, standby)
        servers = two_servers(stack, location, keys)
        copying = ["-d", primary.url(), "-D", standby.data, "-R", "-N", "-c", "fast"]
        standby.run("pg_basebackup", *copying)
        standby.start()
        primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.execute("SELECT pg_reload_conf()")
        states = (
            primary.execute("SELECT sync_state FROM pg_stat_replication") for _ in range(9999)
        )
        assert [("sync",)] in states

        def fail_over(acknowledged):
            primary.run("pg_ctl", "-D", primary.data, "-m", "immediate", "stop")
            assert acknowledged() < CLIENTS * ROUNDS
            standby.run("pg_ctl", "-D", standby.data, "-w", "promote")

        outcome = work_through(fail_over, [each.url for each in servers], keys)
        check(location, keys, *outcome)


def test_the_server_s_role_can_do_its_work_and_not_rewrite_the_log(postgres, tmp_path):
    import psycopg

    keys = tmp_path / "keys"
    database = found(postgres, keys)
    with Serving(as_server(database, postgres), keys) as server:
        admin = server.client("admin")
        admin.open("e", ["w0", "w1"], deadline=TICK)
        assert admin.wait("e", 60).verdict == "CONSENSUS_FAILED"
        admin.erase("e", reason="It was a test.")
        assert admin.verify().size == len(list(admin.log()))
    role = f"postgresql://{database}@127.0.0.1:{postgres.port}/{database}"
    with psycopg.connect(role, autocommit=True) as connection:
        for statement in [
            "DELETE FROM entries",
            "UPDATE entries SET entry = ''",
            "TRUNCATE entries",
            "DROP TABLE entries",
            "UPDATE content SET data = ''",
            "DELETE FROM filing",
            "DELETE FROM head",
            "DELETE FROM conflicts",
        ]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
