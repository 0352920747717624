"""What every record has: a kind, a ledger, a signer, and a place in the files."""

from typing import ClassVar, Literal

from cowitness.consensus.model import Digest, Model, Name, Origin
from cowitness.signing.canonical import canonical_plain

LEDGER = "ledger"
"""The name under which the ledger itself signs."""

REGISTRY = ""
"""The subject of principals, keys and policies."""

KINDS: dict[str, type["Record"]] = {}
"""Every kind of record, by payload type."""


class Record(Model):
    """A statement's payload. A field at its default is left out, so a record has one spelling."""

    kind: ClassVar[str]
    payload_type: ClassVar[str]
    parts: ClassVar[tuple[str, ...]] = ("reason",)
    """What its document may hold."""

    origin: Origin
    by: Name

    def __init_subclass__(cls, kind: str = "") -> None:
        super().__init_subclass__()
        if kind:
            cls.kind = kind
            cls.payload_type = f"application/vnd.cowitness.{kind}.v1+json"
            KINDS[cls.payload_type] = cls

    def payload(self) -> bytes:
        return canonical_plain(self.__pydantic_serializer__.to_python(self, exclude_defaults=True))

    def subjects(self) -> tuple[str, ...]:
        """The files that the entry goes into. The first one judges it."""
        return (REGISTRY,)

    def shelf(self) -> str:
        """The subject under which its content is kept, and with which it is erased."""
        return self.subjects()[0]

    def own_salt(self) -> str | None:
        """The digest of the salt that it brings. Without one, it uses its shelf's."""
        return None

    def digests(self) -> tuple[str, ...]:
        """The content that it brings, beside any salt."""
        return ()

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

    def shelf(self) -> str:
        return REGISTRY

    def own_salt(self) -> str:
        return self.salt

    def digests(self) -> tuple[str, ...]:
        return (self.content,)
