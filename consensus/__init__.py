"""Records, policies and the rules that decide an event. Pure: no I/O, clock or randomness."""

from cowitness.consensus.guard import (
    ConsensusManifest,
    DivergentMemoryGuard,
    EventWitness,
    SharedEvent,
)
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.events import ConsensusVerdict

__all__ = [
    "ConsensusManifest",
    "ConsensusPolicy",
    "ConsensusVerdict",
    "DivergentMemoryGuard",
    "EventWitness",
    "SharedEvent",
]
