"""Commands that run until they are stopped: the server, notices, alerts, cosigner and console."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from typer import Argument, Exit, Option

from cowitness.common.errors import InvalidInput
from cowitness.common.garbage import rare_collections
from cowitness.common.network import allows_plain_http, is_loopback
from cowitness.common.text import decode_text, fold, quoted
from cowitness.interfaces.cli import signals
from cowitness.interfaces.cli.call import AsAndJson, Call, JsonOnly, SignerAndJson
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.cli.options import JsonOption, SignersOption, duration
from cowitness.interfaces.cli.output import report, say
from cowitness.interfaces.parameters import read_labels
from cowitness.ledger import Ledger
from cowitness.signing.signers.lookup import also_named, names_in

commands = Commands("Serve")

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]
Host = Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")]

NOT_DELIVERED = 2
_STATE = Path(".cowitness-cosigner")
LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


@commands.add("serve")
def serve(
    call: JsonOnly,
    port: Port = 8462,
    host: Host = "127.0.0.1",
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
    url: Annotated[
        str | None,
        Option(
            "--url", metavar="URL", help="Host the console, which people reach at this address."
        ),
    ] = None,
) -> None:
    """Serve the ledger over HTTP. It needs the ledger's key, and signs with no other."""
    from cowitness.interfaces.console.hosted import HostedConsole
    from cowitness.interfaces.http.admission import Limits
    from cowitness.interfaces.http.server import HttpServer
    from cowitness.ledger.serving import ServedLedger

    logging.basicConfig(format=LOG_FORMAT)
    ledger = call.ledger
    console = HostedConsole(ledger, url) if url else None
    with (
        ServedLedger(ledger).cosigning(cosigners) if cosigners else nullcontext(),
        _notifying(ledger, notify, url) if notify else nullcontext(),
    ):
        server = HttpServer(
            ledger,
            host,
            port,
            Limits(rate),
            tls_cert=tls_cert,
            tls_key=tls_key,
            proxies=proxy,
            console=console,
            is_public=not is_loopback(urlsplit(url).hostname or "") if url else False,
        )
        call.report(
            {"url": server.url, "key": ledger.key()},
            f"Serving at {server.url}",
            *([f"The console is at {url}"] if url else []),
            f"Clients pin this key as COWITNESS_TRUST: {ledger.key()}",
        )
        sys.stdout.flush()
        gc.freeze()  # so that no collection during a commit walks through every module
        with suppress(KeyboardInterrupt), rare_collections():
            server.run()


@commands.add("token", Ledger.token)
def token(call: AsAndJson, **given: Any) -> None:
    text = call.ledger.token(**given)
    call.report({"token": text}, text)


@commands.add("notify")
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
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="The hosted console's address, to which notices link."),
    ] = None,
) -> None:
    """Send escalations, requests for approval and more to webhooks, chat, pagers or mail."""
    from cowitness.interfaces.notify.notifier import Notifier

    notifier = Notifier(call.ledger, config, url)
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
        call.report(vars(each), f"{each.destination}: Sent {each.sent}.{rest}".rstrip(), *each.lost)
    if any(each.error or each.lost for each in rounds):
        raise Exit(NOT_DELIVERED)
    return None


@commands.add("alerts", Ledger.open, without=["event", "labels", "arguments"])
def alerts(
    call: SignerAndJson,
    deadline: Annotated[
        str | None, Option(metavar="10m", help="From when each event is opened.")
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
    port: Port = 8463,
    host: Host = "127.0.0.1",
    **terms: Any,
) -> None:
    """Open one event for each firing of an alert, from Alertmanager's or Grafana's webhook."""
    from cowitness.interfaces.listening import OneRequestListener
    from cowitness.interfaces.notify.alerts import AlertNaming, AlertReceiver

    secret = _bearer_secret(secret_file)
    if not (host and allows_plain_http(host)):
        raise InvalidInput(
            "insecure-url",
            f"Plain HTTP on {quoted(host)} would expose the bearer secret.",
            hint="Run it beside Alertmanager, or on a trusted network set COWITNESS_ALLOW_HTTP=1.",
        )
    terms["deadline"] = None if deadline is None else duration(deadline)
    kept = read_labels([each if "=" in each else f"{each}={each}" for each in keep_label or ()])
    naming = AlertNaming(label or (), kept, question)
    receiver = AlertReceiver.of(call.ledger, secret, naming, **terms)
    server = OneRequestListener(receiver.app, host, port)
    with _as_a_service():
        url = f"{server.url}/"
        call.report({"url": url}, f"Receiving alerts at {url}")
        sys.stdout.flush()
        server.serve_forever()


@contextmanager
def _notifying(ledger: Ledger, config: Path, url: str | None) -> Iterator[None]:
    """Sends in the background. A signal lets a message under way finish, and frees its lease."""
    from cowitness.interfaces.notify.notifier import Notifier

    notifier = Notifier(ledger, config, url)
    with _as_a_service(), notifier.running():
        yield


def _bearer_secret(path: Path | None) -> str:
    secret = os.environ.get("COWITNESS_ALERTS_SECRET", "")
    if path:
        with path.open("rb") as file:
            secret = decode_text(file.read(4096), "bad-secret", quoted(path, 200))
    return secret.strip()


@contextmanager
def _as_a_service() -> Iterator[None]:
    """Logs what it does, and ends in good order on a signal."""
    logging.basicConfig(format=LOG_FORMAT)
    logging.getLogger("cowitness").setLevel(logging.INFO)
    with suppress(KeyboardInterrupt), signals.handled(signals.interrupt):
        yield


@commands.add("cosigner")
def cosigner(
    name: Annotated[
        str | None, Argument(help="The name to sign under, such as audit.example.com/one.")
    ] = None,
    state: Annotated[Path, Option(help="The folder for its key and what it has signed.")] = _STATE,
    log: Annotated[
        list[str] | None,
        Option(metavar="VKEY|FILE", help="A ledger's key, or a file of them. Repeatable."),
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 7380,
    show_key: Annotated[
        bool, Option("--show-key", help="Print this cosigner's verifier key and stop.")
    ] = False,
    evidence: Annotated[
        bool, Option("--evidence", help="Print the conflicting checkpoints kept, and stop.")
    ] = False,
    signers: SignersOption = None,
    init: Annotated[
        bool,
        Option("--init", help="Make the folder for a signer's key that never cosigned, and stop."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a cosigner, which signs a ledger's checkpoints as long as they tell one history."""
    from cowitness.interfaces.cosigner import CosignerServer
    from cowitness.ledger.serving import Cosigner, read_logs

    if evidence:
        return _print_conflicts(state, as_json)
    if name is None:
        hint = "For example: cowitness cosigner audit.example.com/one --log ledger.vkey"
        raise InvalidInput("bad-key-name", "A cosigner needs a name.", hint)
    if any(fold(each) != fold(name) for each in names_in(signers or ())):
        raise InvalidInput("bad-signer", f"--signer must name the cosigner, {quoted(name)}.")
    only_key = show_key or init
    if not (log or only_key):
        hint = "Pass --log with what its operator gets from: cowitness key show"
        raise InvalidInput("no-logs", "A cosigner needs a ledger to follow.", hint)
    logs = [] if only_key else [vkey for source in log or () for vkey in read_logs(source)]
    with also_named(signers or ()):
        own = Cosigner(name, state, logs, unused_key=init)
    vkey, origins = str(own.vkey), sorted({each.name for each in logs})
    if only_key:
        return report({"vkey": vkey}, as_json, vkey)
    server = CosignerServer(own, host, port)
    lines = f"Key:  {vkey}", f"URL:  {server.url}", f"Logs: {', '.join(origins)}"
    advice = "Give the key and URL to each ledger's operator. Ctrl-C stops."
    with _as_a_service():
        report({"vkey": vkey, "url": server.url, "logs": origins}, as_json, *lines, advice)
        sys.stdout.flush()
        server.serve_forever()
    return None


def _print_conflicts(state: Path, as_json: bool) -> None:
    from cowitness.ledger.serving import read_conflicts

    conflicts = read_conflicts(state)
    if not conflicts and not as_json:
        say("This cosigner has seen no conflicting checkpoints.")
    for each in conflicts:
        time = datetime.fromtimestamp(each.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        notes = {"cosigned": each.cosigned.decode(), "refused": each.refused.decode()}
        finding = (
            "signed two roots for one size. These checkpoints prove a fork."
            if each.proven
            else "came with a proof that failed. It forked, unless it can join these checkpoints."
        )
        lines = [f"{time} {each.origin} {finding}"]
        for label, note in notes.items():
            lines += ["", f"{label.capitalize()}:", *note.split("\n")]
        facts = {"origin": each.origin, "time": time, "proven": each.proven}
        report(facts | notes, as_json, *lines)


@commands.add("console")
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
        _serve_console(call, ledger, port)


def _serve_console(call: Call, ledger: Ledger, port: int) -> None:
    from cowitness.interfaces.console.api import ConsoleApi
    from cowitness.interfaces.console.server import ConsoleServer

    # A missing key or passphrase is better met now than after writing a reason.
    person = ledger.check_signer()
    server = ConsoleServer(ConsoleApi(ledger, person.name), port)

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
