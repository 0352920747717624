"""Searches and checks memories, on the database or through a server."""
