"""The commands, a module for each topic. `app.py` loads no more of them than it needs."""
