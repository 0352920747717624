"""Finds stories worth playing. The model is far quicker than a ledger, so it rehearses them.

Few seeds reach a deep state, so those that do are kept in seeds.txt. After a change to the model
or the moves, find them again with: python -m tests.permitting.machine.stories
"""

import re
from multiprocessing import Pool
from pathlib import Path
from random import Random

from tests.permitting.machine.model import World
from tests.permitting.machine.moves import Chooser
from tests.permitting.machine.world import REFUSED

MOVES, REHEARSALS = 70, 5000
SEEDS = Path(__file__).with_name("seeds.txt")
FORGERIES = {
    "grant": "grant",
    "request": "approve|request|lapsed|denied|retry",
    "receipt": "receipt",
    "allow_single": "single",
    "idempotent": "idempotent",
    "as_resolver": "resolver|party|question|disputed|ruled",
    "witnesses": "panel",
    "version": "version",
}
"""For each field that is forged, the rules that this is meant to get round."""
CROSSED = {"after a reopening", "under a new version", "under a later grant", "a retry"}


def lessons(verb, terms, opinion):
    """What a move shows: a rule that alone forbids it, or circumstances in which it is allowed."""
    if len(opinion.against) > 1:
        return set()
    if not opinion.against:
        return (
            set()
            if opinion.unclear
            else {f"{verb} {each}".strip() for each in {"", *opinion.meets}}
        )
    (reason,) = opinion.against
    forged = terms["call"].forged if verb == "run" else terms.get("forged", {})
    lesson = f"{verb} refused: {reason}"
    # Where something else is unclear, a refusal may be for that, so a plainer case is sought too.
    plain = {f"{lesson} (plainly)"} if opinion.unclear <= {"forged"} else set()
    if forged:
        aimed = (name for name in forged if re.search(FORGERIES[name], reason))
        return {f"{lesson} (forged {name})" for name in aimed}
    return {lesson, *plain}


def meetings(verb, terms, opinion):
    """Each lesson, and each again where it meets rounds, versions, grants or retries."""
    shown = lessons(verb, terms, opinion)
    crossed = CROSSED & opinion.meets
    return shown | {f"{a} & {b}" for a in shown for b in crossed if b not in a and "(" not in a}


def improvise(seed, world):
    """Yields a seed's moves. The caller records how each ended before it asks for the next."""
    chooser = Chooser(Random(seed), world)
    return (chooser.next() for _ in range(MOVES))


def rehearse(seed):
    """The story's moves on which the model is sure: each with its outcome, and what it shows."""
    world, story = World(), []
    for verb, terms in improvise(seed, world):
        opinion = world.opinion(verb, terms)
        if len(opinion.outcomes) == 1:
            (outcome,) = opinion.outcomes
            story.append((verb, terms, outcome, meetings(verb, terms, opinion)))
            world.record(verb, terms, outcome)
    return story


def abridged(seed, wanted):
    """Without the refusals that show nothing new, and what follows the last move that does."""
    wanted = set(wanted)
    for verb, terms, outcome, shows in rehearse(seed):
        if wanted and (outcome != REFUSED or shows & wanted):
            wanted -= shows
            yield verb, terms


def shown_by(seed):
    return set().union(*(move[-1] for move in rehearse(seed)))


def select(seeds):
    """Few seeds that between them show every lesson, each with all that it is the first to show."""
    with Pool() as pool:
        shown = dict(zip(seeds, pool.map(shown_by, seeds), strict=True))
    chosen = {}
    while shown:
        seed = max(shown, key=lambda each: sum(1 if "&" in e else 20 for e in shown[each]))
        chosen[seed] = new = shown[seed]
        shown = {each: rest for each, shows in shown.items() if (rest := shows - new)}
    return chosen


def kept():
    lines = (line.partition(" ") for line in SEEDS.read_text().splitlines())
    return {int(seed): set(shows.split("; ")) for seed, _, shows in lines}


if __name__ == "__main__":
    found = select(range(REHEARSALS)).items()
    SEEDS.write_text("".join(f"{seed} {'; '.join(sorted(shows))}\n" for seed, shows in found))
