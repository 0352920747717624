"""Whom a verifier trusts: the keys of logs, and a quorum of cosigners (c2sp.org/tlog-policy).

Beyond that format, a file may hold the certificates and URLs of timestamp authorities, and a skew.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from cowitness.common.errors import InvalidInput
from cowitness.common.text import HIDDEN, decode_text, quoted, unfenced
from cowitness.signing.notes import VerifierKey
from cowitness.signing.syntax import parse_decimal

MAX_TRUST_BYTES = 1 << 18
DEFAULT_SKEW_SECONDS, LEAST_SKEW_SECONDS = 300, 60

_CODE = "bad-trust"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_USAGE = {
    "log": "log VKEY [URL]",
    "witness": "witness NAME VKEY [URL]",
    "group": "group NAME all|any|COUNT MEMBER...",
    "quorum": "quorum NAME|none",
}


@dataclass(frozen=True, slots=True)
class _Group:
    """Met when `needs` members are. A member is a cosigner, or the place of an earlier group."""

    needs: int
    members: tuple[VerifierKey | int, ...]


@dataclass(frozen=True, slots=True)
class Trust:
    """The logs, cosigners and timestamp authorities to trust. Made by `parse` or `of`."""

    logs: tuple[VerifierKey, ...]
    cosigners: tuple[VerifierKey, ...] = ()
    _groups: tuple[_Group, ...] = ()  # the last is the quorum; with none, no cosigner is needed
    urls: Mapping[VerifierKey, str] = field(default_factory=dict, compare=False)
    """Where cosigners listen, for those whose line says so."""
    roots: tuple[bytes, ...] = ()
    """The certificates, in DER, under which timestamps count."""
    authorities: tuple[str, ...] = ()
    """Where timestamp authorities listen."""
    skew: int = DEFAULT_SKEW_SECONDS
    """The seconds by which an entry's time may contradict a timestamp or a cosignature."""

    def __post_init__(self) -> None:
        if not self.logs:
            raise InvalidInput(
                _CODE,
                "There is no log's key to trust.",
                hint="A ledger prints its own with: cowitness key show",
            )
        for vkeys in (self.logs, self.cosigners):
            seen = set()
            for vkey in vkeys:
                if vkey.key in seen:
                    raise InvalidInput(_CODE, f"The key of {quoted(vkey.name)} is listed twice.")
                seen.add(vkey.key)

    @classmethod
    def of(cls, *vkeys: VerifierKey) -> Trust:
        """Trusts these keys. Every cosigner among them must sign."""
        unique = dict.fromkeys(vkeys)
        logs = tuple(vkey for vkey in unique if not vkey.cosigner)
        cosigners = tuple(vkey for vkey in unique if vkey.cosigner)
        return cls(logs, cosigners, (_Group(len(cosigners), cosigners),) if cosigners else ())

    @classmethod
    def parse(cls, text: bytes | str) -> Trust:
        """Reads verifier keys, one a line, or a tlog-policy file."""
        if len(text) > MAX_TRUST_BYTES:
            raise InvalidInput(_CODE, f"A trust file has at most {MAX_TRUST_BYTES:,} bytes.")
        text = decode_text(text, _CODE, "The trust file")
        return _TrustFile().parse(unfenced(text.replace("\r", "\n")))

    def is_quorum(self, signers: Iterable[VerifierKey]) -> bool:
        met: set[VerifierKey | int] = set(signers)
        for place, group in enumerate(self._groups):
            if len(met.intersection(group.members)) >= group.needs:
                met.add(place)
        return not self._groups or len(self._groups) - 1 in met


@dataclass
class _TrustFile:
    """What a trust file says, as far as it has been read."""

    logs: list[VerifierKey] = field(default_factory=list)
    cosigners: list[VerifierKey] = field(default_factory=list)
    urls: dict[VerifierKey, str] = field(default_factory=dict)
    groups: list[_Group] = field(default_factory=list)
    defined: dict[str, VerifierKey | int] = field(default_factory=dict)
    grouped: set[str] = field(default_factory=set)
    quorum: str | None = None
    roots: list[bytes] = field(default_factory=list)
    authorities: list[str] = field(default_factory=list)
    skew: int | None = None

    def parse(self, text: str) -> Trust:
        lines = enumerate(map(str.split, _CERTIFICATE.sub(self._certificate, text).split("\n")), 1)
        rows = [(number, words) for number, words in lines if words and words[0][0] != "#"]
        if any(words[0].startswith(("```", "~~~")) for _, words in rows):
            message = "The trust file has a code fence."
            raise InvalidInput(_CODE, message, "Remove it, and any words around it.")
        is_policy, vkeys = any(words[0] in _USAGE for _, words in rows), []
        for number, words in rows:
            try:
                if hidden := re.search(f"[{HIDDEN}]", "".join(words)):
                    raise InvalidInput(_CODE, f"Remove the invisible {quoted(hidden[0])}.")
                if words[0] in ("timestamps", "skew") or words[0].startswith("-----"):
                    self._time_line(words)
                elif is_policy:
                    self._policy_line(words)
                else:
                    vkeys.append(VerifierKey.parse(" ".join(words)))
            except InvalidInput as error:
                message = f"Line {number} of the trust file: {error.message}"
                raise InvalidInput(_CODE, message, error.hint) from None
        trust = self._policy() if is_policy else Trust.of(*vkeys)
        if self.authorities and not self.roots:
            raise InvalidInput(
                _CODE,
                "The trust file names a timestamp authority, but holds no certificate.",
                hint="Append the authority's root certificate, in PEM.",
            )
        urls, skew = tuple(dict.fromkeys(self.authorities)), self.skew or DEFAULT_SKEW_SECONDS
        return replace(trust, roots=tuple(self.roots), authorities=urls, skew=skew)

    def _certificate(self, pem: re.Match[str]) -> str:
        """Keeps a certificate. Returns only its line ends, so later lines keep their numbers."""
        from cryptography import x509
        from cryptography.hazmat.primitives.serialization import Encoding

        try:
            certificate = x509.load_pem_x509_certificate(pem[0].encode())
        except (ValueError, x509.InvalidVersion):
            message = f"Certificate {len(self.roots) + 1} of the trust file is damaged."
            raise InvalidInput(_CODE, message, "Copy it again, whole.") from None
        self.roots.append(certificate.public_bytes(Encoding.DER))
        return "\n" * pem[0].count("\n")

    def _time_line(self, words: list[str]) -> None:
        match words:
            case ["timestamps", url]:
                self.authorities.append(url)
            case ["skew", seconds] if self.skew is None:
                self.skew = parse_decimal(seconds, _CODE, "The skew in seconds")
                if self.skew < LEAST_SKEW_SECONDS:
                    raise InvalidInput(_CODE, f"The skew is at least {LEAST_SKEW_SECONDS} seconds.")
            case _:
                expected = "timestamps URL, one skew SECONDS, or a whole certificate in PEM"
                raise InvalidInput(_CODE, f"Expected: {expected}.")

    def _policy_line(self, words: list[str]) -> None:
        match words:
            case ["log", vkey, *url] if len(url) <= 1:
                self.logs.append(_parse_key(vkey, cosigner=False))
            case ["witness", name, vkey, *url] if len(url) <= 1:
                self.cosigners.append(_parse_key(vkey, cosigner=True))
                self._define(name, self.cosigners[-1])
                if url:
                    self.urls[self.cosigners[-1]] = url[0]
            case ["group", name, count, *members] if members:
                needs = _parse_threshold(count, len(members))
                self.groups.append(_Group(needs, tuple(map(self._member, members))))
                self._define(name, len(self.groups) - 1)
            case ["quorum", name]:
                if self.quorum is not None:
                    raise InvalidInput(_CODE, "A policy has only one quorum line.")
                if name != "none":
                    self._look_up(name)
                self.quorum = name
            case _:
                expected = _USAGE.get(words[0], "log, witness, group or quorum")
                raise InvalidInput(_CODE, f"Expected: {expected}.")

    def _policy(self) -> Trust:
        if self.quorum is None:
            raise InvalidInput(
                _CODE,
                "The policy has no quorum line.",
                hint="Add 'quorum NAME', or 'quorum none' to need no cosigner.",
            )
        groups: tuple[_Group, ...] = ()
        if self.quorum != "none":
            groups = (*self.groups, _Group(1, (self.defined[self.quorum],)))
        return Trust(tuple(self.logs), tuple(self.cosigners), groups, self.urls)

    def _define(self, name: str, meaning: VerifierKey | int) -> None:
        if name == "none" or name in self.defined:
            raise InvalidInput(_CODE, f"The name {quoted(name)} is taken.")
        self.defined[name] = meaning

    def _look_up(self, name: str) -> VerifierKey | int:
        if name not in self.defined:
            raise InvalidInput(_CODE, f"{quoted(name)} is not defined on an earlier line.")
        return self.defined[name]

    def _member(self, name: str) -> VerifierKey | int:
        if name in self.grouped:
            raise InvalidInput(_CODE, f"{quoted(name)} is already a member of a group.")
        self.grouped.add(name)
        return self._look_up(name)


def _parse_key(text: str, *, cosigner: bool) -> VerifierKey:
    vkey = VerifierKey.parse(text)
    if vkey.cosigner != cosigner:
        wanted = "a cosigner's" if cosigner else "a log's"
        raise InvalidInput(_CODE, f"The key of {quoted(vkey.name)} is not {wanted} key.")
    return vkey


def _parse_threshold(text: str, members: int) -> int:
    needs = {"all": members, "any": 1}.get(text) or parse_decimal(text, _CODE, "The group's count")
    if not 1 <= needs <= members:
        raise InvalidInput(_CODE, f"A group of {members} cannot need {needs}.")
    return needs
