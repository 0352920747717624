"""SQL, URLs, PromQL and JSON with places for parameters, in which a value stays a value.

Each class raises ValueError for a place where no escaping could make that so. The messages never
repeat the query, which may hold a secret.
"""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urlsplit

from cowitness.common.network import split_url
from cowitness.common.settings import Secret
from cowitness.gateway.sources.parameters import Parameters, as_text, bad_parameter

_NAME = r"[^\W\d]\w*(?:\.\w+)*"
PLACE = re.compile(r"(?<!\$)\{([^\W\d][\w.-]*)\}")

_SQL_PLACE = re.compile(rf"(?<![:\w\\]):({_NAME})")
_SQL_PART = re.compile(
    rf"""
    (?P<comment> --[^\n]* | /\*.*?\*/ )
    | (?P<literal> '[^']*' | "[^"]*" | `[^`]*` | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$ )
    | {_SQL_PLACE.pattern}
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_PROMQL_PART = re.compile(
    rf"""
    \#[^\n]*
    | (?P<operator> [=!]~ | !?= )? \s* (?P<string> "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' | `[^`]*` )
    | {PLACE.pattern}
    """,
    re.VERBOSE,
)
_OPEN_REGEX = re.compile(r"\[[^\]]*\Z|\\Q|\\\Z")


class SqlQuery:
    """One query, whose `:name` are bound. `text` is for SQLAlchemy, and numbers them from `:p0`.

    Each place is a parameter of its own, so that the database gives each the type that it needs.
    """

    def __init__(self, sql: str) -> None:
        self.places: list[str] = []
        self.text = _SQL_PART.sub(self._rewritten, sql).strip("; \t\r\n")
        self.names = set(self.places)
        if any(part[0] == ";" for part in _SQL_PART.finditer(self.text)):
            raise ValueError("it takes one statement")
        if not re.match(r"[(\s]*(select|with|values|table)\b", self.text, re.IGNORECASE):
            raise ValueError("it takes a query, which begins with SELECT or WITH")

    def _rewritten(self, part: re.Match[str]) -> str:
        if part["comment"]:
            return part[0] if part[0].startswith("/*+") and ":" not in part[0] else " "  # a hint
        if part["literal"]:
            if _SQL_PLACE.search(part[0]) or PLACE.fullmatch(part[0][1:-1]):
                raise ValueError(r"write a parameter as :name, with no quotes; \: is a colon")
            return re.sub(r"\\?:", r"\\:", part[0])
        if name := part[_SQL_PART.groups]:
            self.places.append(name)
            return f":p{len(self.places) - 1} "  # the space lets a ::cast follow
        if PLACE.match(part.string, part.start()):
            raise ValueError("write a parameter as :name, not in braces")
        if part[0] in "'\"`":  # from here on, what is a literal could not be told
            raise ValueError("a quote is not closed; double one that is part of a text")
        if part[0].isspace() and not part[0].isascii():
            raise ValueError("it has a no-break or other unusual space; type a plain one")
        return part[0]


class UrlTemplate:
    """A URL with `{name}` in its path, or in the values of its query. It may have a password."""

    def __init__(self, url: str) -> None:
        self.names = set(PLACE.findall(url))
        found = re.fullmatch(r"(https?://)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(\?[^#]*)?", url)
        if not found or not split_url(found[1] + found[3] + PLACE.sub("", url[found.end(3) :])):
            raise ValueError("it takes an http:// or https:// URL in ASCII, with no # or space")
        self.origin = urlsplit(found[1] + found[3])
        self.login, self.path, self.query = found[2] or "", found[4] or "/", found[5] or ""
        query_names = re.sub("=[^&]*", "", self.query)
        outside = url[: found.end(3)] + query_names + PLACE.sub("", self.path + self.query)
        if re.search("[{}]", outside) or re.search(r"%.?\{", url):
            raise ValueError("a {parameter} may stand only in the path, or after = in the query")

    def fill(self, parameters: Parameters) -> str:
        """The path and the query. Raises `NoAnswer`."""

        def in_query(place: re.Match[str]) -> str:
            return quote(as_text(parameters[place[1]]), safe="")

        def in_path(place: re.Match[str]) -> str:
            # Many servers decode a path before they route it, so encoding these would not do.
            if re.search(r"[/\\]|\A\.+(;|\Z)", as_text(parameters[place[1]])):
                raise bad_parameter(place[1], "would change the URL's path")
            return in_query(place)

        return PLACE.sub(in_path, self.path) + PLACE.sub(in_query, self.query)


class PromQuery:
    """PromQL with `{name}` in the strings that labels are matched with."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: set[str] = set()
        for part in _PROMQL_PART.finditer(text):
            operator, string = part["operator"], part["string"] or ""
            places = [] if part[0].startswith("#") else list(PLACE.finditer(part[0]))
            if places and (not operator or string.startswith("`")):
                raise ValueError('a {parameter} may stand only in a matcher: job="{service}"')
            if "~" in (operator or "") and any(
                _OPEN_REGEX.search(part[0][: place.start()]) for place in places
            ):
                raise ValueError("a {parameter} may not stand in [ ] or after a backslash")
            self.names.update(place[1] for place in places)

    def fill(self, parameters: Parameters) -> str:
        def filled(part: re.Match[str]) -> str:
            def value(place: re.Match[str]) -> str:
                text = as_text(parameters[place[1]])
                text = f"(?:{re.escape(text)})" if "~" in part["operator"] else text
                return re.sub(r"""["'\\\n]""", lambda mark: f"\\x{ord(mark[0]):02x}", text)

            return PLACE.sub(value, part[0]) if part["operator"] else part[0]

        return _PROMQL_PART.sub(filled, self.text)


class JsonTemplate:
    """JSON in which a whole string, `"{name}"`, stands for a parameter and keeps its type.

    A longer string may be SQL, GraphQL or a path to whoever reads it, so it takes none. A key's
    value may be a secret: `{ env = "NAME" }` or `{ file = "PATH" }`.
    """

    def __init__(self, template: object) -> None:
        self._template = template
        places: set[str | Secret] = set()
        _filled(template, places.add)
        self.names = {each for each in places if isinstance(each, str)}
        self.secrets = {each for each in places if isinstance(each, Secret)}

    def fill(self, parameters: Parameters, secrets: Mapping[Secret, str]) -> str:
        values: dict[object, object] = dict([*parameters.items(), *secrets.items()])
        return json.dumps(_filled(self._template, values.get), ensure_ascii=False)


def _filled(template: object, value_of: Callable[[str | Secret], object]) -> Any:
    match template:
        case str() if place := PLACE.fullmatch(template):
            return value_of(place[1])
        case str() if PLACE.search(template):
            raise ValueError('a "{parameter}" must be a whole value; write other braces { so }')
        case Secret():
            return value_of(template)
        case dict() if any(map(PLACE.search, template)):
            raise ValueError("a {parameter} may not stand in a key")
        case dict():
            return {key: _filled(_or_secret(item), value_of) for key, item in template.items()}
        case list():
            return [_filled(item, value_of) for item in template]
        case Decimal() if Decimal(repr(float(template))) == template and template.is_finite():
            return float(template)
        case str() | int() | float():
            return template
    raise ValueError("put a date, a time or a number of more than 15 digits in quotes")


def _or_secret(value: object) -> object:
    """The secret that a table names, or else the value itself."""
    with suppress(ValueError):
        if isinstance(value, dict) and not PLACE.search(str(value)):
            return Secret.of(value)
    return value
