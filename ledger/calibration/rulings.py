"""Reads calibration's cases from a ledger, whose oracles and people gave the truths."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import cast

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import Blank
from cowitness.consensus.verdict.values import Values, Withheld
from cowitness.ledger.calibration.case import Case, Claim, History
from cowitness.ledger.claims.fields import normal_value
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.verbs.base import session_of

_AGAINST = (Blank.SILENT, Blank.SPOILED)


def cases_from_ledger(
    ledger: Ledger,
    *,
    under: Iterable[str] = (),
    base: ConsensusPolicy | None = None,
    by: str | None = None,
) -> History:
    """Reads past events from a ledger, with oracles' findings and people's rulings as the truths.

    `under` names the policies whose events count (all by default), `base` is the policy to be
    calibrated (by default each event's own), and `by` is the reader. Returns the cases, with notes.
    An event counts once, by its last round. A witness that failed keeps its seat, as a silent one
    does. It reads only digests, so erased events count, unless `base` has a tolerance or another
    form.
    Raises `unknown-policy` if `under` names one that the ledger lacks.
    """
    names = [under] if isinstance(under, str) else under
    wanted = {ledger.policy(name, by=by).name for name in names}
    session = session_of(ledger)
    cases, policies, left_out = [], Counter[str](), Counter[str]()
    for page in session.pages(EVENTS, by):
        states = [
            state
            for state in cast(Iterable[EventState], page.states.values())
            if not state.partial and (state.policy.name in wanted or not wanted)
        ]
        valued = [state for state in states if _needs_values(state, base or state.policy)]
        contents = fetch_contents(session.backend, valued, by or session.by)
        for state in states:
            decision, policy = page.event(state, by).decision(), base or state.policy
            if decision.reason == "void" or _is_unfinished(decision):
                left_out["as void, or as still waiting for witnesses"] += 1
                continue
            if state.policy.form.voters:
                left_out["because their policy leaves fields to some witnesses with `from`"] += 1
                continue
            read: Callable[[Mapping[str, str]], Claim] = dict
            if _needs_values(state, policy):
                read = partial(_in_form, Values(state, contents.document), policy)
            try:
                cases.append(_case(state.event, decision, read, page.registry))
                policies[state.policy.name] += 1
            except Withheld:
                left_out["as erased, since the base policy compares their values"] += 1
            except InvalidInput:
                left_out["because a claim does not fit the base policy's form"] += 1

    notes = [f"Events left out {why}: {count:,}." for why, count in left_out.items()]
    if len(policies) > 1 and not wanted:
        mix = ", ".join(
            f"{count:,} under {quoted(name)}" for name, count in policies.most_common(5)
        )
        notes.append(f"Events of several policies are mixed ({mix}). --under picks among them.")
    return History(cases, notes)


def _needs_values(state: EventState, base: ConsensusPolicy) -> bool:
    return base.form.closed and (bool(base.form.tolerant) or base.fields != state.policy.fields)


def _in_form(values: Values, base: ConsensusPolicy, digests: Mapping[str, str]) -> Claim:
    claim = base.form.voted(values.of(digests))
    return {name: normal_value(base.form.specs[name], v, base) for name, v in claim.items()}


def _is_unfinished(decision: Decision) -> bool:
    silent = any(held.ballot is Blank.SILENT for held in decision.inputs.witnesses.values())
    return silent and decision.verdict is ConsensusVerdict.PENDING


def _case(
    event: str, decision: Decision, read: Callable[[Mapping[str, str]], Claim], registry: Registry
) -> Case:
    inputs = decision.inputs
    stances, names = inputs.witnesses, list(inputs.witnesses)
    orgs = inputs.orgs if decision.policy.min_orgs else registry.sharing("org", names)
    return Case(
        event,
        {name: read(s.fields) or None for name, s in stances.items() if s.ballot not in _AGAINST},
        read(decision.fields) if decision.method in ("oracle", "human") else None,
        silent=[name for name, stance in stances.items() if stance.ballot in _AGAINST],
        groups=[[names[place] for place in group] for group in inputs.groups],
        truth_is_whole=True,
        orgs=[[names[place] for place in org] for org in orgs],
    )
