"""What every command gets from its `call`."""

import pytest

from cowitness.ledger import Ledger

SETUP = ("init", "enroll a b", "open e --witness a --witness b")


@pytest.mark.parametrize(("line", "code"), [("events", 0), ("status e", 4), ("status absent", 2)])
def test_the_ledger_is_closed_once_however_the_command_ends(cli, opened, monkeypatch, line, code):
    closed, close = [], Ledger.close
    monkeypatch.setattr(Ledger, "close", lambda ledger: closed.append(close(ledger)))
    cli(line, code=code)
    assert len(closed) == 1


def test_a_read_after_a_rollback_warns_unless_it_fails(cli, opened):
    old = "--ledger old --keys .cowitness-keys"
    for line in ("backup saved", "enroll c", f"restore saved {old}"):
        cli(line)
    for line, code in (("events", 0), ("status e", 4), ("memory rooms", 0)):
        assert cli(f"{line} {old}", code=code).err.count("warning: Rollback") == 1
    assert "warning" not in cli(f"status absent {old}", code=2).err
