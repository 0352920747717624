"""The listener under the console, the cosigner and the alert receiver."""

import asyncio
import socket
import time

import pytest
from starlette.responses import Response
from starlette.routing import request_response
from uvicorn.protocols.http.h11_impl import H11Protocol

from cowitness.interfaces.listening import Listener, OneRequestListener
from tests.serving import running

SECONDS = 0.2


@pytest.fixture
def client():
    async def slowly(request):
        await asyncio.sleep(2.5 * SECONDS)
        return Response(b"done")

    listener = OneRequestListener(request_response(slowly), "127.0.0.1", 0, seconds=SECONDS)
    with running(listener), socket.create_connection(listener.server_address, 10) as connection:
        yield connection


def answer_to(client, request):
    client.sendall(request)
    with client.makefile("rb") as answer:
        return answer.read().lower()


def test_a_client_that_drips_its_headers_is_dropped(client):
    client.sendall(b"GET / HTTP/1.1\r\nX-Slow: ")
    with pytest.raises(ConnectionError):
        for _ in range(500):
            client.sendall(b"x")
            time.sleep(0.01)


def test_the_server_s_own_work_is_not_cut_off_and_a_connection_carries_one_request(client):
    answer = answer_to(client, b"GET / HTTP/1.1\r\nHost: x\r\n\r\n" * 2)
    assert answer.endswith(b"done") and answer.count(b"200 ok") == 1


@pytest.mark.parametrize(
    "sent",
    [
        b"nonsense\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: x\r\nHost: y\r\n\r\n",
        b"GET / HTTP/1.1\r\nX-Long: " + b"x" * 70_000,
        b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
    ],
    ids=range(4),
)
def test_the_parser_s_refusal_repeats_nothing_of_the_request(client, sent):
    answer = answer_to(client, sent)
    assert answer.split()[1] == b"400"
    assert b"content-type: text/plain" in answer and b"invalid http request received." in answer


def test_the_clock_starts_again_on_a_connection_that_is_kept_alive():
    listener = Listener(Response(b"done"), "127.0.0.1", 0, H11Protocol, SECONDS, lifespan="off")
    with running(listener), socket.create_connection(listener.server_address, 10) as connection:
        request = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"
        connection.sendall(request)
        assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        assert b"http/1.1" not in answer_to(connection, request[:-2])  # it returns once dropped
