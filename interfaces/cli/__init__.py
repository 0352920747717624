"""The `cowitness` command."""

from cowitness.interfaces.cli.app import main

__all__ = ["main"]
