"""`cowitness serve` and `cowitness token`: the HTTP server, and tokens for reading from it."""

import gc
import logging
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from cowitness.common.errors import InvalidInput, missing_extra
from cowitness.common.text import quoted
from cowitness.interfaces.cli.call import AsAndJson, JsonOnly
from cowitness.interfaces.cli.notify import notifying
from cowitness.interfaces.cli.options import duration
from cowitness.ledger.verbs.base import session_of
from cowitness.ledger.verbs.operations import cosigning


def serve(
    call: JsonOnly,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8462,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="Serve HTTPS with this PEM chain.")
    ] = None,
    tls_key: Annotated[
        Path | None, Option(metavar="FILE", help="Its key, unless the same file holds it.")
    ] = None,
    proxy: Annotated[
        list[str] | None,
        Option(
            metavar="ADDRESS",
            help="A proxy, or a network of them, that ends TLS and sets X-Forwarded-For.",
        ),
    ] = None,
    rate: Annotated[
        int, Option(metavar="N", min=0, help="Requests a second from one address; 0 for any.")
    ] = 2000,
    cosigners: Annotated[
        Path | None,
        Option(metavar="FILE", help="Ask its cosigners and timestamp authorities every minute."),
    ] = None,
    notify: Annotated[
        Path | None, Option(metavar="CONFIG", help="Also do what `cowitness notify` does.")
    ] = None,
) -> None:
    """Serve the ledger over HTTP. It needs the ledger's key, and signs with no other."""
    from cowitness.common.network import is_loopback

    try:
        from cowitness.interfaces.http.admission import Limits
        from cowitness.interfaces.http.server import Server
    except ModuleNotFoundError:
        raise missing_extra("server", "Serving") from None
    if tls_key and not tls_cert:
        raise InvalidInput("bad-certificate", "--tls-key goes with --tls-cert.")
    if not (tls_cert or proxy or is_loopback(host)):
        raise InvalidInput(
            "insecure-url",
            f"Plain HTTP on {quoted(host)} would expose tokens and claims.",
            hint="Give --tls-cert, or name with --proxy what ends TLS in front of the server.",
        )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    ledger = call.ledger
    with (
        cosigning(session_of(ledger), cosigners) if cosigners else nullcontext(),
        notifying(ledger, notify) if notify else nullcontext(),
    ):
        server = Server(
            ledger, host, port, Limits(rate), tls_cert=tls_cert, tls_key=tls_key, proxies=proxy
        )
        call.report(
            {"url": server.url, "key": str(server.key)},
            f"Serving at {server.url}",
            f"Clients pin this key as COWITNESS_TRUST: {server.key}",
        )
        sys.stdout.flush()
        gc.freeze()  # so that no collection during a commit walks through every module
        with suppress(KeyboardInterrupt):
            server.run()


def token(
    call: AsAndJson,
    lifetime: Annotated[str, Option(metavar="DURATION", help="An hour at most.")] = "10m",
) -> None:
    """Print a token with which curl, or any HTTP client, reads as you."""
    text = call.ledger.token(lifetime=duration(lifetime))
    call.report({"token": text}, text)
