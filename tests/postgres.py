"""A throwaway PostgreSQL on loopback, from the binaries of Debian's package or the PATH."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import absent, eventually, require

MEMORY = Path("/dev/shm")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _signal(processes, number):
    for process in processes:
        with suppress(ProcessLookupError):
            os.kill(process, number)


class Postgres:
    """Unless it is `durable`, it syncs nothing, and lives in memory where there is room."""

    def __init__(self, *, durable=False):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = found[-1] if found else shutil.which("initdb")
        if not initdb:
            absent("PostgreSQL is not installed")
        require("psycopg")
        self.bin = Path(initdb).parent
        self.user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self.durable = durable
        roomy = not durable and MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 4 * 2**30
        self.folder = Path(tempfile.mkdtemp(prefix="cowitness-pg-", dir=MEMORY if roomy else None))
        if self.user:
            shutil.chown(self.folder, self.user)
        self.data = self.folder / "data"
        self.port = free_port()

    def run(self, program, *arguments, check=True):
        command = [self.bin / program, *map(str, arguments)]
        done = subprocess.run(command, user=self.user, cwd="/", capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr

    def create(self):
        self.run("initdb", "-D", self.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N")
        return self

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -N 200"
        options += " -F" * (not self.durable)
        self.run("pg_ctl", "-D", self.data, "-l", self.folder / "log", "-o", options, "-w", "start")
        return self

    def stop(self):
        self.run("pg_ctl", "-D", self.data, "-m", "fast", "-w", "stop")

    @contextmanager
    def paused(self):
        """Stops this server's processes, as a frozen machine would. Its sockets stay open."""
        leader = int((self.data / "postmaster.pid").read_text().split()[0])
        os.kill(leader, signal.SIGSTOP)
        children = Path(f"/proc/{leader}/task/{leader}/children")
        paused = [*map(int, children.read_text().split()), leader]
        try:
            _signal(paused, signal.SIGSTOP)
            yield
        finally:
            _signal(paused, signal.SIGCONT)

    @contextmanager
    def pooled(self, url):
        """The same database through PgBouncer, where every transaction gets another session."""
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        if not program:
            absent("PgBouncer is not installed")
        port, name = free_port(), url.rpartition("/")[2]
        settings = self.folder / f"{name}.ini"
        settings.write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={self.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_reset_query_always = 1\n"
        )
        with subprocess.Popen([program, "-q", settings], user=self.user, cwd="/") as pooler:
            try:
                eventually(lambda: _listens(port))
                yield f"postgresql://postgres@127.0.0.1:{port}/{name}"
            finally:
                pooler.kill()

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, sql, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        name = f"ledger_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def destroy(self):
        self.run("pg_ctl", "-D", self.data, "-m", "immediate", "stop", check=False)
        shutil.rmtree(self.folder)
