"""Rulebook 3 as a client in another language meets it, and a server on an older ledger."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.admin import Enactment
from cowitness.consensus.records.entries import Statement
from cowitness.ledger import Refused
from cowitness.ledger.backend import Submission
from tests.harness import registry_of, session_of
from tests.http.calling import call, submit
from tests.serving import Serving
from tests.specs.frozen import VECTORS, opened, statuses
from tests.support import raises

UP = {"state": "up"}


def agreed(ledger, event, **terms):
    ledger.open(event, ["a", "b"], **terms)
    for name in "ab":
        ledger.attest(event, UP, by=name)


def test_failed_events_and_stranded_requests_are_listed(ledger, server):
    actions = {"go": {"approvals": 1}}
    ledger.add_policy(ConsensusPolicy(name="p", actions=actions))
    agreed(ledger, "e", policy="p")
    with raises("needs-approval"):
        ledger.authorise("e", action="go", policy="p", by="a")
    ledger.add_policy(ConsensusPolicy(name="p", rule="unanimous", actions=actions), replace=True)
    ledger.open("f", ["a", "b"])
    ledger.witness("f", lambda _: 1 / 0, by="b")

    def items(route, **query):
        return call(server, route, ledger.token(by="resolver"), **query).json["items"]

    assert items("events", failed=True) == [ledger.status("f").to_json()]
    (stranded,) = ledger.approvals(stranded=True)
    assert (items("approvals"), items("approvals", stranded=True)) == ([], [stranded.to_json()])


def test_principals_versions_and_a_witnesss_own_form(ledger, server):
    ledger.enroll("bot", teams=["ops"], owner="resolver")
    fields = {"rate": {"type": "number"}, "release": {"type": "text", "from": ["b"]}}
    first = ConsensusPolicy(name="p", panel=["a", "b"], fields=fields)
    ledger.add_policy(first)
    ledger.add_policy(ConsensusPolicy(name="p", fields={"new": {"type": "text"}}), replace=True)

    def get(route, by="a", **query):
        return call(server, route, ledger.token(by=by), **query)

    bot = get("principals").json["items"][-1]
    assert (bot["teams"], bot["owner"]) == (["ops"], "resolver")
    assert get("policy", policy="p").json["version"] == 2
    assert ConsensusPolicy.from_toml(get("policy", policy="p", version=1).json["toml"]) == first
    assert get("policy", policy="p", version=3).problem == (404, "unknown-policy")
    forms = [get("form", by, policy="p", version=1) for by in ("a", "b", "resolver")]
    assert [len(each.json["properties"]) for each in forms] == [1, 2, 2]
    assert list(get("form", policy="p").json["properties"]) == ["new"]
    assert call(server, "principals").problem == (401, "no-token")


def test_a_refusal_for_who_asks_is_403_and_one_for_the_events_state_409(ledger, server):
    ledger.enroll("a", roles=["witness", "opener"], update=True)
    ledger.add_policy(ConsensusPolicy(name="p", actions={"go": {"when": "state == 'up'"}}))
    agreed(ledger, "own", policy="p", by="a")
    agreed(ledger, "e")

    def check(event, policy, **terms):
        wish = {"event": event, "action": "go", "policy": policy, **terms}
        return call(server, "check", ledger.token(by="a"), wish)

    assert check("own", "p").problem == (403, "own-event")
    assert check("own", "p", idempotent=True).problem == (409, "undeclared-idempotent")
    assert check("e", "majority").problem == (409, "unconditional")
    assert check("e", "majority", any_claim=True).json["claim"] == UP
    for conditions in ("when", "memories"):
        refused = check("e", "majority", any_claim=True, **{conditions: None})
        assert refused.problem == (400, "bad-request")


@pytest.mark.parametrize("release", ["v1", "v2"])
def test_an_older_ledger_is_served_read_only_until_it_is_upgraded(release, tmp_path):
    with opened(VECTORS / release, tmp_path) as local:
        before = local.checkpoint()
        with Serving(tmp_path / "ledger", tmp_path / "ledger-keys") as server:
            client = server.client()
            assert call(server, "health").status == 200
            events = [each["event"] for each in statuses(VECTORS / release)]
            assert [each.event for each in client.events()] == events
            registry = registry_of(local)
            admin = registry.principal(registry.founder)
            record = Enactment(
                origin=registry.origin,
                by=admin.name,
                policy=ConsensusPolicy(name="new"),
                nonce="0" * 32,
            )
            key = session_of(local).signers.get(admin.name, admin.key)
            write = Submission(Statement.sign(record, key), {})
            assert submit(server, write).problem == (409, "needs-upgrade")
            with raises("needs-upgrade", Refused):
                client.enroll("new")
            assert client.upgrade(dry_run=True) == local.upgrade(dry_run=True)
            server.service.served.record_deadlines()
            assert local.checkpoint() == before

            assert client.upgrade().rules == 3
            assert submit(server, write).status == 200
            client.verify()
