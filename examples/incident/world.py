"""What the agents agree on beforehand, and stand-ins for the systems that they look at."""

from pathlib import Path

EVENT, POLICY, ACTION = "db-failover-42", "human", "roll-back"
COMPLETE, INCOMPLETE = {"failover": "complete"}, {"failover": "incomplete"}

PROBES = {
    "network": ("dig db.internal", "db.internal CNAME db2: ok"),
    "app": ("GET /healthz", "reads from db2: ok"),
    "database": ("SELECT pg_is_in_recovery() on db2", "true: db2 refuses writes"),
}


def observe(name: str) -> tuple[dict[str, str], dict[str, str]]:
    """An agent's claim and its evidence. A real agent's model would work these out."""
    step, output = PROBES[name]
    return COMPLETE if output.endswith("ok") else INCOMPLETE, {"step": step, "output": output}


def roll_back(name: str) -> None:
    with Path("rollbacks.log").open("a") as log:
        print(f"{name} pointed db.internal back at db1", file=log)
