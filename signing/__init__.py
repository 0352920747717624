"""Keys, passkeys, canonical JSON, envelopes and signed notes."""

from cowitness.signing.keys import PrivateKey, PublicKey, Signer

__all__ = ["PrivateKey", "PublicKey", "Signer"]
