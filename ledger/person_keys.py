"""The verbs for a person's several keys, and for invitations to make a passkey."""

from cowitness.common.errors import Refused
from cowitness.common.text import quoted
from cowitness.consensus.admin import has_lapsed, lapses_at
from cowitness.consensus.records.admin import Invitation, KeyAddition, addition_consent
from cowitness.consensus.registry import Principal, Registry
from cowitness.ledger.declarations import verb
from cowitness.ledger.results.views import Invited, KeyInfo, Receipt, key_id, moment
from cowitness.ledger.retries import retry_on
from cowitness.ledger.verbs.principals import PrincipalVerbs
from cowitness.signing.keys import PrivateKey, PublicKey, Signer
from cowitness.signing.passkeys import Passkey, site_of
from cowitness.signing.signers.external import tried
from cowitness.signing.signers.lookup import as_signer


class KeyVerbs(PrincipalVerbs):
    """A person holds any number of keys, and is still one person."""

    @verb
    def invite(
        self, name: str, *, url: str, replace: bool = False, by: str | None = None
    ) -> Invited:
        """Make a link with which a person makes a passkey, once and within three days.

        Whoever has the link can use it, so send it to that person alone. Inviting yourself adds
        a device, and replaces nothing.

        Args:
            name: The person's name.
            url: The console's address. A passkey works only there.
            replace: Go on although they have had a key. It ends all their keys and any revocation,
                and the new key counts only in events opened since.

        Raises `replaces-keys`, `bad-url`, `not-human`, `too-many-keys`, `last-admin` or `stale`.
        """
        site, registry = site_of(url), self._session.registry(by)
        person, signer = registry.principal(name), self._session.name(registry, by)
        if signer != person.name:
            registry.require(signer, "admin")
        replaces = person.human and signer != person.name and registry.has_had_key(name)
        if (replaces or person.revoked) and not replace:
            raise _replaces_keys(person)
        key = PrivateKey.generate()
        terms = {"name": person.name, "key": str(key.public), "replaces": person.statement}
        draft = self._session.draft(Invitation, registry, by, site=site, **terms)
        (ack,) = self._session.backend.submit([draft])
        secret = (key.seed() + key.public.raw).hex()  # chat markup would eat base64's underscores
        return Invited(
            **vars(ack.receipt()),
            name=person.name,
            link=f"{url.rstrip('/')}/#/invitation/{secret}",
            expires=moment(lapses_at(ack.entry)),
        )

    @verb
    @retry_on(Refused, "stale")  # `up` may be inviting them at this moment
    def add_key(
        self,
        name: str,
        *,
        key: Signer | str | None = None,
        label: str | None = None,
        by: str | None = None,
    ) -> KeyInfo:
        """Give a person an Ed25519 key: that of the signer named last, or else a new file.

        A key that they hold signs for it, and so does the new one. An admin signs for the first.

        Args:
            name: The person's name.
            key: The new key or signer.
            label: What to call a further key, such as "laptop".

        Raises `not-human`, `key-taken`, `too-many-keys` or `no-private-key`.
        """
        signers = self._session.signers
        signers.expect_move(name)
        registry = self._session.registry(by)
        person = registry.active(name)
        named = signers.newest(name) if key is None else as_signer(name, key)
        if named is None or (key is None and named.public in person.keys):
            named = PrivateKey.generate()
        new = tried(named)
        if registry.has_had_key(name):
            old = self._session.signer(person).public
            consent = addition_consent(registry.origin, person.name, str(old), str(new.public))
            terms = {"key": str(new.public), "proof": new.sign(consent).hex(), "label": label}
            draft = self._session.draft(KeyAddition, registry, person.name, **terms)
            signers.add(person.name, new)  # first, so that no enrolled key is ever lost
            self._session.send(draft)
        else:
            self.enroll(person.name, key=new, update=True, by=by)
        return _info(new.public, self._session.registry(by))

    @verb
    def list_keys(self, name: str | None = None, *, by: str | None = None) -> list[KeyInfo]:
        """List every key that a principal has had, the oldest first, and any open invitation.

        Args:
            name: By default, whoever is asking.
        """
        reading = self._session.read([], by)
        registry = reading.registry
        owner = registry.principal(name or self._session.name(registry, by))
        return [
            _info(key, registry)
            for key, term in registry.keys_ever(owner.name).items()
            if not term.is_invitation
            or (
                term.last is None and not has_lapsed(registry.entry_of(key), registry, reading.time)
            )
        ]

    @verb
    def remove_key(self, key: str, *, by: str | None = None) -> Receipt:
        """End one of your own keys, and any open invitation. What it has signed still counts.

        Args:
            key: Its id, as `key list` shows it.

        Raises `unknown-key`, `retired-key`, `last-key`, `last-admin` or `not-human`.
        """
        registry = self._session.registry(by)
        name = self._session.name(registry, by)
        return self._session.send(
            self._revocation(registry, name, "Removed by its holder.", key, None, by)
        )


def _replaces_keys(person: Principal) -> Refused:
    name = quoted(person.name)
    what = f"{name} has been revoked, and" if person.revoked else f"{name} has had a key, and"
    effect = "reinstates them" if person.revoked else "ends every key of theirs"
    return Refused(
        "replaces-keys",
        f"{what} an invitation {effect}. The new key will not count in events that are open "
        "already, and the audit will list its use as an exception.",
        hint="If you mean that, add --replace. They can add a device themselves, in the console.",
    )


def _info(key: PublicKey, registry: Registry) -> KeyInfo:
    entry, term = registry.entry_of(key), registry.key_term(key)
    record, site = entry.record, key.site if isinstance(key, Passkey) else None
    return KeyInfo(
        id=key_id(key),
        key=str(key),
        kind="invitation" if isinstance(record, Invitation) else "passkey" if site else "ed25519",
        label=record.label if isinstance(record, KeyAddition) else None,
        site=record.site if isinstance(record, Invitation) else site,
        index=entry.index,
        added=moment(entry.time),
        ended=term.last if term else None,
    )
