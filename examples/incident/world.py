"""What the agents agree on beforehand, and stand-ins for the systems that they look at."""

from pathlib import Path

EVENT, POLICY, ACTION = "db-failover-42", "failover", "roll-back"
ARGUMENTS = {"to": "db1"}
"""What each agent proposes. The policy holds it to the primary that the witnesses name."""

PROBES = {
    "network": ("dig db.internal", "db.internal CNAME db2: ok", 0.071),
    "app": ("GET /healthz", "reads from db2: ok", 0.07),
    "database": ("SELECT pg_is_in_recovery() on db2", "true: db2 refuses writes", "7.2%"),
}


def observe(name: str) -> tuple[dict[str, object], dict[str, str]]:
    """An agent's claim and its evidence. A real agent's model would work these out."""
    step, output, error_rate = PROBES[name]
    failover = "complete" if output.endswith("ok") else "incomplete"
    claim = {"failover": failover, "error_rate": error_rate, "summary": output}
    if name != "app":
        claim["old_primary"] = "db1"
    return claim, {"step": step, "output": output}


def roll_back(name: str, to: str) -> None:
    with Path("rollbacks.log").open("a") as log:
        print(f"{name} pointed db.internal back at {to}", file=log)
