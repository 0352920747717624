"""Compares a deployment's file with the ledger, and signs what differs."""

from collections.abc import Collection

from cowitness.common.settings import bad_config
from cowitness.common.text import did_you_mean, fold, quoted
from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.deployment.references import members
from cowitness.ledger import Ledger
from cowitness.ledger.serving import Difference, Roster, differences_from_new_ledger


def plan(ledger: Ledger | None, deployment: Deployment, admin: str = "admin") -> list[Difference]:
    """What differs. It signs nothing, and raises whatever `apply` would for a mistake in the file.

    With no ledger, it compares with the one that would be made, whose first admin is `admin`.
    """
    roster = _roster(deployment)
    found = ledger.differences(roster) if ledger else differences_from_new_ledger(roster, admin)
    names = {each.name for each in ledger.principals()} if ledger else {admin}
    names -= {each.name for each in found if each.action == "revoke"}
    names.update(each.name for each in roster.members)
    for name, destination in deployment.notify.items():
        if (reader := destination.reader) and fold(reader) not in map(fold, names):
            cause = f"no one is called {quoted(reader)}{did_you_mean(reader, names)}"
            raise bad_config(f"notify.{name}.reader", cause)
    return found


def apply(
    ledger: Ledger, deployment: Deployment, confirmed: Collection[Difference] = ()
) -> list[Difference]:
    """Signs the differences in one commit, and returns them all, `signed` or not.

    It revokes no one and replaces no key, unless that very difference is among the `confirmed`.
    """
    return ledger.apply_roster(_roster(deployment), confirmed) if plan(ledger, deployment) else []


def _roster(deployment: Deployment) -> Roster:
    return Roster(list(members(deployment)), list(deployment.policies.values()))
