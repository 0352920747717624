"""Users' own witnesses, oracles and verifiers: what they are asked, and what they answer."""

from cowitness.ledger.judging.answering import rehearse
from cowitness.ledger.judging.command import Command
from cowitness.ledger.judging.interface import (
    Answer,
    Finding,
    NoAnswer,
    Oracle,
    Question,
    Verifier,
    Witness,
)
from cowitness.ledger.judging.model import Model

__all__ = [
    "Answer",
    "Command",
    "Finding",
    "Model",
    "NoAnswer",
    "Oracle",
    "Question",
    "Verifier",
    "Witness",
    "rehearse",
]
