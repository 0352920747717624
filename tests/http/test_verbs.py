"""The same verbs give the same results on a database and through a server, awaited or not."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from threading import Timer

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import (
    ActionRefused,
    AsyncLedger,
    Evidence,
    InvalidInput,
    Ledger,
    NotFound,
    Refused,
    current_permit,
    verify_export,
)
from cowitness.ledger.remote import messages
from tests.harness import session_of
from tests.serving import keyring_of
from tests.support import TICK, raises

UP, DOWN = {"state": "up"}, {"state": "down"}


class Awaiting:
    """Drives an `AsyncLedger` from a test that is written for a `Ledger`."""

    def __init__(self, *arguments, **options):
        self._ledger = AsyncLedger(*arguments, **options)

    def __getattr__(self, name):
        async def call(*arguments, **options):
            result = getattr(self._ledger, name)(*arguments, **options)
            return [each async for each in result] if inspect.isasyncgen(result) else await result

        return lambda *arguments, **options: asyncio.run(call(*arguments, **options))


@pytest.fixture(params=["local", "remote", "async-local", "async-remote"])
def be(request, ledger, tmp_path):
    """`be("a")` is a's handle. Through a server, its keyring holds no other key."""
    remote, handles = request.param.endswith("remote"), {}
    location = request.getfixturevalue("server").url if remote else tmp_path / "ledger"
    kind = Awaiting if request.param.startswith("async") else Ledger

    def handle(name):
        if name not in handles:
            keys = tmp_path / "ledger-keys"
            keys = keyring_of(keys, name, tmp_path) if remote else keys
            handles[name] = kind(location, keys=keys, by=None if name == "admin" else name)
        return handles[name]

    yield handle
    for each in handles.values():
        each.close()


def test_from_opening_to_action_and_audit(be, tmp_path):
    event = "../db/1?x=%2F&y #é ☃"
    assert be("admin").open(event, ["a", "b", "c"]).needs == "needs 2 of 3"
    first = be("a").attest(event, DOWN)
    assert be("a").attest(event, DOWN).index == first.index
    with raises("changed-claim", Refused):
        be("a").attest(event, UP)
    be("a").attest(event, UP, amend=True)
    be("c").abstain(event)
    with raises("pending", ActionRefused):
        be("actor").authorise(event, action="fail-over", policy="majority")
    late = Timer(0.05, be("b").attest, (event, UP))
    late.start()
    assert be("a").wait(event, 60).claim == UP
    late.join()

    permit = be("actor").authorise(event, action="fail-over", policy="majority", expect=UP)
    assert [each.state for each in be("actor").actions(in_doubt=True)] == ["in-doubt"]
    be("actor").finish(event, permit.authorisation, failed=True, result={"code": 7})
    be("resolver").release(event, "fail-over", reason="It never started.")
    again = be("a").authorise(event, action="fail-over", policy="majority", expect=UP)
    be("a").finish(event, again.authorisation)
    with raises("already-done", ActionRefused):
        be("b").authorise(event, action="fail-over", policy="majority")
    assert [each.result for each in be("b").actions()] == [{"code": 7}, None]
    assert be("c").history(event)[2].content == {"claim": DOWN}
    with raises("unknown-event", NotFound):
        be("d").status(event)
    assert ([s.event for s in be("a").events()], list(be("d").events())) == ([event], [])

    with raises("missing-role", Refused):
        list(be("a").log())
    size = len(list(be("admin").log()))
    assert be("admin").verify(since=first).size == size
    be("admin").export(tmp_path / "export")
    assert verify_export(tmp_path / "export", trust=be("a").key()).size == size


def test_a_dispute_from_brief_to_ruling_and_erasure(be, tmp_path):
    (trace := tmp_path / "trace").write_bytes(bytes(range(256)))
    be("admin").open("e", ["a", "b"], policy="evidence")
    be("a").attest("e", UP, evidence=trace)
    be("b").attest("e", DOWN, evidence=Evidence(uri="https://example.com/status"))
    digest = be("b").status("e").witnesses[0].statements[0].evidence[0]["file"]
    assert be("b").evidence("e", digest) == trace.read_bytes()

    assert be("verifier").briefs() == ["e"]
    brief = be("verifier").brief("e")
    assert sorted(each.claim["state"] for each in brief.claims) == ["down", "up"]
    be("verifier").file_finding(brief, "neither", reason="Neither source shows it.")
    with raises("already-found", Refused):
        be("verifier").file_finding(brief, "equal", reason="On second thoughts.")
    assert [each.event for each in be("resolver").disputes()] == ["e"]
    be("resolver").resolve("e", accept="b", reason="I looked.")
    assert (be("a").status("e").claim, list(be("resolver").disputes())) == (DOWN, [])
    assert be("a").explain("e")

    be("admin").erase("e", reason="It held a name.")
    assert (be("a").status("e").erased, be("a").status("e").claim) == (True, None)


def test_principals_keys_policies_and_deadlines(be):
    admin = be("admin")
    assert admin.enroll("f", org="acme")[0].org == "acme"
    with raises("missing-role", Refused):
        be("a").enroll("g")
    admin.add_policy(ConsensusPolicy(name="strict", rule="majority", min_witnesses=3))
    assert be("a").policy("strict") in be("a").policies()
    with raises("bad-record", InvalidInput):
        admin.open("", ["a"])

    admin.open("e", ["a", "b"], oracles=["oracle"])
    be("a").rotate("a")
    said = be("a").attest("e", UP)
    be("b").attest("e", UP)
    assert admin.revoke("a", reason="Stolen.", since=said.index).changed == ["e"]
    with raises("revoked", Refused):
        be("a").status("e")
    be("oracle").attest("e", DOWN)
    assert be("b").status("e").method == "oracle"

    admin.open("late", ["b", "c"], deadline=TICK)
    assert be("b").wait("late", 60).verdict == "CONSENSUS_FAILED"
    assert be("b").checkpoint() == admin.checkpoint()


def test_failures_rounds_versions_teams_and_closures(be, ledger):
    admin, grants = be("admin"), [{"approvals": 1, "approvers": [{"team": "ops"}]}]
    ledger.enroll("ann", human=True)  # here, so that their keys are in the shared keyring
    ledger.enroll("bot")
    admin.enroll("ann", roles=["resolver"], human=True, teams=["ops"], update=True)
    admin.enroll("bot", roles=["actor"], owner="resolver", update=True)
    assert [(e.teams, e.owner) for e in be("a").principals()[-2:]] == [
        (["ops"], None),
        ([], "resolver"),
    ]
    settings = {"name": "p", "panel": ["a", "b"], "actions": {"go": {"grants": grants}}}
    admin.add_policy(ConsensusPolicy(**settings))
    admin.open("e", policy="p")
    assert be("a").witness("e", lambda _: 1 / 0).result == "failed"
    assert [each.failed for each in be("b").events(failed=True)] == [["a"]]

    def agree():
        for name in "ab":
            be(name).attest("e", UP)

    agree()
    with raises("needs-approval", ActionRefused):
        be("bot").authorise("e", action="go", policy="p")
    admin.add_policy(ConsensusPolicy(**settings, rule="unanimous"), replace=True)
    assert [be("a").policy("p", version=n).rule for n in (1, 2)] == ["majority", "unanimous"]
    assert [e.obstacle.code for e in be("ann").approvals(stranded=True)] == ["policy-changed"]
    assert admin.reopen("e", reason="The policy changed.").round == 2
    agree()
    be("ann").deny("e", "go", reason="Not today.")
    with pytest.raises(ActionRefused, match="Not today"):
        be("bot").authorise("e", action="go", policy="p")
    be("ann").approve("e", "go", reason="It is tomorrow.")
    permit = be("bot").authorise("e", action="go", policy="p")
    be("bot").finish("e", permit.authorisation, failed=True)
    with raises("own-action", Refused):
        be("resolver").close_action("e", "go", reason="My own agent's.")
    be("ann").close_action("e", "go", reason="Done by hand.")
    status = be("a").status("e")
    assert (status.round, status.policy_version, status.actions[0].state) == (2, 2, "closed")
    assert admin.revoke("ann", reason="She left.").policies == ["p"]
    admin.verify()


def test_every_verb_has_an_async_twin():
    def verbs(kind):
        public = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
        return {name for name, each in public.items() if "Internal." not in (each.__doc__ or "")}

    assert verbs(AsyncLedger) == verbs(Ledger)


def test_async_batches_gates_and_cancellation(server):
    async def scenario():
        async with AsyncLedger(server.url, keys=server.keys) as ledger:
            async with ledger.batch() as batch:
                await batch.open("e", ["a", "b"])
                await batch.attest("e", UP, by="a")
            assert [each.kind for each in batch.receipts] == ["manifest", "recollection"]
            with pytest.raises(KeyError):
                async with ledger.batch() as batch:
                    await batch.attest("e", DOWN, by="b")
                    raise KeyError

            terms = {"policy": "majority", "when": "state == 'up'", "by": "actor", "wait": 60}
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(ledger.authorise("e", action="given-up", **terms), 0.1)

            @ledger.gated("e", **terms)
            async def act():
                return current_permit().claim

            claim, _ = await asyncio.gather(act(), ledger.attest("e", UP, by="b"))
            assert claim == UP
        assert [each.action for each in server.client().actions()] == ["act"]

    asyncio.run(scenario())


def test_a_batch_is_all_or_nothing_and_fails_alone(server):
    """One handle, many threads: their requests share commits, but no fate."""
    client = server.client()
    client.open("taken", ["a"])

    def write(number):
        try:
            with client.batch() as batch:
                batch.open(f"e{number}", ["a"])
                batch.open("taken" if number % 2 else f"f{number}", ["b"])
        except Refused as refusal:
            return refusal.message.startswith("Statement 2 of the batch")
        return client.status(f"e{number}").index == batch.receipts[0].index

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(write, range(32)))
    kept = {f"{letter}{number}" for letter in "ef" for number in range(0, 32, 2)}
    assert {each.event for each in client.events()} == {"taken", *kept}


def test_what_is_too_much_for_one_request_is_split(server, monkeypatch):
    client = server.client()
    with client.batch() as batch:
        for number in range(110):
            batch.open(f"e{number}", ["a"])
    for number in range(3):
        client.attest(f"e{number}", {"text": str(number) * 3000}, by="a")
    monkeypatch.setattr(messages, "CONTENT_BYTES", 5000)
    monkeypatch.setattr(messages, "ENTRIES", 50)
    monkeypatch.setattr(messages, "SUBJECTS", 40)
    found = list(client.events())
    assert (len(found), found[2].claim) == (110, {"text": "2" * 3000})
    assert len(session_of(client).read([f"event:e{number}" for number in range(110)]).states) == 110
    assert [each.index for each in client.log()] == list(range(session_of(client).read([]).size))


def test_the_way_in_from_the_command_line(server, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COWITNESS_LEDGER", server.url)
    key = cli("key show --keys none").out
    assert key == server.client().key() + "\n"
    assert cli("checkpoint --keys none").out == server.client().checkpoint()
    assert "no-private-key" in cli("events --keys none", code=2).err

    (tmp_path / "ledger.key").write_text(key)
    monkeypatch.setenv("COWITNESS_TRUST", "ledger.key")
    (tmp_path / "zoe.pub").write_text(cli("key new zoe --keys hers").out)
    assert "unknown-key" in cli("events --as zoe --keys hers", code=2).err
    cli("enroll zoe --public-key zoe.pub --keys", server.keys)
    cli("open e --witness zoe --keys", server.keys)
    cli("key new zoe --keys hers")  # a newer key that was never enrolled does no harm
    cli("""attest e --as Zoe --keys hers --claim '{"state": "up"}' """)
    assert cli("status e --as zoe --keys hers --json").json["claim"] == UP
    assert "needs-database" in cli("key rotate ledger --keys", server.keys, code=2).err
    assert "needs-database" in cli("serve --port 0", code=2).err


def test_a_rotation_that_cannot_begin_copies_no_key(server, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("COWITNESS_LEDGER", server.url)
    cli("key new spare --keys spare")
    (own,) = (tmp_path / "spare").rglob("*.pem")
    before = set(server.keys.rglob("*.pem"))
    for name, code in ("ledger", "needs-database"), ("nobody", "no-private-key"):
        refused = cli(f"key rotate {name} --private-key", own, "--keys", server.keys, code=2)
        assert code in refused.err
    assert set(server.keys.rglob("*.pem")) == before
