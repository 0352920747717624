"""Keys, canonical JSON, envelopes and signed notes."""

from cowitness.signing.keys import PrivateKey, PublicKey

__all__ = ["PrivateKey", "PublicKey"]
