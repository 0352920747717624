"""Finds the memories that contradict each other, and signs a link for each pair."""
