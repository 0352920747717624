"""Writes an audit's result as an HTML, JSON or CSV report."""
