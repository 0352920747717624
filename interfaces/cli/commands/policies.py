"""Commands that add, replace and read policies."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cowitness.common.text import fold
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import logged_warnings, shown
from cowitness.ledger.verbs.base import session_of

commands = Commands("Set up")


@commands.add("policy add")
def add(
    file: Annotated[Path, Argument(metavar="FILE", help="The policy, in TOML.")],
    call: AsAndJson,
    replace: Annotated[
        bool, Option("--replace", help="Make it the next version of the policy of that name.")
    ] = False,
) -> None:
    """Sign a policy, which then sets every term of its events and actions.

    Enrol those whom it names first. Each action needs a condition on the
    claim, an argument bound to it, an approval, or any_claim = true.

    New events take the newest version. Earlier ones take its actions too, but
    must be reopened first if anything else has changed.
    """
    session = session_of(call.ledger)
    registry = session.registry()
    before = {name: len(registry.versions(name)) for name in registry.policies}
    with logged_warnings():
        policy = call.ledger.add_policy(file, replace=replace)
    *earlier, newest = session.registry().versions(policy.name)
    is_new = newest.number != before.get(fold(policy.name))
    what = f"version {newest.number} of the policy" if earlier else "the policy"
    lines = [f"{'Added' if is_new else 'The ledger already has'} {what} {policy.name}."]
    if is_new and earlier:
        lines.append(
            "Only its actions changed, and earlier events follow them from now on."
            if newest.decides_like(earlier[-1])
            else "It changes how events are decided, so earlier ones need `cowitness reopen` "
            "before an action runs."
        )
    call.report(policy.model_dump() | {"version": newest.number}, *lines)


@commands.add("policy list")
def list_all(call: AsAndJson) -> None:
    """List the newest version of each policy, the built-in ones first."""
    registry = session_of(call.reading).registry()
    for name in registry.policies:
        newest = registry.versions(name)[-1]
        policy, version = newest.policy, newest.number
        given = {"rule": policy.rule} | policy.model_dump(exclude_defaults=True, exclude={"name"})
        settings = [f"{key} = {shown(v, 2000)}" for key, v in given.items() if type(v) is not dict]
        title = policy.name if policy.built_in else f"{policy.name} (version {version})"
        call.report(policy.model_dump() | {"version": version}, f"{title}: {', '.join(settings)}")


@commands.add("policy show")
def show(
    name: Annotated[str, Argument(metavar="NAME")],
    call: AsAndJson,
    version: Annotated[
        int | None, Option(metavar="N", min=1, help="Counted from 1. Default: the newest.")
    ] = None,
    schema: Annotated[
        bool, Option("--schema", help="Print its form, as a JSON Schema for a claim.")
    ] = False,
) -> None:
    """Print a policy as TOML."""
    registry = session_of(call.reading).registry()
    found, newest = registry.numbered(name, version), len(registry.versions(name))
    if newest > 1:
        call.remark(f"Version {found.number} of {newest}, added at entry {found.index}.")
    if schema:
        form = found.policy.claim_schema()
        call.report(form, *json.dumps(form, indent=2).splitlines())
    else:
        call.report(found.policy.model_dump(), *found.policy.to_toml().splitlines())
