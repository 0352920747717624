import signal
import subprocess
import sys
from collections import Counter

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.consensus.format import limits
from cowitness.ledger import Ledger
from cowitness.ledger.importing import ImportOptions, import_files, importer
from cowitness.signing.keys import PrivateKey
from tests.support import raises

TABLE = "event,agent,cause\ne1,A,disk\ne1,b,disk\ne1,new,dns\ne2,a,disk\ne2,b,dns\ne2,new,\n"


@pytest.fixture
def load(ledger, tmp_path):
    def run(content, **settings):
        file = tmp_path / "table.csv"
        file.write_text(content, encoding="utf-8")
        return import_files(ledger, file, **settings)

    return run


def test_rows_become_imported_testimony_and_verdicts(database, tmp_path):
    file = tmp_path / "table.csv"
    file.write_text(TABLE)
    with Ledger.init(database, keys=tmp_path / "keys") as ledger:
        ledger.enroll("a", "b")
        report = import_files(ledger, [file])
        first, second = ledger.events()
    assert (first.claim, first.dissenters, first.imported) == ({"cause": "disk"}, ["new"], True)
    assert [each.name for each in first.witnesses] == ["a", "b", "new"]
    assert all(said.imported for each in first.witnesses for said in each.statements)
    assert (second.verdict, second.witnesses[2].state) == ("DIVERGENCE_ESCALATED", "abstained")
    assert (report.new_events, report.new_rows, report.enrolled) == (2, 6, ["new"])


def test_typed_fields_agree_across_spellings_and_keep_them(ledger, load):
    ledger.add_policy(ConsensusPolicy(name="typed", fields={"at": "datetime"}, zone="Asia/Tokyo"))
    load("event,agent,at\ne,a,2026-03-04 9:00 AM\ne,b,2026-03-04T00:00:00Z\n", policy="typed")
    status = ledger.status("e")
    assert status.claim == {"at": "2026-03-04T00:00:00Z"}
    spelled = [each.statements[0].spelled for each in status.witnesses]
    assert spelled == [{"at": "2026-03-04 9:00 AM"}, {}]


def test_the_reported_verdicts_are_the_ledgers(ledger, load):
    ledger.enroll("twin1", "twin2", group="one model")
    table = TABLE + "alone,a,x\ntwins,twin1,x\ntwins,twin2,x\nmute,a,\nmute,b,\n"
    ledger.add_policy(ConsensusPolicy(name="grouped", groups_count_once=True))
    written, found = (load(table, policy="grouped").verdicts for _ in range(2))
    assert written == found == Counter(each.verdict for each in ledger.events())
    assert (len(written), written["CONSENSUS_FAILED"]) == (4, 2)


def test_importing_again_adds_nothing_whatever_has_happened_since(ledger, load):
    load(TABLE)
    ledger.attest("e1", {"cause": "dns"}, by="b", amend=True)
    ledger.erase("e2", reason="asked to")
    ledger.revoke("new", reason="retired")
    before = ledger.checkpoint()
    header, *rows = TABLE.splitlines()
    report = load("\r\n".join([header.upper(), *reversed(rows)]))
    assert (report.events, report.new_events, ledger.checkpoint()) == (2, 0, before)
    assert "erased" in report.notes[0]


FAULTS = {
    "another claim": ("import-conflict", "e1,a,dns\ne1,b,disk\ne1,new,dns"),
    "fewer witnesses": ("import-conflict", "e1,a,disk\ne1,b,disk"),
    "more witnesses": ("import-conflict", "e1,a,disk\ne1,b,disk\ne1,new,dns\ne1,c,dns"),
    "another policy": ("import-conflict", "strict,a,disk"),
    "a live event": ("import-conflict", "live,a,disk"),
    "a key held elsewhere": ("no-private-key", "e,remote,x"),
    "not a witness": ("missing-role", "e,oracle,x"),
    "revoked": ("revoked", "e,d,x"),
    "the ledger's name": ("name-taken", "e,Ledger,x"),
    "a long name": ("bad-name", f"e,{'n' * 101},x"),
    "a long id": ("bad-name", f"{'e' * 201},a,x"),
    "a control character": ("bad-name", "e\x1b[2J,a,x"),
    "a large claim": ("too-large", f"e,a,{'x' * limits.CLAIM_BYTES}"),
    "many witnesses": ("too-large", "\n".join(f"e,w{n},x" for n in range(limits.WITNESSES + 1))),
    "long names": ("too-large", "\n".join(f"e,{n:0100},x" for n in range(700))),
}


def test_a_fault_in_the_last_batch_stops_the_import_before_the_first(ledger, load, monkeypatch):
    load(TABLE)
    ledger.open("live", ["a"])
    ledger.open("strict", ["a"], policy="unanimous")
    ledger.enroll("remote", key=PrivateKey.generate().public)
    ledger.revoke("d", reason="retired")
    before = ledger.checkpoint()
    monkeypatch.setattr(importer, "_BATCH_ROWS", 1)
    for fault, (code, rows) in FAULTS.items():
        with raises(code) as caught:
            load(f"event,agent,cause\nsound,newcomer,x\n{rows}")
        assert "table.csv, row 3: " in caught.value.message, fault
        assert ledger.checkpoint() == before, fault


def test_a_policy_that_the_table_cannot_meet_stops_it(ledger, load):
    for number, (code, settings) in enumerate(
        [
            ("oracle-required", {"require_oracle": True}),
            ("evidence-required", {"require_evidence": True}),
            ("wrong-panel", {"panel": ("a", "b")}),
            ("not-permitted", {"witnesses": ("a", "b")}),
            ("not-permitted", {"openers": ("a",)}),
        ]
    ):
        ledger.add_policy(ConsensusPolicy(name=f"own-{number}", **settings))
        before = ledger.checkpoint()
        with raises(code):
            load(TABLE, policy=f"own-{number}")
        assert ledger.checkpoint() == before


def test_claims_fit_up_to_the_ledgers_limits(ledger, load):
    def wide(event, fields, cell):
        names = ",".join(f"f{n}" for n in range(fields))
        return f"event,agent,{names}\n{event},a,{','.join([cell] * fields)}"

    load(wide("fits", limits.FIELDS, "x" * 4096))
    assert len(ledger.status("fits").claim) == limits.FIELDS
    with raises("too-large") as caught:
        load(wide("over", limits.FIELDS + 1, "x"))
    assert caught.value.message.endswith("The claim has 257 fields. The limit is 256.")


def test_an_event_with_too_many_witnesses_is_named(load):
    with raises("too-large") as caught:
        load(f"event,agent,cause\n{FAULTS['many witnesses'][1]}")
    assert caught.value.message.endswith("The event 'e' has 1,025 witnesses. The limit is 1,024.")


KILLED_IN_THE_SECOND_BATCH = """
import itertools, os, signal, sys
from cowitness.ledger import Ledger
from cowitness.ledger.importing import import_files, importer

importer._BATCH_ROWS, testify, rows = 6, importer.Drafts.testify, itertools.count(1)
importer.Drafts.testify = lambda *row: (
    testify(*row) if next(rows) < 11 else os.kill(os.getpid(), signal.SIGKILL)
)
import_files(Ledger(sys.argv[1]), sys.argv[2])
"""


def test_a_killed_import_leaves_whole_events_and_resumes(ledger, tmp_path):
    file, events = tmp_path / "table.csv", 7
    rows = (f"e{n},{agent},{n}\n" for agent in "abc" for n in range(events))
    file.write_text("event,agent,n\n" + "".join(rows))
    command = [sys.executable, "-c", KILLED_IN_THE_SECOND_BATCH, tmp_path / "ledger", file]
    assert subprocess.run(command).returncode == -signal.SIGKILL

    report = import_files(ledger, file)
    assert report.new_events == events - 2
    kinds = Counter(entry.kind for entry in ledger.log())
    assert (kinds["manifest"], kinds["recollection"]) == (events, 3 * events)
    assert report.verdicts == {"CONSENSUS_REACHED": events}


def test_the_command_names_the_way_out_and_takes_it(cli, tmp_path):
    (tmp_path / "p.toml").write_text('name = "typed"\n[fields]\nday = "date"\n')
    (tmp_path / "t.csv").write_text(
        "Ticket;Model;Day;Cost\nt1;a;03/04/2026;1\nt1;b;2026-04-03;2\nt1;c;unknown;3\n"
    )
    cli("init")
    cli("policy add p.toml")
    command = "import t.csv --policy typed --event-column ticket --agent-column model --ignore cost"
    stopped = cli(command, code=2).err
    assert "t.csv, row 2, column day" in stopped
    assert "--date-order" in stopped
    assert "'dmy', 'mdy'" in cli(f"{command} --date-order ymd", code=2).err

    command += " --date-order dmy --skip-unreadable"
    printed = cli(command)
    assert "Skipped 1 unreadable cell," in printed.out
    assert printed.err == ""
    assert cli("status t1 --json").json["claim"] == {"day": "2026-04-03"}
    again = cli(f"{command} --json").json
    assert (again["events"], again["new_events"], again["unreadable"]) == (1, 0, 1)


@pytest.mark.parametrize("compare", ["whole", "fields"])
def test_rows_that_lost_different_values_do_not_agree_on_the_rest(ledger, load, compare):
    ledger.add_policy(ConsensusPolicy(name="sums", compare=compare, fields={"sum": "number"}))
    table = "event,agent,sum,note\ne,a,$500,x\ne,b,$900,x\ne,c,700,x\n"
    report = load(table, policy="sums", options=ImportOptions(skip_unreadable=True))
    assert (report.unreadable, report.verdicts) == (2, {"CONSENSUS_FAILED": 1})
