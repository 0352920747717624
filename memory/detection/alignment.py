"""Lines up two claims: what they share, what is left over, and whether an attribute changed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cowitness.memory.detection import lexicon
from cowitness.memory.detection.claims import Claim, Token
from cowitness.memory.detection.values import agree

Pair = tuple[Token, Token]

_LINKS = lexicon.COPULAS | {":", "="}
_ADJECTIVES = ("an", "ish", "ese", "ic", "ist", "ch")
_PLACES = frozenset(("in", "at", "on", "from", "to", "within"))
_HAS_MOVED = re.compile(r"\bha(?:s|ve) (?:just |now |recently )?moved to [A-Z]")


@dataclass(frozen=True, slots=True)
class Side:
    """One of two aligned claims, with what the other lacks."""

    claim: Claim
    rest: tuple[Token, ...]
    """The terms with no counterpart in the other claim, light words aside."""
    spare_values: tuple[Token, ...]
    negated: bool
    """Whether it denies something that the other claim speaks of."""

    @property
    def own_subject(self) -> tuple[Token, ...]:
        return tuple(term for term in self.rest if term in self.claim.subject)


@dataclass(frozen=True, slots=True)
class Alignment:
    """Two claims, with their terms and values paired as the same, opposite or changed."""

    a: Side
    b: Side
    shared: list[Pair]
    opposed: list[Pair]
    equal_values: list[Pair]
    changed_values: list[Pair]

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.a, self.b

    @property
    def denied(self) -> bool:
        return self.a.negated != self.b.negated

    @property
    def clashes(self) -> bool:
        """Whether a value, an opposite or a denial sets them apart."""
        return bool(self.changed_values or self.opposed or self.denied)

    @property
    def swaps_names(self) -> bool:
        """Whether subject and object change places, as in "Ada owes Ben" and "Ben owes Ada"."""
        places = {
            (x in self.a.claim.subject, y in self.b.claim.subject)
            for x, y in self.shared
            if "word" not in (x.role, y.role)
        }
        passive = any(side.claim.has({"by"}) for side in self.sides)
        return places >= {(True, False), (False, True)} and not passive


def fits(x: Token, y: Token) -> bool | None:
    return agree(x.value, y.value) if x.value and y.value else None


def _take(
    ours: list[Token], theirs: list[Token], test: Callable[[Token, Token], bool]
) -> list[Pair]:
    """Removes the pairs that pass `test` from both lists, and returns them."""
    pairs = []
    for x in list(ours):
        if y := next((y for y in theirs if test(x, y)), None):
            ours.remove(x)
            theirs.remove(y)
            pairs.append((x, y))
    return pairs


def _negated(claim: Claim, matched: Sequence[Token]) -> bool:
    negated = pending = False
    for token in claim.tokens:
        if token.role == "negator":
            pending = True
        elif pending and token in matched:
            negated, pending = not negated, False
        elif token.text in ",;" or token.lower == "but" or _is_substantial(token):
            pending = False
    return negated


def _is_substantial(token: Token) -> bool:
    return token.role in ("name", "label") or (
        token.role == "word" and token.key not in lexicon.LIGHT
    )


def _is_light(claim: Claim, term: Token) -> bool:
    if term.start == 0:
        return term.key in lexicon.LIGHT
    # "Reports" is light as a verb, but not in "for reports".
    before, _ = claim.neighbours(term)
    is_plural_noun = term.lower.endswith("s") and before.lower in lexicon.PREPOSITIONS
    return not _is_substantial(term) and not is_plural_noun


def _side(claim: Claim, rest: list[Token], spare: list[Token], matched: list[Token]) -> Side:
    # A word said twice is said once, but "run 7 write 7" holds two numbers.
    seen = {token.key for token in matched if not token.key.isdigit()}
    rest = [term for term in rest if term.key not in seen and not _is_light(claim, term)]
    return Side(claim, tuple(rest), tuple(spare), _negated(claim, matched))


def align(a: Claim, b: Claim) -> Alignment:
    ours, theirs = list(a.terms), list(b.terms)
    shared = _take(ours, theirs, lambda x, y: x.key == y.key)
    opposed = _take(
        ours,
        theirs,
        lambda x, y: "label" not in (x.role, y.role) and lexicon.opposites(x.key, y.key),
    )
    shared += _take(ours, theirs, lambda x, y: lexicon.synonyms(x.key, y.key))
    if _HAS_MOVED.search(a.text) or _HAS_MOVED.search(b.text):
        shared += _take(ours, theirs, lambda x, y: {x.lower, y.lower} == {"lives", "moved"})

    our_values, their_values = list(a.values), list(b.values)
    # If the words are all the same, values are paired by position, unless they are merely listed.
    same_words = [x.key for x in a.tokens] == [y.key for y in b.tokens]
    gaps = {a.text[x.end : y.start].strip() for x, y in pairwise(a.values)}
    placed = same_words and len(a.values) == len(b.values) and gaps.isdisjoint(("and", "or", ","))
    equal = _take(
        our_values,
        their_values,
        lambda x, y: fits(x, y) is True and (not placed or a.values.index(x) == b.values.index(y)),
    )
    changed = _take(our_values, their_values, lambda x, y: fits(x, y) is False)

    matched = [*shared, *opposed, *equal, *changed]
    first = _side(a, ours, our_values, [x for x, _ in matched])
    second = _side(b, theirs, their_values, [y for _, y in matched])
    return Alignment(first, second, shared, opposed, equal, changed)


def is_reassignment(pair: Alignment) -> bool:
    """Whether the claims give two values to an attribute that can have only one.

    Most can have many: someone is several things, and visits several cities. An attribute has one
    value if the grammar says so ("the owner is Ada") or the verb does ("died in", "Ada leads").
    """
    if pair.clashes or not pair.shared or not all(map(_is_one_phrase, pair.sides)):
        return False
    if not any(map(_leads, pair.sides)):
        # "Founded in Oslo" and "founded by Ada" answer two questions.
        ours, theirs = ({token.lower for token in _approach(side)} for side in pair.sides)
        unshared = ours ^ theirs
        if ("by" in unshared and unshared & _PLACES) or unshared >= {"from", "to"}:
            return False
    elif not all(side.claim.subject for side in pair.sides):
        return False
    return all(
        _holds_sole_role(side) if _leads(side) else _is_sole_value(side) for side in pair.sides
    )


def _is_one_phrase(side: Side) -> bool:
    if not side.rest or not side.claim.verb:
        return False
    first = side.claim.terms.index(side.rest[0])
    return side.claim.terms[first : first + len(side.rest)] == side.rest


def _leads(side: Side) -> bool:
    return side.rest[-1].start < side.claim.verb


def _approach(side: Side) -> list[Token]:
    """The tokens from the verb up to the phrase that differs."""
    return [token for token in side.claim.predicate if token.start < side.rest[0].start]


def _holds_sole_role(side: Side) -> bool:
    """Whether only one subject can do it: "is the primary" or "won the cup", not "won a cup"."""
    verb, *complement = side.claim.predicate
    if len(side.rest) < len(side.claim.subject) or not complement:
        return False
    first = complement[0]
    if verb.lower not in lexicon.COPULAS:
        return verb.key in lexicon.SOLE_ROLES and first.lower not in lexicon.INDEFINITE
    possessive = first.role == "name" and any(token.text == "'" for token in complement[:4])
    return possessive or first.lower in lexicon.DEFINITE or first.key in lexicon.SOLE_ROLES


def _is_sole_value(side: Side) -> bool:
    approach = _approach(side)
    if _has_identifier(side, approach):
        return True
    words = [t for t in approach if t.role in ("word", "name") and t.lower not in lexicon.NUMBERED]
    if not words:
        return any(token.lower in _LINKS for token in approach) and _identifies(side, approach)
    verb = words[-1]
    link = next((t.lower for t in approach if t.start > verb.start), "")
    placed = link in _PLACES
    if link == "by" and verb.key in lexicon.SOLE_ROLES:
        return True
    if verb.key in lexicon.TIES:  # "Ada works for", but not "the fix works for" or "worked for"
        nouns = [term.lower for term in side.claim.subject if term.role != "name"]
        is_person = bool(side.claim.subject) and lexicon.PEOPLE.issuperset(nouns)
        is_past = side.claim.has(("was", "were", "has", "had")) or verb.lower.startswith("worked")
        return is_person and not is_past and not side.claim.has(("also", "to"))
    at_first = any(t.lower in lexicon.AT_FIRST | {"first"} for t in side.claim.neighbours(verb))
    if verb.key in lexicon.ONCE or at_first:
        return placed or link == "by" or "_" in verb.key
    # "Wants it in PDF format", "picked Kafka as the queue", "uses OAuth for sign-in".
    _, after = side.claim.neighbours(side.rest[-1])
    if after.lower == "as":
        return side.claim.neighbours(after)[1].lower not in lexicon.INDEFINITE
    if (verb.key, after.lower) == ("use", "for") or (placed and after.key in lexicon.ATTRIBUTES):
        return True
    return verb.key in lexicon.SINGLE_VALUED and link not in {"for", "with"} | lexicon.INDEFINITE


def _has_identifier(side: Side, approach: list[Token]) -> bool:
    """Whether it reads like "has the address X" or "has an address of X", and no "also"."""
    words = [token.lower for token in approach]
    if not words or words[0] not in ("has", "have", "uses", "got") or side.claim.has(("also",)):
        return False
    if side.claim.neighbours(side.rest[-1])[1].role == "word":  # "has port 22 open"
        return False
    noun = approach[-2 if words[-1] in ("of", ":") else -1]
    is_definite = words[-1] == "of" or lexicon.INDEFINITE.isdisjoint(words)
    return noun.key in lexicon.IDENTIFIERS and is_definite and side.rest[-1].role != "word"


def _identifies(side: Side, approach: list[Token]) -> bool:
    """Whether "is" says which or where, and not just one of the things that the subject is."""
    subject, between = side.claim.subject, {token.lower for token in approach}
    if between & {":", "="} or any(term.key in lexicon.ATTRIBUTES for term in subject):
        return True
    if between & lexicon.INDEFINITE:
        return False
    if any(term.role == "word" for term in subject):
        return True
    if between & lexicon.PREPOSITIONS:  # Someone "is in" one place, but "was in" many.
        return bool(between & {"is", "are"} and between & {"in", "at", "from"})
    # "Ada is Canadian" and "Ada is Ben's friend" only describe her.
    last = side.rest[-1]
    describes = last.role == "word" or last.lower.endswith(_ADJECTIVES)
    return not describes and side.claim.neighbours(last)[1].text != "'"
