"""`Ledger`: opens or makes a ledger, and has every verb."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from typing import Self

from cowitness.common.errors import CowitnessError, InvalidInput, Refused
from cowitness.common.places import Location, is_export, is_server, locate
from cowitness.common.text import printable, quoted
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.records.admin import Genesis
from cowitness.consensus.records.base import LEDGER
from cowitness.consensus.records.entries import Statement
from cowitness.ledger.backend import Changes, Submission
from cowitness.ledger.drafts import Drafts
from cowitness.ledger.local.backend import LocalBackend
from cowitness.ledger.person_keys import KeyVerbs
from cowitness.ledger.roster import RosterVerbs
from cowitness.ledger.session import Session
from cowitness.ledger.verbs.actions import GateVerbs
from cowitness.ledger.verbs.approvals import ApprovalVerbs
from cowitness.ledger.verbs.auditing import AuditVerbs
from cowitness.ledger.verbs.batch import Batch
from cowitness.ledger.verbs.judging import JudgingVerbs
from cowitness.ledger.verbs.opening import OpeningVerbs
from cowitness.ledger.verbs.operations import OperationVerbs
from cowitness.ledger.verbs.policies import PolicyVerbs
from cowitness.ledger.verbs.retention import RetentionVerbs
from cowitness.ledger.verbs.snapshots import SnapshotVerbs
from cowitness.ledger.watching import EventWatch
from cowitness.signing.keys import PrivateKey, Signer
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.keyring import Keyring
from cowitness.signing.signers.lookup import Signers
from cowitness.storage.store import Store


class AllVerbs(
    KeyVerbs,
    ApprovalVerbs,
    JudgingVerbs,
    AuditVerbs,
    OpeningVerbs,
    OperationVerbs,
    PolicyVerbs,
    RetentionVerbs,
):
    """The verbs that `Ledger` and `AsyncLedger` share."""


class Ledger(AllVerbs, GateVerbs, RosterVerbs, SnapshotVerbs):
    """One handle serves any number of threads. Every write is durable when its call returns.

    A verb's `by` is the principal who signs or reads. Beside the codes that it names, any verb may
    raise `unknown-principal`, `missing-role`, `revoked`, `no-private-key`, `bad-record`,
    `too-large`, `VerificationFailed` or `Unavailable`, which for a signer is `signer-failed`,
    `signer-timeout` or `wrong-signer`. One that takes an event raises `unknown-event` if that is
    absent or hidden, and `erased` if it needs the erased content. On a ledger of an earlier
    rulebook, one that writes raises `needs-upgrade`.
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        by: str | None = None,
        trust: Location | None = None,
        ca_file: Location | None = None,
        allow_http: bool = False,
        signers: Mapping[str, Signer | str] | None = None,
    ) -> None:
        """Opens a ledger: a folder, a PostgreSQL URL or a server's URL.

        An export's folder is verified, and can then be read: a write raises `read-only`.

        `keys` is the keyring's folder. `signers` sign in its place, by name or for "ledger": each
        is a `Signer`, or text as in COWITNESS_SIGNERS, such as "pkcs11:…". A key that is in
        neither is looked for in the ssh-agent.
        `by` is the principal for calls that name none; without it they are the first admin's.
        `trust` is the ledger's verifier key or a file with it, and any other ledger is refused. For
        a server it defaults to COWITNESS_TRUST, and then to the key that the URL showed first.
        `ca_file` holds the authorities for TLS; `allow_http` permits plain HTTP beyond loopback.
        Raises `no-ledger`, `bad-location`, `bad-trust` or `bad-signer`.
        """
        kind = Session
        if is_export(locate(location, keys)[0]):
            from cowitness.ledger.audit.export_as_ledger import ExportSession

            kind = ExportSession
        self._session = kind(location, keys, by, trust, ca_file, allow_http, signers)

    def close(self) -> None:
        """Closes its connections, as the end of a `with` block does."""
        self._session.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @classmethod
    def init(
        cls,
        location: Location | None = None,
        *,
        keys: Location | None = None,
        origin: str | None = None,
        admin: str = "admin",
        signers: Mapping[str, Signer | str] | None = None,
        exist_ok: bool = False,
    ) -> Self:
        """Make a ledger, its key and its first admin, and return it open.

        Where a signer is named for "ledger" or for the admin, no key file is made for it.

        Args:
            origin: The ledger's name in every signature, like example.com/ledger. It must be no
                other ledger's.
            admin: The first admin's name. They are also an opener and an auditor.
            exist_ok: Leave a ledger that is there as it is, unless it has another origin.

        Raises `ledger-exists`, or `needs-database` for a server. For the rest, see `Ledger`.
        """
        try:
            _create(location, keys, origin, admin, signers)
        except Refused as refusal:
            if not exist_ok or refusal.code != "ledger-exists":
                raise
            with cls(location, keys=keys, signers=signers) as found:
                if origin not in (None, there := found._session.registry().origin):
                    hint = f"Its origin is {quoted(there)}, and not {quoted(origin)}."
                    raise Refused(refusal.code, refusal.message, hint) from None
        return cls(location, keys=keys, signers=signers)

    @property
    def location(self) -> str:
        """Internal. The database's folder or URL, without a password."""
        return self._session.local("Its location").store.name

    def warnings(self) -> list[str]:
        """Internal. What a person must know beside any answer, such as that writes have stopped."""
        backend, lines = self._session.backend, [*self._session.caveats()]
        with suppress(CowitnessError):  # a reader need not be able to read the keyring
            if rollback := backend.rollback():
                lines.append(f"warning: {rollback.message}")
        with suppress(CowitnessError):
            if isinstance(backend, LocalBackend) and (behind := backend.clock_behind()):
                lines.append(f"warning: {behind}")
        return lines

    def acting_as(self, name: str) -> Self:
        """Internal. A handle on the same connections and keys, which signs and reads as `name`."""
        other = copy(self)
        other._session = copy(self._session)  # noqa: SLF001
        other._session.by = name  # noqa: SLF001
        return other

    @property
    def watch(self) -> EventWatch:
        """Internal. It is shared with every handle that `acting_as` gives."""
        return self._session.watch

    def changes(self, after: int, timeout: float) -> Changes:
        """Internal. Blocks until the log's size is no longer `after`, or for `timeout` seconds.

        Begin with an `after` of 0, for which any event may have changed.
        """
        return self._session.backend.changes(after, timeout, self._session.by)

    def batch(self) -> Batch:
        """Returns a `Batch`, in which `open`, `attest` and `abstain` share one commit."""
        return Batch(Drafts(self._session))


def _create(
    location: Location | None,
    keys: Location | None,
    origin: str | None,
    admin: str,
    signers: Mapping[str, Signer | str] | None,
) -> None:
    where, folder = locate(location, keys)
    if is_server(where) or is_export(where):
        raise InvalidInput(
            "needs-database", "A ledger is made in a database, or a folder with no export."
        )
    held = Signers(Keyring(folder), signers)
    key = held.newest(LEDGER) or PrivateKey.generate()
    admin_key = held.newest(admin) or held.keyring.newest(admin) or PrivateKey.generate()
    genesis = Genesis(
        origin=origin or f"cowitness/{secrets.token_hex(8)}",
        by=LEDGER,
        rules=LATEST_RULEBOOK,
        admin=admin,
        admin_key=str(admin_key.public),
    )
    store = Store.open(where, create=True)
    exists = Refused(
        "ledger-exists",
        f"There is a ledger at {printable(store.name)}.",
        "Use it as it is, with --exist-ok or exist_ok=True, or name another place.",
    )
    try:
        with store.reading() as transaction:
            if transaction.head()[0]:
                raise exists
        held.add(admin, tried(admin_key))
        held.add(LEDGER, key)
        LocalBackend(store, held).submit([Submission(Statement.sign(genesis, key))])
    except Refused as refusal:
        if refusal.code in ("wrong-ledger", "unknown-key"):  # another `init` was quicker
            raise exists from None
        raise
    finally:
        store.close()
