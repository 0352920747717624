"""A witness that reads one row from a database."""

import json
import math
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    NullPool,
    create_engine,
    make_url,
    select,
    text,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError

from cowitness.common.errors import missing_extra
from cowitness.common.settings import Surroundings, bad_config
from cowitness.common.text import quoted
from cowitness.gateway.sources.lookup import Lookup
from cowitness.gateway.sources.parameters import Parameter, Parameters, as_text
from cowitness.gateway.sources.queries import SqlQuery
from cowitness.gateway.sources.source import Source
from cowitness.ledger.judging import NoAnswer

_POSTGRES = "postgresql+psycopg"
_SQLITE_STEPS = 10_000  # between two looks at the clock


class SqlLookup(Lookup):
    """Runs the query inside another, where only a query can stand, and always rolls back.

    PostgreSQL and SQLite also refuse any write, and end the query when its time is up.
    """

    may_echo = False

    def __init__(self, source: Source, database: str, surroundings: Surroundings) -> None:
        super().__init__(source, surroundings)
        self._query = SqlQuery(sql := str(source.sql))
        self._sql = sql.strip()
        self.secrets.add_url(database)
        self._engine = _engine(database, surroundings.folder, source.budget)
        self.secrets.add(self._engine.url.password or "")
        inner = text(self._query.text).columns().subquery("answer")
        self._statement = select(text("*")).select_from(inner).limit(2)

    def connect(self) -> None:
        with self._reading():
            pass

    def fetch(self, parameters: Parameters) -> tuple[str, object]:
        bound = {
            f"p{n}": self._bound(parameters[name]) for n, name in enumerate(self._query.places)
        }
        with self._reading() as connection:
            result = connection.execute(self._statement, bound)
            columns, rows = list(result.keys()), result.all()
        if len(rows) != 1:
            raise NoAnswer(f"The query gave {'more than one row' if rows else 'no row'}.")
        columns = [re.sub(r":\d+\Z", "", name) for name in columns]  # SQLite numbers a repeat
        if twice := [name for name in columns if columns.count(name) > 1]:
            raise NoAnswer(f"The query gave two columns named {quoted(twice[0])}.")
        shown = f"{self._sql} -- {json.dumps(parameters, ensure_ascii=False)}"
        return shown, dict(zip(columns, rows[0], strict=True))

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:  # which ends with a rollback
                if self._engine.dialect.name == "postgresql":
                    limit = _milliseconds(self.source.budget)
                    connection.exec_driver_sql("SET TRANSACTION READ ONLY")
                    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {limit}")
                yield connection
        except DBAPIError as error:
            cause = str(error.orig).partition("\nLINE ")[0]
            raise NoAnswer(f"The query failed: {cause}") from None

    def _bound(self, value: Parameter) -> object:
        """A whole number goes as text, which the database reads as the type of its column."""
        if self._engine.dialect.name == "sqlite" or isinstance(value, bool):
            return value  # SQLite converts to a column's type, and would not to a sum's
        return Decimal(repr(value)) if isinstance(value, float) else as_text(value)


def _engine(database: str, folder: Path, seconds: float) -> Engine:
    """Connects to nothing yet. Raises `bad-config` or `missing-extra`."""
    try:
        url = make_url(re.sub("^postgres(ql)?:", f"{_POSTGRES}:", database))
        if "@" in (url.host or ""):  # the rest of a password, which a driver would quote
            raise ValueError
        if url.get_backend_name() == "sqlite":
            path = folder / (url.database or "").removeprefix("file:")
            connect = partial(_connect_sqlite, path, seconds)
            # A connection that was kept would go on reading a file that has been replaced.
            return create_engine("sqlite://", creator=connect, poolclass=NullPool)
        return _pooled(url, seconds)
    except (ImportError, NoSuchModuleError) as error:
        if url.drivername == _POSTGRES:
            raise missing_extra("postgres", "A query on PostgreSQL") from None
        raise bad_config("database", f"its driver is not installed: {error}") from None
    except (ArgumentError, ValueError):  # whose messages may quote the password
        cause = "it takes a SQLAlchemy URL, with any @ or / in its password percent-encoded"
        raise bad_config("database", cause) from None


def _pooled(url: URL, seconds: float) -> Engine:
    url = url.difference_update_query(["autocommit"])  # which would leave nothing to roll back
    create = partial(create_engine, url, pool_pre_ping=True, hide_parameters=True)
    if url.drivername != _POSTGRES:
        return create()
    settings = {
        "connect_timeout": math.ceil(seconds),
        "tcp_user_timeout": _milliseconds(seconds),
        "prepare_threshold": None,  # a pooler may hand each transaction to another session
    }
    exactly = partial(json.loads, parse_float=Decimal)
    return create(connect_args=settings, pool_timeout=seconds, json_deserializer=exactly)


def _connect_sqlite(path: Path, seconds: float) -> sqlite3.Connection:
    """For one query. It cannot write, or make a file that is missing."""
    end = time.monotonic() + seconds
    connection = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=seconds)
    connection.set_progress_handler(lambda: time.monotonic() > end, _SQLITE_STEPS)
    return connection


def _milliseconds(seconds: float) -> int:
    return min(math.ceil(seconds * 1000), 2**31 - 1)
