"""Connects to PostgreSQL, with a time limit on every wait.

No setting outlives its transaction, so a pooler may hand each transaction to another session.
"""

import re
import select
import time
from contextlib import suppress
from os import environ
from typing import Any, TypeVar, cast

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DisconnectionError

from cowitness.common.errors import InvalidInput

T = TypeVar("T")

CONNECT_SECONDS = 5
ANSWER_SECONDS = 10.0
"""How long the server may stay silent."""
IDLE_SECONDS = 10.0
"""How long a writer may stay silent, before it loses its transaction and the writers' lock."""
LOCK_SECONDS = 15.0
BULK_SECONDS = 300.0
"""In place of the three above, for work on the whole log."""

_PING_SECONDS = 3.0
_FRESH_SECONDS = 1.0
_DRIVER = "postgresql+psycopg"
_SHOWN = ("service", "host", "hostaddr", "port", "dbname", "user")
_LIBPQ_HOSTS = re.compile(r"\w+://([^/]*@)?[^/?@]*[,%][^/?@]*([/?][^@]*)?")

_BEGIN = """BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('application_name', '{name}', true),
    set_config('lock_timeout', '{lock:.0f}', true),
    set_config('idle_in_transaction_session_timeout', '{idle:.0f}', true),
    CASE current_setting('synchronous_commit')
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""
_SNAPSHOT = """BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = 0"""
_END_STALLED = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND application_name = 'cowitness write' AND wait_event_type = 'Client'
    AND query_start < clock_timestamp() - %s * interval '1 second'"""


class _TimedConnection(psycopg.Connection[Any]):
    """Gives up on a silent server. No setting does that: a paused one still answers keepalives."""

    patience = ANSWER_SECONDS
    heard = 0.0

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except TimeoutError:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {self.patience:g} seconds") from None

    def keep_alive(self) -> None:
        if time.monotonic() - self.heard > IDLE_SECONDS / 4:
            self.execute("SELECT 1")

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        """psycopg reports ten times a second, whether or not the socket is ready."""
        self.heard = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    self.heard = time.monotonic()
                elif time.monotonic() - self.heard > self.patience:
                    raise TimeoutError
                wanted = steps.send(ready)
        except StopIteration as end:
            return cast(T, end.value)


def postgres_engine(location: str) -> tuple[Engine, str]:
    """The engine, and where it connects, without any password."""
    try:
        url, parameters, name = _parse(location)
        engine = create_engine(
            url,
            connect_args=parameters,
            isolation_level="AUTOCOMMIT",
            pool_size=16,
            max_overflow=8,
            pool_timeout=ANSWER_SECONDS,
        )
    except (ArgumentError, ValueError, psycopg.Error):  # whose messages may quote the password
        raise InvalidInput(
            "bad-location",
            "That is not a PostgreSQL URL or connection string.",
            hint="Write it as for psql: postgresql://user@host/ledger, or 'host=… dbname=…'.",
        ) from None
    event.listen(engine, "do_connect", _connect)
    event.listen(engine, "checkout", _require_alive)
    return engine, name


def begin_writing(connection: Connection, *, bulk: bool) -> None:
    lock, idle = (BULK_SECONDS, BULK_SECONDS) if bulk else (LOCK_SECONDS, IDLE_SECONDS)
    name = "cowitness bulk write" if bulk else "cowitness write"
    driver = _driver(connection)
    driver.execute(_BEGIN.format(name=name, lock=lock * 1000, idle=idle * 1000).encode())
    driver.patience = lock + ANSWER_SECONDS


def begin_snapshot(connection: Connection) -> None:
    connection.exec_driver_sql(_SNAPSHOT)
    _driver(connection).patience = BULK_SECONDS


def recover(connection: Connection, error: BaseException | None) -> None:
    """Drops a connection that failed.

    If it waited in vain for a lock, it first ends any writer that stalled within a statement, where
    PostgreSQL's own limit on idling does not reach.
    """
    if isinstance(error, psycopg.errors.LockNotAvailable):
        with suppress(psycopg.Error):
            _driver(connection).rollback()
            _driver(connection).execute(_END_STALLED, [IDLE_SECONDS])
    connection.invalidate()


def require_utf8(connection: Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding != "UTF8":
        raise InvalidInput(
            "bad-location",
            f"The database's encoding is {encoding}, and a ledger needs UTF8.",
            hint="Make one with: CREATE DATABASE ledger ENCODING 'UTF8' TEMPLATE template0",
        )


def _parse(location: str) -> tuple[URL, dict[str, Any], str]:
    """SQLAlchemy reads URLs, unless they hold several hosts or a socket. libpq reads the rest."""
    location = re.sub(rf"^{re.escape(_DRIVER)}:", "postgresql:", location)
    if location.startswith("postgres") and not _LIBPQ_HOSTS.fullmatch(location):
        url = make_url(location).set(drivername=_DRIVER)
        return url, {}, url.set(query={}).render_as_string()
    parameters = conninfo_to_dict(location)
    name = make_conninfo("", **{key: parameters.get(key) for key in _SHOWN})
    return URL.create(_DRIVER), parameters, name


def _connect(
    _: object, __: object, arguments: list[Any], parameters: dict[str, Any]
) -> _TimedConnection:
    defaults: dict[str, Any] = {
        "connect_timeout": environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS)
    }
    fixed: dict[str, Any] = {"client_encoding": "UTF8", "autocommit": True}
    driver = _TimedConnection.connect(*arguments, **(defaults | parameters | fixed))
    # A pooler makes up the process's id, and would send prepared statements to other sessions.
    if driver.execute("SELECT pg_backend_pid()").fetchone() != (driver.info.backend_pid,):
        driver.prepare_threshold = None
    return driver


def _require_alive(driver: _TimedConnection, *_: object) -> None:
    """Has the pool replace a connection that a restart, a timeout or a firewall has ended."""
    unread = select.poll()
    try:
        unread.register(driver.fileno(), select.POLLIN)
        if unread.poll(0) or time.monotonic() - driver.heard > _FRESH_SECONDS:
            driver.patience = _PING_SECONDS
            driver.execute("SELECT 1")
    except psycopg.Error as error:
        raise DisconnectionError from error
    driver.patience = ANSWER_SECONDS


def _driver(connection: Connection) -> _TimedConnection:
    return cast(_TimedConnection, connection.connection.driver_connection)
