"""Shared memory that notices contradictions."""

from cowitness.memory.backends.messages import Query
from cowitness.memory.backends.remote import BackendRoute
from cowitness.memory.shared import AsyncSharedMemory, SharedMemory
from cowitness.memory.views import Checked, Conflict, Ending, Memory, Recall, Room

__all__ = [
    "AsyncSharedMemory",
    "BackendRoute",
    "Checked",
    "Conflict",
    "Ending",
    "Memory",
    "Query",
    "Recall",
    "Room",
    "SharedMemory",
]
