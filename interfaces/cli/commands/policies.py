"""Commands that add, replace and read policies."""

import json
from typing import Annotated, Any

from typer import Option

from cowitness.common.text import fold
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import logged_warnings, shown
from cowitness.ledger import Ledger

commands = Commands("Set up")


@commands.add("policy add", Ledger.add_policy)
def add(call: AsAndJson, **given: Any) -> None:
    before = {(fold(each.policy.name), each.version) for each in call.ledger.policy_versions()}
    with logged_warnings():
        policy = call.ledger.add_policy(**given)
    *earlier, newest = call.ledger.policy_versions(policy.name)
    is_new = (fold(policy.name), newest.version) not in before
    what = f"version {newest.version} of the policy" if earlier else "the policy"
    lines = [f"{'Added' if is_new else 'The ledger already has'} {what} {policy.name}."]
    if is_new and earlier:
        lines.append(
            "It changes how events are decided, so earlier ones need `cowitness reopen` "
            "before an action runs."
            if newest.needs_reopening
            else "Only its actions changed, and earlier events follow them from now on."
        )
    call.report(policy.model_dump() | {"version": newest.version}, *lines)


@commands.add("policy list", Ledger.policies)
def list_all(call: AsAndJson) -> None:
    newest = {fold(each.policy.name): each for each in call.reading.policy_versions()}
    for each in newest.values():
        policy, version = each.policy, each.version
        given = {"rule": policy.rule} | policy.model_dump(exclude_defaults=True, exclude={"name"})
        settings = [f"{key} = {shown(v, 2000)}" for key, v in given.items() if type(v) is not dict]
        title = policy.name if policy.built_in else f"{policy.name} (version {version})"
        call.report(policy.model_dump() | {"version": version}, f"{title}: {', '.join(settings)}")


@commands.add("policy show", Ledger.policy)
def show(
    call: AsAndJson,
    schema: Annotated[
        bool, Option("--schema", help="Print its form, as a JSON Schema for a claim.")
    ] = False,
    **given: Any,
) -> None:
    """Print a policy as TOML."""
    policy, versions = call.reading.policy(**given), call.reading.policy_versions(given["name"])
    if len(versions) > 1:
        found = versions[given.get("version", 0) - 1]
        call.remark(f"Version {found.version} of {len(versions)}, added at entry {found.index}.")
    if schema:
        form = policy.claim_schema()
        call.report(form, *json.dumps(form, indent=2).splitlines())
    else:
        call.report(policy.model_dump(), *policy.to_toml().splitlines())
