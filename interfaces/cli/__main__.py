import sys

from cowitness.interfaces.cli import main

sys.exit(main())
