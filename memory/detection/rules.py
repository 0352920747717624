"""The judge that needs no model."""

import re
from itertools import starmap

from cowitness.memory.detection import lexicon, sentences
from cowitness.memory.detection.alignment import Alignment, Side, align, is_reassignment
from cowitness.memory.detection.claims import Claim, Token, tidy, tokenize
from cowitness.memory.detection.protocols import Judgement
from cowitness.memory.detection.sentences import Passage
from cowitness.memory.detection.values import identical
from cowitness.memory.detection.vetoes import veto

# The score of a conflict between sentences that differ in nothing else.
EXACT = 0.95
NOTHING_FOUND = Judgement(False, 0.0, "no rule found a conflict")


class RuleJudge:
    """The `Judge` that needs no model, takes no arguments and raises no error.

    Two sentences conflict when they say the same thing but for one changed date, time, amount or
    attribute, a negation, or an opposite state.
    """

    name = "rules"
    version = "3"

    def compare(self, a: str, b: str) -> Judgement:
        first, second = (sentences.read(text) for text in sorted((a, b)))
        judged, partial = judgements(first, second)
        found = (judgement for _, judgement in judged)
        best = max(found, key=lambda judgement: judgement.score, default=NOTHING_FOUND)
        return sentences.with_caveat(best, partial)


def judgements(a: Passage, b: Passage) -> tuple[list[tuple[Alignment, Judgement]], bool]:
    """Each pair of sentences on one subject, judged, and whether a limit left some out."""
    # Two lone sentences are always compared, as they may share nothing but synonyms.
    floor = 0 if len(a.claims) == len(b.claims) == 1 else 0.15
    pairs, partial = sentences.closest_pairs(a, b, _overlap, floor)
    return [(pair, judge(pair)) for pair in starmap(align, pairs)], partial


def _overlap(x: Claim, y: Claim) -> float:
    return len(x.keys & y.keys) / (len(x.keys | y.keys) or 1)


def judge(pair: Alignment) -> Judgement:
    if reason := veto(pair):
        return Judgement(False, 0.0, reason)
    if not pair.shared or any(side.claim.has(lexicon.HEDGES) for side in pair.sides):
        return NOTHING_FOUND
    if reason := _changed_attribute(pair):
        return Judgement(True, 0.8, reason)
    if _same_subject(pair) and (reason := _changed_value(pair) or _reversal(pair)):
        exact = not pair.a.rest and not pair.b.rest
        return Judgement(True, EXACT if exact else 0.7, reason)
    return NOTHING_FOUND


def _same_subject(pair: Alignment) -> bool:
    """Whether the words left over are too few to change what the claims are about."""
    if pair.swaps_names:
        return False
    fewer, more = sorted(len(side.rest) for side in pair.sides)
    shared = len(pair.shared) + len(pair.opposed) + len(pair.equal_values)
    if not fewer:
        return more <= shared + 1 and not any(map(_has_own_head, pair.sides))
    if pair.a.own_subject and pair.b.own_subject:
        return False
    return fewer == 1 and shared >= more + 2 and not _substituted(pair)


def _has_own_head(side: Side) -> bool:
    """Whether a leftover word heads the subject: "the laptop warranty" is not a laptop."""
    claim = side.claim
    end = next((t.start for t in claim.tokens[1:] if t.lower in lexicon.PREPOSITIONS), claim.verb)
    phrase = [term for term in claim.subject if term.start < end]
    return len(claim.subject) > 1 and bool(phrase) and phrase[-1] in side.rest


def _substituted(pair: Alignment) -> bool:
    """Whether a leftover word stands where the other claim has another."""
    places = []
    for side in pair.sides:
        line = sorted((*side.claim.terms, *side.claim.values), key=lambda token: token.start)
        keys = ["^", *(token.key for token in line), "$"]
        at = [i for i, token in enumerate(line) if token in side.rest]
        places.append({("after", keys[i]) for i in at} | {("before", keys[i + 2]) for i in at})
    return not places[0].isdisjoint(places[1])


def _changed_value(pair: Alignment) -> str | None:
    if not pair.changed_values or pair.opposed or pair.a.negated or pair.b.negated:
        return None
    x, y = pair.changed_values[0]
    kind = x.value.kind if x.value and y.value and x.value.kind == y.value.kind else "amount"
    # "Before June" allows May, and "spent $5" says nothing against "the budget is $9".
    qualifiers = lexicon.QUALIFIERS if kind == "amount" else lexicon.BOUNDS
    if any(term.lower in qualifiers for side in pair.sides for term in side.rest):
        return None
    return f'the {kind} differs: "{x.text}" against "{y.text}"'


def _reversal(pair: Alignment) -> str | None:
    if pair.denied and not pair.opposed and not pair.changed_values:
        denial, other = pair.sides if pair.a.negated else pair.sides[::-1]
        # "Not deployed to Europe" leaves room for "deployed"; "not deployed" leaves none.
        narrower = any(term.role != "word" for term in denial.rest) or denial.spare_values
        if not narrower and not (denial.rest and other.rest):
            return f'one denies the other: "{denial.claim.text}"'
    if len(pair.opposed) == 1 and not pair.a.negated and not pair.b.negated:
        x, y = pair.opposed[0]
        if x.lower in lexicon.BOUNDS and (pair.changed_values or pair.a.rest or pair.b.rest):
            return None  # "$100 before tax" and "$120 after tax"
        if x.start >= pair.a.claim.verb or y.start >= pair.b.claim.verb:
            return f'opposite states: "{x.text}" against "{y.text}"'
    return None


def _changed_attribute(pair: Alignment) -> str | None:
    if not is_reassignment(pair) or pair.a.negated:
        return None
    if _abbreviates(pair.a.rest, pair.b.rest) or _abbreviates(pair.b.rest, pair.a.rest):
        return None
    if (":" in pair.a.rest[-1].key) != (":" in pair.b.rest[-1].key):
        return None  # a host has an IPv6 address beside its others
    named = all(side.rest[0].role != "word" or side.rest[-1].role == "label" for side in pair.sides)
    # "A bad config" and "a faulty config" may be one answer in two wordings.
    whole = all(x.start < pair.a.rest[-1].start for x, _ in pair.shared)
    if named or (whole and any(x.key in lexicon.ATTRIBUTES for x, _ in pair.shared)):
        x, y = (side.claim.quote(side.rest) for side in pair.sides)
        return f"one attribute has two values: {x} against {y}"
    return None


def _abbreviates(short: tuple[Token, ...], long: tuple[Token, ...]) -> bool:
    """Whether `short` stands for `long`: US for United States, or Postgres for PostgreSQL."""
    word = short[0].lower
    if len(short) > 1 or short[0].role == "label":
        return False
    initials = "".join(term.lower[0] for term in long)
    return word == initials or (len(word) > 3 and long[0].lower.startswith(word))


_FILLER = lexicon.ARTICLES | {"is", "are", "on", "at", "of", ".", ",", ";", ":", "!", '"', "'"}
_DOTTED = re.compile(r"\d+\.\d+")
_MIXED_CASE = re.compile("[a-z].*[A-Z]")


def values_differ(a: str, b: str) -> bool:
    """Returns whether `a` and `b`, two values under one key, differ by more than their spelling.

    The key already says that they describe one thing, so every other difference counts.
    """
    ours, theirs = (_essentials(text) for text in (a, b))
    return len(ours) != len(theirs) or not all(map(_alike, ours, theirs))


def _essentials(text: str) -> list[Token]:
    tokens = tokenize(tidy(text))
    return [
        token
        for token in tokens
        if token.role not in ("function", "mark") or token.lower not in _FILLER
    ] or tokens


def _alike(x: Token, y: Token) -> bool:
    if x.value or y.value:
        if all(_DOTTED.fullmatch(each.text) for each in (x, y)):  # 3.10 may be a version
            return x.text == y.text
        return x.text == y.text or bool(x.value and y.value and identical(x.value, y.value))
    if any(each.role == "label" and _MIXED_CASE.search(each.text) for each in (x, y)):
        return x.text == y.text  # as in a token or a hash
    if x.lower == y.lower:
        return True
    if x.role == y.role == "label":
        return x.key == y.key
    # Stems would make one thing of Robert and Roberts, or of product and production.
    short, long = sorted((x.lower, y.lower), key=len)
    inflected = long.removeprefix(short) in ("s", "es", "d", "ed")
    return x.role == y.role == "word" and x.key == y.key and inflected
