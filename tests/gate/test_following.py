"""An actor that follows verdicts: `run --follow`, and `[actors.NAME]`."""

import json
import os
import signal
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from cowitness.common.settings import Surroundings
from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.actors import follower
from cowitness.interfaces.actors.settings import Actor
from cowitness.ledger import GateCall, Unavailable
from cowitness.ledger.gate import watching
from tests.harness import Clock, backend_of
from tests.support import COWITNESS, eventually, raises

LOG = 'echo "$COWITNESS_EVENT" >> ran'
HOLD = f'{LOG}; until [ -e "go-$COWITNESS_EVENT" ]; do sleep 0.01; done'
ONCE = {"once_per": {"label": "service", "for": "30m"}}
FOLLOW = "run --follow --as actor --policy p --action undo"


class Incidents:
    """Events under the policy `p`, and the followers of its action `undo`."""

    def __init__(self, ledger, folder, clock, stack):
        self.ledger, self.folder, self.clock, self._stack = ledger, folder, clock, stack

    def policy(self, settings=None, **rule):
        rule = {"when": ["rate > 0.05"], "arguments": {"to": "good"}, "actors": ["actor"]} | rule
        fields = {"rate": {"type": "number", "within": 0.005}, "good": "text"}
        terms = {"panel": ["a", "b"], "openers": ["admin"], "fields": fields} | (settings or {})
        self.ledger.add_policy(
            ConsensusPolicy(name="p", actions={"undo": rule}, **terms), replace=bool(settings)
        )

    def open(self, event, *rates, service="shop", good="v41"):
        self.ledger.open(event, policy="p", labels={"service": service})
        self.say(event, *rates, good=good)

    def say(self, event, *rates, good="v41"):
        for name, rate in zip("ab", rates or (0.07, 0.07), strict=False):
            self.ledger.attest(event, {"rate": rate, "good": good}, by=name)

    def make(self, script=LOG, ledger=None, **settings):
        table = {"policy": "p", "action": "undo", "command": ["sh", "-c", script]} | settings
        surroundings = Surroundings(self.folder, {"PATH": os.environ["PATH"]})
        ledger = ledger or self.ledger.acting_as("actor")
        return Actor.read(table, "actors.actor").follower(ledger, surroundings)

    def follow(self, *arguments, **settings):
        made, stop = self.make(*arguments, **settings), threading.Event()
        thread = threading.Thread(target=made.run, args=[stop], daemon=True)
        thread.start()
        made.stop = lambda: (stop.set(), thread.join())
        self._stack.callback(made.stop)
        return made

    def later(self, seconds):
        """A follower times its waits by the real clock, so a change of the registry wakes it."""
        self.clock.advance(seconds)
        self.ledger.enroll(f"tick-{self.clock.offset}")

    def settle(self, name):
        """Returns once a follower has dealt with a new event, and so has seen the earlier ones."""
        self.open(name, service=name)
        self.ends(name)

    def ends(self, event, *states):
        eventually(lambda: self.states(event) == list(states or ["done"]))

    def states(self, event):
        return [each.state for each in self.ledger.status(event).actions]

    def kinds(self, event):
        return [each.kind for each in self.ledger.history(event)]

    @property
    def ran(self):
        path = self.folder / "ran"
        return path.read_text().split() if path.exists() else []


@pytest.fixture
def team(ledger, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(follower, "_WAIT_SECONDS", 0.02)
    caplog.set_level("INFO", "cowitness.actors")
    with ExitStack() as stack:
        yield Incidents(ledger, tmp_path, Clock(monkeypatch), stack)


def test_it_runs_on_each_yes_and_writes_nothing_about_the_rest(team):
    team.policy()
    team.open("before")
    team.open("no", 0.01, 0.01)
    team.open("split", 0.01, 0.07)
    team.open("pending", 0.07)
    team.ledger.open("other", ["a", "b"])
    passed_over = {event: team.kinds(event) for event in ("no", "split", "pending", "other")}
    team.follow()
    team.ends("before")
    team.settle("after")
    assert team.ran == ["before", "after"]
    assert {event: team.kinds(event) for event in passed_over} == passed_over
    team.ledger.resolve("split", accept="b", reason="It is failing.", by="resolver")
    team.ends("split")


def test_the_command_gets_labels_and_the_claim_as_values(team, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cret")
    hostile = "$(touch pwned); -rf"
    team.policy(arguments={"release.to": "good"})
    team.open("e", service=hostile, good=hostile)
    team.follow("env > told", env={"TOKEN": {"env": "DEPLOY_TOKEN"}}, arguments={"fast": True})
    team.ends("e")
    told = dict(row.split("=", 1) for row in (team.folder / "told").read_text().splitlines())
    assert told["COWITNESS_LABEL_service"] == told["COWITNESS_FIELD_good"] == hostile
    assert (told["COWITNESS_FIELD_rate"], told["TOKEN"]) == ("0.07", "s3cret")
    assert json.loads(told["COWITNESS_ARGUMENTS"]) == {"release": {"to": hostile}, "fast": True}
    assert "s3cret" not in str(team.ledger.history("e"))


def test_a_prefix_and_labels_narrow_it(team):
    team.policy()
    team.follow(prefix="eu/", labels={"service": "shop"})
    team.open("us/1")
    team.open("eu/1", service="mail")
    team.open("eu/2")
    team.ends("eu/2")
    assert team.ran == ["eu/2"]


def test_it_leaves_alone_what_is_past_the_lookback_or_older_than_the_actor(team):
    team.policy(actors=None)
    team.open("old", 0.01, 0.07)
    team.clock.advance(25 * 3600)
    team.open("recent")
    team.ledger.enroll("new", roles=["actor"])
    team.follow(ledger=team.ledger.acting_as("new"))
    team.settle("first")
    assert team.ran == ["first"]
    team.follow()
    team.ends("recent")
    team.ledger.resolve("old", accept="b", reason="For the record.", by="resolver")
    team.settle("second")
    assert team.states("old") == []


def test_it_asks_once_and_runs_after_the_approval_also_across_a_restart(team):
    team.policy(approvals=1)
    first = team.follow()
    for event in ("denied", "approved"):
        team.open(event)
    eventually(lambda: len(list(team.ledger.approvals())) == 2)
    first.stop()
    team.ledger.deny("denied", "undo", reason="No.", by="resolver")
    team.ledger.approve("approved", "undo", reason="Yes.", by="resolver")
    team.follow()
    team.ends("approved")
    assert team.ran == ["approved"]
    for event in ("denied", "approved"):
        assert (team.kinds(event).count("request"), "refusal" in team.kinds(event)) == (1, False)


def test_a_late_approval_is_followed_by_one_new_round(team):
    team.policy(approvals=1, max_age="5m")
    team.open("e")
    watch = team.make()._watch
    watch.look("e")
    team.clock.advance(3600)
    assert (watch.look("e").reopen, len(list(team.ledger.approvals()))) == (False, 1)
    team.follow()
    team.ledger.approve("e", "undo", reason="Yes.", by="resolver")
    eventually(lambda: team.ledger.status("e").round == 2)
    team.say("e", 0.072, 0.072)
    team.ends("e")
    assert team.kinds("e").count("request") == 1


def test_two_commands_under_one_name_do_not_take_turns_at_asking_for_ever(team):
    team.policy(approvals=1)
    team.open("e")
    watches = [team.make(script)._watch for script in ("true", "false")]
    for watch in watches * 5:
        watch.look("e")
    assert team.kinds("e").count("request") == 3


def test_it_waits_out_a_busy_resource_and_only_then_has_the_witnesses_asked_again(team, caplog):
    team.policy(max_age="5m", **ONCE)
    team.follow()
    team.open("first")
    team.ends("first")
    team.open("second")
    eventually(lambda: "resource-busy" in caplog.text)
    team.later(600)
    team.settle("elsewhere")
    assert team.ledger.status("second").round == 1
    team.later(1201)
    eventually(lambda: team.ledger.status("second").round == 2)
    team.say("second", good="v42")
    team.ends("second")
    assert team.ledger.status("second").actions[0].arguments["to"] == "v42"
    assert "refusal" not in team.kinds("second")


def test_it_wakes_by_itself_when_a_resource_is_free(team):
    team.policy(once_per={"label": "service", "for": "300ms"})
    team.open("first")
    team.open("second")
    team.follow()
    team.ends("first")
    team.ends("second")


def test_after_a_change_of_policy_it_reopens_a_yes_and_never_a_no(team):
    team.policy()
    team.open("no", 0.01, 0.01)
    team.open("yes")
    team.policy({"rule": "unanimous"})
    team.follow()
    eventually(lambda: team.ledger.status("yes").round == 2)
    team.say("yes")
    team.ends("yes")
    assert team.ledger.status("no").round == 1


def test_it_says_how_it_could_be_let_to_reopen(team, caplog):
    team.policy(max_age="5m", actors=None)
    team.open("e")
    team.clock.advance(301)
    team.follow()
    eventually(lambda: "An agent in an action's `actors` can too" in caplog.text)


def test_a_silent_oracle_is_put_on_record_once_so_that_people_hear_of_it(team):
    team.policy()
    team.policy({"oracles": ["oracle"]})
    team.open("e")
    team.follow()
    eventually(lambda: "refusal" in team.kinds("e"))
    team.later(16 * 60)
    assert "oracle" in team.ledger.status("e").held_up
    team.ledger.abstain("e", by="oracle")
    team.ends("e")
    assert team.kinds("e").count("refusal") == 1


def test_a_failure_is_repeated_only_after_a_release(team):
    team.policy()
    team.open("e")
    team.follow(f'{LOG}; test "$COWITNESS_EVENT" != e')
    team.ends("e", "failed")
    team.later(7200)
    team.settle("other")
    assert team.states("e") == ["failed"]
    team.ledger.release("e", "undo", reason="Nothing changed.", by="resolver")
    team.ends("e", "released", "failed")


def test_an_idempotent_failure_is_repeated_with_growing_pauses_and_one_key(team, monkeypatch):
    monkeypatch.setattr(watching, "_FIRST_PAUSE", 50_000)
    team.policy(idempotent=True)
    team.open("e")
    team.follow('echo "$COWITNESS_IDEMPOTENCY_KEY" >> ran; test "$(wc -l < ran)" = 4')
    team.ends("e", "failed", "failed", "failed", "done")
    times = [each.time.timestamp() for each in team.ledger.status("e").actions]
    assert all(times[n + 1] - times[n] >= 0.05 * 2**n for n in range(3))
    assert len(set(team.ran)) == 1


@pytest.mark.parametrize("idempotent", [False, True])
def test_an_attempt_in_doubt_is_repeated_only_if_idempotent_and_only_late(team, idempotent):
    team.policy(idempotent=idempotent)
    team.open("e")
    team.make()._watch.look("e").call.authorise()  # and then that follower died
    team.follow()
    team.later(14 * 60)
    team.settle("early")
    assert team.states("e") == ["in-doubt"]
    team.later(2 * 60)
    team.settle("late")
    team.ends("e", "in-doubt", *["done"] * idempotent)


@pytest.mark.parametrize("idempotent", [False, True])
def test_the_loser_of_a_race_is_not_taken_for_a_retry(team, idempotent):
    team.policy(idempotent=idempotent)
    team.open("e")
    winner, loser = (team.make()._watch.look("e").call for _ in range(2))
    winner.authorise()
    with raises("stale"):
        loser.authorise()


def test_several_followers_run_each_action_once_also_through_a_server(team, server):
    team.policy(idempotent=True)
    for ledger in (None, None, server.client("actor")):
        team.follow(ledger=ledger)
    events = [f"e{n}" for n in range(5)]
    for event in events:
        team.open(event)
    for event in events:
        team.ends(event)
    assert sorted(team.ran) == events


def test_through_a_server_it_sees_a_ruling_on_an_event_that_it_had_passed_over(team, server):
    team.policy()
    team.open("e", 0.01, 0.01)
    team.follow(ledger=server.client("actor"))
    team.settle("other")
    team.ledger.resolve(
        "e", claim={"rate": 0.5, "good": "v1"}, reason="Worse.", by="resolver", replace=True
    )
    team.ends("e")


def test_a_running_command_holds_up_no_other_event(team):
    team.policy()
    team.follow(HOLD)
    team.open("slow")
    eventually(lambda: team.ran)
    (team.folder / "go-quick").touch()
    team.settle("quick")
    assert team.states("slow") == ["in-doubt"]
    (team.folder / "go-slow").touch()


def test_it_waits_out_an_outage_and_says_so(team, monkeypatch):
    def away(*_, **__):
        raise Unavailable("database-unavailable", "The database is away.")

    team.policy()
    team.open("e")
    with monkeypatch.context() as patch:
        patch.setattr(GateCall, "check", away)
        running = team.follow()
        eventually(lambda: running.trouble == "The database is away.")
    team.ends("e")
    eventually(lambda: running.trouble is None)


def test_it_reads_nothing_while_nothing_changes(team, monkeypatch):
    team.policy(approvals=1, max_age="1h", **ONCE)
    team.open("no", 0.01, 0.01)
    team.open("waits")
    backend, calls = backend_of(team.ledger), []
    for name in ("read", "listed", "changes"):
        real = getattr(backend, name)
        monkeypatch.setattr(backend, name, lambda *a, n=name, f=real: calls.append(n) or f(*a))
    team.follow()
    eventually(lambda: calls[-10:] == ["changes"] * 10)
    assert "request" in team.kinds("waits")


def test_it_does_not_read_an_event_under_another_policy(team, monkeypatch):
    real, read = watching.GateWatch.look, []
    monkeypatch.setattr(watching.GateWatch, "look", lambda w, e: read.append(e) or real(w, e))
    team.policy()
    team.follow()
    team.settle("before")
    team.ledger.open("other", ["a", "b"])
    team.say("other")
    team.settle("after")
    assert set(read) == {"before", "after"}


def test_on_sigterm_it_starts_nothing_and_records_what_runs(team):
    team.policy()
    team.open("e")
    command = [*COWITNESS, *FOLLOW.split(), "--", "sh", "-c", HOLD]
    with subprocess.Popen(command, cwd=team.folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: team.ran)
            process.send_signal(signal.SIGTERM)
            assert any("stopping" in line for line in process.stderr)
            team.open("late")
        finally:
            for event in ("e", "late"):
                (team.folder / f"go-{event}").touch()
            process.terminate()
        assert "undo is done" in process.stderr.read()
    assert (process.returncode, team.states("e"), team.states("late")) == (0, ["done"], [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{FOLLOW} --wait 1m -- true", "takes no --wait"),
        (f"{FOLLOW} --lookback soon -- true", "soon"),
        (f"{FOLLOW} --when 'rate >' -- true", "bad-condition"),
        (f"{FOLLOW} e -- true", "no command 'e'"),
        (f"{FOLLOW} --as a -- true", "missing-role"),
        (f"{FOLLOW} --policy q -- true", "unknown-policy"),
        (f"{FOLLOW} --action redo -- true", "unlisted-action"),
        (f"{FOLLOW} --as other -- true", "unlisted-actor"),
        ("run e --as actor --policy p --action undo --prefix e -- true", "go with --follow"),
    ],
)
def test_a_mistake_is_refused_at_the_start(team, cli, line, cause):
    team.policy()
    team.ledger.enroll("other", roles=["actor"])
    assert cause in cli(line, code=125).err
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "setting",
    [{"command": []}, {"when": ["rate >"]}, {"arguments": {"command": 1}}, {"lookback": 0}],
)
def test_a_mistake_in_the_table_is_named_by_its_place(team, setting):
    with raises("bad-config") as caught:
        team.make(**setting)
    assert caught.value.message.startswith(f"actors.actor.{min(setting)}")
