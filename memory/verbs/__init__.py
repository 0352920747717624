"""The verbs of `SharedMemory`, one group to a file."""
