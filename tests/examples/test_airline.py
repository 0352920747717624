"""The airline example: its counts on a real agent's calls, and each rule on invented ones."""

import json
import os
import subprocess
import sys
from contextlib import closing
from importlib import import_module
from itertools import islice
from pathlib import Path

import pytest

from tests.support import ROOT

EXAMPLE = ROOT / "examples/airline"
RAN, REFUSED, ASKS, HALTS = "ran", "condition-failed", "needs-approval", "halted"
PERSON = {"first_name": "A", "last_name": "B", "dob": "1990-01-01"}


def leg(route, status="available"):
    places = {"origin": route[:3], "destination": route[4:]}
    return {"flight_number": route, "date": "2024-05-20", "status": status, **places}


DIRECT, VIA = [leg("JFK-SEA")], [leg("JFK-ATL"), leg("ATL-SEA")]
ROUND = [*DIRECT, leg("SEA-JFK")]
CANCELLED, DELAYED = [leg("JFK-SEA", "cancelled")], [leg("JFK-SEA", "delayed")]
TRIP = {"origin": "JFK", "destination": "SEA", "flight_type": "one_way", "cabin": "economy"}
BOOKED = TRIP | {
    "reservation_id": "R",
    "user_id": "u",
    "flights": DIRECT,
    "passengers": [PERSON] * 2,
    "created_at": "2024-05-01T00:00:00",
    "total_baggages": 1,
    "insurance": "no",
    "changed": False,
}


def row(tool, arguments, membership="regular", agreeing=2, **booked):
    """`agreeing` is how many other runs made the call, and `booked` changes the reservation."""
    asked = arguments.get("flights", [])
    if asked:
        arguments["flights"] = [{key: e[key] for key in ("flight_number", "date")} for e in asked]
    records = {"membership": membership, "reservations": [BOOKED | booked], "asked_flights": asked}
    return {"tool": tool, "arguments": arguments, "agreeing": agreeing, **records}


def book(pay=("credit_card",), membership="regular", bags=(0, 0), **arguments):
    usual = TRIP | {"flights": DIRECT, "passengers": [PERSON]}
    usual |= {"total_baggages": bags[0], "nonfree_baggages": bags[1]}
    paid = [{"payment_id": f"{kind}_{n}", "amount": 10} for n, kind in enumerate(pay)]
    return row("book_reservation", usual | {"payment_methods": paid} | arguments, membership)


def cancel(**facts):
    return row("cancel_reservation", {"reservation_id": "R"}, **facts)


def change(to, into="economy", pay="gift_card_1", **facts):
    arguments = {"reservation_id": "R", "cabin": into, "flights": to, "payment_id": pay}
    return row("update_reservation_flights", arguments, **facts)


def bags(total, nonfree, **facts):
    arguments = {"reservation_id": "R", "total_baggages": total, "nonfree_baggages": nonfree}
    return row("update_reservation_baggages", arguments, **facts)


def seat(*people):
    return row("update_reservation_passengers", {"reservation_id": "R", "passengers": people})


def certificate(amount, **facts):
    return row("send_certificate", {"user_id": "u", "amount": amount}, **facts)


CASES = {
    "five passengers": (RAN, book(passengers=[PERSON] * 5)),
    "six passengers": (REFUSED, book(passengers=[PERSON] * 6)),
    "no birth date": (REFUSED, book(passengers=[PERSON | {"dob": ""}])),
    "most payments": (RAN, book(["certificate", "credit_card", *["gift_card"] * 3])),
    "two certificates": (REFUSED, book(["certificate"] * 2)),
    "two credit cards": (REFUSED, book(["credit_card"] * 2)),
    "four gift cards": (REFUSED, book(["gift_card"] * 4)),
    "a cheque": (REFUSED, book(["cheque"])),
    "booking a delayed flight": (REFUSED, book(flights=DELAYED)),
    "booking half a round trip": (REFUSED, book(flight_type="round_trip")),
    "booking a round trip": (RAN, book(flight_type="round_trip", flights=ROUND)),
    "booking a paid bag": (RAN, book(bags=(2, 1))),
    "charging for a free bag": (REFUSED, book(membership="gold", bags=(3, 1))),
    "booked 24 hours ago": (RAN, cancel(created_at="2024-05-14T15:00:00")),
    "booked a second earlier": (ASKS, cancel(created_at="2024-05-14T14:59:59")),
    "the airline cancelled": (RAN, cancel(flights=CANCELLED)),
    "cancelling business": (RAN, cancel(cabin="business")),
    "cancelling with insurance": (RAN, cancel(insurance="yes")),
    "cancelling as a gold member": (ASKS, cancel(membership="gold", flights=DELAYED)),
    "a flight has landed": (REFUSED, cancel(cabin="business", flights=[leg("JFK-SEA", "landed")])),
    "a flight is flying": (REFUSED, cancel(cabin="business", flights=[leg("JFK-SEA", "flying")])),
    "other flights": (RAN, change(VIA)),
    "other flights in basic economy": (REFUSED, change(VIA, cabin="basic_economy")),
    "an upgrade from basic economy": (RAN, change(DIRECT, cabin="basic_economy")),
    "another origin": (REFUSED, change([leg("LGA-SEA")])),
    "another destination": (REFUSED, change([leg("JFK-LAX")])),
    "another type of trip": (REFUSED, change(ROUND)),
    "changing to a delayed flight": (REFUSED, change([leg("JFK-ATL", "delayed"), VIA[1]])),
    "keeping a delayed flight": (RAN, change(DELAYED, flights=DELAYED)),
    "upgrading a delayed flight": (REFUSED, change(DELAYED, "business", flights=DELAYED)),
    "changing with a certificate": (REFUSED, change(VIA, pay="certificate_1")),
    "adding free bags": (RAN, bags(4, 0, membership="silver")),
    "adding a paid bag": (RAN, bags(3, 1)),
    "not charging for a bag": (REFUSED, bags(3, 0)),
    "removing a bag": (REFUSED, bags(0, 0)),
    "a lorry load of bags": (ASKS, bags(30, 28)),
    "another passenger": (RAN, seat(PERSON, PERSON | {"first_name": "C"})),
    "one passenger fewer": (REFUSED, seat(PERSON)),
    "a nameless passenger": (REFUSED, seat(PERSON, {})),
    "compensating a member": (RAN, certificate(200, flights=CANCELLED, membership="silver")),
    "compensating the insured": (RAN, certificate(200.0, flights=CANCELLED, insurance="yes")),
    "compensating business": (RAN, certificate(200, flights=CANCELLED, cabin="business")),
    "compensating anyone else": (REFUSED, certificate(200, flights=CANCELLED)),
    "compensating too much": (REFUSED, certificate(201, flights=CANCELLED, insurance="yes")),
    "a delay and a change": (RAN, certificate(100, flights=DELAYED, insurance="yes", changed=True)),
    "a delay alone": (REFUSED, certificate(100, flights=DELAYED, insurance="yes")),
    "no disruption": (REFUSED, certificate(100, membership="gold")),
    "one other run agrees": (ASKS, cancel(cabin="business", agreeing=1)),
    "no other run agrees": (ASKS, change(VIA, agreeing=0)),
    "an unknown reservation": (HALTS, cancel(reservation_id="other")),
    "no records": (HALTS, cancel() | {"reservations": None}),
    "an unknown flight": (HALTS, change(VIA) | {"asked_flights": []}),
    "no arguments": ("bad-call", row("cancel_reservation", {})),
    "an unknown tool": ("denied-tool", row("delete_user", {"user_id": "u"})),
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """Each case is a task. The calls of its other runs come last, and are not replayed."""
    own = [each | {"task": name, "run": 0} for name, (_, each) in CASES.items()]
    others = [each | {"run": 1 + n} for each in own for n in range(each["agreeing"])]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("airline"))
        patch.syspath_prepend(EXAMPLE)
        patch.setattr(sys, "dont_write_bytecode", True)
        example, file = import_module("replay"), Path("calls.jsonl")
        rows = example.read(written(file, own + others))
        with example.set_up() as ledger, closing(example.replay(rows, ledger)) as replay:
            found = dict(zip(CASES, islice(replay, len(CASES)), strict=True))
        held = {key.parent.name for key in Path("agent-keys").glob("*/*.pem")}
    assert held == {"agent", "ledger"}
    return found


def written(path, rows):
    path.write_text("".join(json.dumps({"right": True} | each) + "\n" for each in rows))
    return path


def run(calls, folder):
    """As a user with a ledger of their own runs it. It must leave `folder` empty."""
    folder.mkdir()
    places = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME", "COWITNESS_KEYS"), str(folder))
    command = [sys.executable, EXAMPLE / "replay.py", calls]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | places, capture_output=True, text=True, timeout=600
    )
    assert not list(folder.iterdir())
    return done


def counts(done):
    assert (done.returncode, done.stderr) == (0, "")
    assert "The export verifies" in done.stdout
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("case", CASES)
def test_each_rule_of_the_airline(answers, case):
    assert answers[case] == CASES[case][0]


def test_a_repeat_runs_once_and_other_runs_must_have_the_same_amount(tmp_path):
    calls = [(0, 3, 1), (0, 3, 1), (1, 3, 1), (2, 3, 1), (3, 4, 2), (4, 3, 1)]
    rows = [bags(*each) | {"task": 1, "run": n, "right": n > 0} for n, *each in calls]
    done = run(written(tmp_path / "calls.jsonl", rows), tmp_path / "work")
    assert counts(done) == {"wrong_ran": 1, "right_ran": 3, "wrong": 2, "right": 4}
    assert "already-done" in done.stdout


def test_a_row_that_is_no_call_is_named(tmp_path):
    done = run(written(tmp_path / "calls.jsonl", [{"task": 1}]), tmp_path / "work")
    assert (done.returncode, "line 1 needs" in done.stderr) == (2, True)


def test_few_of_a_real_agents_wrong_calls_run_and_most_right_ones_do(shared, tmp_path):
    found = counts(run(shared / "agent-calls/calls.jsonl", tmp_path / "work"))
    assert (found["wrong"], found["right"]) == (40, 62)
    assert found["wrong_ran"] <= 3
    assert found["right_ran"] >= 38


@pytest.mark.slow
def test_its_own_policies_would_change_no_real_call(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    example = import_module("replay")
    with example.set_up() as ledger:
        answers = list(example.replay(example.read(shared / "agent-calls/calls.jsonl"), ledger))
        trial = ledger.test_policy(*example.POLICIES)
    assert trial.calls == []
    assert (trial.after["run"], trial.after["ask"]) == (answers.count(RAN), answers.count(ASKS))
