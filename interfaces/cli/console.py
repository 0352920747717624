"""`cowitness console`: a web page for the person who settles disputes."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, cast

from typer import Option

from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import Call, SignerAndJson
from cowitness.interfaces.cli.output import say
from cowitness.ledger import Ledger
from cowitness.ledger.verbs.base import session_of
from cowitness.signing.keys import PublicKey


def console(
    call: SignerAndJson,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 0,
    trust: Annotated[
        str | None,
        Option(
            metavar="KEYFILE",
            envvar="COWITNESS_TRUST",
            help="The ledger's key, or a file with it or with a tlog-policy.",
        ),
    ] = None,
) -> None:
    """Serve a local web page on which a person settles disputes and approves actions."""
    with Ledger(call.location, keys=call.keys, by=call.by, trust=trust) as ledger:
        _serve(call, ledger, port)


def _serve(call: Call, ledger: Ledger, port: int) -> None:
    from cowitness.interfaces.console.api import ConsoleApi
    from cowitness.interfaces.console.server import ConsoleServer

    api = ConsoleApi(ledger, cast(str, call.by))
    person = api.person()
    # A missing key or passphrase is better met now than after writing a reason.
    session_of(ledger).signers.get(person.name, PublicKey.parse(person.key))
    server = ConsoleServer(api, port)

    def show_link() -> None:
        link = server.new_link()
        call.report({"url": link, "as": person.name}, "", link, "")
        sys.stdout.flush()

    with suppress(KeyboardInterrupt), signals.handled(signals.interrupt):
        if not call.as_json:
            say(f"Whoever opens this link first can read and sign as {person.name}:")
        show_link()
        call.remark("Enter prints a new link. Ctrl-C stops the console.")
        _at_each_enter(show_link)
        server.serve_forever()


def _at_each_enter(call: Callable[[], None]) -> None:
    def listen() -> None:
        with suppress(OSError):
            while os.read(0, 1024):
                call()

    if os.isatty(0):
        # A background job that reads its terminal would be stopped; this way the read fails.
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        threading.Thread(target=listen, daemon=True).start()
