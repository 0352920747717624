"""Commands that tell people of escalations, and that let alerts open events."""

import logging
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Exit, Option

from cowitness.common.errors import InvalidInput, missing_extra
from cowitness.common.text import decode_text, quoted
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import JsonOnly, SignerAndJson
from cowitness.interfaces.cli.options import duration, labels
from cowitness.interfaces.cli.output import say
from cowitness.ledger import Ledger
from cowitness.ledger.verbs.base import session_of

NOT_DELIVERED = 2
_SECRET = re.compile(r"[!-~]{16,1024}")


def notify(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A TOML file of destinations.")],
    call: JsonOnly,
    once: Annotated[bool, Option("--once", help="Send what is due, and stop.")] = False,
    skip: Annotated[
        str | None,
        Option(metavar="NAME", help="Give up the message that this destination keeps refusing."),
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="NAME", help="Send again to a webhook that answered with 410.")
    ] = None,
) -> None:
    """Send escalations, requests for approval and more to webhooks, chat, pagers or mail."""
    from cowitness.interfaces.notify.notifier import Notifier

    notifier = Notifier(call.ledger, config)
    if skip is not None:
        index = notifier.deliverer(skip).skip()
        said = "No message is failing." if index is None else f"Skipped entry {index}."
        return call.report({"destination": skip, "skipped": index}, said)
    if resume is not None:
        resumed = notifier.deliverer(resume).resume()
        said = "Its messages will be sent again." if resumed else "It has not answered with 410."
        return call.report({"destination": resume, "resumed": resumed}, said)
    if not once:
        names = ", ".join(each.name for each in notifier.deliverers)
        with _as_a_service(), notifier.running():
            say(f"Sending to {names}. Ctrl-C stops.", err=True)
            threading.Event().wait()
        return None
    rounds = notifier.once()
    for each in rounds:
        waiting = " The rest waits for another sender, or a Retry-After." if each.behind else ""
        rest = f" Then: {each.error['message']} {each.error['hint']}" if each.error else waiting
        call.report(each, f"{each.destination}: Sent {each.sent}.{rest}".rstrip())
    if any(each.error for each in rounds):
        raise Exit(NOT_DELIVERED)
    return None


def alerts(
    call: SignerAndJson,
    witness: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeat it for each witness.")
    ] = None,
    policy: Annotated[str, Option(metavar="NAME", help="How events are decided.")] = "majority",
    oracle: Annotated[list[str] | None, Option(metavar="NAME", help="A system of record.")] = None,
    deadline: Annotated[
        str | None, Option(metavar="10m", help="From when an event is opened.")
    ] = None,
    org: Annotated[
        list[str] | None, Option(metavar="NAME", help="Limit events to these organisations.")
    ] = None,
    label: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Put this label's value in the id, which is kept for good."),
    ] = None,
    keep_label: Annotated[
        list[str] | None,
        Option(metavar="[KEY=]NAME", help="Give the event this label of the alert's, for good."),
    ] = None,
    question: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="For witnesses. It may hold {labels.NAME}, {annotations.NAME}."
        ),
    ] = None,
    secret_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="The bearer secret. Default: $COWITNESS_ALERTS_SECRET"),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8463,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
) -> None:
    """Open one event for each firing of an alert, from Alertmanager's or Grafana's webhook."""
    from cowitness.common.network import allows_plain_http
    from cowitness.interfaces.listening import OneRequestListener

    try:
        from cowitness.interfaces.notify.alerts import AlertReceiver, Naming, open_once
    except ModuleNotFoundError:
        raise missing_extra("server", "Receiving alerts") from None
    secret = _bearer_secret(secret_file)
    if not (host and allows_plain_http(host)):
        raise InvalidInput(
            "insecure-url",
            f"Plain HTTP on {quoted(host)} would expose the bearer secret.",
            hint="Run it beside Alertmanager, or on a trusted network set COWITNESS_ALLOW_HTTP=1.",
        )
    timeout = None if deadline is None else duration(deadline)
    terms: dict[str, Any] = {"witnesses": witness or (), "policy": policy, "deadline": timeout}
    terms |= {"oracles": oracle or (), "orgs": org or None}
    kept = labels([each if "=" in each else f"{each}={each}" for each in keep_label or ()])
    ledger, naming = call.ledger, Naming(label or (), kept, question)
    # Drafted and never sent, so that a wrong name or a missing key fails now.
    ledger.batch().__enter__().open("alert", **terms, labels=kept, question=question or None)
    session_of(ledger).registry().require(cast(str, call.by), "opener")
    app = AlertReceiver(partial(open_once, ledger, **terms), secret, naming).app
    server = OneRequestListener(app, host, port)
    with _as_a_service():
        url = f"{server.url}/"
        call.report({"url": url}, f"Receiving alerts at {url}")
        sys.stdout.flush()
        server.serve_forever()


@contextmanager
def notifying(ledger: Ledger, config: Path) -> Iterator[None]:
    """Sends in the background. A signal lets a message under way finish, and frees its lease."""
    from cowitness.interfaces.notify.notifier import Notifier

    notifier = Notifier(ledger, config)
    with _as_a_service(), notifier.running():
        yield


def _bearer_secret(path: Path | None) -> str:
    secret = os.environ.get("COWITNESS_ALERTS_SECRET", "")
    if path:
        with path.open("rb") as file:
            secret = decode_text(file.read(4096), "bad-secret", quoted(path, 200))
    if not _SECRET.fullmatch(secret.strip()):
        raise InvalidInput(
            "bad-secret",
            "The bearer secret must be 16 to 1,024 ASCII characters, with no spaces.",
            hint="Make one with `openssl rand -hex 32`, and name its file with --secret-file.",
        )
    return secret.strip()


@contextmanager
def _as_a_service() -> Iterator[None]:
    """Logs what it does, and ends in good order on a signal."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("cowitness").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt), signals.handled(signals.interrupt):
        yield
