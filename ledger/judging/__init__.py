"""Users' own verifiers and oracles: what they are asked, what they answer, and for how long."""

from cowitness.ledger.judging.command import Command
from cowitness.ledger.judging.interface import Answer, Finding, Oracle, Question, Verifier

__all__ = ["Answer", "Command", "Finding", "Oracle", "Question", "Verifier"]
