"""Splits text into the words that recall matches, in any script.

Whoever changes what `words` returns also changes `index.words.CURSOR`, so that indexes are remade.
"""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex
import snowballstemmer  # type: ignore[import-untyped]

_UNSPACED = (
    r"[[\p{L}\p{M}\p{Nl}]&&[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}"
    r"\p{Line_Break=Complex_Context}]--\p{Block=CombiningDiacriticalMarks}]"
)
_LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+"
# The signs of C++, F# and Na+ belong to the name, but not those of a+b, page#top or issue#12.
_SIGN = r"\+\+(?!\p{L})|[+#](?![\p{L}\p{N}])|(?<=\b\p{L})#(?=\p{N})"
_NAME = rf"{_LETTERS}(?:(?<=\p{{L}})(?:{_SIGN}))?"
_CHUNK = regex.compile(rf"({_UNSPACED}+)|{_NAME}(?:[-_./:@]{_NAME}){{0,8}}", regex.V1)
_JOINT = regex.compile(r"[-_./:@]")
# get|User, HTTP|Server and utf8|Decode, but not URL|s.
_HUMP = regex.compile(
    r"(?=\p{Lu})(?:(?<=\p{Ll}\p{M}*)|(?<=[\p{Lu}\p{N}]\p{M}*)(?=.\p{M}*\p{Ll})(?!.s(?!\p{Ll})))"
)
_INVISIBLE = regex.compile(r"(?!\u200b)[\p{Default_Ignorable_Code_Point}\N{ARABIC TATWEEL}]")
_SYMBOLS = str.maketrans("♯™℠", "#  ")  # or NFKC would join the last two to the name before them
# Marks that writers may leave out. Those that spell a sound of their own stay: the vowel signs and
# viramas of India's scripts, Thai's tones, and the voicing of kana.
_ACCENTS = regex.compile(
    r"[[\p{M}&&[\p{Inherited}\p{Cyrillic}\p{Hebrew}\p{Arabic}\p{Syriac}\p{ccc=Nukta}]"
    r"--\p{ccc=Kana_Voicing}]\p{Block=SpacingModifierLetters}]",
    regex.V1,
)
# Letters whose stroke or hook Unicode does not decompose, or that are typed as others.
_PLAIN = str.maketrans(
    {"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "ı": "i", "ə": "e", "ŋ": "n"}  # noqa: RUF001
    | {"ى": "ي", "ی": "ي", "ک": "ك", "ة": "ه", "ٱ": "ا", "ґ": "г"}  # noqa: RUF001
)
_MARKED_LETTER = regex.compile("(LATIN SMALL LETTER [A-Z]) WITH .*")
_LONGEST_WORD = 64
_COMMON = regex.compile(
    "a|an|and|are|as|at|be|been|by|did|do|does|for|from|had|has|have|how|i|in|is|it|its|of|on|or|"
    "our|s|that|the|their|there|this|to|was|we|were|what|when|where|which|who|why|will|with"
)


def words(text: str) -> list[str]:
    """Folded stems, without the commonest words. "db-1" and "getUser" count whole and in parts."""
    return list(_words(text, keep_common=False))


def query_words(text: str) -> list[str]:
    """As `words`, but a query of common words alone keeps them: "it" then finds "IT"."""
    return words(text) or list(_words(text, keep_common=True))


def _words(text: str, *, keep_common: bool) -> Iterator[str]:
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text.translate(_SYMBOLS)))
    for chunk in _CHUNK.finditer(text):
        if run := chunk[1]:
            yield from run
            yield from (run[at : at + 2] for at in range(len(run) - 1))
            continue
        names = _JOINT.split(chunk[0])
        for word in (word for name in names for word in _whole_and_parts(name)):
            is_acronym = word.isupper() and len(word) > 1  # IT, WHO
            is_wanted = keep_common or is_acronym or not _COMMON.fullmatch(word.lower())
            if is_wanted and (plain := _folded(word)[:_LONGEST_WORD]):
                yield stem(plain)
        if len(names) > 1:
            yield _folded(chunk[0])


def _whole_and_parts(name: str) -> list[str]:
    """A name and its parts: getUser gives get and User, and Disney+ Disney, but C++ not C."""
    bare = name.rstrip("+#")
    parts = _HUMP.split(bare) if len(bare) > 1 else [name]
    return parts if parts == [name] else [name, *parts]


def _folded(word: str) -> str:
    """Without case and accents, and with any script's digits as 0 to 9."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", word)).casefold()
    return "".join(map(_plain, bare.translate(_PLAIN)))


def _plain(letter: str) -> str:
    if marked := _MARKED_LETTER.fullmatch(unicodedata.name(letter, "")):
        return unicodedata.lookup(marked[1])
    return str(unicodedata.decimal(letter)) if letter.isdecimal() else letter


@lru_cache(maxsize=65_536)
def stem(word: str) -> str:
    """Stems an English word, or each in a_phrase. Uncached, indexing is 3 times slower."""
    stemmer = snowballstemmer.stemmer("english")  # it has state, so threads share none
    return "_".join(stemmer.stemWords(word.split("_")))
