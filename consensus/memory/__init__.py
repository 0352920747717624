"""The rules of shared memory: a file for each room, each memory and each linked pair."""
