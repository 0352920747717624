"""What an outsider or a blind witness gets must not depend on what is hidden from it."""

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.records.actions import Authorisation, Closure, Outcome, Release
from cowitness.consensus.records.events import (
    Failure,
    FindingRecord,
    Recollection,
    Reopening,
    Resolution,
)
from tests.harness import registry_of, session_of
from tests.http.calling import call, opened, server_sent, submit

UP, DOWN = {"state": "up"}, {"state": "down"}
DIGEST = "0" * 64
ALL_BUT_OVERSIGHT = ["witness", "oracle", "opener", "verifier", "resolver", "actor"]


def attempts(ledger, event, by):
    """One well-signed statement of each kind, by someone who has only guessed the event's id."""
    registry = registry_of(ledger)
    asking = {"action": "go", "policy": "blind", "nonce": "0" * 32}
    for kind, fields in [
        (Recollection, {"manifest": DIGEST}),
        (Authorisation, {**asking, "receipt": DIGEST, "claim": DIGEST}),
        (Outcome, {"authorisation": DIGEST, "result": "done"}),
        (Release, {"action": "go", "content": DIGEST}),
        (FindingRecord, {"brief": DIGEST, "result": "equal", "content": DIGEST}),
        (Resolution, {"manifest": DIGEST, "seen": DIGEST, "content": DIGEST}),
        (Failure, {"manifest": DIGEST, "content": DIGEST}),
        (Reopening, {"manifest": DIGEST, "version": 1, "witnesses": ["x"], "content": DIGEST}),
        (Closure, {"action": "go", "authorisation": DIGEST, "content": DIGEST}),
    ]:
        yield session_of(ledger).draft(kind, registry, by, event=event, **fields)


def probe(ledger, server, event, by):
    """Every answer that names the event, with its id taken out."""
    token, subject = ledger.token(by=by), f"event:{event}"
    theirs = session_of(ledger).read([subject]).states[subject].entries.values()
    wanted = [(subject, digest) for entry in theirs for digest in entry.record.digests()]
    answers = [
        *(call(server, route, token, event=event) for route in ("status", "history", "brief")),
        call(server, "status", token, event=event, wait=30),
        call(server, "content/read", token, {"wanted": wanted}),
        *(submit(server, each) for each in attempts(ledger, event, by)),
    ]
    return [(each.status, each.body.replace(event.encode(), b"ID")) for each in answers]


def streamed(ledger, server, by):
    token, events = ledger.token(by=by), []
    ledger.enroll(f"after-{by}")
    with opened(server, "stream", token, start=0) as response:
        for each in server_sent(response):
            if each["data"]["record"].get("name") == f"after-{by}":
                return events
            if "event" in each["data"]["record"]:
                events.append((each["data"]["record"]["event"], each["data"]["kind"]))
    raise AssertionError("the stream ended")


@pytest.fixture
def hidden(ledger):
    """Blind events of one organisation in every state, on which `mute` has yet to speak."""
    ledger.enroll("x", "y", org="acme")
    ledger.enroll("mute", org="acme", roles=ALL_BUT_OVERSIGHT, human=True)
    ledger.enroll("host", org="acme", roles=["opener"])
    ledger.enroll("rival", org="other", roles=ALL_BUT_OVERSIGHT, human=True)
    ledger.add_policy(ConsensusPolicy(name="blind", rule="majority", blind=True))
    ledger.add_policy(ledger.policy("evidence").model_copy(update={"name": "proof", "blind": True}))
    claims = {"EV-quiet": [], "EV-agreed": [UP, UP], "EV-split": [UP, DOWN], "EV-late": [UP]}
    for event, said in {**claims, "EV-briefed": [UP, DOWN]}.items():
        policy = "blind" if event in claims else "proof"
        ledger.open(event, ["x", "y", "mute"], policy=policy, orgs=["acme"], by="host")
        for name, claim in zip("xy", said, strict=False):
            ledger.attest(event, claim, by=name, evidence="https://example.com/source")
    ledger.witness("EV-late", lambda _: 1 / 0, by="y")
    ledger.enroll("chief", org="acme", roles=["resolver"], human=True)
    ledger.resolve("EV-late", accept="x", reason="No time to wait.", by="chief")
    ledger.authorise("EV-agreed", action="go", policy="blind", expect=UP, by="x")
    return [*claims, "EV-briefed"]


@pytest.mark.parametrize("outsider", ["e", "rival"])
def test_to_an_outsider_a_hidden_event_is_an_absent_one(ledger, server, hidden, outsider):
    absent, token = probe(ledger, server, "EV-absent", outsider), ledger.token(by=outsider)
    for event in hidden[1::3]:
        assert probe(ledger, server, event, outsider) == absent
    subjects = [f"event:{event}" for event in ("EV-absent", *hidden)]
    files = call(server, "files/read", token, {"subjects": subjects}).json["files"]
    assert files == [{"subject": each, "partial": False, "entries": []} for each in subjects]
    for route in "events", "disputes", "actions":
        assert call(server, route, token, limit=1).json == {"items": [], "next": None}
    for mark in "events", "halted", "in-doubt", "superseded", "failing":
        page = call(server, "files", token, list=mark, limit=1).json
        assert (page["files"], page["next"]) == ([], None)
    assert call(server, "briefs", token).json.get("events", []) == []
    assert call(server, "entries", token, start=0, stop=1).problem == (403, "missing-role")
    assert streamed(ledger, server, outsider) == []
    size = ledger.changes(0, 0).size
    ledger.attest("EV-quiet", UP, by="x")
    assert call(server, "changes", token, after=size).json["events"] == []
    assert server.client("x").changes(size, 0).events == {"EV-quiet"}
    assert b"EV-" not in call(server, "metrics").body + call(server, "ledger").body


def test_to_a_blind_witness_all_states_look_alike(ledger, server, hidden):
    quiet, token = probe(ledger, server, hidden[0], "mute"), ledger.token(by="mute")
    for event in hidden[1:]:
        assert probe(ledger, server, event, "mute") == quiet
    page = call(server, "files", token, list="events").json
    assert [(each["partial"], len(each["entries"])) for each in page["files"]] == [(True, 2)] * 5
    for mark in "halted", "in-doubt", "failing":
        page = call(server, "files", token, list=mark, limit=1).json
        assert (page["files"], page["next"]) == ([], None)
    for route in "events", "disputes", "actions":
        assert call(server, route, token, limit=1).json == {"items": [], "next": None}
    assert call(server, "briefs", token).json == {"events": []}
    size = ledger.changes(0, 0).size
    ledger.attest("EV-quiet", UP, by="x")
    assert call(server, "changes", token, after=size).json["events"] == []
    assert {kind for _, kind in streamed(ledger, server, "mute")} == {
        "manifest",
        "manifest-receipt",
    }

    server.client("mute").attest("EV-split", UP)
    assert call(server, "status", token, event="EV-split").json["dissenters"] == ["y"]


def test_a_failure_or_a_reopening_shows_a_blind_witness_no_testimony(ledger, server, hidden):
    mute, token = server.client("mute"), ledger.token(by="mute")

    def kinds_shown(event):
        subject = f"event:{event}"
        state = session_of(ledger).read([subject]).states[subject]
        claims = [
            (subject, e.record.content) for e in state.entries.values() if e.record.by in "xy"
        ]
        assert claims
        assert call(server, "content/read", token, {"wanted": claims}).json == {"content": {}}
        for route in ("status", "history"):
            assert call(server, route, token, event=event).problem == (403, "blind")
        assert call(server, "events", token, failed=True).json["items"] == []
        entries = session_of(mute).event(event).state.entries.values()
        return [
            (each.record.kind, each.record.by) for each in entries if each.record.by != "ledger"
        ]

    assert mute.witness("EV-late", lambda _: {}["mine"]).result == "failed"
    assert kinds_shown("EV-late") == [("manifest", "host"), ("failure", "mute")]

    mute.attest("EV-split", UP)
    assert mute.status("EV-split").dissenters == ["y"]
    ledger.reopen("EV-split", reason="Look again.", by="chief")
    ledger.attest("EV-split", DOWN, by="x")
    ledger.witness("EV-split", lambda _: 1 / 0, by="y")
    assert kinds_shown("EV-split") == [("manifest", "host"), ("reopening", "chief")]
    assert [each.round for each in mute.awaiting() if each.event == "EV-split"] == [2]
    mute.attest("EV-split", DOWN)
    assert mute.status("EV-split").failed == ["y"]


def test_a_blind_witness_cannot_try_out_a_claim_in_a_batch_that_fails(ledger, server, hidden):
    def try_out(claim):
        batch = ledger.batch().__enter__()
        batch.attest("EV-split", claim, by="mute")
        asking = list(attempts(ledger, "EV-split", "mute"))[1]
        answer = submit(server, *batch._drafts.submissions, asking)
        return answer.problem, answer.body

    assert try_out(UP) == try_out({"state": "sideways"})
    assert ledger.status("EV-split").silent == ["mute"]


def test_pages_and_cursors_tell_only_of_what_is_shown(ledger, server):
    with ledger.batch() as batch:
        for number in range(300):
            batch.open(f"e{number}", ["a" if number in (5, 6, 290) else "b"])
    token, places = ledger.token(by="a"), [batch.receipts[n].index for n in (5, 6, 290)]
    for limit, expected in {1: (1, places[1]), 2: (2, places[2]), 3: (3, None)}.items():
        page = call(server, "files", token, list="events", limit=limit).json
        assert (len(page["files"]), page["next"]) == expected
