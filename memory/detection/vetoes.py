"""Reasons why two claims cannot conflict, however alike they look. Both judges obey them."""

from collections.abc import Iterator
from itertools import product

from cowitness.memory.detection import lexicon
from cowitness.memory.detection.alignment import Alignment, Pair, fits, is_reassignment
from cowitness.memory.detection.claims import Claim, Token, is_past

_IS = ("is", "are")


def veto(pair: Alignment) -> str | None:
    """The reason why the claims cannot conflict, if there is one."""
    checks = (_other_occasion, _earlier_state, _other_entity, _same_statement, _question)
    return next((reason for check in checks if (reason := check(pair))), None)


def _is_temporal(token: Token) -> bool:
    return token.value is not None and token.value.kind in ("date", "time")


def _other_occasion(pair: Alignment) -> str | None:
    a, b = pair.a.claim, pair.b.claim
    for ours, theirs in ((a, b), (b, a)):
        for x in ours.scope:
            others = [*theirs.scope, *filter(_is_temporal, theirs.values)]
            if any(fits(x, y) for y in others):
                continue
            for y in others:
                if fits(x, y) is False and (y in theirs.scope or pair.clashes):
                    return _different_times(x, y)
    # "Passed on Monday" and "failed on Tuesday": where more than the date differs, the date says
    # which occasion is meant.
    dates = [(x, y) for x, y in pair.changed_values if _is_temporal(x) and _is_temporal(y)]
    if dates and (pair.opposed or pair.denied or len(dates) < len(pair.changed_values)):
        return _different_times(*dates[0])
    # "Won a game" and "lost a game", or a museum on Monday and on Friday.
    if (dates or (pair.opposed and not pair.equal_values)) and _is_episode(a) and _is_episode(b):
        return "they tell of two occasions"
    return None


def _is_episode(claim: Claim) -> bool:
    """Whether it tells of something that can happen again: "ran a race", "visited the museum"."""
    if len(claim.predicate) < 2:
        return False
    verb, after, *_ = claim.predicate
    repeated = verb.key in lexicon.REPEATED or (verb.lower, after.lower) == ("went", "to")
    return (is_past(verb) or verb.lower == "had") and (
        repeated or after.lower in lexicon.INDEFINITE
    )


def _different_times(x: Token, y: Token) -> str:
    return f'they hold for different times: "{x.text}" and "{y.text}"'


def _earlier_state(pair: Alignment) -> str | None:
    transient = any(x.key in lexicon.TRANSIENT for x, _ in pair.opposed)
    for past, present in (pair.sides, pair.sides[::-1]):
        dated = past.claim.has(("was", "were")) and any(map(_is_temporal, past.spare_values))
        current = present.claim.has(_IS) and not any(map(_is_temporal, present.claim.values))
        origin = any(term.key in lexicon.ONCE for term in present.claim.predicate[:3])
        former = _looks_back(past.claim) and not (_looks_back(present.claim) or origin)
        has_moved = present.claim.has(("now", "currently")) and not pair.clashes
        former = former or (
            has_moved and _is_in_the_past(past.claim) and not _is_in_the_past(present.claim)
        )
        if former or (transient and dated and current):
            return "one of them describes an earlier state"
    return None


def _is_in_the_past(claim: Claim) -> bool:
    return any(map(is_past, claim.predicate[:1]))


def _looks_back(claim: Claim) -> bool:
    """True of "it was formerly in Oslo", but not of the asides in "Corvid, formerly Crow, is"
    and "it is a tool that was originally free".
    """
    if [token.lower for token in claim.predicate[:2]] == ["used", "to"]:
        return True
    for token in claim.tokens:
        if token.lower in ("that", "which", "who") and claim.has(_IS):
            return False
        if token.lower in lexicon.FORMERLY:
            before, after = claim.neighbours(token)
            if before.text not in (",", "(") and after.lower not in lexicon.INDEFINITE:
                return True
    return False


def _other_entity(pair: Alignment) -> str | None:
    if is_reassignment(pair):
        return None
    for x, y in _distinguishing(pair):
        return f'they are about different things: "{x.text}" and "{y.text}"'
    return None


def _distinguishing(pair: Alignment) -> Iterator[Pair]:
    """The pairs of terms that show the claims to be about two things."""
    if len(pair.opposed) > 1:  # "The public site is up" and "the private site is down".
        yield from ((x, y) for x, y in pair.opposed if _in_subjects(pair, x, y))
    # "The billing service" and "the search service": one noun, narrowed in two ways.
    one_noun = any(_in_subjects(pair, x, y) for x, y in pair.shared)
    definite = not any(side.claim.text.lower().startswith(("a ", "an ")) for side in pair.sides)
    for x, y in product(pair.a.rest, pair.b.rest):
        named = "word" not in (x.role, y.role)
        if (
            x.role == y.role == "label"
            or lexicon.siblings(x.key, y.key)
            or (_in_subjects(pair, x, y) and (named or (one_noun and definite)))
            # "Rose in France" and "fell in Italy".
            or (named and pair.clashes and _in_same_place(pair, x, y))
        ):
            yield x, y


def _in_subjects(pair: Alignment, x: Token, y: Token) -> bool:
    return x in pair.a.claim.subject and y in pair.b.claim.subject


def _in_same_place(pair: Alignment, x: Token, y: Token) -> bool:
    """Whether both follow one preposition or word, or stand before one noun."""
    ours, theirs = pair.a.claim.neighbours(x), pair.b.claim.neighbours(y)
    return (
        (ours[0].lower in lexicon.PREPOSITIONS and ours[0].key == theirs[0].key)
        or any(
            neighbours in pair.shared + pair.opposed
            for neighbours in zip(ours, theirs, strict=True)
        )
        # "Acme's SSO is on" and "SSO is off for Brandt" have nothing else to tell them apart.
        or all(len(side.rest) == 1 for side in pair.sides)
    )


def _same_statement(pair: Alignment) -> str | None:
    if pair.changed_values or any(side.rest or side.spare_values for side in pair.sides):
        return None
    if pair.denied and len(pair.opposed) == 1:
        return "one denies the opposite of the other"
    if not pair.equal_values or pair.denied or pair.opposed:
        return None
    return None if pair.swaps_names else "they state the same values"


def _question(pair: Alignment) -> str | None:
    asks = any(side.claim.text.endswith("?") for side in pair.sides)
    return "a question asserts nothing" if asks else None
