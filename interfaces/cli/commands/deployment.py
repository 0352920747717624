"""Commands for a deployment that one file describes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.common.text import counted, listing
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.ledger import Ledger, NotFound, Refused

commands = Commands("Set up")

FileArgument = Annotated[Path, Argument(metavar="[FILE]", help="The deployment's file.")]
DEFAULT_FILE = Path("cowitness.toml")


@commands.add("apply")
def apply(
    call: AsAndJson,
    file: FileArgument = DEFAULT_FILE,
    check: Annotated[
        bool, Option("--check", help="Sign nothing, and exit with 1 if anything differs.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Revoke principals and replace keys without asking.")
    ] = False,
) -> None:
    """Show how the file's principals and policies differ from the ledger's, and sign that.

    It makes the ledger if there is none. It exits with 1 if a difference remains.
    """
    from cowitness.interfaces.deployment import apply as applying
    from cowitness.interfaces.deployment.file import Deployment

    deployment = Deployment.read(file)
    where, keys = deployment.locate(call.location, call.keys)
    admin = call.by or "admin"
    try:
        with Ledger(where, keys=keys, by=call.by) as ledger:
            found, is_new = applying.plan(ledger, deployment), False
    except NotFound as error:
        if error.code != "no-ledger":
            raise
        found, is_new = applying.plan(None, deployment, admin), True
        call.remark(f"There is no ledger yet. {'`apply`' if check else 'This'} makes one.")
    if not call.as_json:
        call.report({}, *(line for each in found for line in each.lines()))
    if not check:
        grave = [each for each in found if each.needs_confirmation]
        if grave and not yes:
            what = f"ends the present key of {listing(each.name for each in grave)}"
            if not call.can_ask:
                message = f"Applying the file {what}, so nothing was signed."
                raise Refused("not-confirmed", message, "If you mean that, add --yes.")
            call.confirm(f"This {what}. Go on?", "Nothing was signed.")
        if is_new:
            Ledger.init(where, keys=keys, admin=admin, exist_ok=True).close()
        with Ledger(where, keys=keys, by=call.by) as ledger:
            found = applying.apply(ledger, deployment, confirmed=grave)
    signed = sum(each.signed for each in found)
    remaining = len(found) - signed
    call.report(
        {"differences": [each.to_json() for each in found]},
        *([f"Signed {counted(signed, 'change')}."] if signed else []),
        f"The ledger has {counted(remaining, 'difference')} from the file."
        if remaining
        else "The ledger matches the file.",
    )
    if remaining:
        raise Exit(1)
