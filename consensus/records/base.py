"""What every record has: a kind, a ledger, a signer, and its subjects."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from cowitness.consensus.format.model import Digest, Name, Origin, StrictModel
from cowitness.signing.canonical import canonical_plain

LEDGER = "ledger"
"""The name under which the ledger itself signs."""

REGISTRY = ""
"""The subject of principals, keys and policies."""

DECLARED: list[type["Record"]] = []
"""Each class that names a `kind`."""


class Record(StrictModel):
    """A statement's payload. A field at its default is left out, so a record has one spelling."""

    kind: ClassVar[str]
    first_rulebook: ClassVar[int]
    added: ClassVar[Mapping[str, int]] = {}
    """The fields that later rulebooks gave it, each with its rulebook. Each is empty by default."""
    parts: ClassVar[tuple[str, ...]] = ("reason",)
    """What its document may hold."""

    origin: Origin
    by: Name

    def __init_subclass__(cls, kind: str = "", rulebook: int = 1) -> None:
        super().__init_subclass__()
        if kind:
            cls.kind, cls.first_rulebook = kind, rulebook
            DECLARED.append(cls)

    @classmethod
    def payload_type(cls, rulebook: int = 1) -> str:
        return f"application/vnd.cowitness.{cls.kind}.v{rulebook}+json"

    @classmethod
    def rulebooks(cls) -> set[int]:
        """The versions that its payload type can name."""
        return {cls.first_rulebook, *cls.added.values()}

    def rulebook(self) -> int:
        """The first rulebook that has all that it says. Its payload type names that version."""
        given = [version for name, version in self.added.items() if self.__dict__[name]]
        return max(given) if given else self.first_rulebook

    def payload(self) -> bytes:
        return canonical_plain(self.__pydantic_serializer__.to_python(self, exclude_defaults=True))

    def subjects(self) -> tuple[str, ...]:
        """What the entry is about. The first subject's rules admit it."""
        return (REGISTRY,)

    def content_subject(self) -> str:
        """The subject under which its content is kept, and with which it is erased."""
        return self.subjects()[0]

    def own_salt(self) -> str | None:
        """The digest of the salt that it brings. Without one, it uses its content subject's."""
        return self.__dict__.get("salt")

    def digests(self) -> tuple[str, ...]:
        """The content that it brings, beside any salt: its `content`, then its `files`."""
        content = self.__dict__.get("content")
        return (content, *self.__dict__.get("files", ())) if content else ()

    def documents(self) -> tuple[str, ...]:
        """Those of its digests that name JSON documents. The rest name files of evidence."""
        return self.digests()[:1]

    def erases(self) -> str | None:
        """The subject whose content it destroys."""
        return None


class Observation(Record):
    """The ledger's own word on something that no replay can recompute, such as a judgement.

    The rules never ask for one. They say when it is admissible, as they do for a principal's.
    """

    by: Literal["ledger"]


class Explained(Record):
    """A record with a reason under a salt of its own, which outlives any event's."""

    salt: Digest
    content: Digest

    def content_subject(self) -> str:
        return REGISTRY
