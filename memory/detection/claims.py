"""Turns a sentence into what the rules compare: its words, names and values, and its subject.

There is no parser here. The subject is whatever precedes the first word that looks like a verb.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from ipaddress import IPv6Address
from itertools import takewhile
from typing import Literal

from cowitness.memory.detection import lexicon
from cowitness.memory.detection.amounts import rate_of, read_amount
from cowitness.memory.detection.dates import read_date
from cowitness.memory.detection.values import Value
from cowitness.memory.words import stem

Role = Literal["function", "negator", "word", "name", "label", "value", "mark"]

_BEFORE_A_VERB = lexicon.PRONOUNS | lexicon.AT_FIRST | lexicon.AT_PRESENT
_TYPOGRAPHY = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2013": "-", "\u2212": "-"}
)
_CONTRACTIONS = {"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not"}
_CONTRACTION = re.compile(r"\b(?:can't|cannot|won't)\b|n't\b", re.IGNORECASE | re.ASCII)
_CHUNK = re.compile(r"#?\w+(?:(?:[-./@+]|://)\w+){0,32}[+#]*|\S")
_ADDRESS = re.compile(
    r"""(?:[0-9a-f]{2}(?:[-:][0-9a-f]{2}){5}                       # MAC
    | (?P<ipv6>(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4} | (?:[0-9a-f]{1,4}:){1,6}(?::[0-9a-f]{1,4}){1,6})
    | \+\d{1,3}(?:[- ]\d{2,6}){2,4} | (?:\d{3}-\d{3}-\d|\d{3}-0)\d{3}   # telephone
    )(?![-\w])""",
    re.VERBOSE | re.IGNORECASE,
)
_HYPHENATED = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)+")
_AS_OF = re.compile(r"\bas (?:of|at) (?:the )?(?:end of )?$", re.IGNORECASE)
_REPLACED = re.compile(
    r"\b(?:(?:moved|changed|rescheduled|postponed|pushed|slipped|raised|lowered|increased|reduced"
    r"|decreased|cut|extended|upgraded)(?: \w+)? from|instead of|rather than|, not) $",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Token:
    """A word, phrase, value or punctuation mark, and where it starts in its sentence."""

    text: str
    start: int
    role: Role
    """A label is an identifier such as db-1 or "room 4"; a name is a capitalised word."""
    key: str
    """What is compared: a word's stem, or a label in lower case."""
    value: Value | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def lower(self) -> str:
        return self.text.lower()


_EDGE = Token("", 0, "mark", "")


@dataclass(frozen=True)
class Claim:
    """One sentence, taken apart."""

    text: str
    tokens: tuple[Token, ...]
    terms: tuple[Token, ...]
    """The words, names and labels."""
    values: tuple[Token, ...]
    """The dates and amounts that it asserts."""
    scope: tuple[Token, ...]
    """The dates that say when it holds: "as of 1 May", "Q1 revenue"."""
    verb: int
    """Where in the text the subject ends; 0 if no verb was found."""
    subject: tuple[Token, ...]
    """The terms before the verb, without an opening phrase or an aside."""

    @cached_property
    def keys(self) -> set[str]:
        return {term.key for term in self.terms}

    @property
    def predicate(self) -> tuple[Token, ...]:
        """The tokens from the verb on, or none if no verb was found."""
        return tuple(token for token in self.tokens if 0 < self.verb <= token.start)

    def neighbours(self, token: Token) -> tuple[Token, Token]:
        padded = (_EDGE, *self.tokens, _EDGE)
        index = padded.index(token)
        return padded[index - 1], padded[index + 1]

    def has(self, words: Collection[str]) -> bool:
        return any(token.lower in words and not token.value for token in self.tokens)

    def quote(self, tokens: Sequence[Token]) -> str:
        return f'"{self.text[tokens[0].start : tokens[-1].end]}"'


def tidy(text: str) -> str:
    """Evens out Unicode forms, typography, spacing and contractions."""
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = " ".join(text.split())
    text = "".join(c for c in text if unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
    return _CONTRACTION.sub(lambda match: _CONTRACTIONS[match[0].lower()], text)


def tokenize(text: str) -> list[Token]:
    """Splits tidy text into words, phrases, values and marks."""
    tokens: list[Token] = []
    position, rate = 0, range(0)
    while chunk := _CHUNK.search(text, position):
        start = chunk.start()
        if start in rate:
            position = rate.stop
        elif address := _ADDRESS.match(text, start):
            tokens.append(Token(address[0], start, "label", _address_key(address)))
            position = address.end()
        elif found := read_date(text, start) or read_amount(text, start):
            value, position = found
            if value.kind == "amount" and value.plain:
                rate = rate_of(text, position)
            tokens.append(Token(text[start:position], start, "value", "", value))
        elif _HYPHENATED.fullmatch(chunk[0]) and not re.search(r"-\w$", chunk[0]):
            first = chunk[0].partition("-")[0]
            tokens.append(_word(first, start))
            position = start + len(first) + 1
        else:
            tokens.append(_word(chunk[0], start))
            position = chunk.end()
    return _in_context(_join_phrases(text, tokens))


def _address_key(address: re.Match[str]) -> str:
    """The same for each spelling of an address."""
    with suppress(ValueError):
        return str(IPv6Address(address["ipv6"]))
    return re.sub("[-: ]", "", address[0].lower())


def _word(text: str, start: int) -> Token:
    lower = text.casefold()
    if len(text) == 1 and not text.isalnum():
        return Token(text, start, "mark", text)
    if not text.isalpha():
        return Token(text, start, "label", re.sub(r"^#|(?<=[a-z])[-_](?=\d)", "", lower))
    if lower in lexicon.NEGATORS:
        return Token(text, start, "negator", "not")
    if lower in lexicon.FUNCTION_WORDS and text not in ("US", "IT"):
        return Token(text, start, "function", lower)
    return Token(text, start, "word" if text == lower else "name", stem(lower))


def _join_phrases(text: str, tokens: list[Token]) -> list[Token]:
    joined: list[Token] = []
    for token in tokens:
        joined.append(token)
        for size in (3, 2):
            run = joined[-size:]
            key = "_".join(part.key for part in run)
            if len(run) == size and (key in lexicon.PHRASES or run[0].key == "non"):
                joined[-size:] = [Token(text[run[0].start : token.end], run[0].start, "word", key)]
                break
    return joined


def _in_context(tokens: list[Token]) -> list[Token]:
    """Settles the roles that depend on a token's neighbours."""
    padded = [_EDGE, *tokens, _EDGE]
    return [
        replace(token, role="label", key=token.text, value=None)
        if _says_which(tokens, i)
        else _between(*padded[i : i + 3])
        for i, token in enumerate(tokens)
    ]


def _says_which(tokens: list[Token], at: int) -> bool:
    """Whether a number names a thing, as in "task 2" and "007", and does not count or measure."""
    number = tokens[at]
    if not number.value:
        return False
    earlier, before = [_EDGE, _EDGE, *tokens[max(at - 2, 0) : at]][-2:]
    following = tokens[at + 1 : at + 5]
    if not number.text.isdigit():  # "finished the second task"
        is_object = is_past(earlier) and before.lower in lexicon.DEFINITE and bool(following)
        return is_object and "place" in number.value.readings[0] and following[0].role == "word"
    if re.match(r"0\d", number.text) or before.lower in lexicon.NUMBERED:
        return True
    if before.role not in ("word", "name") or _is_year(number):
        return False
    if following and following[0].lower in lexicon.AUXILIARIES:
        return True
    if at == 1 and _is_bare(before) and before.key not in lexicon.LIGHT and _is_clause(following):
        return True
    counted = list(takewhile(lambda token: token.role in ("word", "name"), following))
    if not _is_bare(before) or not all(_is_bare(word) or is_past(word) for word in counted):
        return False
    if before.role == "name" and earlier.text:  # "finished Task 1", but "runs PostgreSQL 14"
        return is_past(earlier) and earlier.key not in lexicon.LIGHT
    # After a subject, "to" or "will", a bare word is a verb: "we need 5".
    after_subject = earlier.role == "word" and earlier.lower.endswith("s") and bool(counted)
    return earlier.lower not in lexicon.BEFORE_VERBS and not after_subject


def _is_clause(following: list[Token]) -> bool:
    """Whether these are a verb and more, as after "Worker 1", and not what "Allow 5" counts."""
    if len(following) < 2 or following[1].role == "mark" or following[1].lower == "per":
        return False
    word = following[0]
    is_noun = word.lower in lexicon.MEASURES or word.lower[:-1] in lexicon.NUMBERED | {"time"}
    return word.role == "word" and bool(re.search("[^su]s$", word.lower)) and not is_noun


def is_past(word: Token) -> bool:
    return word.lower.endswith("ed") or word.lower in lexicon.IRREGULAR_VERBS


def _is_bare(word: Token) -> bool:
    """Whether it may be a singular noun, and one that is no measure."""
    inflected = is_past(word) or re.search(
        r"(?:[^su]s|ing|ly|people|staff|children|men)$", word.lower
    )
    return not inflected and word.lower not in lexicon.MEASURES | lexicon.COMPARISONS


def _is_year(number: Token) -> bool:
    return len(number.text) == 4 and 1500 <= int(number.text) <= 2100


def _between(before: Token, token: Token, after: Token) -> Token:
    follows_noun = before.role in ("word", "name")
    if token.value and token.text.isdigit():
        counts = after.role == "word" and after.lower.endswith("s")
        if _is_year(token) and not counts:
            year = {"year": (int(token.text),) * 2, **token.value.readings[0]}
            return replace(token, value=Value("date", (year,)))
    if token.value and before.role == "name" and re.fullmatch(r"\d+\.\d+", token.text):
        minor = int(token.text.partition(".")[2])  # Python 3.10 is not Python 3.1.
        reading = {**token.value.readings[0], "minor": (minor, minor)}
        return replace(token, value=replace(token.value, readings=(reading,)))
    if len(token.text) == 1 and token.text.isupper() and token.text != "I":
        if follows_noun or after.role == "mark" or token.role == "name":
            return replace(token, role="label", key=token.lower)
    elif token.lower == "on" and (after.role == "mark" or after.lower in ("for", "in", "by")):
        return replace(token, role="word")
    elif token.lower == "one" and (before.role == "negator" or after.lower == "of"):
        return replace(token, role="function", key="one", value=None)
    elif (token.lower == "zero" and after.role == "word") or (
        token.key == "fail" and after.lower == "to"
    ):
        return replace(token, role="negator", key="not", value=None)
    elif (token.role == "negator" and after.lower in ("only", "just")) or (
        token.lower in lexicon.AT_FIRST and after.lower != "from"
    ):
        return replace(token, role="function")
    elif token.role == "name" and not before.text and _is_common(token, after):
        return replace(token, role="word")
    return token


def _is_common(first: Token, after: Token) -> bool:
    """Whether the first word of a sentence owes its capital to its place alone."""
    if after.role == "name" or not first.text.istitle():
        return False
    if first.lower.endswith("s"):  # "Backups run", but "James runs"
        return not after.lower.endswith("s") and not first.lower.endswith(("us", "is", "as", "os"))
    return first.lower.endswith(("ing", "tion", "ment")) or first.lower in lexicon.NUMBERED


def _find_verb(tokens: list[Token]) -> int:
    signs = [token.start for token in tokens[1:4] if token.text in (":", "=")]
    has_auxiliary = any(token.lower in lexicon.AUXILIARIES for token in tokens)
    if signs and not has_auxiliary and len(tokens) < 9:
        heading = [token for token in tokens if token.start < signs[0]]
        is_attribute = any(token.key in lexicon.ATTRIBUTES for token in heading)
        if is_attribute or not _is_statement(tokens[len(heading) + 1 :]):
            return signs[0]  # "Owner: Ada", but not "Monday's call: Ada owns the plan"
    likely = 0
    for before, token, after in zip(tokens, tokens[1:], [*tokens[2:], None], strict=False):
        if token.lower in lexicon.AUXILIARIES and not token.value:
            return likely or token.start
        if likely or token.role != "word" or before.role in ("mark", "negator"):
            if likely and (token.role != "word" or token.lower in ("that", "which")):
                return likely
            continue
        if before.role == "function" and before.lower not in _BEFORE_A_VERB:
            continue
        verb = token.lower.split()[0]
        plural_subject = before.lower.endswith("s") and before.role == "word"
        looks_right = re.search(r"(?:ed|[^su]s)$", verb) or verb in lexicon.IRREGULAR_VERBS
        if (looks_right or plural_subject) and not (after and after.lower in lexicon.AUXILIARIES):
            likely = token.start
    return likely


def _is_statement(tokens: list[Token]) -> bool:
    """Whether there is a subject, a verb and more."""
    return 0 < _find_verb(tokens) < (tokens[-1].start if tokens else 0)


def _subject_span(tokens: list[Token], verb: int) -> range:
    """Where the subject is: "the club", in "Founded in 1921, the club, a charity, has"."""
    breaks = [token.start for token in tokens if token.text in (",", "(") and token.start < verb]
    if not breaks:
        return range(verb)
    first, second = tokens[0].lower, tokens[min(1, len(tokens) - 1)].lower
    participle = first.endswith(("ed", "ing", "ly")) or first == "born"
    opens = first in lexicon.PREPOSITIONS | lexicon.BOUNDS or (
        participle and second in lexicon.PREPOSITIONS | lexicon.ARTICLES | {","}
    )
    return range(*[*breaks, verb][:2]) if opens else range(breaks[0])


@lru_cache(maxsize=4096)
def parse(text: str) -> Claim:
    """Takes one tidy sentence apart. Uncached, adding a memory takes twice as long."""
    tokens = tokenize(text)
    verb = _find_verb(tokens)
    values, scope = [], []
    for token, after in zip(tokens, [*tokens[1:], None], strict=False):
        if not token.value or _REPLACED.search(text, 0, token.start):
            continue
        ordinal = "place" in token.value.readings[0]
        in_subject = token.start < verb and (token.value.kind != "amount" or ordinal)
        is_subject = token.start == 0 and after and after.lower in lexicon.COPULAS
        if _AS_OF.search(text, 0, token.start) or (in_subject and not is_subject):
            scope.append(token)
        else:
            values.append(token)
    terms = tuple(token for token in tokens if token.role in ("word", "name", "label"))
    span = _subject_span(tokens, verb)
    subject = tuple(term for term in terms if term.start in span)
    return Claim(text, tuple(tokens), terms, tuple(values), tuple(scope), verb, subject)
