"""A ledger with real cosigners on loopback."""

import gc
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from cowitness.common.errors import NotFound
from cowitness.interfaces.cosigner import CosignerServer
from cowitness.ledger import Ledger, verify_export
from cowitness.ledger.cosigning.protocol import AddCheckpoint, WrongOldSize
from cowitness.ledger.serving import Cosigner, ServedLedger, read_conflicts
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import VerifierKey
from cowitness.signing.trust import Trust
from tests.cosigning.logs import MlDsaCosigner
from tests.formats.example import quorum
from tests.harness import backend_of
from tests.operations.scenes import agree, copy_keys, size, start
from tests.serving import running
from tests.support import eventually, raises


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Two that every test gives cosigners of its own, since a server is slow to stop."""
    idle = Cosigner("idle", tmp_path_factory.mktemp("idle"))
    with running(CosignerServer(idle)) as one, running(CosignerServer(idle)) as two:
        yield one, two


@pytest.fixture
def cosigners(servers, tmp_path):
    """Starts cosigners that follow a ledger, and writes the policy that names them."""

    def follow(ledger, count=1, needs="all"):
        names, log = [f"w{n}" for n in range(count)], VerifierKey.parse(ledger.key())
        lines = [f"log {log}"]
        for name, server in zip(names, servers, strict=False):
            server.cosigner = Cosigner(name, tmp_path / name, [log])
            lines.append(f"witness {name} {server.cosigner.vkey} {server.url}")
        lines += [f"group team {needs} {' '.join(names)}", "quorum team"]
        (tmp_path / "policy").write_text("\n".join(lines))
        return tmp_path / "policy", *(server.cosigner for server in servers[:count])

    return follow


def refuse(body):
    raise NotFound("unknown-log", "Not today.")


def test_cosignatures_are_collected_and_kept(database, tmp_path, cosigners):
    with start(database, tmp_path / "keys") as ledger:
        policy, *_ = cosigners(ledger, 2)
        for event in "xyz":
            agree(ledger, event)
            result = ledger.cosign(policy)
        assert (result.size, result.cosigners, result.quorum) == (size(ledger), ["w0", "w1"], True)
        assert backend_of(ledger).cosigned() == [result.checkpoint.encode()]
        assert quorum(Trust.parse(policy.read_text()), backend_of(ledger).cosigned()[0]) == [
            "w0",
            "w1",
        ]


def test_the_last_quorum_outlives_any_number_of_rounds_without_one(ledger, cosigners):
    policy, _, second = cosigners(ledger, 2)
    whole = ledger.cosign(policy)
    second.add_checkpoint = refuse
    for n in range(4):
        ledger.enroll(f"p{n}")
        part = ledger.cosign(policy)
    assert not part.quorum
    assert [(each.cosigner, each.code) for each in part.failures] == [("w1", "unknown-log")]
    assert backend_of(ledger).cosigned() == [
        part.checkpoint.encode(),
        whole.checkpoint.encode(),
    ]


def test_cosignatures_from_separate_rounds_join(ledger, cosigners):
    policy, first, second = cosigners(ledger, 2)
    first.add_checkpoint = refuse
    ledger.cosign(policy)
    del first.add_checkpoint
    second.add_checkpoint = refuse
    ledger.cosign(policy)
    (note,) = backend_of(ledger).cosigned()
    assert sorted(quorum(Trust.parse(policy.read_text()), note)) == ["w0", "w1"]


def test_cosigners_are_asked_at_once_and_writes_go_on_meanwhile(ledger, cosigners):
    policy, *parties = cosigners(ledger, 2)
    asked, written = threading.Barrier(3, timeout=20), threading.Event()
    for party in parties:

        def slowly(body, answer=party.add_checkpoint):
            asked.wait()
            written.wait(20)
            return answer(body)

        party.add_checkpoint = slowly
    with ThreadPoolExecutor() as pool:
        round_ = pool.submit(ledger.cosign, policy, timeout=30)
        asked.wait()
        agree(ledger, "x")
        assert not round_.done()
        written.set()
        assert round_.result().quorum


def test_it_goes_on_after_the_ledgers_key_is_rotated(ledger, cosigners):
    policy, _ = cosigners(ledger)
    ledger.cosign(policy)
    ledger.rotate("ledger")
    agree(ledger, "x")
    result = ledger.cosign(policy)
    assert result.quorum
    head = Checkpoint.open(result.checkpoint.encode(), VerifierKey.parse(ledger.key()))
    assert head.size == size(ledger)


@pytest.mark.parametrize("events", [0, 1, 2], ids=["shorter", "as long", "longer"])
def test_a_second_history_is_caught_and_both_checkpoints_kept(tmp_path, cosigners, events):
    start(tmp_path / "one", tmp_path / "keys").close()
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    with (
        Ledger(tmp_path / "one", keys=tmp_path / "keys") as one,
        Ledger(tmp_path / "two", keys=copy_keys(tmp_path / "keys", tmp_path / "other")) as two,
    ):
        policy, cosigner = cosigners(one)
        agree(one, "x")
        first = one.cosign(policy).checkpoint
        for n in range(events):
            agree(two, f"y{n}")
        with raises("rollback") as caught:
            two.cosign(policy)
        assert "cosigner 'w0'" in caught.value.message.replace('"', "'")
        with raises("rollback"):
            two.enroll("z")
        (kept,) = two.rollbacks()
        assert (kept.lost, kept.found) == (first, two.checkpoint())
        assert len(read_conflicts(cosigner.folder)) == min(events, 1)


def test_an_unsigned_objection_fails_the_command_and_stops_nothing(ledger, cosigners, cli):
    policy, cosigner, _ = cosigners(ledger, 2, "any")

    def boast(body):
        raise WrongOldSize(10**6)

    cosigner.add_checkpoint = boast
    assert [each.code for each in ledger.cosign(policy).failures] == ["unproven-objection"]
    assert cli("cosign --ledger ledger --json", policy, code=1).json["quorum"]
    agree(ledger, "x")


@pytest.mark.parametrize("serves", [True, False], ids=["its checkpoint", "none"])
def test_a_quicker_collector_is_no_rollback(ledger, cosigners, serves):
    policy, cosigner = cosigners(ledger)
    if not serves:
        serving(cosigner, None)

    def overtaken(body):
        del cosigner.add_checkpoint
        agree(ledger, "x")
        ledger.cosign(policy)
        return cosigner.add_checkpoint(body)

    cosigner.add_checkpoint = overtaken
    assert [each.code for each in ledger.cosign(policy).failures] == ["overtaken"]
    assert ledger.cosign(policy).quorum


def test_the_background_collector_follows_the_log(ledger, cosigners):
    policy, _ = cosigners(ledger)
    with ServedLedger(ledger).cosigning(policy, every=0.01):
        agree(ledger, "x")
        now, cosigned = ledger.checkpoint().encode(), backend_of(ledger).cosigned
        eventually(lambda: any(note.startswith(now) for note in cosigned()))


def test_a_server_collects_cosignatures_and_shows_them_to_auditors(
    ledger, cosigners, cli, tmp_path, monkeypatch
):
    from cowitness.interfaces.http.server import HttpServer

    def audit(server):
        server.run = partial(run, server)
        with running(server), Ledger(server.url, keys=tmp_path / "ledger-keys") as remote:
            eventually(backend_of(remote).cosigned)
            assert remote.verify(trust=policy).cosigned == size(ledger)

    (policy, _), run = cosigners(ledger), HttpServer.run
    monkeypatch.setattr(HttpServer, "run", audit)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    cli("serve --ledger ledger --port 0 --cosigners", policy)


def test_policies_that_cannot_serve_are_refused(ledger, tmp_path, cosigners):
    with raises("bad-trust"):
        ledger.cosign(tmp_path / "absent")
    with raises("no-cosigners"):
        ledger.cosign(Trust.parse(ledger.key()))
    with Ledger.init(tmp_path / "other") as other, raises("wrong-ledger"):
        other.cosign(cosigners(ledger)[0])


def test_the_command_fails_without_a_quorum(ledger, cosigners, cli):
    policy, _, second = cosigners(ledger, 2)
    assert cli("cosign --ledger ledger --json", policy).json["cosigners"] == ["w0", "w1"]
    second.add_checkpoint = refuse
    assert "does not follow this log" in cli("cosign --ledger ledger", policy, code=1).out
    assert "bad-duration" in cli("cosign --ledger ledger --every 0s", policy, code=2).err


def serving(cosigner, note):
    """A tlog-witness may serve an old checkpoint, or none."""
    cosigner.latest = lambda log: note and note.encode()


@pytest.mark.parametrize("stale", [True, False], ids=["an old checkpoint", "none"])
def test_a_rollback_stays_suspected_however_the_log_grows(tmp_path, cosigners, stale):
    keys = tmp_path / "keys"
    with start(tmp_path / "one", keys) as one:
        policy, cosigner = cosigners(one)
        early = one.cosign(policy).checkpoint
        one.backup(tmp_path / "copy")
        Ledger.restore(tmp_path / "copy", tmp_path / "two", keys=keys)
        copy_keys(keys, tmp_path / "other")
        agree(one, "x")
        last = one.cosign(policy).checkpoint
    serving(cosigner, early if stale else None)
    with Ledger(tmp_path / "two", keys=tmp_path / "other") as two:
        for event in ("as long", "longer", "longer still"):
            (failure,) = two.cosign(policy).failures
            assert failure.code == "unproven-objection"
            assert failure.message.startswith("A rollback is suspected.")
            agree(two, event)
        serving(cosigner, last)
        with raises("rollback"):
            two.cosign(policy)


def test_an_ml_dsa_cosigner_counts_in_rounds_audits_and_exports(ledger, cosigners, tmp_path):
    policy, first, _ = cosigners(ledger, 2)
    modern = MlDsaCosigner("w0")
    policy.write_text(policy.read_text().replace(str(first.vkey), modern.vkey))
    first.add_checkpoint = lambda body: modern.line(AddCheckpoint.parse(body).checkpoint, 0)
    whole = ledger.cosign(policy)
    assert (whole.cosigners, whole.quorum) == (["w0", "w1"], True)
    first.add_checkpoint = refuse
    agree(ledger, "x")
    assert not ledger.cosign(policy).quorum
    assert ledger.verify(trust=policy).cosigned == whole.size
    ledger.export(tmp_path / "export")
    assert verify_export(tmp_path / "export", trust=policy).cosigned == whole.size
