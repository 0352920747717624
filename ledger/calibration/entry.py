"""`calibrate` and `write_plot`. They check their arguments first, since NumPy is slow to load."""

import os
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cowitness.common.errors import InvalidInput, missing_extra
from cowitness.common.text import fold, quoted
from cowitness.consensus.policy import BUILT_IN, ConsensusPolicy
from cowitness.ledger.calibration.cases import Case
from cowitness.ledger.calibration.report import Calibration, Report
from cowitness.ledger.verbs.policies import read_policy

_PLOT_FORMATS = (".png", ".svg", ".pdf")

# A base policy may have these settings and no others, so a new one can never be silently ignored.
_REPLACED = {
    "name",
    "rule",
    "consensus_threshold",
    "margin",
    "default_weight",
    "weights",
    "field_weights",
}
_MODELLED = {"compare", "fields", "min_witnesses", "panel", "zone"}
_MODELLED_IN_A_FIELD = {"type", "of", "ignore_case", "within", "optional"}
_WHO_TAKES_PART = {"openers", "witnesses", "oracles", "verifiers", "resolvers", "parties_may_rule"}
_BEFORE_THE_VOTE = {"blind", "require_evidence"}
_AFTER_THE_VOTE = {"on_dispute", "verifier_timeout", "rulings_needed", "allow_single", "actions"}


def calibrate(
    cases: Iterable[Case],
    *,
    name: str,
    base: ConsensusPolicy = BUILT_IN["majority"],
    escalate: float | None = None,
    max_error: float | None = None,
) -> Calibration:
    """Fit witnesses' weights and a winning margin to past claims and truths.

    Args:
        name: The new policy's name.
        base: The policy to keep everything from but the vote rule.
        escalate: Escalate as near to this share of events as a margin can, such as 0.3.
        max_error: Be wrong on at most this share of what proceeds, such as 0.05, at the top of the
            95% interval.

    Returns the policy, which is not yet enacted, and its report.
    Raises `target-unmet` (a `TargetUnmet`) if no margin will do, `bad-target` unless there is one
    target, `bad-policy` if `base` has a setting that calibration does not model, `too-little-data`,
    `truth-mismatch`, `bad-case` or `missing-extra`.
    """
    draft = check_request(name, base, escalate, max_error)
    from threadpoolctl import threadpool_limits

    from cowitness.ledger.calibration.procedure import run

    # The vectors are short: more threads only wait for each other, and change the order of sums.
    with threadpool_limits(1):
        return run(cases, draft, escalate, max_error)


def write_plot(report: Report, file: str | os.PathLike[str]) -> None:
    """Draws a report's error against escalation, and its witnesses' records.

    `report` is a calibration's, and `file` a path that ends in .png, .svg or .pdf. Returns nothing.
    Raises `bad-option` for another suffix, `unwritable` or `missing-extra`.
    """
    path = check_plot(file)
    from cowitness.ledger.calibration.plot import draw

    try:
        path.write_bytes(draw(report, path.suffix[1:].lower()))
    except OSError as error:
        raise InvalidInput(
            "unwritable", f"The plot cannot be written to {quoted(path, 200)}: {error.strerror}."
        ) from error


def find_base(given: str, stored: Callable[[str], ConsensusPolicy]) -> ConsensusPolicy:
    """Internal. A built-in policy, one in a file, or else the `stored` one of that name."""
    if fold(given) in BUILT_IN:
        return BUILT_IN[fold(given)]
    is_file = given.lower().endswith(".toml") or Path(given).is_file()
    return read_policy(given) if is_file else stored(given)


def check_request(
    name: str, base: ConsensusPolicy, escalate: float | None = None, max_error: float | None = None
) -> ConsensusPolicy:
    """Internal. Raises for a bad request, or returns the new policy without weights and margin."""
    if (escalate is None) == (max_error is None):
        raise InvalidInput(
            "bad-target",
            "Calibration needs one target: a rate of escalation or a maximum error.",
            "Pass either --escalate 0.3 or --max-error 0.05.",
        )
    if escalate is not None and not 0 <= escalate < 1:
        raise _not_a_share("rate of escalation must be at least 0", escalate)
    if max_error is not None and not 0 < max_error < 1:
        raise _not_a_share("maximum error must be above 0", max_error)
    kept = base.model_dump(exclude_defaults=True, exclude=_REPLACED)
    if unmodelled := _unmodelled(kept):
        raise InvalidInput(
            "bad-policy",
            f"The base policy {quoted(base.name)} sets {unmodelled[0]}, which calibration does not "
            "model, so its figures would not hold.",
            "Start from a policy without that setting.",
        )
    draft = ConsensusPolicy(**kept, name=name, rule="weighted", margin=1)
    if fold(draft.name) in BUILT_IN:
        raise InvalidInput(
            "bad-policy", f"{quoted(name)} is a built-in policy.", "Choose another name."
        )
    _require("Calibration", "numpy", "scipy", "threadpoolctl")
    return draft


def check_plot(file: str | os.PathLike[str]) -> Path:
    """Internal. Raises what `write_plot` would for this name, before any work is done."""
    path = Path(file)
    if path.suffix.lower() not in _PLOT_FORMATS:
        raise InvalidInput(
            "bad-option",
            f"{quoted(path, 200)} names no format for the plot.",
            f"End the name in one of: {', '.join(_PLOT_FORMATS)}.",
        )
    _require("The plot", "matplotlib")
    return path


def _unmodelled(settings: dict[str, Any]) -> list[str]:
    known = _MODELLED | _WHO_TAKES_PART | _BEFORE_THE_VOTE | _AFTER_THE_VOTE
    found = [f"`{name}`" for name in settings if name not in known]
    for field, spec in settings.get("fields", {}).items():
        if isinstance(spec, dict):
            found += [f"`{n}` on {quoted(field)}" for n in spec if n not in _MODELLED_IN_A_FIELD]
    return found


def _not_a_share(rule: str, value: float) -> InvalidInput:
    return InvalidInput("bad-target", f"The {rule} and below 1, not {value:g}.", "5% is 0.05.")


def _require(purpose: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise missing_extra("calibrate", purpose)
