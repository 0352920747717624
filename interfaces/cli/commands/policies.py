"""Commands that add, replace, test and read policies."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cowitness.common.errors import InvalidInput
from cowitness.common.settings import read_text
from cowitness.common.text import counted, fold
from cowitness.common.toml import read_toml
from cowitness.interfaces.cli.call import AsAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.output import logged_warnings, shown, table
from cowitness.ledger import CallAnswer, Ledger, PolicyTrial, TriedCall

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


@commands.add("policy test", Ledger.test_policy, without=["policies"])
def test(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A policy, or a cowitness.toml with policies.")
    ],
    call: AsAndJson,
    **given: Any,
) -> None:
    """List the past calls that a candidate policy would run, ask about or refuse differently.

    It writes nothing. A candidate is tried on the events of the policy with its name or, if it is
    the only one, on those of --policy.
    """
    if _is_deployment(file):
        from cowitness.interfaces.deployment.file import Deployment

        deployment = Deployment.read(file)
        location, keys = deployment.locate(call.location, call.keys)
        ledger = replace(call, location=location, keys=keys).reading
        trial = ledger.test_policy(*deployment.policies.values(), **given)
    else:
        trial = call.reading.test_policy(file, **given)
    call.report(trial, *(line for each in trial.calls for line in _tried(each)), *_totals(trial))


def _is_deployment(file: Path) -> bool:
    """A file that cannot be read is taken for a policy, whose reader says what is wrong."""
    with suppress(InvalidInput, ValueError):
        return "policies" in read_toml(read_text(file))
    return False


def _tried(call: TriedCall) -> Iterator[str]:
    ran = ", ran in shadow" if call.shadowed else ""
    yield f"{call.event}: {call.action} by {call.by} at entry {call.index}{ran}"
    rows = [] if call.arguments is None else [("arguments", shown(call.arguments, 400))]
    rows.append(("present" if call.shadowed else "before", _in_words(call.before)))
    rows.append(("after", "the same" if call.after == call.before else _in_words(call.after)))
    yield from (*table(rows, "  "), "")


def _in_words(said: CallAnswer) -> str:
    code = f" ({said.code})" if said.code else ""
    return f"{said.answer}{code}: {said.why}" if said.why else said.answer


def _totals(trial: PolicyTrial) -> list[str]:
    if not trial.total:
        return ["No call is on record for a policy of that name. To try another's, give --policy."]
    counts = {"before": trial.before, "after": trial.after}
    if any(trial.shadowed.values()):
        counts = {"before": trial.before, "  in shadow": trial.shadowed, "after": trial.after}
    rows = [[name, *map(str, each.values())] for name, each in counts.items()]
    summary = f"{trial.changed:,} of {counted(trial.total, 'call')} would change."
    return [*table([["", *trial.after], *rows]), summary]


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
