"""Reads typed values as people and agents write them. It runs on the signer's side only."""

from cowitness.ledger.spelling.conventions import Conventions
from cowitness.ledger.spelling.values import normalise

__all__ = ["Conventions", "normalise"]
