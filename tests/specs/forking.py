"""A `cowitness` command that starts at once, as a fork of a process that has done the imports.

Run with a socket's path, this is that process. It ends if its parent does.
"""

import json
import os
import socket
import socketserver
import sys
import threading
from importlib import import_module

from cowitness.interfaces.cli import main

COMMAND = """#!{python} -IS
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.connect({path!r})
    socket.send_fds(server, [b"-"], [0, 1, 2])
    server.sendall(json.dumps([sys.argv[1:], os.getcwd(), dict(os.environ)]).encode() + b"\\n")
    sys.exit((server.recv(1) or b"\\xff")[0])
"""


def exit_at_the_end_of(stream):
    threading.Thread(target=lambda: (stream.read(), os._exit(1)), daemon=True).start()


class Run(socketserver.StreamRequestHandler):
    """Runs one command with its caller's streams, folder and variables, and ends with it."""

    def handle(self):
        for number, stream in enumerate(socket.recv_fds(self.request, 1, 3)[1]):
            os.dup2(stream, number)
        arguments, folder, variables = json.loads(self.rfile.readline())
        exit_at_the_end_of(self.rfile)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        code = main(arguments)
        sys.stdout.flush()
        self.wfile.write(bytes([code]))
        os._exit(0)


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    def __init__(self, path):
        super().__init__(path, Run)
        self.parent = os.getppid()

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.parent:
            sys.exit()


if __name__ == "__main__":
    for module in ("cowitness.ledger", "cowitness.memory", "alembic.command", "rich.console"):
        import_module(module)
    server = Server(sys.argv[1])
    print("ready", flush=True)
    server.serve_forever()
