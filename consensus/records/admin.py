"""Records about the ledger itself: its start, principals, keys and policies."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from cowitness.consensus.format import limits
from cowitness.consensus.format.model import Count, Digest, Key, Name, Nonce, Origin
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.base import Explained, Record
from cowitness.signing.canonical import canonical_plain
from cowitness.signing.envelope import pre_authentication
from cowitness.signing.keys import KEY_PATTERN
from cowitness.signing.passkeys import ASSERTION_BYTES, PASSKEY_PATTERN, SITE_PATTERN

Role = Literal["witness", "opener", "oracle", "verifier", "resolver", "actor", "auditor", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

KeyOrPasskey = Annotated[str, Field(pattern=f"^(?:{KEY_PATTERN}|{PASSKEY_PATTERN})$")]
Hex = Annotated[str, Field(pattern="^(?:[0-9a-f]{2})+$", max_length=2 * ASSERTION_BYTES)]


class NamesRules(Record):
    """From here on, the ledger admits the records of the rulebook `rules`."""

    rules: Annotated[int, Field(ge=1)]

    @classmethod
    def rulebooks(cls) -> set[int]:
        return set(range(cls.first_rulebook, LATEST_RULEBOOK + 1))

    def rulebook(self) -> int:
        return self.rules


class Genesis(NamesRules, kind="genesis"):
    """Entry 0. The key that signs it is the ledger's first."""

    admin: Name
    admin_key: Key


class Upgrade(NamesRules, kind="upgrade", rulebook=2):
    """An admin's. Events that are open already keep their verdicts and their vote."""


class Enrolment(Record, kind="enrolment"):
    """A new principal or, where it `replaces` the last statement about one, new terms for it.

    `key` is its first Ed25519 key, which a person may lack. Any other replaces all its keys.
    `owner` is the person who answers for an agent, and who counts as it when it acts.
    `managed` says that a deployment's file lists it. No rule reads that.
    """

    added = {"teams": 3, "owner": 3, "managed": 3}

    name: Name
    key: Key | None = None
    roles: Annotated[tuple[Role, ...], Field(min_length=1, max_length=len(ROLES))]
    org: Name | None = None
    group: Name | None = None
    human: bool = False
    replaces: Digest | None = None
    nonce: Nonce
    teams: Annotated[tuple[Name, ...], Field(max_length=limits.TEAMS)] = ()
    owner: Name | None = None
    managed: bool = False

    def rulebook(self) -> int:
        return super().rulebook() if self.key else 3


class Rotation(Record, kind="rotation"):
    """Signed by the old key. `proof` is the new key's signature of `rotation_consent`."""

    key: Key
    proof: Annotated[str, Field(pattern="^[0-9a-f]{128}$")]


class KeyAddition(Record, kind="key-addition", rulebook=3):
    """A person's further key, signed by one that they hold or by their invitation's.

    `proof` is the new key's signature of `addition_consent`. A passkey comes with `credential`,
    the id by which a browser finds it.
    """

    key: KeyOrPasskey
    proof: Hex
    credential: Annotated[Hex, Field(max_length=2 * 1023)] | None = None
    label: Name | None = None


class Invitation(Record, kind="invitation", rulebook=3):
    """A one-time `key`, which can only add a passkey for `site`.

    From an admin, it replaces all the person's keys. From the person, it replaces none.
    """

    name: Name
    key: Key
    site: Annotated[str, Field(pattern=f"^{SITE_PATTERN}$")]
    replaces: Digest


def rotation_consent(origin: str, name: str, old: str, new: str) -> bytes:
    return _consent("rotation", origin, name, old, new)


def addition_consent(origin: str, name: str, old: str, new: str) -> bytes:
    return _consent("addition", origin, name, old, new)


def _consent(purpose: str, origin: str, name: str, old: str, new: str) -> bytes:
    terms = canonical_plain({"origin": origin, "by": name, "old": old, "key": new})
    return pre_authentication(f"application/vnd.cowitness.{purpose}-consent.v1+json", terms)


class Revocation(Explained, kind="revocation"):
    """Ends a principal, or only its `key`. What that signed from entry `since` on stops counting.

    With both, it also ends the keys that this one has added since, and discounts what they signed.
    """

    added = {"key": 3}

    name: Name
    since: Count | None = None
    key: KeyOrPasskey | None = None


AboutPrincipal = Enrolment | Rotation | KeyAddition | Invitation | Revocation


class Enactment(Record, kind="policy"):
    """A new policy or, where it `replaces` the last enactment of that name, its next version.

    `minimums` has, for each field with `from`, the `min_witnesses` and the `min_orgs` of its vote:
    the policy's own, or as many as those witnesses could give when it was signed.
    """

    added = {"policy": 2, "replaces": 3, "minimums": 3}

    policy: ConsensusPolicy
    nonce: Nonce
    replaces: Digest | None = None
    minimums: Annotated[dict[Name, tuple[Count, Count]], Field(max_length=limits.FIELDS)] = {}

    def rulebook(self) -> int:
        return 3 if self.replaces or self.minimums else self.policy.rulebook


class Successor(Explained, kind="successor"):
    """The log goes on under a new origin, because the old one's signed tail is lost.

    `lost_origin` is given if the lost checkpoint is of an earlier successor, itself lost.
    """

    new_origin: Origin
    lost_size: Count
    lost_root: Digest
    lost_origin: Origin | None = None


class SetAside(Explained, kind="set-aside", rulebook=3):
    """Earlier `entries` got in against the rules, and count for nothing. They stay in the log.

    `about` has their subjects, on which actions may have run.
    """

    entries: Annotated[tuple[Count, ...], Field(min_length=1, max_length=limits.SET_ASIDE)]
    about: tuple[str, ...]
