"""Shared memory that notices contradictions.

Its public names are those in `__all__`. The others are for this project's own interfaces.
"""

from cowitness.memory.backends.messages import Query as Query
from cowitness.memory.backends.remote import BACKEND_ROUTES as BACKEND_ROUTES
from cowitness.memory.backends.remote import BackendRoute as BackendRoute
from cowitness.memory.shared import AsyncSharedMemory, SharedMemory
from cowitness.memory.views import CONFLICTS_SHOWN as CONFLICTS_SHOWN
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
