"""Reduces a simple vote to its pattern: who agrees with whom, whatever they say.

A vote on whole claims depends on nothing else. So once a pattern is known to leave the verdict
unchanged, a writer or an auditor need not count it again, in any event. Readers always count.

Without this, a batch takes about 1.25 times as long, and an audit 1.15 times.
"""

from collections.abc import Hashable

from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.state import VerdictState

_MOST_SPEAKERS = 16  # a larger panel seldom repeats a pattern


def pattern_of(state: VerdictState, registry: Registry, size: int) -> Hashable | None:
    """All that the verdict depends on, and the standing one, with each claim as a number.

    None unless the event has nothing but its speakers' first statements on whole claims.
    """
    manifest, terms, receipt = state.manifest.record, state.terms, state.receipt
    speakers = manifest.witnesses + manifest.oracles
    if terms is None or state.policy.compare != "whole" or len(speakers) > _MOST_SPEAKERS:
        return None
    if state.deadline or state.brief or state.rulings or state.failures:
        return None
    numbers: dict[str | None, int] = {None: 0}
    said: list[int | None] = []
    for name in speakers:
        words = state.words.get(name)
        if words and (len(words) > 1 or registry.discounts(state.entries[words[0].id], size)):
            return None
        said.append(numbers.setdefault(words[0].claim, len(numbers)) if words else None)
    standing = receipt and (receipt.record.verdict, numbers.get(receipt.record.claim))
    panel = (manifest.witnesses, manifest.oracles, terms.groups, terms.orgs)
    return state.policy.digest, state.round.rules.number, panel, tuple(said), standing
