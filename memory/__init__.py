"""Shared memory that notices contradictions."""

from cowitness.memory.asynchronous import AsyncSharedMemory
from cowitness.memory.shared import SharedMemory
from cowitness.memory.views import Checked, Conflict, Ending, Memory, Recall, Room

__all__ = [
    "AsyncSharedMemory",
    "Checked",
    "Conflict",
    "Ending",
    "Memory",
    "Recall",
    "Room",
    "SharedMemory",
]
