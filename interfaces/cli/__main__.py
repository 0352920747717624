"""Runs the command as `python -m cowitness.interfaces.cli`."""

import sys

from cowitness.interfaces.cli import main

sys.exit(main())
