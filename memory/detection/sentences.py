"""Splits texts into sentences, and bounds the work that a long one can cause."""

import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice

from cowitness.memory.detection import lexicon
from cowitness.memory.detection.claims import Claim, parse, tidy
from cowitness.memory.detection.protocols import Judgement

MAX_CHARACTERS = 65_536
MAX_SENTENCES = 256
MAX_SENTENCE_CHARACTERS = 500
# Lining up two sentences costs about the product of their lengths. This allows some 1,000 pairs
# of ordinary ones.
MAX_TOKEN_PAIRS = 200_000
_FRAGMENT_CHARACTERS, _FRAGMENT_TERMS = 80, 2

_BOUNDARY = re.compile(
    r"(?<=[.!?]) (?![A-Z]\. )(?=[^a-z]|[a-z]+[-_]?\d)|(?<=[a-z]{2}[.!?]) (?=[A-Z]\. )"
    r"|(?<=[a-z]{4}[.!?]) |(?<=;) |(?<=\u3002)"
)
# After an abbreviation, an initial, or a semicolon within brackets, the sentence goes on.
_UNFINISHED = re.compile(
    r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Inc|Ltd|Co|Corp|No|vs|approx|Jan|Feb|Mar|Apr|Jun|Jul|Aug"
    r"|Sept?|Oct|Nov|Dec)|\.[A-Za-z]|\b[A-Z](?:[a-z]+|\.) [A-Z])\.$|\([^()]*;$"
)
# A line break ends a sentence unless the next line carries on in lower case.
_LINE_BREAK = re.compile(r"\n(?![a-z]+ )|(?<=[.!?])\n")
_BULLET = re.compile(r"^(?:[-*\u2022>]|#{1,6}|\d\d?[.)]) ")
_FINITE = r" (?:is|are|was|were|has|have|will) "
_NEXT_CLAUSE = re.compile(rf",? (?:and|but|while|whereas) (?=(?:the|our)(?: \S+){{1,3}}{_FINITE})")
_PRONOUN = re.compile(r"^(?:It|They|He|She)\b")


@dataclass(frozen=True, slots=True)
class Passage:
    """The different sentences of a text."""

    claims: tuple[Claim, ...]
    cut: bool
    """Whether the text goes on past the limits."""


def _clauses(sentence: str) -> Iterator[str]:
    """Splits "the API is up and the site is down", but not "the API and the site are down"."""
    for part in textwrap.wrap(sentence, MAX_SENTENCE_CHARACTERS):
        clauses = _NEXT_CLAUSE.split(part)
        whole = all(re.search(_FINITE, clause) for clause in clauses) and not part.endswith("?")
        yield from clauses if whole and not parse(part).has(lexicon.HEDGES) else [part]


def _without_heading(sentence: str) -> str:
    heading, *rest = re.split(r":\** ", sentence, maxsplit=1)  # it may be in bold
    is_one = rest and "_".join(re.findall(r"[\w.]+", heading.lower())) in lexicon.HEADINGS
    return rest[0] if is_one else sentence


def _split(text: str) -> Iterator[str]:
    for line in _LINE_BREAK.split(text):
        sentence = ""
        for piece in map(_without_heading, _BOUNDARY.split(_BULLET.sub("", tidy(line)))):
            sentence = f"{sentence} {piece}".strip()
            if not _UNFINISHED.search(sentence[-120:]):
                yield from _clauses(sentence.removesuffix(";"))
                sentence = ""
        yield from _clauses(sentence)


def read(text: str) -> Passage:
    sentences = list(islice(_split(text[:MAX_CHARACTERS]), MAX_SENTENCES + 1))
    claims: dict[str, Claim] = {}
    subject = ""
    for sentence in sentences[:MAX_SENTENCES]:
        # Taken alone, "It is down" would contradict "It is up" in a text on any other subject.
        if subject and (pronoun := _PRONOUN.match(sentence)):
            sentence = subject + sentence[pronoun.end() :]
        claim = claims[sentence] = parse(sentence)
        subject = sentence[: claim.verb].strip() if claim.verb < 80 else ""
    cut = len(text) > MAX_CHARACTERS or len(sentences) > MAX_SENTENCES
    return Passage(tuple(claims.values()), cut)


def under_title(title: str | None, text: str) -> str:
    """Puts the title before a fragment that names no subject, such as "Status: down"."""
    if not title or len(text) > _FRAGMENT_CHARACTERS:
        return text
    claim = parse(tidy(text))
    has_verb = claim.verb and claim.text[claim.verb] not in ":="
    return text if has_verb or len(claim.terms) > _FRAGMENT_TERMS else f"{title}: {text}"


def closest_pairs(
    a: Passage, b: Passage, closeness: Callable[[Claim, Claim], float], floor: float
) -> tuple[list[tuple[Claim, Claim]], bool]:
    """The pairs of sentences that are at least `floor` close, the closest first, and whether a
    limit left some out.

    Two sentences that both texts contain are no disagreement between the texts.
    """
    common = {claim.text for claim in a.claims} & {claim.text for claim in b.claims}
    scored = [
        (score, x, y)
        for x in a.claims
        for y in b.claims
        if not (x.text in common and y.text in common) and (score := closeness(x, y)) >= floor
    ]
    scored.sort(key=lambda entry: -entry[0])
    costs = accumulate(max(len(x.tokens) * len(y.tokens), 100) for _, x, y in scored)
    pairs = [
        (x, y) for (_, x, y), cost in zip(scored, costs, strict=True) if cost <= MAX_TOKEN_PAIRS
    ]
    return pairs, a.cut or b.cut or len(pairs) < len(scored)


def with_caveat(judgement: Judgement, partial: bool) -> Judgement:
    if judgement.conflict or not partial:
        return judgement
    return replace(
        judgement, reason=f"{judgement.reason}; the texts were too long to check in full"
    )
