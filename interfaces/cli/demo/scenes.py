"""The demo's scenes. They run in the demo's own folder."""

import re
import shutil
from pathlib import Path
from typing import Any

from cowitness.interfaces.cli.demo.stage import Stage
from cowitness.ledger import Brief, Evidence
from cowitness.ledger.judging import Finding

_MONITORS = ("metrics", "logs", "traces")
_FAULT_FOUND, _FAILED, _HALTED = 1, 2, 3

_ORDER = "PURCHASE ORDER 7731\nItem: 2 TB drive\nOrdered: 500\n"
_NOTE = "DELIVERY NOTE for order 7731\nItem: 2 TB drive\nCounted at the dock: 480\n"
_POLICY = """name = "outage"
fields.error_rate = { type = "number", within = 0.005 }
actions.fail-over = { when = ["error_rate > 0.5"] }
actions.shed-load = { when = ["error_rate > 0.05"], approvals = 1 }
"""
_ACT = "run outage --as deployer --policy outage --action {0} -- touch {0}.done"
_ROLLBACK = (
    "run last-good --as deployer --policy unanimous --action rollback \\\n"
    "    --when \"release in ['v40', 'v41']\" \\\n"
    "    -- sh -c 'echo \"$COWITNESS_CLAIM\" >> rollbacks.log'"
)

NEXT = (
    "cowitness events",
    "cowitness explain last-good",
    "cowitness disputes",
    "cowitness resolve first-error --as on-call --accept logs --reason 'read the raw log'",
    "cowitness run first-error --as deployer --policy majority --action report "
    """--expect '{"at": "14:07"}' -- echo sent""",
    "cowitness verify --trust ledger.key --since export/checkpoint",
    "cowitness --help",
)


def cast(stage: Stage) -> None:
    ledger = stage.ledger
    ledger.enroll(*_MONITORS, "buyer", "warehouse")
    ledger.enroll("database", roles=["oracle"])
    ledger.enroll("deployer", roles=["actor"])
    ledger.enroll("checker", roles=["verifier"])
    ledger.enroll("on-call", roles=["resolver"], human=True)


def _agreement(stage: Stage) -> None:
    policy = Path("outage.toml")
    policy.write_text(_POLICY)
    stage.ledger.add_policy(policy)
    stage.show(f"cat {policy}", policy.read_text())
    _testify(stage, "outage", "error_rate", 0.071, 0.07, "7.2%", policy="outage")
    stage.run("status outage")
    stage.expect_verdict("outage", "unanimous", {"error_rate": 0.071})


def _condition(stage: Stage) -> None:
    stage.expect_refusal(_ACT.format("fail-over"), "condition-failed")


def _approval(stage: Stage) -> None:
    stage.expect_refusal(_ACT.format("shed-load"), "needs-approval")
    stage.run("approve outage --action shed-load --as on-call --reason 'go ahead'")
    stage.run(_ACT.format("shed-load"))
    done = [each.name for each in Path().glob("*.done")]
    stage.show("ls *.done", "\n".join(done))
    stage.expect(done, ["shed-load.done"])


def _split(stage: Stage) -> None:
    stage.tell("Which region? The majority decides, and the dissent stays on record.")
    _testify(stage, "region", "region", "eu-west", "us-east", "eu-west")
    stage.run("status region")
    stage.expect_verdict("region", "majority", {"region": "eu-west"}, "logs")


def _oracle(stage: Stage) -> None:
    stage.tell(
        "How many orders were lost? Two agents read the same stale cache, and outvote the third. "
        "Then the database, named as this event's oracle, answers. A new receipt supersedes theirs."
    )
    _testify(stage, "lost-orders", "orders", 0, 0, 37, oracles=["database"])
    stage.expect_verdict("lost-orders", "majority", {"orders": 0}, "traces")
    stage.ledger.attest("lost-orders", {"orders": 37}, by="database")
    stage.run("status lost-orders")
    stage.expect_verdict("lost-orders", "oracle", {"orders": 37}, "metrics", "logs")


def _escalation(stage: Stage) -> None:
    stage.tell(
        "When was the first error? Three agents, three answers. Nothing is averaged, and the first "
        "to speak does not win: the event halts and waits for a person."
    )
    _testify(stage, "first-error", "at", "14:02", "14:07", "13:55")
    stage.run("status first-error", code=_HALTED)
    stage.expect([each.event for each in stage.ledger.disputes()], ["first-error"])


def _rollback(stage: Stage) -> None:
    stage.tell("Which release was the last good one? A rollback needs all three, and they differ.")
    _testify(stage, "last-good", "release", "v42", "v42", "v41", policy="unanimous")
    stage.run("status last-good", code=_HALTED)
    stage.tell("So the gate does not let the rollback start.")
    stage.expect_refusal(_ROLLBACK, "halted")
    stage.expect(Path("rollbacks.log").exists(), False)
    stage.tell("The person on call looks into it, and rules.")
    stage.run("resolve last-good --as on-call --accept traces --reason 'v42 has the bug too'")
    stage.tell("Now the rollback runs, and is handed the claim that stands. A retry is refused.")
    stage.run(_ROLLBACK)
    stage.expect_refusal(_ROLLBACK, "already-done")
    ran = Path("rollbacks.log").read_text()
    stage.show("cat rollbacks.log", ran)
    stage.expect(ran, '{"release": "v41"}\n')


def _failure(stage: Stage) -> None:
    stage.tell(
        "Has the queue drained? All three must agree. Two say yes, and the third one's probe "
        "crashes. A failure is not consent, so the event halts."
    )
    ledger, drained = stage.ledger, {"drained": True}
    ledger.open("queue", _MONITORS, policy="unanimous")
    for monitor in _MONITORS[:2]:
        ledger.attest("queue", drained, by=monitor)
    stage.run("witness queue --as traces -- sh -c 'exit 1'", code=_FAILED)
    stage.run("status queue", code=_HALTED)
    stage.tell("Once the probe is mended, all three are asked again.")
    stage.run("reopen queue --reason 'the probe is mended'")
    for monitor in _MONITORS:
        ledger.attest("queue", drained, by=monitor)
    stage.run("events --prefix queue")
    stage.expect_verdict("queue", "unanimous", drained)


def _delivery(stage: Stage) -> None:
    stage.tell(
        "Elsewhere, the buyer's agent says that 500 drives arrived, and the warehouse's says 480. "
        "Under the evidence policy each cites a document, and a verifier gets a brief with no "
        "names, no counts and no hint of who spoke first."
    )
    ledger = stage.ledger
    ledger.open("delivery", ["buyer", "warehouse"], policy="evidence")
    for name, drives, file, text in (
        ("buyer", 500, Path("order.txt"), _ORDER),
        ("warehouse", 480, Path("delivery-note.txt"), _NOTE),
    ):
        file.write_text(text)
        ledger.attest("delivery", {"received": drives}, by=name, evidence=Evidence.file(file))
    stage.run("brief delivery --as checker")
    stage.tell("The verifier, here a few lines of Python, reads both and signs its finding.")
    ledger.judge("delivery", _read_the_documents, by="checker")
    stage.run("status delivery")
    stage.expect_verdict("delivery", "verifier", {"received": 480}, "buyer")


def _audit(stage: Stage) -> None:
    stage.tell("An auditor gets an export and one public key, and recomputes every verdict.")
    Path("ledger.key").write_text(f"{stage.ledger.key()}\n")
    stage.run("export export")
    stage.run("verify export --trust ledger.key")
    halt = stage.ledger.status("first-error").receipt
    index = halt.index if halt else None
    stage.tell(f"In a copy, someone edits the halt at entry {index} into a consensus.")
    shutil.copytree("export", "damaged")
    told, forged = b"DIVERGENCE_ESCALATED", b"CONSENSUS_REACHED"
    for tile in Path("damaged", "tile", "entries").rglob("*"):
        if tile.is_file():
            tile.write_bytes(tile.read_bytes().replace(told, forged.ljust(len(told)), 1))
    printed = stage.run("verify damaged --trust ledger.key", code=_FAULT_FOUND)
    stage.expect(re.findall("Entry ([0-9]+)", printed)[:1], [str(index)])


def _testify(stage: Stage, event: str, field: str, *values: object, **terms: Any) -> None:
    stage.ledger.open(event, _MONITORS, **terms)
    for monitor, value in zip(_MONITORS, values, strict=True):
        stage.ledger.attest(event, {field: value}, by=monitor)


def _read_the_documents(brief: Brief) -> Finding:
    counted = [
        each
        for each in brief.claims
        for item in each.evidence
        if f"Counted at the dock: {each.claim['received']}\n".encode() in (item.data or b"")
    ]
    if len(counted) != 1:
        return Finding("equal" if counted else "neither", "no one count settles it")
    return Finding("upheld", "only one document counts what arrived", counted[0])


OPENING = {
    "Near agreement: the policy says how near is near enough": _agreement,
    "A refused condition: they agree, but on too low a rate to fail over": _condition,
    "An approval: shedding load waits for a person": _approval,
}
REST = {
    "Two to one": _split,
    "An oracle overrules a majority": _oracle,
    "An escalation": _escalation,
    "A rollback: blocked, resolved, run once": _rollback,
    "A witness fails, and the event is reopened": _failure,
    "A short delivery, settled on evidence": _delivery,
    "The audit": _audit,
}
