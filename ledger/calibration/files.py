"""Reads calibration's cases from files of claims and truths."""

from collections.abc import Iterable, Mapping

from cowitness.common.text import fold
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.ledger.calibration.case import Case, History
from cowitness.ledger.importing.cells import column_key
from cowitness.ledger.importing.options import ImportOptions, Progress
from cowitness.ledger.importing.tables import File
from cowitness.ledger.importing.testimony import read_testimony
from cowitness.ledger.importing.truths import read_truths


def cases_from_files(
    files: File | Iterable[File],
    *,
    truth: File,
    base: ConsensusPolicy = BUILT_IN["majority"],
    groups: Mapping[str, str] | None = None,
    orgs: Mapping[str, str] | None = None,
    options: ImportOptions = ImportOptions(),  # noqa: B008 (frozen)
    progress: Progress | None = None,
) -> History:
    """Reads past claims and their truths from files, as an import under `base` would.

    `files` hold the claims, `truth` has one row per event, and `groups` and `orgs` map witnesses to
    theirs. `options` and `progress` are as in `import_files`. Returns the cases, with notes.
    A member of the `base` policy's panel who has no row for an event is silent in it.
    Raises `conflicting-rows` if an event has two truths, or `import_files`' codes for a bad file.
    """
    skipped: list[str] = []
    truths = read_truths(truth, base, options=options, notes=skipped)
    with read_testimony(files, base, options=options, progress=progress) as testimony:
        said = {told.event: {row.agent: row.claim for row in told.rows} for told in testimony}
        notes = list(testimony.notes)
        if testimony.unreadable:
            notes.append(f"Unreadable cells taken as abstentions: {testimony.unreadable:,}.")
        if testimony.conflicting:
            notes.append(f"Conflicting rows taken as abstentions: {testimony.conflicting:,}.")
    notes += skipped
    if unused := len(truths.keys() - said.keys()):
        notes.append(f"Truths left unused because their events have no claims: {unused:,}.")
    if base.groups_count_once and not groups:
        notes.append("The policy counts groups once, but no witness is known to be in one.")
    if base.min_orgs and not orgs:
        notes.append("The policy has min_orgs, but no witness is known to be in an organisation.")
    group_of, org_of = (
        {fold(name): fold(shared) for name, shared in (each or {}).items()}
        for each in (groups, orgs)
    )

    # The two files may write one header in different case.
    stated = {field for claims in said.values() for c in claims.values() for field in c or ()}
    spelling = {column_key(field): field for field in sorted(stated)}
    cases = []
    for event, claims in said.items():
        heard = set(map(fold, claims))
        silent = tuple(name for name in base.panel or () if fold(name) not in heard)
        known = {spelling.get(column_key(k), k): v for k, v in truths.get(event, {}).items()}
        seated = [*claims, *silent]
        in_groups, in_orgs = _groups(seated, group_of), _groups(seated, org_of)
        cases.append(Case(event, claims, known or None, silent, in_groups, orgs=in_orgs))
    return History(cases, notes)


def _groups(panel: Iterable[str], group_of: Mapping[str, str]) -> tuple[list[str], ...]:
    members: dict[str, list[str]] = {}
    for name in panel:
        if group := group_of.get(fold(name)):
            members.setdefault(group, []).append(name)
    return tuple(members.values())
