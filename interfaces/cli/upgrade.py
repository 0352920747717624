"""The `upgrade` command, which says what it will change before it does."""

from collections.abc import Iterator
from typing import Annotated

from typer import Option

from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.output import clipped
from cowitness.ledger.results.views import Upgraded
from cowitness.ledger.wording import action_line, request_line


def upgrade(
    call: AsAndJson,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only list what it would change, and write nothing.")
    ] = False,
) -> None:
    """Move an older ledger to rulebook 3. Until then it can be read, but takes no writes.

    It first lists the running attempts, the unused approvals that it ends and
    the policies' actions that will be refused, and in a terminal it asks.

    It cannot be undone, and earlier releases cannot read the ledger afterwards.
    So first upgrade every server, every principal's client and every auditor.
    """
    planned = call.ledger.upgrade(dry_run=True)
    if planned.repeated:
        since = f"from entry {planned.index} on"
        call.report(planned, f"The ledger already had rulebook {planned.rules}, {since}.")
        return
    names = [each.name for each in call.ledger.principals() if not each.revoked]
    preview = [
        *_effects(planned),
        "Earlier releases cannot read an upgraded ledger. These need this release first:",
        "  every server, notifier and console, and every auditor who verifies an export",
        f"  the clients of {clipped(', '.join(names), 400)}",
    ]
    if dry_run:
        call.report(planned, *preview, "Nothing was changed.")
        return
    call.remark(*preview)
    if call.can_ask:
        call.confirm("Upgrade now?", "The ledger is as it was.")
    done = call.ledger.upgrade()
    if not done.repeated and [*_effects(done)] != [*_effects(planned)]:
        call.remark(
            "The ledger was written to meanwhile. At the upgrade it was so:", *_effects(done)
        )
    call.report(done, f"The ledger has rulebook {done.rules}, from entry {done.index} on.")


def _effects(upgraded: Upgraded) -> Iterator[str]:
    sections = {
        "Running attempts, which can still be finished": [
            f"{each.event}: {action_line(each)}" for each in upgraded.running
        ],
        "Requests that end with their unused approvals, while denials stand": [
            f"{each.event}: {request_line(each)}" for each in upgraded.ended
        ],
        "Policies' actions that will be refused": [
            f"{each.policy}: {each.action} ({each.code}), unless {each.unless}"
            for each in upgraded.refused
        ],
    }
    for heading, lines in sections.items():
        yield f"{heading}:" if lines else f"{heading}: none"
        yield from (f"  {line}" for line in lines)
