"""What the groups of verbs in a `Ledger` share: its constructor and its session."""

from collections.abc import Mapping
from typing import Self

from cowitness.ledger.session import Location, Session, is_export, locate
from cowitness.signing.keys import Signer


class Verbs:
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


def session_of(ledger: Verbs) -> Session:
    """For the rest of this project. A method would become part of what `Ledger` promises."""
    return ledger._session  # noqa: SLF001
