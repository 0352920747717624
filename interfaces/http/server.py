"""The server that `cowitness serve` runs."""

import socket
from pathlib import Path

from cowitness.common.garbage import rare_collections
from cowitness.consensus.records.base import LEDGER
from cowitness.interfaces.http.admission import Limits
from cowitness.interfaces.http.app import build_app
from cowitness.interfaces.http.protocol import Protocol
from cowitness.interfaces.http.service import Service
from cowitness.interfaces.listening import Listener
from cowitness.ledger import Ledger

_KEEP_ALIVE_SECONDS = 75  # longer than the usual proxies', so that they are the ones to hang up


class Server(Listener):
    def __init__(
        self,
        ledger: Ledger,
        host: str,
        port: int,
        limits: Limits,
        *,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        proxies: list[str] | None = None,
    ) -> None:
        self.service = Service(ledger)
        backend = self.service.backend
        self.key = backend.head()[0][-1]
        backend.signers.get(LEDGER, self.key.key)  # fails now, rather than at the first write
        super().__init__(
            build_app(self.service, limits),
            host,
            port,
            http=Protocol,
            lifespan="on",
            proxy_headers=bool(proxies),
            forwarded_allow_ips=proxies or [],
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
        )

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with rare_collections():
            super().run(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.service.head.close()  # or waits and streams would hold it up
        await super().shutdown(sockets)
