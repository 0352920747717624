"""Reasons why two claims cannot conflict, however alike they look. They bind the model too."""

from cowitness.memory.detection import lexicon
from cowitness.memory.detection.alignment import Alignment, Side, fits
from cowitness.memory.detection.claims import Token

_WAS = frozenset(("was", "were"))
_IS = frozenset(("is", "are"))


def veto(pair: Alignment) -> str | None:
    for check in (_other_occasion, _other_entity, _same_statement, _both_can_hold):
        if reason := check(pair):
            return reason
    return None


def _is_temporal(token: Token) -> bool:
    return token.value is not None and token.value.kind in ("date", "time")


def _differ_otherwise(pair: Alignment) -> bool:
    return bool(pair.changed_values or pair.opposed or pair.denied)


def _other_occasion(pair: Alignment) -> str | None:
    a, b = pair.a.claim, pair.b.claim
    for ours, theirs in ((a, b), (b, a)):
        for x in ours.scope:
            others = [(fits(x, y), y) for y in (*theirs.scope, *theirs.values)]
            if not any(fit for fit, _ in others):
                for fit, y in others:
                    if fit is False and (y in theirs.scope or _differ_otherwise(pair)):
                        return f'they hold for different times: "{x.text}" and "{y.text}"'
    if a.has(lexicon.FORMERLY) != b.has(lexicon.FORMERLY):
        return "one of them describes an earlier state"
    for past, present in (pair.sides, pair.sides[::-1]):
        dated = past.claim.has(_WAS) and any(map(_is_temporal, past.spare_values))
        current = present.claim.has(_IS) and not any(map(_is_temporal, present.claim.values))
        if dated and current and any(lexicon.is_transient(x.key) for x, _ in pair.opposed):
            return "one of them describes an earlier state"
    # "Passed on Monday" and "failed on Tuesday": where more than the date differs, the date says
    # which occasion is meant.
    dates = [(x, y) for x, y in pair.changed_values if _is_temporal(x) and _is_temporal(y)]
    if dates and (pair.opposed or pair.denied or len(dates) < len(pair.changed_values)):
        x, y = dates[0]
        return f'they hold for different times: "{x.text}" and "{y.text}"'
    return None


def fills_one_place(side: Side) -> bool:
    """Whether the leftover terms are the value of something that has only one.

    So are the names in "the owner is Ada", "it is hosted in Oslo" and "Ada leads the project".
    """
    claim, rest = side.claim, side.rest
    if (
        not rest
        or not claim.verb
        or any(rest[0].start < t.start < rest[-1].start and t not in rest for t in claim.terms)
    ):
        return False
    if rest[-1].start < claim.verb:
        if len(rest) < len(claim.subject):
            return False
        after = [token for token in claim.tokens if token.start >= claim.verb]
        if after[0].lower in lexicon.COPULAS and len(after) > 1:
            return after[1].lower in ("the", "our") or after[1].key in (
                "on_call",
                "in_charg",
                "respons",
            )
        return lexicon.is_sole_role(after[0].key)
    after = [token for token in claim.tokens if token.start > rest[-1].start]
    between = [token for token in claim.tokens if claim.verb <= token.start < rest[0].start]
    words = [t for t in between if t.role in ("word", "name") and t.lower not in lexicon.NUMBERED]
    if words and after:
        # "Wants it in PDF format", "picked Kafka as the queue", "uses OAuth for sign-in".
        purpose = after[0].lower == "as" or (words[-1].key == "use" and after[0].lower == "for")
        if purpose or lexicon.is_attribute(after[0].key):
            return True
    if words:
        return lexicon.is_single_valued(words[-1].key)
    return any(token.lower in lexicon.COPULAS for token in between)


def _other_entity(pair: Alignment) -> str | None:
    for x, y in pair.opposed:
        if x.start < pair.a.claim.verb and y.start < pair.b.claim.verb and len(pair.opposed) > 1:
            return _different(x.text, y.text)
    for x in pair.a.rest:
        for y in pair.b.rest:
            if lexicon.siblings(x.key, y.key) and not _is_reassignment(pair):
                return _different(x.text, y.text)
    if _is_reassignment(pair):
        return None
    labels = [[t for t in side.rest if t.role == "label"] for side in pair.sides]
    if all(labels):
        return _different(labels[0][0].text, labels[1][0].text)
    names = [[t for t in side.own_subject if t.role != "word"] for side in pair.sides]
    if _differ_otherwise(pair):
        names = [[t for t in side.rest if t.role != "word"] for side in pair.sides]
    if all(names):
        return _different(names[0][0].text, names[1][0].text)
    # "The billing service" and "the search service": one noun, narrowed in two ways.
    a, b = pair.sides
    one_noun = any(x.start < a.claim.verb and y.start < b.claim.verb for x, y in pair.shared)
    definite = not any(side.claim.tokens[0].lower in ("a", "an") for side in pair.sides)
    if a.own_subject and b.own_subject and one_noun and definite:
        return _different(a.own_subject[0].text, b.own_subject[0].text)
    return None


def _different(x: str, y: str) -> str:
    return f'they are about different things: "{x}" and "{y}"'


def _is_reassignment(pair: Alignment) -> bool:
    if _differ_otherwise(pair) or not pair.shared:
        return False
    # "db-1 is the primary" has one holder; "db-1 runs Linux" does not.
    return all(fills_one_place(side) for side in pair.sides)


def _same_statement(pair: Alignment) -> str | None:
    if pair.changed_values or any(side.rest or side.spare_values for side in pair.sides):
        return None
    if pair.denied and len(pair.opposed) == 1:
        return "one denies the opposite of the other"
    if not pair.equal_values or pair.denied or pair.opposed:
        return None
    names = [(x.start, y.start) for x, y in pair.shared if x.role != "word"]
    if [y for _, y in sorted(names)] != sorted(y for _, y in names):
        return None  # "Ada owes Ben $5" is not "Ben owes Ada $5".
    return "they state the same values"


def _both_can_hold(pair: Alignment) -> str | None:
    if any(side.claim.text.endswith("?") for side in pair.sides):
        return "a question asserts nothing"
    if _differ_otherwise(pair):
        return None
    if any(side.claim.has(lexicon.NEGATORS | {"only"}) or not side.rest for side in pair.sides):
        return None
    for x, y in pair.shared:
        adds = x.start < pair.a.rest[0].start and y.start < pair.b.rest[0].start
        is_verb = x.start >= pair.a.claim.verb and y.start >= pair.b.claim.verb
        if adds and is_verb and lexicon.is_many_valued(x.key):
            return f'"{x.text}" can hold for several things at once'
    return None
