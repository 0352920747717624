"""`cowitness log --follow`, between its looks at the log."""

from pathlib import Path

from cowitness.ledger.local.backend import LocalBackend


def test_the_cursor_is_read_once_and_written_only_when_it_moves(ledger, cli, monkeypatch):
    printed = len(cli("log --ledger ledger --cursor cursor --json").lines)
    found = []

    def wait(_, size, timeout):
        found.append((size, Path("cursor").read_text().split()[0]))
        if len(found) == 1:
            Path("cursor").write_text("untouched")
        elif len(found) == 2:
            ledger.enroll("new")
        else:
            raise KeyboardInterrupt

    monkeypatch.setattr(LocalBackend, "wait", wait)
    (new,) = cli("log --ledger ledger --cursor cursor --json --follow").lines
    assert new["index"] == printed
    assert found == [
        (printed, f"{printed - 1}"),
        (printed, "untouched"),
        (printed + 1, f"{printed}"),
    ]
