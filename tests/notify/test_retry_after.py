"""The ledger's client leaves a busy server alone for as long as it asks."""

from time import monotonic
from types import SimpleNamespace

import pytest

from cowitness.ledger.remote import transport
from tests.support import raises


@pytest.mark.parametrize(("header", "least"), [("7", 7), ("soon", 0), ("-1", 0), ("600", None)])
def test_no_retry_comes_sooner_than_asked(receiver, monkeypatch, header, least):
    receiver.status, receiver.retry_after, pauses = 429, header, []

    def sleep(seconds):
        pauses.append(seconds)
        receiver.status = 200

    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=monotonic, sleep=sleep))
    client = transport.Transport(f"http://{receiver.address}", ca_file=None, allow_http=False)
    if least is None:
        with raises("server-unavailable") as caught:
            client.call("checkpoint", {})
        assert ("600 s" in caught.value.hint, len(receiver.requests)) == (True, 1)
    else:
        client.call("checkpoint", {})
        assert [int(each) for each in pauses] == [least]
