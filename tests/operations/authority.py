"""A real RFC 3161 authority for tests: `openssl ts` behind a server on loopback."""

import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support import absent

_CONFIG = """
[tsa]
default_tsa = one
[one]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
certs = root.pem
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""
_NEW = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


class Authority:
    def __init__(self, folder):
        if not shutil.which("openssl"):
            absent("openssl is not installed")
        self.folder = folder
        (folder / "tsa.cnf").write_text(_CONFIG)
        self.openssl(f"{_NEW} -subj /CN=Root -keyout root.key -out root.pem")
        self.openssl(
            f"{_NEW} -subj /CN=Clock -keyout signer.key -out signer.pem -CA root.pem "
            "-CAkey root.key -addext extendedKeyUsage=critical,timeStamping "
            "-addext basicConstraints=CA:false"
        )
        self.root = (folder / "root.pem").read_text()

    def openssl(self, line, given=b""):
        command = ["openssl", *line.split()]
        return subprocess.run(
            command, input=given, cwd=self.folder, capture_output=True, check=True
        ).stdout

    def answer(self, query):
        return self.openssl("ts -reply -config tsa.cnf -queryfile /dev/stdin", query)

    @contextmanager
    def serving(self):
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.headers["Content-Type"] == "application/timestamp-query"
                body = authority.answer(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}/tsr"
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()
