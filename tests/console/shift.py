"""A ledger with one of everything that a person on call meets."""

from contextlib import suppress

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import ActionRefused, Evidence
from cowitness.memory import SharedMemory
from tests.console.conftest import dispute

OUTAGE = ConsensusPolicy(
    name="outage",
    fields={
        "error_rate": {"type": "number", "within": 0.005},
        "primary": {"type": "choice", "of": ["db-1", "db-2", "db-3"]},
        "paged": {"type": "boolean"},
        "hosts": {"type": "set", "optional": True},
        "summary": {"type": "note"},
    },
    rulings_needed=2,
    actions={
        "failover": {"when": ["error_rate > 0.05"], "approvals": 2},
        "relax": {"when": ["error_rate < 0.01"]},
    },
)


def log(line_46):
    lines = [line_46 if at == 46 else f"10:00:{at:02} replication ok" for at in range(1, 91)]
    return Evidence(data="\n".join(lines).encode(), name="db.log")


def prepare(ledger, older=0):
    ledger.enroll("lead", roles=["resolver", "auditor"], human=True)
    ledger.add_policy(OUTAGE)
    with ledger.batch() as batch:
        for at in range(older):
            dispute(batch, f"old-{at}")

    ledger.open("acted", ["a", "b", "c"])
    for name in "ab":
        ledger.attest("acted", {"n": 1}, by=name)
    for action in ("refund", "mail"):
        with ledger.gate("acted", action=action, policy="majority", when=["n == 1"], by="actor"):
            pass
    ledger.resolve("acted", claim={"n": 2}, reason="recounted", by="lead")

    agreed = {"error_rate": 0.071, "primary": "db-2", "paged": True}
    for event, primary in (("asked", "db-2"), ("form", "db-1")):
        terms = {"question": "How bad is checkout?", "labels": {"service": event}}
        ledger.open(event, ["a", "b"], policy="outage", **terms)
        ledger.attest(event, {**agreed, "hosts": ["h1"], "summary": "Bad."}, by="a")
        ledger.attest(event, {**agreed, "error_rate": 0.072, "primary": primary}, by="b")
    with suppress(ActionRefused):
        terms = {"policy": "outage", "arguments": {"to": "db-2"}, "by": "actor"}
        ledger.authorise("asked", action="failover", **terms)

    ledger.open("eu/swap", ["a", "b"], policy="evidence", oracles=["oracle"])
    ledger.consult("eu/swap", no_answer, by="oracle")
    same = {"cluster": "eu-1", "engine": "postgres", "version": 16, "zones": ["x", "y"]}
    roles = {"db-1": "primary", "db-2": "replica"}, {"db-1": "replica", "db-2": "primary"}
    ledger.attest("eu/swap", {"lag": 1}, by="a", evidence=[Evidence(output="a stale cache")])
    for name, role, line in zip("ab", roles, ("promoted db-1", "promoted db-2"), strict=True):
        claim, evidence = {"roles": role, **same}, [log(f"10:00:46 {line}")]
        ledger.attest("eu/swap", claim, by=name, evidence=evidence, amend=name == "a")
    ledger.file_finding(
        ledger.brief("eu/swap", by="verifier"), "equal", reason="A and B both log it", by="verifier"
    )

    memory = SharedMemory(ledger)
    memory.create_room("pilot", everyone=True, by="resolver")
    memory.add("The pilot launches on 12 March.", room="pilot", tags=["plan"], by="a")
    memory.add("The pilot launches on 19 March.", room="pilot", by="b")
    memory.add("The canteen opens at noon.", room="pilot", by="b")
    return ledger


def no_answer(*_):
    raise TimeoutError("the database did not answer")
