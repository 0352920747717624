"""Keeps secrets out of evidence and of a command's result, where a server or program echoes one."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote

from cowitness.common.settings import Secret, Surroundings

_CREDENTIAL = re.compile("auth|cookie|credential|key|pass|pwd|secret|sig|token", re.IGNORECASE)
_SHORTEST = 3  # masking anything shorter would garble the text, and give the secret away
_TOKEN = re.compile(r"(?=.*\d).{20,}")
_NOT_SHORT = re.compile(".{8,}")
_HEADER_CHARACTERS = 12


class Redactor:
    """Learns secrets, and then masks them in text."""

    def __init__(self) -> None:
        self._spellings: set[str] = set()

    def add(self, secret: str) -> None:
        """Adds it as it is, and as a URL, JSON or base64 would spell it."""
        for text in {secret, unquote(secret)}:
            if len(text) >= _SHORTEST:
                in_json = json.dumps(text)[1:-1]
                self._spellings |= {text, quote(text), quote(text, safe=""), quote_plus(text)}
                self._spellings |= {in_json, in_json.replace("/", r"\/")}
                self._spellings.add(b64encode(text.encode(errors="replace")).decode())

    def add_settings(self, settings: Mapping[str, Secret], surroundings: Surroundings) -> None:
        """Adds a table of headers or variables. Raises `bad-config` if one cannot be read."""
        for name, given in settings.items():
            self._add_setting(name, given, surroundings.reveal(given))

    def add_url(self, url: str, *, is_secret: bool = False) -> None:
        """Adds its password, each value with a name like a secret's, and each part like a token.

        Of a URL that is kept outside the file, any part that is not short may be the secret.
        """
        if login := re.search("://([^/]*)@", url):
            self._add_login(login[1])
        path, _, query = re.sub("^.*?://[^/?]*", "", url).partition("?")
        pairs = re.findall("(?:([^&=]*)=)?([^&]+)", query)
        for name, value in [*pairs, *(("", step) for step in path.split("/"))]:
            if _CREDENTIAL.search(name) or (_NOT_SHORT if is_secret else _TOKEN).fullmatch(value):
                self.add(value)

    def add_json(self, value: object, name: str = "") -> None:
        """Adds each text under a key with a name like a secret's."""
        if isinstance(value, dict):
            for key, item in value.items():
                self.add_json(item, key)
        elif isinstance(value, list):
            for item in value:
                self.add_json(item, name)
        elif isinstance(value, str) and _CREDENTIAL.search(name):
            self.add(value)

    def mask(self, text: str) -> str:
        for spelling in sorted(self._spellings, key=len, reverse=True):
            text = text.replace(spelling, "***")
        return text

    def mask_beginning(self, text: str) -> str:
        """Masks a text that was cut short, and drops its end, where half a secret may stand."""
        return self.mask(text)[: -max(map(len, self._spellings), default=1)]

    def _add_setting(self, name: str, given: Secret, value: str) -> None:
        """Only a short value that is written in the file, such as a version, is no secret."""
        if "://" in value:
            self.add_url(value)
        if given.text is None or _CREDENTIAL.search(name) or len(value) >= _HEADER_CHARACTERS:
            scheme, _, token = value.rpartition(" ")
            for part in (value, token, *re.findall(r'="?([^=;,"\s]{8,})', value)):
                self.add(part)
            if scheme.lower() == "basic":
                with suppress(ValueError):
                    self._add_login(b64decode(token).decode())

    def _add_login(self, login: str) -> None:
        user, _, password = login.partition(":")
        self.add(password or user)  # some APIs take their key as the user's name
