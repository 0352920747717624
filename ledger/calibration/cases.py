"""Calibration's input: past events with their claims and truths, from files or from a ledger."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import cast

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, quoted
from cowitness.consensus.events.state import EVENTS, EventState
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict
from cowitness.consensus.verdict.decision import Decision
from cowitness.consensus.verdict.inputs import Blank
from cowitness.consensus.verdict.values import Values, Withheld
from cowitness.ledger.claims.drafting import Claim
from cowitness.ledger.claims.normalising.values import normal_value
from cowitness.ledger.importing.cells import column_key
from cowitness.ledger.importing.claims import read_truths
from cowitness.ledger.importing.options import ImportOptions, Progress
from cowitness.ledger.importing.tables import File
from cowitness.ledger.importing.testimony import read_testimony
from cowitness.ledger.ledger import Ledger
from cowitness.ledger.reading.contents import fetch_contents
from cowitness.ledger.verbs.base import session_of

_AGAINST = (Blank.SILENT, Blank.SPOILED)


@dataclass(frozen=True, slots=True)
class Case:
    """One past event. Values are not normalised again, so give typed fields in normal form."""

    event: str
    claims: Mapping[str, Claim | None]
    """What each witness said. None is an abstention."""
    truth: Claim | None = None
    """A field that it leaves out is unknown, unless `truth_is_whole`."""
    silent: Sequence[str] = ()
    """Witnesses that count against the margin: they were silent, failed or were spoiled."""
    _: KW_ONLY
    truth_is_whole: bool = False
    """The truth is a claim in its own right, so a whole claim that says more differs from it."""


@dataclass(frozen=True, slots=True)
class History:
    """Cases, and what was assumed or left out in reading them. The notes go into the report."""

    cases: Sequence[Case]
    notes: Sequence[str] = ()

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)


def cases_from_files(
    files: File | Iterable[File],
    *,
    truth: File,
    base: ConsensusPolicy = BUILT_IN["majority"],
    options: ImportOptions = ImportOptions(),  # noqa: B008 (frozen)
    progress: Progress | None = None,
) -> History:
    """Reads past claims and their truths from files, as an import under `base` would.

    `files` hold the claims, and `truth` has one row per event. `options` and `progress` are as in
    `import_files`. Returns the cases, with notes. A member of the `base` policy's panel who has no
    row for an event is silent in it.
    Raises `conflicting-rows` if an event has two truths, or `import_files`' codes for a bad file.
    """
    truths, truth_notes = read_truths(truth, base, options=options)
    with read_testimony(files, base, options=options, progress=progress) as testimony:
        said = {told.event: {row.agent: row.claim for row in told.rows} for told in testimony}
        notes = list(testimony.notes)
        if testimony.unreadable:
            notes.append(f"Unreadable cells taken as abstentions: {testimony.unreadable:,}.")
        if testimony.conflicting:
            notes.append(f"Conflicting rows taken as abstentions: {testimony.conflicting:,}.")
    notes += truth_notes
    if unused := len(truths.keys() - said.keys()):
        notes.append(f"Truths left unused because their events have no claims: {unused:,}.")

    # The two files may write one header in different case.
    stated = {field for claims in said.values() for c in claims.values() for field in c or ()}
    spelling = {column_key(field): field for field in sorted(stated)}
    cases = []
    for event, claims in said.items():
        heard = set(map(fold, claims))
        silent = tuple(name for name in base.panel or () if fold(name) not in heard)
        known = {spelling.get(column_key(k), k): v for k, v in truths.get(event, {}).items()}
        cases.append(Case(event, claims, known or None, silent))
    return History(cases, notes)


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
                cases.append(_case(state.event, decision, read))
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


def _case(event: str, decision: Decision, read: Callable[[Mapping[str, str]], Claim]) -> Case:
    stances = decision.inputs.witnesses
    silent = [name for name, each in stances.items() if each.ballot in _AGAINST]
    claims = {name: read(s.fields) or None for name, s in stances.items() if name not in silent}
    truth = read(decision.fields) if decision.method in ("oracle", "human") else None
    return Case(event, claims, truth, silent, truth_is_whole=True)
