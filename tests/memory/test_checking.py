from concurrent.futures import ThreadPoolExecutor

import pytest

from cowitness.ledger import Ledger
from cowitness.memory import SharedMemory
from cowitness.memory.detection import RuleJudge
from cowitness.memory.linking import checking
from tests.memory.company import (
    NINETEENTH,
    THIRTIETH,
    TWELFTH,
    SlowJudge,
    disagree,
    enroll_companies,
    ids,
    open_pilot,
)
from tests.support import eventually, raises


def test_two_agents_disagree_under_one_title_and_a_third_sees_both(ledger):
    ledger.enroll("alice2", "bob2", "charlie")
    memory = SharedMemory(ledger)
    said = {"alice2": "X is true as of 2026-04-20.", "bob2": "X is false as of 2026-04-20."}
    for name, text in said.items():
        memory.add(text, title="X status", room="demo", by=name)

    found = memory.recall("true", by="charlie")

    assert {each.author: each.text for each in found.memories} == said
    assert len(found.matched) == 1
    (conflict,) = found.conflicts
    assert (conflict.relation, conflict.detector) == ("contradicts", "rules")
    assert conflict.version == RuleJudge.version
    assert conflict.score > 0.5 and "false" in conflict.reason
    assert [room.open_conflicts for room in memory.rooms(by="charlie")] == [1]
    assert [each.by for each in ledger.log() if each.kind == "link"] == ["ledger"]


def test_one_key_has_one_value(memory):
    first = memory.add("14:00 UTC", key="Standup", room="pilot", by="alice")
    assert memory.add("3pm CET", key="standup", room="pilot", by="bob").conflicts == []
    assert memory.add("on demand", key="retro", room="pilot", by="bob").conflicts == []

    assert len(memory.add("on demand", key="standup", room="pilot", by="bob").conflicts) == 2
    assert memory.links(first.id)[0].detector == "key"


def test_rooms_are_apart_and_may_leave_an_organisation_to_itself(memory):
    memory.add(THIRTIETH, room="elsewhere", by="alice")
    memory.update_room("pilot", within_orgs=False, by="alice")
    memory.add(TWELFTH, room="pilot", by="alice")
    assert memory.add(NINETEENTH, room="pilot", by="amir").conflicts == []
    assert len(memory.add(THIRTIETH, room="pilot", by="bob").conflicts) == 2

    memory.update_room("pilot", within_orgs=True, by="alice")
    (found,) = memory.scan("pilot", by="bob").conflicts
    assert [each.author for each in found.memories] == ["alice", "amir"]


def test_a_write_never_waits_for_a_judge_and_checking_resumes_later(ledger):
    judge = SlowJudge()
    memory = open_pilot(SharedMemory(ledger, judge=judge))
    first, second, conflict = disagree(memory)

    assert judge.asked == []
    assert set(memory.recall("pilot").unchecked) == {first, second}
    assert memory.room("pilot").unchecked == 2

    done = SharedMemory(ledger, judge=judge).check(by="bea")
    assert (done.examined, ids(done.conflicts)) == (2, [conflict])
    assert (memory.recall("pilot").unchecked, memory.get(first).checked_by) == ([], "house/7")


def test_a_write_cuts_a_long_check_short_and_says_so(memory, monkeypatch):
    monkeypatch.setattr(checking, "QUICK_SECONDS", -1)
    disagree(memory)
    third = memory.add(THIRTIETH, room="pilot", by="bea")
    assert (third.checked, len(third.conflicts)) == (False, 1)

    memory.check()
    assert len(memory.get(third.id).conflicts) == 2


def test_a_write_survives_a_detector_that_cannot_load(memory, monkeypatch):
    monkeypatch.setenv("COWITNESS_DETECTOR", "no_such_module:judge")
    assert not memory.add(TWELFTH, room="pilot", by="alice").checked
    with raises("bad-detector"):
        memory.check()


def test_one_failure_holds_up_no_other_memory_and_quotes_none(ledger):
    memory = open_pilot(SharedMemory(ledger, judge=SlowJudge(fails_on="Poison")))
    disagree(memory)
    poison = memory.add("Poison pilot.", room="pilot", by="bob")

    with raises("check-incomplete") as caught:
        memory.check()

    assert "Poison" not in str(caught.value)
    assert memory.recall("pilot").unchecked == [poison.id]
    assert memory.room("pilot").open_conflicts == 1


def test_a_crash_between_link_and_check_loses_and_repeats_nothing(ledger, memory, monkeypatch):
    sign = checking.Checker._send

    def dying(self, record):
        if record.kind.kind == "memory-check" and record.fields["candidates"]:
            raise KeyboardInterrupt
        return sign(self, record)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checking.Checker, "_send", dying)
        disagree(memory)

    assert len(memory.recall("pilot").unchecked) == 1
    assert (memory.check().examined, len(list(memory.conflicts()))) == (1, 1)
    ledger.verify()


def test_writers_and_checkers_at_once_link_every_pair_once(database, tmp_path):
    keys = tmp_path / "keys"

    def work(day):
        with Ledger(database, keys=keys, by="bob") as own:
            memory = SharedMemory(own)
            memory.add(f"The pilot launches on {day} March.", room="made in the race")
            memory.scan("made in the race")

    with enroll_companies(Ledger.init(database, keys=keys)) as ledger:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(1, 5)))
        kinds = [each.kind for each in ledger.log()]
        assert [kinds.count(kind) for kind in ("room", "link", "memory-check")] == [1, 6, 4]
        ledger.verify()


def test_a_check_judges_a_bounded_number_and_still_finds_an_old_conflict(ledger):
    judge = SlowJudge()
    memory = open_pilot(SharedMemory(ledger, judge=judge))
    old = memory.add(TWELFTH, room="pilot", by="alice")
    for number in range(checking.CANDIDATES + 6):
        memory.add(f"Team {number} meets in March.", room="pilot", by="alice")
    short = memory.add(NINETEENTH, room="pilot", by="bob")
    notes = " ".join(f"Team {number} meets in March." for number in range(10))
    long = memory.add(f"{notes} {THIRTIETH}", room="pilot", by="bob")

    assert len(memory._backend._checker.check(short.id)) == 1
    assert len(judge.asked) == checking.CANDIDATES
    memory._backend._checker.check(long.id)
    assert len(memory.links(old.id)) == 2


def test_a_watcher_checks_in_the_background(ledger):
    memory = open_pilot(SharedMemory(ledger, judge=SlowJudge()))
    with memory.watching():
        _, _, conflict = disagree(memory)
        eventually(lambda: not memory.room("pilot").unchecked)
    assert ids(memory.conflicts()) == [conflict]


def test_a_fragment_is_judged_under_its_title(memory):
    cases = [
        (("Launch date", "12 March"), ("Launch date", "19 March"), True),
        (("Release day", "Friday"), ("Release day", "Monday"), True),
        (("db-1", "Status: down"), ("db-1", "Status: up"), True),
        (("db-1", "Status: down"), ("db-2", "Status: up"), False),
        (("Launch date", "12 March"), ("Audit date", "19 March"), False),
        (("Notes on db-1", TWELFTH), ("Notes on db-2", NINETEENTH), True),
    ]
    for room, (*notes, conflict) in enumerate(cases):
        for title, text in notes:
            added = memory.add(text, title=title, room=f"room {room}", by="alice")
        assert bool(added.conflicts) == conflict, notes


def test_a_judge_may_ask_for_few_candidates(ledger):
    judge = SlowJudge()
    judge.candidates = 1
    memory = open_pilot(SharedMemory(ledger, judge=judge))
    for text in (TWELFTH, "Lunch is at noon.", "Tea is at four.", NINETEENTH):
        memory.add(text, room="pilot", by="alice")
    memory.check()
    assert (len(judge.asked), judge.asked[-1]) == (3, (TWELFTH, NINETEENTH))
