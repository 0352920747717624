import io
import json
import logging

import pytest

from tests.notify.receivers import Receiver


@pytest.fixture
def receiver():
    made = Receiver()
    yield made
    made.close()


@pytest.fixture
def other():
    made = Receiver()
    yield made
    made.close()


@pytest.fixture
def logs(caplog):
    """All that an operator's most verbose log would hold. `caplog` sees more than that."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


@pytest.fixture
def config(tmp_path):
    """Writes a file with these destinations."""

    def write(**destinations):
        lines = []
        for name, settings in destinations.items():
            lines.append(f"[destinations.{name}]")
            lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        (tmp_path / "notify.toml").write_text("\n".join(lines))
        return tmp_path / "notify.toml"

    return write
