"""Imports testimony from tables."""
