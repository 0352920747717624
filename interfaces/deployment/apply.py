"""Compares a deployment's file with the ledger, and signs what differs."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from cowitness.common.settings import bad_config
from cowitness.common.text import did_you_mean, fold, listing, quoted
from cowitness.interfaces.deployment.file import Deployment
from cowitness.interfaces.deployment.references import members
from cowitness.ledger import InvalidInput, KeyInfo, Ledger
from cowitness.ledger.serving import Difference, Roster, differences_from_new_ledger
from cowitness.signing.passkeys import site_of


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


def without_keys(ledger: Ledger, deployment: Deployment) -> list[str]:
    """The file's people who have never had a key, and have no open invitation."""
    return [name for name, keys in _keys_of_people(ledger, deployment) if not keys]


def passkey_warnings(ledger: Ledger, deployment: Deployment) -> list[str]:
    """Names the people whose passkeys and invitations are all for another address than `url`."""
    site, stranded = None, []
    with suppress(InvalidInput):
        site = site_of(deployment.settings.url)
    for name, keys in _keys_of_people(ledger, deployment):
        sites = {each.site for each in keys if each.site and each.ended is None}
        if sites and site not in sites:
            stranded.append(f"{name} ({', '.join(sorted(sites))})")
    warning = (
        f"warning: A passkey works only at the address where it was made, so url = "
        f"{quoted(deployment.settings.url, 200)} ends those of {listing(stranded)}. "
        "Put the old address back, or invite each of them again."
    )
    return [warning] if stranded else []


def _keys_of_people(ledger: Ledger, deployment: Deployment) -> Iterator[tuple[str, list[KeyInfo]]]:
    listed = set(map(fold, deployment.people))
    for each in ledger.principals():
        if fold(each.name) in listed and not each.revoked:
            yield each.name, ledger.list_keys(each.name)


def _roster(deployment: Deployment) -> Roster:
    return Roster(list(members(deployment)), list(deployment.policies.values()))
