"""Users' own verifiers and oracles, as functions and as commands."""

import asyncio
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from cowitness.ledger import Evidence
from cowitness.ledger.judging import Answer, Command, Finding, Question
from tests.disputes.scenes import ORDERED, RECEIVED, disputed, standing, waiting
from tests.gate.scenes import stage
from tests.support import eventually, raises


def shell(script):
    return Command("sh", "-c", script)


def says(answer):
    return Command("printf", "%s", json.dumps(answer))


def reads_notes(brief):
    (best,) = (c for c in brief.claims if any(b"received" in e.data for e in c.evidence))
    return Finding("upheld", "a count beats an order", best)


async def reads_notes_later(brief):
    await asyncio.sleep(0)
    return reads_notes(brief)


def is_running(pid_file):
    listing = ["ps", "-o", "stat=", "-p", Path(pid_file).read_text().strip()]
    if Path("/proc/self").exists():
        listing = ["cut", "-d ", "-f3", f"/proc/{listing[-1]}/stat"]
    return subprocess.run(listing, capture_output=True).stdout.strip()[:1] not in (b"", b"Z")


@pytest.mark.parametrize("verifier", [reads_notes, reads_notes_later])
def test_a_function_judges_a_brief(ledger, verifier):
    disputed(ledger)
    answered = ledger.judge("e", verifier, by="verifier")
    assert (answered.result, answered.claim) == ("upheld", RECEIVED)
    assert standing(ledger) == ("CONSENSUS_REACHED", "verifier", RECEIVED)


def test_a_crash_or_nonsense_decides_nothing_and_goes_to_a_person(ledger):
    good = json.dumps({"result": "upheld", "claim": "A", "reason": "sure"})
    failures = [
        (lambda brief: 1 / 0, "ZeroDivisionError"),
        (lambda brief: sys.exit(0), "SystemExit"),
        (lambda brief: "A", "not a finding"),
        (lambda brief: Finding("upheld", "sure"), "names a claim"),
        (lambda brief: Finding("upheld", "sure", "Z"), "not 'Z'"),
        (lambda brief: Finding("upheld", " ", "A"), "needs a reason"),
        (shell(f"echo '{good}'; exit 3"), "exited with 3"),
        (shell(f"echo '{good}'; kill -KILL $$"), "Signal 9"),
        (shell(f"echo '{good}' '{good.replace('A', 'B')}'"), "two different answers"),
        (shell("printf '\\377'"), "cannot be used"),
        (Command("true"), "cannot be used"),
        (Command("yes"), "MiB"),
        (says(["A"]), "not a JSON object"),
        (says({"result": "upheld", "claim": "A"}), "It takes"),
        (says({"result": "upheld", "claim": ["A"], "reason": "sure"}), "cannot be used"),
        (says({"result": "guilty", "reason": "sure"}), "cannot be used"),
    ]
    for number, (verifier, cause) in enumerate(failures):
        disputed(ledger, event := str(number))
        answered = ledger.judge(event, verifier, by="verifier")
        assert (answered.result, cause in answered.reason) == ("unable", True), answered
        assert standing(ledger, event) == ("DIVERGENCE_ESCALATED", "no-finding", None)


def test_a_late_answer_is_dropped_and_the_verifier_may_come_back_once(ledger):
    disputed(ledger)
    go = threading.Event()
    late = ledger.judge("e", lambda b: go.wait(60) and reads_notes(b), budget=0.05, by="verifier")
    go.set()
    assert (late.result, late.reason) == ("unable", "It gave no answer within 0.05 s.")
    assert waiting(ledger) == ["e"]
    with raises("already-found") as caught:
        ledger.judge("e", Command("false"), by="verifier")
    assert "exited with 1" in caught.value.message
    ledger.judge("e", reads_notes, by="verifier")
    assert waiting(ledger) == []


def test_the_callers_own_mistakes_sign_nothing(ledger):
    disputed(ledger)
    with raises("no-such-command"):
        Command("no-such-program")
    with raises("bad-record"):
        ledger.judge("e", ["python", "check.py"], by="verifier")
    with raises("bad-duration"):
        ledger.judge("e", reads_notes, budget=0, by="verifier")
    with raises("not-an-oracle"):
        ledger.consult("e", lambda question: pytest.fail("it was asked"), by="a")
    assert standing(ledger)[0] == "PENDING"


READS_FILES = """
import json, os, pathlib, sys
brief = json.load(sys.stdin)
files = {e["path"]: c["label"] for c in brief["claims"] for e in c["evidence"]}
modes = [os.stat(p).st_mode & 0o777 for p in (*files, os.path.dirname(min(files)))]
json.dump([brief, modes, list(os.environ)], open("seen.json", "w"))
(best,) = (label for path, label in files.items() if "received" in open(path).read())
print(json.dumps({"result": "upheld", "claim": best, "reason": "a count beats an order"}))
"""


def test_a_command_gets_private_files_under_safe_names_and_no_secrets(ledger, cli, monkeypatch):
    ledger.open("e", ["a", "b"], policy="evidence")
    ledger.attest("e", ORDERED, by="a", evidence=Evidence(data=b"ordered", name="../../x.$(id)"))
    ledger.attest("e", RECEIVED, by="b", evidence=Evidence(data=b"received", name="-rf /.txt"))
    monkeypatch.setenv("COWITNESS_PASSPHRASE", "secret")
    answered = cli("judge e --as verifier --budget 1m --json --", sys.executable, "-c", READS_FILES)
    assert answered.json["claim"] == RECEIVED == standing(ledger)[2]
    brief, modes, environment = json.loads(Path("seen.json").read_text())
    paths = {c["claim"]["units"]: Path(c["evidence"][0]["path"]) for c in brief["claims"]}
    assert (paths[500].name[1:], paths[480].name[1:]) == ("-1", "-1.txt")
    assert not paths[500].parent.exists()
    assert (brief["budget"], modes) == (60, [0o600, 0o600, 0o700])
    assert not [name for name in environment if name.startswith("COWITNESS")]


def test_judge_all_takes_each_brief_that_waits(ledger, cli):
    disputed(ledger, "one")
    disputed(ledger, "two")
    line = "judge --all --as verifier --json -- echo", '{"result": "equal", "reason": "same"}'
    assert [each["event"] for each in cli(*line).lines] == ["one", "two"] == waiting(ledger)
    assert cli(*line).out == ""
    cli("judge --as verifier -- true", code=2)


@pytest.mark.parametrize(
    ("then", "budget", "code", "results"),
    [
        ("wait", "1s", 0, ["unable"]),
        ("""echo '{"result": "equal", "reason": "same"}'""", "1m", 0, ["equal"]),
        ("sleep 0.1; kill -TERM $PPID; wait", "1m", 130, []),
    ],
)
def test_nothing_that_a_command_started_outlives_it(ledger, cli, then, budget, code, results):
    disputed(ledger)
    script = f"sleep 120 & echo $! > pid; {then}"
    cli(f"judge e --as verifier --budget {budget} -- sh -c", script, code=code)
    eventually(lambda: not is_running("pid"))
    assert [finding.result for finding in ledger.status("e").findings] == results


def test_an_oracle_is_told_the_fields_but_no_values_and_overrules(ledger):
    stage(ledger, ORDERED, ORDERED, oracles=["oracle"])
    asked = []

    def scales(question):
        asked.append(question)
        return Answer(RECEIVED, [Evidence(output="480 units")])

    assert ledger.consult("e", scales, by="oracle").claim == RECEIVED
    assert asked == [Question("e", ["units"])]
    assert standing(ledger) == ("CONSENSUS_REACHED", "oracle", RECEIVED)
    assert ledger.status("e").oracles[0].statements[0].evidence == [{"output": "480 units"}]


def test_an_oracle_without_a_claim_signs_the_cause_and_the_event_goes_to_a_person(ledger):
    failures = [
        (lambda question: None, "does not know"),
        (lambda question: {}["units"], "KeyError"),
        (lambda question: {"units": float("nan")}, "cannot be used"),
        (lambda question: Answer(RECEIVED, [Path(__file__)]), "not a list of Evidence"),
        (says({"claim": None}), "does not know"),
        (says({"error": "down"}), 'Print {"claim"'),
        (says({"claim": {}}), "at least one field"),
        (says({"claim": RECEIVED, "evidence": [{"path": __file__}]}), "Evidence is a list"),
        (Command("sleep", "60"), "within"),
    ]
    for number, (oracle, cause) in enumerate(failures):
        stage(ledger, ORDERED, ORDERED, event=str(number), policy="oracle", oracles=["oracle"])
        budget = 0.05 if cause == "within" else 60
        answered = ledger.consult(str(number), oracle, budget=budget, by="oracle")
        result, details = "failed", {"reason": answered.reason}
        if cause == "does not know":
            result, details = "abstained", {"evidence": [{"output": answered.reason}]}
        assert (answered.result, cause in answered.reason) == (result, True), answered
        assert ledger.explain(str(number))[-2].details == details
    assert len(waiting(ledger)) == len(failures)


def test_an_oracle_may_answer_after_failing_but_a_failure_withdraws_nothing(ledger, cli):
    stage(ledger, ORDERED, ORDERED, policy="oracle", oracles=["oracle"])
    assert "failed" in cli("consult e --as oracle -- false", code=2).out
    answer = {"claim": RECEIVED, "evidence": [{"uri": "erp://po/7"}]}
    cli("consult e --as oracle -- echo", json.dumps(answer))
    assert "no-answer" in cli("consult e --as oracle --amend -- false", code=2).err
    changed = json.dumps({"claim": ORDERED})
    assert "changed-claim" in cli("consult e --as oracle -- echo", changed, code=2).err
    assert standing(ledger) == ("CONSENSUS_REACHED", "oracle", RECEIVED)
    cli("consult e --as oracle --amend -- echo", changed)
    assert standing(ledger)[2] == ORDERED


def test_a_verifier_and_an_oracle_work_through_a_server_with_one_key_each(ledger, server):
    disputed(ledger, oracles=["oracle"])
    assert server.client("oracle").consult("e", Command("false")).result == "failed"
    assert server.client("verifier").judge("e", reads_notes).claim == RECEIVED
    assert server.client("resolver").explain("e") == ledger.explain("e")
